from collections.abc import Callable, Sequence
from typing import Final, Protocol, type_check_only

from specsym.arch.operations import Operation
from specsym.machine.values.abstract import AbstractValue, AbstractValues
from specsym.machine.values.terms import Value

MOST_REMEMBERED: Final[int]

def support_bit(number: int) -> int: ...

@type_check_only
class Watcher(Protocol):
    """Follows what the code does with the low bits of pointers."""

    def lost(
        self, result: AbstractValue, operation: Operation | None, operands: Sequence[AbstractValue]
    ) -> None:
        """A new result, or with no operation a join, has lost its anchor."""
    def refined(
        self, result: AbstractValue, operation: Operation, operands: Sequence[AbstractValue]
    ) -> AbstractValue:
        """What to use for a new sum or change of width, where it or an operand has lost its anchor."""
    def mixed(self, operands: Sequence[AbstractValue]) -> None:
        """A bitwise operation that is no inspection has a pointer among its operands."""
    def is_inspection(self, operation: Operation, operands: Sequence[AbstractValue]) -> bool:
        """Whether it tests or rounds a pointer."""
    def placed(
        self,
        operation: Operation,
        operands: Sequence[AbstractValue],
        offsets: tuple[tuple[int, int, int], ...],
        *,
        transient: bool,
    ) -> Value | None:
        """Such an operation runs on a path with `State.offsets`. Returns its result, if they decide that."""
    def inspected(
        self, operation: Operation, operands: Sequence[AbstractValue], *, transient: bool, is_exact: bool
    ) -> AbstractValue | None:
        """Such an operation runs. Returns the result to use, if not the computed one."""

class Domain(AbstractValues):
    word_bits: int
    is_address: Callable[[int], bool]
    any_word: AbstractValue
    watcher: Watcher | None

    def __init__(self, word_bits: int, is_address: Callable[[int], bool]) -> None: ...
    def abstract(self, value: Value, bits: int) -> AbstractValue: ...
    def absorbs(self, a: AbstractValue, b: AbstractValue) -> bool:
        """Whether their join would add nothing to the first."""
    def pointer(self, address: int, anchor: int) -> AbstractValue: ...
    def literal(self, value: int) -> int | AbstractValue:
        """A word from the program: a pointer, if it looks like an address."""
    def new_support(self) -> int: ...
    def result(self, operation: Operation, *operands: int | AbstractValue) -> AbstractValue: ...
