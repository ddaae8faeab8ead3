"""ONNX Runtime profiles: time per run, per operator type and per node."""

import re
from collections.abc import Sequence
from datetime import datetime

import msgspec
import numpy as np

from onnxbench.readers.file import MAX_NESTING, File, opens_with
from onnxbench.readers.results import Options, Results
from onnxbench.schema import Array

_SUFFIX = "_kernel_time"
_HAS_BODY = {"Loop", "If", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling"}
_HAS_BODY |= {"WhisperBeamSearch"}
# After one of these, shapes may follow the data, and no longer tell the model's inputs apart.
_DATA_DEPENDENT = _HAS_BODY | {"NonZero", "NonMaxSuppression", "Unique", "Compress"}
_STAMP = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")


# Typed decoding skips the nine tenths of each event that are not needed.
class _Arguments(msgspec.Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    input_type_shape: msgspec.Raw = msgspec.Raw(b"[]")


class _Event(msgspec.Struct, gc=False):
    name: str
    ts: float = 0
    dur: float = 0
    tid: int = 0
    args: _Arguments = msgspec.field(default_factory=_Arguments)


def matches(file: File) -> bool:
    marks = (b'"session_initialization"', b'"model_run"', b'_kernel_time"', b'"model_loading_')
    return opens_with(file.head, b"[") and any(mark in file.head for mark in marks)


def read(file: File, options: Options) -> list[Results]:
    events = _decode(file)
    runs = sorted((e for e in events if e.name == "model_run"), key=lambda e: e.ts)
    if not runs:
        raise file.error("this profile has no runs. Call session.run before end_profiling.")
    nodes = [event for event in events if event.name.endswith(_SUFFIX)]
    nodes.sort(key=lambda event: (event.ts, -event.dur))
    names, own_time = _unnest(nodes)
    run_of = _enclosing_runs(nodes, runs)
    timed = np.arange(1 if len(runs) > 1 else 0, len(runs))  # the first of several is warm-up

    parts: dict[tuple[str, str], int] = {}
    part_of = np.array(
        [
            parts.setdefault((n, e.args.op_name), len(parts))
            for n, e in zip(names, nodes, strict=True)
        ],
        dtype=int,
    )
    inside = run_of >= 0
    cell = part_of[inside] * len(runs) + run_of[inside]
    shape = (len(parts), len(runs))
    node_times = np.bincount(cell, own_time[inside] * 1e-6, shape[0] * shape[1]).reshape(shape)
    executed = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape) > 0
    run_times = np.array([run.dur for run in runs]) * 1e-6

    results = Results([], [])
    in_order = list(parts)
    for label, members in _by_input_shape(nodes, run_of, timed).items():
        ran = np.flatnonzero(executed[:, members].any(axis=1))
        chosen = [in_order[at] for at in ran]
        _add_shape(results, label, run_times[members], chosen, node_times[ran][:, members])
    stamp = _STAMP.search(file.path[-48:])
    providers = ", ".join(sorted({event.args.provider for event in nodes} - {""}))
    when = stamp and datetime.strptime(stamp[0], "%Y-%m-%d_%H-%M-%S")
    results.describe({"providers": providers, "clock_tick": 1e-6}, when)
    return [results]


def _decode(file: File) -> list[_Event]:
    data = file.utf8()
    try:
        return msgspec.json.decode(data, type=list[_Event])
    except RecursionError:
        raise file.damaged(f"nested deeper than the limit of {MAX_NESTING} levels") from None
    except msgspec.ValidationError as error:
        raise file.damaged(error) from None
    except msgspec.DecodeError as error:
        place = re.search(r"byte (\d+)", str(error))
        line = data.count(b"\n", 0, int(place[1]) if place else len(data)) + 1
        raise file.damaged(error, line) from None


def _unnest(nodes: Sequence[_Event]) -> tuple[list[str], Array]:
    """Name each node by its path through subgraphs, and take a body's time out of its parent's."""
    names = [event.name.removesuffix(_SUFFIX) for event in nodes]
    own_time = np.array([event.dur for event in nodes], dtype=float)
    open_bodies: dict[int, list[int]] = {}
    for at, event in enumerate(nodes):
        parents = open_bodies.get(event.tid)
        while parents and event.ts + event.dur > nodes[parents[-1]].ts + nodes[parents[-1]].dur:
            parents.pop()
        if parents:
            names[at] = f"{names[parents[-1]]}/{names[at]}"
            own_time[parents[-1]] -= event.dur
        if event.args.op_name in _HAS_BODY:
            open_bodies.setdefault(event.tid, []).append(at)
    return names, own_time.clip(min=0)


def _enclosing_runs(nodes: Sequence[_Event], runs: Sequence[_Event]) -> Array:
    """Each node's run, or -1. Concurrent runs are told apart by their threads."""
    start, thread = np.array([e.ts for e in nodes]), np.array([e.tid for e in nodes])
    run_start, run_thread = np.array([e.ts for e in runs]), np.array([e.tid for e in runs])
    run_end = run_start + np.array([e.dur for e in runs])
    run_of = np.full(len(nodes), -1)
    for tid in np.unique(thread):
        mine = thread == tid
        own = np.flatnonzero(run_thread == tid)
        candidates = own if len(own) else np.arange(len(runs))  # a pool's thread serves any run
        found = candidates[
            (np.searchsorted(run_start[candidates], start[mine], "right") - 1).clip(0)
        ]
        enclosed = (run_start[found] <= start[mine]) & (start[mine] <= run_end[found])
        run_of[mine] = np.where(enclosed, found, -1)
    return run_of


def _by_input_shape(nodes: Sequence[_Event], run_of: Array, timed: Array) -> dict[str, list[int]]:
    """Runs on different shapes are different cases, named by the first shape that differs."""
    shapes: dict[int, dict[str, bytes]] = {run: {} for run in timed.tolist()}
    settled = set()
    for event, run in zip(nodes, run_of.tolist(), strict=True):
        if run in shapes and run not in settled:
            shapes[run][event.name] = bytes(event.args.input_type_shape)
            if event.args.op_name in _DATA_DEPENDENT:
                settled.add(run)
    labels = dict.fromkeys(shapes, "")
    shared = [name for name in shapes[int(timed[0])] if all(name in s for s in shapes.values())]
    for name in shared:
        seen: dict[str, set[bytes]] = {}
        for run, label in labels.items():
            seen.setdefault(label, set()).add(shapes[run][name])
        for label, distinct in seen.items():
            if len(distinct) > 1:
                texts = _differing_shapes(distinct)
                labels.update(
                    {r: label + texts[shapes[r][name]] for r in labels if labels[r] == label}
                )
    groups: dict[str, list[int]] = {}
    for run, label in labels.items():
        groups.setdefault(label, []).append(run)
    return groups


def _differing_shapes(distinct: set[bytes]) -> dict[bytes, str]:
    inputs = {
        raw: [str(*entry.values()).replace(" ", "") for entry in msgspec.json.decode(raw)]
        for raw in distinct
    }
    constant = [len(set(column)) == 1 for column in zip(*inputs.values(), strict=False)]
    return {
        raw: "".join(text for text, same in zip(texts, constant, strict=False) if not same)
        for raw, texts in inputs.items()
    }


def _add_shape(
    results: Results, label: str, run_times: Array, parts: list[tuple[str, str]], times: Array
) -> None:
    def add(metric: str, names: list[str], groups: list[str], table: Array) -> None:
        cases = np.arange(len(results.cases), len(results.cases) + len(names))
        results.cases += [f"{label}/{name}" if label and name else label or name for name in names]
        results.groups += groups
        results.add(metric, table.ravel(), cases.repeat(len(run_times)), independent=False)

    add("time", [""], [""], run_times)
    types = [op for _, op in parts]
    distinct, type_of = np.unique(types, return_inverse=True)
    by_type = np.zeros((len(distinct), len(run_times)))
    np.add.at(by_type, type_of, times)
    add("op_time", distinct.tolist(), distinct.tolist(), by_type)
    names = [name for name, _ in parts]
    if len(set(names)) < len(names):  # the branches of an If may give two operators one name
        names = [f"{name} ({op})" if names.count(name) > 1 else name for name, op in parts]
    add("node_time", names, types, times)
