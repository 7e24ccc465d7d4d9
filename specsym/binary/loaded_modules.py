"""The memory of a target and its libraries, at their loaded addresses."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from specsym.arch.base import Arch
from specsym.arch.ir import Expr, Flow, Instruction
from specsym.arch.lifting.addresses import unanchored, with_constants
from specsym.arch.lifting.draft import either_way
from specsym.binary.dwarf.info import DebugInfo
from specsym.binary.elf.linking import Linker
from specsym.binary.elf.memory import Import, Ranges, Section, Segment
from specsym.binary.elf.modules import Module
from specsym.binary.elf.reader import ET_REL
from specsym.binary.startup import find_global_pointer
from specsym.model.findings import Target

_CODE_BYTES = 32
_LABEL_FLOWS = (Flow.NEXT, Flow.JUMP)


@dataclass(frozen=True)
class _Linked:
    linker: Linker
    segments: tuple[Segment, ...]
    starts: list[int]
    relocated: Ranges
    linkage: Ranges
    opaque: Ranges


class LoadedModules:
    """`own` are the modules that the user named. `link` adds those they call into, on first need."""

    def __init__(self, target: Target, arch: Arch, own: Sequence[Module], link: Callable[[], Linker]) -> None:
        self.target = target
        self.arch = arch
        self.own_modules: tuple[Module, ...] = tuple(own)
        self._link = link
        self._debug = cache(DebugInfo)
        main = own[0]
        self.bias = main.bias
        self.entry = main.elf.entry + main.bias if main.elf.entry and main.elf.type != ET_REL else None

    @cached_property
    def _linked(self) -> _Linked:
        linker = self._link()
        memory = linker.memory
        segments = memory.take_segments()
        starts = [segment.start for segment in segments]
        return _Linked(
            linker, segments, starts, Ranges(memory.relocated), Ranges(memory.linkage), Ranges(memory.opaque)
        )

    def is_own(self, address: int) -> bool:
        return self.own_modules[0].start <= address < self.own_modules[-1].end

    def file_at(self, address: int) -> str:
        module = self._module_at(address)
        return module.elf.name if module else ""

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self._linked.segments

    @property
    def linker(self) -> Linker:
        return self._linked.linker

    @property
    def modules(self) -> Sequence[Module]:
        """The target's own, then the libraries that are loaded with it."""
        return self.linker.modules

    @property
    def sections(self) -> list[Section]:
        """The loaded sections of every module, by address. A file need not have any."""
        return [section for module in self.modules for section in module.sections]

    @property
    def thread_pointer(self) -> int:
        """In an x86-64 kernel module, the base of `gs`."""
        return self.linker.thread.pointer

    @property
    def thread_storage(self) -> range:
        thread = self.linker.thread
        return range(thread.start, thread.end)

    def offset_table(self, module: Module) -> int:
        """The address of the GOT that the module's code uses."""
        return module.offset_table or self.linker.got.start

    def segment_at(self, address: int) -> Segment | None:
        linked = self._linked
        index = bisect_right(linked.starts, address) - 1
        return linked.segments[index] if index >= 0 and address < linked.segments[index].end else None

    def read(self, address: int, size: int) -> bytes | None:
        """None unless every byte is mapped."""
        segment = self.segment_at(address)
        if segment is None:
            return None
        here, offset = min(size, segment.end - address), address - segment.start
        data = segment.data[offset : offset + here].ljust(here, b"\0")
        if here == size:
            return data
        rest = self.read(segment.end, size - here)
        return None if rest is None else data + rest

    def stored(self, span: range) -> bytes:
        """As many of its first bytes as the file holds: zero-filled memory may be of any size."""
        start, parts = span.start, []
        while start < span.stop and (segment := self.segment_at(start)):
            parts.append(segment.data[start - segment.start : span.stop - segment.start])
            if len(segment.data) < segment.end - segment.start:
                break
            start = segment.end
        return b"".join(parts)

    def code(self, address: int) -> bytes:
        """Executable bytes, enough for any instruction. They stop short of any whose value is unknown."""
        address = self.arch.first_byte(address)
        end, limit = address, self._linked.opaque.clip(address, address + _CODE_BYTES)
        first = self.segment_at(address)
        if first and first.executable and limit - first.start <= len(first.data) and limit <= first.end:
            return first.data[address - first.start : limit - first.start]
        while end < limit and (segment := self.segment_at(end)) and segment.executable:
            end = min(limit, segment.end)
        return self.read(address, end - address) or b""

    @property
    def static_keys(self) -> Mapping[int, int]:
        """The target of each of a kernel module's jump labels, by its site."""
        return self.linker.static_keys

    def instruction(self, address: int, size: int = 0) -> Instruction | None:
        """None where nothing is executable. At a static key, it goes either way.

        On x86 it is quicker if its `size` is known.
        """
        code = self.code(address)
        if not code:
            return None
        if size and self.arch.decoder.alignment == 1 and not self.arch.mode_bit:
            code = code[:size]
        instruction = self.arch.lift(code, address)
        if self.arch.builds_addresses:
            instruction = with_constants(instruction, self._literal, self._fixed_registers)
        if not (target := self.static_keys.get(address)):
            return instruction
        is_label = not (instruction.effects or instruction.writes) and instruction.flow in _LABEL_FLOWS
        return either_way(instruction, target, self.arch.bits) if is_label else instruction

    def _literal(self, address: int, size: int) -> int | None:
        """A constant among the code is as much a part of its instruction as an immediate is."""
        segment, data = self.segment_at(address), self.read(address, size)
        is_code = (
            segment and segment.executable and (not segment.writable or self.own_modules[0].is_code(address))
        )
        return (
            int.from_bytes(data, "little")
            if is_code and data and not self.any_opaque(address, address + size)
            else None
        )

    @cached_property
    def _fixed_registers(self) -> dict[int, Expr]:
        slot, value = self.arch.convention.global_pointer, self.global_pointer
        return {slot: unanchored(value, self.arch.bits)} if slot and value else {}

    @cached_property
    def global_pointer(self) -> int | None:
        """What start-up code puts in the convention's register of that name."""
        if self.arch.convention.global_pointer is None:
            return None
        main = self.own_modules[0]
        named = (
            main.value(each)
            for each in (*main.elf.symbols, *main.symbols)
            if each.name == "__global_pointer$"
        )
        return next(named, None) or (self.entry and find_global_pointer(self.arch, self.entry, self.code))

    def is_relocated(self, address: int) -> bool:
        """Whether the byte is in a word that the loader wrote, or in the GOT."""
        return address in self._linked.relocated

    @property
    def relocated_spans(self) -> list[range]:
        return self._linked.relocated.spans()

    def is_linkage(self, address: int) -> bool:
        """Whether it is relocated and no variable of the program's: the GOT, the canary, a self pointer."""
        return address in self._linked.linkage

    @property
    def canaries(self) -> list[int]:
        """The words that hold the stack protector's value."""
        return self.linker.memory.canaries

    def is_opaque(self, address: int) -> bool:
        """Whether the contents come from elsewhere, and are unknown."""
        return address in self._linked.opaque

    def any_opaque(self, start: int, end: int) -> bool:
        return self._linked.opaque.clip(start, end) < end

    def import_at(self, address: int) -> Import | None:
        return self.linker.imports.get(address & ~self.arch.mode_bit)

    def is_callable(self, address: int) -> bool:
        return bool(self.import_at(address) or self.code(address))

    def surroundings(self, address: int) -> tuple[int, int] | None:
        """The section that holds the address, or else the segment."""
        around = self.section_at(address) or self.segment_at(address)
        return (around.start, around.end) if around else None

    def section_at(self, address: int) -> Section | None:
        if module := self._module_at(address):
            return module.section_at(address)
        rooms = self.linker.rooms
        index = bisect_right(rooms, address, key=lambda room: room.start) - 1
        return rooms[index] if index >= 0 and address < rooms[index].end else None

    def _module_at(self, address: int) -> Module | None:
        modules = self.own_modules if address < self.own_modules[-1].end else self.modules
        index = bisect_right(modules, address, key=lambda module: module.start) - 1
        return modules[index] if index >= 0 and address < modules[index].end else None
