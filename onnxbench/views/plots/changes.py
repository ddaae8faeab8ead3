"""Plots of a comparison."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch

from onnxbench.analysis.compare import as_comparison
from onnxbench.analysis.judge import THRESHOLD, by_threshold
from onnxbench.analysis.rollup import Weights, rollup
from onnxbench.units import quantity
from onnxbench.views.markup import COLOURS
from onnxbench.views.plots import axes
from onnxbench.views.wording import plural, times

_NO_RATIO = "No case has a {} above 0 on both sides to compare."


def speedup(
    cmp: pd.DataFrame, metric: str | None = None, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Each case's speedup with its 95% interval; of many, the `top` that changed most.

    Regressions come first, and take up to two thirds of the rows if other cases changed too.
    `metric` is by default the main time.

    >>> ob.plots.speedup(ob.compare(df), "peak_memory", top=10)
    """
    rows, metric, unit, better = axes.of_metric(as_comparison(cmp), metric)
    rated = rows[rows["speedup"].notna()]
    if rated.empty:
        return axes.nothing(ax, _NO_RATIO.format(metric))
    changed = rated[rated["verdict"] != "same"]
    shown = changed if len(rated) > top and len(changed) else rated
    shown = _most_changed(shown.assign(loss=-np.log(shown["speedup"])), top)
    title = f"Change in {metric}" + axes.extent(len(shown), len(rated), "cases", "most changed")
    title += axes.left_out(rows["verdict"].isin(["failed", "missing"]).sum(), "failed or missing")
    names = axes.row_names(shown, rows, "key", "variant", "run")
    figures = [times(ratio, unit, better) for ratio in shown["speedup"]]
    ax = axes.row_canvas(ax, title, names, figures, axes.among(COLOURS, shown["verdict"]))
    return _ratios(ax, shown, "speedup", unit, better)


