"""Looks for the leaks that a scan expects in a function, before the check of the whole of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from specsym.checker.directed.search import DirectedSearch
from specsym.checker.request import Request
from specsym.checker.symbolic.prover import Prover, UnreplayedLeak
from specsym.machine.stages.clock import OutOfTime
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import ExpectedLeak, Leak
from specsym.machine.values.arithmetic import Values

type Replay = Callable[[Prover, Iterable[UnreplayedLeak]], Iterator[Leak]]


def as_scanned(request: Request) -> Request:
    """A global that the scan saw nothing write has the file's value. To show that again takes seconds."""
    return replace(request, model=replace(request.model, initial_globals=not request.model.unknown_globals))


def find_expected(
    function: FunctionUnderTest, values: Values, wanted: Sequence[ExpectedLeak], replay: Replay
) -> Iterator[Leak]:
    """Yields those that `replay` confirms.

    Nothing else may use `function`: what pinned addresses show of an object's size could clear a leak.
    """
    with suppress(OutOfTime), function.clock.share(function.limits.directed_share):
        search = DirectedSearch(function, values, wanted)
        for leak in replay(search.prover, search.run()):
            search.found(leak.read)
            yield leak
