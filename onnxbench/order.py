"""Which run came first, as far as times and names tell."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from natsort import natsorted

_EARLIER = {"old", "before", "base", "baseline", "ref", "reference", "main", "master", "previous"}
_LATER = {"new", "after", "head", "candidate", "pr", "current", "latest"}
# A number, version or date that stands by itself, and so is not the start of a commit's hash.
_NUMBERED = re.compile(r"(\D*)(\d+(?:[-_.:T ]\d+)*)Z?(?![^\W_]|\.\d)")
_YEAR_LAST = re.compile(r"(?<!\d)(?<!\d[-_./])(\d\d?)[-_./](\d\d?)[-_./](20\d\d)(?!\d)")
_MONTH = """jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)?
sep(?:t|tember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?"""
# Where names differ in one of these, their numbers do not count up: a month, a type's bits, and a
# date with no year or a short one.
_NO_COUNT = re.compile(
    rf"^\D*\d\d?[\W_]?({'|'.join(_MONTH.split())})(?![^\W_])"
    r"|(?<![^\W_])((?:fp|bf|float|u?int)(?:4|8|16|32|64))(?![^\W_])"
    r"|^(\d\d?/\d\d?(?:/\d\d)?|\D*\d\d[-.]\d\d[-.]\d\d\D*)$",
    re.I,
)


def order_of_runs(labels: Sequence[str], timestamps: Sequence[Any] = ()) -> list[str] | None:
    """The labels, oldest first: by time, else by names that say so. None if nothing tells."""
    by_name = _by_name(list(labels))
    times = dict(zip(labels, timestamps, strict=False))
    if not times or any(map(pd.isna, times.values())):
        return by_name
    if by_name is None and len(set(times.values())) < len(times):
        return None
    return sorted(by_name or labels, key=times.__getitem__)


def names_say_reversed(baseline: str, candidate: str) -> bool:
    """Whether the baseline is called `new` or the like, and the candidate `old`."""
    return _age(baseline) - _age(candidate) == 2


def _by_name(labels: list[str]) -> list[str] | None:
    if len(labels) < 2 or all(len(label) == 1 for label in labels):  # A and B
        return sorted(labels)
    ages = {label: _age(label) for label in labels}
    if len(set(ages.values())) == len(labels):
        return sorted(labels, key=ages.__getitem__)
    if any(map(_YEAR_LAST.search, labels)):
        return _by_date(labels)
    if len({str(_NO_COUNT.findall(label)) for label in labels}) > 1:
        return None
    numbered = [found for label in labels if (found := _NUMBERED.match(label))]
    stems, numbers = ({found[part] for found in numbered} for part in (1, 2))
    if len(stems) == 1 and len(numbers) == len(labels):
        return natsorted(labels)
    skeletons = {re.sub(r"\d+", "0", label) for label in labels}  # as in resnet50_run2
    return natsorted(labels) if len(skeletons) == 1 else None


def _by_date(labels: list[str]) -> list[str] | None:
    """Dates such as 30.12.2026, if their order does not depend on which number is the month."""
    dates = {label: found for label in labels if (found := _YEAR_LAST.search(label))}
    orders = set()
    for month, day in ((1, 2), (2, 1)):
        days = {name: (int(d[3]), int(d[month]), int(d[day])) for name, d in dates.items()}
        if len(days) == len(labels) and all(when[1] <= 12 for when in days.values()):
            orders.add(tuple(sorted(natsorted(labels), key=days.__getitem__)))
    return list(orders.pop()) if len(orders) == 1 else None


def _age(label: str) -> int:
    words = set(re.findall(r"[a-z]+", label.lower()))
    return bool(words & _LATER) - bool(words & _EARLIER)
