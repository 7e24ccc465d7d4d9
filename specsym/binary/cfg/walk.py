"""Follows direct control flow from known addresses, instruction by instruction."""

from collections import defaultdict
from typing import NamedTuple

from specsym.arch.flow_base import CALLS, ControlKind, Decoded
from specsym.binary.cfg.evidence import Evidence
from specsym.binary.cfg.listing import Listing
from specsym.binary.cfg.noreturn import never_returns

_LONGEST_STUB = 6


class Destination(NamedTuple):
    """Where a call or jump ends up, past any PLT stub or GOT slot."""

    address: int | None
    import_name: str | None = None


class Walk:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.listing = Listing(evidence)
        self.seen: dict[int, Decoded] = {}
        self.falls_from: dict[int, Decoded] = {}
        """By address, the instruction that runs on into it. Calls are taken to return, if they might."""
        self.jumps_from: defaultdict[int, list[Decoded]] = defaultdict(list)
        self.called: set[int] = set()
        self.constants: set[int] = set()
        """Addresses that the code forms, of code or of data."""
        self.literals: set[range] = set()
        """The constants among the code that it loads."""
        self.undecoded: set[int] = set()
        self.open_jumps: list[Decoded] = []
        """Jumps through a register or a retpoline that nobody has looked at yet."""
        self.joins: list[int] = []
        """Known instructions that have been given another way in, since this was last emptied."""
        self._limits = {frame.end for frame in evidence.frames} | evidence.entries
        self._stubs: dict[int, Destination] = {}

    def explore(self, start: int) -> None:
        seen, falls_from, decode = self.seen, self.falls_from, self.listing.at
        pending = [start]
        while pending:
            address = pending.pop()
            while address not in seen:
                instruction = decode(address)
                if instruction is None:
                    if not self.evidence.import_name(address):
                        self.undecoded.add(address)
                    break
                seen[address] = instruction
                self.literals.update(instruction.literals)
                address += instruction.size
                if instruction.kind >= ControlKind.CALL:
                    if not self._transfer(instruction, pending):
                        break
                elif instruction.constant or instruction.immediate or instruction.got_offset:
                    self.constants.update(self.addresses_formed(instruction))
                falls_from[address] = instruction
            else:
                self.joins.append(address)

    def add_jump(self, jump: Decoded, target: int) -> None:
        if jump not in self.jumps_from[target]:
            self.jumps_from[target].append(jump)
            self.explore(target)

    def addresses_formed(self, instruction: Decoded) -> tuple[int, ...]:
        if instruction.constant:
            return (instruction.constant,)
        if instruction.immediate and self.evidence.fixed_address:
            return (instruction.immediate,)
        if instruction.got_offset and self.evidence.got:
            return (self.evidence.got + instruction.got_offset,)
        return ()

    def predecessors(self, address: int) -> list[Decoded]:
        if address in self.called:
            return []
        before = self.falls_from.get(address)
        return [*([before] if before else []), *self.jumps_from.get(address, ())]

    def thunk(self, instruction: Decoded) -> Decoded | None:
        """The retpoline or return thunk that the instruction is, calls or jumps to."""
        direct = instruction.kind in (ControlKind.CALL, ControlKind.JUMP) and instruction.target is not None
        body = self.listing.at(instruction.target or 0) if direct else instruction
        return body if body and body.mnemonic in ("retpoline", "return thunk") else None

    def destination(self, instruction: Decoded) -> Destination:
        if instruction.kind in (ControlKind.INDIRECT_CALL, ControlKind.INDIRECT_JUMP):
            slot = instruction.target
            if instruction.got_offset is not None and self.evidence.got:
                slot = self.evidence.got + instruction.got_offset
            return Destination(*self.evidence.linked(slot)) if slot else Destination(None)
        return Destination(None) if instruction.target is None else self.through_stub(instruction.target)

    def through_stub(self, address: int) -> Destination:
        if address not in self._stubs:
            self._stubs[address] = self._read_stub(address)
        return self._stubs[address]

    def _read_stub(self, start: int) -> Destination:
        if body := self.evidence.followed.bodies.get(start):
            return Destination(body)
        if name := self.evidence.import_name(start):  # An object file calls its imports directly.
            return Destination(None, name)
        in_table = any(start in table for table in self.evidence.linkage_tables)
        address = start
        for _ in range(_LONGEST_STUB):
            instruction = self.listing.at(address)
            if instruction is None:
                break
            if instruction.kind is ControlKind.INDIRECT_JUMP:
                found = self.destination(instruction)
                if found.import_name:
                    return Destination(start, found.import_name)
                return Destination(found.address if in_table and found.address else start)
            if instruction.kind >= ControlKind.CALL or not (
                in_table or instruction.mnemonic.startswith("endbr")
            ):
                break
            address += instruction.size
        return Destination(start)

    def _transfer(self, instruction: Decoded, pending: list[int]) -> bool:
        """Queue what it leads to, and say whether it may also go on to the next instruction."""
        kind, target = instruction.kind, instruction.target
        if kind in (ControlKind.BRANCH, ControlKind.JUMP) and target is not None:
            self.jumps_from[target].append(instruction)
            pending.append(target)
            if kind is ControlKind.JUMP and (thunk := self.thunk(instruction)) and thunk.thunk_store:
                self.open_jumps.append(instruction)
        elif kind is ControlKind.INDIRECT_JUMP:
            if linked := self.destination(instruction).address:
                self.jumps_from[linked].append(instruction)
                pending.append(linked)
            elif not self.destination(instruction).import_name:
                self.open_jumps.append(instruction)
        elif kind in CALLS:
            for callee in (
                target if kind is ControlKind.CALL else None,
                self.destination(instruction).address,
            ):
                if callee is not None and self.listing.is_code(callee):
                    self.called.add(callee)
                    pending.append(callee)
            end = instruction.address + instruction.size
            word = end + 1 & ~3  # The first of a pool of literals, after any padding.
            at_the_end = end in self._limits or range(word, word + 4) in self.literals
            return not (at_the_end or never_returns(self.destination(instruction).import_name))
        return kind is ControlKind.BRANCH
