"""Which summary, if any, stands in for the function at an address."""

import re
from collections.abc import Mapping
from types import MappingProxyType

from specsym.binary.image import Image
from specsym.binary.modules import STUB_SIZE
from specsym.core.errors import UsageError, near_matches
from specsym.summaries import ctype, harness, heap, inputs, kernel, output, runtime, strings
from specsym.summaries.call import Summary

HARNESS_CALLS = frozenset(harness.SUMMARIES)

_LIBC = {
    name: summary
    for module in (strings, heap, ctype, inputs, output, runtime)
    for name, summary in module.SUMMARIES.items()
}
BUILT_IN: Mapping[str, Summary] = MappingProxyType(_LIBC | kernel.SUMMARIES | harness.SUMMARIES)

_KEEP_BODY = frozenset({"err", "errx", "error", "warn", "warnx", "__errno_location"})
"""Even where libc is linked in. Programs have functions of their own by the first names, and libc's
other functions must agree with the last."""
_GLIBC_ALIAS = re.compile(
    r"(?:__libc_|__GI_|_IO_|__new_|__)(\w+?)(?:_(?:sse|ssse|avx|evex|erms|ia32|generic|asimd|sve|mops)\w*)?"
)


class Library:
    """`extra` are the user's summaries, by symbol. They replace bodies as well as built-in summaries."""

    def __init__(self, image: Image, extra: Mapping[str, Summary] = MappingProxyType({})) -> None:
        self._image = image
        for name, summary in extra.items():
            if not image.references(name):
                hint = near_matches(name, _function_names(image))
                raise UsageError(f"{image.target.name} has no function {name!r} to summarise{hint}")
            if not callable(summary):
                raise UsageError(f"the summary of {name!r} is not a function")
        self._chosen = {name: BUILT_IN[name] for name in sorted(HARNESS_CALLS) if image.references(name)}
        self._chosen |= extra
        self._found: dict[int, tuple[str, Summary] | None] = {
            address: (name, summary)
            for name, summary in self._chosen.items()
            for address in image.addresses(name)
        }

    def at(self, address: int) -> tuple[str, Summary] | None:
        if address not in self._found:
            self._found[address] = self._find(address)
        return self._found[address]

    def _find(self, address: int) -> tuple[str, Summary] | None:
        image = self._image
        if imported := image.import_at(address):
            summary = self._chosen.get(imported.name) or BUILT_IN.get(imported.name)
            return (imported.name, summary) if summary else self._alias(imported.name)
        symbol = image.function_at(address) if image.embeds_libc else None
        if symbol is None or symbol.address != address:
            return None
        name = symbol.name.partition("@")[0]
        # A static function is the program's own, unless its name is reserved.
        if name in _KEEP_BODY or not (symbol.is_global or name.startswith("_")):
            return None
        return (name, _LIBC[name]) if name in _LIBC else self._alias(name)

    def _alias(self, name: str) -> tuple[str, Summary] | None:
        match = _GLIBC_ALIAS.fullmatch(name)
        for public in (match[1], f"__{match[1]}") if match else ():
            if public in _LIBC and public not in _KEEP_BODY:
                return public, self._chosen.get(public, _LIBC[public])
        return None


def _function_names(image: Image) -> list[str]:
    tables = [part for part in image.segments if part.executable and image.is_opaque(part.start)]
    stubs = (image.import_at(at) for table in tables for at in range(table.start, table.end, STUB_SIZE))
    return [function.name for function in (*image.all_functions(), *stubs) if function]
