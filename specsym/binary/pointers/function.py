"""Follows pointers through one function, and into the functions that it passes them to."""

import heapq
from collections import Counter
from typing import Final

from specsym.arch.flow_base import ControlKind, Decoded
from specsym.arch.ir import Flow, Get, Instruction, Store
from specsym.binary.cfg.noreturn import never_returns
from specsym.binary.elf.linking import TLS_DESCRIPTOR
from specsym.binary.library_models.notation import ParameterKind
from specsym.binary.pointers.effects import Effects, PointerArguments
from specsym.binary.pointers.frame import PointerState
from specsym.binary.pointers.imports import Writes, writes_of
from specsym.binary.pointers.instructions import PointerContext, PointerInterpreter
from specsym.binary.pointers.values import (
    ANY,
    ARGUMENT,
    UNKNOWN,
    LoadedValue,
    Possibilities,
    Returned,
    StackAddress,
    Vague,
    only_constant,
    value_of,
)

_STACK_ARGUMENTS: Final = 16
_LONGEST_STUB: Final = 6
_MOST_VISITS: Final = 64
_UNKNOWN_SIZE: Final = 1 << 31
"""Or more: a fortified function is passed -1 for an object whose size the compiler does not know."""
_THREAD_LOOK_UPS: Final = ("__tls_get_addr", "___tls_get_addr", TLS_DESCRIPTOR)


def trace(program: PointerContext, function: int, arguments: PointerArguments | None) -> Effects:
    """With no arguments, they are whatever a caller passes."""
    return _Tracer(program, function).run(arguments)


