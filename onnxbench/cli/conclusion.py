"""How a command that gates ends: its files, its summary and its exit code."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import onnxbench as ob
from onnxbench.errors import OnnxBenchError

if TYPE_CHECKING:
    import pandas as pd

    from onnxbench.reporting.report import Report
    from onnxbench.views.verdict import Verdict

UNSURE = 3


def with_suffix(paths: list[Path], *suffixes: str) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]


def protect_inputs(outputs: list[Path], *sources: str | None) -> None:
    """Refuse an output that would replace results which this command reads."""
    from onnxbench.loading.sources import resolve

    for output in filter(os.path.exists, outputs):
        files = [member for run in resolve([*filter(None, sources)]) for member in run.members]
        for file in (file for file in files if output.samefile(file.path)):
            if file.required or ob.inventory(file.path)[["format", "error"]].any(axis=None):
                raise OnnxBenchError(f"-o {output} would replace an input. Choose another name.")


def conclude(
    verdict: "Verdict", outputs: list[Path], tables: dict[str, "pd.DataFrame"] | None = None
) -> int:
    for path in with_suffix(outputs, ".md", ".csv", ".xlsx"):
        ob.export(verdict, path, tables=tables)
    print(verdict)
    if outputs:
        print(f"\nWrote {', '.join(map(str, outputs))}")
    return exit_code(verdict)


def exit_code(result: "Verdict | Report") -> int:
    return {"fail": 1, "unsure": UNSURE}.get(result.outcome or "pass", 0)
