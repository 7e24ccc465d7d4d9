"""How the screen runs code: each value and each access stands for all that it may be."""

from collections.abc import Sequence
from functools import reduce

from specsym.arch.ir import Arithmetic, Pieces
from specsym.checker.screen.host import ScreenHost
from specsym.machine.blocks import Site
from specsym.machine.bounds.objects import UnknownSize
from specsym.machine.execution.access import Accesses
from specsym.machine.execution.overruns import Overrun, ScreenOverruns
from specsym.machine.execution.semantics import Semantics
from specsym.machine.execution.stepper import Stepper
from specsym.machine.memory import approximate
from specsym.machine.memory.contents import Reach
from specsym.machine.speculation.stl_screen import ScreenBypass
from specsym.machine.stages.interface import FunctionUnderTest, Stage
from specsym.machine.state import State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.arithmetic import ScreenValues
from specsym.machine.values.terms import Value
from specsym.model.settings import Variant


def screen_stepper(
    function: FunctionUnderTest, stage: Stage, values: type[ScreenValues] = ScreenValues
) -> Stepper:
    accesses = function.accesses or (ScreenBypass if Variant.STL in function.model.variants else Accesses)
    return Stepper(function, accesses(function, ScreenSemantics(function, values), stage), ScreenHost)


class ScreenSemantics(Semantics):
    lists_stores = False

    def __init__(self, function: FunctionUnderTest, values: type[ScreenValues]) -> None:
        self.values = values(function.initial.domain)
        self.overruns = ScreenOverruns(function.bounds, self.values)

    def read(self, state: State, address: Value, where: AbstractValue, reach: Reach, site: Site) -> Value:
        return approximate.read(state.memory, self.values, address, where, reach, site.size, site.address)

    def write(
        self, state: State, address: Value, where: AbstractValue, reach: Reach, size: int, value: Value
    ) -> None:
        approximate.write(state.memory, self.values, address, where, reach, size, value)

    def reads_only_within(self, excused: Value) -> bool:
        # What may be out of bounds is secret, whatever else it may be.
        return excused != 1

    def excused_bytes(self, stage: Stage, state: State, overrun: Overrun, excused: Value) -> list[Value]:
        return [excused] * overrun.stray.size

    def large_enough(self, doubt: UnknownSize) -> Value:
        return self.values.domain.anything(1)

    def revealing_states(
        self, stage: Stage, state: State, arithmetic: Arithmetic, operands: Sequence[Pieces[Value]]
    ) -> list[State]:
        return [state]

    def unknown_flags(self, state: State, bits: int, operands: Sequence[Value]) -> Value:
        domain = self.values.domain
        causes = [state.facts.abstract(operand, domain.word_bits) for operand in operands]
        return reduce(domain.depending_on, causes, domain.anything(bits))
