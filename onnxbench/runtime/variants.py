"""What can be a variant: an ONNX model, a PyTorch module or a callable.

While one is `opened`, `run` gives its outputs on a case, and `call_on` a call to be timed.
"""

import copy
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.inputs.cases import Cases, InputSet
from onnxbench.runtime.inputs.data_sets import Saved
from onnxbench.runtime.inputs.synthesis import read_signature
from onnxbench.runtime.measurement import Measurement, labelled, message
from onnxbench.runtime.model.elements import is_extended, kind_of, leaves, to_array
from onnxbench.runtime.model.model import (
    Model,
    Providers,
    Settings,
    Source,
    available,
    is_onnx,
    settings_of,
)
from onnxbench.runtime.model.outline import size_and_hash
from onnxbench.runtime.model.signature import check_feeds

ModelLike = Source | Model | Settings | Callable[..., object]


class OnnxVariant:
    """Loads the model once to describe it, and holds a session only while it is opened.

    Sessions differ in speed with their memory layout and thread placement, so one session timed
    ten times is one sample. A closed session also has no threads that could slow the next.
    """

    def __init__(self, given: Any, providers: Providers, threads: int | None) -> None:
        own = settings_of(given).with_defaults(providers=providers, threads=threads)
        model = Model.from_settings(own)
        self.settings = model.settings
        self.signature = read_signature(model)
        self.output_names = [spec.name for spec in model.outputs]
        self.size, digest = size_and_hash(model.outline.files or [own.source])
        provider_options = available(own.providers).values()
        self.details = {
            "onnxruntime": ort.__version__,
            "providers": ",".join(model.providers),
            "provider_options": "; ".join(filter(None, map(_listed, provider_options))),
            "session_options": _listed(own.session_options),
            "custom_ops": Path(own.custom_ops or "").name,
            "threads": self.settings.threads or "default",
            "optimization": self.settings.optimization,
            "model_sha256": digest,
        }

    @contextmanager
    def opened(self, cases: Cases) -> Iterator[None]:
        self.model, self._cases = Model.from_settings(self.settings), cases
        try:
            yield
        finally:
            del self.model

    def run(self, feeds: InputSet) -> dict[str, Any]:
        return self.model.run(self._cases.for_model(feeds, self.model.inputs))

    def call_on(self, feeds: InputSet) -> Callable[[], object]:
        own = self._cases.for_model(feeds, self.model.inputs)
        if all(spec.is_plain_tensor for spec in (*self.model.inputs, *self.model.outputs)):
            return self.model.bind(own).run
        return partial(self.model.run_checked, check_feeds(self.signature.inputs, own))


def _listed(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(options.items()))


class CallableVariant:
    """A function that takes one argument for each input."""

    size: int | None = None

    def __init__(self, function: Any, output_names: Sequence[str]) -> None:
        self.function, self.output_names = function, output_names
        self.details: dict[str, Any] = {"numpy": np.__version__}

    @contextmanager
    def opened(self, cases: Cases) -> Iterator[None]:
        yield

    def run(self, feeds: InputSet) -> dict[str, Any]:
        return _named_outputs(self.call_on(feeds)(), self.output_names)

    def call_on(self, feeds: InputSet) -> Callable[[], object]:
        # Copies, because a function may write into its inputs.
        args, kwargs = _arguments(self.function, copy.deepcopy(feeds), open_keywords=True)
        return partial(self.function, *args, **kwargs)


class TorchVariant(CallableVariant):
    """A module, run for inference on its own device and in its own precision."""

    def __init__(self, module: Any, output_names: Sequence[str], threads: int | None) -> None:
        super().__init__(module, output_names)
        self.torch = torch = sys.modules["torch"]
        self.threads = threads or torch.get_num_threads()
        # Tied weights count once. Quantized modules keep theirs in tuples and quantized tensors.
        state = [value for _, value in leaves(module.state_dict()) if torch.is_tensor(value)]
        weights = {w.data_ptr(): w.int_repr() if w.is_quantized else w for w in state}.values()
        first = next((p for p in module.parameters() if p.is_floating_point()), None)
        self.device = torch.device("cpu") if first is None else first.device
        self.float_type = None if first is None else first.dtype
        self.size = sum(weight.nbytes for weight in weights)
        digest = hashlib.sha256()
        for weight in weights:
            digest.update(to_array(weight).ravel().view(np.uint8).data)
        self.details = {
            "torch": str(torch.__version__),
            "device": str(self.device),
            "threads": self.threads,
            "model_sha256": digest.hexdigest(),
        }

    @contextmanager
    def opened(self, cases: Cases) -> Iterator[None]:
        modes = [(module, module.training) for module in self.function.modules()]
        threads = self.torch.get_num_threads()
        try:
            self.torch.set_num_threads(self.threads)
            self.function.eval()
            with self.torch.inference_mode():
                yield
        finally:
            self.torch.set_num_threads(threads)
            for module, training in modes:  # Parents come first, and set their children too.
                module.train(training)

    def call_on(self, feeds: InputSet) -> Callable[[], object]:
        # transformers' modules take any keyword, and ignore those that they do not know.
        args, kwargs = _arguments(self.function.forward, feeds, open_keywords=False)
        tensors = {name: self._tensor(value) for name, value in kwargs.items()}
        call = partial(self.function, *map(self._tensor, args), **tensors)
        if self.device.type == "cpu":
            return call

        def call_and_wait() -> object:
            result = call()
            self.torch.accelerator.synchronize(self.device)
            return result

        return call_and_wait

    def _tensor(self, value: Any) -> Any:
        array = to_array(value)
        is_float = kind_of(array.dtype) == "float"
        native = (
            np.float32 if is_float and is_extended(array.dtype) else array.dtype.newbyteorder("=")
        )
        tensor = self.torch.from_numpy(array.astype(native, order="C"))
        return tensor.to(self.device, self.float_type if is_float else None)


