"""What memory holds before the run: the file's bytes, the attacker's, and secrets."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Set
from enum import Enum, auto
from functools import partial, reduce
from itertools import accumulate, groupby
from operator import and_, or_
from typing import Final

from specsym.binary.image import Image
from specsym.binary.pointers.writable_globals import Possible, WritableGlobal, WritableGlobals
from specsym.machine.memory.globals import ChangeableGlobals, part_of
from specsym.machine.values import inputs
from specsym.machine.values.abstract import NO_ANCHORS, ONLY_LOST, AbstractValue
from specsym.machine.values.arithmetic import Values, is_named, plain
from specsym.machine.values.domain import Domain, support_bit
from specsym.machine.values.terms import Content, Space, Term, Unknown, Value, base_and_offset
from specsym.model.settings import Model

_LARGEST_TABLE: Final = 4096
_SMALL_TABLE: Final = 16
_THREAD_BLOCK: Final = 64
_POINTER_SCAN: Final = 1 << 16
_SCANNED_LINE: Final = 64
_MOST_LISTED: Final = 8


class ContentKind(Enum):
    FILE = auto()
    PUBLIC = auto()
    SECRET = auto()
    UNMAPPED = auto()


class InitialMemory:
    def __init__(self, image: Image, model: Model, domain: Domain) -> None:
        self.image = image
        self.domain = domain
        self.all_secret = model.secrets.all_memory
        self._word = image.arch.word
        self._starts = [0]
        self._kinds = [ContentKind.UNMAPPED]
        self._declared: list[range] = []
        self._contents: dict[tuple[object, ...], Value] = {}
        self._tables: dict[tuple[AbstractValue, int, int], AbstractValue] = {}
        self._entries: dict[tuple[AbstractValue, int, frozenset[int]], dict[int, int]] = {}
        self._pointer_lines: dict[int, bool] = {}
        self.unused_stack = range(0)
        """The stack below the checked function's arguments."""
        as_run = not (model.initial_globals or model.unknown_globals)
        self.globals = ChangeableGlobals(image, partial(WritableGlobals.of, image)) if as_run else None
        """None if no global differs from the file but as declared. Set it before anything is read."""
        self.globals_read: set[range] = set()
        """Those that code may have changed, and that were taken to be public."""
        self.assumptions: list[str] = []
        self.choices_met: set[WritableGlobal] = set()
        self._choices: dict[Term, frozenset[int]] = {}
        self._lay_out(model)

    def _lay_out(self, model: Model) -> None:
        image, layout = self.image, self.image.arch.layout
        undefined = ContentKind.SECRET if self.all_secret else ContentKind.PUBLIC
        self._paint(layout.stack_start, layout.stack_end, undefined)
        self._paint(layout.heap_start, layout.heap_end, undefined)
        as_filed = []
        for segment in image.segments:
            kind = ContentKind.PUBLIC if segment.writable and model.unknown_globals else ContentKind.FILE
            as_filed.append((segment.start, segment.end, kind))
            self._paint(segment.start, segment.end, ContentKind.SECRET if self.all_secret else kind)
        if image.arch.convention.link is None:
            # An x86 thread's block starts with pointers to itself. The rest may be anything.
            self._paint(image.thread_pointer, image.thread_pointer + _THREAD_BLOCK, ContentKind.PUBLIC)
            self._paint(image.thread_pointer, image.thread_pointer + 3 * self._word, ContentKind.FILE)
        for address in image.canaries:
            self.declare(address, self._word, secret=False)
        for symbol in map(image.data_symbol, model.secrets.public):
            kind = next(kind for start, end, kind in as_filed if start <= symbol.address < end)
            self._paint(symbol.address, symbol.address + symbol.size, kind)
        for symbol in map(image.data_symbol, model.secrets.symbols):
            self.declare(symbol.address, symbol.size, secret=True)

    def declare(self, start: int, size: int, *, secret: bool) -> None:
        self._paint(start, start + size, ContentKind.SECRET if secret else ContentKind.PUBLIC)
        self._declared.append(range(start, start + size))

    def declared_end(self, start: int) -> int:
        """Of the longest declaration that starts there."""
        return max((span.stop for span in self._declared if span.start == start), default=start)

    def add_secrets(self, other: "InitialMemory") -> None:
        """Makes secret whatever is secret in the other. Call it before anything is read."""
        for span in other.ranges(ContentKind.SECRET, 0, (1 << self.domain.word_bits) - 1):
            if other.is_mapped(span.start):
                self._paint(span.start, span.stop, ContentKind.SECRET)

    def _paint(self, start: int, end: int, kind: ContentKind) -> None:
        if start < end:
            first, last = bisect_right(self._starts, start - 1), bisect_right(self._starts, end)
            after = self._kinds[last - 1]
            self._starts[first:last] = [start, end]
            self._kinds[first:last] = [kind, after]

    def ranges(self, kind: ContentKind, low: int, high: int) -> Iterator[range]:
        """The stretches of that kind from `low` to `high`, inclusive. `kind_at` knows their exceptions."""
        for index in range(bisect_right(self._starts, low) - 1, bisect_right(self._starts, high)):
            found = self._kinds[index]
            if found is kind or (
                found is ContentKind.UNMAPPED and kind is ContentKind.SECRET and self.all_secret
            ):
                end = self._starts[index + 1] if index + 1 < len(self._starts) else high + 1
                yield range(max(low, self._starts[index]), min(high + 1, end))

    def holds_secret(self, low: int, high: int) -> bool:
        return any(self.ranges(ContentKind.SECRET, low, high))

    def is_declared(self, address: int) -> bool:
        """Whether the request makes the file's byte there a secret or an unknown."""
        return self._kinds[bisect_right(self._starts, address) - 1] is not ContentKind.FILE

    def is_mapped(self, address: int) -> bool:
        return self._kinds[bisect_right(self._starts, address) - 1] is not ContentKind.UNMAPPED

    def mapped_around(self, address: int) -> range:
        """The longest stretch that holds the address and is all mapped."""
        if not self.is_mapped(address):
            return range(0)
        first = last = bisect_right(self._starts, address) - 1
        while first and self._kinds[first - 1] is not ContentKind.UNMAPPED:
            first -= 1
        while self._kinds[last] is not ContentKind.UNMAPPED:
            last += 1
        return range(self._starts[first], self._starts[last])

    def kind_at(self, address: int) -> ContentKind:
        kind = self._kind_as_loaded(address)
        return (
            ContentKind.PUBLIC
            if kind is ContentKind.FILE and self.globals and self.globals.at(address)
            else kind
        )

    def variable_at(self, address: int) -> WritableGlobal | None:
        """The global there, if code may have changed it and nothing else is declared for it."""
        if self.globals is None or self._kind_as_loaded(address) is not ContentKind.FILE:
            return None
        variable = self.globals.at(address)
        if variable and any(self._kind_as_loaded(at) is not ContentKind.FILE for at in variable.span):
            return variable._replace(possible=variable.possible._replace(complete=False))
        return variable

    def choice_at(self, address: int) -> WritableGlobal | None:
        """The same, if it holds one of a few constants."""
        variable = self.variable_at(address)
        if variable is None or not variable.possible.complete:
            return None
        self.choices_met.add(variable)
        return variable

    def possible(self, address: int, size: int) -> Possible:
        if (filed := self.file_value(address, size)) is not None:
            return Possible(frozenset({filed}), True)
        variable = self.variable_at(address)
        if variable is None or address + size - 1 not in variable.span:
            return Possible(frozenset(), False)
        return part_of(self.choice_at(address) or variable, address, size)

    def is_as_filed(self, start: int, end: int) -> bool:
        """Of bytes that `ranges` gives as the file's."""
        return not (
            self.image.any_opaque(start, end) or (self.globals and self.globals.any_within(start, end))
        )

    def _kind_as_loaded(self, address: int) -> ContentKind:
        kind = self._kinds[bisect_right(self._starts, address) - 1]
        if kind is ContentKind.FILE:
            return ContentKind.PUBLIC if self.image.is_opaque(address) else kind
        if kind is ContentKind.UNMAPPED:
            return ContentKind.SECRET if self.all_secret else kind
        return ContentKind.FILE if self._is_linkage(address, kind) else kind

    def _is_linkage(self, address: int, kind: ContentKind) -> bool:
        """Addresses that the loader wrote are not secret, and its own tables are not the attacker's."""
        if not self.image.is_relocated(address) or any(address in span for span in self._declared):
            return False
        return kind is ContentKind.SECRET or self.image.is_linkage(address)

    def file_value(self, address: int, size: int) -> int | None:
        if any(self.kind_at(at) is not ContentKind.FILE for at in range(address, address + size)):
            return None
        pieces = [self.image.read(address, size)]
        if pieces[0] is None:
            pieces = [self.image.read(at, 1) for at in range(address, address + size)]
        return int.from_bytes(b"".join(piece or b"\0" for piece in pieces), "little")

    def fixed(self, values: Values, address: int, size: int, reader: int) -> Value:
        """The contents at a constant address. `reader` is the instruction that asks."""
        address %= 1 << self.domain.word_bits  # a read through a poisoned pointer runs past the top
        key = (address, size, reader, type(values))
        value = self._contents.get(key)
        if value is None:
            value = self._contents[key] = self._fixed(values, address, size, reader)
        return value

    def _fixed(self, values: Values, address: int, size: int, reader: int) -> Value:
        sources = ((self.kind_at(at), self.choice_at(at)) for at in range(address, address + size))
        sizes = [len(list(same)) for _, same in groupby(sources)]
        if len(sizes) > 1:
            pieces = zip(accumulate(sizes, initial=address), sizes, strict=False)
            return values.joined([(count, self.fixed(values, at, count, reader)) for at, count in pieces])
        if (filed := self.file_value(address, size)) is not None:
            return self.domain.literal(filed) if size == self._word else filed
        where = self.domain.constant(address, self.domain.word_bits)
        self.note_read(address, address + size)
        possible = self.possible(address, size)
        if possible.complete:
            abstract = self._covering(possible.values, size, self._input(where, size))
            content = self._content(values, abstract, address, where, Space.FLAT)
            if isinstance(content, Term):
                self._choices[content] = possible.values
            return content
        return self._content(values, self._unfiled(where, size, reader), address, where, Space.FLAT)

    def note_read(self, start: int, end: int) -> None:
        """Of globals that code may have changed. The addresses that it gives them are never secret."""
        if self.globals is None or end - start > _POINTER_SCAN:
            return
        for variable in self.globals.within(start, end):
            values, complete = variable.possible
            if self.is_declared(variable.start) or (complete and self.image.segment_at(max(values))):
                continue
            self.globals_read.add(variable.span)
            name = (self.image.describe(variable.start) or hex(variable.start)).removesuffix("+0x0")
            symbol = self.image.object_at(variable.start)
            message = f"what other calls store in the global {symbol.name if symbol else name} is public"
            if not complete and message not in self.assumptions and len(self.assumptions) < _MOST_LISTED:
                self.assumptions.append(message)

    def flat(self, values: Values, address: Value, where: AbstractValue, size: int, reader: int) -> Value:
        """The contents at an address that `where` covers."""
        abstract = self._behind_choice(address, where, size) or self._tables.get((where, size, reader))
        if abstract is None:
            if (where.high - where.low) // where.stride < _LARGEST_TABLE:
                self.note_read(where.low, where.high + size)
            abstract = self._table(where, size) or self._unfiled(where, size, reader)
            abstract = self._tables[where, size, reader] = self.domain.depending_on(abstract, where)
        content = self._content(values, abstract, address, where, Space.FLAT)
        if isinstance(content, Content):
            key = (where, size, self._fields(address))
            if key not in self._entries:
                self._entries[key] = self._small_table(_possible_addresses(key[2], where), size)
            if self._entries[key]:
                content.look_up = address, self._entries[key]
        return content

    def _small_table(self, addresses: Iterable[int], size: int) -> dict[int, int]:
        entries = {}
        for at in addresses:
            if (value := self.file_value(at, size)) is None:
                return {}
            entries[at] = value
        return entries

    def foreign(self, values: Values, address: Value, where: AbstractValue, size: int, reader: int) -> Value:
        base, offset = base_and_offset(address) if is_named(address) else (None, 0)
        named = inputs.behind(where.foreign, offset if isinstance(base, Unknown) else None, size)
        secret = -1 if self.all_secret or where.secret else 0
        pointer = named if size == self._word else 0
        abstract = self.domain.anything(size * 8, secret, named, pointer, read=where.read or reader)
        return self._content(values, abstract, address, address_shape(self.domain, address), Space.FOREIGN)

    def outside(self, values: Values, address: Value, size: int, reader: int) -> Value:
        abstract = self.domain.anything(size * 8, secret=-1, read=reader)
        return self._content(values, abstract, address, address_shape(self.domain, address), Space.OUTSIDE)

    def _content(
        self, values: Values, abstract: AbstractValue, address: Value, where: AbstractValue, space: Space
    ) -> Value:
        depth = address.depth if isinstance(address, Term) else 0
        if abstract.fixed or not is_named(address) or not values.keeps(abstract, depth):
            return plain(abstract)
        key = (address, abstract, where, space)
        content = self._contents.get(key)
        if content is None:
            support = self._support(address, abstract.bits // 8)
            content = self._contents[key] = Content(abstract, address, where, space, support)
        return content

    def _support(self, address: Value, size: int) -> int:
        """Reads of one word share a bit, whatever their size; a read through a term has that term's."""
        if isinstance(address, Term):
            return address.support
        start = base_and_offset(address)[1]
        return support_bit(start // 8) | support_bit((start + size - 1) // 8)

    def choices_of(self, content: Term | None) -> frozenset[int] | None:
        """All its values, if it was read from a global that holds one of a few constants."""
        return self._choices.get(content) if content else None

    def _fields(self, address: Value, *, with_null: bool = True) -> frozenset[int]:
        """Its values, if it is a fixed distance from a global that holds one of a few constants."""
        base, offset = base_and_offset(address) if isinstance(address, Term) else (None, 0)
        return frozenset(start + offset for start in self.choices_of(base) or () if start or with_null)

    def _behind_choice(self, address: Value, where: AbstractValue, size: int) -> AbstractValue | None:
        """Covers a field of each of the objects that a global may point to."""
        # Null is left out, since a read through it ends the program.
        fields = [self.possible(at, size) for at in self._fields(address, with_null=False)]
        if not fields or not all(field.complete for field in fields):
            return None
        abstract = self._covering(frozenset().union(*[field.values for field in fields]), size)
        return self.domain.depending_on(abstract, where)

    def _covering(
        self, words: Set[int], size: int, named: int = 0, anchors: frozenset[int] = NO_ANCHORS
    ) -> AbstractValue:
        ones, some = reduce(and_, words), reduce(or_, words)
        if size == self._word:
            anchors = frozenset(word for word in words if not isinstance(self.domain.literal(word), int))
        return self.domain.make(
            size * 8, min(words), max(words), ones, some & ~ones, 0, named, anchors=anchors
        )

    def _table(self, where: AbstractValue, size: int) -> AbstractValue | None:
        """Covers the entries, where they are all known."""
        low, end = where.low, where.high + size
        if (where.high - low) // where.stride >= _LARGEST_TABLE:
            return None
        entries, named = set[int](), 0
        if self._is_plain_file(low, end) and (data := self.image.read(low, end - low)):
            starts = range(0, end - low - size + 1, where.stride)
            entries = (
                set(data[:: where.stride])
                if size == 1
                else {int.from_bytes(data[at : at + size], "little") for at in starts}
            )
        else:
            for at in range(low, where.high + 1, where.stride):
                entry = self.possible(at, size)
                if not entry.complete:
                    return None
                entries |= entry.values
                named = named or (self._input(where, size) if len(entry.values) > 1 else 0)
        is_part = size != self._word and self._holds_pointer(low, end)
        return self._covering(entries, size, named, ONLY_LOST if is_part else NO_ANCHORS)

    def _is_plain_file(self, start: int, end: int) -> bool:
        whole = sum(map(len, self.ranges(ContentKind.FILE, start, end - 1))) == end - start
        return end - start <= _POINTER_SCAN and whole and self.is_as_filed(start, end)

    def _holds_pointer(self, start: int, end: int) -> bool:
        if not any(self.ranges(ContentKind.FILE, start, end - 1)):
            return False
        if end - start > _POINTER_SCAN:
            return True
        return any(map(self._line_holds_pointer, range(start - start % _SCANNED_LINE, end, _SCANNED_LINE)))

    def _line_holds_pointer(self, start: int) -> bool:
        if start not in self._pointer_lines:
            data, word = self.image.read(start, _SCANNED_LINE) or b"", self._word
            words = {int.from_bytes(data[at : at + word], "little") for at in range(0, len(data), word)}
            self._pointer_lines[start] = any(map(self.image.segment_at, words - {0}))
        return self._pointer_lines[start]

    def _unfiled(self, where: AbstractValue, size: int, reader: int) -> AbstractValue:
        last = where.high + size - 1
        named = self._input(where, size)
        return self.domain.anything(
            size * 8,
            secret=-1 if self.holds_secret(where.low, last) else 0,
            inputs=named,
            foreign=named if size == self._word and not self._is_leftover(where) else 0,
            anchors=ONLY_LOST
            if size == self._word and not where.fixed and self._holds_pointer(where.low, last + 1)
            else NO_ANCHORS,
            read=reader,
        )

    def _is_leftover(self, where: AbstractValue) -> bool:
        """What earlier calls left on the stack is no caller's pointer to an object: it may point anywhere."""
        return where.low in self.unused_stack and where.high in self.unused_stack

    def _input(self, where: AbstractValue, size: int) -> int:
        first, last = self._group(where.low), self._group(where.high)
        if first == last and where.high - where.low < self.image.arch.layout.heap_slot:
            return inputs.field(first, where.low if where.fixed else None, size)
        return inputs.ALL_MEMORY

    def _group(self, address: int) -> int:
        layout = self.image.arch.layout
        if layout.heap_start <= address < layout.heap_end:
            return inputs.heap_group((address - layout.heap_start) // layout.heap_slot)
        return inputs.STACK if layout.stack_start <= address < layout.stack_end else inputs.GLOBALS


def _possible_addresses(fields: Set[int], where: AbstractValue) -> Iterable[int]:
    return [at for at in fields if where.low <= at <= where.high] or where.members(_SMALL_TABLE) or ()


def address_shape(domain: Domain, address: Value) -> AbstractValue:
    return domain.abstract(address, domain.word_bits)
