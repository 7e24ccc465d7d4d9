"""The job of finding every mispredicted edge behind a function's suspects. A finding names only one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from specsym.checker.all_cases import screen_cases
from specsym.checker.screen.screening import ScreenedSuspect
from specsym.harden.plan.placement import TransientPath
from specsym.harden.verify.any_size import calls_at_any_size
from specsym.jobs.function import FunctionJob
from specsym.jobs.images import ImageHandle
from specsym.machine.stages.clock import Clock
from specsym.model.settings import Variant
from specsym.model.stops import Cause


@dataclass(frozen=True)
class Suspects:
    exposures: tuple[TransientPath, ...] = ()
    """Over-approximate. A transmit may also be a place that analysis cannot get past."""
    reads: tuple[int, ...] = ()
    """For each exposure, an instruction that reads its secret, or 0."""
    failure: Cause | None = None
    """The exposures are then those that were met before it."""


@dataclass(frozen=True)
class ScreeningJob:
    """What the jobs that only screen a checked function have in common."""

    check: FunctionJob

    @property
    def label(self) -> str:
        return self.check.label

    @property
    def image(self) -> ImageHandle:
        return self.check.image

    @property
    def timeout(self) -> float:
        return self.check.timeout


@dataclass(frozen=True)
class SuspectsJob(ScreeningJob):
    at_any_size: bool = False
    """Whether to look only for what some size of a caller's buffer would let leak."""

    @property
    def result_type(self) -> type[Suspects]:
        return Suspects

    def sampled(self) -> "SuspectsJob":
        return replace(self, check=self.check.sampled())

    def key(self) -> object | None:
        key = self.check.key()
        return key and (key, self.at_any_size)

    def run(self, progress: Callable[[int], None]) -> Suspects:
        check, clock = self.check, Clock(self.timeout, progress)
        calls = calls_at_any_size(check) if self.at_any_size else [(check.request, check.cases)]
        reads: dict[TransientPath, int] = {}
        for request, cases in calls:
            found = screen_cases(self.image.get(), request, cases, check.summaries, clock)
            for source, suspects in found.by_source.items():
                for suspect in suspects if source.variant is Variant.PHT else ():
                    detail = found.details.get(suspect)
                    path = TransientPath(source.address, source.target, suspect.address)
                    reads[path] = detail.read if isinstance(detail, ScreenedSuspect) else reads.get(path, 0)
            if found.failure:
                break
        paths = tuple(sorted(reads))
        return Suspects(paths, tuple(reads[path] for path in paths), found.failure)

    def failed(self, cause: Cause, message: str, hint: str = "") -> Suspects:
        return Suspects(failure=cause)

    def causes(self, result: Suspects) -> set[Cause]:
        return {result.failure} if result.failure else set()
