"""`changepoints`: the runs at which a series stepped, or began to drift."""

import numpy as np
import pandas as pd

from onnxbench.analysis.budget import BudgetPath, read_budget
from onnxbench.analysis.choices import Labels, check_threshold, choose_metrics
from onnxbench.analysis.compare import directed
from onnxbench.analysis.estimates import estimates
from onnxbench.analysis.gate import thresholds
from onnxbench.analysis.judge import (
    ERROR_FLOOR,
    ERROR_GROWTH,
    THRESHOLD,
    accuracy_point,
    judged_by_default,
)
from onnxbench.analysis.likeness import clock_ticks, refuse_mixed_meanings
from onnxbench.analysis.sides import run_order
from onnxbench.analysis.steps import Shift, find_shifts
from onnxbench.analysis.summarize import changed_settings
from onnxbench.errors import OnnxBenchError
from onnxbench.schema import LIKE_ERRORS, SIZES, checked, group_numbers, is_metric

MIN_RUNS = 4
_SERIES = ["variant", "key", "metric"]


def changepoints(
    df: pd.DataFrame,
    threshold: float = THRESHOLD,
    metrics: Labels = None,
    budget: BudgetPath = None,
) -> pd.DataFrame:
    """Find where each case's history stepped or drifted: a row per change, oldest first.

    Runs are in the order of `run_order`. Spikes of one or two runs are passed over.
    `threshold` is the smallest change that matters; errors follow the rule of `compare`. `metrics`
    are those to search, by default the ones that `compare` judges. A `budget` sets thresholds
    by key.

    Returns
    -------
    run, until
        The first run after the step. A drift goes from `run` to `until`.
    before, after, change
        The levels in `unit`, and after / before - 1.
    speedup, verdict, kind
        Above 1 is better; `better` or `worse`; `step` or `drift`.
    runs_since
        How many runs show the new level, or later ones. A step with 1 may yet prove a spike.
    changed
        The settings that changed with it, such as a version or a commit.

    Examples
    --------
    >>> ob.changepoints(ob.load("nightly/*.json"))
    """
    frame = checked(df)
    check_threshold(threshold)
    runs = run_order(frame)
    if len(runs) < MIN_RUNS:
        raise OnnxBenchError(
            f"a history needs at least {MIN_RUNS} runs, but there are {len(runs)}. "
            "Load a run per match of a glob, such as 'nightly/*.xml', or give a table a column "
            "named `run`."
        )
    frame["run"] = frame["run"].cat.set_categories(runs)
    points = _points(frame, choose_metrics(frame, metrics))
    shifts = _shifts(points)
    start, end = (points.loc[shifts[at]].reset_index(drop=True) for at in ("first", "last"))
    before, after = shifts["before"].transform(np.exp), shifts["after"].transform(np.exp)

    least = 1 + thresholds(start, threshold, read_budget(budget).rules)
    least = least.mask(is_metric(start, ["matching_tokens"]), 1)
    least = least.mask(is_metric(start, LIKE_ERRORS), ERROR_GROWTH)
    matters = (after > before * least) | (before > after * least)
    point = accuracy_point(before)
    matters = matters.mask(is_metric(start, ["accuracy"]), (after - before).abs() > point)
    matters &= (after - before).abs() > start["tick"] * (1 + 1e-6)
    # A level at the floor is not what was measured: show the nearest real value.
    previous = points.loc[shifts["first"] - 1].reset_index(drop=True)
    before = before.mask(np.isclose(before, start["floor"], atol=0), previous["cost"])
    after = after.mask(np.isclose(after, start["floor"], atol=0), end["cost"])
    before, after = (
        level.mask(is_metric(start, ["cosine"]), 1 - level) for level in (before, after)
    )
    ratio, higher = after / before.where(before > 0), start["better"] == "higher"
    table = start[["variant", "key", "group", "metric", "unit", "run"]].assign(
        until=end["run"],
        before=before,
        after=after,
        change=ratio - 1,
        speedup=ratio.where(ratio > 0) ** np.where(higher, 1, -1),
        verdict=pd.Categorical(np.where((after > before) == higher, "better", "worse")),
        kind=pd.Categorical(np.where(shifts["first"] == shifts["last"], "step", "drift")),
        runs_since=start["runs_since"],
        changed=changed_settings(points, previous["env"], end["env"]),
        better=start["better"],
    )
    return table[matters].sort_values(["run", "variant", "key"], kind="stable", ignore_index=True)


def _points(frame: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """The estimates to search, series by series and oldest first, with the `log` of each."""
    frame = directed(frame)
    refuse_mixed_meanings(frame, _SERIES)
    points = estimates(frame)
    points["history"] = group_numbers(points, _SERIES)
    long_enough = points.groupby("history")["run"].transform("size") >= MIN_RUNS
    if not long_enough.any():
        raise OnnxBenchError(f"no case is in {MIN_RUNS} runs. Load all runs in the same way.")
    points["case"] = group_numbers(points, ["variant", "key"])
    wanted = points["metric"].isin(metrics) if metrics else judged_by_default(points, long_enough)
    wanted |= is_metric(points, SIZES) & (not metrics)
    points["cost"] = points["value"].mask(is_metric(points, ["cosine"]), 1 - points["value"])
    wanted &= ~points["failed"] & points["cost"].between(-1e-3, np.inf, "left")
    points = points[wanted].sort_values("history", kind="stable", ignore_index=True)

    # Zero has no logarithm: it stands at the clock's tick, or far below the series' other values.
    value, tick = points["cost"], clock_ticks(points)
    smallest = value.where(value > 0).groupby(points["history"]).transform("min").fillna(1)
    floor = tick.where(tick > 0, smallest / 1000).mask(is_metric(points, LIKE_ERRORS), ERROR_FLOOR)
    return points.assign(
        tick=tick,
        floor=floor,
        log=np.log(np.maximum(value, floor)),
        runs_since=points.groupby("history").cumcount(ascending=False) + 1,
    )


def _shifts(points: pd.DataFrame) -> pd.DataFrame:
    """A row per `Shift`, whose `first` and `last` are rows of `points`."""
    starts = points.drop_duplicates("history")
    starts = starts[starts["runs_since"] >= MIN_RUNS]
    logs, found = points["log"].to_numpy(), []
    # Series of one metric and length are searched as one table.
    for _, alike in starts.groupby(["runs_since", "metric"], observed=True):
        rows = alike.index.to_numpy()[:, None] + np.arange(alike["runs_since"].iloc[0])
        for at, shift in find_shifts(logs[rows], len(points)):
            found.append(shift._replace(first=rows[at, shift.first], last=rows[at, shift.last]))
    return pd.DataFrame(found, columns=list(Shift._fields)).astype(Shift.__annotations__)
