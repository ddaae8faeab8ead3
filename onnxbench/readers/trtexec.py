"""trtexec's `--exportTimes` and `--exportProfile`."""

import numpy as np

from onnxbench.readers.file import File, opens_with
from onnxbench.readers.results import Options, Results, named

_TIMES = {
    "latencyMs": "time",
    "computeMs": "compute_time",
    "h2dMs": "h2d_time",
    "d2hMs": "d2h_time",
}


def matches(file: File) -> bool:
    head = file.head
    is_times = b'"startComputeMs"' in head or (b'"latencyMs"' in head and b'"computeMs"' in head)
    return opens_with(head, b"[") and (is_times or (b'"averageMs"' in head and b'"count"' in head))


def read(file: File, options: Options) -> list[Results]:
    entries = file.json()
    if "count" not in entries[0]:
        results = Results()
        for field, metric in _TIMES.items():
            if field in entries[0]:
                times = np.array([entry[field] for entry in entries], dtype=float) * 1e-3
                results.add(metric, times, means=("s", "lower"), independent=False)
        return [results]
    count, layers = entries[0]["count"], entries[1:]
    # `timeMs` is the total over all inferences.
    times = np.array([layer.get("medianMs", layer["averageMs"]) for layer in layers], float) * 1e-3
    names = ["", *(layer["name"] for layer in layers)]
    results = named(names, [""] * len(names))
    results.add("time", times.sum(), count=count, independent=False, note="the sum of the layers")
    results.add("node_time", times, np.arange(1, len(names)), count=count, independent=False)
    return [results]
