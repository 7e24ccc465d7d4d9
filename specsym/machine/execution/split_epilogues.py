"""ARM's `addhs sp, #8; mov r0, #0; pophs {pc}`, which is lifted with two branches on one condition.

Either may be mispredicted alone, but no processor runs only half of such an epilogue.
"""

from specsym.arch.ir import Flow, Instruction
from specsym.binary.image import Image
from specsym.machine.state import State


class SplitEpilogues:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._is_met = False

    def note(self, last: Instruction) -> None:
        """Of each block, before it first runs."""
        if last.flow is Flow.BRANCH and not self._is_met:
            image = self._image
            self._is_met = image.arch.guards_half_an_epilogue(image.code(last.address), last.address)

    def is_half_run(self, state: State, top: int) -> bool:
        """Whether that explains why the checked function returns with another stack pointer."""
        arch = self._image.arch
        pointer = state.facts.abstract(state.registers[arch.convention.stack_pointer], arch.bits)
        return self._is_met and pointer.anchors == {top - 1} and not pointer.low == pointer.high == top
