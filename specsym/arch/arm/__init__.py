"""32-bit ARM with Thumb, as on Cortex-A, Cortex-R and Cortex-M, with the AAPCS calling convention."""

from functools import cache

from unicorn import UC_ARCH_ARM, UC_MODE_ARM, arm_const

from specsym.arch.arm.attributes import is_hard_float
from specsym.arch.arm.decoding import LONGEST_UNIT, first_byte, guards_half_an_epilogue
from specsym.arch.arm.flow_decoding import DECODER
from specsym.arch.arm.lifter import lift
from specsym.arch.arm.linux import LINUX
from specsym.arch.arm.passing import passing
from specsym.arch.arm.references import SEARCHES
from specsym.arch.arm.registers import CC_OP, D0, LINK, REGISTERS, SP, THREAD_POINTER, THUNK
from specsym.arch.arm.relocations import ABI
from specsym.arch.base import Arch, ClientRequests, Convention, FrameRegisters
from specsym.arch.layouts import LAYOUT_EMBEDDED

_THUMB_STATE, _VFP_ENABLED = 1 << 5, 1 << 30


@cache
def _arch(hard_float: bool) -> Arch:
    return Arch(
        name="arm",
        bits=32,
        registers=REGISTERS,
        convention=Convention(
            stack_pointer=SP,
            arguments=(0, 1, 2, 3),
            stack_arguments=0,
            vector_arguments=tuple(range(D0, D0 + 8)) if hard_float else (),
            result=0,
            clobbered=(
                0,
                1,
                2,
                3,
                12,
                LINK,
                *THUNK,
                *range(THREAD_POINTER + 1, D0 + 8),
                *range(D0 + 16, D0 + 32),
            ),
            link=LINK,
            thread_pointer=THREAD_POINTER,
            red_zone=0,
            exception=(0, 1),
            further_results=(1, D0, D0 + 1) if hard_float else (1,),
            widest_float=8,
            variadic_as_integers=True,
            aligns_pairs=True,
            packs_singles=True,
        ),
        passing=passing(hard_float=hard_float),
        abi=ABI,
        linux=LINUX,
        frame=FrameRegisters(13, 11, "r11", None),
        valgrind=ClientRequests(
            bytes.fromhex("ecc1a0e1 ecc6a0e1 eccea0e1 ecc9a0e1"),
            bytes.fromhex("0aa08ae1"),
            4,
            3,
            bytes.fromhex("4feafc0c 4fea7c3c 4fea7c7c 4feafc4c 4aea0a0a"),
        ),
        layout=LAYOUT_EMBEDDED,
        decoder=DECODER,
        searches=SEARCHES,
        longest_instruction=LONGEST_UNIT,
        lift=lift,
        unicorn_mode=(UC_ARCH_ARM, UC_MODE_ARM),
        unicorn_registers={
            **{slot: getattr(arm_const, f"UC_ARM_REG_R{slot}") for slot in range(LINK + 1)},
            THREAD_POINTER: arm_const.UC_ARM_REG_C13_C0_3,
        },
        unicorn_program_counter=arm_const.UC_ARM_REG_PC,
        unicorn_vectors={D0 + number: (arm_const.UC_ARM_REG_D0 + number, 0) for number in range(32)},
        unicorn_flags={CC_OP: arm_const.UC_ARM_REG_APSR_NZCV},
        unicorn_setup={arm_const.UC_ARM_REG_FPEXC: _VFP_ENABLED},
        unicorn_mode_bit=(arm_const.UC_ARM_REG_CPSR, _THUMB_STATE),
        mode_bit=1,
        first_byte=first_byte,
        guards_half_an_epilogue=guards_half_an_epilogue,
        for_file=lambda flags, section: _arch(is_hard_float(flags, section(".ARM.attributes"))),
        runs_past_indirect_calls=True,
        shares_anchors=True,
        builds_addresses=True,
    )


ARCH = _arch(True)
