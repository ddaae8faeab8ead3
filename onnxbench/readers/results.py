"""What a reader returns: a file's cases, and its numbers as columns."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from math import nan
from typing import Any, NamedTuple

import numpy as np

from onnxbench.schema import Array, meaning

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
    run: str = ""  # where the file names its runs itself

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
