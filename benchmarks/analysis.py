"""Analysis through Python, beside Apache Otava and plain pandas."""

import json
from functools import partial
from pathlib import Path

import pandas as pd

import onnxbench as ob
from benchmarks import inputs
from benchmarks.timing import command, ratio


def rows():
    yield from history_rows()
    df = ob.load(*inputs.operators(20_000))
    cmp = ob.compare(df)

    def medians():
        df.groupby(["run", "variant", "key", "metric"], observed=True).value.median()

    for function, frame in [
        *((function, df) for function in (ob.compare, ob.summarize, ob.efficiency)),
        *((function, cmp) for function in (ob.rollup, ob.gate, ob.verdict)),
    ]:
        work = f"`{function.__name__}`, 20,000 operator cases"
        yield ratio(work, partial(function, frame), medians, "a pandas median per series")


def history_rows():
    df = inputs.frame(200, 200)
    ob.save(df, "history.parquet")
    wide = df.pivot(index="run", columns="key", values="value").set_axis(
        [f"m{at}" for at in range(200)], axis=1
    )
    wide.set_axis(pd.date_range("2026-01-01", periods=200, name="time", tz="UTC")).to_csv(
        "history.csv"
    )
    test = {"type": "csv", "file": "history.csv", "time_column": "time", "metrics": list(wide)}
    Path("otava.yaml").write_text(json.dumps({"tests": {"t": test}}))
    otava = command("otava", "analyze", "--config-file", "otava.yaml", "t", "--since", "2025-01-01")
    work = "200 series x 200 runs"
    yield ratio(
        f"`changepoints`, {work}", lambda: ob.changepoints(df), otava, "Otava's run", "0.1", 2
    )
    ours = command("onnxbench", "history", "history.parquet")
    yield ratio(f"`onnxbench history`, {work}", ours, otava, "Otava's run", repeats=2)
