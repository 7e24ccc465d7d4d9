from collections.abc import Callable, Container

from specsym.scan.flow.areas import MemoryObject
from specsym.scan.flow.graph import Node

class PointerSets:
    """A node with more than `most_targets` points only to `wild`, and its targets escape."""

    def __init__(self, wild: MemoryObject, most_targets: int) -> None: ...
    def point(self, node: Node, target: MemoryObject) -> None: ...
    def move(self, root: Node, user: Node, offset: int, span: int) -> None: ...
    def copy_moves(self, other: PointerSets, skipped: Container[Node]) -> None:
        """Before any node points anywhere."""
    @property
    def is_settled(self) -> bool: ...
    def take_escaped(self) -> list[MemoryObject]:
        """Those that have escaped since the last call."""
    def propagate(self, watchers: dict[Node, list[Callable[[MemoryObject, int, int], None]]]) -> None: ...
    def targets(self, node: Node) -> list[tuple[MemoryObject, int, int]]:
        """(object, offset, span)"""
    def moves(self, node: Node) -> list[tuple[Node, int]]:
        """(user, span)"""
