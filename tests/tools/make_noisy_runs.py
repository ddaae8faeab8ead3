#!/usr/bin/env python3
"""Write two SYNTHETIC Google Benchmark files in which every tenth case was slowed on purpose.

Standard library only. A planted case's name ends in "/0".
"""

import argparse
import json
import math
import random
from pathlib import Path

# name: samples a side, range of per-case noise, slowdown, share of samples that are outliers
SCENARIOS = {
    "steady": (10, (0.02, 0.02), 1.10, 0.0),
    "three": (3, (0.02, 0.02), 1.10, 0.0),
    "rough": (10, (0.01, 0.08), 1.15, 0.05),
    "single": (1, (0.02, 0.02), 1.30, 0.0),
}


def write_runs(out: Path, scenario: str, cases: int, seed: int, planted: bool = True) -> None:
    samples, (low, high), slowdown, outliers = SCENARIOS[scenario]
    rng = random.Random(seed)
    truth = [(10 ** rng.uniform(2, 6), low * (high / low) ** rng.random()) for _ in range(cases)]
    out.mkdir(parents=True, exist_ok=True)
    for side in ("baseline", "candidate"):
        rows = []
        for i, (time, noise) in enumerate(truth):
            if planted and side == "candidate" and i % 10 == 0:
                time *= slowdown
            name = f"BM_Op{i // 10}/{i % 10}"
            for k in range(samples):
                value = time * math.exp(rng.gauss(0, noise))
                if rng.random() < outliers:
                    value *= rng.uniform(1.5, 3)
                rows.append(
                    dict(
                        name=name,
                        family_index=i // 10,
                        per_family_instance_index=i % 10,
                        run_name=name,
                        run_type="iteration",
                        repetitions=samples,
                        repetition_index=k,
                        threads=1,
                        iterations=1000,
                        real_time=value,
                        cpu_time=value * 0.99,
                        time_unit="ns",
                    )
                )
        context = dict(date="2026-01-01T00:00:00+00:00", host_name="synthetic", num_cpus=2)
        text = json.dumps(dict(context=context, benchmarks=rows), indent=2)
        (out / f"{side}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unchanged", action="store_true", help="plant nothing")
    args = parser.parse_args()
    write_runs(args.out, args.scenario, args.cases, args.seed, not args.unchanged)
