"""Each cause gets its story and its advice. The expectations are reasoned from `causes.c`."""

import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

import specsym
from specsym.checker.replay import trial
from specsym.checker.replay.journal import up_to
from specsym.model.findings import Pattern, Role
from tests.support import ROOT, require_program

SOURCE = Path(__file__).with_name("causes.c")
ARGUMENTS = {
    "runs_on": "public[4],4",
    "no_parent": "public[3],2,public[16],-1",
    "sums": "public[4],4",
    "debugging": "secret[8],0",
    "copies": "secret[4],4,0",
    "pads": "secret[16],8",
    "pads_twice": "public[]{used=0},public[16],8,secret",
    "looks_up": "secret[4]",
    "compares": "secret[4],public[4],4",
    "branches": "secret",
    "calls": "secret",
    "wide": "secret,secret,public",
}
BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("aarch64-linux-gnu-gcc", "-O2")]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    @cache
    def built(compiler, level, source):
        output = tmp_path_factory.mktemp("causes") / "causes.o"
        package = "gcc" if compiler == "gcc" else "gcc-aarch64-linux-gnu"
        include = f"-I{ROOT / 'specsym' / 'include'}"
        command = [require_program(compiler, package), level, "-g", "-c", include, source, "-o", output]
        subprocess.run(command, check=True)
        return output

    def checked(name, build=BUILDS[0], source=SOURCE):
        options = {"args": ARGUMENTS[name]} if name in ARGUMENTS else {}
        return specsym.check(built(*build, source), name, source_root=str(source.parent), **options)

    return cache(checked)


def first(report):
    return min(report.functions[0].findings, key=lambda finding: finding.channel == "branch")


def lines_of(finding, role):
    return " ".join(step.place.text for step in finding.story.steps if step.role is role)


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
@pytest.mark.parametrize(
    ("name", "pattern", "advice"),
    [
        ("bounds", Pattern.BOUNDS_CHECK, "clamp the index"),
        ("after_a_flag", Pattern.BOUNDS_CHECK, "clamp the index"),
        ("each_index", Pattern.BOUNDS_CHECK, "clamp the index"),
        ("runs_on", Pattern.LOOP_RUNS_ON, "inside the loop"),
        ("sums", Pattern.AFTER_EXTRA_ROUNDS, "right after the loop"),
        ("tagged", Pattern.TYPE_TEST, "where the member is used"),
        ("debugging", Pattern.OTHER, "on the side that leads to the transmit"),
    ],
)
def test_the_branch_to_blame(check, build, name, pattern, advice):
    report = check(name, build)
    assert first(report).story.pattern is pattern
    assert f"{name} branch" in first(report).branch.text
    fix = next(line for line in specsym.render(report).splitlines() if line.startswith("  fix"))
    assert advice in fix
    # The transmit may lie in another function, so its line does not say which loop or branch is meant.
    assert (
        pattern not in (Pattern.AFTER_EXTRA_ROUNDS, Pattern.OTHER) or f":{first(report).branch.line}" in fix
    )
    assert lines_of(first(report), Role.OVERWRITES) == ""


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("looks_up", "as the index of a table does"),
        ("compares", "a secret decides when a loop ends"),
        ("branches", "a secret decides a branch"),
        ("calls", "a secret chooses where a jump or call goes"),
        ("wide", "the compiler made a branch"),
    ],
)
def test_the_cause_with_no_misprediction(check, name, cause):
    assert cause in specsym.render(check(name))


@pytest.mark.parametrize(
    ("name", "length", "pattern"),
    [("sums", 2, Pattern.AFTER_EXTRA_ROUNDS), ("compares", 0, Pattern.SECRET_LOOP_EXIT)],
)
def test_a_loop_is_known_from_the_end_of_a_long_run(monkeypatch, name, length, pattern):
    def last_of(journal, position, window):
        whole = up_to(journal, position, window)
        start = next((n for n, entry in enumerate(whole) if entry[3] == window), len(whole))
        return whole[start - length :]

    monkeypatch.setattr(trial, "up_to", last_of)
    report = specsym.check(SOURCE, name, args=ARGUMENTS[name], cflags="-O1", jobs=0)
    assert first(report).story.pattern is pattern


