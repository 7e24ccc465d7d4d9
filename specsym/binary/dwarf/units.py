"""A file's compilation units. Each is parsed only when an address in it is asked for."""

import struct
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from io import BytesIO
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from specsym.binary.dwarf.entries import (
    SCOPES,
    DebugEntry,
    children,
    is_c,
    linkage_name,
    name_of,
    number,
    origins,
    ranges,
    text,
)
from specsym.binary.dwarf.lines import LineTable
from specsym.binary.dwarf.sections import debug_section, shared_debug_file
from specsym.binary.elf.modules import LinkedModule, Module, ObjectModule
from specsym.binary.elf.reader import Elf

_READ = (
    "info",
    "abbrev",
    "str",
    "ranges",
    "loc",
    "addr",
    "str_offsets",
    "line_str",
    "loclists",
    "rnglists",
    "types",
)
_UNREAD = ("aranges", "frame", "line", "pubtypes", "pubnames", "sup")
_CONTAINERS = ("DW_TAG_namespace", "DW_TAG_module")
_CLASSES = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type", "DW_TAG_enumeration_type")
_DEEPEST_SCOPE = 200

type _Span = tuple[int, int, DebugEntry]


class CompilationUnit:
    def __init__(
        self, top: DebugEntry, section: Callable[[str], bytes], is_code: Callable[[int], bool]
    ) -> None:
        self.top, self._section, self._is_code = top, section, is_code
        self._scopes: dict[int, list[_Span]] = {}

    @cached_property
    def lines(self) -> LineTable | None:
        offset = number(self.top, "DW_AT_stmt_list")
        if offset is None:
            return None
        return LineTable(self._section, offset, text(self.top, "DW_AT_comp_dir"), self._is_code)

    def scopes_at(self, address: int) -> list[DebugEntry]:
        """The function, then each block and inlined call around the address, outermost first."""
        found, scope = [], self.top
        for _ in range(_DEEPEST_SCOPE):
            scope = next((entry for low, high, entry in self._inner(scope) if low <= address < high), None)
            if scope is None:
                break
            found.append(scope)
        return found

    @cached_property
    def folded(self) -> dict[str, DebugEntry]:
        """By symbol, the definitions with no address: gcc leaves one so if another is just like it."""
        return {
            linkage_name(entry) or name_of(entry): entry
            for entry in self._functions(self.top)
            if not number(entry, "DW_AT_declaration") and not ranges(entry)
        }

    def _inner(self, scope: DebugEntry) -> list[_Span]:
        if scope.offset not in self._scopes:
            entries = self._functions(scope) if scope is self.top else self._blocks(scope)
            spans = [(low, high, entry) for entry in entries for low, high in ranges(entry)]
            self._scopes[scope.offset] = [span for span in spans if self._is_code(span[0])]
        return self._scopes[scope.offset]

    def _functions(self, parent: DebugEntry) -> Iterator[DebugEntry]:
        # Outside C, bodies also lie within types, and lambdas' types within functions.
        others = () if is_c(self.top) else (*_CLASSES, "DW_TAG_subprogram", "DW_TAG_lexical_block")
        nesting = (*_CONTAINERS, *others)
        for entry in children(parent):
            if entry.tag == "DW_TAG_subprogram":
                yield entry
            if entry.tag in nesting:
                yield from self._functions(entry)

    def _blocks(self, parent: DebugEntry) -> Iterator[DebugEntry]:
        for entry in children(parent):
            if entry.tag in SCOPES:
                has_code = "DW_AT_low_pc" in entry.attributes or "DW_AT_ranges" in entry.attributes
                yield from [entry] if has_code else self._blocks(entry)


