"""One function to check, and its preparation for the stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from specsym.binary.image import Image, Symbol
from specsym.binary.points import points_by_address
from specsym.core.arguments import Argument, SetupCall
from specsym.core.errors import UsageError
from specsym.core.placement import Placement
from specsym.core.settings import Budget, Model
from specsym.machine.blocks import Blocks
from specsym.machine.bounds import Bounds
from specsym.machine.clock import Clock
from specsym.machine.domain import Domain
from specsym.machine.entry import lay_out
from specsym.machine.initial import InitialMemory
from specsym.machine.leaks import Aim
from specsym.machine.observer import Observer
from specsym.machine.stage import Subject
from specsym.speculation import accesses, predictors
from specsym.speculation.stores import WatchedStores
from specsym.summaries.call import Summary
from specsym.summaries.library import Library
from specsym.summaries.routines import LibraryRoutines


@dataclass(frozen=True, kw_only=True)
class Request:
    function: Symbol
    arguments: tuple[Argument, ...] = ()
    setup: tuple[SetupCall, ...] = ()
    model: Model = field(default_factory=Model)
    budget: Budget = field(default_factory=Budget)
    report_reads: bool = False
    unknown_memory: tuple[tuple[int, int], ...] = ()
    """(address, size) of globals that start as public unknowns, whatever the model says."""
    aims: tuple[Aim, ...] = ()
    """Leaks to look for first. If all are found, nothing else is checked."""
    placement: Placement = field(default_factory=Placement)


def prepare(
    image: Image, request: Request, library: Library, clock: Clock, *, only_declared: bool = False
) -> Subject:
    """Raises UsageError for a declaration that cannot be honoured."""
    model, blocks = request.model, Blocks.of_image(image)
    initial = InitialMemory(image, model, Domain(image.arch.bits, blocks.is_address))
    for start, size in request.unknown_memory:
        initial.declare(start, size, secret=False)
    calls = [(_one_function(image, call.function), call.arguments) for call in request.setup]
    entry = lay_out(
        initial,
        [*calls, (request.function.address, request.arguments)],
        request.placement,
        only_declared=only_declared,
    )
    bounds = Bounds(image, entry)
    return Subject(
        blocks=blocks,
        model=model,
        initial=initial,
        entry=entry,
        bounds=bounds,
        observer=Observer(model, entry, initial),
        routines=LibraryRoutines(image, library),
        predictors=predictors(image, model),
        accesses=partial(WatchedStores, {aim.read for aim in request.aims})
        if request.aims
        else accesses(model),
        points=points_by_address(image, model),
        clock=clock,
        loop_bound=request.budget.loop_bound,
    )


def validate(image: Image, request: Request, summaries: Mapping[str, Summary] | None = None) -> None:
    prepare(image, request, Library(image, summaries or {}), Clock(0), only_declared=True)


def _one_function(image: Image, name: str) -> int:
    found = image.functions(name)
    if len({symbol.address for symbol in found}) > 1:
        raise UsageError(
            f"the set-up call {name!r} matches several functions: {', '.join(s.name for s in found[:5])}"
        )
    return found[0].address
