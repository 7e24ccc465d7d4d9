"""Finds the code: first all that the file vouches for, then what pointers and gaps suggest."""

from collections.abc import Iterator

from specsym.arch.flow_base import CALLS, ControlKind, Decoded
from specsym.binary.cfg.evidence import Evidence
from specsym.binary.cfg.tables import JumpKind, Resolution, Resolver
from specsym.binary.cfg.walk import Walk

_LONGEST_TRIAL = 4000


def is_filler(instruction: Decoded) -> bool:
    return instruction.kind is ControlKind.PADDING or instruction.mnemonic == "int3"


class Discovery:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.walk = Walk(evidence)
        self.resolutions: dict[int, Resolution] = {}
        self.guessed: set[int] = set()
        """Entries that neither a symbol, nor unwind information, nor a call vouches for."""
        self._listing = self.walk.listing
        self._resolver = Resolver(self.walk)

        frames = [frame.start for frame in evidence.frames if not frame.is_signal_frame]
        for start in (*frames, *sorted(evidence.entries), *(pad for _, _, pad in evidence.call_sites)):
            self.walk.explore(start)
        self._resolve_jumps()
        self._follow_pointers()
        while self._fill_gaps() and evidence.arch.mode_bit:
            pass  # What follows a function's literals shows only once they are known.
        self._follow_pointers()
        self._follow_labels()
        self._doubt_pointer_jumps()

    def pointers(self) -> set[int]:
        """The code addresses that data holds or that code forms."""
        # A search also finds addresses that nothing forms, so it counts only for known functions.
        built = self.evidence.searched & (self.evidence.entries | self.walk.called | self.guessed)
        return {
            address
            for address in self.evidence.pointers | self.walk.constants | built
            if self._listing.is_code(address)
        }

    def gaps(self, instructions: list[Decoded]) -> Iterator[range]:
        """The bytes that lie in none of the instructions, which are in address order, nor in their data."""
        index, mode_bit = 0, self.evidence.arch.mode_bit
        spans = [(address & ~mode_bit, size) for address, size, *_ in instructions]
        if mode_bit:
            spans = sorted(spans + [(each.start, len(each)) for each in self._data_among_code()])
        for start, code in self.evidence.code:
            position, end = start, start + len(code)
            while index < len(spans) and spans[index][0] < end:
                address, size = spans[index]
                if address > position:
                    yield range(position, address)
                position = max(position, address + size)
                index += 1
            if position < end:
                yield range(position, end)

    def _data_among_code(self) -> Iterator[range]:
        """Literals, and each jump table that lies between its jump and the nearest case."""
        yield from self.walk.literals
        for address, resolution in self.resolutions.items():
            start = address + self.walk.seen[address].size
            if start not in self.walk.seen and (
                cases := [each for each in resolution.targets if each > start]
            ):
                yield range(start & ~1, min(cases) & ~1)

    def _in_each_mode(self, byte: int) -> set[int]:
        return {byte, byte | self.evidence.arch.mode_bit}

    def skip_filler(self, start: int, end: int) -> int:
        """The first address from `start` on that is not padding, or `end`."""
        while start < end:
            readings = filter(None, map(self._listing.at, self._in_each_mode(start)))
            instruction = next(filter(is_filler, readings), None)
            if instruction and start + instruction.size <= end:
                start += instruction.size
            elif not any(self._listing.read(start, end - start)):
                return end
            else:
                break
        return start

    def _resolve_jumps(self) -> None:
        """A table's targets may hold further jumps, another way into a jump, or another table's base."""
        walk = self.walk
        stuck: list[Decoded] = []
        while jumps := sorted({*walk.open_jumps, *stuck, *self._resolver.outdated(walk.joins)}):
            walk.open_jumps, walk.joins, stuck = [], [], []
            known = len(walk.seen)
            found = [(jump, self._resolver.resolve(jump)) for jump in jumps]
            for jump, resolution in found:
                earlier = self.resolutions.get(jump.address, resolution)
                self.resolutions[jump.address] = Resolution(
                    resolution.shape, resolution.targets | earlier.targets
                )
                for target in sorted(resolution.targets):
                    walk.add_jump(jump, target)
            if len(walk.seen) > known:
                stuck = [jump for jump, resolution in found if resolution.shape is JumpKind.UNRESOLVED]

    def _follow_pointers(self) -> None:
        tried: set[int] = set()
        while fresh := self.pointers() - tried:
            tried |= fresh
            # In address order, a function comes before the labels that its own tables explain.
            for address in sorted(fresh):
                if address not in self.walk.seen and not self._listing.frame_at(address):
                    self._guess(address)

    def _fill_gaps(self) -> bool:
        """Functions that nothing refers to, and that have no unwind information. Says if it found any."""
        known, mode_bit = len(self.guessed), self.evidence.arch.mode_bit
        for gap in list(self.gaps(sorted(self.walk.seen.values()))):
            if any(gap.start in table for table in self.evidence.linkage_tables):
                continue
            address = self.skip_filler(gap.start, gap.stop)
            while address < gap.stop and not self._listing.frame_at(address):
                starts = sorted(self._in_each_mode(address))
                start = next((each for each in starts if each in self.walk.seen or self._guess(each)), None)
                if start is None:
                    break
                while instruction := self.walk.seen.get(start):
                    start += instruction.size
                if mode_bit:
                    break
                address = self.skip_filler(start, gap.stop)
        return len(self.guessed) > known

    def _follow_labels(self) -> None:
        """A jump to a pointer may be a computed `goto`, to any label of its function that has been taken."""
        labels: dict[int, set[int]] = {}
        for address in self.pointers() - self.evidence.entries - self.walk.called:
            frame = self._listing.frame_at(address)
            if frame and address != frame.start and self._listing.may_start_instruction(address):
                labels.setdefault(frame.start, set()).add(address)
        for resolution in self.resolutions.values():
            for target in resolution.targets if self.evidence.fixed_address else ():
                if frame := self._listing.frame_at(target):
                    labels.get(frame.start, set()).discard(target)
        done: set[int] = set()
        while fresh := self.resolutions.keys() - done:
            done |= fresh
            for address in sorted(fresh):
                frame, known = self._listing.frame_at(address), self.resolutions[address]
                if frame and known.shape is JumpKind.POINTER:
                    taken = {label for label in labels.get(frame.start, ()) if self._looks_like_code(label)}
                    self.resolutions[address] = Resolution(JumpKind.POINTER, known.targets | taken)
                    for label in sorted(taken):
                        self.walk.add_jump(self.walk.seen[address], label)
            self._resolve_jumps()

    def _doubt_pointer_jumps(self) -> None:
        """Code that nothing reaches may be the target of a seeming tail call, or of an unbounded table."""
        incomplete = {
            self._listing.frame_at(start)
            for gap in self.gaps(sorted(self.walk.seen.values()))
            if (start := self.skip_filler(gap.start, gap.stop)) < gap.stop
        } - {None}
        for address, known in self.resolutions.items():
            is_stub = any(address in table for table in self.evidence.linkage_tables)
            is_guess = known.shape in (JumpKind.POINTER, JumpKind.UNBOUNDED)
            if is_guess and not is_stub and self._listing.frame_at(address) in incomplete:
                self.resolutions[address] = Resolution(JumpKind.UNRESOLVED, known.targets)

    def _guess(self, address: int) -> bool:
        if not self._listing.decoder.may_start_function(self._listing.read(address, 8), address):
            return False
        if address in self.evidence.trampolines or not self._looks_like_code(address):
            return False
        self.guessed.add(address)
        self.walk.explore(address)
        self._resolve_jumps()
        return True

    def _looks_like_code(self, start: int) -> bool:
        listing, seen = self._listing, self.walk.seen
        visited: set[int] = set()
        pending = [start]
        while pending and len(visited) < _LONGEST_TRIAL:
            address = pending.pop()
            if address in visited or address in seen:
                continue
            visited.add(address)
            instruction = listing.at(address)
            if instruction is None or not self._is_plausible(instruction):
                return False
            kind, target = instruction.kind, instruction.target
            if kind in (ControlKind.CALL, ControlKind.JUMP, ControlKind.BRANCH) and target is not None:
                if not listing.is_code(target) or self.splits_instruction(target):
                    return False
                if kind is not ControlKind.CALL:
                    pending.append(target)
            # Anything may follow a call that does not return.
            if kind <= ControlKind.BRANCH and kind not in CALLS:
                pending.append(address + instruction.size)
        return True

    def _is_plausible(self, instruction: Decoded) -> bool:
        address = instruction.address
        return (
            instruction.mnemonic not in self._listing.decoder.implausible
            and any(self._listing.read(address, instruction.size))
            and not any(address in data for data in self.evidence.data_in_code)
            and not self.splits_instruction(address)
        )

    def splits_instruction(self, address: int) -> bool:
        if address in self.walk.seen:
            return False
        earlier = (
            self.walk.seen.get(address - back) for back in range(1, self.evidence.arch.longest_instruction)
        )
        return any(other and other.address + other.size > address for other in earlier)
