"""Stage 3: whether a difference is more than noise. docs/statistics.md has the method.

A suite is the cases of one metric in one run and variant. Its noise comes from the best evidence
that it has: a history of runs, several processes a side, or else its own differences.
"""

import numpy as np
import pandas as pd

from onnxbench.analysis import statistics
from onnxbench.analysis.baseline import slowdowns
from onnxbench.analysis.spikes import against_history
from onnxbench.analysis.statistics import LARGE, MIN_CASES, Test
from onnxbench.schema import categorical, cost_sign

SOURCES = ["", "history", "processes", "suite", "one_process", "nothing"]
# How much one process differs from the next, and its tails, where the results cannot show it.
# Empirical: the real machines in docs/performance.md have 2 to 3%.
PROCESS_NOISE, PROCESS_DOF = 0.025, 4
HUGE = np.log(3)  # beyond this, its own interval is enough to show a change
_TWO_WAYS = np.log(2.5)  # how far apart the ways are in which one program may run, as with a JIT
_SUITE_SLOWER = np.log(1.1)


def noise(
    pairs: pd.DataFrame, noisy: pd.Series, earlier: pd.DataFrame | None, looks: int
) -> pd.DataFrame:
    """A row per pair. The `noisy` ones have a positive number on both sides, and are not exact.

    `earlier` is the estimates of each baseline run, if they are enough to be a history.

    margin
        Half the width of the 95% interval of log(new / old).
    beyond_noise
        Whether the difference is real.
    much_slower
        Whether it looks like a slowdown that must not pass, real or not.
    noise_from
        One of `SOURCES`.
    """
    evidence = _evidence(pairs)
    margin, source = np.zeros(len(pairs)), np.zeros(len(pairs), int)
    real, much_slower = np.ones(len(pairs), bool), np.zeros(len(pairs), bool)
    has_processes = (pairs["old_processes"] > 1) & (pairs["new_processes"] > 1)
    suites = pairs.groupby(["run", "variant", "metric", has_processes.where(noisy)], observed=True)
    for at in map(np.asarray, suites.indices.values()):
        suite = evidence.take(at)
        if earlier is not None:
            cases = pairs.take(at)
            logs, groups = slowdowns(earlier, cases), cases["group"].cat.codes.to_numpy()
            test = against_history(suite["slowdown"].to_numpy(), logs, groups, looks)
            name = "history"
        elif has_processes.iloc[at[0]]:
            name, test = "processes", _between_processes(suite, looks)
        else:
            name, test = _one_process(suite, looks)
        margin[at], real[at], source[at] = test.margin, test.real, SOURCES.index(name)
        much_slower[at] = test.suspected > LARGE
    columns = {"margin": margin, "beyond_noise": real, "much_slower": much_slower}
    return pd.DataFrame({**columns, "noise_from": categorical(source, SOURCES)}, pairs.index)


