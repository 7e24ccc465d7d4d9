"""Follows what a steered read yields to the instructions that reveal it, within the window."""

import sys
from collections import deque
from itertools import islice
from typing import Final, NamedTuple

from specsym.binary.cfg import Block, Exit
from specsym.binary.cfg.windows import Reached, WindowGraph
from specsym.model.findings import Channel
from specsym.scan.flow.graph import Node, NodeRole
from specsym.scan.flow.record import ScanRecord

_NEARBY_BLOCKS: Final = 12
_NEARBY_VALUES: Final = 32
_NOT_FOLLOWED: Final = (NodeRole.CHOICE, NodeRole.REACHED, NodeRole.WILD)


class Transmit(NamedTuple):
    distance: int
    """From the read."""
    address: int
    channel: Channel
    outermost: int


class TransmitSearch:
    """For one read. Once it has a transmit, it looks at no more than `effort` blocks and values.

    `complete` says whether it found them all.
    """

    def __init__(
        self, record: ScanRecord, windows: WindowGraph, read: int, block: Block, index: int, effort: int
    ) -> None:
        self.complete = True
        self.sharers: set[int] = set()
        self.through_memory = False
        """Whether the value is stored through a pointer, and loaded again within the window."""
        self._record = record
        self._windows = windows
        self._read, self._block, self._index = read, block, index
        self._effort = effort
        self._found: set[Transmit] = set()
        self._is_call = read == block.last.address and block.exit not in (Exit.FALL, Exit.UNDECODED)
        self._most_blocks = self._most_values = sys.maxsize
        fenced = windows.is_fenced(block, read, block.end)
        self._ahead = None if fenced else windows.blocks_after(block, self.sharers)

    def run_nearby(self, value: Node, limit: int) -> list[Transmit]:
        """Only the nearest blocks and values. To show that a use lies outside the window takes them all."""
        self._most_blocks, self._most_values = _NEARBY_BLOCKS, _NEARBY_VALUES
        found, self.complete = self.run(value, limit), False
        return found

    def run(self, value: Node, limit: int) -> list[Transmit]:
        """Those within `limit` instructions, accesses before branches and then the nearest first."""
        graph, found = self._record.graph, self._found
        pending, seen = deque([(value, 0, False)]), {value}
        while pending and self.complete and len(seen) <= self._most_values:
            node, made_at, aliased = pending.popleft()
            for site, channel in self._record.transmits.get(node, ()):
                # One instruction may both load a pointer and jump to it, and one call may do much more.
                at_once = site == self._read and (channel is Channel.BRANCH or self._is_call)
                reached = Reached(0, self._block.function) if at_once else self._distance(site)
                if reached and made_at <= reached.distance <= limit:
                    found.add(Transmit(reached.distance, site, channel, reached.outermost))
                    self.through_memory |= aliased
            for user in islice(graph.users[node], self._most_values):
                if found and len(seen) > self._effort:
                    self.complete = False
                    break
                if user not in seen and graph.roles[user] not in _NOT_FOLLOWED:
                    seen.add(user)
                    if (site := graph.sites[user]) in (0, self._read) or graph.roles[user] is NodeRole.RESULT:
                        pending.append((user, made_at, aliased))
                    # The graph knows nothing of order: there, a load may see a store that follows it.
                    elif (reached := self._distance(site)) and made_at <= reached.distance <= limit:
                        stored = graph.roles[user] in (NodeRole.STORE, NodeRole.LOAD)
                        through = aliased or user in self._record.indirect_stores
                        pending.append((user, reached.distance if stored else made_at, through))
        return sorted(found, key=lambda transmit: (transmit.channel is Channel.BRANCH, transmit))

    def _distance(self, site: int) -> Reached | None:
        windows, block = self._windows, self._block
        if (position := windows.position(site)) is None:
            return None
        other, index = position
        if other is block and self._index < index:
            fenced = windows.is_fenced(block, self._read, site)
            return None if fenced else Reached(index - self._index, block.function)
        if self._ahead is None:
            return None
        way = self._ahead.way_to(other.address, self._effort if self._found else self._most_blocks)
        if way is None and self._found and not self._ahead.is_finished:
            self.complete = False
            return None
        way = way or windows.past_open_calls(self._ahead, other.address)
        if way is None or windows.is_fenced(other, other.address, site):
            return None
        distance, outermost = way
        return Reached(len(block.instructions) - self._index + distance + index, outermost)
