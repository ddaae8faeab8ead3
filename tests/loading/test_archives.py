"""Every usual layout of an archive gives a run a night, in every way that it is named."""

import os
from pathlib import Path

import pandas as pd
import pytest

import onnxbench as ob
from tests.support import runs, write

MODELS = {"bert": 1, "gpt": 2}
# A file's path, and the part of the archive that holds one night.
LAYOUTS = {
    "{date}/{model}": "{date}",
    "{date}_{commit}/{model}": "{date}_{commit}",
    "{date}/{model}/run{process}": "{date}",
    "{date}/{model}_run{process}": "{date}",
    "{date}/run{process}": "{date}",
    "{date}/results": "{date}",
    "{date}/{model}_{date}T0{hour}00": "{date}",
    "{date}": "{date}.*",
    "{date}_run{process}": "{date}_*",
    "results_{date}": "results_{date}.*",
    "{model}_{date}": "*_{date}.*",
    "{date}_{model}": "{date}_*",
    "{model}/{date}": "*/{date}.*",
    "{model}_{date}_0{hour}-00-00": "*_{date}_*",
    "{build}/{model}": "{build}",
    "{build}/run{process}": "{build}",
    "build-{build}/results": "build-{build}",
    "{commit}/{model}": "{commit}",
}


def fields(night):
    return dict(
        date=f"2027-01-{night:02}",
        day=f"{night:02}",
        build=95 + night,
        commit=f"{(17 - night) * 99991:06x}a1",
    )


def put(path, value, when):
    if path.endswith(".csv"):
        write(Path(path), f"name,time_s,date\nx,{value},{when:%Y-%m-%dT%H:%M}\n")
    else:
        ob.save(runs(**{f"{when}": {"x": value}}).assign(timestamp=when), path)


def archive(layout, suffix, nights):
    """A time is 100 a night, plus 1 or 2 for its model. Gives each night's sorted times."""
    models = MODELS if "model" in layout else {"": 0}
    processes = (1, 2, 3) if "process" in layout else (1,)
    for night in range(1, nights + 1):
        for model, hour in models.items():
            for process in processes:
                name = layout.format(model=model, hour=hour, process=process, **fields(night))
                when = pd.Timestamp(2027, 1, night, hour, process, tz="UTC")
                put(f"archive/{name}.{suffix}", 100 * night + hour, when)
    extras = sorted([*models.values()] * len(processes))
    return [[100 * night + extra for extra in extras] for night in range(1, nights + 1)]


def times(df, labels):
    return [sorted(df.value[df.run == label]) for label in labels]


def assert_a_key_a_model(df):
    assert df.key.nunique() == (df.value % 100).nunique()
    assert ((df.value % 100).groupby(df.key, observed=True).nunique() == 1).all()


@pytest.mark.parametrize("nights", [2, 3, 8])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_newest_night_against_the_others(here, layout, suffix, nights):
    expected = archive(layout, suffix, nights)
    newest = "archive/" + LAYOUTS[layout].format(**fields(nights))
    for source in ("archive", "archive/*/*" if layout == "{model}/{date}" else "archive/*"):
        df, old, new = ob.load_sides(source, newest)
        assert sorted(times(df, old)) == expected[:-1]
        assert times(df, new) == expected[-1:]
        assert_a_key_a_model(df)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_archive_by_itself(here, layout, suffix):
    expected = archive(layout, suffix, 7 if "date" not in layout else 3)
    for source in ("archive", "archive/*/*" if layout == "{model}/{date}" else "archive/*"):
        df = ob.load(source)
        assert times(df, ob.run_order(df)) == expected
        assert_a_key_a_model(df)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("layout", ["{date}/{model}", "{model}_{date}"])
def test_a_night_that_is_not_in_the_archive_yet(here, layout, suffix):
    expected = archive(layout, suffix, 3)
    for model, hour in MODELS.items():
        put(f"tonight/{model}.{suffix}", 400 + hour, pd.Timestamp(2027, 1, 4, tz="UTC"))
    for tonight in ("tonight", "tonight/*"):
        df, old, new = ob.load_sides("archive", tonight)
        assert times(df, [*old, *new]) == [*expected, [401, 402]]
        assert_a_key_a_model(df)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("again", ["2027-01-03-2", "2027-01-03_rerun"])
def test_a_night_that_was_run_again_is_a_run_of_its_own(here, suffix, again):
    expected = archive("{date}/{model}", suffix, 3)
    for model, hour in MODELS.items():
        put(f"archive/{again}/{model}.{suffix}", 400 + hour, pd.Timestamp(2027, 1, 3, 9, tz="UTC"))
    os.symlink(again, "archive/latest")
    df = ob.load("archive")
    assert times(df, ob.run_order(df)) == [*expected, [401, 402]]
    assert ob.load_sides("archive", "archive/latest")[2] == [again]


def test_a_date_as_three_folders(here):
    expected = archive("2027/01/{day}/{model}", "csv", 3)
    df, old, new = ob.load_sides("archive", "archive/2027/01/03")
    assert (times(df, [*old, *new]), new) == (expected, ["2027/01/03"])


def test_a_newest_night_without_results_is_no_pass_of_the_one_before(here):
    archive("{date}/{model}", "csv", 3)
    write(here / "archive/2026-12-31/run.log", "Segmentation fault")
    assert ob.load("archive").run.nunique() == 3
    (here / "archive/2027-01-04").mkdir()
    with pytest.raises(ob.OnnxBenchError, match="2027-01-04: the newest night has no results"):
        ob.load("archive")


def test_models_that_were_each_measured_once_are_no_history(here):
    for day, model in enumerate(["bert", "gpt", "vit"], 1):
        put(f"results/{model}_2027-01-0{day}.csv", day, pd.Timestamp(2027, 1, day))
    assert ob.load("results").run.nunique() == 1


def test_commits_with_no_time_are_not_put_in_the_order_of_the_alphabet(here):
    paths = [f"archive/{fields(night)['commit']}.csv" for night in range(1, 13)]
    for night, path in enumerate(paths):
        write(here / path, f"name,time_s\nx,{1 + night / 1000}\n")
    df, old, new = ob.load_sides("archive/*", paths[-1])
    for unordered in (lambda: ob.compare(df, old, candidate=new), lambda: ob.changepoints(df)):
        with pytest.raises(ob.OnnxBenchError, match="not clear whether"):
            unordered()
    assert ob.run_order(ob.load(paths)) == [Path(path).stem for path in paths]


def test_a_template_or_the_other_sides_names_overrule_the_dates(here):
    archive("{date}", "csv", 8)
    assert ob.load("archive/{sample}.csv").run.nunique() == 1
    for depth in range(10, 18):
        put(f"old/resnet_{depth}.csv", depth, pd.Timestamp(2026, 12, depth))
        put(f"new/resnet_{depth}.csv", depth, pd.Timestamp(2027, 1, 1))
    assert ob.load("old", "new").groupby("run", observed=True).key.nunique().tolist() == [8, 8]


def test_a_file_without_a_date_is_a_night_with_the_same_keys(here):
    archive("results_{date}", "csv", 3)
    put("archive/latest.csv", 400, pd.Timestamp(2027, 1, 4))
    df = ob.load("archive")
    assert (ob.run_order(df)[-1], set(df.key)) == ("latest", {"x"})
