"""Decides what kind of branch is to blame. Without positive evidence, the answer is `Pattern.OTHER`."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Final, NamedTuple

from specsym.arch.ir import Apply, Dispatch, Expr, Flow
from specsym.arch.operations import Operation
from specsym.binary.image import Image
from specsym.checker.explain.history import Datum, ExecutionHistory, LoadedBytes
from specsym.checker.explain.loops import loop_around
from specsym.checker.explain.slices import STACK, ValueSlice, address_slice, slice_of
from specsym.model.findings import Pattern
from specsym.model.settings import Variant

_ORDERINGS: Final = frozenset({"ult", "slt"})
_NEAREST_DATA: Final = 24
"""A comparison further back than this is not what the branch is about."""
_STRUCTURE_BYTES: Final = 4096


class GuardSign(IntEnum):
    """That a branch is what keeps the access in its place."""

    NONE = 0
    AROUND_IT = 1
    """It ends a loop that holds the access."""
    SAME_VALUE = 2
    """It tests what the address is made of for one value, as in `if (index != -1)`."""
    GUARD = 3


class Blame(NamedTuple):
    step: int
    pattern: Pattern
    evidence: GuardSign = GuardSign.NONE


def sequential_pattern(history: ExecutionHistory, image: Image) -> Pattern:
    """Of a branch on a secret."""
    last = len(history.steps) - 1
    instruction = history.steps[last].instruction
    if instruction is None:
        return Pattern.OTHER
    if instruction.is_indirect:
        return Pattern.SECRET_TARGET
    loop = loop_around(history, image, last)
    ways = (instruction.target, instruction.address + instruction.size)
    leaves = instruction.flow is Flow.BRANCH and loop and not loop.issuperset(ways)
    return Pattern.SECRET_LOOP_EXIT if leaves else Pattern.OTHER


def blame(history: ExecutionHistory, image: Image, access: int | None) -> Blame:
    """The misprediction that lets the stray access at that step happen.

    A window may open at one branch, and get to the access only by mispredicting another.
    """
    opening = min(history.predictions)
    if history.predictions[opening].variant is not Variant.PHT:
        return Blame(opening, Pattern.OTHER)
    end = len(history.steps) if access is None else access
    branches = {
        prediction.address: step
        for step, prediction in reversed(history.predictions.items())
        if prediction.variant is Variant.PHT and (step < end or step == opening)
    }
    address = ValueSlice() if access is None else address_slice(history, access)
    judged = [
        Blame(step, *_judge(history, image, step, access, address)) for step in sorted(branches.values())
    ]
    best = max(reversed(judged), key=lambda each: each.evidence)
    return best if best.evidence else judged[0]


def _judge(
    history: ExecutionHistory, image: Image, step: int, access: int | None, address: ValueSlice
) -> tuple[Pattern, GuardSign]:
    instruction = history.steps[step].instruction
    assert instruction is not None
    tested = slice_of(history, history.inputs(step, instruction.condition))
    is_related, orders = tested.meets(address), _compares_order(history, step, tested)
    if not (orders or is_related) and _is_tag(history, tested, address):
        return Pattern.TYPE_TEST, GuardSign.GUARD
    loop, wrong = loop_around(history, image, step), history.predictions[step].target
    right = instruction.address + instruction.size if wrong == instruction.target else instruction.target
    if loop and (wrong in loop) != (right in loop) and not _checks_element(history, tested, address, loop):
        if right in loop:
            return Pattern.LOOP_ENDS_EARLY, GuardSign.GUARD if is_related else GuardSign.NONE
        left = _has_left(history, image, step, loop)
        is_within = access is not None and _in_frame(history, step, access) in loop
        evidence = GuardSign.GUARD if is_related else GuardSign.AROUND_IT if is_within else GuardSign.NONE
        return Pattern.AFTER_EXTRA_ROUNDS if left else Pattern.LOOP_RUNS_ON, evidence
    if is_related and orders:
        return Pattern.BOUNDS_CHECK, GuardSign.GUARD
    return Pattern.OTHER, GuardSign.SAME_VALUE if is_related else GuardSign.NONE


def _is_tag(history: ExecutionHistory, tested: ValueSlice, address: ValueSlice) -> bool:
    """Whether the address comes from another member of the structure that holds the value tested."""
    return not (tested.advances or address.advances) and any(
        0 < abs(member.bytes[0] - tag.bytes[0]) < _STRUCTURE_BYTES
        and address_slice(history, member.step).roots.keys() == address_slice(history, tag.step).roots.keys()
        for member in _members(history, address)
        for tag in _members(history, tested)
    )


def _members(history: ExecutionHistory, computed: ValueSlice) -> Iterator[LoadedBytes]:
    """Its nearest loads through a pointer, as opposed to those of locals and globals."""
    for datum in computed.data[:_NEAREST_DATA]:
        if isinstance(datum, LoadedBytes) and datum.bytes:
            roots = address_slice(history, datum.step).roots
            if roots and STACK not in roots:
                yield datum


def _checks_element(
    history: ExecutionHistory, tested: ValueSlice, address: ValueSlice, loop: set[int]
) -> bool:
    """Whether it tests an index that was fetched, as in `if (indices[i] >= n) return`, and no counter."""

    def in_loop(datum: Datum) -> bool:
        return datum.step >= 0 and history.steps[datum.step].address in loop

    is_invariant = not any(map(in_loop, set(tested.data) & set(address.data)))
    fetched = (tested.roots[root] for root in tested.roots.keys() & address.roots.keys())
    slices = (
        address_slice(history, datum.step)
        for datum in fetched
        if isinstance(datum, LoadedBytes) and (is_invariant or in_loop(datum))
    )
    return not tested.advances and any(each.roots.keys() - {STACK} or each.advances for each in slices)


def _compares_order(history: ExecutionHistory, step: int, tested: ValueSlice) -> bool:
    """Whether it is a `<` or its kin, and no test of equality or of bits."""
    instruction = history.steps[step].instruction
    assert instruction is not None
    nearest = [(datum.step, history.expression(datum)) for datum in tested.data[:_NEAREST_DATA]]
    return any(
        not _ORDERINGS.isdisjoint(_operations(history, number, expression))
        for number, expression in ((step, instruction.condition), *nearest)
    )


def _operations(history: ExecutionHistory, step: int, expression: Expr | None) -> set[str]:
    names: set[str] = set()

    def record(operation: Operation, *_: int) -> int:
        names.add(operation.name)
        return 0

    pending, seen = [expression], set()
    while pending:
        if isinstance(part := pending.pop(), Apply | Dispatch) and part not in seen:
            seen.add(part)
            pending += part.operands
            if isinstance(part, Apply):
                record(part.operation)
                continue
            for selector in map(history.expression, history.inputs(step, part.selector)):
                if isinstance(selector, int):
                    part.expand(record, selector, *[0] * len(part.operands))
    return names


def _has_left(history: ExecutionHistory, image: Image, step: int, loop: set[int]) -> bool:
    """The compiler may finish one loop of the source in a second one, which has the same lines."""
    here = _in_frame(history, step, len(history.steps) - 1)
    if here is None or here in loop:
        return here is None
    place = image.place(here)
    return not place.line or all((p.file, p.line) != (place.file, place.line) for p in map(image.place, loop))


def _in_frame(history: ExecutionHistory, step: int, later: int) -> int | None:
    """Where the function that ran `step` is at a later step. None once it has returned."""
    depth, here = len(history.steps[step].callers), None
    for executed in history.steps[step : later + 1]:
        if len(executed.callers) < depth:
            return None
        here = executed.address if len(executed.callers) == depth else here
    return here
