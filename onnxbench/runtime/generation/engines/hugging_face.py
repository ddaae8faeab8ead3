"""transformers on PyTorch, in float32 on the CPU."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils.hub import cached_file

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.generation.engines import OTHER, SPEECH, TEXT, TEXT_AND_IMAGES, greedy
from onnxbench.runtime.generation.speech import SAMPLE_RATE
from onnxbench.runtime.model.outline import size_and_hash
from onnxbench.schema import Array

# transformers 5 is renaming the argument, and a model ignores a name that it does not know.
CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class Engine:
    def __init__(self, model: str, trust_remote_code: bool) -> None:
        self.name, self.trust = model, trust_remote_code
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=self.trust)
        self.takes = TEXT_AND_IMAGES if hasattr(config, "vision_config") else TEXT
        if getattr(config, "is_encoder_decoder", False):
            self.takes = SPEECH if config.model_type == "whisper" else OTHER
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            model, trust_remote_code=self.trust
        )

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=self.takes != SPEECH))

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens))

    def end_tokens(self) -> list[int]:
        try:
            ends = transformers.GenerationConfig.from_pretrained(self.name).eos_token_id
        except OSError:  # generation_config.json is optional.
            ends = None
        ends = self.tokenizer.eos_token_id if ends is None else ends
        return [] if ends is None else list(ends) if isinstance(ends, list) else [ends]

    def load(self, threads: int, length: int, end_tokens: list[int]) -> dict[str, Any]:
        torch.set_num_threads(threads)
        kind: Any = transformers.AutoModelForCausalLM
        if self.takes == SPEECH:
            kind = transformers.AutoModelForSpeechSeq2Seq
            self.extractor = transformers.AutoFeatureExtractor.from_pretrained(self.name)
        # Weights in any format but safetensors are pickles.
        self.model: Any = kind.from_pretrained(
            self.name, dtype=torch.float32, use_safetensors=True, trust_remote_code=self.trust
        )
        parameters = inspect.signature(self.model.forward).parameters
        self.cache_name = next((name for name in CACHE_NAMES if name in parameters), "")
        if not self.cache_name:
            raise OnnxBenchError(f"{self.name} takes no cache, so its decoding cannot be timed")
        # Like the other engines, and like `generate`, compute logits for the last position only.
        last_only = "logits_to_keep" in parameters
        self.options = {"use_cache": True, **({"logits_to_keep": 1} if last_only else {})}
        folder = Path(str(cached_file(self.name, "config.json"))).parent
        return {
            "model_size": sum(weight.nbytes for weight in self.model.parameters()),
            "model_sha256": size_and_hash(sorted(folder.glob("*.safetensors")))[1],
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
            "device": "cpu",
        }

    def generate(self, prompt: list[int], samples: Array | None = None) -> Iterator[int]:
        if samples is None:
            return self._tokens(prompt, None)
        features = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self._tokens(prompt, features.input_features)

    def _tokens(self, tokens: list[int], features: Any) -> Iterator[int]:
        # Not the model's `generate`, which applies the penalties and sampling of its own config.
        ids, state = "input_ids", dict(self.options)
        if features is not None:
            with torch.inference_mode():
                state["encoder_outputs"] = self.model.get_encoder()(features)
            ids = "decoder_input_ids"
        while True:
            with torch.inference_mode():
                output = self.model(**{ids: torch.tensor([tokens])}, **state)
            tokens = [greedy(output.logits[0, -1].numpy())]
            state[self.cache_name] = output[self.cache_name]
            yield tokens[0]
