"""Whether a mispredicted access stays within its object."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Final, NamedTuple

from specsym.binary.dwarf.prototypes import Type
from specsym.machine.blocks import Site
from specsym.machine.bounds.members import array_around, indexed_arrays
from specsym.machine.bounds.objects import Bounds, Region, UnknownSize, shows_size
from specsym.machine.bounds.provenance import derived_from
from specsym.machine.bounds.stack_arrays import allocation_around
from specsym.machine.memory.overwriting import Received
from specsym.machine.stages.interface import Stray
from specsym.machine.state import State
from specsym.machine.values import inputs
from specsym.machine.values.abstract import LOST, AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.sums import Sum, is_clamped, sum_of
from specsym.machine.values.terms import Content, Merged, Term, Value, constant


class Limit(NamedTuple):
    """The access is at `offset` in something that has `size` bytes."""

    offset: Value
    size: Value


type Ways = list[list[Limit]]
"""An access is in bounds if it keeps every limit of one of these."""

_ALWAYS: Final[Ways] = [[]]
_FROM_CALLS: Final = inputs.field(inputs.SUPPLIED, None, 0)


class Overrun(NamedTuple):
    """An access that may leave its object."""

    ways: list[Ways]
    """For each of the address's anchors in order, and last for an undeclared pointer."""
    regions: Sequence[Region]
    """Whatever is in bounds lies in these. Empty where that is not known."""
    stray: Stray
    origin: Value
    """The address, or the pointer in it."""
    doubt: UnknownSize | None = None


