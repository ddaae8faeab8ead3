"""What each column of a table becomes, and the tables that could pass in silence."""

import gzip
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

import onnxbench as ob
from onnxbench.readers.results import Options
from onnxbench.readers.table import explain
from tests.support import content, values, write


@pytest.fixture
def load(tmp_path):
    return lambda data, name="t.csv", **options: ob.load(write(tmp_path / name, data), **options)


@pytest.fixture
def verdicts(tmp_path):
    def compare(old, new, metric="time", **options):
        paths = write(tmp_path / "old.csv", old), write(tmp_path / "new.csv", new)
        cmp = ob.compare(ob.load(*paths, **options)).query("metric == @metric")
        return dict(zip(cmp.key, cmp.verdict, strict=True))

    return compare


@pytest.fixture
def workbook(tmp_path):
    def save(rows, change=lambda sheet: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("Satisfies Constraints,latency_ms", "Yes,5", "No,50"),
        ("Fits in RAM,latency_ms", "\u2713,5", "\u2717,50"),
        ("result,latency_ms", "cat,5", "dog,50"),
        ("Speedup,latency_ms", "baseline,5", "0.1x,50"),
        ("latency_ms,Speedup", "5,2.0x", "50,0.7x"),
        ("latency_ms,Rating", "5,fast", "50,slow"),
        ("latency_ms,num_nodes", "5,100", "50,120"),
        ("Size,latency_ms", "13 MB,5", "14 MB,50"),
        ("tile,latency_ms", "n/a,5", ",50"),
        ("started,latency_ms", "2027-01-04 10:00,5", "2027-01-05 10:00,50"),
    ],
)
def test_an_outcome_or_an_empty_column_never_enters_a_key(verdicts, header, old, new):
    assert verdicts(f"model,{header}\na,{old}\n", f"model,{header}\na,{new}\n") == {"a": "worse"}


@pytest.mark.parametrize(
    ("setting", "one", "other"),
    [("io_binding", False, True), ("version", 1.2, 1.3), ("sparsity", 0.5, 0.9), ("zork", 1, 2)],
)
def test_repeats_never_pool_rows_that_differ_in_a_setting(verdicts, setting, one, other):
    table = f"engine,model,{setting},latency_ms\n" + f"ort,a,{one},20\nort,a,{other},TIME\n" * 2
    found = verdicts(table.replace("TIME", "10"), table.replace("TIME", "19"), repeats="samples")
    assert found == {f"a/{setting}={one}": "same", f"a/{setting}={other}": "worse"}


def test_keys_leave_out_a_label_but_not_a_setting(load):
    text = "model,seed,batch,latency_ms,misses\na,1,1,1,5\na,2,1,1,6\na,1,8,1,7\n"
    assert set(load(text, keys=["model"], repeats="samples").key) == {"a/batch=1", "a/batch=8"}


@pytest.mark.parametrize("name", ["seq", "seq_len", "sequence_length"])
def test_a_size_is_in_the_key_wherever_it_stands(load, name):
    assert load(f"model,latency_ms,{name}\na,1,128\n").key.tolist() == [f"a/{name}=128"]


def test_a_sweep_over_bytes_is_in_the_key(load):
    assert load("size_kb,latency_ms\n1,1\n2,2\n").key.tolist() == ["size_kb=1", "size_kb=2"]


def test_a_setting_outside_the_key_is_recorded(load):
    assert json.loads(load("model,latency_ms,gpu\na,1,T4\n").env[0])["gpu"] == "T4"


@pytest.mark.parametrize(
    ("column", "cells", "failed"),
    [
        ("Status", ["\u2713", "Y", "OK ", "good", "\u2705 Pass", "\u2714\ufe0f"], []),
        ("Status", ["\u2713", "\u2717", "N", "segfault"], [1, 2, 3]),
        ("result", ["cat", "dog"], []),
        ("result", ["pass", "mismatch"], [1]),
        ("Status", ["ok.", "\uff2f\uff2b"], []),
        ("correct", ["True", "False"], [1]),
        ("Pass", ["yes", "no"], [1]),
        ("Check", ["PASS", "FAIL"], [1]),
        ("compile_error", ["", "no kernel"], [1]),
    ],
)
def test_which_rows_fail(load, column, cells, failed):
    df = load(f"model,time_s,{column}\n" + "".join(f"m{i},1,{c}\n" for i, c in enumerate(cells)))
    assert df.key.tolist() == [f"m{at}" for at in range(len(cells))]
    assert df.index[df.status == "failed"].tolist() == failed


def test_errors_a_second_are_not_a_throughput(verdicts):
    table = "model,requests/s,errors/s\na,100,{}\n"
    assert verdicts(table.format(1), table.format(50), "errors_per_s") == {"a": "worse"}


