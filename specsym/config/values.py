"""Turns one declared value into an argument, with the names, sizes and rules of its type."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from specsym.arch.base import Arch
from specsym.binary.dwarf.layout import (
    ReferenceWrapper,
    alignment,
    is_aggregate,
    is_x87,
    named_members,
    view_of,
)
from specsym.binary.dwarf.prototypes import Member, Type
from specsym.config.syntax import (
    FieldSyntax,
    InRange,
    PointerSyntax,
    RangeSyntax,
    ReferenceSyntax,
    SizeSyntax,
    StructureSyntax,
    UnknownSyntax,
    ValueSyntax,
)
from specsym.model.arguments import Buffer, Constant, Field, Scalar, Structure
from specsym.model.errors import UsageError, near_matches

_LARGEST_CONSTANT = 4096
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class ValueBinder:
    """Serves the set-up calls and then the checked call, which share labels."""

    def __init__(self, arch: Arch) -> None:
        self.labelled: dict[str, Buffer] = {}
        self._word = arch.word
        self._passing = arch.passing

    def parameter(self, value: ValueSyntax, held: Type | None) -> Constant | Scalar | Buffer | Structure:
        if held is None or not is_aggregate(held):
            return self.plain(value, held, held.size or self._word if held else self._word)
        match value:
            case UnknownSyntax():
                return Scalar(value.secret)
            case StructureSyntax():
                return Structure(value.secret, self._fields(value.fields, held, held.size))
            case PointerSyntax() | ReferenceSyntax():
                return self._by_value(value, held)
        return self.plain(value, None, held.size or self._word)

    def plain(self, value: ValueSyntax, held: Type | None, size: int) -> Constant | Scalar | Buffer:
        """For `size` bytes that are not taken apart."""
        assert not isinstance(value, RangeSyntax)
        match value:
            case int() | float():
                return Constant(self._bits(value, held, size), is_ranged=isinstance(value, InRange))
            case UnknownSyntax():
                return Scalar(value.secret)
            case StructureSyntax():
                what = (
                    f"{held.name} is not a structure" if held else "no structure is known to be passed here"
                )
                raise UsageError(f"{what}; for a pointer to one, put [SIZE] before the braces")
        if held and not held.is_pointer and (held.kind, held.size) != ("integer", self._word):
            raise UsageError(f"{held.name} is not a pointer; write secret or public, without brackets")
        return self.buffer(value, held.element if held else None)

    def buffer(self, pointer: PointerSyntax | ReferenceSyntax, element: Type | None) -> Buffer:
        if isinstance(pointer, ReferenceSyntax):
            if pointer.label not in self.labelled:
                advice = near_matches(pointer.label, self.labelled)
                raise UsageError(f"no earlier buffer has the label @{pointer.label}{advice}")
            return self.labelled[pointer.label]
        assert not isinstance(pointer.size, SizeSyntax)
        size = element.size if pointer.size is None and element else pointer.size
        if size is None:
            raise UsageError(
                "the debug information does not give this buffer's size; write it in the brackets"
            )
        aligned = alignment(element, self._passing) if element else 1
        buffer = Buffer(
            size, pointer.secret, pointer.label, self._fields(pointer.fields, element, size), aligned
        )
        if pointer.label in self.labelled:
            raise UsageError(
                f"two buffers have the label @{pointer.label}; to pass one again, write the label alone"
            )
        if pointer.label:
            self.labelled[pointer.label] = buffer
        return buffer

    def _by_value(self, pointer: PointerSyntax | ReferenceSyntax, held: Type) -> Buffer | Structure:
        """What a view refers to; or else the structure's own bytes."""
        if view := view_of(held):
            return Structure(False, self._viewed(pointer, held, view))
        buffer = self.buffer(pointer, held)
        if held.size is None:
            return buffer
        if buffer.size != held.size or (not buffer.fields and not buffer.name and _holds_pointer(held)):
            raise UsageError(
                f"{held.name} is passed by value, and has {held.size} bytes; write secret or public, "
                "or declare its members, as in public{MEMBER=secret[16]}"
            )
        return buffer if buffer.name else Structure(buffer.secret, buffer.fields)

    def _viewed(
        self, pointer: PointerSyntax | ReferenceSyntax, held: Type, view: ReferenceWrapper
    ) -> tuple[Field, ...]:
        element = view.pointer.type.element
        if view.length and isinstance(pointer, PointerSyntax) and pointer.size is None:
            raise UsageError(f"{held.name} has no fixed length; write its size in bytes in the brackets")
        buffer = self.buffer(pointer, element)
        fields = [Field(view.pointer.offset, self._word, buffer)]
        if view.length:
            each, size = element.size if element else 1, view.length.type.size or 0
            if not each or (each > 1 and not view.counts_elements):
                raise UsageError(
                    f"it is not clear what {view.length.name} counts; "
                    f"write public{{{view.pointer.name}=secret[SIZE], {view.length.name}=NUMBER}}"
                )
            if buffer.size % each:
                raise UsageError(
                    f"the elements of {held.name} have {each} bytes, so {buffer.size} is no size for it"
                )
            length = Constant(self._bits(buffer.size // each, view.length.type, size), is_implied=True)
            fields.append(Field(view.length.offset, size, length))
        return tuple(sorted(fields, key=lambda field: field.offset))

    def _fields(
        self, parts: Sequence[FieldSyntax], structure: Type | None, limit: int | None
    ) -> tuple[Field, ...]:
        if parts and limit is None:
            raise UsageError(
                "the debug information does not give this structure's size; write it in brackets"
            )
        fields = sorted(
            (field for part in parts for field in self._field(part, structure, limit or 0)),
            key=lambda field: field.offset,
        )
        for first, second in pairwise(fields):
            if first.offset + first.size > second.offset:
                raise UsageError(f"the fields at offsets {first.offset} and {second.offset} overlap")
        return tuple(fields)

    def _field(self, part: FieldSyntax, structure: Type | None, limit: int) -> list[Field]:
        is_pointer = isinstance(part.value, PointerSyntax | ReferenceSyntax)
        if isinstance(part.position, int):
            offset, size, held = part.position, self._word if part.size is None else part.size, None
        else:
            member = _member(structure, part.position)
            offset, held = member.offset, member.type
            # A flexible array takes the rest of the buffer.
            size = max(limit - offset, 0) if held.size is None and held.kind == "array" else held.size or 0
            if is_pointer and not held.is_pointer and not view_of(held):
                name = part.position
                raise UsageError(f"{name} is not a pointer; write {name}=secret or {name}=public")
        if not size:
            raise UsageError(f"the field {part.position} has no size; write it as {offset}:SIZE")
        if offset + size > limit:
            raise UsageError(f"the field {part.position} ends at byte {offset + size} of {limit}")
        if (
            held
            and is_aggregate(held)
            and isinstance(part.value, PointerSyntax | ReferenceSyntax | StructureSyntax)
        ):
            inner = self.parameter(part.value, held)
            assert isinstance(inner, Structure)
            return [replace(field, offset=offset + field.offset) for field in _filled(inner, size)]
        if is_pointer and size != self._word:
            raise UsageError(
                f"the field {part.position} is a pointer, so its size is {self._word}, not {size}"
            )
        if isinstance(part.value, int) and size > _LARGEST_CONSTANT:
            raise UsageError(f"the field {part.position} is an integer of over {_LARGEST_CONSTANT} bytes")
        return [Field(offset, size, self.plain(part.value, held, size))]

    def _bits(self, number: float, held: Type | None, size: int) -> int:
        if held and held.kind == "float":
            return _float_bits(number, held, size // (1 + held.is_complex), is_x87(held, self._passing))
        if not isinstance(number, int):
            raise UsageError(f"{number} is not an integer" + (f", as {held.name} needs" if held else ""))
        if not -(1 << 8 * size) <= 2 * number < 2 << 8 * size:
            raise UsageError(f"{number:#x} does not fit in {size} bytes")
        if held and held.highest is not None and not 0 <= number <= held.highest:
            raise UsageError(f"{number} is no value of {held.name}")
        return number % (1 << 8 * size)


def _float_bits(number: float, held: Type, size: int, is_extended: bool) -> int:
    try:
        if size in _FLOAT_FORMATS:
            return int.from_bytes(struct.pack(_FLOAT_FORMATS[size], number), "little")
        # x87's format and binary128 have the same exponent. Only the former stores the leading one.
        fraction, exponent = math.frexp(abs(number))
        width = 64 if is_extended else 112
        significand = int(math.ldexp(fraction, width + (not is_extended))) % (1 << width)
    except OverflowError as error:
        raise UsageError(f"{number} does not fit in {held.name}") from error
    return ((number < 0) << 15 | (exponent + 16382 if number else 0)) << width | significand


def _filled(structure: Structure, size: int) -> list[Field]:
    """With fields for the bytes that it leaves to its default."""
    edges = [
        0,
        *(end for field in structure.fields for end in (field.offset, field.offset + field.size)),
        size,
    ]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return [
        *structure.fields,
        *(Field(start, end - start, Scalar(structure.secret)) for start, end in gaps if start < end),
    ]


def _holds_pointer(held: Type) -> bool:
    return held.is_pointer or any(_holds_pointer(member.type) for member in held.members)


def _member(structure: Type | None, path: str) -> Member:
    name, _, rest = path.partition(".")
    if structure is None or not structure.members:
        raise UsageError(f"the debug information does not say where {name!r} lies; write OFFSET:SIZE instead")
    members = named_members(structure)
    if name not in members:
        advice = near_matches(name, members) or f"; it has {', '.join(members)}"
        raise UsageError(f"{structure.name} has no member {name!r}{advice}")
    inner = _member(members[name].type, rest) if rest else replace(members[name], offset=0)
    return Member(path, members[name].offset + inner.offset, inner.type)
