"""Runs the function on one set of inputs, and notes the turns that it does not take."""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from specsym.arch.ir import Flow, Instruction
from specsym.checker.directed.counts import VaryingCounts
from specsym.checker.directed.distances import Distance, Position, position_of
from specsym.checker.directed.inputs import DEPENDENT
from specsym.checker.directed.pinning import PinnedHost
from specsym.checker.directed.prover import DirectedProver
from specsym.checker.directed.trail import Trail
from specsym.checker.directed.turns import Turn, Turns, Way
from specsym.checker.symbolic.path_history import SharedList
from specsym.machine.blocks import CompiledBlock
from specsym.machine.execution.interpreter import BoundBlock
from specsym.machine.execution.stepper import Stepper
from specsym.machine.speculation.program import program_of
from specsym.machine.state import PathEnd, State
from specsym.machine.values.terms import Term, Value
from specsym.model.stops import Stop

_STRETCH: Final = 256
"""Blocks between two looks at the clock and at the distance."""
_STRETCH_EFFORT: Final = 8
_SHORT_RUN: Final = 1000
_FIRST_FEW: Final = 4


def _is_sampled(count: int) -> bool:
    """A loop may come to a branch without end, so ever fewer of its rounds get any work."""
    return count <= _FIRST_FEW or count.bit_count() == 1


@dataclass(slots=True)
class _Code:
    block: CompiledBlock
    program: BoundBlock
    branch: int
    """The address of its conditional branch, or 0."""
    ends: tuple[int, ...]
    """Where each outcome of that leads."""
    is_armed: bool
    cases: tuple[int, ...]
    """The targets of its jump table."""
    is_emulable: bool


@dataclass(slots=True)
class _Rounds:
    """The times that a run has come to a watched branch."""

    count: int = 0
    blocks: SharedList[CompiledBlock] | None = None
    conditions: tuple[set[Value], set[Value]] = field(default_factory=lambda: (set(), set()))
    """By their outcome."""

    def is_worth_trying(self, condition: Term, outcome: int) -> bool:
        if condition in self.conditions[outcome]:
            return False
        self.conditions[outcome].add(condition)
        return _is_sampled(len(self.conditions[outcome]))


class AtBranch(NamedTuple):
    """At a watched branch. The state has yet to go on to `right`."""

    state: State
    branch: Instruction
    condition: Value
    tested: Sequence[Value]
    right: int
    wrong: int
    decided: int
    """The number of decisions before this one."""


