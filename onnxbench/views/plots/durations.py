"""Plots of a tidy frame's times."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from natsort import natsort_keygen

from onnxbench.analysis.choices import choose
from onnxbench.analysis.efficiency import efficiency, time_shares
from onnxbench.analysis.estimates import estimates
from onnxbench.analysis.sides import run_order
from onnxbench.analysis.summarize import summarize
from onnxbench.schema import Array, checked, used
from onnxbench.units import percent, quantity
from onnxbench.views import wording
from onnxbench.views.markup import COLOURS
from onnxbench.views.plots import axes

_GRADES = {"good": "#332288", "qualified": "#44AA99", "unqualified": "#DDCC77", "poor": "#AA4499"}


def times(
    df: pd.DataFrame, metric: str | None = None, top: int = 24, ax: Axes | None = None
) -> Axes:
    """A bar per case and variant, with its 95% interval; of many, the `top` largest.

    The bar is the estimate that `compare` divides, so its ratios follow from these figures.
    `metric` is by default the main time.

    >>> ob.plots.times(df, "ttft")
    """
    rows, metric, unit, _ = axes.of_metric(checked(df), metric)
    table = summarize(rows)
    failed = ((table["status"] == "failed") & table["value"].isna()).sum()
    table = table[np.isfinite(table["value"])]
    if table.empty:
        return axes.nothing(ax, f"No case has a {metric}.")
    shown = table.nlargest(top, "value").sort_values(["run", "variant"])
    shown = shown.sort_values("key", key=natsort_keygen(), kind="stable")
    title = f"Typical {metric}" + axes.extent(len(shown), len(table), "rows", "largest")
    title += axes.left_out(failed, "failed")
    first = ["variant"] if table["variant"].nunique() > 1 else []
    names = axes.row_names(shown, table, *first, "key", "run")
    ax = axes.row_canvas(ax, title, names, [quantity(value, unit) for value in shown["value"]])
    place, colours = range(len(shown)), axes.palette(table["variant"])
    ax.barh(place, shown["value"], 0.25, color=[colours[name] for name in shown["variant"]])
    # An interval from too few samples must not squeeze the bars.
    ax.hlines(place, shown["low"], shown["high"].clip(upper=1.5 * shown["value"].max()), axes.GREY)
    axes.quantity_axis(ax, unit)
    return ax


def samples(
    df: pd.DataFrame, key: str | None = None, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """Every sample of one case (by default the first), in a row per run and variant.

    A line marks each row's median. Look here for outliers, and for two levels in one row.
    `metric` is by default the main time.

    >>> ob.plots.samples(df, "conv/batch=8")
    """
    rows, title, unit = _case(checked(df), key, metric)
    rows = rows[np.isfinite(rows["value"]) & (rows["status"] != "skipped")]
    if rows.empty:
        return axes.nothing(ax, f"No {title} was measured.")
    sides = rows.groupby(["run", "variant"], observed=True)["value"].median().reset_index()
    shown = sides.tail(12).reset_index(drop=True)
    title += axes.extent(len(shown), len(sides), "rows", "last")
    names = axes.row_names(shown, sides, "run", "variant")
    figures = [f"median {quantity(value, unit)}" for value in shown["value"]]
    ax = axes.row_canvas(ax, title, names, figures, row_height=0.5)
    points = rows.merge(shown[["run", "variant"]].assign(place=shown.index))
    y = points["place"] + np.random.default_rng(0).uniform(-0.1, 0.1, len(points))
    colours = points["variant"].astype(str).map(axes.palette(rows["variant"])).tolist()
    size = 6 if len(points) > 400 else 24
    ax.scatter(points["value"], y, size, colours, alpha=0.75, linewidths=0)
    ax.vlines(shown["value"], shown.index - 0.2, shown.index + 0.2, "#555555")
    if 0 < 20 * points["value"].min() < points["value"].max():
        ax.set_xscale("log")
    axes.quantity_axis(ax, unit)
    return ax


def history(
    df: pd.DataFrame,
    key: str | None = None,
    metric: str | None = None,
    steps: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One case (by default the first) from run to run. A cross marks a run in which it failed.

    `steps` is the result of `changepoints`, whose rows for this case are marked.
    `metric` is by default the main time.

    >>> ob.plots.history(df, "conv/batch=8", steps=ob.changepoints(df))
    """
    frame = checked(df)
    rows, title, unit = _case(frame, key, metric)
    runs, levels = pd.Index(run_order(frame)), estimates(rows)
    colours = axes.among(axes.palette(rows["variant"]), levels["variant"])
    ax = axes.canvas(ax, title, colours if len(colours) > 1 else None, height=1.3)
    for variant, own in levels.groupby("variant", observed=True):
        # matplotlib leaves a gap where a run lacks the case; seaborn would bridge it.
        line = own.set_index("run")["value"].reindex(runs).to_numpy()
        size = 3 if len(runs) < 80 else 1.5
        ax.plot(line, "o-", color=colours[str(variant)], markersize=size, linewidth=1)
    edge = ax.get_xaxis_transform()  # x is a run, and y a fraction of the height
    failed = runs.get_indexer(pd.Index(levels["run"][levels["failed"]]))
    ax.plot(failed, [0.06] * len(failed), "x", color=COLOURS["failed"], transform=edge)
    if steps is not None:
        mine = steps.merge(levels[["variant", "key", "metric", "run"]])
        for at, step in enumerate(mine.to_dict("records")):
            start, end = runs.get_indexer(pd.Index([step["run"], step["until"]])) - 0.5
            colour, side = COLOURS[step["verdict"]], "right" if start > 0.7 * len(runs) else "left"
            ax.axvline(start, color=colour, linewidth=1.2, linestyle="--")
            ax.axvspan(start, max(start, end), color=colour, alpha=0.08, linewidth=0)
            text = wording.times(step["speedup"], unit, step["better"]) or step["verdict"]
            if len(mine) <= 4:
                style: Any = {"ha": side, "fontsize": 8.5, "color": colour}
                ax.text(start, 0.03 if at % 2 else 0.9, f" {text} ", transform=edge, **style)
    names = wording.shorten(runs, 20)
    fitting = max(int(ax.bbox.width / ax.figure.dpi * 12 / (max(map(len, names)) + 2)), 2)
    ticks = np.arange(len(runs) - 1, -1, -int(np.ceil(len(runs) / fitting)))
    ax.set_xticks(ticks, [names[at] for at in ticks], **axes.literally(names))
    ax.set_xlim(-0.03 * len(runs) - 0.5, 1.03 * len(runs) - 0.5)
    ax.margins(y=0.25)
    axes.quantity_axis(ax, unit, "y")
    return ax


