"""`report` and `init`: the commands for notebooks."""

from argparse import Namespace
from pathlib import Path

import onnxbench as ob
from onnxbench.cli import arguments
from onnxbench.cli.conclusion import exit_code
from onnxbench.reporting.bundled import copy_notebooks


def add_commands(commands: arguments.Commands) -> None:
    sub = arguments.add_command(commands, "report", report)
    sub.add_argument(
        "notebook",
        metavar="NAME",
        help="compare, operators, history, discrepancy, ship, generation, or a path",
    )
    sub.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="text, or JSON where the default is a number, list or dict",
    )
    sub.add_argument("-o", "--output", metavar="FILE.html")
    sub.add_argument("--allow-unsure", action="store_true", help="exit 0 in place of 3")
    sub.add_argument(
        "--timeout", type=float, default=3600, metavar="SECONDS", help="for the whole notebook"
    )

    arguments.add_command(commands, "init", init).add_argument(
        "folder", nargs="?", default="notebooks"
    )


def report(given: Namespace) -> int:
    """Run a notebook, and write it as one HTML page."""
    from onnxbench.reporting.parameters import Typed

    parameters = {name: Typed(text) for name, text in arguments.once_each(given.parameter).items()}
    done = ob.report(given.notebook, given.output, parameters, timeout=given.timeout)
    ungated = "The notebook showed no verdict, so nothing was gated." * (done.passed is None)
    print("\n\n".join(filter(None, (done.summary, ungated))))
    print(f"\nWrote {done.html} and {done.notebook}")
    return exit_code(done)


def init(given: Namespace) -> int:
    """Copy the notebooks into a folder, for editing."""
    for path, copied in copy_notebooks(given.folder).items():
        print(f"Wrote {path}" if copied else f"Kept {path}, which is already there")
    print(f"Run a copy with: onnxbench report {Path(given.folder, 'compare.ipynb')}")
    print(f"The example data, which the manual calls data/, is in {ob.example()}")
    return 0
