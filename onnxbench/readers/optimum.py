"""optimum-benchmark reports, alone or wrapped with their configuration."""

from typing import Any

import numpy as np

from onnxbench.readers.file import File
from onnxbench.readers.results import Options, Results, scaled
from onnxbench.readers.settings import RATE, SIZE, TIME, Case, collected, flattened
from onnxbench.units import UNITS

_MAIN_PHASES = ("forward", "generate", "call", "train", "overall")
_MEMORY = {"max_ram": "peak_memory", "max_process_vram": "peak_gpu_memory"}


def matches(file: File) -> bool:
    head = file.head
    phases = '"efficiency"' in head and '"memory"' in head and '"latency"' in head
    return head.startswith("{") and (phases or '"stdev_"' in head)


def read(file: File, options: Options) -> list[Results]:
    document = file.json()
    report, config = document.get("report", document), document.get("config") or {}
    main = next((phase for phase in _MAIN_PHASES if report.get(phase)), None)
    settings = flattened({part: config.get(part) for part in ("backend", "scenario", "launcher")})
    case = Case(settings={"model": settings.pop("backend_model", None), **settings})
    for phase, parts in report.items():
        _add_phase(case, "" if phase == main else f"{phase.removesuffix('_model')}_", parts or {})
    return collected([case], options, config.get("environment"))


def _add_phase(case: Case, prefix: str, parts: dict[str, Any]) -> None:
    if latency := parts.get("latency"):
        metric, scale = f"{prefix}time", UNITS[latency["unit"].lower()][1]
        if latency.get("values"):
            case.add(metric, np.array(latency["values"], float) * scale, TIME)
        else:
            spread = latency["stdev"] * scale
            case.add(metric, latency["mean"] * scale, TIME, count=latency["count"], spread=spread)
    if throughput := parts.get("throughput"):
        case.add(f"{prefix}throughput", throughput["value"], RATE, note=str(throughput["unit"]))
    if memory := parts.get("memory"):
        scale = UNITS[memory["unit"].lower()][1]
        for field, metric in _MEMORY.items():
            case.add(prefix + metric, scaled(memory.get(field), scale), SIZE)
    if energy := parts.get("energy"):
        case.add(f"{prefix}energy_{energy['unit'].lower()}", energy["total"], ("", "lower"))