class _Tracer:
    def __init__(self, program: PointerContext, start: int) -> None:
        self._program, self._code, self._start = program, program.code, start
        self._image = program.code.image
        self._arch = self._image.arch
        self._convention = convention = self._arch.convention
        self._passing = (*convention.arguments, *program.code.searches.private_arguments)
        self._results = (convention.result, *convention.further_results[:1])
        self._clobbered = frozenset(convention.clobbered)
        self._extent = program.code.function_at(start)
        self._effects = Effects()
        self._machine = PointerInterpreter(program, self._effects)
        self._frames: dict[int, PointerState] = {}
        self._pending: list[int] = []
        self._visits: Counter[int] = Counter()
        self._sizes: dict[int, int] = {}
        self._before_jump: PointerState | None = None
        self._before_call: PointerState | None = None

    def run(self, arguments: PointerArguments | None) -> Effects:
        self._reach(self._start, self._on_entry(arguments))
        self._settle()
        # Only a jump table or an exception leads to the rest. Each of them may have any state that does.
        strays: list[int] = []
        address = self._start
        while address < self._extent.stop and (arguments is None or self._code.is_delimited(self._start)):
            if address not in self._sizes:
                decoded = self._code.decoded(address)
                if decoded and decoded.kind in (ControlKind.PADDING, ControlKind.TRAP):
                    address += decoded.size
                    continue
                strays.append(address)
                self._enter_strays(strays[-1:])
            address += self._sizes.get(address) or 1
        self._enter_strays(strays)
        return self._effects

    def _enter_strays(self, strays: list[int]) -> None:
        for address in strays:
            frame = self._before_jump or self._before_call
            if frame is None or not self._code.is_delimited(self._start):
                self._reach(address, self._on_entry(PointerArguments()))
            if frame is not None:
                self._reach(address, frame.copy())
        self._settle()

    def _on_entry(self, arguments: PointerArguments | None) -> PointerState:
        convention, word = self._convention, self._arch.word
        frame = PointerState({})
        if arguments is None:
            # A cold part is entered with its function's registers, of which one may point to the GOT.
            if got := self._code.got_for(self._start):
                frame.registers = dict.fromkeys(self._arch.unicorn_registers, ANY | {got})
            frame.registers |= dict.fromkeys(self._passing, ARGUMENT)
            for number in range(0 if convention.arguments else _STACK_ARGUMENTS):
                frame.slots[convention.stack_arguments + number * word] = (word, ARGUMENT)
        else:
            frame.registers |= arguments.registers
            frame.slots = {offset: (word, value) for offset, value in arguments.stack}
        frame.registers[convention.stack_pointer] = frozenset({StackAddress(0)})
        frame.registers[convention.thread_pointer] = frozenset({self._image.thread_pointer})
        return frame

    def _reach(self, address: int, frame: PointerState, source: int = 0) -> None:
        known, arithmetic = self._frames.get(address), self._program.arithmetic
        if known is None:
            self._frames[address] = frame
        else:
            visits = self._visits[address]
            widens = (address <= source and visits > 1) or visits > _MOST_VISITS
            join = arithmetic.widened if widens else arithmetic.joined
            if not known.absorb(frame, join, self._convention.stack_pointer):
                return
        if address not in self._pending:
            heapq.heappush(self._pending, address)

    def _settle(self) -> None:
        while self._pending:
            address = heapq.heappop(self._pending)
            self._visits[address] += 1
            self._machine.frame = self._frames[address].copy()
            self._run_block(address)

    def _run_block(self, address: int) -> None:
        machine = self._machine
        while instruction := self._code.instruction(address):
            self._sizes[address] = instruction.size
            self._effects.cost += 1
            self._program.spend()
            following = address + instruction.size
            goes_on = self._step(instruction) and following != self._extent.stop
            if not goes_on:
                return
            if instruction.flow is Flow.BRANCH or following in self._frames:
                self._reach(following, machine.frame, address)
                return
            address = following

    def _step(self, instruction: Instruction) -> bool:
        """Returns whether the next instruction may run."""
        machine, flow = self._machine, instruction.flow
        target = machine.run(instruction)
        if flow is Flow.BRANCH and isinstance(instruction.target, int):
            self._reach(instruction.target, machine.frame.copy(), instruction.address)
        elif flow is Flow.CALL and instruction.target != instruction.address + instruction.size:
            return self._call_in_line(instruction, target)
        elif flow is Flow.JUMP:
            self._jump(instruction, target)
        elif flow is Flow.RETURN:
            self._return()
        elif flow is Flow.SYSTEM_CALL:
            for slot in self._arch.unicorn_registers.keys() - {self._convention.stack_pointer}:
                machine.escape(machine.register(slot) if slot != self._convention.thread_pointer else ANY)
            machine.expose_shared_slots()
            machine.frame.set(self._convention.result, ANY)
        return flow not in (Flow.JUMP, Flow.RETURN, Flow.TRAP)

    def _call_in_line(self, instruction: Instruction, target: Possibilities) -> bool:
        frame, stack_pointer = self._machine.frame, self._convention.stack_pointer
        after = StackAddress(self._machine.stack_offset() + self._convention.stack_arguments)
        decoded = self._code.decoded(instruction.address) if self._convention.link is None else None
        if decoded and decoded.kind is ControlKind.RETURN:
            self._return()
            return False
        if decoded and decoded.thunk_store:
            frame.registers[stack_pointer] = frozenset({after})
            self._jump(instruction, self._behind_retpoline(decoded))
            return False
        returns = self._call(target)
        frame = self._machine.frame
        frame.registers[stack_pointer] = frozenset({after})
        frame.pushed = frozenset()
        self._before_call = self._gathered(self._before_call)
        return returns

    def _jump(self, instruction: Instruction, target: Possibilities) -> None:
        machine = self._machine
        leaves = machine.stack_offset() == 0
        if instruction.flow is Flow.JUMP and isinstance(address := instruction.target, int):
            elsewhere = self._code.function_at(address)
            is_call = address not in self._extent and elsewhere.start == address
            if not (leaves and (is_call or self._is_stub(address))):
                self._reach(address, machine.frame, instruction.address)
                return
        else:
            labels = [each for each in target if isinstance(each, int) and each in self._extent[1:]]
            for label in labels:
                self._reach(label, machine.frame.copy(), instruction.address)
            if len(labels) == len(target):
                return
            self._before_jump = self._gathered(self._before_jump)
        if leaves and self._call(target):
            self._return()

    def _is_stub(self, address: int) -> bool:
        around = self._image.section_at(address)
        return self._image.import_at(address) is not None or (around is not None and "plt" in around.name)

    def _gathered(self, known: PointerState | None) -> PointerState:
        if known is None:
            return self._machine.frame.copy()
        known.absorb(self._machine.frame, self._program.arithmetic.joined, self._convention.stack_pointer)
        return known

    def _return(self) -> None:
        machine, effects = self._machine, self._effects
        for slot in self._results:
            effects.results[slot] = effects.results.get(slot, frozenset()) | machine.register(slot)
        if not machine.frame.result_used:
            effects.meant_result |= machine.register(self._convention.result)

    def _call(self, target: Possibilities) -> bool:
        """The stack is as the callee finds it. Returns whether it may return."""
        machine = self._machine
        if (address := only_constant(target)) is not None:
            behind = self._through_stub(address)
            if behind is None:
                return True
            target = behind
        for slot in self._passing:
            # The register that holds the target is no argument.
            if machine.register(slot) == target:
                machine.frame.set(slot, ANY)
            machine.use_as_data(machine.register(slot))
        first_pushed = machine.stack_offset() + self._convention.stack_arguments
        if machine.stack_offset() and first_pushed in machine.frame.pushed:
            machine.use_as_data(target)
        for variable in [each for each in target if isinstance(each, LoadedValue)]:
            if (known := self._program.targets_in(variable)) is not None:
                target = target - {variable} | known
            else:
                self._effects.called_through.add(variable)
        before, after = machine.frame, None
        for each in target:
            machine.frame = before.copy() if len(target) > 1 else before
            if self._call_one(each if isinstance(each, int) else None):
                after = self._gathered(after) if len(target) > 1 else machine.frame
        machine.frame = after or before
        return after is not None

    def _through_stub(self, start: int) -> Possibilities | None:
        """Where a PLT entry or a thunk leads. None if it only loads the program counter, and returns."""
        machine, address, body = self._machine, start, list[Instruction]()
        decoded = self._code.decoded(start)
        if decoded and decoded.kind is ControlKind.INDIRECT_JUMP and decoded.thunk_store:
            return self._behind_retpoline(decoded)
        if decoded and decoded.kind is ControlKind.RETURN:
            return None
        while len(body) < _LONGEST_STUB and (instruction := self._code.instruction(address)):
            body.append(instruction)
            if instruction.flow is not Flow.NEXT:
                break
            address += instruction.size
        is_getter = len(body) == 2 and body[-1].flow is Flow.RETURN and self._arch.bits == 32
        is_jump = bool(body) and body[-1].flow is Flow.JUMP and body[-1].is_indirect
        if not (is_getter or (is_jump and (self._is_stub(start) or not self._image.sections))):
            return frozenset({start})
        *_, target = map(machine.run, body)
        return None if is_getter else target

    def _behind_retpoline(self, thunk: Decoded) -> Possibilities:
        store = self._code.instruction(thunk.thunk_store or 0)
        sources = [each.value for each in store.effects if isinstance(each, Store)] if store else []
        return self._machine.register(sources[0].slot) if sources and isinstance(sources[0], Get) else ANY

    def _call_one(self, address: int | None) -> bool:
        self._effects.calls_unknown_code |= address is None
        imported = None if address is None else self._image.import_at(address)
        if imported and imported.name in _THREAD_LOOK_UPS:
            self._look_up_thread_local(imported.name)
        elif imported and (writes := writes_of(imported.name)):
            self._call_known(writes)
        elif address is None or imported:
            self._call_unknown()
        elif self._code.holds(address):
            self._call_own(address)
        else:
            return False
        return not (imported and never_returns(imported.name))

    def _argument(self, position: int) -> Possibilities:
        machine, in_registers = self._machine, self._convention.arguments
        if position < len(in_registers):
            return machine.register(in_registers[position])
        above = self._convention.stack_arguments + (position - len(in_registers)) * self._arch.word
        return machine.load(frozenset({StackAddress(machine.stack_offset() + above)}), self._arch.word)

    def _stack_arguments(self) -> list[tuple[int, Possibilities]]:
        """By offset from the stack pointer. A tail call passes on what the function was given."""
        frame, word, bottom = self._machine.frame, self._arch.word, self._machine.stack_offset()
        found = []
        for offset in range(self._convention.stack_arguments, _STACK_ARGUMENTS * word, word):
            if bottom and bottom + offset not in frame.pushed:
                break
            if slot := frame.slots.get(bottom + offset):
                found.append((offset, slot[1]))
        return found

    def _clobber(self, result: Possibilities = ANY) -> None:
        frame = self._machine.frame
        frame.registers = {s: value for s, value in frame.registers.items() if s not in self._clobbered}
        frame.set(self._convention.result, result)
        frame.result_used = False

    def _call_unknown(self) -> None:
        machine = self._machine
        in_registers = map(machine.register, self._convention.arguments)
        for value in (*in_registers, *(value for _, value in self._stack_arguments())):
            machine.escape(value)
        machine.expose_shared_slots()
        self._clobber()

    def _call_known(self, writes: Writes) -> None:
        machine = self._machine
        source = ANY if writes.copies is None else self._argument(writes.copies)
        for position, parameter in writes.buffers:
            content = frozenset({Vague.HANDLE}) if parameter.kind is ParameterKind.HANDLE else ANY
            size = self._size(parameter.size, writes.positions)
            machine.fill(self._argument(position), size, source, content)
        part = writes.returns_part_of
        self._clobber(ANY if part is None else machine.sum(self._argument(part), ANY) | ANY)
        machine.frame.result_used = True

    def _size(self, factors: tuple[str, ...], positions: dict[str, int]) -> int | None:
        size = 1
        for factor in factors:
            if factor in positions:
                size *= only_constant(self._argument(positions[factor])) or _UNKNOWN_SIZE
            else:
                size *= self._arch.word if factor == "word" else int(factor)
        return size if factors and size < _UNKNOWN_SIZE else None

    def _look_up_thread_local(self, name: str) -> None:
        """The loader leaves an offset from the thread pointer in the second word of the argument."""
        machine, convention, word = self._machine, self._convention, self._arch.word
        pair = self._argument(0) if name == _THREAD_LOOK_UPS[0] else machine.register(convention.result)
        offset = machine.load(machine.sum(pair, frozenset({word})), word)
        if name == TLS_DESCRIPTOR:
            machine.frame.set(convention.result, offset)
        else:
            self._clobber(machine.sum(machine.register(convention.thread_pointer), offset))

    def _call_own(self, function: int) -> None:
        machine, frame = self._machine, self._machine.frame
        registers = [(slot, machine.register(slot)) for slot in self._passing]
        stack = self._stack_arguments()
        for _, value in (*registers, *stack):
            machine.share_frame(value)
        machine.expose_shared_slots()
        self._effects.called.add(function)
        whole = self._program.must_enter(function)
        arguments = PointerArguments(self._passed(registers, whole=whole), self._passed(stack, whole=whole))
        enters = whole or any(arguments)
        callee = self._program.called(function, arguments) if enters else None
        # A compiler that knows the callee keeps values in any register that the callee leaves alone.
        for slot in self._clobbered & frame.registers.keys():
            frame.set(slot, value_of({UNKNOWN, *self._lasting(frame.registers[slot])}))
        frame.result_used = False
        if callee is not None:
            self._effects.include(callee)
            for slot in self._results:
                frame.set(slot, value_of(callee.results.get(slot, ANY)))
            frame.result_used = not any(machine.pointers(callee.meant_result))
            return
        self._effects.passed_over.add(function)
        if enters:
            self._effects.too_deep.add(function)
            for _, value in (*registers, *stack):
                machine.escape(value)
        frame.set(self._convention.result, frozenset({Returned(function)}))

    def _lasting(self, value: Possibilities) -> Possibilities:
        """Small numbers would only make needless possibilities."""
        return frozenset(each for each in value if not isinstance(each, int) or self._image.segment_at(each))

    def _passed(
        self, values: list[tuple[int, Possibilities]], *, whole: bool
    ) -> tuple[tuple[int, Possibilities], ...]:
        return tuple(
            (place, value_of(UNKNOWN if isinstance(each, StackAddress) else each for each in value))
            for place, value in values
            if value is not ANY and (self._has_focus(value) or whole)
        )

    def _has_focus(self, value: Possibilities) -> bool:
        pointers = list(self._machine.pointers(value))
        if any(map(self._program.is_in_focus, pointers)):
            return True
        self._effects.withheld.update(pointers)
        return False
