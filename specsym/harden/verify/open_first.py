"""Spares the rounds in between a check of the functions that have nothing left to close."""

from specsym.harden.builds import Build
from specsym.harden.verify.analysis import Analysis
from specsym.harden.verify.checked import CheckAnalyser, JobOutcome


class OpenFirst:
    """In a draft, it checks the other functions only once the open ones give nothing new to repair."""

    def __init__(self, analyser: CheckAnalyser) -> None:
        self._analyser = analyser
        self._digest = ""
        self._outcomes: dict[int, JobOutcome] = {}
        """By job, for the bytes with that digest."""

    def __call__(self, build: Build) -> Analysis:
        analyser = self._analyser
        if build is build.target or build.program.sha256 != self._digest:
            was_open = [position for position, each in self._outcomes.items() if each.open_paths]
            self._outcomes = analyser.outcomes(build, was_open)
        else:  # The last analysis led to no repair.
            was_open = []
        if not (was_open and any(each.open_paths for each in self._outcomes.values())):
            rest = [position for position in range(len(analyser.jobs)) if position not in self._outcomes]
            self._outcomes |= analyser.outcomes(build, rest)
        # What a report says of the target verifies nothing, so a draft of the same bytes is analysed afresh.
        self._digest = "" if build is build.target else build.program.sha256
        return analyser.combined(build, self._outcomes)
