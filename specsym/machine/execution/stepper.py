"""Runs a state for one block, and gives its successors: the right ones and the mispredicted."""

from collections.abc import Iterable, Sequence
from typing import Final

from specsym.arch.ir import Flow, Instruction
from specsym.arch.runtime import after_main_address, exit_address, resume_address
from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.execution import exit_handlers
from specsym.machine.execution.access import Accesses
from specsym.machine.execution.armed_edges import ArmedEdges
from specsym.machine.execution.code import BoundCode
from specsym.machine.execution.indirect_jumps import each_target
from specsym.machine.execution.repeat import run_repeat
from specsym.machine.execution.routine_calls import RoutineCalls
from specsym.machine.execution.split_epilogues import SplitEpilogues
from specsym.machine.execution.summary_host import SummaryHost
from specsym.machine.observation.offsets import OffsetNeeded
from specsym.machine.stages.interface import FunctionUnderTest, Stage
from specsym.machine.state import Misprediction, PathEnd, Registers, State
from specsym.machine.values.abstract import NOTHING, AbstractValue
from specsym.machine.values.terms import Content, Term, Value, constant, is_input
from specsym.model.findings import Channel
from specsym.model.rules.windows import store_buffer_drainers, window_enders
from specsym.model.stops import Cause, Stop

_TRANSFERS: Final = (Flow.CALL, Flow.JUMP, Flow.BRANCH, Flow.RETURN)
_NEXT, _BRANCH, _CALL, _JUMP, _RETURN = Flow.NEXT, Flow.BRANCH, Flow.CALL, Flow.JUMP, Flow.RETURN
_ADDRESSES: Final = 1 << 64
_TICK: Final = 4096
"""Instructions that `advance` runs between two looks at the clock."""


class _Runnable:
    """A block, with all that does not change from one run of it to the next."""

    def __init__(self, stepper: "Stepper", block: CompiledBlock) -> None:
        function, self.block, self.last = stepper.function, block, block.last
        self.program = stepper.code.interpreter.bind(block)
        self.successor: _Runnable | None = None
        """What ran after it last time."""
        self.start, self.end, self.length = block.instructions[0].address, block.end, len(block.instructions)
        self.flow, self.flushes = block.last.flow, block.flushes
        self.site = Site(block.last.address, self.length - 1, Channel.BRANCH)
        self.transfer = 0
        """The address of its call or jump, if it ends in one outside a stub."""
        if self.flow in _TRANSFERS and not function.routines.is_stub(block.last.address):
            self.transfer = block.last.address
        self.selects = stepper.code.selects_in(block)
        self.is_armed = self.flow is _BRANCH and stepper.armed.arms(block.last)
        stepper.epilogues.note(block.last)


