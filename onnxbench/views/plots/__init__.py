"""Plots on seaborn. Each takes `ax=`, returns the Axes, and leaves the global style alone.

Of a comparison: `speedup`, `distribution`, `groups`, `explain`.
Of a tidy frame: `times`, `samples`, `history`, `shares`, `roofline`, `errors`.
Of `tradeoff` and `locate`: `tradeoff`, `divergence`.
"""

from onnxbench.views.plots.accuracy import divergence, errors, tradeoff
from onnxbench.views.plots.changes import distribution, explain, groups, speedup
from onnxbench.views.plots.results import history, roofline, samples, shares, times

__all__ = [
    "distribution",
    "divergence",
    "errors",
    "explain",
    "groups",
    "history",
    "roofline",
    "samples",
    "shares",
    "speedup",
    "times",
    "tradeoff",
]
