"""OpenVINO benchmark_app's report and its layers' counters, as CSV or JSON."""

import csv
import re
from collections import defaultdict
from typing import Any

from onnxbench.readers.file import File, objects_with
from onnxbench.readers.names import plain
from onnxbench.readers.results import Options, Results
from onnxbench.readers.settings import TIME, Case, collected
from onnxbench.readers.table.grid import sniff_delimiter

_SECTIONS = ("command_line_parameters", "configuration_setup", "execution_results")
_TIMES = {
    **dict.fromkeys(("latency", "latency_median", "median_latency"), "time"),
    **{f"{s}_latency": f"time_{s}" for s in ("avg", "min", "max")},
    **{f"latency_{s}": f"time_{s}" for s in ("avg", "min", "max")},
    **dict.fromkeys(("average_latency", "latency_average"), "time_avg"),
    **{f"{step}_model_time": f"{step}_time" for step in ("read", "reshape", "compile")},
    "first_inference_time": "first_time",
}
_LAYER_COLUMNS = ("layer_name", "exec_status", "layer_type", "real_time_ms")
# With -pcseq, the C++ tool gives each shape a row of these.
_GROUP_FIELDS = ("data_shape", "latency_median", "latency_avg", "latency_min", "latency_max")


def matches(file: File) -> bool:
    head = file.head.lower()
    has_sections = re.search("execution[ _]results|configuration[ _]setup|command line param", head)
    is_report = has_sections and ("topology" in head or "-report_type" in head)
    return bool(is_report or _has_layers(file)) and not file.named(".md")


def _has_layers(file: File) -> bool:
    is_csv = re.search(r"(?i)exec ?Status", file.head) and re.search(r"(?i)layer ?Name", file.head)
    return bool(is_csv) or ('"exec_type"' in file.head and '"real_time"' in file.head)


def read(file: File, options: Options) -> list[Results]:
    is_json = file.head.startswith("{")
    if _has_layers(file):
        return collected(_layers(file, is_json), options, {"profiled": True})
    sections = file.json() if is_json else _csv_sections(file)
    setup = sections.get("configuration_setup", {})
    flags = sections.get("cmd_options") or sections.get("command_line_parameters", {})
    flags = {name.lstrip("-"): value or True for name, value in flags.items()}
    env = {**{n: v for n, v in flags.items() if not n.startswith(("report", "json"))}, **setup}
    if "pc" in flags or flags.get("report_type", "no_counters") != "no_counters":
        env["profiled"] = True
    figures = {plain(k).removesuffix("_ms"): v for k, v in sections["execution_results"].items()}
    if "group" in figures:  # in its JSON, the Python tool writes each shape over these
        figures = {name: value for name, value in figures.items() if not name.endswith("_latency")}
    whole = Case("", str(setup.get("topology", "")), failure=str(figures.get("error", "")))
    if not whole.failure and "throughput" not in figures:
        raise file.error("it has no throughput. Load the report of a complete run.")
    _add_figures(whole, figures)
    cases = [whole]
    for group in figures.get("group_latencies", ()):
        cases.append(Case(group["data_shape"].replace(" ", ""), whole.group))
        _add_figures(cases[-1], {"latency": group.get("avg_latency"), **group})
    return collected(cases, options, {**env, "clock_tick": 1e-5})


def _add_figures(case: Case, figures: dict[str, Any]) -> None:
    count = int(_number(figures.get("total_number_of_iterations", 1)))
    for name, value in figures.items():
        percentile = re.fullmatch(r"latency_(\d+)_percentile", name)
        metric = f"time_p{percentile[1]}" if percentile else _TIMES.get(name)
        if metric and value is not None:
            case.add(metric, _number(value) * 1e-3, TIME, count=count if metric == "time" else 1)
        elif name == "throughput":
            case.add(name, _number(value))


def _number(text: object) -> float:
    """Figures have no grouping, so a comma can only be a decimal one."""
    return float(str(text).replace(",", "."))


def _rows(file: File, mark: str) -> list[list[str]]:
    lines = file.lines()
    delimiter = sniff_delimiter(next((line for line in lines if mark in line.lower()), ";"))
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter) if row]


def _csv_sections(file: File) -> dict[str, Any]:
    groups: list[dict[str, str]] = []
    sections: dict[str, Any] = {"execution_results": {"group_latencies": groups}}
    current: dict[str, Any] = {}
    for name, *values in _rows(file, "topology"):
        if plain(name) in _SECTIONS:
            current = sections.setdefault(plain(name), {})
        elif name == "group":
            groups.append({"data_shape": values[0]})
        elif len(list(filter(None, values))) == 4 and "[" in name:
            groups.append(dict(zip(_GROUP_FIELDS, [name, *values], strict=False)))
        elif groups and name.endswith(" latency"):
            groups[-1][plain(name)] = values[0]
        elif name:
            current[name] = "".join(values[:1])
    return sections


def _layers(file: File, is_json: bool) -> list[Case]:
    """Each request has its own list of layers. The row of totals has no status."""
    fields = ("name", "status", "node_type", "real_time")
    if is_json:
        rows = [[layer[f] for f in fields] for layer in objects_with(fields, file.json())]
    else:
        table = [row for row in _rows(file, "status") if len(row) > 4]
        header = [plain(name) for row in table if "exec_status" in map(plain, row) for name in row]
        rows = [[row[header.index(name)] for name in _LAYER_COLUMNS] for row in table]
    times = defaultdict(list)
    for name, status, op, ms in rows:
        if status.endswith("EXECUTED"):
            times[name, op].append(_number(ms) * 1e-3)
    return [
        Case(*layer, figures={"node_time": (own, {"means": TIME})}) for layer, own in times.items()
    ]
