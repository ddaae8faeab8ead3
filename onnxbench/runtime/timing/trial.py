"""A first run of an ONNX model in a fresh process: whether it crashes, and its peak memory."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results
from onnxbench.runtime.inputs.cases import Cases
from onnxbench.runtime.measurement import Measurement
from onnxbench.runtime.model.model import Model, Providers, Settings, open_session, settings_of
from onnxbench.runtime.model.signature import check_feeds
from onnxbench.runtime.variants import OnnxVariant
from onnxbench.runtime.worker import Worker, WorkerDied


def try_loading(worker: Worker, model: Any, providers: Providers) -> Any:
    """The model; or if loading it is fatal, settings that refuse to open."""
    try:
        worker.ask("load", settings := settings_of(model).with_defaults(providers=providers))
    except WorkerDied as death:
        return replace(settings, crash=str(death))
    except OnnxBenchError:
        pass  # This process will meet the same error, and report it.
    return model


def try_running(
    worker: Worker, measurement: Measurement, variants: dict[str, OnnxVariant], cases: Cases
) -> None:
    """Add each case's peak memory, or fail the case if it is fatal."""
    for label, variant in variants.items():
        specs = variant.signature.inputs
        for key in measurement.pending(label):
            with measurement.attempt(label, key):
                feeds = check_feeds(specs, cases.for_model(cases.feeds[key], list(specs.values())))
                _add_peak(measurement.results[label, key], worker, variant.settings, feeds)


def _add_peak(results: Results, worker: Worker, settings: Settings, feeds: dict[str, Any]) -> None:
    try:
        results.add("peak_memory", worker.ask("run", settings, feeds))
    except WorkerDied:
        raise
    except OnnxBenchError as error:
        # It may still run here, on a provider whose libraries the caller has loaded.
        note = f"not measured, because in a fresh process {error}"
        results.add("peak_memory", math.nan, status="skipped", note=note)


class Trial:
    """Each method is a request to a fresh `Worker`."""

    def load(self, settings: Settings) -> None:
        open_session(settings)

    def run(self, settings: Settings, feeds: Mapping[str, Any]) -> int:
        """The bytes that loading and running add to the peak of a process that has the inputs."""
        before = _peak_memory()
        model = Model.from_settings(settings)
        for _ in range(2):  # The second run allocates by the plan that the first one made.
            model.run(feeds)
        return _peak_memory() - before


def _peak_memory() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
