"""The one rule for what a name means: of a column, a counter, a property or a record.

A name gives a unit (`latency_ms`, `tokens/s`, `Accuracy (%)`), and the words that remain give a
metric and a direction. A name that is not understood has no direction: it is information.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from onnxbench.schema import METRICS, base_metric
from onnxbench.units import PERIODS, PREFIXES, UNITS

# Other spellings of the schema's metrics.
_SPELLINGS = {
    "max_abs_error": r"max(_abs|_absolute)?_err(or)?|max_abs(olute)?_diff(erence)?|max_diff",
    "mean_abs_error": r"mean_abs(olute)?_(err|error|diff|difference)",
    "max_rel_error": r"max_rel(ative)?_(err|error|diff)",
    "rmse": r"rmse?_err(or)?",
    "cosine": r"cos(ine)?_?sim(ilarity)?",
    "accuracy": r"top_?1|(top_?1_)?(acc|accuracy)(_?(top_?)?1)?",
    "peak_memory": r"(peak|max)_(mem|memory|rss|ram)(_usage|_used)?|(mem|memory|rss)_(peak|max)",
}
# Each of these is searched for as whole words, and the first that is found decides.
_UNDIRECTED = (
    "std|stdev|stddev|sd|deviation|variance|var|cv|stderr|delta|change|gain|improvement|speedup"
    "|ratio|reduction|saved|savings?|free|available|timeout|limit|budget|target|threshold"
)
_MOVED = "read|written|processed|sent|received|transferred"  # such bytes are work, not a cost
_LOWER = (
    r"perplexity|ppl|bits_per_byte|bpb|nll|loss|wer|cer|mse|mae|rmse|\w+_err(or)?$|err(or)?_rate"
)
_UNWANTED = (
    r"err(or)?s?|fail\w*|cost|price|usd|dollars?|lost|drop\w*|miss\w*|timeouts|retries"
    r"|reject\w*|faults?|bad|invalid|alloc\w*|leak\w*|wasted|degradation"
)
_HIGHER = r"acc|accuracy|top_?\d+|f1|recall|auc|psnr|ssim|miou|bleu|^m_?ap(_?\d\w*)?$"
_HIGHER += r"|exact_match|^pass_(at_)?\d+$"
_WORK = (
    r"throughput|speed|bandwidth|bw|goodput|[qfitr]ps|t|tok|toks|it|iters?|infer|inf|req|img|imgs"
    r"|queries|batches|[kmgt]?i?b|(byte|token|item|image|frame|sample|request|inference|iteration"
    r"|element|row|record|word|char|sentence|doc|document|seq|sequence|embedding|prediction|step"
    r"|call|run|pixel|example|message|event|transaction|operation|[kmgt]?(fl)?op)s?"
)
_OPENS_A_TIME = r"per|avg|mean|median|min|max|total|latency|time|p\d+"


class Header(NamedTuple):
    """`name` is the header without its unit; `scale` takes its numbers to `unit`."""

    name: str
    unit: str = ""
    scale: float = 1.0
    better: str = ""


def words(text: str) -> list[str]:
    """`Tokens/s`, `tokensPerS` and `tokens per s` are all [tokens, per, s]."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower().replace("/", " per ")
    return re.findall(r"[^\W_]+", text)


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    return "_".join(words(text))


def has_word(pattern: str, text: str) -> bool:
    return bool(re.search(f"(?:^|_)(?:{pattern})(?:_|$)", plain(text)))


@lru_cache(maxsize=4096)
def interpret(text: str, unit: str = "") -> Header:
    """The metric, unit and direction of a name. A known `unit` overrides the one in the name."""
    header, stated = _with_unit(text), _with_unit(f"size {unit}")
    if base_metric(text) in METRICS:  # `rmse:logits`
        header = Header(text)
    if stated.unit or unit == "%":
        unnamed = "time" if stated.unit == "s" else plain(unit) if stated.unit == "1/s" else "size"
        header = stated._replace(name=header.name or unnamed)
    for metric, spellings in _SPELLINGS.items():
        if re.fullmatch(spellings, header.name) and header.unit == METRICS[metric][0]:
            header = header._replace(name=metric)
    return header._replace(better=_direction(header, f"{header.name} {unit}"))


def interpret_extra(name: str, unit: str = "") -> Header:
    """For a user's own counter or property, which must not take the place of the format's times."""
    header = interpret(name, unit)
    renamed = header.better and header.name not in ("time", "cpu_time")
    return header if renamed else header._replace(name=f"user_{name}" if name == "time" else name)


def _direction(header: Header, text: str) -> str:
    unit, better = METRICS.get(base_metric(header.name), (None, ""))
    if header.unit == unit:
        return better
    if has_word(_UNDIRECTED, text) or (header.unit == "B" and has_word(_MOVED, text)):
        return ""
    if header.unit in ("s", "B") or has_word(_LOWER, text):
        return "lower"
    if has_word(_UNWANTED, text):
        return "lower" if header.unit else ""
    return "higher" if has_word(_WORK if header.unit else _HIGHER, text) else ""


def _with_unit(text: str) -> Header:
    parts = words(re.sub(r"(?i)(time|duration|elapsed) *[(\[]min[)\]]", r"\1 minutes", text))
    header = _rate(parts) or _amount(parts) or Header("_".join(parts))
    if not header.unit and re.search(r"(?i)(?<![\d ]) *%|top.?\d %|[\W_](pct|percent)\W*$", text):
        return Header(re.sub("_(pct|percent)$", "", header.name), scale=0.01)  # not `99% latency`
    is_in_bits = re.search(r"[kKMG]b/s\b", text)
    return header._replace(scale=header.scale / 8) if is_in_bits else header


def _rate(parts: list[str]) -> Header | None:
    for at in range(1, len(parts) - 1):
        unit, seconds = PERIODS.get(parts[at + 1], ("", 1.0))
        if parts[at] == "per" and unit == "s":
            counted, size = UNITS.get(parts[at - 1], ("", 1.0))
            if counted != "B":  # `k tokens/s`
                size = PREFIXES.get("".join(parts[at - 2 : at - 1]), 1.0)
            return Header("_".join(parts), "1/s", size / seconds)
    is_rate = any(UNITS.get(part, ("", 1.0))[0] == "1/s" for part in parts)
    return Header("_".join(parts), "1/s") if is_rate else None


def _amount(parts: list[str]) -> Header | None:
    for at in reversed(range(len(parts))):
        word, last = parts[at], at == len(parts) - 1
        # A lone letter, or "second" as an ordinal, is a unit only at the end of a longer name.
        doubtful = word in ("s", "b", "second")
        closes = (last and at > 0) or parts[at + 1 : at + 2] == ["per"]
        if at == 0 and not last and not re.fullmatch(_OPENS_A_TIME, parts[1]):
            continue  # `ms_coco`
        if word in UNITS and (closes or not doubtful):
            unit, scale = UNITS[word]
            rest = [part for part in parts if part != word]
            if parts == ["bytes"] or (word == "b" and not {"size", "memory", "mem"} & set(rest)):
                return None  # `bytes` may be a rate, and `params_b` counts billions
            return Header("_".join(rest) or ("time" if unit == "s" else "size"), unit, scale)
    return None
