"""Runs the calls that come before a check by themselves, to see what they leave in the globals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from specsym.checker.screen.fixpoint import Fixpoint, OutOfEffort
from specsym.checker.screen.semantics import screen_stepper
from specsym.machine.memory.contents import Reach, fixed_reach
from specsym.machine.stages.architectural import ArchitecturalStage
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.state import State
from specsym.machine.values.abstract import LOST
from specsym.machine.values.terms import constant
from specsym.model.stops import Stop

_PATIENCE: Final = 3
_MOST_FORKS: Final = 4
_WORD: Final = 8


@dataclass
class EarlierEffects:
    written: dict[int, int | None] = field(default_factory=dict)
    """Each byte of the image that some path stores to, with its value if all paths leave the same."""
    exact: bool = True
    """Whether that is all that they write there."""
    simple: bool = True
    """Whether they have so few paths that the solver can run them before each check."""
    registers_handlers: bool = False
    """Whether they leave functions to run at exit, as for a C++ global with a destructor."""


def dry_run(function: FunctionUnderTest, effort: int) -> EarlierEffects | None:
    """Runs the calls before the checked one. None if some path cannot be followed."""
    run = _UpToCheck(function, _Stage(), effort)
    try:
        run.run(run.start)
    except (OutOfEffort, _Stuck):
        return None
    if not run.arrivals:
        return None
    each = [_written(state) for state in run.arrivals]
    first = each[0]
    written = {
        at: first.get(at) if all(other.get(at) == first.get(at) for other in each) else None
        for at in set[int]().union(*each)
    }
    memories = [state.memory for state in run.arrivals]
    exact = not any(memory.groups or memory.smears or memory.layers for memory in memories)
    registers = any(state.exit_handlers for state in run.arrivals)
    return EarlierEffects(written, exact, not run.widened and run.forks <= _MOST_FORKS, registers)


class SecretsLeft(NamedTuple):
    words: set[tuple[int, int]]
    """The (address, size) of each that may be secret."""
    is_complete: bool
    """If not, a path was given up that may go on to store more."""
    strayed: set[range]
    """The spans that a secret reaches only by a store whose address the screen has lost track of."""

    def joined(self, other: "SecretsLeft") -> "SecretsLeft":
        is_complete = self.is_complete and other.is_complete
        return SecretsLeft(self.words | other.words, is_complete, self.strayed | other.strayed)


def secrets_left(function: FunctionUnderTest, spans: Sequence[range] | None, effort: int) -> SecretsLeft:
    """What the calls before the checked one store in the spans, or with None in any global."""
    stage, image, unread = _SecretsStage(), function.initial.image, len(function.unread.stretches)
    run = _UpToCheck(function, stage, effort)
    try:
        run.run(run.start)
        has_secret = stage.met_secret or function.entry.secrets or len(function.unread.stretches) < unread
        is_complete = not (stage.given_up and has_secret)
    except OutOfEffort:
        is_complete = False
        stage.given_up.append(run.latest)
    words, strayed = set[tuple[int, int]](), set[range]()
    for state in (*run.arrivals, *stage.given_up):
        if spans is None:
            cells = ((at, *cell) for at, cell in state.memory.fixed.items() if image.segment_at(at))
            words.update(
                (at, size) for at, size, value in cells if state.facts.abstract(value, 8 * size).secret
            )
        for span in (span for span in spans or () if _stores_secret(state, span, may_stray=True)):
            if not _stores_secret(state, span, may_stray=False):
                strayed.add(span)
                continue
            for at, size in ((at, min(_WORD, span.stop - at)) for at in span[::_WORD]):
                if state.facts.abstract(
                    state.memory.read_fixed(run.stepper.values, at, size, 0), 8 * size
                ).secret:
                    words.add((at, size))
    return SecretsLeft(words, is_complete, strayed)


def _stores_secret(state: State, span: range, *, may_stray: bool) -> bool:
    """Quicker than reading the span. A store by a free index counts only for the object that it means."""
    memory, reach, image = state.memory, fixed_reach(span.start, len(span)), state.memory.initial.image

    def meets(other: Reach, anchors: frozenset[int]) -> bool:
        if anchors and not may_stray and not any(each != LOST and image.segment_at(each) for each in anchors):
            return False
        objects = {None if anchor == LOST else image.object_at(anchor) for anchor in anchors} or {None}
        return other.meets(reach) and not objects.isdisjoint((None, image.object_at(span.start)))

    stored = [value for _, (_, value) in memory.fixed.overlapping(reach.low, reach.high)]
    stored += [smear.value for key, smear in memory.smears.items() if meets(smear.reach, key[0])]
    for base, group in memory.groups.items():
        stored += (
            [cell[1] for _, cell in group.cells.items()] if meets(group.reach, base.abstract.anchors) else []
        )
    return any(not isinstance(each, int) and each.abstract.secret for each in stored)


def _written(state: State) -> dict[int, int | None]:
    image, found = state.memory.initial.image, dict[int, int | None]()
    for address, (size, value) in state.memory.fixed.items():
        if image.segment_at(address):
            known, layout = constant(value), image.arch.layout
            # The heap and the stack of a dry run are gone afterwards.
            lasts = known is not None and not (
                size == image.arch.word
                and layout.heap_start <= known < layout.stack_end
                and not isinstance(value, int)
            )
            data = known.to_bytes(size, "little") if known is not None and lasts else [None] * size
            found.update(enumerate(data, address))
    return found


class _Stuck(Exception):
    pass


class _Stage(ArchitecturalStage):
    def stopped(self, state: State, stop: Stop) -> None:
        raise _Stuck


class _SecretsStage(ArchitecturalStage):
    def __init__(self) -> None:
        self.given_up: list[State] = []
        self.met_secret = False

    def took_secret(self, state: State) -> None:
        self.met_secret = True

    def stopped(self, state: State, stop: Stop) -> None:
        self.given_up.append(state.copy())


class _UpToCheck(Fixpoint):
    def __init__(self, function: FunctionUnderTest, stage: ArchitecturalStage, effort: int) -> None:
        stepper = screen_stepper(function, stage)
        super().__init__(stepper, _PATIENCE, lambda window: None, function.clock.instructions + effort)
        self.start = self.latest = function.entry.state(stepper.values, function.initial)
        self.arrivals: list[State] = []
        self.forks = 0

    def step(self, state: State) -> list[State]:
        self.latest = state
        if state.call_number == self.stepper.function.entry.checked_call:
            self.arrivals.append(state)
            return []
        successors = super().step(state)
        self.forks += len(successors) > 1
        return successors
