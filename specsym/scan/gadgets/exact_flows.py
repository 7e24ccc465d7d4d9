"""What is computed from a source by no guess, choice or look-up in a table, and by no clamp."""

from collections.abc import Iterator
from typing import Final

from specsym.scan.flow.graph import Node, NodeRole, Taint, Trust
from specsym.scan.flow.record import ScanRecord

_INEXACT: Final = (NodeRole.CHOICE, NodeRole.REACHED, NodeRole.WILD, NodeRole.ANY_CALL)


class ExactFlows:
    def __init__(self, record: ScanRecord) -> None:
        self._record, self._graph = record, (graph := record.graph)
        self._inexact = graph.guessed.union(node for node, role in enumerate(graph.roles) if role in _INEXACT)
        if record.image.own_modules[0].elf.is_kernel_code:
            known = len(graph.roles)
            record.memory.solve_without(self._inexact, record.reloads)
            self._inexact |= record.memory.cells
            self._inexact.update(at for at in range(known, len(graph.roles)) if graph.roles[at] in _INEXACT)
        self.clamped = record.zeroing_clamps.union(*map(self._reloads_of, record.zeroing_clamps))
        """The values that a clamp has made safe to index with."""

    def of_input(self, *, by_trust: bool) -> Taint:
        """Without `by_trust` the shortest chain wins, whatever its source."""
        sources = self._graph.sources.items()
        costs = {node: trust * by_trust for node, (trust, _) in sources if trust < Trust.KERNEL_STATE}
        return self._graph.spread(costs, self._users)

    def of_requests(self) -> Taint:
        """A request that is kept in an object has become its state."""
        kept = self._record.indirect_stores
        costs = dict.fromkeys(self._graph.requests, int(Trust.KERNEL_STATE))
        return self._graph.spread(costs, lambda node: () if node in kept else self._users(node))

    def _users(self, node: Node) -> Iterator[Node]:
        for user in self._graph.users[node]:
            if not (
                user in self._inexact or user in self.clamped or self._graph.guessed_edges.has(node, user)
            ):
                yield user

    def _reloads_of(self, clamp: Node) -> Iterator[Node]:
        """After `request->index = array_index_nospec(request->index, n)`, the loads of that member."""
        graph, block_at = self._graph, self._record.program.block_at
        stores = [user for user in graph.users[clamp] if graph.roles[user] is NodeRole.STORE]
        written = {read for store in stores for cell in graph.users[store] for read in graph.users[cell]}
        loads = (maker for maker in graph.makers[clamp] if graph.roles[maker] is NodeRole.LOAD)
        own = block_at(graph.sites[clamp])
        for cell in written.intersection(cell for load in loads for cell in graph.makers[load]):
            for load in (
                graph.users[cell] if graph.roles[cell] is NodeRole.CELL and cell not in self._inexact else ()
            ):
                # A function's nodes are numbered in the order in which its blocks first run.
                other = block_at(graph.sites[load])
                if load > clamp or (own and other and own.function != other.function):
                    yield load
