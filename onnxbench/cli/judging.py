"""`compare`, `ab`, `gate` and `history`: the commands that judge results."""

import shutil
import tempfile
from argparse import SUPPRESS, Namespace
from pathlib import Path
from typing import Any

import onnxbench as ob
from onnxbench.atomic import replacing
from onnxbench.cli import arguments
from onnxbench.cli.conclusion import conclude, protect_inputs, with_suffix
from onnxbench.collector import collector_paused
from onnxbench.errors import OnnxBenchError
from onnxbench.views.wording import plural


def add_commands(commands: arguments.Commands) -> None:
    sub = arguments.add_command(commands, "compare", compare)
    sub.add_argument("old", metavar="OLD", help="a file, a folder, or a glob or template in quotes")
    sub.add_argument("new", metavar="NEW", nargs="?", help="without it, OLD's runs are compared")
    sub.add_argument("surplus", nargs="*", help=SUPPRESS)
    sub.add_argument("--by", choices=("run", "variant"), default="run")
    sub.add_argument("--baseline", metavar="LABEL", help="the run or variant to compare with")
    _add_comparing(sub)

    sub = arguments.add_command(commands, "ab", ab)
    sub.add_argument("old", metavar="OLD_COMMAND", help="in quotes; {out} is the file it writes")
    sub.add_argument("new", metavar="NEW_COMMAND")
    sub.add_argument("--max-rounds", type=int, default=20, metavar="N", help="default: 20")
    sub.add_argument("--max-time", type=float, default=600, metavar="SECONDS", help="default: 600")
    sub.add_argument("--timeout", type=float, default=1800, metavar="SECONDS", help="per process")
    sub.set_defaults(by="run", baseline=None)
    _add_comparing(sub, ".parquet")

    sub = arguments.add_command(commands, "gate", gate)
    sub.add_argument("results", metavar="RESULTS", nargs="+")
    arguments.add_gating(sub)
    arguments.add_outputs(sub, ".md", ".csv", ".xlsx")
    arguments.add_loading(sub)

    sub = arguments.add_command(commands, "history", history)
    sub.add_argument("results", metavar="RESULTS", nargs="+", help="a run each, or an archive")
    _add_threshold(sub)
    arguments.add_loading(sub)


def _add_comparing(sub: arguments.Parser, *more_outputs: str) -> None:
    sub.add_argument("--judge", metavar="METRIC", action="append", help="in place of the times")
    sub.add_argument("--allow-missing", action="store_true", help="let cases be absent from NEW")
    _add_threshold(sub)
    arguments.add_gating(sub)
    arguments.add_outputs(sub, ".html", ".md", ".csv", ".xlsx", *more_outputs)
    arguments.add_loading(sub)


def _add_threshold(sub: arguments.Parser) -> None:
    def fraction(text: str) -> float:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return int(text) if text.isdigit() else float(text)  # compare refuses a bare 3

    what = "the smallest change that matters (default: 5%%)"
    sub.add_argument("--threshold", type=fraction, default=0.05, help=what)


@collector_paused()
def compare(given: Namespace) -> int:
    """Compare two sets of results, and gate on what got worse, failed or went missing."""
    if given.surplus:
        raise OnnxBenchError("compare takes two sources. Put each glob in quotes: 'old/*.json'.")
    protect_inputs(given.output, given.old, given.new)
    return _judge(given.old, given.new, arguments.load_options(given), given)


def ab(given: Namespace) -> int:
    """Run two benchmark commands in turns until the verdict is settled, and gate on it."""
    from onnxbench.schema import env_field

    arguments.check_gating(given)
    df = ob.ab(
        {"old": given.old, "new": given.new},
        given.threshold,
        metrics=given.judge,
        budget=given.budget,
        max_rounds=given.max_rounds,
        max_time=given.max_time,
        timeout=given.timeout,
        load_options=arguments.load_options(given),
    )
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "ab.parquet")
        for path in [*with_suffix(given.output, ".parquet"), saved]:
            ob.save(df, path)
        code = _judge(str(saved), None, {}, given)
    if "interrupt" in set(env_field(df, "stopped_by")):  # type: ignore[arg-type]
        raise KeyboardInterrupt
    return code


def _judge(baseline: str, candidate: str | None, options: dict[str, Any], given: Namespace) -> int:
    sides = {"against": given.baseline, "by": given.by}
    rules = {"threshold": given.threshold, "metrics": given.judge}
    gating = {**arguments.gating(given), "allow_missing": given.allow_missing}
    gating["allow_unsure"] = given.allow_unsure
    if pages := with_suffix(given.output, ".html"):  # the notebook makes the same three calls
        sources = {"baseline": baseline, "candidate": candidate, "load_options": options}
        verdict = ob.report("compare", pages[0], sources | sides | rules | gating).verdicts[0]
    else:
        df, old, new = ob.load_sides(baseline, candidate, **sides, **options)
        cmp = ob.compare(df, old, given.by, candidate=new, **rules)
        verdict = ob.verdict(cmp, **gating, df=df)
    for page in pages[1:]:
        with replacing(page) as draft:
            shutil.copyfile(pages[0], draft)
    return conclude(verdict, given.output)


@collector_paused()
def gate(given: Namespace) -> int:
    """Check each run by itself, for failures and limits."""
    from onnxbench.views.explained import uncompared

    protect_inputs(given.output, *given.results)
    df = ob.load(given.results, **arguments.load_options(given))
    return conclude(ob.verdict(uncompared(df), **arguments.gating(given)), given.output)


@collector_paused()
def history(given: Namespace) -> int:
    """Print the runs at which each case stepped, or began to drift."""
    df = ob.load(given.results, **arguments.load_options(given))
    steps = ob.changepoints(df, given.threshold)
    print(f"{plural(len(steps), 'change')} in {plural(df['run'].nunique(), 'run')}")
    if len(steps):
        print(
            "", ob.table(steps.drop(columns=["group", "change"]), len(steps), len(steps)), sep="\n"
        )
    return 0
