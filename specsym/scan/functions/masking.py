"""Finds where a comparison's mask of all ones or none is applied, however far from the comparison.

That is `array_index_nospec` too, in the forms that `clamps` cannot prove: on a byte, or across a call or a
join. It removes no gadget, and only makes one doubtful.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Final

from specsym.arch.dependence import slots_read
from specsym.arch.ir import Apply, Dispatch, Expr, Flow, Instruction
from specsym.scan.clamps import may_clamp

_MOST_BLOCKS: Final = 16
_LOCAL_FLOWS: Final = (Flow.NEXT, Flow.JUMP, Flow.BRANCH)


def makes_mask(instruction: Instruction) -> bool:
    """As `sbb rax, rax` does."""
    value = _unwidened(instruction.writes[0][1]) if instruction.writes else 0
    is_negation = isinstance(value, Apply) and value.operation.name == "sub" and value.operands[0] == 0
    return is_negation and isinstance(value, Apply) and isinstance(_unwidened(value.operands[1]), Dispatch)


def _unwidened(value: Expr) -> Expr:
    return (
        _unwidened(value.operands[0])
        if isinstance(value, Apply) and value.operation.name == "zext"
        else value
    )


def uses_of_mask(
    maker: Instruction,
    block: int,
    lift: Callable[[int], Sequence[Instruction]],
    successors: Mapping[int, Sequence[int]],
    clobbered: Set[int],
) -> Iterator[Instruction]:
    """The instructions that `and` a register with it, before its own is written again."""
    slot, seen = maker.writes[0][0], {block}
    pending = [(block, [each for each in lift(block) if each.address > maker.address])]
    while pending and len(seen) <= _MOST_BLOCKS:
        address, instructions = pending.pop()
        for each in instructions:
            if may_clamp(each) and slot in slots_read(each):
                yield each
            if slot in dict(each.writes) or (each.flow not in _LOCAL_FLOWS and slot in clobbered):
                break
        else:
            pending += ((at, list(lift(at))) for at in successors[address] if at not in seen)
            seen.update(successors[address])
