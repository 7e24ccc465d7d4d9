"""The symbols of the loaded modules, and the places that a user names by symbol, line or address."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from specsym.binary.elf.modules import Module
from specsym.binary.elf.reader import ET_REL, PT_INTERP, UNDEFINED, SymbolType
from specsym.binary.elf.symbols import Named, Spans, Symbol, SymbolTable, defined_symbols, matching
from specsym.binary.loaded_modules import LoadedModules
from specsym.binary.startup import find_main
from specsym.model.errors import UsageError, near_matches

HEX_NUMBER = re.compile(r"0[xX][0-9a-fA-F]+")
_FILE_AND_LINE = re.compile(r"(.+):([0-9]{1,10})")
_START_UP = frozenset({"_init", "_fini", "_start", "_dl_relocate_static_pie"})
_LIBC_STRINGS = (b"GLIBC_TUNABLES", b"FATAL: kernel too old", b"MUSL_LOCPATH")


class NamedModules(LoadedModules):
    def _table(self, modules: Sequence[Module]) -> SymbolTable:
        static = {module: self._debug(module).symbols for module in modules}
        symbols = [named for module in modules for named in defined_symbols(module, static[module])]
        stripped = {module for module in modules if not static[module]}
        return SymbolTable(symbols, stripped)

    @cached_property
    def _symbols(self) -> SymbolTable:
        return self._table(self.own_modules)

    @cached_property
    def _other_symbols(self) -> SymbolTable:
        return self._table(self.modules[len(self.own_modules) :])

    def _loaded(self, named: Named) -> Symbol:
        """Where a use of the symbol leads: to this thread's copy, or to an ifunc's stub."""
        symbol = named.symbol
        if named.entry.kind == SymbolType.TLS:
            block = self.thread_pointer + self.linker.thread.blocks[named.module]
            return replace(symbol, address=block + symbol.address)
        if named.entry.kind == SymbolType.IFUNC and symbol.address in named.module.stubs:
            return replace(symbol, address=named.module.stubs[symbol.address], size=0)
        return symbol

    @cached_property
    def _objects(self) -> Spans:
        everything = (*self._symbols.all, *self._other_symbols.all)
        sized = (self._loaded(n) for n in everything if n.symbol.size and not n.symbol.is_function)
        return Spans((symbol, symbol.address + symbol.size) for symbol in sized)

    def object_at(self, address: int) -> Symbol | None:
        return self._objects.at(address)

    @cached_property
    def object_edges(self) -> list[int]:
        """Where the objects that have symbols start and end, in order."""
        return self._objects.edges()

    def function_at(self, address: int) -> Symbol | None:
        table = self._symbols if address < self.own_modules[-1].end else self._other_symbols
        return table.functions.at(address)

    def all_functions(self, *, with_libraries: bool = False) -> list[Symbol]:
        """The target's own bodies, static ones and ifuncs' resolvers included: one for each address."""
        everything = (*self._symbols.all, *(self._other_symbols.all if with_libraries else ()))
        starts = sorted({named.symbol.address for named in everything if named.symbol.is_function})
        return [symbol for start in starts if (symbol := self.function_at(start))]

    def functions(self, pattern: str) -> list[Symbol]:
        """By name, glob or 0xADDRESS. An ifunc's address is that of its stub."""
        pattern = pattern.strip()
        if HEX_NUMBER.fullmatch(pattern):
            addresses = self._code_addresses(pattern)
            starts = [s for a in addresses if (s := self.function_at(a)) and s.address == a]
            return starts or [Symbol(pattern.lower(), addresses[0], 0, True, False)]
        table = self._symbols
        functions = [named for named in table.all if named.symbol.is_function]
        found = matching(pattern, functions, glob=True)
        if not found:
            labels = [
                named for named in matching(pattern, table.all) if named.entry.kind == SymbolType.NOTYPE
            ]
            found = [named for named in labels if named.module.is_code(named.symbol.address)]
        if not found and pattern == "main" and self.main:
            return [self.main]
        if not found:
            raise self._not_found("function", pattern, functions)
        return sorted(map(self._loaded, found), key=_by_address)

    @cached_property
    def main(self) -> Symbol | None:
        """In a stripped program, the function that the start-up code passes to the C library."""
        named = matching("main", [each for each in self._symbols.all if each.symbol.is_function])
        if named := [each for each in named if each.entry.name == "main"]:
            return self._loaded(max(named, key=lambda each: each.symbol.is_global))
        if self.entry is None or not (self.references("__libc_start_main") or self.embeds_libc):
            return None
        address = find_main(self.arch, self.entry, self.instruction, self.read, self.own_modules[0].is_code)
        return None if address is None else Symbol("main", address, 0, True, True)

    def global_functions(self) -> list[Symbol]:
        """Less the C library's start-up code and the compiler's thunks."""
        skipped = _START_UP if self.references("__libc_start_main") else ("_init", "_fini")
        found = [
            self._loaded(named)
            for named in self._symbols.all
            if named.symbol.is_function
            and named.symbol.is_global
            and named.entry.name not in skipped
            and not named.entry.name.startswith("__x86.get_pc_thunk.")
        ]
        return sorted(found, key=_by_address)

    def data_symbol(self, name: str) -> Symbol:
        for table in (self._symbols, self._other_symbols):
            found = matching(name, [named for named in table.all if not named.symbol.is_function])
            symbols = [self._loaded(named) for named in found]
            if len({symbol.address for symbol in symbols}) > 1:
                choices = ", ".join(symbol.name for symbol in symbols)
                raise UsageError(f"{self.target.name} has several objects {name!r}; choose from {choices}")
            if symbols and not symbols[0].size:
                raise UsageError(f"{name!r} has no size in {self.target.name}; give it one with `.size`")
            if symbols:
                return symbols[0]
        raise self._not_found("data object", name, [n for n in self._symbols.all if not n.symbol.is_function])

    def addresses(self, spec: str) -> list[int]:
        """Of SYMBOL, FILE:LINE or 0xADDRESS."""
        spec = spec.strip()
        if HEX_NUMBER.fullmatch(spec):
            return self._code_addresses(spec)
        if match := _FILE_AND_LINE.fullmatch(spec):
            return self._line_addresses(match[1], int(match[2]))
        for table in (self._symbols, self._other_symbols):
            if found := matching(spec, table.all):
                return sorted({self._loaded(named).address for named in found})
        if stubs := [address for address, stub in self.linker.imports.items() if stub.name == spec]:
            return stubs
        raise self._not_found("symbol", spec, self._symbols.all)

    def _code_addresses(self, text: str) -> list[int]:
        """In an object file, each section's addresses count from zero, so there may be several."""
        shown = int(text, 16)
        candidates = (
            [shown + self.bias] if self.target.sources else self.own_modules[0].loaded_addresses(shown)
        )
        found = [
            self.runnable(a) for a in candidates if any(module.is_code(a) for module in self.own_modules)
        ]
        if not found:
            raise UsageError(
                f"{self.target.name} has no code at {text}; give an address that objdump -d shows"
            )
        return found

    def _line_addresses(self, file: str, line: int) -> list[int]:
        found = sorted(
            self.runnable(at)
            for module in self.own_modules
            for at in self._debug(module).addresses(file, line)
        )
        if found:
            return found
        files = {name for module in self.own_modules for name in self._debug(module).file_names()}
        if not files:
            raise UsageError(f"{self.target.name} has no source lines, so {file}:{line} is unknown; use -g")
        hint = "" if file.rpartition("/")[2] in files else near_matches(file, files)
        raise UsageError(f"{self.target.name} has no code for {file}:{line}{hint}")

    def _not_found(self, what: str, name: str, candidates: Sequence[Named]) -> UsageError:
        message = f"{self.target.name} has no {what} {name!r}"
        if other := matching(name, self._symbols.all):
            return UsageError(f"{message}: it is {'a function' if other[0].symbol.is_function else 'data'}")
        if name in self._undefined:
            return UsageError(f"{message}: it imports it from another file")
        spellings = {s for named in candidates for s in (named.symbol.name, *named.source_spellings())}
        hint = near_matches(name, sorted(spellings))
        if not hint and not self._debug(self.own_modules[0]).symbols:
            hint = "; it is stripped, so only exported symbols have names"
        return UsageError(message + hint)

    @cached_property
    def _undefined(self) -> set[str]:
        return {
            s.name for module in self.own_modules for s in module.symbols if s.section == UNDEFINED and s.name
        }

    @cached_property
    def _defined(self) -> set[str]:
        return {named.entry.name for named in self._symbols.all}

    def references(self, name: str) -> bool:
        """Whether the target imports or defines it."""
        return name in self._undefined or name in self._defined

    @cached_property
    def embeds_libc(self) -> bool:
        """A static program with glibc or musl, or libc itself."""
        main = self.own_modules[0]
        if "__libc_start_main" in self._defined:
            return True
        if main.elf.type == ET_REL or main.elf.program_header(PT_INTERP) or self._debug(main).symbols:
            return False
        return not self._undefined and any(text in main.elf.data for text in _LIBC_STRINGS)

    def runnable(self, address: int) -> int:
        """The address of the instruction at that byte: with the mode bit, if its function has it."""
        function = self.function_at(address | self.arch.mode_bit) if self.arch.mode_bit else None
        return address | function.address & self.arch.mode_bit if function else address


def _by_address(symbol: Symbol) -> tuple[int, str]:
    return symbol.address, symbol.name
