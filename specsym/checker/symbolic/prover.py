"""Decides each observation by comparing two runs. It is the search's `Stage`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from specsym.checker.smt.assignment import Assignment
from specsym.checker.smt.queries import Queries, Query
from specsym.checker.smt.solver import Undecided
from specsym.checker.symbolic import pointers
from specsym.checker.symbolic.correct_paths import CorrectPaths
from specsym.checker.symbolic.leak_budget import LeakBudget
from specsym.checker.symbolic.leakage import measure
from specsym.checker.symbolic.path_history import (
    SharedList,
    TakenPrediction,
    history_of,
    latest_first,
)
from specsym.checker.symbolic.steering import Steering
from specsym.checker.symbolic.witnesses import WitnessBuilder, window
from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.stages.interface import FunctionUnderTest, Stray
from specsym.machine.stages.leaks import Leak
from specsym.machine.stages.suspects import Concern, Guide, Suspect, leak_at, read_at, stop_at
from specsym.machine.stages.tally import Tally
from specsym.machine.state import Misprediction, State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Term, Unknown, Value, walk
from specsym.model.findings import Channel
from specsym.model.settings import Variant
from specsym.model.stops import Cause, Stop
from specsym.model.witness import Witness


class UnreplayedLeak(NamedTuple):
    suspect: Suspect
    leak: Leak
    other_witnesses: Iterable[Witness] = ()
    """To try if its own shows at no observation point."""


class Prover:
    traces_constants = False
    follows_blocks = follows_stray_reads = True

    def __init__(
        self, function: FunctionUnderTest, values: Values, guide: Guide | None, *, reports_reads: bool = False
    ) -> None:
        self.reports_reads = reports_reads
        self.function = function
        self.values = values
        self.guide = guide
        self.queries = Queries(values, function.initial, function.clock)
        self.budget = LeakBudget(function)
        self.unreplayed: dict[Suspect, UnreplayedLeak] = {}
        self.proved: set[Suspect] = set()
        self.stops: dict[Suspect, Stop] = {}
        self.closed: set[Suspect] = set()
        """The suspects that need no more work: proven, or given up with a reason."""
        self.tally = Tally()
        self.abandoned: set[Misprediction] = set()
        self._query_seconds = function.limits.query_seconds
        self._steering = Steering(function, values, self.queries)
        self._correct_paths = CorrectPaths(function, values)
        self._failures: Counter[Suspect] = Counter()
        self._sequential = Variant.SEQ in function.model.variants
        self._layout = function.initial.image.arch.layout
        self._opened: Counter[Misprediction] = Counter()
        self._limit_queries()

    def take_unreplayed(self) -> Iterator[UnreplayedLeak]:
        """The caller replays each, and answers with `settle`."""
        while self.unreplayed:
            yield self.unreplayed.pop(next(iter(self.unreplayed)))

    def settle(self, suspect: Suspect, replayed: Leak | Stop) -> None:
        if isinstance(replayed, Stop):
            self._failed(suspect, replayed)
        else:
            self.proved.add(suspect)
            self.closed.add(suspect)
            self.stops.pop(suspect, None)
            self.budget.found([replayed])
        self._limit_queries()

    @property
    def is_leaking(self) -> bool:
        """A witness that awaits replay counts, unless it must also show at an observation point."""
        return self.budget.is_leaking or bool(self.unreplayed and not self.function.model.observe_at)

    def limit_queries(self, seconds: float) -> None:
        self._query_seconds = seconds
        self._limit_queries()

    def _limit_queries(self) -> None:
        limits, queries = self.function.limits, self.queries
        queries.seconds, queries.most_terms = self._query_seconds, limits.query_terms
        if self.is_leaking:
            queries.seconds = min(queries.seconds, limits.leaking_query_seconds)
            queries.most_terms = limits.leaking_query_terms

    def entered(self, state: State, block: CompiledBlock | None) -> None:
        self.tally.entered(state, block)
        self.function.unread.entered(state, block)
        history = history_of(state)
        if history.screen_stops:
            addresses = (
                [each.address for each in block.instructions] if block else [state.entered_from, state.pc]
            )
            if not history.screen_stops.isdisjoint(addresses):
                history = history._replace(suspects_ahead=None, past_screen_stop=True)
        if block is not None and state.call_number == self.function.entry.checked_call:
            history = history._replace(blocks=SharedList(block, history.blocks))
        state.record = history

    def accessed(self, state: State, site: Site, address: Value, where: AbstractValue) -> None:
        if not isinstance(address, Term):
            return
        if where.foreign and where.anchors:
            for condition in pointers.kept_apart(self.values, self._layout, address):
                self.constrain(state, condition, 1)
        history = history_of(state)
        if where.foreign and (pointer := pointers.pointer_in(address, history)):
            state.record = history = history._replace(pointers=(*history.pointers, pointer))
        if state.source is None and site.channel in (Channel.LOAD, Channel.STORE):
            access = (address, site.size)
            addresses = history.addresses if self._is_mapped(where) else SharedList(access, history.addresses)
            state.record = history._replace(
                accesses=SharedList(access, history.accesses), addresses=addresses
            )
        observer = self.function.observer
        if site.span and observer.may_differ(state, where, site.span):
            self.observe(state, site, observer.views(self.values, state, address, where, site.span))

    def revealed(self, state: State, site: Site, value: Value) -> None:
        self.observe(state, site, [value])

    def constrain(self, state: State, condition: Value, outcome: int) -> bool:
        history = history_of(state)
        required = condition if outcome else self.values.negate(condition)
        if required in history.constraints:
            return True
        constraints = (*history.constraints, required)
        try:
            facts = state.facts.assuming(condition, outcome) or state.facts
            assignment = self.queries.satisfy(Query(constraints), history.assignment, facts)
        except Undecided:
            assignment = history.assignment
        if assignment is not None:
            state.record = history._replace(constraints=constraints, assignment=assignment)
        return assignment is not None

    def example(self, state: State, value: Value) -> int | None:
        history = history_of(state)
        return history.assignment.value(value)

    def opens(self, state: State, misprediction: Misprediction) -> bool:
        if misprediction in self.abandoned:
            return False
        if self.guide is None or history_of(state).past_screen_stop:
            return True
        return not self.closed.issuperset(self.guide.by_source.get(misprediction, ()))

    def predicted(
        self, state: State, choice: Misprediction, wrong: Value, tested: Sequence[Value], missed: Value = 0
    ) -> None:
        history = history_of(state)
        followed = (*history.followed, TakenPrediction(choice, history.blocks, wrong, tested, missed))
        if wrong == 1:
            history = history._replace(mispredicted=history.mispredicted | {choice.address})
        if history.followed:
            state.record = history._replace(followed=followed)
        else:
            self._opened[choice] += 1
            rank = (self._opened[choice], self._opened.total())
            right = self._correct_paths.beside(state)
            state.record = history._replace(followed=followed, blocks=None, rank=rank, correct_path=right)

    def excused(self, state: State, stray: Stray) -> Value:
        return 1 if self._steering.is_harmless(state, stray) else self._excused_on_this_run(state, stray)

    def _excused_on_this_run(self, state: State, stray: Stray) -> Value:
        steady = self.values.negate(self._steering.steered(state, stray)) if stray.only_if_steered else 0
        if stray.only_if_empty:
            steady = self.values.negate(self._steering.emptied(state, stray))
        return steady if steady == 1 else self.values.either(steady, self._correct_paths.access(state, stray))

    def read_outside(self, state: State, site: Site, inside: Value) -> None:
        known = read_at(state, site) in self.closed
        if self.reports_reads and not known and (inside == 0 or self.constrain(state.copy(), inside, 0)):
            self.tally.read_outside(state, site.address)
            self.closed.add(read_at(state, site))

    def looked(self, state: State, point: str) -> None:
        self.tally.points.add(point)

    def assumed(self, state: State, message: str) -> None:
        self.tally.assumptions.add((state.entered_from, message))

    def noted(self, state: State, message: str) -> None:
        self.tally.notes.add((state.entered_from, message))

    def took_secret(self, state: State) -> None:
        self.tally.took_secret = True

    def stopped(self, state: State, stop: Stop) -> None:
        self.stops.setdefault(stop_at(state, stop), stop)
        self.closed.add(stop_at(state, stop))

    def crashed(self, state: State, stop: Stop) -> None:
        self.tally.crashes.setdefault(stop.address, stop)

    def matters(self, state: State) -> bool:
        if self.guide is None:
            return True
        ahead = (
            self.guide.within_window(state, self.closed)(state) if state.source else self.guide.ahead(state)
        )
        return ahead is None or any(each.concern is not Concern.READ for each in ahead - self.closed)

    def finished(self, state: State) -> None:
        self.tally.finished |= history_of(state).assignment.holds(history_of(state).constraints)

    def near(self, state: State) -> tuple[Assignment, list[Value]]:
        """The path's assignment, with its pointers apart if they can be, and the conditions that say so."""
        history = history_of(state)
        preferences = pointers.preferences(self.values, self._layout, history)
        near = history.assignment
        if not near.holds(preferences):
            query = Query((*history.constraints, *preferences))
            near = (
                self.queries.satisfy(query, pointers.moved_home(self._layout, history), state.facts) or near
            )
        return near, preferences

    def _is_mapped(self, where: AbstractValue) -> bool:
        initial = self.function.initial
        return (
            where.high - where.low < 4096
            and initial.is_mapped(where.low)
            and initial.is_mapped(where.high + 7)
        )

    @property
    def cannot_be_secure(self) -> bool:
        return bool(self.proved or self.stops)

    def agree_from_now_on(self, state: State, views: list[Value]) -> None:
        for view in views:
            state.record = history_of(state)._replace(
                agreements=SharedList(view, history_of(state).agreements)
            )

    def observe(self, state: State, site: Site, views: list[Value]) -> None:
        suspect = leak_at(state, site)
        if state.source is None:
            if site.channel is not Channel.BRANCH:
                self.agree_from_now_on(state, views)
            if not self._sequential:
                return
        elif Suspect(site.address, False, Concern.LEAK) in self.proved:
            self.closed.add(suspect)
        if suspect in self.closed or suspect in self.unreplayed:
            return
        try:
            if leak := self._prove(state, site, views):
                self.unreplayed[suspect] = UnreplayedLeak(suspect, leak)
                self._limit_queries()
        except Undecided:
            message = "z3 could not decide whether this depends on a secret"
            self._failed(
                suspect, Stop(Cause.SOLVER, message, site.address, "declare more of the inputs with --args")
            )
        except Stop as stop:
            self._failed(suspect, stop)

    def _failed(self, suspect: Suspect, stop: Stop) -> None:
        """Another path to the same place may do better, unless the verdict is already settled."""
        self.stops.setdefault(suspect, stop)
        self._failures[suspect] += 1
        if self._failures[suspect] >= (1 if self.is_leaking else self.function.limits.witness_attempts):
            self.closed.add(suspect)

    def _mostly_apart(self, state: State, query: Query, found: Assignment) -> Assignment:
        """A leak that needs two pointers to meet still needs the others apart, to show in replay."""
        if found.holds(query.preferences):
            return found
        for dropped in list(reversed(query.preferences))[: self.function.limits.witness_attempts]:
            holds = (*query.holds, *(each for each in query.preferences if each is not dropped))
            with suppress(Undecided):
                if better := self.queries.satisfy(
                    replace(query, holds=holds, preferences=()), found, state.facts
                ):
                    return better
        return found

    def _prove(self, state: State, site: Site, views: list[Value]) -> Leak | None:
        history = history_of(state)
        agrees = list(latest_first(history.agreements)) if state.source else []
        near, preferences = self.near(state)
        doubts = self.function.bounds.doubts
        conditions = [*views, *history.constraints]
        large_enough = (
            [term for term in walk(conditions) if isinstance(term, Unknown) and term in doubts]
            if doubts and state.source
            else []
        )
        query = Query((*history.constraints, *large_enough), preferences, agrees, views)
        if large_enough:
            near = near.updated(dict.fromkeys(large_enough, 1))
        found = self.queries.satisfy(query, near, state.facts)
        if found is None:
            short = large_enough and self.queries.satisfy(
                replace(query, holds=history.constraints), near, state.facts
            )
            if short:
                doubt = doubts[min(large_enough, key=short.value)]
                message = f"a mispredicted read may lie outside {doubt.what}, whose size is not known"
                raise Stop(Cause.SIZE_UNKNOWN, message, site.address, doubt.hint)
            return None
        found = self._mostly_apart(state, query, found)
        roots = [*views, *history.constraints, *agrees, *[step.wrong for step in history.followed]]
        witnesses = WitnessBuilder(self.function, found, roots, latest_first(history.addresses))
        distance = state.depth + site.index + 1 if state.source else None
        windows = [window(history.followed, distance, found)] if distance is not None else []
        secret = next(iter(witnesses.differing(views)), None)
        entry = self.function.entry.calls[-1].address
        return Leak(
            variant=state.source.variant if state.source else Variant.SEQ,
            channel=site.channel,
            source=state.source.address if state.source else entry,
            read=(secret and secret.abstract.read) or entry,
            transmit=site.address,
            witness=witnesses.build(windows, site.address),
            distance=distance,
            leakage=measure(replace(query, preferences=()), found, secret, state.facts),
            returns=tuple(frame.return_address for frame in reversed(state.frames)),
        )