class Overruns(ABC):
    """The rules of docs/bounds.md. The screen and the solver differ in how much a value tells them."""

    _joins_constants = False
    """Whether a varying address may stand for constant ones, and so must keep their limits too."""

    def __init__(self, bounds: Bounds, values: Values) -> None:
        self._bounds = bounds
        self._types = bounds.types
        self._values = values
        self._span = 0
        """Of the latest access. Its further pieces do not give it."""

    def of(self, state: State, address: Value, where: AbstractValue, site: Site) -> Overrun | None:
        """None if it is certainly in bounds."""
        total = self._types.sum_of(address) if isinstance(address, Term) else None
        origin = self._origin(address, where, total)
        if origin is not address:
            where = self._derived(where, origin)
        access, self._span = Stray(address, where, site.size), site.span or max(self._span, site.size)
        meanings = [self._bounds.meant(state, site.address, anchor) for anchor in sorted(where.anchors)]
        ways, doubt, anywhere = [], None, _ALWAYS if where.fixed else []
        for anchor, regions in zip(sorted(where.anchors), meanings, strict=True):
            within = [self._in(state, site, access, total, anchor, region) for region in regions]
            ways.append([way for each in within for way in each] if regions else anywhere)
            if where.fixed and regions and not any(region.sized for region in regions):
                doubt = UnknownSize(f"the object at {self._bounds.describe(anchor)}", "build with symbols")
            rival = self._bounds.rival(site.address, anchor, regions)
            is_near = rival and any(each.holds(where.high, where.high) for each in (rival, *regions))
            if rival and is_near and rival.holds(where.low, where.low):
                what = f"the array that is based at {self._bounds.describe(anchor)}"
                doubt = UnknownSize(what, "check whether the program itself reads past the object there")
        if where.foreign:
            behind, access, doubt = self._behind_pointer(state, site, access, total)
            ways.append(behind)
        elif not ways:
            ways.append(anywhere)
        if all([] in each for each in ways):
            return None
        regions = [region for each in meanings for region in each] if all(meanings) else []
        if len(regions) == 1 and not where.foreign and not where.fixed and shows_size(address, regions[0]):
            fits = not self._limit(access, regions[0].start, regions[0].size)
            access = access._replace(offset=self._values.offset(address, -regions[0].start) if fits else None)
        if total and not (where.foreign or regions) and self._is_unindexed(total):
            access = access._replace(only_if_steered=True)
        elif total and isinstance(address, Term) and not access.only_if_steered:
            is_sized = not where.foreign and all(region.sized for region in regions)
            indices = self._indices(state, site, address, total)
            clamped = bool(indices) and all(is_clamped(each, to_variable=is_sized) for each in indices)
            by_constant = clamped and not any(is_clamped(each, to_variable=True) for each in indices)
            if by_constant and not where.foreign and access.offset is not None:
                return None  # the clamp's own bound is the best word on a static table's size
            access = access._replace(only_if_steered=clamped)
        return Overrun(ways, [] if where.foreign else regions, access, origin, doubt)

    def plain_object(self, state: State, pointer: AbstractValue, site: Site) -> range | None:
        """If that is all that `of` would say: the bytes in which a constant with its anchor is in bounds."""
        if len(pointer.anchors) != 1 or pointer.foreign:
            return None
        (anchor,) = pointer.anchors
        regions = self._bounds.meant(state, site.address, anchor)
        if len(regions) != 1 or self._bounds.rival(site.address, anchor, regions):
            return None
        start, size, is_sized = region = regions[0]
        if not is_sized or not isinstance(size, int) or self._walked(state, site, anchor, region):
            return None
        return range(start, start + size)

    @abstractmethod
    def _origin(self, address: Value, where: AbstractValue, total: Sum | None) -> Value:
        """The part of the address that says which object it means."""

    @abstractmethod
    def _for_its_anchor(self, overrun: Overrun, verdicts: list[Value]) -> Value:
        """Picks among the conditions for the several objects that the address may come from."""

    @abstractmethod
    def _is_unindexed(self, total: Sum) -> bool:
        """For an address whose object is not known."""

    @abstractmethod
    def _is_stored_in_window(self, state: State, pointer: Term) -> bool:
        """Whether a store of this window, at a varying address, may have supplied the pointer."""

    @abstractmethod
    def _tags_and_counts(self, state: State) -> int:
        """The inputs that a mispredicted branch may have tested as a union's tag or an array's length."""

    @abstractmethod
    def _in_unplaced_array(self, access: Stray, frame: Region, stack_pointer: AbstractValue) -> list[Limit]:
        """For an address in a frame of varying size that shows no allocation."""

    def _derived(self, where: AbstractValue, origin: Value) -> AbstractValue:
        base = self._values.domain.abstract(origin, where.bits)
        value = (where.bits, where.low, where.high, where.known, where.unknown, where.secret, where.inputs)
        return self._values.domain.make(*value, base.foreign, base.anchors, where.read)

    def inside(self, state: State, overrun: Overrun, start: int, size: int) -> Value:
        """The condition that those bytes of the access are within what is known of the object."""
        never: Value = 0
        verdicts = [
            reduce(self._values.either, [self._keeps(state, way, start, size) for way in ways], never)
            for ways in overrun.ways
        ]
        inside = self._for_its_anchor(overrun, verdicts) if len(verdicts) > 1 else verdicts[0]
        known = state.facts.abstract(inside, 1)
        return known.low if known.fixed else inside

    def _keeps(self, state: State, limits: list[Limit], start: int, size: int) -> Value:
        values, kept = self._values, list[Value]([1])
        for offset, room in limits:
            first = values.offset(offset, start)
            if isinstance(room, int):
                kept.append(values.below(first, max(room - size + 1, 0)))
            else:
                kept += [values.below(first, room), values.below(values.offset(first, size - 1), room)]
        return reduce(values.both, kept)

    def _limit(self, access: Stray, start: int, size: Value) -> list[Limit]:
        where = access.where
        if Region(start, size).holds(where.low, where.high + access.size - 1):
            return []
        address = where.low if where.fixed else access.address
        return [Limit(self._values.offset(address, -start), size)]

    def _in(
        self, state: State, site: Site, access: Stray, total: Sum | None, anchor: int, region: Region
    ) -> Ways:
        whole = self._limit(access, region.start, region.size)
        if access.where.fixed:
            return [whole + self._on_its_walk(state, site, access, anchor, region)]
        if region.sized:
            arrays = self._in_allocation(state, access, total, region)
            arrays = arrays or self._in_arrays(state, site, access, total, anchor, region)
            if not arrays and self._bounds.is_on_stack(anchor):
                arrays = self._below_locals(state, site, access, anchor, region)
            if self._joins_constants and not self._bounds.indexed.get((site.address, anchor)):
                whole += self._on_its_walk(state, site, access, anchor, region)
            if not arrays:
                return [whole]
            ways = [whole + arrays]
        else:
            ways = []
        key = (site.address if region.sized else 0, anchor)
        # A range says too much of an index that a branch has tested. Only the solver knows its values.
        if (read := self._bounds.readable.get(key)) and not access.where.inputs & state.tested:
            ways.append(whole + self._limit(access, read.start, read.stop - read.start))
        if [] not in ways:
            self._bounds.readable.rely_on(key)
        return ways

    def _on_its_walk(
        self, state: State, site: Site, access: Stray, anchor: int, region: Region
    ) -> list[Limit]:
        """A loop with a constant count may run past the array, or the table, that it walks through."""
        if (site.address, access.where) in self._bounds.noted:
            return []
        walked = self._walked(state, site, anchor, region)
        limits = self._limit(access, walked.start, len(walked)) if walked else []
        if limits:
            self._bounds.walks.rely_on((site.address, anchor, state.caller))
        return limits

    def _walked(self, state: State, site: Site, anchor: int, region: Region) -> range | None:
        walked = self._bounds.walks.get((site.address, anchor, state.caller))
        if not region.sized:
            return walked if walked and len(walked) > site.size else None
        # The screen runs a loop or a copy of unknown length as one read.
        walked = walked or (self._bounds.indexed.get((site.address, anchor)) or range(0))[:1]
        variable = self._types.variable_at(state, site.address, walked.start) if walked else None
        if variable is None:
            return None
        array = array_around(variable.type, walked.start - variable.start, walked.stop - 1 - variable.start)
        return range(variable.start + array.start, variable.start + array.stop) if array else None

    def _in_arrays(
        self, state: State, site: Site, access: Stray, total: Sum | None, anchor: int, region: Region
    ) -> list[Limit]:
        """Compilers bias a base, so where the constant lies counts only if architectural reads agree."""
        seen = self._bounds.indexed.get((site.address, anchor))
        positions = [*([total.constant] if total else []), *([seen.start] if seen else [])]
        positions += [total.constant + step for step in total.factors.values()] if total else []
        for position in positions or [access.where.low]:
            variable = self._types.variable_at(state, site.address, position)
            if variable is None or not region.holds(position, position):
                continue
            start, held = variable.start, variable.type
            array = array_around(held, position - start, position - start)
            if not array or (
                seen and not (seen.start < start + array.stop and start + array.start < seen.stop)
            ):
                continue
            if total is None:
                return self._limit(access, start + array.start, len(array))
            offset = total._replace(constant=total.constant - start)
            return self._array_limits(access, total, indexed_arrays(held, position - start, offset))
        return []

    def _in_allocation(self, state: State, access: Stray, total: Sum | None, frame: Region) -> list[Limit]:
        """A variable-length array or `alloca` ends where the stack pointer was before it."""
        allocation = allocation_around(access.address, self._bounds.stack_pointer(state))
        if allocation is None or total is None:
            return []
        values, (top, size) = self._values, allocation.operands
        gap = total.constant - self._types.sum_of(allocation).constant
        if gap < 0:  # It is a callee's variable, or the index counts from one.
            return [Limit(values.offset(access.address, -frame.start), values.offset(top, -frame.start))]
        # The array may lie above room for the arguments of calls.
        return [Limit(values.sub(access.address, allocation), values.offset(size, gap))]

    def _below_locals(
        self, state: State, site: Site, access: Stray, anchor: int, frame: Region
    ) -> list[Limit]:
        """Such an array whose size is a constant in this run ends at the next variable."""
        if not (
            stack_pointer := state.facts.abstract(self._bounds.stack_pointer(state), access.where.bits)
        ).fixed:
            return self._in_unplaced_array(access, frame, stack_pointer)
        seen = self._bounds.indexed.get((site.address, anchor))
        if not seen or self._types.variable_at(state, site.address, seen.start):
            return []
        end = self._types.next_local(state, site.address, seen.start)
        return self._limit(access, frame.start, end - frame.start) if end and seen.stop <= end else []

    def _array_limits(self, access: Stray, total: Sum, arrays: list[tuple[Sum, int]]) -> list[Limit]:
        limits = []
        for offset, size in arrays:
            if offset.factors == total.factors:
                limits += self._limit(access, total.constant - offset.constant, size)
            else:
                limits.append(Limit(offset.value(self._values), size))
        return limits

    def _indices(self, state: State, site: Site, address: Term, total: Sum) -> list[Term]:
        pointer = self._types.pointer_in(state, site.address, total) if address.abstract.foreign else None
        return [term for term in total.factors if term is not pointer and not term.abstract.anchors - {LOST}]

    def _behind_pointer(
        self, state: State, site: Site, access: Stray, total: Sum | None
    ) -> tuple[Ways, Stray, UnknownSize | None]:
        pointer = total and self._types.pointer_in(state, site.address, total)
        if total is None or pointer is None:
            return [], access, None
        if self._may_be_planted(state, pointer):
            return [], access, None
        offset = total.without(pointer)
        distance = offset.value(self._values)
        access, pointee = access._replace(offset=distance), self._types.pointee(state, site.address, pointer)
        if state.tested & _FROM_CALLS and any(map(_may_be_unset, _choices(pointer))):
            # The test is of whether the call succeeded. If not, the word is whatever the stack held.
            return [[Limit(distance, self._bounds.extents.least(state, pointer))]], access, None
        arrays = indexed_arrays(pointee.type, offset.constant, offset) if pointee.type else []
        walked = self._bounds.walks.get((site.address, pointer, state.caller))
        array = walked and pointee.type and array_around(pointee.type, walked.start, walked.stop - 1)
        if array and not offset.factors and offset.constant not in array:
            self._bounds.walks.rely_on((site.address, pointer, state.caller))
            return [], access, None
        limits = [Limit(within.value(self._values), size) for within, size in arrays]
        limits = limits or [Limit(distance, self._least_size(state, site, pointer))]
        if self._keeps(state, limits, 0, access.size) == 1:
            read = [Limit(distance, self._bounds.extents.least(state, pointer))]
            if pointer.abstract.inputs & state.tested:
                # A pointer that is compared with another may be at the end of its array.
                return [read], access._replace(only_if_steered=True), None
            is_array = pointee.type.kind in ("integer", "float") if pointee.type else access.size == 1
            is_tagged = not pointee.type and pointee.argument and self._may_have_tag(state, pointer)
            if (
                not (is_tagged or (is_array and state.tested))
                or offset.factors
                or self._keeps(state, read, 0, access.size) == 1
            ):
                return _ALWAYS, access, None
            limits, access = read, access._replace(only_if_empty=not is_tagged)
        if offset.factors or any(isinstance(term, Term) and _is_indexed(term) for term in _choices(pointer)):
            return [limits], access, None
        what = f"what {pointee.name} points to"
        declare = f"declare {pointee.argument} with --args" if pointee.argument else "set it up with --setup"
        may_be_structure = pointee.is_certain and not pointee.type and not self._tags_and_counts(state)
        return [limits], access, UnknownSize(what, declare, may_be_structure)

    def _may_have_tag(self, state: State, pointer: Term) -> bool:
        """Whether a mispredicted branch may have tested the tag of a union that holds the pointer."""
        roots = inputs.arrays_behind(pointer.abstract.foreign)
        tested = self._tags_and_counts(state) % (2 << roots.bit_length())  # `EVERY` has no last group
        return isinstance(pointer, Content) and bool(roots & inputs.arrays_behind(tested))

    def _may_be_planted(self, state: State, pointer: Term) -> bool:
        """Whether a stray store of this window may have put the attacker's word in a pointer's place."""
        may_alias = pointer.made_by("select") and bool(pointer.abstract.anchors)
        return may_alias and self._is_stored_in_window(state, pointer)

    def _least_size(self, state: State, site: Site, pointer: Term) -> int:
        """What its type or this path shows. A pointer with no type leads to one thing of any size."""
        sizes = []
        for choice in _choices(pointer):
            if not isinstance(choice, Term) or not choice.abstract.foreign:
                continue
            pointee, size = self._types.pointee(state, site.address, choice), 0
            if pointee.type and pointee.type.size:
                size = _with_first_element(pointee.type)
            elif pointee.is_certain and not isinstance(choice, Merged) and not _is_indexed(choice):
                size = self._span
            sizes.append(max(size, self._bounds.extents.least(state, choice)))
        return min(sizes, default=0)


