"""Checks of the arguments that the measuring functions share."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from onnxbench.errors import OnnxBenchError


def check_counts(**counts: Any) -> None:
    """Refuse an argument that is not a positive whole number. Some may be None, for a default."""
    for name, count in counts.items():
        if count is None and name in ("threads", "max_new_tokens"):
            continue
        if not isinstance(count, Integral) or int(count) < 1:
            raise OnnxBenchError(f"{name} must be a whole number of at least 1, got {count!r}")


def check_seconds(**durations: Any) -> None:
    """Refuse an argument that is not a positive, finite number."""
    for name, seconds in durations.items():
        if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
            raise OnnxBenchError(f"{name} must be a positive number of seconds, got {seconds!r}")


def labelled(models: Any) -> dict[str, Any]:
    """The variants under text labels. A single model has the empty label: nothing is varied."""
    if isinstance(models, list | tuple | set):
        raise OnnxBenchError("give the models labels, as in {'fp32': model, 'int8': other_model}")
    if not isinstance(models, Mapping):
        return {"": models}
    variants = {str(label): model for label, model in models.items()}
    if not variants or len(variants) < len(models):
        raise OnnxBenchError(f"expected one or more distinctly labelled models, got {list(models)}")
    return variants