def _case(
    frame: pd.DataFrame, key: str | None, metric: str | None
) -> tuple[pd.DataFrame, str, str]:
    """One case's rows of a metric, a title and the unit."""
    key = choose(frame, "key", key if key is not None else used(frame, "key")[:1] or [""])[0]
    rows, metric, unit, _ = axes.of_metric(frame[frame["key"] == key], metric)
    return rows, f"{metric} of {wording.shorten([key], 100)[0]}", unit


def shares(df: pd.DataFrame, top: int = 15, ax: Axes | None = None) -> Axes:
    """Where the time goes: the `top` groups (or operator types), with a bar per run and variant.

    The figure on the right is the group's share of the time, for each of them in turn.

    >>> ob.plots.shares(ob.load("profile.json"))
    """
    table = time_shares(df)
    if table.empty:
        return axes.nothing(ax, "No time was measured.")
    table = table.assign(side=axes.row_names(table, table, "variant", "run")).astype({"group": str})
    parts = table.pivot_table("share", "group", "side", fill_value=0, sort=False)
    shown, colours = parts.loc[parts.max(axis=1).nlargest(top).index], axes.palette(table["side"])
    title = "Time by operator" + axes.extent(len(shown), len(parts), "operators", "largest")
    figures = [_shares_text(row) for row in shown[list(colours)].to_numpy()]
    names = [group or "(none)" for group in shown.index]
    ax = axes.row_canvas(ax, title, names, figures, colours if len(colours) > 1 else None, 0.38)
    for at, (side, colour) in enumerate(colours.items()):
        time = table[table["side"] == side].set_index("group")["time"].reindex(shown.index)
        thickness = 0.4 / len(colours)
        top_edges = np.arange(len(shown)) - 0.12 + at * thickness
        ax.barh(top_edges, time, thickness, align="edge", color=colour)
    axes.quantity_axis(ax, "s")
    return ax


def _shares_text(shares: Array) -> str:
    if len(shares) > 5:
        return f"{percent(shares.min())} to {percent(shares.max())}"
    return (" \u2192 " if len(shares) == 2 else ", ").join(map(percent, shares))


def roofline(df: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each case's operations per second against its operations per byte, under the hardware's roof.

    It takes a tidy frame or the result of `efficiency`, and shows the last run.

    >>> ob.plots.roofline(ob.load("operators.xml"))
    """
    table = df if "grade" in df else efficiency(df)
    table = table[table["run"].isin(used(table, "run")[-1:]) & (table["grade"] != "")]
    table = table[(table["intensity"] > 0) & (table["ops_per_second"] > 0)]
    if table.empty:
        return axes.nothing(ax, "No case has both operations and bytes.")
    title = f"Operations per second in {table['run'].iloc[0]}: {wording.plural(len(table), 'case')}"
    ax = axes.canvas(ax, title, axes.among(_GRADES, table["grade"].unique()), height=3)
    ax.set(xscale="log", yscale="log")
    style = {"s": 3 if len(table) > 2000 else 16, "alpha": 0.6, "linewidth": 0, "rasterized": True}
    # One call a grade: a colour per point takes seconds at 100,000 cases.
    for grade, rows in table.groupby("grade", observed=True):
        sns.scatterplot(
            rows, x="intensity", y="ops_per_second", color=_GRADES[str(grade)], ax=ax, **style
        )
    for peak, bandwidth in table[["compute_force", "io_bandwidth"]].value_counts().index[:4]:
        ridge = peak / bandwidth
        x = np.sort([table["intensity"].min() / 2, ridge, table["intensity"].max() * 2])
        ax.plot(x, np.minimum(peak, x * bandwidth), color="#555555", linewidth=1.3)
    axes.quantity_axis(ax, "")
    axes.quantity_axis(ax, "1/s", "y")
    ax.set_xlabel("operations per byte", fontsize=8.5)
    return ax
