"""What each pointer may point to, and so which stores each load may see.

It is Andersen's analysis, by offset. A pointer with too many targets becomes wild: it stands for every
object that any wild pointer has held. So no node changes more than a few times, and the cost is near linear.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Set
from functools import cache
from typing import Final, NamedTuple

from specsym.binary.image import Image
from specsym.scan.domain import UNBOUNDED, Pointer
from specsym.scan.flow.areas import Area, CellKind, MemoryNode, MemoryObject
from specsym.scan.flow.edge_set import EdgeSet
from specsym.scan.flow.graph import FlowGraph, Node, NodeRole, Trust
from specsym.scan.flow.pointer_sets import PointerSets

_LARGEST_TABLE: Final = 1 << 14
_LONGEST_RECORD: Final = 1024
_WIDEST_CELL: Final = 8
_WIDEST_WILD_FIELD: Final = 16


class _Access(NamedTuple):
    pointer: Pointer
    size: int
    node: Node
    writes: bool


type TargetCallback = Callable[[MemoryObject, int, int], None]
"""Told of each object that a node may point to, with the offset and span."""


def _rounded(offset: int, digits: int) -> int:
    """Down, to so many binary digits. Long cells all overlap each other, so there must be few."""
    dropped = max(offset.bit_length() - digits, 0)
    return offset >> dropped << dropped


class PointsTo:
    def __init__(self, image: Image, graph: FlowGraph, most_targets: int) -> None:
        self.globals = Area()
        self.wild = MemoryObject(Area(), 0)
        self.constant = MemoryObject(Area(), 0)
        """Stands for all read-only data that holds no pointer."""
        self.pointers = PointerSets(self.wild, most_targets)
        self.addresses: dict[Node, int] = {}
        """Of the nodes that stand for constant addresses in the image."""
        self.cells: set[Node] = set()
        self._image = image
        self._graph = graph
        self._most_targets = most_targets
        self._word = image.arch.word
        self._wild_loads = Area()
        """Between the stores to escaped objects and the wild loads. `wild` has the wild stores."""
        self._roots: dict[MemoryObject, Node] = {}
        self._watchers: dict[Node, list[TargetCallback]] = {}
        self._linked = EdgeSet()
        self._opened: deque[tuple[Area, int, int, MemoryNode, bool]] = deque()
        self._constants: dict[int, Node | None] = {}
        self._doubts: dict[tuple[Area, int, bool], Node] = {}
        self._has_solved = False
        self._accesses: list[_Access] = []
        self._direct_accesses: list[tuple[Area, int, int, Node, bool, CellKind]] = []

    def root(self, target: MemoryObject) -> Node:
        """A node that points to the object."""
        node = self._roots.get(target)
        if node is None:
            node = self._roots[target] = self._graph.node(NodeRole.LINK)
            self.pointers.point(node, target)
        return node

    def global_root(self, address: int) -> Node | None:
        if address not in self._constants:
            target = self._global(address)
            self._constants[address] = None
            if target is not None:
                self._constants[address] = node = self._graph.node(NodeRole.LINK)
                self.addresses[node] = address
                self.pointers.point(node, target)
        return self._constants[address]

    def _global(self, address: int) -> MemoryObject | None:
        image = self._image
        if address <= 0xFFFF or (segment := image.segment_at(address)) is None:
            return None
        if (
            segment.writable
            or segment.executable
            or any(self._filed_pointers(address, address + _LONGEST_RECORD))
        ):
            return MemoryObject(self.globals, address)
        return self.constant

    def _filed_pointers(self, start: int, end: int) -> Iterable[int]:
        image, word = self._image, self._word
        segment = image.segment_at(start)
        if segment is not None and not image.import_at(start):
            end = min(end, start + _LARGEST_TABLE, segment.start + len(segment.data))
            for at in range(start - start % word, end, word):
                value = int.from_bytes(segment.data[at - segment.start : at - segment.start + word], "little")
                if value > 0xFFFF and image.segment_at(value):
                    yield value

    def move(self, pointer: Pointer, user: Node) -> None:
        """The user may hold that pointer."""
        root, offset, span = self._rebased(pointer)
        self.pointers.move(root, user, offset, span)

    def _rebased(self, pointer: Pointer) -> Pointer:
        """Where globals share an anchor, as they do the GOT on i386, the displacement picks the object."""
        root, offset, span = pointer
        anchor = self.addresses.get(root) if offset and self._image.arch.shares_anchors else None
        if anchor is None or (offset < 0 and not self._image.is_linkage(anchor)):
            return pointer
        own = self.global_root(anchor + offset)
        return pointer if own is None else Pointer(own, 0, span)

    def link(self, maker: Node, user: Node) -> None:
        if self._linked.add(maker, user):
            self._graph.connect(maker, user)
            self.pointers.move(maker, user, 0, 0)

    def watch(self, node: Node, watcher: TargetCallback) -> None:
        self._watchers.setdefault(node, []).append(watcher)
        if self._has_solved:
            for target in self.pointers.targets(node):
                watcher(*target)

    def access(self, pointer: Pointer, size: int, node: Node, *, writes: bool) -> None:
        """The node is written to, or read from, `size` bytes there."""
        self._accesses.append(_Access(pointer, size, node, writes))
        pointer, graph = self._rebased(pointer), self._graph
        # A module's objects are structures, which only a copy from outside fills from end to end.
        is_into_record = (
            writes
            and self._image.own_modules[0].elf.is_kernel_code
            and not any(graph.roles[maker] is NodeRole.SOURCE for maker in graph.makers[node])
        )

        def reached(target: MemoryObject, offset: int, span: int) -> None:
            if target is self.constant:
                return
            offset, length = offset + pointer.offset, span + pointer.span + size
            if length <= (_WIDEST_WILD_FIELD if target is self.wild else UNBOUNDED - 1):
                start, end = target.base + offset, target.base + offset + length
            elif target is self.wild:
                start = _rounded(max(offset, 0), 1)
                end = self.end_of(target.area, start)
            else:
                start, end = self._stretch(target, offset)
                self._run_on(target.area, end, node, writes)
            is_indexed = span or pointer.span or size >= UNBOUNDED
            is_open = is_indexed and (offset > 0 or is_into_record or self._has_unnamed_neighbours(target))
            kind = CellKind.OPEN_ENDED if is_open and target is not self.wild else CellKind.PLAIN
            self._access_range(target.area, start, end, node, writes=writes, kind=kind)
            if target is self.wild and not writes:
                self._access_range(self._wild_loads, start, end, node, writes=False)

        self.watch(pointer.root, reached)

    def _has_unnamed_neighbours(self, target: MemoryObject) -> bool:
        """Whether it is a local, or a global with no symbol, so that nothing says where the next starts."""
        area, base = target
        return bool(area.top) or (area is self.globals and self._image.object_at(base) is None)

    def reachable(self, start: Node) -> Node:
        """A node that points to all that `start` leads to, through any number of pointers."""
        closure, found = self._graph.node(NodeRole.LINK), self._graph.node(NodeRole.LINK)
        self._graph.guessed.add(closure)
        self.move(Pointer(start), closure)
        self.access(Pointer(closure), UNBOUNDED, found, writes=False)
        self.move(Pointer(found), closure)
        return closure

    def _stretch(self, target: MemoryObject, offset: int) -> tuple[int, int]:
        """What an access of unknown length may touch. A negative offset is of a pointer that moves down."""
        area, base = target
        inner = base + max(offset, 0)
        symbol = self._image.object_at(inner - (offset < 0)) if area is self.globals else None
        start = base + _rounded(offset, 4) if offset >= 0 else base - _LONGEST_RECORD
        if symbol:
            start = symbol.address if offset < 0 else max(start, symbol.address)
        end = self.end_of(area, inner)
        # An open end must not give each offset a cell of its own.
        return start, start + UNBOUNDED if end == inner + UNBOUNDED else end

    def _run_on(self, area: Area, end: int, node: Node, writes: bool) -> None:
        """The next address that the code names may be a field of the same object: a doubtful alias."""
        if area is not self.globals:
            limit = area.top
        elif self._image.object_at(end - 1) is None and (around := self._image.surroundings(end - 1)):
            limit = around[1]
        else:
            return
        if end < limit:
            doubt = self._doubts.get((area, end, writes))
            if doubt is None:
                doubt = self._doubts[area, end, writes] = self._graph.node(NodeRole.WILD)
                cell = self._cell(area, end, min(limit, end + _LONGEST_RECORD), writes)
                self._graph.connect(*((doubt, cell) if writes else (cell, doubt)))
            self._graph.connect(*((node, doubt) if writes else (doubt, node)))

    def access_range(
        self, area: Area, start: int, end: int, node: Node, *, writes: bool, kind: CellKind = CellKind.PLAIN
    ) -> None:
        self._direct_accesses.append((area, start, end, node, writes, kind))
        self._access_range(area, start, end, node, writes=writes, kind=kind)

    def _access_range(
        self, area: Area, start: int, end: int, node: Node, *, writes: bool, kind: CellKind = CellKind.PLAIN
    ) -> None:
        cell = self._cell(area, start, end, writes, kind)
        if writes:
            self.link(node, cell)
        elif end - start < self._word:
            if self._linked.add(cell, node):
                self._graph.connect(cell, node)
        else:
            self.link(cell, node)

    def solve(self) -> None:
        self._has_solved = True
        while self._opened or not self.pointers.is_settled:
            for target in self.pointers.take_escaped():
                self._open_object(target)
            while self._opened:
                self._open(*self._opened.popleft())
            self.pointers.propagate(self._watchers)

    def solve_without(self, guesses: Set[Node], reloads: dict[Node, Node]) -> None:
        """Adds a second set of cells, as if no pointer passed through those nodes or a merged area.

        Guesses give most of a module's pointers so many targets that they turn wild, and lose the sure ones.
        """
        other = PointsTo(self._image, self._graph, self._most_targets)
        other.globals.named_addresses = self.globals.named_addresses
        other.addresses, other._constants = self.addresses.copy(), self._constants.copy()
        copy_of = cache(lambda area: other.globals if area is self.globals else area.emptied())
        other.pointers.copy_moves(self.pointers, guesses | self.cells)
        for node, address in self.addresses.items():
            other.pointers.point(node, other._global(address) or other.constant)
        for (area, base), node in self._roots.items():
            if not area.is_merged:
                other.pointers.point(node, MemoryObject(copy_of(area), base))
        for area, start, end, node, writes, kind in self._direct_accesses:
            if not area.is_merged:
                other._access_range(copy_of(area), start, end, node, writes=writes, kind=kind)
        # Most accesses are through the kernel's state, and are never wanted.
        waiting = defaultdict[Node, list[_Access]](list)
        for access in (each for each in self._accesses if each.node not in guesses):
            waiting[self._rebased(access.pointer).root].append(access)
        other._solve_for(waiting)
        # A buffer that input is copied into is an object of its own, wherever its pointer came from.
        buffers = {
            reloads.get(root, root): MemoryObject(Area(), 0)
            for root, accesses in waiting.items()
            if root not in guesses and any(each.writes and self._is_input(each.node) for each in accesses)
        }
        for node in (*buffers, *reloads):
            if buffer := buffers.get(reloads.get(node, node)):
                other.pointers.point(node, buffer)
        other._solve_for(waiting)
        other.close()
        # A local that its function reads is the same value that a callee reads through a pointer.
        for area in map(copy_of, {each[0] for each in self._direct_accesses if each[0].top}):
            for (start, end, writes, kind), cell in area.cells.items():
                if kind is CellKind.DIRECT and not writes:
                    reloads[cell] = area.cells.get((start, end, False, CellKind.PLAIN), cell)

    def _solve_for(self, waiting: dict[Node, list[_Access]]) -> None:
        """Makes those of the accesses whose pointers, by which they go, come to lead somewhere."""
        self.solve()
        while roots := list(filter(self.pointers.targets, waiting)):
            for pointer, size, node, writes in (each for root in roots for each in waiting.pop(root)):
                self.access(pointer, size, node, writes=writes)
            self.solve()

    def _is_input(self, store: Node) -> bool:
        sources = filter(None, map(self._graph.sources.get, self._graph.makers[store]))
        return any(trust is Trust.INPUT for trust, _ in sources)

    def close(self) -> None:
        """Frees what only solving needs. The watchers refer back to this object."""
        self._watchers.clear()
        self._linked = EdgeSet()

    def written_globals(self) -> list[tuple[int, int]]:
        """The (start, end) of all that the program may change."""
        everything = 0, 1 << 8 * self._word
        tables = (self.globals.writers, self.globals.escaped)
        return [(start, end) for table in tables for start, end, _ in table.overlapping(*everything)]

    def end_of(self, area: Area, start: int) -> int:
        if area is self.globals:
            if symbol := self._image.object_at(start):
                return symbol.address + symbol.size
            around = self._image.surroundings(start)
            return min(area.end_of(start), around[1] if around else start + self._word)
        return area.end_of(start)

    def _cell(self, area: Area, start: int, end: int, writes: bool, kind: CellKind = CellKind.PLAIN) -> Node:
        node = area.cells.get((start, end, writes, kind))
        if node is None:
            role = NodeRole.CELL if end - start <= _WIDEST_CELL else NodeRole.BUFFER
            role = NodeRole.WILD if area in (self.wild.area, self._wild_loads) else role
            node = area.cells[start, end, writes, kind] = self._graph.node(role)
            self.cells.add(node)
            if area.is_merged:
                self._graph.guessed.add(node)
            self._opened.append((area, start, end, MemoryNode(node, kind), writes))
        return node

    def _open(self, area: Area, start: int, end: int, cell: MemoryNode, writes: bool) -> None:
        """Connects a new cell with those that it overlaps."""
        for other_start, _, other in (area.readers if writes else area.writers).overlapping(start, end):
            if not (cell.kind is other.kind is CellKind.DIRECT):
                self.link(*(edge := (cell.node, other.node) if writes else (other.node, cell.node)))
                earlier = cell if start < other_start else other
                if abs(start - other_start) >= _WIDEST_CELL and earlier.kind is CellKind.OPEN_ENDED:
                    self._graph.guessed_edges.add(*edge)
        (area.writers if writes else area.readers).add(start, end, cell)
        for base, _, _ in area.escaped.overlapping(start, end):
            self._expose(start - base, end - base, cell.node, writes)
        if not writes and area is self.globals and end - start >= self._word:
            for address in self._filed_pointers(start, end):
                if (root := self.global_root(address)) is not None:
                    self.link(root, cell.node)

    def _open_object(self, target: MemoryObject) -> None:
        area, base = target
        segment = self._image.segment_at(base) if area is self.globals else None
        if area is self.constant.area or (area is self.globals and not (segment and segment.writable)):
            return
        limit = self.end_of(area, base)
        area.escaped.add(base, limit, None)
        for writes, table in ((True, area.writers), (False, area.readers)):
            for start, end, cell in table.overlapping(base, limit):
                self._expose(start - base, end - base, cell.node, writes)

    def _expose(self, start: int, end: int, node: Node, writes: bool) -> None:
        """Wild loads see what an escaped object is given, and it sees wild stores."""
        if start < 0 or end - start > _WIDEST_WILD_FIELD:
            start = _rounded(max(start, 0), 1)
            end = self.end_of(self.wild.area, start)
        if writes:
            self.link(node, self._cell(self._wild_loads, start, end, True))
        else:
            self.link(self._cell(self.wild.area, start, end, False), node)
