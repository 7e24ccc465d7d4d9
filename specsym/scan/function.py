"""Runs one function along every edge of its control flow, since any branch may be mispredicted."""

import heapq
from collections.abc import Callable
from functools import reduce
from itertools import groupby
from operator import or_
from typing import Any, Final

from specsym.arch.flow_base import Kind
from specsym.arch.ir import Flow, Instruction
from specsym.arch.operations import Operation
from specsym.binary.flow import Block, Exit, Function
from specsym.core.settings import Model
from specsym.core.stops import Cause, Stop
from specsym.machine.blocks import Blocks
from specsym.machine.state import State
from specsym.machine.terms import Value
from specsym.scan.calls import Calls
from specsym.scan.control import ControlFlow
from specsym.scan.frame import Frame, inputs_of
from specsym.scan.graph import Node, Role
from specsym.scan.record import Choice, Record
from specsym.scan.sources import Sources
from specsym.scan.summarising import summarise
from specsym.scan.trace import Trace
from specsym.screen.merge import Merge

type _Code = Callable[[list[Value]], tuple[Any, Any, list[Value]]]
type _Arrival = tuple[State, int]
"""A state, and its lowest local whose address has escaped."""

VISITS_A_BLOCK: Final = 48
"""The effort for a function, on average. Past it, loops are not run again."""

_APART: Final = (Flow.REPEAT, Flow.SYSTEM_CALL, Flow.UNSUPPORTED)
_LONGEST_REPEAT: Final = (1 << 32) - 1


