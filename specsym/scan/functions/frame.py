"""One function's loads and stores.

Its own frame is followed in order, by the machine's memory. Any other access is left to the points-to
analysis, as is a local once its address may be in other hands. A store is taken to stay in its object.
"""

from collections.abc import Collection
from typing import Final

from specsym.arch.ir import Dispatch
from specsym.machine.blocks import Site
from specsym.machine.memory.cells import Cells
from specsym.machine.memory.contents import Memory
from specsym.machine.memory.initial import InitialMemory
from specsym.machine.state import State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.facts import Facts
from specsym.machine.values.terms import Value
from specsym.scan.clamps import Clamp
from specsym.scan.domain import UNBOUNDED, ScanValues
from specsym.scan.flow.graph import Node, NodeRole
from specsym.scan.flow.passing import CONTROL, ON_STACK
from specsym.scan.functions.trace import EventKey, FunctionTrace

_FARTHEST_BEHIND: Final = 1 << 12


class _EntryStack(InitialMemory):
    """The stack arguments, and nothing else that is known."""

    def __init__(self, trace: FunctionTrace) -> None:
        self.image, self.domain = trace.record.image, trace.domain
        self._trace = trace

    def fixed(self, values: Values, address: int, size: int, reader: int) -> Value:
        trace, offset = self._trace, address - self._trace.top
        if offset < 0:
            return self.domain.anything(8 * size)
        location = ON_STACK + offset - offset % self.image.arch.word
        return trace.domain.symbol(trace.record.parameter(trace.function, location), 8 * size)


