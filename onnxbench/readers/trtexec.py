"""trtexec: its console, `--exportTimes` and `--exportProfile`."""

import re
from typing import Any

import numpy as np

from onnxbench.readers.file import File
from onnxbench.readers.results import Options, Results, numbered
from onnxbench.readers.settings import TIME, Case, Settings, collected

_WARM_UP_MS = 200  # the default of --warmUp
_FIELDS = {"latencyMs": "time", "computeMs": "compute_time"}
_FIELDS |= {"h2dMs": "h2d_time", "d2hMs": "d2h_time", "inMs": "h2d_time", "outMs": "d2h_time"}
# Before version 8, a title has a line of its own, and so has each of its statistics.
_TITLES = {"latency": "time", "host latency": "time", "h2d latency": "h2d_time"}
_TITLES |= {"gpu compute": "compute_time", "gpu compute time": "compute_time"}
_TITLES |= {"d2h latency": "d2h_time", "enqueue time": "", "end-to-end host latency": ""}
_STATISTIC = re.compile(r"(min|max|mean|median|percentile\(([\d.]+)%\))(?: =|:) ([\d.e+-]+) ms")
_SUFFIXES = {"mean": "", "median": "_p50", "min": "_min", "max": "_max"}
# Total, average, perhaps the median, and share. The name comes before them, or from 10.0 after.
_LAYER = re.compile(r"(?:(.*?)\s+)??\d+\.\d\d\s+([\d.]+)(?:\s+([\d.]+))?\s+\d+\.\d(?:\s{3}(.*))?")
_BANNER = re.compile(r"&&&& (\w+) TensorRT.trtexec(?: \[TensorRT v(\d+)\])?(.*)")
_NOT_SETTINGS = re.compile("export|dump|save|verbose|timingCache")


def matches(file: File) -> bool:
    head = file.head
    if re.match(r"\[\s*\{", head):
        return '"computeMs"' in head or ('"averageMs"' in head and '"count"' in head)
    return file.mentions("TensorRT.trtexec", "GPU Compute", "] Latency: min")


def read(file: File, options: Options) -> list[Results]:
    if not re.match(r"\[\s*\{", file.head):
        return _console(file, options)
    first, *_ = entries = file.records()
    case = Case()
    if "count" in first:  # the profile may be written twice, and the last is whole
        layers = file.documents()[-1][1:]
        # `timeMs` is the total over all inferences.
        times = [(layer["name"], layer.get("medianMs", layer["averageMs"])) for layer in layers]
        return collected([case, *_layers(case, times, first["count"])], options)
    # Before version 8.5 the warm-up is exported too. The clock starts with it.
    entries = [e for e in entries if e.get("startComputeMs", 0) >= _WARM_UP_MS] or entries
    for field in (field for field in _FIELDS if field in first):
        case.add(_FIELDS[field], np.array([e[field] for e in entries], float) * 1e-3, TIME)
    return collected([case], options)


def _layers(whole: Case, times: list[tuple[str, Any]], count: int) -> list[Case]:
    names = numbered([name for name, _ in times])
    layers = [Case(name, settings=whole.settings) for name in names]
    for layer, (_, ms) in zip(layers, times, strict=True):
        layer.add("node_time", ms * 1e-3, count=count)
    if times and "time" not in whole.figures:
        whole.settings["profiled"] = True
        total = sum(ms for _, ms in times) * 1e-3
        whole.add("time", total, count=count, note="the sum of the layers")
    return layers


def _console(file: File, options: Options) -> list[Results]:
    invocations: list[list[str]] = [[]]
    has_summary = False
    for line in file.lines():
        is_summary = bool(re.search(r"(?i)throughput: [\d.]+ qps", line))
        if "&&&& RUNNING" in line or (is_summary and has_summary):
            invocations.append([])
            has_summary = False
        has_summary |= is_summary
        invocations[-1].append(line)
    cases = [case for lines in invocations for case in _invocation(lines)]
    if file.named(".md") and not any(case.figures for case in cases):
        return []  # a page that only speaks of trtexec
    return collected(cases, options) if cases else []


def _invocation(lines: list[str]) -> list[Case]:
    case, metric, count, outcome = Case(), "", 1, ""
    layers: list[tuple[str, float]] = []
    errors = [line.partition("[E]")[2].strip() for line in lines if "[E]" in line]
    for line in lines:
        text = re.sub(r"^.*?\[[IWV]\]", "", line).strip()
        title, _, rest = text.partition(":")
        if banner := _BANNER.search(line):
            outcome = banner[1]
            case.settings |= _flags(banner[3]) | {"tensorrt": banner[2]}
        elif title == "Selected Device":
            case.settings["device"] = rest.strip()
        elif found := re.match(r"(?:Timing trace has|=== Profile \() ?(\d+)", text):
            count, metric = int(found[1]), "node_time" if "Profile" in text else ""
        elif found := re.match(r"(?i)throughput: ([\d.e+]+) qps", text):
            case.add("throughput", float(found[1]) or None)  # version 7 may print 0
        elif metric == "node_time" and (found := _LAYER.fullmatch(text)):
            layers.append((found[4] or found[1], float(found[3] or found[2])))
        else:
            metric = _TITLES.get(title.lower(), metric)
            for name, percentile, ms in _STATISTIC.findall(text) if metric else ():
                suffix = f"_p{percentile}" if percentile else _SUFFIXES[name]
                if metric == "time" or not suffix:
                    case.add(metric + suffix, float(ms) * 1e-3, TIME, count=1 if suffix else count)
    parts = _layers(case, [layer for layer in layers if layer[0] != "Total"], count)
    if outcome == "FAILED":
        case.failure = "; ".join(errors[:3]) or "trtexec says FAILED"
    elif outcome == "RUNNING" and not case.figures:
        case.failure = "the log ends before trtexec gives its times"
    return [case, *parts] if case.figures or case.failure else []


def _flags(command: str) -> Settings:
    flags = re.findall(r"\s--(\w+)(?:=(\S+))?", command)
    return {name: value or True for name, value in flags if not _NOT_SETTINGS.match(name)}
