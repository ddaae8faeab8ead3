"""pytest-benchmark's JSON, exported or saved."""

import re
from typing import Any

from onnxbench.readers.file import File
from onnxbench.readers.names import interpret_extra
from onnxbench.readers.results import Options, Results
from onnxbench.readers.settings import Case, collected, flattened

_MACHINE = ("node", "system", "release", "machine", "python_version")


def matches(file: File) -> bool:
    head = file.head
    marked = '"machine_info"' in head or ('"fullname"' in head and '"stats"' in head)
    return head.startswith("{") and marked and '"benchmarks"' in file.text


def read(file: File, options: Options) -> list[Results]:
    document = file.json()
    machine, commit = document.get("machine_info") or {}, document.get("commit_info") or {}
    cpu = machine.get("cpu") or {}
    env = {name: machine.get(name) for name in _MACHINE}
    env.update(cpu=cpu.get("brand_raw") or cpu.get("brand"), commit=commit.get("id"))
    env.update(branch=commit.get("branch"))
    return collected(
        list(map(_case, document["benchmarks"])), options, env, document.get("datetime")
    )


def _case(test: dict[str, Any]) -> Case:
    name, stats, settings = test["fullname"], test["stats"], flattened(test.get("options"))
    for parameter, value in (test.get("params") or {}).items():
        text = str(value)
        if re.search(r"0x[0-9a-fA-F]{6}", text):
            continue  # an object's address
        # pytest calls a value such as a tuple by its position: `test[shape0]`.
        by_position = rf"(?<=[\[-]){re.escape(parameter)}\d+(?=[\]-])"
        if text not in name and (found := re.search(by_position, name)):
            name = f"{name[: found.start()]}{parameter}={text}{name[found.end() :]}"
        if text not in name:
            settings[parameter] = text
    case = Case(name, test.get("group") or name.partition("::")[0], settings)
    if len(stats.get("data") or ()) == stats["rounds"]:  # saved runs have none, or only some
        case.add("time", stats["data"])
    else:
        case.add("time", stats["mean"], count=stats["rounds"], spread=stats["stddev"])
    for field, value in flattened(test.get("extra_info")).items():
        if isinstance(value, str | bool):
            settings[field] = value
        else:
            metric, unit, scale, better = interpret_extra(field)
            case.add(metric, value * scale, (unit, better))
    return case
