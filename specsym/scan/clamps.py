"""Recognises clamps: code with no branch that keeps a value only while it is below a bound.

They are `array_index_nospec`, a conditional move, and `x & -(x < n)`. Whatever the instructions, the test is
the same: once the comparison's outcome is put in, the result is the value in one case, and a constant or
the bound in the other.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from itertools import pairwise
from typing import Final, NamedTuple

from specsym.arch.base import Arch
from specsym.arch.ir import Apply, Expr, Flow, Instruction
from specsym.binary.cfg import Block, Exit
from specsym.binary.cfg.terms import (
    Applied,
    Input,
    LoadTerm,
    PathInterpreter,
    SliceTerm,
    UnknownTerm,
    apply,
    subterms,
)

_WIDENING: Final = ("zext", "sext")
_ORDERING: Final = ("ult", "slt")

type Lift = Callable[[Block], Sequence[Instruction]]


class Clamp(NamedTuple):
    slot: int
    """The register that receives the result."""
    highest: int | None
    """The greatest result, if that is a constant."""
    sign: int
    """For a signed comparison, the least value that it takes as negative. Otherwise 0."""
    checks: frozenset[int]
    """The branches that test the same value against the same bound, whose misprediction it makes harmless."""
    value: SliceTerm
    gives_zero: bool
    """For a value past the bound."""
    source: int | None = None
    """The register that holds the value just before, if one does."""


class _Comparison(NamedTuple):
    """`value` is below `bound`, or with `inclusive` at most that, when `term` is `within`."""

    term: Applied
    value: SliceTerm
    bound: SliceTerm
    inclusive: bool
    within: int
    beyond: int

    @property
    def highest(self) -> int | None:
        return self.bound - (not self.inclusive) if isinstance(self.bound, int) else None


def may_clamp(instruction: Instruction) -> bool:
    """A quick test, which most instructions fail."""
    return bool(instruction.writes) and _chooses(instruction.writes[0][1])


def _chooses(expression: Expr) -> bool:
    if not isinstance(expression, Apply):
        return False
    name, operands = expression.operation.name, expression.operands
    if name in _WIDENING:
        return _chooses(operands[0])
    if name == "select":
        return not all(isinstance(operand, int) for operand in operands[1:])
    return name == "and" and not any(isinstance(operand, int) for operand in operands)


def clamps_in(path: Sequence[Block], lift: Lift, arch: Arch) -> dict[int, Clamp]:
    """Those of the path's last block, by address. Each block of the path is the only way to the next."""
    run, tests = PathInterpreter(), list[tuple[int, _Comparison]]()
    for block, following in pairwise(path):
        for instruction in lift(block):
            run.begin(instruction)
            if block.exit is Exit.BRANCH and instruction.condition is not None:
                taken = int(following.address == block.last.target)
                passed = _passed(run.value(instruction.condition), taken)
                tests += ((instruction.address, each) for each in passed)
            run.finish(instruction)
            if instruction.flow not in (Flow.NEXT, Flow.JUMP, Flow.BRANCH):
                run.registers |= {
                    at: UnknownTerm(instruction.address, at) for at in arch.convention.clobbered
                }
                run.forget_memory()
    found = {}
    for instruction in lift(path[-1]):
        before = run.registers.copy()
        run.begin(instruction)
        run.finish(instruction)
        if may_clamp(instruction):
            slot = instruction.writes[0][0]
            if clamp := _clamp(slot, run.registers[slot], tests):
                holders = (
                    at for at in arch.unicorn_registers if _core(before.get(at, Input(at))) == clamp.value
                )
                found[instruction.address] = clamp._replace(source=next(holders, None))
    return found


def bounded_operands(
    instructions: Sequence[Instruction], slots: Set[int], *, taken: bool, by_equality: bool
) -> Set[int]:
    """Those of a branch's operands, by slot, that this way out may say are small enough. It ends the list.

    With `by_equality`, so does any test of one variable against another, such as the last good index.
    """
    run = PathInterpreter()
    for instruction in instructions[:-1]:
        run.begin(instruction)
        run.finish(instruction)
    run.begin(last := instructions[-1])
    condition = 0 if last.condition is None else run.value(last.condition)
    if isinstance(condition, UnknownTerm):  # An earlier block set the flags.
        return slots
    tests = (test for test in _passed(condition, int(taken)) if test.highest is None or test.highest > 0)
    if bounded := {*(_core(test.value) for test in tests), *_not_negative(condition, int(taken))}:
        return {slot for slot in slots if _core(run.registers.get(slot, Input(slot))) in bounded}
    equalities = (_operands(part) for part in subterms(condition) if _name(part) == "eq")
    is_equality = any(not isinstance(a, int) and not isinstance(b, int) for a, b in equalities)
    return slots if by_equality and is_equality else set()


