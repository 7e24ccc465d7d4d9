"""ARM's `addhs sp, #8; mov r0, #0; pophs {pc}`, which is lifted with two branches on one condition.

Either may be mispredicted alone, but no processor runs only half of such an epilogue.
"""

from specsym.arch.dependence import slots_deciding
from specsym.arch.interpret import evaluate
from specsym.arch.ir import Flow, Instruction
from specsym.arch.operations import signed
from specsym.binary.image import Image
from specsym.binary.pointers.code import LoadedFunctions
from specsym.machine.state import State


class SplitEpilogues:
    def __init__(self, image: Image) -> None:
        self._image, self._slot = image, image.arch.convention.stack_pointer
        self._moves: set[tuple[range, int]] = set()
        """Each function that has one, with the bytes by which its first half moves the stack pointer."""

    def note(self, last: Instruction) -> None:
        """Of each block, before it first runs."""
        image, arch = self._image, self._image.arch
        if last.flow is Flow.BRANCH and arch.guards_half_an_epilogue(image.code(last.address), last.address):
            half = image.instruction(last.address + last.size)
            moved = dict(half.writes).get(self._slot) if half else None
            if moved is not None and slots_deciding(moved) == {self._slot}:
                distance = signed(evaluate(moved, [0] * len(arch.registers)), arch.bits)
                self._moves.add((LoadedFunctions.of(image).function_at(last.address), abs(distance)))

    def is_half_run(self, state: State, returning: int, top: int) -> bool:
        """Whether that explains the stack pointer with which the checked function returns there."""
        pointer = state.registers.constant(self._slot) if self._moves and state.source else None
        return pointer is not None and any(
            returning in function and abs(pointer - top) == distance for function, distance in self._moves
        )
