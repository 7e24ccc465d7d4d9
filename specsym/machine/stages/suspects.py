"""The places that the screen could not clear, by which it guides the solver."""

from collections.abc import Callable, Mapping, Set
from enum import Enum, auto
from typing import NamedTuple, Protocol

from specsym.machine.blocks import Site
from specsym.machine.state import Misprediction, State
from specsym.machine.values.abstract import AbstractValue
from specsym.model.stops import Stop


class Concern(Enum):
    LEAK = auto()
    STOP = auto()
    """Analysis may not get past it."""
    READ = auto()
    """A read out of bounds, which counts only when the user asks for those."""


class Suspect(NamedTuple):
    address: int
    transient: bool
    concern: Concern
    context: int = 0
    """For a leak, its caller, which tells apart two gadgets that share a helper. For a read, its source."""


def leak_at(state: State, site: Site) -> Suspect:
    transient = state.source is not None
    return Suspect(site.address, transient, Concern.LEAK, state.caller if transient else 0)


def stop_at(state: State, stop: Stop) -> Suspect:
    return Suspect(stop.address or state.pc, state.source is not None, Concern.STOP)


def read_at(state: State, site: Site) -> Suspect:
    return Suspect(site.address, True, Concern.READ, state.source.address if state.source else 0)


type Outlook = Callable[[State], Set[Suspect]]
"""The suspects that a state within one window can still reach."""


type Transmitted = Mapping[int, tuple[AbstractValue, int]]
"""For each instruction that may reveal a secret: its addresses and their span, which is 0 for a branch."""


class Guide(Protocol):
    """Every answer over-approximates."""

    @property
    def suspects(self) -> Set[Suspect]: ...

    @property
    def by_source(self) -> Mapping[Misprediction, Set[Suspect]]:
        """The suspects in the windows that each misprediction opens."""

    @property
    def joined(self) -> Set[Misprediction]:
        """Those in whose windows it may not know, path by path, whether a suspect lies ahead."""

    def within_window(self, state: State, ignored: Set[Suspect]) -> Outlook:
        """For a transient state and those that follow from it. It need not be right about `ignored`."""

    def transmitted(self, state: State) -> Transmitted | None:
        """Within a transient state's window. None if part of it could not be followed."""

    def leading_to(self, events: Set[Suspect | Misprediction]) -> Callable[[State], bool]:
        """Whether an architectural state may yet meet one of those suspects, or open one of those windows."""

    def ahead(self, state: State) -> Set[Suspect] | None:
        """The suspects that an architectural state can reach, or None if that is too costly to say."""
