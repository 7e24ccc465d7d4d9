"""Looks for one given leak, along the shortest ways to it. It can prove a leak, and never its absence."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, cycle
from typing import Final

from specsym.checker.smt.assignment import Assignment
from specsym.checker.symbolic.distances import Distances
from specsym.checker.symbolic.path_history import PathHistory
from specsym.checker.symbolic.prover import Prover, UnreplayedLeak
from specsym.checker.symbolic.semantics import solver_stepper
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import ExpectedLeak
from specsym.machine.state import Misprediction, Place, State
from specsym.machine.values.arithmetic import Values

_STEP_EFFORT: Final = 10
_REVISIT: Final = 30
"""In instructions of distance. A path that comes round again yields to one that has not been tried."""
_OTHER_TRIES: Final[float] = 4
_LONGEST_DIVE: Final = 2000
"""In blocks. It is enough for a loop over the values of a byte."""


class _DirectedProver(Prover):
    def __init__(self, function: FunctionUnderTest, values: Values, expected: ExpectedLeak) -> None:
        super().__init__(function, values, None)
        # The other edges may lie in a loop on the way, and their windows would take all the effort.
        self._tries = dict.fromkeys(expected.edges[: function.limits.directed_branches], _OTHER_TRIES)
        self._tries.update(dict.fromkeys(expected.edges[:1], math.inf))
        self.limit_queries(function.limits.directed_query_seconds)

    def opens(self, state: State, misprediction: Misprediction) -> bool:
        edge = misprediction.address, misprediction.target
        if not self._tries.get(edge):
            return False
        self._tries[edge] -= state.source is None
        return True

    def matters(self, state: State) -> bool:
        return False


class _Forks:
    """Gives the nearest to the goal and the oldest in turn.

    A path that reaches its goal in vain often fixed the index long before.
    """

    def __init__(self) -> None:
        self._waiting: dict[int, State] = {}
        self._nearest: list[tuple[float, int]] = []
        self._visits = Counter[Place]()
        self._numbers, self._takes_oldest = count(0, -1), cycle((False, True))

    def add(self, state: State, distance: float) -> None:
        self._visits[state.place] += 1
        self._waiting[number := next(self._numbers)] = state
        heapq.heappush(self._nearest, (distance + _REVISIT * self._visits[state.place], number))

    def take(self) -> State | None:
        if not self._waiting:
            return None
        if next(self._takes_oldest):
            return self._waiting.pop(next(iter(self._waiting)))
        while (number := heapq.heappop(self._nearest)[1]) not in self._waiting:
            pass
        return self._waiting.pop(number)


class DirectedSearch:
    def __init__(
        self, function: FunctionUnderTest, values: Values, distances: Distances, expected: ExpectedLeak
    ) -> None:
        self._function = function
        self.prover = _DirectedProver(function, values, expected)
        self._stepper = solver_stepper(function, values, self.prover)
        self._to_transmit = distances.to(expected.transmits)
        self._to_branch = distances.to([branch for branch, _ in expected.edges[:1]])

    def run(self) -> Iterator[UnreplayedLeak]:
        """Yields any other leaks that lie on the way too."""
        function = self._function
        start = function.entry.state(self.prover.values, function.initial)
        start.record = PathHistory(Assignment(function.initial))
        last = function.clock.effort + function.limits.directed_effort
        return self._follow(start, self._to_branch, lambda steps: function.clock.effort < last)

    def _in_window(self, steps: int) -> bool:
        return steps < self._function.limits.directed_window_blocks

    def _window_distance(self, state: State) -> float:
        distance = self._to_transmit(state)
        return distance if state.depth + distance < 2 * self._function.model.window else math.inf

    def _follow(
        self, start: State, distance: Callable[[State], float], goes_on: Callable[[int], bool]
    ) -> Iterator[UnreplayedLeak]:
        """Dives towards the goal, and then starts again from a fork that it passed."""
        forks, source = _Forks(), start.source
        state: State | None = start
        length, has_arrived = 0, False
        for steps in count():
            if state is None:
                state, length, has_arrived = forks.take(), 0, False
            if state is None or not goes_on(steps):
                return
            self._function.clock.spend(_STEP_EFFORT)
            successors = self._stepper.step(state)
            yield from self.prover.take_unreplayed()
            onward = []
            for successor in successors:
                if successor.source is not source:
                    yield from self._follow(successor, self._window_distance, self._in_window)
                elif (remaining := distance(successor)) < math.inf:
                    onward.append((remaining, successor))
            onward.sort(key=lambda pair: pair[0])
            state, length = None, length + 1
            if onward and length < _LONGEST_DIVE and not (has_arrived and onward[0][0]):
                remaining, state = onward.pop(0)
                has_arrived = not remaining
            for remaining, other in onward:
                forks.add(other, remaining)
