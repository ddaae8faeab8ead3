"""What a summary says about reviewed rows: pass or fail and why, counted in cases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from onnxbench.analysis.gate import covered_outputs
from onnxbench.analysis.judge import THRESHOLD
from onnxbench.analysis.pairs import in_case
from onnxbench.analysis.rollup import rollup
from onnxbench.analysis.statistics import LARGE
from onnxbench.order import names_say_reversed
from onnxbench.schema import (
    ACCURACY,
    CASE,
    ERRORS,
    LIKE_ERRORS,
    MAIN_TIMES,
    PART_TIMES,
    group_numbers,
    is_metric,
    main_metric,
    used,
)
from onnxbench.units import factor, percent, quantity
from onnxbench.views.wording import brief, interval, plural, some, times

_MOST_GEOMEANS = 8
_ADVICE = "Add a baseline run, or set a limit."
_CAUSES = {
    "worse": ["worse"],
    "failed": ["failed", "baseline_failed"],
    "missing": ["missing"],
    "past a limit": ["limit", "baseline_limit", "off_scale"],
    "unsure": ["unsure"],
}
_NOISE = {
    "suite": "A side has one process: the noise is estimated from how all the cases moved.",
    "one_process": "A side has one process and few cases: a process is taken to vary by 2.5%.",
    "nothing": "One number a side, and few cases: the threshold alone decides.",
}


@dataclass
class Findings:
    outcome: str  # "pass", "fail" or "unsure"
    title: str  # what was compared with what
    why: str
    counts: dict[str, int]  # cases by verdict; empty if nothing was compared
    speed: list[str]
    time_lost: list[str]
    accuracy: str
    has_reservations: bool  # whether a pass is less than clean
    caveats: list[str]


def findings(rows: pd.DataFrame) -> Findings:
    """`rows` come from `review`."""
    rows = rows.assign(case=group_numbers(rows, CASE))
    by, counts = str(rows["by"].iloc[0]), count_cases(rows)
    causes = rows[rows["rejected"]].sort_values("cause").drop_duplicates("case")["cause"]
    outcome = "pass" if causes.empty else "unsure" if (causes == "unsure").all() else "fail"
    accuracy, unchecked = _accuracy(rows)
    reservations = [*_excused(rows), *_identical(rows), *filter(None, [unchecked])]
    total = _cases(rows[~is_metric(rows, PART_TIMES)])
    if outcome == "fail":
        found = {words: causes.isin(kinds).sum() for words, kinds in _CAUSES.items()}
        why = f"{', '.join(f'{n:,} {words}' for words, n in found.items() if n)}, of {total}"
    elif outcome == "unsure":
        are_slow = rows["much_slower"][rows["rejected"]].all()
        doubt = "may be much slower" if are_slow else "may have changed"
        why = f"{len(causes):,} of {total} {doubt}, but the results cannot settle it"
    else:
        why = "; ".join([_clean(rows, total), *reservations])
    sides = ", ".join(some(used(rows, by or "run"), 4))
    threshold = rows["threshold"][rows["judged"]].dropna().agg(["min", "max"]).dropna().unique()
    stated = f", threshold {' to '.join(f'{100 * t:g}%' for t in threshold)}" * bool(len(threshold))
    against = ", ".join(used(rows, "against"))
    return Findings(
        outcome=outcome,
        title=f"{sides} against {against}{stated}" if by else f"run {sides}",
        why=why,
        counts=counts if by else {},
        speed=geomeans(rows) if by else [],
        time_lost=_time_lost(rows) if by and counts["worse"] + counts["unsure"] else [],
        accuracy=accuracy,
        has_reservations=bool(reservations),
        caveats=_caveats(rows),
    )


def _clean(rows: pd.DataFrame, total: str) -> str:
    """What a pass says. Above a case that was excused, it does not say that all is well."""
    other = " other" if (rows["cause"] != "").any() else ""
    if (rows["by"] == "").all():
        limited = " or past a limit" if rows["limit"].notna().any() else ""
        return f"nothing{' else' if other else ''} failed{limited} in {total}"
    threshold = rows["threshold"].max()
    beyond = f" beyond {factor(1 + threshold)}" if threshold > THRESHOLD else ""
    return f"no{other} regression{beyond} found in {total}"


def _excused(rows: pd.DataFrame) -> list[str]:
    let_pass = ~rows["rejected"] & (rows["cause"] != "")
    allowed = let_pass & (rows["cause"] == "unsure") & (rows["waiver"] == "")
    has_result = rows["judged"] | rows["value"].notna() | (rows["cause"] != "")
    kinds = {
        "waived": let_pass & ~allowed,
        "may be much slower, which is allowed": allowed,
        "without a number": (rows["caveat"] == "no_number") & ~in_case(rows, has_result),
        "too noisy to tell": rows["judged"] & (rows["verdict"] == "unsure") & (rows["cause"] == ""),
    }
    counts = {words: rows["case"][chosen].nunique() for words, chosen in kinds.items()}
    return [f"{count:,} {words}" for words, count in counts.items() if count]


def _identical(rows: pd.DataFrame) -> list[str]:
    """Two measurements never agree to the last digit, so a path or a variable may be wrong."""
    timed = rows["speedup"][rows["judged"] & (rows["evidence"] != "exact")]
    return ["both sides have the very same times"] if len(timed) and (timed == 1).all() else []


def count_cases(cmp: pd.DataFrame) -> dict[str, int]:
    """One slowdown is one regression: a case counts once, under its most severe verdict."""
    judged = cmp.loc[cmp["judged"], [*CASE, "verdict"]]
    verdicts = judged.sort_values("verdict").drop_duplicates(CASE)["verdict"]
    return {str(verdict): count for verdict, count in verdicts.value_counts(sort=False).items()}


def geomeans(cmp: pd.DataFrame) -> list[str]:
    timed = cmp[cmp["judged"] & ~is_metric(cmp, ACCURACY)]
    if is_metric(timed, MAIN_TIMES).any():
        timed = timed[is_metric(timed, MAIN_TIMES)]
    table = rollup(timed, by=None)
    direction = dict(timed.drop_duplicates("metric")[["metric", "better"]].to_numpy())
    several = [name for name in ("run", "variant") if table[name].nunique() > 1]
    lines = []
    for row in table[table["geomean"].notna()].to_dict("records"):
        size = times(row["geomean"], row["unit"], direction[row["metric"]])
        span = interval(row["geomean"], row["geomean_low"], row["geomean_high"])
        name = " ".join(filter(None, [*(row[name] for name in several), row["metric"]]))
        lines.append(f"{name} {size}" + (f" (95% interval {span})" if span else ""))
    return some(lines, _MOST_GEOMEANS)


def _time_lost(rows: pd.DataFrame) -> list[str]:
    """The groups, or a profile's operators, that add most to the total time."""
    is_profile = "op_time" in used(rows, "metric")
    timed = rows[rows["metric"] == ("op_time" if is_profile else "time")]
    if not (is_profile or 1 < timed["group"].nunique() < timed["key"].nunique()):
        return []
    by = "key" if is_profile else "group"
    table = rollup(timed, by)
    lost = table[table["total"] > table["baseline_total"] * (1 + THRESHOLD)]
    lost = lost.assign(share=lost["delta"] / table["delta"].clip(lower=0).sum())
    several = [name for name in ("run", "variant") if table[name].nunique() > 1]
    return [
        f"{' '.join(row[name] for name in [by, *several])}: {quantity(row['delta'], 's')} more "
        f"({times(row['total_speedup']) or 'new'}), {percent(row['share'])} of the loss"
        for row in lost[(lost["worse"] > 0) | is_profile].nlargest(3, "delta").to_dict("records")
    ]


