"""Where the objects lie that a caller, an allocator or a linker may put anywhere."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Moved:
    slot: int
    """A declared buffer or an allocation, numbered as in `Layout.allocation`."""
    offset: int


@dataclass(frozen=True)
class Placement:
    """By default, each starts on a page."""

    stack: int = 0
    """How many bytes lower the frames start."""
    heap: tuple[Moved, ...] = ()

    def offset(self, slot: int) -> int:
        return next((moved.offset for moved in self.heap if moved.slot == slot), 0)
