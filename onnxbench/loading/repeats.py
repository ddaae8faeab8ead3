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
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxbench.loading.sources import SIDE, Member, Run, merged
from onnxbench.schema import used

DATE = r"(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d"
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
_HISTORY_DAYS = 7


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
    if repeats and all(len(_things(run)) < 2 for run in runs):  # each run is as one file
        for member in (member for run in runs for member in run.members if member.format):
            member.prefix = member.prefix if member.columns else ""


def gather_sides(runs: list[Run]) -> list[Run]:
    """Of two sources, make each one run if its files are repeats, or pair with the other's."""
    sides = [list(side) for _, side in groupby(runs, lambda run: (run.source, run.origin))]
    members = [member for run in runs for member in run.members]
    if (
        [side[0].source for side in sides] != [0, 1]
        or len(members) == 2
        or any(run.named for run in runs)
        or any(member.names_runs for member in members)
    ):
        return runs
    old, new = (replace(merged(side), whole=True) for side in sides)  # copies, to try it out
    if not any(run.pattern or run.frames for run in runs):
        return runs
    is_history = _is_history(old, new)
    mark_repeats([old, new])
    if is_history and _is_folder(old) and _days(new) < _HISTORY_DAYS:
        return [*sides[0], replace(merged(sides[1]), whole=True)]
    repeated = len({member.fields.get("sample") for member in new.members if member.format}) > 1
    pair = (repeated or new.pattern) and _things(old) & _things(new)
    # Names that do not pair leave the old files as one baseline, which unlike things cannot be.
    unlike = old.pattern and new.pattern and len(_things(new)) > 1 and _levels_differ(old.members)
    if (pair or unlike) and not is_history:
        return [replace(merged(side), whole=True) for side in sides]
    if repeated and len(_things(new)) == 1 and _days(new) < _HISTORY_DAYS:
        return [*sides[0], replace(merged(sides[1]), whole=True)]
    return runs


def split_history(runs: list[Run]) -> list[Run]:
    """A folder of repeats from many days is a run a night, as its glob is. Two such are sides."""
    histories = [run for run in runs if _is_folder(run) and _is_history(run, runs[-1])]
    if len(histories) != 1:
        return runs
    return [night for run in runs for night in (_nights(run) if run in histories else [run])]


def _is_folder(run: Run) -> bool:
    return len(run.members) > 1 and not (run.named or run.pattern or run.frames)


def _is_history(run: Run, last: Run) -> bool:
    """Two days are enough if the last source is plainly one night: a file, or a part of this."""
    is_inside = Path(run.path).absolute() in Path(last.path).absolute().parents
    is_a_night = _is_folder(run) and (last.members[0].required or is_inside)
    return _days(run) >= (2 if is_a_night else _HISTORY_DAYS)


def _nights(folder: Run) -> list[Run]:
    """A run for each date, or else for each repeat. With other results in it, it stays one."""
    nights = defaultdict(list)
    for member in folder.members:
        if member.format and not member.fields.get("sample"):
            return [folder]
        if member.format or member.error:
            mark = member.fields.get("sample") or _split(member).mark or member.prefix
            dated = re.search(STAMP, mark)  # `2027-01-31/run2` is a process of that night
            nights[dated[0] if dated else mark].append(member)
        elif nights:  # it was passed over
            next(reversed(nights.values())).append(member)
    named = replace(folder, named=True, pattern=folder.path)
    return [replace(named, label=label, members=files) for label, files in nights.items()]


def _things(run: Run) -> set[str]:
    return {member.prefix for member in run.members if member.format}


def _days(run: Run) -> int:
    """On how many days the files were made, by their names or by the times that they record."""
    named = {date for member in run.members for date in re.findall(DATE, member.path)}
    times = [member.time for member in run.members]
    return max(len(named), len({time.date() for time in times if time}))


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
