"""The analysis as users call it: its facts, with the sentences that explain them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import pandas as pd

from onnxbench.analysis import compare as comparing
from onnxbench.analysis.budget import BudgetPath, Limits
from onnxbench.analysis.gate import review
from onnxbench.analysis.judge import DOUBTS, accuracy_point
from onnxbench.analysis.tradeoff import SHOWN_ACCURACY, variants_table
from onnxbench.schema import CASE, as_text, checked
from onnxbench.units import quantity, told_apart
from onnxbench.views.wording import brief, times

Arguments = ParamSpec("Arguments")
CAVEATS = {
    "zero": "a time of zero was not measured: time more work",
    "tick": "within one tick of the clock",
    "mostly_stalls": "stalls take up much of the candidate's time, and are left out of its number",
    "stalled": "the candidate stalled, and that is left out of its number",
    "shapes": "the two sides ran on inputs of different shapes",
    "inputs": "the two sides ran on different inputs",
    "profiled": "only one side ran under a profiler, which slows it down",
    "namesakes": "the two sides have unequal numbers of cases with this name: rename them",
    "impossible": "the results are not finite, or not possible",
    "no_number": "it has no number",
}
_REPEATS = [3, 5, 10, 20, 50, 100]
_SINGLE_RUN = [*CASE, "group", "metric", "unit", "value", "note", "cause", "reason"]


def noted(cmp: pd.DataFrame) -> pd.DataFrame:
    """The comparison with its `note`: the results' message, and then any caveat in words."""
    is_noisy = (cmp["verdict"] == "unsure") & (cmp["caveat"] == "")
    note = cmp["message"]
    if (has_more := is_noisy | (cmp["caveat"] != "")).any():
        repeats = np.searchsorted(_REPEATS, cmp["repeats_needed"])
        facts = cmp[["message", "caveat"]].assign(repeats=repeats)[has_more]
        note = _replaced(note, {at: _note(*fact) for at, *fact in facts.itertuples()})
    cmp = cmp.drop(columns="note", errors="ignore")
    cmp.insert(list(cmp.columns).index("judged"), "note", note)
    return cmp


def with_notes(analyse: Callable[Arguments, pd.DataFrame]) -> Callable[Arguments, pd.DataFrame]:
    @wraps(analyse)
    def analyse_and_note(*arguments: Arguments.args, **options: Arguments.kwargs) -> pd.DataFrame:
        return noted(analyse(*arguments, **options))

    return analyse_and_note


compare = with_notes(comparing.compare)
uncompared = with_notes(comparing.uncompared)


def with_reasons(reviewed: pd.DataFrame) -> pd.DataFrame:
    """The gate's review, with each row's `note`, and its cause and waiver in words as `reason`."""
    rows = noted(reviewed)
    reasons = {
        row.Index: _cause(row) + _waiver(row) for row in rows[rows["cause"] != ""].itertuples()
    }
    return rows.assign(reason=_replaced(pd.Series("", rows.index, "category"), reasons))


def gate(
    cmp_or_df: pd.DataFrame,
    limits: Limits | None = None,
    allow_missing: bool = False,
    budget: BudgetPath = None,
    allow_unsure: bool = False,
) -> pd.DataFrame:
    """The offending rows, each with its `cause`, and that in words as `reason`. Empty means pass.

    It rejects what is `worse`, `failed` or `missing`, and any value past a limit. It also holds
    back what looks much slower but could not be settled, with the cause `unsure`. No data, no
    shared case, or a limit on a metric that is not there is an error, never a pass.

    Parameters
    ----------
    cmp_or_df
        A comparison, or a tidy frame. Several runs are compared first; one run is checked for
        failures and limits.
    limits
        `{"max_abs_error": 1e-2, "time": "5 ms"}`: a ceiling where lower is better, a floor where
        higher is. A limit on an error replaces the rule that it must not double.
    allow_missing
        Let cases be absent from the candidate, as when it ran only part of the suite.
    budget
        A TOML file of thresholds, limits and waivers by key pattern. `limits` override its own.
    allow_unsure
        Let pass what could not be settled.

    Examples
    --------
    >>> assert ob.gate(ob.load("old.json", "new.json"), limits={"max_abs_error": 1e-2}).empty
    """
    rows = with_reasons(review(cmp_or_df, limits, allow_missing, budget, allow_unsure))
    offending = rows[rows["rejected"]].drop(columns=["rejected", "limit", "waiver", "waived_until"])
    return offending if (rows["by"] != "").any() else offending[_SINGLE_RUN]


