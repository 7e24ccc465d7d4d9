"""Seals let a function that has not changed pass the gate, wherever its time-out falls."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Final, NamedTuple

import msgspec

from specsym.model.findings import AcceptedUnknown, BaselineEntry, FunctionReport, Report
from specsym.model.stops import Cause
from specsym.report.identity import family

_BY_THE_CLOCK: Final = frozenset({Cause.TIMEOUT, Cause.SOLVER})
"""With these, how much a check finds depends on the speed of the machine."""


class Seal(msgspec.Struct, frozen=True, order=True):
    """Tells whether a function, the settings of its check and its entries are as they were."""

    target: str
    function: str
    build: str
    digest: str


class Accepted(NamedTuple):
    """A seal covers these too, so that a leak whose entry was deleted fails the gate."""

    entries: Sequence[BaselineEntry]
    unknowns: Sequence[AcceptedUnknown]

    def causes(self, function: FunctionReport, target: str) -> set[Cause]:
        key = (target, function.name, function.build)
        return {each.cause for each in self.unknowns if (each.target, each.function, each.build) == key}

    def seal(self, function: FunctionReport, target: str) -> Seal:
        ids = sorted(family(e.id) for e in self.entries if (e.target, e.function) == (target, function.name))
        causes = sorted(cause.value for cause in self.causes(function, target))
        digest = hashlib.sha256(repr((function.fingerprint, ids, causes)).encode()).hexdigest()[:32]
        return Seal(target, function.name, function.build, digest)


def renewed(seals: Iterable[Seal], report: Report, accepted: Accepted) -> tuple[Seal, ...]:
    """Those of the functions that this run did not check carry over."""
    checked = {(function.target, function.name, function.build) for function in report.functions}
    kept = {seal for seal in seals if (seal.target, seal.function, seal.build) not in checked}
    new = {accepted.seal(function, function.target) for function in report.functions if function.fingerprint}
    return tuple(sorted(kept | new))


def unchanged(seals: Iterable[Seal], report: Report, accepted: Accepted) -> Iterator[FunctionReport]:
    """The functions whose seal holds, and whose check the clock cut short, then or now."""
    by_name = defaultdict(list)
    for seal in seals:
        by_name[PurePosixPath(seal.target).name, seal.function, seal.build].append(seal)
    for function in (function for function in report.functions if function.fingerprint):
        if any(
            seal == accepted.seal(function, seal.target)
            and _BY_THE_CLOCK & (function.causes | accepted.causes(function, seal.target))
            for seal in by_name[PurePosixPath(function.target).name, function.name, function.build]
        ):
            yield function
