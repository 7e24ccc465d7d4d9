"""Chooses the instructions of whole functions that run from a copy, and where control enters it."""

from collections.abc import Callable, Iterable, Iterator, Set

from specsym.arch.flow_base import Decoded, Kind
from specsym.arch.x86.guards import condition_of
from specsym.arch.x86.patching import PATCHER
from specsym.binary.flow import Block, Exit, Function, Program
from specsym.harden.mobility import Mobility

_INDIRECT_EXITS = (Exit.TABLE, Exit.POINTER_JUMP, Exit.UNRESOLVED, Exit.UNDECODED)
_DIRECT_EXITS = (Exit.FALL, Exit.JUMP, Exit.BRANCH)


class Move:
    """Works in the program's addresses. Calls and indirect jumps stay, and the copy jumps back to them."""

    def __init__(
        self,
        program: Program,
        mobility: Mobility,
        read: Callable[[Decoded], bytes],
        functions: Iterable[Function],
        sites: Set[int],
    ) -> None:
        self._program, self._mobility, self._read = program, mobility, read
        self.blocks = [program.blocks[at] for at in sorted({at for each in functions for at in each.blocks})]
        self.moved = {i.address: i for block in self.blocks for i in self._worth_moving(block, sites)}
        self.entries: set[int] = set()
        """The moved instructions in whose place a jump leads to the copy."""
        self._settle()
        tables = (target for table in program.jump_tables.values() for target in table.targets)
        reached = {*program.return_sites, *program.landing_pads, *tables}
        starts = {
            at for function in program.functions.values() for at in (function.address, *function.cold_parts)
        }
        self.detours = self.moved.keys() & (program.exposed - reached | starts)
        """The entries that even the copy goes through, so that recovery finds them all."""

    def vacated(self) -> Iterator[range]:
        """The bytes that nothing runs any more."""
        start = end = 0
        for address in sorted(self.moved):
            if address != end or address in self.entries:
                yield from filter(None, [range(start, end)])
                start = address + PATCHER.jump_size * (address in self.entries)
            end = address + self.moved[address].size
        yield from filter(None, [range(start, end)])

    def _worth_moving(self, block: Block, sites: Set[int]) -> Iterator[Decoded]:
        """Not a block that would only jump to its copy and straight back."""
        is_idle = block.exit not in _DIRECT_EXITS and sites.isdisjoint(i.address for i in block.instructions)
        if is_idle and block.address in self._program.exposed:
            return
        for instruction in block.instructions:
            is_stuck = (instruction is block.last and block.exit in _INDIRECT_EXITS) or (
                instruction.kind is Kind.BRANCH and condition_of(self._read(instruction)) is None
            )
            is_free = instruction.address not in self._mobility.open_to_jumps and not is_stuck
            if is_free and self._mobility.is_movable(instruction):
                yield instruction

    def _settle(self) -> None:
        """An entry with no room for its jump stays where it is, which makes entries of what it leads to."""
        ways_on = {at: ways for block in self._program.blocks.values() for at, ways in _ways_on(block)}
        entered = {way for at, ways in ways_on.items() if at not in self.moved for way in ways}
        entered |= self._program.exposed
        while cramped := [at for at in entered & self.moved.keys() if not self._has_room(at, entered)]:
            for address in cramped:
                del self.moved[address]
                entered.update(ways_on[address])
        self.entries = entered & self.moved.keys()

    def _has_room(self, entry: int, entered: Set[int]) -> bool:
        end = entry + self.moved[entry].size
        while end < entry + PATCHER.jump_size and end in self.moved and end not in entered:
            end += self.moved[end].size
        return end >= entry + PATCHER.jump_size


def _ways_on(block: Block) -> Iterator[tuple[int, list[int]]]:
    for instruction in block.instructions[:-1]:
        yield instruction.address, [instruction.address + instruction.size]
    onward = (*block.successors, block.callee, block.landing_pad)
    yield block.last.address, [address for address in onward if address is not None]
