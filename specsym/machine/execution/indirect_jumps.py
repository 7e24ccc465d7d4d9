"""Follows a jump, call or return whose target is no constant."""

from collections.abc import Iterable

from specsym.arch import operations
from specsym.arch.runtime import hook_address
from specsym.machine.blocks import Site
from specsym.machine.execution.host import Runner
from specsym.machine.execution.targets import Possible, Targets, checked_implementation
from specsym.machine.state import State
from specsym.machine.values.abstract import NOTHING
from specsym.machine.values.terms import Content, Merged, Value
from specsym.model.stops import Cause, Stop


def each_target(
    runner: Runner, state: State, site: Site, target: Value, likely: Iterable[int]
) -> tuple[list[State], bool]:
    """A state for each of its values; and whether they are several that the program picks at run time."""
    initial = runner.function.initial
    arch = initial.image.arch
    seen = target
    if arch.ignores_lowest_bit:
        seen = runner.values.apply(operations.binary("lshr", arch.bits), target, 1)
    runner.reveal(state, site, seen)
    nothing = target is NOTHING
    targets = Targets(state.facts, initial)
    found = Possible(frozenset(), True) if nothing else targets.of(target)
    is_chosen = isinstance(target, Merged) and target.look_up is not None
    is_set_at_run_time = is_chosen or (targets.read_variable and isinstance(target, Content))
    is_dispatch = is_set_at_run_time and state.source is None
    addresses = found.values.union(likely) if nothing or not found.complete else found.values
    if state.source is not None and not found.complete and targets.is_hook(target):
        found, addresses = found._replace(complete=True), addresses | {hook_address(arch)}
    successors = []
    elsewhere: Value = 1
    for address in sorted(addresses):
        twin = state.copy()
        here = runner.values.equal(target, address)
        elsewhere = runner.values.both(elsewhere, runner.values.negate(here))
        if runner.assume(twin, here, 1):
            twin.pc = address
            successors.append(twin)
            if is_dispatch:
                runner.stage.noted(twin, checked_implementation(initial.image, address))
    if not found.complete and runner.assume(twin := state.copy(), elsewhere, 1):
        hint = "declare the pointer with --args or a set-up call, or clamp the index that steers it"
        if is_dispatch:
            hint = "set the global that it comes from with --setup, or pass --globals initial"
        runner.stage.stopped(twin, Stop(Cause.UNRESOLVED_JUMP, "the target is not known", site.address, hint))
    return successors, is_set_at_run_time and len(successors) > 1
