"""Which paths the search follows, and in what order."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Final

from specsym.checker.symbolic.fruitless_branches import FruitlessBranches
from specsym.checker.symbolic.hot_spots import HotSpots
from specsym.checker.symbolic.merging.search import MergingSearch
from specsym.checker.symbolic.path_history import history_of
from specsym.checker.symbolic.prover import Prover, UnreplayedLeak
from specsym.checker.symbolic.pruning import Pruning, first_state
from specsym.checker.symbolic.semantics import solver_stepper
from specsym.machine.state import State

_HEAD_START: Final = 5000
_FORK_COST: Final = 50
_FORKS_A_TURN: Final = 200
_FORKS_BEFORE_DIVE: Final = 50
_FULL_WEIGHT: Final = 16
_LONGEST_TURN: Final = 64
"""Blocks, before other paths get theirs."""


class Search:
    def __init__(self, prover: Prover, *, leaves_paths: bool = False, must_finish: bool = False) -> None:
        """With `leaves_paths`, it goes only as far as the suspects, unless it `must_finish` a path first."""
        self._pruning = Pruning(prover, leaves_paths=leaves_paths, must_finish=must_finish)
        self.hot_spots = HotSpots(prover.function)
        self.prover = prover
        self.function = prover.function
        self.stepper = solver_stepper(prover.function, prover.values, prover)
        self._work = {False: 0, True: 0}
        """On architectural paths, and on transient ones."""
        self._fruitless = FruitlessBranches(prover)
        self._forks: Counter[int] = Counter()
        self._first_turns: dict[int, int] = {}

    @property
    def left_paths(self) -> bool:
        return self._pruning.left_paths

    def run(self) -> Iterator[UnreplayedLeak]:
        """Yields each witness as it is found. It goes on by what `Prover.settle` has been told.

        Once paths crowd at one place, a search that merges them gets half of the effort.
        """
        start, clock = self.start(), self.function.clock
        active, architectural, transient = [start] if start else [], list[State](), list[State]()
        merging, merged_steps, credit = None, iter(list[None]()), 0
        for turn in count(1):
            if not active or (merging and merging.has_covered_all):
                return
            before = clock.effort
            successors = self.advance(active[0])
            yield from self.prover.take_unreplayed()
            if not merging and turn.bit_count() == 1 and self._is_crowded([*architectural, *transient]):
                merging = MergingSearch(self.prover, self._pruning)
                merged_steps, credit = merging.run(), self.function.limits.merging_head_start
            if merging and self.prover.is_leaking and not merging.has_proved:
                credit = 0  # single paths do well here, and the budget for further leaks is theirs
            elif merging:
                credit += clock.effort - before + _FORK_COST
            limit = clock.effort + credit
            for _ in merged_steps if credit > 0 else ():
                yield from self.prover.take_unreplayed()
                if clock.effort >= limit or self.settled:
                    break
            credit = limit - clock.effort
            active = self.choose(successors, architectural, transient, lambda state: state)

    def _is_crowded(self, waiting: list[State]) -> bool:
        if self.prover.is_leaking or self.function.model.observe_at:
            return False
        crowds = Counter((history_of(state).rank[1], state.place) for state in waiting)
        return max(crowds.values(), default=0) >= self.function.limits.merging_crowd

    def choose[Item](
        self,
        new: Iterable[Item],
        architectural: list[Item],
        transient: list[Item],
        path: Callable[[Item], State],
    ) -> list[Item]:
        """Puts the new paths among those that wait, and takes out the one to run next, if any."""
        if not self.settled:
            self._fruitless.wind_up_if_due()
        for item in new:
            waiting = architectural if path(item).source is None else transient
            insort(waiting, item, key=lambda item: self.priority(path(item)))
        prefers_windows = transient and self._prefers_windows(len(transient))
        waiting = transient if prefers_windows or not architectural else architectural
        return [waiting.pop(0)] if waiting and not self.settled else []

    def _prefers_windows(self, waiting: int) -> bool:
        """Architectural paths lead, since their reads show which object an instruction means.

        With a guide, which has seen them all, the two share the time.
        """
        behind = self._work[True] + _HEAD_START < self._work[False]
        return waiting > self.function.limits.waiting_windows or (behind and self.prover.guide is not None)

    @property
    def settled(self) -> bool:
        prover = self.prover
        if self._fruitless.has_given_up:
            return True
        if prover.guide is None or not prover.closed.issuperset(prover.guide.suspects):
            return False
        return prover.cannot_be_secure or prover.tally.finished

    def start(self) -> State | None:
        """None if the caller's constraints cannot hold."""
        return first_state(self.prover, self.stepper)

    def advance(self, state: State) -> list[State]:
        """Run to the next fork."""
        clock, source = self.function.clock, state.source
        before, in_set_up = clock.effort, state.call_number < self.function.entry.checked_call
        weight = _fork_weight(state)
        successors = self._fruitless.turn(state, self._to_fork)
        if not in_set_up:
            self._work[source is not None] += clock.effort - before + _FORK_COST
        if source is not None:
            self._yield_turn(successors, weight)
        return successors

    def _yield_turn(self, successors: list[State], weight: int) -> None:
        """A window that keeps forking falls behind later ones, which may hold an easier witness."""
        guide = self.prover.guide
        for successor in successors:
            turn, window = history_of(successor).rank
            self._forks[window] += weight
            turns, forks = divmod(self._forks[window] // _FULL_WEIGHT, _FORKS_A_TURN)
            rank = (self._first_turns.setdefault(window, turn) + turns, window)
            dives = forks >= _FORKS_BEFORE_DIVE and guide is not None and successor.source not in guide.joined
            successor.record = history_of(successor)._replace(rank=rank, dives=dives)

    def _to_fork(self, state: State) -> list[State]:
        if not self._pruning.keeps(state):
            return []
        source, successors, before = state.source, [state], self.function.clock.effort
        for _ in range(_LONGEST_TURN):
            pc = successors[0].pc
            successors = self.stepper.step(successors[0])
            if len(successors) != 1 or successors[0].source is not source or self.prover.unreplayed:
                break
        successors = self._pruning.within_bound(successors, pc)
        self.hot_spots.add(self.function.clock.effort - before + _FORK_COST, pc, successors)
        return successors

    @staticmethod
    def priority(state: State) -> tuple[int, ...]:
        """Paths that mispredict few branches, and short ones, give the plainest witnesses.

        Those never get to a suspect behind many branches. So where the screen prunes every other path, the
        rest of a turn goes to the deepest.
        """
        history = history_of(state)
        if history.dives:
            return *history.rank, -1, -state.depth, len(history.mispredicted)
        return *history.rank, len(history.mispredicted), state.depth


def _fork_weight(state: State) -> int:
    """Where constants decide the branches, few paths mispredict only one, such as a loop's exit.

    Those hold the likeliest witnesses, so their forks count for little.
    """
    history = history_of(state)
    is_decided = all(isinstance(each.wrong, int) for each in history.followed[-1:])
    if is_decided and len(history.mispredicted) <= 1:
        return 1
    return _FULL_WEIGHT
