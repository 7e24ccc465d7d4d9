"""Adds a segment to an ELF file, above everything else, and leaves all code and data at their addresses.

The hard part is room for its program header. The table has to stay right behind the ELF header, because
`strip` puts it back there, and because qemu and Linux before 5.18 look for it in the first segment.
"""

from specsym.binary.flow import mark
from specsym.core.errors import TargetError
from specsym.harden import elf
from specsym.harden.elf import Elf, Section, Segment, align

_PREFIX = b".specsym"
_LOWEST_ADDRESS = 0x10000  # The usual vm.mmap_min_addr.
# Tables that only the dynamic section points to: by section type, the tags that do.
_DYNAMIC_TABLES = {
    3: (5,),  # strings
    4: (7, 23),  # relocations
    5: (4,),  # hash
    11: (6,),  # symbols
    0x6FFFFFF6: (0x6FFFFEF5,),  # GNU hash
    0x6FFFFFFD: (0x6FFFFFFC,),  # version definitions
    0x6FFFFFFE: (0x6FFFFFFE,),  # version needs
    0x6FFFFFFF: (0x6FFFFFF0,),  # symbol versions
}


class AddedSegment:
    """Filled from front to back by `add`, then written by `close`."""

    def __init__(self, file: Elf, load: Segment, content: bytes) -> None:
        self._file, self._load, self._content = file, load, bytearray(content)

    @classmethod
    def create(cls, file: Elf, with_unwind_index: bool) -> "AddedSegment":
        wanted = 1 + (with_unwind_index and not file.find(elf.PT_GNU_EH_FRAME))
        address = align(max(load.address + load.memory_size for load in file.loads), file.page)
        load = Segment(elf.PT_LOAD, elf.PF_R | elf.PF_X, 0, address, address, 0, 0, file.page)
        added = cls(file, load, bytes(mark.HEADER.size))
        moved = added._make_room(wanted)
        load.offset = align(len(file.data), file.page)
        for item in moved:
            item.offset = load.offset + item.address - address
        added._name(_PREFIX, address, mark.HEADER.size, 0)
        file.segments.insert(file.segments.index(file.loads[-1]) + 1, load)
        if wanted == 2:
            file.segments.append(Segment(elf.PT_GNU_EH_FRAME, elf.PF_R, 0, 0, 0, 0, 0, 4))
        if table := file.find(elf.PT_PHDR):
            table.file_size = table.memory_size = len(file.segments) * elf.SEGMENT.size
        return added

    @classmethod
    def reopen(cls, file: Elf, start: int) -> "AddedSegment":
        """The segment of a hardened file, emptied from `start` on."""
        load = file.load_at(start)
        kept = file.read(load.address, start - load.address)
        tail = [s for s in file.sections if s.offset >= load.offset and s.type != elf.SHT_NOBITS]
        names = file.sections[file.header.names_index] if file.sections else None
        is_last = all(s is names or s.flags & elf.SHF_ALLOC for s in tail)
        if is_last and all(other.offset <= load.offset for other in file.loads):
            del file.data[load.offset :]
        else:  # strip has put other sections behind it.
            shift = align(len(file.data), file.page) - load.offset
            inside: list[Section | Segment] = [s for s in tail if s.flags & elf.SHF_ALLOC]
            inside += [s for s in file.segments if s.address >= load.address]
            for item in inside:
                item.offset += shift
        return cls(file, load, kept)

    def next_address(self, alignment: int) -> int:
        return align(self._load.address + len(self._content), alignment)

    def add(self, suffix: bytes, content: bytes, alignment: int, flags: int = 0) -> int:
        address = self._append(content, alignment)
        self._name(_PREFIX + suffix, address, len(content), flags)
        return address

    def set_unwind_index(self, address: int, size: int) -> None:
        index = self._file.find(elf.PT_GNU_EH_FRAME)
        if index is None:
            raise TargetError("the header for its unwind information has been removed")
        index.offset = self._load.offset + address - self._load.address
        index.address = index.physical_address = address
        index.file_size = index.memory_size = size

    def close(self, record: bytes) -> bytes:
        """The whole file."""
        file, load = self._file, self._load
        address = self.add(b".map", record, 1)
        mark.HEADER.pack_into(self._content, 0, mark.MAGIC, address - load.address, len(record))
        load.file_size = load.memory_size = len(self._content)
        file.data += bytes(load.offset - len(file.data)) + self._content
        file.append_section_table()
        return file.to_bytes()

    def _append(self, content: bytes, alignment: int) -> int:
        address = self.next_address(alignment)
        self._content += bytes(address - self.next_address(1)) + content
        return address

    def _name(self, name: bytes, address: int, size: int, flags: int) -> None:
        offset = self._load.offset + address - self._load.address
        _describe(
            self._file, name, Section(0, elf.SHT_PROGBITS, elf.SHF_ALLOC | flags, address, offset, size)
        )

    def _make_room(self, wanted: int) -> list[Section | Segment]:
        """Free that many program headers. Gives what has moved into this segment for it."""
        file = self._file
        properties = file.find(elf.PT_GNU_PROPERTY)
        # Loaders need no note but the properties, which have a header of their own. The sections stay.
        spare = [s for s in file.segments if s.type in (elf.PT_NULL, elf.PT_NOTE)]
        spare.sort(key=lambda s: (s.type, not (properties and properties.offset == s.offset)))
        if len(spare) >= wanted:
            for segment in spare[:wanted]:
                file.segments.remove(segment)
            return []
        first = file.loads[0]
        if first.offset or not file.sections or file.header.segments_offset != elf.HEADER.size:
            raise TargetError("it has no room for another program header")
        if file.header.type == elf.ET_EXEC and first.address >= _LOWEST_ADDRESS + file.page:
            _grow_downwards(file)
            return []
        return self._move_leading_tables(elf.HEADER.size + (len(file.segments) + wanted) * elf.SEGMENT.size)

    def _move_leading_tables(self, table_end: int) -> list[Section | Segment]:
        file = self._file
        if table_end > file.loads[0].file_size:
            raise TargetError("it has no room for another program header")
        in_the_way = [
            s for s in file.sections if s.size and s.type != elf.SHT_NOBITS and s.offset < table_end
        ]
        # A header may span several notes, which then move together.
        for segment in file.segments:
            if segment.type == elf.PT_NOTE and segment.offset < table_end:
                span = range(table_end, segment.offset + segment.file_size)
                in_the_way += [s for s in file.sections if s.offset in span and s.type == elf.SHT_NOTE]
        moved: list[Section | Segment] = []
        for section in sorted(in_the_way, key=lambda s: s.offset):
            tags = _DYNAMIC_TABLES.get(section.type, ())
            movable = tags or section.type == elf.SHT_NOTE or file.name(section) == b".interp"
            if not movable or section.alignment > file.page:
                raise TargetError("it has no room for another program header; link it with --build-id")
            old = section.address
            section.address = self._append(file.slice(section.offset, section.size), section.alignment)
            moved.append(section)
            _repoint(file, tags, old, section.address)
            for segment in file.segments:
                if (
                    segment.type in (elf.PT_INTERP, elf.PT_NOTE, elf.PT_GNU_PROPERTY)
                    and segment.address == old
                ):
                    segment.address = segment.physical_address = section.address
                    moved.append(segment)
        return moved


