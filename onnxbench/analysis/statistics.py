"""Estimates and tests on log values, for all cases at once. docs/statistics.md has the method."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from onnxbench.schema import Array

FALSE_DISCOVERY_RATE = 0.025
CONFIDENCE = 0.95
MIN_CASES = 10  # for the cases of a suite to tell anything about each other's noise
LARGE = np.log(1.499)  # a slowdown from 1.5x on is never a pass
MAX_NOISE = 0.25  # cases that moved more widely did not move by noise alone
MIN_NOISE = 1e-4  # keeps numbers that never move from having no error at all
_MAX_PRIOR_DOF = 200.0
_NORMAL_DOF = 1000  # from here on Student's t is the normal distribution, which is far quicker
_STALL, _STALL_RATE = np.log(1.25), 0.05


class Test(NamedTuple):
    """What a model of the noise says of each case's log slowdown."""

    margin: Array  # half the width of its 95% interval
    real: Array  # whether it is beyond the noise
    suspected: Array  # how much of it is left once what is known to be noise is taken out


def typical_values(
    values: Array, series: Array, sign: Array, exact: Array, suite: Array
) -> pd.DataFrame:
    """A row per series: its typical `value`, with `variance`, `dof`, `repeats` and `samples`.

    `stalls` were left out, and `excess` is the log of how much worse the mean with them is.

    `series` numbers each value's series from 0. The other arrays have an entry per series: `sign`
    is 1 where larger is `worst`, and an `exact` series has no noise, so it keeps its median.
    Series with equally many samples make one table, which spares a loop over thousands of cases.
    """
    values = values[np.argsort(series, kind="stable")]
    samples = np.bincount(series, minlength=len(sign))
    starts = samples.cumsum() - samples
    value, worst, variance = np.full((3, len(sign)), np.nan)
    repeats = samples.astype(float)
    dof, excess = np.zeros((2, len(sign)))
    for n in np.unique(samples[samples > 0]).tolist():
        mine = np.flatnonzero(samples == n)
        table = values[starts[mine, None] + np.arange(n)]
        table = np.sort(table * sign[mine, None]) * sign[mine, None]
        value[mine], worst[mine] = (table[:, n // 2] + table[:, (n - 1) // 2]) / 2, table[:, -1]
        if n == 1:
            continue
        # A coarse clock gives zeros, which have no logarithm: such a series keeps its median.
        noisy = ~exact[mine] & ((table > 0) & np.isfinite(table)).all(axis=1)
        mine = mine[noisy]
        logs = np.log(table[noisy] / value[mine, None]) * sign[mine, None]
        sound = n - stalls(logs, suite[mine])
        for kept in np.unique(sound).tolist():
            these = mine[sound == kept]
            mean, variance[these], dof[these] = trimmed_means(logs[sound == kept, :kept])
            value[these] *= np.exp(mean * sign[these])
            excess[these] = np.log(np.exp(logs[sound == kept]).mean(axis=1)) - mean
            repeats[these] = kept
    columns = {"value": value, "worst": worst, "variance": variance, "dof": dof}
    counts = {"repeats": repeats, "samples": samples, "stalls": samples - repeats, "excess": excess}
    return pd.DataFrame({**columns, **counts}, copy=False)


def stalls(logs: Array, suite: Array) -> Array:
    """How many of each sorted row's last samples are far above its median, which is 0.

    Interference only ever slows a case down, so a sample that is far faster is never left out.
    A few samples say little of their own scatter: that of the others in `suite` counts too.
    """
    deviation = 1.4826 * np.median(np.abs(logs), axis=1)
    for one in np.unique(suite):
        mine = suite == one
        usual = np.quantile(deviation[mine], 0.5, method="lower")
        deviation[mine] = deviation[mine].clip(usual)
    slow = (logs > np.maximum(_STALL, 4 * deviation)[:, None]).sum(axis=1)
    # More than a third, or more than one stall in 20 samples explains (the binomial's 99% bound),
    # are not accidents, but how the case now behaves.
    n = logs.shape[1]
    most = min(n // 3, np.ceil(special.bdtrik(0.99, n, _STALL_RATE)))
    return np.where(slow <= most, slow, 0)


def trimmed_means(logs: Array) -> tuple[Array, Array, int]:
    """For sorted rows of equal length: the 10% trimmed mean, its variance (Yuen), and its dof."""
    n = logs.shape[1]
    cut = n // 10
    kept = n - 2 * cut
    winsorized = logs.clip(logs[:, [cut]], logs[:, [n - 1 - cut]])
    variance = winsorized.var(axis=1) * n / (kept * (kept - 1))
    return logs[:, cut : n - cut].mean(axis=1), variance, kept - 1


def share_variance(variance: Array, dof: Array) -> tuple[Array, Array]:
    """Shrink each case's variance towards the suite's, as far as the cases are alike.

    Empirical Bayes, with the prior fitted by the moments of the log variances (Smyth, 2004).
    """
    usable = variance > 1e-18
    if usable.sum() < MIN_CASES:
        return variance, dof
    halves, which = np.unique(dof[usable] / 2, return_inverse=True)
    logs = np.log(variance[usable]) - (special.digamma(halves) - np.log(halves))[which]
    excess = logs.var(ddof=1) - special.polygamma(1, halves)[which].mean()
    # Invert the trigamma function on a grid; with no excess, the cases all have one variance.
    grid = np.geomspace(min(_MAX_PRIOR_DOF, dof[usable].sum() / 4), 0.1, 64)
    prior_dof = np.exp(np.interp(excess, special.polygamma(1, grid / 2), np.log(grid)))
    prior = np.exp(logs.mean() + special.digamma(prior_dof / 2) - np.log(prior_dof / 2))
    # A case far noisier than the prior allows is not like the others, and keeps its own variance.
    distinct, which = np.unique(dof, return_inverse=True)
    alike = variance <= prior * special.fdtri(distinct, prior_dof, 0.999)[which]
    shrunk = (prior_dof * prior + dof * variance) / (prior_dof + dof)
    return np.where(alike, shrunk, variance), np.where(alike, dof + prior_dof, dof)


def scatter(values: Array) -> float:
    """The standard deviation of the bulk of the values, whatever a minority of them does."""
    centre = np.median(values)
    deviation = 1.4826 * np.median(np.abs(values - centre))
    for _ in range(2):
        bulk = values[np.abs(values - centre) <= 3 * deviation]
        if len(bulk) < 2:
            break
        centre, deviation = bulk.mean(), bulk.std(ddof=1) / 0.9866  # a normal cut at 3 sigma
    return float(deviation)


def suite_noise(differences: Array, within: Array) -> tuple[Array, float, float]:
    """Standard errors that the differences bear out, and the dof and scale of their z-scores.

    This is an empirical null (Efron, 2004). Whatever scatter the variances `within` do not explain
    is added to them. Noise is alike in both directions, and real changes need not be, so the
    direction with the lighter tail shows the noise.
    """
    centred = differences - np.median(differences)
    unexplained = scatter(centred) ** 2 - np.median(within)
    error = np.sqrt(within + np.clip(unexplained, MIN_NOISE**2, MAX_NOISE**2))
    scores = centred / error
    if np.median(np.abs(scores)) < 0.1:  # most cases did not move at all
        return error, np.inf, 1.0
    sides = (scores[scores > 0], -scores[scores < 0])
    return error, *max(heaviest_tails(side, may_hold_changes=True) for side in sides)


def heaviest_tails(sizes: Array, may_hold_changes: bool) -> tuple[float, float]:
    """The Student's t with the heaviest tails that these absolute z-scores allow: dof and scale.

    It is the lower confidence bound of the profile likelihood, on a grid. If the scores may hold
    real changes, a share of them beyond 6 is put down to those (a contamination model).
    """
    counts, edges = np.histogram(np.log(sizes).clip(-3, 5), 64, (-3, 5))
    middles = np.exp((edges[1:] + edges[:-1]) / 2)
    dofs, scales, density = _t_densities(tuple(middles))
    far = (middles > 6) / middles / (5 - np.log(6))
    shares = (0, 0.01, 0.03, 0.1, 0.3) if may_hold_changes else (0,)
    seen = counts > 0
    fits = [np.log((1 - s) * density[..., seen] + s * far[seen]) @ counts[seen] for s in shares]
    likelihood = np.max(fits, axis=0)
    # The bound is at 99% for 100 scores, and looser for fewer, or they could never show calm.
    slack = min(3.0, len(sizes) / 15)
    at = np.argmax(likelihood.max(axis=1) >= likelihood.max() - slack)
    return float(dofs[at]), float(scales[likelihood[at].argmax()])


@cache
def _t_densities(sizes: tuple[float, ...]) -> tuple[Array, Array, Array]:
    dofs, scales = np.geomspace(1, 200, 24), np.geomspace(0.25, 1.5, 40)
    dof, scale = dofs[:, None, None], scales[:, None]
    peak = 2 / (np.sqrt(dof) * special.beta(0.5, dof / 2) * scale)
    return dofs, scales, peak * (1 + (sizes / scale) ** 2 / dof) ** -(dof / 2 + 0.5) + 1e-300


def main_components(table: Array, count: int) -> Array:
    """The first principal axes of the rows, as columns, by subspace iteration: in linear time."""
    axes = np.random.default_rng(0).normal(size=(table.shape[1], count))
    for _ in range(10):
        axes = np.linalg.qr(table.T @ (table @ axes))[0]
    return axes


def robust_scores(patterns: Array, rows: Array) -> Array:
    """Each row's regression on the columns of `patterns`, reweighted against outliers (Cauchy)."""
    count = patterns.shape[1]
    products = (patterns[:, :, None] * patterns[:, None]).reshape(len(patterns), -1)
    weights = np.ones_like(rows)
    for _ in range(5):
        gram = (weights @ products).reshape(-1, count, count) + 1e-9 * np.eye(count)
        scores = np.linalg.solve(gram, ((weights * rows) @ patterns)[..., None])[..., 0]
        misfit = (rows - scores @ patterns.T) ** 2
        weights = 1 / (1 + misfit / (9 * np.median(misfit, axis=1, keepdims=True) + 1e-18))
    return scores


def p_values(difference: Array, error: Array, dof: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        t = -np.abs(np.where(difference == 0, 0, difference / error))
    p, dof = special.ndtr(t), np.broadcast_to(dof, t.shape)
    few = dof < _NORMAL_DOF
    p[few] = special.stdtr(dof[few], t[few])
    return np.asarray(2 * p)


def quantile(dof: Array, tail: float = (1 - CONFIDENCE) / 2) -> Array:
    """How many standard errors leave `tail` in one tail."""
    t = np.full(len(dof), -special.ndtri(tail))
    few = dof < _NORMAL_DOF
    distinct, which = np.unique(dof[few].round(1), return_inverse=True)
    t[few] = -special.stdtrit(distinct, tail)[which]
    return t


def discoveries(p: Array, looks: int = 1) -> Array:
    """Benjamini-Hochberg, with Storey's estimate of the share of cases that did not change.

    The rate is divided among the `looks` that are taken at growing data (Bonferroni).
    """
    unchanged = min(1.0, (1 + (p > 0.5).sum()) / (0.5 * len(p)))
    # However many cases changed, none counts whose own interval includes no change.
    ranked = np.sort(p[p <= 1 - CONFIDENCE])
    bound = FALSE_DISCOVERY_RATE / looks / unchanged * np.arange(1, len(ranked) + 1) / len(p)
    passing = ranked[ranked <= bound]
    return p <= (passing[-1] if len(passing) else -1)
