"""The record that a hardened file carries, in its added segment, where `strip` leaves it.

The segment starts with `HEADER`: the magic, then the offset and size of the record, which is MessagePack.
Addresses are the file's own.
"""

import struct
from functools import cached_property

import msgspec

from specsym.model.errors import TargetError

MAGIC = b"specsym-hardened"
HEADER = struct.Struct("<16sII")
_FORMAT = 1


class Mark(msgspec.Struct, frozen=True, dict=True):
    original_sha256: str
    trampolines: tuple[int, int]
    """Where the added code starts and ends."""
    fenced: tuple[tuple[int, int], ...]
    """(branch, successor), as in the original."""
    moved: tuple[tuple[int, int], ...]
    """(address, original address) of each added instruction. A fence, mask or jump has that of
    what follows."""
    replaced: tuple[tuple[int, bytes], ...]
    """(address, original bytes) of all the code that was overwritten."""
    unwind_index: tuple[int, int] | None
    """The address and size of the original `.eh_frame_hdr`."""
    armed: tuple[tuple[int, int], ...] = ()
    """The edges that were to get a part in masking, as in the original."""
    masked: tuple[int, ...] = ()
    """The instructions that were to be masked."""
    barred: tuple[int, ...] = ()
    """Those of them that have a barrier before them instead."""
    unmasked: tuple[int, ...] = ()
    """Those of them, and the armed branches, that have neither."""
    constants: int | None = None
    """The address of what the masks move into registers. It lies just before the added code."""
    chains: tuple[tuple[int, int, int], ...] = ()
    """(branch, successor, site): the only edges that count for those masked sites that walk a chain."""
    registers: tuple[tuple[int, int, int], ...] = ()
    """(branch, successor, slot): the registers that armed edges were to overwrite on a mispredicted path."""
    format: int = _FORMAT

    @cached_property
    def address_map(self) -> dict[int, int]:
        return dict(self.moved)

    def original(self, address: int) -> int:
        """Where the instruction at this address of the hardened file was before."""
        return self.address_map.get(address, address)


def decode_mark(segment: bytes) -> Mark | None:
    """The mark in a segment's contents, if there is one."""
    if len(segment) < HEADER.size or not segment.startswith(MAGIC):
        return None
    _, offset, size = HEADER.unpack_from(segment)
    try:
        mark = msgspec.msgpack.decode(segment[offset : offset + size], type=Mark)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise TargetError(f"the record of its hardening is damaged: {error}") from error
    if mark.format != _FORMAT:
        raise TargetError("it was hardened by a newer release of specsym")
    if mark.trampolines[0] > mark.trampolines[1]:
        raise TargetError("the record of its hardening is damaged: the added code ends before it starts")
    return mark
