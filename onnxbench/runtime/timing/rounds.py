"""Interleaved rounds: whatever the machine does meanwhile, it does to every variant alike."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from time import perf_counter, sleep
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from onnxbench.collector import collector_paused
from onnxbench.readers.results import Results
from onnxbench.runtime.measurement import Measurement
from onnxbench.schema import Array

T = TypeVar("T")
# Idle thread pools spin for tens of milliseconds, on the cores that the next variant needs.
SPIN_DOWN = 0.1
MAX_CALLS = 20_000
# Ten rounds of ten calls are the fewest that have a 99th percentile.
TAIL_CALLS = 10
TAILS = {"time_p90": 90, "time_p99": 99}


def run_rounds(
    measurement: Measurement,
    variants: Iterable[str],
    turn: Callable[[str], AbstractContextManager[Callable[[str], T]]],
    rounds: int,
    progress: bool,
    title: str = "measuring",
) -> dict[tuple[str, str], list[T]]:
    """Give each variant a turn in each round, and collect a sample of each of its cases.

    Entering `turn(variant)` gets the variant ready, and gives a function that measures a case.
    A case that fails has no samples, and the rest go on.
    """
    labels = list(variants)
    # Rounds share a process, so they are not independent. Between these variants they are fair.
    for env in measurement.env.values():
        env["interleaved"] = True
    # The order rotates, so that no variant is always first.
    order = [labels[(n + k) % len(labels)] for n in range(rounds) for k in range(len(labels))]
    samples = defaultdict(list)
    # None leaves it to tqdm: a notebook gets a bar, and a stderr that is no terminal gets none.
    bar = tqdm(order, desc=title, leave=False, disable=None if progress else True)
    for label in filter(measurement.pending, bar):
        bar.set_postfix_str(label)
        with measurement.attempt(label), turn(label) as measure_case:
            for key in measurement.pending(label):
                with measurement.attempt(label, key):
                    samples[label, key].append(measure_case(key))
    return {case: found for case, found in samples.items() if case not in measurement.failures}


def let_threads_rest() -> None:
    """End the turn of a variant whose threads outlive it."""
    sleep(SPIN_DOWN)


def time_calls(call: Callable[[], object], seconds: float) -> Array:
    """Warm up, then time each of as many calls as fill about `seconds`."""
    with collector_paused():
        return _timed(call, _calibrated_count(call, seconds))


def add_latencies(results: Results, rounds: list[Array], items: int) -> None:
    """Each round's median and its items a second, and the tails of all calls together."""
    medians = np.array([np.median(times) for times in rounds])
    results.add("time", medians, independent=False)
    results.add("throughput", items / medians if items else None, independent=False)
    calls = np.concatenate(rounds)
    for metric, percent in TAILS.items():
        needed = 100 // (100 - percent)
        if calls.size >= needed:
            results.add(metric, float(np.percentile(calls, percent)))
        else:
            note = f"needs {needed} calls, and {calls.size} were timed; raise rounds or round_time"
            results.add(metric, math.nan, status="skipped", note=note)


def _calibrated_count(call: Callable[[], object], seconds: float) -> int:
    """Warm up for a third of the time, and judge by the last and largest batch of that."""
    deadline, count = perf_counter() + seconds / 3, 1
    while True:
        each = max(float(np.median(_timed(call, count))), 1e-9)
        if perf_counter() + each * count >= deadline or count >= MAX_CALLS // 4:
            break
        count *= 2
    # A slow model may overrun, up to a point, so that it too has tail latencies.
    least = min(TAIL_CALLS, math.ceil(TAIL_CALLS * seconds / each))
    return min(max(math.ceil(seconds / each), least), MAX_CALLS)


def _timed(call: Callable[[], object], count: int) -> Array:
    clock = perf_counter
    stamps = [clock()] * (count + 1)
    stamps[0] = clock()
    for index in range(1, count + 1):
        call()
        stamps[index] = clock()
    return np.diff(stamps)
