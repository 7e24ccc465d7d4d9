"""The ways to close what an analysis left open, best first."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from specsym.binary.cfg.windows import WindowGraph
from specsym.harden.builds import Build
from specsym.harden.plan.frequencies import CountedCall, Frequencies
from specsym.harden.plan.masking import hot_functions, masking_for, with_chains
from specsym.harden.plan.placement import FENCE_CYCLES, TransientPath, place_fences
from specsym.harden.plan.trials import MaskTrials, Probe
from specsym.harden.results import Scope
from specsym.harden.rewrite.masks import NO_MASKS
from specsym.harden.rewrite.rewriter import Hardened
from specsym.harden.rewrite.trampolines import BranchEdge

_FEW_FENCES: Final = 2
_INSTRUCTIONS_A_CHEAP_FENCE: Final = 200 * FENCE_CYCLES
"""With so many for each fence that runs, at two a cycle, the fences cost a hundredth."""


class Attempt(NamedTuple):
    result: Hardened
    fences: Mapping[BranchEdge, Set[BranchEdge]]
    """The edges that were to be fenced, each with the mispredicted edges that it is for."""
    masks: Mapping[int, Set[BranchEdge]]
    """The same for the sites that were to be masked."""


@dataclass(frozen=True)
class HardeningPolicy:
    scope: Scope
    window: int
    profile: Mapping[int, int] | None
    """Execution counts, by the target's loaded addresses."""
    masks: bool
    """Whether masks take the place of hot fences."""


def attempts(
    build: Build,
    paths: Set[TransientPath],
    policy: HardeningPolicy,
    frequencies: Frequencies,
    probe: Probe | None,
) -> Iterator[Attempt]:
    """The last one fences every edge that is needed. A probe tries masks out before they are used."""
    paths = {path for path in paths if not build.has_fence(path.successor)}
    needed = {(branch, successor): {(branch, successor)} for branch, successor, _ in paths}
    if policy.scope is Scope.ALL:
        needed |= {edge: {edge} for edge in build.program.branch_edges() if not build.has_fence(edge[1])}
        yield Attempt(build.fenced(needed), needed, {})
    if paths:
        windows = WindowGraph.unanalysed(build.program, policy.window, build.image.instruction)
        if policy.masks and probe is None:
            yield _with_hot_functions_masked(build, windows, paths, frequencies)
        else:
            yield _cheapest(build, windows, paths, frequencies, probe if policy.masks else None)
    # The analysis may know of a path that recovery does not.
    yield Attempt(build.fenced(needed), needed, {})


def frequencies_in(build: Build, policy: HardeningPolicy, probe: Probe | None) -> Frequencies:
    def moved(counts: Mapping[int, int]) -> dict[int, int]:
        return {copy: n for address, n in counts.items() for copy in build.copies_of(origin(address))}

    def in_build(call: CountedCall) -> CountedCall:
        counts = {(origin(branch), origin(successor)): n for (branch, successor), n in call.edges.items()}
        return CountedCall(moved(call.instructions), {e: counts[o] for e, o in edges.items() if o in counts})

    origin = build.target.origin
    if policy.profile is not None:
        return Frequencies(build.program, moved(policy.profile))
    edges = {edge: (build.origin(edge[0]), build.origin(edge[1])) for edge in build.program.branch_edges()}
    return Frequencies(build.program, calls=[in_build(call) for call in (probe.calls if probe else ())])


