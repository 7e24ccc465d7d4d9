"""Runs one function along every edge of its control flow, since any branch may be mispredicted."""

import heapq
from itertools import groupby
from typing import Final

from specsym.arch.dependence import slots_deciding
from specsym.arch.flow_base import ControlKind
from specsym.arch.ir import Flow, Instruction
from specsym.binary.cfg import Block, Exit, Function
from specsym.binary.cfg.blocks import CALL_EXITS
from specsym.machine.blocks import Blocks
from specsym.machine.execution.interpreter import BoundBlock, Interpreter
from specsym.machine.state import Registers, State
from specsym.machine.values.terms import Value
from specsym.model.rules.windows import window_enders
from specsym.model.settings import Model
from specsym.model.stops import Cause, Stop
from specsym.scan.clamps import Clamp, clamps_in, may_clamp
from specsym.scan.flow.record import ScanRecord
from specsym.scan.flow.sources import Sources
from specsym.scan.functions.calls import Calls
from specsym.scan.functions.control_dependence import ControlDependence
from specsym.scan.functions.control_flow import ControlFlow
from specsym.scan.functions.frame import FrameAccesses, inputs_of
from specsym.scan.functions.masking import makes_mask, uses_of_mask
from specsym.scan.functions.summarising import summarise
from specsym.scan.functions.trace import FunctionTrace

type _Arrival = tuple[State, int]
"""A state, and its lowest local whose address has escaped."""

_APART: Final = (Flow.REPEAT, Flow.SYSTEM_CALL, Flow.UNSUPPORTED)
_COMPARED: Final = ("cc_dep1", "cc_dep2")
"""The registers that keep a comparison's operands, wherever there are flags."""
_BLOCKS_BEFORE_A_CLAMP: Final = 5
"""Searched for its comparison, and for the branches that it makes harmless."""
_LONGEST_REPEAT: Final = (1 << 32) - 1


