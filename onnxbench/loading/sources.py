"""Sources (files, folders, globs, templates) as labelled runs of files."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from natsort import natsorted

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results, numbered
from onnxbench.schema import COLUMNS

# Names that a tool fixes or stamps. They say nothing about the case, so they stay out of its key.
_FIXED_NAME = re.compile(
    r"^(?:discrepancy_check_results|model_config|(?:output_)?footprints?|(?:input_model_)?metrics"
    r"|genai_e2e|mlperf_log_summary|onnxruntime_profile_*|benchmark_detail_\d{8}-\d{6}|\d{4}_[0-9a-f]{40}_\d{8}_\d{6}\w*"
    r"|\d{4}_unversioned_\d{8}_\d{6})$|(?:^|\.)benchmark(?:_report)?$"
    r"|(?:^onnxruntime_profile)?_*\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d(?:_\d+)?$"
)
SIDE = "old|new|before|after|base|head|baseline|candidate"
_FIELD = re.compile(r"\{(\w+)\}")
_LEAVE_THE_KEY = ("run", "variant", "sample")


@dataclass(slots=True)
class Member:
    """A file of a run, or a DataFrame in the place of one."""

    path: str
    prefix: str = ""  # the part of its path that goes into its keys
    fields: Mapping[str, str] = field(default_factory=dict)  # what a template matched
    required: bool = False  # named outright, so it is opened whatever its suffix
    frame: pd.DataFrame | None = None  # the caller's, or the one that `save` wrote
    # Once it is read:
    format: str = ""
    results: Sequence[Results] = ()
    error: str = ""
    advice: str = ""  # why it was passed over, though it might hold results

    @property
    def columns(self) -> dict[str, str]:
        """The template's fields that become columns of their own."""
        return {name: text for name, text in self.fields.items() if name not in _LEAVE_THE_KEY}

    @property
    def names_runs(self) -> bool:
        """Whether it is a table with a `run` column, or a saved frame of several runs."""
        several = self.frame is not None and self.frame["run"].nunique() > 1
        return several or any(results.run for results in self.results)

    @property
    def time(self) -> datetime | None:
        times = [results.timestamp for results in self.results]
        times += [] if self.frame is None else self.frame["timestamp"][:1].dropna().tolist()
        return next(filter(None, times), None)


@dataclass(eq=False)
class Run:
    """What one path stands for. Its files may yet name several runs: see `labels`."""

    source: int  # the position of the argument that gave it
    path: str
    members: list[Member] = field(default_factory=list)
    label: str = ""
    named: bool = False  # by the user
    pattern: str = ""  # the glob or template that matched it, and may match what is no run
    whole: bool = False  # its saved files are parts of one run, and no archive of several
    is_archived: bool = False  # the first source holds it too, among earlier runs
    labels: list[str] = field(default_factory=list)  # its runs in the frame, once it is loaded

    @property
    def origin(self) -> object:
        """The same for the runs of one pattern, whose order the caller did not give."""
        return self.pattern or id(self)

    @property
    def frames(self) -> list[tuple[Member, pd.DataFrame]]:
        return [(member, member.frame) for member in self.members if member.frame is not None]


class Part(NamedTuple):
    """Results, with the file that they came from."""

    member: Member
    results: Results


def resolve(sources: Sequence[Any]) -> list[Run]:
    runs: list[Run] = []
    for position, source in enumerate(sources):
        if isinstance(source, Mapping):
            runs += [_named(position, str(label), inner) for label, inner in source.items()]
        else:
            runs += _runs(position, source)
    for at, run in enumerate(runs, 1):
        if run.members and run.members[0].frame is not None:
            run.members[0].path = f"DataFrame {at}"
    if not runs:
        raise OnnxBenchError("nothing to load. Give a file, a folder, a glob or a template.")
    return runs


