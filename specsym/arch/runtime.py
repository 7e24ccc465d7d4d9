"""How code on each instruction set talks to the unwinder, the kernel and valgrind."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from specsym.arch.base import Arch

_MOVZ, _MOVK_HIGH = 0x5280_0000, 0x72A0_0000
_APART = 64
"""Bytes that a compiler may schedule between the two halves of a constant."""


@dataclass(frozen=True)
class Runtime:
    """Registers are slots."""

    dwarf_registers: Mapping[int, int]
    """By their numbers in unwind information: the general registers, and the vectors that calls preserve."""
    exception: tuple[int, int]
    """A landing pad finds the exception in the first, and its handler's number in the second."""
    system_call: str
    """How the text of the instruction that enters the kernel starts."""
    request_preamble: bytes
    """Rotations that change nothing, by which valgrind knows a client request."""
    request: bytes
    """The instruction after them."""
    request_arguments: int
    request_result: int
    result_address: tuple[int, ...] = ()
    """Points to where a large result goes, if no ordinary argument does."""
    lost_in_kernel: tuple[int, ...] = ()


@cache
def runtime_of(arch: Arch) -> Runtime:
    slots = {register.name: slot for slot, register in enumerate(arch.registers)}

    def numbered(names: str, first: int = 0) -> dict[int, int]:
        return {number: slots[name] for number, name in enumerate(names.split(), first)}

    if arch.name == "aarch64":
        general = numbered(" ".join(f"x{number}" for number in range(31)) + " sp")
        return Runtime(
            general | numbered(" ".join(f"v{number}_0" for number in range(8, 16)), 72),
            (slots["x0"], slots["x1"]),
            "svc",
            bytes.fromhex("8c0dcc93 8c35cc93 8ccdcc93 8cf5cc93"),
            bytes.fromhex("4a010aaa"),
            slots["x4"],
            slots["x3"],
            (slots["x8"],),
        )
    if arch.name == "i386":
        return Runtime(
            numbered("eax ecx edx ebx esp ebp esi edi"),
            (slots["eax"], slots["edx"]),
            "int 0x80",
            bytes.fromhex("c1c703 c1c70d c1c71d c1c713"),
            bytes.fromhex("87db"),
            slots["eax"],
            slots["edx"],
        )
    return Runtime(
        numbered("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15"),
        (slots["rax"], slots["rdx"]),
        "syscall",
        bytes.fromhex("48c1c703 48c1c70d 48c1c73d 48c1c733"),
        bytes.fromhex("4887db"),
        slots["rax"],
        slots["rdx"],
        lost_in_kernel=(slots["rcx"], slots["r11"]),
    )


def resume_address(arch: Arch) -> int:
    """Where a callback returns to its summary. Nothing is mapped there."""
    return arch.layout.return_address + 0x10


def exit_address(arch: Arch) -> int:
    """Stands for the end of the program. Nothing is mapped there."""
    return arch.layout.return_address + 0x20


def library_method_address(arch: Arch) -> int:
    """Stands for each virtual method of the C++ library's exceptions. Nothing is mapped there."""
    return arch.layout.return_address + 0x30


def after_main_address(arch: Arch) -> int:
    """Stands for the C library's call of `exit` when `main` returns. Nothing is mapped there."""
    return arch.layout.return_address + 0x40


def holds_constant(arch: Arch, data: bytes, value: int) -> bool:
    """Whether the code or data seems to hold that 32-bit number, whole or in two immediates."""
    if value.to_bytes(4, "little") in data:
        return True
    for register in range(31) if arch.name == "aarch64" else ():
        for wide in (0, 1 << 31):
            low = (_MOVZ | wide | (value & 0xFFFF) << 5 | register).to_bytes(4, "little")
            high = (_MOVK_HIGH | wide | (value >> 16) << 5 | register).to_bytes(4, "little")
            if any(
                low in data[max(found.start() - _APART, 0) : found.start()]
                for found in re.finditer(re.escape(high), data)
            ):
                return True
    return False
