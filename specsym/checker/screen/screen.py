"""Screens one function, and then guides the solver through it."""

import math
import sys
from collections.abc import Callable, Mapping, Set
from functools import partial

from specsym.checker.screen import windows
from specsym.checker.screen.architectural_paths import ArchitecturalPaths, SuspectMet
from specsym.checker.screen.batches import Batches
from specsym.checker.screen.fixpoint import OutOfEffort
from specsym.checker.screen.loop_rounds import LoopRounds
from specsym.checker.screen.screening import Screening
from specsym.checker.screen.semantics import screen_stepper
from specsym.checker.screen.single_paths import SinglePaths
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.suspects import Concern, Outlook, Suspect, Transmitted
from specsym.machine.state import Misprediction, State
from specsym.model.settings import Variant

type _Pass = Callable[..., ArchitecturalPaths]


class Screen:
    """A `Guide`, once it has run."""

    _paths: ArchitecturalPaths

    def __init__(
        self,
        function: FunctionUnderTest,
        *,
        suspects_reads: bool = False,
        seconds_when_suspect: float = math.inf,
        ignored: Set[Suspect] = frozenset(),
        ends_at_suspect: bool = False,
    ) -> None:
        """After a suspect on the architectural paths, their first pass runs out of time in those seconds.

        The suspects in `ignored` need no answer, so it may say too much or too little of them. If it
        `ends_at_suspect`, it only tells whether there is any other.
        """
        self.ignored = ignored
        self._ends_at_suspect = ends_at_suspect
        self._seconds_when_suspect = seconds_when_suspect
        self._is_first_pass = True
        self._suspects_reads = suspects_reads
        self._function = function
        self._limits = function.limits
        self._splitting = 0
        self.result = self._blank()
        self._stepper = screen_stepper(function, self.result)
        self._values = self._stepper.values
        self._single_paths = SinglePaths(function, suspects_reads=suspects_reads)

    def run(self) -> Screening:
        try:
            self._first_passes()
        except SuspectMet:
            self._function.clock.end_after(math.inf)
            # Windows that open from widened counters would leave more to the search.
            if not self.is_clear_round_by_round(extrapolates=not self._function.is_speculative):
                self._is_first_pass = True
                self._widening_passes(distrusts_widening=False)
        by_source = self.result.by_source
        for source, suspects in [(source, set(suspects)) for source, suspects in by_source.items()]:
            for covered in self._stepper.accesses.stands_for(source):
                by_source[covered] |= suspects
        flushing = self.result.tally.flushing
        flushing |= {covered for source in flushing for covered in self._stepper.accesses.stands_for(source)}
        return self.result

    def _first_passes(self) -> None:
        self._widening_passes(distrusts_widening=True)

    def is_clear_round_by_round(self, *, extrapolates: bool) -> bool:
        try:
            kind = partial(LoopRounds, extrapolates=extrapolates)
            self.result, self._paths = self._from_entry(kind, sys.maxsize)
        except SuspectMet as met:
            return met.may_be_extrapolated and self.is_clear_round_by_round(extrapolates=False)
        except OutOfEffort:
            return False
        return True

    def _widening_passes(self, *, distrusts_widening: bool) -> None:
        """Each unrolls more than the last, while that leaves fewer suspects."""
        clock, effort = self._function.clock, sys.maxsize
        for patience in self._limits.unrolled_rounds:
            before, is_first = clock.instructions, effort == sys.maxsize
            kind = partial(
                ArchitecturalPaths, patience=patience, distrusts_widening=distrusts_widening and is_first
            )
            try:
                screening, paths = self._from_entry(kind, effort)
            except OutOfEffort:
                break
            same = not is_first and screening.suspects.keys() == self.result.suspects.keys()
            if is_first or len(screening.suspects) <= len(self.result.suspects):
                self.result, self._paths = screening, paths
            if not paths.widened or same or self.result.suspects.keys() <= self.ignored:
                break
            effort = self._limits.retry_effort + 3 * (clock.instructions - before)

    @property
    def suspects(self) -> Set[Suspect]:
        return self.result.suspects.keys()

    @property
    def by_source(self) -> Mapping[Misprediction, Set[Suspect]]:
        return self.result.by_source

    @property
    def joined(self) -> Set[Misprediction]:
        return self.result.joined

    def within_window(self, state: State, ignored: Set[Suspect]) -> Outlook:
        just_opened = state.depth == 0 and state.source and state.source.variant is not Variant.STL
        known = self.result.outlooks.get((state.source, state.place)) if just_opened else None
        rough = (
            known or windows.outlook(self._stepper, self._blank, _abstract(state), ignored, sys.maxsize)[1]
        )

        def outlook(later: State) -> Set[Suspect]:
            suspects = rough(later)
            if suspects <= ignored or self._single_paths.suspects(later, ignored, lists=False) is None:
                return suspects
            self.result.tally.absorb(self._single_paths.screening.tally)
            return frozenset()

        return outlook

    def transmitted(self, state: State) -> Transmitted | None:
        found = windows.outlook(self._stepper, self._blank, _abstract(state), frozenset(), sys.maxsize)[0]
        if any(suspect.concern is Concern.STOP for suspect in found.suspects):
            return None
        return {s.address: found.transmitted[s.address] for s in found.suspects if s.concern is Concern.LEAK}

    def leading_to(self, events: Set[Suspect | Misprediction]) -> Callable[[State], bool]:
        return self._paths.leading_to(events)

    def ahead(self, state: State) -> Set[Suspect] | None:
        try:
            kind = partial(ArchitecturalPaths, patience=self._limits.unrolled_rounds[0])
            return self._explore(_abstract(state), kind, self._limits.retry_effort)[0].suspects.keys()
        except OutOfEffort:
            return None

    def _blank(self) -> Screening:
        return Screening(self._function, suspects_reads=self._suspects_reads)

    def _batches(self, screening: Screening, last: int) -> Batches:
        batches = Batches(self._stepper, self._single_paths, self._blank, screening, self.ignored, last)
        batches.ends_at_suspect = self._ends_at_suspect
        return batches

    def _from_entry(self, kind: _Pass, effort: int) -> tuple[Screening, ArchitecturalPaths]:
        while True:
            start = self._function.entry.state(self._values, self._function.initial)
            result = self._explore(start, kind, effort)
            if not self._function.bounds.revised(is_clear=result[0].suspects.keys() <= self.ignored):
                return result

    def _explore(self, start: State, kind: _Pass, effort: int) -> tuple[Screening, ArchitecturalPaths]:
        screening, last = self._blank(), self._function.clock.instructions + effort
        clock = self._function.clock
        if self._is_first_pass:
            self._is_first_pass, self.result = False, screening  # what is known if time runs out
            screening.on_suspect = lambda: clock.end_after(self._seconds_when_suspect)
        batches = self._batches(screening, last)
        batches.splitting = self._splitting
        self._stepper.report_to(screening)
        fixpoint = kind(self._stepper, screening, batches.add, last)
        try:
            fixpoint.run(start)
            clock.end_after(math.inf)
            batches.run(exact=not fixpoint.joined and not fixpoint.widened)
        finally:
            self._splitting = batches.splitting
        if any(each.concern is Concern.STOP and not each.transient for each in screening.suspects):
            screening.outlooks.clear()  # the solver may go on from there, and open other windows
        return screening, fixpoint


def _abstract(state: State) -> State:
    """A copy of one of the solver's states, less what only the solver uses."""
    state = state.copy()
    state.written, state.record = (), ()
    return state
