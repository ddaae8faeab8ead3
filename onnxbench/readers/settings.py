"""Cases and their settings: a setting is either in the key, or in `env`, and never lost."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxbench.readers.results import Options, Results, named

Settings = dict[str, Any]
TIME, RATE, SIZE = ("s", "lower"), ("1/s", "higher"), ("B", "lower")
# What a shell, a C++ runtime or a tool prints as a run dies.
_CRASH = re.compile(
    r"Segmentation fault|\(core dumped\)|^terminate called|^Aborted|^Killed|\d Killed\b"
    r"|^Run failed|^\w+: error: |(?:CUDA|ROCm) error|GGML_ASSERT|\) \[0x[0-9a-f]+\]$"
)


@dataclass
class Case:
    """One thing that one process measured."""

    name: str = ""
    group: str = ""
    settings: Settings = field(default_factory=dict)
    failure: str = ""
    # metric: (a number or a list of samples, further arguments of `Results.add`)
    figures: dict[str, tuple[Any, dict[str, Any]]] = field(default_factory=dict)

    def add(
        self, metric: str, value: Any, means: tuple[str, str] | None = None, **how: Any
    ) -> None:
        if value is not None:
            self.figures[metric] = value, {"means": means, **how}


def collected(
    cases: Sequence[Case], options: Options, env: Settings | None = None, when: object = None
) -> list[Results]:
    """The results of a file. Cases that nothing tells apart are numbered, or taken as repeats."""
    settings = [case.settings for case in cases]
    unnamed = "model" if sum(not case.name for case in cases) > 1 else ""
    keys = told_apart([case.name or unnamed for case in cases], settings)
    groups = dict(zip(keys, (case.group for case in cases), strict=True))
    pooled = options.repeats == "samples" and len(groups) < len(keys)
    distinct = list(groups) if pooled else keys
    results = named(distinct, map(groups.get, distinct))
    position = {key: at for at, key in enumerate(distinct)}
    for at, case in enumerate(cases):
        at = position[keys[at]] if pooled else at
        if case.failure:
            results.problems[at] = ("failed", case.failure)
        for metric, (value, how) in case.figures.items():
            if pooled:  # each process counts once
                results.add(metric, np.median(value), at, means=how["means"])
            else:
                results.add(metric, value, at, independent=False, **how)
    results.describe({**as_env(keys, settings), **(env or {})}, when)
    return [results]


def told_apart(names: Sequence[str], settings: Sequence[Settings]) -> list[str]:
    """Each name, followed by the settings in which the cases of that name differ."""
    namesakes = defaultdict(list)
    for name, own in zip(names, settings, strict=True):
        namesakes[name].append(own)
    differing = {
        name: [f for f in sorted(set().union(*rows)) if len({str(r.get(f)) for r in rows}) > 1]
        for name, rows in namesakes.items()
    }
    return [
        "/".join([name, *(f"{f}={own[f]}" for f in differing[name] if f in own)])
        for name, own in zip(names, settings, strict=True)
    ]


def as_env(keys: Sequence[str], settings: Sequence[Settings]) -> Settings:
    """Each setting's value, or if the cases differ in it, their values in the order of the keys."""
    values = defaultdict(list)
    for _, own in sorted(zip(keys, settings, strict=True), key=lambda pair: pair[0]):
        for name, value in own.items():
            values[name].append(value)
    return {
        name: found[0] if len(set(map(str, found))) == 1 else ", ".join(map(str, found))
        for name, found in values.items()
    }


def flattened(config: Mapping[str, Any] | None, prefix: str = "") -> Settings:
    """Nested settings as plain values: `{"a": {"b": [1]}}` is `{"a_b": "[1]"}`."""
    flat: Settings = {}
    for name, value in (config or {}).items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{name}_")
        elif value is not None:
            flat[prefix + name] = str(value) if isinstance(value, list) else value
    return flat


def crashes(lines: Sequence[str]) -> list[Case]:
    """A failed case if a console shows a crash: the cases after it are not in the output at all."""
    return [Case("crash", failure=line.strip()) for line in lines if _CRASH.search(line)][:1]
