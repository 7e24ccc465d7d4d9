"""The machine's values as the scan reads them, within one function.

A shape's `inputs` are the nodes of the flow graph that it depends on, and its `foreign` bits are the
pointers that it may be. Neither says whether the attacker has a hand in it: that is settled for the whole
program at once, so each function is run only once.
"""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from specsym.arch.operations import Operation, signed
from specsym.machine.domain import Domain
from specsym.machine.shapes import NO_ANCHORS, Shape
from specsym.machine.terms import Value
from specsym.machine.values import Values
from specsym.scan.graph import Node

UNBOUNDED: Final = 1 << 24
"""The span of an index that has no useful bound."""
DRIFTING: Final = UNBOUNDED + 1
"""The span of a pointer that a loop moves. Moving it again changes nothing, so the loop settles."""
_PACKING: Final = ("concat", "extract", "zext")


class Pointer(NamedTuple):
    """From `offset` to `offset + span` bytes past whatever `root` points to."""

    root: Node
    offset: int = 0
    span: int = 0


def members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class ScanValues(Values):
    def keeps(self, shape: Shape, depth: int) -> bool:
        return False


class ScanDomain(Domain):
    def __init__(self, word_bits: int, root_of: Callable[[int], Node | None]) -> None:
        """`root_of` gives the node that points to a constant, if that is an address."""
        super().__init__(word_bits, lambda value: False)
        self.choice = 0
        """While states are merged, the input that decides between them."""
        self.ordered = 0
        """The pointers that the function compares with a bound."""
        self._root_of = root_of
        self._nodes: list[Node] = []
        self._node_bits: dict[Node, int] = {}
        self._plain = 0
        """Each node has two bits. This is the lower of each; the upper is for the node under a mask."""
        self._numbered: list[Pointer] = []
        self._pointer_bits: dict[Pointer, int] = {}
        self._words: dict[int, Shape] = {}
        self._blanks: dict[int, Shape] = {}
        self._moves: dict[tuple[int, int, int], int] = {}

    def input_bit(self, node: Node) -> int:
        bit = self._node_bits.get(node)
        if bit is None:
            bit = self._node_bits[node] = 1 << 2 * len(self._nodes)
            self._plain |= bit
            self._nodes.append(node)
        return bit

    def pointer_bit(self, pointer: Pointer) -> int:
        bit = self._pointer_bits.get(pointer)
        if bit is None:
            bit = self._pointer_bits[pointer] = 1 << len(self._numbered)
            self._numbered.append(pointer)
        return bit

    def nodes(self, inputs: int) -> list[Node]:
        return self.unmasked(inputs | inputs >> 1)

    def unmasked(self, inputs: int) -> list[Node]:
        return [self._nodes[index // 2] for index in members(inputs & self._plain)]

    def pointers(self, foreign: int) -> list[Pointer]:
        return [self._numbered[index] for index in members(foreign)]

    def symbol(self, node: Node, bits: int) -> Shape:
        """The value of a node."""
        foreign = self.pointer_bit(Pointer(node)) if bits >= self.word_bits else 0
        return self.anything(bits, 0, self.input_bit(node), foreign)

    def labelled(self, shape: Shape, inputs: int, foreign: int) -> Shape:
        return self.make(shape.bits, shape.low, shape.high, shape.known, shape.unknown, 0, inputs, foreign)

    def blank(self, bits: int) -> Shape:
        """Any value, in a shape that no computation yields: that of a register with nothing of use."""
        if bits not in self._blanks:
            mask = (1 << bits) - 1
            self._blanks[bits] = Shape(bits, 0, mask, 0, mask, 0, 0, 0, NO_ANCHORS, 0)
        return self._blanks[bits]

    def shape(self, value: Value, bits: int) -> Shape:
        if not isinstance(value, int) or bits != self.word_bits:
            return super().shape(value, bits)
        shape = self._words.get(value)
        if shape is None:
            root = self._root_of(value)
            foreign = 0 if root is None else self.pointer_bit(Pointer(root))
            # `make` would take the pointer from a constant.
            shape = self._words[value] = Shape(bits, value, value, value, 0, 0, 0, foreign, NO_ANCHORS, 0)
        return shape

    def join(self, a: Shape, b: Shape) -> Shape:
        joined = super().join(a, b)
        if a is b or not self.choice & ~joined.inputs or self._blanks.get(a.bits) in (a, b):
            return joined
        return self.labelled(joined, joined.inputs | self.choice, joined.foreign)

    def chosen(self, shape: Shape, choice: int) -> Shape:
        """Two ways may give one shape to different numbers. Equal pointers are the same value."""
        if shape.fixed or not choice & ~shape.inputs:
            return shape
        if shape.foreign and not any(pointer.span for pointer in self.pointers(shape.foreign)):
            return shape
        return self.labelled(shape, shape.inputs | choice, shape.foreign)

    def absorbs(self, a: Shape, b: Shape) -> bool:
        is_dead = self._blanks.get(a.bits) in (a, b)
        return (is_dead or not self.choice & ~a.inputs) and a.includes(b)

    def result(self, operation: Operation, *operands: int | Shape) -> Shape:
        shape = super().result(operation, *operands)
        name = operation.name
        if name == "and" and self._confines(shape, *operands):
            return self.labelled(shape, ((shape.inputs | shape.inputs >> 1) & self._plain) << 1, 0)
        if name in _PACKING and shape.bits >= self.word_bits and not shape.fixed:
            return self.labelled(shape, shape.inputs, self._packed(operation, operands))
        if name not in ("add", "sub", "ult") or operation.operand_bits[0] != self.word_bits:
            return shape
        a, b = (self.shape(operand, self.word_bits) for operand in operands)
        if name == "ult":
            self.ordered |= a.foreign | b.foreign
        if name == "ult" or not shape.foreign:
            return shape
        foreign = self._sum(a, b) if name == "add" else self._difference(a, b)
        return self.labelled(shape, shape.inputs, foreign)

    def _packed(self, operation: Operation, operands: tuple[int | Shape, ...]) -> int:
        """A vector's lane may hold two pointers of 32 bits."""
        foreign = 0
        for operand in map(self.shape, operands, operation.operand_bits):
            foreign |= operand.foreign
        return foreign

    def _confines(self, result: Shape, a: int | Shape, b: int | Shape) -> bool:
        """Whether an `and` is a mask. A constant may only align, and so may a variable beside a pointer."""
        if result.fixed or result.bits == 1:
            return False
        if any(self.shape(operand, result.bits).fixed for operand in (a, b)):
            # AArch64 widens a byte in this way.
            return result.high < UNBOUNDED and 0xFF not in (self.shape(at, result.bits).low for at in (a, b))
        return result.bits < self.word_bits

    def _sum(self, a: Shape, b: Shape) -> int:
        for base, index in ((a, b), (b, a)):
            if base.fixed and base.foreign:
                return self._indexed(base, index)
        return self._indexed(a, b) | self._indexed(b, a)

    def _difference(self, a: Shape, b: Shape) -> int:
        if b.fixed:
            return 0 if b.foreign else self.moved(a.foreign, -signed(b.low, b.bits), 0)
        if b.high < UNBOUNDED:
            return self.moved(a.foreign, -b.high, b.high - b.low)
        return self.moved(a.foreign, -UNBOUNDED, UNBOUNDED)

    def _indexed(self, base: Shape, index: Shape) -> int:
        if index.fixed:
            return self.moved(base.foreign, signed(index.low, index.bits), 0)
        if index.high < UNBOUNDED:
            return self.moved(base.foreign, index.low, index.high - index.low)
        return self.moved(base.foreign, 0, UNBOUNDED)

    def moved(self, foreign: int, offset: int, span: int) -> int:
        if not foreign or not (offset or span):
            return foreign
        result = self._moves.get((foreign, offset, span))
        if result is None:
            by_root: dict[Node, list[Pointer]] = {}
            for pointer in self.pointers(foreign):
                by_root.setdefault(pointer.root, []).append(pointer)
            result = 0
            for root, (first, *others) in by_root.items():
                if others or first.span == DRIFTING:
                    pointer = Pointer(root, min(p.offset for p in (first, *others)), DRIFTING)
                else:
                    pointer = Pointer(root, first.offset + offset, min(first.span + span, UNBOUNDED))
                result |= self.pointer_bit(pointer)
            self._moves[foreign, offset, span] = result
        return result
