"""A tidy frame reduced to one estimate per series: a run, variant, key and metric."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from onnxbench.analysis.statistics import stalls, trimmed_means
from onnxbench.errors import OnnxBenchError
from onnxbench.frames import categorical
from onnxbench.schema import ACCURACY, COLUMNS, IDENTITY, Array, base_metric

SERIES = ("run", "variant", "key", "metric")


@dataclass
class Estimates:
    """Parallel arrays, an entry per series."""

    row: Array  # a row of the frame that stands for it: the failing one, if any
    value: Array  # NaN if nothing was measured
    variance: Array  # of log(value); NaN if there is no scatter to tell it from
    repeats: Array  # independent ones
    df: Array  # degrees of freedom of the variance; 0 unless it is from independent repeats
    rows: Array  # how many hold a number
    exact: Array  # a size or an accuracy figure, which has no noise
    failed: Array

    def __getitem__(self, chosen: Array | slice) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[chosen] for f in fields(self)})

    def extended(self, other: Self) -> Self:
        names = [f.name for f in fields(self)]
        return replace(self, **{n: np.append(getattr(self, n), getattr(other, n)) for n in names})


def codes(frame: pd.DataFrame, name: str) -> Array:
    return np.asarray(frame[name].array.codes)


def labels(frame: pd.DataFrame, name: str) -> "pd.Index[Any]":
    return frame[name].array.categories  # type: ignore[no-any-return]


def used(frame: pd.DataFrame, name: str) -> list[str]:
    """The labels that occur, in the order of the categories."""
    occurs = np.zeros(len(labels(frame, name)), bool)
    occurs[codes(frame, name)] = True
    return list(labels(frame, name)[occurs])


def choose(frame: pd.DataFrame, column: str, wanted: Iterable[object]) -> list[str]:
    """The wanted labels, each of which must occur."""
    known = used(frame, column)
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    chosen = [str(wanted)] if is_one else list(dict.fromkeys(map(str, wanted)))
    if absent := [label for label in chosen if label not in known]:
        shown = ", ".join(map(repr, known[:12])) + (", ..." if len(known) > 12 else "")
        raise OnnxBenchError(f"no {column} is named {absent[0]!r}. There are: {shown}.")
    return chosen


def where(frame: pd.DataFrame, name: str, test: Callable[[str], Any]) -> Array:
    """Per row, what `test` says of its label. It is asked once a label."""
    answers = np.array([bool(test(label)) for label in labels(frame, name).tolist()], bool)
    if len(answers) and (answers == answers[0]).all():
        return np.full(len(frame), answers[0])
    return answers.take(codes(frame, name))


def is_metric(frame: pd.DataFrame, family: Collection[str]) -> Array:
    return where(frame, "metric", lambda metric: base_metric(metric) in family)


def combined(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    """One integer per row that sorts as these text columns do."""
    number = np.zeros(len(frame), "int64")
    for name in names:
        number *= len(labels(frame, name))
        number += codes(frame, name)
    return number


def starts_of(sorted_ids: Array) -> Array:
    return np.flatnonzero(np.diff(sorted_ids, prepend=-1))


def numbering(sorted_ids: Array) -> Array:
    """0, 0, 1, 2, 2, ...: a new number at each change."""
    return np.asarray((np.diff(sorted_ids, prepend=-1) != 0).cumsum() - 1)


def any_in(group: Array, flags: Array) -> Array:
    """Per entry, whether any in its group is flagged. Groups are numbered below the length."""
    flagged = np.zeros(len(group), bool)
    flagged[group[flags]] = True
    return np.asarray(flagged[group])


def described(frame: pd.DataFrame, rows: Array, names: Sequence[str]) -> dict[str, Any]:
    return {name: frame[name].array.take(rows) for name in names}


def own_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame.columns if name not in COLUMNS]


def constant(label: str, length: int) -> pd.Categorical:
    return categorical(np.zeros(length, "int8"), [label])


def case_weights(frame: pd.DataFrame, rows: Array) -> Array:
    """Each case's `repeat_num`, or 1."""
    weights = np.ones(len(labels(frame, "key")))
    stated = is_metric(frame, ["repeat_num"]) & frame["value"].notna().to_numpy()
    weights[codes(frame, "key")[stated]] = frame["value"].to_numpy()[stated]
    return np.asarray(weights[codes(frame, "key")[rows]])


def estimate(frame: pd.DataFrame, by: Sequence[str] = SERIES, directed: bool = False) -> Estimates:
    """Estimates in the order of `by`. With `directed`, leave out what is only information."""
    ids = combined(frame, by)
    order = np.argsort(ids, kind="stable")
    ids = ids[order]
    _refuse_repeated_rows(frame, order, ids)
    failed = where(frame, "status", lambda status: status == "failed")
    if directed:
        wanted = (where(frame, "better", bool) | failed)[order]
        order, ids = order[wanted], ids[wanted]
    series, row = numbering(ids), order[starts_of(ids)]
    refuse_mixed_units(frame, order, row[series])

    value = frame["value"].to_numpy()[order]
    accuracy = is_metric(frame, ACCURACY)
    ran = ~where(frame, "status", lambda status: status == "skipped")[order]
    higher = where(frame, "better", lambda better: better == "higher")
    # An error that is NaN or infinite is a failure. A perfect `sqnr_db` is infinite, and is none.
    is_error = (accuracy & ~higher)[order]
    never_ends = (value == np.inf) & where(frame, "unit", lambda unit: unit == "s")[order]
    mismatched = is_metric(frame, ["nonfinite_mismatches"])[order] & (value > 0)
    broken = failed[order] | (ran & ((is_error & ~np.isfinite(value)) | never_ends | mismatched))
    row[series[broken]] = order[broken]

    numbered = ran & ~np.isnan(value)
    found = _from_rows(frame, row, order[numbered], series[numbered])
    found.failed[series[broken]] = True
    return found


