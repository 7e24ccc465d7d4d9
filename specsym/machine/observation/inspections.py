"""Which operations test or round a pointer, and how far the bits that they use have moved."""

from collections.abc import Sequence
from math import lcm
from typing import Final, NamedTuple

from specsym.arch import operations
from specsym.arch.operations import Operation
from specsym.binary.elf.memory import LINE, PAGE
from specsym.machine.values.abstract import LOST, AbstractValue

_PAGE_BITS: Final = PAGE.bit_length() - 1
_LARGEST_ROUNDING: Final = 1 << 21
OPAQUE: Final = -1
"""In place of a period: the low bits are used, in a way that shows none."""
COMPARISONS: Final = ("eq", "ult", "slt")


class BitSource(NamedTuple):
    """A value that one which lost its anchor was made from."""

    abstract: AbstractValue
    shifted_right: int = 0
    period: int = 0
    """If only so many of its low values are left."""

    def demanded(self, period: int) -> tuple[AbstractValue, int]:
        """0 if the bits that are demanded all lie below it. A period of 1 is a test of the whole value."""
        if period == OPAQUE:
            return self.abstract, period
        if self.shifted_right < 0 and period > 1 and period.bit_count() == 1:
            return self.abstract, period >> -self.shifted_right if period > 1 << -self.shifted_right else 0
        return self.abstract, self.period or period << max(self.shifted_right, 0)


def public_pointers(operands: Sequence[AbstractValue]) -> list[AbstractValue]:
    return [each for each in operands if each.anchors and not each.secret]


def inspected_pointers(operands: Sequence[AbstractValue]) -> list[AbstractValue]:
    """With those that a secret indexes: where the object lies decides whether rounding hides the index."""
    return [each for each in operands if each.anchors and not (each.secret and LOST in each.anchors)]


def is_scrambled(result: AbstractValue) -> bool:
    """Whether nothing is known of it that could depend on a pointer's low bits."""
    return result.secret & 0xFF == 0xFF and result.high - result.low >= PAGE


def rounds_down(operation: Operation, operands: Sequence[AbstractValue]) -> bool:
    return operation.name == "and" and LOST not in operands[0].anchors and operands[1].low >= PAGE


def source_of(
    pointer: AbstractValue, operation: Operation | None, operands: Sequence[AbstractValue]
) -> BitSource:
    if operation is None:
        return BitSource(pointer)
    count = operands[-1].low if operands[-1].fixed else 0
    if operation.name in ("lshr", "ashr"):
        return BitSource(pointer, min(count, operation.bits))
    if operation.name == "concat" and pointer is not operands[1]:
        # A write to a register's low byte leaves the rest of an old pointer above it.
        return BitSource(pointer, -operation.operand_bits[1])
    if operation.name == "shl" and 0 < operation.bits - count <= _PAGE_BITS:
        return BitSource(pointer, period=1 << operation.bits - count)
    return BitSource(pointer, operation.offset)


def period_of(operation: Operation, operands: Sequence[AbstractValue]) -> int:
    """Over which the result tests or rounds a pointer among the operands. 0 if it does neither.

    A shift counts only once its result is tested, since vector code shifts whatever a spare lane holds.
    """
    name, bits = operation.name, operation.operand_bits[0]
    if name == "extract":
        if operation is operations.idle_bit(bits, operation.offset):
            return 0
        # Whole bytes are how a pointer is copied.
        top = operation.offset + operation.bits
        return 1 << top if operation.bits % 8 and top <= _PAGE_BITS else 0
    if name in COMPARISONS:
        return 1 << bits if bits == 8 else any(LOST in each.anchors for each in operands)
    pointer, other = operands[::-1] if name in ("and", "or", "xor") and operands[1].anchors else operands
    if other.anchors:
        return 0
    if (
        name == "or"
        and LOST in pointer.anchors
        and other.high < PAGE
        and not (other.known | other.unknown) & 0x80
    ):
        # Compilers join two `setcc` results by a wide `or`, with leftovers above them. Those are no mask.
        return 1 << ((other.known | other.unknown) & 0xFF | 1).bit_length()
    if name == "xor" and (LOST in pointer.anchors or not other.fixed):
        return 0
    if name in ("and", "or", "xor") and other.high < PAGE:
        return other.high and 1 << other.high.bit_length()
    largest = PAGE if LOST in pointer.anchors else _LARGEST_ROUNDING
    if name == "and" and (dropped := (1 << bits) - 1 - other.low) < largest:
        return min(1 << dropped.bit_length(), PAGE)
    if name in ("urem", "udiv") and other.fixed and 0 < other.low <= PAGE:
        return other.low if other.low.bit_count() == 1 else lcm(other.low, LINE)
    return 0
