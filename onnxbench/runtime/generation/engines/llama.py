"""llama.cpp through llama-cpp-python, on the CPU."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from onnxbench.runtime.generation.engines import TEXT, greedy
from onnxbench.runtime.model.outline import size_and_hash


class Engine:
    takes = TEXT

    def __init__(self, model: str, trust_remote_code: bool) -> None:
        self.path = model
        self.llama: Any = llama_cpp.Llama(model, vocab_only=True, verbose=False)

    def encode(self, text: str) -> list[int]:
        return list(self.llama.tokenize(text.encode(), special=True))

    def decode(self, tokens: list[int]) -> str:
        return str(self.llama.detokenize(tokens, special=True).decode(errors="replace"))

    def end_tokens(self) -> list[int]:
        vocabulary = llama_cpp.llama_model_get_vocab(self.llama.model)
        tokens = range(self.llama.n_vocab())
        return [token for token in tokens if llama_cpp.llama_vocab_is_eog(vocabulary, token)]

    def load(self, threads: int, length: int, end_tokens: list[int]) -> dict[str, Any]:
        # Prompt processing has a thread count of its own.
        self.llama = llama_cpp.Llama(
            self.path, n_ctx=length, n_threads=threads, n_threads_batch=threads, verbose=False
        )
        size, digest = size_and_hash([Path(self.path)])
        return {
            "model_size": size,
            "model_sha256": digest,
            "llama_cpp": llama_cpp.__version__,
            "device": "cpu",
        }

    def generate(self, prompt: list[int]) -> Iterator[int]:
        self.llama.reset()  # Or the last prompt stays cached.
        tokens = prompt
        while True:
            self.llama.eval(tokens)
            logits = llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)
            tokens = [greedy(np.ctypeslib.as_array(logits, (self.llama.n_vocab(),)))]
            yield tokens[0]
