"""What a call to a library or to the kernel does to its caller's state."""

import re
from math import prod
from typing import Final

from specsym.binary.flow import Block, Exit
from specsym.machine.shapes import Shape
from specsym.machine.terms import Value
from specsym.scan.callsite import CallSite
from specsym.scan.domain import UNBOUNDED
from specsym.scan.effects import Effect, Returns, effect_of
from specsym.scan.graph import Trust
from specsym.scan.sources import Sources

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


class LibraryCalls:
    def __init__(self, call: CallSite, sources: Sources) -> None:
        self._call = call
        self._sources = sources
        self._frame = call.frame
        self._trace = call.trace
        self._domain = call.domain
        self._record = call.record
        self._arch = call.arch

    def call(self, block: Block, name: str) -> None:
        registers = self._frame.state.registers
        if _KEEPS_REGISTERS.fullmatch(name):
            return
        if fetch := _GET_USER.fullmatch(name):
            value = self._call.word(self._call.input("get_user()"))
            registers[self._record.passing.second_result] = self._domain.within(
                value, 0, 256 ** int(fetch[1]) - 1
            )
            registers[self._arch.convention.result] = value
            return
        if name == "__libc_start_main":
            self._sources.add_main(self._call.argument(0))
        effect = effect_of(name)
        if effect is None:
            self._unknown(name)
            return
        if effect.enters_kernel and block.exit is Exit.CALL:
            fences = self._record.barriers.setdefault(block.address, [])
            fences += [] if self._call.address in fences else [self._call.address]
        self._call.leave(self._run(effect, f"{name}()"))

    def system_call(self, site: int) -> None:
        self._call.address, registers = site, self._frame.state.registers
        number, buffer, reading = _READING_SYSTEM_CALLS[self._arch.name]
        result = self._frame.blank[self._arch.convention.result]
        if registers[self._call.slots[number]] in reading:
            result = self._call.word(self._call.input("a system call"))
            self._call.fill(
                "system call", self._frame.word(registers[self._call.slots[buffer]]), UNBOUNDED, result
            )
        registers[self._arch.convention.result] = result

    def _unknown(self, name: str) -> None:
        for index in range(len(self._arch.convention.arguments) or 4):
            if (argument := self._call.argument(index)).fixed and argument.low not in self._trace.stack:
                self._sources.lent.add(argument.low)
        node = self._call.input(f"{name}(), of which nothing is known", Trust.UNKNOWN_CALL)
        if self._call.made("returned")[1]:
            self._record.memory.link(self._record.new_object(node), node)
        self._call.leave(self._call.word(node))

    def _run(self, effect: Effect, name: str) -> Value:
        domain, bits = self._domain, self._arch.bits
        size = prod(self._call.argument(index).high for index in effect.size) if effect.size else UNBOUNDED
        size = min(max(size, 1), UNBOUNDED)
        inputs = foreign = 0
        for index in effect.reads:
            read = self._call.read(index, self._call.argument(index), size)
            inputs, foreign = inputs | read.inputs, foreign | read.foreign
        for index in effect.formats:
            inputs |= self._call.argument(index).inputs
        number = domain.anything(bits, 0, inputs)
        contents = number if effect.returns is Returns.COMPUTED else domain.anything(bits, 0, inputs, foreign)
        for index in effect.writes:
            self._call.fill(index, self._call.argument(index), size, contents)
        for index in effect.fills:
            self._call.fill(index, self._call.argument(index), size, self._call.bytes(name))
        if effect.fills_behind is not None:
            self._fill_behind(self._call.argument(effect.fills_behind), name)
        if effect.end_pointer is not None:
            self._call.fill(
                "end", self._call.argument(effect.end_pointer), self._arch.word, self._inside(inputs)
            )
        if effect.starts is not None:
            routine, argument = map(self._call.argument, effect.starts)
            self._call.call_back("start", routine, [argument])

        match effect.returns:
            case Returns.INPUT:
                return self._call.bytes(name)
            case Returns.TEXT:
                return self._call.pointer(self._call.new_object("text", self._call.input(name)))
            case Returns.STREAM:
                return self._call.pointer(
                    self._call.new_object("stream", self._call.new_object("text", self._call.input(name)))
                )
            case Returns.COMPUTED:
                return number if effect.reads else domain.anything(bits, 0, self._call.argument(0).inputs)
            case Returns.FIRST | Returns.SECOND:
                passed = self._call.argument(0 if effect.returns is Returns.FIRST else 1)
                return domain.anything(bits, 0, passed.inputs, passed.foreign)
            case Returns.INSIDE:
                return self._inside(inputs)
            case Returns.FRESH if effect.reads:
                self._call.fill("copy", copy := self._call.fresh(), UNBOUNDED, contents)
                return copy
            case Returns.FRESH:
                return self._call.fresh()
            case Returns.PUBLIC:
                return domain.anything(bits)

    def _inside(self, inputs: int) -> Shape:
        text = self._call.argument(0)
        moved = self._domain.moved(text.foreign, 0, UNBOUNDED)
        return self._domain.anything(self._arch.bits, 0, inputs | text.inputs, moved)

    def _fill_behind(self, holder: Shape, name: str) -> None:
        """A line, which the callee may allocate; or an `iovec`, which may be inside a message."""
        self._call.fill(
            "line",
            holder,
            self._arch.word,
            self._call.pointer(self._call.new_object("text", self._call.input(name))),
        )
        for level in range(2):
            held = self._trace.read((self._call.address, ("holds", level)), holder, UNBOUNDED)
            holder = self._call.pointer(held)
            self._call.fill(("behind", level), holder, UNBOUNDED, self._call.bytes(name))
