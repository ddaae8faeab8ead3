"""The cases of a measurement: the same inputs for every variant, under stable keys."""

import hashlib
import itertools
import os
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.inputs.data_sets import Saved, by_name, read_tensors
from onnxbench.runtime.inputs.synthesis import (
    DERIVED,
    Signature,
    make_inputs,
    resolve_sizes,
    role,
    table_rows,
)
from onnxbench.runtime.model.elements import to_array
from onnxbench.runtime.model.signature import Spec, named_sizes
from onnxbench.schema import Array

# Inputs by name, or in the model's order.
InputSet = Mapping[str, Any] | tuple[Any, ...]
Inputs = InputSet | Iterable[Any] | Array | str | os.PathLike[str]
PATH = (str, os.PathLike)
ONLY_CASE = "model"
NO_INPUTS = "inputs gave nothing; a generator can be read only once, so make it again"
Size = int | tuple[int, ...]
Shapes = Mapping[str, Size | Sequence[Size]]


class Cases:
    """Inputs that serve all these models: the user's own, or generated ones.

    `sets` has each case's key and inputs, not yet read, and `env` says where they came from.
    """

    def __init__(
        self,
        signatures: Sequence[Signature],
        inputs: Any,
        shapes: Shapes | None,
        seed: int,
        saved: Saved | None = None,
    ) -> None:
        if inputs is not None and shapes:
            raise OnnxBenchError("give inputs= or shapes=, not both: shapes are for generated ones")
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise OnnxBenchError(f"seed must be a whole number of at least 0, got {seed!r}")
        self.seed, self.saved = seed, saved
        self.first = list(signatures[0].inputs.values()) if signatures else []
        self.first_inputs = [next(iter(one.inputs.values())) for one in signatures if one.inputs]
        self.joint = Signature({}, {}, [])
        for specs, sizes, sources in signatures:
            covered = {*self.joint.inputs, *_renamed(list(specs.values()), self.first)}
            self.joint = Signature(
                self.joint.inputs | {name: specs[name] for name in specs if name not in covered},
                sizes | self.joint.sizes,
                self.joint.sources + sources,
            )
        self.env = {"inputs": "given"}
        self.replayed = bool(saved and inputs is None and not shapes)
        if saved and self.replayed:
            inputs = saved.sets
        self.sets: Iterable[tuple[str, Any]]
        if inputs is None:
            choices = _combinations(shapes or {}, self.joint.inputs, check=bool(signatures))
            self.sets = self._generated(choices).items()
        else:
            self.sets = _keyed_sets(inputs, self.joint.inputs)

    @cached_property
    def feeds(self) -> dict[str, InputSet]:
        """The inputs of all cases at once."""
        if not (feeds := {key: self.completed(key, read_set(item)) for key, item in self.sets}):
            raise OnnxBenchError(NO_INPUTS)
        return feeds

    def for_model(self, feeds: InputSet, specs: Sequence[Spec]) -> dict[str, Any]:
        """A case's inputs under one model's own names."""
        assert isinstance(feeds, Mapping)  # Inputs go without names only when no model has any.
        renamed = _renamed(specs, self.first)
        names = {spec.name: renamed.get(spec.name, spec.name) for spec in specs}
        return {own: feeds[name] for own, name in names.items() if name in feeds}

    def _generated(self, choices: dict[str, dict[str, Size]]) -> dict[str, InputSet]:
        specs = self.joint.inputs
        required = [name for name, spec in specs.items() if not spec.optional]
        rows = ChainMap(*map(table_rows, self.joint.sources))
        feeds: dict[str, InputSet] = {}
        defaults = []
        for key, choice in choices.items():
            whole = {name: size for name, size in choice.items() if isinstance(size, tuple)}
            asked = {name: size for name, size in choice.items() if isinstance(size, int)}
            implied = named_sizes((specs[name], whole[name]) for name in whole if name in specs)
            for name in implied.keys() & asked.keys():
                if implied[name] != asked[name]:
                    raise OnnxBenchError(
                        f"shapes: {name} is {asked[name]}, but a shape says {implied[name]}"
                    )
            sizes = resolve_sizes(self.joint, implied | asked)
            feeds[key] = make_inputs(self.joint, required, sizes, whole, self.seed, rows)
            defaults.append(set(sizes.items()) - set((implied | asked).items()))
        fixed = dict(set.intersection(*defaults))
        self.env = {"inputs": f"generated, seed {self.seed}", "default_sizes": _key(fixed)}
        return feeds

    def completed(self, key: str, given: InputSet) -> InputSet:
        """The user's inputs in the models' order, with masks, positions and caches filled in."""
        specs, order = self.joint.inputs, [spec.name for spec in self.first]
        if not specs:
            return given
        if isinstance(given, tuple):
            if len(given) > len(order):
                raise OnnxBenchError(f"{key!r}: expected inputs {order}, got {len(given)} arrays")
            given = dict(zip(order, given, strict=False))
        derived = [n for n, spec in specs.items() if role(spec) in DERIVED and not spec.optional]
        required = [name for name in order if name not in derived and not specs[name].optional]
        if given.keys() - specs.keys() or set(required) - given.keys():
            raise OnnxBenchError(f"inputs of {key!r}: expected {list(specs)}, got {list(given)}")
        if lacking := [name for name in derived if name not in given]:
            shapes = {n: to_array(given[n]).shape for n in given if specs[n].kind == "tensor"}
            sizes = resolve_sizes(self.joint, named_sizes((specs[n], shapes[n]) for n in shapes))
            given = {**given, **make_inputs(self.joint, lacking, sizes, shapes, self.seed)}
        return {name: given[name] for name in specs if name in given}