class Stepper:
    def __init__(self, function: FunctionUnderTest, accesses: Accesses, host: type[SummaryHost]) -> None:
        self.function = function
        self.values = values = accesses.semantics.values
        self.accesses = accesses
        self._arch = arch = function.initial.image.arch
        self._stack_slot, self._pushed = arch.convention.stack_pointer, arch.convention.stack_arguments
        self._stack_start, self._outside = arch.layout.stack_start, arch.layout.return_address
        self._has_link = arch.convention.link is not None
        self._tops = [call.top for call in function.entry.calls]
        self._window, self._deepest = function.model.window, function.limits.call_depth
        self._ends_window = window_enders(function.model)
        self._drains_stores = store_buffer_drainers(function.model)
        self._checked_call = function.entry.checked_call
        self._points, self._unread = function.points, function.unread.registers
        self._predicts = bool(function.predictors)
        self._predicted: dict[Instruction, list[Misprediction]] = {}
        self._runnable: dict[int, _Runnable | None] = {}
        self._last_branch: _Runnable | None = None
        self._previous: _Runnable | None = None
        self.branch = 0
        """The conditional branch that the latest step ran, or 0."""
        self.dispatches = 0
        """Jumps so far that went several ways, by a pointer that the program sets at run time."""
        self.dispatched_on: Value = 0
        """The target of the latest."""
        self._forks_on_offsets = function.observer.low_bits.forks and self.accesses.is_plain
        self.has_forked = False
        """Whether the latest step only forked on an object's offset, and ran nothing."""
        self.instructions = self.ticked = 0
        """Those run, and those of them that the clock has counted."""
        self.code = BoundCode(function, values, accesses)
        self.armed, self.epilogues = ArmedEdges(self), SplitEpilogues(function.initial.image)
        self._routines = RoutineCalls(self, host)
        self.report_to(accesses.stage)

    def report_to(self, stage: Stage) -> None:
        self.stage, self._follows_blocks = stage, stage.follows_blocks
        self.accesses.report_to(stage)

    @property
    def last_tested(self) -> Sequence[Value]:
        """What the latest conditional branch compared."""
        return self._last_branch.program.compared() if self._last_branch is not None else ()

    def step(self, state: State) -> list[State]:
        """The state itself may be among its successors, changed."""
        successors = self.advance(state)
        self.tick()
        return successors

    def advance(self, state: State) -> list[State]:
        """`step`, for a caller that calls `tick` when it has finished."""
        if self.instructions > self.ticked + _TICK:
            self.tick()
        try:
            successors = self._step_or_fork(state) if self._forks_on_offsets else self._step(state)
        except PathEnd:
            successors = []
        except Stop as stop:
            successors = []
            self.stage.stopped(state, stop)
        if self.accesses.opened:
            successors += self.accesses.opened
            self.accesses.opened.clear()
        for each in successors:
            if each.source is not None and each.depth >= self._window:
                return [each for each in successors if each.source is None or each.depth < self._window]
        return successors

    def tick(self) -> None:
        count, self.ticked = self.instructions - self.ticked, self.instructions
        self.function.clock.tick(count)

    def assume(self, state: State, condition: Value, outcome: int) -> bool:
        if type(condition) is int:
            return condition == outcome
        facts = state.facts.assuming(condition, outcome)
        if facts is None or (
            isinstance(condition, Term) and not self.stage.constrain(state, condition, outcome)
        ):
            return False
        state.facts = self.values.facts = facts
        return True

    def reveal(self, state: State, site: Site, value: Value, is_condition: bool = False) -> None:
        """A summary's work is put down to the branch that led to it, which does not declassify that."""
        if type(value) is int or not state.facts.abstract(value, 0).secret:
            return
        if is_condition and state.source is None and (public := self.function.declassified.get(site.address)):
            # Both runs go the same way, as at any branch. On a mispredicted path it is observed as ever.
            self.stage.assumed(state, public.assumption)
        elif self._watches(state):
            self.stage.revealed(state, site, value)
        else:
            # Both runs are kept on one path, so what the other path would have stored is missed.
            message, hint = "a set-up call branches on a secret", "check the set-up function itself"
            self.stage.stopped(state, Stop(Cause.LIMIT, message, site.address, hint))

    def finish(self, state: State) -> None:
        if state.source is None and self._watches(state):
            self.stage.finished(state)

    def _watches(self, state: State) -> bool:
        return state.call_number == self._checked_call

    def _runnable_at(self, address: int) -> _Runnable | None:
        previous = self._previous
        if previous is not None and previous.successor is not None and previous.successor.start == address:
            self._previous = previous.successor
            return previous.successor
        runnable = self._previous = self._runnable.get(address)
        if runnable is None and address not in self._runnable:
            block = self.code.block_at(address)
            runnable = self._runnable[address] = _Runnable(self, block) if block else None
        if previous is not None:
            previous.successor = runnable
        return runnable

    def _step_or_fork(self, state: State) -> list[State]:
        before, self.values.offsets, self.has_forked = state.copy(), state.offsets, False
        try:
            return self._step(state)
        except OffsetNeeded as needed:
            self.has_forked, forks = True, [before.copy() for _ in needed.choices]
            for fork, offsets in zip(forks, needed.choices, strict=True):
                fork.offsets = offsets
            return forks
        finally:
            self.values.offsets = None

    def _step(self, state: State) -> list[State]:
        transient, accesses = state.source is not None, self.accesses
        if self._points and not transient and self._watches(state):
            for point in self._points.get(state.pc, ()):
                self.stage.looked(state, point)
        code, self.branch = self._runnable_at(state.pc), 0
        if code is None:
            return self._outside_code(state)
        self.instructions += code.length
        if self._follows_blocks or code.flushes or self._unread:
            self.stage.entered(state, code.block)
        if code.selects and self._watches(state):
            self.code.assume_selects(state, code.selects)
        stack_pointer: Value = 0
        if transient:
            accesses.attach(state, self._window - state.depth)
            stack_pointer = state.registers.get(self._stack_slot)
        else:
            accesses.attach(state)
        if accesses.is_plain:
            code.program.run(state.registers)
        else:
            accesses.before_block(code.block)
            try:
                code.program.run(state.registers)
            finally:
                accesses.after_block(code.block)
        if transient and state.depth + code.length > self._window:
            return []
        if transient and state.registers.get(self._stack_slot) is not stack_pointer:
            self._note_poison(state, stack_pointer)
        state.pc = code.end
        if code.transfer:
            state.entered_from = code.transfer
        successors = [state] if code.flow is _NEXT else self._flow(state, code)
        if transient:
            for successor in successors:
                successor.depth += code.length
        if code.is_armed:
            return self.armed.followed(code.last, code.program.condition(), successors, transient=transient)
        return successors

    def _note_poison(self, state: State, old_pointer: Value) -> None:
        old, new = (
            state.facts.abstract(pointer, self._arch.bits).low
            for pointer in (old_pointer, state.registers[self._stack_slot])
        )
        if old < self._arch.layout.stack_end <= new:
            state.last_stack = old

    def _is_poisoned(self, state: State) -> bool:
        stack_pointer = state.facts.abstract(state.registers[self._stack_slot], self._arch.bits)
        return stack_pointer.low >= self._arch.layout.stack_end

    def _flow(self, state: State, code: _Runnable) -> list[State]:
        if code.flow is _BRANCH:
            return self._branch(state, code)
        target = code.program.target()
        if code.flow is _RETURN:
            return self.return_to(state, code.last, code.site, target)
        # A call to the next instruction only fetches the program counter.
        if code.flow is _CALL and target != state.pc:
            self.push_frame(state, state.pc)
        if code.flow is _CALL or code.flow is _JUMP:
            return self.jump_to(state, code.last, code.site, target, ())
        return self._special(state, code.last, code.site)

    def _special(self, state: State, last: Instruction, site: Site) -> list[State]:
        flow = last.flow
        if flow is Flow.REPEAT:
            return self._routines.in_place(state, site, lambda host: run_repeat(host, last))
        if state.source is not None and flow in self._ends_window:
            return []
        if flow in self._drains_stores:
            state.pending = None
        if flow is Flow.TRAP:
            self.finish(state)
            return []
        if flow is Flow.SYSTEM_CALL:
            state.entered_from = last.address
            return self._routines.in_place(
                state, site, lambda host: self.function.routines.system_call(host, last)
            )
        if flow is Flow.UNSUPPORTED:
            raise Stop(Cause.UNSUPPORTED_INSTRUCTION, f"`{last.text}` is not supported", last.address)
        return [state]

    def _predictions(self, state: State, instruction: Instruction | None) -> list[Misprediction]:
        if not self._predicts or instruction is None or not self._watches(state):
            return []
        if state.pc == self._outside:
            return self.function.predictors.after(instruction, leaves=True)
        if instruction not in self._predicted:
            self._predicted[instruction] = self.function.predictors.after(instruction)
        return self._predicted[instruction]

    def _mispredicted(
        self, right: State, predictions: Iterable[Misprediction], tested: Sequence[Value] = ()
    ) -> list[State]:
        """The windows that open where an architectural path should have gone on as `right`."""
        windows = []
        for prediction in predictions:
            if prediction.target != right.pc and self.stage.opens(right, prediction):
                windows.append(window := right.copy())
                window.source = prediction
                self._follow(window, prediction, 1, tested)
        return windows

    def _follow(
        self, state: State, prediction: Misprediction, wrong: Value, tested: Sequence[Value]
    ) -> State:
        for value in tested:
            if not isinstance(value, int):
                state.tested |= value.abstract.inputs
        self.stage.predicted(state, prediction, wrong, tested)
        state.pc = prediction.target
        return state

    def _branch(self, state: State, code: _Runnable) -> list[State]:
        condition, target, self._last_branch = code.program.condition(), code.program.target(), code
        self.branch = code.transfer
        predictions = self._predictions(state, code.last)
        if type(condition) is int and not predictions:
            if condition:
                state.pc = target  # type: ignore[assignment]
            return [state]
        self.reveal(state, code.site, condition, is_condition=True)
        tested = code.program.compared() if type(condition) is int else [condition]
        successors = []
        for outcome, destination in enumerate((state.pc, code.last.target)):
            assert isinstance(destination, int)
            prediction = None
            for each in predictions:
                prediction = prediction or (each if each.target == destination else None)
            if state.source is not None and prediction:
                # Either way may be predicted, so the condition constrains nothing.
                wrong = self.values.negate(condition) if outcome else condition
                twin = state if outcome else state.copy()
                successors.append(
                    self._follow(twin, prediction, wrong, tested if _leaves_choice(wrong) else ())
                )
            elif type(condition) is not int or condition == outcome:
                twin = state if outcome or type(condition) is int else state.copy()
                if self.assume(twin, condition, outcome):
                    twin.pc = destination
                    successors.append(twin)
                    if state.source is None:
                        successors += self._mispredicted(twin, predictions, tested)
        return successors

    def jump_to(
        self, state: State, instruction: Instruction | None, site: Site, target: Value, likely: Iterable[int]
    ) -> list[State]:
        predictions = self._predictions(state, instruction)
        if type(target) is int and not predictions and state.source is None:
            state.pc = target
            return [state]
        successors = []
        if state.source is not None:
            successors += [self._follow(state.copy(), prediction, 1, ()) for prediction in predictions]
        for right in self._resolved(state, site, target, likely):
            successors.append(right)
            if state.source is None:
                successors += self._mispredicted(right, predictions)
        if instruction is not None and instruction.flow is Flow.CALL:
            for each in successors:  # Running on past a call enters no function.
                if each.source is not None and each.calls.frames and each.pc == each.calls.return_address:
                    each.calls = each.calls.outer
        return successors

    def _resolved(self, state: State, site: Site, target: Value, likely: Iterable[int]) -> list[State]:
        if (address := constant(target)) is not None:
            state.pc = address
            return [state]
        successors, is_dispatch = each_target(self, state, site, target, likely)
        if is_dispatch:
            self.dispatches, self.dispatched_on = self.dispatches + 1, target
        return successors

    def push_frame(self, state: State, return_address: int) -> None:
        if len(state.calls.frames) >= self._deepest:
            raise Stop(Cause.LIMIT, f"calls nest more than {self._deepest} deep", state.entered_from)
        stack_pointer, state.offsets = state.registers.constant(self._stack_slot), ()
        state.enter(
            return_address, 0 if stack_pointer is None else (stack_pointer + self._pushed) % _ADDRESSES
        )
        self.anchor_stack(state)

    def anchor_stack(self, state: State) -> None:
        stack_pointer = state.registers.constant(self._stack_slot)
        top = state.calls.top if state.calls.frames else self._tops[state.call_number]
        if stack_pointer is not None and top:
            state.registers.put(self._stack_slot, self.values.domain.pointer(stack_pointer, top - 1))

    def return_to(
        self, state: State, instruction: Instruction | None, site: Site, target: Value
    ) -> list[State]:
        """Thunks call and return out of step, so the stack pointer says which frames end."""
        stack_pointer, state.offsets = state.registers.constant(self._stack_slot), ()
        if state.last_stack and self._is_poisoned(state):
            target = NOTHING  # Its load faults, so the return goes where it was predicted to.
        elif state.source is not None and isinstance(target, Content):
            target = self.accesses.as_return_address(target, site)
        caller, top = state.calls.return_address, self._tops[state.call_number]
        by_stack = not self._has_link and state.calls.is_placed
        if by_stack and stack_pointer is not None and self._stack_start <= stack_pointer <= top:
            while state.calls.frames and state.calls.top <= stack_pointer:
                state.calls = state.calls.outer
            leaves = stack_pointer == top
        else:
            leaves = not state.calls.frames
            state.calls = state.calls if leaves else state.calls.outer
        if state.retained and stack_pointer is not None:
            state.retained = _still_there(state.retained, range(self._stack_start, stack_pointer))
        address, outside = target if type(target) is int else constant(target), self._outside
        is_diverted = leaves and (state.source or address is None) and address != outside
        if is_diverted and target is not NOTHING and not self.epilogues.is_half_run(state, site.address, top):
            # A store may have reached the return address, or the frame pointer that leads to it.
            return self.jump_to(state, instruction, site, target, (outside,))
        if address == outside or (leaves and (address is None or state.source)):
            if state.source is None:
                self.reveal(state, site, target)
                if state.pc == resume_address(self._arch):
                    # A loop is known by its forks, so one around a callback leaves in a step of its own.
                    state.pc = outside
                    return [state]
            return self._leave(state, instruction)
        self.anchor_stack(state)
        return self.jump_to(state, instruction, site, target, (caller,))

    def _leave(self, state: State, instruction: Instruction | None) -> list[State]:
        """The function that was called from outside returns."""
        state.pc = self._arch.layout.return_address
        if state.source is not None:
            return [self._follow(state.copy(), each, 1, ()) for each in self._predictions(state, instruction)]
        if not self._watches(state):
            state.call_number += 1
            call = self.function.entry.calls[state.call_number]
            state.pc, state.registers = call.address, Registers.of(call.registers)
            return [state]
        windows = self._mispredicted(state, self._predictions(state, instruction))
        if exit_handlers.follow_return(self.function, state):
            state.pc = after_main_address(self._arch)
            stack_pointer = state.registers[self._stack_slot]
            state.registers[self._stack_slot] = self.values.offset(
                stack_pointer, -self._arch.convention.stack_arguments
            )
            return [state, *windows]
        self.finish(state)
        return windows

    def _outside_code(self, state: State) -> list[State]:
        if state.pc == self._arch.layout.return_address:
            return self._leave(state, None)
        if state.pc == exit_address(self._arch):
            self.finish(state)
            return []
        routine = self.function.routines.at(state.pc)
        if routine is None:
            if state.source is not None:
                return []
            hint = "run a set-up call, or pass --globals unknown"
            raise Stop(
                Cause.FAULT, f"a jump to {state.pc:#x}, which is not code", state.entered_from or None, hint
            )
        self.instructions += 1
        self.tick()
        self.stage.entered(state, None)
        return self._routines.call(state, routine)


def _still_there(pointers: frozenset[AbstractValue], dead: range) -> frozenset[AbstractValue]:
    return frozenset(each for each in pointers if not each.fixed or each.low not in dead)


def _leaves_choice(wrong: Value) -> bool:
    """Whether the tested input can still vary once the branch is mispredicted. A null check's cannot."""
    if isinstance(wrong, Term) and wrong.made_by("eq"):
        tested, other = wrong.operands
        return not (is_input(tested) and constant(other) is not None)
    return wrong != 0
