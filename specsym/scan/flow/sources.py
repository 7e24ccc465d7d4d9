"""Where the attacker's data enters other than by a library call: entry points, variables, and by name."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Final

from specsym.binary.elf.reader import ET_DYN, ET_REL, PT_INTERP
from specsym.binary.image import Image, Symbol
from specsym.binary.library_models.run_time import INPUT_VARIABLES
from specsym.binary.pointers.entry_points import indirect_entries
from specsym.machine.values.abstract import AbstractValue
from specsym.model.errors import UsageError
from specsym.scan.flow.areas import Area, MemoryObject
from specsym.scan.flow.dispatch import Dispatcher
from specsym.scan.flow.graph import Node, Trust
from specsym.scan.flow.kernel import USER_BUFFERS, KernelSources, UserArgument, UserData
from specsym.scan.flow.passing import FURTHER, ON_STACK
from specsym.scan.flow.record import ScanRecord
from specsym.scan.flow.variables import exported_variables, imported_variables
from specsym.summaries.embedded import library_name

_MOST_NAMED: Final = 8


def function_symbol(image: Image, address: int) -> Symbol:
    """One with no name goes by its address, as `--function` takes it."""
    symbol = image.function_at(address)
    if symbol and symbol.address == address:
        return symbol
    return Symbol(f"{image.shown_address(address):#x}", address, 0, True, False)


@dataclass(frozen=True)
class NamedCall:
    fills: tuple[int, ...] = ()
    """The arguments, from 0, that point to input after the call."""
    returns_input: bool = False


@dataclass
class NamedSources:
    """The user's `--source` options, as they apply to one image."""

    variables: list[Symbol] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)
    calls: dict[str | int, NamedCall] = field(default_factory=dict)
    """By an import's name, or a function's address."""

    def add(self, image: Image, spec: str) -> None:
        """Raises UsageError unless the image has it."""
        name, colon, part = (text.strip() for text in spec.rpartition(":"))
        if not colon or name.endswith(":"):  # The last is a C++ scope.
            name, part = spec.strip(), ""
        part = part.casefold()
        if part not in ("", "result", *map(str, range(1, _MOST_NAMED + 1))):
            raise UsageError(f"--source {spec!r} must end in :result, or in :1 to :{_MOST_NAMED}")
        if not part:
            with suppress(UsageError):
                self.variables.append(image.data_symbol(name))
                return
        callees: Sequence[str | int]
        try:
            callees = functions = [symbol.address for symbol in image.functions(name)]
        except UsageError:
            if not image.references(name):
                raise
            callees, functions = [name], []
        if functions and not part:
            self.entries += functions
            return
        for callee in callees:
            old = self.calls.get(callee, NamedCall())
            filled = replace(old, fills=(*old.fills, int(part) - 1)) if part.isdigit() else None
            self.calls[callee] = filled or replace(old, returns_input=True)


