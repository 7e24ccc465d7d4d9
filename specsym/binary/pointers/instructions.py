"""Runs lifted instructions on sets of possibilities, and notes what becomes of pointers."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from specsym.arch import ir, operations
from specsym.binary.pointers.code import LoadedFunctions
from specsym.binary.pointers.data import Data
from specsym.binary.pointers.effects import Effects, GlobalWrite, PointerArguments
from specsym.binary.pointers.frame import PointerState
from specsym.binary.pointers.values import (
    ANY,
    LONGEST_BIAS,
    MOST_CONSTANTS,
    UNKNOWN,
    Indexed,
    KnownAddress,
    LoadedValue,
    Page,
    PointerArithmetic,
    Possibilities,
    Possibility,
    StackAddress,
    only_constant,
    realigned,
    value_of,
)

_PAGE = 0x1000
_BIT: Possibilities = frozenset((0, 1))
_WIDEST_ACCESS = 64


class PointerContext(Protocol):
    code: LoadedFunctions
    data: Data
    arithmetic: PointerArithmetic
    kept_slots: frozenset[int]
    """The registers that can hold a pointer."""

    frames_escape: bool
    """Whether the pointers in a stack frame escape once other code has a pointer to the frame."""

    def follows(self, address: int) -> bool: ...

    def held(self, span: range) -> set[KnownAddress]:
        """The addresses that the file, or the code seen so far, puts there."""

    def objects(self, pointer: KnownAddress) -> list[range]:
        """What an access through it most likely means."""

    def targets_in(self, variable: LoadedValue) -> frozenset[int] | None:
        """The functions that it can hold, if they are known."""

    def is_in_focus(self, pointer: KnownAddress) -> bool:
        """Whether the present question is about it."""

    def spend(self) -> None:
        """Counts one instruction. Raises once the present question has had its share."""

    def must_enter(self, function: int) -> bool:
        """Whether calls to it matter even if they pass no address that is followed."""

    def called(self, function: int, arguments: PointerArguments) -> Effects | None:
        """None if calls nest too deep."""


class PointerInterpreter:
    def __init__(self, program: PointerContext, effects: Effects) -> None:
        self.program = program
        self.effects = effects
        self.frame = PointerState({})
        self._image = program.code.image
        self._arch = arch = self._image.arch
        self._stack_pointer, self._result = arch.convention.stack_pointer, arch.convention.result
        self._add = operations.binary("add", arch.bits)
        self._loads: dict[ir.Expr, Possibilities] = {}

    def run(self, instruction: ir.Instruction) -> Possibilities:
        """Returns the target of a jump or call."""
        self._loads = {}
        frame = self.frame
        if instruction.repeat is not None:
            self._repeat(instruction.repeat)
        elif instruction.flow is ir.Flow.UNSUPPORTED:
            self._unsupported(instruction)
        for effect in instruction.effects:
            if type(effect) is ir.Load:
                self._loads[effect] = self.load(self._value(effect.address), effect.size)
            elif (
                type(effect) is ir.Store
                and type(effect.address) is int
                and type(effect.value) is int
                and effect.size <= self._arch.word
            ):
                self._write(effect.address, effect.size, frozenset({effect.value}), is_literal=True)
            elif type(effect) is ir.Store:
                self.store(self._value(effect.address), effect.size, self._value(effect.value))
        target = ANY if instruction.target is None else self._value(instruction.target)
        kept = self.program.kept_slots
        for slot, source in instruction.writes:
            # The flags keep what was compared.
            frame.result_used |= slot not in kept and type(source) is ir.Get and source.slot == self._result
        for slot, value in [(s, self._written(s, value)) for s, value in instruction.writes if s in kept]:
            frame.set(slot, value)
            if slot == self._result:
                frame.result_used = False
        if self._arch.shares_anchors and not instruction.writes and instruction.text.startswith("add"):
            self._complete_page(instruction)
        return target

    def register(self, slot: int) -> Possibilities:
        return self.frame.registers.get(slot, ANY)

    def stack_offset(self) -> int:
        (pointer,) = self.register(self._stack_pointer)
        assert isinstance(pointer, StackAddress)
        return pointer.offset

    def sum(self, a: Possibilities, b: Possibilities) -> Possibilities:
        return self.program.arithmetic.apply(self._add, a, b)

    def pointers(self, value: Possibilities) -> Iterator[KnownAddress]:
        """Those that are being followed."""
        follows = self.program.follows
        for each in value:
            if isinstance(each, int):
                if follows(each):
                    yield each
            elif isinstance(each, Indexed) and any(
                follows(each.base + distance) for distance in (0, each.displacement, LONGEST_BIAS)
            ):
                yield each

    def escape(self, value: Possibilities) -> None:
        if value is not ANY:
            self.effects.escapes.update(self.pointers(value))
            self.use_as_data(value)
            self.share_frame(value)

    def use_as_data(self, value: Possibilities) -> None:
        if value is not ANY:
            self.effects.used_as_data.update(each for each in value if type(each) is LoadedValue)

    def share_frame(self, value: Possibilities) -> None:
        for each in value:
            if isinstance(each, StackAddress):
                self.frame.shared_from = min(self.frame.shared_from, each.offset)

    def expose_shared_slots(self) -> None:
        """Other code runs, and may read and write all that it has been given a pointer to."""
        frame, before = self.frame, None
        while frame.shared_from != before:
            before = frame.shared_from
            for value in list(frame.above(before)) if self.program.frames_escape else ():
                self.escape(value)
        frame.doubt(frame.shared_from)

    def fill(
        self,
        address: Possibilities,
        size: int | None,
        source: Possibilities = ANY,
        content: Possibilities = ANY,
    ) -> None:
        """A write of unknown bytes, which may be copied from `source`."""
        for each in source:
            if isinstance(each, StackAddress):
                for value in list(self.frame.above(each.offset)):
                    self.escape(value)
        self.effects.copied.update(self.pointers(source))
        for each in address:
            if isinstance(each, StackAddress):
                self.frame.doubt(each.offset)
            elif isinstance(each, int) and size is not None:
                self._write(each, size, content)
            elif isinstance(each, int | Indexed):
                self._write(Indexed(each) if isinstance(each, int) else each, 1, ANY)

    def load(self, address: Possibilities, size: int) -> Possibilities:
        if address is ANY:
            return ANY
        self.use_as_data(address)
        found: set[Possibility] = set()
        for each in address:
            if isinstance(each, StackAddress):
                found.update(self._load_slot(each, size))
            elif isinstance(each, int | Page):
                found.update(self._load_fixed(each if isinstance(each, int) else each.address, size))
            elif isinstance(each, Indexed):
                found.update(self._load_entry(each, size))
            else:
                found.add(UNKNOWN)
        return value_of(found)

    def store(self, address: Possibilities, size: int, value: Possibilities) -> None:
        word = self._arch.word
        self.use_as_data(address)
        if not all(isinstance(each, StackAddress) for each in address):
            self.use_as_data(value)
        if size > word and value is not ANY:
            for at in range(0, size, word):
                part = self.program.arithmetic.apply(operations.extract(8 * word, 8 * size, 8 * at), value)
                self.store(self.sum(address, frozenset({at})), word, part)
            return
        for each in address:
            if isinstance(each, StackAddress):
                self._store_slot(each, size, value, certain=len(address) == 1)
            elif isinstance(each, int | Page):
                self._write(each if isinstance(each, int) else each.address, size, value)
                self.share_frame(value)
            else:
                if isinstance(each, Indexed):
                    self._write(each, size, value)
                self.escape(value)

    def _write(self, to: KnownAddress, size: int, value: Possibilities, *, is_literal: bool = False) -> None:
        data = self.program.data
        places = [to] if isinstance(to, int) else [to.base, to.base + to.displacement, to.base + LONGEST_BIAS]
        if any(map(data.is_variable, places)) or (isinstance(to, int) and data.is_protected_late(to)):
            self.effects.writes.add(GlobalWrite(to, size, value, is_literal))
        else:
            self.escape(value)

    def _value(self, expression: ir.Expr) -> Possibilities:
        if type(expression) is ir.Get:
            if expression.slot == self._result:
                self.frame.result_used = True
            return self.frame.registers.get(expression.slot, ANY)
        if type(expression) is int:
            return frozenset((expression,))
        if type(expression) is ir.Dispatch and expression.bits == 1:
            return _BIT
        if type(expression) is not ir.Apply:
            return self._loads.get(expression, ANY)
        if expression not in self._loads:
            self._loads[expression] = self._applied(expression)
        return self._loads[expression]

    def _applied(self, expression: ir.Apply) -> Possibilities:
        operation = expression.operation
        operands = [self._value(operand) for operand in expression.operands]
        if operation.bits == 1:
            return _BIT
        if operands[0] is ANY and operands[-1] is ANY and len(operands) < 3:
            return ANY
        for operand in () if operation.name == "select" else operands:
            self.use_as_data(operand)
        if operation.name == "opaque":
            return ANY
        result = self.program.arithmetic.apply(operation, *operands)
        if operation.name == "concat" and operation.operand_bits[0] == self._arch.bits and UNKNOWN in result:
            for operand in operands:
                self.escape(operand)
        return result

    def _written(self, slot: int, expression: ir.Expr) -> Possibilities:
        if self._arch.shares_anchors and type(expression) is int and expression >= _PAGE:
            is_page = not expression % _PAGE and self._image.segment_at(expression + _PAGE - 1)
            return frozenset((Page(expression) if is_page else expression,))
        value = self._value(expression)
        if slot != self._stack_pointer:
            return value
        # A mask may put a constant in the stack pointer, but only on a mispredicted path.
        places = [each for each in value if isinstance(each, StackAddress)] or [
            StackAddress(self.stack_offset(), True)
        ]
        place = max(places, key=lambda each: (not each.varies, each.offset))
        return frozenset((realigned(place) if place.varies else place,))

    def _complete_page(self, instruction: ir.Instruction) -> None:
        """Adding a lower part of zero is lifted to nothing."""
        for slot in self._named_registers(instruction):
            whole = (each.address if isinstance(each, Page) else each for each in self.register(slot))
            self.frame.set(slot, value_of(whole))

    def _named_registers(self, instruction: ir.Instruction) -> list[int]:
        words = "".join(c if c.isalnum() else " " for c in instruction.text).split()
        registers = self._arch.registers
        return [s for s in self.frame.registers if s < len(registers) and registers[s].name in words]

    def _load_slot(self, place: StackAddress, size: int) -> Iterable[Possibility]:
        frame = self.frame
        if place.varies:
            return (UNKNOWN, *(each for value in frame.above(place.offset) for each in self.pointers(value)))
        slot = frame.slots.get(place.offset)
        if slot and slot[0] == size:
            return slot[1]
        if slot and slot[0] > size:
            return self.program.arithmetic.apply(operations.extract(8 * size, 8 * slot[0], 0), slot[1])
        for at in frame.overlapping(place.offset, size):
            self.escape(frame.slots[at][1])
        return ANY

    def _store_slot(self, place: StackAddress, size: int, value: Possibilities, *, certain: bool) -> None:
        frame, offset = self.frame, place.offset
        if place.varies:
            frame.doubt(offset)
            self.escape(value)
            return
        if not certain:
            value = self.program.arithmetic.joined(value, value_of(self._load_slot(place, size)))
        for at in frame.overlapping(offset, size) if frame.slots else ():
            del frame.slots[at]
        if value is not ANY:
            frame.slots[offset] = (size, value)
        if offset not in frame.pushed:
            frame.pushed |= {offset}

    def _load_fixed(self, address: int, size: int) -> Iterable[Possibility]:
        data, span = self.program.data, range(address, address + size)
        if data.is_variable(address):
            return (LoadedValue(span, size), *self._pointers_from(span, size))
        content = self._image.read(address, size)
        if content is None or self._image.is_opaque(address) or address in self._image.canaries:
            return ANY
        if data.is_protected_late(address) and not any(content):
            return ANY
        return (int.from_bytes(content, "little"),)

    def _load_entry(self, pointer: Indexed, size: int) -> Iterator[Possibility]:
        data, word = self.program.data, self._arch.word
        spans = self.program.objects(pointer) if size >= word else []
        if not spans:
            yield UNKNOWN
        for span in spans:
            yield from self._pointers_from(span, size)
            if size > word or len(span) > MOST_CONSTANTS * word or not data.pointers_in(span):
                yield UNKNOWN
            elif data.is_variable(span.start):
                yield LoadedValue(span, size)
            else:
                yield from map(data.word_at, span[::word])

    def _pointers_from(self, span: range, size: int) -> Iterable[KnownAddress]:
        if size < self._arch.word:
            return ()
        self.effects.loaded.add(span)
        held = self.program.held(span)
        if size > self._arch.word:
            self.escape(frozenset(held))
            return ()
        return held if len(held) <= MOST_CONSTANTS else self.pointers(frozenset(held))

    def _repeat(self, repeat: ir.Repeat) -> None:
        count = only_constant(self.register(repeat.counter))
        sources = [self._value(each.address) for each in repeat.body.effects if isinstance(each, ir.Load)]
        for effect in repeat.body.effects:
            if isinstance(effect, ir.Store):
                size = None if count is None else count * repeat.size
                self.fill(self._value(effect.address), size, *sources[:1])
                self.escape(self._value(effect.value))
        moved = ANY if count is None or repeat.proceed is not None else frozenset({count * repeat.size})
        for slot in repeat.pointers:
            self.frame.set(slot, self.sum(self.register(slot), moved))
        for slot in {repeat.counter, *(slot for slot, _ in repeat.body.writes)} - set(repeat.pointers):
            self.frame.set(slot, ANY)

    def _unsupported(self, instruction: ir.Instruction) -> None:
        """It may store through any register or address that it names, and change any register."""
        code, size = self.program.code, instruction.size
        for slot in self._named_registers(instruction):
            self.escape(self.register(slot))
        content = self._image.read(instruction.address, size) or b""
        named = [
            *code.searches.relative(content, instruction.address, code.got_for(instruction.address)),
            *code.searches.absolute(content, instruction.address, range(1 << 32)),
        ]
        for reference in named:
            self._write(reference.target, _WIDEST_ACCESS, ANY)
        steady = (self._stack_pointer, self._arch.convention.thread_pointer)
        for slot, value in self.frame.registers.items():
            self.frame.registers[slot] = value if slot in steady else value | ANY