def fingerprint(feeds: InputSet, before: Mapping[str, str] = {}) -> dict[str, str]:
    """The fields of `env` that tell two inputs apart. `before` has those of earlier batches."""
    digest, shapes = hashlib.sha256(before.get("inputs_hash", "").encode()), {}
    for name, value in sorted(by_name(feeds).items()):
        try:
            array = to_array(value)
        except OnnxBenchError:  # A sequence of tensors that differ in shape.
            array = np.concatenate([np.ravel(tensor) for tensor in value])
        shapes[name] = array.shape
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        is_objects = array.dtype.kind in "OT"  # Their bytes would be addresses.
        digest.update(repr(array.tolist()).encode() if is_objects else array.tobytes())
    return {"inputs_shapes": _key(shapes), **before, "inputs_hash": digest.hexdigest()[:16]}


def _renamed(specs: Sequence[Spec], first: Sequence[Spec]) -> dict[str, str]:
    """Pair, in order, the inputs that a model and the first model have under different names."""
    shared = {spec.name for spec in specs} & {spec.name for spec in first}
    # One export may take position ids and another token types; those are not the same input.
    by_role = shared or len(specs) != len(first)
    own, theirs = (
        [s.name for s in side if s.name not in shared and not (by_role and role(s) in DERIVED)]
        for side in (specs, first)
    )
    return dict(zip(own, theirs, strict=True)) if len(own) == len(theirs) else {}


def _combinations(shapes: Any, specs: dict[str, Spec], check: bool) -> dict[str, dict[str, Size]]:
    if not isinstance(shapes, Mapping):
        raise OnnxBenchError(f"shapes must be a dict such as {{'batch_size': [1, 8]}}: {shapes!r}")
    dimensions = {d for spec in specs.values() for d in spec.shape or () if isinstance(d, str)}
    choices = {}
    for name, value in shapes.items():
        if check and name not in dimensions and name not in specs:
            raise OnnxBenchError(
                f"shapes: {name!r} is neither a named dimension, {sorted(dimensions)}, "
                f"nor an input, {list(specs)}"
            )
        choices[name] = _choices(name, value, name not in dimensions if check else None)
    combinations = (
        dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())
    )
    return {_key(choice) or ONLY_CASE: choice for choice in combinations}


