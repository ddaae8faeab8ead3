"""onnxruntime-genai's `benchmark_e2e.py`."""

from math import nan

from onnxbench.readers.file import File
from onnxbench.readers.results import Options, Results, scaled
from onnxbench.readers.settings import RATE, SIZE, TIME, Case, collected, flattened

_METRICS = {
    "wall_clock_time_s": ("time", 1.0, TIME),
    "token_generation_throughput_tps": ("throughput", 1.0, RATE),
    "token_generation_latency_ms": ("time_per_token", 1e-3, TIME),
    "prompt_processing_throughput_tps": ("prompt_throughput", 1.0, RATE),
    "prompt_processing_latency_ms": ("prompt_time_per_token", 1e-3, TIME),
    "tokenization_throughput_tps": ("tokenization_throughput", 1.0, RATE),
    "tokenization_latency_ms": ("tokenization_time", 1e-3, TIME),
    "sampling_throughput_tps": ("sampling_throughput", 1.0, RATE),
    "sampling_latency_ms": ("sampling_time", 1e-3, TIME),
    "wall_clock_throughput_tps": ("wall_clock_throughput", 1.0, RATE),
    "peak_cpu_memory_gb": ("peak_memory", 2.0**30, SIZE),
    "peak_gpu_memory_gb": ("peak_gpu_memory", 2.0**30, SIZE),
}
_LENGTHS = "prompt lengths change from run to run, unless benchmark_e2e.py has --use_random_tokens"


def matches(file: File) -> bool:
    return file.head.startswith("[") and '"token_generation_throughput_tps"' in file.head


def read(file: File, options: Options) -> list[Results]:
    records = file.json()
    cases: list[Case] = []
    for record in records:
        settings = flattened({**record["config"], **record.get("metadata", {})})
        model = settings.pop("model_info_full_name")
        if settings.get("max_length") == settings["prompt_length"] + settings["tokens_generated"]:
            del settings["max_length"]
        # The script encodes a prompt that it generated, so one command gives many prompt lengths.
        settings["prompt_length"] = int(settings["prompt_length"])
        sizes = [f"{name}={int(settings.pop(name))}" for name in ("batch_size", "tokens_generated")]
        case = Case("/".join([model, settings.pop("precision"), *sizes]), model, settings)
        note = _LENGTHS if any(other.name == case.name for other in cases) else ""
        figures = record["metrics"]
        for field, (metric, scale, means) in _METRICS.items():
            case.add(metric, scaled(figures.get(field), scale), means, note=note)
        # No count goes with the spread: the file's `measured_runs` is a constant, not the truth.
        spread = scaled(figures.get("time_to_first_token_stddev_ms"), 1e-3) or nan
        case.add("ttft", scaled(figures.get("time_to_first_token_ms"), 1e-3), spread=spread)
        cases.append(case)
    return collected(cases, options, when=records[0].get("trigger_date"))
