"""Where the time goes: onnxruntime's profile of runs that are not timed."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pandas as pd

from onnxbench.loading.load import load
from onnxbench.runtime.inputs.cases import ONLY_CASE, Cases
from onnxbench.runtime.measurement import Measurement
from onnxbench.runtime.model.model import Model
from onnxbench.runtime.timing.rounds import run_rounds
from onnxbench.runtime.variants import OnnxVariant
from onnxbench.schema import PART_TIMES

# Each sample costs a session of its own, and a profile is 1 KB for each node in each run.
MAX_ROUNDS = 5
RUNS = 5
PART = ["metric", "key", "group"]


def add_profiles(
    measurement: Measurement,
    variants: dict[str, OnnxVariant],
    cases: Cases,
    times: dict[tuple[str, str], float],
    rounds: int,
    progress: bool,
) -> None:
    """Add each operator's and node's time, and their share of each (variant, case)'s `times`."""

    def turn(label: str) -> nullcontext[Callable[[str], pd.Series]]:
        return nullcontext(partial(_profile, variants[label], cases))

    profiles = run_rounds(
        measurement, variants, turn, min(rounds, MAX_ROUNDS), progress, "profiling"
    )
    for (label, key), samples in profiles.items():
        table = pd.concat(samples, axis=1, ignore_index=True).fillna(0)
        whole = measurement.results[label, key]
        prefix = "" if whole.cases == [ONLY_CASE] else f"{whole.cases[0]}/"
        measurement.results[label, f"{key}/"] = results = replace(
            whole, cases=[], groups=[], columns=[]
        )
        for (metric, name, op_type), values in zip(table.index, table.to_numpy(), strict=True):
            results.add(metric, values, len(results.cases), independent=False)
            results.cases.append(prefix + name)
            results.groups.append(op_type)
        measurement.case_env[f"{key}/"] = measurement.case_env.get(key, {}) | {"clock_tick": 1e-6}
        total = table.query("metric == 'op_time'").sum().median()
        whole.add("profile_coverage", total / times[label, key])


def _profile(variant: OnnxVariant, cases: Cases, key: str) -> pd.Series:
    """The median time of each part, over the runs of a new session."""
    with tempfile.TemporaryDirectory() as folder:
        profiling = {"enable_profiling": True, "profile_file_prefix": f"{folder}/profile"}
        options = {**variant.settings.session_options, **profiling}
        model = Model.from_settings(replace(variant.settings, session_options=options))
        feeds = cases.for_model(cases.feeds[key], model.inputs)
        for _ in range(RUNS + 1):  # The reader leaves out the first, as warm-up.
            model.run(feeds)
        frame = load(model.session.end_profiling(), progress=False)
    parts = frame[frame["metric"].isin(PART_TIMES)].astype(dict.fromkeys(PART, str))
    return parts.groupby(PART, sort=False)["value"].median()
