"""Checks one function. The screen lists suspects, concrete runs and then the search yield a witness for
each that they can, replay confirms those, and the results become a report."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from specsym.binary.image import Image
from specsym.checker import unproved
from specsym.checker.leftover_secrets import LeftoverSecrets
from specsym.checker.outcome import CheckResults
from specsym.checker.placements import Placements
from specsym.checker.possible_secrets import PossibleSecret, rest_of_secret_argument
from specsym.checker.request import Request, prepare, validate
from specsym.checker.screen.screen import Screen
from specsym.checker.start.state import within_time
from specsym.checker.symbolic.leak_budget import CutShort, LeakBudget
from specsym.machine.execution.host import HARNESS_ASSUMPTION
from specsym.machine.stages.clock import Clock, OutOfTime
from specsym.machine.stages.leaks import Leak
from specsym.machine.stages.suspects import Concern, Suspect
from specsym.machine.values.arithmetic import SolverValues
from specsym.model.findings import FunctionReport
from specsym.model.settings import Variant
from specsym.model.stops import ENDS_CHECK, Cause, Stop
from specsym.summaries.call import Summary
from specsym.summaries.library import Library

if TYPE_CHECKING:
    from specsym.checker.confirmation import WitnessReplayer
    from specsym.checker.symbolic.prover import Prover, UnreplayedLeak
    from specsym.checker.symbolic.search import Search

__all__ = [
    "Pipeline",
    "Request",
    "bounded_by",
    "check_function",
    "finished_check",
    "screen_function",
    "validate",
]


def check_function(
    image: Image,
    request: Request,
    summaries: Mapping[str, Summary] | None = None,
    progress: Callable[[int], None] | None = None,
    spent: float = 0,
) -> FunctionReport:
    """What was found before a time-out or an interruption is kept. `spent` seconds have gone already."""
    return finished_check(image, request, summaries, Clock(request.budget.timeout - spent, progress)).report()


def finished_check(
    image: Image, request: Request, summaries: Mapping[str, Summary] | None, clock: Clock
) -> "Pipeline":
    try:
        with within_time(image, clock):
            check = Pipeline(image, request, summaries, clock)
    except OutOfTime:  # in the constructors, which a check of the file's own globals does not run
        as_filed = replace(request, model=replace(request.model, initial_globals=True))
        check = Pipeline(image, as_filed, summaries, clock)
        check.results.stops.append(_time_out(request))
        return check
    return _finished(check, tries_arguments=True)


def _finished(check: "Pipeline", *, tries_arguments: bool) -> "Pipeline":
    while wider := _with_every_placement(check := check.run()):
        check = check.restarted(wider)
    _try_possible_secret(check, check.possible_leftovers)
    if tries_arguments:
        _try_possible_secret(check, rest_of_secret_argument(check.request, check.function))
    return check


def _with_every_placement(check: "Pipeline") -> Request | None:
    """Completes the check, unless it has to start again with more secrets. Then it returns that request."""
    if wider := check.with_leftover_secrets():
        return wider
    # Expected leaks settle a scan's gadget, wherever the objects lie.
    if check.placements.count == 1 or check.was_cut_short or check.results.expected:
        return None
    read = len(check.function.initial.globals_read)
    _at_other_placements(check, replace(check.request, expected=()))
    return check.with_leftover_secrets() if len(check.function.initial.globals_read) > read else None


def _try_possible_secret(check: "Pipeline", possible: PossibleSecret | None) -> None:
    """A function is `secure` only if it stays so when the inputs that may be secret are."""
    results = check.results
    # Another length may settle that no secret was read.
    is_open = any(stop.cause is not Cause.NO_SECRET for stop in results.stops)
    if possible is None or results.leaks or results.expected or is_open:
        return
    other = _finished(check.restarted(replace(possible.request, expected=())), tries_arguments=False)
    if other.results.leaks:
        results.stops.append(possible.stop)
    else:  # What only may be secret need not be read.
        stops = (*other.results.stops, other.placements.shortfall())
        results.stops += [stop for stop in stops if stop and stop.cause is not Cause.NO_SECRET]


def screen_function(
    image: Image, request: Request, summaries: Mapping[str, Summary], clock: Clock
) -> Screen | None:
    """Only the first stage. None if time runs out."""
    check = Pipeline(image, replace(request, budget=replace(request.budget, screen=True)), summaries, clock)
    with bounded_by(image, clock):
        check.screen(share=1)
    return (
        screen_function(image.extended, request, summaries, clock) if check.needs_extension() else check.guide
    )


@contextmanager
def bounded_by(image: Image, clock: Clock) -> Iterator[None]:
    """Stages run within this. It ends with `OutOfTime` when the clock runs out."""
    thresholds = gc.get_threshold()
    # The stages make millions of small objects and hardly any cycles, so collecting often only costs.
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        with within_time(image, clock):
            yield
    finally:
        gc.set_threshold(*thresholds)


def _sequential(transmit: int) -> Suspect:
    return Suspect(transmit, False, Concern.LEAK)


def _time_out(request: Request, search: "Search | None" = None) -> Stop:
    message = f"not finished after {request.budget.timeout:g} s"
    spot = search.hot_spots.busiest() if search else None
    if spot is None:
        return Stop(Cause.TIMEOUT, message, hint="raise --timeout, or declare more with --args")
    return Stop(Cause.TIMEOUT, f"{message}; {spot.description}", spot.address, spot.hint)


def _at_other_placements(first: "Pipeline", request: Request) -> None:
    placements, results, budget = first.placements, first.results, LeakBudget(first.function)
    could_fork = first.function.observer.low_bits.could_fork
    request = replace(request, proven=first.skipped | first.dead_ends)
    for are_unknown in (*[False] * could_fork, *[True] * placements.are_many):
        if results.leaks or len(results.stops) > len(first.dead_ends):
            break
        everywhere = first.restarted(request)
        with first.interruptible():
            placements.are_covered = everywhere.is_clear_at_every_placement(are_unknown=are_unknown)
        if placements.are_covered:
            first.absorb_reads(everywhere)
            results.tally.absorb(everywhere.results.tally)
            return
        if everywhere.function.observer.low_bits.need_real_placements:
            break
    effort = first.function.clock.effort
    for placement in placements.unchecked(request.limits.placements):
        budget.found(results.leaks)
        has_given_up = any(isinstance(stop, CutShort) for stop in results.stops)
        if first.was_cut_short or has_given_up or not budget.allows_restart(effort):
            return
        spent = first.function.clock.effort - effort
        if placements.count > request.limits.placements and spent > request.limits.endless_placement_effort:
            return
        other = first.restarted(replace(request, placement=placement)).run()
        placements.add(placement, other.function.observer)
        results.add_placement(other.results)
        first.absorb_reads(other)


class Pipeline:
    """The stages of one check, at one placement."""

    def __init__(
        self,
        image: Image,
        request: Request,
        summaries: Mapping[str, Summary] | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._image = image
        self.request = request
        self._summaries = summaries
        self._library = Library(image, summaries or {})
        self.function = prepare(image, request, self._library, clock or Clock(request.budget.timeout))
        self.placements = Placements(self.function.observer)
        self.values = SolverValues(self.function.initial.domain)
        self.results = CheckResults()
        self.guide: Screen | None = None
        """The screen, once it has finished."""
        self._running: Search | None = None
        self.possible_leftovers: PossibleSecret | None = None
        self._concrete: list[Leak] = []
        self.skipped: frozenset[Suspect] = request.proven
        """Proved already, so that the search leaves them out."""
        self.undecided: Set[Suspect] = frozenset()
        """Those at which the search failed or stopped. The report gives a reason for each."""
        self.dead_ends: frozenset[Suspect] = frozenset()
        """The unsupported instructions among them, in windows. No other case or placement gets past one."""

    def restarted(self, request: Request, image: Image | None = None) -> "Pipeline":
        """Another check, in the time that is left."""
        return Pipeline(image or self._image, request, self._summaries, self.function.clock)

    def run(self) -> "Pipeline":
        """Returns the check with the results: AVX-512 or x87 code starts again with those registers."""
        with self.interruptible():
            if self.find_expected():
                self._run_stages()
            self.conclude()
        if self.was_cut_short or not self.needs_extension():
            return self
        again = self.restarted(self.request, self._image.extended).run()
        again.results.leaks = again.results.leaks or self.results.leaks
        return again

    def _run_stages(self) -> None:
        request, limits = self.request, self.function.limits
        if not self._suits_concrete_runs:
            if self.screen() and not self.needs_extension():
                self.solve()
            return
        # On arithmetic that branches on secrets, the screen may never settle.
        started = self.function.clock.remaining
        if not self.screen(seconds_when_suspect=limits.screen_seconds_when_suspect) or self.needs_extension():
            return
        had_time = self.function.clock.remaining > (1 - limits.screen_share) * started
        self.run_concretely()
        if self.guide is None and self._concrete and not request.budget.exhaustive:
            self.results.stops.append(CutShort("only the paths of the concrete runs were checked to the end"))
            return
        if self.guide is None and had_time and (not self.screen() or self.needs_extension()):
            return
        if self.guide is None or self.guide.suspects - self._proven or not self._concrete:
            self.solve()

    @property
    def _suits_concrete_runs(self) -> bool:
        model, entry = self.function.model, self.function.entry
        is_plain = not (model.observe_at or entry.constraints or self._image.arch.builds_addresses)
        return self.request.budget.screen and Variant.SEQ in model.variants and is_plain

    def run_concretely(self) -> None:
        """For the suspects that need no misprediction; or for any, if the screen did not see all."""
        limits, clock, results = self.function.limits, self.function.clock, self.results
        wanted = {each.address for each in results.unproved.keys() - self._proven if not each.transient}
        if not wanted:
            return
        from specsym.checker.concrete.search import ConcreteSearch

        saw_all = self.guide and all(s.transient or s.concern is Concern.LEAK for s in self.guide.suspects)
        search = ConcreteSearch(self.function, self._library, wanted if saw_all else None)
        try:
            with suppress(OutOfTime), clock.share(limits.concrete_share):
                for pair in search.run():
                    for leak in self._replayer.confirm_together(*pair):
                        search.settle(leak)
                        if _sequential(leak.transmit) not in self.skipped:
                            self._concrete.append(leak)
        finally:
            results.leaks = self._concrete.copy()
            results.tally.took_secret |= bool(results.leaks)
            results.unproved |= {_sequential(at): leak for at, leak in search.open.items()}
        if search.effort > limits.short_run_effort or len(self._concrete) > limits.short_run_leaks:
            self.skipped |= {_sequential(leak.transmit) for leak in self._concrete}

    def with_leftover_secrets(self) -> Request | None:
        if not (self.results.leaks or self._has_met_expected or self.was_cut_short):
            with self.interruptible():
                leftovers = LeftoverSecrets(self.request, self.function, self._library)
                self.possible_leftovers = leftovers.possible
                return leftovers.request
        return None

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            with self.bounded():
                yield
        except KeyboardInterrupt:
            self.results.stops.append(Stop(Cause.INTERRUPTED, "interrupted"))

    @contextmanager
    def bounded(self) -> Iterator[None]:
        """Turns running out of time into a reason."""
        try:
            with bounded_by(self._image, self.function.clock):
                yield
        except OutOfTime:
            self.results.stops.append(_time_out(self.request, self._running))

    @property
    def was_cut_short(self) -> bool:
        return any(stop.cause in ENDS_CHECK for stop in self.results.stops)

    def find_expected(self) -> bool:
        """Returns whether the function is still to be checked."""
        if not any(expected.transmits for expected in self.request.expected):
            return True
        from specsym.checker.expected_leaks import as_scanned, find_expected

        aimed = self.restarted(as_scanned(self.request))
        for leak in find_expected(aimed.function, aimed.values, self.request.expected, aimed.replay):
            self.results.expected.append(leak)
        if not self._has_met_expected:
            return True
        self.results.stops.append(Stop(Cause.LIMIT, "only the candidates in it were looked for"))
        return False

    @property
    def _has_met_expected(self) -> bool:
        wanted = self.request.expected
        return bool(wanted) and all(expected.is_met_by(self.results.expected) for expected in wanted)

    def screen(self, share: float | None = None, seconds_when_suspect: float = math.inf) -> bool:
        """Returns whether anything is left for the search."""
        if not self.request.budget.screen:
            return True
        screen = Screen(
            self.function,
            suspects_reads=self.request.looks_for_reads,
            seconds_when_suspect=seconds_when_suspect,
            ignored=self.skipped,
            ends_at_suspect=self.function.observer.low_bits.forks,
        )
        try:
            with self.function.clock.share(share or self.request.limits.screen_share):
                self.results.tally = screen.run().tally
        except OutOfTime:
            return True
        finally:
            self.function.clock.end_after(math.inf)
            self.results.unproved = unproved.from_screen(
                screen.result.suspects, self.request.function.address
            )
        self.guide = screen
        return bool(screen.suspects - self._proven) or self._assumes()

    def is_clear_at_every_placement(self, *, are_unknown: bool) -> bool:
        """By one screen that forks on offsets. Other low bits `are_unknown`, or must not matter."""
        low_bits = self.function.observer.low_bits
        low_bits.forks, low_bits.are_unknown = True, are_unknown
        self.screen(self.request.limits.all_placements_share)
        is_clear = self.guide is not None and not self.guide.suspects - self._proven
        return is_clear and not (low_bits.need_real_placements if are_unknown else low_bits.periods)

    def absorb_reads(self, other: "Pipeline") -> None:
        """Code that runs only at another placement may read further globals."""
        self.function.initial.globals_read |= other.function.initial.globals_read

    @property
    def _proven(self) -> frozenset[Suspect]:
        """A site that leaks without speculation is reported only as that."""
        proven = self.skipped
        return proven.union(
            each
            for each in (self.guide.suspects if self.guide and proven else ())
            if each._replace(transient=False, context=0) in proven
        )

    def _assumes(self) -> bool:
        """Only the solver can tell whether assumptions leave a feasible path."""
        assumptions = (message for _, message in self.results.tally.assumptions)
        return HARNESS_ASSUMPTION in assumptions or bool(self.function.entry.constraints)

    def needs_extension(self) -> bool:
        """Whether a stage has stopped at an instruction that `Image.extended` supports."""
        suspects = self.guide.suspects if self.guide else ()
        return any(
            self._image.needs_extension(each.address or 0) for each in (*suspects, *self.results.stops)
        )

    def solve(self) -> None:
        """One hard query must not hold up an easy leak, so z3 gets its whole time only in a second search."""
        limits = self.function.limits
        seconds = limits.first_query_seconds
        while True:
            search = self._running = self.new_search()
            search.prover.limit_queries(seconds)
            try:
                for leak in self.replay(search.prover, search.run()):
                    self.results.add(leak)
            finally:
                self.collect(search)
            self._running = None
            is_open = self.results.stops and not search.prover.is_leaking
            if is_open and search.prover.queries.ran_out and seconds < limits.query_seconds:
                seconds = limits.query_seconds
            elif not self.function.bounds.revised():
                break
        self.results.unproved = unproved.left_by_search(
            self.results.unproved, search.prover.stops, self.guide
        )

    def replay(self, prover: "Prover", witnesses: Iterable["UnreplayedLeak"]) -> Iterator[Leak]:
        """The leaks that replay confirms. A time-out leaves a moment for those found just before it."""
        try:
            yield from self._confirmed(prover, witnesses)
        except OutOfTime:
            with self.function.clock.overtime(self.request.limits.last_replay_seconds):
                yield from self._confirmed(prover, prover.take_unreplayed())
            raise

    def _confirmed(self, prover: "Prover", witnesses: Iterable["UnreplayedLeak"]) -> Iterator[Leak]:
        for suspect, leak, others in witnesses:
            prover.settle(suspect, replayed := self._replayer.confirm(leak, others))
            if isinstance(replayed, Leak):
                yield replayed

    @cached_property
    def _replayer(self) -> "WitnessReplayer":
        from specsym.checker.confirmation import WitnessReplayer

        return WitnessReplayer(self.function, self._library)

    def new_search(self) -> "Search":
        # These load z3. Most secure functions never get here.
        from specsym.checker.observe.secret_jump_targets import PointProver
        from specsym.checker.symbolic.prover import Prover
        from specsym.checker.symbolic.search import Search

        self.results.leaks = self._concrete.copy()
        kind = PointProver if self.function.model.observe_at else Prover
        prover = kind(self.function, self.values, self.guide, reports_reads=self.request.looks_for_reads)
        prover.closed |= self._proven
        prover.budget.found(self._concrete)
        # A path with no suspect ahead may still show which object an instruction means.
        return Search(
            prover, leaves_paths=not self.function.bounds.lacks_evidence, must_finish=self._assumes()
        )

    def collect(self, search: "Search") -> None:
        prover, results = search.prover, self.results
        concrete = {_sequential(leak.transmit) for leak in self._concrete}
        results.stops = [stop for suspect, stop in prover.stops.items() if suspect not in concrete]
        self.undecided = {each for each, stop in prover.stops.items() if not isinstance(stop, CutShort)}
        self.dead_ends = frozenset(
            each
            for each in self.undecided
            if each.transient and prover.stops[each].cause is Cause.UNSUPPORTED_INSTRUCTION
        )
        results.unproved = unproved.with_reasons(results.unproved, prover.proved | self._proven, prover.stops)
        screened, results.tally = results.tally, prover.tally
        results.tally.absorb(screened)
        if prover.cannot_be_secure or concrete or search.left_paths:
            # The search goes only as far as the suspects, and may not have gone everywhere.
            results.tally.finished |= screened.finished
            results.tally.points |= screened.points

    def conclude(self) -> None:
        results = self.results
        if results.leaks and self.function.model.observe_at:
            from specsym.checker.observe.points import PointObserver

            replay, flushing = self._replayer.at_points, results.tally.flushing
            points = PointObserver(self.function, self.values, self.guide, replay, results.leaks, flushing)
            try:
                results.tally.points = points.settle()
            finally:
                results.leaks, results.stops = points.leaks, results.stops + points.stops
        results.conclude(self.function)

    def report(self) -> FunctionReport:
        request, results = self.request, self.results
        if shortfall := self.placements.shortfall():
            results = replace(results, stops=[*results.stops, shortfall])
        return results.report(
            self._image,
            request.function.name,
            self.function.clock,
            with_reads=request.report_reads,
            first_loads=request.first_loads,
        )
