"""What the other layers need to know of an instruction set."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from specsym.arch.flow_base import Decoder
from specsym.arch.flow_patching import Patcher
from specsym.arch.ir import Instruction
from specsym.arch.linux import KernelPatching, Linux
from specsym.arch.masks import Masking
from specsym.arch.passing import Passing
from specsym.arch.references import Searches
from specsym.arch.relocation import Abi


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
    exception: tuple[int, int]
    """A landing pad finds the exception in the first, and its handler's number in the second."""
    result_address: tuple[int, ...] = ()
    """Points to where a large result goes, if no ordinary argument does."""
    further_results: tuple[int, ...] = ()
    """The other slots that a result may take: its second word, or a floating-point value."""
    extended_results: tuple[int, ...] = ()
    """Those of x87, which only an extended register file has."""
    global_pointer: int | None = None
    """Set once, at start-up, to an address from which a program reaches its small variables."""
    widest_float: int = 16
    """Bytes. Where there are `vector_arguments`, a wider one is still passed as an integer."""
    variadic_as_integers: bool = False
    """Whether floats among variable arguments are passed so, and pairs of words there are aligned."""
    aligns_pairs: bool = False
    """Whether every argument of two words starts at an even one."""
    packs_singles: bool = False
    """Whether each of `vector_arguments` takes two `float`s."""


class FrameRegisters(NamedTuple):
    """Those from which debug information counts a function's local variables."""

    stack_pointer: int
    frame_pointer: int
    """Both by their DWARF numbers."""
    frame_pointer_name: str
    frame_pointer_depth: int | None
    """How far it points below the caller's stack pointer, if the usual prologue fixes that."""
    pushes_arguments: bool = False
    """Whether the stack pointer moves around each call, with no word of it in the debug information."""


class ClientRequests(NamedTuple):
    """How a program talks to valgrind, by `valgrind.h`."""

    preamble: bytes
    """Instructions that change nothing, by which valgrind knows a request."""
    request: bytes
    """The instruction after them."""
    arguments: int
    result: int
    """Both are slots."""
    in_second_mode: bytes | None = None
    """The preamble and the request, in the encoding that `Arch.mode_bit` marks. They are as long."""

    def sites(self, code: bytes, start: int) -> Iterator[int]:
        """The address of each request."""
        for mode, whole in enumerate((self.preamble + self.request, self.in_second_mode)):
            for found in re.finditer(re.escape(whole), code) if whole else ():
                yield start + found.start() + len(self.preamble) + mode


@dataclass(frozen=True, eq=False)
class Arch:
    name: str
    bits: int
    registers: tuple[Register, ...]
    convention: Convention
    passing: Passing
    abi: Abi
    linux: Linux
    frame: FrameRegisters
    valgrind: ClientRequests
    layout: Layout
    decoder: Decoder
    searches: Searches
    longest_instruction: int
    lift: Callable[[bytes, int], Instruction]
    """The instruction at the start of the bytes, at that address. Never raises: see `Flow.UNSUPPORTED`."""
    unicorn_mode: tuple[int, int]
    unicorn_registers: Mapping[int, int]
    """Unicorn's number for each general register's slot, the thread pointer included."""
    unicorn_program_counter: int
    unicorn_vectors: Mapping[int, tuple[int, int]]
    """Unicorn's register, and the lowest bit within it, for each vector slot."""
    unicorn_flags: Mapping[int, int]
    """Unicorn's flags register, by the slot that says how to compute the flags. It can only be cleared."""
    unicorn_setup: Mapping[int, int] = field(default_factory=dict)
    """Values for Unicorn's own registers, before it runs anything."""
    unicorn_mode_bit: tuple[int, int] | None = None
    """Unicorn's register, and the bit in it, that stand for `mode_bit`."""
    mode_bit: int = 0
    """Set in the address of each instruction of a second encoding, as in pointers to them: Thumb's."""
    first_byte: Callable[[int], int] = lambda address: address
    """Where the instruction with that address lies in memory, and where `objdump -d` shows it."""
    for_file: "Callable[[int, Callable[[str], bytes]], Arch] | None" = None
    """Picks the file's calling convention, given its header's flags and its sections by name."""
    guards_half_an_epilogue: Callable[[bytes, int], bool] = lambda code, address: False
    """Whether the branch there stands for a conditional move of the stack pointer, apart from its return."""
    ignores_lowest_bit: bool = False
    """Of a jump's target. The lifter leaves it in, so that a pointer stays one."""
    builds_addresses: bool = False
    """Whether code makes an address by adding two constants, of which neither is one, or loads a literal."""
    runs_past_indirect_calls: bool = False
    """Whether a processor may run straight past one, as it may past a return or an indirect jump."""
    indirect_thunk: str | None = None
    """With a register's name after it, the function that a retpoline calls to jump through that register."""
    patcher: Patcher | None = None
    """None if its code cannot be hardened."""
    masking: Masking | None = None
    """None if barriers are its only repair."""
    loads_kernel_modules: bool = True
    """False where the kernel has a calling convention of its own."""
    kernel_patching: KernelPatching | None = None
    shares_anchors: bool = False
    """Whether code reaches several objects by constant displacements from one base address."""
    names_whole_addresses: bool = False
    """Whether one instruction has the whole address of each object or function that code uses."""
    extended: "Arch | None" = None
    """The same with more registers, and the instructions that need them: AVX-512 and x87. Every branch
    copies the registers, so it is used only for a function that reaches such an instruction."""

    @property
    def word(self) -> int:
        return self.bits // 8

    @cached_property
    def slots(self) -> Mapping[str, int]:
        return {register.name: slot for slot, register in enumerate(self.registers)}

    @cached_property
    def unwound_registers(self) -> Mapping[int, int]:
        """Slots by their DWARF numbers: the general registers, and the vectors that calls preserve."""
        slots = {
            n: self.slots[self.passing.slots(name)[0]] for n, name in self.passing.dwarf_registers.items()
        }
        clobbered = set(self.convention.clobbered) - self.unicorn_registers.keys()
        return {number: slot for number, slot in slots.items() if slot not in clobbered}

    @cached_property
    def in_kernel(self) -> "Arch":
        if self.kernel_patching is None:
            return self
        convention = replace(self.convention, thread_pointer=self.kernel_patching.per_cpu_register)
        return replace(self, convention=convention, extended=self.extended and self.extended.in_kernel)
