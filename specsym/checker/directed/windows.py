"""Follows one window along the shortest ways to a transmit."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Final

from specsym.checker.directed.distances import Distance, position_of
from specsym.machine.execution.stepper import Stepper
from specsym.machine.state import Place, State

_REVISIT: Final = 30
"""In instructions of distance. A path that comes round again yields to one that has not been tried."""


def follow_window(stepper: Stepper, start: State, distance: Distance) -> Iterator[None]:
    """Pauses after each block."""
    function, visits, numbers = stepper.function, Counter[Place](), count(0, -1)
    waiting = [(0.0, next(numbers), start)]
    for _ in range(function.limits.directed_window_blocks):
        if not waiting:
            return
        successors = stepper.step(heapq.heappop(waiting)[2])
        yield
        for state in successors:
            # A library function's transmit is put down to its call, which now lies behind.
            is_outside = function.routines.is_stub(state.pc) or function.routines.at(state.pc)
            remaining = 0 if is_outside else distance(position_of(state))
            if remaining < math.inf and state.depth + remaining < 2 * function.model.window:
                heapq.heappush(waiting, (remaining + _REVISIT * visits[state.place], next(numbers), state))
                visits[state.place] += 1