def test_the_path_of_a_declared_secret(check):
    finding = first(check("looks_up"))
    assert finding.story.secret.startswith("key+0x2, ")
    assert "looks_up read" in lines_of(finding, Role.READS)
    assert "looks_up carrier" in lines_of(finding, Role.CARRIES)


@pytest.mark.parametrize(("name", "start"), [("bounds", "table+0x"), ("runs_on", "text+0x4, ")])
def test_stray_memory_is_named_by_the_object_that_was_meant(check, name, start):
    assert first(check(name)).story.secret.startswith(start)


def test_the_path_starts_where_the_program_marks_the_secret(check):
    finding = first(check("marked"))
    assert "marked mark" in lines_of(finding, Role.MARKS)
    assert "memcpy" in lines_of(finding, Role.READS)


def test_a_store_that_puts_a_secret_over_a_length(check):
    finding = first(check("pads", BUILDS[1]))
    assert finding.story.secret.startswith("message+0x8, ")
    assert "pads store" in lines_of(finding, Role.OVERWRITES)
    assert "lands on the variable hash.used" in [step.note for step in finding.story.steps]
    assert "pads load" in lines_of(finding, Role.USES)
    assert ["pads call" in call.text for call in finding.story.branch_callers] == [True]


def test_a_store_over_a_member_that_lets_another_reach_the_return_address(check):
    findings = check("pads_twice", BUILDS[1]).functions[0].findings
    [finding] = [
        each for each in findings if each.transmit.instruction == "ret" and not each.is_out_of_bounds
    ]
    notes = [step.note for step in finding.story.steps if step.role is Role.OVERWRITES]
    assert notes == ["lands on hash->used", "lands on the return address"]
    assert "pads_twice store" in lines_of(finding, Role.OVERWRITES)


def test_a_store_that_corrupts_a_pointer(check):
    finding = first(check("redirected", BUILDS[1]))
    roles = [step.role for step in finding.story.steps]
    assert roles == [Role.OVERWRITES, Role.USES, Role.READS]
    assert "redirected store" in lines_of(finding, Role.OVERWRITES)
    assert finding.story.pattern is Pattern.BOUNDS_CHECK


def test_a_store_within_its_array_is_not_blamed(check):
    finding = first(check("copies"))
    assert lines_of(finding, Role.OVERWRITES) == ""
    assert "copies store" in lines_of(finding, Role.READS) + lines_of(finding, Role.CARRIES)


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("after_a_flag", "return lines[table[index] * 64];"),
        ("runs_on", "sum += lines[text[i] * 64];"),
        ("sums", "return lines[sum * 64];"),
        ("tagged", "return lines[table[value->slot] * 64];"),
    ],
)
def test_a_barrier_where_the_advice_says_closes_the_leak(check, tmp_path, name, before):
    report = specsym.render(check(name, BUILDS[1]))
    advised = re.search(r"fix .* (before|after the loop whose test is at) \S+causes.c:(\d+)", report)
    loop_lines = 0 if advised[1] == "before" else 2
    assert before in SOURCE.read_text().splitlines()[int(advised[2]) - 1 + loop_lines]
    fence = '__asm__ volatile("lfence" ::: "memory");'
    (tmp_path / "fenced.c").write_text(SOURCE.read_text().replace(before, f"{{ {fence} {before} }}"))
    assert check(name, BUILDS[1], tmp_path / "fenced.c").verdict == "secure"


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_a_test_for_no_index_is_blamed_before_the_loop_around_it(check, build):
    finding = first(check("no_parent", build))
    assert "no_parent branch" in finding.branch.text
    assert finding.story.secret.startswith("kinds-0x1")


def test_a_barrier_within_a_condition_needs_it_split(check):
    assert "split it at its &&" in specsym.render(check("in_one_condition"))
    assert "split it" not in specsym.render(check("bounds"))
