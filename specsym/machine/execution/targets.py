"""The values that a jump's target may take: the entries of its table, or the arms of a choice."""

from itertools import product
from math import prod
from typing import Final

from specsym.binary.image import Image
from specsym.binary.pointers.hooks import is_hook
from specsym.binary.pointers.writable_globals import Possible
from specsym.machine.memory.initial import InitialMemory
from specsym.machine.values.facts import Facts
from specsym.machine.values.terms import Content, Merged, Space, Term, Value, constant

__all__ = ["Possible", "Targets", "checked_implementation"]

_MOST: Final = 1024
_DEEPEST: Final = 24
_NULL_PAGE: Final = 0x1000
_ANY: Final = Possible(frozenset(), False)


class Targets:
    def __init__(self, facts: Facts, initial: InitialMemory) -> None:
        self._facts = facts
        self._initial = initial
        self._found: dict[Value, Possible] = {}
        self.read_variable = False
        """Whether a global that the program sets at run time has a say."""

    def of(self, value: Value) -> Possible:
        """A function pointer that has not been set yet leads nowhere: the program would crash."""
        found, image = self._of(value, _DEEPEST), self._initial.image
        outside = image.arch.layout.return_address
        functions = frozenset(
            at for at in found.values if self.read_variable and (at == outside or image.is_callable(at))
        )
        return (
            Possible(functions, found.complete)
            if functions or (self.read_variable and not found.complete)
            else found
        )

    def is_hook(self, value: Value) -> bool:
        """Whether it is what a global held at the start, which only callers set and the code only calls."""
        if not (isinstance(value, Content) and value.space is Space.FLAT and self._initial.globals):
            return False
        address = constant(value.operands[0])
        variable = self._initial.variable_at(address) if address else None
        if variable is None or (variable.start, variable.size) != (address, value.size):
            return False
        return is_hook(self._initial.globals.analysis(), variable.span)

    def _of(self, value: Value, depth: int) -> Possible:
        if (fixed := constant(value)) is not None:
            return Possible(frozenset({fixed}), True)
        if value not in self._found:
            abstract = self._facts.abstract(value, 0)
            found = self._by_structure(value, depth - 1) if isinstance(value, Term) and depth else _ANY
            if not found.complete and (members := abstract.members(_MOST)) is not None:
                found = Possible(frozenset(members), True)
            feasible = frozenset(member for member in found.values if abstract.low <= member <= abstract.high)
            self._found[value] = Possible(feasible, found.complete)
        return self._found[value]

    def _by_structure(self, term: Term, depth: int) -> Possible:
        if isinstance(term, Merged):
            return _ANY if term.choices is None else Possible(term.choices, True)
        if isinstance(term, Content):
            return self._entries(term, depth) if term.space in (Space.FLAT, Space.FOREIGN) else _ANY
        if term.operation is None:
            return _ANY
        if term.made_by("overlay"):
            return Possible(self._of(term.operands[0], depth).values, False)
        operands = [self._of(operand, depth) for operand in term.operands]
        if term.made_by("select"):
            arms = [operands[1 if outcome else 2] for outcome in operands[0].values]
            return Possible(
                frozenset().union(*[arm.values for arm in arms]), all(arm.complete for arm in arms)
            )
        if prod(len(operand.values) for operand in operands) > _MOST:
            return _ANY
        results = (term.operation.compute(*row) for row in product(*[operand.values for operand in operands]))
        return Possible(frozenset(results), all(operand.complete for operand in operands))

    def _entries(self, table: Content, depth: int) -> Possible:
        address, extent = table.operands[0], table.extent
        known = self._of(address, depth)
        if table.space is Space.FLAT and not known.complete:
            where = self._initial.domain.within(
                self._facts.abstract(address, extent.bits), extent.low, extent.high
            )
            members = where.members(_MOST)
            known = known if members is None else Possible(frozenset(members), True)
        lowest = max(extent.low, _NULL_PAGE if self.read_variable else 0)
        addresses = [at for at in known.values if lowest <= at <= extent.high]
        entries = [self._initial.possible(at, table.size) for at in addresses]
        self.read_variable |= any(map(self._initial.variable_at, addresses))
        complete = table.space is Space.FLAT and known.complete and all(entry.complete for entry in entries)
        return Possible(frozenset().union(*[entry.values for entry in entries]), complete)


def checked_implementation(image: Image, address: int) -> str:
    """The report's note on one of the targets that the program chooses among at run time."""
    symbol, imported = image.function_at(address), image.import_at(address)
    name = symbol.name if symbol and symbol.address == address else hex(image.shown_address(address))
    return f"checked with the implementation {imported.name if imported else name}"
