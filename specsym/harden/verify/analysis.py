"""What one analysis of a file tells the hardener."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from specsym.harden.builds import Build
from specsym.harden.plan.placement import TransientPath
from specsym.harden.plan.trials import Probe
from specsym.jobs.job import Job
from specsym.jobs.runner import Progress, RunnerOptions, run_jobs
from specsym.model.findings import FunctionReport
from specsym.model.stops import Cause


@dataclass(frozen=True)
class Analysis:
    functions: tuple[FunctionReport, ...]
    open_paths: Set[TransientPath]
    """What is to be fenced next."""
    undecided: Set[str]
    """The functions in which a `pht` finding may have been missed."""
    verifies: bool = True
    """False if it was read from a report, or covers only some of the functions."""
    proven: Set[TransientPath] = frozenset()
    """Those of the open paths that lead to a proven leak."""
    probe: Callable[[Path], Probe] | None = None
    """Given a folder for its drafts."""


type Analyser = Callable[[Build], Analysis]


def run_on[R](
    build: Build,
    jobs: Sequence[Job[R]],
    execution: RunnerOptions,
    progress: Callable[[Progress], None] | None,
) -> list[R]:
    """A draft's results would never be looked up again."""
    results = run_jobs(
        jobs, execution if build is build.target else replace(execution, result_cache=None), progress
    )
    stop_if_interrupted(job.causes(result) for job, result in zip(jobs, results, strict=True))
    return results


def stop_if_interrupted(causes: Iterable[Set[Cause]]) -> None:
    """The runner keeps what it has when it is interrupted, but half an analysis must not yield a file."""
    if any(Cause.INTERRUPTED in each for each in causes):
        raise KeyboardInterrupt
