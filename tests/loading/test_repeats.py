import numpy as np
import pandas as pd
import pytest

import onnxbench as ob
from tests.support import runs, verdicts, write, write_benchmark

SIDES = [["old", "new"], ["old/*.json", "new/*.json"], [{"old": "old/*", "new": "new"}]]


def made(here, names, a=1.0, b=5.0):
    for at, name in enumerate(names):
        write_benchmark(here / f"{name}.json", {"a": a * (1 + at / 100), "b": b * (1 + at / 100)})


def processes(df):
    return df.groupby("run", observed=True).source.nunique().tolist()


@pytest.mark.parametrize("sources", SIDES)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["run1", "run2", "run3"], ["run1", "run2", "run4", "run9"]),
        (["0", "1", "2"], ["0", "1", "2"]),
        (["kernels_1", "kernels_2", "kernels_3"], ["kernels_1", "kernels_2"]),
        (["old1", "old2", "old3"], ["new1", "new2", "new3"]),
        (["out", "out (1)", "out (2)"], ["out", "out (1)"]),
        (["2027-01-01", "2027-01-02", "2027-01-03"], ["2027-01-04", "2027-01-05"]),
        (["k_2027-01-01_10-00-00", "k_2027-01-01_10-05-00"], ["k_2027-01-02_09-00-00"]),
        (["k-20270101T100000Z", "k-20270101T100500Z"], ["k-1798884000", "k-1798884100"]),
    ],
)
def test_repeats_are_one_run_of_several_processes(here, sources, old, new):
    made(here / "old", old)
    made(here / "new", new, a=3)
    df = ob.load(*sources)
    assert list(df.run.cat.categories) == ["old", "new"]
    assert (set(df.key), processes(df)) == ({"a", "b"}, [len(old), len(new)])
    assert not df.duplicated(["run", "key", "metric", "sample"]).any()
    assert df.groupby("run", observed=True).position.first().tolist() == [0, 1]


@pytest.mark.parametrize("sources", SIDES)
@pytest.mark.parametrize(
    "names",
    [
        ["resnet18", "resnet50"],
        ["batch_1", "batch_2"],
        ["threads-1", "threads-2", "threads-3"],
        ["results_1", "results_8"],
        ["1", "2", "4"],
        ["mobilenet_v1", "mobilenet_v2"],
        ["ort_1.1", "ort_1.2"],
        ["gpt1", "gpt2"],
    ],
)
def test_different_things_pair_by_name(here, sources, names):
    made(here / "old", names)
    made(here / "new", names)
    df = ob.load(*sources)
    assert list(df.run.cat.categories) == ["old", "new"]
    assert set(df.key) == {f"{name}::{case}" for name in names for case in "ab"}


def test_numbered_files_with_unlike_results_or_cases_stay_apart(here):
    made(here, ["levels/experts_1"])
    made(here, ["levels/experts_2"], a=2, b=10)
    write_benchmark(here / "cases/run1.json", {"a": 1})
    write_benchmark(here / "cases/run2.json", {"b": 1})
    assert ob.load("levels").key.nunique() == 4
    assert set(ob.load("cases").key) == {"run1::a", "run2::b"}


@pytest.mark.parametrize("name", ["{model}_run{n}", "{model}/{n}", "rep{n}/{model}", "{n}/{model}"])
def test_each_thing_has_its_own_repeats(here, name):
    made(here, [name.format(model=m, n=n) for m in ("resnet18", "batch_8") for n in (1, 2, 3)])
    times = ob.load(".").query("metric == 'time'")
    assert times.key.value_counts().to_dict() == {
        f"{model}::{case}": 3 for model in ("resnet18", "batch_8") for case in "ab"
    }


@pytest.mark.parametrize(
    ("names", "keys"), [("123", {"a", "b"}), ("xy", {"x::a", "x::b", "y::a", "y::b"})]
)
def test_both_sides_in_one_folder(here, names, keys):
    made(here, [f"{side}_{name}" for side in ("old", "new") for name in names])
    df = ob.load("old_*.json", "new_*.json")
    assert (list(df.run.cat.categories), set(df.key)) == (["old", "new"], keys)


def test_a_template_settles_it_either_way(here):
    made(here, ["x/mon", "x/tue", "y/run1", "y/run2"])
    assert set(ob.load("x/{sample}.json").key) == {"a", "b"}
    assert ob.load("y/{name}.json").key.nunique() == 4


