"""Runs every path from a state at once, joining them where they meet."""

import heapq
import sys
from collections.abc import Callable

from specsym.checker.screen.merge import Merge, Union
from specsym.machine.execution.stepper import Stepper
from specsym.machine.state import Place, State
from specsym.machine.values.terms import Term
from specsym.model.stops import Cause, Stop


class OutOfEffort(Exception):
    pass


class Fixpoint:
    """A place behind an undecided branch is visited exactly `patience` times, and then widened.

    `on_window` takes each window that opens. Past `last_instruction` on the clock, it gives up.
    """

    def __init__(
        self, stepper: Stepper, patience: int, on_window: Callable[[State], None], last_instruction: int
    ) -> None:
        self.widened = self.joined = False
        self.stepper = stepper
        self._patience = patience
        self._on_window = on_window
        self._last_instruction = last_instruction
        self._waiting: dict[Place, Union] = {}
        self._order: list[Place] = []
        self._visits: dict[Place, int] = {}
        self._limits: dict[Place, tuple[int, ...]] = {}
        self._seen: dict[Place, tuple[State, set[Term]]] = {}

    def step(self, state: State) -> list[State]:
        return self.stepper.advance(state)

    def place(self, state: State) -> Place:
        """States at one place are joined, and the least place runs first."""
        return state.located()

    def run(self, start: State) -> None:
        try:
            self._run(start)
        finally:
            self.stepper.tick()

    def _run(self, start: State) -> None:
        state: State | None = start
        clock, source = self.stepper.function.clock, start.source
        last = min(self._last_instruction - clock.instructions + self.stepper.ticked, sys.maxsize)
        while state is not None:
            if self.stepper.instructions > last:
                raise OutOfEffort
            successors = self.step(state)
            if len(successors) == 1:
                state = successors[0]
                if state.source is source and self._goes_on(state):
                    continue
            forked = sum([successor.source is source for successor in successors]) > 1
            for successor in successors:
                if successor.source is source:
                    self._wait(successor, forked)
            for successor in successors:
                if successor.source is not source:
                    self._on_window(successor)
            state = self._next()

    def _goes_on(self, state: State) -> bool:
        """Whether it would run next anyway, as it is."""
        if not self._order:
            return True
        place = self.place(state)
        return place < self._order[0] and place not in self._limits

    def _wait(self, state: State, forked: bool) -> None:
        place = self.place(state)
        if forked:
            self._limits[place] = (
                self._compared(state) if self._visits.get(place, 0) >= self._patience else ()
            )
        if place in self._waiting:
            self._waiting[place].add(state)
            self.joined = True
        else:
            self._waiting[place] = Union(self.stepper.values, state)
            heapq.heappush(self._order, place)

    def _compared(self, state: State) -> tuple[int, ...]:
        """A loop's counter most likely stops at what the branch compares it with."""
        bits = self.stepper.values.domain.word_bits
        abstracts = [state.facts.abstract(value, bits) for value in self.stepper.last_tested]
        return tuple(
            max(abstract.high - less, 0) for abstract in abstracts if not abstract.fixed for less in (0, 1)
        )

    def _next(self) -> State | None:
        self.stepper.tick()  # A join can take far longer than the instructions before it.
        while self._order:
            place = heapq.heappop(self._order)
            if (state := self._admitted(place, self._waiting.pop(place).state)) is not None:
                return state
        return None

    def _admitted(self, place: Place, state: State) -> State | None:
        """The state to run, unless one that has run covers it."""
        if place not in self._limits:
            return state
        self._visits[place] = self._visits.get(place, 0) + 1
        return state if self._visits[place] <= self._patience else self._widen(place, state)

    def _widening_limits(self, place: Place, seen: State, state: State) -> tuple[int, ...]:
        # Limits that move with the loop would never let it settle.
        return self._limits[place] if self._visits[place] < self._patience + 4 else ()

    def _widen(self, place: Place, state: State) -> State | None:
        own: set[Term] = set()
        if place in self._seen:
            seen, own = self._seen[place]
            limits = self._widening_limits(place, seen, state)
            merge = Merge(self.stepper.values, seen, state, own=own, limits=limits)
            if not merge.grew:
                return None
            self.widened, state = True, merge.result
        if self._visits[place] > self._patience + self.stepper.function.limits.widenings:
            self.stepper.stage.stopped(state, Stop(Cause.LOOP_BOUND, "a loop does not settle", state.pc))
            return None
        self._seen[place] = (state.copy(), own)
        return state
