"""onnxruntime_perf_test's result file and console text."""

import re

from onnxbench.readers.file import File
from onnxbench.readers.results import Options, Results
from onnxbench.readers.settings import TIME, Case, collected, crashes
from onnxbench.units import value_in

# The result file has commas; a spreadsheet may save it again with quotes or other separators.
_NEXT = r'"? ?[,;\t] ?"?'
_FIELDS = rf'"?([^\n]*?){_NEXT}(\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?){_NEXT}(\d+){_NEXT}(-?\d+){_NEXT}'
_ROW = re.compile(rf'{_FIELDS}(\d+)"?[,;\t]*')
_FIRST_ROW = re.compile(rf'{_FIELDS}0"?[,;\t ]*[\r\n]')
_MARKS = ("Average inference time cost", "Average time cost", "Session creation time cost")
_STATISTIC = re.compile(r"([A-Za-z][\w ]*?)(?: is |: ?)(\d[\d.]*(?:[eE][-+]?\d+)?) ?(\w*)")
# With --data_shape, the console names each shape. The result file only numbers them.
_SHAPE = re.compile(r"\d+\. (.+ : \[.*)|Shape (group \d+) \((\d+) iterations\):")
_METRICS = {
    "session creation time cost": "load_time",
    "first inference time cost": "first_time",
    "average inference time cost": "time",
    "average inference time cost total": "time",
    "average time cost": "time",
    "average latency": "time",
    "number of inferences per second": "throughput",
    "peak working set size": "peak_memory",
    **dict.fromkeys(("total inference requests", "total iterations", "iterations"), "count"),
    **{f"{name} latency": f"time_{name}" for name in ("min", "max", "p50", "p90", "p95", "p99")},
    "p999 latency": "time_p999",
}


def matches(file: File) -> bool:
    marked = _FIRST_ROW.match(file.head) or file.mentions(*_MARKS)
    return bool(marked) and not file.head.startswith(("<?", "{"))


def read(file: File, options: Options) -> list[Results]:
    lines = file.lines()
    reader = _result_file if _FIRST_ROW.match(file.head) else _console
    return collected(cases, options) if (cases := reader(file, lines)) else []


def _result_file(file: File, lines: list[str]) -> list[Case]:
    invocations: list[tuple[str, list[float], int, list[str]]] = []
    for number, line in enumerate(lines, 1):
        text = line.strip('",;\t ')
        if row := _ROW.fullmatch(line):
            if int(row[5]) == 0:
                invocations.append((row[1], [], int(row[3]), []))
            if (row[1], int(row[5])) != (invocations[-1][0], len(invocations[-1][1])):
                raise file.damaged("its rows are out of sequence", number)
            invocations[-1][1].append(float(row[2].replace(",", ".")))
        elif shape := _SHAPE.match(text):
            invocations[-1][3].append(f"/shape {shape[2]}")
        elif text and not _STATISTIC.match(text):
            raise file.damaged("expected model,seconds,peak_bytes,cpu_percent,index", number)
    cases = []
    for path, times, peak, shapes in invocations:
        model = re.split(r"[\\/]", path.rstrip("\\/"))[-1]
        for at, suffix in enumerate(shapes or [""]):  # the shapes take turns
            cases.append(Case(model + suffix, model))
            cases[-1].add("time", times[at :: len(shapes) or 1])
            cases[-1].add("peak_memory", peak)
    return cases


def _console(file: File, lines: list[str]) -> list[Case]:
    cases: list[Case] = []
    whole = current = Case()  # an invocation, and that or one of its shapes
    command, count = "", 1
    for line in map(str.strip, lines):
        if typed := re.search(r"onnxruntime_perf_test(?:\.exe)? +(\S.*)", line):
            command = typed[1]
        elif shape := _SHAPE.match(line):
            # The overall times mix the shapes, and the numbered groups repeat the named ones.
            whole.figures = {m: f for m, f in whole.figures.items() if not m.startswith("time")}
            current = Case((shape[1] or "").replace(" ", ""), settings=whole.settings)
            cases += [current] if shape[1] else []
        elif (found := _STATISTIC.match(line)) and (metric := _METRICS.get(found[1].lower())):
            is_overall = not found[1].lower().endswith(("latency", "iterations"))
            if metric == "peak_memory":  # printed twice: the second time after the shapes
                whole.add(metric, float(found[2]))
                current = current if current is whole else Case()
                continue
            if not cases or (metric in whole.figures if current is whole else is_overall):
                whole = current = Case(settings={"command": command})
                cases.append(whole)
            if metric == "count":
                count = int(found[2])
            elif metric == "throughput":
                current.add(metric, float(found[2]))
            else:
                seconds = value_in("s", found[2] + found[3])
                current.add(metric, seconds, TIME, count=count if metric == "time" else 1)
    failures = crashes(lines)
    if cases and not failures and "time" not in cases[-1].figures:
        raise file.cut_off("it ends before the average inference time")
    return cases + failures
