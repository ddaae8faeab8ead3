"""The arguments of the commands that run models, and their values."""

import argparse
import os
from argparse import Namespace
from typing import Any

from onnxbench.cli import arguments
from onnxbench.errors import OnnxBenchError

_PAIRS: dict[str, Any] = {"metavar": "NAME=VALUE", "type": arguments.pair, "action": "append"}


def add_comparing(sub: arguments.Parser) -> None:
    sub.add_argument(
        "--inputs", metavar="PATH", action="append", help="an .npz file or a test_data_set folder"
    )
    sub.add_argument(
        "--provider", action="append", help="an execution provider, such as CUDAExecutionProvider"
    )
    sub.add_argument("--provider-option", help="for the first provider: device_id=1", **_PAIRS)
    sub.add_argument("--session-option", help="such as enable_cpu_mem_arena=false", **_PAIRS)
    sub.add_argument("--custom-ops", metavar="LIBRARY", help="a shared library of operators")
    sub.add_argument("--atol", type=float, help="absolute tolerance of an element (default: 1e-4)")
    sub.add_argument("--rtol", type=float, help="relative tolerance of an element (default: 1e-3)")
    sub.add_argument(
        "--compare-output",
        metavar="NAME",
        action="append",
        help="or NAME=ITS_NEW_NAME; by default, all outputs",
    )
    sub.add_argument("--save-outputs", metavar="FOLDER", help="to stand as a later reference")
    sub.add_argument("--include-padding", action="store_true", help="compare padded positions too")


def comparing(given: Namespace) -> dict[str, Any]:
    names = [text.partition("=") for text in given.compare_output or ()]
    providers: list[Any] = list(given.provider or ["CPUExecutionProvider"])
    providers[0] = (providers[0], arguments.once_each(given.provider_option or []))
    return {
        "inputs": given.inputs[0] if len(given.inputs or ()) == 1 else given.inputs,
        "outputs": {name: new or name for name, _, new in names} or None,
        "providers": providers,
        **chosen(given, "save_outputs", "include_padding", "atol", "rtol", "custom_ops"),
        "session_options": arguments.once_each(given.session_option or []),
    }


def add_shared(parser: arguments.Parser, timed: bool = True) -> None:
    parser.add_argument(
        "models", metavar="[LABEL=]MODEL", nargs="+", help="the first is the reference"
    )
    parser.add_argument("--threads", type=_counts, help="measure also takes a list: 1,2,4")
    if timed:
        parser.add_argument(
            "--rounds", type=int, default=10, help="interleaved samples (default: 10)"
        )
    parser.add_argument("--run", metavar="LABEL", help="the run's label (default: the time)")
    parser.add_argument("--name", help="the model's name (default: that of the first file)")
    arguments.add_gating(parser)
    arguments.add_outputs(parser, ".parquet", ".html", ".md", ".csv", ".xlsx")


def shape(text: str) -> tuple[str, list[Any]]:
    name, sizes = arguments.pair(text)
    try:
        return name, [
            tuple(map(int, s.split("x"))) if "x" in s else int(s) for s in sizes.split(",")
        ]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected NAME=1,8 or NAME=1x3x8x8, not {text!r}"
        ) from None


def _counts(text: str) -> int | list[int]:
    try:
        return list(map(int, text.split(","))) if "," in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected 4 or 1,2,4, not {text!r}") from None


def chosen(given: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(given, name) for name in names if name in given}


def measuring(given: Namespace) -> dict[str, Any]:
    arguments.check_gating(given)
    return chosen(given, "threads", "rounds", "run", "name")


def models(given: Namespace) -> dict[str, str]:
    from onnxbench.loading.sources import shortest_labels
    from onnxbench.readers.results import numbered

    pairs = [
        ("", text) if os.path.exists(text) or "=" not in text else text.split("=", 1)
        for text in given.models
    ]
    paths = [path for _, path in pairs]
    if absent := [
        p for p in paths if p.endswith((".onnx", ".ort", ".gguf")) and not os.path.exists(p)
    ]:
        raise OnnxBenchError(f"{absent[0]}: no such file.")
    labels = [pair[0] or short for pair, short in zip(pairs, shortest_labels(paths), strict=True)]
    return dict(zip(numbered(labels), paths, strict=True))
