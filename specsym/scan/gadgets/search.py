"""Finds oo7's patterns: a tainted branch, then a steered read or store, then a use of what was read."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Final, NamedTuple

from specsym.binary.cfg import Block, Exit
from specsym.binary.cfg.windows import IndirectCalls, MispredictedEdge, WindowGraph
from specsym.model.findings import BranchCounts, Channel, GadgetKind
from specsym.scan.domain import DRIFTING, UNBOUNDED
from specsym.scan.flow.graph import THROUGH_CONTROL, Node, NodeRole, Trust
from specsym.scan.flow.record import IndexedAccess, ScanRecord
from specsym.scan.gadgets.guarding_branches import GuardingBranches
from specsym.scan.gadgets.masks import Masks
from specsym.scan.gadgets.steering import InputSteering, Steer
from specsym.scan.gadgets.tiers import GadgetDoubt, Tiers
from specsym.scan.gadgets.transmits import Transmit, TransmitSearch
from specsym.scan.request import ScanRequest

_REACH_BITS: Final = 6
"""Reaches rank alike unless they differ by about this many powers of two."""
_MANY_STORES: Final = 2
_SHORT_LIST: Final = 10
_READS: Final = (GadgetKind.READ, GadgetKind.LOAD)
_DOUBTS: Final = list(GadgetDoubt)


@dataclass(frozen=True, kw_only=True)
class Match:
    kind: GadgetKind
    access: int
    function: int
    edges: list[MispredictedEdge]
    """The likeliest first."""
    transmits: list[Transmit]
    """The likeliest first."""
    sharers: set[int]
    """Further functions that may hold one of its windows."""
    chain: list[Node]
    rank: tuple[int, ...]
    complete: bool
    """No edge or transmit was left out."""
    inputs: list[Node]
    lacks_size: bool
    through_memory: bool
    doubt: GadgetDoubt
    reach: int
    """Roughly how many bytes input can move it over."""
    check: tuple[int, frozenset[Node]] | None
    """The branch that checks its index, and what that tests."""
    arrays: set[object]
    """Of the gadgets that share one of these, only the best is likely."""
    stands_for: tuple[int, ...] = ()
    """The other accesses behind that check, nearest first."""


class Matches(NamedTuple):
    listed: list[Match]
    """Best first."""
    unlisted: int
    counts: BranchCounts
    first_loads: bool
    is_short: bool
    """There are so few that all are listed, whatever their tier."""


class _Window(NamedTuple):
    """The edges that may lead to an access, and what makes each count."""

    edges: Iterator[MispredictedEdge]
    guards: Set[int]
    tainted: list[Node]
    steer: Steer | None


class GadgetSearch:
    def __init__(self, record: ScanRecord, request: ScanRequest) -> None:
        self._request, window = request, request.model.window
        self._is_kernel = is_kernel = record.image.own_modules[0].elf.is_kernel_code
        self._first_loads = is_kernel if request.first_loads is None else request.first_loads
        self._record = record
        self._window = window
        self._windows = WindowGraph(
            record.program,
            window,
            record.barriers,
            IndirectCalls(
                record.callees,
                record.open_calls,
                (record.program.pointed_to & record.summaries.keys()) - record.mains,
            ),
            record.summaries,
            record.limits.scan_tail_calls,
        )
        self._taint = record.graph.taint()
        self.costs = costs = self._taint.costs
        self._steering = InputSteering(record, costs)
        self._guards = GuardingBranches(record, costs)
        self._branches = self._guards.tainted
        self._tiers = Tiers(record, self._taint)
        self._masks = Masks(record.program, record.image)
        self._armed_branches = {branch for branch, _ in self._masks.armed}
        self._poisoning = self._masks.armed - self._curable()
        others = set(record.program.branch_edges()) - self._poisoning if self._masks.masked else set()
        self._unpoisoning = {branch for branch, _ in others} | record.branches.keys() - self._armed_branches
        """The branches with an edge after which masks may not work."""
        self._reads: dict[int, int] = {}
        self._leaks: dict[int, int] = {}
        self._stores: dict[int, int] = {}

    def _curable(self) -> set[tuple[int, int]]:
        """The armed edges whose poison may not last for the whole window."""
        blocks, starts = self._record.program.blocks, {}
        for address, needed in self._masks.cures.items():
            if not self._windows.is_fenced(
                blocks[address], address, blocks[address].instructions[needed - 1].address
            ):
                starts[address] = needed
        before = self._windows.edges_before(starts, self._armed_branches, set())
        return {(edge.branch, edge.successor) for edge in before}

    def run(self) -> Matches:
        matches: dict[tuple[int, bool], Match] = {}
        for access in self._record.accesses:
            self._record.clock.tick()
            # One call or one instruction may make several accesses.
            earlier = matches.get(key := (access.site, access.value is None))
            if earlier is None or (earlier.doubt and self._tiers.index(access)):
                match = self._match(access)
                if match and not (earlier and match.doubt):
                    matches[key] = _merged(match, earlier) if earlier else match
        reaching = [
            len({edge.branch for edge in self._windows.edges_before(starts, self._branches, set())})
            for starts in (self._reads, self._leaks, self._stores)
        ]
        counts = BranchCounts(len(self._record.branches), len(self._branches), *reaching)
        ranked = _by_tier(matches.values())
        # A module's doubtful gadgets are mostly the kernel's own indices, however few they are.
        is_short = len(ranked) <= _SHORT_LIST and not self._is_kernel
        if is_short and not self._request.doubtful and any(match.doubt for match in ranked):
            self._request = replace(self._request, doubtful=True)
            return self.run()
        listed = [match for match in ranked if self._request.doubtful or not match.doubt]
        return Matches(listed, len(ranked) - len(listed), counts, self._first_loads, is_short)

    def _window_of(
        self, access: IndexedAccess, block: Block, index: int, sharers: set[int], *, is_shown: bool
    ) -> _Window | None:
        record = self._record
        tainted = [node for node in access.inputs if node in self.costs]
        checks = self._branches.intersection(access.length_checks)
        if checks and not self._steering.is_of_unknown_length(access):
            checks = set()
        if not (tainted or checks) or self._windows.is_fenced(block, block.address, access.site):
            return None
        steer = self._steering.of(access) if tainted else None
        # Where every branch counts, the guards only pick the one to show.
        guards = self._guards.branches(access) if steer and (is_shown or not steer.free) else set()
        harmless = {branch for node in access.inputs for branch in record.clamps.get(node, ())}
        guards -= harmless
        guards |= checks
        if checks and not steer:
            steer = Steer(0, False)
            tainted = [node for branch in checks for node in record.branches[branch] if node in self.costs]
        branches = record.branches.keys() if steer and steer.free else guards
        if steer and steer.loosely_clamped and not steer.free:
            branches = record.branches.keys() - harmless | checks
        armed = self._armed_branches if self._may_be_upset(access) else set()
        closes = self._masks.closes(access.site, branches)
        if access.site in self._masks.masked:
            branches, armed = self._unpoisoning.intersection(branches), armed & self._unpoisoning
        if not (branches or armed):
            return None
        starts = {block.address: index + 1}
        edges = self._windows.edges_before(starts, branches | armed if armed else branches, sharers)
        if armed:
            edges = (e for e in edges if e.branch in branches or (e.branch, e.successor) in self._masks.armed)
        if closes:
            edges = (
                e for e in edges if (way := (e.branch, e.successor)) not in self._poisoning or not closes(way)
            )
        return _Window(edges, guards, tainted, steer)

    def _may_be_upset(self, access: IndexedAccess) -> bool:
        """Past an armed edge, a size that confines an index may have been poisoned or cleared."""
        if not (self._armed_branches and self._steering.has_index(access)):
            return False
        reach = self._masks.fixed_ranges.reach(access.site)
        return reach is None or reach >= UNBOUNDED or any(each.span != reach for each in access.pointers)

    def _match(self, access: IndexedAccess) -> Match | None:
        record, request, sharers = self._record, self._request, set[int]()
        position = self._windows.position(access.site)
        tiers = self._tiers
        is_shown = request.doubtful or tiers.may_be_picked(access)
        window = position and self._window_of(access, *position, sharers, is_shown=is_shown)
        if position is None or window is None:
            return None
        (block, index), (before, guards, tainted, steer) = position, window
        candidates, reach = tiers.candidates(access), steer.reach if steer else 0
        is_unlimited = reach == UNBOUNDED and tiers.is_never_checked(access)
        # Of a gadget that is only counted, one edge and one transmit will do.
        in_full = request.doubtful or candidates or is_unlimited
        most = max(request.most_edges, record.limits.scan_guards) if in_full else 1
        if not (nearest := list(islice(before, most))):
            return None
        edges, nearest = nearest[: request.most_edges], nearest[: record.limits.scan_guards]
        complete = len(edges) < request.most_edges
        check = tiers.check(access, candidates, nearest)
        guard = check.edge if check else next((edge for edge in nearest if edge.branch in guards), None)

        _note(self._stores if access.value is None else self._reads, block.address, index + 1)
        kind, transmits, through_memory, soonest = GadgetKind.READ, [], False, 0
        if access.value is None:
            kind = self._store_kind(access)
        else:
            effort = request.transmit_effort if request.doubtful or check or is_unlimited else 0
            new_search = partial(TransmitSearch, record, self._windows, access.site, block, index, effort)
            room = self._window - edges[0].distance
            transmits = [] if effort else (search := new_search()).run_nearby(access.value, room)
            # A first load that is only counted is a gadget with a transmit or without.
            if not transmits and (effort or not self._first_loads):
                transmits = (search := new_search()).run(access.value, room)
            if transmits:
                soonest, complete = min(transmits).distance, complete and search.complete
                sharers, through_memory = sharers | search.sharers, search.through_memory
                _note(self._leaks, block.address, index + 1 + soonest)
                edges = [edge for edge in edges if edge.distance + soonest <= self._window]
            elif self._first_loads:
                kind = GadgetKind.LOAD
            else:
                return None
        doubt = check and tiers.checked_doubt(access, check, reach, soonest)
        if doubt is None:
            doubt = GadgetDoubt.NONE if is_unlimited else tiers.doubt(access, tainted)
        onward = transmits[0].distance if transmits else 0
        likely = [*filter(None, [guard]), *(edge for edge in edges if edge.branch in self._branches)]
        first = next((edge for edge in likely if edge.distance + onward <= self._window), edges[0])
        exact = tiers.index(access)
        sourced = ((tiers.exact, exact), (tiers.requested, tiers.request(access)), (self._taint, tainted))
        taint, nodes = next(each for each in sourced if each[1])
        cost, source = min((taint.costs[node], node) for node in nodes)
        chain = taint.chain(source)
        rank = (
            not exact,
            kind not in _READS,
            check is None,
            check is None or not check.is_direct,
            # Each time that a value waits in memory, it may be mistaken for another.
            min(sum(record.graph.roles[node] is NodeRole.STORE for node in chain[2:]), _MANY_STORES),
            # A walk passes the end of its buffer by little, and a library call is only modelled.
            reach == DRIFTING or (access.site == block.last.address and block.exit is Exit.CALL),
            min(cost, THROUGH_CONTROL) // Trust.ARGUMENT,
            first is not guard,
            first.branch not in self._branches,
            -min(reach, UNBOUNDED).bit_length() // _REACH_BITS,
            kind is GadgetKind.LOAD,
            bool(transmits) and transmits[0].channel is Channel.BRANCH,
            first.distance + onward,
            access.site,
        )
        places = (access.site, first.branch, record.graph.sites[chain[0]])
        if not doubt and record.image.followed.spans and not any(map(record.image.is_own, places)):
            doubt = GadgetDoubt.ELSEWHERE
        edges = [first, *(edge for edge in edges if edge is not first)]
        # A check from this function knows nothing of what its arguments point to.
        is_own = (
            all(edge.outermost == block.function for edge in edges)
            and all(record.graph.roles[pointer.root] is NodeRole.ARGUMENT for pointer in access.pointers)
            and all(transmit.outermost == block.function for transmit in transmits)
        )
        return Match(
            kind=kind,
            access=access.site,
            function=block.function,
            edges=edges,
            transmits=transmits,
            sharers=sharers,
            chain=chain,
            rank=rank,
            complete=complete,
            inputs=tainted,
            lacks_size=bool(steer and steer.lacks_size) and not is_own,
            through_memory=through_memory,
            doubt=doubt,
            reach=reach,
            check=check and (check.edge.branch, check.nodes),
            arrays=set() if doubt else tiers.arrays(access),
        )

    def _store_kind(self, access: IndexedAccess) -> GadgetKind:
        """An index with no bound reaches read-only pages; one with a bound does only if they are near."""
        image = self._record.image
        for pointer in access.pointers:
            address = self._record.memory.addresses.get(pointer.root)
            if address is not None:
                ends = (address + pointer.offset, address + pointer.offset + pointer.span)
                segments = map(image.segment_at, ends)
                if pointer.span >= UNBOUNDED or any(part and not part.writable for part in segments):
                    return GadgetKind.READ_ONLY_STORE
        return GadgetKind.STORE


def _merged(match: Match, other: Match) -> Match:
    """Two accesses of one instruction are one gadget, which only closing both removes."""
    return replace(
        match,
        edges=list(dict.fromkeys([*match.edges, *other.edges])),
        transmits=list(dict.fromkeys([*match.transmits, *other.transmits])),
        sharers=match.sharers | other.sharers,
        complete=False,
    )


def _by_tier(matches: Iterable[Match]) -> list[Match]:
    """One clamp mends all the accesses behind a check, so only one of them is likely.

    That is the nearest read, with the rank of the best.
    """
    behind: dict[object, list[Match]] = {}
    for match in sorted(matches, key=lambda match: match.rank):
        behind.setdefault((not match.doubt and match.check) or id(match), []).append(match)
    arrays, found = set[object](), []
    for group in behind.values():
        first = min(group, key=lambda match: (match.kind not in _READS, match.edges[0].distance))
        others = sorted(
            (each for each in group if each is not first), key=lambda each: each.edges[0].distance
        )
        first = replace(first, stands_for=tuple(each.access for each in others)) if others else first
        if first.arrays & arrays:
            found.append(replace(first, doubt=GadgetDoubt.SAME_ARRAY))
        else:
            found.append(first)
            arrays |= first.arrays
        found += (replace(match, doubt=GadgetDoubt.REPEATED) for match in others)
    return sorted(found, key=lambda match: _DOUBTS.index(match.doubt))


def _note(starts: dict[int, int], block: int, needed: int) -> None:
    starts[block] = min(needed, starts.get(block, needed))
