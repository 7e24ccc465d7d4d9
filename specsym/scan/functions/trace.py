"""What one function does with its values. A later visit to an instruction replaces the earlier."""

from collections.abc import Hashable
from functools import partial
from typing import Final
from weakref import proxy

from msgspec import Struct

from specsym.binary.elf.reader import ET_REL
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Value
from specsym.model.findings import Channel
from specsym.scan.domain import DRIFTING, UNBOUNDED, Pointer, ScanDomain
from specsym.scan.flow.areas import Area, CellKind, MemoryObject
from specsym.scan.flow.graph import Node, NodeRole
from specsym.scan.flow.passing import FURTHER, ON_STACK, STACK_WORDS
from specsym.scan.flow.record import IndexedAccess, Operand, ScanRecord

type EventKey = tuple[int, Hashable]
"""An instruction's address, and which of its effects."""

_FARTHEST_LOCAL: Final = 1 << 22


class _Transfer(Struct):
    address: AbstractValue
    size: int
    node: Node


class FunctionTrace:
    def __init__(self, record: ScanRecord, function: int, line: int) -> None:
        arch = record.image.arch
        self.record = record
        self.function = function
        self.top = arch.layout.stack_end - _FARTHEST_LOCAL
        """The stack arguments start here, in every function."""
        self.stack = range(self.top - 2 * _FARTHEST_LOCAL, arch.layout.stack_end)
        self.frame = Area()
        self.frame_roots: dict[Node, int] = {}
        # With no cycle, a function's values are freed as soon as it has run.
        self.domain = ScanDomain(arch.bits, partial(type(self)._root_of, proxy(self)))
        self.allocations: set[Node] = set()
        self.branches: dict[int, int] = {}
        self.compared: dict[int, dict[int, Value]] = {}
        self.limits: dict[int, set[int]] = {}
        """By constant, the branches that compare a value with it."""
        self.dereferenced: set[Node] = set()
        """After `commit`, the roots of the pointers that the function uses or hands on."""
        self.ordered = True
        """Whether its blocks run only in the order of their edges. After `setjmp` they need not."""
        self._line = line
        self._is_object = record.image.own_modules[0].elf.type == ET_REL
        self._compared: set[Node] = set()
        self._nodes: dict[EventKey, Node] = {}
        self._flows: dict[tuple[EventKey, Node], AbstractValue] = {}
        self._reads: dict[EventKey, _Transfer] = {}
        self._writes: dict[EventKey, _Transfer] = {}
        self._uses: dict[tuple[EventKey, Channel], int] = {}
        self._local_reads: dict[EventKey, tuple[int, int, Node]] = {}
        self._local_writes: dict[EventKey, tuple[int, int, Value]] = {}

    def _root_of(self, value: int) -> Node | None:
        if value not in self.stack:
            return self.record.memory.global_root(value)
        root = self.record.memory.root(MemoryObject(self.frame, value))
        self.frame_roots[root] = value
        self.record.locals[root] = value - self.top
        return root

    def node(self, key: EventKey, role: NodeRole) -> Node:
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = self.record.graph.node(role, key[0])
        return node

    def is_new(self, key: EventKey) -> bool:
        return key not in self._nodes

    def flow(self, key: EventKey, value: AbstractValue, node: Node) -> None:
        self._flows[key, node] = value

    def read(self, key: EventKey, address: AbstractValue, size: int) -> Node:
        node = self.node(key, NodeRole.LOAD)
        self._reads[key] = _Transfer(address, size, node)
        self.touch(key, Channel.LOAD, address)
        return node

    def write(self, key: EventKey, address: AbstractValue, size: int, value: AbstractValue) -> None:
        node = self.node(key, NodeRole.STORE)
        self._flows[key, node] = value
        self._writes[key] = _Transfer(address, size, node)
        self.touch(key, Channel.STORE, address)

    def touch(self, key: EventKey, channel: Channel, address: AbstractValue) -> None:
        # The stack, and an object file's sections, may lie anywhere within a line.
        may_shift = address.low in self.stack or self._is_object
        if address.low // self._line != address.high // self._line or (may_shift and not address.fixed):
            self._uses[key, channel] = address.inputs

    def decide(self, site: int, inputs: int) -> None:
        self._uses[(site, None), Channel.BRANCH] = inputs

    def read_local(self, key: EventKey, address: int, size: int) -> Node:
        """What may have been stored in the frame through a pointer."""
        node = self.node(key, NodeRole.LOAD)
        self._local_reads[key] = address, size, node
        return node

    def write_local(self, key: EventKey, address: int, size: int, value: Value) -> None:
        self._local_writes[key] = address, size, value

    def commit(self, lowest_escaped: int) -> set[Node]:
        """Adds it all to the record, and returns the nodes that it uses."""
        record, memory, domain = self.record, self.record.memory, self.domain
        self.frame.named_addresses, self.frame.top = sorted({*self.frame_roots.values(), self.top}), self.top
        for key, (address, size, value) in self._local_writes.items():
            abstract = domain.abstract(value, 8 * size) if lowest_escaped <= address else None
            if abstract and (abstract.inputs or abstract.foreign):
                self.flow(key, abstract, node := self.node(key, NodeRole.STORE))
                record.flags.update([node] if abstract.high == 1 else ())
                end = address + size
                kind = CellKind.DIRECT if self.ordered else CellKind.PLAIN
                memory.access_range(self.frame, address, end, node, writes=True, kind=kind)
        for address, size, node in self._local_reads.values():
            memory.access_range(self.frame, address, address + size, node, writes=False, kind=CellKind.DIRECT)
            record.resumed.update(() if self.ordered else (node,))

        self._note_reloads()
        self._compared = {
            record.reloads.get(p.root, p.root) for p in domain.pointers(domain.ordered) if p[1:] == (0, 0)
        }
        inputs = foreign = 0
        for (_, node), abstract in self._flows.items():
            self.connect(abstract, node)
            inputs, foreign = inputs | abstract.inputs, foreign | abstract.foreign
        for writes, transfers in ((False, self._reads), (True, self._writes)):
            for (site, _), transfer in transfers.items():
                self._access(site, transfer, writes)
                inputs, foreign = inputs | transfer.address.inputs, foreign | transfer.address.foreign
        for ((site, _), channel), used in self._uses.items():
            inputs |= used
            for node in domain.nodes(used):
                record.transmits.setdefault(node, []).append((site, channel))
        for site, tested in self.branches.items():
            record.branches[site] = [*record.branches.get(site, ()), *domain.nodes(tested)]
            record.masked_tests[site] = domain.unmasked(tested >> 1)
            record.operands[site] = {
                slot: self._operand(each.abstract)
                for slot, each in self.compared[site].items()
                if not isinstance(each, int)
            }
        self._note_named_addresses()
        self.dereferenced = {pointer.root for pointer in domain.pointers(foreign)}
        return {*domain.nodes(inputs), *self.dereferenced, *self._lay_out_arguments(domain.pointers(foreign))}

    def _operand(self, value: AbstractValue) -> Operand:
        inputs, unmasked = self.domain.nodes(value.inputs), self.domain.unmasked(value.inputs)
        return Operand(inputs, unmasked, value.high == 1 and inputs == unmasked)

    def _lay_out_arguments(self, pointers: list[Pointer]) -> list[Node]:
        """Puts the stack arguments in the frame, if a pointer leads there: `va_list`, or a structure."""
        record, word = self.record, self.record.image.arch.word
        roots = self.frame_roots
        pointed = [roots[root] + offset for root, offset, _ in pointers if root in roots]
        first = min((address for address in pointed if address >= self.top), default=None)
        if first is None:
            return []
        places = {at: (self.top + at - ON_STACK, word) for at in record.passing.stack}
        places[FURTHER] = self.top + STACK_WORDS * word, UNBOUNDED
        parameters = []
        for location, (start, size) in places.items():
            if first < start + size:
                parameters.append(node := record.parameter(self.function, location))
                record.memory.access_range(
                    self.frame, start, start + size, node, writes=True, kind=CellKind.DIRECT
                )
        return parameters

    def connect(self, abstract: AbstractValue, node: Node) -> None:
        self.connect_parts(self.domain.nodes(abstract.inputs), self.domain.pointers(abstract.foreign), node)

    def connect_parts(self, inputs: list[Node], pointers: list[Pointer], node: Node) -> None:
        record = self.record
        for maker in inputs:
            record.graph.connect(maker, node)
        for pointer in pointers:
            record.memory.move(pointer, node)
        if moved := {pointer.root for pointer in pointers if pointer.span}:
            record.displacements.append((node, [each for each in inputs if {each} != moved]))

    def _access(self, site: int, transfer: _Transfer, writes: bool) -> None:
        address, size, node = transfer.address, transfer.size, transfer.node
        record, domain = self.record, self.domain
        inputs, pointers = domain.nodes(address.inputs), domain.pointers(address.foreign)
        for pointer in pointers:
            record.memory.access(pointer, size, node, writes=writes)
        if writes and any(
            root not in record.locals and root not in record.memory.addresses for root, _, _ in pointers
        ):
            record.indirect_stores.add(node)
        checks = self._length_checks(pointers, size)
        if inputs or checks:
            if not writes:
                record.graph.select(inputs, node)
            # A pointer may be loaded once for its comparison, and again for its use.
            reloaded = (record.reloads.get(root, root) for root, offset, _ in pointers if not offset)
            compared = bool(address.foreign & domain.ordered) or not self._compared.isdisjoint(reloaded)
            size = 1 if size >= UNBOUNDED else size
            value, unmasked = None if writes else node, domain.unmasked(address.inputs)
            record.accesses.append(
                IndexedAccess(site, value, inputs, unmasked, pointers, size, compared, checks)
            )

    def _length_checks(self, pointers: list[Pointer], size: int) -> tuple[int, ...]:
        """`if (n > 100) p[100]`: a compiler tests for the last byte's offset, or for one more."""
        ends = {offset + size for _, offset, span in pointers if offset > 0 and not span}
        return tuple(sorted({at for end in ends for n in (end - 1, end) for at in self.limits.get(n, ())}))

    def _note_named_addresses(self) -> None:
        """Those that are computed, as on AArch64. The second place of a walk through an array is none."""
        record, transfers = self.record, (*self._reads.values(), *self._writes.values())
        for abstract in (*self._flows.values(), *(transfer.address for transfer in transfers)):
            pointers = self.domain.pointers(abstract.foreign)
            walks = any(pointer.span == DRIFTING for pointer in pointers)
            starts = sorted(at for root, _, _ in pointers if (at := record.memory.addresses.get(root)))
            record.named_addresses.update(starts[:1] if walks else starts)

    def _note_reloads(self) -> None:
        """A compiler may load a field once for its check and again for its use."""
        reloads, domain = self.record.reloads, self.domain
        firsts: dict[Hashable, Node] = {}
        for read in self._reads.values():
            address, size, node = read.address, read.size, read.node
            inputs = frozenset(reloads.get(each, each) for each in domain.nodes(address.inputs))
            pointers = domain.pointers(address.foreign)
            places = frozenset((reloads.get(root, root), offset, span) for root, offset, span in pointers)
            if (first := firsts.setdefault((inputs, places, size), node)) != node:
                reloads[node] = first
        for start, size, node in self._local_reads.values():
            if (first := firsts.setdefault((start, size), node)) != node:
                reloads[node] = first