@pytest.mark.parametrize(("cell", "status"), [("", "skipped"), ("#NUM!", "ok"), ("#DIV/0!", "ok")])
def test_a_figure_that_is_not_there_still_has_its_row(load, workbook, cell, status):
    rows = [["model", "latency_ms", "max_abs_error"], ["a", 1, cell], ["b", 5, 1e-4]]
    for df in (load("".join(",".join(map(str, r)) + "\n" for r in rows)), ob.load(workbook(rows))):
        (row,) = df.query("key == 'a' and metric == 'max_abs_error'").itertuples()
        assert (np.isnan(row.value), row.status) == (True, status)


def test_an_accuracy_above_one_stays_and_gets_advice_that_works(load):
    row = load("model,top1\na,40\n").iloc[0]
    assert (row.metric, row.value) == ("accuracy", 40)
    assert "metrics={'top1': '%'}" in row.note
    assert load("model,top1\na,40\n", metrics={"top1": "%"}).value.tolist() == [0.4]


@pytest.mark.parametrize("cells", ["a;2.850\nb;2.400\n", "a;950\nb;2.850\n"])
def test_a_point_that_may_group_thousands_is_refused(load, cells):
    with pytest.raises(ob.OnnxBenchError, match=r"'2\.850' may be a decimal mark or group"):
        load(f"Model;Latency (us)\n{cells}")


def test_a_last_line_without_an_end_has_a_note(load):
    assert load("model,latency_ms\na,10\nb,3").note.str.contains("no end").tolist() == [False, True]


def test_advice_names_no_unit_that_could_be_wrong(load):
    with pytest.raises(ob.OnnxBenchError, match=r"'p50 latency': 'UNIT', 'p99 latency': 'UNIT'"):
        load("model,p50 latency,p99 latency\na,9900,11000\n")


@pytest.mark.parametrize(("cell", "shown"), [(0.925, "0.0%"), (92.5, "General"), (92.5, '0.0"%"')])
def test_a_percent_header_over_a_percent_cell(workbook, cell, shown):
    def change(sheet):
        sheet["B2"].number_format = shown

    df = ob.load(workbook([["Model", "Accuracy (%)"], ["a", cell]], change))
    assert df.value.tolist() == pytest.approx([0.925])


@pytest.mark.parametrize(
    "rows",
    [
        [["Model", "Latency (ms)", None], [None, "FP32", "INT8"], ["a", 10, 5]],
        [["Model", "Batch", "Host A"], [None, None, "FPS"], ["a", 1, 30]],
        [[None, "FP32", "INT8"], ["Model", "Latency (ms)", "Latency (ms)"], ["a", 10, 5]],
    ],
)
def test_a_header_of_several_rows_is_named(workbook, rows):
    with pytest.raises(ob.OnnxBenchError, match="the header has several rows"):
        ob.load(workbook(rows))


def test_what_would_fill_the_memory_is_refused(workbook, load):
    path = workbook([["model", "time_s"], ["a", 1]], lambda sheet: sheet.cell(2**20, 16384, "x"))
    with pytest.raises(ob.OnnxBenchError, match="XFD1048576"):
        ob.load(path)
    with pytest.raises(ob.OnnxBenchError, match="limit of 2,000,000 lines"):
        load(gzip.compress(b"model,time_s\n" + b"a,1\n" * 2_000_001), "t.csv.gz")


def test_an_operator_called_mean_and_a_last_case_without_a_time_stay(load):
    assert load("op,time_s\nAdd,1\nMul,2\nMean,4\n").key.tolist() == ["Add", "Mul", "Mean"]
    assert load("op,time_s\nAdd,1\nResNet 50,\n").key.tolist() == ["Add", "ResNet 50"]
    assert (
        load("op,time_s,status\nAdd,1,ok\nMul,,no kernel for it\n").status.tolist()[1] == "failed"
    )


def test_the_tables_of_a_markdown_page_go_by_their_headings(load):
    table = "Model | Speed\n--- | ---\na | {} tok/s\n\n".replace("Speed", "Throughput")
    options = "| Option | Latency |\n|---|---|\n| fast | low |\n"
    df = load(f"## CPU\n{table.format(10)}## GPU\n{table.format(90)}{options}", "t.md")
    assert dict(zip(df.key, values(df, "throughput"), strict=True)) == {"CPU/a": 10, "GPU/a": 90}


def test_advice_for_one_table_of_several_works(load):
    text = "# A\nop|latency\n-|--\na|5\n\n# B\nop|time_s\n-|--\na|2\n"
    assert values(load(text, "t.md", metrics={"latency": "ms"})) == [0.005, 2]


@pytest.mark.parametrize("name", ["t.csv", "t.md"])
def test_only_the_cells_may_tell_of_a_metric(load, name):
    text = "Model|Mean|Eval|Other\n" + "-|--|--|--\n" * name.endswith("md")
    df = load(
        text + "a|2 ms|90 Tokens/s|1 errors/s\na|3 ms|80 Tokens/s|1 errors/s\n",
        name,
        repeats="samples",
    )
    assert set(df.key) == {"a"}
    assert dict(zip(df.metric, df.better, strict=True)) == {
        "time": "lower",
        "eval": "higher",
        "other": "lower",
    }


