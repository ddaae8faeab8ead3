"""Exit codes: 0 for a pass, 1 for a fail, 3 for unsure, and 2 if the job could not be done."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import TextIO

import onnxbench as ob
from onnxbench.cli import judging, listing, measuring, notebooks
from onnxbench.cli.arguments import with_flags
from onnxbench.cli.conclusion import UNSURE
from onnxbench.errors import OnnxBenchError
from onnxbench.views.wording import printable

ERROR, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(argv)
    atexit.register(gc.freeze)  # a last collection over pandas' objects would take 0.1 s
    with suppress(ValueError):  # only the main thread may. A cancelled job then cleans up too.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The command's text is held back, so that a closed pipe cannot stop it before its outputs.
    printed, problem = io.StringIO(), ""
    try:
        with redirect_stdout(printed):
            code: int = given.command(given)
        code = 0 if code == UNSURE and given.allow_unsure else code
    except (OnnxBenchError, OSError) as error:
        code, problem = ERROR, with_flags(str(error))
    except KeyboardInterrupt:
        code, problem = INTERRUPTED, "interrupted."
    except Exception:  # Python's own exit code, 1, would read as the gate's answer
        code, problem = ERROR, traceback.format_exc()
    try:
        _write(sys.stdout, printed.getvalue())
    except OSError as error:
        problem = problem or f"the summary cannot be printed ({error.strerror})."
        code = code if isinstance(error, BrokenPipeError) else ERROR
    if problem:
        with suppress(OSError):
            _write(
                sys.stderr, "\n".join(map(printable, f"onnxbench: {problem}".splitlines())) + "\n"
            )
    return code


def _write(stream: TextIO, text: str) -> None:
    if isinstance(stream, io.TextIOWrapper):  # a console may lack a character of some name
        stream.reconfigure(errors="backslashreplace")
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:  # or Python tries again at its exit, and changes the exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnxbench", description=(ob.__doc__ or "").splitlines()[0], epilog=__doc__
    )
    parser.add_argument("--version", action="version", version=f"onnxbench {ob.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for family in (judging, measuring, notebooks, listing):
        family.add_commands(commands)
    return parser
