"""The functions of every loaded module, and which of them name an address or call a function.

Nothing is decoded until it is asked for, so one question about a large library costs little.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from specsym.arch.flow_base import Decoded
from specsym.arch.ir import Instruction
from specsym.arch.references import Reference
from specsym.binary.cfg import unwind
from specsym.binary.cfg.moved_code import MovedCode
from specsym.binary.elf.modules import Module
from specsym.binary.elf.reader import ET_DYN, PT_GNU_EH_FRAME
from specsym.binary.image import Image
from specsym.model.errors import TargetError

_PAST_END = 8
"""How far outside an object a compiler may start a pointer that walks it."""
_LONGEST_THUNK = 48
_LONGEST_IMMEDIATE = 4


class LoadedFunctions:
    def __init__(self, image: Image) -> None:
        self.image = image
        self.on_work: Callable[[], None] = lambda: None
        """Called often during an analysis of the code. It may raise an exception to end that."""
        self.searches = image.arch.searches
        self._decoder = image.arch.decoder
        self._lifter = image.extended
        self._instructions: dict[int, Instruction | None] = {}
        self._functions: dict[int, range] = {}
        self._stretches = sorted(
            ((span, module) for module in image.modules for span in module.code()),
            key=lambda stretch: stretch[0].start,
        )
        self._stretch_starts = [span.start for span, _ in self._stretches]

    @staticmethod
    def of(image: Image) -> "LoadedFunctions":
        return image.derived(LoadedFunctions)

    def instruction(self, address: int) -> Instruction | None:
        if address not in self._instructions:
            self._instructions[address] = self._lifter.instruction(address)
        return self._instructions[address]

    def decoded(self, address: int) -> Decoded | None:
        """Unlike `instruction`, it knows padding, and takes a whole thunk for one instruction."""
        code = self.image.read(self.image.arch.first_byte(address), _LONGEST_THUNK) or self.image.code(
            address
        )
        return next(self._decoder.decode(code, address), None)

    def listing(self, function: range) -> Iterator[Decoded]:
        return self._decoder.decode(
            self.image.read(self.image.arch.first_byte(function.start), len(function)) or b"", function.start
        )

    def holds(self, address: int) -> bool:
        return self._stretch_at(address) is not None

    def got_for(self, address: int) -> int:
        """What code at that address counts from, or 0: the GOT on i386 and ARM, or the global pointer."""
        if self.image.arch.convention.global_pointer is not None:
            return self.image.global_pointer or 0
        found = self._stretch_at(address)
        return self.image.offset_table(found[1]) if found and self.image.arch.bits == 32 else 0

    @cached_property
    def offset_tables(self) -> set[int]:
        return {self.got_for(span.start) for span, _ in self._stretches}

    def function_at(self, address: int) -> range:
        """Where neither symbols nor unwind information tell, it may be several functions."""
        if address not in self._functions:
            self._functions[address] = self._find_function(self.image.derived(MovedCode).original(address))
        return self._functions[address]

    def is_delimited(self, start: int) -> bool:
        """Whether the file itself says that a function starts here."""
        return start in self._ends

    def starts_function(self, address: int) -> bool:
        """Whether it may, and is no label within one."""
        if self.is_delimited(address):
            return True
        around = self.function_at(address)
        return bool(around) and not self.is_delimited(around.start) and self.instruction(address) is not None

    def naming(self, span: range) -> set[int]:
        """The functions that may form an address in the span."""
        low, high = span.start - self.searches.after, span.stop + self.searches.before
        found = _between(self.references, low, high)
        if self.searches.is_exact and self.image.is_linkage(span.start):
            found = _between(found, span.start, span.stop)
        elif self.searches.is_exact and (section := self.image.section_at(span.stop - 1)):
            # An anchor lies in its objects' section, and after one of them only deep within that.
            first, deep = min(section.start, span.start) - _PAST_END, section.start + self.searches.before
            found = [
                each for each in found if first <= each.target <= span.stop + _PAST_END or each.target >= deep
            ]
        return {self.function_at(each.site).start for each in found}

    def forming(self, address: int) -> set[int]:
        """The functions that may form this very address."""
        return {self.function_at(each.site).start for each in _between(self.references, address, address + 1)}

    def forming_within(self, span: range) -> set[int]:
        """Any address in it. An immediate operand after a displacement makes that seem a little lower."""
        found = _between(self.references, span.start - _LONGEST_IMMEDIATE, span.stop)
        return {self.function_at(each.site).start for each in found if each.target in span or not each.taken}

    def callers(self, function: int) -> set[int]:
        sites = _between(self.transfers, function, function + 1)
        return {self.function_at(each.site).start for each in sites} - {function}

    @cached_property
    def thread_users(self) -> set[int]:
        sites = (
            site for start, code, _ in self._contents() for site in self.searches.thread_uses(code, start)
        )
        return {self.function_at(site).start for site in sites}

    @cached_property
    def references(self) -> list[Reference]:
        """In order of their targets."""
        segments = self.image.segments
        mapped = range(self.image.modules[0].start, segments[-1].end)
        found: list[Reference] = []
        for start, code, module in self._contents():
            relative = self.searches.relative(code, start, self.got_for(start))
            found += [each for each in relative if each.target in mapped]
            if module.elf.type != ET_DYN or self.image.arch.bits == 32:
                found += self.searches.absolute(code, start, mapped)
        return sorted(found)

    @cached_property
    def transfers(self) -> list[Reference]:
        return sorted(each for at, code, _ in self._contents() for each in self.searches.transfers(code, at))

    def _contents(self) -> Iterator[tuple[int, bytes, Module]]:
        for span, module in self._stretches:
            yield span.start, self.image.stored(span), module

    def _stretch_at(self, address: int) -> tuple[range, Module] | None:
        index = bisect_right(self._stretch_starts, address) - 1
        return self._stretches[index] if index >= 0 and address in self._stretches[index][0] else None

    def _find_function(self, address: int) -> range:
        found = self._stretch_at(address)
        if found is None:
            return range(address, address)
        around, starts = found[0], self._starts
        index = bisect_right(starts, address)
        low = max([around.start, *starts[max(index - 1, 0) : index]])
        high = min([around.stop, *starts[index : index + 1]])
        end = self._end(low)
        if address < end:
            return range(low, min(end, high))
        low = max(low, end)
        called = [low, *(each.target for each in _between(self.transfers, low, high) if each.taken), high]
        index = bisect_right(called, address)
        return range(called[index - 1], called[index])

    def _end(self, start: int) -> int:
        """Of the function that starts there. Only its start, if that is not known."""
        end = self._ends.get(start, start)
        if isinstance(end, int):
            return end
        with suppress(TargetError):
            return end[0].at(end[1]).end
        return start

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self._ends)

    @cached_property
    def _ends(self) -> dict[int, int | tuple[unwind.FrameReader, int]]:
        """By a function's start: its end, or where to read that."""
        ends: dict[int, int | tuple[unwind.FrameReader, int]] = {}
        for module in self.image.modules:
            # Unwind information only helps, so what cannot be read is done without.
            with suppress(TargetError):
                ends.update(self._frames(module))
        for symbol in self.image.all_functions(with_libraries=True):
            if symbol.size or symbol.address not in ends:
                ends[symbol.address] = symbol.address + symbol.size
        return ends

    def _frames(self, module: Module) -> Iterator[tuple[int, int | tuple[unwind.FrameReader, int]]]:
        image, word = self.image, self.image.arch.word
        if header := module.elf.program_header(PT_GNU_EH_FRAME):
            start = header.address + module.bias
            table, entries = unwind.read_index(image.stored(range(start, start + header.size)), start, word)
            if segment := image.segment_at(table):
                reader = unwind.FrameReader(segment.data, segment.start, word)
                yield from ((function, (reader, entry)) for function, entry in entries)
            return
        for section in module.sections:
            if section.name == ".eh_frame":
                data = image.stored(range(section.start, section.end))
                frames = unwind.FrameReader(data, section.start, word).walk(section.start, section.end)
                yield from ((frame.start, frame.end) for frame in frames)


def _between(references: list[Reference], low: int, high: int) -> list[Reference]:
    return references[bisect_left(references, (low,)) : bisect_left(references, (high,))]
