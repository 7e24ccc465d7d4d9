"""The call that a function is making: its arguments, its results and the memory that it can reach."""

from collections.abc import Sequence
from typing import NamedTuple

from specsym.machine.shapes import Shape
from specsym.machine.terms import Value
from specsym.scan.dispatch import Dispatcher
from specsym.scan.domain import UNBOUNDED, Pointer
from specsym.scan.frame import Frame
from specsym.scan.graph import Node, Role, Trust
from specsym.scan.record import ON_STACK


class _Indirect(NamedTuple):
    target: Node
    arguments: dict[int, Node]
    result: Node


class CallSite:
    """One for each function. A `purpose` tells apart the things that one call does."""

    def __init__(self, frame: Frame) -> None:
        self.address = 0
        """Of the instruction that makes the current call."""
        self.frame = frame
        self.trace = frame.trace
        self.domain = frame.domain
        self.record = frame.trace.record
        self.arch = frame.trace.image.arch
        self.slots = {register.name: slot for slot, register in enumerate(self.arch.registers)}
        self._indirect: dict[tuple[int, object], _Indirect] = {}

    def at(self, location: int) -> Shape:
        frame, convention = self.frame, self.arch.convention
        if location < ON_STACK:
            return frame.word(frame.state.registers[location])
        top = frame.state.registers[convention.stack_pointer]
        address = frame.values.offset(top, convention.stack_arguments + location - ON_STACK)
        return frame.word(frame.read((self.address, location), address, self.arch.word))

    def argument(self, index: int) -> Shape:
        """Counting integers and pointers from 0."""
        return self.at(self.record.arguments[index])

    def rest(self, first: int) -> list[Shape]:
        """Whatever may be an integer or a pointer among the arguments from that one on."""
        return [self.at(location) for location in self.record.arguments[first:]]

    def floats(self) -> int:
        """The inputs of whatever may be a floating-point argument."""
        inputs = 0
        for slot in self.arch.convention.vector_arguments:
            inputs |= self.domain.shape(self.frame.state.registers[slot], 64).inputs
        return inputs

    def word(self, node: Node) -> Shape:
        return self.domain.symbol(node, self.arch.bits)

    def pointer(self, root: Node) -> Shape:
        return self.domain.anything(self.arch.bits, foreign=self.domain.pointer_bit(Pointer(root)))

    def made(self, purpose: object, role: Role = Role.RESULT) -> tuple[Node, bool]:
        """This call's node for that purpose, and whether it is new."""
        new = self.trace.is_new(key := (self.address, ("call", purpose)))
        return self.trace.node(key, role), new

    def input(self, name: str, trust: Trust = Trust.INPUT) -> Node:
        node, _ = self.made(name, Role.SOURCE)
        self.record.graph.sources[node] = trust, name
        return node

    def bytes(self, name: str, trust: Trust = Trust.INPUT) -> Shape:
        """The attacker's data, which is no pointer."""
        return self.domain.anything(self.arch.bits, 0, self.domain.input_bit(self.input(name, trust)))

    def new_object(self, purpose: str, *contents: Node) -> Node:
        node, new = self.made(purpose, Role.LINK)
        if new:
            self.record.memory.link(self.record.new_object(*contents), node)
        return node

    def fresh(self) -> Shape:
        self.trace.allocations.add(node := self.new_object("allocation"))
        return self.pointer(node)

    def shared(self, name: str) -> Shape:
        """A pointer to the one object of that name in the program: a library's hidden state."""
        return self.pointer(self.record.shared_object(name))

    def read(
        self, purpose: object, buffer: Shape, size: int = UNBOUNDED, length: Shape | None = None
    ) -> Shape:
        """What the callee finds in up to `size` bytes. `length` is the argument that says how many."""
        return self.word(self.trace.read((self.address, ("reads", purpose)), self.frame.escape(buffer), size))

    def fill(
        self, purpose: object, buffer: Shape, size: int, value: Shape, length: Shape | None = None
    ) -> None:
        self.trace.write((self.address, ("fills", purpose)), self.frame.escape(buffer), size, value)

    def leave(self, result: Value) -> None:
        """Returns from a callee that has no summary. The result may be of any type."""
        frame, registers = self.frame, self.frame.state.registers
        for slot in self.arch.convention.clobbered:
            registers[slot] = frame.blank[slot]
        registers[self.arch.convention.result] = result

    def hand_over(self, purpose: object, value: Shape, node: Node) -> None:
        self.trace.flow((self.address, purpose), self.frame.handed_on(value), node)

    def call_back(self, purpose: object, function: Shape, arguments: Sequence[Shape]) -> Shape:
        """The callee calls `function`, now or later. Gives what that returns."""
        return self.call_through(purpose, function, dict(zip(self.record.arguments, arguments, strict=False)))

    def call_through(self, purpose: object, function: Shape, arguments: dict[int, Shape]) -> Shape:
        target, _ = self.made(("target", purpose), Role.LINK)
        result, _ = self.made(("result", purpose))
        self.trace.flow((self.address, ("target", purpose)), function, target)
        call = self._indirect.setdefault((self.address, purpose), _Indirect(target, {}, result))
        for location, value in arguments.items():
            call.arguments[location], _ = self.made(("argument", purpose, location), Role.LINK)
            self.hand_over((purpose, location), value, call.arguments[location])
        return self.word(result)

    def commit(self, dispatcher: Dispatcher) -> None:
        for (site, purpose), call in self._indirect.items():
            dispatcher.connect(site, *call, by_library=purpose is not None)
