"""Kocher's patterns behind `read()` in a stripped program, and what `--confirm` makes of candidates."""

from dataclasses import replace

import pytest

from specsym.api.scan import scan
from specsym.binary.loading import load
from specsym.checker.pipeline import Request, check_function
from specsym.model.findings import FunctionReport, Reason, Status, Verdict
from specsym.model.stops import Cause
from specsym.scan.confirming import Confirmation, aims
from specsym.scan.program import scan_image
from specsym.scan.request import ScanRequest
from tests.binary.building import run
from tests.support import TESTCASES

PATTERNS = "patterns.c scan/requests.c"
ONE = "scan/one.c"
UNCLEARABLE = "scan/unclearable.c"


def findings(report):
    return [finding for function in report.functions for finding in function.findings]


def test_every_pattern_is_found_without_symbols(built, tmp_path):
    program = built(PATTERNS, "-O0", "-g")
    run("strip", program, "-o", tmp_path / "stripped")
    [image] = load([str(program)])
    found = findings(scan(tmp_path / "stripped", confirm=False))
    assert all(finding.read.symbol is None for finding in found)
    readers = {image.function_at(image.bias + finding.read.address) for finding in found}
    assert readers == set(image.functions("p[01][0-9]_*"))


def test_a_transmit_beyond_the_short_search_is_still_found(built):
    [image] = load([str(built(ONE, "-O2", "-g"))])
    [candidate] = (each.finding for each in scan_image(image, ScanRequest(transmit_effort=0)).gadgets)
    assert candidate.read.symbol == "fetch"


def test_fenced_patterns_are_no_candidates(built):
    report = scan(built(PATTERNS, "-O2", "-s", "-DFENCED"))
    [summary] = report.functions
    assert summary.scan.branches.tainted >= 15
    assert (summary.scan.branches.with_read, summary.scan.candidates) == (0, 0)


def test_a_candidate_is_proved_from_the_function_that_holds_its_window(built):
    [leak] = findings(scan(built(ONE, "-O2", "-g"), confirm=True))
    assert (leak.status, leak.read.symbol, leak.gadget.entry) == (Status.OBSERVABLE, "fetch", "handle")
    assert leak.witness.replayed_on == "unicorn"
    assert leak.gadget.chain[0].what == "read()"


def test_a_masked_candidate_is_cleared_without_symbols(built):
    [summary] = scan(built(ONE, "-O2", "-s", "-DMASKED"), confirm=True).functions
    assert (summary.scan.candidates, summary.scan.cleared) == (1, 1)


def test_a_global_that_the_program_sets_is_unknown_to_the_check(built):
    [leak] = findings(scan(built(ONE, "-O2", "-s", "-DLATE_TABLE"), confirm=True))
    assert leak.status is Status.OBSERVABLE


def test_only_complete_checks_of_every_entry_clear(built):
    [image] = load([str(built(ONE, "-O2", "-g"))])
    [candidate] = scan_image(image, ScanRequest()).gadgets
    handle, main = (image.functions(name)[0].address for name in ("handle", "main"))
    assert candidate.entries[0] == handle
    assert main in candidate.entries
    secure = dict.fromkeys(candidate.entries, FunctionReport("", "f", Verdict.SECURE))
    timed_out = FunctionReport("", "main", Verdict.UNKNOWN, (Reason(Cause.TIMEOUT, "too slow"),))

    def outcome(checks, **changes):
        return Confirmation(image, checks).outcome(replace(candidate, **changes))

    assert outcome(secure) is None
    assert outcome({}) == candidate.finding
    assert "not checked" in outcome({handle: secure[handle]}).gadget.undecided
    assert "too slow" in outcome(secure | {main: timed_out}).gadget.undecided
    assert "too many" in outcome(secure, complete=False).gadget.undecided