Variant = OnnxVariant | CallableVariant


def with_shared(models: dict[str, Any], **shared: Any) -> dict[str, Any]:
    """The models, with these settings for each ONNX variant that does not set its own."""
    if not any(shared.values()):
        return models
    return {
        label: settings_of(model).with_defaults(**shared) if is_onnx(model) else model
        for label, model in models.items()
    }


def prepare(
    models: Any,
    inputs: Any,
    shapes: Any,
    seed: int,
    providers: Providers,
    threads: int | None,
    run: str | None,
    name: str | None,
    key: str | None = None,
) -> tuple[dict[str, Variant], Cases, Measurement]:
    """The variants that load, their cases, and a run in which the other variants have failed.

    With a `key`, the inputs are left unread, and are all one case.
    """
    given = labelled(models)
    reference, saved = next(iter(given)), None
    if _is_folder(given[reference]):
        saved = Saved(reference := _path(given.pop(reference)))
        if not given:
            raise OnnxBenchError(f"{reference} is a folder; also give a model to compare with it")
    available(providers)
    if inputs is None and not saved and all(map(callable, given.values())):
        raise OnnxBenchError("there is no ONNX model to generate inputs from; pass inputs=")
    loaded, failures = _load(given, providers, threads)
    variants = {label: loaded[label] for label in given if label in loaded}
    signatures = [v.signature for v in variants.values() if isinstance(v, OnnxVariant)]
    cases = Cases(signatures, inputs, shapes, seed, saved)
    if inputs is None and not cases.replayed and not signatures:
        failures |= dict.fromkeys(variants, "no ONNX model loaded, so no inputs were generated")
        variants = {}
    paths = {label: _path(model) for label, model in given.items()}
    group = name or next((Path(path).stem for path in paths.values() if path), "model")
    found = Measurement(run, group, paths, [key] if key else list(cases.feeds))
    for label, why in failures.items():
        found.fail(label, why)
    for label, variant in variants.items():
        found.env[label] |= variant.details | cases.env | {"reference": reference}
        if saved:
            found.env[label]["saved_reference"] = True
    return variants, cases, found


def _load(
    given: dict[str, Any], providers: Providers, threads: int | None
) -> tuple[dict[str, Variant], dict[str, str]]:
    loaded: dict[str, Variant] = {}
    failures = {}
    names: list[str] = []
    torch = sys.modules.get("torch")
    # ONNX models go first, because they name the outputs of the others.
    for label, model in sorted(given.items(), key=lambda item: callable(item[1])):
        try:
            if torch is not None and isinstance(model, torch.nn.Module):
                loaded[label] = TorchVariant(model, names, threads)
            elif callable(model):
                loaded[label] = CallableVariant(model, names)
            elif _is_folder(model):
                raise OnnxBenchError(f"{model} is a folder; saved outputs must be given first")
            else:
                loaded[label] = variant = OnnxVariant(model, providers, threads)
                names = names or variant.output_names
        except Exception as error:
            failures[label] = message(error)
    return loaded, failures


def _path(model: Any) -> str:
    source = settings_of(model).source if isinstance(model, Model | Settings) else model
    return os.fspath(source) if isinstance(source, str | os.PathLike) else ""


def _is_folder(model: Any) -> bool:
    return bool(_path(model)) and Path(_path(model)).expanduser().is_dir()


def _arguments(
    function: Any, feeds: InputSet, open_keywords: bool
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Inputs go by name if the function has those names, and otherwise in order."""
    if isinstance(feeds, tuple):
        return feeds, {}
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Built-in and scripted functions may have none.
        return tuple(feeds.values()), {}
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    slots = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    kinds = {p.kind for p in parameters}
    matched = {name: value for name, value in feeds.items() if name in names}
    # An export's empty caches have no counterpart in its module, and need none.
    rest = [name for name in feeds if name not in names and np.prod(np.shape(feeds[name]))]
    if inspect.Parameter.VAR_KEYWORD in kinds and open_keywords and set(slots) <= feeds.keys():
        return (), dict(feeds)
    if matched and not rest:
        return (), matched
    fits = len(feeds) <= len(slots) or inspect.Parameter.VAR_POSITIONAL in kinds
    if fits and all(slots[i : i + 1] == [name] for i, name in enumerate(feeds) if name in names):
        return tuple(feeds.values()), {}
    raise OnnxBenchError(
        f"cannot pass the inputs {list(feeds)} to a function of {names}; wrap it in a function "
        "whose parameters have the inputs' names"
    )


def _named_outputs(result: Any, names: Sequence[str]) -> dict[str, Any]:
    """Copies of the tensors in a result. Unnamed ones take the ONNX model's names, in order."""
    if isinstance(result, Mapping):
        return {str(name): _copied(value) for name, value in result.items() if _tensors(value)}
    is_numbers = isinstance(result, list) and all(map(np.isscalar, result))
    arrays = [result] if is_numbers else _tensors(result)
    if not arrays:
        raise OnnxBenchError(f"expected arrays as the result, got {type(result).__name__}")
    labels = [*names, *(f"output_{index}" for index in range(len(names), len(arrays)))]
    return {name: to_array(array).copy() for name, array in zip(labels, arrays, strict=False)}


def _tensors(value: Any) -> list[Any]:
    """Leaves out what is no data, such as the cache object of a transformers model."""
    return [leaf for _, leaf in leaves(value) if hasattr(leaf, "__array__") or np.isscalar(leaf)]


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        return [_copied(item) for item in value]
    return None if value is None else to_array(value).copy()
