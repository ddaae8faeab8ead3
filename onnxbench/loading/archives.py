"""An archive, as a run for each night: `2027-01-31/bert.json`, or `bert_2027-01-31.parquet`.

A night may as well be a build or a commit. What is left of a file's path starts its keys.
"""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from onnxbench.errors import OnnxBenchError
from onnxbench.loading.repeats import DATE, HISTORY_DAYS, STAMP, days, named_days, things, without
from onnxbench.loading.sources import SIDE, Member, Run, by_origin, merged, path_prefix, root_of
from onnxbench.schema import used

_COMMIT = r"(?=[a-f]*\d)[0-9a-f]{7,40}"
_COUNTED = r"(?:night|day|build|run)[-_]?\d+|^\d+|\d+$"
_ONLY_A_NIGHT = re.compile(rf"{STAMP}(?:[-_]{_COMMIT})?|{_COMMIT}|{_COUNTED}")


def split_archives(runs: list[Run]) -> list[Run]:
    """Of one or two sources, turn the one that is an archive into its nights."""
    sources = by_origin(runs)
    if len(sources) > 2 or any(run.named for run in runs):
        return runs
    first, second = [*sources, []][:2]
    if second and second[0].is_archived:
        return _with_newest(first, second) or runs
    if not second:
        nights = _nights(merged(first)) if _is_archive(first, []) else []
        _refuse_empty_newest(first[0], nights)
        return _keyed(nights, nights) or runs
    if _is_archive(first, second) and len(nights := _nights(merged(first))) > 1:
        return _keyed([*nights, *_as_one(second)], nights)
    if _is_archive(second, first) and len(nights := _nights(merged(second))) > 1:
        return _keyed([*_as_one(first), *nights], nights)
    return runs


def _is_plain(source: list[Run]) -> bool:
    """A folder, or a glob of files. Any other source has said what its runs are."""
    members = [member for run in source for member in run.members]
    has_folders = any(run.pattern and os.path.isdir(run.path) for run in source)
    return not has_folders and not any(member.fields or member.names_runs for member in members)


def _is_archive(source: list[Run], other: list[Run]) -> bool:
    """Two sources that have files of the same names, or span as many days, are two sides."""
    if sum(len(run.members) for run in source) < 2 or not _is_plain(source):
        return False
    own = merged(source) if source[0].pattern else source[0]
    theirs = merged(other) if other else Run(0, "")
    if (things(own) & things(theirs)) - {""}:
        return False
    if (span := days(own)) >= HISTORY_DAYS:
        return days(theirs) < HISTORY_DAYS
    # Two dates may be those of one night's processes, which passed midnight.
    least = 2 if any(member.required for member in theirs.members) else 3
    is_dated = span >= least and named_days(own) >= least
    return days(theirs) < 2 and (is_dated or bool(own.frames))


def _with_newest(archive: list[Run], newest: list[Run]) -> list[Run]:
    """The nights of an archive that the second source is a part of."""
    if not _is_plain(archive):
        return []
    whole, root = merged(archive), root_of(archive)
    tonight = {member.path: member for run in newest for member in run.members}
    whole.members += [
        replace(member, prefix=path_prefix(os.path.relpath(path, root)))
        for path, member in tonight.items()
    ]
    folder = Path(newest[0].path).resolve()
    nights = _nights(whole, by_folder=folder.is_dir() and folder.parent == Path(root).resolve())
    for night in nights:
        if members := [member for member in night.members if member.path in tonight]:
            night.source, night.members = newest[0].source, members
    return _keyed(sorted(nights, key=lambda night: night.source), nights)


