"""Walks DWARF entries without trusting their links."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

type DebugEntry = Any
"""pyelftools' DIE."""

SCOPES = ("DW_TAG_inlined_subroutine", "DW_TAG_lexical_block", "DW_TAG_try_block", "DW_TAG_catch_block")
"""Those within a function."""
_LONGEST_CHAIN = 8
_C_LANGUAGES = (0x01, 0x02, 0x0C, 0x1D, 0x2C, 0x3E)
_RUST = 0x1C


class Damage:
    """A context manager that ends its block at a damaged entry, and records that one was met.

    On such an entry pyelftools raises anything from KeyError to AssertionError.
    """

    was_met = False

    def __enter__(self) -> "Damage":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self.was_met |= isinstance(error, Exception)
        return isinstance(error, Exception)


def children(entry: DebugEntry) -> Iterator[DebugEntry]:
    """pyelftools' own iterator follows a sibling link backwards, for ever."""
    if not entry.has_children:
        return
    unit = entry.cu
    offset, depth = entry.offset + entry.size, 0
    while offset < unit.cu_offset + unit.size:
        child = unit.get_DIE_from_refaddr(offset)
        offset += child.size
        if child.is_null():
            if not depth:
                return
            depth -= 1
            continue
        if not depth:
            yield child
        sibling = child.attributes.get("DW_AT_sibling")
        if sibling and sibling.form != "DW_FORM_ref_addr" and unit.cu_offset + sibling.raw_value >= offset:
            offset = unit.cu_offset + sibling.raw_value
        elif child.has_children:
            depth += 1


def origins(entry: DebugEntry) -> list[DebugEntry]:
    """The entry, then the abstract instance and the declaration that it completes."""
    chain = [entry]
    while len(chain) < _LONGEST_CHAIN:
        link = next(
            (a for a in ("DW_AT_abstract_origin", "DW_AT_specification") if a in entry.attributes), None
        )
        if link is None:
            break
        entry = entry.get_DIE_from_attribute(link)
        chain.append(entry)
    return chain


def number(entry: DebugEntry, attribute: str) -> int | None:
    found = entry.attributes.get(attribute)
    return found.value if found and isinstance(found.value, int) else None


def text(entry: DebugEntry, attribute: str) -> str:
    found = entry.attributes.get(attribute)
    return found.value.decode(errors="replace") if found and isinstance(found.value, bytes) else ""


def name_of(entry: DebugEntry) -> str:
    return next(filter(None, (text(origin, "DW_AT_name") for origin in origins(entry))), "")


def linkage_name(entry: DebugEntry) -> str:
    attributes = ("DW_AT_linkage_name", "DW_AT_MIPS_linkage_name")
    return next(filter(None, (text(origin, name) for origin in origins(entry) for name in attributes)), "")


def is_c(entry: DebugEntry) -> bool:
    return number(entry.cu.get_top_DIE(), "DW_AT_language") in _C_LANGUAGES


def is_rust(entry: DebugEntry) -> bool:
    return number(entry.cu.get_top_DIE(), "DW_AT_language") == _RUST


def producer(entry: DebugEntry) -> str:
    """The compiler, and for gcc its flags."""
    return text(entry.cu.get_top_DIE(), "DW_AT_producer")


def is_from_gcc(entry: DebugEntry) -> bool:
    return producer(entry).startswith("GNU ")


def type_of(entry: DebugEntry) -> DebugEntry | None:
    typed = next((origin for origin in origins(entry) if "DW_AT_type" in origin.attributes), None)
    found = typed.get_DIE_from_attribute("DW_AT_type") if typed else None
    if found is not None and "DW_AT_signature" in found.attributes:
        # An object file has each type unit in a section of its own, which is not read.
        with suppress(KeyError):
            return found.get_DIE_from_attribute("DW_AT_signature")
    return found


def ranges(entry: DebugEntry) -> list[tuple[int, int]]:
    """The code that it covers. A function's entry point comes first."""
    low, high = number(entry, "DW_AT_low_pc"), number(entry, "DW_AT_high_pc")
    if low is not None and high is not None:
        is_address = entry.attributes["DW_AT_high_pc"].form.startswith("DW_FORM_addr")
        return [(low, high if is_address else low + high)]
    if (offset := number(entry, "DW_AT_ranges")) is None:
        return []
    listed = entry.dwarfinfo.range_lists().get_range_list_at_offset(offset, entry.cu)
    return [(begin, end) for begin, end, _ in _rebased(entry, listed)]


def locations(entry: DebugEntry, attribute: str) -> Iterator[tuple[int | None, list[Any]]]:
    """Each expression, parsed, with the address from which it holds; None for one that holds throughout."""
    from elftools.dwarf.dwarf_expr import DWARFExprParser

    found = entry.attributes.get(attribute)
    if found is None:
        return
    parse = DWARFExprParser(entry.cu.structs).parse_expr
    if not isinstance(found.value, int):
        yield None, parse(found.value)
        return
    for begin, _, expression in listed_locations(entry, attribute):
        yield begin, parse(expression)


def listed_locations(entry: DebugEntry, attribute: str) -> Iterator[tuple[int, int, list[int]]]:
    """(start, end, the expression's bytes), for an attribute that refers to a list."""
    lists, offset = entry.dwarfinfo.location_lists(), entry.attributes[attribute].value
    for begin, end, item in _rebased(entry, lists.get_location_list_at_offset(offset, entry)):
        yield begin, end, item.loc_expr


def _rebased(entry: DebugEntry, items: list[Any]) -> Iterator[tuple[int, int, Any]]:
    base = number(entry.cu.get_top_DIE(), "DW_AT_low_pc") or 0
    for item in items:
        if hasattr(item, "base_address"):
            base = item.base_address
        else:
            shift = 0 if item.is_absolute else base
            yield item.begin_offset + shift, item.end_offset + shift, item
