"""Whole commands, beside pytest-benchmark, pyperf, and papermill with nbconvert."""

import json
import os
from pathlib import Path

import nbformat
import pyperf

import onnxbench as ob
from benchmarks import inputs
from benchmarks.timing import command, peak_megabytes, ratio
from tests.support import SAMPLES, write

GATED = (0, 1)


def rows():
    for cases in (20, 2000, 20_000):
        yield from peer_rows(cases)
    yield from report_rows()


def peer_rows(cases):
    """The same samples, each tool in its own format."""
    paths = inputs.google_benchmark(cases)
    document = json.loads((SAMPLES / "pytest_benchmark/ort_with_data.json").read_text())
    model = document["benchmarks"][0]
    for side, path in zip(inputs.SIDES, paths, strict=True):
        samples = ob.load(path, select={"metric": "time"}).groupby("key").value.agg(list)
        suite = [
            pyperf.Benchmark([pyperf.Run(times, metadata={"name": key}, collect_metadata=False)])
            for key, times in samples.items()
        ]
        pyperf.BenchmarkSuite(suite).dump(f"{side}.pyperf.json", replace=True)
        tests = [
            {
                **model,
                "name": key,
                "fullname": key,
                "extra_info": {},
                "stats": {**model["stats"], "data": times, "rounds": len(times)},
            }
            for key, times in samples.items()
        ]
        write(Path(f"{side}.json"), {**document, "benchmarks": tests})
    work = f"`onnxbench compare`, {cases:,} cases x 10"
    files = [f"{side}.json" for side in inputs.SIDES]
    repeats = 5 if cases < 20_000 else 1
    ours, peer = (
        command("onnxbench", "compare", *files, codes=GATED),
        command("pytest-benchmark", "compare", *files),
    )
    yield ratio(
        f"{work}, pytest-benchmark's files",
        ours,
        peer,
        "`pytest-benchmark compare`",
        repeats=repeats,
    )
    peer = command("pyperf", "compare_to", *(f"{side}.pyperf.json" for side in inputs.SIDES))
    ours = command("onnxbench", "compare", *paths, codes=GATED)
    yield ratio(
        f"{work}, Google Benchmark's files", ours, peer, "`pyperf compare_to`", repeats=repeats
    )


def report_rows():
    setup = "import numpy as np, seaborn as sns\nx = np.random.default_rng(0).normal(size=50)"
    plots = ["histplot(x)", "scatterplot(x=x, y=x)", "lineplot(x)", "barplot(x[:10])"]
    cells = map(
        nbformat.v4.new_code_cell,
        ["%matplotlib inline", setup, *(f"sns.{plot};" for plot in plots)],
    )
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), "plain.ipynb")

    def plain():
        command("papermill", "plain.ipynb", "ran.ipynb", "-k", "python3", "-l", "python")()
        command("jupyter-nbconvert", "--to", "html", "ran.ipynb")()

    name = "papermill + nbconvert"
    for work, sources, target in [
        ("20 cases", inputs.google_benchmark(20), "1"),
        ("20,000 operator cases", inputs.operators(20_000), "2"),
    ]:
        ours = command("onnxbench", "compare", *sources, "-o", "r.html", codes=GATED)
        yield ratio(f"the compare report, {work}", ours, plain, name, target)
    yield (
        f"the compare report, {work}, size",
        f"{os.path.getsize('r.html') / 1e6:.1f} MB",
        "under 10 MB",
    )
    peak = peak_megabytes(
        f"ob.report('compare', baseline={sources[0]!r}, candidate={sources[1]!r})"
    )
    yield f"the compare report, {work}, peak memory", f"{peak:.0f} MB", ""
    for notebook in ("discrepancy", "generation", "operators", "history"):
        ours = command("onnxbench", "report", notebook, codes=GATED)
        yield ratio(f"the {notebook} report, on its example", ours, plain, name, repeats=2)
