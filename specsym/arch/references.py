"""Finds the addresses that machine code may name, by searching its bytes and without decoding it.

A search finds every reference that compilers emit, and some that are none.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from specsym.arch.operations import signed


class Reference(NamedTuple):
    target: int
    site: int
    """An address within the instruction."""
    taken: bool
    """Whether the code seems to form the address, and not only to load or store there."""


@dataclass(frozen=True)
class Searches:
    """Each takes the code and its address."""

    relative: Callable[[bytes, int, int], Iterator[Reference]]
    """Also takes the address of the global offset table."""
    absolute: Callable[[bytes, int, range], Iterator[Reference]]
    """Also takes the addresses of interest. For code that is linked at a fixed address."""
    transfers: Callable[[bytes, int], Iterator[Reference]]
    """Direct calls and jumps."""
    thread_uses: Callable[[bytes, int], Iterator[int]]
    """Where the thread pointer is used with no help from the global offset table."""
    before: int
    after: int
    """How far before and after a reference's target the objects that it serves may start."""
    private_arguments: tuple[int, ...]
    """Register slots that pass pointers besides those of the C convention, between a file's own functions."""


_X86_RELATIVE = re.compile(rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=...[\x00-\x3f\xfc-\xff])", re.DOTALL)
_X86_BASED = re.compile(
    rb"(?=(?:[\x80-\xbf]|[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc\x04\x0c\x14\x1c\x2c\x34\x3c].)(...[\x00\xff]))",
    re.DOTALL,
)
_X86_NEAR = re.compile(rb"(?:[\xe8\xe9]|\x0f[\x80-\x8f])(?=...[\x00\xff])", re.DOTALL)
_X86_SHORT = re.compile(rb"\xeb(?=.)", re.DOTALL)
# The segment's prefix, on any access but one to the stack canary.
_X86_THREAD = {
    64: re.compile(
        rb"\x64(?!.{2,3}\x25\x28\0\0\0)(?=\x66?[\x40-\x4f]?[\0-\x3b\x80-\x8b\xc0-\xff])", re.DOTALL
    ),
    32: re.compile(rb"\x65(?!.{1,2}\x14\0\0\0)(?=\x66?[\0-\x3b\x80-\x8b\xa0-\xa3\xc0-\xff])", re.DOTALL),
}
_LEA, _PUSH, _MOVES = 0x8D, 0x68, range(0xB8, 0xC0)

_ADR = re.compile(rb"[\x10\x30\x50\x70\x90\xb0\xd0\xf0]")
_BRANCH = re.compile(rb"[\x14-\x17\x94-\x97]")
_MOVE_WIDE = re.compile(rb"[\x52\xd2\x72\xf2]")
_READ_THREAD_POINTER = re.compile(rb"[\x40-\x5f]\xd0\x3b\xd5")
_LOOK_AHEAD = 12


def _number(code: bytes, at: int) -> int:
    return int.from_bytes(code[at : at + 4], "little", signed=True)


def _x86_64_relative(code: bytes, start: int, got: int) -> Iterator[Reference]:
    for match in _X86_RELATIVE.finditer(code):
        at = match.end()
        yield Reference(start + at + 4 + _number(code, at), start + at, code[at - 2] == _LEA)


def _i386_relative(code: bytes, start: int, got: int) -> Iterator[Reference]:
    for match in _X86_BASED.finditer(code) if got else ():
        first, at = match.start(), match.start(1)
        taken = at == first + 1 and code[first - 1] == _LEA and code[first] & 7 != 4
        yield Reference(got + _number(code, at), start + at, taken)


def _x86_absolute(code: bytes, start: int, within: range) -> Iterator[Reference]:
    low, high = within.start, min(within.stop, 1 << 32) - 1
    if low > high:
        return
    third = (low >> 16 & 0xFF, high >> 16 & 0xFF) if low >> 24 == high >> 24 else (0, 0xFF)
    pattern = rb"(?=..[\x%02x-\x%02x][\x%02x-\x%02x])" % (*third, low >> 24, high >> 24)
    for match in re.finditer(pattern, code, re.DOTALL):
        at = match.start()
        if (target := _number(code, at) & 0xFFFF_FFFF) in within:
            yield Reference(target, start + at, code[at - 1] == _PUSH or code[at - 1] in _MOVES)


def _x86_transfers(code: bytes, start: int) -> Iterator[Reference]:
    for match in _X86_NEAR.finditer(code):
        at = match.end()
        yield Reference(start + at + 4 + _number(code, at), start + at, code[at - 1] == 0xE8)
    for match in _X86_SHORT.finditer(code):
        at = match.end()
        yield Reference(start + at + 1 + signed(code[at], 8), start + at, False)


def _x86_thread_uses(bits: int, code: bytes, start: int) -> Iterator[int]:
    return (start + match.start() for match in _X86_THREAD[bits].finditer(code))


def _words(pattern: re.Pattern[bytes], code: bytes) -> Iterator[tuple[int, int]]:
    """(offset, word) of each instruction whose highest byte matches."""
    for match in pattern.finditer(code[3::4]):
        yield 4 * match.start(), _number(code, 4 * match.start()) & 0xFFFF_FFFF


def _aarch64_relative(code: bytes, start: int, got: int) -> Iterator[Reference]:
    for at, word in _words(_ADR, code):
        site, distance = start + at, signed(word >> 5 & 0x7FFFF, 19) << 2 | word >> 29 & 3
        if not word >> 31:
            yield Reference(site + distance, site, True)
            continue
        page = (site & ~0xFFF) + (distance << 12)
        yield Reference(page, site, False)
        for later in range(at + 4, at + 4 * _LOOK_AHEAD, 4):
            use = _number(code, later)
            if use & 0xFFC003E0 == 0x91000000 | (word & 31) << 5:  # add
                yield Reference(page + (use >> 10 & 0xFFF), site, True)
                break


def _aarch64_absolute(code: bytes, start: int, within: range) -> Iterator[Reference]:
    """The large code model builds an address 16 bits at a time, or loads it from among the code."""
    for at, word in _words(_MOVE_WIDE, code):
        target = (word >> 5 & 0xFFFF) << 16
        if word >> 21 & 7 == 5 and within.start - 0xFFFF <= target < within.stop:
            for page in range(target, target + 0x10000, 0x1000):
                yield Reference(page, start + at, False)
    yield from (each for each in _x86_absolute(code, start, within) if not each.site % 8)


def _aarch64_transfers(code: bytes, start: int) -> Iterator[Reference]:
    for at, word in _words(_BRANCH, code):
        yield Reference(start + at + 4 * signed(word & 0x3FF_FFFF, 26), start + at, bool(word >> 31))


def _aarch64_thread_uses(code: bytes, start: int) -> Iterator[int]:
    return (start + match.start() for match in _READ_THREAD_POINTER.finditer(code))


SEARCHES = {
    "x86_64": Searches(
        _x86_64_relative, _x86_absolute, _x86_transfers, partial(_x86_thread_uses, 64), 8, 72, ()
    ),
    "i386": Searches(
        _i386_relative, _x86_absolute, _x86_transfers, partial(_x86_thread_uses, 32), 8, 72, (0, 1, 2)
    ),
    # A reference names a page. A section anchor in that page serves from 256 bytes before it to 4,095 after.
    "aarch64": Searches(
        _aarch64_relative, _aarch64_absolute, _aarch64_transfers, _aarch64_thread_uses, 256, 8192, (8,)
    ),
}
