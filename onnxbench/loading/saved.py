"""Frames from `save` among the sources: an archive of runs, or the parts of one."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial

import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.loading.keys import renamed
from onnxbench.loading.parquet import read_saved
from onnxbench.loading.repeats import DATE
from onnxbench.loading.sources import Member, Run, by_origin, merged, shortest_labels
from onnxbench.readers import SAVED
from onnxbench.schema import IDENTITY, as_text, checked, used


def open_saved(runs: list[Run], select: Mapping[str, list[str]]) -> None:
    """Give each saved file its `frame` or its `error`, without the rows that `select` rules out."""
    saved = [(run, member) for run in runs for member in run.members if member.format == SAVED]
    if not saved:
        return
    files = [(run, member) for run, member in saved if member.frame is None]
    for _, member in saved:
        if member.frame is not None:
            member.frame = checked(member.frame)
    for run, member in files:
        # What a path may change or set can only be selected afterwards.
        later = [*member.fields, "run" if run.named else "", "key" if len(saved) > 1 else ""]
        _open(member, {name: values for name, values in select.items() if name not in later})
    held = {label for run in runs for _, frame in run.frames for label in used(frame, "run")}
    if not held.issuperset(select.get("run", ())):  # the label may yet come from a path
        for _, member in files:
            _open(member, {})
    for run in runs:
        # A frame that was saved into the folder that it came from is a copy of that folder.
        beside = {os.path.abspath(member.path) for member in run.members if member.results}
        for member, frame in run.frames:
            if frame.empty and not select:
                member.frame, member.error = None, f"{member.path}: it holds no rows."
            elif beside and beside.issuperset(map(os.path.abspath, used(frame, "source"))):
                member.frame = None


def _open(member: Member, select: Mapping[str, list[str]]) -> None:
    try:
        member.frame = frame = read_saved(member.path, select)
    except OnnxBenchError as error:
        member.frame = frame = None
        member.error = str(error)
    if frame is None:
        return
    if outer := member.fields.get("variant"):
        frame["variant"] = renamed(frame["variant"], lambda own: f"{outer}/{own}".rstrip("/"))
    for name, text in member.columns.items():
        frame[name] = as_text([text]).repeat(len(frame))


def gather_saved(runs: list[Run]) -> list[Run]:
    """Tell the archives of saved runs from the folders that are one run of several models.

    A folder is one run if the caller named it, if another has files of the same names, or if it is
    one date of several. A glob of saved files is as their folder.
    """
    gathered = []
    for matches in by_origin(runs):
        all_files = all(run.members[0].path == run.path and run.frames for run in matches)
        gathered += [merged(matches)] if all_files and len(matches) > 1 else matches
    folders = [{one.prefix: os.path.abspath(one.path) for one, _ in r.frames} for r in gathered]
    names = Counter(name for name, _ in {file for f in folders for file in f.items()} if name)
    if any(len(run.frames) > 1 for run in gathered):
        for run in gathered:
            has_namesakes = any(names[member.prefix] > 1 for member, _ in run.frames)
            is_a_night = bool(run.pattern or run.is_archived) and _is_dated_folder(run.path)
            is_one_run = run.named or run.whole or has_namesakes or is_a_night
            run.whole = is_one_run and not any(member.names_runs for member, _ in run.frames)
    return gathered


def _is_dated_folder(path: str) -> bool:
    return os.path.isdir(path) and bool(re.match(DATE, os.path.basename(os.path.abspath(path))))


def place_saved(runs: list[Run]) -> None:
    """Put into the rows of saved files what their paths say."""
    for run in runs:
        if run.whole:
            _join_parts(run)
        elif run.named:
            _part_namesakes([run])
    _part_namesakes([run for run in runs if not (run.whole or run.named)])


def _join_parts(run: Run) -> None:
    samples = 0
    for member, frame in run.frames:
        _place(frame, run.label, member.prefix)
        if "sample" in member.fields and len(frame):
            frame["source"] = renamed(frame["source"], partial("{}#{}".format, member.path))
            frame["independent"] = False  # each file is one process
            frame["sample"] += samples
            samples = int(frame["sample"].max()) + 1


def _place(frame: pd.DataFrame, label: str, prefix: str) -> None:
    frame["run"] = as_text([label]).repeat(len(frame))
    if prefix:
        frame["key"] = renamed(frame["key"], lambda k: prefix if k == "model" else f"{prefix}::{k}")


def _part_namesakes(runs: list[Run]) -> None:
    """Files that share a label and a case are not one run, and take their paths as labels."""
    holders = defaultdict(list)
    for member, frame in (file for run in runs for file in run.frames):
        for label in used(frame, "run"):
            holders[label].append((member.path, frame))
    for label, files in holders.items():
        rows = (frame.loc[frame["run"] == label, IDENTITY] for _, frame in files)
        if len(files) > 1 and pd.concat(rows).duplicated().any():
            names = shortest_labels([path for path, _ in files])
            for (_, frame), name in zip(files, names, strict=True):
                has_others = frame["run"].nunique() > 1
                rename_runs(frame, {label: f"{name}/{label}" if has_others else name})


def rename_runs(frame: pd.DataFrame, names: Mapping[str, str]) -> None:
    if any(names.get(label, label) != label for label in frame["run"].cat.categories):
        frame["run"] = renamed(frame["run"], lambda label: names.get(label, label))
