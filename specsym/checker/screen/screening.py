"""What one pass of the screen found."""

from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass, replace

from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.stages.architectural import ArchitecturalStage
from specsym.machine.stages.interface import FunctionUnderTest, Stray
from specsym.machine.stages.suspects import Outlook, Suspect, leak_at, read_at, stop_at
from specsym.machine.stages.tally import Tally
from specsym.machine.state import Misprediction, Place, State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Value
from specsym.model.findings import Channel
from specsym.model.settings import Variant
from specsym.model.stops import Stop

type Opening = tuple[Misprediction | None, Place]
"""A misprediction, and the place at which its windows start."""


@dataclass(frozen=True)
class ScreenedSuspect:
    """A secret may reach an address or a branch."""

    source: Misprediction | None
    read: int
    transmit: int
    channel: Channel
    returns: tuple[int, ...] = ()
    """Of the open calls, innermost first."""


class Screening(ArchitecturalStage):
    """The screen as a `Stage`: it takes every path that it cannot rule out, and records suspects."""

    def __init__(self, function: FunctionUnderTest, *, suspects_reads: bool) -> None:
        self.follows_stray_reads = suspects_reads
        self._observer = function.observer
        self._sequential = Variant.SEQ in function.model.variants
        self._domain = function.initial.domain
        self._unread = function.unread
        self.suspects: dict[Suspect, ScreenedSuspect | Stop] = {}
        self.by_source: defaultdict[Misprediction, set[Suspect]] = defaultdict(set)
        self.joined: set[Misprediction] = set()
        """Those with a window that single paths could not settle."""
        self.transmitted: dict[int, tuple[AbstractValue, int]] = {}
        self.met: set[Suspect] = set()
        """The suspects met since someone last emptied this."""
        self.too_costly: Set[Place] = frozenset()
        """If only the cost of an exact pass may leave a window suspect: the places that lead to suspects."""
        self.outlooks: dict[Opening, Outlook] = {}
        """Those that the solver could not improve on, whichever window it opens there."""
        self.tally = Tally()
        self.on_suspect: Callable[[], None] | None = None
        """Called at the first that needs no misprediction."""

    def absorb(self, window: "Screening") -> None:
        self.suspects = window.suspects | self.suspects if window.suspects else self.suspects
        for source, suspects in window.by_source.items():
            self.by_source[source] |= suspects
        self.tally.absorb(window.tally)

    def adopt(self, source: Misprediction, suspects: Set[Suspect], met_in: "Screening") -> None:
        """They lie in a window of that source, but may have been met first in another."""
        for suspect in suspects:
            detail = met_in.suspects[suspect]
            self.suspects.setdefault(
                suspect, detail if isinstance(detail, Stop) else replace(detail, source=source)
            )
            self.by_source[source].add(suspect)

    def keep_only(self, suspects: Set[Suspect]) -> None:
        self.suspects = {suspect: detail for suspect, detail in self.suspects.items() if suspect in suspects}
        for behind in self.by_source.values():
            behind.intersection_update(suspects)

    def _suspect(self, state: State, suspect: Suspect, detail: ScreenedSuspect | Stop) -> None:
        self.suspects.setdefault(suspect, detail)
        self.met.add(suspect)
        if state.source is not None:
            self.by_source[state.source].add(suspect)

    def _candidate(self, state: State, site: Site, abstract: AbstractValue) -> None:
        if state.source is not None or self._sequential:
            suspect = leak_at(state, site)
            self._suspect(state, suspect, self.suspects.get(suspect) or self._new(state, site, abstract))
            where, span = self.transmitted.get(site.address, (abstract, site.span))
            both = (
                (self._domain.join(where, abstract), max(span, site.span))
                if span and site.span
                else (abstract, 0)
            )
            self.transmitted[site.address] = both

    def _new(self, state: State, site: Site, abstract: AbstractValue) -> ScreenedSuspect:
        if state.source is None and self.on_suspect:
            self.on_suspect()
            self.on_suspect = None
        returns = tuple(frame.return_address for frame in reversed(state.frames))
        return ScreenedSuspect(state.source, abstract.read, site.address, site.channel, returns)

    def entered(self, state: State, block: CompiledBlock | None) -> None:
        self.tally.entered(state, block)
        self._unread.entered(state, block)

    def accessed(self, state: State, site: Site, address: Value, where: AbstractValue) -> None:
        if site.span and self._observer.may_differ(state, where, site.span):
            self._candidate(state, site, where)

    def revealed(self, state: State, site: Site, value: Value) -> None:
        self._candidate(state, site, state.facts.abstract(value, 0))

    def opens(self, state: State, misprediction: Misprediction) -> bool:
        return True

    def excused(self, state: State, stray: Stray) -> Value:
        return (
            1 if stray.only_if_steered and not stray.where.inputs & state.tested else self._domain.anything(1)
        )

    def read_outside(self, state: State, site: Site, inside: Value) -> None:
        if self.follows_stray_reads:
            self._suspect(
                state, read_at(state, site), ScreenedSuspect(state.source, site.address, 0, site.channel)
            )

    def looked(self, state: State, point: str) -> None:
        self.tally.points.add(point)

    def assumed(self, state: State, message: str) -> None:
        self.tally.assumptions.add((state.entered_from, message))

    def noted(self, state: State, message: str) -> None:
        self.tally.notes.add((state.entered_from, message))

    def took_secret(self, state: State) -> None:
        self.tally.took_secret = True

    def stopped(self, state: State, stop: Stop) -> None:
        self._suspect(state, stop_at(state, stop), stop)

    def crashed(self, state: State, stop: Stop) -> None:
        self.tally.crashes.setdefault(stop.address, stop)

    def finished(self, state: State) -> None:
        self.tally.finished = True
