import pandas as pd
import pytest

from onnxbench.order import order_of_runs


@pytest.mark.parametrize(
    "labels",
    [
        ["before", "after"],
        ["results_old", "results_new"],
        ["base", "head"],
        ["Baseline", "Candidate"],
        ["main", "fix-softmax"],
        ["run9", "run10"],
        ["12/30/2026", "01/15/2027"],
        ["n_30.12.2026", "n_15.01.2027"],
        ["2026-12-31_2030", "2027-01-01_1030"],
        ["3 Jan", "28 Jan"],
        ["9_3feb012", "10_a1bf16c", "11_0012dec"],
        ["run1_fp16", "run2_fp16"],
        ["v1.9.2", "v1.10"],
        ["2026-12-31_ffe1", "2027-01-01_0a9c"],
        ["resnet50_run2", "resnet50_run10"],
    ],
)
def test_names_that_say_so(labels):
    assert order_of_runs(labels) == order_of_runs(labels[::-1]) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["gcc", "clang"],
        ["3fa2c1d", "9c01e77"],
        ["fp32", "int8"],
        ["fp32", "fp16"],
        ["1.20.0rc1", "1.20.0"],
        ["28 Jan", "3 Feb"],
        ["01/02/2027", "02/01/2027"],
        ["12/30", "1/15"],
        ["30.12.26", "15.01.27"],
    ],
)
def test_names_that_say_nothing(labels):
    day = pd.Timestamp("2027-01-01")
    assert order_of_runs(labels) is None
    assert order_of_runs(labels, [day, day]) is order_of_runs(labels, [day, pd.NaT]) is None
    assert order_of_runs(labels, [day, day - pd.Timedelta(days=1)]) == labels[::-1]


def test_time_decides_before_names():
    assert order_of_runs(["run1", "run2"], pd.to_datetime(["2027", "2026"]).tolist()) == [
        "run2",
        "run1",
    ]
