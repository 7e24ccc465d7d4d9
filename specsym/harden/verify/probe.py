"""Answers the planner's questions about the checked functions that have something to close."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from specsym.checker.request import Request
from specsym.harden.builds import Build
from specsym.harden.plan.frequencies import CountedCall
from specsym.harden.plan.placement import TransientPath
from specsym.harden.rewrite.trampolines import BranchEdge
from specsym.harden.verify.analysis import run_on
from specsym.harden.verify.counting import CountingJob, RunCounts
from specsym.harden.verify.suspects import SuspectsJob
from specsym.jobs.function import FunctionJob
from specsym.jobs.images import ImageHandle
from specsym.jobs.runner import Progress, RunnerOptions


class OpenScreen(NamedTuple):
    job: SuspectsJob
    """Of the target."""
    paths: Set[TransientPath]
    """In the addresses of `origin`."""

    @property
    def key(self) -> Hashable:
        return self.job.check.request, self.job.at_any_size


@dataclass
class ProbeMemory:
    """What one round's questions have shown, and the next need not ask again."""

    counts: dict[Request, RunCounts] = field(default_factory=dict)
    too_slow: set[Hashable] = field(default_factory=set)
    """The screens that masks have made run out of time."""


@dataclass(frozen=True)
class ScreenProbe:
    target: Build
    screens: Sequence[OpenScreen]
    execution: RunnerOptions
    progress: Callable[[Progress], None] | None
    memory: ProbeMemory
    folder: Path

    @cached_property
    def calls(self) -> Sequence[CountedCall]:
        counts = self.memory.counts
        new = {job.check.request: job.check for job, _ in self.screens if job.check.request not in counts}
        jobs = [CountingJob(check) for check in new.values()]
        counts.update(zip(new, run_on(self.target, jobs, self.execution, self.progress), strict=True))
        return [each.call() for each in counts.values() if each.edges]

    def suspects(self, masked: bytes, edges: Set[BranchEdge]) -> tuple[Build, Mapping[TransientPath, int]]:
        """Masks that take the screen too long could not be proved either, so they close nothing."""
        draft, left, too_slow = self.target.drafted(masked, self.folder), {}, self.memory.too_slow
        concerned = [each for each in self.screens if any(path[:2] in edges for path in each.paths)]
        tried = [each for each in concerned if each.key not in too_slow]
        jobs = [replace(job, check=moved(job.check, draft)).sampled() for job, _ in tried]
        for screen, found in zip(tried, run_on(draft, jobs, self.execution, self.progress), strict=True):
            if found.failure:
                too_slow.add(screen.key)
                continue
            for path, read in zip(found.exposures, found.reads, strict=True):
                left[TransientPath(*map(draft.origin, path))] = read and draft.origin(read)
        return draft, left | {path: 0 for each in concerned if each.key in too_slow for path in each.paths}


def moved(job: FunctionJob, build: Build) -> FunctionJob:
    """One of the target's jobs, for a draft."""
    request = job.request
    if build.is_assembly and build is not build.target:
        request = replace(request, function=build.image.functions(request.function.name)[0])
    return replace(job, image=ImageHandle(build.image), request=request)
