"""Runs the Python code that stands for a routine with no body, and goes on where that leaves the program."""

from collections.abc import Callable, Iterable
from typing import Protocol

from specsym.arch.ir import Instruction
from specsym.machine.blocks import Site
from specsym.machine.execution.host import Runner
from specsym.machine.execution.summary_host import SummaryHost, Transfer
from specsym.machine.state import State
from specsym.machine.values.terms import Value, constant
from specsym.model.findings import Channel
from specsym.model.rules.windows import SUMMARY_LENGTH


class FlowRunner(Runner, Protocol):
    """The stepper's own calls, jumps and returns."""

    def push_frame(self, state: State, return_address: int) -> None: ...

    def anchor_stack(self, state: State) -> None: ...

    def jump_to(
        self, state: State, instruction: Instruction | None, site: Site, target: Value, likely: Iterable[int]
    ) -> list[State]: ...

    def return_to(
        self, state: State, instruction: Instruction | None, site: Site, target: Value
    ) -> list[State]: ...


class RoutineCalls:
    def __init__(self, stepper: FlowRunner, host: type[SummaryHost]) -> None:
        self._stepper, self._host = stepper, host
        self._arch = stepper.function.initial.image.arch

    def call(self, state: State, routine: Callable[[SummaryHost], None]) -> list[State]:
        """The state has just entered the routine."""
        called, site = state.pc, Site(state.entered_from or state.pc, 0, Channel.BRANCH)
        successors = []
        for host, transfer in self._host.runs(self._stepper, state, called, site, routine):
            after, at = host.state, Site(host.origin, 0, Channel.BRANCH)
            if transfer:
                successors += self._transfer(after, at, transfer)
            else:
                successors += [after] if after.pc != called else self._return(after, at)
        for successor in successors if state.source is not None else ():
            successor.depth += SUMMARY_LENGTH
        return successors

    def in_place(self, state: State, site: Site, routine: Callable[[SummaryHost], None]) -> list[State]:
        """For one instruction, such as a system call."""
        return [host.state for host, _ in self._host.runs(self._stepper, state, site.address, site, routine)]

    def _transfer(self, state: State, site: Site, transfer: Transfer) -> list[State]:
        stepper = self._stepper
        stepper.accesses.attach(state)
        if transfer.returns_to is not None:
            stepper.push_frame(state, transfer.returns_to)
        elif (stack_pointer := constant(state.registers[self._arch.convention.stack_pointer])) is not None:
            state.frames = tuple(
                frame for frame in state.frames if not frame.top or frame.top > stack_pointer
            )
            stepper.anchor_stack(state)
        return stepper.jump_to(state, None, site, transfer.target, ())

    def _return(self, state: State, site: Site) -> list[State]:
        stepper, convention, word = self._stepper, self._arch.convention, self._arch.word
        stepper.accesses.attach(state)
        if convention.link is not None:
            return stepper.return_to(state, None, site, state.registers[convention.link])
        stack_pointer = state.registers[convention.stack_pointer]
        target = stepper.accesses.load(
            stack_pointer, Site(site.address, 0, Channel.LOAD, word, word, frame_slot=True)
        )
        state.registers[convention.stack_pointer] = stepper.values.offset(stack_pointer, word)
        return stepper.return_to(state, None, site, target)