def _choices(name: str, value: Any, is_input: bool | None) -> list[Size]:
    """The sizes of a dimension, or the shapes of an input. None: no model loaded to tell."""

    def size(item: Any) -> int:
        if not isinstance(item, Integral) or int(item) < 0:
            raise OnnxBenchError(f"shapes: {name!r} needs whole sizes of at least 0, got {value!r}")
        return int(item)

    items = list(value) if hasattr(value, "__iter__") else [value]
    if items and all(isinstance(item, list | tuple) for item in items) and is_input is not False:
        return [tuple(map(size, item)) for item in items]
    return [tuple(map(size, items))] if is_input else [size(item) for item in items or [None]]


def _key(choice: Mapping[str, Size]) -> str:
    """Sorted, so that the order in which the shapes were written does not change a key."""
    return ",".join(
        f"{name}={'x'.join(map(str, size)) if isinstance(size, tuple) else size}"
        for name, size in sorted(choice.items())
    )


def _keyed_sets(inputs: Any, input_names: Collection[str]) -> Iterable[tuple[str, Any]]:
    if isinstance(inputs, PATH):
        within = [*Path(inputs).glob("test_data_set_*/"), *Path(inputs).glob("*.np[yz]")]
        inputs = natsorted(within, key=str) or [inputs]
    if isinstance(inputs, list):
        keys = [Path(x).stem if isinstance(x, PATH) else f"set_{n}" for n, x in enumerate(inputs)]
        return _keyed(keys, inputs)
    # A dict or a str can also be the value of one input, which the input's name then shows.
    if (
        isinstance(inputs, Mapping)
        and inputs
        and not any(name in input_names for name in inputs)
        and all(isinstance(item, (Mapping, tuple, *PATH)) for item in inputs.values())
    ):
        return _keyed(list(map(str, inputs)), inputs.values())
    is_one = isinstance(inputs, Mapping | tuple) or hasattr(inputs, "__array__")
    if is_one or not isinstance(inputs, Iterable):
        return [(ONLY_CASE, inputs)]
    # PyTorch's DataLoader gives a batch's tensors as a list.
    return ((f"set_{n}", tuple(x) if isinstance(x, list) else x) for n, x in enumerate(inputs))


def _keyed(keys: list[str], items: Collection[Any]) -> list[tuple[str, Any]]:
    if not keys or len(set(keys)) < len(keys):
        raise OnnxBenchError(
            f"expected one or more input sets with distinct names, got {keys}; "
            "name them, as in inputs={'short': ..., 'long': ...}"
        )
    return list(zip(keys, items, strict=True))


def read_set(item: Any) -> InputSet:
    """One set of inputs, from its arrays or its path."""
    if isinstance(item, PATH):
        return _read_path(Path(item))
    return item if isinstance(item, Mapping | tuple) else (item,)


def _read_path(path: Path) -> InputSet:
    if any(path.glob("input_*.pb")):
        return read_tensors(path, "input")
    if not path.exists():
        raise OnnxBenchError(f"{path}: no such file or folder; check the path of the inputs")
    if not path.is_file():
        raise OnnxBenchError(
            f"{path}: found no inputs; expected an .npz or .npy file, a folder of input_*.pb "
            "files, or a folder of those files or of test_data_set_* folders"
        )
    try:
        return _read_numpy(path)
    except Exception as error:  # From numpy or zipfile.
        # numpy's advice would be to allow pickles.
        pickled = "it is not plain arrays, and pickles are never loaded"
        cause = pickled if "pickle" in str(error) else error
        raise OnnxBenchError(f"{path}: cannot read the inputs: {cause}") from error


def _read_numpy(path: Path) -> InputSet:
    content = np.load(path, allow_pickle=False)
    if isinstance(content, np.ndarray):
        return (content,)
    with content:
        arrays = dict(content)
    unnamed = list(arrays) == [f"arr_{index}" for index in range(len(arrays))]
    return tuple(arrays.values()) if unnamed else arrays
