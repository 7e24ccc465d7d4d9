"""How far a path is from a goal, by the recovered control flow. It orders a search, and proves nothing."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Final, NamedTuple

from specsym.binary.cfg import Block, Exit, Program
from specsym.binary.cfg.windows import leaves_function, nearest_first
from specsym.machine.state import Frame, State

_CALL: Final = 40
"""A guess at the instructions that a call takes."""
_MOST_BLOCKS: Final = 20_000

type _Edges = Callable[[int], Iterable[tuple[int, int]]]


class Position(NamedTuple):
    pc: int
    frames: tuple[Frame, ...]


type Distance = Callable[[Position], float]


def position_of(state: State) -> Position:
    return Position(state.pc, state.frames)


def _distances(starts: Iterable[int], edges: _Edges) -> dict[int, int]:
    return dict(islice(nearest_first(edges, starts), _MOST_BLOCKS))


class Distances:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._before: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._callers: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._through_pointers: list[tuple[int, int]] = []
        self._to_return: dict[int, dict[int, int]] = {}
        for block in program.blocks.values():
            length = len(block.instructions)
            for successor in block.successors:
                calls = block.exit in (Exit.CALL, Exit.INDIRECT_CALL)
                self._before[successor].append((block.address, length + _CALL * calls))
            if block.callee is not None:
                self._callers[block.callee].append((block.address, length))
            elif block.exit in (Exit.INDIRECT_CALL, Exit.POINTER_JUMP) and block.import_name is None:
                self._through_pointers.append((block.address, length + _CALL))

    def to(self, goals: Iterable[int]) -> Distance:
        """The instructions to the nearest goal's block; infinite where none seems to lie ahead."""
        blocks = filter(None, map(self._program.block_at, goals))
        ahead = _distances([block.address for block in blocks], self._entered_from)

        @cache
        def distance(position: Position) -> float:
            best, returning = math.inf, 0.0
            for address in (position.pc, *[frame.return_address for frame in reversed(position.frames)]):
                if block := self._program.block_at(address):
                    best = min(best, returning + ahead.get(block.address, math.inf))
                    returning += self._returning(block)
            return best

        return distance

    def _entered_from(self, address: int) -> Iterator[tuple[int, int]]:
        yield from self._before.get(address, ())
        yield from self._callers.get(address, ())
        if address in self._program.address_taken:
            yield from self._through_pointers

    def _returning(self, block: Block) -> float:
        program = self._program
        if block.function not in self._to_return:
            own = (program.blocks[address] for address in program.functions[block.function].blocks)
            exits = [each.address for each in own if leaves_function(each)]
            self._to_return[block.function] = _distances(exits, lambda at: self._before.get(at, ()))
        return self._to_return[block.function].get(block.address, math.inf)
