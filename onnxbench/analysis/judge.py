"""Stage 4: the verdict on each pair, and which pairs a case is judged on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from onnxbench.analysis.estimates import is_exact
from onnxbench.analysis.likeness import differs_in
from onnxbench.analysis.noise import noise
from onnxbench.analysis.pairs import in_case
from onnxbench.schema import (
    LIKE_ERRORS,
    LIMITED_ACCURACY,
    MAIN_TIMES,
    PART_TIMES,
    RULED_ACCURACY,
    SIZES,
    UNREADABLE,
    first_true,
    is_metric,
)

# Most severe first: a case has the first verdict that any of its judged rows has.
VERDICTS = ["failed", "missing", "worse", "unsure", "better", "fixed", "same", "added"]
THRESHOLD, ERROR_GROWTH, ERROR_FLOOR = 0.05, 2.0, 1e-3
SIZE_GROWTH = 1.5
# With one of these caveats, the numbers cannot be taken as they stand: the row is `unsure`.
DOUBTS = ["zero", "mostly_stalls", "shapes"]


class Rules(NamedTuple):
    """The arguments of `compare` that decide a verdict."""

    threshold: float = THRESHOLD
    error_growth: float = ERROR_GROWTH
    error_floor: float = ERROR_FLOOR
    metrics: Sequence[str] = ()
    looks: int = 1


def judge(
    pairs: pd.DataFrame, by: str, rules: Rules, earlier: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The pairs, with the columns that `compare` documents. `earlier` is for the noise."""
    rows = _with_ratios(pairs, earlier, rules.looks)
    old, new, rated = rows["baseline"], rows["value"], rows["speedup"].notna()
    gain = (new - old).where(rows["better"] == "higher", old - new)
    by_ratio = rated & ~is_metric(rows, RULED_ACCURACY)
    matters = beyond_threshold(rows["speedup"], rules.threshold) & by_ratio
    if not by_ratio.all():
        matters |= _matters_by_own_rule(rows, rules) & ~by_ratio
    tick = np.fmax(rows["old_tick"], rows["new_tick"])
    one_tick = (tick > 0) & (gain.abs() <= tick * (1 + 1e-6))
    noisy = matters & rated & ~rows["beyond_noise"] & ~one_tick
    is_worse = matters & (gain < 0) & ~noisy & ~one_tick

    presence = _by_presence(rows, by)
    timed = rows["measured"] & ~rows["exact"]
    # How much longer than the baseline's the stalls make the candidate's mean.
    stalled = np.exp(rows["new_excess"] - rows["old_excess"]) / np.maximum(rows["speedup"], 1)
    stalled = stalled * ~is_worse
    stalls_are_new = (rows["new_stalls"] > 1) & (rows["old_excess"] < 0.1)  # one is an accident
    caveat = first_true(
        {
            "no_number": rows["blank"],
            "impossible": rows["new_failed"] & (rows["new_status"] != "failed"),
            "namesakes": rows["ambiguous"] & ~presence["failed"],
            "shapes": timed & differs_in(rows, "inputs_shapes"),
            "zero": timed & (new == 0) & (gain > 0) & ~one_tick,
            "mostly_stalls": timed & (stalled > np.where(stalls_are_new, 2, 8)),
            "tick": timed & one_tick & matters,
            "stalled": timed & (stalled > 2),
            "profiled": timed & differs_in(rows, "profiled", absent=False),
            "inputs": rows["measured"] & differs_in(rows, "inputs_hash"),
        },
        "",
    )
    in_doubt = caveat.isin(DOUBTS)
    by_numbers = {"unsure": in_doubt | noisy, "same": one_tick | ~matters, "better": gain > 0}
    verdict = first_true({**presence, **by_numbers}, "worse", VERDICTS)
    # So many processes would put the change four standard errors from none.
    processes = np.minimum(rows["old_processes"], rows["new_processes"])
    needed = processes * (2 * rows["margin"] / np.log(rows["speedup"])) ** 2
    return rows.assign(
        verdict=verdict,
        caveat=caveat,
        repeats_needed=np.maximum(needed, processes + 1).where(rated & ~rows["beyond_noise"]),
        threshold=np.where(by_ratio & ~one_tick & ~in_doubt, rules.threshold, np.nan),
        evidence=_evidence(rows),
        judged=_judged(rows, verdict, rules.metrics),
        message=_telling_note(rows, presence["failed"]),
    )


def beyond_threshold(speedup: pd.Series, threshold: pd.Series | float) -> pd.Series:
    """It is the same in both directions, so swapping the sides swaps the verdict."""
    size = speedup.where(speedup > 1, 1 / speedup)
    return size > (1 + threshold) * (1 + 1e-12)


def accuracy_point(accuracy: pd.Series) -> np.ndarray:
    """One point of accuracy, which a table may give as a fraction or in percent."""
    return np.where(accuracy > 1, 1.0, 0.01)


def by_threshold(
    speedup: pd.Series, real: pd.Series, threshold: pd.Series | float
) -> pd.Categorical:
    """The verdict on a ratio."""
    same = ~beyond_threshold(speedup, threshold)
    return first_true({"same": same, "unsure": ~real, "better": speedup > 1}, "worse", VERDICTS)


