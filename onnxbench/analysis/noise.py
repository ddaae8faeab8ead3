"""Whether a difference is more than noise, from whatever evidence the two sides have."""

from typing import NamedTuple

import numpy as np

from onnxbench.analysis.series import Estimates
from onnxbench.analysis.statistics import (
    CONFIDENCE,
    MIN_CASES_TO_SHARE_VARIANCE,
    discoveries,
    p_values,
    quantile,
    scatter,
    share_variance,
)
from onnxbench.schema import Array

MIN_CASES_FOR_SUITE_NOISE = 20
# Cases that moved more widely than this did not move by noise alone.
MAX_SUITE_NOISE = 0.10
# How much one process differs from the next, which its own iterations cannot show.
PROCESS_NOISE = 0.015
LARGE_CHANGE = 1.4
# Matches the remarks below, which hold for a whole suite and not for one case.
SUITE_REMARK = r"(?:^|; )(?:no repeats|one number a side|one process a side)[^;]*$"


class Noise(NamedTuple):
    """Per pair: the interval's half width in logs, and whether the difference is real."""

    margin: Array
    real: Array
    remark: Array  # positions in `remarks`
    remarks: list[str]


def weigh(old: Estimates, new: Estimates) -> Noise:
    """Judge one metric's pairs together. Both sides of each have a positive value."""
    difference = np.log(new.value / old.value)
    error, df = np.full(len(difference), np.nan), np.full(len(difference), np.inf)
    remark, remarks = np.zeros(len(difference), int), [""]

    repeated = np.flatnonzero(old.df + new.df > 0)
    variance, freedom = _from_repeats(old[repeated], new[repeated])
    enough = freedom >= 2  # one degree of freedom would excuse any change
    error[repeated[enough]], df[repeated[enough]] = np.sqrt(variance[enough]), freedom[enough]

    lone = np.flatnonzero(np.isnan(error))
    has_scatter = ~np.isnan(old.variance[lone]) | ~np.isnan(new.variance[lone])
    within = np.nan_to_num(old.variance[lone]) + np.nan_to_num(new.variance[lone])
    if len(lone) >= MIN_CASES_FOR_SUITE_NOISE:
        noise = scatter(difference[lone])
        if noise > MAX_SUITE_NOISE:
            noise = MAX_SUITE_NOISE
            remarks.append(f"no repeats, and the suite moved widely: noise taken as {noise:.0%}")
        else:
            df[lone] = 0.8 * len(lone)  # the efficiency of `scatter`
            remarks.append(f"no repeats: noise of {noise:.1%} estimated from {len(lone):,} cases")
        floor = np.where(has_scatter, 2 * PROCESS_NOISE**2, 0)
        error[lone], remark[lone] = np.sqrt(np.maximum(noise**2, within + floor)), 1
    else:
        remarks.append("one number a side: judged by the threshold alone")
        remarks.append(f"one process a side: taken to vary by {PROCESS_NOISE:.1%} from the next")
        error[lone] = np.where(has_scatter, np.sqrt(within + 2 * PROCESS_NOISE**2), np.nan)
        remark[lone] = 1 + has_scatter

    real = np.isnan(error)
    if (tested := ~real).any():
        p = p_values(difference[tested], error[tested], df[tested])
        # A few cases with a few samples have little power. There a large change needs only its
        # own interval, as a handful of tests raises few false alarms.
        large = np.abs(difference[tested]) > np.log(LARGE_CHANGE)
        few = len(p) < MIN_CASES_TO_SHARE_VARIANCE
        real[tested] = discoveries(p) | (few & large & (p <= 1 - CONFIDENCE))
    return Noise(error * quantile(df), real, remark, remarks)


def _from_repeats(old: Estimates, new: Estimates) -> tuple[Array, Array]:
    """The variance of each difference, and its df. A side without repeats borrows the other's."""
    sides = (old, new)
    weights = [np.where(side.df > 0, 1 / side.repeats, 0) for side in sides]
    total = weights[0] + weights[1]
    per_repeat = sum(np.where(side.df > 0, side.variance, 0) for side in sides) / total
    df = total**2 / sum(w**2 / side.df.clip(1) for w, side in zip(weights, sides, strict=True))
    per_repeat, df = share_variance(per_repeat, df)
    in_loop = sum(np.where(side.df > 0, 0, np.nan_to_num(side.variance)) for side in sides)
    return np.maximum(per_repeat * (1 / old.repeats + 1 / new.repeats), in_loop), df
