"""MLPerf LoadGen's `mlperf_log_summary.txt`."""

import re

from onnxbench.readers.file import File
from onnxbench.readers.results import Options, Results
from onnxbench.readers.settings import RATE, TIME, Case, collected

_TITLE = "MLPerf Results Summary"
_RATES = {
    "throughput": r"(completed )?samples per second|qps w/o loadgen overhead",
    "token_throughput": r"(completed )?tokens per second( \(inferred\))?|tps w/o loadgen overhead",
}
_LATENCY = re.compile(r"(min|max|mean|[\d.]+)(?:th)? .*(?:latency|output token) \(ns\)")


def matches(file: File) -> bool:
    return file.mentions("MLPerf") and bool(re.search(r"Scenario\s*:", file.text))


def read(file: File, options: Options) -> list[Results]:
    _, *summaries = "\n".join(file.lines()).split(_TITLE)
    return collected([_case(file, text) for text in summaries], options) if summaries else []


def _case(file: File, summary: str) -> Case:
    results, _, parameters = summary.partition("Test Parameters Used")
    said = {name.lower(): value for name, value in _fields(results)}
    if "result is" not in said:
        raise file.cut_off("the summary does not say whether the result is valid")
    scenario = said["scenario"].replace(" ", "")
    settings = dict(_fields(parameters.partition("\n\n")[0]))
    settings |= {name: said.get(name, "") for name in ("sut name", "mode")}
    case = Case(scenario, scenario, settings)
    for name, text in said.items():
        for metric in (metric for metric, names in _RATES.items() if re.fullmatch(names, name)):
            case.add(metric, float(text.split()[0]), RATE)
        if found := _LATENCY.fullmatch(name):
            kind = "time_per_token" if "output" in name else "ttft" if "first" in name else "time"
            which = found[1] if found[1].isalpha() else f"p{float(found[1]):g}".replace(".", "")
            metric = kind if which == "mean" else f"{kind}_{which}"
            case.add(metric, float(text.split()[0]) * 1e-9, TIME)
    causes = [f"{name}: {text}" for name, text in said.items() if text == "NO"]
    if errors := re.search(r"\d+ ERRORS? encountered", summary):
        case.failure = errors[0]
    if said["result is"] != "VALID":
        case.failure = "; ".join([f"the result is {said['result is']}", *causes])
    return case


def _fields(text: str) -> list[tuple[str, str]]:
    return re.findall(r"(?m)^[ \t]*(\w[^:\n]*?)[ \t]*:[ \t]*(\S.*)$", text)
