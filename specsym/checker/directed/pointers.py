"""Gives an object of its own to each input that a run uses as a pointer."""

from collections import Counter
from typing import Final

from specsym.checker.directed.trail import Trail
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.state import State
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Content, Term, Value, base_and_offset

_OBJECTS: Final = 256
_BUSY: Final = 64
"""Accesses through a pointer, after which it is made a constant. That runs a long loop ten times as fast."""


class PointerMoved(Exception):
    """The run would have gone another way with the pointer's new value, so it must start again."""


class Pointers:
    def __init__(self, function: FunctionUnderTest, values: Values, trail: Trail) -> None:
        self._function = function
        self._values = values
        self._trail = trail
        self._arch = function.initial.image.arch
        layout = self._arch.layout
        self._size = layout.heap_slot
        self.objects = range(layout.foreign_start, layout.foreign_start + _OBJECTS * self._size)
        self._owners: dict[int, Term] = {}
        self._uses = Counter[Term]()
        self.extents: dict[Term, int] = {}
        """How far the run has gone into each object, by fixed offsets."""
        self.busy: set[Term] = set()

    def owner(self, at: int) -> Term | None:
        """The pointer to the object that holds the address."""
        return self._owners.get(at // self._size)

    def locate(self, state: State, address: Term, instruction: int) -> int:
        trail = self._trail
        at = trail.inputs.value(address)
        if self.owner(at) is None and address.abstract.foreign:
            if at not in self.objects and not self._function.initial.is_mapped(at):
                self._place(state, address, instruction)
                at = trail.inputs.value(address)
            for pointer in self._bases(address) if at in self.objects else ():
                if trail.inputs.value(pointer) // self._size == at // self._size:
                    self._owners[at // self._size] = pointer
                    trail.pointers[pointer] = len(trail.decisions)
                    break
        return trail.pin(address)

    def note_access(self, address: Term, at: int, size: int) -> None:
        if (pointer := self.owner(at)) is None:
            return
        base, offset = base_and_offset(address)
        if base is pointer:
            self.extents[pointer] = max(self.extents.get(pointer, 0), offset + size)
            self._uses[pointer] += 1
            if not self._uses[pointer] % _BUSY:
                self.busy.add(pointer)

    def make_constant(self, state: State) -> None:
        """Replaces the busy pointers in the registers, on the stack, and where they came from."""
        pin, cells = self._trail.pin, state.memory.fixed
        for slot, value in enumerate(list(state.registers)):
            if isinstance(value, Term) and base_and_offset(value)[0] in self.busy:
                state.registers[slot] = pin(value)
        held = cells.overlapping(self._arch.layout.stack_start, self._arch.layout.stack_end)
        for pointer in self.busy:
            if isinstance(pointer, Content):
                source = self._trail.inputs.value(pointer.operands[0])
                held += cells.overlapping(source, source)
        for at, (size, value) in held:
            if isinstance(value, Term) and base_and_offset(value)[0] in self.busy:
                cells.put(at, (size, pin(value)))
        self.busy.clear()

    def restored(self, address: Value) -> Value:
        """The same address, from its pointer again if that was made a constant."""
        types = self._function.bounds.types
        start = types.sum_of(address).constant if isinstance(address, Term) else base_and_offset(address)[1]
        if (pointer := self.owner(start % (1 << self._arch.bits))) is None:
            return address
        return self._values.add(pointer, self._values.offset(address, -self._trail.inputs.value(pointer)))

    def _bases(self, address: Term) -> list[Term]:
        return [term for term in self._trail.inputs.used([address], 0) if term.abstract.foreign]

    def _place(self, state: State, address: Term, instruction: int) -> None:
        types, inputs = self._function.bounds.types, self._trail.inputs
        total = types.sum_of(address)
        if any(map(self._is_address, [total.constant, *map(inputs.value, total.factors)])):
            return  # It is the index that is wild.
        base = types.pointer_in(state, instruction, total)
        if base is None or not (pointer := next(iter(self._bases(base)), None)):
            return
        if inputs.objects == _OBJECTS or self._is_address(before := inputs.value(pointer)):
            return
        inputs.change(pointer, self.objects.start + inputs.objects * self._size + self._size // 4)
        survives = self._trail.survives(pointer)
        if not survives and state.source is not None:
            inputs.change(pointer, before)  # The mispredicted branch may be there to refuse this pointer.
            return
        inputs.objects += 1
        if not survives:
            raise PointerMoved

    def _is_address(self, number: int) -> bool:
        number %= 1 << self._arch.bits
        return number in self.objects or self._function.initial.is_mapped(number)