def _not_negative(condition: SliceTerm, outcome: int) -> Iterator[SliceTerm]:
    """As an index, a negative number is a large one."""
    for part in subterms(condition):
        if _name(part) == "slt" and _operands(part)[1] == 0 and _given(condition, part, 1) == 1 - outcome:
            yield _core(_operands(part)[0])


def _clamp(slot: int, result: SliceTerm, tests: list[tuple[int, _Comparison]]) -> Clamp | None:
    for test in _comparisons(result):
        kept, other = _given(result, test.term, test.within), _given(result, test.term, test.beyond)
        value, bound = _core(test.value), _core(test.bound)
        # Bits that were not compared are not bounded.
        if _core(kept) != value or _width(kept) > _width(test.value):
            continue
        is_bound = _core(other) == bound
        if not (isinstance(other, int) or is_bound or _core(_plus_one(_core(other))) == bound):
            continue
        highest = max(test.highest, other) if test.highest is not None and isinstance(other, int) else None
        reaches_bound = test.inclusive or is_bound
        checks = set()
        for branch, check in (each for each in tests if _core(each[1].value) == value):
            if highest is not None and check.highest is not None:
                if check.highest < highest:
                    return None  # The branch is the real bound.
                checks.add(branch)
            elif _core(check.bound) == bound and check.inclusive >= reaches_bound:
                checks.update(() if isinstance(other, int) and other else (branch,))
        is_signed = test.term.operation.name == "slt"
        sign = 1 << test.term.operation.operand_bits[0] - 1 if is_signed else 0
        return Clamp(slot, highest, sign, frozenset(checks), value, other == 0)
    return None


def _plus_one(term: SliceTerm) -> SliceTerm:
    return apply(term.operation, term, 1) if isinstance(term, Applied) and _name(term) == "add" else term


def _passed(condition: SliceTerm, outcome: int) -> Iterator[_Comparison]:
    """The upper bounds that hold if the condition has that outcome."""
    for test in _comparisons(condition):
        if _given(condition, test.term, test.beyond) == 1 - outcome:
            yield test


def _comparisons(term: SliceTerm) -> Iterator[_Comparison]:
    for part in subterms(term):
        if not isinstance(part, Applied):
            continue
        bits = part.operation.bits
        if part.operation.name in _ORDERING:
            low, high = part.operands
            if not isinstance(low, int):
                yield _Comparison(part, low, high, False, 1, 0)
            if not isinstance(high, int):
                yield _Comparison(part, high, low, True, 0, 1)
        elif part.operation.name == "ashr" and part.operands[1] == bits - 1:
            yield from _by_sign(part, (1 << bits) - 1)


def _by_sign(shift: Applied, ones: int) -> Iterator[_Comparison]:
    """Linux's portable form: the sign of `x | (n - 1 - x)` is set unless x is below n."""
    either, within = shift.operands[0], 0
    if _name(either) == "xor" and _operands(either)[1] == ones:
        either, within = _operands(either)[0], ones
    pair = _operands(either) if _name(either) == "or" else ()
    for value, room in (pair, pair[::-1]) if pair else ():
        is_less_one = _name(room) == "add" and _operands(room)[1] == ones
        room = _operands(room)[0] if is_less_one else room
        if _name(room) == "sub" and _operands(room)[1] == value:
            bound, inclusive = _operands(room)[0], not is_less_one
            if inclusive and _name(bound) == "add" and _operands(bound)[1] == ones:
                bound, inclusive = _operands(bound)[0], False
            yield _Comparison(shift, value, bound, inclusive, within, within ^ ones)


def _given(term: SliceTerm, part: SliceTerm, value: int) -> SliceTerm:
    """The term, simplified, if that part of it has that value."""
    if term == part:
        return value
    if not isinstance(term, Applied):
        return term
    operation, operands = term.operation, [_given(operand, part, value) for operand in term.operands]
    if operation.name == "select" and isinstance(operands[0], int):
        return operands[1] if operands[0] else operands[2]
    if operation.name == "and":
        for mask, other in (operands, operands[::-1]):
            if mask in (0, (1 << operation.bits) - 1):
                return other if mask else 0
    return apply(operation, *operands)


def _core(term: SliceTerm) -> SliceTerm:
    """The same value, whatever its width."""
    if isinstance(term, Applied) and _changes_width(term):
        return _core(term.operands[0])
    return term._replace(size=0) if isinstance(term, LoadTerm) else term


def _width(term: SliceTerm) -> int:
    """How many bits of its core it holds."""
    if isinstance(term, Applied):
        return min(term.operation.bits, _width(term.operands[0]) if _changes_width(term) else 64)
    return 8 * term.size if isinstance(term, LoadTerm) else 64


def _changes_width(term: Applied) -> bool:
    return term.operation.name in (*_WIDENING, "extract") and not term.operation.offset


def _name(term: SliceTerm) -> str:
    return term.operation.name if isinstance(term, Applied) else ""


def _operands(term: SliceTerm) -> tuple[SliceTerm, ...]:
    return term.operands if isinstance(term, Applied) else ()
