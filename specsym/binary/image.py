"""A target in memory. Addresses are loaded addresses, except in a `Place` and in what the user types."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from specsym.arch.base import Arch
from specsym.arch.ir import Flow
from specsym.binary.dwarf.info import DebugInfo
from specsym.binary.dwarf.prototypes import Prototype
from specsym.binary.elf.kernel_image import KERNEL_SPACE, KernelExcerpt, KernelFile
from specsym.binary.elf.linking import Linker
from specsym.binary.elf.memory import PAGE, Import, Section, Segment
from specsym.binary.elf.modules import Module
from specsym.binary.elf.symbols import Symbol
from specsym.binary.headers import Headers
from specsym.binary.named_modules import HEX_NUMBER, NamedModules
from specsym.model.findings import Place, Target

__all__ = ["Image", "Import", "Prototype", "Section", "Segment", "Symbol"]


@dataclass(frozen=True)
class FollowedCode:
    """Code of other files that counts as the target's when its control flow is recovered."""

    spans: tuple[range, ...] = ()
    names: Mapping[int, str] = field(default_factory=dict)
    """Of its functions."""
    bodies: Mapping[int, int] = field(default_factory=dict)
    """Those that are called through an import's stub, by the stub."""


class Image(NamedModules):
    """With what is worked out from it, and how a report shows its places."""

    def __init__(
        self,
        target: Target,
        arch: Arch,
        own: Sequence[Module],
        link: Callable[[], Linker],
        headers: Headers | None = None,
        kernel: KernelFile | None = None,
    ) -> None:
        super().__init__(target, arch, own, link)
        self.headers, self.kernel = headers, kernel
        self.followed = FollowedCode()
        self._derived: dict[object, object] = {}

    @cached_property
    def extended(self) -> "Image":
        """The same memory, under `Arch.extended` if there is one."""
        if self.arch.extended is None:
            return self
        twin = copy(self)
        twin.arch, twin._linked = self.arch.extended, self._linked
        return twin

    def with_more_code(
        self, kernel: KernelExcerpt | None, imports: Mapping[int, Import], followed: FollowedCode
    ) -> "Image":
        """The same memory, with the kernel above it, and with more addresses that count as imports."""
        linker = copy(self.linker)
        linker.modules, linker.imports = (
            [*linker.modules, *filter(None, [kernel])],
            {**linker.imports, **imports},
        )
        segments = (*self.segments, *(kernel.segments if kernel else ()))
        twin = Image(self.target, self.arch, self.own_modules, lambda: linker, self.headers, self.kernel)
        starts = [segment.start for segment in segments]
        twin._linked = replace(self._linked, linker=linker, segments=segments, starts=starts)
        twin.followed = followed
        return twin

    def is_in_kernel(self, address: int) -> bool:
        return self.kernel is not None and address >= KERNEL_SPACE

    def derived[T](self, make: Callable[["Image"], T]) -> T:
        """What `make` works out from the image, once. `extended` shares it."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast("T", self._derived[make])

    def needs_extension(self, address: int) -> bool:
        """Whether only `extended` supports the instruction there."""
        here = self.instruction(address)
        there = self.extended.instruction(address) if here and here.flow is Flow.UNSUPPORTED else None
        return there is not None and there.flow is not Flow.UNSUPPORTED

    def describe(self, address: int) -> str | None:
        """Like `probe+0x40`."""
        if symbol := self.object_at(address) or self.function_at(address):
            return f"{symbol.name}+{address - symbol.address:#x}"
        if section := self.section_at(address):
            return f"{section.name}+{address - section.start:#x}"
        return f"{stub.name}+0x0" if (stub := self.import_at(address)) else None

    def shown_address(self, address: int) -> int:
        """As `objdump -d` shows it. In a library or an object's later sections, not `address - bias`."""
        module = self._module_at(address)
        if module is not None and module.is_code(address):
            address = self.arch.first_byte(address)
        if module is not None and not (self.target.sources and module in self.own_modules):
            return module.shown_address(address)
        return address - self.bias if address >= self.bias else address

    def place(self, address: int) -> Place:
        place = Place(self.shown_address(address))
        if stub := self.import_at(address):
            return replace(place, symbol=stub.name)
        if symbol := self.function_at(address) or self.object_at(address):
            place = replace(place, symbol=symbol.name, offset=address - symbol.address)
        if code := self.code(address):
            place = replace(place, instruction=self._shown_text(code, address))
        module = self._module_at(address)
        return self._debug(module).with_source(place, address) if module else place

    def _shown_text(self, code: bytes, address: int) -> str:
        """A number that changes when the instruction moves is an address."""
        text = self.arch.lift(code, address).text
        fixed = HEX_NUMBER.findall(self.arch.lift(code, address + PAGE).text)
        return HEX_NUMBER.sub(
            lambda match: match[0] if match[0] in fixed else self._shown_operand(int(match[0], 16), address),
            text,
        )

    def _shown_operand(self, target: int, address: int) -> str:
        """Where `objdump -d` would show only an empty relocation, a name."""
        if stub := self.import_at(target):
            return stub.name
        distance = self.shown_address(target) - self.shown_address(address)
        name = (
            None
            if distance == target - self.arch.first_byte(address)
            else self.describe(self.runnable(target))
        )
        return name.removesuffix("+0x0") if name else hex(self.shown_address(target))

    def debug_info(self, address: int) -> DebugInfo | None:
        """Of the module that holds the address."""
        module = self._module_at(address)
        return self._debug(module) if module else None

    @cached_property
    def _declared(self) -> dict[int, list[str]]:
        """By address, the global functions that a header declares."""
        found: dict[int, list[str]] = {}
        for symbol in self.global_functions() if self.headers else ():
            found.setdefault(symbol.address, []).append(symbol.name)
        return found

    def prototype(self, address: int) -> Prototype | None:
        """Of the function that starts there: from a header, or else from debug information."""
        for name in self._declared.get(address, ()):
            if self.headers and (prototype := self.headers.prototype(name)):
                return prototype
        debug = self.debug_info(address)
        return debug.prototype(self.arch.first_byte(address)) if debug else None
