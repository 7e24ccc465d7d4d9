"""x86-64, with the System V calling convention."""

from unicorn import UC_ARCH_X86, UC_MODE_64, x86_const

from specsym.arch.base import Arch, ClientRequests, Convention, FrameRegisters
from specsym.arch.layouts import LAYOUT_64
from specsym.arch.x86.flow_decoding import decoder
from specsym.arch.x86.guards import MASKING
from specsym.arch.x86.lifter import X86Lifter
from specsym.arch.x86.patching import PATCHER
from specsym.arch.x86.references import SEARCHES_64
from specsym.arch.x86.registers import AX, DX, SP, RegisterFile
from specsym.arch.x86_64.kernel import PATCHING
from specsym.arch.x86_64.linux import LINUX
from specsym.arch.x86_64.passing import PASSING
from specsym.arch.x86_64.relocations import ABI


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
            exception=(AX, DX),
            further_results=file.named("rdx ymm0_0 ymm1_0"),
            extended_results=file.x87_result,
        ),
        passing=PASSING,
        abi=ABI,
        linux=LINUX,
        frame=FrameRegisters(7, 6, "rbp", 16),
        valgrind=ClientRequests(
            bytes.fromhex("48c1c703 48c1c70d 48c1c73d 48c1c733"), b"\x48\x87\xdb", AX, DX
        ),
        decoder=decoder(64),
        searches=SEARCHES_64,
        layout=LAYOUT_64,
        longest_instruction=15,
        lift=X86Lifter(file).lift,
        unicorn_mode=(UC_ARCH_X86, UC_MODE_64),
        unicorn_registers={
            file.slots[name]: getattr(x86_const, f"UC_X86_REG_{name.upper()}")
            for name in (*file.general, "fs_base", "gs_base")
        },
        unicorn_program_counter=x86_const.UC_X86_REG_RIP,
        unicorn_vectors=file.lanes(x86_const.UC_X86_REG_YMM0),
        unicorn_flags={file.slots["cc_op"]: x86_const.UC_X86_REG_EFLAGS},
        patcher=PATCHER,
        masking=MASKING,
        kernel_patching=PATCHING,
        indirect_thunk="__x86_indirect_thunk_",
        names_whole_addresses=True,
        extended=extended,
    )


ARCH = _arch(RegisterFile(64), _arch(RegisterFile(64, extended=True)))
