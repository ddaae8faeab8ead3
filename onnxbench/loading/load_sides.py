"""`load_sides`: a baseline's and a candidate's results, ready to compare."""

import os
from inspect import signature
from typing import Any

import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.loading.load import Source, load, load_runs
from onnxbench.loading.sources import resolve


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
    # A glob for the earlier runs may well match the newest too.
    newest = {os.path.abspath(one.path) for run in runs if run.source == 1 for one in run.members}
    old_files = [one for run in runs if run.source == 0 for one in run.members]
    if not newest.issuperset(os.path.abspath(one.path) for one in old_files):
        for run in [run for run in runs if run.source == 0 and run.members]:
            run.members = [one for one in run.members if os.path.abspath(one.path) not in newest]
            if not run.members:
                runs.remove(run)
    df, runs = load_runs(runs, **options)
    if len(sources) == 1 or against or by == "variant":
        return df, against, None
    old, new = (
        [label for run in runs if run.source == side for label in run.labels] for side in (0, 1)
    )
    return df, old, new
