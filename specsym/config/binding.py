"""Turns declarations into a call's arguments, with names and sizes from DWARF where there is any."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from specsym.binary.debug.prototypes import Member, Parameter, Prototype, Type
from specsym.binary.image import Image, Symbol
from specsym.config.syntax import Declaration, Part, Pointer, Reference, Unknown, Value
from specsym.core.arguments import Argument, Buffer, Constant, Field, Scalar, SetupCall
from specsym.core.errors import UsageError, near_matches

_LARGEST_CONSTANT = 4096


def word_parameters(prototype: Prototype | None, word: int) -> tuple[Parameter, ...]:
    """The parameters, if each is known to take one argument word. Otherwise none."""
    if prototype is None or (prototype.result and prototype.result.kind in ("struct", "union")):
        return ()
    # The 64-bit conventions pass floating point in registers of its own.
    parameters = tuple(p for p in prototype.parameters if not (p.type.kind == "float" and word == 8))
    fits = all(
        p.type.is_pointer or (p.type.kind == "integer" and (p.type.size or 0) <= word) for p in parameters
    )
    return parameters if fits else ()


def bind_calls(
    image: Image,
    function: Symbol,
    declarations: Sequence[Declaration],
    calls: Sequence[tuple[str, Sequence[Declaration]]],
) -> tuple[tuple[Argument, ...], tuple[SetupCall, ...]]:
    """The checked function's arguments, and the set-up calls."""
    binder, setup = Binder(image.arch.word), []
    for name, given in calls:
        prototype = image.prototype(image.functions(name)[0].address)
        setup.append(SetupCall(name, binder.bind(name, given, prototype, named=False)))
    # Reading DWARF for every function of a large library would delay the start.
    prototype = image.prototype(function.address) if declarations else None
    arguments = binder.bind(function.name, declarations, prototype, named=True)
    if prototype is not None and not prototype.is_variadic:
        word = image.arch.word
        words = sum(-(-(parameter.type.size or word) // word) for parameter in prototype.parameters)
        # A large result is returned through a hidden first argument.
        words += prototype.result is not None and prototype.result.kind in ("struct", "union")
        if len(arguments) > words:
            takes = f"{function.name} takes {len(prototype.parameters)}"
            raise UsageError(f"--args declares {len(arguments)} arguments, but {takes}")
    return arguments, tuple(setup)


class Binder:
    """Binds the set-up calls and then the checked call, which share labels."""

    def __init__(self, word: int) -> None:
        self._word = word
        self._labelled: dict[str, Buffer] = {}

    def bind(
        self, function: str, declarations: Sequence[Declaration], prototype: Prototype | None, *, named: bool
    ) -> tuple[Argument, ...]:
        """`named` gives arguments their parameters' names. Only one call may, as a name is an identity."""
        parameters = word_parameters(prototype, self._word)
        slots = _slots(function, declarations, parameters)
        given = max(slots, default=-1) + 1
        if prototype and parameters and not prototype.is_variadic and given > len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise UsageError(f"{function} takes {len(parameters)} arguments ({names}), not {given}")

        bound: dict[int, Argument] = {}
        for slot, declaration in zip(slots, declarations, strict=True):
            parameter_type = parameters[slot].type if slot < len(parameters) else None
            try:
                bound[slot] = self._argument(declaration.value, parameter_type, self._word)
            except UsageError as error:
                raise UsageError(f"argument {slot + 1} of {function}: {error}") from error

        count = max(len(parameters) if named else 0, given)
        arguments = [bound.get(slot, Scalar(secret=False)) for slot in range(count)]
        if named:
            taken = set(self._labelled)
            for slot, parameter in enumerate(parameters):
                if not arguments[slot].name and parameter.name not in taken:
                    arguments[slot] = replace(arguments[slot], name=parameter.name)
                    taken.add(parameter.name)
        return tuple(arguments)

    def _argument(self, value: Value, value_type: Type | None, size: int) -> Argument:
        match value:
            case int():
                bits = 8 * size
                if value.bit_length() > bits or value < -(1 << bits - 1):
                    raise UsageError(f"{value:#x} does not fit in {size} bytes")
                return Constant(value % (1 << bits))
            case Unknown():
                return Scalar(value.secret)
            case Reference():
                if value.label not in self._labelled:
                    advice = near_matches(value.label, self._labelled)
                    raise UsageError(f"no earlier buffer has the label @{value.label}{advice}")
                return self._labelled[value.label]
            case Pointer():
                return self._buffer(value, value_type.element if value_type else None)

    def _buffer(self, pointer: Pointer, element: Type | None) -> Buffer:
        size = element.size if pointer.size is None and element else pointer.size
        if size is None:
            raise UsageError(
                "the debug information does not give this buffer's size; write it in the brackets"
            )
        fields = sorted((self._field(part, element, size) for part in pointer.fields), key=lambda f: f.offset)
        for first, second in pairwise(fields):
            if first.offset + first.size > second.offset:
                raise UsageError(f"the fields at offsets {first.offset} and {second.offset} overlap")
        buffer = Buffer(size, pointer.secret, pointer.label, tuple(fields))
        if pointer.label in self._labelled:
            raise UsageError(
                f"two buffers have the label @{pointer.label}; to pass one again, write the label alone"
            )
        if pointer.label:
            self._labelled[pointer.label] = buffer
        return buffer

    def _field(self, part: Part, structure: Type | None, limit: int) -> Field:
        is_pointer = isinstance(part.value, Pointer | Reference)
        if isinstance(part.position, int):
            offset, size, field_type = part.position, self._word if part.size is None else part.size, None
        else:
            member = _member(structure, part.position)
            offset, size, field_type = member.offset, member.type.size or 0, member.type
            if is_pointer and not field_type.is_pointer:
                raise UsageError(
                    f"{member.name} is not a pointer; write {member.name}=secret or {member.name}=public"
                )
        if not size:
            raise UsageError(f"the field {part.position} has no size; write it as {offset}:SIZE")
        if is_pointer and size != self._word:
            raise UsageError(
                f"the field {part.position} is a pointer, so its size is {self._word}, not {size}"
            )
        if offset + size > limit:
            raise UsageError(f"the field {part.position} ends at byte {offset + size} of {limit}")
        if isinstance(part.value, int) and size > _LARGEST_CONSTANT:
            raise UsageError(f"the field {part.position} is an integer of over {_LARGEST_CONSTANT} bytes")
        return Field(offset, size, self._argument(part.value, field_type, size))


def _slots(function: str, declarations: Sequence[Declaration], parameters: Sequence[Parameter]) -> list[int]:
    names = [parameter.name for parameter in parameters]
    slots: list[int] = []
    for position, declaration in enumerate(declarations):
        name = declaration.parameter
        if not name:
            slot = slots[-1] + 1 if position else 0
        elif name in names:
            slot = names.index(name)
        elif names:
            advice = near_matches(name, names) or f"; it has {', '.join(names)}"
            raise UsageError(f"{function} has no parameter {name!r}{advice}")
        else:
            raise UsageError(
                f"the debug information does not say where {function} takes {name!r}; "
                "build with -g, or give the arguments in order, without names"
            )
        if slot in slots:
            raise UsageError(f"argument {slot + 1} of {function} is declared twice")
        slots.append(slot)
    return slots


def _member(structure: Type | None, name: str) -> Member:
    if structure is None or not structure.members:
        raise UsageError(f"the debug information does not say where {name!r} lies; write OFFSET:SIZE instead")
    members = {member.name: member for member in structure.members}
    if name not in members:
        raise UsageError(f"{structure.name} has no member {name!r}{near_matches(name, members)}")
    return members[name]