def test_unlike_files_whose_names_do_not_pair_are_no_baseline(here):
    made(here, ["old/resnet18", "new/resnet18_int8"])
    made(here, ["old/resnet50", "new/resnet50_int8"], a=2, b=10)
    df, old, new = ob.load_sides("old/*", "new/*")
    with pytest.raises(ob.OnnxBenchError, match="no case in common"):
        ob.compare(df, old, candidate=new)


def test_a_file_that_one_side_lacks_is_missing(here):
    made(here, ["old/bert", "old/gpt", "new/bert"])
    assert verdicts(ob.compare(ob.load("old/*", "new/*")))["gpt::a"] == "missing"


@pytest.mark.parametrize("tonight", ["tonight/run1.json", "tonight/*.json", "tonight"])
@pytest.mark.parametrize("night", ["2027-01-{:02}", "night{}"])
def test_earlier_nights_stay_a_baseline_of_several_runs(here, night, tonight):
    made(here / "nights", [night.format(day) for day in range(1, 11)])
    made(here / "tonight", ["run1", "run2"])
    df, old, new = ob.load_sides("nights/*.json", tonight)
    assert (len(old), len(new), set(df.key)) == (10, 1, {"a", "b"})


def test_several_candidates_and_one_glob_stay_runs(here):
    made(here, ["base", "try/fused", "try/tiled", "runs/run1", "runs/run2"])
    assert ob.load_sides("base.json", "try/*.json")[2] == ["fused", "tiled"]
    assert ob.load("runs/*.json").run.nunique() == 2


@pytest.mark.parametrize("sources", [["old", "new"], ["old/*.parquet", "new/*.parquet"]])
@pytest.mark.parametrize("name", ["{n}", "{side}_{n}", "2027-01-0{day}_10-0{n}-00"])
def test_saved_files_as_repeats(here, sources, name):
    for day, side in enumerate(["old", "new"], 1):
        for n in range(1, 3 + day):
            path = f"{side}/{name.format(side=side, n=n, day=day)}.parquet"
            ob.save(runs(**{side: {"x": [day, day + n / 100]}}), path)
    df = ob.load(*sources)
    assert (list(df.run.cat.categories), set(df.key), processes(df)) == (
        ["old", "new"],
        {"x"},
        [3, 4],
    )
    assert df["sample"].tolist() == [*range(6), *range(8)]


@pytest.mark.parametrize("source", ["archive", "archive/**/*.parquet"])
@pytest.mark.parametrize(
    ("name", "night"),
    [
        ("{model}-2027-01-0{n}", "2027-01-0{n}"),
        ("2027-01-0{n}/{model}", "2027-01-0{n}"),
        ("{model}_2027010{n}T0{hour}0000", "2027010{n}"),
        ("{model}_2027-01-0{n}_0{hour}-00-00", "2027-01-0{n}"),
        ("night{n}_{model}", "night{n}"),
        ("{model}/{n}", "{n}"),
        ("{model}_abc{n}def", "abc{n}def"),
    ],
)
def test_models_saved_each_night_are_one_run_a_night(here, source, name, night):
    for n in (1, 2, 3):
        for hour, model in enumerate(["resnet18", "resnet50"]):
            df = runs(**{f"2027-01-0{n} 0{hour}:00:00": {"batch=1": n}})
            df["timestamp"] = pd.Timestamp(2027, 1, n, hour, tz="UTC")
            if (n, model) != (2, "resnet18"):
                ob.save(df, f"archive/{name.format(model=model, n=n, hour=hour)}.parquet")
    df = ob.load(source)
    assert list(df.run.cat.categories) == [night.format(n=n) for n in (1, 2, 3)]
    assert set(df.key) == {"resnet18::batch=1", "resnet50::batch=1"}
    assert (df.position + 1 == df.value).all()


def test_any_repeats_keep_every_number(here):
    rng = np.random.default_rng(0)
    for trial in range(5):
        times = {side: rng.uniform(1, 1.2, rng.integers(2, 6)).round(6) for side in ("old", "new")}
        for side, values in times.items():
            for at, value in enumerate(values):
                write(here / f"{trial}/{side}/{at}.csv", f"name,time_s\nx,{value}\n")
        df = ob.load(f"{trial}/old/*", f"{trial}/new/*")
        assert (set(df.key), df.independent.any()) == ({"x"}, False)
        assert df.value.tolist() == [*times["old"], *times["new"]]


