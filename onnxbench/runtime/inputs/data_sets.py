"""Inputs and outputs on disk, as ONNX's test_data_set_N folders."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from natsort import natsorted
from onnx import numpy_helper

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.model.elements import as_strings, kind_of, to_array

Folder = str | os.PathLike[str]


class Saved:
    """Saved outputs that stand as the reference."""

    def __init__(self, folder: Folder) -> None:
        self.folder = Path(folder).expanduser()
        self.sets = natsorted(self.folder.glob("test_data_set_*/"), key=str) or [self.folder]

    def outputs(self, number: int, feeds: Any) -> dict[str, Any]:
        """The outputs of one set, which must have been made from these inputs."""
        if number >= len(self.sets) or not _holds(feeds, read_tensors(self.sets[number], "input")):
            raise OnnxBenchError(
                f"the outputs in {self.folder} were saved for other inputs, or other batches; "
                "give no inputs, or if the model's batch size is fixed, save them at that size"
            )
        return by_name(read_tensors(self.sets[number], "output"), "output")


def read_tensors(folder: Path, side: str) -> dict[str, Any] | tuple[Any, ...]:
    """A folder's input_N.pb or output_N.pb files: by name, or in order if they have none."""
    try:
        tensors = [onnx.load_tensor(f) for f in natsorted(folder.glob(f"{side}_*.pb"), key=str)]
        arrays = [numpy_helper.to_array(tensor, str(folder)) for tensor in tensors]
    except Exception as error:  # From protobuf or numpy.
        raise OnnxBenchError(f"{folder}: cannot read the {side}s: {error}") from error
    if not arrays:
        raise OnnxBenchError(f"{folder}: found no {side}s; expected files such as {side}_0.pb")
    named = {tensor.name: array for tensor, array in zip(tensors, arrays, strict=True)}
    return named if all(named) and len(named) == len(arrays) else tuple(arrays)


def by_name(arrays: Any, side: str = "input") -> dict[str, Any]:
    """Arrays that are in order get the names of their files."""
    is_named = isinstance(arrays, Mapping)
    return dict(arrays) if is_named else {f"{side}_{n}": array for n, array in enumerate(arrays)}


def check_unused(folder: Folder | None) -> None:
    """Saved outputs cannot be made again once the runtime has changed, so none are overwritten."""
    target = Path(folder or "").expanduser()
    if folder is not None and target.exists() and (target.is_file() or any(target.iterdir())):
        raise OnnxBenchError(f"{folder} is in use; delete it, or give save_outputs= a new folder")


@contextmanager
def saving(folder: Folder | None) -> Iterator[Callable[[Any, Any], None]]:
    """Give a function that saves a set. The folder appears once the block has ended well."""
    if folder is None:
        yield lambda feeds, outputs: None
        return
    check_unused(folder)
    target, numbers = Path(folder).expanduser().resolve(), itertools.count()

    def save(feeds: Any, outputs: Any) -> None:
        (place := draft / f"test_data_set_{next(numbers)}").mkdir(parents=True)
        for side, arrays in (("input", feeds), ("output", outputs)):
            for index, (name, value) in enumerate(by_name(arrays).items()):
                if side == "output" and not isinstance(value, np.ndarray):
                    raise OnnxBenchError(
                        f"cannot save {name!r}, only tensors; choose with outputs="
                    )
                label = name if isinstance(arrays, Mapping) else None
                tensor = numpy_helper.from_array(_plain(value), label)
                onnx.save_tensor(tensor, place / f"{side}_{index}.pb")

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as work:
        draft = Path(work, "sets")
        yield save
        if draft.exists():
            draft.replace(target)


def _plain(value: Any) -> Any:
    array = to_array(value)
    return as_strings(array) if kind_of(array.dtype) == "string" else array


def _holds(feeds: Any, saved: Any) -> bool:
    if isinstance(feeds, Mapping) and isinstance(saved, Mapping):
        pairs = [(feeds.get(name, ()), array) for name, array in saved.items()]
    else:
        pairs = list(zip(by_name(feeds).values(), by_name(saved).values(), strict=False))
    return all(np.array_equal(_plain(a), b, equal_nan=b.dtype.kind == "f") for a, b in pairs)