def _cheapest(
    build: Build,
    windows: WindowGraph,
    paths: Set[TransientPath],
    frequencies: Frequencies,
    probe: Probe | None,
) -> Attempt:
    placement = place_fences(windows, paths, frequencies)
    masking, cycles = NO_MASKS, FENCE_CYCLES * sum(map(frequencies.of_edge, placement.fences))
    costly = _costly(build, placement.fences.keys(), frequencies) if probe else ()
    edges = {
        path[:2] for path in paths if (at := build.program.block_at(path.branch)) and at.function in costly
    }
    # An edge that is armed already has shown that its masks do not close it.
    edges = {edge for edge in edges if not build.is_armed(edge)}
    if probe and edges:
        # Code that never runs is shut off for nothing, and must not count against an edge's masks.
        cold = {path for path in paths if frequencies.counted_at(path.transmit) == 0}
        free = {e for e in place_fences(windows, cold, frequencies).fences if not frequencies.of_edge(e)}
        trials = MaskTrials(build, windows, frequencies, probe)
        for closed, masks in trials.run(edges - free, free):
            arming = {edge: frequencies.of_edge(edge) for edge in closed}
            other = place_fences(windows, paths, frequencies, mask_cycles=arming)
            plan = trials.plan(other.masked, masks)
            cost = trials.cycles(plan) + FENCE_CYCLES * sum(map(frequencies.of_edge, other.fences))
            if cost < cycles:
                shut = {edge: {path[:2] for path in cold} for edge in free}
                placement, masking, cycles = other._replace(fences=shut | dict(other.fences)), plan, cost
    unpatchable: set[BranchEdge] = set()
    while True:
        result = build.fenced(placement.fences, masking)
        refused = {site.edge for site in result.unpatched}
        if refused <= unpatchable:
            return Attempt(result, placement.fences, dict.fromkeys(masking.sites, masking.edges))
        unpatchable |= refused
        rest = {path for path in paths if path[:2] not in masking.edges}
        placement = place_fences(windows, rest, frequencies, unpatchable=unpatchable)


def _costly(build: Build, fences: Set[BranchEdge], frequencies: Frequencies) -> set[int]:
    """The functions with a hot fence, and those of a call that its fences would slow by a hundredth."""
    program = build.program
    costly = hot_functions(program, fences, set(), frequencies.profile)
    for call in frequencies.calls:
        runs = sum(call.edges.get(edge, 0) for edge in fences)
        if runs > max(_FEW_FENCES, sum(call.instructions.values()) / _INSTRUCTIONS_A_CHEAP_FENCE):
            costly |= {block.function for branch, _ in call.edges if (block := program.block_at(branch))}
    return costly


def _with_hot_functions_masked(
    build: Build, windows: WindowGraph, paths: Set[TransientPath], frequencies: Frequencies
) -> Attempt:
    """A function with a hot fence is masked. That cuts no paths, so the other fences are placed again."""
    maskable, hot = _by_function(build, paths), build.masked_functions()
    unpatchable: set[BranchEdge] = set()
    unmaskable: set[int] = set()
    while True:
        masked = {path for function in hot for path in maskable.get(function, ())}
        masked = {each for each in masked if unmaskable.isdisjoint((each.branch, each.transmit))}
        fences = place_fences(
            windows, paths - masked, replace(frequencies, hot=hot), unpatchable=unpatchable
        ).fences
        if more := hot_functions(build.program, fences, hot, frequencies.profile) - hot:
            hot |= more
            continue
        masking = masking_for(windows, masked, build.image.instruction) if masked else NO_MASKS
        if build.program.mark is None:
            masking = with_chains(masking, build.program, masked, build.image.instruction)
        result = build.fenced(fences, masking)
        refused = {site.edge for site in result.unpatched}
        if refused <= unpatchable and result.unmasked <= unmaskable:
            served: defaultdict[int, set[BranchEdge]] = defaultdict(set)
            for branch, successor, site in masked:
                served[site].add((branch, successor))
            return Attempt(result, fences, served)
        unpatchable |= refused
        unmaskable |= result.unmasked


def _by_function(build: Build, paths: Set[TransientPath]) -> dict[int, set[TransientPath]]:
    """Less those that masks have failed to close, which get fences."""
    found: dict[int, set[TransientPath]] = {}
    for path in paths:
        block = build.program.block_at(path.branch)
        if block and not build.was_masked(path):
            found.setdefault(block.function, set()).add(path)
    return found
