"""A digest of the code and data that some functions can reach, whatever their addresses.

Edits elsewhere in the file mostly leave it alone. Where the parts cannot be told apart, any edit changes it.
"""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import count
from typing import Final, NamedTuple

from specsym.arch.dependence import addresses as accessed_by
from specsym.arch.dependence import constants_of, slots_read
from specsym.arch.flow_base import CALLS, LEAVING, ControlKind, Decoded
from specsym.arch.ir import Instruction, Load
from specsym.binary.constructors import constructors
from specsym.binary.dwarf.prototypes import Type
from specsym.binary.image import Image
from specsym.binary.pointers.values import LONGEST_BIAS
from specsym.binary.pointers.writable_globals import WritableGlobals
from specsym.binary.variables import Variables

_MOST_CODE: Final = 1 << 19
_MOST_VARIABLES: Final = 100
"""Bytes and objects. Past them, reading the parts would take many seconds."""
_LARGEST_VARIABLE: Final = 1024
"""Bytes. Of a larger one, the values are not worked out."""
_CASE: Final = 4
"""Bytes in an entry of a position-independent jump table."""
_NUMBER: Final = re.compile(r"[+-]? ?\b(0x[0-9a-f]+|\d+)\b")
_COUNTER: Final = re.compile(r"\.\d+$")
"""gcc numbers the static variables of a file."""


class _Part(NamedTuple):
    """A function or a data object."""

    digest: bytes
    """Of all but the addresses in it."""
    addresses: tuple[int, ...]


