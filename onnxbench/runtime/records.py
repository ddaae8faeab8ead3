"""Rows of the tidy frame for things measured here, with the machine's description."""

import json
import math
import os
import platform
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from onnxbench.errors import OnnxBenchError

Row = dict[str, Any]


def absent(metric: str, status: str, note: str) -> Row:
    """A row that has no number, and says why."""
    return {"metric": metric, "value": math.nan, "status": status, "note": note}


def not_compared(metric: str, reference: str) -> Row:
    """The accuracy row of a variant that has nothing to be compared with."""
    return absent(metric, "skipped", f"not compared, because the reference, {reference!r}, failed")


def sampled(metric: str, values: Iterable[float]) -> list[Row]:
    """A row for each round."""
    return [{"metric": metric, "value": v, "sample": index} for index, v in enumerate(values)]


def message(error: BaseException) -> str:
    """The text of a failure, for a note."""
    text = str(error).strip()
    return text if isinstance(error, OnnxBenchError) else f"{type(error).__name__}: {text}"


def run_columns(run: str | None, group: str) -> Row:
    """What all rows of a run that starts now have in common."""
    now = datetime.now(UTC)
    label = f"{now:%Y-%m-%d %H:%M:%S}" if run is None else str(run)
    return {"run": label, "group": group, "timestamp": now}


def variant_columns(label: str, source: str, details: Mapping[str, Any]) -> Row:
    """What all rows of a variant have in common."""
    return {
        "variant": label,
        "source": source,
        "env": json.dumps({**_machine(), **details}, default=int),
    }


@cache
def _machine() -> dict[str, Any]:
    # platform.processor() does not give the model on Linux.
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "host": platform.node(),
        "cpu": model[1] if model else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "os": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
