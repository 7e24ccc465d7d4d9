"""Which arguments of a Linux module's functions user space or the network controls.

The rest of what the kernel passes is its own state, which is a source only of doubtful gadgets.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Final, NamedTuple

from specsym.binary.dwarf.prototypes import Type
from specsym.binary.elf.reader import SymbolType
from specsym.binary.image import Image
from specsym.binary.variables import Variables
from specsym.scan.domain import UNBOUNDED
from specsym.scan.flow.kernel_types import KernelPrototypes, KernelType, TypeShape

_HANDLER: Final = re.compile(
    r"ioctl|sockopt|vidioc_|(^|[_.])store(_|$)|^net_proto_family\.create$"
    r"|(file_operations|proc_ops|bin_attribute)\.(proc_)?(read|write|l?lseek)$"
)
"""Matches the name of a function that serves a system call, or that of its place in a table of operations."""
_OF_A_CALLER: Final = re.compile(
    r"(drm_|ib_uverbs_)?file|socket|kiocb|config_item|ctl_table|kernel_param|vfio_device"
    r"|(device|driver|class|bus|kobj|bin)_attribute"
)
"""A callback that is given one of these, such as a process's open file, serves a system call too."""
_FILLED_BY_OTHERS: Final = re.compile(
    r"sockaddr\w*|nlattr|nlmsghdr|ifreq|iwreq_data|snd_ctl_elem_(value|info)"
)
"""Structures of user space that their header, or the spelling of their members, does not give away."""
_USER_MEMBERS: Final = {
    ("sk_buff", "data"): 1,
    ("sk_buff", "head"): 1,
    ("vm_area_struct", "vm_pgoff"): 0,
    ("vm_fault", "pgoff"): 0,
}
"""With how many pointers lead from each to the attacker's data."""
_DEEPEST_TYPE: Final = 16
_EXPORT: Final = "__ksymtab_"
_LASTING: Final = re.compile(r"h?list_(head|node)|rb_node|mutex|(raw_)?spinlock|kref|kobject|\w*refcount\w*")
"""A structure with a member of such a type outlives a call, so it is state and no request."""
_LEVELS_OF_A_REQUEST: Final = 3

USER_BUFFERS: Final = {
    "_copy_from_iter": 0,
    "_copy_from_iter_nocache": 0,
    "simple_write_to_buffer": 0,
    "nla_strscpy": 0,
    **dict.fromkeys((f"kstrto{kind}_from_user" for kind in ("u8", "s8", "u16", "s16")), 3),
}
"""Functions with no model, and which of their arguments they fill with the attacker's data."""


class UserData(NamedTuple):
    """Bytes that an argument points to, which are the attacker's or lead there through `pointers` more."""

    offset: int = 0
    size: int = UNBOUNDED
    pointers: int = 0


class UserArgument(NamedTuple):
    position: int
    """Among the registers, from 0."""
    is_number: bool
    """Whether the attacker picks its own value."""
    data: tuple[UserData, ...]


