"""What outside code may do to a state. With its base, it implements `specsym.summaries.host.Host`."""

from collections.abc import Callable, Sequence
from typing import Final, NoReturn, Self

from specsym.arch.runtime import exit_address, resume_address
from specsym.binary.declarations import declaration
from specsym.machine.blocks import Site
from specsym.machine.execution import exit_handlers
from specsym.machine.execution.exposure import EscapedObjects
from specsym.machine.execution.host import MachineHost, Runner
from specsym.machine.execution.passed import PassedValue, passed_values
from specsym.machine.memory.overwriting import Overwritten, Span
from specsym.machine.state import PathEnd, State
from specsym.machine.values import inputs
from specsym.machine.values.arithmetic import plain
from specsym.machine.values.terms import Choice, Overwrite, Unknown, Value
from specsym.model.findings import Channel
from specsym.model.stops import Cause, Stop

_EXPOSURE_COST: Final = 300


class Transfer(Exception):
    """A summary goes on in the program's code, in place of returning."""

    def __init__(self, target: Value, returns_to: int | None) -> None:
        self.target = target
        self.returns_to = returns_to


class SummaryHost(MachineHost):
    _writable: Sequence[Span] = ()
    """The objects that `expose_arguments` found the arguments to point into."""

    @classmethod
    def runs(
        cls, runner: Runner, state: State, start: int, site: Site, routine: Callable[[Self], None]
    ) -> list[tuple[Self, Transfer | None]]:
        """Run the Python code that stands for `start`, once for each way that its decisions can go."""
        results: list[tuple[Self, Transfer | None]] = []
        scripts: list[tuple[int, ...]] = [()]
        while scripts:
            host = cls(runner, state.copy(), site, scripts.pop())
            runner.accesses.attach(host.state)
            try:
                routine(host)
                results += [] if host.faults else [(host, None)]
            except Transfer as transfer:
                results.append((host, transfer))
            except PathEnd:
                pass
            except Stop as stop:
                stop.address = stop.address or host.origin
                before = state.copy()
                before.pc, before.facts = start, host.state.facts
                if stop.cause is not Cause.LOOP_BOUND or runner.stage.matters(before):
                    runner.stage.stopped(host.state, stop)
            scripts += reversed(host.alternatives)
        return results

    def choice(self, bits: int, name: str) -> Value:
        domain, named = self.values.domain, inputs.field(inputs.SUPPLIED, 4 * self.origin, 1)
        abstract = domain.anything(bits, 0, named, named if bits == domain.word_bits else 0)
        return Choice(abstract, domain.new_support(), name, self._next_choice())

    def choose_among(self, name: str, options: Sequence[int]) -> int:
        chosen = options[self._choose(len(options))]
        self._record(name, 1 if max(options) == 1 else self.arch.bits, chosen)
        return chosen

    def fails(self, name: str) -> bool:
        may_fail = not self.transient and self.state.call_number == self.runner.function.entry.checked_call
        failed = bool(self.choose_among(name, (0, 1) if may_fail else (0,)))
        if failed:
            self._keep_apart()
        return failed

    def secret_bits(self, value: Value, bits: int) -> Value:
        raise NotImplementedError

    def overwrite(self, name: str, address: Value, length: Value | None) -> None:
        exposure = self._exposure()
        if not self.transient and exposure.is_lost(address):
            raise Stop(Cause.LIMIT, f"{name} writes through a pointer whose object is not known")
        spans = list(filter(exposure.is_writable, exposure.spans(address, length)))
        self._lay_over(name, spans, exposure, partly=length is None)

    def expose_arguments(self, name: str) -> Sequence[int]:
        word, exposure = self.arch.word, self._exposure()
        site = Site(self.origin, 0, Channel.LOAD, word, 0, True)
        passed = passed_values(self.runner.accesses, self.values, name, site)
        if exposure.reaches_secret(passed):
            message = f"a secret may reach {name}, which has no body and no summary"
            raise Stop(Cause.SECRET_ESCAPES, message, hint="--load its library, or give it a summary")
        self.refuse_retained_secret(name)
        spans, functions = exposure.exposed(passed)
        self.state.retained |= exposure.retainable(passed, functions)
        self._writable = [span for span in spans if any(span.start is each.value for each in passed)]
        self.runner.function.clock.spend(_EXPOSURE_COST)
        self._lay_over(name, spans, exposure, partly=True)
        return () if self.transient else functions

    def retain(self, value: Value) -> None:
        exposure = self._exposure()
        spans = exposure.exposed([PassedValue(value)]).spans
        pointers = [PassedValue(span.start) for span in spans if span.start is not None]
        self.state.retained |= exposure.retainable(pointers, ())

    def choose_retained(self, name: str) -> int:
        buffers = {each.low for each in self.state.retained if each.fixed and each.low}
        if chosen := self.choose_among(name, [0, *sorted(buffers)]):
            self._keep_apart()
        return chosen

    def refuse_retained_secret(self, name: str) -> None:
        if self._exposure().retains_secret():
            message = f"a secret may reach {name}, through memory that unknown code had earlier"
            raise Stop(Cause.SECRET_ESCAPES, message, hint="--load its library, or give it a summary")

    def refuse_thread_exit(self, name: str) -> None:
        back = resume_address(self.arch)
        if not self.transient and any(frame.return_address == back for frame in self.state.frames):
            message = f"{name} ends a thread, and what its creator does next is not followed"
            raise Stop(Cause.LIMIT, message, hint="return from the thread's function instead")

    def unknown_result(self, name: str, result: Value) -> Value:
        """Only a result that is declared as a pointer is tried in the arguments' objects."""
        prototype = declaration(self.image, self.origin, name)
        is_pointer = prototype is not None and prototype.result is not None and prototype.result.is_pointer
        if prototype is None or is_pointer:
            self.state.retained |= {self.abstract(result)}
        spans = [span for span in self._writable if span.reach.flat and is_pointer and not self.transient]
        if not (index := self._choose(len(spans) + 1)):
            self._next_choice()
            return result
        domain, reach = self.values.domain, spans[index - 1].reach
        offset = domain.within(
            domain.anything(self.arch.bits, 0, self.abstract(result).inputs), 0, reach.high - reach.low
        )
        pointer = self.values.add(
            domain.pointer(
                reach.low, min(self.abstract(spans[index - 1].start or 0).anchors, default=reach.low)
            ),
            plain(offset) if offset.fixed else Unknown(offset, domain.new_support(), ""),
        )
        self._require(self.values.equal(self.choice(self.arch.bits, f"{name}()"), pointer), 1)
        self._keep_apart()
        return pointer

    def next_exit_handler(self) -> Sequence[Value] | None:
        if not (handler := exit_handlers.take_next(self.runner.function, self.state)):
            return None
        for name, value in zip(("at exit, calls", "", ""), handler, strict=True):
            self._record(name, self.arch.bits, self.constant(value) or 0)
        return handler

    def add_exit_handler(self, *handler: Value) -> None:
        exit_handlers.add(self.runner.function, self.state, [self.abstract(value) for value in handler])

    def may_reach_secret(self, value: Value) -> bool:
        return self._exposure().reaches_secret([PassedValue(value)])

    def refuse_secret(self, value: Value, name: str) -> None:
        if self.may_reach_secret(value):
            message = f"a secret may reach {name}, and what it does with one is not known"
            raise Stop(Cause.SECRET_ESCAPES, message, hint="--load its library, or give it a summary")

    def variable_name(self, address: Value) -> str:
        if (at := self.constant(address)) is None:
            return ""
        named = self.image.object_at(at) or self.runner.function.bounds.types.variable_at(
            self.state, self.origin, at
        )
        return named.name if named else ""

    def note_assumption(self, text: str) -> None:
        self.runner.stage.assumed(self.state, text)

    def transfer(self, target: Value, *, returns_to: int | None = None) -> NoReturn:
        raise Transfer(target, returns_to)

    def halt(self) -> NoReturn:
        if self.state.pc == resume_address(self.arch) and not self.transient:
            self.transfer(exit_address(self.arch))  # see `Stepper._return`
        super().halt()

    def _exposure(self) -> EscapedObjects:
        return EscapedObjects(self.runner.function, self.values, self.state, self.origin)

    def _lay_over(self, name: str, spans: list[Span], exposure: EscapedObjects, *, partly: bool) -> None:
        space = Overwrite(self._next_choice(), name)
        if spans:
            layer = Overwritten(space, spans, partly=partly)
            layer.lay_over(
                self.values, self.state.memory, exposure.is_kept if partly else lambda *cell: False
            )

    def _keep_apart(self) -> None:
        """In the screen, a pointer that is joined with a null or an undeclared one loses its object."""
        self.state.failed = self.state.failed or abs(hash(self.state.place)) | 1

    def _next_choice(self) -> int:
        self.state.chosen += 1
        return self.state.chosen - 1

    def _record(self, name: str, bits: int, value: int) -> None:
        """The next choice has that value. A witness takes zero for one that nothing constrains."""
        self._next_choice()
