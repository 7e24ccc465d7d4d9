"""Screens one function, and then guides the solver through it."""

import sys
from collections import defaultdict, deque
from collections.abc import Mapping, Set
from typing import Final

from specsym.machine.stage import Subject
from specsym.machine.state import Misprediction, Place, State
from specsym.machine.stepper import Stepper
from specsym.machine.suspects import Concern, Outlook, Suspect, Transmitted
from specsym.machine.values import Values
from specsym.screen import windows
from specsym.screen.fixpoint import Fixpoint, OutOfEffort
from specsym.screen.merge import Union
from specsym.screen.screening import Screening

_PATIENCE: Final = (3, 70, 600)
"""Widening early is quick, and most often enough. Where it leaves suspects, later passes unroll more."""
_RETRY_EFFORT: Final = 100_000
_LARGEST_BATCH: Final = 512
_SPLITTING_EFFORT: Final = 25_000
"""Instructions. What is still suspect after them is left to the solver."""


class Screen:
    """A `Guide`, once it has run."""

    def __init__(self, subject: Subject, *, suspects_reads: bool = False) -> None:
        self._suspects_reads = suspects_reads
        self._subject = subject
        self._splitting = 0
        self._values = Values(subject.initial.domain, exact=False)
        self.result = self._blank()
        self._stepper = Stepper(subject, self._values, self.result)

    def run(self) -> Screening:
        clock, effort = self._subject.clock, sys.maxsize
        for patience in _PATIENCE:
            before = clock.instructions
            try:
                screening, widened = self._from_entry(patience, effort)
            except OutOfEffort:
                break
            same = screening.suspects.keys() == self.result.suspects.keys()
            if effort == sys.maxsize or len(screening.suspects) <= len(self.result.suspects):
                self.result = screening
            if not widened or same or not self.result.suspects:
                break
            effort = _RETRY_EFFORT + 3 * (clock.instructions - before)
        by_source = self.result.by_source
        for source, suspects in [(source, set(suspects)) for source, suspects in by_source.items()]:
            for covered in self._stepper.accesses.stands_for(source):
                by_source[covered] |= suspects
        return self.result

    @property
    def suspects(self) -> Set[Suspect]:
        return self.result.suspects.keys()

    @property
    def by_source(self) -> Mapping[Misprediction, Set[Suspect]]:
        return self.result.by_source

    def within_window(self, state: State, ignored: Set[Suspect]) -> Outlook:
        return windows.outlook(self._stepper, self._blank, _abstract(state), ignored, sys.maxsize)[1]

    def transmitted(self, state: State) -> Transmitted | None:
        found = windows.outlook(self._stepper, self._blank, _abstract(state), frozenset(), sys.maxsize)[0]
        if any(suspect.concern is Concern.STOP for suspect in found.suspects):
            return None
        return {s.address: found.transmitted[s.address] for s in found.suspects if s.concern is Concern.LEAK}

    def ahead(self, state: State) -> Set[Suspect] | None:
        try:
            return self._explore(_abstract(state), _PATIENCE[0], _RETRY_EFFORT)[0].suspects.keys()
        except OutOfEffort:
            return None

    def _blank(self) -> Screening:
        return Screening(self._subject.model, self._values.domain, suspects_reads=self._suspects_reads)

    def _from_entry(self, patience: int, effort: int) -> tuple[Screening, bool]:
        while True:
            start = self._subject.entry.state(self._values, self._subject.initial)
            result = self._explore(start, patience, effort)
            if not self._subject.bounds.revised():
                return result

    def _explore(self, start: State, patience: int, effort: int) -> tuple[Screening, bool]:
        """Also says whether an architectural loop was widened."""
        screening, last = self._blank(), self._subject.clock.instructions + effort
        batches: defaultdict[tuple[Misprediction | None, Place], list[State]] = defaultdict(list)

        def defer(window: State) -> None:
            batch = batches[window.source, window.place]
            batch.append(window)
            if len(batch) == _LARGEST_BATCH:
                self._run_windows(screening, batches.pop((window.source, window.place)), last)
                self._stepper.report_to(screening)

        self._stepper.report_to(screening)
        fixpoint = Fixpoint(self._stepper, patience, defer, last)
        fixpoint.run(start)
        self._run_batches(screening, list(batches.values()), last)
        return screening, fixpoint.widened

    def _run_batches(self, screening: Screening, batches: list[list[State]], last: int) -> None:
        """A batch that is too costly to clear alone is tried once more, with those that start on its way."""
        waiting, tried = deque(batches), set[Place]()
        while waiting:
            batch = waiting.popleft()
            found = self._outlook(screening, batch, last)
            if found.clear_so_far and batch[0].place not in tried:
                way = found.clear_so_far
                tried |= way
                starts = [
                    self._joined(each) for each in (batch, *waiting) if each is batch or each[0].place in way
                ]
                if windows.cleared_together(self._stepper, together := self._blank(), starts, last):
                    screening.absorb(together)
                    waiting = deque(each for each in waiting if each[0].place not in way)
                    continue
            self._keep_or_split(screening, batch, found, last)

    def _joined(self, batch: list[State]) -> State:
        union = Union(self._values, batch[0])
        for window in batch[1:]:
            union.add(window)
        return union.state

    def _run_windows(self, screening: Screening, batch: list[State], last: int) -> None:
        self._keep_or_split(screening, batch, self._outlook(screening, batch, last), last)

    def _outlook(self, screening: Screening, batch: list[State], last: int) -> Screening:
        known, start = _known(screening, batch), self._joined(batch)
        before = self._subject.clock.instructions
        found = windows.outlook(self._stepper, self._blank, start, known, last)[0]
        self._splitting += 0 if found.suspects.keys() <= known else self._subject.clock.instructions - before
        return found

    def _keep_or_split(self, screening: Screening, batch: list[State], found: Screening, last: int) -> None:
        """A loop opens the same window on every round, so they are run as one.

        Only if that shows something new are they split, to see whether it is the join's doing.
        """
        clean = found.suspects.keys() <= _known(screening, batch)
        if len(batch) == 1 or clean or self._splitting > _SPLITTING_EFFORT:
            screening.absorb(found)
        else:
            self._run_windows(screening, batch[len(batch) // 2 :], last)
            self._run_windows(screening, batch[: len(batch) // 2], last)


def _known(screening: Screening, batch: list[State]) -> Set[Suspect]:
    assert batch[0].source is not None
    return screening.by_source.get(batch[0].source, frozenset())


def _abstract(state: State) -> State:
    """A copy of one of the solver's states, less what only the solver uses."""
    state = state.copy()
    state.written, state.trail = (), None
    return state