def judged_by_default(rows: pd.DataFrame, paired: pd.Series) -> pd.Series:
    """One slowdown is one regression: a case with a main time is not judged on what follows it.

    A time that only one side has speaks for nothing, so then the `paired` metrics count too.
    """
    is_time = is_metric(rows, MAIN_TIMES)
    stands_in = ~in_case(rows, is_time) | (paired & ~in_case(rows, is_time & paired))
    can_stand_in = ~is_metric(rows, (*PART_TIMES, *LIMITED_ACCURACY))
    return is_time | is_metric(rows, RULED_ACCURACY) | (stands_in & can_stand_in)


def _with_ratios(pairs: pd.DataFrame, earlier: pd.DataFrame | None, looks: int) -> pd.DataFrame:
    old, new = pairs["old_value"], pairs["new_value"]
    unusable = pairs["old_failed"] | pairs["new_failed"] | pairs["ambiguous"]
    measured = old.notna() & new.notna() & ~unusable
    speedup = (new / old).where(pairs["better"] == "higher", old / new)
    speedup = speedup.where(measured & (old > 0) & (speedup > 0) & (speedup < np.inf))
    exact = is_exact(pairs)
    found = noise(pairs, speedup.notna() & ~exact, earlier, looks)
    with np.errstate(over="ignore"):
        reach = np.exp(found["margin"])
    return pairs.assign(
        baseline=old,
        value=new,
        measured=measured,
        exact=exact,
        change=(new / old - 1).where(measured & (old != 0)),
        speedup=speedup,
        speedup_low=speedup / reach,
        speedup_high=speedup * reach,
        margin=found["margin"],
        beyond_noise=found["beyond_noise"] & speedup.notna(),
        much_slower=found["much_slower"],
        noise_from=found["noise_from"],
    )


def _matters_by_own_rule(rows: pd.DataFrame, rules: Rules) -> pd.Series:
    """Errors must grow by a factor, and accuracy fall by a point. Else any difference matters."""
    sides = rows[["baseline", "value"]]
    errors = sides.mask(is_metric(rows, ["cosine"]), 1 - sides, axis=0)
    larger, smaller = errors.max(axis=1), errors.min(axis=1)
    grew = (larger > smaller * rules.error_growth) & (larger > rules.error_floor)
    least = np.where(is_metric(rows, ["accuracy"]), accuracy_point(larger) * (1 + 1e-9), 0)
    return grew.where(is_metric(rows, LIKE_ERRORS), larger - smaller > least)


def _by_presence(rows: pd.DataFrame, by: str) -> dict[str, pd.Series]:
    in_old, in_new = rows["old_present"], rows["new_present"]
    # A case that crashed has no rows for most metrics, which is a failure and not a loss.
    failed = rows["new_failed"] | (~in_new & in_case(rows, rows["new_failed"]))
    failed |= is_metric(rows, [UNREADABLE])  # on either side: nothing is fixed by it
    fixed = rows["old_failed"] | (~in_old & in_case(rows, rows["old_failed"]))
    # Another variant has not lost what the baseline variant failed to give.
    lost = ~in_new & ~(rows["old_failed"] & (by == "variant"))
    return {"failed": failed, "missing": lost | rows["ambiguous"], "fixed": fixed, "added": ~in_old}


def _evidence(rows: pd.DataFrame) -> pd.Categorical:
    """The weaker side's evidence, unless either side has repeats, which serve both."""
    has_repeats = (rows["old_processes"] > 1) | (rows["new_processes"] > 1)
    old_samples, new_samples = rows["old_samples"] > 1, rows["new_samples"] > 1
    old_scatter = old_samples | rows["old_variance"].notna()
    new_scatter = new_samples | rows["new_variance"].notna()
    has_samples = (old_samples & new_samples) | (has_repeats & (old_samples | new_samples))
    kinds = {
        "": ~rows["measured"],
        "exact": rows["exact"],
        "samples": has_samples,
        "summary": has_repeats | (old_scatter & new_scatter),
    }
    return first_true(kinds, "single")


def _judged(rows: pd.DataFrame, verdict: pd.Categorical, metrics: Sequence[str]) -> pd.Series:
    failed, missing = (pd.Series(verdict == name, rows.index) for name in ("failed", "missing"))
    if metrics:
        chosen = rows["metric"].isin(metrics) | is_metric(rows, RULED_ACCURACY)
    else:
        chosen = judged_by_default(rows, paired=~missing & (verdict != "added"))
    chosen |= is_metric(rows, SIZES) & (rows["value"] >= rows["baseline"] * SIZE_GROWTH)
    # A failure, or the loss of a whole case, counts whichever metric shows it.
    chosen |= failed & ~in_case(rows, chosen & failed)
    chosen |= missing & ~is_metric(rows, PART_TIMES) & ~in_case(rows, chosen)
    return chosen & (rows["old_present"] | rows["new_present"])


def _telling_note(rows: pd.DataFrame, failed: pd.Series) -> pd.Series:
    """The note of whichever side failed or was skipped, for all of a failed case's rows."""
    if len(rows["note"].cat.categories) < 2:
        return rows["note"]
    note = rows["note"].mask(rows["old_failed"] & ~rows["new_failed"], rows["old_note"])
    note = note.mask(rows["new_listed"] & ~rows["new_present"], rows["new_note"])
    failure = rows["new_note"].where(rows["new_failed"]).groupby(rows["case"]).transform("last")
    return note.mask(failed & ~rows["new_failed"] & failure.notna(), failure)
