"""Screens the cases of a range, such as 129 lengths, on one machine.

Each case's architectural paths run by themselves. Of the windows that they open at one place, those that
single paths do not clear are joined over all cases, and run once, with each buffer at its least size. Only
where that shows a new suspect are the cases split, down to a single one, which gets the ordinary screen for
the windows that are left.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Final

from specsym.checker.screen.architectural_paths import SuspectMet
from specsym.checker.screen.batches import Batches, opening_of
from specsym.checker.screen.fixpoint import OutOfEffort
from specsym.checker.screen.loop_rounds import LoopRounds
from specsym.checker.screen.merge import Union
from specsym.checker.screen.screen import Screen
from specsym.checker.screen.screening import Opening, Screening
from specsym.machine.entry.buffers import DeclaredBuffer
from specsym.machine.entry.call import Entry
from specsym.machine.entry.variants import smallest_buffers
from specsym.machine.execution.host import HARNESS_ASSUMPTION
from specsym.machine.stages.clock import OutOfTime
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.suspects import Concern, Outlook, Suspect
from specsym.machine.state import State
from specsym.machine.values.arithmetic import Values

_PARTS: Final = 4
"""Into which a group of cases is split."""


class _Unions:
    """Joins each opening's windows, but for those of different implementations."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._unions: dict[tuple[Opening, object], Union] = {}

    def add(self, windows: Iterable[State]) -> None:
        for window in windows:
            if union := self._unions.get(key := (opening_of(window), window.record)):
                union.add(window)
            else:
                self._unions[key] = Union(self._values, window)

    def by_opening(self) -> dict[Opening, list[State]]:
        found: dict[Opening, list[State]] = {}
        for (opening, _), union in self._unions.items():
            found.setdefault(opening, []).append(union.state)
        return found


class _Collected(Batches):
    """Keeps one case's windows for later."""

    lists_by_paths = False

    @cached_property
    def _unions(self) -> _Unions:
        return _Unions(self._stepper.values)

    @property
    def count(self) -> int:
        return sum(map(len, self._batches.values()))

    def run(self, *, exact: bool) -> None:
        pass

    def _run(self, batch: list[State]) -> None:
        self._unions.add(batch)

    def joined(self) -> dict[Opening, list[State]]:
        """Those that single paths do not clear."""
        for batch in self._take_unsettled():
            self._unions.add(batch)
        return self._unions.by_opening()


class _Selected(Batches):
    """Those of one case."""

    is_wanted: Callable[[Opening], bool]

    def add(self, window: State) -> None:
        if self.is_wanted(opening_of(window)):
            super().add(window)


class _Joined(Batches):
    """One window for each opening, which covers those of several cases."""

    found: dict[Opening, Screening]
    size_buffers: Callable[[Sequence[Opening]], None]

    @property
    def _has_ended(self) -> bool:
        return False  # Each opening needs its own answer.

    def _unsettled(self, batch: list[State]) -> list[State]:
        return batch

    def _look(self, batch: list[State]) -> tuple[Screening, Outlook]:
        self.size_buffers([opening_of(batch[0])])
        return super()._look(batch)

    def _cleared_together(self, batches: Sequence[list[State]]) -> bool:
        self.size_buffers([opening_of(batch[0]) for batch in batches])
        return super()._cleared_together(batches)

    def _keep_or_split(self, batch: list[State], found: Screening) -> None:
        if (earlier := self.found.setdefault(opening_of(batch[0]), found)) is not found:
            earlier.absorb(found)


