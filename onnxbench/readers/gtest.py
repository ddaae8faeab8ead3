"""GoogleTest XML and JSON, and the mlu-ops harness, which adds properties and a console log.

Each test becomes one flat record, whatever the form of the file.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from xml.parsers import expat

import numpy as np

from onnxbench.readers.file import File
from onnxbench.readers.names import interpret_extra
from onnxbench.readers.results import Options, Results, numbered
from onnxbench.readers.settings import Settings, as_env
from onnxbench.schema import Array

Record = dict[str, Any]
# Entries that are added to a record. No property can have these names.
SUITE, FAILURE, SKIP = "\0suite", "\0failure", "\0skip"

_NEVER_STARTED = re.compile(r"(1970-01-01|1969-12-31)T\d\d:(00|30|45):00(\.000)?Z?")
_NO_CASE = "it recorded no case: its set-up failed, or the run had threads (then load its log)"
_CHUNK = 2**20
_NOT_RUN = ("skipped", "suppressed", "notrun", "disabled", "SKIPPED", "SUPPRESSED", "NOTRUN")
_TALLIES = {"tests", "failures", "disabled", "errors", "skipped", "time", "name", "testsuites"}
_RESERVED = {SUITE, FAILURE, SKIP, "name", "file", "line", "status", "result", "time"}
_RESERVED |= {"timestamp", "classname", "type_param", "value_param", "assertions"}
# property: (its label in the console log, metric, scale, unit, better)
_MLU = {
    "hardware_time_mlu": ("MLU Hardware Time", "", 1e-6, "s", "lower"),
    "hardware_time_cv_mlu": ("MLU Hardware Time CV", "", 1.0, "", ""),
    "interface_time_mlu": ("MLU Interface Time", "host_time", 1e-6, "s", "lower"),
    "workspace_size_mlu": ("MLU Workspace Size", "workspace_size", 1.0, "B", "lower"),
    "io_efficiency_mlu": ("MLU IO Efficiency", "io_efficiency", 1.0, "", "higher"),
    "compute_efficiency_mlu": ("MLU Compute Efficiency", "compute_efficiency", 1.0, "", "higher"),
    "theory_ops": ("MLU TheoryOps", "theory_ops", 1.0, "", ""),
    "theory_ios": ("MLU TheoryIOs", "theory_ios", 1.0, "B", ""),
    "compute_force": ("MLU ComputeForce", "compute_force", 1.0, "1/s", ""),
    "io_bandwidth": ("MLU IoBandWidth", "io_bandwidth", 1e9, "1/s", ""),
    "hardware_time_gpu": ("GPU Hardware Time", "gpu_time", 1e-6, "s", ""),
    "workspace_size_gpu": ("GPU Workspace Size", "gpu_workspace_size", 1.0, "B", ""),
    "io_efficiency_gpu": ("GPU IO Efficiency", "gpu_io_efficiency", 1.0, "", ""),
    "compute_efficiency_gpu": ("GPU Compute Efficiency", "gpu_compute_efficiency", 1.0, "", ""),
    "repeat_num": (None, "repeat_num", 1.0, "", ""),
}
_PROPERTIES = {label: name for name, (label, *_) in _MLU.items()}
_LOG_MARKS = ("MLU Hardware Time", "[mlu_platform", "/TestSuite.mluOp/")
_LABELLED = re.compile(r"\[([^\]]*)\](:?) ?(.*)")
_DIFF = re.compile(r"(.+)_error_(diff(?:1|2|3|3_2|4|_kl))")
_MEASUREMENT_LINE = re.compile(
    r"^(?:\[.*|DIFF\w+: .*|Failed|.*Errors found during test)(?:\n|$)", re.M
)


def matches(file: File) -> bool:
    if file.head.startswith("<"):
        return "<testsuite" in file.head
    if file.head.startswith("{"):
        return '"testsuites"' in file.head
    return file.mentions(*_LOG_MARKS) and not file.named(".md")


def read(file: File, options: Options) -> list[Results]:
    root: Record = {}
    if not file.head.startswith(("<", "{")):
        return [_to_results([_log_tests(file, root)], root)]
    batches = _xml_tests(file, root) if file.head.startswith("<") else _json_tests(file, root)
    results = _to_results(batches, root)
    stated = int(root.get("failures") or 0) + int(root.get("errors") or 0)
    if stated and not any(status == "failed" for status, _ in results.problems.values()):
        raise file.damaged(f"it counts {stated} failures, but no test in it failed")
    return [results]


def _json_tests(file: File, root: Record) -> Iterator[list[Record]]:
    root.update(file.json())
    for suite in root["testsuites"]:
        tests = suite.get("testsuite", [])
        for test in tests:
            test[SUITE] = str(suite["name"])
            if failures := test.pop("failures", None):
                test[FAILURE] = "\n".join(failure["failure"] for failure in failures)
            if skips := test.pop("skipped", None):
                test[SKIP] = "\n".join(skip["message"] for skip in skips)
        yield tests


def _xml_tests(file: File, root: Record) -> Iterator[list[Record]]:
    """Stream the tests in batches, so that a large file is never held as a tree."""
    parser = expat.ParserCreate("utf-8")
    parser.ordered_attributes = True
    tests: list[Record] = []
    closed: list[str] = []  # filled without a Python call, and read only at the rarer tags
    current: Record = root
    suite = ""

    def start(tag: str, attributes: list[str]) -> None:
        nonlocal current, suite
        if tag == "property" and attributes[0] == "name" and len(attributes) == 4:
            current[attributes[1]] = attributes[3]
            return
        if "testcase" in closed:
            current = {}  # properties outside a test are not results
        closed.clear()
        if tag == "properties":
            return
        given = dict(zip(attributes[::2], attributes[1::2], strict=True))
        if tag == "testcase":
            current = given
            current[SUITE] = given.get("classname") or suite
            tests.append(current)
        elif tag == "property":
            current[given["name"]] = given.get("value", "")
        elif tag in ("failure", "error"):
            if SUITE not in current:  # a suite's set-up failed
                current = {SUITE: suite, "name": ""}
                tests.append(current)
            current[FAILURE] = f"{current.get(FAILURE, '')}\n{given.get('message', tag)}".strip()
        elif tag == "skipped":
            current[SKIP] = given.get("message", "")
        elif tag == "testsuites" or (tag == "testsuite" and not root):
            root.update(given or {"name": ""})
            suite = given.get("name", "")
        elif tag == "testsuite":
            current, suite = {}, given.get("name", "")

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"it declares the XML entity {name!r}, and entities are never expanded")

    parser.StartElementHandler = start
    parser.EndElementHandler = closed.append
    parser.EntityDeclHandler = refuse_entity
    text = file.text
    try:
        # Blank lines above the declaration are harmless, but expat refuses them.
        for at in range(text.index("<"), len(text), _CHUNK):
            parser.Parse(text[at : at + _CHUNK], False)
            yield tests[:-1]  # the last may still be open
            del tests[:-1]
    except (expat.ExpatError, ValueError) as error:
        raise file.damaged(str(error).partition(": line ")[0], parser.CurrentLineNumber) from None
    try:
        parser.Parse("", True)
    except expat.ExpatError:
        raise file.cut_off("it ends inside its XML") from None
    yield tests


def _log_tests(file: File, root: Record) -> list[Record]:
    """The console log is the only complete record of a multi-threaded run."""
    tests: list[Record] = []
    block: Record = {}
    remarks: list[str] = []
    failed: set[str] = set()  # in the current test, whose failure text may repeat a block
    test, output, unfinished = "", "", False
    lines = file.lines()
    for number, line in enumerate(lines, 1):
        found = _LABELLED.match(line.lstrip())
        label, colon, rest = found.groups() if found else ("", "", "")
        label = label.strip().removeprefix("Average ")
        try:
            if label in _PROPERTIES:
                block[_PROPERTIES[label]] = float(rest.partition(" ")[0])
                remarks = []
            elif line.startswith("DIFF") and block:
                name, _, values = line.partition(":")
                parts = re.sub(r"Ignored\[[^\]]*\]", "-1", values).split()  # two, if complex
                block[f"{output}_error_{name.lower()}"] = np.array(parts, float).max()
            elif label.startswith("^"):
                if rest not in failed:
                    if "FAILED" in label:
                        block[FAILURE] = "\n".join(remarks)
                        failed.add(rest)
                    tests.append({**block, "case_path": rest, SUITE: test})
                block = {}
            elif label == "RUN":
                test, failed, remarks = rest, set(), []
            elif label == "FAILED" and test and rest.startswith(test) and not failed:
                suite, _, name = test.partition(".")  # it failed outside any case's block
                tests.append({SUITE: suite, "name": name, FAILURE: "\n".join(remarks[-5:])})
                test = ""
            elif label in ("==========", "SUMMARY"):
                unfinished = rest.startswith("Running")
            elif colon and not test and not block:
                root[label] = rest
            elif found and not rest and not colon:
                output = label
            elif line and not found:
                remarks.append(line)
        except ValueError as error:
            raise file.damaged(error, number) from None
    if unfinished or block:
        raise file.cut_off("the log ends before the run does")
    return tests


def _to_results(batches: Iterable[list[Record]], root: Record) -> Results:
    """`root` holds the run's attributes by the time the first batch comes."""
    results = Results([], [])
    paths: dict[str, int] = {}
    tests = 0
    settings: list[tuple[str, Settings]] = []
    for batch in batches:
        tests += len(batch)
        if operators := [test for test in batch if "case_path" in test]:
            cases = [_operator_case(results, paths, test) for test in operators]
            _add_operators(results, operators, np.array(cases), int(root.get("repeat_count") or 1))
        if len(operators) < len(batch):
            settings += _add_plain(results, [test for test in batch if "case_path" not in test])
    if tests > len(results.cases):  # a case ran again, in the same process
        results.columns = [
            column._replace(kind=column.kind._replace(independent=False))
            for column in results.columns
        ]
    results.cases = numbered(results.cases)
    env = {name: value for name, value in root.items() if name not in _TALLIES}
    env |= as_env([key for key, _ in settings], [own for _, own in settings])
    mlu_date = re.sub(r"^(\d{4})_(..)_(..)_(..)_(..)_", r"\1-\2-\3T\4:\5:", str(env.get("date")))
    when = env.pop("timestamp", None) or mlu_date
    results.describe(env if paths else {**env, "clock_tick": 1e-3}, when)
    results.device = str(env.get("mlu_platform", ""))
    results.is_path = results.is_path if paths else []
    return results


