"""How often the verdicts are right, on SYNTHETIC runs whose truth is known."""

from pathlib import Path

import numpy as np

import onnxbench as ob
from benchmarks import inputs
from tests.analysis.test_history import planted_steps
from tests.analysis.test_statistics import TARGETS, compared, score


def rows():
    seeds = range(inputs.SEED, inputs.SEED + 100)
    for scenario, (least, most) in TARGETS.items():
        found, alarms, held = np.mean(
            [score(Path(), scenario, seed) for seed in seeds[:20]], axis=0
        )
        figure = f"{found:.1f} of 200 found, {alarms:.1f} false, intervals hold {held:.1%}"
        yield (
            f"`{scenario}`, 2,000 cases, mean of 20 seeds",
            figure,
            f"at least {least}, at most {most}, 93 to 97%",
        )
        rejected = sum(
            not ob.gate(compared(Path(), scenario, 200, seed, False)).empty for seed in seeds
        )
        yield f"`{scenario}`, 200 unchanged cases", f"{rejected} of 100 seeds rejected", "at most 5"
    found, spurious = np.mean([planted_steps(seed) for seed in seeds[:20]], axis=0)
    work = "200 series of 200 runs, 20 with a 10% step, mean of 20 seeds"
    yield work, f"{found:.1f} found to within one run, {spurious:.1f} spurious", "20, at most 2"