def _evidence(pairs: pd.DataFrame) -> pd.DataFrame:
    """Per pair, the log `slowdown`, and the variance of one repeat, with its `dof`.

    A side without repeats borrows the other's. `inverse` turns it into the slowdown's variance.
    """

    def sides(name: str) -> np.ndarray:
        return np.array([pairs[f"old_{name}"], pairs[f"new_{name}"]], float)

    variance, dof, repeats, processes = map(sides, ["variance", "dof", "repeats", "processes"])
    ratio = (pairs["new_value"] / pairs["old_value"]).to_numpy()
    uneven = (sides("stalls") > 0) | (variance * repeats > 0.15**2)
    weights = np.where(dof > 0, 1 / repeats.clip(1), 0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        columns = {
            "slowdown": np.log(ratio) * cost_sign(pairs),
            "variance": np.where(dof > 0, variance, 0).sum(axis=0) / weights.sum(axis=0),
            "dof": weights.sum(axis=0) ** 2 / (weights**2 / dof.clip(1)).sum(axis=0),
            "inverse": (1 / repeats).sum(axis=0),
            "averaged": ~np.isnan(variance).all(axis=0),
            "processes": processes.max(axis=0),
            "spiked": (uneven & (processes > 1)).any(axis=0),
            "excess": (pairs["new_excess"] - pairs["old_excess"]).to_numpy(),
        }
    return pd.DataFrame(columns, copy=False)


def _shared_variance(suite: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each slowdown by the repeats alone, and its dof. Without repeats, 0."""
    variance, dof = suite["variance"].to_numpy(copy=True), suite["dof"].to_numpy(copy=True)
    known = ~np.isnan(variance)
    variance[known], dof[known] = statistics.share_variance(variance[known], dof[known])
    return np.where(known, variance * suite["inverse"].to_numpy(), 0), np.where(known, dof, np.inf)


def _between_processes(suite: pd.DataFrame, looks: int) -> Test:
    slowdown = suite["slowdown"].to_numpy()
    variance, dof = _shared_variance(suite)
    margin, real = _tested(slowdown, np.sqrt(variance), dof, looks, _TWO_WAYS)
    # A slow process that the baseline's estimate leaves out may be one way that the case runs.
    # It excuses so much that a doubling still looks large.
    return Test(margin, real, slowdown + suite["excess"].to_numpy().clip(-0.25, 0))


def _one_process(suite: pd.DataFrame, looks: int) -> tuple[str, Test]:
    """The scatter within a process says little of the next one. Only the suite can bear it out."""
    slowdown, averaged = suite["slowdown"].to_numpy(), suite["averaged"].to_numpy()
    within, dof = _shared_variance(suite)
    if len(suite) >= MIN_CASES:
        error, tails, scale = statistics.suite_noise(slowdown, within)
        # Several processes leave out their spikes, so those of a lone one have no mirror image.
        if 0 < suite["spiked"].mean() < 0.5:
            tails = 1.0
        dof = np.minimum(_widened(dof, within, error**2), tails)
        margin, real = _tested(slowdown, error * scale, dof, looks)
        return "suite", Test(margin, real, _suspected(slowdown, margin))
    unseen = np.where(suite["processes"] < 3, 2 * PROCESS_NOISE**2, statistics.MIN_NOISE**2)
    error = np.sqrt(within + unseen)
    dof = np.minimum(_widened(dof, within, error**2), PROCESS_DOF)
    margin, real = _tested(slowdown, error, dof, looks)
    test = Test(np.where(averaged, margin, np.nan), real | ~averaged, _suspected(slowdown, margin))
    return "one_process" if averaged.all() else "nothing", test


def _widened(dof: np.ndarray, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The dof of a variance of which only a part is uncertain (Satterthwaite)."""
    with np.errstate(divide="ignore"):
        return np.asarray(dof * (whole / part) ** 2)


def _tested(
    slowdown: np.ndarray, error: np.ndarray, dof: np.ndarray, looks: int, least: float = LARGE
) -> tuple[np.ndarray, np.ndarray]:
    """The margin of each change, and whether it is real.

    It is if it is a discovery among the suite's, or of a size that noise would hardly give any
    typical case of this suite.
    """
    margin = error * statistics.quantile(dof.clip(2))  # 1 would excuse any change
    found = statistics.discoveries(statistics.p_values(slowdown, error, dof), looks)
    rarely = statistics.FALSE_DISCOVERY_RATE / looks / len(slowdown)
    reach = np.median(error) * statistics.quantile(np.median(dof, keepdims=True), rarely)
    huge = reach.clip(least if len(slowdown) >= MIN_CASES else LARGE, HUGE)
    return margin, found | (np.abs(slowdown) > np.maximum(huge, margin))


def _suspected(slowdown: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """A small slowdown counts as large if it is far outside its interval, or the suite has it."""
    is_clear = slowdown > np.maximum(4 * margin, np.log(1.2))
    suite_slowdown = slowdown.mean() * (len(slowdown) >= MIN_CASES)
    is_common = np.minimum(slowdown, suite_slowdown) > _SUITE_SLOWER
    return np.where(is_clear | is_common, np.inf, slowdown)
