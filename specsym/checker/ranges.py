"""Checks a function at each value of its ranges, such as every length from 0 to 128, and merges the results.

The screen clears as many cases together as it can, and each of the others is a check of its own. They share
the time-out, and a leak that one has proved is not proved again.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Final

from specsym.binary.image import Image
from specsym.checker.all_cases import AllCases, can_share
from specsym.checker.declassified import ambiguous_lines
from specsym.checker.outcome import distinct_findings
from specsym.checker.pipeline import Pipeline, Request, bounded_by, finished_check
from specsym.checker.screen.fixpoint import OutOfEffort
from specsym.checker.symbolic.leak_budget import CutShort
from specsym.machine.stages.clock import Clock, OutOfTime
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import Leak
from specsym.machine.stages.suspects import Concern, Suspect
from specsym.model.arguments import Case
from specsym.model.findings import Counts, Finding, FunctionReport, Reason, Stats, Status, Verdict
from specsym.model.settings import Budget, Variant
from specsym.model.stops import ENDS_CHECK, Cause
from specsym.summaries.call import Summary

_SEQUENTIAL_SHARE: Final = 1 / 3

type _Checked = Sequence[tuple[Case, FunctionReport]]


def check_cases(
    image: Image,
    request: Request,
    cases: Sequence[Case],
    summaries: Mapping[str, Summary],
    progress: Callable[[int], None],
    spent: float = 0,
) -> FunctionReport:
    """`spent` seconds of the time-out have gone already."""
    started, model, runs = time.monotonic(), request.model, _Runs(image, summaries, progress)
    seconds = request.budget.timeout - spent
    sequential: list[tuple[Case, FunctionReport]] = []
    if Variant.SEQ in model.variants and model.variants[1:] and not model.observe_at:
        # Speculation at one length may take all the time, and must not hide a plain leak at another.
        quick = replace(request, model=replace(model, variants=(Variant.SEQ,)))
        deadline = started + _SEQUENTIAL_SHARE * seconds
        for case, report in runs.each(quick, cases, deadline, tries_placements=request.budget.exhaustive):
            if proved := tuple(each for each in report.findings if each.status is Status.OBSERVABLE):
                sequential.append((case, replace(report, findings=proved)))
    leaking = [case for case, _ in sequential]
    checked = runs.each(request, cases, started + seconds, first=leaking)
    if not checked:
        checked = [(cases[0], FunctionReport(image.target.name, request.function.name, Verdict.UNKNOWN, ()))]
    whole = [*runs.unchecked(len(cases)), *runs.ambiguous_declassifications()]
    report = _merged(checked, _findings([*sequential, *checked]), whole)
    stats = replace(
        report.stats, instructions=runs.instructions, seconds=round(time.monotonic() - started, 3)
    )
    return replace(report, stats=stats)


class _Ended(Exception):
    """The cases that are left will not be checked."""


class _Runs:
    _request: Request
    _deadline: float

    def __init__(
        self, image: Image, summaries: Mapping[str, Summary], progress: Callable[[int], None]
    ) -> None:
        self._image = image
        self._summaries = summaries
        self._progress = progress
        self._assumed_at: set[int] = set()
        self._last: FunctionUnderTest | None = None
        self._ending: Reason | None = None
        self._clocks: list[Clock] = []
        self._checked: list[tuple[Case, FunctionReport]] = []
        self._last_instruction = sys.maxsize
        """Where to end, since the function is known to leak."""
        self.left: dict[Case, None] = {}
        """The cases that have no result yet, in order."""

    @property
    def instructions(self) -> int:
        return sum(clock.instructions for clock in self._clocks)

    def each(
        self,
        request: Request,
        cases: Sequence[Case],
        deadline: float,
        *,
        first: Iterable[Case] = (),
        tries_placements: bool = True,
    ) -> _Checked:
        """Up to the first whose result ends the run. One report stands for all that were cleared together."""
        self._request, self._deadline, self._last_instruction = request, deadline, sys.maxsize
        self._checked, self.left = [], dict.fromkeys(cases)
        if self._ending and self._ending.cause is Cause.INTERRUPTED:
            return []
        self._ending = None
        try:
            for case in first:
                self._check_alone(case)
            if can_share(request, list(self.left)):
                self._check_together(list(self.left), tries_placements)
            for case in list(self.left):
                self._check_alone(case)
        except KeyboardInterrupt:
            self._ending = Reason(Cause.INTERRUPTED, "")
        except OutOfTime:
            self._ending = Reason(Cause.TIMEOUT, "")
        except OutOfEffort:
            self._ending = Reason(Cause.LIMIT, "")
        except _Ended:
            pass
        return self._checked

    def _new_clock(self) -> Clock:
        self._clocks.append(
            Clock(self._deadline - time.monotonic(), lambda _: self._progress(self.instructions))
        )
        return self._clocks[-1]

    def _check_alone(self, case: Case) -> None:
        request = self._request
        if self.instructions > self._last_instruction:
            raise OutOfEffort
        check = finished_check(self._image, request.in_case(case), self._summaries, self._new_clock())
        report = self._keep(case, check)
        del self.left[case]
        # At observation points, one leak can hide or show another.
        if not request.model.observe_at:
            self._request = replace(request, proven=request.proven | _answered(check, request))
        if report.verdict is Verdict.LEAK and check.function.is_speculative:
            self._last_instruction = min(
                self.instructions + check.function.limits.fruitless_range_effort, sys.maxsize
            )
        if ending := _ending(report, request.budget):
            self._ending = ending
            raise _Ended

    def _check_together(self, cases: Sequence[Case], tries_placements: bool) -> None:
        clock = self._new_clock()
        together = AllCases(self._image, self._request, cases, self._summaries, clock)
        together.last_instruction = self._last_instruction - self.instructions
        together.tries_placements = tries_placements
        with bounded_by(self._image, clock):
            for case in together.given_up():
                self._check_alone(case)
                together.ignored = self._request.proven
                together.last_instruction = self._last_instruction - self.instructions + clock.instructions
        if together.check and together.left:
            self._keep(together.base, together.check)
        self.left = {}

    def _keep(self, case: Case, check: Pipeline) -> FunctionReport:
        self._checked.append((case, report := check.report()))
        self._last = check.function
        self._assumed_at.update(address for address, _ in check.results.tally.assumptions)
        return report

    def unchecked(self, total: int) -> list[Reason]:
        if not self.left:
            return []
        ending = self._ending or Reason(Cause.INTERRUPTED, "")
        first, *rest = self.left
        message = f"{1 + len(rest)} of {total} cases were not checked in full, the first at {first}"
        hints = {Cause.TIMEOUT: "raise --timeout, or narrow the range", Cause.LIMIT: CutShort("").hint}
        return [Reason(ending.cause, message, hint=hints.get(ending.cause, ending.hint))]

    def ambiguous_declassifications(self) -> list[Reason]:
        """Each case may use another branch of one line."""
        stops = ambiguous_lines(self._last, self._assumed_at) if self._last else ()
        return [
            Reason(stop.cause, stop.message, self._image.place(stop.address or 0), stop.hint)
            for stop in stops
        ]


def _answered(check: Pipeline, request: Request) -> set[Suspect]:
    """Its leaks and dead ends. Once the function is known to leak, all that is undecided in its windows."""
    leaks = set(map(_suspect, check.results.leaks))
    if not leaks and all(each.concern is Concern.STOP for each in request.proven):
        return set(check.dead_ends)
    return leaks | {each for each in check.undecided if each.transient}


def _suspect(leak: Leak) -> Suspect:
    is_transient = leak.variant is not Variant.SEQ
    caller = leak.returns[0] if is_transient and leak.returns else 0
    return Suspect(leak.transmit, is_transient, Concern.LEAK, caller)


def _ending(report: FunctionReport, budget: Budget) -> Reason | None:
    """A search that was cut short because the function leaks would be as fruitless in every other case."""
    causes = (
        (*ENDS_CHECK, Cause.LIMIT) if report.verdict is Verdict.LEAK and not budget.exhaustive else ENDS_CHECK
    )
    return next((reason for cause in causes for reason in report.reasons if reason.cause is cause), None)


def _merged(checked: _Checked, findings: tuple[Finding, ...], whole: Sequence[Reason]) -> FunctionReport:
    reports = [report for _, report in checked]
    reasons = (*_reasons(checked), *whole)
    statuses = {finding.status for finding in findings}
    verdict = Verdict.UNKNOWN if reasons or Status.CANDIDATE in statuses else Verdict.SECURE
    counts = [astuple(report.stats.counts) for report in reports if report.stats.counts]
    return replace(
        reports[-1],
        verdict=Verdict.LEAK if Status.OBSERVABLE in statuses else verdict,
        reasons=reasons,
        stats=Stats(counts=Counts(*map(max, zip(*counts, strict=True))) if counts else None),
        findings=findings,
        assumptions=_union(report.assumptions for report in reports),
        notes=_union(report.notes for report in reports),
        only_out_of_bounds=all(report.only_out_of_bounds for report in reports),
    )


def _union[T](groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _findings(checked: _Checked) -> tuple[Finding, ...]:
    return distinct_findings(
        [_naming(case, finding) for case, report in checked for finding in report.findings]
    )


def _naming(case: Case, finding: Finding) -> Finding:
    if finding.witness is None:
        return finding
    return replace(finding, witness=replace(finding.witness, inputs=(*case.values, *finding.witness.inputs)))


def _reasons(checked: _Checked) -> list[Reason]:
    found: defaultdict[Reason, list[Case]] = defaultdict(list)
    for case, report in checked:
        for reason in report.reasons:
            found[reason].append(case)
    # A secret need not exist, or be read, at every length: one case in which all are settles that.
    has_read_secrets = any(
        not case.has_empty_buffer and all(reason.cause is not Cause.NO_SECRET for reason in report.reasons)
        for case, report in checked
    )
    return [
        replace(reason, message=f"{reason.message} ({_described(cases)})")
        for reason, cases in found.items()
        if reason.cause is not Cause.AMBIGUOUS_DECLASSIFICATION
        and not (reason.cause is Cause.NO_SECRET and has_read_secrets)
    ]


def _described(cases: Sequence[Case]) -> str:
    return f"at {cases[0]}" + (f", and {len(cases) - 1} more" if cases[1:] else "")
