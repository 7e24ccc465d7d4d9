"""Follows the copies that a function makes before its first branch.

Unoptimised code describes a parameter only by the slot that it is spilled to. This leads back from there.
"""

from dataclasses import dataclass
from typing import Final

from specsym.arch.ir import Apply, Expr, Flow, Get, Instruction, Load, Store
from specsym.arch.passing import STACK, Spot
from specsym.binary.image import Image
from specsym.binary.parameters.copies import (
    Address,
    Byte,
    Bytes,
    as_address,
    as_constant,
    combined,
    constant,
    pointer,
    resized,
)

ARGUMENTS: Final = Address(STACK, 0)
"""The first argument on the stack: DWARF's canonical frame address."""
_LONGEST: Final = 400


@dataclass(frozen=True)
class Step:
    """The state before an instruction."""

    registers: dict[str, Bytes]
    """Those that have been written."""
    stores: int
    """How many have been made."""


@dataclass(frozen=True)
class Stored:
    step: Step
    address: Address
    value: Bytes
    is_push: bool


class Prologue:
    def __init__(self, image: Image, start: int) -> None:
        self._image = image
        self._arch = arch = image.arch.extended or image.arch
        self._word = arch.word
        self.stack_pointer = arch.registers[arch.convention.stack_pointer].name
        self._sizes = {register.name: register.bits // 8 for register in arch.registers}
        self.steps: dict[int, Step] = {}
        """By their distance from the start."""
        self.stored: list[Stored] = []
        self.first_written: dict[str, Bytes] = {}
        self._memory: dict[Address, list[tuple[int, Byte]]] = {}
        entry_stack = pointer(ARGUMENTS.plus(-arch.convention.stack_arguments), arch.word)
        self._step = Step({self.stack_pointer: entry_stack}, 0)
        self._run(start)

    def register(self, step: Step, name: str) -> Bytes:
        return step.registers.get(name) or tuple(Spot(name, at) for at in range(self._sizes[name]))

    def load(self, step: Step, address: Address | None, size: int) -> Bytes:
        return tuple(address and self._byte(step, address.plus(at)) for at in range(size))

    def _byte(self, step: Step, address: Address) -> Byte:
        for number, byte in reversed(self._memory.get(address, ())):
            if number < step.stores:
                return byte
        if address.base == STACK:
            return Spot(STACK, address.offset) if address.offset >= 0 else None
        return address if isinstance(address.base, Spot) else None

    def _run(self, start: int) -> None:
        address = start
        while len(self.steps) < _LONGEST and (instruction := self._lift(address)):
            self.steps[address - start] = self._step
            address += instruction.size
            if instruction.flow is Flow.NEXT or (
                instruction.flow is Flow.CALL and instruction.target == address
            ):
                self._execute(instruction)
            elif thunk := self._thunk(instruction):
                for each in (instruction, *thunk):
                    self._execute(each)
            else:
                return

    def _lift(self, address: int) -> Instruction | None:
        code = self._image.code(address)
        return self._arch.lift(code, address) if code else None

    def _thunk(self, call: Instruction) -> tuple[Instruction, Instruction] | None:
        """A callee of one instruction, such as i386 code finds its own address with."""
        first = self._lift(call.target) if call.flow is Flow.CALL and isinstance(call.target, int) else None
        second = self._lift(first.address + first.size) if first and first.flow is Flow.NEXT else None
        return (first, second) if first and second and second.flow is Flow.RETURN else None

    def _execute(self, instruction: Instruction) -> None:
        before, known = self._step, dict[Expr, Bytes]()
        names = {self._arch.registers[slot].name: value for slot, value in instruction.writes}
        for effect in instruction.effects:
            if isinstance(effect, Load | Store):
                address = as_address(self._value(effect.address, self._word, known))
                if isinstance(effect, Load):
                    known[effect] = self.load(before, address, effect.size)
                elif address:
                    value = self._value(effect.value, effect.size, known)
                    for at, byte in enumerate(value):
                        self._memory.setdefault(address.plus(at), []).append((len(self.stored), byte))
                    self.stored.append(Stored(before, address, value, self.stack_pointer in names))
        written = {name: self._value(value, self._sizes[name], known) for name, value in names.items()}
        if self.stack_pointer in written and not as_address(written[self.stack_pointer]):
            written[self.stack_pointer] = pointer(Address(instruction, 0), self._word)  # realigned
        self.first_written = written | self.first_written
        self._step = Step(before.registers | written, len(self.stored))

    def _value(self, expression: Expr, size: int, known: dict[Expr, Bytes]) -> Bytes:
        if isinstance(expression, int):
            return constant(expression, size)
        if isinstance(expression, Get):
            return resized(self.register(self._step, self._arch.registers[expression.slot].name), size)
        if isinstance(expression, Apply) and expression not in known:
            known[expression] = self._applied(expression, known)
        return resized(known.get(expression, ()), size)

    def _applied(self, expression: Apply, known: dict[Expr, Bytes]) -> Bytes:
        operation = expression.operation
        size, widths = operation.bits // 8, operation.operand_bits
        if any(bits % 8 for bits in (operation.bits, operation.offset, *widths)):
            return ()
        operands = [
            self._value(o, bits // 8, known) for o, bits in zip(expression.operands, widths, strict=True)
        ]
        numbers = [n % (1 << 8 * len(o)) for o in operands if (n := as_constant(o)) is not None]
        if len(numbers) == len(operands) and operation.name != "table":
            return constant(operation.compute(*numbers), size)
        match operation.name, operands:
            case "extract", [a]:
                return a[operation.offset // 8 :][:size]
            case "zext", [a]:
                return resized(a, size, 0)
            case "sext", [a]:
                return a
            case "concat", [high, low]:
                return low + high
            case name, [a, b]:
                return combined(name, a, b)
        return ()
