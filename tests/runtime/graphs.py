"""Small ONNX models for the tests, written in ONNX's text syntax."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxbench.runtime.timing.measure import measure

EXAMPLES = Path(__file__).parents[2] / "data" / "models"
FP32, INT8 = EXAMPLES / "fp32.onnx", EXAMPLES / "int8.onnx"


def graph(text: str, **weights) -> onnx.ModelProto:
    """From `(inputs) => (outputs) { nodes }`."""
    header = '<ir_version: 13, opset_import: ["" : 25, "ai.onnx.ml" : 3]>'
    model = onnx.parser.parse_model(f"{header} test {text}")
    for name, weight in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(weight), name))
    return model


def build(text: str, **weights) -> bytes:
    return graph(text, **weights).SerializeToString()


def noisy() -> onnx.ModelProto:
    model = graph("(float[b,n] x) => (float[b,n] y) { r = RandomNormalLike(x) y = Add(x, r) }")
    model.opset_import[0].version = 21
    return model


def cast(source, target) -> bytes:
    """A Cast of `x`, of any shape, to `y`."""
    before, after = (helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in (source, target))
    model = graph(f"(float x) => (float y) {{ y = Cast <to = {after}> (x) }}")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", before, None))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", after, None))
    return model.SerializeToString()


def deep(layers: int, width: int = 16, fault_in: int | None = None) -> onnx.ModelProto:
    """Layers of MatMul and Tanh with seeded weights; one weight of `fault_in` is off by 1."""
    rng = np.random.default_rng(0)
    weights = {
        f"w{n}": np.linalg.qr(rng.standard_normal((width, width)))[0].astype(np.float32)
        for n in range(layers)
    }
    if fault_in is not None:
        weights[f"w{fault_in}"][3, 5] += 1
    nodes = " ".join(
        f"[mul{n}] m{n} = MatMul(h{n}, w{n}) [act{n}] h{n + 1} = Tanh(m{n})" for n in range(layers)
    )
    tensor = f"float[batch, {width}]"
    return graph(f"({tensor} h0) => ({tensor} h{layers}) {{ {nodes} }}", **weights)


def save_external(model: onnx.ModelProto, path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def quick(models, *args, **options):
    """`measure`, with as little timing as it allows."""
    least = {"rounds": 1, "round_time": 1e-4, "threads": 1, "isolate": False}
    return measure(models, *args, **least | options)


def rows(frame, variant, metric, key=None):
    chosen = (frame.variant == variant) & (frame.metric == metric)
    return frame[chosen if key is None else chosen & (frame.key == key)]


def only(frame, variant, metric, key=None):
    """The one row of a metric."""
    (row,) = rows(frame, variant, metric, key).itertuples()
    return row


MODELS = {"fp32": FP32, "int8": INT8}
X = np.random.default_rng(0).standard_normal((75, 64), np.float32)
SAME = build("(float[b,n] x) => (float[b,n] y) { y = Identity(x) }")


def value(df, metric, variant="b"):
    return only(df, variant, metric).value
