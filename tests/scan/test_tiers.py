"""Which gadgets a report lists by default, and what becomes of the others."""

import pytest

from specsym.api.hardening import harden_file
from specsym.api.scan import scan
from specsym.model.findings import GadgetKind, Status, Verdict
from tests.binary.building import run
from tests.cli.running import specsym

COPIES = 6
SOURCE = """#include <unistd.h>
volatile unsigned long count = 16;
unsigned char table[16], second[16], lines[256 * 64];
unsigned long translated[256];
#define APART __attribute__((noinline))
#define SEND(index) lines[table[index] * 64]
#define WAIT(n) ({ __asm__ volatile(".rept " #n "; nop; .endr" ::: "memory"); })
#define LOOKED_UP(n) APART int looked_up##n(unsigned char c) { \\
    unsigned long i = translated[c]; \\
    return i < count ? WAIT(16), SEND(i) + n : 0; }
#define CHOSEN(n) APART int chosen##n(unsigned long c) { \\
    unsigned long i = 0; \\
    while (c-- > 1) __asm__ volatile("inc %0" : "+r"(i)); \\
    return i < count ? WAIT(16), SEND(i) + n : 0; }
APART int direct(unsigned long i) { return i < count ? SEND(i) + lines[second[i] * 64] : 0; }
APART int short_looked_up(unsigned char c) { return translated[c] < count ? SEND(translated[c]) : 0; }
APART int distant(unsigned long i) { return i < count ? WAIT(40), SEND(i) : 0; }
APART int walk(unsigned long i) { int sum = 0; do sum += SEND(i); while (++i < count); return sum; }
APART int twice(unsigned long i) {
    int sum = i < count ? SEND(i) : 0;
    return i >> 32 < count ? sum + SEND(i >> 32) : sum;
}
#define CASE(n) case n: WAIT(n); break;
APART int dispatch(unsigned long i) {
    switch (i) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) }
    return 0;
}
""" + "".join(f"LOOKED_UP({n}) CHOSEN({n})\n" for n in range(COPIES))
DOUBTFUL = [f"{kind}{n}" for kind in ("looked_up", "chosen") for n in range(COPIES)]


def build(folder, functions):
    calls = " + ".join(f"{name}(x)" for name in functions)
    main = f"int main(void) {{ unsigned long x; read(0, &x, sizeof x); return {calls}; }}"
    (folder / "tiers.c").write_text(SOURCE + main)
    run("gcc", "-O1", "-g", folder / "tiers.c", "-o", folder / "tiers", package="gcc")
    return folder / "tiers"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("tiers"), ["direct", *DOUBTFUL])


def gadgets(report):
    found = [(f.name, finding.gadget) for f in report.functions for finding in f.findings]
    return sorted(found, key=lambda pair: pair[1].rank)


def test_one_finding_stands_for_a_check_and_the_rest_are_counted(program):
    short, whole = scan(program, confirm=False), scan(program, confirm=False, all=True)
    [(name, gadget)] = gadgets(short)
    assert (name, gadget.doubt, gadget.reach) == ("direct", "", None)
    assert [name for name, _ in gadgets(whole)[:2]] == ["direct", "direct"]
    assert {name for name, gadget in gadgets(whole) if gadget.doubt} == {"direct", *DOUBTFUL}
    assert short.functions[-1].scan.doubtful == len(gadgets(whole)) - 1


def test_a_short_gadget_is_likely_however_input_reaches_it_and_other_shapes_say_why_not(tmp_path):
    reasons = {
        "walk": ["it passes the end"],
        "short_looked_up": [""],
        "distant": ["its check lies far"],
        "twice": ["", "a gadget of a better rank"],
        "dispatch": ["it reads the jump table"],
    }
    found = gadgets(scan(build(tmp_path, reasons), confirm=False, all=True))
    for function, expected in reasons.items():
        doubts = [gadget.doubt for name, gadget in found if name == function]
        assert len(doubts) == len(expected), (function, doubts)
        for doubt, start in zip(doubts, expected, strict=True):
            assert doubt.startswith(start) and bool(doubt) == bool(start), (function, doubts)


def test_doubtful_gadgets_alone_are_not_secure_and_a_baseline_accepts_them(tmp_path):
    program = build(tmp_path, DOUBTFUL)
    [summary] = scan(program).functions
    assert (summary.verdict, summary.scan.doubtful) == (Verdict.UNKNOWN, len(DOUBTFUL))
    specsym(f"scan {program} -j0", 3)
    specsym(f"scan {program} -j0 --write-baseline {tmp_path}/accepted.json", 0)
    specsym(f"scan {program} -j0 --baseline {tmp_path}/accepted.json", 0)


def test_a_short_list_is_shown_whole(tmp_path):
    [(name, gadget)] = gadgets(scan(build(tmp_path, ["looked_up0"]), confirm=False))
    assert name == "looked_up0"
    assert "through a table" in gadget.doubt


def test_harden_closes_what_a_report_does_not_list(program, tmp_path):
    specsym(f"scan {program} -j0 --no-confirm -o {tmp_path}/short.json", 3)
    done = harden_file(program, tmp_path / "out", from_report=tmp_path / "short.json")
    assert {finding.function for finding in done.findings if finding.fate == "closed"} == {
        "direct",
        *DOUBTFUL,
    }
    assert scan(tmp_path / "out").functions[-1].scan.candidates == 0


def test_the_best_are_checked_by_default_and_keep_their_ids(program, monkeypatch):
    monkeypatch.setattr("specsym.scan.run._BRIEF_SECONDS", 120.0)
    unchecked, checked = scan(program, confirm=False), scan(program)
    [leak] = checked.functions[0].findings
    assert (leak.status, leak.id) == (Status.OBSERVABLE, unchecked.functions[0].findings[0].id)
    assert (checked.functions[-1].scan.checked, unchecked.functions[-1].scan.checked) == (1, 0)


def test_a_first_load_is_reported_on_request(tmp_path):
    (tmp_path / "get.c").write_text(
        "int get(int *values, unsigned long i) { return i < 16 ? values[i] : 0; }"
    )
    assert not gadgets(scan(tmp_path / "get.c"))
    [(_, gadget)] = gadgets(scan(tmp_path / "get.c", first_loads=True))
    assert gadget.kind is GadgetKind.LOAD
