"""Results as a reader or a measurement collects them, and the tidy frame that they make."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onnxbench.schema import SERIES, TIMESTAMP, Array, as_text, group_numbers, meaning, tidy

_ONCE = 1


class Kind(NamedTuple):
    """What all the numbers of a column have in common."""

    metric: str
    unit: str
    better: str
    variant: str
    independent: bool
    status: str
    note: str


class Column(NamedTuple):
    """Observations of one kind. A scalar stands for one observation, or for all of an array's."""

    kind: Kind
    value: float | Array
    case: int | Array
    repeats: int | Array
    spread: float | Array


@dataclass
class Options:
    """The arguments of `load` that settle what a file does not tell."""

    metrics: Mapping[str, str | tuple[str, str]] | list[str] | None = None
    keys: list[str] | None = None
    repeats: str | None = None


@dataclass
class Results:
    """One file's results. Columns refer to cases by position; repeated cases are samples."""

    cases: list[str] = field(default_factory=lambda: [""])
    groups: list[str] = field(default_factory=lambda: [""])
    columns: list[Column] = field(default_factory=list)
    # case: (status, note), for all rows of a case that failed or was skipped
    problems: dict[int, tuple[str, str]] = field(default_factory=dict)
    # Per case, whether its name is a path of its own. Empty if none is.
    is_path: list[bool] = field(default_factory=list)
    env: str = "{}"
    timestamp: datetime | None = None
    device: str = ""
    reference: str = ""  # the variant that the others are measured against
    run: str = ""  # a reader sets it only where the file names its runs itself
    position: int = 0  # that run's place, where the file gives it
    source: str = ""  # a reader sets it only to tell the processes of one file apart
    # The rest is set by whoever loads or measures.
    variant: str = ""  # of all rows; a column's own variant follows it, as in `int4/onnxruntime`
    extra: Mapping[str, str] = field(default_factory=dict)  # more columns, such as a template's

    def add(
        self,
        metric: str,
        value: Any,
        case: int | Array = 0,
        *,
        means: tuple[str, str] | None = None,
        variant: str = "",
        count: int | Array = _ONCE,
        spread: float | Array = nan,
        independent: bool = True,
        status: str = "ok",
        note: str = "",
    ) -> None:
        """Add a number or an array, in base units; None adds nothing.

        `means` is the unit and direction of a metric that the schema does not name.
        """
        if value is None:
            return
        if not isinstance(value, float):
            is_many = isinstance(value, (list, np.ndarray))
            value = np.asarray(value, dtype=float).reshape(len(value)) if is_many else float(value)
        if count is not _ONCE and not isinstance(count, np.ndarray):
            count = min(max(int(count), 1), 2**31 - 1)
        if spread is not nan and not isinstance(spread, np.ndarray):
            spread = float(spread)
        kind = _kind(metric, means, variant, independent, status, note)
        self.columns.append(Column(kind, value, case, count, spread))

    def describe(self, env: Mapping[str, Any], when: object = None) -> None:
        """Record the environment's plain values, and the time if it can be read."""
        plain = {k: v for k, v in env.items() if isinstance(v, (str, int, float)) and v != ""}
        self.env = json.dumps(plain)
        self.timestamp = parse_time(when)


@lru_cache(maxsize=1024)
def _kind(metric: str, means: tuple[str, str] | None, *rest: Any) -> Kind:
    """Thousands of small files have the same few kinds."""
    return Kind(metric, *(means or meaning(metric)), *rest)


def to_frame(found: Sequence[Results]) -> pd.DataFrame:
    """One tidy frame of all these results. Their `cases` are its keys, and samples are numbered.

    It joins three small tables (of the results, their cases and their kinds of number) to the
    numbers, so that ten thousand files cost one frame and not ten thousand.
    """
    columns_of = [_problem_column(results) + results.columns for results in found]
    kinds, values, cases, counts, spreads = zip(*chain.from_iterable(columns_of), strict=True)
    wide = [at for at, value in enumerate(values) if not isinstance(value, float)]
    lengths = np.ones(len(values), int)
    lengths[wide] = [len(values[at]) for at in wide]
    results_of_column = np.arange(len(found)).repeat([len(columns) for columns in columns_of])
    results_of_row = results_of_column.repeat(lengths)
    first_case = np.cumsum([0, *(len(results.cases) for results in found)])
    case_of_row = first_case[results_of_row] + _per_row(cases, lengths, wide, "int32")

    distinct: dict[tuple[str, Kind], int] = {}
    outer = [found[at].variant for at in results_of_column.tolist()]
    kind_of = [distinct.setdefault(pair, len(distinct)) for pair in zip(outer, kinds, strict=True)]
    references = {results.reference for results in found} - {""}

    rows = {
        **_take(_kind_table(list(distinct), references), np.repeat(kind_of, lengths)),
        **_take(_case_table(found), case_of_row),
        **_take(_results_table(found), results_of_row),
        "value": _per_row(values, lengths, wide, "float64"),
        "count": _per_row(counts, lengths, wide, "int32"),
        "spread": _per_row(spreads, lengths, wide, "float32"),
    }
    frame = pd.DataFrame(rows, copy=False)
    problems = {
        first + case: problem
        for results, first in zip(found, first_case.tolist(), strict=False)
        for case, problem in results.problems.items()
    }
    if problems:
        _mark(frame, problems, case_of_row)
    samples = frame.groupby(group_numbers(frame, SERIES), sort=False).cumcount()
    return tidy(frame.assign(sample=samples.astype("int32")))