class ScreenOverruns(Overruns):
    """The screen forgets how a value was made, so it takes the worst case."""

    _joins_constants = True

    def _origin(self, address: Value, where: AbstractValue, total: Sum | None) -> Value:
        return address

    def _for_its_anchor(self, overrun: Overrun, verdicts: list[Value]) -> Value:
        inside = reduce(self._values.both, verdicts)
        return self._values.domain.anything(1) if inside == 0 else inside

    def _is_unindexed(self, total: Sum) -> bool:
        return False

    def _is_stored_in_window(self, state: State, pointer: Term) -> bool:
        return True

    def _tags_and_counts(self, state: State) -> int:
        return state.tested

    def _in_unplaced_array(self, access: Stray, frame: Region, stack_pointer: AbstractValue) -> list[Limit]:
        return self._limit(access, frame.start, max(stack_pointer.high - frame.start, 0))


class SolverOverruns(Overruns):
    """Each of the solver's values is a term that shows how it was made."""

    def _origin(self, address: Value, where: AbstractValue, total: Sum | None) -> Value:
        """An index that may hold part of a pointer hides the base, but the sum still has it."""
        if LOST not in where.anchors or total is None:
            return address
        anchored = [term for term, times in total.factors.items() if times == 1 and term.abstract.anchors]
        bases = [term for term in anchored if LOST not in term.abstract.anchors]
        return bases[0] if len(bases) == 1 else address

    def _for_its_anchor(self, overrun: Overrun, verdicts: list[Value]) -> Value:
        values, anchors = self._values, (*sorted(overrun.stray.where.anchors), None)
        derived = [derived_from(values, overrun.origin, anchor) for anchor in anchors]
        return reduce(values.either, map(values.both, derived, verdicts))

    def _is_unindexed(self, total: Sum) -> bool:
        varying = [term for term in total.factors if term.abstract.inputs]
        return len(varying) < 2 and all(term.abstract.anchors for term in varying)

    def _is_stored_in_window(self, state: State, pointer: Term) -> bool:
        stored = [store.value for store in state.written if isinstance(store.address, Term)]
        return any(choice in stored for choice in _choices(pointer))

    def _tags_and_counts(self, state: State) -> int:
        tested = (_tag_or_count(test, outcome) for test, (outcome, _) in state.facts.arcs.items())
        return state.tested & reduce(or_, tested, 0)

    def _in_unplaced_array(self, access: Stray, frame: Region, stack_pointer: AbstractValue) -> list[Limit]:
        return []


