from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from specsym.model.findings import (
    BranchCounts,
    Channel,
    Counts,
    Coverage,
    Gadget,
    GadgetKind,
    Link,
    Reason,
    Role,
    ScanSummary,
    Stats,
    Story,
    StoryStep,
    Target,
)
from specsym.model.stops import Cause
from specsym.report.formats import Format, render
from specsym.report.markdown import MAX_ROWS
from tests.report.building import TIMED_OUT, candidate, function, gadget, hostile, report, stripped, varied


def test_a_finding_reads_like_a_diagnostic():
    assert render(report(function(gadget()))).splitlines()[:7] == [
        "leak: lookup reveals out-of-bounds memory through the cache (pht)",
        "  1 mispredicted  src/lookup.c:12  if (index < count)",
        "  2 reads secret  src/lookup.c:13  value = table[index];",
        "  3 transmits     src/lookup.c:14  return lines[value * 64];     3 instructions after step 1",
        "  witness  index = 0x20; secret 0x00 loads lines+0x0, secret 0x01 loads lines+0x40 (replayed)",
        "  cause    speculation (Spectre v1): a bounds check is bypassed, "
        "so the value that it should reject goes into an address",
        "  fix      clamp the index, or put a barrier before src/lookup.c:13",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "at most 8 bits each time it transmits (256 views); the read can be steered over 4,096 bytes",
        "in touch, inlined at src/lookup.c:40",
        "observable at exit; sets 3, 4; lines 0x4050c0, 0x405100",
        "hidden: evicted briefly reveals",
        "unproved: parse may reveal a secret",
        "unknown: slow\n  because  not finished after 5 s (timeout)\n  try      raise --timeout",
        "secure: add\n  assumed  log_event leaks nothing, at src/lookup.c:12",
        "7 functions: 3 leak, 2 unknown, 2 secure",
    ],
)
def test_the_text_tells(line):
    assert line in render(varied())


def test_without_dwarf_a_step_is_an_instruction():
    assert "lookup+0x7   jae 0x1120" in render(report(function(stripped(gadget()))))


def test_a_leak_does_not_hide_what_was_not_analysed():
    text = render(report(function(gadget(), reasons=[TIMED_OUT])))
    assert "note: lookup was not fully analysed, and may have more leaks\n  because" in text


def test_the_barrier_suits_the_machine():
    arm = replace(report(function(gadget())), targets=(Target("build/libdemo.so", "", "aarch64"),))
    assert "dsb sy; isb" in render(arm)
    assert "lfence" not in render(arm)


def test_the_four_counts():
    text = render(report(function(stats=Stats(counts=Counts(4, 3, 2, 1)))))
    assert "4 vulnerable branches (VB), 3 under the attacker's control (UC_VB), 2 secret reads (RS)" in text


@pytest.mark.parametrize("form", ["text", "html"])
def test_what_a_scan_adds_is_shown(form):
    found = Gadget(GadgetKind.STORE, 2, (Link("read()", gadget().source),), undecided="out of time")
    summary = ScanSummary(Coverage(9, 0, 2000, 1500, 1), BranchCounts(5, 4, 3, 2, 1))
    text = render(report(function(candidate(gadget=found)), function(name="all", scan=summary)), form)
    for expected in (
        "v1.1, rank 2",
        "read(), at src/lookup.c:12",
        "out of time",
        "1,500 of 2,000",
        "4 tainted",
    ):
        assert expected in text


@pytest.mark.parametrize("form", Format)
def test_a_candidate_renders(form):
    assert ("candidate" if form == "json" else "unproved") in render(report(function(candidate())), form)


@pytest.mark.parametrize("form", Format)
def test_no_control_character_gets_through(form):
    assert render(hostile(), form).replace("\n", "").isprintable()


def test_a_name_cannot_start_a_line():
    assert "\n# c" not in render(hostile())


class Tags(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.names = []
        self.feed(MarkdownIt("commonmark").enable("table").render(markdown))

    def handle_starttag(self, tag, _attributes):
        self.names.append(tag)


def test_markdown_keeps_a_targets_text_as_text():
    tags = Tags(render(hostile(), "markdown")).names
    assert set(tags) == {"h2", "h3", "h4", "pre", "p", "code", "table", "thead", "tbody", "tr", "th", "td"}
    # Whole: the model, the table of builds, the finding's row and details, the reason and the assumption.
    assert tags.count("code") == 1 + 4 + 4 + 3 + 3 + 2


def test_markdown_says_how_many_rows_it_leaves_out():
    many = report(*(function(name=f"f{number}") for number in range(MAX_ROWS + 7)))
    assert "And 7 more." in render(many, "markdown")


def test_a_jump_that_a_reported_store_overwrites_is_not_blamed_on_the_arguments():
    found = gadget()
    ret = replace(found.transmit, instruction="ret")
    story = Story(steps=(StoryStep(Role.OVERWRITES, found.read, "lands on the return address"),))
    found = replace(found, channel=Channel.BRANCH, transmit=ret, story=story)
    here, elsewhere = (Reason(Cause.UNRESOLVED_JUMP, "", at, "declare it") for at in (ret, found.source))
    text = render(report(function(found, reasons=[here])))
    assert "through the target of a return" in text
    assert "try      fix the leak first" in text
    assert "try      declare it" in render(report(function(found, reasons=[elsewhere])))


def test_no_barrier_is_advised_before_a_read_that_the_compiler_moved_below_the_branch():
    found = gadget()
    moved = replace(found.read, line=found.source.line - 1)
    found = replace(found, read=moved, path=(found.source, moved, found.transmit))
    assert "put a barrier before src/lookup.c:14" in render(report(function(found)))


def test_mispredictions_are_listed_in_the_order_in_which_they_run():
    before, after = (replace(gadget().source, line=line) for line in (5, 20))
    steps = (StoryStep(Role.MISPREDICTED, before, is_earlier=True), StoryStep(Role.MISPREDICTED, after))
    text = render(report(function(gadget(story=Story(steps=steps)))))
    shown = [
        line.split("src/lookup.c:")[1].split()[0] for line in text.splitlines() if "mispredicted  " in line
    ]
    assert shown == ["5", "12", "20"]
