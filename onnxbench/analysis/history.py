"""`changepoints`: the runs at which a series stepped, or began to drift."""

import numpy as np
import pandas as pd
from natsort import natsorted

from onnxbench.analysis.compare import Labels
from onnxbench.analysis.comparison import check_threshold
from onnxbench.analysis.segments import find_shifts
from onnxbench.analysis.series import (
    choose,
    codes,
    combined,
    described,
    estimate,
    is_metric,
    labels,
    numbering,
    starts_of,
    used,
    where,
)
from onnxbench.analysis.verdicts import ERROR_FLOOR, ERROR_GROWTH, judged_by_default
from onnxbench.errors import OnnxBenchError
from onnxbench.frames import checked
from onnxbench.schema import ERRORS

MIN_RUNS = 4
_CELLS_AT_ONCE = 2**19  # keeps the working arrays in the processor's cache


def run_order(frame: pd.DataFrame) -> list[str]:
    """By time if every run has one, else naturally by name: `run9` before `run10`."""
    runs = natsorted(used(frame, "run"))
    times = frame.groupby("run", observed=True)["timestamp"].min()
    return runs if times.isna().any() else sorted(runs, key=times.to_dict().__getitem__)


def changepoints(df: pd.DataFrame, threshold: float = 0.05, metrics: Labels = None) -> pd.DataFrame:
    """Find where each case's history stepped or drifted: a row per change, oldest first.

    Runs are ordered by time, else naturally by name. Spikes of one or two runs are passed over.
    `threshold` is the smallest change that matters; errors follow the rule of `compare`. `metrics`
    are those to search, by default the ones that `compare` judges.

    Returns
    -------
    run, until
        The first run after the step. A drift goes from `run` to `until`.
    before, after, change
        The levels in `unit`, and after / before - 1.
    speedup, verdict, kind
        Above 1 is better; `better` or `worse`; `step` or `drift`.
    runs_since
        How many runs show the new level, or later ones. A step with 1 may yet prove a spike.

    Examples
    --------
    >>> ob.changepoints(ob.load("nightly/*.json"))
    """
    frame = checked(df)
    check_threshold(threshold)
    runs = run_order(frame)
    if len(runs) < MIN_RUNS:
        raise OnnxBenchError(
            f"a history needs at least {MIN_RUNS} runs, but there are {len(runs)}. "
            "Load a run per match of a glob, such as 'nightly/*.xml', or use compare."
        )
    frame["run"] = frame["run"].cat.set_categories(runs)
    found = estimate(frame, ("variant", "key", "metric", "run"), directed=True)
    series = numbering(combined(frame, ("variant", "key", "metric"))[found.row])
    if np.bincount(series).max(initial=0) < MIN_RUNS:
        raise OnnxBenchError(f"no case is in {MIN_RUNS} runs. Load all runs in the same way.")
    if metrics is None:
        case = numbering(combined(frame, ("variant", "key"))[found.row])
        wanted = judged_by_default(frame, found.row, case)
    else:
        wanted = where(frame, "metric", choose(frame, "metric", metrics).__contains__)[found.row]
    is_error = is_metric(frame, ERRORS)
    floor = np.select([is_error, is_metric(frame, ["matching_tokens"])], [ERROR_FLOOR, 0.5], 0)
    levels = np.maximum(found.value, floor[found.row])
    wanted &= ~found.failed & (levels > 0) & np.isfinite(levels)
    rows, values, logs = found.row[wanted], found.value[wanted], np.log(levels[wanted])

    starts = starts_of(series[wanted])
    lengths = np.diff(starts, append=len(rows))
    changes = []
    alike = pd.Series(starts).groupby([lengths, codes(frame, "metric")[rows[starts]]])
    for _, members in alike:
        length = int(lengths[members.index[0]])
        pieces = np.array_split(members.to_numpy(), 1 + len(members) * length // _CELLS_AT_ONCE)
        for piece in (p for p in pieces if length >= MIN_RUNS and len(p)):
            for at, shift in find_shifts(logs[piece[:, None] + np.arange(length)], len(rows)):
                first, last = piece[at] + shift.first, piece[at] + shift.last
                before, after = np.exp([shift.before, shift.after])
                least = ERROR_GROWTH if is_error[rows[first]] else 1 + threshold
                if max(after / before, before / after) > least:
                    # A level at the floor is not what was measured: show the nearest real value.
                    at_floor = np.isclose([before, after], floor[rows[first]], atol=0)
                    before, after = np.where(at_floor, values[[first - 1, last]], [before, after])
                    changes.append((first, last, before, after, length - shift.first))
    first, last, before, after, since = np.array(changes).reshape(-1, 5).T
    first_row, last_row = rows[first.astype(int)], rows[last.astype(int)]
    higher = where(frame, "better", lambda better: better == "higher")[first_row]
    ratio = after / np.where(before > 0, before, np.nan)
    table = pd.DataFrame(
        {
            **described(frame, first_row, ("variant", "key", "group", "metric", "unit", "run")),
            "until": pd.Categorical.from_codes(codes(frame, "run")[last_row], labels(frame, "run")),
            "before": before,
            "after": after,
            "change": ratio - 1,
            "speedup": np.where(ratio > 0, ratio, np.nan) ** np.where(higher, 1, -1),
            "verdict": pd.Categorical(np.where((after > before) == higher, "better", "worse")),
            "kind": pd.Categorical(np.where(first == last, "step", "drift")),
            "runs_since": since.astype(int),
            **described(frame, first_row, ["better"]),
        }
    )
    return table.sort_values(["run", "variant", "key"], kind="stable", ignore_index=True)