def _nights(archive: Run, by_folder: bool = False) -> list[Run]:
    """Nothing, if the paths tell no nights, or if each file is a run as it stands.

    `by_folder` says that each folder right below the archive is a night, whatever its name.
    """
    files = [member for member in archive.members if member.format or member.error]
    places = _by_top(files, by_folder) or _by_mark(files)
    nights_of = Counter(re.sub(STAMP, "", thing) for _, thing in set(places))
    recurs = by_folder or max(nights_of.values(), default=0) > 1
    is_one_thing = len({thing for _, thing in places if not re.fullmatch(f"{SIDE}|", thing)}) < 2
    has_own_labels = bool(archive.frames or archive.pattern) and not by_folder
    if (is_one_thing and has_own_labels) or not (recurs or archive.frames):
        return []

    members: dict[str, list[Member]] = defaultdict(list)
    taken: Counter[tuple[str, ...]] = Counter()
    for member, (night, thing) in zip(files, places, strict=True):
        taken[measured := (night, thing, os.path.splitext(member.path)[1])] += 1
        label = night if taken[measured] == 1 else f"{night}#{taken[measured]}"  # twice in a day
        members[label].append(replace(member, prefix=thing))
    members[label] += [one for one in archive.members if not (one.format or one.error)]
    night_run = replace(archive, named=True, whole=True, pattern=archive.pattern or archive.path)
    return [replace(night_run, label=label, members=own) for label, own in members.items()]


def _top(member: Member) -> str:
    """The folder or file right below the archive. A name that is only a stamp has no prefix."""
    nested = re.match(r"20\d\d/\d\d/\d\d(?=/|$)", member.prefix)  # one date, as three folders
    return nested[0] if nested else member.prefix.partition("/")[0] or Path(member.path).stem


def _by_top(files: list[Member], whatever_the_names: bool) -> list[tuple[str, str]]:
    """Each file's night and the rest of its path, if most paths start with a night alone."""
    tops = [_top(member) for member in files]
    nights = [top for top in tops if whatever_the_names or _ONLY_A_NIGHT.fullmatch(top)]
    places = [(top, one.prefix[len(top) + 1 :]) for top, one in zip(tops, files, strict=True)]
    return places if len(nights) > len(files) / 2 else []


def _by_mark(files: list[Member]) -> list[tuple[str, str]]:
    """The same, by the first kind of mark that most paths have somewhere. None is a run's label."""
    for kind in (STAMP, None, _COMMIT, _COUNTED):
        places = [_marked(member, kind or _own_label(member)) for member in files]
        if sum(map(bool, places)) > len(files) / 2:
            return [place or (_top(one), "") for place, one in zip(places, files, strict=True)]
    return []


def _own_label(member: Member) -> str:
    labels = [] if member.frame is None else used(member.frame, "run")
    return re.escape(labels[0]) if labels else "(?!)"


def _marked(member: Member, mark: str) -> tuple[str, str] | None:
    """Models are measured one after another, so of a stamp only the date counts."""
    pattern = re.compile(rf"(?<![^-_/ .])(?:{mark})(?![^-_/ .])")
    if found := pattern.search(member.prefix):
        thing = without(found)
    elif mark == STAMP and (found := pattern.search(os.path.basename(member.path))):
        thing = member.prefix  # which has lost its stamp already
    else:
        return None
    date = re.match(DATE, found[0]) if mark == STAMP else None
    return (date or found)[0], thing


def _as_one(source: list[Run]) -> list[Run]:
    """The other source is one run, even as a glob."""
    is_several = sum(len(run.members) for run in source) > 1 and _is_plain(source)
    return [replace(merged(source), whole=True)] if is_several else source


def _keyed(runs: list[Run], nights: list[Run]) -> list[Run]:
    """With one file a night, its name is no part of the keys."""
    names = set().union(*map(things, nights)) - {""}
    if len(names) < 2 and all(len(things(run)) < 2 for run in runs):
        for member in (member for run in runs for member in run.members):
            member.prefix = ""
    return runs


def _refuse_empty_newest(archive: Run, nights: list[Run]) -> None:
    """Last night's results must not pass for those of a night that crashed."""
    entries = Path(archive.path).glob("*/") if nights else ()
    folders = [path.name for path in entries if re.match(DATE, path.name)]
    labels = [night.label for night in nights]
    if set(folders) & set(labels) and (newest := natsorted(folders)[-1]) not in labels:
        raise OnnxBenchError(
            f"{Path(archive.path, newest)}: the newest night has no results. Run it again, or "
            "remove that folder."
        )
