"""A time-out falls elsewhere on another machine. In unchanged code, that must not fail the gate."""

from dataclasses import replace

import msgspec
import pytest

from specsym.model.findings import Reason
from specsym.model.stops import Cause
from specsym.report.baseline import compare, read_baseline, write_baseline
from specsym.report.formats import render
from specsym.report.gate import Gate
from tests.report.building import TIMED_OUT, candidate, function, gadget, report

FIRST, FURTHER = gadget(), gadget(line=30, table="more")
ESCAPES = Reason(Cause.SECRET_ESCAPES, "a secret is passed to log")


def slow(*findings, **changes):
    return function(*findings, **{"name": "slow", "reasons": [TIMED_OUT], "fingerprint": "one", **changes})


@pytest.fixture
def written(tmp_path):
    def write(*functions, previous=None):
        write_baseline(report(*functions), tmp_path / "baseline.json", previous)
        return read_baseline(tmp_path / "baseline.json")

    return write


def status(baseline, *functions):
    return Gate().status(compare(report(*functions), baseline))


@pytest.mark.parametrize(
    ("then", "now", "if_changed"),
    [
        (slow(FIRST), slow(FIRST, FURTHER), 1),
        (slow(FIRST), slow(FIRST, FURTHER, reasons=[]), 1),
        (slow(candidate()), slow(FIRST), 1),
        (slow(FIRST), slow(FIRST, reasons=[TIMED_OUT, ESCAPES]), 3),
        (slow(FIRST, FURTHER, reasons=[]), slow(FIRST, candidate(line=50, table="other")), 3),
    ],
    ids=["faster", "finishes", "proves a suspect", "meets another cause", "slower"],
)
def test_another_speed_passes_only_while_the_code_is_the_same(written, then, now, if_changed):
    assert status(written(then), now) == 0
    assert status(written(then), replace(now, fingerprint="two")) == if_changed


def test_with_no_time_out_a_further_leak_fails_whatever_the_seal_says(written):
    assert status(written(slow(FIRST, reasons=[])), slow(FIRST, FURTHER, reasons=[])) == 1


@pytest.mark.parametrize(("deleted", "expected"), [("entries", 1), ("unknowns", 3)])
def test_what_was_deleted_from_the_baseline_fails(written, deleted, expected):
    assert status(msgspec.structs.replace(written(slow(FIRST)), **{deleted: ()}), slow(FIRST)) == expected


def test_a_seal_is_for_one_function_of_one_file_and_build(written):
    baseline = written(slow(FIRST))
    assert status(baseline, slow(FIRST, FURTHER, target="out/libdemo.so")) == 0
    for other in {"name": "other"}, {"target": "libother.so"}, {"build": "clang -O0"}:
        assert status(baseline, slow(FIRST), slow(FURTHER, **other)) == 1


def test_a_build_that_is_unchanged_does_not_excuse_one_that_changed(written):
    baseline = written(slow(FIRST, build="gcc"), slow(FIRST, build="clang"))
    changed = slow(FIRST, FURTHER, build="clang", fingerprint="two")
    assert status(baseline, slow(FIRST, FURTHER, build="gcc"), changed) == 1


def test_the_report_shows_the_leak_and_why_it_passed(written):
    text = render(compare(report(slow(FIRST, FURTHER)), written(slow(FIRST))))
    assert any("lookup.c:32" in line and "as it was when the baseline" in line for line in text.splitlines())


def test_rewriting_keeps_the_seals_of_other_functions_and_stores_no_excuse(written):
    old = written(slow(FIRST), slow(FIRST, name="other"))
    new = written(slow(FIRST, FURTHER), previous=old)
    assert [entry.reason for entry in new.entries] == ["", "", ""]
    assert status(new, slow(FIRST, FURTHER, name="other")) == 0
