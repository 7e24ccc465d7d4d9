"""The declared secrets that no path has read. With no debug information, they may be in the wrong place."""

from functools import lru_cache

from specsym.arch import ir
from specsym.machine.blocks import Block
from specsym.machine.entry import Entry
from specsym.machine.initial import InitialMemory
from specsym.machine.shapes import Shape
from specsym.machine.state import State
from specsym.machine.terms import Term, Unknown, walk


class UnreadSecrets:
    def __init__(self, entry: Entry, initial: InitialMemory) -> None:
        self.stretches: dict[range, str] = {}
        """Buffers, and words on the stack."""
        self._registers: dict[tuple[int, int], Term] = {}
        """By (call, slot)."""
        if not entry.placed_by_position:
            return
        for buffer in entry.buffers:
            if buffer.size and initial.holds_secret(buffer.start, buffer.start + buffer.size - 1):
                self.stretches[range(buffer.start, buffer.start + buffer.size)] = buffer.name
        for address, size, value in entry.stored:
            if isinstance(address, int) and isinstance(value, Term) and value.shape.secret:
                self.stretches[range(address, address + size)] = _name(value)
        for number, call in enumerate(entry.calls):
            for slot, value in enumerate(call.registers):
                if isinstance(value, Term) and value.shape.secret:
                    self._registers[number, slot] = value

    def names(self) -> list[str]:
        return [*map(_name, self._registers.values()), *self.stretches.values()]

    def read(self, low: int, high: int) -> None:
        for stretch in [each for each in self.stretches if each.start <= high and low < each.stop]:
            del self.stretches[stretch]

    def entered(self, state: State, block: Block | None) -> None:
        """A block, or else a summary, is about to run."""
        for (call, slot), secret in list(self._registers.items()) if self._registers else ():
            held = state.registers[slot]
            # A join in the screen leaves only a shape of it.
            is_there = held is secret or (isinstance(held, Shape) and held.secret)
            if call == state.call_number and is_there and (block is None or slot in _slots_read(block)):
                del self._registers[call, slot]


def _name(secret: Term) -> str:
    return next(term.name for term in walk([secret]) if isinstance(term, Unknown) and term.shape.secret)


@lru_cache(maxsize=4096)
def _slots_read(block: Block) -> set[int]:
    """Before the block writes them."""
    read, written = set[int](), set[int]()
    for whole in block.instructions:
        instruction = whole.repeat.body if whole.repeat else whole
        pending: list[object] = [*instruction.effects, instruction.target, instruction.condition]
        pending += [value for _, value in instruction.writes]
        pending += [ir.Get(whole.repeat.counter)] if whole.repeat else []
        seen = set()
        while pending:
            if (part := pending.pop()) in seen:
                continue
            seen.add(part)
            if isinstance(part, ir.Get) and part.slot not in written:
                read.add(part.slot)
            pending += getattr(part, "operands", ())
            pending += [getattr(part, name, None) for name in ("address", "value", "selector")]
        written.update(slot for slot, _ in instruction.writes)
    return read
