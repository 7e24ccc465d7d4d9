"""Finds the bounds checks of an index: the branches that compare that very value with an upper bound.

Such a check shows that the program itself does not trust the value, wherever it came from.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Set
from functools import cache, partial
from typing import Final, NamedTuple

from specsym.binary.cfg.windows import MispredictedEdge
from specsym.scan.clamps import bounded_operands
from specsym.scan.flow.graph import FlowGraph, Node, NodeRole
from specsym.scan.flow.record import IndexedAccess, Operand, ScanRecord

_MOST_COPIES: Final = 48
_PASSING: Final = (NodeRole.ARGUMENT, NodeRole.LINK)
_MEMORY: Final = (NodeRole.CELL, NodeRole.BUFFER, NodeRole.WILD)


class TestedValue(NamedTuple):
    branch: int
    slot: int
    nodes: frozenset[Node]
    masked: frozenset[Node]
    """Those of them that are under a mask already."""
    is_flag: bool
    """The branch tests only the outcome of an earlier comparison."""


class IndexChecks:
    def __init__(self, record: ScanRecord, tainted: Set[Node]) -> None:
        self._record, self._tainted = record, tainted
        self.bounded = cache(partial(_bounded, record))
        self._stores = cache(partial(_stores_seen_by, record.graph, tainted))
        self._tested: defaultdict[Node, list[TestedValue]] = defaultdict(list)
        for branch, operands in record.operands.items():
            for slot, operand in operands.items():
                for tested in self._values(branch, slot, operand):
                    for node in tested.nodes if tested.is_flag else sorted(tested.nodes)[-1:]:
                        self._tested[node].append(tested)

    def _values(self, branch: int, slot: int, operand: Operand) -> Iterator[TestedValue]:
        nodes = self._first_loads(operand.inputs)
        yield TestedValue(branch, slot, nodes, nodes - self._first_loads(operand.unmasked), operand.is_flag)
        for store in self._stores(operand.inputs[0]) if len(operand.inputs) == 1 else ():
            if store in self._record.flags:
                compared = self._first_loads(self._record.graph.makers[store])
                yield TestedValue(branch, slot, compared, frozenset(), True)

    def _first_loads(self, nodes: Iterable[Node]) -> frozenset[Node]:
        reloads = self._record.reloads
        return frozenset([reloads.get(node, node) for node in nodes if node in self._tainted])

    def tests(self, access: IndexedAccess) -> dict[int, list[TestedValue]]:
        """By branch, the values that the index is made from, with no mask or clamp after the test."""
        free, found = self._copied(access.unmasked), defaultdict[int, list[TestedValue]](list)
        index = free | self._first_loads(access.inputs)
        for node in index:
            for tested in self._tested.get(node, ()):
                if (
                    node in free
                    if tested.is_flag
                    else tested.nodes <= index and tested.nodes - free <= tested.masked
                ):
                    found[tested.branch].append(tested)
        return found

    def _copied(self, nodes: Iterable[Node]) -> frozenset[Node]:
        """These, and what callers, or the one store that a load may see, put in them."""
        graph = self._record.graph
        found = dict.fromkeys(node for node in nodes if node in self._tainted)
        pending, most = deque(found), len(found) + _MOST_COPIES
        while pending and len(found) < most:
            node = pending.popleft()
            copies = [node] if graph.roles[node] in _PASSING else self._stores(node)
            for maker in graph.makers[copies[0]][:_MOST_COPIES] if len(copies) == 1 else ():
                if maker in self._tainted and maker not in found and graph.roles[maker] not in _MEMORY:
                    found[maker] = None
                    pending.append(maker)
        return self._first_loads(found)

    def passed(self, edge: MispredictedEdge, tests: list[TestedValue]) -> TestedValue | None:
        """The value that the edge says is small enough."""
        bounded = (t for t in tests if t.is_flag or t.slot in self.bounded(edge.branch, edge.successor))
        return min(bounded, key=lambda tested: tested.is_flag, default=None)

    def is_bounds_check(self, edge: MispredictedEdge) -> bool:
        """Of whatever value."""
        tested = self._record.branches[edge.branch]
        return bool(self.bounded(edge.branch, edge.successor)) and not self.ends_loop(edge.branch, tested)

    def ends_loop(self, branch: int, nodes: Iterable[Node]) -> bool:
        """Whether the branch leaves a loop that moves one of those values on."""
        blocks, block = self._record.program.blocks, self._record.program.block_at(branch)
        if block is None or all(
            blocks[at].loop_depth >= block.loop_depth for at in block.successors if at in blocks
        ):
            return False
        choices = filter(None, map(self._record.choices.get, nodes))
        return any(each.of_rounds and branch in each.branches for each in choices)

    def is_cursor(self, access: IndexedAccess) -> bool:
        """Whether its own block moves the index on, as in `buffer[position++]`."""
        graph, block = self._record.graph, self._record.program.block_at(access.site)
        assert block is not None
        for load in (node for node in access.unmasked if graph.roles[node] is NodeRole.LOAD):
            for store in graph.users[load]:
                if graph.roles[store] is NodeRole.STORE and block.address <= graph.sites[store] < block.end:
                    read = set(graph.makers[load])
                    if any(not read.isdisjoint(graph.users[cell]) for cell in graph.users[store]):
                        return True
        return False


def _stores_seen_by(graph: FlowGraph, tainted: Set[Node], load: Node) -> list[Node]:
    """Those that may give it input, if it is a load and they are few."""
    found = [load] if graph.roles[load] is NodeRole.LOAD else []
    for role in (NodeRole.CELL, NodeRole.CELL, NodeRole.STORE):
        if sum(len(graph.makers[node]) for node in found) > _MOST_COPIES:
            return []
        found = [
            at for node in found for at in graph.makers[node] if graph.roles[at] is role and at in tainted
        ]
    return list(dict.fromkeys(found))


def _bounded(record: ScanRecord, branch: int, successor: int) -> Set[int]:
    """In a module, a test for equality mostly picks a command."""
    block, image = record.program.block_at(branch), record.image
    assert block is not None
    lifted = list(filter(None, (image.instruction(each.address, each.size) for each in block.instructions)))
    return bounded_operands(
        lifted,
        record.operands[branch].keys(),
        taken=successor == block.last.target,
        by_equality=not image.own_modules[0].elf.is_kernel_code,
    )