def _operator_case(results: Results, paths: dict[str, int], test: Record) -> int:
    path = test["case_path"]
    case = paths.setdefault(path, len(results.cases))
    if case == len(results.cases):
        results.cases.append(path.replace("\\", "/"))
        results.groups.append(str(test.get("op_name") or test[SUITE].partition("/")[0]))
        results.is_path.append(True)
    if FAILURE in test:  # its text repeats the measurements, which have rows of their own
        test[FAILURE] = _MEASUREMENT_LINE.sub("", test[FAILURE]).strip()
    _note_problem(results, case, test)
    return case


def _note_problem(results: Results, case: int, test: Record) -> None:
    if FAILURE in test:
        results.problems[case] = ("failed", test[FAILURE])
    elif SKIP in test or test.get("result") in _NOT_RUN or test.get("status") in _NOT_RUN:
        results.problems.setdefault(case, ("skipped", test.get(SKIP, "")))


def _add_operators(results: Results, tests: list[Record], cases: Array, repeats: int) -> None:
    def numbers(name: str) -> Array:
        return np.array([test.get(name, -1.0) for test in tests], dtype=float)

    def add(metric: str, values: Array, means: tuple[str, str] | None = None) -> None:
        measured = ~(values < 0)  # negative is "not measured", but NaN is a result
        if measured.any():
            results.add(metric, values[measured], cases[measured], means=means)

    names = set().union(*tests)
    time = numbers("hardware_time_mlu") * 1e-6
    time[time < 0] = np.nan  # not measured; the row stays, so that the case does
    spread = time * numbers("hardware_time_cv_mlu") if repeats > 1 else np.full(len(time), np.nan)
    spread[spread < 0] = np.nan
    results.add("time", time, cases, count=repeats, spread=spread, independent=repeats < 2)
    for name, (_, metric, scale, unit, better) in _MLU.items():
        if metric and name in names:
            add(metric, numbers(name) * scale, (unit, better))
    diffs: dict[str, dict[str, Array]] = defaultdict(dict)
    for found in filter(None, map(_DIFF.fullmatch, sorted(n for n in names if "_error_" in n))):
        diffs[found[2]][found[1]] = numbers(found[0])
    for metric, outputs in diffs.items():
        table = np.array(list(outputs.values()))
        add(metric, table.max(axis=0))
        several = (~(table < 0)).sum(axis=0) > 1
        for output, values in outputs.items():
            add(f"{metric}:{output}", np.where(several, values, -1))


