"""The job of checking one function."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Final

from specsym.binary.pointers.fingerprint import Fingerprints
from specsym.checker.exhaustive import check_exhaustively
from specsym.checker.pipeline import Request, check_function
from specsym.checker.ranges import check_cases
from specsym.checker.start.state import within_time
from specsym.jobs.images import ImageHandle
from specsym.machine.stages.clock import Clock, OutOfTime
from specsym.model.arguments import Case
from specsym.model.errors import UsageError
from specsym.model.findings import FunctionReport, Reason, Verdict
from specsym.model.settings import Engine
from specsym.model.stops import Cause
from specsym.summaries import Summary

_SAMPLE: Final = 12
_LEAST_SAMPLE_SECONDS: Final = 60
_FINGERPRINT_SECONDS: Final = 20
"""Past the time-out, and short of when a worker is killed. Better no seal than no report."""


@dataclass(frozen=True)
class FunctionJob:
    image: ImageHandle
    request: Request
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    cases: tuple[Case, ...] = ()
    """If the arguments have ranges. Each takes the place of the request's arguments in turn."""

    def __post_init__(self) -> None:
        if self.cases and self.request.budget.engine is Engine.ANGR:
            raise UsageError("--engine angr takes no ranges in --args; give each length a check of its own")

    def requests(self) -> list[Request]:
        return [self.request.in_case(case) for case in self.cases] or [self.request]

    def sampled(self) -> "FunctionJob":
        """With about a dozen of a range's cases, and their share of the time."""
        step = len(self.cases) // _SAMPLE | 1  # Odd, so that their remainders in a block vary.
        seconds = min(self.timeout, max(self.timeout / step, _LEAST_SAMPLE_SECONDS))
        request = replace(self.request, budget=replace(self.request.budget, timeout=seconds))
        return replace(self, request=request, cases=self.cases[::-step][::-1])

    @property
    def label(self) -> str:
        return self.request.function.name

    @property
    def timeout(self) -> float:
        return self.request.budget.timeout

    @property
    def result_type(self) -> type[FunctionReport]:
        return FunctionReport

    def key(self) -> object | None:
        if self.summaries:
            return None
        # The place changes when debug information or sources appear, which the binary's hash misses.
        return repr((self.request, self.cases)), self.image.get().place(self.request.function.address)

    def run(self, progress: Callable[[int], None]) -> FunctionReport:
        clock = Clock(self.timeout + _FINGERPRINT_SECONDS)
        report = self._check(progress)
        is_for_baseline = self.request.budget.exhaustive and report.verdict is not Verdict.SECURE
        if not is_for_baseline or self.summaries or Cause.INTERRUPTED in report.causes:
            return report
        try:
            with within_time(self.image.get(), clock):
                return replace(report, fingerprint=self._fingerprint())
        except OutOfTime:
            return report
        except KeyboardInterrupt:
            return replace(report, reasons=(*report.reasons, Reason(Cause.INTERRUPTED, "interrupted")))

    def _fingerprint(self) -> str:
        image, request = self.image.get(), self.request
        names = {call.function for each in self.requests() for call in each.setup}
        set_up = [function.address for name in sorted(names) for function in image.functions(name)]
        code = image.derived(Fingerprints).of([request.function.address, *set_up])
        settings = replace(request, function=replace(request.function, address=0, size=0))
        return hashlib.sha256(repr((version("specsym"), code, settings, self.cases)).encode()).hexdigest()

    def _check(self, progress: Callable[[int], None]) -> FunctionReport:
        if self.request.budget.engine is Engine.ANGR:
            from specsym.angr_engine.checking import check_with_angr  # angr takes seconds to import.

            return check_with_angr(self.image.get(), self.request, self.summaries, progress)

        def check(request: Request, spent: float = 0) -> FunctionReport:
            if self.cases:
                return check_cases(self.image.get(), request, self.cases, self.summaries, progress, spent)
            return check_function(self.image.get(), request, self.summaries, progress, spent)

        return (
            check_exhaustively(self.request, check) if self.request.budget.exhaustive else check(self.request)
        )

    def failed(self, cause: Cause, message: str, hint: str = "") -> FunctionReport:
        reason = Reason(cause, message, hint=hint)
        return FunctionReport(self.image.target.name, self.label, Verdict.UNKNOWN, (reason,))

    def causes(self, result: FunctionReport) -> set[Cause]:
        return result.causes
