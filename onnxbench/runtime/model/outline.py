"""Facts about a model's files: the graph without its weights, their size and their hash."""

import hashlib
import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import onnx
import onnxruntime as ort
from onnx.external_data_helper import _get_all_tensors

from onnxbench.errors import OnnxBenchError


class Outline:
    """What a session does not tell about its model: its files, and which ranks it declares."""

    def __init__(self, source: Path | bytes) -> None:
        proto = read_graph(source)
        declared = (*proto.graph.input, *proto.graph.output)
        self.ranked = {v.name for v in declared if v.type.tensor_type.HasField("shape")}
        self.files = model_files(source, proto) if isinstance(source, Path) else []
        self._seen = {path: _stamp(path) for path in self.files}

    def check_unchanged(self) -> None:
        """Refuse if loading the files again would give another model."""
        for path, stamp in self._seen.items():
            if _stamp(path) != stamp:
                raise OnnxBenchError(
                    f"{path} has changed since it was loaded; keep each version in its own file"
                )


def read_graph(source: Path | bytes) -> onnx.ModelProto:
    """The model, with external weights left on disk."""
    content = source.read_bytes() if isinstance(source, Path) else source
    return _from_ort(content) if content[4:8] == b"ORTM" else onnx.load_model_from_string(content)


def _from_ort(content: bytes) -> onnx.ModelProto:
    """onnxruntime converts its own format. The graph is empty if the CPU alone cannot load it."""
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = f"{folder}/model.onnx"
        ort.InferenceSession(content, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)
    return onnx.ModelProto()


def model_files(path: Path, model: onnx.ModelProto) -> list[Path]:
    """The model's file, then the files of its external weights."""
    locations = {entry.value for entry in _locations(model)}
    return [path, *(path.parent / location for location in sorted(locations))]


def anchor_weights(path: Path, model: onnx.ModelProto) -> Path:
    """Point the model at the real files of its external weights, and give their folder.

    The Hugging Face cache holds links, which onnxruntime follows only for a model given by path.
    """
    files = [file.resolve() for file in model_files(path, model)]
    folder = Path(os.path.commonpath([file.parent for file in files]))
    for entry in _locations(model):
        entry.value = (path.parent / entry.value).resolve().relative_to(folder).as_posix()
    return folder


def size_and_hash(files: Sequence[Path | bytes]) -> tuple[int, str]:
    """The total size, and the SHA-256 of the files one after another."""
    size, digest = 0, hashlib.sha256()
    for path in files:
        with path.open("rb") if isinstance(path, Path) else io.BytesIO(path) as file:
            while chunk := file.read(1 << 20):
                size += len(chunk)
                digest.update(chunk)
    return size, digest.hexdigest()


def _locations(model: onnx.ModelProto) -> Iterator[onnx.StringStringEntryProto]:
    for tensor in _get_all_tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            yield from (entry for entry in tensor.external_data if entry.key == "location")


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