def merged(runs: list[Run]) -> Run:
    """One run of the files of all these, keyed as those of a folder are."""
    first = runs[0]
    members = [replace(member) for run in runs for member in run.members]
    if len(runs) == 1 and not first.pattern:
        return replace(first, members=members)
    if all(run.origin == first.origin for run in runs):
        base = _fixed_folder(first.pattern)
        path = re.sub(r"[-_]*[*?]+[-_]*(?:\.[\w.]+$)?", "", first.pattern)  # it gives the label
    else:
        base = path = os.path.commonpath([os.path.dirname(os.path.abspath(r.path)) for r in runs])
    side = os.path.basename(path)
    for member in members:
        member.prefix = path_prefix(os.path.relpath(member.path, base))
        if re.fullmatch(SIDE, side) and member.prefix.startswith(side):  # as in `old_*.json`
            member.prefix = member.prefix.removeprefix(side).lstrip("-_")
    return replace(first, path=path or base, members=members)


def by_origin(runs: list[Run]) -> list[list[Run]]:
    """The runs of each file, folder or pattern that the caller gave, in order."""
    return [list(group) for _, group in groupby(runs, lambda run: (run.source, run.origin))]


def root_of(source: list[Run]) -> str:
    """The folder that one source is, or that its pattern starts in."""
    return _fixed_folder(source[0].pattern) if source[0].pattern else source[0].path


def label_runs(runs: list[Run]) -> None:
    unnamed = [run for run in runs if not run.named]
    for run, label in zip(unnamed, shortest_labels([run.path for run in unnamed]), strict=True):
        run.label = label
    for run, label in zip(runs, numbered([run.label for run in runs]), strict=True):
        run.label = label


def shortest_labels(paths: Sequence[str]) -> list[str]:
    """The fewest consecutive parts of each path, nearest its end, that tell the paths apart."""
    whole = [os.path.abspath(path).replace("\\", "/").split("/") for path in paths]
    bare = [
        parts if os.path.isdir(path) else [*parts[:-1], *filter(None, [key_stem(parts[-1])])]
        for path, parts in zip(paths, whole, strict=True)
    ]
    distinct = len(set(map(tuple, whole)))
    for split in (bare, whole):
        longest = max(map(len, split), default=0)
        for width in range(1, longest + 1):
            for skip in range(longest - width + 1):
                labels = ["/".join(parts[::-1][skip : skip + width][::-1]) for parts in split]
                if len(set(labels)) == distinct and all(labels):
                    return labels
    return list(paths)


def key_stem(name: str) -> str:
    """A file's name without its suffix, and without what its tool fixed or stamped."""
    stem, dot, suffix = name.removesuffix(".gz").rpartition(".")
    has_suffix = dot and stem and suffix[:1].isalpha()
    return _FIXED_NAME.sub("", stem if has_suffix else name.removesuffix(".gz"))


def _named(position: int, label: str, source: Any) -> Run:
    """A name makes one run of all that its source matches."""
    runs = _runs(position, source)
    is_frame = any(run.frames for run in runs)
    if any(run.named for run in runs) or (is_frame and len(runs) > 1):
        raise OnnxBenchError(f"the run named {label!r} holds several runs. Name each on its own.")
    return replace(merged(runs), label=label, named=True, pattern="")


def _runs(position: int, source: Any) -> list[Run]:
    if isinstance(source, pd.DataFrame):
        return [Run(position, "frame", [Member("", frame=source)])]
    if isinstance(source, list | tuple) and source:
        return [run for inner in source for run in _runs(position, inner)]
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        raise OnnxBenchError(
            f"cannot load {source!r}. Give a path, a dict of paths or a DataFrame."
        )
    path = os.path.expanduser(os.fspath(source))
    if os.path.exists(path):
        return [Run(position, path, _members(path, required=True))]
    if _FIELD.search(path):
        return _template_runs(position, path)
    matches = natsorted(glob.glob(path, recursive=True))
    if not matches:
        raise OnnxBenchError(
            f"{path}: no such file or folder, and nothing matches it as a pattern."
        )
    return [Run(position, match, _members(match), pattern=path) for match in matches]


def _members(path: str, required: bool = False) -> list[Member]:
    if os.path.isdir(path):
        return [Member(file, path_prefix(below)) for file, below in _walk(path, "", set())]
    if not os.path.isfile(path):
        raise OnnxBenchError(f"{path}: not a regular file. Save the results to one.")
    return [Member(path, required=required)]


