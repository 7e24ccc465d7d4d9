"""Clears the cases of a range together, as far as the screen can. The others need checks of their own."""

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from specsym.binary.image import Image
from specsym.checker.leftover_secrets import LeftoverSecrets
from specsym.checker.pipeline import Pipeline, bounded_by, screen_function
from specsym.checker.possible_secrets import rest_of_secret_argument
from specsym.checker.request import Request, add_case
from specsym.checker.screen.cases import CaseScreen
from specsym.checker.screen.screening import ScreenedSuspect, Screening
from specsym.machine.entry.variants import variant_of
from specsym.machine.stages.clock import Clock, OutOfTime
from specsym.machine.stages.suspects import Suspect
from specsym.machine.state import Misprediction
from specsym.model.arguments import Argument, Case
from specsym.model.placement import Placement
from specsym.model.settings import Variant
from specsym.model.stops import Cause, Stop
from specsym.summaries.call import Summary
from specsym.summaries.library import Library


class _NeedsExtension(Exception):
    pass


class _ForksTooRough(Exception):
    """A case was suspect and shows no leak, perhaps because paths at different placements were joined."""


def can_share(request: Request, cases: Sequence[Case]) -> bool:
    """Set-up calls decide which globals are unknown, and a store bypass remembers the windows of its run."""
    model = request.model
    is_plain = not (model.observe_at or request.looks_for_reads or Variant.STL in model.variants)
    return is_plain and request.budget.screen and len(cases) > 1 and len({case.setup for case in cases}) == 1


