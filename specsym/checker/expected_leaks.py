"""Looks for the leaks that a scan expects in a function, before the check of the whole of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from specsym.checker.symbolic.directed import DirectedSearch
from specsym.checker.symbolic.distances import Distances
from specsym.checker.symbolic.prover import Prover, UnreplayedLeak
from specsym.machine.speculation.program import program_of
from specsym.machine.stages.clock import OutOfTime
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import ExpectedLeak, Leak
from specsym.machine.values.arithmetic import Values

type Replay = Callable[[Prover, Iterable[UnreplayedLeak]], Iterator[Leak]]


def find_expected(
    function: FunctionUnderTest, values: Values, wanted: Sequence[ExpectedLeak], replay: Replay
) -> Iterator[Leak]:
    """Yields those that `replay` confirms, and any others that lie on the way."""
    found: list[Leak] = []
    distances = Distances(program_of(function.initial.image))
    with function.clock.share(function.limits.directed_share):
        for done, expected in enumerate(wanted):
            if not expected.transmits or expected.is_met_by(found):
                continue
            # One hard gadget must not starve the others.
            with suppress(OutOfTime), function.clock.share(1 / min(len(wanted) - done, 2)):
                search = DirectedSearch(function, values, distances, expected)
                for leak in replay(search.prover, search.run()):
                    found.append(leak)
                    yield leak
                    if expected.is_met_by(found) and not search.prover.unreplayed:
                        break
