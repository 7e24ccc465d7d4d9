"""x86-64, with the System V calling convention."""

from unicorn import UC_ARCH_X86, UC_MODE_64, x86_const

from specsym.arch.base import Arch, Convention
from specsym.arch.layouts import LAYOUT_64
from specsym.arch.x86.lifter import Lifter
from specsym.arch.x86.registers import AX, SP, RegisterFile
from specsym.arch.x86_64.passing import PASSING


def _arch(file: RegisterFile, extended: Arch | None = None) -> Arch:
    return Arch(
        name="x86_64",
        bits=64,
        registers=file.registers,
        convention=Convention(
            stack_pointer=SP,
            arguments=file.named("rdi rsi rdx rcx r8 r9"),
            stack_arguments=8,
            vector_arguments=file.vectors[: 8 * file.vector_words],
            result=AX,
            clobbered=file.named("rax rcx rdx rsi rdi r8 r9 r10 r11") + file.thunk + file.vectors,
            link=None,
            thread_pointer=file.slots["fs_base"],
            red_zone=128,
            further_results=file.named("rdx ymm0_0 ymm1_0"),
            extended_results=file.x87_result,
        ),
        passing=PASSING,
        layout=LAYOUT_64,
        longest_instruction=15,
        lift=Lifter(file).lift,
        unicorn_mode=(UC_ARCH_X86, UC_MODE_64),
        unicorn_registers={
            file.slots[name]: getattr(x86_const, f"UC_X86_REG_{name.upper()}")
            for name in (*file.general, "fs_base", "gs_base")
        },
        unicorn_program_counter=x86_const.UC_X86_REG_RIP,
        extended=extended,
    )


ARCH = _arch(RegisterFile(64), _arch(RegisterFile(64, extended=True)))
