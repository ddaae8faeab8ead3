"""Checks of what a caller chooses: labels, metrics and a threshold."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real

import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.schema import used

Labels = str | Sequence[str] | None


def choose(frame: pd.DataFrame, column: str, wanted: Iterable[object]) -> list[str]:
    """The wanted labels, each of which must occur."""
    known = dict.fromkeys(used(frame, column))
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    chosen = [str(wanted)] if is_one else list(dict.fromkeys(map(str, wanted)))
    if absent := [label for label in chosen if label not in known]:
        shown = ", ".join(map(repr, list(known)[:12])) + (", ..." if len(known) > 12 else "")
        raise OnnxBenchError(f"no {column} is named {absent[0]!r}. There are: {shown}.")
    return chosen


def choose_metrics(frame: pd.DataFrame, wanted: Labels) -> list[str]:
    """The wanted metrics. One that is only information could never be worse, so it is refused."""
    if wanted is None:
        return []
    chosen = choose(frame, "metric", wanted)
    directed = used(frame[frame["better"] != ""], "metric")
    if undirected := [metric for metric in chosen if metric not in directed]:
        raise OnnxBenchError(
            f"{undirected[0]!r} has no direction, so it cannot be judged. For a table's column, "
            f"load it with metrics={{{undirected[0]!r}: 'lower'}} or 'higher'."
        )
    return chosen


def check_threshold(threshold: object) -> None:
    """A bare 3 was almost surely meant as 3%, and would let nearly everything pass."""
    most = 1 if isinstance(threshold, Integral) else 5
    if not isinstance(threshold, Real) or not 0 <= float(threshold) < most:
        raise OnnxBenchError(
            f"threshold must be a fraction below 5.0, such as 0.05 for 5% or 1.0 for a doubling, "
            f"not {threshold!r}."
        )