def groups(
    cmp: pd.DataFrame,
    metric: str | None = None,
    by: str = "group",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Each group's geomean speedup with its 95% interval; of many, the `top` that matter most.

    The group that lost most time (or memory) is first. Other metrics rank by their geomean.
    `by` is the column to group by. `metric` is by default the main time.

    >>> ob.plots.groups(ob.compare(df))
    """
    rows, metric, unit, better = axes.of_metric(as_comparison(cmp), metric)
    table = rollup(rows, by).dropna(subset="geomean")
    if table.empty:
        return axes.nothing(ax, _NO_RATIO.format(metric))
    real = ~((table["geomean_low"] <= 1) & (table["geomean_high"] >= 1))
    threshold = rows["threshold"].max() if rows["threshold"].notna().any() else THRESHOLD
    table = table.assign(verdict=by_threshold(table["geomean"], real, threshold))
    shown = _most_changed(table.assign(loss=table["delta"].fillna(-np.log(table["geomean"]))), top)
    title = f"Geomean of {metric}" + axes.extent(len(shown), len(table), "groups", "most changed")
    figures = [
        ", ".join(filter(None, [times(ratio, unit, better), _more_or_less(delta, unit)]))
        for ratio, delta in zip(shown["geomean"], shown["delta"], strict=True)
    ]
    names = axes.row_names(shown, table, by, "variant", "run")
    ax = axes.row_canvas(ax, title, names, figures, axes.among(COLOURS, shown["verdict"]))
    return _ratios(ax, shown, "geomean", unit, better)


def distribution(cmp: pd.DataFrame, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A histogram of all cases' speedups, by verdict. It reads alike for any number of cases.

    Look for a second peak, or a long tail. `metric` is by default the main time.

    >>> ob.plots.distribution(ob.compare(df))
    """
    rows, metric, unit, better = axes.of_metric(as_comparison(cmp), metric)
    rated = rows[["speedup", "verdict"]].dropna()
    if rated.empty:
        return axes.nothing(ax, _NO_RATIO.format(metric))
    title = f"Change in {metric}, over {plural(len(rated), 'case')}"
    ax = axes.canvas(ax, title, axes.among(COLOURS, rated["verdict"].unique()), height=1.7)
    axes.ratio_axis(ax, rated["speedup"].to_numpy(), unit, better)
    edges = np.geomspace(*ax.get_xlim(), 81 if len(rated) > 100 else 41)
    below: Any = np.zeros(len(edges) - 1)
    for verdict, ratios in rated.groupby("verdict", observed=True)["speedup"]:
        above = below + np.histogram(ratios, edges)[0]
        ax.add_artist(StepPatch(above, edges, baseline=below, fc=COLOURS[str(verdict)], lw=0))
        below = above
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    if below.max() > 50:  # so that one regression still shows beside thousands that did not move
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.minorticks_off()
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set_ylim(0, below.max() * 1.15)
    return ax


def explain(
    cmp: pd.DataFrame,
    metric: str | None = None,
    by: str = "key",
    weights: Weights = None,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The `top` cases (or groups) that add or save most of the total time, the largest loss first.

    `by` and `weights` are as for `rollup`. `metric` is a time or a size, by default the main time.

    >>> ob.plots.explain(ob.compare(df), by="group")
    """
    rows, metric, unit, _ = axes.of_metric(as_comparison(cmp), metric)
    table = rollup(rows, by, weights).dropna(subset="delta")
    moved = table[table["delta"] != 0]
    if moved.empty:
        why = "did not change" if len(table) else "is unknown: only times and sizes add up"
        return axes.nothing(ax, f"The total {metric} {why}.")
    verdicts = np.where(moved["delta"] > 0, "worse", "better")
    shown = _most_changed(moved.assign(loss=moved["delta"], verdict=verdicts), top)
    title = f"Change in total {metric}" + axes.extent(len(shown), len(moved), "parts", "largest")
    names = axes.row_names(shown, table, by, "network", "variant", "run")
    ax = axes.row_canvas(ax, title, names, [_more_or_less(d, unit) for d in shown["delta"]])
    ax.barh(range(len(shown)), shown["delta"], 0.25, color=shown["verdict"].map(COLOURS))
    axes.quantity_axis(ax, unit)
    return ax


def _most_changed(rows: pd.DataFrame, top: int) -> pd.DataFrame:
    """The `top` rows by `loss`, either way. Larger gains never crowd out what is worse."""
    size = rows["loss"].abs()
    worse = size[rows["verdict"] == "worse"].nlargest(max(top * 2 // 3, 1))
    chosen = worse.index.append(size.nlargest(top).index).unique()[:top]
    return rows.loc[chosen].sort_values("loss", ascending=False)


def _more_or_less(delta: float, unit: str) -> str:
    return (
        f"{quantity(abs(delta), unit)} {'more' if delta > 0 else 'less'}" if abs(delta) > 0 else ""
    )


def _ratios(ax: Axes, rows: pd.DataFrame, column: str, unit: str, better: str) -> Axes:
    ratio, low, high = (rows[f"{column}{end}"].to_numpy() for end in ("", "_low", "_high"))
    colours, place = [COLOURS[verdict] for verdict in rows["verdict"]], np.arange(len(rows))
    ax.scatter(ratio, place, 36, colours, linewidths=0, zorder=3)
    ax.plot(np.ones(len(rows)), place, "|", color=axes.GREY)  # a whole line would cross the names
    ax.hlines(place, 1, ratio, colors=colours, linewidth=0.8)
    ax.hlines(place, low, high, colors=colours, linewidth=4, alpha=0.45)
    # One wild interval must not squeeze all the others into a line.
    reach = np.exp(max(0.6 * np.ptp(np.log([*ratio, 1])), 0.5))
    bounds = np.clip([*ratio, *low, *high], min(*ratio, 1) / reach, max(*ratio, 1) * reach)
    axes.ratio_axis(ax, bounds, unit, better)
    return ax
