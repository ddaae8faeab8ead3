"""Find the tensor at which two ONNX graphs diverge."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.accuracy.discrepancy import FIGURES, figures
from onnxbench.runtime.accuracy.graphs import line_up
from onnxbench.runtime.accuracy.outputs import NOT_FINITE, Rules
from onnxbench.runtime.accuracy.padding import LEFT_OUT, Padding
from onnxbench.runtime.inputs.cases import Inputs, Shapes
from onnxbench.runtime.model.model import Model, Source, settings_of

COLUMNS = [
    *("key", "tensor", "node", "op_type", *FIGURES, "worst_index", "first_divergence", "note"),
    *("paired_tensors", "total_tensors"),
]


def locate(
    reference: Source | Model,
    candidate: Source | Model,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    seed: int = 0,
    include_padding: bool = False,
) -> pd.DataFrame:
    """Compare every tensor that two ONNX graphs share, to find where they diverge.

    >>> where = locate("model.onnx", "int8.onnx")
    >>> where[where.first_divergence]

    A model is a path or bytes, run with graph optimisations off, or a `Model`, run with its own
    settings. The other arguments are as for `measure`. A quantized tensor is compared once it is
    dequantized. An error shows here wherever it has spread to: for its cause, see `sensitivity`.

    Returns
    -------
    A row for each case (`key`) and `tensor`, in the reference's graph order, with the `node` and
    `op_type` that make the tensor, the figures of `discrepancy`, and a `note`.
    `first_divergence` marks each case's first tensor that has another shape, or an element
    outside `atol` and `rtol`. `paired_tensors` of the reference's `total_tensors` have a row.
    """
    rules = Rules(None, atol, rtol)
    ours, theirs, pairs, cases = line_up(reference, candidate, inputs, shapes, seed)
    first, second = ours.opened(pairs), theirs.opened(pair.theirs for pair in pairs.values())
    padding = Padding(lambda feeds: first.run(cases.for_model(feeds, first.inputs)))
    rows = []
    for key, feeds in cases.feeds.items():
        expected, actual = (m.run(cases.for_model(feeds, m.inputs)) for m in (first, second))
        expected = expected if include_padding else padding.masked(feeds, expected)
        diverged = False
        for name, pair in pairs.items():
            note = LEFT_OUT if np.ma.is_masked(expected[name]) else ""
            try:
                row = figures(rules.totals(expected[name], actual[pair.theirs]))
                differs = row["elements_outside_tolerance"] > 0
                if math.isnan(row["max_abs_error"]):
                    note = "the reference has no finite value"
            except OnnxBenchError as error:
                row, differs, note = {}, True, str(error)
            if name in ours.outputs and not (diverged or differs) and math.isnan(row["rmse"]):
                raise OnnxBenchError(f"the reference's output {name!r} {NOT_FINITE}")
            where = {"key": key, "tensor": name, "node": pair.node, "op_type": pair.op_type}
            rows.append(where | row | {"first_divergence": differs and not diverged, "note": note})
            diverged |= differs
    found = pd.DataFrame(rows, columns=COLUMNS)
    return found.assign(paired_tensors=len(pairs), total_tensors=len(ours.maker))


def locate_variants(
    models: Mapping[str, object],
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    **options: object,
) -> dict[str, pd.DataFrame]:
    """`locate` for each later variant against the first, from the arguments of `measure`.

    A variant that cannot be located, such as a PyTorch module, has an empty frame.
    """
    used: Any = {n: options[n] for n in ("atol", "rtol", "seed", "include_padding") if n in options}
    shared = {name: options.get(name) for name in ("providers", "session_options", "custom_ops")}

    def settings(model: object) -> Any:
        return settings_of(model, optimization="none").with_defaults(**shared)

    first, *others = models
    found = {label: pd.DataFrame(columns=COLUMNS) for label in others}
    for label in others:
        with suppress(OnnxBenchError):
            pair = settings(models[first]), settings(models[label])
            found[label] = locate(*pair, inputs, shapes, **used)
    return found