class AllCases:
    """It takes the steps of `finished_check`, each for all the cases that are left."""

    def __init__(
        self,
        image: Image,
        request: Request,
        cases: Sequence[Case],
        summaries: Mapping[str, Summary],
        clock: Clock,
        *,
        lists_suspects: bool = False,
    ) -> None:
        self._image, self._summaries, self._clock = image, summaries, clock
        self._lists_suspects = lists_suspects
        self._forks = True
        self.left = list(cases)
        """Those that have not been given up. They are clear once `given_up` has ended."""
        self.base = next((case for case in reversed(cases) if not case.has_empty_buffer), cases[-1])
        self._request = request.in_case(self.base)
        self.ignored: Set[Suspect] = request.proven
        self.last_instruction = sys.maxsize
        """Past this on the clock, it raises `OutOfEffort`."""
        self.check: Pipeline | None = None
        """In the end, it has the results for the cases that are left."""
        self.listed: Screening | None = None
        self.has_too_many_placements = False
        self.tries_placements = True
        """If not, it clears no case, and only gives up those that are suspect at the first placement."""

    def given_up(self) -> Iterator[Case]:
        """In between, the caller may change `ignored` and `last_instruction`."""
        check = None
        while check is None:
            try:
                check = yield from self._every_step(self._request)
            except _NeedsExtension:
                self._image = self._image.extended
            except _ForksTooRough:
                self._forks = False
        if not self.tries_placements:
            return
        if self._lists_suspects or not (check.results.stops or check.placements.shortfall()):
            self.check = check
        else:
            yield from self._give_up(self.left.copy())

    def _give_up(self, cases: Sequence[Case]) -> Iterator[Case]:
        for case in cases:
            self.left.remove(case)
            yield case

    def _every_step(
        self, request: Request, added: tuple[Argument, ...] = ()
    ) -> Generator[Case, None, Pipeline]:
        """Each case gets the `added` arguments too."""
        check, possible = (yield from self._screened(request, added)), None
        has_placements_left = self.tries_placements
        while self.left:
            library, arguments = (
                Library(self._image, self._summaries),
                [c.arguments + added for c in self.left],
            )
            leftovers = LeftoverSecrets(request, check.function, library, arguments)
            if leftovers.request is not None:
                request, has_placements_left = leftovers.request, self.tries_placements
                check = yield from self._screened(request, added)
                continue
            possible, read = leftovers.possible, len(check.function.initial.globals_read)
            if has_placements_left:
                has_placements_left = False
                yield from self._at_other_placements(check, request, added)
            if len(check.function.initial.globals_read) == read:
                break
        if self.left and possible:
            yield from self._try_possible_secret(possible.request, added)
        if self.left and not added and (possible := rest_of_secret_argument(request, check.function)):
            yield from self._try_possible_secret(
                request, possible.request.arguments[len(request.arguments) :]
            )
        return check

    def _try_possible_secret(self, request: Request, added: tuple[Argument, ...]) -> Iterator[Case]:
        other = yield from self._every_step(request, added)
        if self.tries_placements and not self._lists_suspects and other.placements.shortfall():
            yield from self._give_up(self.left.copy())

    def _at_other_placements(
        self, check: Pipeline, request: Request, added: tuple[Argument, ...]
    ) -> Iterator[Case]:
        placements = check.placements
        is_worth_a_try = placements.are_many and not check.function.observer.low_bits.need_real_placements
        if self.left and is_worth_a_try and (everywhere := self._at_every_placement(request, added)):
            placements.are_covered = True
            check.results.tally.absorb(everywhere.results.tally)
            check.absorb_reads(everywhere)
        for placement in () if placements.are_covered else placements.unchecked(request.limits.placements):
            # Then each case is checked by itself, and perhaps only a few need so many.
            self.has_too_many_placements |= placements.count > request.limits.placements
            if not self.left or self.has_too_many_placements:
                break
            other = yield from self._screened(replace(request, placement=placement), added)
            placements.add(placement, other.function.observer)
            check.results.add_placement(other.results)
            check.absorb_reads(other)

    def _at_every_placement(self, request: Request, added: tuple[Argument, ...]) -> Pipeline | None:
        """None unless every case is clear when the low bits of pointers are unknown."""
        check = self._check(request, added)
        low_bits = check.function.observer.low_bits
        low_bits.are_unknown = low_bits.forks = True
        with suppress(OutOfTime), self._clock.share(request.limits.all_placements_share):
            total = Screening(check.function, suspects_reads=False)
            if next(self._doubtful(check, added, total, lists_suspects=False), None) is None:
                return None if low_bits.need_real_placements else check
        return None

    def _check(self, request: Request, added: tuple[Argument, ...]) -> Pipeline:
        request = replace(request, arguments=request.arguments + added)
        check = Pipeline(self._image, request, self._summaries, self._clock)
        low_bits = check.function.observer.low_bits
        # Code that is yet to be repaired masks stray pointers, and each would multiply the placements.
        low_bits.forks, low_bits.counts_windows = self._forks, not self._lists_suspects
        return check

    def _screened(self, request: Request, added: tuple[Argument, ...]) -> Generator[Case, None, Pipeline]:
        check = self._check(request, added)
        total = Screening(check.function, suspects_reads=False)
        if self._lists_suspects:
            total = self.listed = self.listed or total
        for case in self._doubtful(check, added, total, lists_suspects=self._lists_suspects):
            yield from self._give_up([case])
            if check.function.observer.low_bits.has_forked and not self.ignored:
                raise _ForksTooRough
        self._require_instructions(total.suspects.keys())
        check.conclude()
        return check

    def _doubtful(
        self, check: Pipeline, added: tuple[Argument, ...], total: Screening, *, lists_suspects: bool
    ) -> Iterator[Case]:
        function, cases, entries = check.function, self.left.copy(), {}
        own = replace(function.entry)
        for number, case in enumerate(cases):
            self._clock.tick()
            laid_out = add_case(function, replace(check.request, arguments=case.arguments + added))
            if entry := variant_of(own, laid_out):
                entries[number] = entry
                own.assumptions += [each for each in entry.assumptions if each not in own.assumptions]
                own.notes += [each for each in entry.notes if each not in own.notes]
            else:
                yield case
        screen = CaseScreen(function, entries, total, lists_suspects=lists_suspects)
        screen.ignored, screen.last_instruction = self.ignored, self.last_instruction
        for number, suspects in screen.given_up(tries_last=check.request.placement == Placement()):
            self._require_instructions(suspects)
            yield cases[number]
            screen.ignored, screen.last_instruction = self.ignored, self.last_instruction
        function.entry.calls, function.entry.stored, function.entry.buffers = (
            own.calls,
            own.stored,
            own.buffers,
        )
        check.results.tally.absorb(total.tally)
        check.results.tally.finished = True  # or the case was given up

    def _require_instructions(self, suspects: Set[Suspect]) -> None:
        if any(self._image.needs_extension(each.address) for each in suspects):
            raise _NeedsExtension


class ListedSuspects(NamedTuple):
    by_source: Mapping[Misprediction, Set[Suspect]]
    details: Mapping[Suspect, ScreenedSuspect | Stop]
    failure: Cause | None
    """Time ran out, or there were too many placements. These are then the ones met until then."""


def screen_cases(
    image: Image, request: Request, cases: Sequence[Case], summaries: Mapping[str, Summary], clock: Clock
) -> ListedSuspects:
    """Only the first stage, for every case. It may list more than screening each by itself would."""
    found: list[Screening] = []
    alone, failure = [request.in_case(case) for case in cases] or [request], None
    if can_share(request, cases):
        together = AllCases(image, request, cases, summaries, clock, lists_suspects=True)
        try:
            with bounded_by(image, clock):
                alone = [request.in_case(case) for case in together.given_up()]
        except OutOfTime:
            alone, failure = [], Cause.TIMEOUT
        failure = failure or (Cause.LIMIT if together.has_too_many_placements else None)
        found += [together.listed] if together.listed else []
    for each in alone:
        if (screen := screen_function(image, each, summaries, clock)) is None:
            failure = Cause.TIMEOUT
            break
        found.append(screen.result)
    for other in found[1:]:
        found[0].absorb(other)
    return ListedSuspects(*((found[0].by_source, found[0].suspects) if found else ({}, {})), failure)
