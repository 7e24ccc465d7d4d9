"""The ways that runs did not go, and which of them to try next."""

import math
from collections import Counter, defaultdict, deque
from typing import Final, NamedTuple

from specsym.checker.directed.distances import Distance, Position
from specsym.checker.directed.trail import Trail
from specsym.machine.values.terms import Term

_KEPT: Final = 6
"""For each place, the latest."""
_TRIES: Final = 4
"""Of each place, for one gadget."""
_TRIED: Final = 40
_VISITED: Final = 80
"""Both in instructions of distance: a way that is new goes before one that is a little nearer."""


class Turn(NamedTuple):
    """The run would have gone that way if the condition had that outcome."""

    trail: Trail
    condition: Term
    outcome: int
    position: int
    """The number of decisions before it."""


class Way(NamedTuple):
    """Where a turn leads."""

    source: int
    target: Position
    read: int = 0
    """If it is the last thing that a gadget lacks, that gadget's read."""
    rank: int = 0
    """Of the branch among that gadget's."""


class Turns:
    def __init__(self) -> None:
        self._waiting: defaultdict[Way, deque[Turn]] = defaultdict(lambda: deque(maxlen=_KEPT))
        self._tries = Counter[tuple[int, Way]]()
        self.visited: set[Way] = set()
        self.avoided: set[int] = set()
        """The blocks that a run has turned back from."""
        self.detour: Turn | None = None
        """Around the latest of those. It goes first."""

    def add(self, way: Way, turn: Turn) -> None:
        self._waiting[way].append(turn)

    def take(self, read: int, distance: Distance) -> Turn | None:
        """The most promising for the gadget with that read."""
        if detour := self.detour:
            self.detour = None
            return detour

        def cost(way: Way) -> float:
            if (tries := self._tries[read, way]) >= _TRIES or not self._waiting[way]:
                return math.inf
            if way.read:
                return _TRIED * tries + _VISITED * way.rank if way.read == read else math.inf
            return distance(way.target) + _TRIED * tries + _VISITED * (way in self.visited)

        best = min(self._waiting, key=cost, default=None)
        if best is None or cost(best) == math.inf:
            return None
        self._tries[read, best] += 1
        return self._waiting[best].pop()
