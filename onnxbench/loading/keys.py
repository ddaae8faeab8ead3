"""Path-qualified keys: relative to the run, and the same in every run."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.loading.sources import Member, Part
from onnxbench.readers.results import Results
from onnxbench.schema import IDENTITY, as_text

Root = str | os.PathLike[str]
Roots = Root | Sequence[Root] | Mapping[str, Root] | None

_SEPARATORS = "/_-,.: "


def assign_keys(parts: list[Part], root: Roots) -> None:
    """Turn the names of the results' cases into keys, and give them what their paths say."""
    by_path: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        if part.results.is_path:
            by_path[part.results.run].append(part)
    if root is not None and not by_path:
        raise OnnxBenchError("root= applies to cases that record their own path, and none here do.")
    roots = _given_roots(by_path, root) if root is not None else _found_roots(by_path)
    for member, results in parts:
        # A reader names a source only for the processes within one file.
        results.source = f"{member.path}#{results.source}" if results.source else member.path
        results.variant, results.extra = member.fields.get("variant", ""), member.columns
        if "sample" in member.fields:  # each file is one process, whatever it repeats within
            results.columns = [
                column._replace(kind=column.kind._replace(independent=False))
                for column in results.columns
            ]
        if member.prefix:
            results.groups = [group or member.prefix for group in results.groups]
        if results.is_path:
            _key_below(member, results, roots[results.run])
        elif member.prefix:
            results.cases = [_prefixed(member.prefix, case) for case in results.cases]
    _separate_devices([results for _, results in parts])
    _number_namesakes(parts)


def _prefixed(prefix: str, case: str) -> str:
    """The key of a case in the file with this prefix."""
    return f"{prefix}::{case}" if prefix and case else prefix or case or "model"


def renamed(column: "pd.Series[str]", rename: Callable[[str], str]) -> "pd.Series[Any]":
    """A text column with new labels, in the order of the old. Equal labels merge."""
    labels = as_text([rename(label) for label in column.cat.categories.tolist()])
    return pd.Series(labels.take(column.cat.codes.to_numpy()), column.index)


def _paths(parts: list[Part]) -> dict[str, str]:
    """Each case path of these parts, with its operator."""
    return {
        case: group
        for part in parts
        for case, group, is_path in zip(
            part.results.cases, part.results.groups, part.results.is_path, strict=True
        )
        if is_path
    }


def _key_below(member: Member, results: Results, root: str) -> None:
    if any("//" in case or "./" in case for case in results.cases):
        results.cases = [_normal(case) for case in results.cases]
    # A template's other fields tell cases apart; the file's name does not, as files are repeats.
    scope = "".join(f"{value}/" for value in member.columns.values())
    results.cases = [
        scope + case[len(root) :] if is_path else _prefixed(member.prefix, case)
        for case, is_path in zip(results.cases, results.is_path, strict=True)
    ]
    results.env = json.dumps({**json.loads(results.env), "root": root.rstrip("/") or root or "."})


def _normal(path: str) -> str:
    return re.sub(r"/(?:\.?/)+", "/", path).removeprefix("./")


def _found_roots(by_path: dict[str, list[Part]]) -> dict[str, str]:
    """Each run's root, ending in a slash: the deepest folder above all its operator folders."""
    paths = {run: _paths(parts) for run, parts in by_path.items()}
    roots, between = {}, {}
    for run, cases in paths.items():
        folders = {(path.rpartition("/")[0], operator) for path, operator in cases.items()}
        above = {_above_operator(_normal(f"{folder}/"), operator) for folder, operator in folders}
        shared = takewhile(
            lambda names: len(set(names)) == 1,
            zip(*(a.split("/")[:-1] for a in above), strict=False),
        )
        roots[run] = "".join(f"{names[0]}/" for names in shared)
        between[run] = {folder[len(roots[run]) :] for folder in above}
    if set().union(*between.values()) <= {""}:
        return roots
    # A run of one network finds its root too deep. Runs of several show how much of it is key.
    keys = {run: {_normal(path)[len(roots[run]) :] for path in paths[run]} for run in paths}
    for run, root in roots.copy().items():
        others = [keys[other] for other in keys if other != run]
        known = set().union(*(between[other] for other in keys if other != run))
        endings = [root[at + 1 :] for at in range(-1, len(root)) if at < 0 or root[at] == "/"]
        likely = [e for e in endings[::-1] if not e or any(k.startswith(e) for k in known)]
        if len(likely) > 1:
            paired = [sum(len({e + key for key in keys[run]} & o) for o in others) for e in likely]
            roots[run] = root.removesuffix(likely[paired.index(max(paired))])
    return roots


