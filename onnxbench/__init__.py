"""Did this change make anything slower, less accurate, broken or absent, and where?

>>> import onnxbench as ob
>>> df = ob.load("last_night.xml", "tonight.xml")  # or ob.measure({"fp32": ..., "int8": ...})
>>> ob.verdict(ob.compare(df))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onnxbench import runtime as runtime  # light; it turns onnxruntime's telemetry off
from onnxbench.errors import OnnxBenchError

__version__ = "0.1.0"

# Everything else is imported at its first use, so that nobody waits for what they do not call.
_HOMES = {
    "loading.load": "load inventory",
    "loading.parquet": "save",
    "analysis.summarize": "summarize environment speedups",
    "analysis.compare": "compare",
    "analysis.rollup": "rollup",
    "analysis.gate": "gate",
    "analysis.efficiency": "efficiency",
    "analysis.history": "changepoints",
    "runtime.model": "Model",
    "runtime.discrepancy": "discrepancy",
    "runtime.measure": "measure",
    "runtime.locate": "locate",
    "runtime.generation": "measure_generation",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = ["OnnxBenchError", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'onnxbench' has no attribute {name!r}")
    return getattr(import_module(f"onnxbench.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