@pytest.mark.parametrize("name", ["{}/{}", "{}_{}"])
def test_the_newest_night_of_an_archive_with_a_damaged_file(here, name):
    days = [f"2027-01-0{day}" for day in range(1, 9)]
    for day in days:
        for model in ("bert", "gpt"):
            ob.save(runs(**{day + model: {"x": 1}}), f"archive/{name.format(day, model)}.parquet")
    write(here / f"archive/{name.format('2027-01-01', 'gpt')}.parquet", b"PAR1")
    df, old, new = ob.load_sides("archive", "archive/2027-01-08*", on_error="record")
    assert (old, new) == (days[:-1], days[-1:])
    assert df.run[df.metric == "unreadable_file"].tolist() == ["2027-01-01"]
    assert set(df.key[df.metric == "time"]) == {"bert::x", "gpt::x"}


def test_a_model_that_tonight_lacks_is_missing(here):
    for name in ("2027-01-01/bert", "2027-01-01/gpt", "2027-01-02/gpt"):
        ob.save(runs(**{name: {"x": 1}}), f"archive/{name}.parquet")
    df, old, new = ob.load_sides("archive", "archive/2027-01-02")
    assert verdicts(ob.compare(df, old, candidate=new)) == {"bert::x": "missing", "gpt::x": "same"}


def test_two_files_named_outright_are_two_runs(here):
    for name in ("fp32", "int8"):
        ob.save(runs(**{name: {"x": 1}}), f"{name}_2027-01-01.parquet")
    assert ob.load(*sorted(here.iterdir())).run.tolist() == ["fp32", "int8"]


@pytest.mark.parametrize(("nights", "tonight"), [(3, "tonight/run1.json"), (12, "tonight")])
def test_a_folder_of_nights_is_a_history_as_its_glob_is(here, nights, tonight):
    made(here / "nights", [f"2027-01-{day + 1:02}" for day in range(nights)])
    made(here / "tonight", ["run1", "run2"])
    write(here / "nights/2026-12-31.json", "")
    folder, glob = (ob.load_sides(n, tonight, on_error="record") for n in ("nights", "nights/*"))
    assert folder[1:] == glob[1:]
    assert len(folder[1]) == nights + 1
    assert folder[0].position.tolist() == glob[0].position.tolist()
    assert set(folder[0].query("metric == 'time'").key) == {"a", "b"}


@pytest.mark.parametrize("nights", [3, 12])
@pytest.mark.parametrize("files", [["gemm"], ["run1", "run2", "run3"]])
def test_a_dated_folder_is_one_night_however_many_processes_it_has(here, nights, files):
    days = [f"2027-01-{day + 1:02}" for day in range(nights)]
    for day in days:
        made(here / "nights" / day, files)
    (here / "nights/latest").symlink_to(days[-1])
    df, old, new = ob.load_sides("nights", f"nights/{days[-1]}")
    assert (old, new, processes(df)) == (days[:-1], days[-1:], [len(files)] * nights)
    assert ob.load_sides("nights", "nights/latest")[1:] == (old, new)


def test_a_week_of_nights_is_pooled_only_against_another(here):
    days = [f"2027-01-0{day}" for day in range(1, 8)]
    for folder in ("nights", "others"):
        made(here / folder, days)
    made(here / "main", ["run1", "run2"])
    assert ob.run_order(ob.load("nights")) == days
    assert ob.load_sides("main", "nights")[1:] == (["main"], days)
    assert processes(ob.load("nights", "others")) == [7, 7]


def test_saved_files_with_one_label_take_their_paths(here):
    for day in (1, 2, 3):
        ob.save(runs(results={"x": day}), f"archive/2027-01-0{day}/kernels.parquet")
    sides = ob.load_sides("archive", "archive/2027-01-03")[1:]
    assert sides == (["2027-01-01", "2027-01-02"], ["2027-01-03"])
    for name in "ab":
        ob.save(runs(old={"x": 1}, new={"x": 2}), f"pairs/{name}.parquet")
    df = ob.load("pairs")
    assert dict(zip(df.run, df.value, strict=True)) == {
        "a/old": 1,
        "a/new": 2,
        "b/old": 1,
        "b/new": 2,
    }


def test_a_candidate_that_was_measured_first_is_not_taken_for_the_baseline(here):
    for name, hour in (("candidate", 9), ("baseline", 10)):
        write(here / f"{name}.csv", f"name,time_s,date\nx,1,2027-01-01T{hour:02}:00\n")
    with pytest.raises(ob.OnnxBenchError, match="not clear whether"):
        ob.compare(ob.load("*.csv"))