class FunctionRun:
    def __init__(self, record: ScanRecord, sources: Sources, model: Model, function: Function) -> None:
        self._record = record
        self._function = function
        self._flow = ControlFlow(record.program, function)
        self._blocks = Blocks(record.image)
        self._trace = FunctionTrace(record, function.address, model.cache.line)
        self._frame = frame = FrameAccesses(self._trace)
        self._calls = Calls(frame, sources)
        self._fences = window_enders(model)
        self._choices = ControlDependence(frame, self._flow)
        self._value_slots = {*record.image.arch.unicorn_registers, *record.passing.returned}
        arch = record.image.arch
        named, self._stack_slot = arch.frame, arch.convention.stack_pointer
        self._slots = record.passing.slots
        self._base_slots = {
            named.stack_pointer: self._stack_slot,
            named.frame_pointer: self._slots[named.frame_pointer_name],
        }
        self._has_locals = bool((debug := record.image.debug_info(function.address)) and debug.units)
        self._code: dict[int, list[tuple[Instruction, BoundBlock]]] = {}
        self._controls: dict[int, tuple[int, int]] = {}
        self._clamps: dict[int, Clamp] = {}
        self._maskings: set[int] = set()
        self._edges: dict[tuple[int, int], _Arrival] = {}
        self._heads: dict[int, _Arrival] = {}
        self._returned: dict[int, Registers] = {}
        self._interpreter = Interpreter(frame.values, frame)

    def run(self) -> None:
        flow, frame, entry = self._flow, self._frame, self._function.address
        self._heads[entry] = frame.state, frame.lowest_escaped
        entered = frame.state.registers.copy()
        effort, lowest = self._record.limits.scan_visits * len(flow.order) + 100, frame.lowest_escaped
        queue, queued, unsettled = [(0, 0)], {0}, False
        while queue:
            sweep, rank = heapq.heappop(queue)
            queued.remove(rank)
            address = flow.order[rank]
            state, frame.lowest_escaped = self._arrival(address)
            frame.state = state.copy()
            self._run_block(block := self._record.program.blocks[address])
            effort, lowest = effort - 1, min(lowest, frame.lowest_escaped)
            for successor in flow.successors[address]:
                backward = flow.rank[successor] <= rank
                if not self._arrive(block, successor, backward) or flow.rank[successor] in queued:
                    continue
                if backward and effort < 0:
                    unsettled = True
                else:
                    queued.add(flow.rank[successor])
                    # A loop with many ways back runs again once for all of them.
                    heapq.heappush(queue, (sweep + backward, flow.rank[successor]))
        if unsettled:
            self._record.stops.append(Stop(Cause.LIMIT, "a function's loops did not settle", entry))
        way_out = self._choices.governing(*self._returned)
        self._choices.commit()
        used = self._trace.commit(lowest)
        self._calls.commit()
        self._record.summaries[entry] = summarise(
            frame, entered, list(self._returned.values()), way_out, used
        )
        frame.values.close()

    def _arrive(self, origin: Block, address: int, backward: bool) -> bool:
        """Whether the block has to run again."""
        arrival = self._unwound(origin) if address == origin.landing_pad else self._frame.state
        new = arrival, self._frame.lowest_escaped
        if address not in self._flow.loop_heads:
            self._edges[origin.address, address] = new
            return True
        if address not in self._heads:
            self._heads[address] = new
            return True
        choice = self._choices.at_join(address, backward)
        self._heads[address], grew = self._merged(self._heads[address], new, choice, widens=True)
        return self._choices.label(self._heads[address][0], address, backward) or grew

    def _unwound(self, call: Block) -> State:
        returned = self._frame.state
        self._frame.state = returned.copy()
        self._choices.tested[call.address] = self._calls.enter_landing_pad()
        unwound, self._frame.state = self._frame.state, returned
        return unwound

    def _arrival(self, address: int) -> _Arrival:
        if address in self._heads:
            return self._heads[address]
        ways = [(origin, address) for origin in self._flow.predecessors[address]]
        arrival, *others = [self._edges[way] for way in ways if way in self._edges]
        choice = self._choices.at_join(address, False)
        for other in others:
            arrival, _ = self._merged(arrival, other, choice, widens=False)
        if others:
            self._choices.label(arrival[0], address, False)
        return arrival

    def _merged(self, old: _Arrival, new: _Arrival, choice: int, *, widens: bool) -> tuple[_Arrival, bool]:
        state, grew = self._trace.domain.merged(self._frame.values, old[0], new[0], choice, widens)
        return (state, min(old[1], new[1])), grew or new[1] < old[1]

    def _run_block(self, block: Block) -> None:
        if block.address not in self._code:
            self._code[block.address] = self._compile(block)
            self._controls[block.address] = (
                self._choices.governing(block.address),
                self._choices.reaching(block.address),
            )
        self._record.clock.tick(len(block.instructions))
        self._frame.control, self._frame.reached = self._controls[block.address]
        self._frame.stored = self._choices.written[block.address]
        registers, site = self._frame.state.registers, block.last.address
        self._note_frame_bases(block)
        target: Value | None = None
        condition: Value | None = None
        compared: list[Value] = []
        for last, code in self._code[block.address]:
            clamp = self._clamps.get(last.address)
            unclamped = 0 if clamp is None or clamp.source is None else registers[clamp.source]
            if last.repeat is not None:
                self._repeat(last, code)
            else:
                code.run(registers)
                target = None if last.target is None else code.target()
                condition, compared = None if last.condition is None else code.condition(), code.compared()
            if clamp:
                self._frame.clamp(last.address, clamp, unclamped)
            elif last.address in self._maskings and last.flow is Flow.NEXT:
                self._frame.mask(last.address, last.writes[0][0])
            elif last.flow is Flow.SYSTEM_CALL:
                self._calls.system_call(last.address)
        self._note_frame_bases(block, is_call=block.exit in CALL_EXITS)
        if block.exit is Exit.BRANCH and condition is not None:
            self._trace.decide(site, inputs_of(condition))
            self._choices.tested[block.address] = self._trace.branches[site] = inputs_of(condition, *compared)
            operands = self._trace.compared[site] = {at: registers[at] for at in self._compared_slots(last)}
            for slot, limit in operands.items():
                if type(limit) is int and slot != self._slots.get(_COMPARED[0]):
                    self._trace.limits.setdefault(limit, set()).add(site)
        elif target is not None and block.exit is not Exit.RETURN:
            self._trace.decide(site, inputs_of(target))
            self._choices.tested[block.address] = inputs_of(target)

        if block.exit in CALL_EXITS:
            self._calls.call(block, target)
        elif block.exit is Exit.RETURN:
            self._returned[block.address] = registers
        elif block.callee is not None or block.import_name or block.exit is Exit.POINTER_JUMP:
            state = self._frame.state
            self._frame.state = state.copy()
            if self._calls.call(block, target):
                self._returned[block.address] = self._frame.state.registers
            self._frame.state = state

    def _compared_slots(self, branch: Instruction) -> set[int]:
        if _COMPARED[0] in self._slots:
            return {self._slots[name] for name in _COMPARED}
        return slots_deciding(branch.condition or 0) or set()

    def _note_frame_bases(self, block: Block, *, is_call: bool = False) -> None:
        """At its start and its end. One of those is after the prologue and before the epilogue."""
        if not self._has_locals:
            return
        trace, bases = self._trace, self._record.frame_bases.setdefault(block.address, {})
        pushed = self._record.image.arch.convention.stack_arguments if is_call else 0
        for number, slot in self._base_slots.items():
            if type(value := self._frame.state.registers[slot]) is int and value in trace.stack:
                offset = value - trace.top + (pushed if slot == self._stack_slot else 0)
                bases[number] = min(offset, bases.get(number, offset))

    def _repeat(self, instruction: Instruction, one_round: BoundBlock) -> None:
        """One round, at any distance from the start."""
        assert instruction.repeat is not None
        frame, registers = self._frame, self._frame.state.registers
        count = frame.word(registers[instruction.repeat.counter])
        most = min(max(count.high - 1, 0) * instruction.repeat.size, _LONGEST_REPEAT)
        distance = frame.domain.within(frame.domain.anything(count.bits), 0, max(most, 1))
        for slot in instruction.repeat.pointers:
            registers[slot] = frame.values.add(registers[slot], distance)
        one_round.run(registers)
        self._record.bulk_accesses.add(instruction.address)
        registers[instruction.repeat.counter] = frame.domain.anything(count.bits, 0, count.inputs)

    def _lifted(self, block: Block) -> list[Instruction]:
        # A mask changes no value on the path that the program takes. What it does on others is judged apart.
        own = [each for each in block.instructions if each.kind is not ControlKind.GUARD]
        return [found for each in own if (found := self._blocks.instruction(each.address, each.size))]

    def _compile(self, block: Block) -> list[tuple[Instruction, BoundBlock]]:
        lifted = self._lifted(block)
        if any(map(may_clamp, lifted)):
            path = self._flow.only_way_to(block.address, _BLOCKS_BEFORE_A_CLAMP)
            self._clamps |= clamps_in(path, self._lifted, self._record.image.arch)
        for maker in filter(makes_mask, lifted):
            self._note_uses(maker, block)
        if fences := [each.address for each in lifted if each.flow in self._fences]:
            self._record.barriers[block.address] = fences
        written = {slot for each in lifted for slot, _ in each.writes}
        self._frame.changed |= written
        written.update([self._record.image.arch.convention.result] if block.exit in CALL_EXITS else [])
        self._choices.written[block.address] = written & self._value_slots
        runs = groupby(lifted, self._apart)
        pieces = []
        for run in (list(group) for _, group in runs):
            last = run[-1]
            if last.flow is Flow.UNSUPPORTED:
                mnemonic = last.text.partition(" ")[0]
                self._record.stops.append(Stop(Cause.UNSUPPORTED_INSTRUCTION, mnemonic, last.address))
            else:
                pieces.append((last, self._bound(*([last.repeat.body] if last.repeat else run))))
        return pieces

    def _apart(self, instruction: Instruction) -> int | None:
        """Its address, if it must run by itself."""
        at = instruction.address
        return at if instruction.flow in _APART or at in self._clamps or at in self._maskings else None

    def _note_uses(self, mask: Instruction, block: Block) -> None:
        blocks, clobbered = self._record.program.blocks, set(self._record.image.arch.convention.clobbered)
        uses = uses_of_mask(
            mask, block.address, lambda at: self._lifted(blocks[at]), self._flow.successors, clobbered
        )
        self._maskings.update(each.address for each in uses if each.writes[0][0] in self._value_slots)

    def _bound(self, *instructions: Instruction) -> BoundBlock:
        block = self._blocks.of(*instructions)
        self._record.named_addresses.update(address for _, address in block.code.pointers)
        return self._interpreter.bind(block)
