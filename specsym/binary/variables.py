"""Where a program's variables lie, and their types."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Final, NamedTuple

from specsym.binary.cfg.moved_code import MovedCode
from specsym.binary.dwarf.entries import (
    SCOPES,
    Damage,
    DebugEntry,
    children,
    locations,
    name_of,
    origins,
    text,
)
from specsym.binary.dwarf.prototypes import Type, read_type
from specsym.binary.image import Image

if TYPE_CHECKING:
    from specsym.binary.dwarf.units import CompilationUnit, Units

_VARIABLES: Final = ("DW_TAG_variable", "DW_TAG_formal_parameter")
_NAMESPACES: Final = ("DW_TAG_namespace", "DW_TAG_module")


class Variable(NamedTuple):
    name: str
    start: int
    type: Type


class Local(NamedTuple):
    name: str
    register: int | None
    """The DWARF number of the register that `offset` counts from. None for the caller's stack pointer."""
    offset: int
    type: Type


class Variables:
    def __init__(self, image: Image) -> None:
        self._image, self._moved = image, image.derived(MovedCode)
        self._locals: dict[int, list[Local]] = {}
        self._pointees: dict[int, list[Type]] = {}
        self._globals: dict[tuple[int, int], Variable | None] = {}
        self._of_units: dict[CompilationUnit, dict[int | str, DebugEntry]] = {}

    def locals_at(self, instruction: int) -> list[Local]:
        """Those in scope there that have one place in the frame."""
        if instruction not in self._locals:
            found = self._locals[instruction] = []
            with self._damage(instruction) as damage:
                scopes = self._scopes(instruction)
                for entry in _variables_in(scopes):
                    place = _frame_place(entry, scopes[0])
                    if place and (held := read_type(entry, damage)):
                        found.append(Local(name_of(entry), *place, held))
        return self._locals[instruction]

    def pointees_at(self, instruction: int) -> list[Type]:
        """The structures that the variables in scope there point to."""
        if instruction not in self._pointees:
            found = self._pointees[instruction] = []
            with self._damage(instruction) as damage:
                for entry in _variables_in(self._scopes(instruction)):
                    held = read_type(entry, damage)
                    if held and held.is_pointer and held.element and held.element.kind == "struct":
                        found.append(held.element)
        return self._pointees[instruction]

    def types_in(self, instruction: int) -> list[Type]:
        """Of all the variables of the function around it, and of the calls inlined there."""
        found: list[Type] = []
        with self._damage(instruction) as damage:
            scopes = self._scopes(instruction)[:1]
            for scope in scopes:
                scopes += [entry for entry in children(scope) if entry.tag in SCOPES]
            found += filter(None, (read_type(entry, damage) for entry in _variables_in(scopes)))
        return found

    def global_at(self, address: int, instruction: int) -> Variable | None:
        """The variable around the address, if the source file of that instruction declares it."""
        symbol = self._image.object_at(address)
        if symbol is None:
            return None
        key = (symbol.address, instruction)
        if key not in self._globals:
            self._globals[key] = None
            with self._damage(instruction) as damage:
                units, unit = self._unit(instruction)
                if units and unit and (scopes := self._scopes(instruction)):
                    if unit not in self._of_units:
                        self._of_units[unit] = _by_place(
                            _top_variables(scopes[0].cu.get_top_DIE()), units.bias
                        )
                    known = self._of_units[unit]
                    statics = _by_place(_variables_in(scopes), units.bias)
                    entry = statics.get(symbol.address) or known.get(symbol.address) or known.get(symbol.name)
                    if entry and (held := read_type(entry, damage)):
                        self._globals[key] = Variable(name_of(entry), symbol.address, held)
        return self._globals[key]

    def _damage(self, instruction: int) -> Damage:
        debug = self._image.debug_info(instruction)
        return debug.damage if debug else Damage()

    def _unit(self, instruction: int) -> "tuple[Units | None, CompilationUnit | None]":
        debug = self._image.debug_info(instruction)
        units = debug.units if debug else None
        return units, units.at(self._moved.original(instruction) - units.bias) if units else None

    def _scopes(self, instruction: int) -> list[DebugEntry]:
        units, unit = self._unit(instruction)
        return unit.scopes_at(self._moved.original(instruction) - units.bias) if units and unit else []


def _variables_in(scopes: list[DebugEntry]) -> Iterator[DebugEntry]:
    """With the static variables, which an inlined function has only in its abstract instance."""
    for scope in scopes:
        for origin in origins(scope):
            yield from (entry for entry in children(origin) if entry.tag in _VARIABLES)


def _top_variables(parent: DebugEntry) -> Iterator[DebugEntry]:
    for entry in children(parent):
        if entry.tag in _VARIABLES:
            yield entry
        elif entry.tag in _NAMESPACES:
            yield from _top_variables(entry)


def _by_place(entries: Iterator[DebugEntry], bias: int) -> dict[int | str, DebugEntry]:
    """By address; or by symbol, for one that is thread-local or defined elsewhere."""
    found: dict[int | str, DebugEntry] = {}
    for entry in entries:
        match _expression(entry, "DW_AT_location"):
            case [("DW_OP_addr", [address])]:
                found[address + bias] = entry
            case [("DW_OP_addrx", [index])]:
                found[entry.dwarfinfo.get_addr(entry.cu, index) + bias] = entry
            case _:
                found[text(entry, "DW_AT_linkage_name") or name_of(entry)] = entry
    return found


def _frame_place(variable: DebugEntry, function: DebugEntry) -> tuple[int | None, int] | None:
    match _expression(variable, "DW_AT_location"), _expression(function, "DW_AT_frame_base"):
        case [("DW_OP_fbreg", [offset])], [("DW_OP_call_frame_cfa", _)]:
            return None, offset
        case [("DW_OP_fbreg", [offset])], [(base, [])] if base.startswith("DW_OP_reg"):
            return int(base.removeprefix("DW_OP_reg")), offset
        case [(base, [offset])], _ if base.startswith("DW_OP_breg"):
            return int(base.removeprefix("DW_OP_breg")), offset
    return None


def _expression(entry: DebugEntry, attribute: str) -> list[tuple[str, list[int]]]:
    """Empty for a list of locations, which is for values that move between registers."""
    found = entry.attributes.get(attribute)
    if found is None or not isinstance(found.value, list):
        return []
    return [(each.op_name, each.args) for each in next(locations(entry, attribute))[1]]
