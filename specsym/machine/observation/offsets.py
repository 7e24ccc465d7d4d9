"""Lets one path stand for several placements, by forking where the code rounds or masks a pointer.

The objects stay where they are. A path only *assumes* that one lies some bytes further on, and gives each
such operation the result that it would have there, moved back. So the paths can be joined again.
"""

from math import lcm, prod
from typing import Final

from specsym.arch.operations import Operation
from specsym.binary.elf.memory import PAGE
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.domain import Domain
from specsym.machine.values.terms import Value
from specsym.model.placement import Movable

type Offsets = tuple[tuple[int, int, int], ...]
"""Sorted: an object's start, a period, and how far the object is assumed to have moved, modulo that."""

MOST_OFFSETS: Final = 16
"""Of one object."""
_MOST_PATHS: Final = 256


class OffsetNeeded(Exception):
    """The step has to run again, once with each of these assumptions."""

    def __init__(self, choices: list[Offsets]) -> None:
        self.choices = choices


def assumed_offset(offsets: Offsets, movable: Movable, period: int) -> int | None:
    """None if that would take too many paths."""
    others = [each for each in offsets if each[0] != movable.start]
    _, known, offset = next((each for each in offsets if each not in others), (0, movable.alignment, 0))
    if known % period == 0:
        return offset
    finer = lcm(known, period)
    count = finer // movable.alignment
    if count > MOST_OFFSETS or count * prod(each[1] for each in others) > _MOST_PATHS:
        return None
    moves = range(offset, finer, known)
    raise OffsetNeeded([tuple(sorted([*others, (movable.start, finer, move)])) for move in moves])


def result_at(domain: Domain, operation: Operation, pointer: AbstractValue, mask: int, offset: int) -> Value:
    """Of a bitwise operation, for a constant pointer into an object that lies `offset` bytes further on."""
    result = operation.compute(pointer.low + offset, mask)
    if operation.name == "and" and mask < PAGE:
        return result
    (anchor,) = pointer.anchors
    return domain.pointer(result - offset, anchor)
