"""A baseline accepts one function's `unknown`, for one cause."""

from dataclasses import replace
from pathlib import Path

import pytest

from specsym.model.errors import FormatError
from specsym.model.findings import Reason
from specsym.model.stops import Cause
from specsym.report.baseline import compare, read_baseline, write_baseline
from specsym.report.formats import render
from specsym.report.gate import Gate
from tests.cli.running import specsym
from tests.report.building import TIMED_OUT, candidate, function, gadget, report
from tests.support import ROOT

FIXTURES = Path(__file__).parent / "fixtures"
SLOW_IS_ACCEPTED = FIXTURES / "baseline-2.json"
ESCAPES = Reason(Cause.SECRET_ESCAPES, "a secret is passed to log")
INTERRUPTED = Reason(Cause.INTERRUPTED, "interrupted")


def slow(*findings, **changes):
    return function(*findings, **{"name": "slow", "reasons": [TIMED_OUT], **changes})


@pytest.mark.parametrize(
    ("functions", "status"),
    [
        ([slow()], 0),
        ([slow(target="out/libdemo.so")], 0),
        ([slow(candidate())], 0),
        ([slow(gadget())], 1),
        ([slow(reasons=[TIMED_OUT, ESCAPES])], 3),
        ([slow(), slow(name="other")], 3),
        ([slow(), slow(target="out/libdemo.so")], 3),
        ([slow(target="build/libother.so")], 3),
        ([slow(build="clang -O0")], 3),
    ],
)
def test_only_that_function_and_cause_pass(functions, status):
    assert Gate().status(compare(report(*functions), read_baseline(SLOW_IS_ACCEPTED))) == status


@pytest.mark.parametrize("form", ["text", "markdown", "html", "sarif"])
def test_the_reason_is_shown(form):
    assert "checked nightly" in render(compare(report(slow()), read_baseline(SLOW_IS_ACCEPTED)), form)


@pytest.mark.parametrize("blank", ["", " "])
def test_an_unknown_needs_a_reason(tmp_path, blank):
    text = SLOW_IS_ACCEPTED.read_text().replace("checked nightly, with more time", blank)
    (tmp_path / "b").write_text(text)
    with pytest.raises(FormatError, match=r"slow is unknown \(timeout\), but gives no reason"):
        read_baseline(tmp_path / "b")


def test_a_written_unknown_passes_and_shows_that_nobody_has_reviewed_it(tmp_path):
    write_baseline(report(slow()), tmp_path / "b")
    compared = compare(report(slow()), read_baseline(tmp_path / "b"))
    assert Gate().status(compared) == 0
    assert f"in the baseline: not reviewed: {TIMED_OUT.message}" in render(compared)


def test_an_interruption_is_never_accepted(tmp_path):
    stopped = report(slow(reasons=[INTERRUPTED]))
    assert write_baseline(stopped, tmp_path / "b").unknowns == ()


def test_a_suspect_that_is_later_proved_is_new(tmp_path):
    baseline = write_baseline(report(slow(candidate())), tmp_path / "b")
    assert Gate().status(compare(report(slow(candidate())), baseline)) == 0
    assert Gate().status(compare(report(slow(gadget())), baseline)) == 1


def test_a_suspect_of_one_build_does_not_excuse_anothers_leak(tmp_path):
    baseline = write_baseline(report(slow(candidate(), build="gcc")), tmp_path / "b")
    both = report(slow(candidate(), build="gcc"), slow(gadget(), build="clang", reasons=[]))
    assert Gate().status(compare(both, baseline)) == 1


@pytest.mark.parametrize(
    ("now", "is_kept"),
    [
        (slow(), True),
        (function(name="other"), True),
        (slow(reasons=[INTERRUPTED]), True),
        (slow(reasons=[]), False),
    ],
)
def test_rewriting_drops_an_unknown_only_once_it_is_decided(tmp_path, now, is_kept):
    old = read_baseline(SLOW_IS_ACCEPTED)
    write_baseline(report(now), tmp_path / "b", old)
    assert read_baseline(tmp_path / "b").unknowns == (old.unknowns if is_kept else ())
    assert ("no longer applies" in render(compare(report(now), old))) != is_kept


def test_each_cause_is_written_once(tmp_path):
    twice = slow(reasons=[TIMED_OUT, ESCAPES, replace(ESCAPES, message="and to puts")])
    assert [each.cause for each in write_baseline(report(twice), tmp_path / "b").unknowns] == [
        "secret-escapes",
        "timeout",
    ]


def test_a_baseline_of_the_first_release_still_covers_its_finding(monkeypatch):
    """Never regenerate the fixtures: they stand for the baselines that users have committed."""
    monkeypatch.chdir(ROOT)
    text = specsym(f"check testcases/lookup.c -f lookup --baseline {FIXTURES / 'baseline-1.json'}", 0).stdout
    assert "the table is public" in text
