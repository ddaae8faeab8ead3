"""The mlu-ops console log, the only complete record of a multi-threaded run."""

import re

from onnxbench.readers.file import File, opens_with
from onnxbench.readers.gtest_records import FAILURE, SUITE, Record, to_results
from onnxbench.readers.results import Options, Results

_PROPERTIES = {
    "MLU Hardware Time": "hardware_time_mlu",
    "MLU Hardware Time CV": "hardware_time_cv_mlu",
    "MLU Interface Time": "interface_time_mlu",
    "MLU IO Efficiency": "io_efficiency_mlu",
    "MLU Compute Efficiency": "compute_efficiency_mlu",
    "MLU Workspace Size": "workspace_size_mlu",
    "MLU TheoryOps": "theory_ops",
    "MLU TheoryIOs": "theory_ios",
    "MLU ComputeForce": "compute_force",
    "MLU IoBandWidth": "io_bandwidth",
    "GPU Hardware Time": "hardware_time_gpu",
    "GPU IO Efficiency": "io_efficiency_gpu",
    "GPU Compute Efficiency": "compute_efficiency_gpu",
    "GPU Workspace Size": "workspace_size_gpu",
}
_LABELLED = re.compile(r"\[([^\]]*)\](:?) ?(.*)")


def matches(file: File) -> bool:
    marks = (b"MLU Hardware Time", b"[mlu_platform", b"/TestSuite.mluOp/")
    is_markup = opens_with(file.head, b"<{")
    return not is_markup and any(mark in file.head for mark in marks)


def read(file: File, options: Options) -> list[Results]:
    env: Record = {}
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
                block[f"{output}_error_{name.lower()}"] = _worst(values)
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
                env[label] = rest
            elif found and not rest and not colon:
                output = label
            elif line and not found:
                remarks.append(line)
        except ValueError as error:
            raise file.damaged(error, number) from None
    if unfinished or block:
        raise file.damaged("the log ends before the run does", len(lines))
    return [to_results([tests], env, hidden=())] if tests else []


def _worst(text: str) -> float:
    """`1e-7`, two numbers for a complex output, or `Ignored[...]`, which is -1."""
    values = [float(part) for part in re.sub(r"Ignored\[[^\]]*\]", "-1", text).split()]
    return max(values, key=lambda value: (value != value, value))