def reduce(frame: pd.DataFrame, row: Array, values: Array, series: Array) -> Estimates:
    """Estimates from independent values. Their `series` is sorted, and a position in `row`."""
    size = len(row)
    accuracy = is_metric(frame, ACCURACY)[row]
    exact = accuracy | where(frame, "unit", lambda unit: unit == "B")[row]
    worse = np.where(where(frame, "better", lambda better: better == "higher")[row], -1, 1)
    counts = np.bincount(series, minlength=size)
    starts = counts.cumsum() - counts
    value, variance, df = np.full(size, np.nan), np.full(size, np.nan), np.zeros(size)
    repeats = counts.astype(float)
    value[counts == 1] = values[starts[counts == 1]]
    for n in np.unique(counts[counts > 1]).tolist():
        mine = np.flatnonzero(counts == n)
        sign = worse[mine, None]
        table = np.sort(values[starts[mine, None] + np.arange(n)] * sign, axis=1) * sign
        middle = (table[:, n // 2] + table[:, (n - 1) // 2]) / 2
        value[mine] = np.where(accuracy[mine], table[:, -1], middle)  # accuracy is its worst
        # A coarse clock gives zeros, which have no logarithm: such a series keeps its median.
        noisy = ~exact[mine] & ((table > 0) & np.isfinite(table)).all(axis=1)
        mine, logs = mine[noisy], np.log(table[noisy] / middle[noisy, None]) * sign[noisy]
        sound = n - stalls(logs, codes(frame, "metric")[row[mine]]) * (n > 2)
        for kept in np.unique(sound).tolist():
            these = mine[sound == kept]
            mean, variance[these], df[these] = trimmed_means(logs[sound == kept, :kept])
            value[these] *= np.exp(mean * worse[these])
            repeats[these] = kept
    return Estimates(row, value, variance, repeats, df, counts, exact, np.zeros(size, bool))


def _from_rows(frame: pd.DataFrame, row: Array, rows: Array, series: Array) -> Estimates:
    values = frame["value"].to_numpy()[rows]
    looped = ~frame["independent"].to_numpy()[rows]
    if not looped.any():
        found = reduce(frame, row, values, series)
    else:
        # All iterations of one process make one repeat.
        process = np.where(looped, codes(frame, "source")[rows], -1 - np.arange(len(rows)))
        order = np.lexsort((process, series))
        first = np.diff(series[order], prepend=-1) | np.diff(process[order], prepend=0) != 0
        owner = series[order][first]
        each = reduce(frame, row[owner], values[order], first.cumsum() - 1)
        found = reduce(frame, row, each.value, owner)
        alone = found.rows[owner] == 1
        found.variance[owner[alone]] = each.variance[alone]
        found.rows = np.bincount(series, minlength=len(row))
    # A lone row may stand for many repeats.
    count = frame["count"].to_numpy()[rows]
    lone = (count > 1) & (found.rows[series] == 1) & (values > 0) & ~found.exact[series]
    spread, mine = frame["spread"].to_numpy()[rows[lone]], series[lone]
    variance = np.log1p((spread / values[lone]) ** 2) / count[lone]
    found.variance[mine] = np.where(looped[lone], np.nan_to_num(variance), variance)
    separate = ~looped[lone] & np.isfinite(variance)
    found.repeats[mine[separate]] = count[lone][separate]
    found.df[mine[separate]] = count[lone][separate] - 1
    return found


def _refuse_repeated_rows(frame: pd.DataFrame, order: Array, ids: Array) -> None:
    samples = frame["sample"].to_numpy()[order]
    if not ((np.diff(ids) == 0) & (np.diff(samples) <= 0)).any():
        return
    repeated = frame.loc[frame.duplicated(IDENTITY), IDENTITY]
    if len(repeated):
        raise OnnxBenchError(
            f"{len(repeated):,} duplicate rows: (run, variant, key, metric, sample) must be "
            f"unique, but {tuple(repeated.astype(object).iloc[0])} is not. Give frames that you "
            "concatenate their own `run`, `variant` or `sample`."
        )


def refuse_mixed_units(frame: pd.DataFrame, rows: Array, others: Array) -> None:
    """Rows that are averaged or compared with each other must be in one unit."""
    unit = codes(frame, "unit")
    for at in np.flatnonzero(unit[rows] != unit[others])[:1]:
        one, other = frame.iloc[rows[at]], frame.iloc[others[at]]
        raise OnnxBenchError(
            f"{one['metric']} of {one['key']!r} is in {one['unit']!r} in one row, but in "
            f"{other['unit']!r} in another. Convert them to one unit."
        )
