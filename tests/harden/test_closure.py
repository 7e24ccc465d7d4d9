"""What `harden` calls closed stays closed under a fresh check with other declarations."""

import pytest

from tests.cli.running import report_of, verdicts
from tests.harden.building import ARM, HERE, gcc

TRUSTING = "-f trusted_first -f trusted_last -f trusted_caller"


@pytest.fixture(params=[("", "-O0"), ("", "-O2"), (ARM, "-O2")], ids="".join)
def program(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prefix, level = request.param
    gcc("program", level, "-g", HERE / "guarded.c", prefix=prefix)


def fates(options):
    return {finding["fate"] for finding in report_of(f"harden program -o out {options} -j0", 0)["findings"]}


@pytest.mark.parametrize("options", [TRUSTING, "--scan --allow-unknown"])
def test_the_way_around_a_check_is_closed_too(program, options):
    assert fates(options) == {"closed"}
    assert {verdict for _, verdict in verdicts(f"check out {TRUSTING} --variant pht")} == {"secure"}
    declared = "-f trusted_first --args public[16],16,public,0"
    assert verdicts(f"check out {declared}") == [("trusted_first", "secure")]


def test_a_smaller_buffer_opens_nothing(program):
    smaller = "-f sixteen_or_fewer --args public[4],public,0"
    assert len(report_of(f"check program {smaller}", 1)["functions"][0]["findings"]) == 2
    assert fates("-f sixteen_or_fewer --args public[16],public,0") == {"closed"}
    assert verdicts(f"check out {smaller}") == [("sixteen_or_fewer", "secure")]


@pytest.mark.parametrize(
    ("hardened", "other"),
    [
        ("public[13],13,public[n],4..6@n,public,0", "public[21],21,public[4],4,public,0"),
        ("public[31],0..1,public[n],4..6@n,public,0..1", "public[1],0,public[1],5,public,0"),
        ("public[31],0..0,public[n],2..25@n,public,0..0", "public[1],0,public[1],5,public,0"),
    ],
    ids=["a fixed length beside a range", "the middle of a range", "a length that the sample skips"],
)
def test_other_lengths_open_nothing(tmp_path, monkeypatch, hardened, other):
    monkeypatch.chdir(tmp_path)
    gcc("program", "-O1", "-g", HERE / "guarded.c")
    assert len(report_of(f"check program -f by_lengths --args {other}", 1)["functions"][0]["findings"]) == 2
    assert fates(f"-f by_lengths --args {hardened}") == {"closed"}
    assert verdicts(f"check out -f by_lengths --args {other}") == [("by_lengths", "secure")]


def test_a_range_of_one_length_is_taken_at_its_word(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gcc("program", "-O1", "-g", HERE / "guarded.c")
    ranged, fixed = (
        report_of(f"harden program -o out -f by_lengths --args {args},public[4],4..4,public,0..1 -j0", 0)
        for args in ("public[13],13..13", "public[n],13@n")
    )
    assert (len(ranged["fences"]), len(fixed["fences"])) == (1, 2) and ranged["ranged"] == ["by_lengths"]


def test_a_store_that_may_reach_the_return_address_is_fenced(program):
    assert verdicts("check program -f into_frame") != [("into_frame", "secure")]
    assert report_of("harden program -o out -f into_frame -j0", 0)["fences"]
    assert verdicts("check out -f into_frame") == [("into_frame", "secure")]
