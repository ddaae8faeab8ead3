"""The tables that sum up a measurement, in a terminal or an export."""

import pandas as pd

from onnxbench.analysis.budget import BudgetPath, Limits
from onnxbench.analysis.ratios import ratios
from onnxbench.views.explained import tradeoff

# Shown below the times, where they were measured.
_FIGURES = ["throughput", "peak_memory", "model_size", "profile_coverage", "word_error_rate"]
_OPERATORS = 5


def measured_tables(
    df: pd.DataFrame, limits: Limits, budget: BudgetPath
) -> dict[str, pd.DataFrame]:
    """By title, those that the results have figures for."""
    # Without limits, every variant would be acceptable.
    unheld = [] if limits or budget else ["acceptable", "fastest"]
    variants = tradeoff(df, limits, budget=budget)
    untimed = ["fastest"] if variants["value"].isna().all() else []
    tables = {"Variants": variants.drop(columns=["run", "group", "cause", *unheld, *untimed])}
    figures = df[df.metric.isin(_FIGURES) & df.value.notna()]
    if len(figures):
        wide = figures.pivot_table("value", ["key", "variant"], "metric", "median", observed=True)
        tables["Other figures"] = wide.filter(_FIGURES).reset_index().rename_axis(columns=None)
    if len(operators := df[df.metric == "op_time"]):
        tables["Operators"] = _slowest_operators(operators)
    if (df.metric == "ttfn").any():
        tables["Ratios"] = ratios(df, "ttfn").drop(columns=["run", "baseline", "value"])
    if "transcript" in df:
        tables["Transcripts"] = df[["key", "variant", "transcript"]].drop_duplicates()
    return tables


def _slowest_operators(rows: pd.DataFrame) -> pd.DataFrame:
    times = rows.pivot_table("value", ["variant", "key", "unit"], aggfunc="median", observed=True)
    times = times.reset_index().sort_values("value", ascending=False)
    times["case"] = times.key.astype(str).str.rpartition("/")[0]
    profiles = times.groupby(["case", "variant"], observed=True)
    times["share"] = times.value / profiles.value.transform("sum")
    slowest = times[profiles.cumcount() < _OPERATORS]
    return slowest.sort_values(["case", "variant"], kind="stable").drop(columns="case")
