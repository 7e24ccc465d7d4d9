"""What a call hands to code that we cannot see: all that its arguments lead to, through any pointers."""

from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from specsym.binary.cfg.frame_rules import unwind_tables
from specsym.binary.image import Image
from specsym.machine.bounds.objects import Region
from specsym.machine.execution.passed import PassedValue
from specsym.machine.memory.contents import Reach
from specsym.machine.memory.overwriting import Span
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.state import State
from specsym.machine.values import inputs
from specsym.machine.values.abstract import LOST, NOTHING, AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Content, Unknown, Value, constant

_UNSIZED_WORDS: Final = 16
"""How far pointers are looked for in a table that has no symbol."""
_UNSIZED_BYTES: Final = 16
"""How much of a buffer with no known size counts as kept by an earlier callee."""


class Exposed(NamedTuple):
    spans: list[Span]
    """The writable memory."""
    functions: list[int]


def _filed_addresses(image: Image) -> dict[tuple[int, int], list[int]]:
    """Those found so far, by the start and end of the bytes that hold them."""
    return {}


class EscapedObjects:
    """`caller` is the instruction that makes the call."""

    def __init__(self, function: FunctionUnderTest, values: Values, state: State, caller: int) -> None:
        self._state = state
        self._values = values
        self._bounds = function.bounds
        self._entry = function.entry.calls[state.call_number]
        self._caller = caller
        self._initial = state.memory.initial
        self._image = self._initial.image
        self._arch = self._image.arch
        self._saved: tuple[set[int], bool] | None = None

    def reaches_secret(self, passed: Iterable[PassedValue]) -> bool:
        """The callee may read the whole of each object, wherever in it the pointer is."""
        abstracts, seen, foreign = (
            [self._as_declared(each) for each in passed],
            set[AbstractValue | Reach](),
            0,
        )
        while abstracts:
            abstract = abstracts.pop()
            if abstract in seen:
                continue
            seen.add(abstract)
            if abstract.secret or (abstract.foreign and self._initial.all_secret):
                return True
            reaches = [reach for reach in self._whole_objects(abstract) if reach not in seen]
            if any(self._initial.holds_secret(reach.low, reach.high) for reach in reaches):
                return True
            if abstract.foreign & ~foreign:
                foreign |= abstract.foreign | self._behind(abstract.foreign)
                reaches.append(_foreign(foreign))
            seen.update(reaches)
            abstracts += (self._shape(value) for reach in reaches for value in self._contents(reach))
        return False

    def exposed(self, passed: Iterable[PassedValue]) -> Exposed:
        """Of the objects behind undeclared pointers, those that are not passed themselves count whole."""
        direct = [each.value for each in passed if not _only_reads(each) and self._may_point(each)]
        # On a mispredicted path it calls nothing, and to look at every cell would put them all in the slice.
        waiting, functions = list(direct), set(() if self._state.source else self._installed_functions())
        functions |= {each.low for each in self._state.retained if each.fixed and self._is_function(each.low)}
        spans, seen, searched, whole = dict[Span, None](), set[Value](), 0, 0
        while waiting:
            pointer = waiting.pop()
            if pointer in seen:
                continue
            seen.add(pointer)
            abstract = self._shape(pointer)
            functions.update(filter(self._is_function, abstract.anchors))
            if abstract.foreign:
                whole |= self._behind(abstract.foreign) | (0 if pointer in direct else abstract.foreign)
            if abstract.foreign & ~searched:
                searched |= abstract.foreign | whole
                waiting += self._contents(_foreign(searched))
            for span in self.spans(pointer):
                if span.reach.flat or pointer in direct:
                    spans[span] = None
                    waiting += self._contents(span.reach) if span.reach.flat else ()
        behind = [Span(None, None, _foreign(whole))] if whole else []
        return Exposed([*filter(self.is_writable, spans), *behind], sorted(functions))

    def retainable(self, passed: Iterable[PassedValue], functions: Iterable[int]) -> set[AbstractValue]:
        """What the callee may keep for a later call: the functions, and the buffers at constant addresses."""
        abstracts = (self._shape(each.value) for each in passed if self._may_point(each))
        buffers = {
            abstract
            for abstract in abstracts
            if abstract.fixed and any(map(self.is_writable, self.spans(abstract)))
        }
        return buffers | {self._shape(function) for function in functions}

    def retains_secret(self) -> bool:
        """Whether one has been stored where unknown code may look again."""
        for pointer in self._state.retained:
            for span in filter(self.is_writable, self.spans(pointer)):
                reach = span.reach
                if reach.flat and not self._has_own_size(pointer):
                    reach = reach._replace(high=min(reach.high, reach.low + _UNSIZED_BYTES - 1))
                if any(self._shape(value).secret for value in self._contents(reach)):
                    return True
        return False

    def _has_own_size(self, pointer: AbstractValue) -> bool:
        if self._on_stack(pointer.low):
            return self._bounds.types.variable_at(self._state, self._caller, pointer.low) is not None
        return all(region.sized for region in self._regions(pointer))

    def spans(self, pointer: Value, length: Value | None = None) -> list[Span]:
        """From the pointer on, in each object that it may mean, and no further than that object's end."""
        abstract = self._shape(pointer)
        if abstract is NOTHING or abstract.bits != self._arch.bits:
            return []
        spans = [Span(pointer, length, _foreign(abstract.foreign))] if abstract.foreign else []
        for region in self._regions(abstract, variables=length is None):
            low, end = max(abstract.low, region.start), self._end(region)
            if length is not None:
                end = min(end, abstract.high + self._shape(length, literal=False).high)
            if low < end:
                spans.append(Span(pointer, length, Reach(True, low, end - 1, 0, 1)))
        return spans

    def is_writable(self, span: Span) -> bool:
        segment = self._image.segment_at(span.reach.low) if span.reach.flat else None
        return segment is None or segment.writable

    def is_lost(self, pointer: Value) -> bool:
        """Whether it may point into the program's own objects, and we do not know which."""
        abstract = self._shape(pointer)
        return not abstract.fixed and (LOST in abstract.anchors or not (abstract.anchors or abstract.foreign))

    def is_kept(self, address: int, value: Value) -> bool:
        """Whether a word is no variable's, or else says which code runs: a callee leaves those alone."""
        returns = any(constant(value) == frame.return_address for frame in self._state.frames)
        return returns or self._is_bookkeeping(address, value) or self._names_code(value)

    def _installed_functions(self) -> Iterator[int]:
        """Those that the program has put in a library's own variables, as `std::call_once` does."""
        for at, (_, value) in self._state.memory.fixed.items():
            if self._image.is_opaque(at):
                yield from filter(self._is_function, self._shape(value).anchors)

    def _shape(self, value: Value, *, literal: bool = True) -> AbstractValue:
        value = self._values.domain.literal(value) if literal and isinstance(value, int) else value
        return self._state.facts.abstract(value, self._arch.bits)

    def _as_declared(self, passed: PassedValue) -> AbstractValue:
        """Less the upper bits of a narrow argument, which may be left over from anything."""
        size, word = passed.type and passed.type.size, self._arch.word
        return self._shape(self._values.bytes_of(passed.value, word, 0, size or word))

    def _may_point(self, passed: PassedValue) -> bool:
        """A word that is declared as an integer points only where the program has cast a pointer."""
        if passed.type is None or passed.type.is_pointer:
            return True
        return passed.type.size == self._arch.word and bool(self._shape(passed.value).anchors)

    def _behind(self, pointers: int) -> int:
        near = inputs.behind(pointers, None, self._arch.word)
        return near | inputs.behind(near, None, self._arch.word)

    def _end(self, region: Region) -> int:
        return region.start + self._shape(region.size, literal=False).high

    def _regions(self, abstract: AbstractValue, *, variables: bool = True) -> list[Region]:
        """A constant pointer means the object that it is in, unless it is the end of its own."""
        state, regions = self._state, list[Region]()
        for anchor in sorted(abstract.anchors - {LOST}):
            if region := self._bounds.region_at(state, anchor):
                regions.append(region)
        if abstract.fixed and not any(self._is_end(region, abstract.low) for region in regions):
            regions = list(filter(None, [self._bounds.region_at(state, abstract.low)]))
        return [self._variable(region, abstract) if variables else region for region in regions]

    def _is_end(self, region: Region, address: int) -> bool:
        # Where one base serves several objects, the end of one is how the next is reached.
        return address == self._end(region) and not self._arch.shares_anchors and not self._on_stack(address)

    def _variable(self, frame: Region, abstract: AbstractValue) -> Region:
        if self._on_stack(abstract.low):
            variable = self._bounds.types.variable_at(self._state, self._caller, abstract.low)
            if variable and variable.type.size and abstract.high < variable.start + variable.type.size:
                return Region(variable.start, variable.type.size)
        return frame

    def _on_stack(self, address: int) -> bool:
        return self._arch.layout.stack_start <= address < self._arch.layout.stack_end

    def _whole_objects(self, abstract: AbstractValue) -> Iterator[Reach]:
        if abstract.bits == self._arch.bits and (abstract.anchors or abstract.fixed):
            regions = self._regions(abstract)
            # The cases of a range share their windows, in which a buffer has its least size.
            ends = (max(self._end(region), self._initial.declared_end(region.start)) for region in regions)
            yield from (
                Reach(True, region.start, end - 1, 0, 1) for region, end in zip(regions, ends, strict=True)
            )
            if not abstract.fixed and len(regions) < len(abstract.anchors):
                yield Reach(True, abstract.low, abstract.high, inputs.EVERY, 1)

    def _contents(self, reach: Reach) -> list[Value]:
        memory = self._state.memory
        cells = memory.fixed.overlapping(reach.low, reach.high) if reach.flat else []
        own = [value for at, (_, value) in cells if not self._is_bookkeeping(at, value)]
        return [*own, *memory.stored_at_varying(reach), *self._filed_pointers(reach)]

    def _filed_pointers(self, reach: Reach) -> list[Value]:
        """The pointers that the file itself puts in an object."""
        image, word = self._image, self._arch.word
        segment = image.segment_at(reach.low) if reach.flat else None
        if segment is None or self._is_function(reach.low):
            return []
        start = reach.low + -reach.low % word
        end = min(reach.high + 1, segment.start + len(segment.data))
        if image.object_at(reach.low) is None:
            end = min(end, start + _UNSIZED_WORDS * word)
        known = image.derived(_filed_addresses)
        if (start, end) not in known:
            data = segment.data[start - segment.start : max(end, start) - segment.start]
            words = (
                {int.from_bytes(data[at : at + word], "little") for at in range(0, len(data), word)}
                if any(data)
                else ()
            )
            known[start, end] = sorted(filter(self._values.domain.is_address, words))
        return [self._values.domain.pointer(at, at) for at in known[start, end]]

    def _is_function(self, address: int) -> bool:
        segment = self._image.segment_at(address)
        if segment is None or not segment.executable:
            return False
        if (symbol := self._image.function_at(address)) and (symbol.address == address or symbol.size):
            return symbol.address == address
        if imported := self._image.import_at(address):
            return imported.resolver is not None
        return unwind_tables(self._image).starts_function(address)

    def _names_code(self, value: Value) -> bool:
        """A pointer to a function, or to a virtual table."""
        image, address = self._image, constant(value)
        segment = image.segment_at(address) if address else None
        if not address or segment is None or segment.writable:
            return False
        first = int.from_bytes(image.read(address, self._arch.word) or b"", "little")
        return any(self._is_function(at) or image.import_at(at) for at in (address, first))

    def _is_bookkeeping(self, address: int, value: Value) -> bool:
        """A return address, a saved register or the canary."""
        if not self._on_stack(address):
            return False
        if isinstance(value, Content) and constant(value.operands[0]) in self._image.canaries:
            return True
        if self._saved is None:
            self._saved = self._saved_slots()
        slots, complete = self._saved
        return address in slots or (not complete and self._looks_saved(value))

    def _saved_slots(self) -> tuple[set[int], bool]:
        """By the unwind information, and whether that tells of every frame."""
        state, tables = self._state, unwind_tables(self._image)
        tops = [self._entry.top, *(frame.top for frame in state.frames)]
        places = [*(frame.return_address - 1 for frame in state.frames), self._caller]
        slots, complete = set[int](), True
        for top, place in zip(tops, places, strict=True):
            if self._arch.convention.link is None:
                slots.add(top - self._arch.word)
            rules = tables.rules_at(place)
            saved = [where for where in rules.saved.values() if where.loads] if rules else []
            slots.update(top + where.offset for where in saved if where.register is None)
            complete &= bool(top and rules) and all(where.register is None for where in saved)
        return slots, complete

    def _looks_saved(self, value: Value) -> bool:
        """A frame pointer points to the one before it, which lies just below a return address."""
        state, known = self._state, constant(value)
        returns = {self._arch.layout.return_address, *(frame.return_address for frame in state.frames)}
        above = state.memory.fixed.at(known + self._arch.word) if known else None
        if known in returns or (above is not None and constant(above[1]) in returns):
            return True
        preserved = set(self._arch.unwound_registers.values()) - set(self._arch.convention.clobbered)
        return isinstance(value, Unknown) and any(value is self._entry.registers[slot] for slot in preserved)


def _foreign(pointers: int) -> Reach:
    return Reach(False, 0, 0, pointers, 1)


def _only_reads(passed: PassedValue) -> bool:
    """A pointer to constant characters or numbers."""
    held = passed.type.element if passed.type and passed.type.is_pointer else None
    return held is not None and held.is_const and held.kind in ("integer", "float")