class Sources:
    def __init__(self, record: ScanRecord, named: NamedSources) -> None:
        self.dispatcher = Dispatcher(record)
        self.lent: set[int] = set()
        """Constants passed to unknown code, which may write there."""
        self._record = record
        self._image = record.image
        self._named = named
        self._mains = record.mains
        self._resolvers = {
            stub.name: resolver
            for module in self._image.own_modules
            for resolver, address in module.stubs.items()
            if (stub := self._image.import_at(address)) and not self._image.embeds_libc
        }

    def name_of(self, function: int) -> str:
        return function_symbol(self._image, function).name

    def library_name(self, function: int | None) -> str | None:
        """The name of a stub, or of a known function of a C library that is linked in."""
        if function is None:
            return None
        if stub := self._record.program.functions[function].import_name:
            return stub
        if any(function in table for table in self._record.program.linkage_tables):
            return "a PLT entry with no symbol"
        return library_name(self._image, function)

    def resolver_of(self, name: str | None) -> int | None:
        """The function that picks the implementation, if that is one of the file's own ifuncs."""
        return self._resolvers.get(name or "")

    def named_effect(self, name: str | None, function: int | None) -> NamedCall | None:
        named = self._named.calls.get(name or "") or self._named.calls.get(function or 0)
        if named is None and self._image.own_modules[0].elf.is_kernel_code:
            buffer = USER_BUFFERS.get(name or self._image.followed.names.get(function or 0, ""))
            return None if buffer is None else NamedCall((buffer,))
        return named

    def add_main(self, function: AbstractValue) -> None:
        if function.fixed:
            self._mains.add(function.low)

    def solve(self) -> None:
        """Adds the sources, once every function has run, and then follows the pointers."""
        image, record = self._image, self._record
        with suppress(UsageError):
            self._mains.update(symbol.address for symbol in image.functions("main"))
        for main in sorted(self._mains):
            self._command_line(main)
        if not self._mains and image.entry in record.summaries and not self._is_library():
            self._start_up(image.entry)
        exported = self._exported() - self._mains
        is_kernel = image.own_modules[0].elf.is_kernel_code
        for function in sorted(exported):
            self._arguments(function, Trust.KERNEL_STATE if is_kernel else Trust.ARGUMENT)
        if is_kernel:
            self._kernel_arguments(exported)
        for function in self._named.entries:
            self._arguments(function, Trust.INPUT)
        for symbol in self._named.variables:
            node = record.graph.source(Trust.INPUT, f"the variable {symbol.name}", 0)
            self._holds(symbol.address, symbol.size, node)
        for name in filter(image.references, INPUT_VARIABLES):
            text = record.new_object(record.graph.source(Trust.INPUT, name, 0))
            pointer = text if INPUT_VARIABLES[name] == 1 else record.new_object(text)
            with suppress(UsageError):
                self._holds(image.addresses(name)[0], image.arch.word, pointer)
        self.dispatcher.resolve(self._mains)
        if is_kernel:
            self._variables_of_other_files()
        else:
            self._outside_variables()
        # No call here is known to use these addresses, so other code does: the loader, or a library.
        handed_out = record.program.address_taken - self.dispatcher.called - self._mains - exported
        for function in sorted(handed_out):
            self._arguments(function, Trust.UNKNOWN_CALL)
        record.concurrent |= set() if self._is_library() else handed_out
        self.dispatcher.conclude()

    def _outside_variables(self) -> None:
        image, record = self._image, self._record
        read = [(start, end) for start, end, writes, _ in record.memory.globals.cells if not writes]
        for symbol in (
            *imported_variables(image, read),
            *(exported_variables(image) if self._is_library() else ()),
        ):
            description = f"the variable {symbol.name}, which other files may set"
            node = record.graph.source(Trust.UNKNOWN_CALL, description, 0)
            record.memory.link(record.new_object(node), node)
            self._holds(symbol.address, symbol.size, node)

    def _variables_of_other_files(self) -> None:
        """Code that was not followed sets them."""
        image, record = self._image, self._record
        for start, end, writes, _ in list(record.memory.globals.cells):
            segment = None if writes or image.is_own(start) else image.segment_at(start)
            if segment and segment.writable and (file := image.file_at(start)):
                node = record.graph.source(Trust.KERNEL_STATE, f"a variable of {PurePath(file).name}", 0)
                record.memory.link(record.new_object(node, is_merged=True), node)
                self._holds(start, end - start, node)

    def _is_library(self) -> bool:
        elf = self._image.own_modules[0].elf
        is_shared = elf.type == ET_DYN and not elf.program_header(PT_INTERP) and not self._mains
        return is_shared or elf.type == ET_REL or (elf.type == ET_DYN and ".so" in self._image.target.name)

    def _exported(self) -> set[int]:
        """A library's or an object's global functions, and all that a module hands to the kernel."""
        elf = self._image.own_modules[0].elf
        if elf.is_kernel_code:
            return set(self._record.program.address_taken)
        if self._is_library():
            return {
                each.address for each in (*self._image.global_functions(), *indirect_entries(self._image))
            }
        return set()

    def _command_line(self, main: int) -> None:
        record = self._record
        count, *lists = (record.parameter(main, location) for location in record.passing.arguments[:3])
        record.graph.connect(record.graph.source(Trust.INPUT, "argc", main), count)
        for name, parameter in zip(("argv", "the environment"), lists, strict=True):
            text = record.new_object(record.graph.source(Trust.INPUT, name, main))
            record.memory.link(record.new_object(text), parameter)

    def _start_up(self, entry: int) -> None:
        """With no C library, the command line lies on the stack."""
        record = self._record
        if stacked := [at for at in record.summaries[entry].parameters if at >= ON_STACK or at == FURTHER]:
            text = record.new_object(record.graph.source(Trust.INPUT, "argv", entry))
            for location in stacked:
                record.memory.link(text, record.parameter(entry, location))

    def _arguments(self, function: int, trust: Trust) -> None:
        record, convention = self._record, self._image.arch.convention
        summary = record.summaries.get(function)
        returned = (outcome.depends_on for outcome in summary.results.values()) if summary else ()
        numbers = {location: number for number, location in enumerate(record.passing.arguments, 1)}
        sources: dict[str, Node] = {}
        for location in sorted(set(summary.parameters if summary else ()).union(*returned)):
            if location in numbers:
                name = f"argument {numbers[location]}"
            elif location in convention.vector_arguments:
                name = "a floating-point argument"
            elif location >= ON_STACK or location == FURTHER:
                name = "a stack argument"
            else:
                continue
            if name not in sources:
                sources[name] = record.graph.source(trust, f"{name} of {self.name_of(function)}", function)
                behind = record.new_object(sources[name], is_merged=trust >= Trust.KERNEL_STATE)
                record.memory.link(behind, sources[name])
            record.memory.link(sources[name], record.parameter(function, location))

    def _kernel_arguments(self, entries: set[int]) -> None:
        record, most = self._record, len(self._image.arch.convention.arguments)
        kernel = KernelSources(self._image, entries)
        record.notes += filter(None, [kernel.prototypes.problem])
        # A function that only the module itself calls is asked just what its callers pass.
        inner = {block.callee for block in record.program.blocks.values()} - record.program.pointed_to
        used = (each for each, summary in record.summaries.items() if summary.parameters)
        for function in filter(self._image.is_own, used):
            name = self.name_of(function)
            for argument in kernel.arguments(function, name, most):
                if argument.is_number or argument.data:
                    self._supply(function, argument, Trust.ARGUMENT)
            is_asked = function in entries and (function not in inner or name in kernel.exports)
            for argument in kernel.requests(function, name, most) if is_asked else ():
                record.graph.requests.add(self._supply(function, argument, Trust.KERNEL_STATE))

    def _supply(self, function: int, argument: UserArgument, trust: Trust) -> Node:
        record, (position, is_number, data) = self._record, argument
        parameter = record.parameter(function, self._image.arch.convention.arguments[position])
        what = f"argument {position + 1} of {self.name_of(function)}"
        source = record.graph.source(trust, what if is_number else f"the data behind {what}", function)
        if is_number:
            record.graph.connect(source, parameter)
        if data:
            record.memory.link(self._holding(data, source), parameter)
        return source

    def _holding(self, parts: Sequence[UserData], source: Node) -> Node:
        record, area = self._record, Area()
        for offset, size, pointers in parts:
            held = source
            for _ in range(pointers):
                held = record.new_object(held)
            record.memory.access_range(area, offset, offset + size, held, writes=True)
        return record.memory.root(MemoryObject(area, 0))

    def _holds(self, address: int, size: int, node: Node) -> None:
        memory = self._record.memory
        memory.access_range(memory.globals, address, address + size, node, writes=True)
