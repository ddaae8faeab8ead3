"""Time text generation on several engines, on equal terms."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import takewhile
from numbers import Integral
from operator import eq
from pathlib import Path
from typing import Any

import loky
import pandas as pd

from onnxbench.errors import OnnxBenchError
from onnxbench.readers.results import Results
from onnxbench.runtime.generation import speech
from onnxbench.runtime.generation.engines import (
    ADAPTERS,
    OTHER,
    SPEECH,
    TEXT_AND_IMAGES,
    Generation,
    Server,
    engine_for,
)
from onnxbench.runtime.inputs.cases import fingerprint
from onnxbench.runtime.measurement import Measurement, check_counts, check_seconds, labelled
from onnxbench.runtime.timing.rounds import let_threads_rest, run_rounds
from onnxbench.runtime.worker import Worker

Prompt = str | list[int]
Clip = str | Path
DEFAULT_PROMPT = "The capital of France is"
KEY_LENGTH = 48
CUT = "… "
# How many shared tokens are shown before the place where two texts diverge.
LEAD = 4


def measure_generation(
    models: Mapping[str, str | Path] | str | Path,
    prompts: Prompt | Sequence[Prompt] | Mapping[str, Prompt] | None = None,
    *,
    audio: Clip | Sequence[Clip] | Mapping[str, Clip] | None = None,
    first_n: int = 5,
    max_new_tokens: int | None = None,
    threads: int | None = None,
    rounds: int = 10,
    timeout: float = 600,
    trust_remote_code: bool = False,
    run: str | None = None,
    name: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Time the first tokens of each variant of a language model, and check that they agree.

    >>> df = measure_generation({"torch": "hf/", "genai": "genai/", "llama_cpp": "model.gguf"})
    >>> speedups(df)

    Every variant gets the same token ids, end tokens and threads, and decodes greedily from an
    empty cache. The clock starts before prompt processing.

    Parameters
    ----------
    models
        `{label: model}`. The engine is told from the model: a Hugging Face folder or name
        (transformers), a folder with genai_config.json (ONNX Runtime GenAI), or a GGUF file
        (llama.cpp). The first is the reference, and its tokenizer and end tokens serve all.
    prompts
        A prompt, a list of them, or `{key: prompt}`. Each is text, to which no chat template is
        added, or a list of token ids. By default, one short sentence.
    audio
        For Whisper: a sound file of up to 30 s, a list of them, or `{key: file}`. Each is a case.
        One prompt may then replace the default, which asks for a transcript in English.
    first_n
        The N of `ttfn`.
    max_new_tokens
        The most tokens to generate: by default 20, or a whole transcript; at least `first_n`.
    threads
        By default, the physical cores that this process may use.
    rounds
        The number of samples.
    timeout
        The seconds allowed for loading a model, and for each generation.
    trust_remote_code
        Whether code that comes with a model may run.
    run, name
        The `run` and `group` columns; by default the time, and the first model's name.

    Returns
    -------
    The tidy frame: `ttft` and `ttfn` (seconds to the first and the Nth token), `throughput`
    (tokens a second after the first), `matching_tokens` (leading tokens that equal the
    reference's) and `model_size`. Speech adds `word_error_rate`, against the reference, and the
    column `transcript`. An engine that raises, hangs or crashes has `failed` rows.
    """
    paths = {label: _path(label, model) for label, model in labelled(models).items()}
    texts: dict[str, Any] = keyed_prompts(DEFAULT_PROMPT if prompts is None else prompts)
    clips = {} if audio is None else speech.read_clips(audio)
    if clips and len(texts) > 1:
        raise OnnxBenchError("with audio, give at most one prompt: it serves every clip")
    texts = dict.fromkeys(clips, None if prompts is None else next(iter(texts.values()))) or texts
    check_counts(first_n=first_n, max_new_tokens=max_new_tokens, threads=threads, rounds=rounds)
    check_seconds(timeout=timeout)
    first_n = int(first_n)
    limit = int(max_new_tokens or max(speech.MAX_TOKENS if clips else 20, first_n))
    if limit < first_n:
        raise OnnxBenchError(f"max_new_tokens ({limit}) must be at least first_n ({first_n})")
    threads = int(threads or loky.cpu_count(only_physical_cores=True))
    reference = next(iter(paths))
    group = name or Path(paths[reference]).name.removesuffix(".gguf") or "model"
    found = Measurement(run, group, paths, list(texts))
    for key, text in texts.items():
        facts = fingerprint({"prompt": repr(text), "audio": clips.get(key, 0)})
        found.case_env[key] = {"inputs_hash": facts["inputs_hash"]}
    ids: dict[str, list[int]] = {}
    warm: set[tuple[str, str]] = set()
    sizes = {}

    @contextmanager
    def turn(label: str) -> Iterator[Callable[[str], Generation]]:
        def generate(key: str) -> Any:
            # A whole run sizes the engine's buffers; after that, a short one wakes its threads.
            warm_up = (ids[key][:1], 2) if (label, key) in warm else (ids[key], limit)
            clip = [clips[key]] if clips else []
            workers[label].ask("generate", *warm_up, *clip)
            warm.add((label, key))
            return workers[label].ask("generate", ids[key], limit, *clip)

        yield generate
        let_threads_rest()

    with ExitStack() as stack:
        workers = {label: stack.enter_context(closing(Worker(Server, timeout))) for label in paths}
        for label, worker in workers.items():
            env, takes = found.env[label], None
            env |= {"threads": threads, "first_n": first_n, "max_new_tokens": limit}
            with found.attempt(label):
                env["engine"] = engine = engine_for(paths[label])
                takes = worker.ask("open", *ADAPTERS[engine], paths[label], trust_remote_code)
            if takes:
                _check_inputs(paths[label], takes, prompts is not None, bool(clips))
                with found.attempt(label):
                    if not ids:
                        tokenized, end_tokens = worker.ask("tokenize", list(texts.values()))
                        ids.update(zip(texts, tokenized, strict=True))
                    length = max(map(len, ids.values())) + limit
                    env |= worker.ask("load", threads, length, end_tokens)
                    sizes[label] = env.pop("model_size")
            if label not in sizes:
                worker.close()
        samples = run_rounds(found, paths, turn, rounds, progress)

    for (label, key), generations in samples.items():
        results = found.results[label, key]
        _add_times(results, generations, first_n)
        if clips:
            results.extra = {"transcript": generations[0].text.strip()}
        if (reference, key) not in samples:
            found.not_compared(label, key, "matching_tokens")
        elif len(paths) > 1:  # A model alone agrees only with itself.
            first = samples[reference, key][0]
            # A transcript is meant to end, so its length needs no note.
            _add_matching(results, reference, first, generations, 0 if clips else limit)
            if clips:
                worst = max(speech.word_error_rate(first.text, each.text) for each in generations)
                results.add("word_error_rate", worst)
        results.add("model_size", sizes[label])
    return found.frame("ttft")


