"""The labels of the runs, and their order."""

import os
from collections import Counter

import numpy as np
import pandas as pd

from onnxbench.loading.saved import rename_runs
from onnxbench.loading.sources import Run, by_origin
from onnxbench.order import names_say_reversed, order_of_runs
from onnxbench.readers.results import numbered
from onnxbench.schema import UNREADABLE, used


def settle_labels(runs: list[Run]) -> None:
    """Fill in each run's `labels`, and relabel its rows so that no two runs fall together.

    A run keeps the label that its file gives it, unless the caller named it or another has it too.
    """
    for run in runs:
        own = [results.run or run.label for member in run.members for results in member.results]
        own += [label for _, frame in run.frames for label in used(frame, "run")]
        run.labels = list(dict.fromkeys(own))
    uses = Counter(label for run in runs for label in run.labels)

    def wanted(run: Run, label: str) -> str:
        if not run.named and uses[label] == 1:
            return label
        return run.label if len(run.labels) == 1 else f"{run.label}/{label}"

    final = iter(numbered([wanted(run, label) for run in runs for label in run.labels]))
    for run in runs:
        names = {label: next(final) for label in run.labels}
        run.labels = list(names.values())
        for member in run.members:
            for results in member.results:
                results.run = names[results.run or run.label]
        for _, frame in run.frames:
            rename_runs(frame, names)


def in_order(df: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """Set `position`. The caller's order stands; runs whose order nothing tells share a place."""
    if len(runs) == len(runs[0].members) == len(runs[0].frames) == 1:
        return df  # as it was saved
    places: list[list[str]] = []
    for group in by_origin(runs):
        places += _places(df, group)
    position = {label: at for at, labels in enumerate(places) for label in labels}
    run = df["run"].cat.set_categories(list(position))
    return df.assign(run=run, position=np.array([*position.values()], "int32")[run.cat.codes])


def _places(df: pd.DataFrame, runs: list[Run]) -> list[list[str]]:
    """The labels of one file, folder or pattern, as a list for each place."""
    labels = [label for run in runs for label in run.labels]
    files = [member for run in runs for member in run.members if member.format or member.error]
    if len(labels) < 2:
        return [labels]
    if len(files) == 1:  # it may give the order itself
        given = df[df["run"].isin(labels)].groupby("position")["run"].unique()
        if len(given) > 1:
            return [list(tied) for tied in given]
    times = df.groupby("run", observed=True)["timestamp"].min().reindex(labels).to_dict()
    order = order_of_runs(labels, list(times.values()))
    if order is None:  # a damaged file lost its date, which must not leave all runs without order
        for label, path in df.loc[df["metric"] == UNREADABLE, ["run", "source"]].to_numpy():
            if pd.isna(times.get(label, 0)) and os.path.exists(path):
                times[label] = pd.Timestamp(os.path.getmtime(path), unit="s", tz="UTC")
        order = order_of_runs(labels, list(times.values()))
    if order is None and not (len(files) == 1 and files[0].results):  # else the table's rows tell
        return [labels]
    if order and len(files) > 1 and names_say_reversed(order[0], order[-1]):
        return [labels]  # the candidate may have been measured first
    return [[label] for label in order or labels]