class Fingerprints:
    def __init__(self, image: Image) -> None:
        self._image, self._globals = image, WritableGlobals.of(image)
        self._code, self._data = self._globals.survey.code, self._globals.survey.data
        self._variables = Variables(image)
        self._part = cache(self._read)

    def of(self, functions: Sequence[int]) -> str:
        if self._image.arch.names_whole_addresses and (digest := self._of_reach(functions)):
            return digest
        types = [each for function in functions for each in self._types(function)]
        return _digest((self._of_everything, *_layouts(types))).hex()

    def _of_reach(self, functions: Iterable[int]) -> str | None:
        """Each part goes by the order in which it is met. None if they are too many, or thread-local."""
        digest, numbers = hashlib.sha256(), dict[range, int]()
        pending, code, variables = list(functions), 0, 0
        if self._image.main and self._image.main.address in pending:
            pending += constructors(self._image)
        for address in pending:
            if imported := self._image.import_at(address):
                if imported.name == "__tls_get_addr":
                    return None
                digest.update(repr(imported.name).encode())
                continue
            span = self._around(address)
            if span not in numbers:
                if span.start in self._code.thread_users and self._uses_thread(span):
                    return None
                numbers[span] = len(numbers)
                code += len(span) * self._code.holds(address)
                variables += self._data.is_variable(address)
                if code > _MOST_CODE or variables > _MOST_VARIABLES:
                    return None
                digest.update(self._part(span).digest)
                pending += self._part(span).addresses
            digest.update(repr((numbers[span], address - span.start)).encode())
        return digest.hexdigest()

    @cached_property
    def _of_everything(self) -> str:
        """Less the notes, whose build id changes with the debug information."""
        image = self._image
        spans = [range(each.start, each.end) for each in image.sections if not each.name.startswith(".note")]
        if not all(module.sections for module in image.modules):
            spans = [range(each.start, each.end) for each in image.segments]
        return _digest((span, image.stored(span)) for span in spans).hex()

    def _uses_thread(self, function: range) -> bool:
        """The search by bytes also finds the segment's prefix in the middle of other instructions."""
        listing = list(self._code.listing(function))
        return sum(each.size for each in listing) < len(function) or any(
            instruction.repeat or self._image.arch.convention.thread_pointer in slots_read(instruction)
            for each in listing
            if any(self._code.searches.thread_uses(self._image.read(each.address, each.size) or b"", 1))
            if (instruction := self._code.instruction(each.address))
        )

    def _around(self, address: int) -> range:
        if not self._code.holds(address):
            return self._data.extent(address).span
        section = self._image.section_at(address)
        # The stubs of all imports count as one function.
        return self._stub(address) if section and "plt" in section.name else self._code.function_at(address)

    def _stub(self, start: int) -> range:
        end = start
        while (instruction := self._code.instruction(end)) and instruction.size:
            end += instruction.size
            if instruction.target is not None:
                break
        return range(start, end)

    def _read(self, span: range) -> _Part:
        self._code.on_work()
        addresses: list[int] = []
        read = self._function if self._code.holds(span.start) else self._contents
        return _Part(_digest(read(span, addresses)), tuple(addresses))

    def _function(self, span: range, addresses: list[int]) -> Iterator[object]:
        yield from self._instructions(span, addresses)
        listing = [each for each in self._code.listing(span) if each.kind is not ControlKind.PADDING]
        if any(each.kind is ControlKind.INDIRECT_JUMP for each in listing):
            addresses += [at for table in addresses for at in self._cases(table) if at not in span]
        if self._code.holds(span.stop) and self._reaches_next(span, listing):
            addresses.append(span.stop)
        meant = (self._data.word_at(at) if self._image.is_linkage(at) else at for at in addresses)
        named = filter(None, (self._variables.global_at(address, span.start) for address in meant))
        yield from _layouts([*self._types(span.start), *(each.type for each in named)])

    def _reaches_next(self, span: range, listing: list[Decoded]) -> bool:
        """`_number` takes the address after a function for its own, since a last call pushes that."""
        if not listing or any(span.stop in (each.target, each.constant, each.immediate) for each in listing):
            return True
        last = listing[-1]
        if last.kind in CALLS and last.target is not None and self._code.is_delimited(span.start):
            # Many end with a call that never returns, as of `__stack_chk_fail`.
            callee = self._code.listing(self._code.function_at(last.target))
            return any(each.kind is ControlKind.RETURN for each in callee)
        return last.kind not in LEAVING

    def _types(self, function: int) -> list[Type]:
        """They say what is in bounds. A header may give a prototype where there is no debug information."""
        prototype = self._image.prototype(function)
        parameters = prototype.parameters if prototype else ()
        return [*(each.type for each in parameters), *self._variables.types_in(function)]

    def _cases(self, table: int) -> Iterator[int]:
        """If it is a jump table. One of them may lie in a cold part that nothing else names."""
        for at in count(table, _CASE) if not self._code.holds(table) else ():
            distance = self._image.read(at, _CASE)
            if distance is None or (at != table and self._code.forming(at)):
                return
            if not self._code.holds(case := table + int.from_bytes(distance, "little", signed=True)):
                return
            yield case

    def _instructions(self, span: range, addresses: list[int]) -> Iterator[object]:
        at = span.start
        while at < span.stop and (instruction := self._code.instruction(at)) and instruction.size:
            numbers, following = list(constants_of(instruction)), at + instruction.size
            if any(self._is_address(each) and each != following for each in numbers):
                yield _NUMBER.sub("", instruction.text)
                literals = self._literals(instruction)
                yield [literals.get(each) or self._number(each, addresses, span) for each in numbers]
                for base in (each for each in numbers if each not in accessed_by(instruction)):
                    addresses += self._also_meant_by(base)
            else:
                yield self._image.read(at, instruction.size)
            at = following
        yield self._image.stored(range(at, span.stop))

    def _literals(self, instruction: Instruction) -> dict[int, bytes | None]:
        """The constants that it loads, which have no symbol and would seem one object with all the others."""
        image = self._image
        return {
            at: image.read(at, load.size)
            for load in instruction.effects
            if isinstance(load, Load) and isinstance(at := load.address, int)
            if not (self._data.is_variable(at) or image.object_at(at) or image.is_relocated(at))
            if not self._is_address(self._data.word_at(at))
        }

    def _also_meant_by(self, base: int) -> list[int]:
        """A compiler may count back from a table's end, or start before it. Zeros are no table."""
        if not self._image.segment_at(base) or self._code.holds(base):
            return []
        own, edges = self._data.extent(base), self._image.object_edges
        is_start = own.sized and own.span.start == base
        later = (
            [] if is_start else edges[bisect_right(edges, base) : bisect_right(edges, base + LONGEST_BIAS)]
        )
        near = filter(self._image.object_at, (base - 1, *later))
        return [each for each in near if any(self._image.stored(self._data.extent(each).span))]

    def _contents(self, span: range, addresses: list[int]) -> Iterator[object]:
        stored, word = bytearray(self._image.stored(span)), self._image.arch.word
        for at, value in self._data.pointers_in(span):
            stored[at - span.start : at - span.start + word] = bytes(word)
            yield at - span.start, self._number(value, addresses, span)
        # Secrets are declared by name. An object with no symbol takes in the padding after it.
        symbol = self._image.object_at(span.start)
        yield symbol and (_COUNTER.sub("", symbol.name), symbol.size), stored.rstrip(b"\0")
        if not self._data.is_variable(span.start):
            return
        is_small = len(span) <= _LARGEST_VARIABLE
        variables = list(self._globals.within(span.start, span.stop)) if is_small else []
        for start, size, (values, is_complete) in variables:
            yield start - span.start, size, is_complete
            yield [self._number(each, addresses, span) for each in sorted(values)]
        # It may hold anything that its users compute, such as a secret.
        if not (is_small and all(each.possible.complete for each in variables)):
            users = map(self._code.forming, self._data.holders(span))
            addresses += sorted(self._code.forming_within(span).union(*users))

    def _number(self, value: int, addresses: list[int], own: range) -> object:
        if own.start <= value < own.stop + self._code.holds(own.start):
            return "own", value - own.start
        if self._is_address(value):
            addresses.append(value)
            return "address"
        return value

    def _is_address(self, value: int) -> bool:
        return bool(self._image.segment_at(value) or self._image.import_at(value))


def _layouts(types: list[Type]) -> Iterator[object]:
    """With all that they hold or point to."""
    seen = set[object]()
    for each in types:
        members = tuple((member.offset, member.type.name, member.type.size) for member in each.members)
        scalar = (each.is_signed, each.highest, each.stated_alignment)
        layout = (each.kind, each.name, each.size, members, *scalar)
        # Each variable's type is read anew. Pointers that are spelt alike may lead to different structures.
        if (key := layout if members else each) not in seen:
            seen.add(key)
            yield layout
            types += filter(None, (each.element, *(member.type for member in each.members)))


def _digest(items: Iterable[object]) -> bytes:
    digest = hashlib.sha256()
    for item in items:
        digest.update(repr(item).encode())
    return digest.digest()