def _walk(folder: str, below: str, seen: set[tuple[int, int]]) -> Iterator[tuple[str, str]]:
    """Files in natural order. A folder that links lead to twice is entered once."""
    try:
        status = os.stat(folder)
        entries = list(os.scandir(folder))
    except OSError as error:
        raise OnnxBenchError(f"{folder}: cannot be read ({error.strerror}).") from error
    if (status.st_dev, status.st_ino) in seen:
        return
    seen.add((status.st_dev, status.st_ino))
    if len(entries) > 1:  # links go last, so that a folder is known by its own name
        entries = sorted(natsorted(entries, key=lambda e: e.name), key=os.DirEntry.is_symlink)
    for entry in entries:
        if entry.name.startswith((".", "~$")) or (entry.is_symlink() and not os.path.exists(entry)):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{below}{entry.name}/", seen)
        elif entry.is_file():
            yield entry.path, below + entry.name


def path_prefix(below: str) -> str:
    """What a file's path below its run's folder adds to its keys."""
    folder, _, name = below.replace(os.sep, "/").rpartition("/")
    return f"{folder}/{key_stem(name)}".strip("/")


def _fixed_folder(pattern: str) -> str:
    return os.path.dirname(re.split(r"[{*?]", pattern)[0]) or "."


def _template_runs(position: int, template: str) -> list[Run]:
    template = template.replace(os.sep, "/").rstrip("/")
    base = _fixed_folder(template)
    tail = template.removeprefix(base + "/")
    pattern = re.compile(_as_regex(tail))
    # A template without wildcards or fields of the key gives each run one file, or one folder.
    one_file = "*" not in tail and set(_FIELD.findall(tail)) <= set(_LEAVE_THE_KEY)
    runs: dict[str | None, Run] = {}
    wildcards = _FIELD.sub("*", tail.replace("[", "[[]"))
    for match in natsorted(glob.glob(wildcards, root_dir=base, recursive=True)):
        found = pattern.fullmatch(match.replace(os.sep, "/"))
        if not found:
            continue
        fields, path = found.groupdict(), os.path.join(base, match)
        kept = "" if one_file else _without_fields(found)
        if os.path.isdir(path):
            members = [replace(m, prefix=f"{kept}/{m.prefix}".strip("/")) for m in _members(path)]
        else:
            members = [Member(path, path_prefix(kept))]
        label = fields.pop("run", None)
        if label not in runs:
            runs[label] = Run(position, base)
            if label:
                runs[label] = Run(position, base, label=label, named=True, pattern=template)
        runs[label].members += [replace(member, fields=fields) for member in members]
    if not runs:
        raise OnnxBenchError(f"{template}: nothing matches this template.")
    return list(runs.values())


def _as_regex(template: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    seen = set()
    pieces = []
    for piece in re.split(r"(\{\w+\}|\*\*/?|\*|\?)", template):
        if not _FIELD.fullmatch(piece):
            pieces.append(wildcards.get(piece) or re.escape(piece))
        elif not (name := piece[1:-1]).isidentifier():
            raise OnnxBenchError(f"{piece} in the template {template!r} is not a valid field name.")
        elif name in COLUMNS and name not in (*_LEAVE_THE_KEY, "group"):
            raise OnnxBenchError(f"a template cannot set the column {name!r}. Rename the field.")
        else:
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+)")
            seen.add(name)
    return "".join(pieces)


def _without_fields(found: re.Match[str]) -> str:
    """The matched path without its run, variant and sample, nor the separators that they leave."""
    path = found.string
    leaving = [name for name in _LEAVE_THE_KEY if name in found.re.groupindex]
    for start, end in sorted(map(found.span, leaving), reverse=True):
        path = f"{path[:start]}\0{path[end:]}"
    path = re.sub(r"[_-]\0|\0[_-]?", "", path)
    parts = [part for part in path.split("/") if part]
    return "/".join(part for part in parts if not part.startswith("."))
