"""Where a read or a write goes, which the kernel's own accesses give away."""

from specsym.summaries.call import Call
from specsym.summaries.failure import KernelCall

_OFFSET = 3


def reveal_position(call: Call, name: str) -> None:
    """The descriptor, and the offset of `pread`, `pwrite` and their kin."""
    call.reveal(call.argument(0).resize(32))
    if name.startswith(("pread", "pwrite")):
        size = 8 if "64" in name or isinstance(call, KernelCall) else call.word_size
        for index in range(size // call.word_size):
            call.reveal(call.argument(_OFFSET + index))
