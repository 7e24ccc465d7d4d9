"""Analyses a file as `check` does, function by function."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final, NamedTuple

from specsym.binary.cfg import Exit, Program
from specsym.harden.builds import Build
from specsym.harden.plan.placement import TransientPath
from specsym.harden.results import Scope
from specsym.harden.verify.analysis import Analysis, run_on
from specsym.harden.verify.out_of_bounds import only_out_of_bounds
from specsym.harden.verify.probe import OpenScreen, ProbeMemory, ScreenProbe, moved
from specsym.harden.verify.suspects import Suspects, SuspectsJob
from specsym.jobs.function import FunctionJob
from specsym.jobs.job import Job
from specsym.jobs.runner import Progress, RunnerOptions
from specsym.model.findings import Finding, FunctionReport, Reason, Status
from specsym.model.settings import Variant
from specsym.model.stops import Cause

_CLEARS_NOTHING: Final = frozenset(
    {Cause.TIMEOUT, Cause.LOOP_BOUND, Cause.LIMIT, Cause.WORKER_FAILED, Cause.INTERNAL_ERROR}
)
"""After these, any suspect may be left unsettled. The other causes concern their own place."""


class _Checked(NamedTuple):
    position: int
    """Among the analyser's jobs."""
    job: FunctionJob
    """Of the target."""
    report: FunctionReport


@dataclass
class JobOutcome:
    """What one job gives in one build."""

    report: FunctionReport
    open_paths: set[TransientPath] = field(default_factory=set)
    proven: set[TransientPath] = field(default_factory=set)
    screens: list[OpenScreen] = field(default_factory=list)

    def add(self, build: Build, screen: SuspectsJob, paths: set[TransientPath]) -> None:
        self.open_paths |= paths
        self.screens.append(OpenScreen(screen, {TransientPath(*map(build.origin, path)) for path in paths}))


@dataclass(frozen=True)
class CheckAnalyser:
    jobs: Sequence[FunctionJob]
    """Of the target."""
    scope: Scope
    execution: RunnerOptions
    progress: Callable[[Progress], None] | None = None
    reported: Sequence[FunctionReport] | None = None
    """The results of `jobs`, if a report has them."""
    _transmits: dict[int, set[int]] = field(default_factory=dict)
    """For each job that has had something to close: where, in the target's loaded addresses."""
    _probed: ProbeMemory = field(default_factory=ProbeMemory)

    def __call__(self, build: Build) -> Analysis:
        return self.combined(build, self.outcomes(build, range(len(self.jobs))))

    def combined(self, build: Build, outcomes: Mapping[int, JobOutcome]) -> Analysis:
        every = [outcomes[position] for position in sorted(outcomes)]
        screens = [screen for each in every for screen in each.screens]
        return Analysis(
            functions=tuple(each.report for each in every),
            open_paths={path for each in every for path in each.open_paths},
            undecided={each.report.name for each in every if each.report.reasons},
            verifies=len(every) == len(self.jobs) and self._saved(build) is None,
            proven={path for each in every for path in each.proven},
            probe=partial(ScreenProbe, build.target, screens, self.execution, self.progress, self._probed),
        )

    def outcomes(self, build: Build, positions: Sequence[int]) -> dict[int, JobOutcome]:
        """Of those among the jobs."""
        if saved := self._saved(build):
            reports = [saved[position] for position in positions]
        else:
            reports = self._run(build, [moved(self.jobs[position], build) for position in positions])
        checks = [_Checked(at, self.jobs[at], report) for at, report in zip(positions, reports, strict=True)]
        outcomes = {each.position: JobOutcome(each.report) for each in checks}
        for again in self._out_of_bounds(build, checks):
            outcomes[again.position].report = _joined(outcomes[again.position].report, again.report)
            checks.append(again)

        doubtful = [
            each
            for each in checks
            if _leaks(each.report, Variant.PHT) or (each.report.reasons and self.scope is not Scope.LEAKS)
        ]

        def to_close(index: int, suspects: Suspects) -> set[TransientPath]:
            each = doubtful[index]
            undecided = () if self.scope is Scope.LEAKS else _undecided(build, each, suspects)
            return {*_to_leaks(build, each.report, suspects), *undecided}

        screened = self._screened(
            build,
            [SuspectsJob(moved(each.job, build)) for each in doubtful],
            lambda index, suspects: not to_close(index, suspects).isdisjoint(suspects.exposures),
        )
        for index, (each, suspects) in enumerate(zip(doubtful, screened, strict=True)):
            outcomes[each.position].proven.update(_to_leaks(build, each.report, suspects))
            if found := to_close(index, suspects):
                outcomes[each.position].add(build, SuspectsJob(each.job), found)
        still_open = {position for position, each in outcomes.items() if each.open_paths}
        for index, more, reason in self._at_any_size(build, checks, still_open):
            outcome = outcomes[index]
            outcome.add(build, SuspectsJob(self.jobs[index], at_any_size=True), more)
            outcome.report = replace(outcome.report, reasons=(*outcome.report.reasons, reason))
        return outcomes

    def _screened(
        self, build: Build, jobs: Sequence[SuspectsJob], suffices: Callable[[int, Suspects], bool]
    ) -> list[Suspects]:
        """A sample of a long range mostly shows all that is to be closed. If not, the next round does."""
        samples = [job.sampled() for job in jobs]
        found = self._run(build, samples)
        again = [
            index
            for index, suspects in enumerate(found)
            if samples[index] != jobs[index] and not suspects.failure and not suffices(index, suspects)
        ]
        for index, suspects in zip(again, self._run(build, [jobs[index] for index in again]), strict=True):
            found[index] = suspects
        return found

    def _saved(self, build: Build) -> Sequence[FunctionReport] | None:
        return self.reported if build is build.target else None

    def _out_of_bounds(self, build: Build, checks: Sequence[_Checked]) -> list[_Checked]:
        """More checks, of the functions that leak without speculation. Each has only its new reasons."""
        hiding = [
            (each, only_out_of_bounds(each.job))
            for each in checks
            if _leaks(each.report, Variant.SEQ)
            and ((secrets := each.job.request.model.secrets).out_of_bounds or secrets.all_memory)
        ]
        found = self._run(build, [moved(job, build) for _, job in hiding])
        more = []
        for (first, job), again in zip(hiding, found, strict=True):
            known = first.report.reasons
            reasons = tuple(r for r in again.reasons if r not in known and r.cause is not Cause.NO_SECRET)
            more.append(_Checked(first.position, job, replace(again, reasons=reasons)))
        return more

    def _at_any_size(
        self, build: Build, checks: Sequence[_Checked], still_open: Set[int]
    ) -> Iterator[tuple[int, set[TransientPath], Reason]]:
        """By job: what is left to fence if the caller's buffers have other sizes, and why that matters."""
        for index, _, report in checks:
            leaks = _leaks(report, Variant.PHT)
            if leaks or any(reason.cause is Cause.SIZE_UNKNOWN for reason in report.reasons):
                found = {build.origin(leak.witness.transmit) for leak in leaks if leak.witness}
                self._transmits.setdefault(index, set()).update(found)
        positions = sorted(self._transmits.keys() & {each.position for each in checks})
        jobs = [SuspectsJob(moved(self.jobs[index], build), at_any_size=True) for index in positions]
        is_wanted, unchecked = self.scope is not Scope.LEAKS, "other sizes of its buffers were not checked"

        def left(index: int, suspects: Suspects) -> set[TransientPath]:
            transmits = self._transmits[index]
            return {e for e in suspects.exposures if is_wanted or build.origin(e.transmit) in transmits}

        screened = self._screened(
            build,
            jobs,
            lambda at, suspects: positions[at] in still_open or bool(left(positions[at], suspects)),
        )
        for index, job, suspects in zip(positions, jobs, screened, strict=True):
            if suspects.failure:
                edges = _uncleared(build, job.check, suspects) if is_wanted else ()
                hint = "raise --timeout, or give each length as a range, if only as 13..13"
                hint = "give the buffers' types their alignment" if suspects.failure is Cause.LIMIT else hint
                yield index, set(edges), Reason(suspects.failure, unchecked, hint=hint)
            elif paths := left(index, suspects):
                place = build.image.place(min(paths).transmit)
                yield index, paths, Reason(Cause.SIZE_UNKNOWN, "it may leak if a buffer is smaller", place)
            elif index in still_open and job.sampled() != job:
                yield index, set(), Reason(Cause.LIMIT, f"{unchecked} at every length, as it is still open")

    def _run[R](self, build: Build, jobs: Sequence[Job[R]]) -> list[R]:
        return run_on(build, jobs, self.execution, self.progress)


