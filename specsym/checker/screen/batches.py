"""Screens the windows that the architectural paths open, many at a time."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import Final

from specsym.checker.screen import windows
from specsym.checker.screen.merge import Union
from specsym.checker.screen.screening import Opening, Screening
from specsym.checker.screen.single_paths import SinglePaths
from specsym.machine.execution.stepper import Stepper
from specsym.machine.stages.suspects import Outlook, Suspect
from specsym.machine.state import Misprediction, Place, State
from specsym.machine.values.terms import Content, Value

_LARGEST_BATCH: Final = 512


class _MixedImplementations(Exception):
    """The windows of a batch had each settled which implementation to call, and their join has forgotten."""

    def __init__(self, parts: list[list[State]]) -> None:
        self.parts = parts


class Batches:
    """A loop opens the same window on every round. Those that single paths do not settle are run as one.

    Only if that shows something new are they split, to see whether it is the join's doing.
    """

    lists_by_paths = True
    """If not, single paths settle only the windows that they clear."""
    ends_at_suspect = False
    """Whether all that matters is if there is a suspect that is not ignored. Then it stops at the first."""

    def __init__(
        self,
        stepper: Stepper,
        single_paths: SinglePaths,
        blank: Callable[[], Screening],
        result: Screening,
        ignored: Set[Suspect],
        last: int,
    ) -> None:
        """It makes no effort to clear the suspects in `ignored`. Past `last` on the clock, it gives up."""
        self.splitting = 0
        """The effort of the windows that showed new suspects."""
        self._ignored = ignored
        self._stepper = stepper
        self._single_paths = single_paths
        self._blank = blank
        self._result = result
        self._last = last
        self._batches: defaultdict[Opening, list[State]] = defaultdict(list)
        self._run_in_parts: set[Opening] = set()

    def add(self, window: State) -> None:
        if self._has_ended:
            return
        opening = opening_of(window)
        self._batches[opening].append(window)
        if len(self._batches[opening]) == _LARGEST_BATCH:
            self._run_in_parts.add(opening)
            if left := self._unsettled(self._batches.pop(opening)):
                self._run(left)
            self._stepper.report_to(self._result)

    def run(self, *, exact: bool) -> None:
        """`exact` says that no architectural paths were joined."""
        if self._has_ended:
            return
        waiting, tried = self._take_unsettled(), set[Place]()
        while waiting and not self._has_ended:
            batch = waiting.popleft()
            try:
                found, outlook = self._look(batch)
            except _MixedImplementations as mixed:
                self._run_in_parts.add(opening_of(batch[0]))
                waiting.extendleft(mixed.parts)
                continue
            if (way := found.too_costly) and batch[0].place not in tried:
                tried |= way
                if self._cleared_together([batch, *(each for each in waiting if each[0].place in way)]):
                    waiting = deque(each for each in waiting if each[0].place not in way)
                    continue
            alone = (
                exact and len(batch) == 1 and self.splitting <= self._stepper.function.limits.refining_effort
            )
            new = found.suspects.keys() - self._ignored
            if not new or (alone and self._known(batch).isdisjoint(new)):
                self._remember(batch, outlook)
            self._keep_or_split(batch, found)

    @property
    def _has_ended(self) -> bool:
        return self.ends_at_suspect and not self._result.suspects.keys() <= self._ignored

    def _take_unsettled(self) -> deque[list[State]]:
        """The latest go first: they get furthest into the code that the others reach too."""
        waiting = deque[list[State]]()
        while self._batches and not self._has_ended:
            _, batch = self._batches.popitem()
            if left := self._unsettled(batch):
                waiting.appendleft(left)
            elif suspects := self._result.by_source.get(_source(batch)):
                self._remember(batch, _always(suspects))
        return waiting

    def _unsettled(self, batch: list[State]) -> list[State]:
        """The windows whose suspects single paths cannot list."""
        paths, left = self._single_paths, list[State]()
        for window in reversed(batch):
            found = paths.suspects(window, self._ignored, lists=self.lists_by_paths and not left)
            if found is None:
                left.append(window)
            elif found:
                self._result.adopt(_source(batch), found, paths.screening)
        self._result.tally.absorb(paths.screening.tally)
        if left:
            self._result.joined.add(_source(batch))
            if len(left) < len(batch) and _source(batch) in self._result.by_source:
                self._run_in_parts.add(opening_of(batch[0]))
        return left[::-1]

    def _cleared_together(self, batches: Sequence[list[State]]) -> bool:
        together, starts = self._blank(), list(map(self._joined, batches))
        if not windows.cleared_together(self._stepper, together, starts, self._ignored, self._last):
            return False
        self._result.absorb(together)
        for batch in batches:
            self._remember(batch, _always(frozenset()))
        return True

    def _remember(self, batch: list[State], outlook: Outlook) -> None:
        if (opening := opening_of(batch[0])) not in self._run_in_parts:
            self._result.outlooks[opening] = outlook

    def _run(self, batch: list[State]) -> None:
        try:
            found = self._look(batch)[0]
        except _MixedImplementations as mixed:
            for part in mixed.parts:
                self._run(part)
        else:
            self._keep_or_split(batch, found)

    def _look(self, batch: list[State]) -> tuple[Screening, Outlook]:
        known, start, clock = self._known(batch), self._joined(batch), self._stepper.function.clock
        before = clock.instructions
        found, outlook = windows.outlook(
            self._stepper,
            self._blank,
            start,
            known,
            self._last,
            refines=self.splitting <= self._stepper.function.limits.refining_effort,
            all_or_nothing=self.ends_at_suspect,
            on_dispatch=partial(_require_unmixed, batch),
        )
        self.splitting += 0 if found.suspects.keys() <= known else clock.instructions - before
        return found, outlook

    def _keep_or_split(self, batch: list[State], found: Screening) -> None:
        clean = found.suspects.keys() <= self._known(batch)
        if len(batch) == 1 or clean or self.splitting > self._stepper.function.limits.splitting_effort:
            self._result.absorb(found)
        else:
            self._run(batch[len(batch) // 2 :])
            if not self._has_ended:
                self._run(batch[: len(batch) // 2])

    def _joined(self, batch: list[State]) -> State:
        union = Union(self._stepper.values, batch[0])
        for window in batch[1:]:
            union.add(window)
        return union.state

    def _known(self, batch: list[State]) -> Set[Suspect]:
        return self._ignored | self._result.by_source.get(_source(batch), set())


def _always(suspects: Set[Suspect]) -> Outlook:
    return lambda _: suspects


def _source(batch: list[State]) -> Misprediction:
    assert batch[0].source is not None
    return batch[0].source


def _require_unmixed(batch: list[State], target: Value) -> None:
    if not isinstance(target, Content):
        return
    parts: defaultdict[object, list[State]] = defaultdict(list)
    for window in batch:
        parts[window.facts.abstract(target.operands[0], target.extent.bits)].append(window)
    if len(parts) > 1:
        raise _MixedImplementations(list(parts.values()))


def opening_of(window: State) -> Opening:
    return window.source, window.place
