"""Which instructions a processor may run straight past, though they always go elsewhere."""

from specsym.arch.ir import Flow, Instruction


def may_run_past(instruction: Instruction, arch: str) -> bool:
    """Those that `-mharden-sls=all` guards: returns and indirect jumps, and on AArch64 indirect calls too."""
    indirect = (Flow.JUMP, Flow.CALL) if arch == "aarch64" else (Flow.JUMP,)
    return instruction.flow is Flow.RETURN or (instruction.flow in indirect and instruction.is_indirect)
