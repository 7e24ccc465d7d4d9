"""Memory and summaries on one run's inputs: each access is made at the address that it has under them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Final, cast

from specsym.arch.operations import Operation, compare
from specsym.checker.directed.inputs import Dependent
from specsym.checker.directed.pointers import Pointers
from specsym.checker.directed.trail import Trail
from specsym.checker.symbolic.host import SolverHost
from specsym.checker.symbolic.semantics import SolverSemantics
from specsym.machine.blocks import Site
from specsym.machine.execution.access import Accesses
from specsym.machine.execution.exposure import EscapedObjects
from specsym.machine.execution.overruns import Overrun
from specsym.machine.memory.contents import Reach, reach_of
from specsym.machine.memory.overwriting import Span
from specsym.machine.stages.interface import FunctionUnderTest, Stage
from specsym.machine.state import PathEnd, State
from specsym.machine.values.abstract import LOST, NOTHING, AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.domain import support_bit
from specsym.machine.values.terms import Content, Term, Value, base_and_offset, constant

_RECENT_ACCESSES: Final = 32
_LONG_COPY: Final = 256
_LARGEST_JUMP_TABLE: Final = 512
_OPEN_CHOICES: Final = 64
"""After so many in a run, calls just succeed. A loop may make thousands."""


class _PinnedSemantics(SolverSemantics):
    """Only the read that is being judged gets here."""

    def __init__(
        self, function: FunctionUnderTest, values: Values, read: Callable[[Value, Site], Value]
    ) -> None:
        super().__init__(function, values)
        self._read = read

    def read(self, state: State, address: Value, where: AbstractValue, reach: Reach, site: Site) -> Value:
        return self._read(address, site)


class PinnedAccesses(Accesses):
    """Only the read that a window is for may be out of bounds. It is judged as in the full search."""

    trail: Trail
    pointers: Pointers

    def __init__(
        self,
        function: FunctionUnderTest,
        values: Values,
        stage: Stage,
        judging: Callable[[State, Value], None],
    ) -> None:
        """`judging` is told of that read's address first."""
        super().__init__(function, _PinnedSemantics(function, values, self._pinned), stage, is_plain=True)
        self._judging = judging
        self.judged = 0
        """The instruction that makes that read."""
        self.reads_jump_table = False
        self._entries: dict[tuple[Term, int, int], Dependent] = {}
        self._contents: dict[tuple[Content, int], Content] = {}
        self.recent = deque[tuple[Term, int]](maxlen=_RECENT_ACCESSES)
        """The latest architectural accesses at addresses that vary, with their sizes."""

    def start(self, trail: Trail) -> None:
        self.trail, self.pointers = trail, Pointers(self._function, self._values, trail)
        self.recent.clear()

    def load(self, address: Value, site: Site) -> Value:
        if address is NOTHING:
            return NOTHING
        if self._transient and site.address == self.judged and not site.frame_slot:
            if isinstance(address := self.pointers.restored(address), Term):
                self.pointers.locate(self.state, address, site.address)
            self._judging(self.state, address)
            return super().load(address, site)
        if self.reads_jump_table and isinstance(address, Term) and (entry := self._jump_entry(address, site)):
            return entry
        self._watch(address, site)
        return self._pinned(address, site)

    def store(self, address: Value, value: Value, site: Site) -> None:
        if address is NOTHING:
            return
        self._watch(address, site)
        at = self._locate(address, site)
        if at in self.pointers.objects:
            self.state.memory.fixed.write(self._values, at, site.size, value)
        else:
            super().store(at, value, site)

    def may_store(self, at: int, size: int) -> bool:
        return at in self.pointers.objects or super().may_store(at, size)

    def _or_outside(self, value: Value, overrun: Overrun, excused: Value, site: Site) -> Value:
        """Nothing can be proved where it hangs on a size that nobody gave."""
        return value if overrun.doubt else super()._or_outside(value, overrun, excused, site)

    def _watch(self, address: Value, site: Site) -> None:
        if self._transient and isinstance(address, Term) and address.abstract.secret:
            self.touch(address, site)

    def _locate(self, address: Value, site: Site) -> int:
        if not isinstance(address, Term):
            if (at := constant(address)) is None:
                raise PathEnd
            return at
        if self._transient:
            self.pointers.locate(self.state, address, site.address)
            return self.trail.inputs.value(address)
        at = self.pointers.locate(self.state, address, site.address)
        self.pointers.note_access(address, at, site.size)
        self.recent.append((address, site.size))
        return at

    def _pinned(self, address: Value, site: Site) -> Value:
        at, cells = self._locate(address, site), self.state.memory.fixed
        if at not in self.pointers.objects:
            value = super().load(at if self._transient else self._anchored(address, at), site)
        elif (whole := cells.whole(self._values, at, site.size)) is not None:
            value = whole
        else:
            value = cells.read(self._values, at, site.size, lambda at, size: self._unwritten(at, size, site))
            cells.write(self._values, at, site.size, value)
        if type(value) is int and isinstance(address, Term) and self._is_indexed(address, at):
            return self._looked_up(address, site.size, value)
        return 0 if value is NOTHING and site.address == self.judged else value

    def _is_indexed(self, address: Term, at: int) -> bool:
        return not address.abstract.secret and base_and_offset(address)[0] is not self.pointers.owner(at)

    def _anchored(self, address: Value, at: int) -> Value:
        """So that the read shows which object its instruction means."""
        if not isinstance(address, Term):
            return address
        anchors = address.abstract.anchors - {LOST}
        return self._domain.pointer(at, min(anchors)) if len(anchors) == 1 else at

    def _unwritten(self, at: int, size: int, site: Site) -> Value:
        if not isinstance(address := self.pointers.restored(at), Term):
            raise PathEnd
        where, memory = address.abstract, self.state.memory
        reach = reach_of(where, size, self._foreign_start)._replace(flat=False)
        value = self._initial.foreign(self._values, address, where, size, site.address)
        # z3 does far better at a fixed address, but a pointer's type is known by the way to it.
        if isinstance(value, Content) and not value.abstract.foreign:
            fixed = Content(
                value.abstract, at, self._domain.constant(at, where.bits), value.space, support_bit(at // 4)
            )
            value = self._contents.setdefault((value, at), fixed)
        for layer in memory.layers:
            value = layer.over(self._values, value, size, address, reach)
        return value

    def _looked_up(self, address: Term, size: int, value: int) -> Dependent:
        if (entry := self._entries.get((address, size, value))) is None:
            abstract = self._domain.anything(8 * size, inputs=address.abstract.inputs)
            entry = self._entries[address, size, value] = Dependent(abstract, value)
        return entry

    def _jump_entry(self, address: Term, site: Site) -> Value | None:
        """As a term, so that another case can be asked for."""
        where = self.trail.facts(address, self.trail.bearing_on([address])).narrow(address)
        if where.fixed or not where.members(_LARGEST_JUMP_TABLE):
            return None
        if self._initial.file_value(self.trail.inputs.value(address), site.size) is None:
            return None
        return self._initial.flat(self._values, address, where, site.size, site.address)


class PinnedHost(SolverHost):
    """A length is what the inputs make it."""

    _is_long = False

    @property
    def _accesses(self) -> PinnedAccesses:
        return cast(PinnedAccesses, self.runner.accesses)

    def pieces(self, length: Value) -> Iterator[tuple[Value, int]]:
        for offset, size in super().pieces(length):
            self._is_long = isinstance(offset, int) and offset > _LONG_COPY
            yield offset, size
        self._is_long = False

    def apply(self, operation: Operation, *operands: Value) -> Value:
        """The rest of a long copy needs no terms for its addresses."""
        start = operands[1] if self._is_long and operation.name == "add" else 0
        if isinstance(start, Term) and not start.abstract.secret:
            operands = (operands[0], self._accesses.trail.pin(start))
        return super().apply(operation, *operands)

    def choose_among(self, name: str, options: Sequence[int]) -> int:
        if self.state.chosen < _OPEN_CHOICES or 0 not in options:
            return super().choose_among(name, options)
        self._next_choice()
        return 0

    def _lay_over(self, name: str, spans: list[Span], exposure: EscapedObjects, *, partly: bool) -> None:
        """Unknown code leaves the caller's objects alone. They hold inputs anyway, and terms cost time."""
        kept = [span for span in spans if not (partly and span.reach.foreign)]
        super()._lay_over(name, kept, exposure, partly=partly)

    def _record(self, name: str, bits: int, value: int) -> None:
        self._require(self.apply(compare("eq", bits), self.choice(bits, name), value), 1)

    def _varying_count(self, count: Value, abstract: AbstractValue, longest: int) -> int | AbstractValue:
        self._require(self.values.below(count, longest + 1), 1)
        return self._accesses.trail.pin(count) if isinstance(count, Term) else abstract.low
