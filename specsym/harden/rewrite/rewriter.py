"""Adds fences and masks to an ELF executable or shared library."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

import msgspec

from specsym.arch import patcher_for
from specsym.binary.cfg import Mark, Program, recover
from specsym.binary.cfg.mark import decode_mark
from specsym.binary.elf import reader as elf
from specsym.binary.elf.writer import EditableElf
from specsym.binary.loading import load
from specsym.harden.rewrite import unwinding
from specsym.harden.rewrite.copies import Copies
from specsym.harden.rewrite.files import read_target
from specsym.harden.rewrite.maskers import MASKERS
from specsym.harden.rewrite.masks import NO_MASKS, MaskPlan, recorded_plan
from specsym.harden.rewrite.mobility import Mobility
from specsym.harden.rewrite.patches import Patches
from specsym.harden.rewrite.runtimes import require_movable_code, with_probes_anchored
from specsym.harden.rewrite.segment import AddedSegment
from specsym.harden.rewrite.trailer import before_trailer
from specsym.harden.rewrite.trampolines import BranchEdge
from specsym.model.errors import TargetError

_CODE_ALIGNMENT = 16


@dataclass(frozen=True)
class Unpatched:
    edge: BranchEdge
    """As it was asked for."""
    reason: str


@dataclass(frozen=True)
class Hardened:
    content: bytes
    address_map: Mapping[int, int]
    """The original address of each added instruction, both as `objdump` shows them. Nothing else moves."""
    unpatched: tuple[Unpatched, ...]
    unmasked: frozenset[int] = frozenset()
    """The branches that could not be armed and the sites that could not be masked, as they were asked for."""


def fence_edges(
    path: Path, program: Program, edges: Iterable[BranchEdge], masking: MaskPlan = NO_MASKS
) -> Hardened:
    """The file with a fence on each (conditional branch, successor) edge, in the program's addresses.

    `program` is what `recover` found in this file. If the file is hardened already, its fences and masks
    stay, and a place may be given by where it was or by where it is now. Only a scan tells which masks work.
    """
    content = read_target(path)
    try:
        return _fence(content, program, sorted(set(edges)), masking)
    except TargetError as error:
        raise TargetError(f"cannot harden {path}: {error}") from error


def mark_of_file(path: Path) -> Mark | None:
    content = read_target(path)
    try:
        return mark_in(EditableElf(content))
    except TargetError as error:
        raise TargetError(f"cannot read {path}: {error}") from error


def require_rewritable(path: Path) -> None:
    """Refuse now what `fence_edges` would refuse after the analysis."""
    content = read_target(path)
    try:
        require_movable_code(EditableElf(content))
    except TargetError as error:
        raise TargetError(f"cannot harden {path}: {error}") from error


def mark_in(file: EditableElf) -> Mark | None:
    last = max(file.loads, key=lambda load: load.address)
    return decode_mark(file.slice(last.offset, last.file_size))


def _fence(content: bytes, program: Program, edges: list[BranchEdge], masking: MaskPlan) -> Hardened:
    patcher_for(program.arch)
    file = EditableElf(before_trailer(content))
    old = mark_in(file)
    if hashlib.sha256(content).hexdigest() != program.sha256:
        raise TargetError("it has changed since it was analysed")

    def original(address: int) -> int:
        return old.original(address - program.bias) if old else address - program.bias

    asked = {edge: (original(edge[0]), original(edge[1])) for edge in edges}
    wanted, fenced = set(asked.values()), set(old.fenced if old else ())
    had, places = recorded_plan(old), masking.sites | {branch for branch, _ in masking.edges}
    masking = masking.moved(original).added_to(had)
    mark = old
    refused: dict[BranchEdge, str] = {}
    if not wanted <= fenced or masking != had:
        rewritten, new, refused = _rewrite(file, program, old, wanted | fenced, masking)
        if lost := sorted(fenced & refused.keys()):
            raise TargetError(f"the new fences leave no room for the one at {lost[0][0]:#x}")
        if set(new.fenced) != fenced or masking != had:
            content, mark = rewritten, new
    unpatched = tuple(Unpatched(edge, refused[own]) for edge, own in asked.items() if own in refused)
    unmasked = frozenset(place for place in places if mark and original(place) in mark.unmasked)
    return Hardened(content, mark.address_map if mark else {}, unpatched, unmasked)


def _rewrite(
    file: EditableElf, program: Program, old: Mark | None, edges: Set[BranchEdge], masking: MaskPlan
) -> tuple[bytes, Mark, dict[BranchEdge, str]]:
    patcher = patcher_for(program.arch)
    require_movable_code(file)
    if old:
        # Start again from the original code, so that trampolines never lead to trampolines.
        for address, code in old.replaced:
            file.write(address, code)
        # What the old trampolines jump to would count as entered from unknown code.
        if size := old.trampolines[1] - old.trampolines[0]:
            file.erase(old.trampolines[0], size)
        program = _recover_content(bytes(file.data))
        digest, index = old.original_sha256, old.unwind_index
    else:
        header = file.find(elf.PT_GNU_EH_FRAME)
        digest = program.sha256
        index = (header.address, header.file_size) if header and header.file_size else None
    program = with_probes_anchored(file, program)
    frames = unwinding.Frames(file, index)
    source = EditableElf(bytes(file.data))
    segment = (
        AddedSegment.reopen(file, old.constants or old.trampolines[0])
        if old
        else AddedSegment.create(file, bool(frames.frames))
    )
    mobility, copies, constants = Mobility(program), None, None
    if masking != NO_MASKS and (words := MASKERS[program.arch].CONSTANTS):
        constants = segment.add(b".masks", words, _CODE_ALIGNMENT)
    start = segment.next_address(_CODE_ALIGNMENT)
    if masking != NO_MASKS:
        copies = Copies(source, program, mobility, frames, start, constants or 0, masking, edges)
    code, rows, writes = (copies.code, copies.rows, copies.writes) if copies else (b"", [], {})
    patches = Patches(
        source, program, mobility, frames, start + len(code), edges, copies.move if copies else None
    )
    rows, slots = [*rows, *patches.trampolines.rows], [*patches.slots, *(copies.slots if copies else ())]

    # A patch may use the room that a copy left.
    changes = [*writes.items(), *patches.writes.items()]
    for address, written in changes:
        file.write(address, written)
    replaced = tuple((span.start, source.read(span.start, len(span))) for span in _spans(changes))
    segment.add(b".text", code + patches.trampolines.code, _CODE_ALIGNMENT, elf.SHF_EXECINSTR)
    if frames.frames:
        bare_slots = sorted(slot for slot in slots if frames.rules_at(slot[0]) is None)
        described, entries = unwinding.describe(patcher, segment.next_address(8), [*bare_slots, *rows])
        segment.add(b".eh_frame", described, 8)
        table = unwinding.build_index(segment.next_address(4), frames, entries)
        segment.set_unwind_index(segment.add(b".eh_frame_hdr", table, 4), len(table))
    mark = Mark(
        original_sha256=digest,
        trampolines=(start, patches.trampolines.end),
        fenced=tuple(sorted(edges - patches.refused.keys())),
        moved=tuple((new, was) for new, _, was in sorted(slots + rows)),
        replaced=replaced,
        unwind_index=index,
        armed=tuple(sorted(masking.edges)),
        masked=tuple(sorted(masking.sites)),
        barred=tuple(copies.barred if copies else ()),
        unmasked=tuple(copies.left_out if copies else ()),
        constants=constants,
        chains=tuple(sorted(masking.chains)),
        registers=tuple(sorted(masking.registers)),
    )
    return segment.close(msgspec.msgpack.encode(mark)), mark, patches.refused


def _spans(changes: Iterable[tuple[int, bytes]]) -> list[range]:
    spans: list[range] = []
    for address, code in sorted(changes):
        if spans and address <= spans[-1].stop:
            spans[-1] = range(spans[-1].start, max(spans[-1].stop, address + len(code)))
        else:
            spans.append(range(address, address + len(code)))
    return spans


def _recover_content(content: bytes) -> Program:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "restored"
        path.write_bytes(content)
        return recover(load([str(path)])[0])