def _cases(rows: pd.DataFrame, noun: str = "case") -> str:
    return plural(rows["case"].nunique(), noun)


def _accuracy(rows: pd.DataFrame) -> tuple[str, str]:
    """The line on accuracy, and what was not checked, if there are figures that could have been.

    Accuracy is checked where a case has a figure with a limit, or one judged by a baseline.
    """
    figures = rows[is_metric(rows, ACCURACY) & rows["value"].notna()]
    if figures.empty:
        blank = rows[is_metric(rows, ACCURACY) & (rows["message"] != "")]
        if len(blank):
            return f"Accuracy was not checked: {blank['message'].iloc[0]}", "accuracy not checked"
        if scores := used(rows[rows["judged"] & (rows["unit"] == "")], "metric"):
            return f"No outputs were compared. Gated scores: {', '.join(some(scores, 6))}.", ""
        return "Accuracy was not checked: the results have no figure for it.", ""
    is_tokens = is_metric(figures, ["matching_tokens"])
    is_checked = figures["limit"].notna() | (figures["baseline"].notna() & figures["judged"])
    # A reference has only its score against the labels, which limits on agreement do not cover.
    only_scored = is_metric(figures, ["accuracy"]).groupby(figures["case"]).transform("all")
    is_checked |= only_scored & is_checked.groupby(figures["key"], observed=True).transform("any")
    # A limit on the tokens says nothing of the errors, so each family is checked on its own.
    unchecked = figures[~covered_outputs(figures, is_checked, [figures["case"], is_tokens])]
    if len(unchecked):
        where = "" if len(unchecked) == len(figures) else f" in {_cases(unchecked)}"
        gap = f"accuracy not checked{where}"
        return f"Accuracy was not checked{where}: {_worst(unchecked)}. {_ADVICE}", gap
    ran = rows["value"].notna() & (rows["verdict"] != "failed") & ~is_metric(rows, PART_TIMES)
    if bare := rows["key"][ran & ~rows["key"].isin(figures["key"].unique())].nunique():
        gap = f"accuracy not checked in {plural(bare, 'case')}"
        return f"No accuracy figure in {plural(bare, 'case')}. Elsewhere: {_worst(figures)}.", gap
    return f"Accuracy checked: {_worst(figures)}.", ""


