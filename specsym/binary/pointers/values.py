"""What a register or a stack slot may hold: a small set of possibilities."""

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import product
from math import prod
from typing import Final

from specsym.arch.operations import Operation, signed

MOST_CONSTANTS: Final = 64
LONGEST_BIAS: Final = 1024
"""How far before an array a compiler may point, having folded a constant of the index into the address."""
_REALIGNED: Final = 1 << 16
"""How far down the stack is taken to move when it moves by an unknown amount."""
_FURTHEST_STEP: Final = 4096
_MOST_REMEMBERED: Final = 1 << 16


class Vague(Enum):
    UNKNOWN = auto()
    ARGUMENT = auto()
    """What the caller passed."""
    HANDLE = auto()
    """What a library keeps in an object that only it looks into, such as a mutex."""
    NEGATED = auto()
    """Most likely below zero."""


@dataclass(frozen=True, slots=True)
class Indexed:
    """An address plus an unknown amount, plus a displacement."""

    base: int
    displacement: int = 0
    from_end: bool = False
    """Whether the amount is most likely subtracted."""
    stepped: bool = False
    """Whether a loop moves it on from the address. If not, a compiler may have biased the address."""


@dataclass(frozen=True, slots=True)
class Page:
    """The upper part of an address, which means no object until the lower part is added."""

    address: int


@dataclass(frozen=True, slots=True)
class StackAddress:
    """An address, counted from the stack pointer on entry."""

    offset: int
    varies: bool = False


@dataclass(frozen=True, slots=True)
class LoadedValue:
    """What a variable holds at run time; with a longer span, one of several of that size."""

    span: range
    size: int


@dataclass(frozen=True, slots=True)
class Returned:
    function: int


type KnownAddress = int | Indexed
type Possibility = KnownAddress | Vague | Page | StackAddress | LoadedValue | Returned
type Possibilities = frozenset[Possibility]

UNKNOWN: Final = Vague.UNKNOWN
ANY: Final[Possibilities] = frozenset({UNKNOWN})
ARGUMENT: Final[Possibilities] = frozenset({Vague.ARGUMENT})


def value_of(possibilities: Iterable[Possibility]) -> Possibilities:
    """`ANY` is always the same object, so that it is quick to test for."""
    value = frozenset(possibilities)
    return ANY if value == ANY else value


def only_constant(value: Possibilities) -> int | None:
    (first, *rest) = value or ANY
    return first if isinstance(first, int) and not rest else None