def _tag_or_count(test: Term, outcome: int) -> int:
    """The inputs of a number that a test compares with a constant, where zero has that outcome too.

    A flag or a null pointer differs in being tested for zero and nothing else.
    """
    if test.operation is None or test.operation.name not in ("eq", "ult", "slt"):
        return 0
    numbers = [each for each in test.operands if isinstance(each, Term)]
    if len(numbers) != 1:
        return 0

    def outcome_for(number: int) -> int:
        assert test.operation is not None
        return test.operation.compute(
            *[number if each in numbers else constant(each) for each in test.operands]
        )

    only_zero = not test.made_by("slt") and {outcome_for(1), outcome_for(2)} == {1 - outcome}
    return numbers[0].abstract.inputs if outcome_for(0) == outcome and not only_zero else 0


def _may_be_unset(pointer: Value) -> bool:
    return isinstance(pointer, Received) and pointer.may_be_unset


def _choices(pointer: Value) -> list[Value]:
    if isinstance(pointer, Term) and pointer.made_by("select"):
        return [choice for arm in pointer.operands[1:] for choice in _choices(arm)]
    return [pointer]


def _is_indexed(pointer: Term) -> bool:
    return len(sum_of(pointer).factors) > 1


def _with_first_element(held: Type) -> int:
    """A flexible array has one element at least, as a pointer does."""
    last = held.members[-1] if held.kind == "struct" and held.members else None
    element = last.type.element if last and last.type.kind == "array" and not last.type.size else None
    return max(held.size or 0, last.offset + (element.size or 0) if last and element else 0)