class KernelSources:
    def __init__(self, image: Image, entries: set[int]) -> None:
        self._word, self._entries = image.arch.word, entries
        self.prototypes = KernelPrototypes(image)
        self._data: dict[KernelType, tuple[UserData, ...]] = {}
        self._requests: dict[KernelType, bool] = {}
        self._places: defaultdict[int, set[str]] = defaultdict(set)
        variables, module, word = Variables(image), image.own_modules[0], image.arch.word
        names = (entry.name for entry in module.symbols)
        self.exports = {name.removeprefix(_EXPORT) for name in names if name.startswith(_EXPORT)}
        for table in (entry for entry in module.symbols if entry.kind == SymbolType.OBJECT):
            start = module.value(table) or 0
            for at in filter(image.is_relocated, range(start, start + table.size, word)):
                if (function := int.from_bytes(image.read(at, word) or b"", "little")) in entries:
                    variable = variables.global_at(at, function) if image.is_own(function) else None
                    self._places[function].add(_member_name(variable.type, at - start) if variable else "")
                    self._places[function].add(table.name)

    def arguments(self, function: int, name: str, most: int) -> list[UserArgument]:
        """A handler's first argument is the object that it works on."""
        is_entry = function in self._entries
        is_handler = any(map(_HANDLER.search, (name, *self._places[function])))
        # As elsewhere, debug information that is damaged is absent.
        with suppress(Exception):
            if (parameters := self.prototypes.parameters(function, name)) is not None:
                pointees = (each.pointee() for each in parameters if each.shape is TypeShape.POINTER)
                is_handler |= is_entry and any(_OF_A_CALLER.fullmatch(each.name) for each in pointees)
                return [each for each in self._typed(parameters, is_handler) if each.position < most]
        return [UserArgument(index, True, (UserData(),)) for index in range(1, most) if is_handler]

    def requests(self, function: int, name: str, most: int) -> list[UserArgument]:
        """What an entry is asked to do: its numbers, and the structures that last for only the call.

        A first argument that is a pointer is the object that it works on.
        """
        with suppress(Exception):
            if (parameters := self.prototypes.parameters(function, name)) is not None:
                return [
                    UserArgument(position, not is_pointer, (UserData(),) * is_pointer)
                    for position, held in self._in_registers(parameters)
                    if position < most
                    if not (is_pointer := held.shape is TypeShape.POINTER)
                    or (position and self._is_request(held.pointee()))
                ]
        return [UserArgument(index, True, ()) for index in range(1, most)]

    def _is_request(self, held: KernelType) -> bool:
        if held not in self._requests:
            is_record = held.shape is TypeShape.RECORD and held.size > 0
            is_number = held.shape is TypeShape.NUMBER and bool(held.name)  # A `void *` is mostly a context.
            self._requests[held] = is_number or (is_record and not _is_lasting(held, _LEVELS_OF_A_REQUEST))
        return self._requests[held]

    def _in_registers(self, parameters: list[KernelType]) -> Iterator[tuple[int, KernelType]]:
        position = 0
        for held in parameters:
            if held.shape is TypeShape.RECORD:  # Such as a `sockptr_t`. A larger one is on the stack.
                position += -(-held.size // self._word) if held.size <= 2 * self._word else 0
            else:
                yield position, held
                position += 1

    def _typed(self, parameters: list[KernelType], is_handler: bool) -> Iterator[UserArgument]:
        for position, held in self._in_registers(parameters):
            is_given = is_handler and position > 0
            if held.shape is not TypeShape.POINTER:
                yield UserArgument(position, is_given, ())
            elif (pointee := held.pointee()).shape is TypeShape.NUMBER:
                is_text = is_handler and pointee.name == "char"
                yield UserArgument(position, False, (UserData(),) * (is_given or is_text))
            else:
                if pointee not in self._data:
                    self._data[pointee] = tuple(self._user_data(pointee))
                yield UserArgument(position, False, self._data[pointee])

    def _user_data(self, held: KernelType) -> Iterator[UserData]:
        if (pointers := _pointers_to_shared(held)) is not None:
            yield UserData(pointers=pointers)
            return
        for name, offset, inner in held.members() if held.shape is TypeShape.RECORD else ():
            if (pointers := _USER_MEMBERS.get((held.name, name), _pointers_to_shared(inner))) is not None:
                yield UserData(
                    offset, inner.size if inner.shape is TypeShape.RECORD else self._word, pointers
                )


def _is_lasting(held: KernelType, levels: int) -> bool:
    if held.shape is not TypeShape.RECORD:
        return False
    inner = (member for _, _, member in held.members()) if levels else ()
    return bool(_LASTING.fullmatch(held.name)) or any(_is_lasting(each, levels - 1) for each in inner)


def _pointers_to_shared(held: KernelType) -> int | None:
    """How many lead from that type to a structure of user space."""
    for pointers in range(_DEEPEST_TYPE):
        if held.shape is not TypeShape.POINTER:
            is_record = held.shape is TypeShape.RECORD
            return (
                pointers if is_record and (_FILLED_BY_OTHERS.fullmatch(held.name) or held.is_shared) else None
            )
        held = held.pointee()
    return None


def _member_name(held: Type, offset: int) -> str:
    """Such as `file_operations.read`: the innermost structure and its member."""
    if held.kind == "array" and held.element and held.element.size:
        return _member_name(held.element, offset % held.element.size)
    for member in held.members:
        if 0 <= offset - member.offset < (member.type.size or 0):
            inner = _member_name(member.type, offset - member.offset)
            return inner or f"{held.name.removeprefix('struct ')}.{member.name}"
    return ""
