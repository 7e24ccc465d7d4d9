"""Searching harder must never report less than an ordinary check."""

from dataclasses import replace

import pytest

from specsym.binary.elf.symbols import Symbol
from specsym.checker.exhaustive import check_exhaustively
from specsym.checker.request import Request
from specsym.model.findings import Reason, Stats
from specsym.model.settings import Budget
from specsym.model.stops import Cause
from tests.report.building import TIMED_OUT, candidate, function, gadget

EASY, HARD, SUSPECT = gadget(), gadget(base=0x1200), candidate(base=0x1300)
CUT_SHORT = Reason(Cause.LIMIT, "the search for further leaks was cut short")
REQUEST = Request(function=Symbol("lookup", 0, 0, True, True), budget=Budget(exhaustive=True))


def checked(*reports):
    """The result, and for each check that ran, whether it was exhaustive and the time spent before it."""
    calls = []

    def check(request, spent):
        calls.append((request.budget.exhaustive, spent))
        return replace(reports[len(calls) - 1], stats=Stats(seconds=2))

    return check_exhaustively(REQUEST, check), calls


def test_a_time_out_of_the_second_search_loses_nothing():
    result, calls = checked(function(EASY, SUSPECT, reasons=[CUT_SHORT]), function(reasons=[TIMED_OUT]))
    assert (result.verdict, result.findings, result.reasons) == ("leak", (EASY, SUSPECT), (TIMED_OUT,))
    assert calls == [(False, 0), (True, 2)]


def test_a_second_search_that_ends_settles_what_the_first_left():
    result, _ = checked(function(EASY, SUSPECT, reasons=[CUT_SHORT]), function(HARD, EASY))
    assert (result.findings, result.reasons) == ((EASY, HARD), ())


@pytest.mark.parametrize(
    "first", [function(), function(EASY), function(EASY, reasons=[CUT_SHORT, TIMED_OUT])]
)
def test_there_is_no_second_search_that_could_add_nothing(first):
    assert len(checked(first)[1]) == 1
