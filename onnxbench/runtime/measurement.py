"""What all measuring functions share: their arguments, and the results that they collect."""

import json
import math
import os
import platform
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results, to_frame


class Measurement:
    """The results of one call of a measuring function, by (variant, case)."""

    def __init__(
        self, label: str | None, group: str, sources: Mapping[str, str], keys: list[str]
    ) -> None:
        now = datetime.now(UTC)
        self.label = label = f"{now:%Y-%m-%d %H:%M:%S}" if label is None else str(label)
        self.keys = keys
        self.results = {
            (variant, key): Results(
                [key], [group], run=label, variant=variant, source=source, timestamp=now
            )
            for variant, source in sources.items()
            for key in keys
        }
        self.env = {variant: _machine() | _commit() for variant in sources}
        self.case_env: dict[str, dict[str, Any]] = {}
        self.failures: dict[tuple[str, str], str] = {}

    def pending(self, variant: str) -> list[str]:
        """The cases in which a variant has not failed."""
        return [key for key in self.keys if (variant, key) not in self.failures]

    def fail(self, variant: str, why: str, key: str | None = None) -> None:
        """Fail one case of a variant, or all of them. The first reason stays."""
        for failed in self.keys if key is None else [key]:
            self.failures.setdefault((variant, failed), why)

    @contextmanager
    def attempt(self, variant: str, key: str | None = None) -> Iterator[None]:
        """An error fails the case, or the whole variant, and the others go on."""
        try:
            yield
        except Exception as error:
            self.fail(variant, message(error), key)

    def not_compared(self, variant: str, key: str, metric: str) -> None:
        """Add the accuracy row of a variant that has nothing to be compared with."""
        note = f"not compared, because the reference, {next(iter(self.env))!r}, failed"
        self.results[variant, key].add(metric, math.nan, status="skipped", note=note)

    def frame(self, metric: str) -> pd.DataFrame:
        """The tidy frame. A case that failed has one row only, for `metric`."""
        for (variant, key), results in self.results.items():
            results.env = json.dumps(self.env[variant] | self.case_env.get(key, {}), default=int)
            if (variant, key) in self.failures:
                results.columns.clear()
                results.add(metric, math.nan, status="failed", note=self.failures[variant, key])
        return to_frame(list(self.results.values()))


def message(error: BaseException) -> str:
    """The text of a failure, for a note."""
    text = str(error).strip()
    return text if isinstance(error, OnnxBenchError) else f"{type(error).__name__}: {text}"


def check_counts(**counts: Any) -> None:
    """Refuse an argument that is not a positive whole number. Some may be None, for a default."""
    for name, count in counts.items():
        is_default = count is None and name in ("threads", "max_new_tokens")
        if not is_default and not (isinstance(count, Integral) and int(count) >= 1):
            raise OnnxBenchError(f"{name} must be a whole number of at least 1, got {count!r}")


def check_seconds(**durations: Any) -> None:
    """Refuse an argument that is not a positive, finite number."""
    for name, seconds in durations.items():
        if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
            raise OnnxBenchError(f"{name} must be a positive number of seconds, got {seconds!r}")


def labelled(models: Any) -> dict[str, Any]:
    """The variants under text labels. A single model has the empty label: nothing is varied."""
    if isinstance(models, list | tuple | set):
        raise OnnxBenchError("give the models labels, as in {'fp32': model, 'int8': other_model}")
    if not isinstance(models, Mapping):
        return {"": models}
    variants = {str(label): model for label, model in models.items()}
    if not variants or len(variants) < len(models):
        raise OnnxBenchError(f"expected one or more distinctly labelled models, got {list(models)}")
    return variants


def _commit() -> dict[str, str]:
    """The commit that is checked out in the working folder, if there is one."""
    with suppress(OSError, subprocess.CalledProcessError):
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, check=True)
        return {"commit": git.stdout.decode().strip()}
    return {}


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
