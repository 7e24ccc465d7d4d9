"""Numbers that inputs decide only through branches, such as how many items a loop has kept.

To one run they are constants. Two runs that hold different ones at the same point show that they vary.
"""

from typing import Final

from specsym.checker.directed.inputs import Dependent
from specsym.machine.blocks import CompiledBlock
from specsym.machine.execution.stepper import Stepper
from specsym.machine.state import State
from specsym.machine.values import inputs
from specsym.machine.values.terms import Term

_COUNTED: Final = inputs.field(inputs.REGISTERS, None, 0)

type _Point = tuple[int, int, int]
"""An instruction, how often its block has run, and a register."""


class VaryingCounts:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._arch = arch = stepper.function.initial.image.arch
        self._slots = [
            slot
            for slot, each in enumerate(arch.registers)
            if each.bits == arch.bits and each.initial is None
        ]
        self._first: dict[_Point, int] = {}
        self._varying: set[_Point] = set()

    def run_block(self, state: State, block: CompiledBlock, round_number: int) -> Term | None:
        """With a term for each number that is known to vary. Returns its branch's condition, if any did."""
        stepper, terms = self._stepper, dict[int, Dependent]()
        anything = stepper.values.domain.anything(self._arch.bits, inputs=_COUNTED)
        stepper.accesses.attach(state)
        for instruction in block.instructions:
            for slot in self._slots:
                if type(number := state.registers[slot]) is int:
                    point = instruction.address, round_number, slot
                    if self._first.setdefault(point, number) != number:
                        self._varying.add(point)
                    if point in self._varying:
                        state.registers[slot] = terms.setdefault(number, Dependent(anything, number))
            program = stepper.code.compiled(instruction)
            program.run(state.registers)
        condition = program.condition()
        return condition if terms and isinstance(condition, Term) else None
