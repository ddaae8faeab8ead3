"""Stage 5: the gate. Which rows must stop a release, and for what cause."""

import re
from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd

from onnxbench.analysis.budget import BudgetPath, Limits, Rule, Waiver, read_budget
from onnxbench.analysis.compare import as_comparison, with_threshold
from onnxbench.analysis.judge import DOUBTS
from onnxbench.errors import OnnxBenchError
from onnxbench.schema import (
    ACCURACY,
    CASE,
    LIKE_ERRORS,
    base_metric,
    cost_sign,
    first_true,
    is_metric,
    outputs_of,
    used,
)
from onnxbench.units import value_in

# Most severe first. All but the last make the outcome a failure.
CAUSES = ["", "failed", "baseline_failed", "missing", "worse", "limit", "baseline_limit"]
CAUSES += ["off_scale", "unsure"]
_FRACTIONS = ["accuracy", "cosine", "min_cosine", "top1_agreement"]


def review(
    cmp_or_df: pd.DataFrame,
    limits: Limits | None = None,
    allow_missing: bool = False,
    budget: BudgetPath = None,
    allow_unsure: bool = False,
) -> pd.DataFrame:
    """A comparison, judged again by the budget's thresholds, with these columns:

    limit
        The row's ceiling or floor, if it has one.
    cause
        What is wrong with the row, as one of `CAUSES`.
    waiver, waived_until
        The reason and the last day of the waiver that covers it, expired or not.
    rejected
        Whether it has a cause that neither a waiver nor `allow_unsure` excuses.
    """
    cmp = as_comparison(cmp_or_df)
    _refuse_nothing_to_judge(cmp)
    if not isinstance(limits, Mapping | None):
        raise OnnxBenchError(f"limits must be a dict such as {{'rmse': 0.01}}, not {limits!r}.")
    for name, allow in {"allow_missing": allow_missing, "allow_unsure": allow_unsure}.items():
        if not isinstance(allow, bool | np.bool_):  # the text "false" would count as true
            raise OnnxBenchError(f"{name} must be True or False, not {allow!r}.")
    settings = read_budget(budget)
    rows = _with_rules(cmp, [*settings.rules, Rule("*", None, dict(limits or {}))])
    if not (rows["judged"] | rows["limit"].notna() | is_metric(rows, ACCURACY)).any():
        raise OnnxBenchError(
            f"there is nothing to judge: no number of {', '.join(used(cmp, 'metric'))} gates by "
            "default. Name one in compare's metrics=, or give a limit."
        )
    rows = _with_causes(rows, allow_missing or settings.allow_missing)
    rows = _with_waivers(rows, settings.waiver)
    if allow_unsure or settings.allow_unsure:
        rows["rejected"] &= rows["cause"] != "unsure"
    return rows


def thresholds(rows: pd.DataFrame, threshold: pd.Series | float, rules: list[Rule]) -> pd.Series:
    """Each row's threshold: the budget's for its key, or else the caller's."""
    chosen = pd.Series(threshold, rows.index, float)
    for rule in rules:
        if rule.threshold is not None:
            chosen = chosen.mask(matching(rows, rule.pattern), rule.threshold)
    return chosen


def limit_in(unit: str, metric: str, limit: object) -> float:
    """A limit as a number in base units. Text may carry a unit: "2 ms"."""
    try:
        return value_in(unit, limit)
    except ValueError:
        wanted = f"a number in {unit}, or text with a unit such as '2 ms'" if unit else "a number"
        raise OnnxBenchError(f"the limit on {metric} must be {wanted}, not {limit!r}.") from None


def covered_outputs(rows: pd.DataFrame, chosen: pd.Series, cases: list[pd.Series]) -> pd.Series:
    """The rows of the outputs that the chosen rows speak for, case by case.

    `rmse` speaks for all outputs. `rmse:logits` does for its own, and for the figures of the worst
    output, which may be that one.
    """
    output = outputs_of(rows)
    for_all = (chosen & (output == "")).groupby(cases, observed=True).transform("any")
    for_its_own = chosen.groupby([*cases, output], observed=True).transform("any")
    for_some = chosen.groupby(cases, observed=True).transform("any")
    return for_all | for_its_own | (for_some & (output == ""))


def _with_rules(cmp: pd.DataFrame, rules: list[Rule]) -> pd.DataFrame:
    limit = pd.Series(np.nan, cmp.index)
    for rule in rules:
        cases = matching(cmp, rule.pattern)
        if not cases.any():
            raise OnnxBenchError(
                f"the budget's pattern {rule.pattern!r} matches no key, such as "
                f"{cmp['key'].iloc[0]!r}. Mend or remove it."
            )
        for metric, bound in sorted(rule.limits.items()):  # `rmse` first, then `rmse:logits`
            if metric in used(cmp, "metric") or not _every_case_failed(cmp):
                whose = "a limit" if rule.pattern == "*" else f"a limit for {rule.pattern!r}"
                chosen = _of_metric(cmp, cases, metric, whose)
                limit[chosen] = limit_in(cmp["unit"][chosen].iloc[0], metric, bound)
    if any(rule.threshold is not None for rule in rules):
        cmp = with_threshold(cmp, thresholds(cmp, cmp["threshold"], rules))
    return cmp.assign(limit=limit)


