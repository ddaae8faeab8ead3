"""The tidy frame: its columns, its units, and which direction is better.

Readers need only this and not pandas, so a worker process that reads files starts quickly.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TEXT = "category"
TIMESTAMP = "datetime64[us, UTC]"
# name: (dtype, the value where none is given). Narrow types keep a row under 50 bytes.
COLUMNS: dict[str, tuple[str, Any]] = {
    "run": (TEXT, "run"),
    "variant": (TEXT, ""),
    "key": (TEXT, "model"),
    "group": (TEXT, ""),
    "metric": (TEXT, "time"),
    "value": ("float64", np.nan),
    "unit": (TEXT, ""),
    "better": (TEXT, ""),
    "sample": ("int32", 0),
    "count": ("int32", 1),
    "spread": ("float32", np.nan),
    "independent": ("bool", True),
    "status": (TEXT, "ok"),
    "note": (TEXT, ""),
    "source": (TEXT, ""),
    "env": (TEXT, "{}"),
    "timestamp": (TIMESTAMP, None),
}
IDENTITY = ["run", "variant", "key", "metric", "sample"]
STATUSES = ("ok", "failed", "skipped")

# The times that a case is judged on by default.
MAIN_TIMES = ("time", "ttft", "ttfn")
# Parts of a time. They explain a change but come and go with fusion, so they never gate.
PART_TIMES = ("op_time", "node_time")
# The metric of the failed row that stands for a damaged file.
UNREADABLE = "unreadable_file"
# Errors that are worse once they have grown by a factor, above a floor.
ERRORS = (
    *("max_abs_error", "mean_abs_error", "rmse"),
    *("diff1", "diff2", "diff3", "diff3_2", "diff_kl"),
)
# Accuracy figures that gate only through limits.
LIMITED_ACCURACY = (
    *("max_rel_error", "cosine", "sqnr_db", "accuracy"),
    *("elements_above_0_1", "elements_above_0_01", "elements_outside_tolerance"),
)
ACCURACY = (*ERRORS, *LIMITED_ACCURACY, "matching_tokens", "nonfinite_mismatches")

# metric: (unit, better), for the metrics that onnxbench names itself.
METRICS: dict[str, tuple[str, str]] = {
    **dict.fromkeys((*MAIN_TIMES, *PART_TIMES), ("s", "lower")),
    **dict.fromkeys(("cpu_time", "host_time", "load_time"), ("s", "lower")),
    **dict.fromkeys(("time_p50", "time_p90", "time_p95", "time_p99"), ("s", "lower")),
    **dict.fromkeys(("model_size", "workspace_size", "peak_memory"), ("B", "lower")),
    **dict.fromkeys(ACCURACY, ("", "lower")),
    **dict.fromkeys(("cosine", "sqnr_db", "accuracy", "matching_tokens"), ("", "higher")),
    "throughput": ("1/s", "higher"),
}


# spelling: (base unit, how many of those it is)
UNITS: dict[str, tuple[str, float]] = {
    spelling: (unit, scale)
    for unit, scale, spellings in (
        ("s", 1e-9, "ns nsec nanos nanosecond nanoseconds"),
        ("s", 1e-6, "us \u00b5s \u03bcs usec usecs micros microsecond microseconds"),
        ("s", 1e-3, "ms msec msecs millis millisecond milliseconds"),
        ("s", 1.0, "s sec secs second seconds"),
        ("s", 60.0, "mins minutes"),
        ("B", 1.0, "b byte bytes"),
        *(("B", 1000.0**power, f"{prefix}b") for power, prefix in enumerate("kmgt", 1)),
        *(("B", 1024.0**power, f"{prefix}ib") for power, prefix in enumerate("kmgt", 1)),
        ("1/s", 1.0, "1/s qps fps ips tps rps"),
    )
    for spelling in spellings.split()
}
# What may follow a number.
SUFFIXES = {**UNITS, "%": ("", 0.01), "": ("", 1.0)}


def base_metric(metric: str) -> str:
    """Drop the output from a per-output metric: `rmse:logits` follows the rules of `rmse`."""
    return metric.partition(":")[0]


def meaning(metric: str) -> tuple[str, str]:
    """The unit and direction of one of onnxbench's own metrics. Any other is information."""
    return METRICS.get(base_metric(metric), ("", ""))