def _joined(first: FunctionReport, again: FunctionReport) -> FunctionReport:
    known = {(f.variant, f.transmit) for f in first.findings if f.status is Status.OBSERVABLE}
    findings = tuple(f for f in again.findings if (f.variant, f.transmit) not in known)
    return replace(first, findings=first.findings + findings, reasons=first.reasons + again.reasons)


def _to_leaks(build: Build, report: FunctionReport, suspects: Suspects) -> Iterator[TransientPath]:
    leaks = _leaks(report, Variant.PHT)
    for witness in (leak.witness for leak in leaks if leak.witness):
        starts = [window.start for window in witness.windows[-1:]]
        yield from (TransientPath(start.address, start.target, witness.transmit) for start in starts)
    places = {leak.transmit.address for leak in leaks}
    yield from (each for each in suspects.exposures if build.image.shown_address(each.transmit) in places)


def _undecided(build: Build, check: _Checked, suspects: Suspects) -> Iterator[TransientPath]:
    """Less the paths to where the function leaks anyway."""
    reasons, shown = check.report.reasons, build.image.shown_address
    places = {reason.place.address for reason in reasons if reason.place}
    anyway = {leak.transmit.address for leak in _leaks(check.report, Variant.SEQ)}
    if any(reason.cause in _CLEARS_NOTHING for reason in reasons):
        paths = _uncleared(build, moved(check.job, build), suspects)
    else:
        paths = (each for each in suspects.exposures if shown(each.transmit) in places)
    return (each for each in paths if each.transmit == each.successor or shown(each.transmit) not in anyway)


def _uncleared(build: Build, job: FunctionJob, suspects: Suspects) -> Iterable[TransientPath]:
    """A range may only be too long for the time, and fences everywhere would not make it shorter."""
    if suspects.failure and not job.cases:
        return _every_edge(build.program, job.request.function.address)
    return suspects.exposures


def _leaks(report: FunctionReport, variant: Variant) -> list[Finding]:
    return [f for f in report.findings if f.variant is variant and f.status is Status.OBSERVABLE]


def _every_edge(program: Program, entry: int) -> Iterator[TransientPath]:
    """Of all the code that the entry may lead to. With its own successor for a transmit, each is fenced."""
    pending, seen = {entry}, set()
    while pending:
        seen.add(address := pending.pop())
        if block := program.block_at(address):
            onward = {*block.successors, block.callee or address}
            if block.exit in (Exit.INDIRECT_CALL, Exit.POINTER_JUMP) and not block.import_name:
                onward |= program.address_taken
            pending |= onward - seen
            if block.exit is Exit.BRANCH and block.last.target is not None:
                yield from (
                    TransientPath(block.last.address, to, to) for to in (block.last.target, block.end)
                )
