"""Changes, counts and labels as people read them."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from onnxbench.units import factor

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def directions(unit: str, better: str) -> tuple[str, str]:
    """The words for a change for the worse, and for the better. `better` may be unknown."""
    if (unit, better) in {("s", "lower"), ("s", ""), ("1/s", "higher"), ("1/s", "")}:
        return "slower", "faster"
    up, down = ("larger", "smaller") if unit == "B" else ("higher", "lower")
    return {"lower": (up, down), "higher": (down, up)}.get(better, ("worse", "better"))


def times(speedup: float, unit: str = "s", better: str = "lower") -> str:
    """`1.33x slower`: never a signed percentage, which can be read both ways."""
    if not speedup > 0:
        return ""
    size = factor(max(speedup, 1 / speedup))
    worse, improved = directions(unit, better)
    return size if size == "1.00x" else f"{size} {improved if speedup > 1 else worse}"


def interval(speedup: float, low: float, high: float) -> str:
    """The interval in the direction in which `times` words the speedup."""
    if math.isnan(low) or low == high or not 1e-6 < low <= high < 1e6:
        return ""
    low, high = (low, high) if speedup >= 1 else (1 / high, 1 / low)
    return "" if factor(low) == factor(high) else f"{factor(low)[:-1]}\u2013{factor(high)}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(texts: list[str], most: int) -> list[str]:
    """At most so many, of which the last counts the rest."""
    if len(texts) <= most:
        return texts
    return [*texts[: most - 1], f"and {len(texts) - most + 1:,} more"]


def printable(text: object) -> str:
    """Text on one line, without anything that would steer a terminal."""
    return _CONTROL.sub(" ", str(text))


def brief(text: str, width: int = 300) -> str:
    """A failure's text in brief, without the source position that GoogleTest puts first."""
    lines = [
        line for line in text.splitlines() if not re.fullmatch(r"\S+:\d+(: Failure)?|\s*", line)
    ]
    text = printable(" ".join(lines or [text])).strip()
    half = width // 2  # the cause or the remedy tends to come last
    return text if len(text) <= width else f"{text[:half]}\u2026{text[1 - half :]}"


def shorten(labels: Iterable[object], width: int) -> list[str]:
    """Cut the middle out of long labels, but never so far that two different ones look alike."""
    texts = [printable(label) for label in labels]
    short = {text: text for text in texts}
    pending = [text for text in short if len(text) > width]
    while pending:
        head = width * 2 // 5
        for text in pending:
            cut = f"{text[:head]}\u2026{text[head + 1 - width :]}"
            short[text] = cut if len(text) > width else text
        seen = Counter(short.values())
        pending = [text for text in pending if seen[short[text]] > 1 and short[text] != text]
        width += 8
    return [short[text] for text in texts]