def _with_causes(rows: pd.DataFrame, allow_missing: bool) -> pd.DataFrame:
    limited, judged = rows["limit"].notna(), rows["judged"]
    # Between variants there is no "before": the baseline's failures and errors are this run's.
    between_variants = rows["by"] == "variant"
    past = _past_limit(rows, "value")
    baseline_past = _past_limit(rows, "baseline") & between_variants & is_metric(rows, ACCURACY)
    # An accuracy of 40 is no fraction, so it cannot be held to a limit that is one.
    off_scale = is_metric(rows, _FRACTIONS) & (rows["limit"] <= 1) & (rows["value"] > 1.001)
    own_limit = limited & is_metric(rows, (*LIKE_ERRORS, "accuracy"))
    replaced = (own_limit | _variant_is_held(rows, limited)) & ~past & ~baseline_past
    verdict = rows["verdict"].mask(replaced & (rows["verdict"] == "worse"), "same")
    is_open = rows["much_slower"] | rows["caveat"].isin(DOUBTS)
    causes = {
        "failed": (verdict == "failed") & (judged | past | baseline_past),
        "missing": (verdict == "missing") & _counts_as_missing(rows, allow_missing),
        "limit": past,
        "baseline_limit": baseline_past,
        "off_scale": off_scale,
        "baseline_failed": between_variants & (verdict == "fixed"),
        "worse": judged & (verdict == "worse"),
        "unsure": judged & (verdict == "unsure") & is_open,
    }
    return rows.assign(verdict=verdict, cause=first_true(causes, "", CAUSES))


def _variant_is_held(rows: pd.DataFrame, limited: pd.Series) -> pd.Series:
    """A variant is meant to differ. Once a limit says how much, the rules for errors yield."""
    held = limited & is_metric(rows, set(ACCURACY) - {"matching_tokens", "nonfinite_mismatches"})
    if held.any():
        held = covered_outputs(rows, held, [rows[name] for name in CASE])
    return held & (rows["by"] != "run") & is_metric(rows, LIKE_ERRORS)


def _counts_as_missing(rows: pd.DataFrame, allow_missing: bool) -> pd.Series:
    """A case that ran without a number for a limit has not met it, even if cases may be absent."""
    limited = rows["limit"].notna()
    blank = limited & (rows["caveat"] == "no_number")
    return blank | ((rows["judged"] | limited) & (not allow_missing))


def _past_limit(rows: pd.DataFrame, column: str) -> pd.Series:
    """A value at its limit is within it, even after a conversion of units has rounded either."""
    excess = (rows[column] - rows["limit"]) * cost_sign(rows)
    return excess > rows["limit"].abs() * 1e-12


def _with_waivers(rows: pd.DataFrame, waivers: list[Waiver]) -> pd.DataFrame:
    rows = rows.assign(waiver="", waived_until=pd.Series(pd.NaT, rows.index, "datetime64[s]"))
    for waiver in sorted(waivers, key=lambda waiver: waiver.expires):  # the longest one counts
        chosen = matching(rows, waiver.pattern)  # its case may have gone, which is no error
        if waiver.metric and chosen.any():
            chosen = _of_metric(rows, chosen, waiver.metric, f"the waiver for {waiver.pattern!r}")
        chosen &= rows["cause"] != ""
        rows.loc[chosen, ["waiver", "waived_until"]] = waiver.reason, pd.Timestamp(waiver.expires)
    waived = rows["waived_until"] >= pd.Timestamp(date.today())
    return rows.assign(rejected=(rows["cause"] != "") & ~waived)


def _refuse_nothing_to_judge(cmp: pd.DataFrame) -> None:
    if cmp.empty:
        raise OnnxBenchError("there is nothing to judge: no rows, or only skipped ones.")
    if (cmp["by"] != "").any() and cmp["verdict"].isin(["added", "missing"]).all():
        if cmp["verdict"].nunique() == 1:
            raise OnnxBenchError("there is nothing to judge: no case is on both sides.")
        old, new = (cmp.loc[cmp["verdict"] == v, "key"].iloc[0] for v in ("missing", "added"))
        raise OnnxBenchError(f"no case in common: the baseline has {old!r}, the candidate {new!r}.")


def _every_case_failed(cmp: pd.DataFrame) -> bool:
    """Then a metric is absent for a reason that the gate reports, and not by a slip."""
    return cmp["key"][cmp["verdict"] == "failed"].nunique() == cmp["key"].nunique()


def matching(cmp: pd.DataFrame, pattern: str) -> pd.Series:
    """Brackets are common in keys, so unlike in a shell they stand for themselves."""
    if pattern == "*":
        return pd.Series(True, cmp.index)
    regex = re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."))
    return cmp["key"].isin(list(filter(regex.fullmatch, cmp["key"].cat.categories.tolist())))


def _of_metric(cmp: pd.DataFrame, among: pd.Series, metric: str, whose: str) -> pd.Series:
    """The rows of a metric, and of its outputs."""
    chosen = among & (is_metric(cmp, [metric]) | (cmp["metric"] == metric))
    if not chosen.any():
        known = dict.fromkeys(map(base_metric, used(cmp[among], "metric")))
        raise OnnxBenchError(
            f"{whose} names {metric!r}, but the results have no such metric with a direction. "
            f"They have: {', '.join(known)}."
        )
    return chosen