class PointerArithmetic:
    """`is_data` tells the constants that may be pointers to objects, and `is_code` those to functions."""

    def __init__(
        self,
        bits: int,
        is_data: Callable[[int], bool],
        is_code: Callable[[int], bool],
        offset_tables: Set[int],
    ) -> None:
        self._offset_tables = offset_tables
        self._bits = bits
        self._is_data = is_data
        self._is_code = is_code
        self.apply = lru_cache(_MOST_REMEMBERED)(self._apply)

    def _apply(self, operation: Operation, *operands: Possibilities) -> Possibilities:
        if operation.name == "select":
            return self.joined(operands[1], operands[2])
        if prod(map(len, operands)) > MOST_CONSTANTS:
            operands = tuple(map(self.blurred, operands))
        return value_of(self._result(operation, row) for row in product(*operands))

    def joined(self, a: Possibilities, b: Possibilities) -> Possibilities:
        if b <= a:
            return a
        return self.blurred(a | b) if len(a) + len(b) > 4 * MOST_CONSTANTS else a | b

    def blurred(self, value: Possibilities) -> Possibilities:
        """With fewer possibilities, but every object that it may point to."""
        return value_of(self._moved(each) for each in value)

    def widened(self, old: Possibilities, new: Possibilities) -> Possibilities:
        """Joins them at the head of a loop, so that counters and stepping pointers settle."""
        added = set(old)
        for each in new - old:
            if isinstance(each, StackAddress):
                offsets = [known.offset for known in old if isinstance(known, StackAddress)]
                added.add(StackAddress(min(offsets, default=each.offset), True))
            elif isinstance(each, Indexed):
                seen = any(isinstance(known, Indexed) and known.base == each.base for known in old)
                added.add(
                    replace(each, displacement=0, from_end=each.from_end or each.displacement < 0)
                    if seen
                    else each
                )
            elif not isinstance(each, int):
                added.add(each)
            elif near := [k for k in old if self._is_step(k, each)]:
                added.update(Indexed(k, from_end=each < k, stepped=True) for k in near if isinstance(k, int))
            elif self._is_code(each) and not any(isinstance(k, int) and 0 < abs(k - each) < 4 for k in old):
                added.add(each)
            else:
                added.add(self._moved(each))
        return value_of(added) if len(added) < 4 * MOST_CONSTANTS else old | self.blurred(new)

    def _is_step(self, known: Possibility, address: int) -> bool:
        return isinstance(known, int) and abs(known - address) <= _FURTHEST_STEP and self._is_data(known)

    def _result(self, operation: Operation, row: tuple[Possibility, ...]) -> Possibility:
        constants = [each.address if isinstance(each, Page) else each for each in row]
        if all(type(each) is int for each in constants):
            return operation.compute(*constants)
        name, first, last = operation.name, constants[0], constants[-1]
        if (name == "sub" and first == 0) or (
            first is Vague.NEGATED
            and (name in ("shl", "mul", "sext") or (name == "add" and not self._is_pointer(last)))
        ):
            return Vague.NEGATED
        if name in ("zext", "sext", "extract") and not operation.offset:
            keeps = first is Vague.ARGUMENT or (isinstance(first, Indexed) and operation.bits >= 32)
            whole = operation.bits >= self._bits and isinstance(first, StackAddress | LoadedValue | Returned)
            return first if keeps or (whole and operation.operand_bits[0] >= self._bits) else UNKNOWN
        if operation.bits < 32 or name not in ("add", "sub", "and", "or", "xor"):
            return UNKNOWN
        if name != "sub" and not isinstance(first, StackAddress | Indexed) and self._is_pointer(last):
            first, last = last, first
        if isinstance(last, int) and isinstance(first, StackAddress | Indexed):
            return self._displaced(name, first, signed(last, operation.bits))
        subtracts = name == "sub" or (name == "add" and last is Vague.NEGATED)
        if subtracts and isinstance(first, int) and self._is_data(first) and first not in self._offset_tables:
            return Indexed(first, from_end=True)
        return self._moved(first)

    def _displaced(self, name: str, pointer: StackAddress | Indexed, amount: int) -> Possibility:
        distance = {"add": amount, "sub": -amount}.get(name)
        if isinstance(pointer, Indexed):
            if distance is not None and self._is_data(distance % (1 << self._bits)):
                return Indexed(distance % (1 << self._bits))
            if pointer.base in self._offset_tables:
                return Indexed(pointer.base + (distance or 0))
            return replace(pointer, displacement=pointer.displacement + (distance or 0))
        if distance is not None:
            return StackAddress(pointer.offset + distance, pointer.varies)
        return (
            realigned(pointer) if name == "and" and not pointer.varies else StackAddress(pointer.offset, True)
        )

    def _is_pointer(self, each: Possibility) -> bool:
        return isinstance(each, StackAddress | Indexed) or (isinstance(each, int) and self._is_data(each))

    def _moved(self, each: Possibility) -> Possibility:
        """By an unknown amount."""
        if isinstance(each, Page):
            each = each.address
        if isinstance(each, int):
            return Indexed(each) if self._is_data(each) else UNKNOWN
        if isinstance(each, StackAddress):
            return StackAddress(each.offset, True)
        return each if isinstance(each, Indexed) else UNKNOWN


def realigned(pointer: StackAddress) -> StackAddress:
    return StackAddress((pointer.offset - _REALIGNED) & -_REALIGNED)
