"""Two ONNX graphs side by side: which tensor of one stands for which of the other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx.helper import make_node

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.accuracy.outputs import paired_in_order
from onnxbench.runtime.inputs.cases import Cases
from onnxbench.runtime.inputs.synthesis import read_signature
from onnxbench.runtime.model.model import Model, Settings, settings_of
from onnxbench.runtime.model.outline import anchor_weights, read_graph

# The quantizer leaves these to the clipping that quantizing does anyway.
ACTIVATIONS = ("Relu", "Clip")
# These hand integers on with the same scale.
MOVERS = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Split", "Resize", "Pad")


class Pair(NamedTuple):
    """The candidate's name for a tensor of the reference, and the node to blame for it."""

    theirs: str
    node: str
    op_type: str


class Graph:
    """A model whose graph can be edited and opened again. External weights stay where they are."""

    def __init__(self, given: Any) -> None:
        self.settings: Settings = settings_of(given, optimization="none")
        # The original loads first: onnxruntime vets its weights' paths, and hints lie beside it.
        self.signature = read_signature(Model.from_settings(self.settings))
        source = self.settings.source
        self.proto = read_graph(source)
        self.folder = anchor_weights(source, self.proto) if isinstance(source, Path) else None
        self.outputs = [value.name for value in self.proto.graph.output]
        self.maker = {name: node for node in self.proto.graph.node for name in node.output if name}
        self.in_order = list(_in_order(self.proto.graph))
        self.readers = defaultdict(list)
        for node in self.proto.graph.node:
            for name in reads(node):
                self.readers[name].append(node)

    def opened(self, exposing: Iterable[str] = ()) -> Model:
        """The model as the graph is now, with these tensors among its outputs."""
        graph = self.proto.graph
        more = [name for name in dict.fromkeys(exposing) if name not in self.outputs]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in more)
        content = self.proto.SerializeToString()
        del graph.output[len(self.outputs) :]
        changes: Any = {"source": content, "data_folder": self.folder, "outline": None}
        return Model.from_settings(replace(self.settings, **changes))

    def rename_output(self, name: str, new: str) -> None:
        """Have a tensor's node write to another name, so that something else can supply it."""
        node = self.maker[new] = self.maker.pop(name)
        node.output[list(node.output).index(name)] = new

    def add(self, op_type: str, inputs: list[str], output: str, **attributes: Any) -> None:
        self.proto.graph.node.append(make_node(op_type, inputs, [output], **attributes))
        self.maker[output] = self.proto.graph.node[-1]

    def reader(self, name: str, op_type: str) -> onnx.NodeProto | None:
        return next((node for node in self.readers[name] if node.op_type == op_type), None)


def line_up(
    reference: Any, candidate: Any, inputs: Any, shapes: Any, seed: int
) -> tuple[Graph, Graph, dict[str, Pair], Cases]:
    """Both graphs, the reference's tensors that have a pair, in graph order, and the inputs."""
    ours, theirs = Graph(reference), Graph(candidate)
    renamed = paired_in_order(ours.outputs, theirs.outputs)
    named = {node.name for node in theirs.proto.graph.node}
    pairs: dict[str, Pair] = {}
    folded: dict[str, Pair] = {}
    for node in ours.in_order:
        # quantize_dynamic turns a Gemm into a MatMul, and goes by that node's name.
        label = f"{node.name}_MatMul" if f"{node.name}_MatMul_quant" in named else node.name
        for name in filter(None, node.output):
            own = renamed.get(name, name)
            dequantized = None if ours.reader(name, "QuantizeLinear") else _dequantized(theirs, own)
            found = dequantized or (own if own in theirs.maker else "")
            pair = Pair(found, label or f"{node.op_type} -> {name}", node.op_type)
            if before := folded.get(node.input[0] if node.input else ""):
                pair = before._replace(theirs=found or before.theirs)
            only_reader = ours.readers[name][0].op_type if len(ours.readers[name]) == 1 else ""
            if only_reader in ACTIVATIONS and (dequantized or not found):
                folded[name] = pair  # The candidate has only what is left after the activation.
            elif pair.theirs and node.op_type != "QuantizeLinear":
                pairs[name] = pair
    if not pairs:
        raise OnnxBenchError(
            f"{ours.settings.label} and {theirs.settings.label} share no tensor name, so there is "
            "nothing to line up; compare their outputs with evaluate()"
        )
    return ours, theirs, pairs, Cases([ours.signature, theirs.signature], inputs, shapes, seed)


def _dequantized(graph: Graph, name: str) -> str | None:
    """The floats that later nodes see, for a tensor that is quantized on its way to them."""
    if name in graph.maker:  # QDQ form
        quantize = graph.reader(name, "QuantizeLinear")
        dequantize = quantize and graph.reader(quantize.output[0], "DequantizeLinear")
        return dequantize.output[0] if dequantize and name not in graph.outputs else None
    # QOperator form has only the integers. Their reader is given their scale and zero point next.
    integers = later = f"{name}_quantized"
    while integers in graph.maker:
        for node in graph.readers[later]:
            if node.op_type.startswith(("QLinear", "QGemm", "Dequantize")):
                scale = list(node.input)[list(node.input).index(later) + 1 :][:2]
                graph.rename_output(integers, f"{integers}:own")
                graph.add("DequantizeLinear", [f"{integers}:own", *scale], f"{name}:float")
                graph.add("QuantizeLinear", [f"{name}:float", *scale], integers)
                return f"{name}:float"
        mover = next((node for node in graph.readers[later] if node.op_type in MOVERS), None)
        if mover is None:
            break
        later = mover.output[0]
    return None


def _in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The nodes in the file's order, except that none comes before what it reads.

    ONNX requires that of the file, but onnxruntime does not, and some tools rely on it.
    """
    maker = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = [{maker[name] for name in reads(node) if name in maker} for node in graph.node]
    sorter = TopologicalSorter(dict(enumerate(needs)))
    sorter.prepare()
    ready: list[int] = []
    while ready := sorted([*ready[1:], *sorter.get_ready()]):
        yield graph.node[ready[0]]
        sorter.done(ready[0])


def reads(node: onnx.NodeProto) -> set[str]:
    """The tensors that a node takes, or that its bodies take from outside."""
    names = set(node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        local = {value.name for value in (*body.input, *body.initializer)}
        local.update(name for inner in body.node for name in inner.output)
        names |= {name for inner in body.node for name in reads(inner)} - local
    return names