def _worst(figures: pd.DataFrame) -> str:
    """The worst value of the most telling metric."""
    families = (["max_abs_error"], ERRORS, ["matching_tokens"], ACCURACY)
    family = next(rows for names in families if len(rows := figures[is_metric(figures, names)]))
    pool = family[family["metric"] == min(used(family, "metric"), key=lambda m: ":" in m)]
    is_floor = pool["better"].iloc[0] == "higher"
    worst = pool.sort_values("value", ascending=is_floor, kind="stable").iloc[0]
    place = ", ".join(filter(None, (worst["key"], worst["variant"])))
    word = "lowest" if is_floor else "worst"
    return f"{word} {worst['metric']} {quantity(worst['value'])} ({place})"


def _caveats(rows: pd.DataFrame) -> list[str]:
    verdict, judged = rows["verdict"], rows["judged"]
    caveats = [f"Not read: {brief(files, 600)}" for files in used(rows, "unread") if files]
    sides = [*used(rows, "against"), *used(rows, "run")]
    if (rows["by"] == "run").all() and len(sides) == 2 and names_say_reversed(*sides):
        caveats.append(f"The baseline is {sides[0]}, though by its name it is the newer one.")
    if (rows["by"] == "run").all() and len(sides) > 3 and sides[0] in used(rows, "last_baseline"):
        caveats.append(
            f"Each run is compared with {sides[0]} alone. To judge one against all the others, "
            "give it as the second source."
        )
    if (rows["by"] == "").all() and len(used(rows, "variant")) > 1:
        caveats.append("One run is gated on failures and limits, not on its variants' speed.")
    if len(allowed := rows[judged & (verdict == "missing") & (rows["cause"] == "")]):
        caveats.append(f"{_cases(allowed)} missing, which is allowed.")
    aside = rows[(verdict == "worse") & ~judged & ~is_metric(rows, PART_TIMES)]
    # What follows from a case's time, as its rate does, is no news beside it. A size is.
    named = rows["case"][judged & verdict.isin(["failed", "missing", "worse", "unsure"])]
    aside = aside[~aside["case"].isin(named) | (aside["evidence"] == "exact")]
    if len(aside):
        metrics = ", ".join(some(used(aside, "metric"), 6))
        caveats.append(f"Also worse, but not gated, in {_cases(aside)}: {metrics}.")
        caveats += _largest(aside, main_metric(rows))
    is_error = (rows["cause"] == "worse") & is_metric(rows, LIKE_ERRORS)
    if (is_error & (rows["by"] != "run")).any():
        caveats.append("To allow a variant a larger error, set a limit, such as on cosine.")
    calm = judged & verdict.isin(["worse", "better", "same", "added"])
    noted = rows[calm & (rows["note"] != "") & ~is_metric(rows, ["matching_tokens"])]
    for note in noted["note"].astype(str).value_counts().index[:3]:
        keys = used(noted[noted["note"] == note], "key")
        are_all = len(keys) == rows["key"].nunique()
        caveats.append(brief(note) if are_all else f"{', '.join(some(keys, 3))}: {brief(note)}")
    sources = set(rows["noise_from"][judged].unique())
    return caveats + [words for source, words in _NOISE.items() if source in sources]


def _largest(ungated: pd.DataFrame, main: str) -> list[str]:
    """The worst of the changes that do not gate, if it is large, and how to have it gate."""
    large = ungated[ungated["speedup"] < np.exp(-LARGE)].nsmallest(1, "speedup")
    return [
        f"{row['metric']} of {row['key']} is {times(row['speedup'], row['unit'], row['better'])}. "
        f"To gate on it, give --judge {main} --judge {row['metric']}, or compare's metrics=."
        for row in large[~is_metric(large, ACCURACY)].to_dict("records")
    ]
