"""What the machine needs from the layers above it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from specsym.arch.ir import Instruction
from specsym.binary.declassified import declassified_branches
from specsym.machine.blocks import Blocks, CompiledBlock, Site
from specsym.machine.bounds.objects import Bounds
from specsym.machine.entry.call import Entry
from specsym.machine.memory.initial import InitialMemory
from specsym.machine.observation.observer import Observer
from specsym.machine.stages.clock import Clock
from specsym.machine.stages.unread import UnreadSecrets
from specsym.machine.state import Misprediction, State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Value
from specsym.model.limits import Limits
from specsym.model.rules.predictors import Predictors
from specsym.model.settings import Declassification, Model, Variant
from specsym.model.stops import Stop


class Stray(NamedTuple):
    """A transient access that no known size covers."""

    address: Value
    where: AbstractValue
    size: int
    offset: Value | None = None
    """From the undeclared pointer that it starts at, or within the section or structure that holds it."""
    only_if_steered: bool = False
    """As after a clamp: it is in bounds unless it varies with an input that a mispredicted branch tested."""
    only_if_empty: bool = False
    """It is of an array's first element, and in bounds unless a mispredicted branch tested for a length."""


class Routines(Protocol):
    """Code that is modelled, not run."""

    def at(self, address: int) -> Callable[[Any], None] | None:
        """The model for a call to this address. It is passed a `MachineHost`."""

    def is_stub(self, address: int) -> bool: ...

    def system_call(self, host: Any, instruction: Instruction) -> None:
        """Model an instruction that enters the kernel."""


@dataclass(frozen=True)
class FunctionUnderTest:
    """One function under one model: all that the screen and the solver share."""

    blocks: Blocks
    model: Model
    initial: InitialMemory
    entry: Entry
    bounds: Bounds
    observer: Observer
    routines: Routines
    predictors: Predictors
    accesses: Callable[..., Any] | None
    """Makes a special kind of `Accesses`, in place of the model's own."""
    points: dict[int, tuple[str, ...]]
    """The observation points at each address."""
    clock: Clock
    loop_bound: int
    limits: Limits

    @cached_property
    def declassified(self) -> dict[int, Declassification]:
        return declassified_branches(self.initial.image, self.model)

    @property
    def is_speculative(self) -> bool:
        return any(variant is not Variant.SEQ for variant in self.model.variants)

    @cached_property
    def unread(self) -> UnreadSecrets:
        return UnreadSecrets(self.entry, self.initial, self.model.secrets.symbols)


class Stage(Protocol):
    """The screen or the solver. Only the checked function is reported on, not the set-up calls."""

    traces_constants: bool
    """Whether `accessed` wants constant addresses too."""
    follows_stray_reads: bool
    """Whether it needs every call of `read_outside`."""
    follows_blocks: bool
    """Whether `entered` wants every block, and not only those that flush or may read a secret argument."""

    def entered(self, state: State, block: CompiledBlock | None) -> None:
        """A block, or else a routine, is about to run."""

    def accessed(self, state: State, site: Site, address: Value, where: AbstractValue) -> None: ...

    def revealed(self, state: State, site: Site, value: Value) -> None:
        """Control flow depends on a value that may be secret."""

    def constrain(self, state: State, condition: Value, outcome: int) -> bool:
        """Keep the runs with that outcome. False if there are none."""

    def example(self, state: State, value: Value) -> int | None:
        """A value that it takes on this path, if one is at hand."""

    def opens(self, state: State, misprediction: Misprediction) -> bool:
        """Whether that window is worth running."""

    def predicted(
        self, state: State, choice: Misprediction, wrong: Value, tested: Sequence[Value], missed: Value = 0
    ) -> None:
        """The state follows a prediction, which is a misprediction where `wrong` holds.

        For a load, `missed` is how many of the latest stores it does not see.
        """

    def excused(self, state: State, stray: Stray) -> Value:
        """The condition that a transient access is in bounds all the same, as the program itself makes it."""

    def read_outside(self, state: State, site: Site, inside: Value) -> None:
        """A transient read leaves its object, where `inside` does not hold."""

    def looked(self, state: State, point: str) -> None:
        """An architectural path is at an observation point."""

    def assumed(self, state: State, message: str) -> None: ...

    def noted(self, state: State, message: str) -> None:
        """For the report, at the latest call or jump."""

    def took_secret(self, state: State) -> None:
        """The program marks a secret, or a summary supplies one."""

    def stopped(self, state: State, stop: Stop) -> None: ...

    def crashed(self, state: State, stop: Stop) -> None:
        """An architectural path follows a null pointer, which ends the program."""

    def matters(self, state: State) -> bool:
        """Whether anything may be missed if the paths from this state are not followed."""

    def finished(self, state: State) -> None:
        """An architectural path has returned, or the program has exited."""
