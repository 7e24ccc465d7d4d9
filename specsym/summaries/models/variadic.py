"""The further parameters that a format gives a function."""

import re
from collections.abc import Iterator
from typing import Final

from specsym.summaries.models.notation import Kind, Parameter

FLOATING: Final = "aAeEfFgG"
_LENGTH: Final = r"(?P<length>hh|ll|[hlLqjzZt]|)"
_PRINTED: Final = re.compile(
    rf"%[-+ #0'I]*(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?{_LENGTH}(?P<letter>.?)", re.DOTALL
)
SCANNED: Final = re.compile(
    rf"%(?P<skipped>\*?)'?(?P<width>\d*)(?P<allocated>m?){_LENGTH}(?P<letter>\[\^?.[^]]*]|.?)", re.DOTALL
)
_INTEGER_SIZES: Final = {"hh": "1", "h": "2", "": "4", "ll": "8", "q": "8", "j": "8", "L": "8"}
_INTEGER_KINDS: Final = {"8": Kind.INT64, "word": Kind.LONG}


class _NotUnderstood(Exception):
    pass


def parameters_of(text: str, *, scans: bool) -> tuple[Parameter, ...] | None:
    """None for a format with numbered arguments, or with a conversion that the C library does not have."""
    convert, conversions = (_scanned, SCANNED) if scans else (_printed, _PRINTED)
    try:
        return tuple(parameter for match in conversions.finditer(text) for parameter in convert(match))
    except _NotUnderstood:
        return None


def _printed(conversion: re.Match[str]) -> Iterator[Parameter]:
    letter, length, precision = conversion["letter"] or "?", conversion["length"], conversion["precision"]
    size = _INTEGER_SIZES.get(length, "word")
    limit = () if precision is None else (precision or "0",)
    if conversion["width"] == "*":
        yield Parameter(Kind.INT)
    if precision == "*":
        limit = (f"precision{conversion.start()}",)
        yield Parameter(Kind.INT, *limit)
    if letter in "diouxX":
        yield Parameter(_INTEGER_KINDS.get(size, Kind.INT))
    elif letter in FLOATING:
        yield Parameter(Kind.LDOUBLE if size == "8" else Kind.DOUBLE)
    elif letter in "sS":
        yield Parameter(Kind.WSTR if length or letter == "S" else Kind.STR, size=limit)
    elif letter in "cCp":
        yield Parameter(Kind.LONG if letter == "p" else Kind.INT)
    elif letter == "n":
        yield Parameter(Kind.OUT, size=(size,))
    elif letter not in "%m":
        raise _NotUnderstood


def _scanned(conversion: re.Match[str]) -> Iterator[Parameter]:
    letter, length, width = conversion["letter"][:1] or "?", conversion["length"], conversion["width"]
    if letter == "%" or conversion["skipped"]:
        return
    if conversion["allocated"]:
        yield Parameter(Kind.MADE)
    elif letter in "diouxXnp":
        yield Parameter(Kind.OUT, size=("word" if letter == "p" else _INTEGER_SIZES.get(length, "word"),))
    elif letter in FLOATING:
        yield Parameter(Kind.OUT, size=({"": "4", "l": "8"}.get(length, "long_double"),))
    elif letter in "cCsS[":
        count = int(width or 1) if letter in "cC" else int(width) + 1 if width else None
        unit = "4" if length or letter in "CS" else "1"
        yield Parameter(Kind.OUT, size=() if count is None else (str(count), unit))
    else:
        raise _NotUnderstood
