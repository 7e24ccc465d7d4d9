"""The prototypes of the functions that a compilation unit calls but does not define."""

from collections.abc import Iterator
from contextlib import suppress
from weakref import WeakKeyDictionary

from specsym.binary.debug.entries import Entry, children, is_c, text
from specsym.binary.debug.prototypes import Prototype, read_prototype
from specsym.binary.image import Image

_NESTING = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_class_type")
_declared: WeakKeyDictionary[Image, dict[tuple[int, int], dict[str, Entry]]] = WeakKeyDictionary()


def declaration(image: Image, caller: int, symbol: str) -> Prototype | None:
    """As the code at `caller` saw it. Compilers describe these only when they optimise."""
    debug = image.debug_info(caller)
    if debug is None or debug.units is None:
        return None
    # On damaged entries pyelftools raises anything from KeyError to AssertionError.
    with suppress(Exception):
        unit = debug.units.at(caller - debug.units.bias)
        for function in unit.scopes_at(caller - debug.units.bias)[:1] if unit else ():
            known, key = _declared.setdefault(image, {}), (id(debug), function.cu.cu_offset)
            if key not in known:
                known[key] = dict(_declarations(function.cu.get_top_DIE()))
            if (entry := known[key].get(symbol)) is None:
                return None
            # C++ has no mark for a prototype, so `void f()` looks like an entry with its details left out.
            has_details = not is_c(function) and read_prototype(function) is not None
            return read_prototype(entry) or (Prototype(symbol, (), None, False) if has_details else None)
    return None


def _declarations(parent: Entry) -> Iterator[tuple[str, Entry]]:
    for entry in children(parent):
        if entry.tag in _NESTING:
            yield from _declarations(entry)
        elif entry.tag == "DW_TAG_subprogram" and not text(entry, "DW_AT_name").startswith("__builtin_"):
            linked = text(entry, "DW_AT_linkage_name")
            if linked or parent.tag not in _NESTING:
                yield linked or text(entry, "DW_AT_name"), entry
