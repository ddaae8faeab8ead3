"""Measure the speed and discrepancy of variants of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.accuracy.outputs import Outputs, Rules, compare_outputs
from onnxbench.runtime.inputs.cases import ONLY_CASE, Cases, Inputs, Shapes
from onnxbench.runtime.inputs.data_sets import Folder, by_name, check_unused
from onnxbench.runtime.measurement import Measurement, check_counts, check_seconds, labelled
from onnxbench.runtime.model.model import Providers, is_onnx, settings_of
from onnxbench.runtime.timing.profile import add_profiles
from onnxbench.runtime.timing.rounds import add_latencies, let_threads_rest, run_rounds, time_calls
from onnxbench.runtime.timing.trial import Trial, try_loading, try_running
from onnxbench.runtime.variants import ModelLike, OnnxVariant, Variant, prepare, with_shared
from onnxbench.runtime.worker import Worker
from onnxbench.schema import Array, tidy


def measure(
    models: Mapping[str, ModelLike] | ModelLike,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    *,
    threads: int | Sequence[int] | None = None,
    providers: Providers = None,
    session_options: Mapping[str, Any] | None = None,
    custom_ops: str | Path | None = None,
    rounds: int = 10,
    round_time: float = 0.1,
    outputs: Outputs = None,
    save_outputs: Folder | None = None,
    include_padding: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    seed: int = 0,
    profile: bool = False,
    isolate: bool = True,
    run: str | None = None,
    name: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Time variants of a model in interleaved rounds, and compare their outputs with the first's.

    >>> df = measure({"fp32": "model.onnx", "int8": "int8.onnx"}, shapes={"batch_size": [1, 8]})
    >>> compare(df, by="variant")

    Parameters
    ----------
    models
        `{label: model}`. A model is a path, a `Model`, a PyTorch module, or a callable with one
        argument for each input. The first is the reference.
    inputs
        One set: `{input: array}`, an array, or a tuple of arrays. Several: a list or a dict of
        sets. A set may also be an .npz file or a test_data_set_* folder. Masks, position ids and
        empty KV caches may be left out. By default, inputs are generated from `seed`.
    shapes
        For generated inputs: sizes of named dimensions, `{"batch_size": [1, 8]}`, or shapes of
        inputs, `{"x": (1, 3, 224, 224)}`. Each combination is a case.
    threads, providers, session_options, custom_ops
        As for `Model`, for each variant that does not set its own. A list of `threads` makes a
        case of each count.
    rounds, round_time
        The number of samples, and about how many seconds of calls go into each.
    outputs, save_outputs, include_padding
        Which outputs to compare, where to save the reference's, and whether padded positions
        count, as for `evaluate`.
    atol, rtol
        The tolerances of `discrepancy`.
    profile
        Whether to add `op_time` and `node_time` for the ONNX variants, from runs that are not
        timed, and `profile_coverage`: the operators' sum over `time`.
    isolate
        Whether each ONNX variant first runs in a fresh process. That gives `peak_memory`, and
        makes a native crash a `failed` row. It takes about a second.
    run, name
        The `run` and `group` columns; by default the time, and the first model file's name.

    Returns
    -------
    The tidy frame: `time` (each round's median), `throughput` (items a second), `time_p90`,
    `time_p99`, `load_time`, `model_size`, `peak_memory`, and the figures of `discrepancy` for the
    worst output, and as `metric:output` for each of several. A variant that cannot load or run
    has `failed` rows.
    """
    check_counts(rounds=rounds)
    rules = Rules(outputs, atol, rtol, include_padding)
    check_unused(save_outputs)
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
    check_seconds(round_time=round_time)
    given = with_shared(labelled(models), session_options=session_options, custom_ops=custom_ops)
    frames: list[pd.DataFrame] = []
    counts = _thread_counts(threads, given)
    with closing(Worker(Trial, fresh=True)) as worker:
        for label, model in given.items():
            if isolate and is_onnx(model):
                given[label] = try_loading(worker, model, providers)
        for count, suffix in counts.items():
            variants, cases, found = prepare(
                given, inputs, shapes, seed, providers, count, run, name
            )
            run = found.label
            for (_, key), results in found.results.items() if suffix else ():
                results.cases = [suffix if key == ONLY_CASE else f"{key},{suffix}"]
            graphs = {label: v for label, v in variants.items() if isinstance(v, OnnxVariant)}
            if isolate:
                try_running(worker, found, graphs, cases)
            times = _add_times(found, variants, cases, rounds, round_time, progress)
            compare_outputs(found, variants, cases, rules, None if frames else save_outputs)
            if profile:
                add_profiles(found, graphs, cases, times, rounds, progress)
            frames.append(found.frame("time"))
    return tidy(pd.concat(frames))


def _thread_counts(threads: Any, models: dict[str, Any]) -> dict[int | None, str]:
    """Each count, and what it adds to the keys."""
    if not isinstance(threads, Iterable):
        check_counts(threads=threads)
        return {threads: ""}
    counts = list(threads)
    for count in counts or [counts]:
        check_counts(**{"each of threads": count})
    for label, model in models.items():
        if is_onnx(model) and settings_of(model).threads:
            raise OnnxBenchError(f"model {label!r} sets its own threads, so give no list of them")
    return {int(count): f"threads={count}" for count in counts}


def _add_times(
    measurement: Measurement,
    variants: dict[str, Variant],
    cases: Cases,
    rounds: int,
    round_time: float,
    progress: bool,
) -> dict[tuple[str, str], float]:
    """Time the rounds, and give the median of each (variant, case)."""
    load_times: dict[str, list[float]] = {label: [] for label in variants}

    @contextmanager
    def turn(label: str) -> Iterator[Callable[[str], Array]]:
        variant = variants[label]
        with variant.opened(cases):
            yield lambda key: time_calls(variant.call_on(cases.feeds[key]), round_time)
            if isinstance(variant, OnnxVariant):
                load_times[label].append(variant.model.load_time)
            else:
                let_threads_rest()

    samples = run_rounds(measurement, variants, turn, rounds, progress)
    for (label, key), times in samples.items():
        results = measurement.results[label, key]
        add_latencies(results, times, _batch_size(cases, key))
        results.add("load_time", load_times[label] or None, independent=False)
        results.add("model_size", variants[label].size)
    return {case: float(np.median([*map(np.median, times)])) for case, times in samples.items()}


def _batch_size(cases: Cases, key: str) -> int:
    """The dimension that is named for the batch; or else the first of the first input's axes."""
    shapes: dict[str, Any] = {}
    for name, value in by_name(cases.feeds[key]).items():
        with suppress(ValueError):  # A sequence of tensors that differ in shape has none.
            shapes[name] = np.shape(value)
    for spec in cases.first:
        for dimension, size in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False):
            if "batch" in str(dimension).lower():
                return int(size)
    first: Any = next(iter(shapes.values()), ())
    return int(first[0]) if len(first) > 1 else 1