def _describe(file: Elf, name: bytes, section: Section) -> None:
    """Add the section's header, or replace the one of that name. Without one, `strip` drops the bytes."""
    for index, other in enumerate(file.sections):
        if file.name(other) == name:
            section.name, file.sections[index] = other.name, section
            return
    if file.sections:
        section.name = len(file.names)
        file.names += name + b"\0"
        file.sections.append(section)


def _repoint(file: Elf, tags: tuple[int, ...], old: int, new: int) -> None:
    for offset, tag, value in file.dynamic_entries():
        if tag in tags and value == old:
            elf.DYNAMIC_ENTRY.pack_into(file.data, offset, tag, new)


def _grow_downwards(file: Elf) -> None:
    """Put the headers in a new page before the first segment. The old ones stay, for `__ehdr_start`."""
    page, first = file.page, file.loads[0]
    old_size = elf.HEADER.size + len(file.segments) * elf.SEGMENT.size
    file.data[:0] = bytes(page)
    for section in file.sections[1:]:
        section.offset += page
    for segment in file.segments:
        if segment is first or segment.type == elf.PT_PHDR:
            segment.address -= page
            segment.physical_address = segment.address
        elif segment.offset or segment.file_size:
            segment.offset += page
    first.file_size += page
    first.memory_size += page
    # With a section in the new page, strip keeps the page.
    start = align(old_size + 2 * elf.SEGMENT.size, 64)
    if start >= page:
        raise TargetError("it has too many program headers")
    old = Section(0, elf.SHT_PROGBITS, elf.SHF_ALLOC, first.address + start, start, page + old_size - start)
    _describe(file, _PREFIX + b".headers", old)
