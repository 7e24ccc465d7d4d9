"""Sorts gadgets into two tiers.

A gadget is *likely* if a branch in its window checks its index against a bound, and the attacker may well
pick that index. Any other is *doubtful*: a report counts it and lists it only on request, and `harden`
closes it too.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Set
from enum import StrEnum
from functools import cache, partial
from typing import Final, NamedTuple

from specsym.binary.cfg import Exit, Program
from specsym.binary.cfg.windows import MispredictedEdge
from specsym.scan.domain import DRIFTING
from specsym.scan.flow.graph import THROUGH_CONTROL, Node, NodeRole, Taint, Trust
from specsym.scan.flow.record import IndexedAccess, ScanRecord
from specsym.scan.gadgets.exact_flows import ExactFlows
from specsym.scan.gadgets.index_checks import IndexChecks, TestedValue

_TESTED_THROUGH: Final = frozenset({NodeRole.ARGUMENT, NodeRole.LOAD})
_INDEXED_THROUGH: Final = frozenset(NodeRole) - {NodeRole.CLAMP}
_MOST_ORIGINS: Final = 12
_LONG_GADGET: Final = 32
_SHORT_GADGET: Final = 12
"""Instructions from a check to a transmit. So few are worth a look, however input reaches the index."""


class GadgetDoubt(StrEnum):
    """Why a gadget is doubtful, from the least doubt to the most."""

    NONE = ""
    REPEATED = "another gadget stands for all behind the same check"
    SAME_ARRAY = "a gadget of a better rank indexes the same array, in its function or with its variable"
    ELSEWHERE = "its input, its branch and its access all lie in another file"
    LENGTH = "input decides only the length of a copy, or of a library function's buffer"
    DISTANT = "its check lies far from its transmit or its store"
    SWITCH = "it reads the jump table of a switch"
    STEP = "it passes the end of its buffer by only a step, as a loop or a cursor does"
    UNCHECKED = "no branch in its window checks its index"
    CONFINED = "its index is clamped or masked, though perhaps not to the size of its object"
    KERNEL_STATE = "nothing shows that user space or the network controls its index"
    INEXACT = "input reaches its index only through a table, unknown code, or memory that may be another's"
    CHOSEN = "input only chooses its index, by a branch"


class IndexCheck(NamedTuple):
    edge: MispredictedEdge
    nodes: frozenset[Node]
    """What it tests."""
    is_direct: bool
    """It compares the very value, and not a flag or a value that may be the same."""


class Candidates(NamedTuple):
    """The branches that may check an index."""

    same: dict[int, list[TestedValue]]
    related: set[int]

    def __bool__(self) -> bool:
        return bool(self.same or self.related)


class Tiers:
    def __init__(self, record: ScanRecord, taint: Taint) -> None:
        self._record, self._taint = record, taint
        self._is_kernel = record.image.own_modules[0].elf.is_kernel_code
        # A module's arguments are exact sources only where user space is known to control them.
        flows = ExactFlows(record)
        self.exact, self.requested = flows.of_input(by_trust=not self._is_kernel), flows.of_requests()
        self._clamped = flows.clamped
        self._checks = IndexChecks(record, taint.costs.keys())
        self._function_at = cache(partial(_function_at, record.program))
        self._testers: defaultdict[Node, set[int]] = defaultdict(set)
        for branch, tested in record.branches.items():
            for node in filter(self.exact.costs.__contains__, tested):
                for origin in self._origins(node, _TESTED_THROUGH):
                    self._testers[origin].add(branch)

    def index(self, access: IndexedAccess) -> list[Node]:
        """The attacker's own values that move the access."""
        return self._moving(access, self.exact)

    def request(self, access: IndexedAccess) -> list[Node]:
        return self._moving(access, self.requested)

    def _moving(self, access: IndexedAccess, taint: Taint) -> list[Node]:
        if access.site in self._record.bulk_accesses:
            return []
        lengths = self._record.lengths.get(access.site, ())
        return [node for node in access.inputs if node in taint.costs and node not in lengths]

    def arrays(self, access: IndexedAccess) -> set[object]:
        """What it shares with others of its kind: its array, with its function or with its cursor.

        A cursor is the variable of each use of `buffer[position++]`.
        """
        graph, memory, reloads = self._record.graph, self._record.memory, self._record.reloads
        arrays = frozenset(each.root for each in access.pointers if each.root in memory.addresses)
        advanced = (
            node
            for node in self.index(access)
            if graph.roles[node] is NodeRole.LOAD
            and any(graph.roles[user] is NodeRole.STORE for user in graph.users[node])
        )
        cursor = frozenset(
            cell for node in advanced for cell in graph.makers[node] if graph.roles[cell] is NodeRole.CELL
        )
        found: set[object] = {(arrays, cursor, access.value is None)} if arrays and cursor else set()
        # A module's handler serves many commands, and Linux mends each of them apart.
        if not self._is_kernel:
            bases = arrays or {reloads.get(each.root, each.root) for each in access.pointers}
            found.update((base, self._function_at(access.site)) for base in bases)
        return found

    def may_be_picked(self, access: IndexedAccess) -> bool:
        """If not, no check makes the access likely."""
        return bool(
            self.index(access) or (self.request(access) if self._is_kernel else self._may_be_short(access))
        )

    def candidates(self, access: IndexedAccess) -> Candidates:
        if not self.may_be_picked(access):
            return Candidates({}, set())
        record, function, related = self._record, self._function_at(access.site), set[int]()
        for node in self.index(access):
            for origin in self._origins(node, _INDEXED_THROUGH):
                # In a program, a test of the same variable elsewhere is mostly of another of its values.
                is_cell = record.graph.roles[origin] is NodeRole.CELL
                for branch in self._testers.get(origin, ()) if self._is_kernel or not is_cell else ():
                    # A check before a mask may do no more than the mask does.
                    is_free = node in access.unmasked or node in record.masked_tests[branch]
                    if is_free and (is_cell or self._function_at(branch) != function):
                        related.add(branch)
        lengths = self._record.lengths.get(access.site)
        if lengths:
            moving = [node for node in access.inputs if node not in lengths]
            access = access._replace(inputs=moving, unmasked=[at for at in access.unmasked if at in moving])
        return Candidates(self._checks.tests(access), related)

    def _may_be_short(self, access: IndexedAccess) -> bool:
        block = self._record.program.block_at(access.site)
        is_call = block is None or (access.site == block.last.address and block.exit is not Exit.FALL)
        return not (access.value is None or is_call or self._checks.is_cursor(access))

    def check(
        self, access: IndexedAccess, candidates: Candidates, edges: Iterable[MispredictedEdge]
    ) -> IndexCheck | None:
        """The nearest. The end of a loop is none, since the attacker does not pick how far it errs."""
        checks, related = self._checks, None
        for edge in edges:
            if tested := checks.passed(edge, candidates.same.get(edge.branch, [])):
                if not (checks.ends_loop(edge.branch, tested.nodes) or tested.nodes & self._clamped):
                    return IndexCheck(edge, tested.nodes, not tested.is_flag)
            elif not related and edge.branch in candidates.related and checks.is_bounds_check(edge):
                related = IndexCheck(edge, frozenset(self.index(access)), False)
        return related

    def checked_doubt(
        self, access: IndexedAccess, check: IndexCheck, reach: int, onward: int
    ) -> GadgetDoubt | None:
        """`onward` is from the access to its transmit. None if the doubt is of the index's source."""
        is_exact, length = bool(self.index(access)), check.edge.distance + onward
        if self._is_kernel:
            is_asked = check.is_direct and not self.requested.costs.keys().isdisjoint(check.nodes)
            return GadgetDoubt.NONE if is_exact or is_asked else None
        if reach == DRIFTING:
            return GadgetDoubt.STEP
        if (block := self._record.program.block_at(access.site)) and block.exit is Exit.TABLE:
            return GadgetDoubt.SWITCH
        if is_exact and not check.is_direct and length > _SHORT_GADGET:
            return GadgetDoubt.DISTANT
        if is_exact:
            return GadgetDoubt.NONE if length <= _LONG_GADGET else GadgetDoubt.DISTANT
        return GadgetDoubt.NONE if length <= _SHORT_GADGET else None

    def is_never_checked(self, access: IndexedAccess) -> bool:
        """Whether nothing in sight limits an index. For a module, the rest of the kernel mostly does."""
        bases = {pointer.root for pointer in access.pointers if pointer.span}
        return not self._is_kernel and any(
            node in access.unmasked
            and {node} != bases
            and not any(map(self._is_checked, self.exact.chain(node)))
            and not self._is_clamped(node)
            for node in self.index(access)
        )

    def _is_checked(self, node: Node) -> bool:
        """A check of another load from the same place may be on quite another path."""
        testers = () if self._record.graph.roles[node] is NodeRole.CELL else self._testers.get(node, ())
        blocks = filter(None, map(self._record.program.block_at, testers))
        return any(
            self._checks.bounded(block.last.address, way) for block in blocks for way in block.successors
        )

    def _origins(self, node: Node, through: Set[NodeRole]) -> set[Node]:
        """The value, and the nearest of the attacker's values that it was made from by such steps."""
        graph, found = self._record.graph, {node: None}
        pending = deque(found)
        while pending and len(found) < _MOST_ORIGINS:
            each = pending.popleft()
            for maker in graph.makers[each] if graph.roles[each] in through else ():
                # Two bytes of one buffer are two values.
                if (
                    maker in self.exact.costs
                    and maker not in found
                    and graph.roles[maker] is not NodeRole.BUFFER
                ):
                    found[maker] = None
                    pending.append(maker)
        return {*found, *(self._record.reloads.get(each, each) for each in found)}

    def doubt(self, access: IndexedAccess, tainted: list[Node]) -> GadgetDoubt:
        """Of an access that is not likely."""
        if not self._clamped.isdisjoint(access.inputs):
            return GadgetDoubt.CONFINED
        if index := self.index(access):
            if any(self._checks.ends_loop(branch, access.inputs) for branch in self._checks.tests(access)):
                return GadgetDoubt.STEP
            is_free = any(node in access.unmasked and not self._is_clamped(node) for node in index)
            return GadgetDoubt.UNCHECKED if is_free else GadgetDoubt.CONFINED
        if not self.exact.costs.keys().isdisjoint(access.inputs):
            return GadgetDoubt.LENGTH
        if access.length_checks and self._taint.costs.keys().isdisjoint(access.inputs):
            return GadgetDoubt.STEP
        nearest = min(tainted, key=self._taint.costs.__getitem__)
        if self._taint.costs[nearest] >= THROUGH_CONTROL:
            return GadgetDoubt.CHOSEN
        source = self._taint.chain(nearest)[0]
        is_state = self._record.graph.sources[source][0] is Trust.KERNEL_STATE
        return GadgetDoubt.KERNEL_STATE if is_state else GadgetDoubt.INEXACT

    def _is_clamped(self, node: Node) -> bool:
        return any(self._record.graph.roles[each] is NodeRole.CLAMP for each in self.exact.chain(node))


def _function_at(program: Program, site: int) -> int:
    block = program.block_at(site)
    return block.function if block else 0
