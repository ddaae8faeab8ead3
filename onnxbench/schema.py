"""The tidy frame: its columns, what each metric means, and checking a frame."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from onnxbench.errors import OnnxBenchError
from onnxbench.units import UNITS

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
    "position": ("int32", 0),
}
CASE = ["run", "variant", "key"]
SERIES = [*CASE, "metric"]
IDENTITY = [*SERIES, "sample"]
STATUSES = ("ok", "failed", "skipped")

# The times that a case is judged on by default.
MAIN_TIMES = ("time", "ttft", "ttfn")
# Parts of a time. They explain a change but come and go with fusion, so they never gate.
PART_TIMES = ("op_time", "node_time")
# The metric of the failed row that stands for a damaged file.
UNREADABLE = "unreadable_file"
# The metric of the skipped row that stands for a file that may hold results, but was not read.
UNREAD = "unread_file"
# Errors that are worse once they have grown by a factor, above a floor.
ERRORS = (
    *("max_abs_error", "mean_abs_error", "rmse"),
    *("diff1", "diff2", "diff3", "diff3_2", "diff_kl"),
)
# What follows the rule for errors. Of a cosine, it is the distance from 1 that does.
LIKE_ERRORS = (*ERRORS, "cosine")
# Sizes that gate even beside a time, once they have grown by half.
SIZES = ("model_size", "peak_memory")
# Accuracy figures that gate only through limits.
LIMITED_ACCURACY = (
    *("max_rel_error", "word_error_rate", "min_cosine", "sqnr_db", "top1_agreement"),
    *("elements_above_0_1", "elements_above_0_01", "elements_outside_tolerance"),
)
# Those that have a rule of their own, and so always gate.
RULED_ACCURACY = (*LIKE_ERRORS, "accuracy", "matching_tokens", "nonfinite_mismatches")
ACCURACY = (*RULED_ACCURACY, *LIMITED_ACCURACY)

# metric: (unit, better), for the metrics that onnxbench names itself.
METRICS: dict[str, tuple[str, str]] = {
    **dict.fromkeys((*MAIN_TIMES, *PART_TIMES), ("s", "lower")),
    **dict.fromkeys(("cpu_time", "host_time", "load_time"), ("s", "lower")),
    **dict.fromkeys(("time_p50", "time_p90", "time_p95", "time_p99"), ("s", "lower")),
    **dict.fromkeys(("model_size", "workspace_size", "peak_memory"), ("B", "lower")),
    **dict.fromkeys(ACCURACY, ("", "lower")),
    **dict.fromkeys(("cosine", "sqnr_db", "accuracy", "matching_tokens"), ("", "higher")),
    **dict.fromkeys(("min_cosine", "top1_agreement"), ("", "higher")),
    "throughput": ("1/s", "higher"),
}


def base_metric(metric: str) -> str:
    """Drop the output from a per-output metric: `rmse:logits` follows the rules of `rmse`."""
    return metric.partition(":")[0]


def meaning(metric: str) -> tuple[str, str]:
    """The unit and direction of one of onnxbench's own metrics. Any other is information."""
    return METRICS.get(base_metric(metric), ("", ""))


def is_metric(frame: pd.DataFrame, family: Collection[str]) -> pd.Series:
    """Which rows are of these metrics, for any output."""
    metrics = pd.Categorical(frame["metric"])
    members = [base_metric(metric) in family for metric in metrics.categories.tolist()]
    return pd.Series(np.array(members, bool)[metrics.codes], frame.index)


def outputs_of(frame: pd.DataFrame) -> pd.Series:
    """Per row, the output that its metric names, as `rmse:logits` does, or ""."""
    return frame["metric"].map(lambda metric: metric.partition(":")[2]).astype(str)


def cost_sign(frame: pd.DataFrame) -> Array:
    """Per row, 1 where more is worse, and -1 where more is better."""
    return np.where(frame["better"] == "higher", -1, 1)


