"""The registers from which debug information counts a function's local variables."""

from typing import Final, NamedTuple


class FrameRegisters(NamedTuple):
    stack_pointer: int
    frame_pointer: int
    """Both by their DWARF numbers."""
    frame_pointer_name: str
    frame_pointer_depth: int | None
    """How far it points below the caller's stack pointer, if the usual prologue fixes that."""
    pushes_arguments: bool = False
    """Whether the stack pointer moves around each call, with no word of it in the debug information."""


FRAME_REGISTERS: Final = {
    "x86_64": FrameRegisters(7, 6, "rbp", 16),
    "i386": FrameRegisters(4, 5, "ebp", 8, pushes_arguments=True),
    "aarch64": FrameRegisters(31, 29, "x29", None),
}
