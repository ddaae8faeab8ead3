"""Path-qualified keys: relative to the run, and the same in every run."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from onnxbench.errors import OnnxBenchError
from onnxbench.loading.sources import Member
from onnxbench.readers.results import Results

Root = str | os.PathLike[str]
Roots = Root | Sequence[Root] | Mapping[str, Root] | None


@dataclass
class Part:
    """A file's results, placed in a run."""

    run: str
    member: Member
    results: Results
    variant: str = ""
    keys: list[str] = field(default_factory=list)


def assign_keys(parts: list[Part], root: Roots) -> None:
    by_path: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        prefix, cases = part.member.prefix, part.results.cases
        part.variant = part.member.fields.get("variant", "")
        if prefix:
            part.keys = [f"{prefix}::{case}" if case else prefix for case in cases]
        else:
            part.keys = [case or "model" for case in cases]
        if part.results.is_path:
            by_path[part.run].append(part)
    if root is not None and not by_path:
        raise OnnxBenchError("root= applies to cases that record their own path, and none here do.")
    roots = _given_roots(by_path, root) if root is not None else _found_roots(by_path)
    for run, members in by_path.items():
        for part in members:
            _key_below(part, roots[run])
    _separate_devices(parts)
    _number_namesakes(parts)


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


def _key_below(part: Part, root: str) -> None:
    results = part.results
    if any("//" in case or "./" in case for case in results.cases):
        results.cases = [_normal(case) for case in results.cases]
    # A template's other fields tell cases apart; the file's name does not, as files are repeats.
    fields = part.member.fields
    scope = "".join(f"{fields[name]}/" for name in fields if name not in ("variant", "sample"))
    part.keys = [
        scope + case[len(root) :] if is_path else key
        for case, key, is_path in zip(results.cases, part.keys, results.is_path, strict=True)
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


def _separate_devices(parts: list[Part]) -> None:
    """If a run has several devices, each becomes a variant, in all runs so that they pair."""
    devices: dict[tuple[str, str], set[str]] = defaultdict(set)
    for part in parts:
        if part.results.device:
            devices[part.run, part.variant].add(part.results.device)
    if any(len(found) > 1 for found in devices.values()):
        for part in parts:
            part.variant = "/".join(filter(None, (part.variant, part.results.device)))


def _number_namesakes(parts: list[Part]) -> None:
    """Where two files give one key the same metric, they hold two cases: the second gets `#2`."""
    scopes: dict[tuple[str, str, str], dict[str, tuple[Part, ...]]] = defaultdict(dict)
    for part in parts:
        owners = scopes[part.run, part.variant, part.member.fields.get("sample", "")]
        if all(part.results.is_path) and part.results.is_path:
            continue  # a case's own path is its identity, so files that share it are repeats
        if owners.keys().isdisjoint(part.keys):
            owners.update(dict.fromkeys(part.keys, (part,)))
            continue
        mine = _series(part)
        rivals = {id(other): other for key in part.keys for other in owners.get(key, ())}
        clashing = {at for at, other in rivals.items() if mine & _series(other)}
        for case, key in enumerate(part.keys):
            if part.results.is_path and part.results.is_path[case]:
                continue
            earlier = sum(id(other) in clashing for other in owners.get(key, ()))
            owners[key] = (*owners.get(key, ()), part)
            if earlier:
                part.keys[case] = f"{key}#{earlier + 1}"


def _series(part: Part) -> set[tuple[str, str]]:
    return {(column.kind.variant, column.kind.metric) for column in part.results.columns}
