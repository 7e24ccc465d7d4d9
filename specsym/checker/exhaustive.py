"""Searches a leaking function to the end, after an ordinary check of it.

One hard query, or one length of a range, can take all the time of an exhaustive search. The ordinary check
moves on from those, and what it finds must not be lost for searching harder.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from specsym.checker.outcome import distinct_findings
from specsym.checker.request import Request
from specsym.model.findings import FunctionReport, Status, Verdict
from specsym.model.stops import ENDS_CHECK, Cause

_GAVE_UP: Final = frozenset({Cause.LIMIT, Cause.SOLVER})


def check_exhaustively(request: Request, check: Callable[[Request, float], FunctionReport]) -> FunctionReport:
    """`check` also takes the seconds of the time-out that have been spent."""
    first = check(replace(request, budget=replace(request.budget, exhaustive=False)), 0)
    if first.verdict is not Verdict.LEAK or first.causes & {*ENDS_CHECK} or not first.causes & _GAVE_UP:
        return first
    second = check(request, first.stats.seconds)
    # A search that came to its end has decided the suspects that the first one left.
    has_ended = second.causes.isdisjoint(ENDS_CHECK)
    kept = [each for each in first.findings if each.status is Status.OBSERVABLE or not has_ended]
    stats = replace(
        second.stats,
        instructions=first.stats.instructions + second.stats.instructions,
        seconds=round(first.stats.seconds + second.stats.seconds, 3),
    )
    return replace(
        second,
        verdict=Verdict.LEAK,
        findings=distinct_findings([*kept, *second.findings]),
        stats=stats,
        assumptions=tuple(dict.fromkeys((*first.assumptions, *second.assumptions))),
        notes=tuple(dict.fromkeys((*first.notes, *second.notes))),
    )
