"""The loops of the code that has run, and an order of its instructions in which each loop is one stretch.

It only guides where states are joined and widened, so a missing or a spurious edge costs no soundness.
"""

from collections.abc import Iterator, Mapping, Sequence, Set

from specsym.arch.flow_base import CALLS, LEAVING, ControlKind
from specsym.binary.image import Image


class LoopNest:
    def __init__(self, image: Image) -> None:
        self._image = image
        self.ranks: dict[int, int] = {}
        """A loop's head comes after its body, so that one round ends before the next starts."""
        self.calls: dict[int, int] = {}
        """The call before each return address."""
        self._calling: set[int] = set()
        self._straight_from: dict[int, int] = {}
        self.heads: set[int] = set()
        self.innermost: set[int] = set()
        """The heads of the loops with no loop and no call in them."""
        self.exits: dict[int, list[int]] = {}
        """For a branch, the heads of the loops that it may leave."""

    def add(self, entry: int) -> None:
        """Ranks all that is new and can be reached from there, calls apart."""
        edges = self._edges_from(entry)
        for address in self._ordered(edges, edges.keys(), [entry]):
            self.ranks[address] = len(self.ranks)

    def _edges_from(self, entry: int) -> dict[int, list[int]]:
        image, edges, pending = self._image, dict[int, list[int]](), [entry]
        while pending:
            if (start := pending.pop()) in edges or start in self.ranks:
                continue
            edges[start] = []
            for each in image.arch.decoder.decode(image.code(start), start):
                following = each.address + each.size
                jumps = each.kind in (ControlKind.BRANCH, ControlKind.JUMP) and each.target is not None
                edges[each.address] = [each.target] if jumps and each.target else []
                edges[each.address] += [] if each.kind in LEAVING else [following]
                if each.kind in CALLS:
                    self.calls[following] = each.address
                    self._calling.add(each.address)
                elif each.kind < ControlKind.CALL:
                    self._straight_from[following] = each.address
                pending += edges[each.address]
                if each.kind in LEAVING or following in edges or following in self.ranks:
                    break
        return edges

    def _ordered(
        self, edges: Mapping[int, Sequence[int]], nodes: Set[int], roots: list[int]
    ) -> Iterator[int]:
        """Bourdoncle's order: the components in turn, each without its head in the same way."""
        for component in _components(edges, nodes, roots):
            head, body = component[0], set(component)
            # States wait only where a block starts.
            while self._straight_from.get(head) in body:
                head = self._straight_from[head]
            body.remove(head)
            if body or head in edges[head]:
                self.heads.add(head)
                for address in component:
                    if any(to != head and to not in body for to in edges[address]):
                        self.exits.setdefault(address, []).append(head)
                yield from self._ordered(edges, body, list(edges[head]))
                if self.heads.isdisjoint(body) and self._calling.isdisjoint(component):
                    self.innermost.add(head)
            yield head


def _components(edges: Mapping[int, Sequence[int]], nodes: Set[int], roots: list[int]) -> list[list[int]]:
    """The strongly connected components in topological order, each with its first entry first (Gabow)."""
    found: list[list[int]] = []
    stack: list[int] = []
    positions: dict[int, int] = {}
    boundaries: list[int] = []
    done = set[int]()
    walk: list[tuple[int | None, Iterator[int]]] = [(None, iter(roots))]
    while walk:
        node, following = walk[-1]
        if (to := next(following, None)) is None:
            walk.pop()
            if node is not None and boundaries[-1] == positions[node]:
                found.append(stack[boundaries.pop() :])
                del stack[positions[node] :]
                done.update(found[-1])
        elif to in nodes and to not in positions:
            positions[to] = len(stack)
            boundaries.append(len(stack))
            stack.append(to)
            walk.append((to, iter(edges[to])))
        elif to in nodes and to not in done:
            while boundaries[-1] > positions[to]:
                boundaries.pop()
    return found[::-1]
