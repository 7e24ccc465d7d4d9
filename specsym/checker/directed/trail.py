"""What one run took its inputs to be: the way that each branch went, and where each address lay."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from specsym.arch.operations import compare
from specsym.checker.directed.inputs import DEPENDENT, Dependent, RunInputs
from specsym.checker.smt.assignment import Assignment
from specsym.checker.smt.queries import Queries, Query, connected_support
from specsym.checker.smt.solver import Undecided
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.facts import Arc, Facts
from specsym.machine.values.terms import Term, Value, walk

_KEPT_IN_QUERY: Final = 48
"""Earlier decisions, latest first. The next run shows whether any other has changed."""


class Decision(NamedTuple):
    condition: Term
    outcome: int
    is_repeated: bool = False
    """Whether its branch has decided something before, as a loop's does."""


class Trail:
    def __init__(self, values: Values, inputs: RunInputs) -> None:
        self._values = values
        self.inputs = inputs
        self.decisions: list[Decision] = []
        self.pinned: dict[Term, int] = {}
        """Each term that the run has acted on, with its value."""
        self.pointers: dict[Term, int] = {}
        """The inputs that it has followed, each with the number of decisions before that."""

    def pin(self, term: Term) -> int:
        if (value := self.pinned.get(term)) is None:
            value = self.pinned[term] = self.inputs.value(term)
        return value

    def decide(self, condition: Term, *, is_repeated: bool = False) -> int:
        is_new, outcome = condition not in self.pinned, self.pin(condition)
        if is_new:
            self.decisions.append(Decision(condition, outcome, is_repeated))
        return outcome

    def position_of(self, condition: Term) -> int:
        return next((at for at, each in enumerate(self.decisions) if each.condition is condition), 0)

    def survives(self, changed: Term) -> bool:
        """Whether the run so far would have been the same, now that an input has another value."""
        affected = (term for term in self.pinned if term.support & changed.support)
        return all(self.inputs.value(term) == self.pinned[term] for term in affected)

    def conditions(self, decisions: Sequence[Decision]) -> Iterator[Value]:
        return (each.condition if each.outcome else self._values.negate(each.condition) for each in decisions)

    def bearing_on(self, roots: Sequence[Value]) -> list[Decision]:
        support = connected_support(roots, ())
        return [each for each in self.decisions if each.condition.support & support]

    def facts(self, index: Value, decisions: Sequence[Decision]) -> Facts:
        """What the decisions show. A loop's count was this run's choice, so it does not fix the index."""
        exact = self._facts(index, decisions)
        if not isinstance(index, Term) or not exact.narrow(index).fixed:
            return exact
        if self._facts(index, [each for each in decisions if not each.is_repeated]).narrow(index).fixed:
            return exact
        arcs = {term: _with_neighbours(term, *arc) for term, arc in exact.arcs.items()}
        return exact.with_arcs(arcs)

    def _facts(self, index: Value, decisions: Sequence[Decision]) -> Facts:
        # Its other values are not known, and a wide range would pass for an index that nothing limits.
        entries = (term for term in walk([index], _is_dependent) if isinstance(term, Dependent))
        arcs: dict[Term, Arc] = {term: _with_neighbours(term, term.value, term.value) for term in entries}
        facts = Facts(self._values.domain, arcs)
        for condition, outcome, _ in decisions:
            facts = facts.assuming(condition, outcome) or facts
        return facts

    def inputs_for(self, wanted: Value, position: int, queries: Queries) -> Assignment | None:
        """Inputs under which it holds: with the decisions before `position` if they can, else without.

        Addresses are left free. The next run finds where they lie.
        """
        if not isinstance(wanted, Term):
            return None
        support = wanted.support & ~DEPENDENT
        related = (each for each in reversed(self.decisions[:position]) if each.condition.support & support)
        earlier = list(self.conditions(list(islice(related, _KEPT_IN_QUERY))))
        for conditions in ([wanted, *earlier], [wanted])[: 1 + bool(earlier)]:
            settled = [term for term in walk(conditions) if self._is_settled(term, position)]
            query = Query((*conditions, *map(self.unchanged, settled)))
            self.inputs.holds(query.holds)
            with suppress(Undecided):
                if found := queries.satisfy(query, self.inputs.snapshot(), Facts(self._values.domain)):
                    return found
        return None

    def unchanged(self, term: Term) -> Value:
        return self._values.apply(compare("eq", term.abstract.bits), term, self.inputs.value(term))

    def _is_settled(self, term: Term, position: int) -> bool:
        """The solver may not choose a dependent number, or move a pointer that has been followed."""
        return isinstance(term, Dependent) or self.pointers.get(term, position + 1) <= position


def _is_dependent(term: Term) -> bool:
    return bool(term.support & DEPENDENT)


def _with_neighbours(term: Term, first: int, last: int) -> Arc:
    if first != last or term.abstract.bits == 1:
        return first, last
    return max(first - 1, term.abstract.low), min(last + 1, term.abstract.high)
