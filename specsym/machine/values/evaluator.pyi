from collections.abc import Callable, Sequence

from specsym.arch.operations import Operation
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.domain import Domain
from specsym.machine.values.facts import Facts
from specsym.machine.values.terms import Value

class Evaluator:
    domain: Domain
    facts: Facts
    """Those of the path being run."""
    transient: bool
    """Whether that path is mispredicted."""
    offsets: tuple[tuple[int, int, int], ...] | None
    """Its `State.offsets`, during a step that may fork on them. Only compiled code sees this."""

    def __init__(self, domain: Domain, facts: Facts) -> None: ...
    def function(self, operation: Operation) -> Callable[..., Value]: ...
    def apply(self, operation: Operation, *operands: Value) -> Value: ...
    def bytes_of(self, value: Value, size: int, start: int, count: int) -> Value: ...
    def joined(self, pieces: Sequence[tuple[int, Value]]) -> Value:
        """One value from (size, value) pieces, lowest first."""
    def build(self, operation: Operation, operands: tuple[Value, ...]) -> Value:
        """A result that is not remembered yet. It will be, so it must not rest on this path's facts."""
    def term(self, operation: Operation, operands: tuple[Value, ...], abstract: AbstractValue) -> Value:
        """For a subclass: the same, where the operands are terms and constants, and the result varies."""
