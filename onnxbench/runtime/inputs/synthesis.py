"""Seeded, valid inputs made from a model's signature."""

import json
import math
import re
import zlib
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.model.elements import kind_of, whole_range
from onnxbench.runtime.model.model import Model
from onnxbench.runtime.model.outline import read_graph
from onnxbench.runtime.model.signature import Spec
from onnxbench.schema import Array

# The first pattern that an input's name matches gives its role.
ROLES = {
    "switch": r"^use_(cache|past)",
    "cache": r"^past([._\d]|$)(?!.*length)|(^|[._])(key|value|kv|k|v)_cache([._\d]|$)",
    "mask": r"masks?([._\d]|$)",
    "positions": r"position_ids|cache_position",
    "zeros": r"token_type|segment_ids",
    "lengths": r"^(?!.*(past|max|min|total))(.*_)?(lengths|lens)$|^(seq(uence)?_)?len(gth)?$",
    "tokens": r"ids?$|tokens?$",
}
# These follow from the other inputs, so they can be filled in beside a user's arrays.
DERIVED = ("switch", "cache", "mask", "positions", "zeros", "lengths")
DEFAULT_SIZES = {"batch": 1, "channel": 3, "height|width": 224}
DEFAULT_SIZE = 16
DEFAULT_VOCABULARY = 100
# Operators that hand indices on to a Gather with their values unchanged.
CARRIERS = ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")
LOOKUPS = ("Gather", "GatherBlockQuantized")


class Signature(NamedTuple):
    """What is kept of a model in order to make its inputs, once its session is closed."""

    inputs: dict[str, Spec]
    sizes: dict[str, int]  # Of dimensions that a config beside the model sets.
    sources: list[Path | bytes]


def read_signature(model: Model) -> Signature:
    sizes = {}
    # ONNX Runtime GenAI leaves the cache's head size open in the graph.
    files = model.outline.files
    config = files[0].with_name("genai_config.json") if files else None
    if config and config.is_file():
        decoder = json.loads(config.read_bytes()).get("model", {}).get("decoder", {})
        sizes = {"kv_cache_dim": decoder["head_size"]} if "head_size" in decoder else {}
    inputs = {spec.name: spec for spec in model.inputs}
    return Signature(inputs, sizes, [model.settings.source])


def role(spec: Spec) -> str:
    name = spec.name.lower()
    found = next((role for role, pattern in ROLES.items() if re.search(pattern, name)), "data")
    # The `past_values` of a forecaster are data.
    if found == "cache" and not (re.search("key|cache", name) or len(spec.shape or ()) >= 4):
        return "data"
    is_counts = spec.dtype is not None and spec.dtype.kind in "iu" and len(spec.shape or ()) <= 1
    return "data" if found == "lengths" and not is_counts else found


def resolve_sizes(signature: Signature, given: Mapping[str, int]) -> dict[str, int]:
    """A size for every named dimension: given, implied by others, or a default."""
    sizes = {**signature.sizes, **given}
    formulas = set()
    specs = sorted(signature.inputs.values(), key=lambda spec: role(spec) != "cache")
    for spec in specs:
        for axis, name in enumerate(spec.shape or ()):
            if isinstance(name, str) and name not in sizes:
                if re.search(r"total.*(seq|len)|[+*]", name):
                    formulas.add(name)
                else:
                    sizes[name] = _default_size(spec, axis)
    past, new = _lengths(specs, sizes)
    for name in formulas:
        # Optimum names the mask's length "past_sequence_length + 1", whatever is added.
        is_total = "total" in name or "past" in name
        sizes[name] = past + new if is_total else _evaluate(name, sizes)
    return sizes


def make_inputs(
    signature: Signature,
    names: Iterable[str],
    sizes: Mapping[str, int],
    shapes: Mapping[str, tuple[int, ...]],
    seed: int,
    rows: Mapping[str, int] = {},
) -> dict[str, Array]:
    """Arrays for the inputs in `names`. Each depends only on the seed, its name and its shape."""
    past, _ = _lengths(signature.inputs.values(), sizes)
    arrays = {}
    for name in names:
        spec = signature.inputs[name]
        if spec.kind != "tensor" or spec.dtype is None:
            raise OnnxBenchError(f"cannot generate input {spec}; pass it in inputs=")
        shape = shapes[name] if name in shapes else _shape(spec, sizes)
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        if role(spec) == "lengths":
            values = np.full(shape, _sequence_length(spec, signature, sizes, shapes))
        else:
            values = _values(spec, shape, rng, past, rows.get(name))
        arrays[name] = np.asarray(values).astype(spec.dtype, order="C")
    return arrays


