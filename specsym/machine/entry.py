"""The state in which a function is called: its arguments, and the objects that they point to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from specsym.binary.debug.prototypes import Parameter, Prototype
from specsym.core.arguments import Argument, Buffer, Constant, Scalar
from specsym.core.errors import UsageError
from specsym.core.placement import Placement
from specsym.machine import inputs
from specsym.machine.cells import Cells
from specsym.machine.facts import Facts
from specsym.machine.initial import InitialMemory
from specsym.machine.memory import Memory
from specsym.machine.state import State, Written
from specsym.machine.terms import Unknown, Value
from specsym.machine.values import Values

MOST_BUFFERS: Final = 256
"""Allocations are numbered from here on."""

_UNDECLARED_ARGUMENTS: Final = 10
_CALLER_FRAME: Final = 4096
_SETUP_STACK: Final = 1 << 20


@dataclass(frozen=True)
class OuterCall:
    address: int
    registers: tuple[Value, ...]
    top: int
    """Its frame lies below this address."""


@dataclass(frozen=True)
class DeclaredBuffer:
    name: str
    start: int
    size: int
    alignment: int


@dataclass
class Entry:
    calls: list[OuterCall] = field(default_factory=list)
    """The set-up calls, then the checked function."""
    buffers: list[DeclaredBuffer] = field(default_factory=list)
    stored: list[Written] = field(default_factory=list)
    """What the caller has put in memory."""
    constraints: list[Value] = field(default_factory=list)
    """What the caller knows of its inputs."""
    positions: dict[Unknown, int] = field(default_factory=dict)
    """The checked function's unknown arguments that have no declared name."""
    parameters: dict[Value, Parameter] = field(default_factory=dict)
    """Each pointer that the checked function is passed: the name by which `--args` declares it (`key`,
    `view.data`, or `return` for the address of the result), and its type."""
    placed_by_position: bool = False
    """Whether the checked function has no prototype in DWARF, so that each argument is one word."""
    secrets: dict[Unknown, str] = field(default_factory=dict)
    """The secrets that are passed by value, to set-up calls too, and their names."""
    notes: list[str] = field(default_factory=list)
    """For the report: where arguments went."""
    assumptions: list[str] = field(default_factory=list)
    """For the report: what is taken for granted of the arguments."""
    placement: Placement = field(default_factory=Placement)

    @property
    def checked_call(self) -> int:
        return len(self.calls) - 1

    def state(self, values: Values, initial: InitialMemory) -> State:
        memory = Memory(initial, Cells(), {}, {})
        for address, size, value in self.stored:
            assert isinstance(address, int)
            memory.write_fixed(values, address, size, value)
        return State(self.calls[0].address, list(self.calls[0].registers), memory, Facts(values.domain))


def lay_out(
    initial: InitialMemory,
    calls: Sequence[tuple[int, Sequence[Argument]]],
    placement: Placement,
    *,
    only_declared: bool = False,
) -> Entry:
    """Place the (address, arguments) of each call, and tell `initial` of the buffers.

    With `only_declared`, no DWARF is read for a call that declares nothing: it can hold no mistake.
    """
    builder = _Builder(initial, placement)
    for number, (address, arguments) in enumerate(calls):
        prototype = initial.image.prototype(address) if arguments or not only_declared else None
        builder.call(address, arguments, prototype, later_calls=len(calls) - 1 - number)
    initial.unused_stack = range(initial.image.arch.layout.stack_start, builder.entry.calls[-1].top)
    return builder.entry