def _problem_column(results: Results) -> list[Column]:
    """A case that failed or was skipped without numbers still has a row for its time."""
    if not results.problems:
        return []
    bare = np.zeros(len(results.cases), bool)
    bare[list(results.problems)] = True
    for column in results.columns:
        if column.kind.metric == "time":
            bare[column.case] = False
    cases = np.flatnonzero(bare)
    kind = Kind("time", "s", "lower", "", True, "ok", "")
    return [Column(kind, np.full(len(cases), nan), cases, 1, nan)] if len(cases) else []


def _per_row(entries: Sequence[Any], lengths: Array, wide: list[int], dtype: str) -> Array:
    """Repeat each column's scalar over its rows, or lay its array there. Only `wide` have one."""
    arrays = {at: entries[at] for at in wide if isinstance(entries[at], np.ndarray)}
    scalars = list(entries)
    for at in arrays:
        scalars[at] = 0
    rows = np.array(scalars, dtype).repeat(lengths)
    ends = lengths.cumsum()
    for at, array in arrays.items():
        rows[ends[at] - lengths[at] : ends[at]] = array
    return rows


def _take(table: Mapping[str, Any], positions: Array) -> dict[str, Any]:
    return {name: column.take(positions) for name, column in table.items()}


def _kind_table(kinds: list[tuple[str, Kind]], references: set[str]) -> dict[str, Any]:
    texts = ("metric", "unit", "better", "status", "note")
    table = {name: as_text([getattr(kind, name) for _, kind in kinds]) for name in texts}
    variants = ["/".join(filter(None, (outer, kind.variant))) for outer, kind in kinds]
    # The first category is the default baseline, so a file's reference variant leads.
    leading = [
        v for v, (_, kind) in zip(variants, kinds, strict=True) if kind.variant in references
    ]
    return {
        **table,
        "variant": pd.Categorical(variants, list(dict.fromkeys(leading + variants))),
        "independent": np.array([kind.independent for _, kind in kinds]),
    }


def _case_table(found: Sequence[Results]) -> dict[str, Any]:
    return {
        "key": _named([results.cases for results in found]),
        "group": _named([results.groups for results in found]),
    }


def _named(names: list[Any]) -> pd.Categorical:
    """These names as one text column, in which what has no name is `model`."""
    if all(isinstance(some, pd.Index) for some in names):  # as large tables give them
        column = pd.Index([], dtype="str").append(names)
    else:
        column = pd.Index(list(chain.from_iterable(names)), dtype="str")
    return as_text(column.where(column != "", "model"))


def _results_table(found: Sequence[Results]) -> dict[str, Any]:
    table: dict[str, Any] = {
        "run": as_text([results.run for results in found]),
        "position": np.array([results.position for results in found], "int32"),
        "source": as_text([results.source for results in found]),
        "env": as_text([results.env for results in found]),
        "timestamp": pd.Series([results.timestamp for results in found], dtype=TIMESTAMP).array,
    }
    for name in dict.fromkeys(name for results in found for name in results.extra):
        table[name] = as_text([results.extra.get(name, "") for results in found])
    return table


def _mark(frame: pd.DataFrame, problems: dict[int, tuple[str, str]], case_of_row: Array) -> None:
    """Give all rows of a case that failed or was skipped its status and note."""
    table = pd.DataFrame.from_dict(problems, orient="index", columns=["status", "note"])
    affected = np.isin(case_of_row, table.index)
    for name in table.columns:
        labels = dict.fromkeys([*frame[name].cat.categories, *table[name]])
        frame[name] = frame[name].cat.set_categories(list(labels))
        frame.loc[affected, name] = table[name].loc[case_of_row[affected]].to_numpy()


def named(cases: Iterable[Any], groups: Iterable[Any]) -> Results:
    """Results for these cases, of which the second with one name becomes `name#2`."""
    return Results(numbered(list(map(str, cases))), list(map(str, groups)))


def numbered(names: list[str]) -> list[str]:
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return distinct


def scaled(value: Any, scale: float) -> float | None:
    return None if value is None else float(value) * scale


def parse_time(text: object) -> datetime | None:
    """An ISO date or time, taken as UTC if it names no zone."""
    if not text:
        return None
    try:
        when = datetime.fromisoformat(str(text).strip().replace("/", "-"))
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
