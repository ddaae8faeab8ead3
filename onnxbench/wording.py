"""Numbers and labels as people read them. Rounding happens here, for display only."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterable

_SCALES = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "\u00b5s"), (1e-9, "ns")),
    "B": ((2.0**40, "TiB"), (2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")),
    "1/s": ((1e12, "T/s"), (1e9, "G/s"), (1e6, "M/s"), (1e3, "k/s"), (1.0, "/s")),
}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The size and name of the unit in which a value reads best."""
    scales = _SCALES.get(unit, ((1.0, unit),))
    return next((s for s in scales if abs(value) >= s[0] * 0.9995), scales[-1 if value else 0])


def quantity(value: float, unit: str = "", digits: int = 3) -> str:
    """Three digits in a readable unit: `1.23 ms`, `4 KiB`, `8.61e-05`. NaN is nothing."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if not value and unit:
        return f"0 {unit}".replace("1/", "/")
    scale, name = scale_for(value, unit)
    scaled = value / scale
    if not unit and 0.99 < value < 1:  # a cosine is all in how far it is from 1
        digits = max(digits, min(math.ceil(-math.log10(1 - value)) + 1, 12))
    is_whole = 10**digits - 0.5 <= abs(scaled) < 1e9
    return f"{scaled:{',.0f' if is_whole else f'.{digits}g'}} {name}".strip()


def told_apart(one: float, other: float, unit: str) -> tuple[str, str]:
    """Two quantities, with as many digits as it takes for them to differ."""
    pairs = [(quantity(one, unit, n), quantity(other, unit, n)) for n in (3, 5, 8, 13)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def factor(ratio: float) -> str:
    """`1.33x`, with fewer decimals as it grows."""
    if math.isnan(ratio):
        return ""
    if ratio < 0.0995:
        return f"{ratio:.2g}x"
    return f"{ratio:,.{2 if ratio < 9.995 else 1 if ratio < 99.95 else 0}f}x"


def times(speedup: float, unit: str = "s", better: str = "lower") -> str:
    """`1.33x slower`: never a signed percentage, which can be read both ways."""
    if math.isnan(speedup):
        return ""
    size = factor(max(speedup, 1 / speedup))
    if size == "1.00x":
        return size
    if unit in ("s", "1/s"):
        return f"{size} {'faster' if speedup > 1 else 'slower'}"
    words = ("larger", "smaller") if unit == "B" else ("higher", "lower")
    return f"{size} {words[(speedup > 1) != (better == 'higher')]}"


def interval(speedup: float, low: float, high: float) -> str:
    """The interval in the direction in which `times` words the speedup."""
    if math.isnan(low) or low == high or not 1e-6 < low <= high < 1e6:
        return ""
    low, high = (low, high) if speedup >= 1 else (1 / high, 1 / low)
    return "" if factor(low) == factor(high) else f"{factor(low)[:-1]}\u2013{factor(high)}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """For a name that may be mistyped, the nearest known one."""
    close = difflib.get_close_matches(name, known, 1)
    return f"Did you mean {close[0]!r}?" if close else otherwise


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


def percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:,.{0 if abs(share) >= 0.0995 else 1}%}"
