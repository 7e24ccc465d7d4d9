"""Notices where code depends on the low bits of a pointer to an object that may lie elsewhere.

An object's *period* is the distance after which its placements look alike to the code: 8 for
`(uintptr_t)p & 7`. A check holds only for the placements that are a multiple of it away.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import lcm
from typing import Final

from specsym.arch import operations
from specsym.arch.operations import Operation
from specsym.binary.elf.memory import PAGE
from specsym.machine.observation.distances import PointerDistances
from specsym.machine.observation.inspections import (
    COMPARISONS,
    OPAQUE,
    BitSource,
    inspected_pointers,
    is_scrambled,
    period_of,
    public_pointers,
    rounds_down,
    source_of,
)
from specsym.machine.observation.movables import Movables
from specsym.machine.observation.offsets import Offsets, assumed_offset, result_at
from specsym.machine.values.abstract import LOST, NOTHING, ONLY_LOST, AbstractValue
from specsym.machine.values.domain import Domain
from specsym.machine.values.terms import Value
from specsym.model.placement import Movable

_MOVING_WITH_POINTER: Final = ("add", "sub", "select", "zext", "sext", "extract", "concat")


class LowBits:
    """A `Watcher` of one check's domain."""

    def __init__(self, domain: Domain, movables: Movables) -> None:
        self._domain = domain
        self._movables = movables
        self.periods: dict[Movable, int] = {}
        """Those that exceed the object's alignment."""
        self.frame_alignment = 1
        """The largest to which the code rounds the stack pointer. That moves frames, and changes no more."""
        self.are_unknown = False
        """Whether to answer for every placement at once, which only the screen can work with."""
        self.forks = False
        """Whether paths fork on an object's offset where they can, which also only the screen works with."""
        self.counts_windows = True
        """Whether a mask on a mispredicted path counts. One that leaks often takes a pointer for data."""
        self.could_fork = False
        self._forked: dict[Movable, int] = {}
        self._opaque: set[Movable] = set()
        self.refined = PointerDistances(domain).refined
        self._sources: defaultdict[AbstractValue, set[BitSource]] = defaultdict(set)
        self._demands: dict[AbstractValue, set[int]] = {}

    @property
    def has_forked(self) -> bool:
        return bool(self._forked)

    @property
    def need_real_placements(self) -> bool:
        """Whether an object that paths forked on has its low bits used in a way that only moving it shows."""
        return not self._opaque.isdisjoint(self._forked)

    def lost(
        self, result: AbstractValue, operation: Operation | None, operands: Sequence[AbstractValue]
    ) -> None:
        is_moved = operation is None or operation.name in _MOVING_WITH_POINTER
        if self.forks and (result.secret or not is_moved) and not is_scrambled(result):
            self._use_opaquely(operands)
        if not result.secret and not (operation and self._is_distance(operation, operands)):
            for pointer in public_pointers(operands):
                self._derive(result, source_of(pointer, operation, operands))

    def mixed(self, operands: Sequence[AbstractValue]) -> None:
        is_mask = any(each.fixed and not each.anchors and (each.low + 1) % PAGE <= 1 for each in operands)
        if self.forks and not is_mask and not any(map(is_scrambled, operands)):
            self._use_opaquely(operands)

    def is_inspection(self, operation: Operation, operands: Sequence[AbstractValue]) -> bool:
        return NOTHING not in operands and bool(
            inspected_pointers(operands) and self._period(operation, operands)
        )

    def placed(
        self, operation: Operation, operands: Sequence[AbstractValue], offsets: Offsets, *, transient: bool
    ) -> Value | None:
        """An inspection's result at a path's offsets. None if they cannot say: then it is `inspected`."""
        if (movable := self._masked_object(operation, operands)) is None:
            return None
        is_assumed = any(start == movable.start for start, _, _ in offsets)
        if transient and not is_assumed and not rounds_down(operation, operands):
            return None
        if (offset := assumed_offset(offsets, movable, period := self._period(operation, operands))) is None:
            return None
        self._forked[movable] = lcm(self._forked.get(movable, 1), period)
        if movable in self._opaque:
            self.require(movable, period)
        pointer, mask = sorted(operands, key=lambda operand: not operand.anchors)
        return result_at(self._domain, operation, pointer, mask.low, offset)

    def _masked_object(self, operation: Operation, operands: Sequence[AbstractValue]) -> Movable | None:
        """If it is a bitwise operation on a constant pointer, and depends on where that object lies."""
        if operation.name not in ("and", "or", "xor") or operation is operations.realign_frame(
            operation.bits
        ):
            return None
        pointer, mask = sorted(operands, key=lambda operand: not operand.anchors)
        if not (pointer.fixed and mask.fixed and len(pointer.anchors) == 1) or LOST in pointer.anchors:
            return None
        # A realigned frame does not move with the rest of the stack.
        objects = [] if mask.anchors else list(self._objects(pointer) - {self._movables.stack})
        return (
            objects[0]
            if len(objects) == 1 and objects[0].alignment % self._period(operation, operands)
            else None
        )

    def inspected(
        self, operation: Operation, operands: Sequence[AbstractValue], *, transient: bool, is_exact: bool
    ) -> AbstractValue | None:
        period, pointers = self._period(operation, operands), inspected_pointers(operands)
        if operation is operations.realign_frame(operation.bits):
            self.frame_alignment = max(self.frame_alignment, period)
            return None
        if transient and not rounds_down(operation, operands):
            return self._inspected_in_window(operation, operands, period)
        if not is_exact and all(LOST in pointer.anchors and not pointer.fixed for pointer in pointers):
            # Data that was joined with a stale pointer often leaves the result open, wherever that pointed.
            anywhere = self._at_any_placement(operation, operands, period)
            # A term would not do for that result, since a branch could decide it for this placement only.
            is_open = self._domain.result(operation, *operands).includes(anywhere)
            if is_open and (period > 1 or self._has_moved_bits(pointers)):
                return anywhere
        self.could_fork |= self._masked_object(operation, operands) is not None
        for pointer in pointers:
            self._demand(pointer, period)
        if self.are_unknown and any(self._varies(pointer, period) for pointer in pointers):
            return self._at_any_placement(operation, operands, period)
        return None

    def _inspected_in_window(
        self, operation: Operation, operands: Sequence[AbstractValue], period: int
    ) -> AbstractValue | None:
        self._use_opaquely(operands if self.forks and period > 1 else ())
        # A comparison is nearly always for a branch, which in a window goes either way.
        if operation.name in COMPARISONS or not self.counts_windows:
            return None
        pointers, anywhere = inspected_pointers(operands), self._at_any_placement(operation, operands, period)
        are_lost = all(LOST in pointer.anchors for pointer in pointers)
        # Load hardening ors data with a mask made from the stack pointer. Setting bits singles out none.
        if are_lost and operation.name == "or":
            return None
        is_blurred = are_lost and not any(pointer.fixed for pointer in pointers)
        if is_blurred and self._domain.result(operation, *operands).includes(anywhere):
            return None
        for pointer in pointers:
            self._demand(pointer, period)
        return anywhere if self.are_unknown and any(self._varies(each, period) for each in pointers) else None

    def _use_opaquely(self, operands: Sequence[AbstractValue]) -> None:
        """Such a use sees an object where it lies, and not at a path's offset. So forks cannot cover it."""
        for pointer in (each for each in operands if each.anchors):
            self._demand(pointer, OPAQUE)

    def require(self, movable: Movable, period: int) -> None:
        if movable.alignment % period:
            self.periods[movable] = lcm(self.periods.get(movable, movable.alignment), period)

    def _period(self, operation: Operation, operands: Sequence[AbstractValue]) -> int:
        if operation.name != "shl":
            return period_of(operation, operands)
        # `p >> 6 << 6` rounds down.
        value, count = operands
        sources = self._sources.get(value, ())
        return count.fixed and any(0 < each.shifted_right == count.low for each in sources)

    def _derive(self, result: AbstractValue, source: BitSource) -> None:
        self._sources[result].add(source)
        # Equal values share an abstract value, and an operation on an abstract value is computed only once.
        for period in list(self._demands.get(result, ())):
            self._demand(*source.demanded(period))

    def _demand(self, abstract: AbstractValue, period: int) -> None:
        pending = [(abstract, period)]
        while pending:
            abstract, period = pending.pop()
            if not period or period & -period > PAGE or period in self._demands.get(abstract, ()):
                continue
            self._demands.setdefault(abstract, set()).add(period)
            for movable in self._objects(abstract):
                if period == OPAQUE:
                    self._opaque.add(movable)
                self.require(movable, self._forked.get(movable, 1) if period == OPAQUE else period)
            pending += [source.demanded(period) for source in self._sources.get(abstract, ())]

    def _has_moved_bits(self, pointers: Sequence[AbstractValue]) -> bool:
        """Whether a test of one of them as a whole would be a new demand on the low bits of its sources."""
        pending, seen = list(pointers), set(pointers)
        for abstract in pending:
            for source in () if 1 in self._demands.get(abstract, ()) else self._sources.get(abstract, ()):
                if source.demanded(1)[1] > 1:
                    return True
                if source.abstract not in seen:
                    seen.add(source.abstract)
                    pending.append(source.abstract)
        return False

    def _objects(self, abstract: AbstractValue) -> set[Movable]:
        return {each for anchor in abstract.anchors - ONLY_LOST for each in self._movables.meant_by(anchor)}

    def _varies(self, pointer: AbstractValue, period: int) -> bool:
        return LOST in pointer.anchors or any(each.alignment % period for each in self._objects(pointer))

    def _is_distance(self, operation: Operation, operands: Sequence[AbstractValue]) -> bool:
        """Between two places in one object."""
        if operation.name != "sub":
            return False
        first, second = map(self._objects, operands)
        return len(first) == 1 and first == second

    def _at_any_placement(
        self, operation: Operation, operands: Sequence[AbstractValue], period: int
    ) -> AbstractValue:
        result = self._domain.result(operation, *operands)
        name, mask = operation.name, (1 << operation.bits) - 1
        pointer, other = sorted((operands[0], operands[-1]), key=lambda operand: not operand.anchors)
        low, high = 0, mask
        if name in ("or", "xor") or (name == "and" and other.high >= PAGE):
            # A rounded pointer stays near, in an object that has not moved.
            if LOST not in pointer.anchors and period <= pointer.low <= pointer.high <= mask - period:
                low = pointer.low - (period - 1) * (name != "or")
                high = pointer.high + (period - 1) * (name != "and")
        elif name in ("and", "urem"):
            high = other.high - (name == "urem")
        secret = -any(operand.secret for operand in operands)
        inputs = pointer.inputs | other.inputs
        return self._domain.make(
            operation.bits, low, high, 0, mask, secret, inputs, result.foreign, result.anchors, other.read
        )