class CaseScreen(Screen):
    """`total` gathers what holds of the cases that it does not give up."""

    def __init__(
        self,
        function: FunctionUnderTest,
        entries: Mapping[int, Entry],
        total: Screening,
        *,
        lists_suspects: bool,
    ) -> None:
        """`entries` are variants of the function's own, which it overwrites. With `lists_suspects`, it gives
        up no case for a suspect, and lists those in `total`."""
        seconds = math.inf if lists_suspects else function.limits.screen_seconds_when_suspect
        super().__init__(function, seconds_when_suspect=seconds)
        self.total = total
        self.last_instruction = sys.maxsize
        """Past this on the clock, it raises `OutOfEffort`."""
        self._entries = entries
        self._lists_suspects = lists_suspects
        self._windows: dict[int, dict[Opening, list[State]]] = {}
        self._tried_alone: set[Opening] = set()
        self._collected: dict[Screening, _Collected] = {}
        self._wanted: Callable[[Opening], bool] | None = None
        self._goes_round_by_round = False
        self._case_splitting = 0

    def given_up(self, *, tries_last: bool) -> Iterator[tuple[int, Set[Suspect]]]:
        """Each case that needs a check of its own, with its suspects. `ignored` may grow in between.

        Most leaks show at the greatest length, so trying that by itself first saves splitting down to it.
        """
        numbers, waiting = list(self._entries), dict[int, tuple[Screening, _Collected]]()
        if tries_last and numbers and self._function.is_speculative:
            yield from self._clear_alone(numbers.pop(), lambda _: True)
        for number in numbers:
            found = self._run_case(number, None)
            if found is None or not self._is_accepted(found):
                yield number, self.result.suspects.keys()
                continue
            waiting[number] = found, self._collected[found]
            # Many cases run first, since what a read shows of its object outdates what was found clear.
            if sum(each.count for _, each in waiting.values()) > self._limits.range_windows:
                yield from self._run_windows(waiting)
                waiting = {}
        yield from self._run_windows(waiting)

    def _is_accepted(self, found: Screening) -> bool:
        """Only the search can tell what lies past a stop, and whether assumptions leave a feasible path."""
        if self._lists_suspects:
            return True
        assumes = any(message == HARNESS_ASSUMPTION for _, message in found.tally.assumptions)
        stops = any(each.concern is Concern.STOP and not each.transient for each in found.suspects)
        return found.tally.finished and not assumes and not stops and found.suspects.keys() <= self.ignored

    def _run_case(self, number: int, wanted: Callable[[Opening], bool] | None) -> Screening | None:
        """It runs the `wanted` windows, or else collects all. None if it is given up on the way."""
        own, entry, clock = self._function.entry, self._entries[number], self._function.clock
        if clock.instructions > self.last_instruction:
            raise OutOfEffort
        own.calls, own.stored = entry.calls, entry.stored
        self._set_buffers(entry.buffers)
        self._wanted, self._collected, self._is_first_pass, self._splitting = wanted, {}, True, 0
        try:
            found = self.run()
        except OutOfTime:
            if clock.remaining <= 0:
                raise
            return None
        finally:
            clock.end_after(math.inf)
        self._goes_round_by_round = isinstance(self._paths, LoopRounds)
        return found

    def _first_passes(self) -> None:
        if self._goes_round_by_round:  # What was too rough for the last case will be so again.
            raise SuspectMet
        super()._first_passes()

    def _batches(self, screening: Screening, last: int) -> Batches:
        arguments = (self._stepper, self._single_paths, self._blank, screening, self.ignored, last)
        if self._wanted is None:
            return self._collected.setdefault(screening, _Collected(*arguments))
        selected = _Selected(*arguments)
        selected.is_wanted = self._wanted
        selected.ends_at_suspect = not self._lists_suspects
        return selected

    def _set_buffers(self, buffers: list[DeclaredBuffer]) -> None:
        if buffers != self._function.entry.buffers:
            self._function.entry.buffers = buffers
            self._stepper.accesses.take_buffers()

    def _run_windows(
        self, cases: Mapping[int, tuple[Screening, _Collected]]
    ) -> Iterator[tuple[int, Set[Suspect]]]:
        for number, (found, collected) in cases.items():
            if self._function.clock.instructions > self.last_instruction:
                raise OutOfEffort
            self._set_buffers(self._entries[number].buffers)
            windows = collected.joined()
            self.total.absorb(found)
            if self._lists_suspects or windows.keys() <= self._tried_alone:
                self._windows[number] = windows
            else:  # If those leak, that ends the range.
                self._tried_alone |= windows.keys()
                yield from self._clear_alone(number, windows.__contains__)
        openings = dict.fromkeys(at for windows in self._windows.values() for at in windows)
        yield from self._clear(list(self._windows), list(openings))
        self._windows = {}

    def _clear(self, cases: list[int], openings: list[Opening]) -> Iterator[tuple[int, Set[Suspect]]]:
        cases = [each for each in cases if not self._windows[each].keys().isdisjoint(openings)]
        if len(cases) == 1:
            yield from self._clear_alone(cases[0], frozenset(openings).__contains__)
        elif cases:
            left, size = self._run_joined(cases, openings), -(-len(cases) // _PARTS)
            # Counted once the cases have been split, since the first round is needed in any event.
            for start in range(0, len(cases), size):
                left = {at: found for at, found in left.items() if not (found and self._settles(at, found))}
                before = self._function.clock.instructions, self._case_splitting
                yield from self._clear(cases[start : start + size], list(left))
                self._case_splitting = before[1] + self._function.clock.instructions - before[0]

    def _clear_alone(
        self, number: int, wanted: Callable[[Opening], bool]
    ) -> Iterator[tuple[int, Set[Suspect]]]:
        found = self._run_case(number, wanted)
        if found and self._is_accepted(found):
            self.total.absorb(found)
        else:
            yield number, self.result.suspects.keys()

    def _settles(self, opening: Opening, found: Screening) -> bool:
        """Whether what the joined windows showed is taken for the answer."""
        settles = found.suspects.keys() <= self.ignored
        if self._lists_suspects and not settles:
            is_spent = self._case_splitting > self._limits.range_splitting_effort
            settles = is_spent or opening[0] in self.total.by_source
        if settles:
            self.total.absorb(found)
        return settles

    def _run_joined(self, cases: list[int], openings: list[Opening]) -> dict[Opening, Screening | None]:
        """What each opening's windows show. None where they cannot be joined."""
        opened_by = {at: [each for each in cases if at in self._windows[each]] for at in openings}
        joined = _Joined(
            self._stepper, self._single_paths, self._blank, self.total, self.ignored, self.last_instruction
        )
        joined.found, joined.ends_at_suspect = {}, not self._lists_suspects

        def size_buffers(running: Sequence[Opening]) -> None:
            numbers = {each for at in running for each in opened_by[at]}
            self._set_buffers(smallest_buffers([self._entries[each] for each in numbers]))

        joined.size_buffers, apart = size_buffers, dict[Opening, Screening | None]()
        for at, numbers in opened_by.items():
            if not (states := [state for each in numbers for state in self._windows[each][at]]):
                continue
            if any(state.frames != states[0].frames for state in states):
                apart[at] = None
                continue
            unions = _Unions(self._values)
            unions.add(states)
            for state in unions.by_opening()[at]:
                joined.add(state)
        joined.run(exact=False)
        return apart | joined.found