def _path(label: str, model: Any) -> str:
    if not isinstance(model, str | os.PathLike):
        raise OnnxBenchError(
            f"model {label!r}: expected a path or a Hugging Face name, got {type(model).__name__}"
        )
    return os.path.expanduser(model)


def _check_inputs(model: str, takes: str, has_prompts: bool, has_audio: bool) -> None:
    """A decoder runs without its audio or image too, and its tokens then mean nothing."""
    if takes == OTHER:
        problem = "needs an image or another input for its encoder; measure its ONNX files instead"
    elif takes == SPEECH and not has_audio:
        problem = "is a speech model; give it a clip with audio="
    elif takes != SPEECH and has_audio:
        problem = "is no Whisper model, so it cannot take audio"
    elif takes == TEXT_AND_IMAGES and not has_prompts:
        problem = "takes images, which cannot be given; to time it on text alone, give a prompt"
    else:
        return
    raise OnnxBenchError(f"{model} {problem}")


def _add_times(results: Results, generations: list[Generation], first_n: int) -> None:
    times = [generation.times for generation in generations]
    count = min(map(len, times))
    ended = f"generation ended after {count} token{'s' * (count > 1)}"
    results.add("ttft", [t[0] for t in times], independent=False)
    if count >= first_n:
        results.add("ttfn", [t[first_n - 1] for t in times], independent=False)
    else:
        results.add("ttfn", math.nan, status="skipped", note=f"{ended}, before the first {first_n}")
    if count > 1:
        rates = [(len(t) - 1) / (t[-1] - t[0]) for t in times]
        results.add("throughput", rates, independent=False)
    else:
        note = f"{ended}, so there was no decoding to time"
        results.add("throughput", math.nan, status="skipped", note=note)


def _add_matching(
    results: Results, reference: str, first: Generation, generations: list[Generation], limit: int
) -> None:
    """The leading tokens that the variant shares with the reference, in its worst round."""

    def shared(other: Generation) -> int:
        return sum(takewhile(bool, map(eq, first.tokens, other.tokens)))

    worst = min(generations, key=shared)
    label, count, note = results.variant, shared(worst), ""
    if worst.tokens != first.tokens:
        start = max(count - LEAD, 0)
        note = (
            f"the texts diverge at token {count + 1}: {reference} has {first.excerpts[start]!r}, "
            f"{label if label != reference else 'a repeat of it'} has {worst.excerpts[start]!r}"
        )
    elif count < limit:
        note = f"all tokens agree, but generation ended after {count}"
    results.add("matching_tokens", count, note=note)


def keyed_prompts(prompts: Any) -> dict[str, Prompt]:
    """From one prompt, a list of them, or a dict that names them. Each is text or token ids."""
    if isinstance(prompts, Mapping):
        keyed = [(str(name), _checked(prompt)) for name, prompt in prompts.items()]
    else:
        items = list(prompts) if _is_collection(prompts) else [prompts]
        is_one = items and all(isinstance(item, Integral) for item in items)
        keyed = [(_key(prompt), prompt) for prompt in map(_checked, [items] if is_one else items)]
    if not keyed or len(dict(keyed)) < len(keyed):
        raise OnnxBenchError(
            f"expected one or more distinct prompts, got {[key for key, _ in keyed]}; "
            "use rounds= for repeats"
        )
    return dict(keyed)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _checked(prompt: Any) -> Prompt:
    if isinstance(prompt, str) and prompt:
        return prompt
    ids = list(prompt) if _is_collection(prompt) else []
    if ids and all(isinstance(token, Integral) and int(token) >= 0 for token in ids):
        return [int(token) for token in ids]
    raise OnnxBenchError(f"a prompt is text or a list of token ids, and not empty: got {prompt!r}")


def _key(prompt: Prompt) -> str:
    """The prompt itself if it is short and plain; otherwise its start, and a hash of it all."""
    text = " ".join(prompt.split()) if isinstance(prompt, str) else f"{len(prompt)} token ids"
    start = "".join(filter(str.isprintable, text))[:KEY_LENGTH]
    if start == prompt and CUT not in start:
        return start
    return start + CUT + hashlib.sha256(json.dumps(prompt).encode()).hexdigest()[:10]