def _values(
    spec: Spec, shape: tuple[int, ...], rng: np.random.Generator, past: int, rows: int | None
) -> Array:
    kind, purpose = kind_of(np.dtype(spec.dtype)), role(spec)
    if kind == "string":
        return np.char.add("word", rng.integers(0, DEFAULT_VOCABULARY, shape).astype(str))
    if purpose in ("switch", "mask", "zeros"):
        return np.full(shape, {"switch": past > 0, "mask": True, "zeros": False}[purpose], np.int8)
    if purpose == "positions" and shape:
        return np.broadcast_to(past + np.arange(shape[-1]), shape)
    if kind == "float":
        values = rng.standard_normal(shape, np.float32)
        return np.abs(values) if spec.dtype == ml_dtypes.float8_e8m0fnu else values  # No sign.
    if kind == "bool":
        return rng.integers(0, 2, shape)
    low, high = whole_range(np.dtype(spec.dtype))
    if rows or purpose == "tokens":
        return rng.integers(0, min(rows or DEFAULT_VOCABULARY, high + 1), shape)
    if high < 256:  # Pixels, or quantized values.
        return rng.integers(low, high, shape, endpoint=True)
    return rng.integers(1, 10, shape)  # Never 0, which could be a divisor.


def _sequence_length(
    lengths: Spec, signature: Signature, sizes: Mapping[str, int], shapes: Mapping[str, Any]
) -> int:
    """The size of the first open axis after the batch, in the input with the most similar name."""
    inputs = [spec for spec in signature.inputs.values() if len(spec.shape or ()) > 1]
    if not inputs:
        return 1
    spec = max(inputs, key=lambda spec: SequenceMatcher(None, spec.name, lengths.name).ratio())
    shape = (shapes[spec.name] if spec.name in shapes else _shape(spec, sizes))[1:]
    declared = (spec.shape or ())[1:]
    open_sizes = [size for size, d in zip(shape, declared, strict=True) if not isinstance(d, int)]
    return int(open_sizes[0] if open_sizes else shape[0])


def _shape(spec: Spec, sizes: Mapping[str, int]) -> tuple[int, ...]:
    if spec.shape is None:
        raise OnnxBenchError(
            f"input {spec.name!r} declares no shape; give one, as in "
            f"shapes={{{spec.name!r}: (1, 16)}}, or pass inputs="
        )
    known = [sizes[size] if isinstance(size, str) else size for size in spec.shape]
    return tuple(_default_size(spec, axis) if n is None else n for axis, n in enumerate(known))


def _default_size(spec: Spec, axis: int) -> int:
    shape = spec.shape or ()
    for pattern, size in DEFAULT_SIZES.items():
        if re.search(pattern, str(shape[axis]).lower()):
            return size
    is_past = axis == len(shape) - 2 if shape[axis] is None else "past" in str(shape[axis])
    if role(spec) == "cache" and is_past:
        return 0
    return 1 if axis == 0 and len(shape) > 1 else DEFAULT_SIZE


def _lengths(specs: Iterable[Spec], sizes: Mapping[str, int]) -> tuple[int, int]:
    """How many tokens are in the cache, and how many are new."""
    past, new = 0, DEFAULT_SIZE
    for spec in specs:
        for name in spec.shape or ():
            if isinstance(name, str) and "past" in name and name.isidentifier():
                past = sizes.get(name, past)
        if spec.name in ("input_ids", "inputs_embeds") and len(spec.shape or ()) > 1:
            length = (spec.shape or ())[1]
            new = length if isinstance(length, int) else sizes.get(length or "", new)
    return past, new


def _evaluate(formula: str, sizes: Mapping[str, int]) -> int:
    """A sum of products, such as the `2*s0 + 1` that PyTorch's exporter writes."""
    terms = [[factor.strip() for factor in term.split("*")] for term in formula.split("+")]
    return sum(
        math.prod(int(f) if f.isdigit() else sizes.get(f, DEFAULT_SIZE) for f in term)
        for term in terms
    )


def table_rows(source: Path | bytes) -> dict[str, int]:
    """For each tensor that indexes a weight, the rows of the smallest such weight."""
    graph = read_graph(source).graph
    dims = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    origin: dict[str, str] = {}
    rows: dict[str, int] = {}
    for node in graph.node:
        if node.op_type == "Constant":
            dims[node.output[0]] = list(node.attribute[0].t.dims)
        elif node.op_type in ("DequantizeLinear", "Cast") and node.input[0] in dims:
            dims[node.output[0]] = dims[node.input[0]]
        elif node.op_type in CARRIERS:
            origin[node.output[0]] = origin.get(node.input[0], node.input[0])
        elif node.op_type in LOOKUPS and dims.get(node.input[0]):
            axis = next((a.i for a in node.attribute if a.name in ("axis", "gather_axis")), 0)
            name, count = origin.get(node.input[1], node.input[1]), dims[node.input[0]][axis]
            rows[name] = min(count, rows.get(name, count))
    return rows
