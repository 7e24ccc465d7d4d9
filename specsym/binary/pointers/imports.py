"""What a library function does with the pointers that it gets, according to its model."""

from functools import cache
from typing import Final, NamedTuple

from specsym.binary.library_models import look_up
from specsym.binary.library_models.notation import ModelParameter, ParameterKind, Result, Trait

_WRITTEN: Final = (ParameterKind.OUT, ParameterKind.INOUT, ParameterKind.INPUT, ParameterKind.OBJECT)


class Writes(NamedTuple):
    """Of a function that keeps no pointer. Arguments count from 0."""

    buffers: list[tuple[int, ModelParameter]]
    """Each argument that it writes through."""
    positions: dict[str, int]
    """Of the parameters that have names."""
    copies: int | None
    """The argument that points to what it copies."""
    returns_part_of: int | None
    """The argument that the result may point into."""


@cache
def writes_of(name: str) -> Writes | None:
    """None for a function that may write through any pointer that it gets, and keep it."""
    known = look_up(name)
    if known is None or Trait.BORROWS not in known.model.traits:
        return None
    parameters = list(enumerate(known.model.parameters))
    positions = {each.name: position for position, each in parameters}
    buffers = [
        (position, each)
        for position, each in parameters
        if each.kind in _WRITTEN or (each.kind is ParameterKind.HANDLE and each.size)
    ]
    copies = next((position for position, each in parameters if each.kind is ParameterKind.DATA), None)
    returns_part = known.model.result in (Result.SAME, Result.INSIDE)
    return Writes(buffers, positions, copies, positions[known.model.subject] if returns_part else None)