class FrameAccesses:
    """Works on `state`, in which no local below `lowest_escaped` has had its address taken."""

    def __init__(self, trace: FunctionTrace) -> None:
        record, arch, function = trace.record, trace.record.image.arch, trace.function
        self.trace = trace
        self.domain = domain = trace.domain
        self.values = ScanValues(domain)
        self.lowest_escaped = trace.stack.stop
        self.control = 0
        """The input that decides whether the current block runs."""
        self.called = self.reached = domain.input_bit(record.parameter(function, CONTROL))
        """The input that decides whether the function runs, and the same for the block, at any remove."""
        self.behind: dict[Node, int] = {}
        """For each pointer that it moves down, as `container_of` does, the lowest offset."""
        self.stored: set[int] = set()
        """The locals that the current block has written."""
        self._clamped = 0
        """The inputs that are results of clamps."""
        self._image = record.image
        self._bits = arch.bits
        self._escapes: dict[int, int] = {0: trace.stack.stop}
        self.blank: list[Value] = [
            domain.blank(register.bits) if register.initial is None else register.initial
            for register in arch.registers
        ]
        """What a callee leaves in the registers that hold no result."""
        self.changed: set[int] = set()
        """The slots that the function or its callees may write."""
        convention, registers = arch.convention, self.blank[:]
        for slot in record.passing.registers:
            registers[slot] = domain.symbol(record.parameter(function, slot), arch.registers[slot].bits)
        registers[convention.thread_pointer] = record.image.thread_pointer
        registers[convention.stack_pointer] = entry = trace.top - convention.stack_arguments
        memory = Memory(_EntryStack(trace), Cells(), {}, {})
        if convention.link is None:
            memory.write_fixed(self.values, entry, arch.word, arch.layout.return_address)
        else:
            registers[convention.link] = arch.layout.return_address
        self.state = State(function, registers, memory, Facts(domain))

    def word(self, value: Value) -> AbstractValue:
        return self.domain.abstract(value, self._bits)

    def clobber(self, slots: Collection[int]) -> None:
        """A callee leaves nothing of use in them."""
        self.changed.update(slots)
        self.domain.clear(self.state, slots, self.blank)

    def escape(self, abstract: AbstractValue) -> AbstractValue:
        """With a local go those that it, and any above it, point to."""
        lowest, end = self._lowest_local(abstract.foreign), self.trace.stack.stop
        while lowest < end:
            cells, end = self.state.memory.fixed.overlapping(lowest, end - 1), lowest
            for _, (_, value) in cells:
                if isinstance(value, int):
                    lowest = min(lowest, value) if value in self.trace.stack else lowest
                else:
                    lowest = min(lowest, self._lowest_local(value.abstract.foreign))
        self.lowest_escaped = min(self.lowest_escaped, lowest)
        return abstract

    def _lowest_local(self, foreign: int) -> int:
        lowest = self._escapes.get(foreign)
        if lowest is None:
            roots, pointers = self.trace.frame_roots, self.domain.pointers(foreign)
            for root, offset, _ in pointers:
                if offset < self.behind.get(root, 0):
                    self.behind[root] = max(offset, -_FARTHEST_BEHIND)
            starts = [roots[root] + min(offset, 0) for root, offset, _ in pointers if root in roots]
            lowest = self._escapes[foreign] = min(starts, default=self._escapes[0])
        return lowest

    def handed_on(self, abstract: AbstractValue, control: int) -> AbstractValue:
        """A value that leaves the function also tells which way it went, as no join here will show."""
        if not control or (abstract.fixed and abstract.foreign):
            return self.escape(abstract)
        return self.escape(
            self.domain.anything(abstract.bits, 0, abstract.inputs | control, abstract.foreign)
        )

    def load(self, address: Value, site: Site) -> Value:
        return self.read((site.address, site), address, site.size)

    def read(self, key: EventKey, address: Value, size: int) -> Value:
        trace, domain = self.trace, self.domain
        if type(address) is int:
            if address in trace.stack:
                return self._read_local(key, address, size)
            if (filed := self.constant(address, size)) is not None:
                return filed
        return domain.symbol(trace.read(key, self.escape(self.word(address)), size), 8 * size)

    def _read_local(self, key: EventKey, address: int, size: int) -> Value:
        memory, domain = self.state.memory, self.domain
        cell = memory.fixed.at(address)
        value = cell[1] if cell and cell[0] == size else memory.read_fixed(self.values, address, size, 0)
        if address < self.lowest_escaped:
            return value
        own = domain.abstract(value, 8 * size)
        other = domain.symbol(node := self.trace.read_local(key, address, size), 8 * size)
        if own.inputs & self._clamped:
            # As in `request.index = array_index_nospec(request.index, n)`: the clamp most likely came last.
            self.trace.record.graph.guessed.add(node)
        return domain.anything(8 * size, 0, own.inputs | other.inputs, own.foreign | other.foreign)

    def constant(self, address: int, size: int) -> int | None:
        image = self._image
        segment = image.segment_at(address)
        if segment is None or (segment.writable and not image.is_linkage(address)):
            return None
        data = None if image.any_opaque(address, address + size) else image.read(address, size)
        return None if data is None else int.from_bytes(data, "little")

    def store(self, address: Value, value: Value, site: Site) -> None:
        key, size = (site.address, site), site.size
        if type(address) is int and address in self.trace.stack:
            self.state.memory.write_fixed(self.values, address, size, value)
            self.trace.write_local(key, address, size, value)
            self.stored.add(address)
            if address >= self.lowest_escaped and size * 8 >= self._bits:
                self.escape(self.domain.abstract(value, 8 * size))
        else:
            stored = self.handed_on(self.domain.abstract(value, 8 * size), self.control | self.reached)
            self.trace.write(key, self.escape(self.word(address)), size, stored)

    def clamp(self, site: int, clamp: Clamp, unclamped: Value) -> None:
        """The result becomes a node of its own, which counts as masked."""
        domain, registers = self.domain, self.state.registers
        result = self.word(registers[clamp.slot])
        if result.fixed or 0 < clamp.sign <= result.high:
            return
        node = self.trace.node(key := (site, "clamp"), NodeRole.CLAMP)
        self.trace.flow(key, domain.labelled(result, result.inputs, 0), node)
        self.trace.record.clamps[node] = clamp.checks
        self.trace.record.zeroing_clamps.update([node] if clamp.gives_zero else ())
        if clamp.highest is None:
            bound = result.inputs & ~inputs_of(unclamped)
            self.trace.record.clamp_bounds[node] = domain.nodes(bound or result.inputs)
        foreign = result.foreign
        if clamp.highest is not None and result.low < clamp.highest < UNBOUNDED:
            result, foreign = domain.within(result, result.low, clamp.highest), 0
        self._clamped |= (masked := domain.input_bit(node) << 1)
        registers[clamp.slot] = domain.labelled(result, masked, foreign)

    def mask(self, site: int, slot: int) -> None:
        """What may be a clamp passes its value through a node of its own, and confines nothing."""
        result = self.word(self.state.registers[slot])
        if result.inputs and not result.fixed:
            node = self.trace.node(key := (site, "mask"), NodeRole.CLAMP)
            self.trace.flow(key, self.domain.labelled(result, result.inputs, 0), node)
            self.trace.record.zeroing_clamps.add(node)
            own = self.domain.input_bit(node) << (not self.domain.unmasked(result.inputs))
            self.state.registers[slot] = self.domain.labelled(result, own, result.foreign)

    def touch(self, address: Value, site: Site) -> None:
        self.trace.touch((site.address, site), site.channel, self.word(address))

    def environment(self, bits: int, address: int) -> Value:
        return self.domain.anything(bits)

    def displace(self, base: Value, displacement: int) -> Value:
        return self.values.add(base, displacement)

    def dispatch(self, flags: Dispatch, selector: Value, *operands: Value) -> Value:
        return self.domain.anything(flags.bits, 0, inputs_of(*operands))


def inputs_of(*values: Value) -> int:
    inputs = 0
    for value in values:
        if not isinstance(value, int):
            inputs |= value.abstract.inputs
    return inputs
