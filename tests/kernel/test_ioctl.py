"""A module built with the kernel's compiler flags, checked end to end."""

from functools import cache

import pytest

import specsym
from tests.binary.building import run
from tests.cli import running
from tests.support import TESTCASES

FLAGS = (
    "-c -O2 -g -fno-pie -mcmodel=kernel -mno-red-zone -mno-sse -pg -mfentry -fstack-protector-strong "
    "-fcf-protection=none -mindirect-branch=thunk-extern -mindirect-branch-register "
    "-mfunction-return=thunk-extern"
)
HANDLERS = ("by_argument", "by_copy", "by_get_user", "past_return", "past_pointer", "key_off", "key_on")


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")

    @cache
    def build(form):
        source, output = TESTCASES / "kernel/gadgets.c", folder / f"{form}.ko"
        run("gcc", *FLAGS.split(), f"-D{form}", source, "-o", output, package="gcc")
        return output

    return build


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize("handler", HANDLERS)
def test_a_gadget_is_a_leak(module, handler, screen):
    [result] = specsym.check(module("PLAIN"), handler, screen=screen).functions
    assert (result.verdict, result.reasons, result.assumptions) == ("leak", (), ())
    [finding] = result.findings
    assert finding.variant == "pht"
    assert "lines[" in finding.transmit.text
    assert finding.witness.replayed_on == "unicorn"


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize("form", ["MASKED", "FENCED"])
@pytest.mark.parametrize("handler", HANDLERS)
def test_a_mended_gadget_is_secure(module, handler, form, screen):
    [result] = specsym.check(module(form), handler, screen=screen).functions
    assert (result.verdict, result.assumptions) == ("secure", ())


@pytest.mark.parametrize("handler", ["past_pointer", "key_off", "key_on"])
def test_thunks_and_static_keys_are_not_predicted(module, handler):
    [result] = specsym.check(module("FENCED"), handler, variant="btb,rsb,sls").functions
    assert result.verdict == "secure"


def test_the_profile_decides_whether_the_barrier_is_a_fence(module, tmp_path, monkeypatch):
    """The two profiles have one name, so only their features keep their cached results apart."""
    monkeypatch.chdir(tmp_path)
    options = "-f by_argument --cpu core.toml --result-cache cache --format json -o report.json"
    for features, status in [('"lfence_rdtsc"', 0), ("", 1)]:
        (tmp_path / "core.toml").write_text(f"format = 1\nkernel_features = [{features}]")
        running.specsym(f"check '{module('FENCED')}' {options}", status)
        scanned = running.report_of(f"scan '{module('FENCED')}' --jobs 0 --cpu core.toml")
        assert any(function["findings"] for function in scanned["functions"]) == bool(status)
    running.specsym("replay report.json", 0)
