"""Finds the registers in which a secret may cross a mispredicted edge, on its way to a transmit.

The program has no use for that secret there, or it would leak without speculation. But no analysis of
liveness shows that, since a path to the transmit exists. So the register is overwritten only if the edge
turns out to be the wrong one, which cannot change what the program computes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from specsym.arch.dependence import addresses, leaves_of
from specsym.arch.flow_base import Decoded
from specsym.arch.ir import Expr, Get, Instruction
from specsym.binary.cfg import Block
from specsym.binary.cfg.blocks import CALL_EXITS


def registers_behind(
    transmit: int, blocks: Sequence[Block], lift: Callable[[int], Instruction | None]
) -> set[int]:
    """The slots that decide the transmit's address or outcome, as they are where the first block starts.

    It follows no value through memory or a call. That is enough for a guess, which a trial then tests.
    """

    def before(instructions: Sequence[Decoded], slots: set[int]) -> set[int]:
        for lifted in filter(None, (lift(each.address) for each in reversed(instructions))):
            written = dict(lifted.writes)
            slots = slots - written.keys() | _slots(*(written[slot] for slot in slots & written.keys()))
        return slots

    home = next((block for block in blocks if block.address <= transmit < block.end), None)
    if home is None or (last := lift(transmit)) is None:
        return set()
    shown = _slots(*addresses(last), last.condition, last.target)
    needed = defaultdict[int, set[int]](set)
    needed[home.address] = before([each for each in home.instructions if each.address < transmit], shown)
    changed = [home.address]
    for address in changed:
        for block in blocks:
            if address in block.successors and block.exit not in CALL_EXITS:
                more = before(block.instructions, needed[address]) - needed[block.address]
                needed[block.address] |= more
                changed += [block.address] if more else []
    return needed[blocks[0].address]


def _slots(*expressions: Expr | None) -> set[int]:
    return {leaf.slot for leaf in leaves_of(*expressions) if isinstance(leaf, Get)}
