"""What all plots share: a canvas, names that stay text, and axes that read well."""

import base64
import io
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display
from matplotlib import font_manager, ticker, transforms
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from onnxbench.analysis.choices import choose
from onnxbench.schema import Array, as_text, main_metric
from onnxbench.units import quantity, scale_for
from onnxbench.views.markup import picture
from onnxbench.views.wording import directions, printable, shorten

Which = Literal["x", "y"]
# So narrow that a phone shows the whole plot. Names stand above their rows to make room.
_INCHES, _PIXELS_AN_INCH = 5.0, 120
GREY = "#909090"
# For variants and runs. None is a verdict's colour. From Paul Tol's colour-blind-safe scheme.
_PALETTE = ("#44AA99", "#332288", "#999933", "#AA4499", "#117733", "#555555", "#DDCC77", "#CC6677")
_WIDER_FONTS = ["Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC"]
_WIDER_FONTS += ["Microsoft YaHei", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Arial Unicode MS"]
_ROUND_FACTORS = [1.02, 1.05, 1.1, 1.2, 1.3, 1.5, 2, 3, 5, 10, 20, 50, *10.0 ** np.arange(2, 40)]


class Picture(Figure):
    """A figure that shows with alt text, and follows a dark theme, which a bare PNG cannot."""

    def bundle(self, dpi: int = 2 * _PIXELS_AN_INCH, **options: Any) -> dict[str, str]:
        self.savefig(stream := io.BytesIO(), format="png", dpi=dpi, **options)
        png, text = base64.b64encode(stream.getvalue()).decode(), str(self.get_label())
        html = picture(png, round(self.get_figwidth() * _PIXELS_AN_INCH), text)
        return {"text/html": html, "image/png": png, "text/plain": text}

    def _ipython_display_(self) -> None:
        display(self.bundle(bbox_inches="tight"), raw=True)  # type: ignore[no-untyped-call]


def canvas(
    ax: Axes | None,
    title: str,
    legend: Mapping[str, str] | None = None,
    height: float = 2.4,
    left: float = 0.7,
) -> Axes:
    """Axes `height` inches high, under a title and a legend. The global style is left alone."""
    lines = textwrap.wrap(printable(title), 58)
    names = [name or "(none)" for name in shorten(legend or {}, 36)]
    across = max(64 // (max(map(len, names), default=0) + 5), 1)
    pad = 6 + 14 * -(-len(names) // across)  # points between the axes and the title
    if ax is None:
        whole = 0.55 + height + (pad + 4 + 13 * len(lines)) / 72
        figure = plt.figure(figsize=(_INCHES, whole), FigureClass=Picture)
        figure.set_label(f"{printable(title)}.")
        ax = figure.add_axes((left / _INCHES, 0.55 / whole, 0.96 - left / _INCHES, height / whole))
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.grid(axis="y", color=GREY, alpha=0.25)
    ax.set_axisbelow(True)
    ax.tick_params(labelsize=8.5, color=GREY, left=False)
    # A fixed y spares matplotlib a measurement of every label at each drawing.
    ax.set_title("\n".join(lines), loc="left", fontsize=10, y=1, pad=pad, **literally(lines))
    if legend:
        dots = [Line2D([], [], color=hue, marker="o", linestyle="") for hue in legend.values()]
        style = {"frameon": False, "borderpad": 0, "handlelength": 0.8, "handletextpad": 0.4}
        box = ax.legend(dots, ["x"] * len(dots), loc=(0, 1.01), ncols=across, fontsize=8.5, **style)
        # Set afterwards, because a legend drops any label that starts with an underscore.
        for item, name in zip(box.get_texts(), names, strict=True):
            item.set(text=name, **literally(names))
    return ax


def row_canvas(
    ax: Axes | None,
    title: str,
    names: Sequence[object],
    figures: Sequence[str],
    legend: Mapping[str, str] | None = None,
    row_height: float = 0.34,
) -> Axes:
    """A line for each name, the first on top at y = 0, with the name and its figure above it."""
    is_ours, ax = ax is None, canvas(ax, title, legend, row_height * (len(names) + 0.2), 0.2)
    texts = shorten(names, 68 - max(map(len, figures)))
    lift = transforms.ScaledTranslation(0, 0.17 * row_height, ax.figure.dpi_scale_trans)
    style: Any = {"transform": ax.get_yaxis_transform() + lift, "va": "bottom", "fontsize": 8.5}
    ax.set_yticks(range(len(texts)), texts, ha="left", **style, **literally(texts))
    ax.set_ylim(len(texts) - 0.6, -0.7)
    for row, figure in enumerate(figures):
        ax.text(1, row, figure, ha="right", **style)
    if is_ours:
        rows = "; ".join(f"{name}: {figure}" for name, figure in zip(texts, figures, strict=True))
        ax.figure.set_label(f"{ax.figure.get_label()} {rows}.")
    return ax


def nothing(ax: Axes | None, text: str) -> Axes:
    """A sentence in place of a plot that has no data."""
    ax = canvas(ax, text, height=0.01, left=0.2)
    ax.set_axis_off()
    return ax


def literally(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which `$` is no formula, and Chinese finds a font."""
    plain = all(ord(character) < 0x2100 for text in texts for character in text)
    return {"parse_math": False, **({} if plain else {"fontfamily": _wide_fonts()})}


@cache
def _wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed)]


def palette(labels: Any) -> dict[str, str]:
    """By category, so that a variant keeps its colour in a plot of only some rows."""
    return {
        name: _PALETTE[at % len(_PALETTE)] for at, name in enumerate(as_text(labels).categories)
    }


def among(colours: Mapping[str, str], shown: Iterable[str]) -> dict[str, str]:
    """The legend for the labels that are shown."""
    labels = set(shown)
    return {label: colour for label, colour in colours.items() if label in labels}


def ratio_axis(ax: Axes, ratios: Array, unit: str, better: str, which: Which = "x") -> None:
    """A log axis around 1, worded in both directions."""
    logs = np.log(ratios[np.isfinite(ratios) & (ratios > 0)])
    low, high = min(logs.min(initial=0), -0.06), max(logs.max(initial=0), 0.06)
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    sizes = [1.0]
    for size in _ROUND_FACTORS:  # outwards from 1, as far apart as their labels need
        if np.log(size / sizes[-1]) >= (high - low) / 8:
            sizes.append(size)
    ticks = sorted(t for t in {*sizes, *(1 / s for s in sizes)} if low <= np.log(t) <= high)
    bad, good = directions(unit, better)
    texts = ["1x" if t == 1 else f"{max(t, 1 / t):,g}x\n{good if t > 1 else bad}" for t in ticks]
    ax.set(**{f"{which}scale": "log", f"{which}lim": np.exp([low, high])})
    _set_ticks(ax, which, ticks, texts)


def quantity_axis(ax: Axes, unit: str, which: Which = "x") -> None:
    """Ticks in one readable unit; on a log axis, each in its own."""
    low, high = ax.get_xlim() if which == "x" else ax.get_ylim()
    if (ax.get_xscale() if which == "x" else ax.get_yscale()) == "log":
        locator = ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=7)
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        return _set_ticks(ax, which, ticks, [quantity(tick, unit) for tick in ticks])
    scale, name = scale_for(max(abs(low), abs(high)), unit)
    steps = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low / scale, high / scale)
    ticks = [step * scale for step in steps if low <= step * scale <= high]
    _set_ticks(ax, which, ticks, [f"{t / scale:,.7g} {name}".strip() if t else "0" for t in ticks])


def error_axis(ax: Axes, errors: Array) -> None:
    """Logarithmic, with a place for an error of 0."""
    positive = errors[np.isfinite(errors) & (errors > 0)]
    low, high = (positive.min(), positive.max()) if len(positive) else (1e-6, 1e-5)
    first, last = int(np.floor(np.log10(low))), int(np.floor(np.log10(high))) + 1
    stride = (last - first) // 7 + 1
    ax.set_xscale("symlog", linthresh=10.0**first, linscale=0.6 * stride)
    ticks = [0, *(10.0**power for power in range(first, last + 1, stride))]
    _set_ticks(ax, "x", ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xlim(-0.15 * 10.0**first, 1.2 * 10.0**last)


def _set_ticks(ax: Axes, which: Which, ticks: list[float], texts: list[str]) -> None:
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_ticks(ticks, texts)
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_label_text("")


def of_metric(frame: pd.DataFrame, metric: str | None) -> tuple[pd.DataFrame, str, str, str]:
    """The rows of one metric, by default the main one, with its name, unit and direction."""
    if metric and len(frame):
        choose(frame, "metric", metric)
    metric = metric or main_metric(frame)
    rows = frame[frame["metric"] == metric]
    unit, better = (str(rows[name].iloc[0]) if len(rows) else "" for name in ("unit", "better"))
    return rows, metric, unit, better


def row_names(rows: pd.DataFrame, whole: pd.DataFrame, *columns: str) -> list[str]:
    """The first column, then whichever others tell the `whole` frame's rows apart."""
    others = [name for name in columns[1:] if name in whole and whole[name].nunique() > 1]
    cells = rows[list(dict.fromkeys([columns[0], *others]))].to_numpy(str)
    return [" \u00b7 ".join(filter(None, parts)) or "(none)" for parts in cells]


def left_out(count: int, why: str) -> str:
    """Says in a title that some rows have no place in the plot."""
    return f" ({count:,} {why}, and not shown)" if count else ""


def extent(shown: int, total: int, noun: str, superlative: str) -> str:
    """Says in a title that a plot shows only some rows."""
    return f": the {shown} {superlative} of {total:,} {noun}" if shown < total else ""