def test_rows_of_name_value_and_unit(load):
    df = load("name,value,unit\nserve,70,req/s\nload,12,ms\n")
    assert df[["key", "metric", "value"]].to_numpy().tolist() == [
        ["serve", "throughput", 70],
        ["load", "time", 0.012],
    ]


@pytest.mark.parametrize("spread", ["\u00b1 3", "+/- 25%", "stddev: 3e0"])
def test_a_record_with_a_range_and_an_extra(load, spread):
    record = {"name": "load", "unit": "ms", "value": 12, "range": spread, "extra": "5 rounds"}
    row = load(json.dumps([record]), "t.json").iloc[0]
    assert (row.key, row.spread, row.note) == ("load", pytest.approx(0.003), "5 rounds")


def test_a_file_is_one_process_unless_it_says_otherwise(load):
    assert not load("model,trial,time_s\na,1,1\na,2,2\n").independent.any()
    assert load("model,trial,independent,time_s\na,1,True,1\na,2,True,2\n").independent.all()


def test_a_column_may_tell_processes_apart(load):
    df = load("model,pid,iter,time_s\na,70,1,1\na,70,2,2\na,81,1,3\na,81,2,4\n")
    assert set(df.key) == {"a"}
    assert df.groupby("source").value.agg(list).tolist() == [[1, 2], [3, 4]]


def test_what_each_column_became(tmp_path):
    text = "Model,seq,Latency (ms),Speedup,host,Status,Power\na,8,1,2x,pc,ok,\n"
    assert explain(str(write(tmp_path / "t.csv", text)), Options()).became.tolist() == [
        "key",
        "key",
        "metric time, 1 is 0.001 s, lower is better",
        "metric speedup, information only",
        "setting: in env, not in the key",
        "status",
        "ignored",
    ]


@pytest.mark.parametrize("seed", range(10))
def test_any_numbers_read_back_in_any_locale(load, seed):
    rng = random.Random(seed)
    times = [round(10 ** rng.uniform(-2, 7), 2) for _ in range(6)]
    plain = load("model,time_s\n" + "".join(f"m{i},{t}\n" for i, t in enumerate(times)))
    assert plain.value.tolist() == times
    for group, point in (",.", ".,", " ,", "'."):
        marks = str.maketrans(",.", group + point)
        rows = (f"m{i};{format(t, ',.2f').translate(marks)}\n" for i, t in enumerate(times))
        pd.testing.assert_frame_equal(
            content(load("model;time_s\n" + "".join(rows))), content(plain)
        )


@pytest.mark.parametrize("suffix", ["md", "xlsx", "csv"])
def test_our_own_report_holds_no_results(tmp_path, suffix):
    old = write(tmp_path / "old/t.csv", "model,time_s\na,1\n").parent
    new = write(tmp_path / "new/t.csv", "model,time_s\na,9\n").parent
    ob.export(ob.compare(ob.load(old, new)), new / f"report.{suffix}")
    assert ob.load(new).query("metric != 'unread_file'").key.tolist() == ["t::a"]


@pytest.mark.parametrize("line", ["-,-", "-----,---", "---,"])
def test_a_line_drawn_between_rows_is_no_case(load, line):
    assert load(f"model,time_s\na,1\n{line}\n-O2,2\n").key.tolist() == ["a", "-O2"]


def test_the_duration_of_a_load_test_is_not_its_latency(here):
    df = ob.load(write(here / "t.csv", "name,duration_s,p50_ms,p99_ms\nx,60,5,9\n"))
    assert dict(zip(df.metric, df.value, strict=True)) == pytest.approx(
        {"duration": 60, "time": 0.005, "p99": 0.009}
    )


@pytest.mark.parametrize("rule", ["|-|-|", "|:-:|:-:|", "| - | -: |"])
def test_a_markdown_rule_of_single_dashes(here, rule):
    path = write(here / "t.md", f"|Model|Latency (ms)|\n{rule}\n|a|10|\n")
    assert ob.load(path).value.tolist() == [0.01]


def test_a_score_of_zero_is_no_failed_check(here):
    df = ob.load(write(here / "t.csv", "model,latency_ms,exact_match,pass@1\na,10,0,0.5\n"))
    assert (set(df.status), df.better.tolist()) == ({"ok"}, ["lower", "higher", "higher"])


def test_a_time_of_day_is_no_measurement(here):
    with pytest.raises(ob.OnnxBenchError, match="name it `duration`"):
        ob.load(write(here / "t.csv", "name,time\na,0:01:10\n"))
    assert ob.load(write(here / "t.csv", "name,duration\na,0:01:10\n")).value.tolist() == [70]
