"""An ONNX model that runs on arrays of any element type."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import ArrayLike

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.measurement import check_counts
from onnxbench.runtime.model.binding import CPU, QUIET, Binding, from_value, to_value
from onnxbench.runtime.model.elements import is_extended
from onnxbench.runtime.model.outline import Outline
from onnxbench.runtime.model.signature import Spec, check_feeds, read_spec
from onnxbench.schema import Array

Source = str | os.PathLike[str] | bytes | onnx.ModelProto
Provider = str | tuple[str, Mapping[str, Any]]
Providers = Provider | Sequence[Provider] | None
OPTIMIZATIONS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
OWN_ARGUMENTS = {"intra_op_num_threads": "threads", "graph_optimization_level": "optimization"}


@dataclass(frozen=True)
class Settings:
    """All that is needed to open the same session again."""

    source: Path | bytes
    providers: Providers = None
    threads: int | None = None
    optimization: str = "all"
    session_options: Mapping[str, Any] = field(default_factory=dict)
    custom_ops: str | os.PathLike[str] | None = None
    # How loading it crashed another process, so that this one does not try.
    crash: str = ""
    # Where the external weights are, for a model given as bytes.
    data_folder: Path | None = None
    # What the first session found of the model's files.
    outline: Outline | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.session_options, Mapping):
            raise OnnxBenchError("give session_options as a dict, such as {'logid': 'mine'}")

    @property
    def label(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "the model"

    def with_defaults(self, **defaults: Any) -> Self:
        """With these values for the fields that are not set."""
        unset = {name: new for name, new in defaults.items() if new and not getattr(self, name)}
        return replace(self, **unset)


class Model:
    """An ONNX model on onnxruntime, for every element type that onnxruntime runs.

    Parameters
    ----------
    path_or_bytes
        An .onnx file, whose external data is read from beside it, or a serialized model.
    providers
        Execution providers in order of preference, each a name or `(name, options)`. The default
        is the CPU. One that is not used is an error.
    threads
        Intra-op threads. The default is onnxruntime's: one for each physical core.
    optimization
        The graph optimisation level: "none", "basic", "extended" or "all".
    session_options
        Attributes of onnxruntime's `SessionOptions`, and its config entries, which have a dot in
        their names: `{"enable_cpu_mem_arena": False, "session.intra_op.allow_spinning": "0"}`.
    custom_ops
        The path of a shared library of custom operators.

    Attributes
    ----------
    inputs, outputs
        Lists of specs, each with a `name`, `dtype` and `shape`.
    providers
        The providers of the session.
    load_time
        The seconds that it took to open the session.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        providers: Providers = None,
        threads: int | None = None,
        optimization: str = "all",
        *,
        session_options: Mapping[str, Any] | None = None,
        custom_ops: str | os.PathLike[str] | None = None,
    ) -> None:
        settings = Settings(settings_of(path_or_bytes).source, providers, threads, optimization)
        self._open(settings.with_defaults(session_options=session_options, custom_ops=custom_ops))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Open a new session from another model's `settings`."""
        model = cls.__new__(cls)
        model._open(settings)
        return model

    def run(self, feeds: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Evaluate once, and return the outputs by name as arrays that the caller owns.

        Feeds are converted to the model's types: floats round to nearest, and a value that the
        type cannot hold is refused. A sequence is a list of arrays, and a map is a dict.
        """
        return self.run_checked(check_feeds(self._specs, feeds))

    def run_checked(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """`run`, for feeds that are in the model's own types already."""
        try:
            if self._extended_outputs:
                return self._run_on_values(feeds)
            results = self.session.run(self._names, _wrapped(feeds), QUIET)
        except Exception as error:  # onnxruntime's exceptions share no base class.
            raise OnnxBenchError(f"{self.settings.label} failed to run: {error}") from error
        return dict(zip(self._names, results, strict=True))

    def bind(self, feeds: Mapping[str, ArrayLike]) -> Binding:
        """Prepare repeated calls on these inputs, and run once to learn the outputs' sizes.

        An array whose type and layout match is used in place, so changing it changes the next
        run. The names of the others are in the binding's `copied`.
        """
        for spec in (*self.inputs, *self.outputs):
            if not spec.is_plain_tensor:
                raise OnnxBenchError(f"only tensors can be bound, not {spec}; use run() instead")
        arrays = check_feeds(self._specs, feeds)
        return Binding(self.session, feeds, arrays, self.run_checked(arrays))

    def __repr__(self) -> str:
        return f"Model({self.settings.label!r}, inputs={self.inputs}, outputs={self.outputs})"

    def _open(self, settings: Settings) -> None:
        if settings.outline:
            settings.outline.check_unchanged()
        start = perf_counter()
        self.session = session = open_session(settings)
        self.load_time = perf_counter() - start
        self.providers: list[str] = session.get_providers()
        self.outline = settings.outline or Outline(settings.source)
        self.settings = replace(settings, outline=self.outline)

        def specs(arguments: list[Any]) -> list[Spec]:
            return [read_spec(each, each.name in self.outline.ranked) for each in arguments]

        self.inputs, self.outputs = specs(session.get_inputs()), specs(session.get_outputs())
        weights = [s._replace(optional=True) for s in specs(session.get_overridable_initializers())]
        self._specs = {spec.name: spec for spec in (*self.inputs, *weights)}
        self._names = [spec.name for spec in self.outputs]
        self._extended_outputs = any(
            s.dtype is not None and is_extended(s.dtype) for s in self.outputs
        )

    def _run_on_values(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Run through OrtValues, which carry any element type but only as single tensors."""
        others = [spec for spec in self.outputs if spec.kind != "tensor"]
        for spec in (*others, *(self._specs[name] for name in feeds)):
            readable = spec in others and (spec.dtype is None or not is_extended(spec.dtype))
            if spec.kind != "tensor" and not readable:
                raise OnnxBenchError(
                    f"onnxruntime's Python API cannot pass {spec} in a model with bfloat16, float8 "
                    "or int4 outputs; cast those to float32 in the graph"
                )
        names = [spec.name for spec in self.outputs if spec.kind == "tensor"]
        values = {name: to_value(array) for name, array in feeds.items()}
        tensors = self.session.run_with_ort_values(names, values, QUIET)
        results = dict(zip(names, map(from_value, tensors), strict=True))
        if others:
            names = [spec.name for spec in others]
            results.update(zip(names, self.session.run(names, _wrapped(feeds), QUIET), strict=True))
        return {name: results[name] for name in self._names}


def is_onnx(model: Any) -> bool:
    return isinstance(model, Model | Settings | str | os.PathLike | bytes | onnx.ModelProto)


def settings_of(model: Any, **defaults: Any) -> Settings:
    """The settings of a `Model`, or these settings for a model's path or bytes."""
    if isinstance(model, Model):
        return model.settings
    if isinstance(model, Settings):
        return model
    if isinstance(model, str | os.PathLike):
        return Settings(Path(model).expanduser().absolute(), **defaults)
    if isinstance(model, onnx.ModelProto):
        return Settings(model.SerializeToString(), **defaults)
    if isinstance(model, bytes):
        return Settings(model, **defaults)
    raise OnnxBenchError(f"expected the path or bytes of an ONNX model, got {type(model).__name__}")


def _wrapped(feeds: Mapping[str, Any]) -> dict[str, Any]:
    """Feeds that `session.run` takes: arrays of extended types go as OrtValues."""
    return {
        name: to_value(v) if isinstance(v, np.ndarray) and is_extended(v.dtype) else v
        for name, v in feeds.items()
    }


def available(asked: Providers) -> dict[str, Any]:
    """Each provider's options, by default the CPU's. One that onnxruntime lacks is an error."""
    asked = asked or CPU
    is_one = isinstance(asked, str) or isinstance(asked[-1], Mapping)
    providers: list[Any] = [asked] if is_one else list(asked)
    named = dict((one, {}) if isinstance(one, str) else one for one in providers)
    for name in named:
        if name not in ort.get_available_providers():
            raise OnnxBenchError(
                f"provider {name!r} is not available: this onnxruntime has "
                f"{ort.get_available_providers()}; check the spelling, or install a build with it"
            )
    return named


def open_session(settings: Settings) -> Any:
    """An InferenceSession. A provider that was asked for and is not used is an error."""
    if settings.crash:
        raise OnnxBenchError(settings.crash)
    named = available(settings.providers)
    names, providers = list(named), [(name, dict(options)) for name, options in named.items()]
    if isinstance(settings.source, Path) and not settings.source.is_file():
        raise OnnxBenchError(f"{settings.source}: no such file; give the path of an .onnx model")
    options = _options(settings)
    if names[0] != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        if settings.custom_ops:
            options.register_custom_ops_library(
                str(Path(settings.custom_ops).expanduser().absolute())
            )
        session = ort.InferenceSession(settings.source, options, providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's exceptions share no base class.
        raise OnnxBenchError(f"onnxruntime cannot load {settings.label}: {error}") from error
    for name in names:
        if name not in session.get_providers():
            raise OnnxBenchError(
                f"provider {name!r} did not start, and {settings.label} would run on "
                f"{session.get_providers()}; check the provider's drivers and libraries"
            )
    # Later providers are fallbacks, so only the first must have been given work.
    if names[0] != CPU and all(
        part.ep_name != names[0] for part in session.get_provider_graph_assignment_info()
    ):
        raise OnnxBenchError(
            f"provider {names[0]!r} runs no node of {settings.label}; choose another provider"
        )
    return session


def _options(settings: Settings) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    if settings.optimization not in OPTIMIZATIONS:
        raise OnnxBenchError(
            f"optimization must be one of {list(OPTIMIZATIONS)}, got {settings.optimization!r}"
        )
    options.graph_optimization_level = OPTIMIZATIONS[settings.optimization]
    check_counts(threads=settings.threads)
    options.intra_op_num_threads = settings.threads or 0
    if settings.data_folder is not None:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(settings.data_folder)
        )
    for name, value in settings.session_options.items():
        _set_option(options, name, value)
    return options


def _set_option(options: Any, name: str, value: Any) -> None:
    """A value may also be text, as on the command line: "4", "false" or "ORT_PARALLEL"."""
    if name in OWN_ARGUMENTS:
        raise OnnxBenchError(f"set {name} with the argument `{OWN_ARGUMENTS[name]}` instead")
    if isinstance(value, str) and value.lower() in ("true", "false"):
        value = value.lower() == "true"
    value = int(value) if isinstance(value, bool) else value
    try:
        if "." in name:
            options.add_session_config_entry(name, str(value))
            return
        kind = type(getattr(options, name))
        if isinstance(value, str) and kind is not str:
            value = int(value) if kind in (bool, int) else getattr(kind, value)
        setattr(options, name, kind(value))
    except (AttributeError, TypeError, ValueError) as error:
        raise OnnxBenchError(f"cannot set the session option {name}={value}: {error}") from None
