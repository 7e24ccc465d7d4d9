"""Encodes the x86-64 instructions that mask an access on a mispredicted path, and do nothing on any other.

      jae out                     a branch
      cmovae rsp, [poison]        its edge is armed: on the wrong one, the stack pointer turns negative
      movzx eax, byte [rsi+rdi]
      test rsp, rsp
      cmovs rax, [zero]           what was read is cleared; or, before an access, its address is poisoned

The stack pointer holds the state because no other register is free in compiled code, and it passes through
calls and returns. Like a barrier's, their effect rests on the processor not predicting a conditional move.
"""

import struct
from collections.abc import Container
from typing import Final

from specsym.arch.flow_patching import HOP_REACH, HOP_SIZE, OutOfReach
from specsym.arch.ir import Instruction
from specsym.arch.masks import POISON as POISON
from specsym.arch.masks import Arming, Masking
from specsym.arch.x86.patching import offset
from specsym.arch.x86.registers import SP, RegisterFile

CONSTANTS: Final = struct.pack("<QQ", POISON, 0)
POISON_AT, ZERO_AT = 0, 8
TEST_STACK: Final = b"\x48\x85\xe4"
NEGATIVE: Final = 8
"""A condition, by its number in the encoding. Each one's opposite differs in the lowest bit."""
MOVE_SIZE: Final = 8
FLAGS: Final = frozenset(RegisterFile(64).thunk)

_REX, _WIDE, _REX_REGISTER = 0x40, 8, 4


def conditional_move(condition: int, register: int, source: int, address: int) -> bytes:
    """Of the eight bytes at `source`."""
    prefix = _REX | _WIDE | _REX_REGISTER * (register >> 3)
    opcode = bytes((prefix, 0x0F, 0x40 | condition, (register & 7) << 3 | 5))
    return opcode + offset(source - address - MOVE_SIZE)


def source_of_move(code: bytes, address: int) -> int | None:
    """If the code starts with a `conditional_move`."""
    if len(code) < MOVE_SIZE or (code[0] & ~_REX_REGISTER, code[1], code[2] >> 4) != (_REX | _WIDE, 0x0F, 4):
        return None
    distance = int.from_bytes(code[4:MOVE_SIZE], "little", signed=True)
    return address + MOVE_SIZE + distance if code[3] & 0xC7 == 5 else None


def condition_of(branch: bytes) -> int | None:
    """None for a branch that tests no flags, such as `loop`."""
    bare = branch.lstrip(b"\x2e\x3e\xf2")
    if len(bare) == 2 and bare[0] >> 4 == 7:
        return bare[0] & 15
    return bare[1] & 15 if len(bare) == 6 and (bare[0], bare[1] >> 4) == (0x0F, 8) else None


def transfer(condition: int | None, address: int, target: int, *, short: bool) -> bytes:
    """A branch, or with no condition a jump."""
    if short:
        if (distance := target - address - HOP_SIZE) not in HOP_REACH:
            raise OutOfReach("a short jump does not reach")
        return struct.pack("<Bb", 0xEB if condition is None else 0x70 | condition, distance)
    opcode = b"\xe9" if condition is None else bytes((0x0F, 0x80 | condition))
    return opcode + offset(target - address - len(opcode) - 4)


def spoils_flags(instruction: Instruction) -> bool:
    """A division leaves them undefined. The lifter keeps them, as only some processors do."""
    return not {"div", "idiv"}.isdisjoint(instruction.text.split())


def _arming(branch: bytes, code: bytes, address: int, taken: bool) -> Arming | None:
    condition = condition_of(branch)
    if condition is None or (source := source_of_move(code, address)) is None:
        return None
    is_whole = code.startswith(conditional_move(condition ^ taken, SP, source, address))
    return Arming(MOVE_SIZE, source=source) if is_whole else None


def _guard_size(code: bytes, address: int, constants: Container[int]) -> int:
    if code.startswith(TEST_STACK):
        return len(TEST_STACK)
    return MOVE_SIZE if (source_of_move(code, address) or 0) in constants else 0


def _flag_mix(mix: int) -> dict[int, int]:
    """Of the carry, overflow, zero, sign and parity flags."""
    rest = mix >> 2 & 1 | (mix >> 3 & 1) << 8 | (mix >> 4) << 16
    return dict(zip(RegisterFile(64).thunk, (0, mix & 1, mix >> 1 & 1, rest), strict=True))


MASKING: Final = Masking(
    guard_size=_guard_size,
    arming=_arming,
    # A valid one starts with at least eight equal bits.
    is_invalid=lambda address: address >> 56 not in (0, 0xFF),
    flags=FLAGS,
    flag_mixes=[_flag_mix(mix) for mix in range(32)],
    spoils_flags=spoils_flags,
)
