"""Plots of errors."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from onnxbench.analysis.gate import limit_in
from onnxbench.errors import OnnxBenchError
from onnxbench.schema import CASE, checked, is_metric, meaning, outputs_of
from onnxbench.units import quantity
from onnxbench.views.explained import tradeoff as tradeoff_table
from onnxbench.views.markup import COLOURS
from onnxbench.views.plots import axes
from onnxbench.views.wording import shorten


def tradeoff(df: pd.DataFrame, limit: float | None = None, ax: Axes | None = None) -> Axes:
    """Speedup against `max_abs_error`, a point per case and variant. Up and left is better.

    It takes a tidy frame or the result of `ob.tradeoff`. `limit` draws the largest error allowed.

    >>> ob.plots.tradeoff(ob.measure({"fp32": "fp32.onnx", "int8": "int8.onnx"}), limit=1e-2)
    """
    table = df if "fastest" in df else tradeoff_table(df)
    figures = table.reindex(columns=["speedup", "max_abs_error"]).astype(float)
    shown = table[(figures.abs() < np.inf).all(axis=1)]
    if not (shown["verdict"] != "").any():  # the reference alone has nothing to be set against
        return axes.nothing(ax, "No variant has both a speedup and an error.")
    title = f"Speedup in {shown['metric'].iloc[0]} against error"
    title += _not_finite(figures["max_abs_error"].dropna())
    colours = axes.among(axes.palette(table["variant"]), shown["variant"])
    ax = axes.canvas(ax, title, colours)
    error, ratio = shown["max_abs_error"], shown["speedup"]
    tints = [colours[variant] for variant in shown["variant"]]
    ax.vlines(error, shown["speedup_low"], shown["speedup_high"], tints, alpha=0.5)
    sns.scatterplot(x=error, y=ratio, color=tints, s=50 if len(shown) < 200 else 8, zorder=3, ax=ax)
    bound = [] if limit is None else [limit_in("", "max_abs_error", limit)]
    axes.error_axis(ax, np.append(error, bound))
    ends = shown[["speedup", "speedup_low", "speedup_high"]].clip(ratio.min() / 2, ratio.max() * 2)
    axes.ratio_axis(ax, ends.to_numpy(), str(shown["unit"].iloc[0]), "", "y")
    ax.set_xlabel("max_abs_error", fontsize=8.5)
    if len(shown) <= 16 and shown["key"].nunique() > 1:
        _name_points(ax, shown[shown["verdict"] != ""])
    for x in bound:
        ax.axvline(x, color=COLOURS["worse"], linestyle="--", linewidth=1.2)
        style: Any = {"ha": "right", "fontsize": 8.5, "color": COLOURS["worse"]}
        ax.text(x, 0.95, "limit ", transform=ax.get_xaxis_transform(), **style)
    return ax


def errors(
    df: pd.DataFrame, metric: str = "max_abs_error", top: int = 20, ax: Axes | None = None
) -> Axes:
    """The error of each output, or of each case that has but one; of many, the `top` worst.

    `metric` is any figure of accuracy. Outputs of the reference, whose errors are 0, are left out.

    >>> ob.plots.errors(df, "cosine")
    """
    frame = checked(df)
    rows = frame[is_metric(frame, [metric]) & (frame["status"] != "skipped")]
    broken = _not_finite(rows["value"][rows["metric"] == metric])
    rows = rows[np.isfinite(rows["value"])]
    rows = rows.assign(output=outputs_of(rows))
    is_output = rows["output"] != ""
    rows = rows[
        is_output | ~is_output.groupby([rows[n] for n in CASE], observed=True).transform("any")
    ]
    if not rows["value"].any():
        found = f"Every {metric} is 0" if len(rows) else f"No {metric} was measured"
        return axes.nothing(ax, f"{found}{broken}.")
    is_score = rows["better"].iloc[0] == "higher"
    if not is_score:  # without the reference's own zeros
        rows = rows[rows.groupby("variant", observed=True)["value"].transform("any")]
    shown = rows.sort_values("value", ascending=is_score).head(top)
    title = metric + axes.extent(len(shown), len(rows), "outputs", "worst") + broken
    names = axes.row_names(shown, rows, "key", "output", "variant", "run")
    colours = axes.palette(frame["variant"])
    tints = [colours[variant] for variant in shown["variant"]]
    return _dots(ax, title, names, shown["value"], tints, is_score, rows["unit"].iloc[0])


def divergence(
    located: pd.DataFrame, metric: str = "max_abs_error", ax: Axes | None = None, top: int = 15
) -> Axes:
    """The error after each node of `locate`, in graph order, with the first divergence marked.

    Of many nodes it shows the `top` at which the error grows most; of several cases, the worst.

    >>> ob.plots.divergence(ob.locate("fp32.onnx", "int8.onnx"))
    """
    if not {"first_divergence", "node", metric} <= set(located.columns):
        raise OnnxBenchError(f"divergence takes the result of locate, with the column {metric!r}.")
    if located.empty:
        return axes.nothing(ax, "The models share no tensor.")
    is_score = meaning(metric)[1] == "higher"
    tensors = located.sort_index().groupby("tensor", observed=True, sort=False)
    worst = {metric: "min" if is_score else "max", "first_divergence": "any"}
    nodes = tensors.agg({"node": "first", "op_type": "first", **worst}).reset_index()
    nodes["node"] = nodes["node"].astype(str).mask(nodes["node"] == "", nodes["tensor"].astype(str))
    diverged = nodes["first_divergence"].cumsum() > 0
    is_first = diverged.cumsum() == 1
    level = (nodes[metric] * (-1 if is_score else 1)).cummax()
    growth = (level.diff() / level.abs()).fillna(0).mask(is_first, np.inf)
    shown = nodes.loc[growth.nlargest(top).index.sort_values()]
    title = "No node is outside the tolerance"
    if diverged.any():
        title = f"The models first diverge at {_node_names(nodes[is_first])[0]}"
    stage = np.select([is_first, diverged], [COLOURS["worse"], "#332288"], COLOURS["same"])
    ax = _dots(ax, title, _node_names(shown), shown[metric], list(stage[shown.index]), is_score)
    rises = axes.extent(len(shown), len(nodes), "nodes", "largest rises")
    ax.set_xlabel(f"{metric}, in graph order{rises}", fontsize=8.5)
    return ax


def sensitivity(nodes: pd.DataFrame, top: int = 15, ax: Axes | None = None) -> Axes:
    """The `top` nodes of `ob.sensitivity` whose change alone harms the output most.

    These are the nodes to keep in float.

    >>> ob.plots.sensitivity(ob.sensitivity("fp32.onnx", "int8.onnx", inputs))
    """
    if not {"node", "op_type", "error"} <= set(nodes.columns):
        raise OnnxBenchError("this plot takes the result of sensitivity.")
    shown = nodes.dropna(subset="error").sort_values("error", ascending=False).head(top)
    if shown.empty:
        return axes.nothing(ax, "No node was changed.")
    title = "Error from each node alone" + axes.extent(len(shown), len(nodes), "nodes", "worst")
    ax = axes.row_canvas(ax, title, _node_names(shown), [*map(quantity, shown["error"])])
    ax.barh(range(len(shown)), shown["error"].replace(np.inf, np.nan), 0.25, color="#332288")
    axes.quantity_axis(ax, "")
    return ax


def _dots(
    ax: Axes | None,
    title: str,
    names: list[str],
    values: pd.Series,
    colours: list[str],
    is_score: bool,
    unit: str = "",
) -> Axes:
    """Errors span many powers of ten. A score, such as `cosine`, does not."""
    ax = axes.row_canvas(ax, title, names, [quantity(value, unit) or "none" for value in values])
    ax.scatter(values, range(len(values)), 36, colours, linewidths=0, zorder=3)
    if is_score or unit:
        axes.quantity_axis(ax, unit)
    else:
        axes.error_axis(ax, values.to_numpy(float))
    return ax


def _name_points(ax: Axes, points: pd.DataFrame) -> None:
    """A name goes towards the middle, and is left out if it would cover another."""
    taken: list[Bbox] = []
    for key, x, y in points[["key", "max_abs_error", "speedup"]].to_numpy():
        side = "right" if ax.transData.transform((x, y))[0] > ax.bbox.intervalx.mean() else "left"
        text = f"  {shorten([key], 30)[0]}  "
        name = ax.text(x, y, text, ha=side, va="center", fontsize=7.5, **axes.literally([text]))
        if name.get_window_extent().count_overlaps(taken):
            name.remove()
        else:
            taken.append(name.get_window_extent())


def _node_names(nodes: pd.DataFrame) -> list[str]:
    return [f"{node} ({op_type})" for node, op_type in nodes[["node", "op_type"]].to_numpy()]


def _not_finite(values: pd.Series) -> str:
    return axes.left_out((~np.isfinite(values)).sum(), "not finite")
