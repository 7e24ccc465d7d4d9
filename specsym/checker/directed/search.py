"""Chooses each run's inputs, and opens the gadgets' windows where a run comes to them."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Final

from specsym.checker.directed.distances import Distance, Distances, Position
from specsym.checker.directed.inputs import DEPENDENT, RunInputs, seeds
from specsym.checker.directed.pointers import PointerMoved
from specsym.checker.directed.prover import DirectedProver
from specsym.checker.directed.run import AtBranch, DirectedRunner
from specsym.checker.directed.trail import Trail
from specsym.checker.directed.turns import Turn, Turns, Way
from specsym.checker.directed.windows import follow_window
from specsym.checker.symbolic.prover import UnreplayedLeak
from specsym.machine.speculation.program import program_of
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import ExpectedLeak
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Term

_PATIENCE: Final = 4
"""Runs in a row that come no nearer, before another seed is tried."""
_MANY_BLOCKS, _MANY_DECISIONS = 50_000, 500
"""So many count as one more run."""
_OTHER_WINDOWS: Final = 8
"""For each edge but a gadget's likeliest. They may lie in a loop on the way, and take all the time."""


@dataclass(eq=False)
class _Goal:
    expected: ExpectedLeak
    distances: Distances
    edges: Sequence[tuple[int, int]]

    @cached_property
    def to_branch(self) -> Distance:
        return self.distances.to([self.edges[0][0]])

    @cached_property
    def to_transmit(self) -> Distance:
        return self.distances.to(self.expected.transmits)


@dataclass(eq=False)
class _Line:
    """The runs that come from one seed."""

    start: RunInputs | None
    turns: Turns = field(default_factory=Turns)
    nearest: float = math.inf


class DirectedSearch:
    """For all of a function's gadgets at once, since one long run may pass many."""

    def __init__(self, function: FunctionUnderTest, values: Values, wanted: Sequence[ExpectedLeak]) -> None:
        image, limits = function.initial.image, function.limits
        self._function = function
        self._values = values
        self.prover = DirectedProver(self._function, values)
        self._runner = DirectedRunner(self.prover)
        self._distances = Distances(program_of(image))
        self._goals = [
            _Goal(each, self._distances, each.edges[: limits.directed_branches])
            for each in wanted
            if each.transmits and each.edges
        ]
        self._watched: defaultdict[int, list[_Goal]] = defaultdict(list)
        self._windows = Counter[tuple[_Goal, int]]()
        self._fruitless = 0
        self._aim()

    def found(self, read: int) -> None:
        """A leak through that read has been replayed."""
        self._goals = [goal for goal in self._goals if goal.expected.read != read]
        self._aim()

    def run(self) -> Iterator[UnreplayedLeak]:
        """Each seed's line of runs has a stint, and then waits behind the others and a new one."""
        limits, initial = self._function.limits, self._function.initial
        fresh = (_Line(RunInputs(initial, seed)) for seed in seeds(limits.directed_seeds))
        lines = deque(islice(fresh, 1))
        while lines and self._goals and self._fruitless < limits.directed_runs:
            line = lines.popleft()
            has_more = yield from self._stint(line)
            lines.extend(islice(fresh, 1))
            if has_more:
                lines.append(line)

    def _stint(self, line: _Line) -> Generator[UnreplayedLeak, None, bool]:
        """Goes on while the runs come nearer. Returns whether any turn is left."""
        patience = _PATIENCE
        while patience > 0 and self._goals:
            inputs, line.start = line.start or self._turned_inputs(line.turns), None
            if inputs is None:
                return False
            goals, trail = len(self._goals), Trail(self._values, inputs)
            try:
                yield from self._run_on(trail, line.turns)
            except PointerMoved:
                line.start = inputs.successor(inputs)  # Objects are few, so this ends.
                continue
            cost = 1 + self._runner.length // _MANY_BLOCKS
            patience -= cost
            self._fruitless += cost + len(trail.decisions) // _MANY_DECISIONS
            if len(self._goals) < goals:
                patience, self._fruitless, line.nearest = _PATIENCE, 0, math.inf
            elif self._runner.nearest < line.nearest:
                patience, line.nearest = _PATIENCE, self._runner.nearest
        return True

    def _aim(self) -> None:
        self._watched.clear()
        for goal in self._goals:
            for branch in dict.fromkeys(branch for branch, _ in goal.edges):
                self._watched[branch].append(goal)
        self._to_any = self._distances.to([goal.edges[0][0] for goal in self._goals])

    def _turned_inputs(self, turns: Turns) -> RunInputs | None:
        """The gadgets take turns."""
        for _ in range(len(self._goals)):
            self._goals.append(goal := self._goals.pop(0))
            while turn := turns.take(goal.expected.read, goal.to_branch):
                trail, condition, outcome, position = turn
                wanted = condition if outcome else self._values.negate(condition)
                if given := trail.inputs_for(wanted, position, self.prover.queries):
                    return trail.inputs.successor(given)
        return None

    def _run_on(self, trail: Trail, turns: Turns) -> Iterator[UnreplayedLeak]:
        for arrival in self._runner.run(trail, turns, self._watched.keys(), lambda at: self._to_any(at)):
            branch = arrival.branch.address
            for goal in list(self._watched[branch]):
                if (branch, arrival.wrong) in goal.edges:
                    yield from self._mispredict(goal, arrival, trail, turns)
                elif isinstance(condition := arrival.condition, Term):
                    # The program goes to the read by itself, so the index has passed its check.
                    turn = Turn(trail, condition, 1 - trail.inputs.value(condition), arrival.decided)
                    _note(turns, goal, branch, turn, [at for at, _ in goal.edges].index(branch))
            if not self._goals:
                return

    def _mispredict(
        self, goal: _Goal, arrival: AtBranch, trail: Trail, turns: Turns
    ) -> Iterator[UnreplayedLeak]:
        branch, prover = arrival.branch.address, self.prover
        self._windows[goal, branch] += 1
        if branch != goal.edges[0][0] and self._windows[goal, branch] > _OTHER_WINDOWS:
            return
        if (window := self._runner.window(arrival)) is None:
            return
        prover.accesses.judged = goal.expected.read
        prover.closed.clear()
        for _ in follow_window(self._runner.stepper, window, goal.to_transmit):
            yield from prover.take_unreplayed()
            if goal not in self._goals:
                break
        for inside in prover.in_bounds[:1]:
            _note(turns, goal, goal.expected.read, Turn(trail, inside, 0, len(trail.decisions)))
        prover.in_bounds.clear()


def _note(turns: Turns, goal: _Goal, source: int, turn: Turn, rank: int = 0) -> None:
    if turn.condition.support & ~DEPENDENT:
        turns.add(Way(source, Position(source, ()), goal.expected.read, rank), turn)
