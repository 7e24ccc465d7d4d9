"""What the loaded code can put in each writable global."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import Final, NamedTuple

from specsym.binary.elf.memory import Ranges
from specsym.binary.elf.modules import WRITTEN_DURING_INIT
from specsym.binary.image import Image
from specsym.binary.pointers.code import LoadedFunctions
from specsym.binary.pointers.data import Data
from specsym.binary.pointers.effects import GlobalWrite, PointerArguments
from specsym.binary.pointers.survey import ANY_HISTORY, SMALLEST_ARRAY, Findings, History, PointerSurvey
from specsym.binary.pointers.values import (
    ANY,
    LONGEST_BIAS,
    MOST_CONSTANTS,
    Indexed,
    KnownAddress,
    LoadedValue,
    Page,
    Possibilities,
    Returned,
)

_BUDGET: Final = 25_000
"""Instructions to read for one object. If more can reach it, it may hold anything."""
_LONGEST_STRUCTURE: Final = 1024
"""With no symbol: how far beyond an extent a field may lie that is reached from it."""
_DEEPEST_COPY: Final = 4
_CELL: Final = 8
_LONG: Final = 256
_NONE: Final[Mapping[int, int]] = MappingProxyType({})
_PER_CPU: Final = ".data..percpu"


class Possible(NamedTuple):
    values: frozenset[int]
    complete: bool
    """If not, it may take other values too."""


class WritableGlobal(NamedTuple):
    """Up to eight bytes that code can change, and that no store divides."""

    start: int
    size: int
    possible: Possible
    """With the value that it has when the program starts."""

    @property
    def span(self) -> range:
        return range(self.start, self.start + self.size)


class _Changes(NamedTuple):
    """What is done through the addresses in one extent."""

    stores: list[GlobalWrite]
    """At fixed addresses, which may lie beyond it."""
    anywhere: list[tuple[int, Possibilities]]
    """The size and value of each store that may be anywhere in it."""
    biased: bool
    """Whether it is an array that an indexed write from shortly before it may be meant for."""
    complete: bool
    cost: int


class WritableGlobals:
    """`constructed` are the bytes that constructors have left. Code is read only when a question needs it."""

    def __init__(
        self, survey: PointerSurvey, history: History = ANY_HISTORY, constructed: Mapping[int, int] = _NONE
    ) -> None:
        self.survey = survey
        self._history = history
        self._is_refining = False
        self._known: dict[tuple[int, int, int], Possible] = {}
        self._spent = 0
        """Instructions read for the present question."""
        self._constructed = constructed
        self._constructed_at = sorted(constructed)
        self._image, self._data = survey.code.image, survey.data
        self._word = self._image.arch.word
        self._changes: dict[range, _Changes] = {}
        self._cells: dict[int, tuple[WritableGlobal, ...]] = {}

    @staticmethod
    def of(image: Image) -> "WritableGlobals":
        return image.derived(_of_all_code)

    def at(self, address: int) -> WritableGlobal | None:
        """None if the byte keeps its value."""
        for variable in self._cell(address - address % _CELL):
            if 0 <= address - variable.start < variable.size:
                return variable
        return None

    def within(self, start: int, end: int) -> Iterator[WritableGlobal]:
        address = start
        while address < end:
            stop = self._steady_until(address, long=end - address > _LONG)
            if stop > address:
                address = stop
                continue
            cell = address - address % _CELL
            yield from (
                each for each in self._cell(cell) if each.start < end and each.start + each.size > address
            )
            address = cell + _CELL

    def constants(self, value: Possibilities, size: int, depth: int = _DEEPEST_COPY) -> Possible:
        found: set[int] = set()
        complete = True
        for each in value:
            part = Possible(frozenset(), False)
            if isinstance(each, int | Page):
                part = Possible(frozenset({each if isinstance(each, int) else each.address}), True)
            elif isinstance(each, Indexed) and size == self._word:
                objects = self.survey.objects(each)
                if objects and sum(map(len, objects)) <= _LONG:
                    part = Possible(frozenset(at for span in objects for at in (*span, span.stop)), True)
            elif isinstance(each, Returned) and depth:
                results = self.survey.effects(each.function, PointerArguments()).results
                part = self.constants(results.get(self._image.arch.convention.result, ANY), size, depth - 1)
            elif isinstance(each, LoadedValue) and depth:
                parts = [self._contents(at, each.size, depth - 1) for at in each.span[:: each.size]]
                part = Possible(frozenset().union(*[p.values for p in parts]), all(p.complete for p in parts))
            found |= part.values
            complete &= part.complete
        return Possible(frozenset(constant % (1 << 8 * size) for constant in found), complete)

    def is_only_named(self, span: range) -> bool:
        """Whether code writes it only at its constant address, and never through a pointer or an index."""
        changes = self._of(self._data.extent(span.start).span)
        return changes.complete and not changes.anywhere and not self._is_overrun(span.start)

    def computed_values(self, span: range) -> Possibilities:
        """What code stores in it, less the stores that give their address and value themselves."""
        if not self.is_only_named(span):
            return ANY
        stores = self._stores(span.start, len(span))
        return frozenset().union(*(store.value for store in stores if not store.is_literal))

    def _is_changeable(self, address: int) -> bool:
        return self._data.is_variable(address) or self._data.is_protected_late(address)

    def _is_per_cpu(self, address: int) -> bool:
        section = self._image.section_at(address)
        return section is not None and section.name == _PER_CPU

    def _steady_until(self, address: int, *, long: bool) -> int:
        """The end of a stretch from there on that nothing changes; it may be empty.

        With no symbol that takes much reading, which only a `long` stretch is worth.
        """
        if (first := self._image.derived(changeable_memory).clip(address, 1 << 64)) > address:
            return first
        extent = self._data.extent(address)
        if not self._is_changeable(address) or not (extent.sized or long):
            return address
        changes = self._of(extent.span)
        if changes.anywhere or not changes.complete or self._is_per_cpu(address):
            return address
        if self._is_overrun(address):
            return address
        stores = self._stores(address, extent.span.stop - address)
        index = bisect_left(self._constructed_at, address)
        return min(
            [
                extent.span.stop,
                *self._constructed_at[index : index + 1],
                *(store.to for store in stores if isinstance(store.to, int)),
            ]
        )

    def _cell(self, start: int) -> tuple[WritableGlobal, ...]:
        if start not in self._cells:
            self._spent = 0
            self._cells[start] = tuple(self._divided(start))
        return self._cells[start]

    def _divided(self, start: int) -> Iterator[WritableGlobal]:
        end = start + _CELL
        if self._steady_until(start, long=False) >= end:
            return
        changeable = [at for at in range(start, end) if self._is_changeable(at)]
        if not changeable:
            return
        edges = {start, end, start + self._word, changeable[0], changeable[-1] + 1}
        for span in {self._data.extent(at).span for at in changeable}:
            edges |= {span.start, span.stop}
        for first in sorted(edges.intersection(changeable)):
            for store in self._stores(first, _CELL):
                assert isinstance(store.to, int)
                edges |= {store.to, store.to + store.size}
        ordered = sorted(edge for edge in edges if start <= edge <= end)
        for first, stop in pairwise(ordered):
            possible = self._contents(first, stop - first, _DEEPEST_COPY)
            if first in changeable and possible != (frozenset({self._filed(first, stop - first)}), True):
                yield WritableGlobal(first, stop - first, possible)

    def _filed(self, address: int, size: int) -> int:
        return int.from_bytes(self._image.read(address, size) or b"", "little")

    def _contents(self, address: int, size: int, depth: int) -> Possible:
        key = (address, size, depth)
        if key not in self._known:
            is_copy = depth < _DEEPEST_COPY
            if is_copy and self._spent > 4 * _BUDGET:
                return Possible(frozenset(), False)
            self._known[key] = self._find_contents(address, size, depth)
        return self._known[key]

    def _find_contents(self, address: int, size: int, depth: int) -> Possible:
        """Of bytes that lie in one extent."""
        filed = self._filed(address, size).to_bytes(size, "little")
        at_start = bytes(self._constructed.get(at, byte) for at, byte in enumerate(filed, address))
        found = {int.from_bytes(at_start, "little")}
        if not self._is_changeable(address):
            return Possible(frozenset(found), not self._image.is_opaque(address))
        span = self._data.extent(address).span
        changes = self._of(span)
        complete = changes.complete and not self._is_per_cpu(address)
        stores = [(w.to, w.size, w.value) for w in self._stores(address, size) if isinstance(w.to, int)]
        stores += [
            (address - (address - span.start) % width, width, value) for width, value in changes.anywhere
        ]
        for start, width, value in stores:
            if start < address + size and address < start + width:
                part = self.constants(value, width, depth)
                covers = start <= address and address + size <= start + width
                found |= {
                    each >> 8 * (address - start) & (1 << 8 * size) - 1 for each in part.values if covers
                }
                complete &= part.complete and covers
        # A write that ran on from a neighbour is not taken to reach a pointer that has a use of its own.
        is_pointer = size == self._word and any(map(self._image.segment_at, found))
        if complete and not is_pointer and self._is_overrun(address):
            complete = False
        if len(found) > MOST_CONSTANTS + _LONG:
            return Possible(frozenset(), False)
        return Possible(frozenset(found), complete)

    def _stores(self, address: int, size: int) -> list[GlobalWrite]:
        """With no symbol, the address may be a field that is reached from the start of an earlier extent."""
        extent = self._data.extent(address)
        spans = [extent.span]
        if not extent.sized and self._of(extent.span).complete:
            lowest = max(self._data.unsized_stretch(address).start, address - _LONGEST_STRUCTURE)
            spans += self._before(extent.span, lowest)
        return [
            store
            for span in spans
            for store in self._of(span).stores
            if isinstance(store.to, int) and store.to < address + size and address < store.to + store.size
        ]

    def _is_overrun(self, address: int) -> bool:
        """Whether a write through a pointer to an earlier extent may reach it."""
        extent = self._data.extent(address)
        if not self._data.is_variable(address):
            return False
        if extent.sized or self._of(extent.span).biased:
            return self._of(extent.span).biased
        cost = 0
        for span in self._before(extent.span, self._data.unsized_stretch(address).start):
            changes = self._of(span)
            cost += changes.cost
            if changes.anywhere or not changes.complete or cost > 4 * _BUDGET:
                return True
            if any(isinstance(w.to, int) and 0 <= address - w.to < w.size for w in changes.stores):
                return address - span.stop >= _LONGEST_STRUCTURE
        return False

    def _may_be_biased(self, pointer: KnownAddress, array: range) -> bool:
        if isinstance(pointer, int) or pointer.stepped:
            return False
        address = pointer.base + pointer.displacement
        bases = (address,) if self._image.arch.shares_anchors else (address, pointer.base)
        return 0 < array.start - address <= LONGEST_BIAS and not any(map(self.survey.starts_array, bases))

    def _before(self, span: range, lowest: int) -> Iterator[range]:
        """The extents down to there, nearest first."""
        while span.start > lowest:
            span = self._data.extent(span.start - 1).span
            yield span

    def _of(self, span: range) -> _Changes:
        if span not in self._changes:
            findings = self.survey.findings([span], _BUDGET, self._history)
            self._changes[span] = self._sorted(span, findings)
            self._spent += findings.cost
            if findings.called_through and findings.complete and not self._is_refining:
                self._refine(span, findings.called_through)
        return self._changes[span]

    def _refine(self, span: range, variables: set[LoadedValue]) -> None:
        """Its address is in an argument's register, if only by chance, at calls through these variables.

        Look into their targets. If the span is one of them, suppose that it never changes, and then check.
        """
        rough, self._is_refining = self._changes[span], True
        self._changes[span] = rough._replace(anywhere=[], stores=[])
        before, known, self._known = set(self._changes), self._known, {}
        try:
            for variable in variables:
                targets = self.constants(frozenset({variable}), self._word)
                self.survey.set_targets(variable, targets.values if targets.complete else None)
            fine = self._sorted(span, self.survey.findings([span], _BUDGET, self._history))
        finally:  # Time may run out, and later checks must not find the supposition.
            for variable in variables:
                self.survey.set_targets(variable, None)
            self._known, self._changes[span], self._is_refining = known, rough, False
            for other in self._changes.keys() - before:
                del self._changes[other]
        is_written = bool(fine.anywhere) or any(isinstance(w.to, int) and w.to in span for w in fine.stores)
        is_called = any(variable.span.start in span for variable in variables)
        self._changes[span] = rough if is_written and is_called else fine

    def _sorted(self, span: range, findings: Findings) -> _Changes:
        def reaches(pointer: KnownAddress) -> bool:
            return self._data.is_variable(span.start) and span in self.survey.objects(pointer)

        indexed = [write for write in findings.writes if isinstance(write.to, Indexed) and reaches(write.to)]
        escapes = list(filter(reaches, findings.escapes))
        anywhere = [(write.size, write.value) for write in indexed] + [(1, ANY)] * bool(escapes)
        pointers = (*findings.escapes, *(write.to for write in findings.writes))
        biased = len(span) >= SMALLEST_ARRAY and any(self._may_be_biased(each, span) for each in pointers)
        stores = [write for write in findings.writes if isinstance(write.to, int)]
        return _Changes(stores, anywhere, biased, findings.complete, findings.cost)


def changeable_memory(image: Image) -> Ranges:
    """All that `WritableGlobals` may find changed. It costs no analysis."""
    spans = [range(segment.start, segment.end) for segment in image.segments if segment.writable]
    spans += [range(s.start, s.end) for s in image.sections if s.name == WRITTEN_DURING_INIT]
    spans += [image.modules[0].relro] if image.embeds_libc else []
    tables = [range(s.start, s.end) for s in image.sections if s.name in (".got", ".got.plt")]
    for table in tables:
        parts = (range(s.start, min(s.stop, table.start)) for s in spans)
        spans = [*parts, *(range(max(s.start, table.stop), s.stop) for s in spans)]
        spans = [span for span in spans if span]
    return Ranges((span.start, span.stop) for span in spans)


def _of_all_code(image: Image) -> WritableGlobals:
    code = LoadedFunctions.of(image)
    return WritableGlobals(PointerSurvey(Data(code), code, lambda address: False))
