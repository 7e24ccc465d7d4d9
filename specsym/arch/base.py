"""What the other layers need to know of an instruction set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from specsym.arch.ir import Instruction
from specsym.arch.passing import Passing


@dataclass(frozen=True)
class Register:
    """One slot of the register file."""

    name: str
    bits: int
    initial: int | None = None
    """Its value on entry to a function, where the ABI or the lifter fixes one."""


@dataclass(frozen=True)
class Layout:
    """Where things lie in the emulated address space. Every run uses the same addresses."""

    image_base: int
    """Of a position-independent file."""
    object_base: int
    """Of a relocatable object: low, so that 32-bit absolute relocations fit."""
    heap_start: int
    heap_slot: int
    """Declared buffer or allocation number n starts at `heap_start + (n + 1) * heap_slot`."""
    heap_end: int
    foreign_start: int
    """Witnesses put the objects behind undeclared pointers from here on, `heap_slot` apart."""
    stack_start: int
    stack_end: int
    return_address: int
    """Where a call from outside returns to. Nothing is mapped there."""

    def allocation(self, number: int) -> int:
        return self.heap_start + (number + 1) * self.heap_slot


@dataclass(frozen=True)
class Convention:
    """The C calling convention, in register slots."""

    stack_pointer: int
    arguments: tuple[int, ...]
    """Further arguments are words on the stack, from `stack_arguments` above the entry stack pointer."""
    stack_arguments: int
    vector_arguments: tuple[int, ...]
    result: int
    clobbered: tuple[int, ...]
    """Every slot that a callee may change, flags included."""
    link: int | None
    """Holds the return address. With none, it is on top of the stack."""
    thread_pointer: int
    red_zone: int
    further_results: tuple[int, ...] = ()
    """The other slots that a result may take: its second word, or a floating-point value."""
    extended_results: tuple[int, ...] = ()
    """Those of x87, which only an extended register file has."""


@dataclass(frozen=True, eq=False)
class Arch:
    name: str
    bits: int
    registers: tuple[Register, ...]
    convention: Convention
    passing: Passing
    layout: Layout
    longest_instruction: int
    lift: Callable[[bytes, int], Instruction]
    """The instruction at the start of the bytes, at that address. Never raises: see `Flow.UNSUPPORTED`."""
    unicorn_mode: tuple[int, int]
    unicorn_registers: Mapping[int, int]
    """Unicorn's number for each general register's slot, the thread pointer included."""
    unicorn_program_counter: int
    shares_anchors: bool = False
    """Whether code reaches several objects by constant displacements from one base address."""
    extended: "Arch | None" = None
    """The same with more registers, and the instructions that need them: AVX-512 and x87. Every branch
    copies the registers, so it is used only for a function that reaches such an instruction."""

    @property
    def word(self) -> int:
        return self.bits // 8
