"""Works out which mispredictions the masks of a hardened file make harmless.

Nothing is taken from the file's record: each block is run with the poisoned stack pointer that an armed edge
leaves, and with every other register unknown.
"""

from functools import cached_property

from specsym.arch.dependence import addresses, only_loads, slots_deciding
from specsym.arch.flow_base import Kind
from specsym.arch.interpret import evaluate
from specsym.arch.ir import Apply, Expr, Flow, Get, Instruction, Load
from specsym.arch.x86.guards import POISON, is_invalid
from specsym.binary.flow import Block, Program
from specsym.binary.image import Image

_NEGATIVE = 1 << 63


class Masks:
    def __init__(self, program: Program, image: Image) -> None:
        self.masked: set[int] = set()
        """The accesses that reveal nothing once the stack pointer is poisoned."""
        self.cures: dict[int, int] = {}
        """The blocks that may make it valid again, as `leave` does, and how many instructions that takes."""
        self._program, self._image = program, image
        self._stack = image.arch.convention.stack_pointer
        blocks = program.blocks.values()
        if program.mark and any(each.kind is Kind.GUARD for block in blocks for each in block.instructions):
            for block in blocks:
                self._run(block)

    @cached_property
    def armed(self) -> set[tuple[int, int]]:
        """The (branch, successor) edges that poison the stack pointer if they are mispredicted."""
        return set(filter(self._is_armed, self._program.branch_edges())) if self.masked else set()

    def _is_armed(self, edge: tuple[int, int]) -> bool:
        source, block = self._program.block_at(edge[0]), self._program.blocks.get(edge[1])
        if source is None or block is None or block.instructions[0].kind is not Kind.GUARD:
            return False
        branch, guard = source.last, block.instructions[0]
        if branch.target == source.end or not (choice := self._choice(self._lift(guard.address))):
            return False
        slot, condition, value = choice
        own = self._lift(branch.address).condition
        if (slot, value) != (self._stack, POISON) or own is None:
            return False
        is_taken = edge[1] == branch.target
        return all(
            (evaluate(condition, flags) == evaluate(own, flags)) != is_taken for flags in self._all_flags
        )

    @cached_property
    def _all_flags(self) -> list[list[int]]:
        """Registers with each mix of the carry, overflow, zero, sign and parity flags."""
        names = [register.name for register in self._image.arch.registers]
        mixes = []
        for mix in range(32):
            rest = mix >> 2 & 1 | (mix >> 3 & 1) << 8 | (mix >> 4) << 16
            flags = {"cc_dep1": mix & 1, "cc_dep2": mix >> 1 & 1, "cc_ndep": rest}
            mixes.append([flags.get(name, 0) for name in names])
        return mixes

    def _lift(self, address: int) -> Instruction:
        lifted = self._image.arch.lift(self._image.code(address), address)
        if lifted.flow is Flow.UNSUPPORTED and self._image.arch.extended:
            return self._image.arch.extended.lift(self._image.code(address), address)
        return lifted

    def _choice(self, move: Instruction) -> tuple[int, Expr, int] | None:
        """The slot, condition and value of a conditional move from read-only memory."""
        match move.writes:
            case [(slot, Apply(operation, (condition, Load(int(source), 8), Get(kept))))]:
                segment, value = self._image.segment_at(source), self._image.read(source, 8)
                if operation.name == "select" and kept == slot and segment and not segment.writable and value:
                    return slot, condition, int.from_bytes(value, "little")
        return None

    def _run(self, block: Block) -> None:
        known = {self._stack: POISON}
        read, uncleared = 0, set[int]()
        for index, each in enumerate(block.instructions):
            lifted = self._lift(each.address)
            if each.kind is not Kind.GUARD:
                read, uncleared = 0, set()
                if lifted.flow is Flow.NEXT and lifted.effects:
                    if all(self._faults(address, known) for address in addresses(lifted)):
                        self.masked.add(each.address)
                    elif only_loads(lifted):
                        read, uncleared = each.address, {slot for slot, _ in lifted.writes}
            self._step(lifted, known, is_guard=each.kind is Kind.GUARD)
            if known.get(self._stack, 0) < _NEGATIVE:
                self.cures[block.address] = index + 1
                return
            if read and each.kind is Kind.GUARD and uncleared <= known.keys():
                self.masked.add(read)

    def _step(self, lifted: Instruction, known: dict[int, int], *, is_guard: bool) -> None:
        if is_guard and (choice := self._choice(lifted)):
            slot, condition, value = choice
            if self._value(condition, known):
                known[slot] = value
            elif known.get(slot) != value and slot != self._stack:
                known.pop(slot, None)
            return
        results = [(slot, self._value(value, known)) for slot, value in lifted.writes]
        if lifted.flow is not Flow.NEXT:
            results += [(slot, None) for slot in known if slot != self._stack]
        for slot, result in results:
            if result is None:
                known.pop(slot, None)
            else:
                known[slot] = result

    def _faults(self, address: Expr, known: dict[int, int]) -> bool:
        value = self._value(address, known)
        return value is not None and is_invalid(value)

    def _value(self, expression: Expr, known: dict[int, int]) -> int | None:
        slots = slots_deciding(expression)
        if slots is None or not slots <= known.keys():
            return None
        return evaluate(expression, [known.get(slot, 0) for slot in range(max(slots, default=0) + 1)])