def test_edges_and_counts():
    [image] = load([str(TESTCASES / "scan/edges.s")])
    at = {name: image.addresses(name)[0] for name in ("first", "second", "on", "body", "read", "send")}
    found = scan_image(image, ScanRequest())
    [candidate] = [candidate for candidate in found.gadgets if candidate.access == at["read"]]
    assert set(candidate.edges) == {(at["first"], at["on"]), (at["second"], at["body"])}
    assert (candidate.transmits, candidate.finding.distance, candidate.complete) == ((at["send"],), 3, True)
    counts = found.summary.scan.branches
    assert (counts.conditional, counts.tainted, counts.with_store) == (5, 4, 1)
    assert (counts.with_read, counts.with_read_and_transmit) == (3, 2)
    assert [reason.cause for reason in found.summary.reasons] == [Cause.UNRESOLVED_JUMP]
    [nearest, *_] = scan_image(image, ScanRequest(most_edges=1)).gadgets
    assert (nearest.edges, nearest.complete) == (((at["second"], at["body"]),), False)


@pytest.mark.parametrize(("window", "found"), [(3, True), (2, False)])
def test_the_window_counts_up_to_the_transmit(window, found):
    report = scan(TESTCASES / "scan/edges.s", window=window, confirm=False)
    assert any(function.name == "leaks" for function in report.functions) == found


def aimed_check(program):
    [image] = load([str(program)])
    [candidate] = scan_image(image, ScanRequest()).gadgets
    [handle] = image.functions("handle")
    request = Request(function=handle, expected=aims([candidate], handle.address))
    return check_function(image, request)


def test_a_check_that_finds_what_it_was_aimed_at_stops_there_and_says_so(built):
    report = aimed_check(built(ONE, "-O2", "-g"))
    assert [finding.read.symbol for finding in report.findings] == ["fetch"]
    assert [reason.cause for reason in report.reasons] == [Cause.LIMIT]


def test_a_check_that_misses_its_aim_goes_on_to_the_whole_function(built):
    assert aimed_check(built(ONE, "-O2", "-g", "-DMASKED")).verdict is Verdict.SECURE


@pytest.mark.parametrize(
    ("case", "symbols", "options"),
    [
        ("THREAD_LOCAL", "-g", {}),
        ("SIGNAL", "-g", {}),
        ("NAMED_SOURCE", "-g", {"source": "fetch:1"}),
        ("ALIASES", "-g", {}),
        ("STORE", "-g", {}),
        ("STORE", "-g0", {}),
        ("MEMBER", "-g", {}),
        ("MEMBER", "-g0", {}),
        ("MEMBER", "-s", {}),
    ],
)
def test_what_a_check_cannot_see_is_not_cleared(tmp_path, case, symbols, options):
    program = tmp_path / "program"
    run("gcc", "-w", "-O2", symbols, f"-D{case}", TESTCASES / UNCLEARABLE, "-o", program, package="gcc")
    report = scan(program, confirm=True, **options)
    assert (len(findings(report)), report.functions[-1].scan.cleared) == (1, 0)


def test_a_clamped_store_is_cleared(built):
    [summary] = scan(built(UNCLEARABLE, "-O2", "-g", "-DCLAMPED_STORE"), confirm=True).functions
    assert (summary.scan.candidates, summary.scan.cleared) == (1, 1)


def test_the_directed_search_passes_a_long_loop_and_goes_back_for_another_index(tmp_path):
    (tmp_path / "deep.c").write_text("""
        unsigned char table[16], lines[256 * 64];
        volatile unsigned long count = 16, seen;
        int deep(const char *used, unsigned long index, int is_new) {
            if (__builtin_expect(!is_new, 0)) seen = seen = seen = 1; else { index = 0; seen = 2; }
            for (int at = 0; at < 40; at++)
                if (used[at]) seen = at;
            return index < count ? lines[table[index] * 64] : 0;
        }""")
    [image] = load([str(tmp_path / "deep.c")])
    [function] = image.functions("deep")
    gadgets = scan_image(image, ScanRequest()).gadgets[:1]
    report = check_function(image, Request(function=function, expected=aims(gadgets, function.address)))
    assert report.findings[0].status is Status.OBSERVABLE
    assert any("only the candidates" in reason.message for reason in report.reasons)
