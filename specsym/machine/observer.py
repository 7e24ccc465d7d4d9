"""What the attacker sees of an access."""

from specsym.arch import operations
from specsym.core.settings import Model
from specsym.machine.entry import Entry
from specsym.machine.initial import InitialMemory
from specsym.machine.shapes import Shape
from specsym.machine.state import State
from specsym.machine.terms import Value
from specsym.machine.values import Values


class Observer:
    def __init__(self, model: Model, entry: Entry, initial: InitialMemory) -> None:
        self._line = model.cache.line

    def may_differ(self, state: State, where: Shape, span: int) -> bool:
        """Whether an access of `span` bytes there may look different in the two runs."""
        return where.may_reveal_line(span, self._line)

    def views(self, values: Values, state: State, address: Value, where: Shape, span: int) -> list[Value]:
        """The first line that an access touches, and the last if that can be another."""
        line = self._line
        ends = [address] if where.alignment >= span <= line else [address, values.offset(address, span - 1)]
        return [values.apply(operations.binary("lshr", where.bits), at, line.bit_length() - 1) for at in ends]
