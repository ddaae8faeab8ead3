"""`load_sides`: a baseline's and a candidate's results, ready to compare."""

import os
from dataclasses import replace
from inspect import signature
from typing import Any

import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.loading.load import Source, load, load_runs
from onnxbench.loading.sources import Run, resolve


def load_sides(
    baseline: Source,
    candidate: Source = None,
    *,
    against: str | None = None,
    by: str = "run",
    **options: Any,
) -> tuple[pd.DataFrame, list[str] | str | None, list[str] | None]:
    """Load two sources as `load` does, and tell which runs each gave.

    Returns the frame, and the `baseline` and `candidate` for `compare`. With one source, with
    `against` (a label), or `by="variant"`, those are `against` and None.

    Examples
    --------
    >>> df, old, new = ob.load_sides("nights/*.xml", "tonight.xml")
    >>> ob.compare(df, old, candidate=new)
    """
    for name in set(options) - set(signature(load).parameters):
        raise OnnxBenchError(f"load has no option {name!r}.")
    sources = [source for source in (baseline, candidate) if source is not None]
    runs = resolve(sources)
    if len(sources) == 2:
        runs = _without_overlap(runs)
    df, runs = load_runs(runs, **options)
    if len(sources) == 1 or against or by == "variant":
        return df, against, None
    old, new = (
        [label for run in runs if run.source == side for label in run.labels] for side in (0, 1)
    )
    return df, old, new


def _without_overlap(runs: list[Run]) -> list[Run]:
    """The earlier runs' folder or glob may hold the newest too, or a link may lead into it."""
    old, new = ([run for run in runs if run.source == side] for side in (0, 1))
    real = {member.path: os.path.realpath(member.path) for run in runs for member in run.members}
    newest = {real[member.path] for run in new for member in run.members}
    earlier = []
    for run in old:
        members = [member for member in run.members if real[member.path] not in newest]
        if members or not run.members:  # an empty folder is refused later
            earlier.append(replace(run, members=members))
    if not earlier:  # nothing else to compare with
        return runs
    inside = {real[one.path]: one.path for run in old for one in run.members}
    for run in new if newest <= inside.keys() else ():
        run.is_archived = True
        run.members = [replace(m, path=inside[real[m.path]]) for m in run.members]
    return [*earlier, *new]
