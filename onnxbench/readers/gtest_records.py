"""GoogleTest records, plain or from the mlu-ops harness, as columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

import numpy as np

from onnxbench.readers.headers import interpret_extra
from onnxbench.readers.results import Results, numbered
from onnxbench.schema import Array

Record = dict[str, Any]
# Entries that the readers add to a record. No property can have these names.
SUITE, FAILURE, SKIP = "\0suite", "\0failure", "\0skip"

_RESERVED = {SUITE, FAILURE, SKIP, "name", "file", "line", "status", "result", "time"}
_RESERVED |= {"timestamp", "classname", "type_param", "value_param", "assertions"}
# property: (metric, scale, unit, better)
_MLU = {
    "hardware_time_mlu": ("time", 1e-6, "s", "lower"),
    "interface_time_mlu": ("host_time", 1e-6, "s", "lower"),
    "workspace_size_mlu": ("workspace_size", 1.0, "B", "lower"),
    "io_efficiency_mlu": ("io_efficiency", 1.0, "", "higher"),
    "compute_efficiency_mlu": ("compute_efficiency", 1.0, "", "higher"),
    "theory_ops": ("theory_ops", 1.0, "", ""),
    "theory_ios": ("theory_ios", 1.0, "B", ""),
    "compute_force": ("compute_force", 1.0, "1/s", ""),
    "io_bandwidth": ("io_bandwidth", 1e9, "1/s", ""),
    "hardware_time_gpu": ("gpu_time", 1e-6, "s", ""),
    "workspace_size_gpu": ("gpu_workspace_size", 1.0, "B", ""),
    "io_efficiency_gpu": ("gpu_io_efficiency", 1.0, "", ""),
    "compute_efficiency_gpu": ("gpu_compute_efficiency", 1.0, "", ""),
    "repeat_num": ("repeat_num", 1.0, "", ""),
}
_DIFF = re.compile(r"(.+)_error_(diff(?:1|2|3|3_2|4|_kl))")
_MEASUREMENT_LINE = re.compile(
    r"^(?:\[.*|DIFF\w+: .*|Failed|.*Errors found during test)(?:\n|$)", re.M
)


def to_results(batches: Iterable[list[Record]], root: Record, hidden: Collection[str]) -> Results:
    """`root` holds the run's attributes by the time the first batch comes."""
    results = Results([], [])
    paths: dict[str, int] = {}
    for batch in batches:
        operators = [test for test in batch if "case_path" in test]
        if operators:
            cases = [_operator_case(results, paths, test) for test in operators]
            _add_operators(results, operators, np.array(cases), int(root.get("repeat_count") or 1))
        if len(operators) < len(batch):
            _add_plain(results, [test for test in batch if "case_path" not in test])
    results.cases = numbered(results.cases)
    env = {name: value for name, value in root.items() if name not in hidden}
    when = env.pop("timestamp", None) or _mlu_date(env.get("date"))
    results.describe(env if paths else {**env, "clock_tick": 1e-3}, when)
    results.device = str(env.get("mlu_platform", ""))
    if not paths:
        results.is_path = []
    return results


def _mlu_date(text: object) -> datetime | None:
    try:
        return datetime.strptime(str(text), "%Y_%m_%d_%H_%M_%S")
    except ValueError:
        return None


def _operator_case(results: Results, paths: dict[str, int], test: Record) -> int:
    path = test["case_path"]
    case = paths.setdefault(path, len(results.cases))
    if case == len(results.cases):
        results.cases.append(path.replace("\\", "/"))
        results.groups.append(str(test.get("op_name") or test[SUITE].partition("/")[0]))
        results.is_path.append(True)
    if FAILURE in test:  # its text repeats the measurements, which have rows of their own
        results.problems[case] = ("failed", _MEASUREMENT_LINE.sub("", test[FAILURE]).strip())
    elif SKIP in test or "result" in test:
        _note_skip(results, case, test)
    return case


def _note_skip(results: Results, case: int, test: Record) -> None:
    outcome = {str(test.get("result")).lower(), str(test.get("status")).lower()}
    if SKIP in test or outcome & {"skipped", "suppressed", "notrun"}:
        results.problems.setdefault(case, ("skipped", test.get(SKIP, "")))


def _add_operators(results: Results, tests: list[Record], cases: Array, repeats: int) -> None:
    def numbers(name: str) -> Array:
        return np.array([test.get(name, -1.0) for test in tests], dtype=float)

    names = set().union(*tests)
    time = numbers("hardware_time_mlu") * 1e-6
    time[time < 0] = np.nan  # not measured; the row stays, so that the case does
    spread = time * numbers("hardware_time_cv_mlu") if repeats > 1 else np.full(len(time), np.nan)
    spread[spread < 0] = np.nan
    results.add("time", time, cases, count=repeats, spread=spread, independent=repeats < 2)
    for name, (metric, scale, unit, better) in _MLU.items():
        if name in names and metric != "time":
            _add_measured(results, metric, numbers(name) * scale, cases, (unit, better))
    diffs: dict[str, dict[str, Array]] = defaultdict(dict)
    for name in sorted(name for name in names if "_error_diff" in name):
        if found := _DIFF.fullmatch(name):
            diffs[found[2]][found[1]] = numbers(name)
    for metric, outputs in diffs.items():
        table = np.array(list(outputs.values()))
        _add_measured(results, metric, table.max(axis=0), cases)
        several = (~(table < 0)).sum(axis=0) > 1
        for output, values in outputs.items():
            _add_measured(results, f"{metric}:{output}", values[several], cases[several])


def _add_measured(
    results: Results, metric: str, values: Array, cases: Array, means: tuple[str, str] | None = None
) -> None:
    measured = ~(values < 0)  # negative is "not measured", but NaN is a result
    if measured.any():
        results.add(metric, values[measured], cases[measured], means=means)


def _add_plain(results: Results, tests: list[Record]) -> None:
    first = len(results.cases)
    properties: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for case, test in enumerate(tests, first):
        results.cases.append(f"{test[SUITE]}.{test['name']}")
        results.groups.append(test[SUITE])
        results.is_path.append(False)
        if FAILURE in test:
            results.problems[case] = ("failed", test[FAILURE])
        _note_skip(results, case, test)
        for name in sorted(test.keys() - _RESERVED):
            try:
                properties[name].append((case, float(test[name])))
            except (TypeError, ValueError):
                continue  # a text property is not a metric
    times = [float(str(test.get("time") or "nan").removesuffix("s")) for test in tests]
    results.add("time", times, np.arange(first, first + len(tests)))
    for name, pairs in properties.items():
        if pairs:
            metric, unit, scale, better = interpret_extra(name)
            cases, values = map(np.array, zip(*pairs, strict=True))
            results.add(metric, values * scale, cases, means=(unit, better))
