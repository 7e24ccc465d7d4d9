"""The shapes of one function's check, and the operations on them, remembered."""

from collections.abc import Callable, Sequence
from typing import Final, Protocol

from specsym.arch.operations import Operation
from specsym.machine.shapes import LOST, Shape, Shapes
from specsym.machine.terms import Value
from specsym.machine.transfer import transfer

MOST_REMEMBERED: Final = 300_000
INSPECTING: Final = ("and", "or", "shl", "udiv", "urem", "extract", "eq", "ult", "slt")
"""The operations that may test or round a pointer."""
_SUPPORT_BITS: Final = 251


def support_bit(number: int) -> int:
    return 1 << number % _SUPPORT_BITS


class Watcher(Protocol):
    """Follows what the code does with the low bits of pointers."""

    def lost(self, result: Shape, operation: Operation | None, operands: Sequence[Shape]) -> None:
        """A new result, or with no operation a join, has lost its anchor."""

    def is_inspection(self, operation: Operation, operands: Sequence[Shape]) -> bool:
        """Whether it tests or rounds a pointer."""

    def inspected(self, operation: Operation, operands: Sequence[Shape], *, transient: bool) -> Shape | None:
        """Such an operation runs. Returns the result to use, if not the computed one."""


class Domain(Shapes):
    def __init__(self, word_bits: int, is_address: Callable[[int], bool]) -> None:
        super().__init__()
        self.word_bits = word_bits
        self.is_address = is_address
        self._results: dict[tuple[object, ...], Shape] = {}
        self._joins: dict[tuple[Shape, Shape], Shape] = {}
        self._constants: dict[tuple[int, int], Shape] = {}
        self._pointers: dict[tuple[int, int], Shape] = {}
        self._unknowns = 0
        self.watcher: Watcher | None = None
        self.any_word = self.anything(word_bits)

    def shape(self, value: Value, bits: int) -> Shape:
        if not isinstance(value, int):
            return value.shape
        shape = self._constants.get((value, bits))
        if shape is None:
            if len(self._constants) > MOST_REMEMBERED:
                self._constants.clear()
            shape = self._constants[value, bits] = self.constant(value, bits)
        return shape

    def join(self, a: Shape, b: Shape) -> Shape:
        shape = self._joins.get((a, b))
        if shape is None:
            if len(self._joins) > MOST_REMEMBERED:
                self._joins.clear()
            shape = self._joins[a, b] = super().join(a, b)
            if LOST in shape.anchors and self.watcher:
                self.watcher.lost(shape, None, (a, b))
        return shape

    def absorbs(self, a: Shape, b: Shape) -> bool:
        """Whether their join would add nothing to the first."""
        return a.includes(b)

    def pointer(self, address: int, anchor: int) -> Shape:
        shape = self._pointers.get((address, anchor))
        if shape is None:
            if len(self._pointers) > MOST_REMEMBERED:
                self._pointers.clear()
            shape = self.constant(address, self.word_bits, frozenset({anchor}))
            self._pointers[address, anchor] = shape
        return shape

    def literal(self, value: int) -> int | Shape:
        """A word from the program: a pointer, if it looks like an address."""
        return self.pointer(value, value) if self.is_address(value) else value

    def new_support(self) -> int:
        self._unknowns += 1
        return support_bit(self._unknowns)

    def result(self, operation: Operation, *operands: int | Shape) -> Shape:
        key = (operation, operands)
        shape = self._results.get(key)
        if shape is None:
            if len(self._results) > MOST_REMEMBERED:
                self._results.clear()
            shapes = list(map(self.shape, operands, operation.operand_bits))
            if operation.name == "add" and operation.bits == self.word_bits:
                shapes = self._with_base(*shapes)
            shape = transfer(self, operation, shapes)
            if LOST in shape.anchors and self.watcher:
                self.watcher.lost(shape, operation, shapes)
            if (
                shape.fixed
                and LOST in shape.anchors
                and shape.bits == self.word_bits
                and operation.name == "concat"
            ):
                shape = self.pointer(shape.low, shape.low)  # a pointer that was copied in pieces
            self._results[key] = shape
        return shape

    def _with_base(self, a: Shape, b: Shape) -> list[Shape]:
        """An address that lost its anchor gets one again when it is indexed."""
        for base, index in ((a, b), (b, a)):
            unanchored = not base.anchors or LOST in base.anchors
            if base.fixed and unanchored and not index.fixed and self.is_address(base.low):
                return [self.pointer(base.low, base.low), index]
        return [a, b]
