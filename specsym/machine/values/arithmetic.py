"""Computing with values: which results become terms, and in what form."""

from typing import Final

from specsym.arch import operations
from specsym.arch.operations import Operation
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.abstract import plain as plain
from specsym.machine.values.domain import Domain
from specsym.machine.values.evaluator import Evaluator
from specsym.machine.values.facts import Facts
from specsym.machine.values.remainders import RemainderRange, remainder_span, steps_left
from specsym.machine.values.simplify import simplify
from specsym.machine.values.terms import Remainder, Term, Value, base_and_offset

_DEEPEST_SCREENED: Final = 16
_DEEPEST_UNDECLARED: Final = 3
_ENDING_REMAINDER: Final = ("add", "sub", "and", "extract", "sext")


def is_named(value: Value) -> bool:
    """Whether two uses of it are the same value."""
    return not isinstance(value, AbstractValue) or value.fixed


class Values(Evaluator):
    """Applies operations to values. Each analysis says which unknown results become terms."""

    is_exact = True
    """If not, any result may be replaced by an abstract value that covers it."""

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain, Facts(domain))
        bits = domain.word_bits
        self.add = self.function(operations.binary("add", bits))
        self.sub = self.function(operations.binary("sub", bits))
        self.equal = self.function(operations.compare("eq", bits))
        self.below = self.function(operations.compare("ult", bits))
        self.both = self.function(operations.binary("and", 1))
        self.either = self.function(operations.binary("or", 1))

    def negate(self, condition: Value) -> Value:
        return self.apply(operations.binary("xor", 1), condition, 1)

    def select(self, bits: int, condition: Value, a: Value, b: Value) -> Value:
        return self.apply(operations.select(bits), condition, a, b)

    def offset(self, address: Value, distance: int) -> Value:
        return self.add(address, distance % (1 << self.domain.word_bits)) if distance else address

    def keeps(self, abstract: AbstractValue, depth: int) -> bool:
        """Whether a result is worth a term."""
        raise NotImplementedError

    def _across_objects(self, operation: Operation, a: Value, b: Value) -> Value | None:
        """Compilers walk two objects with one pointer and a distance: `table + (argument - table)`."""
        a, b = (b, a) if operation.name == "add" and isinstance(a, AbstractValue) else (a, b)
        if not (
            isinstance(a, Term)
            and isinstance(b, AbstractValue)
            and a.abstract.foreign
            and not a.abstract.anchors
        ):
            return None
        if operation.name == "sub":
            return self.offset(a, -b.low)
        base, offset = base_and_offset(a)
        return self.offset(base, offset + b.low) if base and self.domain.is_address(-offset) else None

    def _apply_on_any_path(self, operation: Operation, *operands: Value) -> Value:
        if operation.name != "select":
            return self.apply(operation, *operands)
        facts, self.facts = self.facts, Facts(self.domain)
        try:
            return self.apply(operation, *operands)
        finally:
            self.facts = facts

    def term(self, operation: Operation, operands: tuple[Value, ...], abstract: AbstractValue) -> Value:
        depth = support = 0
        for operand in operands:
            if isinstance(operand, Term):
                depth = max(depth, operand.depth)
                support |= operand.support
        simpler = self._across_objects(operation, *operands) if operation.name in ("add", "sub") else None
        simpler = simpler or simplify(self._apply_on_any_path, operation, operands)
        if simpler is not None:
            return simpler
        if operation.name == "select":
            abstract = Facts(self.domain).selected(abstract, *operands)
            if abstract.fixed:
                return plain(abstract)
        term = Term(abstract, operation, operands, depth + 1, support)
        if abstract.secret and not self.keeps(abstract, 0):
            return abstract
        term.after_quotient = steps_left(operation, operands)
        span = remainder_span(term) if term.after_quotient and operation.name in _ENDING_REMAINDER else None
        if span and span.is_remainder and not abstract.anchors and self.keeps(abstract, depth):
            return self._remainder(term, span)
        if span and span.low >= 0:
            term.abstract = abstract = self.domain.within(abstract, span.low, span.high)
        return plain(abstract) if abstract.fixed or not self.keeps(abstract, depth) else term

    def _remainder(self, term: Term, span: RemainderRange) -> Value:
        """The same value, in a form that shows its range even where that passes through zero."""
        bits, count = term.abstract.bits, span.high - span.low + 1
        if term.abstract.high - term.abstract.low < count or isinstance(base_and_offset(term)[0], Remainder):
            return term
        domain, add, below = self.domain, operations.binary("add", bits), operations.compare("ult", bits)
        value, depth, support = term, term.depth, term.support
        if span.low:
            distance = -span.low % (1 << bits)
            value = Term(
                domain.result(add, term.abstract, distance), add, (term, distance), depth + 1, support
            )
        fits = Term(domain.result(below, value.abstract, count), below, (value, count), depth + 2, support)
        abstract = domain.within(value.abstract, 0, count - 1)
        if abstract.fixed or fits.abstract.fixed:
            return term
        result = Remainder(abstract, operations.select(bits), (fits, value, 0), depth + 3, support)
        result.after_quotient = term.after_quotient
        return self.apply(add, result, span.low % (1 << bits))


class ScreenValues(Values):
    """Only shallow public results are terms, so that a branch can narrow them."""

    is_exact = False

    def keeps(self, abstract: AbstractValue, depth: int) -> bool:
        return not abstract.secret and depth <= _DEEPEST_SCREENED


class PointerValues(ScreenValues):
    """Only conditions and possible pointers are terms. Terms for public data would differ on each path."""

    def keeps(self, abstract: AbstractValue, depth: int) -> bool:
        is_pointer = abstract.anchors or (abstract.foreign and depth <= _DEEPEST_UNDECLARED)
        return bool(is_pointer or abstract.bits == 1) and super().keeps(abstract, depth)


class SolverValues(Values):
    """Every unknown result is a term."""

    def keeps(self, abstract: AbstractValue, depth: int) -> bool:
        return True