class DirectedRunner:
    def __init__(self, prover: DirectedProver) -> None:
        self._prover = prover
        self._turns = Turns()
        self._function = function = prover.function
        self._values = prover.values
        self.stepper = Stepper(function, prover.accesses, PinnedHost)
        self._tables = program_of(function.initial.image).jump_tables
        self._code: dict[int, _Code | None] = {}
        self._decided = Counter[int]()
        self._rounds: dict[int, _Rounds] = {}
        self._counts = VaryingCounts(self.stepper)
        self._latest: Term | None = None
        """The condition of the latest branch that had a term for one."""
        self.length = 0
        """Of the latest run, in blocks, roughly."""
        self.nearest = math.inf
        """How near the latest run came to a goal."""

    def run(self, trail: Trail, turns: Turns, watched: Set[int], distance: Distance) -> Iterator[AtBranch]:
        """Until no goal lies ahead. The caller may take branches out of `watched` on the way."""
        function, accesses = self._function, self._prover.accesses
        accesses.start(trail)
        self._turns, self._latest, self.length = turns, None, 0
        self._decided, self._rounds, self.nearest = Counter(), {}, math.inf
        state = function.entry.state(self._values, function.initial)
        state.record = self._prover.history(None)
        busy, codes = accesses.pointers.busy, self._code
        with suppress(PathEnd, Stop):
            while self.length < function.limits.directed_blocks:
                function.clock.spend(_STRETCH_EFFORT)
                for _ in range(_STRETCH):
                    if busy:
                        accesses.pointers.make_constant(state)
                    code = codes[state.pc] if state.pc in codes else self._compile(state.pc)
                    if code is not None and not code.is_emulable:
                        self._avoid(state.pc, trail)
                    if code is None or not code.branch:
                        state = self._step(state, code, trail)
                        continue
                    if code.branch in watched and state.call_number == function.entry.checked_call:
                        outcome = yield from self._watch(state, code, trail, distance)
                    else:
                        outcome = self._branch(state, code, trail, distance)
                    state.pc = code.ends[outcome]
                    if code.is_armed:
                        last, condition = code.block.last, code.program.condition()
                        [state] = self.stepper.armed.followed(last, condition, [state], transient=False)
                self.length += _STRETCH
                self._approach(state, distance)

    def _branch(self, state: State, code: _Code, trail: Trail, distance: Distance) -> int:
        self._prover.accesses.attach(state)
        code.program.run(state.registers)
        state.entered_from = code.branch
        if type(condition := code.program.condition()) is int:
            return condition
        if not isinstance(condition, Term):
            raise PathEnd
        self._latest, outcome = condition, trail.pinned.get(condition)
        return self._decide(state, code, condition, trail, distance) if outcome is None else outcome

    def _watch(
        self, state: State, code: _Code, trail: Trail, distance: Distance
    ) -> Generator[AtBranch, None, int]:
        """`_branch`, for one of a gadget's."""
        rounds = self._rounds.get(code.branch) or self._rounds.setdefault(code.branch, _Rounds())
        rounds.blocks, rounds.count = SharedList(code.block, rounds.blocks), rounds.count + 1
        before = state.copy() if _is_sampled(rounds.count) else None
        decided, outcome = len(trail.decisions), self._branch(state, code, trail, distance)
        condition = code.program.condition()
        is_new = isinstance(condition, Term) and rounds.is_worth_trying(condition, outcome)
        if before is None and not is_new:
            return outcome
        tested = [condition] if isinstance(condition, Term) else code.program.compared()
        if before is not None and (counted := self._counts.run_block(before, code.block, rounds.count)):
            state, condition, tested = before, counted, [counted]
        yield AtBranch(
            state, code.block.last, condition, tested, code.ends[outcome], code.ends[1 - outcome], decided
        )
        return outcome

    def window(self, arrival: AtBranch) -> State | None:
        """What runs if that branch is mispredicted."""
        state, last, condition, tested, right, wrong, _ = arrival
        predictions = [each for each in self._function.predictors.after(last) if each.target == wrong]
        if not predictions or right == wrong:
            return None
        window = state.copy()
        window.pc, window.source = right, predictions[0]
        window.record = self._prover.history(self._rounds[last.address].blocks)
        for value in tested:
            window.tested |= 0 if isinstance(value, int) else value.abstract.inputs
        self._prover.predicted(window, predictions[0], 1, tested)
        window.pc = wrong
        return self.stepper.armed.followed(last, condition, [window], transient=False)[0]

    def _compile(self, address: int) -> _Code | None:
        stepper, code = self.stepper, None
        if block := stepper.code.block_at(address):
            last, program = block.last, stepper.code.interpreter.bind(block)
            is_emulable = all(each.emulable for each in block.instructions)
            if last.flow is Flow.BRANCH and isinstance(last.target, int):
                code = _Code(
                    block,
                    program,
                    last.address,
                    (block.end, last.target),
                    stepper.armed.arms(last),
                    (),
                    is_emulable,
                )
            else:
                table = self._tables.get(last.address)
                code = _Code(block, program, 0, (), False, table.targets if table else (), is_emulable)
        self._code[address] = code
        return code

    def _avoid(self, address: int, trail: Trail) -> None:
        """One instruction that Unicorn cannot run makes all of a replay a hundred times as slow."""
        turns, condition = self._turns, self._latest
        if self.length > _SHORT_RUN and condition and address not in turns.avoided:
            turns.avoided.add(address)
            turns.detour = Turn(trail, condition, 1 - trail.pin(condition), trail.position_of(condition))
            raise PathEnd

    def _approach(self, state: State, distance: Distance) -> None:
        """Ends the run if it can reach no goal from there."""
        if state.call_number == self._function.entry.checked_call:
            remaining = distance(position_of(state))
            self.nearest = min(self.nearest, remaining)
            if remaining == math.inf:
                raise PathEnd

    def _decide(self, state: State, code: _Code, condition: Term, trail: Trail, distance: Distance) -> int:
        branch, ends, position = code.branch, code.ends, len(trail.decisions)
        self._decided[branch] += 1
        count = self._decided[branch]
        outcome = trail.decide(condition, is_repeated=count > 1)
        self._function.clock.spend(1)
        if count > self._function.limits.directed_rounds:
            raise PathEnd
        self._turns.visited.add(taken := Way(branch, Position(ends[outcome], state.frames)))
        is_blocking = (remaining := distance(taken.target)) == math.inf
        self.nearest = min(self.nearest, remaining)
        if condition.support & ~DEPENDENT and (is_blocking or _is_sampled(count)):
            other = Way(branch, Position(ends[1 - outcome], state.frames))
            self._turns.add(other, Turn(trail, condition, 1 - outcome, position))
        return outcome

    def _step(self, state: State, code: _Code | None, trail: Trail) -> State:
        """Anything but a conditional branch."""
        prover, position, facts = self._prover, len(trail.decisions), state.facts
        start, frames = state.pc, state.frames
        prover.accesses.reads_jump_table = has_table = code is not None and bool(code.cases)
        successors = self.stepper.advance(state)
        prover.accesses.reads_jump_table = False
        if code is not None and has_table and isinstance(target := code.program.target(), Term):
            for case in code.cases:
                way, here = Way(start, Position(case, frames)), self._values.equal(target, case)
                if trail.inputs.value(here):
                    self._turns.visited.add(way)
                elif isinstance(here, Term):
                    self._turns.add(way, Turn(trail, here, 1, position))
        elif prover.refused:
            way = Way(state.entered_from, Position(start, frames))
            if successors:
                self._turns.visited.add(way)
            for condition, outcome in prover.refused[-_FIRST_FEW:]:
                self._turns.add(way, Turn(trail, condition, outcome, position))
        prover.refused.clear()
        if not successors:
            raise PathEnd
        successors[0].facts = facts  # They cost time at each step, and the trail can give them.
        return successors[0]
