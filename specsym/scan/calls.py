"""What a call does to its caller's state: by the callee's summary, by a library's effect, or unknown."""

import re
from math import prod
from typing import Final

from specsym.binary.flow import Block, Exit
from specsym.binary.flow.noreturn import never_returns
from specsym.machine.shapes import Shape
from specsym.machine.terms import Value
from specsym.scan.domain import UNBOUNDED, Pointer
from specsym.scan.effects import Effect, Returns, effect_of
from specsym.scan.frame import Frame
from specsym.scan.graph import Node, Role, Trust
from specsym.scan.record import ON_STACK, Outcome, Summary
from specsym.scan.sources import Sources

_INDIRECT_THUNK: Final = "__x86_indirect_thunk_"
_KEEPS_REGISTERS: Final = re.compile(
    r"_?mcount|__fentry__|__x86_return_thunk|__put_user_\w+|__SCT__preempt\w+|__sw_hweight\d+"
)
_GET_USER: Final = re.compile(r"__get_user(?:_nocheck)?_([1248])")
_READING_SYSTEM_CALLS: Final = {
    "x86_64": ("rax", "rsi", (0, 17, 45)),
    "i386": ("eax", "ecx", (3, 180, 371)),
    "aarch64": ("x8", "x1", (63, 67, 207)),
}
"""The registers of the number and the buffer, and the numbers of `read`, `pread` and `recvfrom`."""


