"""Files that repeat one measurement, each in a process of its own: `run1.json`, `run2.json`.

Pooling different things could hide a regression, while repeats that stay apart still pair by
name. So in doubt, files stay apart.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from onnxbench.loading.sources import SIDE, Member, Run, by_origin, merged
from onnxbench.schema import used

DATE = r"(?<!\d)20\d\d[-_./]?[01]\d[-_./]?[0-3]\d"
_CLOCK = r"\d\d[-_.:]?\d\d(?:[-_.:]?\d\d)?(?:[._]\d+)?Z?"
STAMP = rf"(?:{DATE}(?:[-_T ]?{_CLOCK})?|(?<!\d)1\d{{9,12}})(?!\d)"  # or seconds since 1970
_REPEAT = re.compile(rf"{STAMP}|(?<![a-z])(?:run|rep|repeat|repetition|fork)[-_ .#]?\d+", re.I)
# A number that stands alone or after a word that says nothing of the case.
_PLAIN = rf"{SIDE}|trial|try|attempt|round|sample|process|iter|results?|out|output|bench|r"
_NUMBER = re.compile(rf"(?:^|[-_/ (#]|(?<!\d)\.|(?<![a-z])(?:{_PLAIN}))(\d{{1,3}})(?![^-_/ )])")
_SETTING = re.compile(
    r"(?<![a-z])(?:batch|bs?|size|len|seq|thread|core|worker|stream|gpu|device|rank|tp|beam|level"
    r"|opt|layer|stage|shard|part|model|config|case|variant|version|v|night|day|build)s?[-_ .#]?$",
    re.I,
)
_LEVELS_APART = 1.5  # processes of one program seldom differ by more, over all their cases
HISTORY_DAYS = 7


class _Name(NamedTuple):
    thing: str  # a file's prefix without the mark
    mark: str  # what tells it from its repeats
    number: int | None = None  # the mark, if it is a mere number, which may also be a setting


def without(found: re.Match[str], group: int = 0) -> str:
    """A path without the part that was found in it, nor the separators that this leaves."""
    before, after = found.string[: found.start(group)], found.string[found.end(group) :]
    return f"{before.rstrip('-_ .(#')}{after.removeprefix(')')}".replace("//", "/").strip("-_ ./")


def mark_repeats(runs: list[Run]) -> None:
    """Give repeats one prefix and a `sample` field each, as a template with `{sample}` does."""
    groups: dict[tuple[str, ...], list[tuple[int, Member, _Name]]] = defaultdict(list)
    for at, run in enumerate(runs):
        for member in run.members:
            if (member.results or run.whole) and member.format and "sample" not in member.fields:
                name = _split(member)
                groups[name.thing, *member.fields.values()].append((at, member, name))
    repeats = [group for group in groups.values() if len(group) > 1 and _are_repeats(group)]
    for _, member, name in (file for group in repeats for file in group):
        member.prefix, member.fields = name.thing, {**member.fields, "sample": name.mark}
    if repeats and all(len(things(run)) < 2 for run in runs):  # each run is as one file
        for member in (member for run in runs for member in run.members if member.format):
            member.prefix = member.prefix if member.columns else ""


def gather_sides(runs: list[Run]) -> list[Run]:
    """Of two sources, make each one run if its files are repeats, or pair with the other's."""
    sides = by_origin(runs)
    members = [member for run in runs for member in run.members]
    if (
        [side[0].source for side in sides] != [0, 1]
        or len(members) == 2
        or not any(run.pattern or run.frames for run in runs)
        or any(run.named for run in runs)
        or any(member.names_runs for member in members)
    ):
        return runs
    old, new = (replace(merged(side), whole=True) for side in sides)  # copies, to try it out
    is_history = days(old) >= HISTORY_DAYS or (new.is_archived and days(old) > 1)
    mark_repeats([old, new])
    repeated = len({member.fields.get("sample") for member in new.members if member.format}) > 1
    pair = (repeated or new.pattern) and things(old) & things(new)
    # Names that do not pair leave the old files as one baseline, which unlike things cannot be.
    unlike = old.pattern and new.pattern and len(things(new)) > 1 and _levels_differ(old.members)
    if (pair or unlike) and not is_history:
        return [replace(merged(side), whole=True) for side in sides]
    if repeated and len(things(new)) == 1 and days(new) < HISTORY_DAYS:
        return [*sides[0], replace(merged(sides[1]), whole=True)]
    return runs


def things(run: Run) -> set[str]:
    """What its files measured, by their prefixes."""
    return {member.prefix for member in run.members if member.format}


def days(run: Run) -> int:
    """On how many days the files were made, by their names or by the times that they record."""
    times = [member.time for member in run.members]
    return max(named_days(run), len({time.date() for time in times if time}))


def named_days(run: Run) -> int:
    return len({date for member in run.members for date in re.findall(DATE, member.path)})


def _split(member: Member) -> _Name:
    thing = member.prefix
    marks: list[str] = []
    while found := _REPEAT.search(thing):
        thing, marks = without(found), [*marks, found[0]]
    # A stamp may have left the prefix already. A profile's does not say that the model is the same.
    if not marks and member.format != "ort_profile":
        marks = _REPEAT.findall(os.path.basename(member.path))
    numbers = [n for n in _NUMBER.finditer(thing) if not _SETTING.search(thing, 0, n.start(1))]
    if numbers and not marks:
        return _Name(without(numbers[-1], 1), numbers[-1][1], int(numbers[-1][1]))
    return _Name(thing, "/".join(marks))


def _are_repeats(group: list[tuple[int, Member, _Name]]) -> bool:
    """Repeats hold the same cases. Mere numbers must also count up, and have like results."""
    numbers = {name.number for _, _, name in group if name.number is not None}
    counts_up = numbers <= set(range(len(numbers) + (0 not in numbers)))
    if len({name.mark for _, _, name in group}) < 2 or not counts_up:
        return False
    for _, files in groupby(group, lambda file: file[0]):
        cases: dict[str, set[str]] = defaultdict(set)
        firsts: dict[str, Member] = {}
        for _, member, name in files:
            cases[name.mark] |= _cases(member)
            firsts.setdefault(name.mark, member)
        everything = set().union(*cases.values())
        if any(len(held) <= len(everything) / 2 for held in cases.values()):
            return False
        if numbers and _levels_differ(firsts.values()):
            return False
    return True


def _cases(member: Member) -> set[str]:
    if member.frame is not None:
        return set(used(member.frame, "key"))
    return {case for results in member.results for case in results.cases}


def _levels_differ(members: Iterable[Member]) -> bool:
    levels = [level for level in map(_level, members) if level]
    return bool(levels) and max(levels) > _LEVELS_APART * min(levels)


def _level(member: Member) -> float:
    """The geometric mean of a file's first metric, or 0 if it has no positive number."""
    if (frame := member.frame) is not None:
        values = frame["value"][frame["metric"].isin(frame["metric"][:1])].to_numpy()
    else:
        columns = [column for results in member.results for column in results.columns]
        first = [column.value for column in columns if column.kind.metric == columns[0].kind.metric]
        values = np.hstack([[], *first])
    return float(np.exp(np.log(values[values > 0]).mean())) if (values > 0).any() else 0.0
