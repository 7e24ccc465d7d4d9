"""Finds out which masks close which mispredicted edges, by screening drafts that have them.

A scan names the access to mask. A check knows only where a secret shows, and much can go wrong on the way
there. So the edges are first only armed, and more is masked where that leaves suspects.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Final, NamedTuple, Protocol

from specsym.arch.dependence import slots_deciding
from specsym.arch.flow_base import ControlKind
from specsym.arch.ir import Load, Store
from specsym.binary.cfg import Block
from specsym.binary.cfg.windows import WindowGraph, nearest_first
from specsym.harden.builds import Build
from specsym.harden.plan.frequencies import CountedCall, Frequencies
from specsym.harden.plan.masking import masking_for
from specsym.harden.plan.placement import FENCE_CYCLES, TransientPath
from specsym.harden.plan.stale_registers import registers_behind
from specsym.harden.rewrite.masks import NO_MASKS, MaskPlan
from specsym.harden.rewrite.trampolines import BranchEdge

_TRIALS: Final = 4
_MASK_CYCLES: Final = 2


class Probe(Protocol):
    """Quick questions about the functions that have something to close."""

    @property
    def calls(self) -> Sequence[CountedCall]:
        """In the target's addresses."""

    def suspects(self, masked: bytes, edges: Set[BranchEdge]) -> tuple[Build, Mapping[TransientPath, int]]:
        """A draft of those bytes, and its suspects in the functions that have one of the edges open.

        Each comes with its read, or 0. All is in the addresses of `origin`.
        """


class MaskTrial(NamedTuple):
    closed: Set[BranchEdge]
    """The edges that have no suspect if they are armed and have those masks."""
    masks: MaskPlan
    """Its sites and registers. `MaskTrials.plan` completes it."""


class _Suspects(NamedTuple):
    """Of one edge."""

    reads: set[int]
    transmits: set[int]


class MaskTrials:
    def __init__(self, build: Build, windows: WindowGraph, frequencies: Frequencies, probe: Probe) -> None:
        self._build, self._windows, self._frequencies, self._probe = build, windows, frequencies, probe
        self._graph = windows.flattened()
        self._barred: set[int] = set()

    def run(self, edges: Set[BranchEdge], fences: Set[BranchEdge]) -> Iterator[MaskTrial]:
        """With more masks each time. Every draft has the fences too."""
        masks = NO_MASKS
        for _ in range(_TRIALS):
            left = self._left(edges, masks, fences)
            yield MaskTrial(edges - left.keys(), masks)
            tried = masks
            for edge, suspects in left.items():
                masks = self._more(edge, suspects, tried.sites).added_to(masks)
            if masks == tried:
                return

    def plan(self, edges: Set[BranchEdge], masks: MaskPlan) -> MaskPlan:
        """Of the sites, those within a window of the edges. And the stack's reloads in functions that run."""
        program, paths = self._build.program, {TransientPath(*edge, edge[0]) for edge in edges}
        ahead = masking_for(self._windows, paths, self._build.image.instruction).sites
        reloads = (
            address
            for address in ahead - {branch for branch, _ in edges}
            if (function := program.function_at(address)) and self._frequencies.counted_at(function.address)
        )
        near = {each.address for block in self._after(edges) for each in block.instructions}
        registers = frozenset(each for each in masks.registers if each[:2] in edges)
        return MaskPlan(frozenset(edges), frozenset(reloads) | (masks.sites & near), registers=registers)

    def cycles(self, plan: MaskPlan) -> int:
        def cost(site: int) -> int:
            return FENCE_CYCLES if self._build.origin(site) in self._barred else _MASK_CYCLES

        masks = sum(cost(site) * self._frequencies.of_instruction(site) for site in plan.sites)
        masks += _MASK_CYCLES * sum(self._frequencies.of_edge(each[:2]) for each in plan.registers)
        return masks + sum(map(self._frequencies.of_edge, plan.edges))

    def _left(
        self, edges: Set[BranchEdge], masks: MaskPlan, fences: Set[BranchEdge]
    ) -> dict[BranchEdge, _Suspects]:
        """The edges that still have suspects."""
        build, hardened = self._build, self._build.fenced(fences, self.plan(edges, masks))
        origins = {edge: (build.origin(edge[0]), build.origin(edge[1])) for edge in edges}
        draft, suspects = self._probe.suspects(hardened.content, set(origins.values()))
        mark, bias = draft.program.mark, draft.program.bias
        self._barred.update(site + bias for site in (mark.barred if mark else ()))
        left: defaultdict[BranchEdge, _Suspects] = defaultdict(lambda: _Suspects(set(), set()))
        for (branch, successor, transmit), read in suspects.items():
            left[branch, successor].reads.update(build.copies_of(read))
            left[branch, successor].transmits.update(build.copies_of(transmit))
        return {e: left[at] for e, at in origins.items() if at in left or e[0] in hardened.unmasked}

    def _more(self, edge: BranchEdge, suspects: _Suspects, sites: Set[int]) -> MaskPlan:
        """A store that a loop runs on with may put a secret anywhere. Else it is read, or in a register."""
        near = self._after({edge}) if suspects.transmits else []
        own = [block for block in near if block.function == near[0].function]
        looping = {at for block in own if block.loop_depth for at in _plain(block)}
        if stores := frozenset(at for at in looping - sites if self._goes_by_pointer(at, Store)):
            return MaskPlan(sites=stores)
        reads = {at for block in near for at in _plain(block)} & suspects.reads
        if loads := frozenset(at for at in reads - sites if self._goes_by_pointer(at, Load)):
            return MaskPlan(sites=loads)
        lift = self._build.image.instruction
        slots = {slot for transmit in suspects.transmits for slot in registers_behind(transmit, own, lift)}
        return MaskPlan(registers=frozenset((*edge, slot) for slot in slots))

    def _after(self, edges: Set[BranchEdge]) -> list[Block]:
        blocks, starts = self._build.program.blocks, {successor for _, successor in edges}
        ahead = nearest_first(lambda node: self._graph[node].items(), starts, self._windows.window)
        return [blocks[node] for node, _ in ahead if node in blocks]

    def _goes_by_pointer(self, address: int, kind: type[Load | Store]) -> bool:
        """A fixed address cannot stray, and an armed edge spoils those made from the stack pointer."""
        image = self._build.image
        lifted, stack = image.instruction(address), image.arch.convention.stack_pointer
        places = (effect.address for effect in (lifted.effects if lifted else ()) if isinstance(effect, kind))
        made_of = (slots_deciding(place) for place in places)
        return any(slots is None or bool(slots and stack not in slots) for slots in made_of)


def _plain(block: Block) -> set[int]:
    return {each.address for each in block.instructions if each.kind is ControlKind.PLAIN}
