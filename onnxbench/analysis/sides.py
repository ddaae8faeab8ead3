"""Which labels are the baseline and which the candidates. The sides never swap in silence."""

import pandas as pd
from natsort import natsorted

from onnxbench.analysis.baseline import RECENT
from onnxbench.analysis.choices import Labels, choose
from onnxbench.errors import OnnxBenchError
from onnxbench.order import names_say_reversed, order_of_runs
from onnxbench.schema import checked, env_field, used


def run_order(df: pd.DataFrame) -> list[str]:
    """A frame's runs, oldest first: by time, else by names that say so, else as they were loaded.

    >>> *earlier, newest = ob.run_order(df)
    """
    runs = _runs(checked(df))
    named = order_of_runs(list(runs.index))
    order = named or sorted(natsorted(runs.index), key=runs["position"].to_dict().__getitem__)
    dated = runs.loc[order, "timestamp"].dropna()
    if len(dated) == len(runs):
        return list(dated.sort_values(kind="stable").index)
    if named is None:
        _refuse_unordered(runs)
    if not dated.is_monotonic_increasing:
        raise OnnxBenchError(
            f"run {runs['timestamp'].isna().idxmax()!r} has no timestamp, and the runs' names are "
            "not in the order of time. Give it one, or leave it out."
        )
    return order


def choose_sides(
    frame: pd.DataFrame, by: str, baseline: Labels, candidate: Labels
) -> tuple[list[str], list[str]]:
    """The baseline's labels, oldest first, and the candidates'."""
    known = used(frame, by)
    if len(known) < 2:
        has_variants = len(used(frame, "variant")) > 1
        hint = " To compare its variants, pass by='variant'." if has_variants else ""
        raise OnnxBenchError(
            f"comparing needs two {by}s, but the frame has {known or 'no rows'}.{hint}"
        )
    candidates = [] if candidate is None else choose(frame, by, candidate)
    if baseline is None:
        others = frame[~frame[by].isin(candidates)] if candidates else frame
        first = _first_run if by == "run" else reference_variant
        baselines = [first(others)] if len(others) else []
    else:
        baselines = choose(frame, by, baseline)
    taken = set(baselines)
    candidates = [label for label in candidates or known if label not in taken]
    if not baselines or not candidates or (by == "variant" and len(baselines) > 1):
        raise OnnxBenchError(
            f"baseline={baseline!r} must leave a {by} to compare with it, of {known}."
        )
    if len(baselines) > 1:
        runs = _runs(frame).loc[baselines]
        order = order_of_runs(baselines, runs["timestamp"].tolist())
        if order is None and len(baselines) > RECENT:
            _refuse_unordered(runs)  # only the recent ones give the level
        baselines = order or baselines
    return baselines, candidates


def reference_variant(frame: pd.DataFrame) -> str:
    """The variant that the results name as their reference, or else the first."""
    variants, named = used(frame, "variant"), env_field(frame, "reference")
    references = set() if named is None else set(named.unique())
    return min(variants, key=lambda variant: variant not in references)


def _first_run(frame: pd.DataFrame) -> str:
    """The order in which the caller loaded them stands. Otherwise time decides, then names."""
    earliest = frame.loc[frame["position"] == frame["position"].min(), "run"].unique()
    if len(earliest) == 1:
        return str(earliest[0])
    first = _runs(frame).loc[list(earliest)]
    order = order_of_runs(list(first.index), first["timestamp"].tolist())
    if order is None or names_say_reversed(order[0], order[-1]):
        one, other = first.index[:2]
        raise OnnxBenchError(
            f"it is not clear whether {one!r} or {other!r} came first. Name the one to compare "
            "with in baseline=."
        )
    return order[0]


def _refuse_unordered(runs: pd.DataFrame) -> None:
    """The alphabet's order would pass for a history. Only among dates is it near enough."""
    tied = runs.index[runs["position"].duplicated(keep=False)]
    if not tied.str.contains(r"20\d\d-?\d\d-?\d\d").all():
        raise OnnxBenchError(
            f"it is not clear whether {tied[0]!r} or {tied[1]!r} came first. Put a date or a "
            "number in the runs' names, or load them as a list, oldest first."
        )


def _runs(frame: pd.DataFrame) -> pd.DataFrame:
    runs = frame.groupby("run", observed=True)[["position", "timestamp"]].min()
    return runs.set_axis(runs.index.astype(str))
