"""ONNX Runtime GenAI, on the provider that the model's genai_config.json names."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime_genai as og

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.generation.engines import OTHER, SPEECH, TEXT, TEXT_AND_IMAGES, greedy
from onnxbench.runtime.generation.speech import as_wav
from onnxbench.runtime.model.outline import Outline, size_and_hash
from onnxbench.schema import Array

THREADS = "intra_op_num_threads"
GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
}


class Engine:
    def __init__(self, model: str, trust_remote_code: bool) -> None:
        self.folder = Path(model)
        self.seen: set[tuple[int, ...]] = set()
        self.config = json.loads((self.folder / "genai_config.json").read_bytes())
        if not trust_remote_code and "custom_ops_library" in json.dumps(self.config):
            raise OnnxBenchError(
                f"{model} asks to load a native library (custom_ops_library); "
                "pass trust_remote_code=True if you trust it"
            )
        model_config = self.config["model"]
        self.takes = TEXT_AND_IMAGES if "vision" in model_config else TEXT
        if "encoder" in model_config:
            self.takes = SPEECH if model_config["type"] == "whisper" else OTHER
        self.tokenizer = og.Tokenizer(model)
        self.tokenizer.update_options(skip_special_tokens="false")

    def encode(self, text: str) -> list[int]:
        return [int(token) for token in self.tokenizer.encode(text)]

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(np.array(tokens, np.int32)))

    def end_tokens(self) -> list[int]:
        return [int(token) for token in np.atleast_1d(self.config["model"]["eos_token_id"])]

    def load(self, threads: int, length: int, end_tokens: list[int]) -> dict[str, Any]:
        config, own = og.Config(str(self.folder)), self.config["model"]
        settings: dict[str, Any] = {"decoder": {"session_options": {THREADS: threads}}}
        if options := own.get("encoder", {}).get("session_options"):
            # These replace the encoder's own options, where the decoder's are merged.
            settings["encoder"] = {"session_options": options | {THREADS: threads}}
        # GenAI stops by itself, so its own end tokens must go. A number replaces them, where a
        # list would add to them; the timing loop stops at the rest.
        if end_tokens:
            settings["eos_token_id"] = end_tokens[0]
        config.overlay(json.dumps({"model": settings}))
        self.model = og.Model(config)
        self.length = min(length, own["context_length"])
        parts = [own.get("encoder", {}), own["decoder"], *_stages(own["decoder"])]
        graphs = [self.folder / part["filename"] for part in parts if part.get("filename")]
        # Stages often share one file of weights.
        files = dict.fromkeys(file for graph in graphs for file in Outline(graph).files)
        size, digest = size_and_hash(list(files))
        details = {
            "model_size": size,
            "model_sha256": digest,
            "onnxruntime_genai": og.__version__,
            "device": self.model.device_type.lower(),
        }
        # No overlay reaches the options of a stage, so its threads are the model's choice.
        if apart := [s["filename"] for s in _stages(own["decoder"]) if "session_options" in s]:
            details["own_session_options"] = ",".join(apart)
        return details

    def generate(self, prompt: list[int], samples: Array | None = None) -> Iterator[int]:
        parameters = og.GeneratorParams(self.model)
        parameters.set_search_options(max_length=self.length, **GREEDY)
        # This allocates the cache, which llama.cpp does on loading: neither is on the clock.
        generator = og.Generator(self.model, parameters)
        start = partial(generator.append_tokens, np.array(prompt, np.int32))
        if samples is not None:
            audio = og.Audios.open_bytes(as_wav(samples))
            inputs = self.model.create_multimodal_processor()([self.decode(prompt)], audios=audio)
            start = partial(generator.set_inputs, inputs)
        is_warm_up = tuple(prompt) not in self.seen
        self.seen.add(tuple(prompt))
        return _tokens(generator, start, check_logits=is_warm_up)


def _stages(decoder: dict[str, Any]) -> list[dict[str, Any]]:
    """The models of a `decoder-pipeline`: by name in one object, or in a list of such objects."""
    pipeline = decoder.get("pipeline", [])
    groups = pipeline if isinstance(pipeline, list) else [pipeline]
    return [stage for group in groups for stage in group.values()]


def _tokens(generator: Any, start: Callable[[], None], check_logits: bool) -> Iterator[int]:
    start()  # The encoder, and prompt processing.
    if check_logits:  # For NaN. GenAI has no need of this copy, so timed runs do without.
        greedy(generator.get_logits().reshape(-1))
    while not generator.is_done():
        generator.generate_next_token()
        yield int(generator.get_next_tokens()[0])
