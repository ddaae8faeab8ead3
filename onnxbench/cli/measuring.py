"""`measure`, `evaluate` and `generate`: the commands that run models."""

import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnxbench as ob
from onnxbench.cli import arguments, model_flags
from onnxbench.cli.conclusion import conclude, with_suffix

if TYPE_CHECKING:
    import pandas as pd


def add_commands(commands: arguments.Commands) -> None:
    sub = arguments.add_command(commands, "measure", measure)
    sub.add_argument(
        "--shape",
        metavar="NAME=1,8",
        type=model_flags.shape,
        action="append",
        default=[],
        help="sizes of a named dimension, or an input's shapes as NAME=1x3x224x224",
    )
    model_flags.add_comparing(sub)
    sub.add_argument("--seed", type=int, default=0, help="for generated inputs")
    sub.add_argument("--profile", action="store_true", help="also time each operator and node")
    sub.add_argument(
        "--no-isolate",
        dest="isolate",
        action="store_false",
        help="no first run in a fresh process: no peak_memory, and a crash ends the command",
    )
    model_flags.add_shared(sub)

    sub = arguments.add_command(commands, "evaluate", evaluate)
    model_flags.add_comparing(sub)
    sub.add_argument("--labels", metavar="NAME", help="the array of the inputs that holds them")
    sub.add_argument("--batch-size", type=int, metavar="COUNT", help="default: 32")
    model_flags.add_shared(sub, timed=False)

    sub = arguments.add_command(commands, "generate", generate)
    sub.add_argument("--prompt", action="append", help="may be given several times")
    sub.add_argument("--audio", metavar="FILE", action="append", help="a clip for Whisper")
    sub.add_argument(
        "--first-n", type=int, default=5, metavar="N", help="the N of ttfn (default: 5)"
    )
    sub.add_argument("--trust-remote-code", action="store_true", help="let a model's own code run")
    sub.add_argument("--max-new-tokens", type=int, metavar="COUNT")
    sub.add_argument(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="for a load, or one generation",
    )
    model_flags.add_shared(sub)


def measure(given: Namespace) -> int:
    """Time ONNX models, compare their outputs, and gate on failures and limits."""
    shapes: dict[str, list[Any]] = {}
    for name, sizes in given.shape:
        shapes.setdefault(name, []).extend(sizes)
    options = model_flags.comparing(given) | model_flags.chosen(given, "seed", "profile", "isolate")
    options["shapes"] = shapes or None
    models = model_flags.models(given)
    df = ob.measure(models, **options, **model_flags.measuring(given))
    return _conclude_measured(df, "discrepancy", given, _to_locate(df, models), options)


def evaluate(given: Namespace) -> int:
    """Compare the outputs of ONNX models over a data set, and gate on failures and limits."""
    options = model_flags.comparing(given) | model_flags.measuring(given)
    models = model_flags.models(given)
    df = ob.evaluate(models, labels=given.labels, batch_size=given.batch_size, **options)
    return _conclude_measured(df, "discrepancy", given)


def generate(given: Namespace) -> int:
    """Time the first tokens across transformers, ONNX Runtime GenAI and llama.cpp."""
    options = model_flags.chosen(
        given, "audio", "first_n", "max_new_tokens", "timeout", "trust_remote_code"
    )
    df = ob.measure_generation(
        model_flags.models(given), given.prompt, **options, **model_flags.measuring(given)
    )
    return _conclude_measured(df, "generation", given)


def _to_locate(df: "pd.DataFrame", models: dict[str, str]) -> dict[str, str]:
    """The reference and the variants that differ from it. None that failed: it may crash."""
    failed = set(df.variant[(df.metric == "time") & (df.status == "failed")])
    outside = (df.metric == "elements_outside_tolerance") & (df.value > 0)
    differ = set(df.variant[outside | (df.status == "failed")]) - failed
    reference, *others = models
    labels = [label for label in others if label in differ and reference not in failed]
    return {label: models[label] for label in (reference, *labels)} if labels else {}


def _conclude_measured(
    df: "pd.DataFrame",
    notebook: str,
    given: Namespace,
    models: dict[str, str] | None = None,
    options: dict[str, Any] | None = None,
) -> int:
    """`models` are searched for where they diverge, with the `options` of their measurement."""
    from onnxbench.views.measured import measured_tables

    kept = with_suffix(given.output, ".parquet")
    for path in kept:
        ob.save(df, path)
    gating = arguments.gating(given)
    tables = measured_tables(df, **gating)
    for table in tables.values():
        print(ob.table(table, page=len(table), empty=""), end="\n\n")
    verdict = None
    locating = {"models": models, "measure_options": options} if models else {}
    for page in with_suffix(given.output, ".html"):
        with tempfile.TemporaryDirectory() as folder:
            saved = kept[0] if kept else Path(folder, "measured.parquet")
            if not kept:
                ob.save(df, saved)
            report = ob.report(notebook, page, {"results": saved, **gating, **locating})
        verdict = report.verdicts[0]
    if verdict is None:
        located = ob.locate_variants(models, **options or {}) if models else None
        verdict = ob.verdict(df, **gating, located=located)
    return conclude(verdict, given.output, tables)
