"""Each variant's speed beside its accuracy, and the fastest within the limits."""

import numpy as np
import pandas as pd

from onnxbench.analysis.choices import choose
from onnxbench.analysis.compare import compare
from onnxbench.analysis.judge import THRESHOLD
from onnxbench.analysis.pairs import perfect_accuracy
from onnxbench.analysis.sides import reference_variant
from onnxbench.schema import ACCURACY, PART_TIMES, env_field, is_metric, main_metric, used

SHOWN_ACCURACY = ["max_abs_error", "cosine", "top1_agreement", "accuracy"]
SHOWN_ACCURACY += ["matching_tokens", "word_error_rate"]
_CASE = ["run", "key", "variant"]
_RATIOS = ["speedup", "speedup_low", "speedup_high"]


def variants_table(
    frame: pd.DataFrame, reviewed: pd.DataFrame, baseline: str | None, metric: str | None
) -> pd.DataFrame:
    """The table of `tradeoff`, from a frame and the gate's review of it.

    `cause` says why a variant is not acceptable: as in the gate, or `no_figure`.
    """
    rows = reviewed[~is_metric(reviewed, PART_TIMES)].set_index(_CASE).sort_index()
    speeds = rows[rows["unit"].isin(["s", "1/s"]) & (rows["metric"] != "load_time")]
    metric = choose(frame, "metric", metric)[0] if metric else main_metric(speeds)
    reference = reference_variant(frame)
    baseline = choose(frame, "variant", baseline)[0] if baseline else reference
    has_figure = is_metric(rows, ACCURACY)
    shown = rows[(rows["metric"] == metric) | has_figure | rows["rejected"] | speeds.empty]
    table = _with_speed(_first(shown)[["group"]], frame, rows[rows["metric"] == metric], baseline)
    table.insert(1, "metric", metric if table["unit"].any() else "")

    cause = _first(rows[rows["rejected"]].sort_values("verdict"))["cause"]
    cause = cause.astype(str).reindex(table.index, fill_value="")
    table["verdict"] = table["verdict"].mask(cause == "failed", "failed")
    is_reference = table.index.get_level_values("variant") == reference
    is_reference &= env_field(frame, "saved_reference") is None  # which is no variant
    for name in (name for name in SHOWN_ACCURACY if name in used(reviewed, "metric")):
        figures = rows[rows["metric"] == name]
        table[name] = figures["value"]
        implied = is_reference & (cause != "failed") & ~table.index.isin(figures.index)
        table.loc[implied, name] = perfect_accuracy(figures).max()

    limited = has_figure & rows["limit"].notna()
    if has_figure.any() or env_field(frame, "reference") is not None:
        compared = rows[(limited if limited.any() else has_figure) & rows["value"].notna()]
        cause[~table.index.isin(compared.index) & ~is_reference & (cause == "")] = "no_figure"
    table["acceptable"] = cause == ""
    higher = (rows.loc[rows["metric"] == metric, "better"] == "higher").any()
    return table.assign(fastest=_fastest(table, baseline, bool(higher)), cause=cause)


def _first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows.index.duplicated()]


def _with_speed(
    table: pd.DataFrame, frame: pd.DataFrame, timed: pd.DataFrame, baseline: str
) -> pd.DataFrame:
    table = table.assign(unit=[*used(timed, "unit"), ""][0], value=timed["value"])
    table[_RATIOS], table["verdict"] = np.nan, ""
    is_baseline = table.index.get_level_values("variant") == baseline
    measured, cases = table["value"].notna(), table.reset_index("variant").index
    if cases[measured & is_baseline].isin(cases[measured & ~is_baseline]).any():
        times = frame[frame["metric"].isin(used(timed, "metric"))]
        cmp = compare(times, baseline, by="variant").set_index(_CASE)
        table[_RATIOS] = cmp[_RATIOS]
        table["verdict"] = cmp["verdict"].astype(str).reindex(table.index, fill_value="")
    table.loc[is_baseline & measured, "speedup"] = 1.0
    return table


def _fastest(table: pd.DataFrame, baseline: str, higher: bool) -> pd.Series:
    """A variant must really beat those before it: of equals, the baseline or the first is it."""
    cases = ["run", "key"]
    cost = table["value"].where(table["acceptable"]) ** (-1 if higher else 1)
    is_baseline = cost.notna() & (table.index.get_level_values("variant") == baseline)
    has_baseline = is_baseline.groupby(cases, observed=True).transform("any")
    cost = cost.where(is_baseline | ~has_baseline | (table["verdict"] == "better"))
    equal = cost <= cost.groupby(cases, observed=True).transform("min") * (1 + THRESHOLD)
    return equal & (equal.groupby(cases, observed=True).cumsum() == 1)
