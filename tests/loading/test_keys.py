import pytest

import onnxbench as ob
from tests.support import values, verdicts, write, write_benchmark, write_operators

BOTH = {"/a/nets/resnet/conv/t/case_0": 1, "/a/nets/bert/conv/t/case_0": 2}


def test_networks_stay_apart_and_one_alone_keeps_its_folder(tmp_path):
    old = write_operators(tmp_path / "old.xml", BOTH)
    new = write_operators(tmp_path / "new.xml", {"/b/c/resnet/conv/t/case_0": 1})
    df = ob.load(old, new)
    assert verdicts(ob.compare(df)) == {
        "resnet/conv/t/case_0": "same",
        "bert/conv/t/case_0": "missing",
    }
    assert ob.environment(df).root.tolist() == ["/a/nets", "/b/c"]
    assert set(ob.load(new).key) == {"conv/t/case_0"}


@pytest.mark.parametrize("root", ["", "./", "../x/", "/home/abs/zoo//", "D:/"])
def test_any_root_gives_one_key(tmp_path, root):
    assert set(ob.load(write_operators(tmp_path / "r.xml", {f"{root}abs/t/c": 1})).key) == {
        "abs/t/c"
    }


def test_root_overrides(tmp_path):
    path = write_operators(tmp_path / "r.xml", BOTH)
    assert "nets/bert/conv/t/case_0" in set(ob.load(path, root="/a").key)
    with pytest.raises(ob.OnnxBenchError, match="not above all cases"):
        ob.load(path, root="/a/nets/bert")


def test_devices_are_never_pooled(tmp_path):
    for name, device, time in [("old/1", "X4", 1), ("old/2", "S4", 9), ("new/1", "S4", 9)]:
        write_operators(tmp_path / f"{name}.xml", {"/z/abs/t/c": time}, device)
    cmp = ob.compare(ob.load(tmp_path / "old", tmp_path / "new"))
    assert dict(zip(cmp.variant, cmp.verdict, strict=True)) == {"X4": "missing", "S4": "same"}


def test_equal_repeats_are_still_repeats(tmp_path):
    for name in ("run_0.xml", "run_1.xml"):
        write_operators(tmp_path / name, {"/z/abs/t/c": 1})
    assert len(values(ob.load(tmp_path))) == 2


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1, 9], [1, 9], {"d": "same", "d#2": "same"}),
        ([1, 9], [9], {"d": "missing", "d#2": "missing"}),
        ([9], [1, 9], {"d": "missing", "d#2": "added"}),
    ],
)
def test_namesakes_pair_only_when_both_sides_have_as_many(tmp_path, old, new, expected):
    sides = [
        write_benchmark(tmp_path / f"{at}.json", [("other", 1), *(("d", t) for t in times)])
        for at, times in enumerate([old, new])
    ]
    cmp = ob.compare(ob.load(*sides))
    assert verdicts(cmp) == {"other": "same", **expected}
    assert set(ob.rollup(cmp, by=None).geomean) == {1}


def test_a_number_after_a_hash_is_not_always_a_namesake(tmp_path):
    old = write_benchmark(tmp_path / "old.json", {"issue#12": 1})
    new = write_benchmark(tmp_path / "new.json", {"issue#12": 9, "issue#40": 1})
    assert verdicts(ob.compare(ob.load(old, new))) == {"issue#12": "worse", "issue#40": "added"}


@pytest.mark.parametrize("more", [{"status": "failed"}, {"engine": "trt"}, {"memory_mb": 1}])
def test_a_file_with_the_same_times_but_more_to_say_is_no_copy(tmp_path, more):
    write(tmp_path / "out.json", [{"model": "a", "time_s": 1, "fps": 1, "size_mb": 1}])
    write(tmp_path / "out.jsonl", {"model": "a", "time_s": 1, **more})
    assert len(values(ob.load(tmp_path))) == 2
