"""Which values of the whole program depend on which, and how near each is to the attacker's data."""

import heapq
from collections.abc import Callable, Iterable
from enum import IntEnum, auto
from typing import Final, NamedTuple

from specsym.scan.flow.edge_set import EdgeSet

type Node = int


class NodeRole(IntEnum):
    SOURCE = auto()
    ARGUMENT = auto()
    RESULT = auto()
    LOAD = auto()
    STORE = auto()
    CHOICE = auto()
    """A value that a branch chooses: control dependence."""
    REACHED = auto()
    """Whether a block runs at all."""
    CELL = auto()
    """A few bytes of memory."""
    BUFFER = auto()
    WILD = auto()
    """Bytes of any of the objects that could not be told apart."""
    ANY_CALL = auto()
    """An argument of any of the calls whose targets are not known."""
    CLAMP = auto()
    """A value that is kept below a bound with no branch."""
    LINK = auto()
    """Only passes values on."""


class Trust(IntEnum):
    """How far a source is from being certainly the attacker's. It is the first cost of a chain."""

    INPUT = 0
    ARGUMENT = 1 << 16
    KERNEL_STATE = 2 << 16
    """What the kernel gives a module, with no sign that user space or the network controls it."""
    UNKNOWN_CALL = 3 << 16


THROUGH_CONTROL: Final = 1 << 30
"""A chain that costs this much needs control dependence."""
_STEP_COSTS: Final = {NodeRole.CHOICE: THROUGH_CONTROL, NodeRole.WILD: Trust.UNKNOWN_CALL}


class Taint(NamedTuple):
    """The nodes that the attacker's data reaches, each by its cheapest chain."""

    costs: dict[Node, int]
    parents: dict[Node, Node]

    def chain(self, node: Node) -> list[Node]:
        """From the source."""
        nodes = [node]
        while nodes[-1] in self.parents:
            nodes.append(self.parents[nodes[-1]])
        return nodes[::-1]


class FlowGraph:
    def __init__(self) -> None:
        self.roles: list[NodeRole] = []
        self.sites: list[int] = []
        """The instruction that makes each value, or 0."""
        self.users: list[list[Node]] = []
        self.makers: list[list[Node]] = []
        self.addressed: dict[Node, list[Node]] = {}
        """The loads whose address depends on a node. An attacker who picks the entry picks the value."""
        self.sources: dict[Node, tuple[Trust, str]] = {}
        self.requests: set[Node] = set()
        """The sources of the kernel's that say what a module is asked to do. They may come from anywhere."""
        self.guessed: set[Node] = set()
        """What may or may not hold the values that lead to it, such as the result of unknown code."""
        self.guessed_edges = EdgeSet()
        """Between an array of unknown length, and a later member or variable that it may or may not cover."""

    def node(self, role: NodeRole, site: int = 0) -> Node:
        self.roles.append(role)
        self.sites.append(site)
        self.users.append([])
        self.makers.append([])
        return len(self.roles) - 1

    def source(self, trust: Trust, description: str, site: int) -> Node:
        node = self.node(NodeRole.SOURCE, site)
        self.sources[node] = trust, description
        return node

    def connect(self, maker: Node, user: Node) -> None:
        self.users[maker].append(user)
        self.makers[user].append(maker)

    def select(self, makers: Iterable[Node], load: Node) -> None:
        for maker in makers:
            self.addressed.setdefault(maker, []).append(load)

    def taint(self) -> Taint:
        """All that input may have a hand in."""
        costs: dict[Node, int] = {node: trust for node, (trust, _) in self.sources.items()}
        return self.spread(costs, lambda node: (*self.users[node], *self.addressed.get(node, ())))

    def spread(self, costs: dict[Node, int], users: Callable[[Node], Iterable[Node]]) -> Taint:
        parents: dict[Node, Node] = {}
        queue = sorted((cost, node) for node, cost in costs.items())
        while queue:
            cost, node = heapq.heappop(queue)
            if cost > costs[node]:
                continue
            for user in users(node):
                further = cost + _STEP_COSTS.get(self.roles[user], 1)
                if further < costs.get(user, further + 1):
                    costs[user], parents[user] = further, node
                    heapq.heappush(queue, (further, user))
        return Taint(costs, parents)
