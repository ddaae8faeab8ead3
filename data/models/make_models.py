"""Make the two SYNTHETIC example models: a small network with seeded random weights, and its
int8 build. They were never trained, and their outputs mean nothing.

Run from anywhere: python data/models/make_models.py
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import onnxbench.runtime  # noqa: F401  Turns onnxruntime's telemetry off before its import.

WIDTHS = (64, 96, 96, 64, 10)


def network() -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    nodes, weights, tensor = [], [], "features"
    for layer, (rows, columns) in enumerate(pairwise(WIDTHS), start=1):
        weight = rng.standard_normal((rows, columns), np.float32) * np.float32(rows**-0.5)
        bias = rng.standard_normal(columns, np.float32) * np.float32(0.1)
        weights += [
            numpy_helper.from_array(weight, f"weight{layer}"),
            numpy_helper.from_array(bias, f"bias{layer}"),
        ]
        layers_left = len(WIDTHS) - 1 - layer
        steps = [("MatMul", [f"weight{layer}"], f"product{layer}")]
        steps.append(("Add", [f"bias{layer}"], f"sum{layer}" if layers_left else "logits"))
        if layers_left:
            steps.append(("Relu", [], "embedding" if layers_left == 1 else f"hidden{layer}"))
        for op_type, operands, result in steps:
            name = f"layer{layer}/{op_type}"
            nodes.append(helper.make_node(op_type, [tensor, *operands], [result], name))
            tensor = result
    features, logits, embedding = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch_size", width])
        for name, width in (
            ("features", WIDTHS[0]),
            ("logits", WIDTHS[-1]),
            ("embedding", WIDTHS[-2]),
        )
    )
    graph = helper.make_graph(nodes, "synthetic", [features], [logits, embedding], weights)
    return helper.make_model(
        graph,
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 21)],
        doc_string="Synthetic: seeded random weights, never trained.",
    )


def main() -> None:
    from onnxruntime.quantization import quantize_dynamic

    folder = Path(__file__).parent
    onnx.save(network(), folder / "fp32.onnx")
    # Seven-bit weights cannot saturate on processors without VNNI, so all give the same errors.
    quantize_dynamic(folder / "fp32.onnx", folder / "int8.onnx", reduce_range=True)


if __name__ == "__main__":
    main()
