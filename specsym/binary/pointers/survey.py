"""Follows a chosen kind of address through the functions that can come by it, and through data."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Final

from specsym.arch.ir import Flow
from specsym.binary.elf.reader import ET_REL, STB_LOCAL
from specsym.binary.pointers.code import LoadedFunctions
from specsym.binary.pointers.data import Data
from specsym.binary.pointers.effects import Effects, GlobalWrite, PointerArguments
from specsym.binary.pointers.function import trace
from specsym.binary.pointers.values import (
    ANY,
    ARGUMENT,
    LONGEST_BIAS,
    Indexed,
    KnownAddress,
    LoadedValue,
    PointerArithmetic,
    Possibilities,
    Vague,
)

_DEEPEST_CALL: Final = 6
_HIGHEST_CALLER: Final = 4
SMALLEST_ARRAY: Final = 9
_READ_BY_KERNEL: Final = ("__param", ".gnu.linkonce.this_module")


@dataclass
class Findings:
    writes: set[GlobalWrite] = field(default_factory=set)
    escapes: set[KnownAddress] = field(default_factory=set)
    called_through: set[LoadedValue] = field(default_factory=set)
    complete: bool = True
    """If not, there was too much code to read."""
    cost: int = 0


@dataclass(frozen=True)
class History:
    """Which functions may have run."""

    only: frozenset[int] | None = None
    """None for all."""
    settled: frozenset[int] = frozenset()
    """Those whose stores are accounted for elsewhere. The pointers that they leave behind still count."""


ANY_HISTORY: Final = History()


class _Overspent(Exception):
    pass


class PointerSurvey:
    """It follows the addresses that `wanted` accepts, and those of the data that leads to them."""

    def __init__(
        self, data: Data, code: LoadedFunctions, wanted: Callable[[int], bool], *, frames_escape: bool = True
    ) -> None:
        self.frames_escape = frames_escape
        self.code, self.data = code, data
        self._image = image = code.image
        self._wanted = wanted
        self.follows = cache(self._follows)
        self.objects = cache(self._objects)
        self.arithmetic = PointerArithmetic(
            image.arch.bits, cache(self._is_data), code.holds, code.offset_tables
        )
        vectors = {slot for slot, register in enumerate(image.arch.registers) if register.bits == 64}
        flags = {slot for slot, register in enumerate(image.arch.registers) if register.name[:3] == "cc_"}
        self.kept_slots = frozenset((vectors - flags).union(image.arch.unicorn_registers))
        self._traces: dict[tuple[int, PointerArguments | None], tuple[Effects, int]] = {}
        self._running: list[int] = []
        self._targets: dict[LoadedValue, frozenset[int] | None] = {}
        self._focus: Set[range] = frozenset()
        self._left = math.inf
        self._entered: set[int] = set()
        self._stored: dict[int, set[KnownAddress]] = {}
        self._stored_at: list[int] = []
        self._news: list[int] = []
        """In order: each variable that was found to hold a further pointer, and each function to enter."""

    @contextmanager
    def focused(self, spans: Set[range], instructions: int) -> Iterator[None]:
        """Within this, addresses in the spans are followed into callees, for that many instructions."""
        self._focus, self._left = spans, instructions
        try:
            yield
        finally:
            self._focus, self._left = frozenset(), math.inf

    def is_in_focus(self, pointer: KnownAddress) -> bool:
        return not self._focus.isdisjoint(self.objects(pointer))

    def spend(self) -> None:
        self.code.on_work()
        self._left -= 1
        if self._left < 0:
            raise _Overspent

    def targets_in(self, variable: LoadedValue) -> frozenset[int] | None:
        return self._targets.get(variable)

    def set_targets(self, variable: LoadedValue, targets: frozenset[int] | None) -> None:
        self._targets[variable] = targets
        self._news.append(variable.span.start)

    def must_enter(self, function: int) -> bool:
        return function in self._entered

    def held(self, span: range) -> set[KnownAddress]:
        found: set[KnownAddress] = {value for _, value in self.data.pointers_in(span)}
        places = self._stored_at
        for at in places[bisect_left(places, span.start) : bisect_left(places, span.stop)]:
            found |= self._stored[at]
        return found

    def called(self, function: int, arguments: PointerArguments) -> Effects | None:
        if len(self._running) > _DEEPEST_CALL or self._running.count(function) > 1:
            return None
        return self.effects(function, arguments)

    def effects(self, function: int, arguments: PointerArguments | None = None) -> Effects:
        known, seen = self._traces.get((function, arguments), (None, 0))
        if known is None or self._is_outdated(known, self._news[seen:]):
            self._running.append(function)
            try:
                known = trace(self, function, arguments)
            finally:
                self._running.pop()
        self._traces[function, arguments] = (known, len(self._news))
        return known

    def findings(
        self,
        spans: Iterable[range],
        budget: int,
        history: History = ANY_HISTORY,
        escaped: Iterable[KnownAddress] = (),
    ) -> Findings:
        """All that the code may have done with addresses in the spans, and maybe more.

        It reads about `budget` instructions at most. Outside code has the `escaped` pointers to start with.
        """
        return _Search(self, budget, history).run(spans, escaped)

    def enter(self, function: int) -> None:
        if function not in self._entered:
            self._entered.add(function)
            self._news.append(function)

    def note_store(self, address: int, pointer: KnownAddress) -> None:
        if address not in self._stored:
            insort(self._stored_at, address)
        if pointer not in self._stored.setdefault(address, set()):
            self._stored[address].add(pointer)
            self._news.append(address)

    @property
    def version(self) -> int:
        return len(self._news)

    def pointers(self, value: Possibilities) -> list[KnownAddress]:
        return [each for each in value if isinstance(each, int | Indexed) and self.objects(each)]

    def starts_array(self, address: int) -> bool:
        """Whether a symbol says that an object of more than one word starts there."""
        span, sized = self.data.extent(address)
        return sized and span.start == address and len(span) >= SMALLEST_ARRAY

    def is_exposed(self, function: int, private: Sequence[range] = ()) -> bool:
        """Whether it may have callers other than those that name it in a call or jump.

        A pointer to it in the `private` spans does not count.
        """
        if function in self._exported or not self.code.is_delimited(function):
            return True
        holders = self.data.holders(range(function, function + 1))
        return bool(self.code.forming(function)) or not all(any(at in s for s in private) for at in holders)

    def is_address_taken(self, function: int) -> bool:
        """By the loaded code or its data. A slot that only the PLT jumps through does not count."""
        holders = self.data.holders(range(function, function + 1))
        sections = (self._image.section_at(user) for at in holders for user in self.code.forming(at))
        is_loaded = any(not (section and "plt" in section.name) for section in sections)
        return bool(self.code.forming(function)) or is_loaded or any(at not in self._stubs for at in holders)

    def users(self, span: range) -> set[int]:
        """The functions that name it, directly or through a pointer in the file, such as one in the GOT."""
        holders = self.data.holders(self.data.extent(span.start).span)
        return self.code.naming(span).union(*map(self.code.forming, holders))

    def callers(self, function: int) -> set[int]:
        """With those that call it through the PLT or the GOT."""
        found = self.code.callers(function)
        for slot in filter(self._image.is_linkage, self.data.holders(range(function, function + 1))):
            found |= self.code.forming(slot)
            for stub in self._stubs.get(slot, ()):
                found |= self.code.callers(stub)
        return found

    def returned(self, function: int, effects: Effects) -> Possibilities:
        """What a caller from outside gets. A function with no result leaves anything in that register."""
        prototype = self._image.prototype(function)
        if prototype is None:
            return effects.meant_result
        is_void = prototype.result is None
        return frozenset() if is_void else effects.results.get(self._image.arch.convention.result, ANY)

    @cached_property
    def _stubs(self) -> dict[int, list[int]]:
        """Where calls enter the PLT, by the slot that the entry jumps through."""
        stubs: dict[int, list[int]] = {}
        for section in (each for each in self._image.sections if each.executable and "plt" in each.name):
            entry, got = section.start, self.code.got_for(section.start)
            for decoded in self.code.listing(range(section.start, section.end)):
                instruction = self.code.instruction(decoded.address)
                if instruction and instruction.flow is Flow.JUMP:
                    slot = decoded.target if decoded.got_offset is None else got + decoded.got_offset
                    following = decoded.address + decoded.size
                    stubs.setdefault(slot or 0, []).extend(range(entry, following))
                    entry = following
        return stubs

    @cached_property
    def _exported(self) -> set[int | None]:
        return {
            module.value(symbol)
            for module in self._image.modules
            for symbol in module.symbols
            if symbol.binding != STB_LOCAL
        } | {self._image.entry}

    @cached_property
    def read_by_kernel(self) -> list[range]:
        """Linux sets a module's parameters through pointers that it finds there."""
        if self._image.modules[0].elf.type != ET_REL:
            return []
        return [range(s.start, s.end) for s in self._image.sections if s.name in _READ_BY_KERNEL]

    def _is_outdated(self, effects: Effects, news: list[int]) -> bool:
        if any(each in effects.passed_over or any(each in span for span in effects.loaded) for each in news):
            return True
        return any(map(self.is_in_focus, effects.withheld))

    def _is_data(self, address: int) -> bool:
        return self._image.segment_at(address) is not None and not self.code.holds(address)

    def _follows(self, address: int) -> bool:
        if self._image.segment_at(address) is None:
            return False
        if self._wanted(address):
            return True
        if self.code.holds(address) or self._image.is_linkage(address):
            return False
        return self.data.is_variable(address) or self.data.extent(address).span in self._leading

    @cached_property
    def _leading(self) -> set[range]:
        """The objects that hold an address that is followed."""
        data = self.data
        pending = [at for at, value in data.pointers if self._wanted(value) or data.is_variable(value)]
        found: set[range] = set()
        while pending:
            if (span := data.extent(pending.pop()).span) not in found:
                found.add(span)
                pending += data.holders(span)
        return found

    def _objects(self, pointer: KnownAddress) -> list[range]:
        if isinstance(pointer, int):
            if self.code.holds(pointer) or self._image.import_at(pointer):
                return [range(pointer, pointer + 1)] if self._wanted(pointer) else []
            return [self.data.extent(pointer).span] if self._is_data(pointer) else []
        base, displacement = pointer.base, pointer.displacement
        places = [base, base + displacement]
        if pointer.from_end:
            # It counts down, maybe from just past the end of the object.
            places.append(base - 1)
        elif self._image.arch.shares_anchors:
            places = places[displacement >= 0 :]
        elif self.starts_array(base):
            places = [base]
        return list({self.data.extent(place).span for place in places if self._is_data(place)})


