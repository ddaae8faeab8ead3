"""The harness, with real worker processes and a toy engine. Real engines: test_real_models.py."""

import json
import subprocess
import sys

import numpy as np
import pytest

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results
from onnxbench.runtime.generation import engines as server
from onnxbench.runtime.generation.engines import ADAPTERS, engine_for, greedy
from onnxbench.runtime.generation.first_tokens import _add_times, keyed_prompts, measure_generation
from onnxbench.runtime.generation.speech import word_error_rate
from onnxbench.schema import IDENTITY
from tests.runtime.graphs import FP32, only, rows


@pytest.fixture
def toy(tmp_path, monkeypatch, no_rest):
    monkeypatch.setitem(ADAPTERS, "transformers", ("tests.runtime.toy_engine", "toy"))

    def make(**config):
        folder = tmp_path / f"toy{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return make


def test_variants_get_the_references_tokens_and_are_compared_with_it(toy):
    models = {"z": toy(), "own tokenizer": toy(shift=1, end="c"), "a": toy(stumbles_at="h")}
    df = measure_generation(models, ["a", "vw"], max_new_tokens=12, threads=3, rounds=2)
    assert list(df.variant.cat.categories) == list(models)
    assert not df.duplicated(IDENTITY).any()
    assert df[df.metric == "matching_tokens"].value.tolist() == [12, 3, 12, 3, 6, 3]
    note = only(df, "a", "matching_tokens", "a").note
    assert note == "the texts diverge at token 7: z has 'defghijklm', a has 'defg#ijklm'"
    for label in models:
        counts = [len(rows(df, label, metric, "a")) for metric in ("ttft", "ttfn", "throughput")]
        assert counts == [2, 2, 2]
        short = only(df, label, "ttfn", "vw")
        assert (short.status, np.isnan(short.value)) == ("skipped", True)
        assert short.note == "generation ended after 3 tokens, before the first 5"
        env = json.loads(short.env)
        assert (env["first_n"], env["loaded_with"]) == (5, f"3 14 [{ord('z')}]")


def test_engines_that_raise_or_crash_fail_alone(toy):
    models = {
        "good": toy(),
        "raises": toy(fault="raise"),
        "crashes": toy(fault="crash", from_call=5),
    }
    df = measure_generation({**models, "absent": "no.gguf"}, ["a", "ab"], rounds=2)
    failed = df[df.status == "failed"]
    assert failed.variant.tolist() == ["raises", "crashes", "crashes", "absent", "absent"]
    assert set(failed.metric) == {"ttft"} and failed.value.isna().all()
    assert only(df, "raises", "ttft", "ab").note == "ValueError: the prompt is too long"
    note = only(df, "crashes", "ttft", "ab").note
    assert "crashed" in note and "assertion failed in kernel.c" in note
    assert len(rows(df, "good", "ttfn")) == 4


def test_an_engine_that_hangs_is_stopped(toy):
    df = measure_generation({"hangs": toy(fault="hang"), "good": toy()}, "a", rounds=1, timeout=4)
    assert "did not generate within 4 s" in only(df, "hangs", "ttft").note
    assert only(df, "good", "ttft").status == "ok"
    assert only(df, "good", "matching_tokens").status == "skipped"


def test_a_missing_engine_names_the_install_command_in_a_script_without_a_guard(tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    (tmp_path / "llama_cpp.py").write_text("raise ModuleNotFoundError('not here')")
    (tmp_path / "script.py").write_text(
        "from onnxbench.runtime.generation.first_tokens import measure_generation\n"
        "print(*measure_generation('model.gguf').note)"
    )
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output.count("pip install llama-cpp-python") == 1


def test_the_clock_starts_before_prompt_processing(monkeypatch):
    now = [100.0]

    class Engine:
        decode = staticmethod(str)

        def generate(self, prompt):
            now[0] += len(prompt)
            while True:
                yield 7
                now[0] += 0.5

    monkeypatch.setattr(server, "perf_counter", lambda: now[0])
    worker = server.Server()
    worker.engine, worker.end_tokens = Engine(), set()
    _add_times(results := Results(), [worker.generate([1] * 200, 9)], first_n=5)
    found = {column.kind.metric: column.value.item() for column in results.columns}
    assert found == {"ttft": 200, "ttfn": 202, "throughput": 2}


def test_nan_logits_give_no_token():
    assert greedy(np.array([-np.inf, 2, 1])) == 1
    with pytest.raises(OnnxBenchError, match="NaN"):
        greedy(np.array([1, np.nan]))


def test_the_engine_is_told_from_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "blob").write_bytes(b"GGUF...")
    (tmp_path / "config.json").touch()
    assert [engine_for(m) for m in ("blob", ".", "owner/name")] == [
        "llama_cpp",
        *["transformers"] * 2,
    ]
    (tmp_path / "genai_config.json").touch()
    assert engine_for(".") == "genai"
    for wrong in (str(FP32), "models/typo", "models", "typo/model.gguf"):
        with pytest.raises(OnnxBenchError, match=r"expected a \.gguf file"):
            engine_for(wrong)


def test_prompt_keys_are_readable_distinct_and_stable():
    prompts = ["Hello", "Hello ", "a b", "a\nb", "x" * 99, "x" * 100, [1, 2], [2, 1], "[1, 2]", " "]
    keys = list(keyed_prompts(prompts))
    assert (keys[0], len(keys)) == ("Hello", len(prompts))
    assert keys == [next(iter(keyed_prompts(prompt))) for prompt in prompts]
    assert not set(keyed_prompts(keys[1::2])) & {keys[1], keys[3], keys[5]}
    assert keyed_prompts({"short": np.array([5, 6])}) == {"short": [5, 6]}


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"prompts": ""}, "not empty"),
        ({"prompts": []}, "one or more"),
        ({"prompts": ["a", "a"]}, "distinct"),
        ({"prompts": [[-1]]}, "token ids"),
        ({"first_n": 6, "max_new_tokens": 5}, "at least first_n"),
        ({"first_n": 0}, "first_n"),
        ({"timeout": 0}, "timeout"),
    ],
)
def test_refusals(options, text):
    with pytest.raises(OnnxBenchError, match=text):
        measure_generation({"a": "model.gguf"}, **options)


@pytest.mark.parametrize(
    ("takes", "text"),
    [
        ("speech", "give it a clip"),
        ("other", "needs an image"),
        ("text and images", "takes images"),
    ],
)
def test_a_model_that_lacks_its_audio_or_image_is_refused(toy, takes, text):
    with pytest.raises(OnnxBenchError, match=text):
        measure_generation({"text": toy(), "other": toy(takes=takes)})


@pytest.mark.parametrize(
    ("actual", "rate"),
    [("The cat, sat down.", 0), ("the dog sat", 0.5), ("so the cat sat down", 0.25), ("", 1)],
)
def test_word_error_rate(actual, rate):
    assert word_error_rate("the cat sat down", actual) == rate
