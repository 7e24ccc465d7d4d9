"""AArch64, with the AAPCS64 calling convention."""

from unicorn import UC_ARCH_ARM64, UC_MODE_ARM, arm64_const

from specsym.arch.aarch64.lifter import lift
from specsym.arch.aarch64.passing import PASSING
from specsym.arch.aarch64.registers import LINK, REGISTERS, SP, THREAD_POINTER, THUNK, V0
from specsym.arch.base import Arch, Convention
from specsym.arch.layouts import LAYOUT_64

_PRESERVED_VECTORS = {V0 + 2 * number for number in range(8, 16)}

ARCH = Arch(
    name="aarch64",
    bits=64,
    registers=REGISTERS,
    convention=Convention(
        stack_pointer=SP,
        arguments=tuple(range(8)),
        stack_arguments=0,
        vector_arguments=tuple(range(V0, V0 + 16)),
        result=0,
        clobbered=(
            *range(19),
            LINK,
            *THUNK,
            *(slot for slot in range(V0, len(REGISTERS)) if slot not in _PRESERVED_VECTORS),
        ),
        link=LINK,
        thread_pointer=THREAD_POINTER,
        red_zone=0,
        further_results=(1, V0, V0 + 1),
    ),
    passing=PASSING,
    layout=LAYOUT_64,
    shares_anchors=True,
    # Two instructions, since `dsb` is a barrier only when `isb` follows.
    longest_instruction=8,
    lift=lift,
    unicorn_mode=(UC_ARCH_ARM64, UC_MODE_ARM),
    unicorn_registers={
        slot: getattr(arm64_const, f"UC_ARM64_REG_{REGISTERS[slot].name.upper()}")
        for slot in (*range(SP + 1), THREAD_POINTER)
    },
    unicorn_program_counter=arm64_const.UC_ARM64_REG_PC,
)
