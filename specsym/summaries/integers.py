"""Byte order and absolute values, which take the same time for any operand."""

from functools import partial

from specsym.summaries.call import Call, Summary
from specsym.summaries.word import Word


def _swapped(call: Call, size: int) -> Word:
    """Every supported machine is little-endian."""
    value, result = call.argument(0), call.word(0)
    for index in range(size):
        result = result << 8 | (value >> 8 * index) & 0xFF
    return result


def _absolute(value: Word) -> Word:
    return (value >> value.bits - 1).select(0 - value, value).resize(value.bits)


SUMMARIES: dict[str, Summary] = {
    **dict.fromkeys(("htons", "ntohs"), partial(_swapped, size=2)),
    **dict.fromkeys(("htonl", "ntohl"), partial(_swapped, size=4)),
    "abs": lambda call: _absolute(call.argument(0).resize(32)),
    "labs": lambda call: _absolute(call.argument(0)),
    "toascii": lambda call: call.argument(0) & 0x7F,
    "isascii": lambda call: call.argument(0).resize(32) < 0x80,
}
