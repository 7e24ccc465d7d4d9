"""Spares the rounds in between all checks that a further repair would only make void."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from specsym.harden.builds import Build
from specsym.harden.rewrite.files import read_target
from specsym.harden.verify.analysis import Analysis
from specsym.harden.verify.checked import CheckAnalyser, JobOutcome


class OpenFirst:
    """It checks what was open, at a sample of each range. Only if that gives nothing new to repair does it
    check all functions in full, the costliest last."""

    def __init__(self, analyser: CheckAnalyser) -> None:
        self._whole = analyser
        self._sample = replace(analyser, jobs=[job.sampled() for job in analyser.jobs])
        self._long = {at for at, job in enumerate(analyser.jobs) if job.sampled() != job}
        self._content: bytes | None = None
        self._outcomes: dict[int, JobOutcome] = {}
        """By job, for a file of those bytes."""
        self._unfinished = set(range(len(analyser.jobs)))
        """The jobs with no outcome for those bytes, or with only a sample's."""
        self._efforts: dict[int, int] = {}
        """Of the latest sample of each long range."""

    def __call__(self, build: Build) -> Analysis:
        content = read_target(build.path)
        # The same bytes again mean that the last analysis led to no repair.
        is_new = build is build.target or content != self._content
        if is_new:
            self._start(build)
        for positions in self._cheap_and_costly():
            if is_new and self._open():
                break
            self._outcomes |= self._whole.outcomes(build, positions)
            self._unfinished -= set(positions)
        # What a report says of the target verifies nothing, so a draft of the same bytes is analysed afresh.
        self._content = None if build is build.target else content
        analysis = self._whole.combined(build, self._outcomes)
        return replace(analysis, verifies=analysis.verifies and not self._unfinished)

    def _start(self, build: Build) -> None:
        every = range(len(self._whole.jobs))
        positions = every if build is build.target else self._open()
        is_reported = build is build.target and self._whole.reported is not None
        self._outcomes = (self._whole if is_reported else self._sample).outcomes(build, positions)
        sampled = set() if is_reported else self._long.intersection(positions)
        self._unfinished = sampled.union(at for at in every if at not in self._outcomes)
        self._efforts |= {at: self._outcomes[at].report.stats.instructions for at in sampled}

    def _open(self) -> list[int]:
        return [position for position, each in self._outcomes.items() if each.open_paths]

    def _cheap_and_costly(self) -> Iterator[list[int]]:
        mean = sum(self._efforts.values()) / (len(self._efforts) or 1)
        costly = {position for position, effort in self._efforts.items() if effort > mean}
        return filter(None, map(self._longest_first, (self._unfinished - costly, self._unfinished & costly)))

    def _longest_first(self, positions: Iterable[int]) -> list[int]:
        """So that no worker is left with a long job at the end."""
        return sorted(positions, key=lambda position: (-self._efforts.get(position, 0), position))
