"""The stage of a run on concrete inputs. It asks the solver only for the secrets of a witness."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeGuard

from specsym.checker.directed.inputs import Dependent
from specsym.checker.directed.pinning import PinnedAccesses
from specsym.checker.directed.trail import Decision
from specsym.checker.symbolic.path_history import PathHistory, SharedList, history_of
from specsym.checker.symbolic.prover import Prover
from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.suspects import Suspect
from specsym.machine.state import Misprediction, State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Term, Value, walk
from specsym.model.stops import Stop


def _is_condition(value: Value) -> TypeGuard[Term]:
    return isinstance(value, Term) and value.abstract.bits == 1


def _listed[Item](items: Iterable[Item]) -> SharedList[Item] | None:
    link = None
    for item in items:
        link = SharedList(item, link)
    return link


class DirectedProver(Prover):
    def __init__(self, function: FunctionUnderTest, values: Values) -> None:
        super().__init__(function, values, None)
        self.limit_queries(function.limits.directed_query_seconds)
        self.accesses = PinnedAccesses(function, values, self, self._judging)
        self._decisive = 0
        """How many inputs the run had needed when the latest window opened."""
        self.refused: list[tuple[Term, int]] = []
        """The conditions and outcomes that the inputs have ruled out, until the run takes them."""
        self.in_bounds: list[Term] = []
        """The same, for conditions under which the judged read stayed in its object."""

    def history(self, blocks: SharedList[CompiledBlock] | None) -> PathHistory:
        """For a window that is about to open. The rest is filled in if it gets to its read."""
        self._decisive = len(self.accesses.trail.inputs.needed)
        return PathHistory(self.accesses.trail.inputs, blocks=blocks)

    def entered(self, state: State, block: CompiledBlock | None) -> None:
        if state.source is not None:
            super().entered(state, block)

    def accessed(self, state: State, site: Site, address: Value, where: AbstractValue) -> None:
        observer = self.function.observer
        if state.source is not None and site.span and observer.may_differ(state, where, site.span):
            self.observe(state, site, observer.views(self.values, state, address, where, site.span))

    def constrain(self, state: State, condition: Value, outcome: int) -> bool:
        trail = self.accesses.trail
        if trail.inputs.value(condition) != outcome:
            if state.source is None and isinstance(condition, Term):
                self.refused.append((condition, outcome))
            return False
        if state.source is not None:
            history, required = history_of(state), condition if outcome else self.values.negate(condition)
            state.record = history._replace(constraints=(*history.constraints, required))
        elif isinstance(condition, Term):
            trail.decide(condition)
        return True

    def opens(self, state: State, misprediction: Misprediction) -> bool:
        return False

    def matters(self, state: State) -> bool:
        return False

    def finished(self, state: State) -> None:
        pass

    def read_outside(self, state: State, site: Site, inside: Value) -> None:
        """The solver may not move the index, since that could undo the run that led here."""
        if isinstance(inside, Term) and self.constrain(state, inside, 1):
            self.in_bounds.append(inside)

    def observe(self, state: State, site: Site, views: list[Value]) -> None:
        if state.source is None:
            return
        trail, history = self.accesses.trail, history_of(state)
        for value in (*views, *[step.wrong for step in history.followed]):
            trail.inputs.value(value)
        # Both runs get every input that this one has needed.
        agreements: SharedList[Value] | None = _listed(trail.inputs.needed)
        # With other values the run might never get here, and its replay might never end.
        decisive = set(islice(trail.inputs.needed, self._decisive))
        kept = [
            trail.unchanged(term)
            for term in walk([*views, *history.constraints])
            if term in decisive or isinstance(term, Dependent)
        ]
        state.record = history._replace(
            assignment=trail.inputs.snapshot(),
            constraints=(*history.constraints, *kept),
            agreements=agreements,
        )
        super().observe(state, site, views)
        state.record = history

    def _failed(self, suspect: Suspect, stop: Stop) -> None:
        """Another run may do better."""

    def _judging(self, state: State, address: Value) -> None:
        """Gives the window what the run knows of its read's address, as the full search would have it."""
        trail, history = self.accesses.trail, history_of(state)
        tested = history.followed[0].tested
        decisions = trail.bearing_on([address, *tested])
        # The branch may have been run again, with terms for its counts.
        decisions += [Decision(each, trail.inputs.value(each)) for each in tested if _is_condition(each)]
        facts = trail.facts(address, decisions)
        state.facts = facts.with_arcs(state.facts.arcs | facts.arcs)
        for pointer, end in self.accesses.pointers.extents.items():
            self.function.bounds.extents.extend(state, self.values.domain, pointer, end)
        self.values.facts = state.facts
        trail.inputs.value(address)
        state.record = history._replace(
            assignment=trail.inputs.snapshot(),
            constraints=tuple(dict.fromkeys((*trail.conditions(decisions), *history.constraints))),
            accesses=_listed(self.accesses.recent),
        )
