"""`specsym harden` as people use it."""

import hashlib
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from specsym.harden import builds, read_mark
from specsym.harden import run as hardening
from specsym.harden.rewrite.rewriter import Hardened
from specsym.harden.verify.suspects import SuspectsJob
from specsym.jobs.function import FunctionJob
from tests.cli.running import report_of, specsym, verdicts
from tests.cli.test_docs import BLOCK, DOCS, play
from tests.harden.building import ARM, HERE, gcc, output, run
from tests.harden.closure import FORMS, examine, leaking_batches
from tests.support import TESTCASES, require_program

QUICK = {"plain", "loop_overrun", "store_overwrites_index", "p03_called_helper", "optional_member"}
# By hand: table[i] is i + 1 and lines[k * 64] is k, so the lookups of 0 to 15 add up to 136.
SERVED = "136\n"


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cases():
    return gcc(Path("cases"), "-nostdlib", "-static", "-Wl,-e,0", HERE / "cases.S")


def harden(arguments, status=0):
    return report_of(f"harden {arguments} --jobs=0", status)


def fenced(done):
    return [
        (fence["branch"]["symbol"], fence["branch"]["instruction"].split()[0], fence["taken"])
        for fence in done["fences"]
    ]


def fates(done):
    return sorted((finding["variant"], finding["fate"]) for finding in done["findings"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "build", ["x86_64.S x86_64", "aarch64.S aarch64", "patterns.c x86_64 -O2", "buffers.c x86_64 -O2"]
)
def test_leaks_are_secure_afresh(tmp_path, build, form):
    batch = next(batch for batch in leaking_batches() if str(batch[0].build) == build)
    batch = [case for case in batch if case.function in QUICK]
    leaking, _, sized, faults = examine(batch, form, tmp_path)
    assert leaking == {case.function for case in batch} and not faults
    assert sized or "patterns.c" in build  # Its index cannot be a buffer.


def test_only_the_vulnerable_edge_is_fenced(cases):
    before = cases.read_bytes()
    cases.chmod(0o750)
    done = harden("cases -o out -f plain -f masked --report saved.json")
    assert fenced(done) == [("plain", "jae", False)] and fates(done) == [("pht", "closed")]
    assert done["findings"][0]["id"] == report_of("check cases -f plain")["functions"][0]["findings"][0]["id"]
    assert cases.read_bytes() == before and Path("out").stat().st_mode & 0o777 == 0o750
    assert done["output"]["sha256"] == hashlib.sha256(Path("out").read_bytes()).hexdigest()
    assert read_mark(Path("out")).original_sha256 == hashlib.sha256(before).hexdigest()
    assert dict(done["address_map"]) == read_mark(Path("out")).address_map != {}
    assert json.loads(Path("saved.json").read_text()) == done == harden("cases -o out -f plain -f masked")


def test_every_edge_to_a_transmit_is_cut(cases):
    """`check` reports one of the two checks that guard it."""
    done = harden("cases -o out -f two_ways --fence leaks")
    assert fenced(done) == [("two_ways", "jb", True), ("two_ways", "jae", False)]
    assert verdicts("check out -f two_ways") == [("two_ways", "secure")]


def test_a_profile_moves_the_fence(cases):
    """Either branch can cut the path. The first is the one that is mispredicted, and wins a tie."""
    labels = {name: int(at, 16) for at, _, name in map(str.split, output("nm", "cases").splitlines())}
    assert fenced(harden("cases -o out -f rarely")) == [("rarely", "jae", False)]
    Path("counts").write_text(
        f"\ufeff{labels['rarely']:#x} 900 # entry\r\n{labels['rarely_checked']:#X}, 900\r\n"
    )
    assert fenced(harden("cases -o out -f rarely --profile counts")) == [("rarely", "je", False)]


def test_a_sequential_leak_stays_open_but_does_not_hide_a_speculative_one(cases):
    done = harden("cases -o out -f both --secret key --secret out-of-bounds", 1)
    assert fates(done) == [("pht", "closed"), ("seq", "open")]
    assert verdicts("check out -f both --secret key --secret out-of-bounds --variant pht") == [
        ("both", "secure")
    ]
    text = specsym("harden cases -o out -f both --secret key -j0", 1).stdout
    assert "a fence on a branch does not close seq leaks" in text and "not seq, stl, rsb, btb, sls" in text


def test_what_cannot_be_cleared_is_fenced_by_default(cases):
    assert fenced(harden("cases -o out -f jumps_away")) == [("jumps_away", "je", False)]
    done = harden("cases -o out -f jumps_away --fence leaks", 3)
    assert not done["fences"] and done["unanalysed"] and Path("out").read_bytes() == cases.read_bytes()
    harden("cases -o out -f jumps_away --fence leaks --allow-unknown")


def test_without_an_analysis_every_branch_in_reach_is_fenced(cases):
    done = harden("cases -o out -f two_ways --timeout 1e-9", 3)
    assert fenced(done) == [("two_ways", name, taken) for name in ("jb", "jae") for taken in (False, True)]
    assert "raise --scan-timeout" in specsym("harden cases -o none --scan-timeout 1e-9 -j0", 2).stderr
    assert not Path("none").exists()


def test_workers_a_configuration_and_a_cache(cases):
    Path("specsym.toml").write_text('format = 1\n[[check]]\ntarget = "cases"\nfunction = "plain"\n')
    for _ in range(2):
        assert fenced(report_of("harden cases -o out -j2 --result-cache kept", 0)) == [
            ("plain", "jae", False)
        ]


def test_an_interruption_writes_nothing(cases, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(SuspectsJob, "run", interrupt)
    specsym("harden cases -o out -f plain -j0", 3)
    assert not Path("out").exists()


def test_more_fences_for_a_hardened_file(cases):
    harden("cases -o out -f plain")
    added = fenced(harden("out -o more -f plain --fence all"))
    assert [taken for name, _, taken in added if name == "plain"] == [True]
    harden("cases -o direct -f plain --fence all")
    assert Path("more").read_bytes() == Path("direct").read_bytes()


def test_a_leak_in_a_loaded_library_stays_open():
    gcc("liblookup.so", "-O2", "-shared", "-fPIC", TESTCASES / "lookup.c")
    Path("caller.c").write_text("char lookup(long); int call(long index) { return 1 + lookup(index); }")
    gcc("libcaller.so", "-O2", "-shared", "-fPIC", "caller.c")
    done = harden("libcaller.so -o out --load liblookup.so", 1)
    assert fates(done) == [("pht", "open")]
    assert [site["reason"] for site in done["unpatched"]] == ["it lies in a library; harden that"]


def test_the_manuals_example():
    require_program("gcc", "gcc")
    shutil.copy(TESTCASES / "lookup.c", ".")
    [session] = [
        text for kind, _, text in BLOCK.findall((DOCS / "harden.md").read_text()) if kind == "console"
    ]
    play(session.replace("specsym harden", "specsym harden --jobs=0"))


def test_a_closed_function_is_checked_again_only_in_the_last_draft(cases, monkeypatch):
    """With one edge fenced a round, there are three drafts: for `plain`, and twice for `two_ways`."""
    checked, check, plan = [], FunctionJob.run, hardening.attempts
    monkeypatch.setattr(FunctionJob, "run", lambda job, *rest: checked.append(job.label) or check(job, *rest))

    def one_edge(build, paths, *rest):
        return plan(build, {path for path in paths if path[:2] == min(paths)[:2]}, *rest)

    monkeypatch.setattr(hardening, "attempts", one_edge)
    done = harden("cases -o out -f plain -f masked -f two_ways")
    assert {finding["fate"] for finding in done["findings"]} == {"closed"}
    assert Counter(checked) == {"masked": 2, "plain": 3, "two_ways": 4} and checked[-1] == "masked"


def test_an_incomplete_analysis_closes_nothing(cases):
    assert fates(harden("cases -o out -f then_system_call", 3)) == [("pht", "unverified")]


def test_a_site_that_cannot_be_patched_fails():
    cc = require_program("gcc", "gcc")
    Path("hidden.S").write_text(
        (HERE / "cases.S").read_text().replace("jae 9f /* plain */", ".byte 0x73, 9f - . - 1")
    )
    done = harden(f"hidden.S -o out.S -f plain --cc {cc} --allow-unknown", 1)
    assert fates(done) == [("pht", "open")]
    assert [site["reason"] for site in done["unpatched"]] == ["the branch is not written out in this file"]


def test_code_that_a_rewrite_hides_fails_the_verification(cases, monkeypatch):
    rewrite = builds.fence_edges

    def with_returns(*arguments):
        result = rewrite(*arguments)
        # A return where the fence should be hides the leak, and the code that holds it.
        return Hardened(result.content.replace(b"\x0f\xae\xe8", b"\xc3\x90\x90"), {}, ())

    monkeypatch.setattr(builds, "fence_edges", with_returns)
    done = harden("cases -o out -f plain --allow-unknown", 3)
    assert done["lost_coverage"] and fates(done) == [("pht", "unverified")]


def test_from_a_report(cases):
    specsym("check cases -f plain -f both --secret key --variant pht --window 40 -o saved.json", 1)
    cases.rename("moved")
    done = harden("moved -o out --from saved.json")
    assert done["model"]["window"] == 40 and fates(done) == [("pht", "closed")] * 2
    for arguments, message in [
        ("out", "the hashes differ"),
        ("moved --window 9", "--window cannot be combined"),
    ]:
        assert message in specsym(f"harden {arguments} -o other --from saved.json", 2).stderr


def test_a_report_is_not_taken_on_trust(cases):
    saved = report_of("check cases -f plain")
    saved["functions"][0] |= {"verdict": "secure", "findings": []}
    Path("saved.json").write_text(json.dumps(saved))
    assert fenced(harden("cases -o out --from saved.json")) == [("plain", "jae", False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cases -o cases", "is the target itself"),
        ("cases -o link", "is the target itself"),
        ("cases -o missing/out", "cannot write"),
        ("cases -o out --report cases", "also needs it"),
        ("cases -o out --report out", "also needs it"),
        ("cases -o out --variant stl", "only pht"),
        ("cases -o out --scan -f plain", "--function is for checking"),
        ("cases -o out --profile source.c", "line 1 is not"),
        ("cases -o out --profile counts", "no address in counts"),
        ("cases -o out --from counts", "not a specsym report"),
        ("source.ll -o out", "compile it to assembly"),
        ("source.o -o out", "link it first"),
    ],
)
def test_mistakes(cases, arguments, message):
    before = cases.read_bytes()
    Path("link").symlink_to("cases")
    Path("counts").write_text("0x1 5\n")
    Path("source.c").write_text("int one(void) { return 1; }\n")
    gcc("source.o", "-c", "source.c")
    Path("source.ll").touch()
    assert message in specsym(f"harden {arguments} -j0", 2).stderr
    assert cases.read_bytes() == before and not Path("out").exists()


@pytest.mark.parametrize("prefix", ["", ARM])
@pytest.mark.parametrize("options", ["", "--fence all"])
def test_a_stripped_program_is_scanned_and_runs_as_before(prefix, options):
    program = gcc(Path("served").absolute(), "-O2", "-s", HERE / "served.c", prefix=prefix)
    done = harden(f"served -o out {options} --allow-unknown")
    assert done["method"] == "scan" and {fate for _, fate in fates(done)} == {"closed"}
    assert run(Path("out").absolute(), prefix) == run(program, prefix) == SERVED
    assert not any(function["findings"] for function in report_of("scan out --jobs=0 --all")["functions"])
    assert not harden(f"out -o again {options} --allow-unknown")["fences"]
    assert Path("again").read_bytes() == Path("out").read_bytes()


def test_an_aarch64_program_is_checked_and_runs_its_fence():
    gcc("served", "-O2", HERE / "served.c", prefix=ARM)
    assert fates(harden("served -o out -f lookup")) == [("pht", "closed")]
    assert run(Path("out").absolute(), ARM) == SERVED
    # A control: with an undefined instruction for `dsb sy`, it must not get through.
    Path("out").write_bytes(Path("out").read_bytes().replace(b"\x9f\x3f\x03\xd5", bytes(4)))
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./out"]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode != 0


def test_a_scan_from_its_confirmed_report():
    gcc("served", "-O2", "-s", HERE / "served.c")
    specsym("scan served --confirm --confirm-limit 1 --jobs=0 -o saved.json", 1)
    done = harden("served -o out --from saved.json --fence leaks --allow-unknown")
    assert [each["fate"] for each in done["findings"] if each["status"] == "observable"] == ["closed"]
    direct = harden("served -o direct --fence leaks --confirm --confirm-limit 1 --allow-unknown")
    assert direct["fences"] == done["fences"]
