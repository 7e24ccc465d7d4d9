"""Runs straight x86-64 code on what is known after an armed edge is mispredicted."""

from collections.abc import Iterable
from typing import Final

from specsym.arch.dependence import addresses, slots_deciding
from specsym.arch.interpret import evaluate
from specsym.arch.ir import Expr, Flow, Instruction
from specsym.arch.x86.guards import POISON
from specsym.arch.x86.registers import SP, RegisterFile

FLAGS: Final = frozenset(RegisterFile(64).thunk)
_LARGEST_FRAME: Final = 1 << 32


def changes_flags(instruction: Instruction) -> bool:
    """A division leaves them undefined. The lifter keeps them, as only some processors do."""
    is_division = not {"div", "idiv"}.isdisjoint(instruction.text.split())
    return is_division or any(slot in FLAGS for slot, _ in instruction.writes)


class Poisoned:
    def __init__(self) -> None:
        self.known = {SP: POISON}
        """By slot. The stack pointer may really be a frame's size away, which changes no answer."""

    @property
    def lasts(self) -> bool:
        """Negative is not enough: the next block takes it to be the poison itself."""
        return abs(self.known.get(SP, 0) - POISON) < _LARGEST_FRAME

    def with_poison(self, slots: Iterable[int]) -> "Poisoned":
        """A copy, after masks on these registers."""
        other = Poisoned()
        other.known = self.known | {slot: POISON for slot in slots if slot != SP}
        return other

    def value(self, expression: Expr) -> int | None:
        slots = slots_deciding(expression)
        if slots is None or not slots <= self.known.keys():
            return None
        return evaluate(expression, [self.known.get(slot, 0) for slot in range(max(slots, default=0) + 1)])

    def faults(self, instruction: Instruction) -> bool:
        """Whether all its addresses are invalid. A valid one starts with at least eight equal bits."""
        values = map(self.value, addresses(instruction))
        return instruction.flow is Flow.NEXT and all(
            v is not None and v >> 56 not in (0, 0xFF) for v in values
        )

    def run(self, instruction: Instruction) -> None:
        results: list[tuple[int, int | None]] = [(slot, None) for slot in FLAGS if changes_flags(instruction)]
        results += [(slot, self.value(value)) for slot, value in instruction.writes]
        if instruction.flow is not Flow.NEXT:
            results += [(slot, None) for slot in self.known if slot != SP]
        for slot, result in results:
            if result is None:
                self.known.pop(slot, None)
            else:
                self.known[slot] = result
