"""A data set as a stream of batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.inputs.cases import NO_INPUTS, Cases, InputSet, read_set
from onnxbench.runtime.inputs.data_sets import by_name
from onnxbench.runtime.measurement import check_counts
from onnxbench.runtime.model.elements import to_array
from onnxbench.schema import Array


def batches(
    cases: Cases, size: int | None, labels: Any, progress: bool, default: int = 32
) -> Iterator[tuple[InputSet, range, Array | None]]:
    """Each batch's inputs, its examples' positions, and their labels. Sets are read as needed."""
    is_one = isinstance(cases.sets, list) and len(cases.sets) == 1
    if size is not None:
        check_counts(batch_size=size)
    nested = {spec.name for spec in cases.first if spec.kind != "tensor"}
    truth = None if labels is None or isinstance(labels, str) else np.atleast_1d(to_array(labels))
    bar = {"desc": "evaluating", "leave": False, "unit": "batch"}
    done = 0
    for key, item in tqdm(cases.sets, disable=None if progress and not is_one else True, **bar):
        given = read_set(item)
        arrays = {n: to_array(value) for n, value in by_name(given).items() if n not in nested}
        if isinstance(labels, str) and labels not in arrays:
            raise OnnxBenchError(f"labels: {key!r} has no {labels!r}, only {list(arrays)}")
        own = arrays.pop(labels) if isinstance(labels, str) else truth
        count = next((len(array) for array in arrays.values() if array.ndim), 1)
        own = own if truth is None else truth[done : done + count]
        if own is not None and len(own := np.atleast_1d(own)) != count:
            raise OnnxBenchError(f"labels: {key!r} has {count} examples, but {len(own)} labels")
        step = size or _batch_size(cases, arrays, default if is_one and not cases.replayed else 0)
        starts = range(0, count, step or count or 1)
        for start in tqdm(starts, disable=None if progress and is_one else True, **bar):
            part = slice(start, start + starts.step)
            feeds = {n: a[part] if a.shape[:1] == (count,) else a for n, a in arrays.items()}
            rest = {name: value for name, value in by_name(given).items() if name in nested}
            batch = feeds | rest if isinstance(given, Mapping) else tuple(feeds.values())
            positions = range(done, done + count)[part]
            yield cases.completed(key, batch), positions, own if own is None else own[part]
        done += count
    if not done:
        raise OnnxBenchError(NO_INPUTS)
    if truth is not None and len(truth) != done:
        raise OnnxBenchError(f"labels: there are {done} examples, but {len(truth)} labels")


def _batch_size(cases: Cases, arrays: dict[str, Array], default: int) -> int:
    """A model's fixed size, or the default; or 0 if the first axis may not count examples."""
    shape = (cases.first[0].shape if cases.first else None) or (None,)
    sizes = {len(array) for array in arrays.values() if array.ndim}
    has_rows = any(array.ndim > 1 or array.dtype.kind in "OSUT" for array in arrays.values())
    first_axes = [spec.shape[0] for spec in cases.first_inputs if spec.shape]
    if fixed := [size for size in first_axes if isinstance(size, int)]:
        return fixed[0]
    return default if has_rows and len(sizes) == 1 and "batch" not in str(shape[1:]).lower() else 0
