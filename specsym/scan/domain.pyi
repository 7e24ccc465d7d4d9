"""The machine's values as the scan reads them, within one function.

A value's `inputs` are the nodes of the flow graph that it depends on, and its `foreign` bits are the
pointers that it may be. Neither says whether the attacker has a hand in it: that is settled for the whole
program at once, so each function is run only once.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Final, NamedTuple

from specsym.machine.state import State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.domain import Domain
from specsym.machine.values.terms import Value
from specsym.scan.flow.graph import Node

UNBOUNDED: Final[int]
"""The span of an index that has no useful bound."""
DRIFTING: Final[int]
"""The span of a pointer that a loop moves. Moving it again changes nothing, so the loop settles."""

class Pointer(NamedTuple):
    """From `offset` to `offset + span` bytes past whatever `root` points to."""

    root: Node
    offset: int = 0
    span: int = 0

class ScanValues(Values):
    def close(self) -> None:
        """Its operators refer back to it, which would keep all of a function's values until a collection."""
    """No result becomes a term."""

class ScanDomain(Domain):
    choice: int
    """While values are joined, the input that decides between them."""
    ordered: int
    """The pointers that the function compares with a bound."""

    def __init__(self, word_bits: int, root_of: Callable[[int], Node | None]) -> None:
        """`root_of` gives the node that points to a constant, if that is an address."""
    def input_bit(self, node: Node) -> int:
        """Each node has two bits. This is the lower; the upper is for the node under a mask."""
    def pointer_bit(self, pointer: Pointer) -> int: ...
    def nodes(self, inputs: int) -> list[Node]: ...
    def unmasked(self, inputs: int) -> list[Node]: ...
    def pointers(self, foreign: int) -> list[Pointer]: ...
    def symbol(self, node: Node, bits: int) -> AbstractValue:
        """The value of a node."""
    def labelled(self, abstract: AbstractValue, inputs: int, foreign: int) -> AbstractValue: ...
    def blank(self, bits: int) -> AbstractValue:
        """Any value, in a form that no computation yields: that of a register with nothing of use."""
    def chosen(self, abstract: AbstractValue, choice: int) -> AbstractValue:
        """Two ways may give one abstract value to different numbers. Equal pointers are the same value."""
    def moved(self, foreign: int, offset: int, span: int) -> int: ...
    def merged(self, values: Values, old: State, new: State, choice: int, widens: bool) -> tuple[State, bool]:
        """A state that covers both, and whether it is any larger than the old one."""
    def clear(self, state: State, slots: Iterable[int], blank: Sequence[Value]) -> None: ...
    def label(self, state: State, places: Iterable[int], blank: Sequence[Value], choice: int) -> bool:
        """Marks those slots and locals as chosen. Says whether that was new for any."""