class Units:
    """Addresses here are the debug information's own: add `bias` for loaded ones."""

    def __init__(self, elf: Elf, module: Module) -> None:
        self.bias = module.bias if isinstance(module, LinkedModule) else 0
        self._elf, self._module = elf, module
        self._section = cache(lambda name: debug_section(elf, name, module))
        self._dwarf = dwarf_info(elf, self._section)
        if shared := shared_debug_file(elf):
            self._dwarf.supplementary_dwarfinfo = dwarf_info(
                shared, lambda name: debug_section(shared, name, module)
            )
        self._unit = cache(self._read_unit)

    def _is_code(self, address: int) -> bool:
        return self._module.is_code(address + self.bias)

    def _read_unit(self, offset: int) -> CompilationUnit:
        return CompilationUnit(self._dwarf.get_CU_at(offset).get_top_DIE(), self._section, self._is_code)

    def __iter__(self) -> Iterator[CompilationUnit]:
        return (self._unit(unit.cu_offset) for unit in self._dwarf.iter_CUs())

    def at(self, address: int) -> CompilationUnit | None:
        offset = self._find(self._indexed, address)
        if offset is None:
            offset = self._find(self._unindexed, address)
        return None if offset is None else self._unit(offset)

    def function(self, address: int) -> DebugEntry | None:
        """The one that starts there."""
        unit = self.at(address)
        if scopes := unit.scopes_at(address) if unit else []:
            return scopes[0] if ranges(scopes[0])[0][0] == address else None
        # A unit's ranges may leave a folded function out, but not those around it.
        before = max((span for span in self._indexed if span[0] <= address), default=None)
        after = min((span for span in self._indexed if span[0] > address), default=None)
        units = [unit] if unit else [self._unit(span[2]) for span in (before, after) if span]
        names = self._names.get(address, ())
        found = [each.folded[name] for each in units for name in names if name in each.folded]
        # Static functions of other units may have the same name.
        return next((entry for entry in found if unit or _is_external(entry)), None)

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        bases = self._module.bases if isinstance(self._module, ObjectModule) else {}
        names: dict[int, list[str]] = {}
        for symbol in self._elf.symbols:
            names.setdefault(bases.get(symbol.section, 0) + symbol.value, []).append(symbol.name)
        return names

    def _find(self, spans: list[tuple[int, int, int]], address: int) -> int | None:
        return next((unit for low, high, unit in spans if low <= address < high and self._is_code(low)), None)

    @cached_property
    def _indexed(self) -> list[tuple[int, int, int]]:
        """From .debug_aranges, which gcc writes and clang does not."""
        data, offset, spans = self._section("aranges"), 0, []
        while offset + 16 <= len(data):
            length, _, unit, size = struct.unpack_from("<IHIB", data, offset)
            if size not in (4, 8) or length == 0xFFFFFFFF:
                break
            pairs = data[offset + 16 : offset + 4 + length]
            rows = struct.iter_unpack("<QQ" if size == 8 else "<II", pairs[: len(pairs) & -2 * size])
            spans += [(start, start + extent, unit) for start, extent in rows]
            offset += 4 + length
        return spans

    @cached_property
    def _unindexed(self) -> list[tuple[int, int, int]]:
        indexed = {unit for _, _, unit in self._indexed}
        others = (unit for unit in self._dwarf.iter_CUs() if unit.cu_offset not in indexed)
        return [(low, high, unit.cu_offset) for unit in others for low, high in ranges(unit.get_top_DIE())]


def _is_external(function: DebugEntry) -> bool:
    return any(number(origin, "DW_AT_external") for origin in origins(function))


def dwarf_info(elf: Elf, section: Callable[[str], bytes]) -> Any:
    descriptors = {f"debug_{name}_sec": None for name in (*_READ, *_UNREAD)}
    for name in _READ:
        if data := section(name):
            descriptors[f"debug_{name}_sec"] = DebugSectionDescriptor(BytesIO(data), name, 0, len(data), 0)
    config = DwarfConfig(little_endian=True, machine_arch="", default_address_size=elf.word)
    return DWARFInfo(config, eh_frame_sec=None, gnu_debugaltlink_sec=None, **descriptors)
