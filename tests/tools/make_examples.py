"""Write the SYNTHETIC examples in data/: `python tests/tools/make_examples.py`."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

TOOLS = Path(__file__).parent
DATA = TOOLS.parents[1] / "data"


def write_operators():
    with tempfile.TemporaryDirectory() as folder:
        options = ["-n", "200", "--ops", "10", "--candidate-root", "/ci/zoo"]
        subprocess.run([sys.executable, TOOLS / "make_gtest_runs.py", folder, *options], check=True)
        for side in ("baseline", "candidate"):
            packed = gzip.compress(Path(folder, f"{side}.xml").read_bytes(), mtime=0)
            (DATA / "synthetic_operators" / f"{side}.xml.gz").write_bytes(packed)


def write_history(nights=60):
    rng = np.random.default_rng(0)
    night = np.arange(nights)
    levels = {
        ("resnet50", 1): 8.1 * np.where(night >= 41, 1.18, 1),
        ("resnet50", 8): 52.0 * np.where(night >= 41, 1.12, 1),
        ("bert-base", 1): 21.0 * np.where(night >= 17, 0.8, 1),
        ("bert-base", 8): np.full(nights, 140.0),
        ("whisper-tiny", 1): 96.0 * (1 + 0.2 * (night - 15).clip(0) / nights),
        ("mobilenet", 1): 1.9 * np.where(night == 30, 1.6, 1),
    }
    dates = pd.date_range("2026-11-02 02:00", periods=nights)
    rows = [
        (f"night{at + 1}", dates[at], model, batch, round(level[at] * rng.lognormal(0, 0.015), 3))
        for at in night
        for (model, batch), level in levels.items()
    ]
    table = pd.DataFrame(rows, columns=["run", "date", "model", "batch_size", "latency_ms"])
    table.to_csv(DATA / "synthetic_history.csv", index=False)


if __name__ == "__main__":
    write_operators()
    write_history()
