"""A stage that follows every architectural path, and takes no interest in any."""

from collections.abc import Sequence

from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.stages.interface import Stray
from specsym.machine.state import Misprediction, State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Value
from specsym.model.stops import Stop


class ArchitecturalStage:
    traces_constants = False
    follows_blocks = follows_stray_reads = False

    def entered(self, state: State, block: CompiledBlock | None) -> None:
        pass

    def accessed(self, state: State, site: Site, address: Value, where: AbstractValue) -> None:
        pass

    def revealed(self, state: State, site: Site, value: Value) -> None:
        pass

    def constrain(self, state: State, condition: Value, outcome: int) -> bool:
        return True

    def example(self, state: State, value: Value) -> int | None:
        return None

    def opens(self, state: State, misprediction: Misprediction) -> bool:
        return False

    def predicted(
        self, state: State, choice: Misprediction, wrong: Value, tested: Sequence[Value], missed: Value = 0
    ) -> None:
        pass

    def excused(self, state: State, stray: Stray) -> Value:
        return 0

    def read_outside(self, state: State, site: Site, inside: Value) -> None:
        pass

    def looked(self, state: State, point: str) -> None:
        pass

    def assumed(self, state: State, message: str) -> None:
        pass

    def noted(self, state: State, message: str) -> None:
        pass

    def took_secret(self, state: State) -> None:
        pass

    def stopped(self, state: State, stop: Stop) -> None:
        pass

    def crashed(self, state: State, stop: Stop) -> None:
        pass

    def matters(self, state: State) -> bool:
        return True

    def finished(self, state: State) -> None:
        pass
