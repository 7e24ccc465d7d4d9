"""Checks that hardening hid no code from recovery. What is hidden would not be analysed again."""

from dataclasses import dataclass

from specsym.arch.flow_base import ADDED, ControlKind
from specsym.binary.cfg.program import Exit, Program


@dataclass(frozen=True)
class LostCoverage:
    """In the original file's own addresses. False if nothing was lost."""

    instructions: tuple[int, ...]
    jump_tables: tuple[int, ...]
    """Jumps that have lost targets."""
    unresolved_jumps: tuple[int, ...]
    """Those that are new."""

    def __bool__(self) -> bool:
        return bool(self.instructions or self.jump_tables or self.unresolved_jumps)


def _original(program: Program, address: int) -> int:
    address -= program.bias
    return program.mark.original(address) if program.mark else address


def _instructions(program: Program) -> set[tuple[int, int]]:
    """(function, instruction), since code that is cut off from its function may still be found in a gap.

    Without direct jumps, fences and masks, which hardening adds in the name of the instruction that follows.
    """
    return {
        (function.address - program.bias, _original(program, instruction.address))
        for function in program.functions.values()
        for block in function.blocks
        for instruction in program.blocks[block].instructions
        if instruction.kind not in (*ADDED, ControlKind.PADDING)
    }


def _lost_instructions(before: Program, after: Program) -> set[int]:
    """A function that only jumps lead to may now count as part of those that jump to it."""
    old, new = _instructions(before), _instructions(after)
    were, are = ({function for function, _ in pairs} for pairs in (old, new))
    adopted = {address for function, address in new if function in were}
    lost = {(at, address) for at, address in old - new if at in are or address not in adopted}
    parts = {function: _split_off(after, function, were) for function, _ in lost if function in are}
    return {address for at, address in lost if not any((part, address) in new for part in parts.get(at, ()))}


def _split_off(after: Program, function: int, were: set[int]) -> set[int]:
    """If two functions share a tail and only one is copied, the other's jump looks like a tail call."""
    pending = [function]
    for each in pending:
        blocks = (after.blocks[block] for block in after.functions[each + after.bias].blocks)
        ends = {
            block.callee for block in blocks if block.exit is Exit.JUMP and block.callee in after.functions
        }
        pending += {at - after.bias for at in ends if at} - were - set(pending)
    return set(pending[1:])


def _tables(program: Program) -> dict[int, set[int]]:
    return {
        _original(program, jump): {_original(program, target) for target in table.targets}
        for jump, table in program.jump_tables.items()
    }


def _unresolved(program: Program) -> set[int]:
    return {_original(program, jump) for jump in program.unresolved_jumps}


def lost_coverage(before: Program, after: Program) -> LostCoverage:
    """What recovery saw in a file, and no longer sees in its hardened copy."""
    kept = _tables(after)
    return LostCoverage(
        tuple(sorted(_lost_instructions(before, after))),
        tuple(sorted(jump for jump, targets in _tables(before).items() if targets - kept.get(jump, set()))),
        tuple(sorted(_unresolved(after) - _unresolved(before))),
    )
