"""A quick reading of machine code: only what control-flow recovery and patching need of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple


class ControlKind(IntEnum):
    """Those before `CALL` go on to the next instruction and nowhere else."""

    PLAIN = auto()
    PADDING = auto()
    ANCHORED = auto()
    """Means something else at another address: `endbr64`, a system call."""
    BARRIER = auto()
    GUARD = auto()
    """Part of a mask that hardening added. It has an effect only on a mispredicted path."""
    CALL = auto()
    INDIRECT_CALL = auto()
    BRANCH = auto()
    JUMP = auto()
    INDIRECT_JUMP = auto()
    RETURN = auto()
    TRAP = auto()


CALLS = (ControlKind.CALL, ControlKind.INDIRECT_CALL)
LEAVING = (ControlKind.JUMP, ControlKind.INDIRECT_JUMP, ControlKind.RETURN, ControlKind.TRAP)
"""They never go on to the next instruction."""
ADDED = (ControlKind.JUMP, ControlKind.BARRIER, ControlKind.GUARD)
"""What hardening adds to a program. They leave its values as they are."""
HALF_BARRIER = "half"
"""The mnemonic of part of a barrier that ends no speculation by itself, such as AArch64's `dsb`."""


class Decoded(NamedTuple):
    """One instruction. The body of a retpoline or return thunk counts as the one that it stands for."""

    address: int
    size: int
    kind: ControlKind
    mnemonic: str
    target: int | None = None
    """Of a direct transfer. Of an indirect one, the fixed address of the pointer, if it has one."""
    constant: int | None = None
    """An address that it forms relative to its own."""
    immediate: int | None = None
    """A number that is an address, if at all, only in code linked at a fixed address."""
    got_offset: int | None = None
    """A number that may be a distance from the global offset table (i386)."""
    thunk_store: int | None = None
    """In a retpoline, the instruction that stores the target over the return address."""
    literals: tuple[range, ...] = ()
    """The constants among the code that it loads."""


@dataclass(frozen=True)
class Decoder:
    decode: Callable[[bytes, int], Iterator[Decoded]]
    """The instructions in the bytes at that address, up to the first that is invalid or cut short."""
    alignment: int
    implausible: frozenset[str]
    """Mnemonics that data decodes to, and that compilers do not emit."""
    may_start_function: Callable[[bytes, int], bool] = lambda code, address: True
    """For a guess, where almost any bytes decode."""