def _above_operator(folder: str, operator: str) -> str:
    if folder == "/":  # a bare file name
        return ""
    at = f"/{folder}".rfind(f"/{operator}/")
    return folder[: at if at >= 0 else folder.rfind("/", 0, -1) + 1]


def _given_roots(by_path: dict[str, list[Part]], root: Roots) -> dict[str, str]:
    roots = {}
    for run, parts in by_path.items():
        given = root.get(run, ()) if isinstance(root, Mapping) else root
        choices = [given] if isinstance(given, str | os.PathLike) else list(given or ())
        paths = [_normal(path) for path in _paths(parts)]
        for choice in sorted((os.fspath(one) for one in choices), key=len):
            folder = _normal(choice.replace("\\", "/").rstrip("/") + "/")
            if all(path.startswith(folder) for path in paths):
                roots[run] = folder
        if run not in roots:
            raise OnnxBenchError(
                f"root={root!r} is not above all cases of run {run!r}, such as {paths[0]!r}. "
                "Give a list of roots, or a dict with one for each run."
            )
    return roots


def _separate_devices(found: list[Results]) -> None:
    """If a run has several devices, each becomes a variant, in all runs so that they pair."""
    devices = {(one.run, one.variant, one.device) for one in found if one.device}
    if len(devices) > len({(run, variant) for run, variant, _ in devices}):
        for results in found:
            results.variant = "/".join(filter(None, (results.variant, results.device)))


def _number_namesakes(parts: list[Part]) -> None:
    """Where two files give one key the same metric, they hold two cases: the second gets `#2`."""
    scopes = defaultdict(list)
    for member, results in parts:
        repeat = member.fields.get("sample", ""), results.source.removeprefix(member.path)
        scopes[results.run, results.variant, repeat].append(results)
    for found in scopes.values():
        if len(found) > 1:
            _number_within(found)


def _number_within(found: list[Results]) -> None:
    owners: dict[str, tuple[Results, ...]] = {}
    for results in found:
        results.cases = [case or "model" for case in results.cases]
        if results.is_path and all(results.is_path):
            continue  # a case's own path is its identity, so files that share it are repeats
        if owners.keys().isdisjoint(results.cases):
            owners.update(dict.fromkeys(results.cases, (results,)))
            continue
        mine = _series(results)
        rivals = {id(other): other for key in results.cases for other in owners.get(key, ())}
        clashing = {at for at, other in rivals.items() if mine & _series(other)}
        for case, key in enumerate(results.cases):
            if results.is_path and results.is_path[case]:
                continue
            earlier = sum(id(other) in clashing for other in owners.get(key, ()))
            owners[key] = (*owners.get(key, ()), results)
            if earlier:
                results.cases[case] = f"{key}#{earlier + 1}"


def _series(results: Results) -> set[tuple[str, str]]:
    return {(column.kind.variant, column.kind.metric) for column in results.columns}


def move_to_variant(df: pd.DataFrame, regex: str) -> pd.DataFrame:
    """`variant=REGEX`: move a part of each key to the variant."""
    try:
        pattern = re.compile(regex)
    except re.error as error:
        raise OnnxBenchError(f"variant={regex!r} is not a regular expression: {error}.") from None
    moved = renamed(df["key"], lambda key: _split(pattern, key)[1]).astype(str)
    if (moved == "").all():
        raise OnnxBenchError(f"variant={regex!r} matches no key, such as {df['key'].iloc[0]!r}.")
    own = df["variant"].astype(str)
    df = df.assign(
        key=renamed(df["key"], lambda key: _split(pattern, key)[0]),
        group=renamed(df["group"], lambda group: _split(pattern, group)[0]),
        variant=as_text((moved + "/" + own).str.strip("/")),
    )
    clashes = df[df.duplicated(IDENTITY)]
    if len(clashes):
        raise OnnxBenchError(
            f"variant={regex!r} gives two cases the key {clashes['key'].iloc[0]!r} and one "
            "variant. Make the pattern more specific."
        )
    return df


def _split(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    """The text without the pattern's first group (or its whole match), and that part."""
    found = pattern.search(text)
    group = pattern.groupindex.get("variant", min(pattern.groups, 1))
    if not found or not found[group]:
        return text, ""
    before, after = text[: found.start(group)], text[found.end(group) :]
    before = re.sub(r"(?<![^/,])\w+=$", "", before)  # a table's `precision=` goes with its value
    if not before:
        after = after.lstrip(_SEPARATORS)
    elif not after or after[0] in _SEPARATORS:
        before, after = (
            (before, after[1:])
            if after and before.endswith("::")
            else (before.rstrip(_SEPARATORS), after)
        )
    return before + after or "model", found[group].strip(_SEPARATORS)
