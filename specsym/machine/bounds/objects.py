"""Which object an access means, and how large that is."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from specsym.arch.operations import signed
from specsym.binary.image import Image
from specsym.machine.bounds.debug_types import Types
from specsym.machine.bounds.evidence import ReachedExtents, Stretches
from specsym.machine.entry.call import MOST_BUFFERS, Entry
from specsym.machine.state import State
from specsym.machine.values.abstract import LOST, AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.domain import MOST_REMEMBERED
from specsym.machine.values.sums import is_unmasked
from specsym.machine.values.terms import Term, Value


class Region(NamedTuple):
    start: int
    size: Value
    sized: bool = True
    """If not, the object's size is unknown, and this is only the section that holds it."""

    def holds(self, low: int, high: int) -> bool:
        return isinstance(self.size, int) and self.start <= low and high < self.start + self.size


class UnknownSize(NamedTuple):
    """Whether a read is out of bounds hangs on a size that nobody gave."""

    what: str
    hint: str
    may_be_structure: bool = False
    """The object has no type. If the program follows a pointer out of it, that was one of its members."""


class Bounds:
    """An anchor means the object that it lies in, unless architectural reads show another.

    Compilers bias pointers (`table - 1`) and share one anchor between objects, so the object that
    the same instruction reads architecturally through the same anchor is better evidence.
    """

    def __init__(self, image: Image, entry: Entry) -> None:
        self._image = image
        self._layout = image.arch.layout
        self._convention = image.arch.convention
        self._entry = entry
        self.version = 0
        """Rises whenever what is in bounds at a constant address may have changed."""
        self._revisions = 0
        self.noted: set[tuple[int, AbstractValue]] = set()
        self._in_image: dict[int, Region | None] = {}
        self._evidence: defaultdict[tuple[int, int], set[Region | int]] = defaultdict(set)
        self._presumed: dict[tuple[int, int], Region | int | None] = {}
        self._unplaced: set[int] = set()
        self._asked: set[int] = set()
        self.types = Types(image, entry)
        self.extents = ReachedExtents()
        self.walks = Stretches()
        """By (instruction, anchor or undeclared pointer, caller): its accesses at constant places."""
        self.indexed = Stretches()
        """By (instruction, anchor): its reads at varying addresses."""
        self.readable = Stretches()
        """The same, where they show what is in bounds. An object with no size has one, for instruction 0."""
        self.doubts: dict[Term, UnknownSize] = {}
        """For each transient read that no size decides, an unknown bit: that its object is large enough."""

    @property
    def evidence_version(self) -> int:
        """Rises only when an architectural read has shown something new."""
        return self.version - self._revisions

    def describe(self, address: int) -> str:
        return self._image.describe(address) or hex(address)

    def region_at(self, state: State, address: int) -> Region | None:
        layout = self._layout
        if self.is_on_stack(address):
            return self._frame_at(state, address)
        if layout.heap_start <= address < layout.heap_end:
            number = (address - layout.heap_start) // layout.heap_slot - 1
            start = layout.allocation(number) + self._entry.placement.offset(number)
            if 0 <= number < len(self._entry.buffers):
                return Region(start, self._entry.buffers[number].size)
            if 0 <= number - MOST_BUFFERS < len(state.allocations):
                return Region(start, state.allocations[number - MOST_BUFFERS])
            return None
        return self._in_file(address)

    def _in_file(self, address: int) -> Region | None:
        if address not in self._in_image:
            symbol, section = self._image.object_at(address), self._image.surroundings(address)
            unsized = Region(section[0], section[1] - section[0], sized=False) if section else None
            self._in_image[address] = Region(symbol.address, symbol.size) if symbol else unsized
        return self._in_image[address]

    def _frame_at(self, state: State, address: int) -> Region:
        top = self._layout.stack_end
        for lower in (self._entry.calls[state.call_number].top, *[f.top for f in state.frames if f.top]):
            if lower <= address:
                return Region(lower, top - lower)
            top = lower
        stack_pointer = state.facts.abstract(self.stack_pointer(state), self._image.arch.bits)
        is_poisoned = state.last_stack and stack_pointer.low >= self._layout.stack_end
        lowest = state.last_stack if is_poisoned else stack_pointer.low
        bottom = min(top, max(lowest - self._convention.red_zone, self._layout.stack_start))
        return Region(bottom, top - bottom)

    def stack_pointer(self, state: State) -> Value:
        return state.registers[self._convention.stack_pointer]

    def is_on_stack(self, address: int) -> bool:
        return self._layout.stack_start <= address < self._layout.stack_end

    def displaced(self, values: Values, base: Value, displacement: int) -> Value:
        """Where objects share an anchor, an instruction's displacement picks one of them."""
        result = values.add(base, displacement)
        if isinstance(result, int) and self._image.arch.builds_addresses:
            return values.domain.literal(result)
        anchors = () if isinstance(base, int) or base.abstract.foreign else base.abstract.anchors
        if len(anchors) != 1:
            return result
        (anchor,), distance = anchors, signed(displacement, self._image.arch.bits)
        own = self._image.object_at(anchor)
        stays = own is not None and anchor + distance < own.address + own.size
        if stays or not (self._image.segment_at(anchor) and self._image.segment_at(anchor + distance)):
            return result
        old, new = (values.domain.pointer(at, at) for at in (anchor, anchor + distance))
        return values.add(new, values.sub(base, old))

    def note(self, state: State, instruction: int, address: Value, where: AbstractValue, size: int) -> None:
        """Learn from an architectural read."""
        if len(self.noted) > MOST_REMEMBERED:
            self.noted.clear()
            self.version += 1
        self.noted.add((instruction, where))
        if len(where.anchors) == 1:
            region, (anchor,), end = self.region_at(state, where.low), where.anchors, where.high + size
            if region and not where.fixed:
                self.version += self.indexed.add((instruction, anchor), where.low, end)
            if region and region.holds(where.low, end - 1):
                evidence, lasting = self._evidence[instruction, anchor], self._lasting(region)
                self.version += lasting not in evidence
                evidence.add(lasting)
                if where.fixed:
                    self.version += self.walks.add((instruction, anchor, state.caller), where.low, end)
                if where.fixed or shows_size(address, region):
                    key = (instruction if region.sized else 0, anchor)
                    self.version += self.readable.add(key, where.low, end)
                return
        self._unplaced.add(instruction)

    def meant(self, state: State, instruction: int, anchor: int) -> list[Region]:
        """The objects that a transient read through this anchor may rightly touch; none if unknown."""
        self._asked.add(instruction)
        if anchor == LOST:
            return []
        if evidence := self._evidence.get((instruction, anchor)):
            found = (self.region_at(state, seen) if isinstance(seen, int) else seen for seen in evidence)
            return [region for region in found if region]
        region = self.region_at(state, anchor)
        self._presumed[instruction, anchor] = region and self._lasting(region)
        return [region] if region else []

    def rival(self, instruction: int, anchor: int, meant: Sequence[Region]) -> Region | None:
        """The object that starts at the anchor, where reads at constant addresses show only another.

        The anchor may be that other one's, biased. Or the program itself reads past the end of this one.
        """
        own = self._in_file(anchor)
        is_rival = own and own.sized and own.start == anchor and meant and own not in meant
        return own if is_rival and not self.indexed.get((instruction, anchor)) else None

    @property
    def lacks_evidence(self) -> bool:
        """Whether an instruction that runs transiently also makes an architectural read of no one object."""
        return not self._unplaced.isdisjoint(self._asked)

    def revised(self, *, is_clear: bool = False) -> bool:
        """Whether later evidence has overruled a presumption since the last call.

        With `is_clear`, nothing was found, so more that is in bounds changes nothing.
        """
        presumed = self._presumed
        # A window that is known to be clear is not run again, so it would not presume again.
        self._presumed = {key: region for key, region in presumed.items() if key not in self._evidence}
        self.version += 1
        self._revisions += 1
        has_grown = self.walks.have_grown() | self.readable.have_grown()
        return (has_grown and not is_clear) or any(
            key in self._evidence and region not in self._evidence[key] for key, region in presumed.items()
        )

    def _lasting(self, region: Region) -> Region | int:
        """Frames and allocations differ from path to path, so they go by an address within them."""
        if self.is_on_stack(region.start):
            assert isinstance(region.size, int)
            return region.start + region.size - 1
        return region.start if self._layout.heap_start <= region.start < self._layout.heap_end else region


def shows_size(address: Value, region: Region) -> bool:
    """Whether what a varying read reaches can be in bounds for that reason alone.

    Not if only the index's type takes it past an array of known size.
    """
    return not region.sized or (isinstance(address, Term) and not is_unmasked(address))
