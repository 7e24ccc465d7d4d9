"""Stretches of memory, and the cells through which stores reach loads."""

from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import Final, NamedTuple

from specsym.scan.domain import UNBOUNDED
from specsym.scan.flow.graph import Node

_BUCKET_BITS: Final = 6
_SMALLEST_ARRAY: Final = 64


class Intervals[T]:
    """Finds the entries that overlap an interval. Most are a few bytes long."""

    def __init__(self) -> None:
        self._short: dict[int, list[tuple[int, int, T]]] = {}
        self._long: list[tuple[int, int, T]] = []

    def add(self, start: int, end: int, item: T) -> None:
        if end - start > 1 << _BUCKET_BITS:
            self._long.append((start, end, item))
        else:
            self._short.setdefault(start >> _BUCKET_BITS, []).append((start, end, item))

    def overlapping(self, start: int, end: int) -> Iterator[tuple[int, int, T]]:
        numbers = range((start >> _BUCKET_BITS) - 1, (end >> _BUCKET_BITS) + 1)
        if len(numbers) < len(self._short):
            buckets = [self._short[number] for number in numbers if number in self._short]
        else:
            buckets = [bucket for number, bucket in self._short.items() if number in numbers]
        for bucket in (self._long, *buckets):
            yield from [entry for entry in bucket if entry[0] < end and start < entry[1]]


class CellKind(IntEnum):
    PLAIN = auto()
    DIRECT = auto()
    """Of a function's access to its own frame. The function's run relates those, in order."""
    OPEN_ENDED = auto()
    """Of an indexed access to an array whose end is not known."""


class MemoryNode(NamedTuple):
    node: Node
    kind: CellKind


class Area:
    """The globals, one function's frame, or everything that one call allocates."""

    def __init__(self, *, is_merged: bool = False) -> None:
        self.is_merged = is_merged
        """It stands for all that some pointer leads to, at any depth, so its offsets mean little."""
        self.readers: Intervals[MemoryNode] = Intervals()
        self.writers: Intervals[MemoryNode] = Intervals()
        self.escaped: Intervals[None] = Intervals()
        self.cells: dict[tuple[int, int, bool, CellKind], Node] = {}
        """By start, end, whether they are written, and kind."""
        self.named_addresses: list[int] = []
        """The addresses that code has formed, in order. Without symbols, an array ends at the next."""
        self.top = 0
        """Where a frame's locals end."""

    def emptied(self) -> "Area":
        """One of the same layout, with no cells."""
        other = Area(is_merged=self.is_merged)
        other.named_addresses, other.top = self.named_addresses, self.top
        return other

    def end_of(self, start: int) -> int:
        index = bisect_left(self.named_addresses, start + _SMALLEST_ARRAY)
        return self.named_addresses[index] if index < len(self.named_addresses) else start + UNBOUNDED


class MemoryObject(NamedTuple):
    area: Area
    base: int