def tradeoff(
    df: pd.DataFrame,
    limits: Limits | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    budget: BudgetPath = None,
) -> pd.DataFrame:
    """A row per run, case and variant: its speed against the baseline variant, and its error.

    `metric` is the time to compare, by default `time`, else `ttfn`. `limits` and `budget` are as
    for `gate`.

    Returns
    -------
    value, speedup, speedup_low, speedup_high, verdict
        The time, and the comparison of that time with the baseline (by default the first variant).
    max_abs_error, cosine, top1_agreement, accuracy, matching_tokens, word_error_rate
        Where the results have them.
    acceptable
        Whether the variant ran, was compared with the reference, and is within the limits.
    fastest
        The acceptable variant of its case to ship. Another one takes the baseline's place only if
        it is `better`. Of variants within 5% of each other, it is the first.
    cause, note
        Why it is not acceptable; and that in words, or else any caveat about its accuracy.
    """
    frame = checked(df)
    rows = with_reasons(review(uncompared(frame), limits, budget=budget))
    table = variants_table(frame, rows, baseline, metric)
    notes = rows[rows["rejected"] | (rows["metric"].isin(SHOWN_ACCURACY) & (rows["note"] != ""))]
    notes = notes.sort_values(["rejected", "verdict"], ascending=[False, True])
    notes = notes.assign(note=np.where(notes["rejected"], notes["reason"], notes["note"]))
    notes = notes.drop_duplicates(CASE).set_index(table.index.names)
    note = notes["note"].astype(str).reindex(table.index, fill_value="")
    note[(table["cause"] == "no_figure") & (note == "")] = "its accuracy was not checked"
    if "accuracy" in table:
        note = note.mask(note == "", _accuracy_lost(table["accuracy"]))
    return table.assign(note=note).reset_index()


def _accuracy_lost(accuracy: pd.Series) -> pd.Series:
    """Limits on errors may let pass a variant that gives far fewer right answers."""
    best = accuracy.groupby(["run", "key"], observed=True).transform("max")
    words = "less accurate: " + accuracy.map(quantity) + " against " + best.map(quantity)
    return words.where(best - accuracy > accuracy_point(best) * (1 + 1e-9), "")


def _replaced(texts: pd.Series, new: dict[Any, str]) -> pd.Series:
    if not new:
        return texts
    texts = texts.astype(object)
    texts[list(new)] = list(new.values())
    return pd.Series(as_text(texts), texts.index)


def _note(message: str, caveat: str, repeats: int) -> str:
    if caveat:
        words = CAVEATS[caveat]
    elif repeats < len(_REPEATS):
        words = f"too noisy to tell: about {_REPEATS[repeats]} processes a side would settle it"
    else:
        words = "too noisy to tell: measure on a quieter machine"
    return f"{message}; {words}" if message else words


def _cause(row: Any) -> str:
    if row.cause in ("failed", "missing", "baseline_failed"):
        what = f"the baseline {row.against} failed" if row.cause == "baseline_failed" else row.cause
        return f"{what}: {brief(row.note)}".removesuffix(": ")
    if row.cause == "off_scale":
        return f"{row.metric} {row.value:g} is not a fraction, as its limit is. Is it in percent?"
    if row.cause == "unsure" and row.caveat in DOUBTS:
        return CAVEATS[row.caveat]
    if row.cause in ("limit", "baseline_limit"):
        is_own = row.cause == "limit"
        shown, bound = told_apart(row.value if is_own else row.baseline, row.limit, row.unit)
        whose = "" if is_own else f" of the baseline {row.against}"
        side = "below" if row.better == "higher" else "above"
        return f"{row.metric} {shown}{whose} is {side} the limit of {bound}"
    how = "worse" if np.isnan(row.threshold) else times(row.speedup, row.unit, row.better)
    old, new = quantity(row.baseline, row.unit), quantity(row.value, row.unit)
    if row.cause == "unsure":
        return f"{row.metric} looks {how}, from {old} to {new}, but that may be noise"
    return f"{row.metric} is {how}: from {old} to {new}"


def _waiver(row: Any) -> str:
    if not row.waiver:
        return ""
    if row.rejected:
        return f" (its waiver expired on {row.waived_until:%Y-%m-%d})"
    return f" (waived until {row.waived_until:%Y-%m-%d}: {row.waiver})"
