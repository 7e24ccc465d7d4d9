"""What a call does to its caller's state: by the callee's summary, by a library's effect, or unknown."""

from typing import Final

from specsym.binary.flow import Block
from specsym.binary.flow.noreturn import never_returns
from specsym.machine.shapes import Shape
from specsym.machine.terms import Value
from specsym.scan.callsite import CallSite
from specsym.scan.domain import UNBOUNDED
from specsym.scan.effects import Effect, Returns
from specsym.scan.frame import Frame
from specsym.scan.library import LibraryCalls
from specsym.scan.record import Outcome, Summary
from specsym.scan.sources import Sources

_INDIRECT_THUNK: Final = "__x86_indirect_thunk_"


class Calls:
    def __init__(self, frame: Frame, sources: Sources) -> None:
        self._call = call = CallSite(frame)
        self._library = LibraryCalls(call, sources)
        self._sources = sources
        self._frame = call.frame
        self._trace = call.trace
        self._domain = call.domain
        self._record = call.record
        self._arch = call.arch

    def call(self, block: Block, target: Value | None) -> bool:
        """The state is as the callee finds it, and becomes as it leaves it. False if it never does."""
        record, registers, convention = self._record, self._frame.state.registers, self._arch.convention
        self._call.address = block.last.address
        callee, name = block.callee, block.import_name
        if callee is None and name is None and isinstance(target, int):
            if (stub := record.image.import_at(target)) and stub.name.startswith(_INDIRECT_THUNK):
                target = registers[self._call.slots[stub.name.removeprefix(_INDIRECT_THUNK)]]
                self._trace.decide(self._call.address, self._frame.word(target).inputs)
            elif stub:
                name = stub.name
        name = name or self._sources.library_name(callee)
        named = self._sources.named_effect(name, callee)
        buffers = [self._call.argument(index) for index in named.fills] if named else []
        popped = 0
        if name is not None:
            self._library.call(block, name)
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
        self._library.system_call(site)

    def commit(self) -> None:
        self._call.commit(self._sources.dispatcher)

    def _own(self, callee: int, return_address: int) -> int:
        record, registers = self._record, self._frame.state.registers
        summary = record.summaries.get(callee)
        for location in record.arguments if summary is None else summary.parameters:
            self._call.hand_over(location, self._call.at(location), record.parameter(callee, location))
        if summary is None:  # It is recursive.
            node, new = self._call.made("result")
            if new:
                record.memory.link(record.result(callee, self._arch.convention.result), node)
            self._call.leave(self._call.word(node))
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
        node, new = self._call.made(slot)
        if new:
            self._record.memory.link(outcome.own, node)
        own = self._call.word(node)
        inputs, foreign = own.inputs, own.foreign | (self._call.fresh().foreign if outcome.fresh else 0)
        for location in outcome.depends_on:
            inputs |= self._call.at(location).inputs
        for location, offset, span in outcome.points_into:
            foreign |= domain.moved(self._call.at(location).foreign, offset, span)
        return domain.labelled(outcome.shape, inputs, foreign)

    def _through_pointer(self, target: Value | None) -> None:
        call = self._call
        function = self._domain.any_word if target is None else self._frame.word(target)
        call.leave(call.call_through(None, function, {at: call.at(at) for at in self._record.arguments}))

    def _supply_named(self, effect: Effect, buffers: list[Shape], name: str) -> None:
        description = f"{name}()"
        for index, buffer in zip(effect.fills, buffers, strict=True):
            self._call.fill(("named", index), buffer, UNBOUNDED, self._call.bytes(description))
        if effect.returns is Returns.INPUT:
            text = self._call.pointer(self._call.new_object("named", self._call.input(description)))
            result = self._domain.labelled(text, self._call.bytes(description).inputs, text.foreign)
            self._frame.state.registers[self._arch.convention.result] = result