def group_numbers(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    """As `frame.groupby(names).ngroup()`, for text columns, in a fraction of its time."""
    columns = [pd.Categorical(frame[name]) for name in names]
    sizes = [max(len(column.categories), 1) for column in columns]
    combined = np.ravel_multi_index([column.codes for column in columns], sizes)
    return np.unique(combined, return_inverse=True)[1]


def first_true(
    conditions: Mapping[str, Any], otherwise: str, order: Sequence[str] = ()
) -> pd.Categorical:
    """Per row, the label of the first condition that holds. `order` is that of the categories."""
    labels = list(order or [otherwise, *conditions])
    choices = [labels.index(label) for label in conditions]
    codes = np.select(list(conditions.values()), choices, labels.index(otherwise))
    return categorical(codes, labels)


def main_metric(frame: pd.DataFrame) -> str:
    """The metric to show when none is asked for."""
    shown = frame[frame["judged"]] if "judged" in frame and frame["judged"].any() else frame
    metrics = used(shown, "metric")
    times = [metric for metric in ("time", "ttfn", "ttft") if metric in metrics]
    return [*times, *sorted(metrics, key=ACCURACY.__contains__), "time"][0]


def env_field(frame: pd.DataFrame, name: str, column: str = "env") -> pd.Series | None:
    """One field of each row's `env`, or None if no row has it."""
    texts = frame[column].cat.categories.tolist()
    fields = {text: json.loads(text).get(name) for text in texts if f'"{name}"' in text}
    return frame[column].map(fields) if fields else None


def categorical(codes: Array, labels: Iterable[str]) -> pd.Categorical:
    """A text column from codes into distinct labels."""
    categories = labels if isinstance(labels, pd.Index) else pd.Index(list(labels), dtype="str")
    dtype = pd.CategoricalDtype(categories)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def used(frame: pd.DataFrame, name: str) -> list[str]:
    """The labels that occur, in the order of the categories."""
    return frame[name].unique().sort_values().tolist()  # type: ignore[no-any-return]


def as_text(values: Any, default: str = "") -> pd.Categorical:
    """A text column without nulls. Categories keep their order, or that of first appearance."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        column = pd.Categorical(values)
        codes, labels = column.codes, column.categories
        if labels.dtype == "str" and (not len(codes) or codes.min() >= 0):
            return column.as_unordered() if column.ordered else column
    else:
        codes, labels = pd.factorize(pd.Series(values, copy=False))
        if labels.dtype == "str" and codes.min(initial=0) >= 0:
            return categorical(codes, labels)
    # Code -1 takes the last name, which is the default.
    names = [*map(str, labels), *([default] if (codes < 0).any() else [])]
    merged, distinct = pd.factorize(pd.Index(names, dtype="str"))
    return categorical(merged[codes], distinct)


def tidy(data: pd.DataFrame | Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Give rows the columns and types of the tidy frame, keeping any columns of the caller's.

    Absent columns and nulls take their defaults; `unit` and `better` follow from the metric.
    """
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(list(data))
    frame = frame.reset_index(drop=True)
    columns: dict[str, Any] = {}
    for name, (dtype, default) in COLUMNS.items():
        try:
            columns[name] = _column(frame.get(name), dtype, default, len(frame))
        except (TypeError, ValueError) as error:
            raise OnnxBenchError(f"column {name!r} must be {dtype}: {error}") from error
    metric = columns["metric"]
    for position, name in enumerate(("unit", "better")):
        if name not in frame or frame[name].hasnans:
            implied = np.array([meaning(m)[position] for m in metric.categories], dtype=object)
            filled = pd.Series(implied[metric.codes], dtype=object)
            given = frame[name].astype(object) if name in frame else filled
            columns[name] = as_text(given.where(given.notna(), filled))
    if "position" not in frame and "run" in frame and frame["run"].dtype == TEXT:
        columns["position"] = columns["run"].codes.astype("int32")  # the categories' own order
    extra = {name: frame[name] for name in frame.columns if name not in COLUMNS}
    return pd.DataFrame({**columns, **extra}, copy=False)


def is_comparison(frame: object) -> bool:
    return isinstance(frame, pd.DataFrame) and "verdict" in frame and "sample" not in frame


def checked(df: pd.DataFrame) -> pd.DataFrame:
    """A user's frame, filtered, concatenated or built by hand, as a sound tidy frame."""
    if not isinstance(df, pd.DataFrame):
        raise OnnxBenchError(f"expected a frame from load or measure, not {type(df).__name__}.")
    if is_comparison(df):
        raise OnnxBenchError("this is a comparison. Give the frame from load or measure instead.")
    if absent := [name for name in ("key", "metric", "value") if name not in df]:
        raise OnnxBenchError(f"the frame has no {absent[0]!r} column. Pass it through load first.")
    if df.columns.has_duplicates:
        raise OnnxBenchError(f"two columns are named {df.columns[df.columns.duplicated()][0]!r}.")
    if df.index.dtype.kind == "i" and df.index.is_unique:
        df = df.sort_index()  # as it was before any sorting, which must not change the answer
    frame = tidy(df)
    if "position" not in df and frame["run"].cat.categories.is_monotonic_increasing:
        frame["position"] = np.int32(0)  # the alphabet's order, as from astype, is nobody's choice
    if "better" not in df and len(unknown := frame["metric"][frame["better"] == ""]):
        raise OnnxBenchError(
            f"the direction of {unknown.iloc[0]!r} is unknown. Add a `better` column, or pass the "
            "frame through load, which reads names such as `latency_ms`."
        )
    frame = _in_base_units(frame)
    for name, allowed in (("status", STATUSES), ("better", ("lower", "higher", ""))):
        for word in set(frame[name].cat.categories) - set(allowed):
            if (frame[name] == word).any():
                raise OnnxBenchError(f"column {name!r} holds {word!r}, but takes only {allowed}.")
    return frame


def _in_base_units(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame built by hand may be in `ms` or `KiB`."""
    for given in frame["unit"].cat.categories:
        unit, scale = UNITS.get(given.lower(), (given, 1.0))
        if unit != given:
            rows = frame["unit"] == given
            frame.loc[rows, ["value", "spread"]] *= scale
            frame["unit"] = as_text(frame["unit"].astype(str).mask(rows, unit))
    return frame


def _column(given: pd.Series | None, dtype: str, default: Any, length: int) -> Any:
    if dtype == TEXT:
        if given is None:
            return categorical(np.zeros(length, "int8"), [default])
        return as_text(given, default)
    if given is None:
        return pd.Series(default, index=pd.RangeIndex(length), dtype=dtype)
    if given.dtype == dtype:
        return given
    if dtype == TIMESTAMP:
        return pd.to_datetime(given, utc=True, format="ISO8601").dt.as_unit("us")
    return given.where(given.notna(), default).astype(np.dtype(dtype))