def _plain_name(test: Record, settings: Settings) -> tuple[str, str]:
    """The suite and the test, with each parameter in the place of its position: `Run/128`."""
    names = []
    for name, field in ((test[SUITE], "type_param"), (test["name"], "value_param")):
        value = re.sub(r"\w+ pointing to ", "", str(test[field])) if field in test else ""
        stem, _, index = name.rpartition("/")
        # The bytes of an object that GoogleTest cannot print, and addresses, differ between runs.
        is_stable = value and not re.search(r"byte object <|0x[0-9a-f]{8}|\b0{3}\w{13}\b", value)
        if is_stable and index.isdigit():
            name = f"{stem}/{value}"
        elif is_stable:
            settings[field] = value
        names.append(name)
    return names[0], ".".join(filter(None, names))


def _add_plain(results: Results, tests: list[Record]) -> list[tuple[str, Settings]]:
    """Add tests that are not operator cases, and give the settings of each."""
    first = len(results.cases)
    properties: dict[str, list[tuple[int, float]]] = defaultdict(list)
    settings: list[Settings] = [{} for _ in tests]
    for case, (test, own) in enumerate(zip(tests, settings, strict=True), first):
        group, key = _plain_name(test, own)
        results.cases.append(key)
        results.groups.append(group)
        results.is_path.append(False)
        _note_problem(results, case, test)
        # After a failed set-up, GoogleTest lists the tests as if they had passed.
        if test["name"].startswith("mluOp/"):
            results.problems.setdefault(case, ("failed", _NO_CASE))
        if _NEVER_STARTED.fullmatch(str(test.get("timestamp"))):
            results.problems.setdefault(case, ("failed", "it never started: a set-up failed"))
        for name in sorted(test.keys() - _RESERVED):
            try:
                number = float(test[name])
                properties[name].append((case, number))
            except (TypeError, ValueError):
                own[name] = str(test[name])
    times = [float(str(test.get("time") or "nan").removesuffix("s")) for test in tests]
    results.add("time", times, np.arange(first, first + len(tests)))
    for name, pairs in properties.items():
        metric, unit, scale, better = interpret_extra(name)
        cases, values = map(np.array, zip(*pairs, strict=True))
        results.add(metric, values * scale, cases, means=(unit, better))
    return list(zip(results.cases[first:], settings, strict=True))
