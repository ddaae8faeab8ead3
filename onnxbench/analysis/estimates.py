"""Stage 1: a tidy frame reduced to one estimate per series (a run, variant, key and metric)."""

import numpy as np
import pandas as pd

from onnxbench.analysis.statistics import typical_values
from onnxbench.errors import OnnxBenchError
from onnxbench.schema import (
    ACCURACY,
    CASE,
    COLUMNS,
    ERRORS,
    MAIN_TIMES,
    SERIES,
    SIZES,
    cost_sign,
    group_numbers,
    is_metric,
)

ESTIMATE = ["value", "variance", "dof", "repeats", "processes", "samples", "stalls", "excess"]
_DESCRIBING = [*SERIES, "group", "unit", "better", "status", "note", "env"]
_NEVER_NEGATIVE = (*MAIN_TIMES, *ERRORS, *SIZES, "throughput", "accuracy")


def estimates(frame: pd.DataFrame) -> pd.DataFrame:
    """A row per series, in order. It has the text of its first (or first failing) row, and:

    value
        The typical value, or for accuracy the worst. NaN if nothing was measured.
    processes, samples
        How many processes measured it, and how many rows hold a number.
    variance, dof, repeats
        The variance of log(value), its degrees of freedom, and the repeats behind it. These are
        the processes if there are several, else the samples of the one. NaN, 0, 1 for one number.
    stalls, excess
        How many repeats were left out as stalls, and the log of how much worse the mean is.
    failed
        Whether a row failed, or holds an impossible number.
    row
        That first row's label in `frame`, which leads to the user's own columns.
    """
    labels, frame = frame.index, frame[list(COLUMNS)].reset_index(drop=True)
    frame["series"] = group_numbers(frame, SERIES)
    _refuse_duplicates(frame)
    broken = is_broken(frame)
    first = broken.groupby(frame["series"]).idxmax().to_numpy(int)
    table = frame[_DESCRIBING].assign(row=labels, failed=broken).take(first).reset_index(drop=True)

    numbers = ["series", "source", "independent", "value", "count", "spread"]
    has_number = (frame["status"] != "skipped") & frame["value"].notna()
    processes = _of_processes(frame.loc[has_number, numbers], table)
    return table.assign(**_of_series(processes, table))


def with_own_columns(table: pd.DataFrame, frame: pd.DataFrame, row: pd.Series) -> pd.DataFrame:
    """`table`, with the columns that the user or a template added to these rows of `frame`."""
    own = [name for name in frame.columns if name not in COLUMNS and name not in table]
    if own:
        table = table.join(frame.loc[row, own].set_axis(table.index))
    return table.reset_index(drop=True)


def is_broken(frame: pd.DataFrame) -> pd.Series:
    """The rows of a tidy frame that failed, or hold an impossible number."""
    return (frame["status"] == "failed") | ((frame["status"] == "ok") & _impossible(frame))


def is_exact(table: pd.DataFrame) -> pd.Series:
    """Sizes and accuracy figures have no noise."""
    return is_metric(table, ACCURACY) | (table["unit"] == "B")


def weights(frame: pd.DataFrame, table: pd.DataFrame) -> pd.Series:
    """For each row of `table`, the `repeat_num` that `frame` states for its case, or 1."""
    if "repeat_num" not in frame["metric"].cat.categories:
        return pd.Series(1.0, table.index)
    stated = frame.loc[frame["metric"] == "repeat_num", [*CASE, "value"]].drop_duplicates(CASE)
    return table[CASE].merge(stated, how="left")["value"].fillna(1.0).set_axis(table.index)


def _refuse_duplicates(frame: pd.DataFrame) -> None:
    duplicate = frame.duplicated(["series", "sample"])
    if duplicate.any():
        example = tuple(frame.loc[duplicate, [*SERIES, "sample"]].astype(object).iloc[0])
        raise OnnxBenchError(
            f"{duplicate.sum():,} duplicate rows: (run, variant, key, metric, sample) must be "
            f"unique, but {example} is not. Give frames that you concatenate their own `run`, "
            "`variant` or `sample`."
        )


def _impossible(frame: pd.DataFrame) -> pd.Series:
    """Numbers that only a broken case can give, whatever its status says."""
    value = frame["value"]
    is_timed = frame["unit"].isin(["s", "1/s"]) & (frame["better"] != "")
    perfect = (frame["better"] == "higher") & (value == np.inf)  # as `sqnr_db` may be
    is_finite = value.abs() < np.inf
    return (
        (is_metric(frame, ACCURACY) & ~is_finite & ~perfect)
        | (is_metric(frame, ["nonfinite_mismatches"]) & (value > 0))
        | (is_metric(frame, _NEVER_NEGATIVE) & (value < 0))
        | (is_timed & (value.abs() == np.inf))
    )


def _of_processes(measured: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """An estimate per process: the iterations that one file holds, or one independent row."""
    origin = np.where(measured["independent"], -1 - measured.index, measured["source"].cat.codes)
    process = measured.groupby(["series", origin], sort=False).ngroup()
    first = measured[~process.duplicated()].reset_index(drop=True)
    kinds = table[["metric", "unit", "better"]].take(first["series"].to_numpy())
    found = reduced(measured["value"], process, kinds)
    found["series"], found["processes"] = first["series"], 1
    # A lone row may stand for many repeats, as their mean, spread and count.
    if (summary := (first["count"] > 1) & (found["samples"] == 1) & (first["value"] > 0)).any():
        variance = np.log1p((first["spread"] / first["value"]) ** 2) / first["count"]
        count = first["count"].where(np.isfinite(variance), 1)
        stated = found.assign(
            variance=variance.where(first["independent"], variance.fillna(0)),
            dof=count - 1,
            repeats=count,
            processes=count.where(first["independent"], 1),
        )
        found = found.mask(summary, stated, axis=0)
    return found


def _of_series(processes: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The process is the unit of evidence: of several, only their estimates count."""
    found = processes.drop_duplicates("series").set_index("series").reindex(table.index)
    if not processes["series"].is_unique:
        between = reduced(processes["value"], processes["series"], table)
        within = processes.groupby("series")
        between["processes"], between["samples"] = between["samples"], within["samples"].sum()
        between[["stalls", "excess"]] += within[["stalls", "excess"]].min()  # what all of them do
        found = found.mask(between["processes"] > 1, between, axis=0)
    return found[ESTIMATE].fillna({"samples": 0, "processes": 0, "dof": 0})


def reduced(values: pd.Series, series: pd.Series, table: pd.DataFrame) -> pd.DataFrame:
    """One estimate for each row of `table`. `series` gives each value's position in it."""
    sign = cost_sign(table)
    exact, suite = is_exact(table).to_numpy(), table["metric"].cat.codes.to_numpy()
    found = typical_values(values.to_numpy(), series.to_numpy(), sign, exact, suite)
    return found.assign(value=np.where(is_metric(table, ACCURACY), found["worst"], found["value"]))