class _Builder:
    def __init__(self, initial: InitialMemory, placement: Placement) -> None:
        self.entry = Entry(placement=placement)
        self._initial = initial
        self._domain = initial.domain
        self._arch = initial.image.arch
        self._named: dict[str, tuple[Buffer, int]] = {}

    def call(
        self, address: int, arguments: Sequence[Argument], prototype: Prototype | None, later_calls: int
    ) -> None:
        arch, convention = self._arch, self._arch.convention
        top = arch.layout.stack_end - _CALLER_FRAME - later_calls * _SETUP_STACK - self.entry.placement.stack
        stack_pointer = top - convention.stack_arguments
        if stack_pointer - _SETUP_STACK < arch.layout.stack_start:
            raise UsageError("too many set-up calls for the stack")
        registers = [self._register(slot) for slot in range(len(arch.registers))]
        registers[convention.stack_pointer] = self._domain.pointer(stack_pointer, top - 1)
        registers[convention.thread_pointer] = self._initial.image.thread_pointer
        if convention.link is None:
            self.entry.stored.append(Written(stack_pointer, arch.word, arch.layout.return_address))
        else:
            registers[convention.link] = arch.layout.return_address
        undeclared = [Scalar(secret=False)] * (_UNDECLARED_ARGUMENTS - len(arguments))
        self.entry.placed_by_position = prototype is None
        for position, argument in enumerate([*arguments, *undeclared]):
            value = self._argument(argument, position)
            parameters = prototype.parameters if prototype and not later_calls else ()
            if position < len(parameters) and parameters[position].type.is_pointer:
                self.entry.parameters[value] = parameters[position]
            if isinstance(value, Unknown) and value.shape.secret:
                self.entry.secrets[value] = value.name
            if isinstance(value, Unknown) and not argument.name and not later_calls:
                self.entry.positions[value] = position
            if position < len(convention.arguments):
                registers[convention.arguments[position]] = value
            else:
                at = top + (position - len(convention.arguments)) * arch.word
                self.entry.stored.append(Written(at, arch.word, value))
        self.entry.calls.append(OuterCall(address, tuple(registers), top))

    def _register(self, slot: int) -> Value:
        register = self._arch.registers[slot]
        if register.initial is not None:
            return register.initial
        named = inputs.field(inputs.REGISTERS, 4 * slot, 1)
        shape = self._domain.anything(
            register.bits, 0, named, named if register.bits == self._arch.bits else 0
        )
        return Unknown(shape, self._domain.new_support(), register.name)

    def _argument(self, argument: Argument, position: int) -> Value:
        arch, in_registers = self._arch, self._arch.convention.arguments
        if isinstance(argument, Constant):
            return self._domain.literal(_fitted(argument.value, arch.word))
        if isinstance(argument, Buffer):
            return self._buffer(argument, f"arg{position + 1}")
        name = (
            arch.registers[in_registers[position]].name
            if position < len(in_registers)
            else f"arg{position + 1}"
        )
        named = 0 if argument.secret else inputs.argument(position)
        shape = self._domain.anything(arch.bits, -1 if argument.secret else 0, named, named)
        return Unknown(shape, self._domain.new_support(), argument.name or name)

    def _buffer(self, buffer: Buffer, fallback_name: str) -> Value:
        if buffer.name in self._named:
            first, start = self._named[buffer.name]
            if (first.size, first.secret) != (buffer.size, buffer.secret):
                raise UsageError(f"the buffer {buffer.name!r} is declared twice, in different ways")
            return self._domain.pointer(start, start)
        layout, name = self._arch.layout, buffer.name or fallback_name
        if len(self.entry.buffers) == MOST_BUFFERS:
            raise UsageError(f"at most {MOST_BUFFERS} buffers can be declared")
        if buffer.size > layout.heap_slot // 2:
            raise UsageError(f"a buffer on {self._arch.name} holds at most {layout.heap_slot // 2} bytes")
        slot = len(self.entry.buffers)
        start = layout.allocation(slot) + self.entry.placement.offset(slot)
        self.entry.buffers.append(DeclaredBuffer(name, start, buffer.size, buffer.alignment))
        if buffer.name:
            self._named[name] = (buffer, start)
        self._initial.declare(start, buffer.size, secret=buffer.secret)
        for part in buffer.fields:
            if part.offset < 0 or part.offset + part.size > buffer.size:
                raise UsageError(f"the field at offset {part.offset} does not fit in {name}[{buffer.size}]")
            self._field(start + part.offset, part.size, part.content, f"{name}+{part.offset}")
        return self._domain.pointer(start, start)

    def _field(self, address: int, size: int, content: Argument, name: str) -> None:
        if isinstance(content, Scalar):
            self._initial.declare(address, size, secret=content.secret)
        elif isinstance(content, Constant):
            data = _fitted(content.value, size).to_bytes(size, "little")
            for at in range(0, size, 8):
                piece = data[at : at + 8]
                self.entry.stored.append(Written(address + at, len(piece), int.from_bytes(piece, "little")))
        elif size == self._arch.word:
            self.entry.stored.append(Written(address, size, self._buffer(content, f"*({name})")))
        else:
            raise UsageError(f"the pointer at {name} must take {self._arch.word} bytes, not {size}")


def _fitted(value: int, size: int) -> int:
    if not -(1 << size * 8 - 1) <= value < 1 << size * 8:
        raise UsageError(f"{value} does not fit in {size} bytes")
    return value % (1 << size * 8)