class FunctionRun:
    def __init__(self, record: Record, sources: Sources, model: Model, function: Function) -> None:
        self._record = record
        self._function = function
        self._flow = ControlFlow(record.program, function)
        self._blocks = self._lifted()
        self._trace = Trace(record, self._blocks.image, model.cache.line)
        self._frame = frame = Frame(self._trace, function.address)
        self._calls = Calls(frame, sources)
        self._fences = (Flow.BARRIER, Flow.SYSTEM_CALL, Flow.TRAP) + (
            (Flow.MEMORY_FENCE,) if model.mfence_is_barrier else ()
        )
        self._deciders = self._flow.deciders() if record.control_dependence else {}
        self._governors = self._flow.governors if record.control_dependence else {}
        self._choices: dict[tuple[tuple[int, ...], bool], Node] = {}
        self._code: dict[int, list[tuple[Instruction, _Code]]] = {}
        self._edges: dict[tuple[int, int], _Arrival] = {}
        self._heads: dict[int, _Arrival] = {}
        self._tested: dict[int, int] = {}
        self._returned: dict[int, list[Value]] = {}
        self._namespace: dict[str, Any] = {
            name: getattr(frame, name) for name in ("load", "store", "touch", "environment", "dispatch")
        }
        self._namespace["displace"] = frame.values.add

    def _lifted(self) -> Blocks:
        """With the registers of x87 and AVX-512 only if need be, since every block copies them."""
        image, blocks = self._record.image, Blocks(self._record.image)
        for address in self._flow.order:
            for each in self._record.program.blocks[address].instructions:
                lifted = blocks.instruction(each.address)
                if lifted and lifted.flow is Flow.UNSUPPORTED and image.needs_extension(each.address):
                    return Blocks(image.extended)
        return blocks

    def run(self) -> None:
        flow, frame, entry = self._flow, self._frame, self._function.address
        self._heads[entry] = frame.state, frame.lowest_escaped
        entered = frame.state.registers[:]
        effort, lowest = VISITS_A_BLOCK * len(flow.order) + 100, frame.lowest_escaped
        queue, queued, unsettled = [(0, 0)], {0}, False
        while queue:
            sweep, rank = heapq.heappop(queue)
            queued.remove(rank)
            address = flow.order[rank]
            state, frame.lowest_escaped = self._arrival(address)
            frame.state = state.copy()
            self._run_block(self._record.program.blocks[address])
            effort, lowest = effort - 1, min(lowest, frame.lowest_escaped)
            for successor in flow.successors[address]:
                backward = flow.rank[successor] <= rank
                if not self._arrive(address, successor, backward) or flow.rank[successor] in queued:
                    continue
                if backward and effort < 0:
                    unsettled = True
                else:
                    queued.add(flow.rank[successor])
                    # A loop with many ways back runs again once for all of them.
                    heapq.heappush(queue, (sweep + backward, flow.rank[successor]))
        if unsettled:
            self._record.stops.append(Stop(Cause.LIMIT, "a function's loops did not settle", entry))
        exits = {branch for block in self._returned for branch in self._governors.get(block, ())}
        way_out = self._choice(sorted(exits))
        self._commit_choices()
        used = self._trace.commit(lowest)
        self._calls.commit()
        self._record.summaries[entry] = summarise(
            frame, entry, entered, list(self._returned.values()), way_out, used
        )

    def _arrive(self, origin: int, address: int, backward: bool) -> bool:
        """Whether the block has to run again."""
        arrival = self._frame.state, self._frame.lowest_escaped
        if address not in self._flow.loop_heads:
            self._edges[origin, address] = arrival
            return True
        if address not in self._heads:
            self._heads[address] = arrival
            return True
        choice = self._choice(self._deciders.get((address, backward)), of_rounds=backward)
        self._heads[address], grew = self._merged(self._heads[address], arrival, choice, widens=True)
        return grew

    def _arrival(self, address: int) -> _Arrival:
        if address in self._heads:
            return self._heads[address]
        ways = [(origin, address) for origin in self._flow.predecessors[address]]
        arrival, *others = [self._edges[way] for way in ways if way in self._edges]
        choice = self._choice(self._deciders.get((address, False)))
        for other in others:
            arrival, _ = self._merged(arrival, other, choice, widens=False)
        return arrival

    def _merged(self, old: _Arrival, new: _Arrival, choice: int, *, widens: bool) -> tuple[_Arrival, bool]:
        domain = self._trace.domain
        domain.choice = choice
        limits = () if widens else None
        merge = Merge(self._frame.values, old[0], new[0], limits=limits)
        domain.choice = 0
        return (merge.result, min(old[1], new[1])), merge.grew or new[1] < old[1]

    def _choice(self, deciders: list[int] | None, *, of_rounds: bool = False) -> int:
        """The input that stands for the outcomes of these blocks' branches."""
        if not deciders:
            return 0
        key = tuple(deciders), of_rounds
        if key not in self._choices:
            self._choices[key] = self._record.graph.node(Role.CHOICE, self._site(deciders[0]))
        return self._trace.domain.input_bit(self._choices[key])

    def _site(self, block: int) -> int:
        return self._record.program.blocks[block].last.address

    def _commit_choices(self) -> None:
        for (deciders, of_rounds), node in self._choices.items():
            self._record.choices[node] = Choice(list(map(self._site, deciders)), of_rounds)
            tested = reduce(or_, (self._tested.get(decider, 0) for decider in deciders))
            self._trace.flow((0, deciders), self._trace.domain.anything(1, 0, tested), node)

    def _run_block(self, block: Block) -> None:
        if block.address not in self._code:
            self._code[block.address] = self._compile(block)
        self._record.clock.tick(len(block.instructions))
        self._frame.control = self._choice(self._governors.get(block.address))
        registers, site = self._frame.state.registers, block.last.address
        target: Value | None = None
        condition: Value | None = None
        compared: list[Value] = []
        for last, code in self._code[block.address]:
            if last.repeat is not None:
                self._repeat(last, code)
            else:
                target, condition, compared = code(registers)
            if last.flow is Flow.SYSTEM_CALL:
                self._calls.system_call(last.address)
        if block.exit is Exit.BRANCH and condition is not None:
            self._trace.decide(site, inputs_of(condition))
            self._tested[block.address] = self._trace.branches[site] = inputs_of(condition, *compared)
        elif target is not None and block.exit is not Exit.RETURN:
            self._trace.decide(site, inputs_of(target))
            self._tested[block.address] = inputs_of(target)

        if block.exit in (Exit.CALL, Exit.INDIRECT_CALL):
            self._calls.call(block, target)
        elif block.exit is Exit.RETURN:
            self._returned[block.address] = registers
        elif block.callee is not None or block.import_name or block.exit is Exit.POINTER_JUMP:
            state = self._frame.state
            self._frame.state = state.copy()
            if self._calls.call(block, target):
                self._returned[block.address] = self._frame.state.registers
            self._frame.state = state

    def _repeat(self, instruction: Instruction, one_round: _Code) -> None:
        """One round, at any distance from the start."""
        assert instruction.repeat is not None
        frame, registers = self._frame, self._frame.state.registers
        count = frame.word(registers[instruction.repeat.counter])
        most = min(max(count.high - 1, 0) * instruction.repeat.size, _LONGEST_REPEAT)
        distance = frame.domain.within(frame.domain.anything(count.bits), 0, max(most, 1))
        for slot in instruction.repeat.pointers:
            registers[slot] = frame.values.add(registers[slot], distance)
        one_round(registers)
        registers[instruction.repeat.counter] = frame.domain.anything(count.bits, 0, count.inputs)

    def _compile(self, block: Block) -> list[tuple[Instruction, _Code]]:
        # A mask changes no value on the path that the program takes. What it does on others is judged apart.
        own = (each.address for each in block.instructions if each.kind is not Kind.GUARD)
        lifted = [found for address in own if (found := self._blocks.instruction(address))]
        if fences := [each.address for each in lifted if each.flow in self._fences]:
            self._record.barriers[block.address] = fences
        runs = groupby(lifted, lambda each: each.address if each.flow in _APART else None)
        pieces = []
        for run in (list(group) for _, group in runs):
            last = run[-1]
            if last.flow is Flow.UNSUPPORTED:
                mnemonic = last.text.partition(" ")[0]
                self._record.stops.append(Stop(Cause.UNSUPPORTED_INSTRUCTION, mnemonic, last.address))
            else:
                pieces.append((last, self._bound(*([last.repeat.body] if last.repeat else run))))
        return pieces

    def _bound(self, *instructions: Instruction) -> _Code:
        block, namespace = self._blocks.of(*instructions), self._namespace
        for name, thing in block.names.items():
            namespace[name] = self._frame.values.function(thing) if isinstance(thing, Operation) else thing
        namespace.update(block.pointers)
        self._record.landmarks.update(block.pointers.values())
        exec(block.code, namespace)
        code: _Code = namespace.pop("block")
        return code