class Calls:
    def __init__(self, frame: Frame, sources: Sources) -> None:
        self._frame = frame
        self._sources = sources
        self._trace = frame.trace
        self._domain = frame.domain
        self._record = frame.trace.record
        self._arch = frame.trace.image.arch
        self._slots = {register.name: slot for slot, register in enumerate(self._arch.registers)}
        self._site = 0
        self._indirect: dict[int, tuple[Node, dict[int, Node], Node]] = {}

    def call(self, block: Block, target: Value | None) -> bool:
        """The state is as the callee finds it, and becomes as it leaves it. False if it never does."""
        record, registers, convention = self._record, self._frame.state.registers, self._arch.convention
        self._site = block.last.address
        callee, name = block.callee, block.import_name
        if callee is None and name is None and isinstance(target, int):
            if (stub := record.image.import_at(target)) and stub.name.startswith(_INDIRECT_THUNK):
                target = registers[self._slots[stub.name.removeprefix(_INDIRECT_THUNK)]]
                self._trace.decide(self._site, self._frame.word(target).inputs)
            elif stub:
                name = stub.name
        name = name or self._sources.library_name(callee)
        named = self._sources.named_effect(name, callee)
        buffers = [self._argument(index) for index in named.fills] if named else []
        popped = 0
        if name is not None:
            self._library(block, name)
        elif callee is not None:
            popped = self._own(callee, block.end)
        else:
            self._through_pointer(target)
        if named:
            self._supply_named(named, buffers, name or self._sources.name_of(callee or 0))
        slot = convention.stack_pointer
        registers[slot] = self._frame.values.offset(registers[slot], convention.stack_arguments + popped)
        return not never_returns(name) and (callee is None or record.program.functions[callee].returns)

    def system_call(self, site: int) -> None:
        self._site, registers = site, self._frame.state.registers
        number, buffer, reading = _READING_SYSTEM_CALLS[self._arch.name]
        result = self._frame.blank[self._arch.convention.result]
        if registers[self._slots[number]] in reading:
            result = self._word(self._input("a system call"))
            self._fill("system call", self._frame.word(registers[self._slots[buffer]]), UNBOUNDED, result)
        registers[self._arch.convention.result] = result

    def commit(self) -> None:
        for site, (target, arguments, result) in self._indirect.items():
            self._sources.dispatcher.connect(site, target, arguments, result)

    def _at(self, location: int) -> Shape:
        frame, convention = self._frame, self._arch.convention
        if location < ON_STACK:
            return frame.word(frame.state.registers[location])
        top = frame.state.registers[convention.stack_pointer]
        address = frame.values.offset(top, convention.stack_arguments + location - ON_STACK)
        return frame.word(frame.read((self._site, location), address, self._arch.word))

    def _argument(self, index: int) -> Shape:
        return self._at(self._record.arguments[index])

    def _word(self, node: Node) -> Shape:
        return self._domain.symbol(node, self._arch.bits)

    def _pointer(self, root: Node) -> Shape:
        return self._domain.anything(self._arch.bits, foreign=self._domain.pointer_bit(Pointer(root)))

    def _made(self, purpose: object, role: Role = Role.RESULT) -> tuple[Node, bool]:
        """This call's node for that purpose, and whether it is new."""
        new = self._trace.is_new(key := (self._site, ("call", purpose)))
        return self._trace.node(key, role), new

    def _input(self, name: str, trust: Trust = Trust.INPUT) -> Node:
        node, _ = self._made(name, Role.SOURCE)
        self._record.graph.sources[node] = trust, name
        return node

    def _object(self, purpose: str, *contents: Node) -> Node:
        node, new = self._made(purpose, Role.LINK)
        if new:
            self._record.memory.link(self._record.new_object(*contents), node)
        return node

    def _fresh(self) -> Shape:
        self._trace.allocations.add(node := self._object("allocation"))
        return self._pointer(node)

    def _leave(self, result: Value) -> None:
        frame, registers = self._frame, self._frame.state.registers
        for slot in self._arch.convention.clobbered:
            registers[slot] = frame.blank[slot]
        registers[self._arch.convention.result] = result

    def _pass(self, location: int, node: Node) -> None:
        self._trace.flow((self._site, location), self._frame.handed_on(self._at(location)), node)

    def _own(self, callee: int, return_address: int) -> int:
        record, registers = self._record, self._frame.state.registers
        summary = record.summaries.get(callee)
        for location in record.arguments if summary is None else summary.parameters:
            self._pass(location, record.parameter(callee, location))
        if summary is None:  # It is recursive.
            node, new = self._made("result")
            if new:
                record.memory.link(record.result(callee, self._arch.convention.result), node)
            self._leave(self._word(node))
            return 0
        self._apply(summary, registers)
        for slot in summary.return_address_in:
            registers[slot] = return_address
        return summary.popped

    def _apply(self, summary: Summary, registers: list[Value]) -> None:
        results = [(slot, self._outcome(slot, outcome)) for slot, outcome in summary.results.items()]
        for slot in self._arch.convention.clobbered:
            if slot not in summary.kept:
                registers[slot] = self._frame.blank[slot]
        for slot, value in results:
            registers[slot] = value

    def _outcome(self, slot: int, outcome: Outcome) -> Value:
        if outcome.shape.fixed:
            return outcome.shape.low
        domain = self._domain
        node, new = self._made(slot)
        if new:
            self._record.memory.link(outcome.own, node)
        own = self._word(node)
        inputs, foreign = own.inputs, own.foreign | (self._fresh().foreign if outcome.fresh else 0)
        for location in outcome.depends_on:
            inputs |= self._at(location).inputs
        for location, offset, span in outcome.points_into:
            foreign |= domain.moved(self._at(location).foreign, offset, span)
        return domain.labelled(outcome.shape, inputs, foreign)

    def _through_pointer(self, target: Value | None) -> None:
        pointer, _ = self._made("target", Role.LINK)
        result, _ = self._made("result")
        if target is not None:
            self._trace.flow((self._site, "target"), self._frame.word(target), pointer)
        arguments = {
            location: self._made(("argument", location), Role.LINK)[0] for location in self._record.arguments
        }
        for location, node in arguments.items():
            self._pass(location, node)
        self._indirect[self._site] = pointer, arguments, result
        self._leave(self._word(result))

    def _library(self, block: Block, name: str) -> None:
        registers = self._frame.state.registers
        if _KEEPS_REGISTERS.fullmatch(name):
            return
        if fetch := _GET_USER.fullmatch(name):
            value = self._word(self._input("get_user()"))
            registers[self._record.result_slots[1]] = self._domain.within(value, 0, 256 ** int(fetch[1]) - 1)
            registers[self._arch.convention.result] = value
            return
        if name == "__libc_start_main":
            self._sources.add_main(self._argument(0))
        effect = effect_of(name)
        if effect is None:
            self._unknown(name)
            return
        if effect.enters_kernel and block.exit is Exit.CALL:
            fences = self._record.barriers.setdefault(block.address, [])
            fences += [] if self._site in fences else [self._site]
        self._leave(self._run(effect, f"{name}()"))

    def _unknown(self, name: str) -> None:
        for index in range(len(self._arch.convention.arguments) or 4):
            if (argument := self._argument(index)).fixed and argument.low not in self._trace.stack:
                self._sources.lent.add(argument.low)
        node = self._input(f"{name}(), of which nothing is known", Trust.UNKNOWN_CALL)
        if self._made("returned")[1]:
            self._record.memory.link(self._record.new_object(node), node)
        self._leave(self._word(node))

    def _fill(self, purpose: object, buffer: Shape, size: int, value: Shape) -> None:
        self._trace.write((self._site, ("fills", purpose)), self._frame.escape(buffer), size, value)

    def _run(self, effect: Effect, name: str) -> Value:
        frame, trace, domain, bits = self._frame, self._trace, self._domain, self._arch.bits
        size = prod(self._argument(index).high for index in effect.size) if effect.size else UNBOUNDED
        size = min(max(size, 1), UNBOUNDED)
        inputs = foreign = 0
        for index in effect.reads:
            read = self._word(
                trace.read((self._site, ("reads", index)), frame.escape(self._argument(index)), size)
            )
            inputs, foreign = inputs | read.inputs, foreign | read.foreign
        for index in effect.formats:
            inputs |= self._argument(index).inputs
        number = domain.anything(bits, 0, inputs)
        contents = number if effect.returns is Returns.COMPUTED else domain.anything(bits, 0, inputs, foreign)
        for index in effect.writes:
            self._fill(index, self._argument(index), size, contents)
        for index in effect.fills:
            self._fill(index, self._argument(index), size, self._bytes(name))
        if effect.fills_behind is not None:
            self._fill_behind(self._argument(effect.fills_behind), name)
        if effect.end_pointer is not None:
            self._fill("end", self._argument(effect.end_pointer), self._arch.word, self._inside(inputs))
        if effect.starts is not None:
            self._start(*effect.starts)

        match effect.returns:
            case Returns.INPUT:
                return self._bytes(name)
            case Returns.TEXT:
                return self._pointer(self._object("text", self._input(name)))
            case Returns.STREAM:
                return self._pointer(self._object("stream", self._object("text", self._input(name))))
            case Returns.COMPUTED:
                return number if effect.reads else domain.anything(bits, 0, self._argument(0).inputs)
            case Returns.FIRST | Returns.SECOND:
                passed = self._argument(0 if effect.returns is Returns.FIRST else 1)
                return domain.anything(bits, 0, passed.inputs, passed.foreign)
            case Returns.INSIDE:
                return self._inside(inputs)
            case Returns.FRESH if effect.reads:
                self._fill("copy", copy := self._fresh(), UNBOUNDED, contents)
                return copy
            case Returns.FRESH:
                return self._fresh()
            case Returns.PUBLIC:
                return domain.anything(bits)

    def _bytes(self, name: str) -> Shape:
        return self._domain.anything(self._arch.bits, 0, self._domain.input_bit(self._input(name)))

    def _inside(self, inputs: int) -> Shape:
        text = self._argument(0)
        moved = self._domain.moved(text.foreign, 0, UNBOUNDED)
        return self._domain.anything(self._arch.bits, 0, inputs | text.inputs, moved)

    def _fill_behind(self, holder: Shape, name: str) -> None:
        """A line, which the callee may allocate; or an `iovec`, which may be inside a message."""
        self._fill("line", holder, self._arch.word, self._pointer(self._object("text", self._input(name))))
        for level in range(2):
            held = self._trace.read((self._site, ("holds", level)), holder, UNBOUNDED)
            holder = self._pointer(held)
            self._fill(("behind", level), holder, UNBOUNDED, self._bytes(name))

    def _start(self, routine: int, argument: int) -> None:
        if (start := self._argument(routine)).fixed and start.low in self._record.program.functions:
            parameter = self._record.parameter(start.low, self._record.arguments[0])
            self._pass(self._record.arguments[argument], parameter)

    def _supply_named(self, effect: Effect, buffers: list[Shape], name: str) -> None:
        description = f"{name}()"
        for index, buffer in zip(effect.fills, buffers, strict=True):
            self._fill(("named", index), buffer, UNBOUNDED, self._bytes(description))
        if effect.returns is Returns.INPUT:
            text = self._pointer(self._object("named", self._input(description)))
            result = self._domain.labelled(text, self._bytes(description).inputs, text.foreign)
            self._frame.state.registers[self._arch.convention.result] = result
