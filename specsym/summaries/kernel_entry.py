"""An instruction that enters the kernel, in the midst of a function."""

from specsym.arch.ir import Instruction
from specsym.core.stops import Cause, Stop
from specsym.summaries.host import Host


def enter_kernel(host: Host, instruction: Instruction) -> None:
    message = f"a system call or a return from one (`{instruction.text}`)"
    raise Stop(Cause.SYSTEM_CALL, message, instruction.address, "give its wrapper a summary")