class _Search:
    """Reads each function that can come by an address in some spans, until nothing new is found."""

    def __init__(self, survey: PointerSurvey, budget: int, history: History) -> None:
        self._survey, self._code, self._data = survey, survey.code, survey.data
        self._budget, self._history = budget, history
        self._spans: set[range] = set()
        self._heights: dict[int, int] = {}
        """The functions to read, each with how many calls it lies above one that names an address."""
        self._order: list[int] = []
        self._paid: set[Effects] = set()
        self._found = Findings()

    def run(self, spans: Iterable[range], escaped: Iterable[KnownAddress]) -> Findings:
        self._found.escapes.update(escaped)
        for span in spans:
            self._include(span)
            if len(span) >= SMALLEST_ARRAY:
                self._add(self._code.naming(range(span.start - LONGEST_BIAS, span.start)), 0)
        try:
            with self._survey.focused(self._spans, self._budget):
                self._read_all()
        except _Overspent:
            self._found.complete = False
        self._finish()
        return self._found

    def _read_all(self) -> None:
        progress = None
        while progress != (progress := (self._survey.version, len(self._order), len(self._spans))):
            self._found.writes.clear()
            for function in self._order:
                # Work that an earlier question paid for counts too, so that the order of questions does not.
                if self._found.cost > self._budget:
                    raise _Overspent
                self._read(function)

    def _include(self, first: range) -> None:
        code, data, pending = self._code, self._data, [first]
        while pending:
            span = pending.pop()
            if span in self._spans:
                continue
            self._spans.add(span)
            is_code = code.holds(span.start)
            is_exact = is_code and not code.image.arch.shares_anchors
            self._add(code.forming(span.start) if is_exact else code.naming(span), 0)
            pending += [
                data.extent(at).span for at in data.holders(range(span.start, span.stop + (not is_code)))
            ]
            if span.start in code.image.thread_storage:
                self._add(code.thread_users, 0)
                pending += [data.extent(at).span for at in data.thread_slots]

    def _add(self, functions: Iterable[int], height: int) -> None:
        only = self._history.only
        for function in sorted(functions):
            if function not in self._heights and (only is None or function in only):
                self._heights[function] = height
                self._order.append(function)

    def _read(self, function: int) -> None:
        survey, found = self._survey, self._found
        effects = survey.effects(function)
        for each in {effects, *effects.callees} - self._paid:
            self._paid.add(each)
            found.cost += each.cost
        found.escapes |= effects.escapes
        if any(map(survey.is_in_focus, effects.escapes)):
            found.called_through |= effects.called_through
        for pointer in effects.copied:
            found.escapes.update(*map(survey.held, survey.objects(pointer)))
        for write in effects.writes:
            for pointer in filter(survey.is_in_focus, survey.pointers(write.value)):
                if isinstance(write.to, int):
                    survey.note_store(write.to, pointer)
                    self._include(self._data.extent(write.to).span)
            if function in self._history.settled:
                continue
            if Vague.ARGUMENT in write.value and survey.is_in_focus(write.to):
                write = write._replace(value=write.value - {Vague.ARGUMENT} | self._climb(function))
            found.writes.add(write)
        results = [pointer for value in effects.results.values() for pointer in survey.pointers(value)]
        if any(map(survey.is_in_focus, results)) and self._climb(function):
            found.escapes.update(survey.pointers(survey.returned(function, effects)))

    def _climb(self, function: int) -> Possibilities:
        """Have its callers read. Returns what its argument may be besides, as from callers outside."""
        survey, height = self._survey, self._heights[function]
        callers = survey.callers(function) if height < _HIGHEST_CALLER else set()
        survey.enter(function)
        self._add(callers, height + 1)
        # The program's own calls through a pointer are not among the callers.
        if height >= _HIGHEST_CALLER or survey.is_address_taken(function):
            return ANY
        return ARGUMENT if survey.is_exposed(function) or not callers else frozenset()

    def _finish(self) -> None:
        survey, found = self._survey, self._found
        for function in self._heights.keys() & {at for each in self._paid for at in each.too_deep}:
            own = survey.effects(function).writes
            found.writes |= {write._replace(value=ANY) for write in own if Vague.ARGUMENT in write.value}
        found.escapes.update(*map(survey.held, survey.read_by_kernel))
        pending = list(found.escapes)
        opened: set[range] = set()
        while pending:
            for span in self._spans.intersection(survey.objects(pending.pop())) - opened:
                opened.add(span)
                pending += (held := survey.held(span))
                found.escapes |= held
