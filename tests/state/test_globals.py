"""A check starts from every state that the program's own code can leave in its globals."""

import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import specsym
from specsym.binary.loading import load
from specsym.binary.pointers.writable_globals import WritableGlobals
from specsym.checker.start.state import within_time
from specsym.machine.stages.clock import OutOfTime
from tests.support import LIBRARIES, ROOT, require_file, require_program

HERE = Path(__file__).parent
SHARED = ("-fPIC", "-shared")
PACKAGES = {"aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu", "i686-linux-gnu-gcc": "gcc-i686-linux-gnu"}


def build(folder, source, compiler, *flags, name="target"):
    program = require_program(compiler, PACKAGES.get(compiler, compiler))
    command = [program, "-w", "-I", ROOT / "specsym/include", HERE / source, *flags, "-o", folder / name]
    subprocess.run(command, check=True)
    return folder / name


def verdicts(target, functions, **options):
    report = specsym.check(target, functions, **{"args": "secret", "variant": "seq", "jobs": 0} | options)
    assert all(finding.witness.replayed_on for each in report.functions for finding in each.findings)
    return {each.name: each.verdict for each in report.functions}


def stated(source, kinds="leak|secure|unknown"):
    return {match[0]: match[1] for match in re.finditer(rf"\b({kinds})_\w+", (HERE / source).read_text())}


@pytest.mark.parametrize(
    "command",
    [
        ("gcc", "-O2", *SHARED),
        ("gcc", "-O0", "-fno-pic", "-c"),
        ("aarch64-linux-gnu-gcc", "-O2", *SHARED),
        ("i686-linux-gnu-gcc", "-O2", *SHARED),
    ],
    ids=" ".join,
)
def test_a_global_holds_what_the_code_can_give_it(tmp_path, command):
    expected = stated("globals.c")
    assert verdicts(build(tmp_path, "globals.c", *command, "-g"), list(expected)) == expected


def test_no_leak_is_lost_with_the_symbols(tmp_path):
    expected = stated("globals.c", "leak")
    assert verdicts(build(tmp_path, "globals.c", "gcc", "-O2", "-s", *SHARED), list(expected)) == expected


def test_objects_of_cpp(tmp_path):
    expected = stated("objects.cpp")
    assert verdicts(build(tmp_path, "objects.cpp", "g++", "-O2", "-g", *SHARED), list(expected)) == expected


def test_the_files_values_can_be_asked_for(tmp_path):
    target = build(tmp_path, "globals.c", "gcc", "-O2", "-g", *SHARED)
    functions = ["leak_stored", "leak_function_pointer", "leak_set_by_a_constructor"]
    assert set(verdicts(target, functions, globals="initial").values()) == {"secure"}


def test_a_loaded_library_can_change_the_targets_globals(tmp_path):
    target = build(tmp_path, "globals.c", "gcc", "-O2", "-g", *SHARED)
    (tmp_path / "other.c").write_text("extern unsigned long untouched; void touch(void) { untouched = 255; }")
    library = build(tmp_path, tmp_path / "other.c", "gcc", "-O2", *SHARED, name="other.so")
    function = "secure_exported_but_never_written"
    assert verdicts(target, function, load=str(library)) == {function: "leak"}


def test_what_linux_writes_in_a_module_is_not_as_in_the_file(tmp_path):
    expected = stated("module.c")
    target = build(tmp_path, "module.c", "gcc", "-O2", "-g", "-fno-pic", "-mcmodel=kernel", "-c")
    assert verdicts(target, list(expected)) == expected


def test_hardening_changes_no_answer(tmp_path):
    target = build(tmp_path, "globals.c", "gcc", "-O2", "-g", *SHARED)
    hardened = tmp_path / "hardened"
    command = ["harden", target, "-o", hardened, "--fence", "all", "-f", "secure_only_read", "-j", "0"]
    subprocess.run([sys.executable, "-m", "specsym", *command], check=True, capture_output=True)
    expected = stated("globals.c")
    assert verdicts(hardened, list(expected)) == expected


@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        ("-DMASK=0", "secure"),
        ("-DMASK=255", "leak"),
        ("-DMASK=0 -static", "secure"),
        ("-DMASK=255 -DOPAQUE", "leak"),
        ("-DMASK=0 -DEARLY=255", "leak"),
        ("-DMASK=0 -DHEAP=0", "secure"),
        ("-DMASK=0 -DHEAP=255", "leak"),
    ],
)
def test_main_starts_from_what_the_constructors_made(tmp_path, flags, verdict):
    target = build(tmp_path, "start.c", "gcc", "-O2", *flags.split())
    assert verdicts(target, "main", args=None) == {"main": verdict}


def test_a_set_up_call_settles_only_what_it_writes(tmp_path):
    target = build(tmp_path, "start.c", "gcc", "-O2", "-g", "-DMASK=0", *SHARED)
    functions = ["in_session", "outside_session"]
    assert verdicts(target, functions) == {"in_session": "leak", "outside_session": "leak"}
    after = verdicts(target, functions, setup="open_session(0)")
    assert after == {"in_session": "secure", "outside_session": "leak"}
    assert verdicts(target, "in_session", setup="open_session(255)") == {"in_session": "leak"}


@pytest.mark.parametrize(
    ("function", "arguments", "implementations"),
    [
        # As in libsodium's source: ref, SSSE3 and AVX2; ref10 and sandy2x.
        ("crypto_stream_chacha20", "public[64],64,public[8],secret[32]", 3),
        ("crypto_scalarmult_curve25519", "public[32],secret[32],public[32]", 2),
    ],
)
def test_each_implementation_in_libsodium_is_checked_and_named(function, arguments, implementations):
    library = require_file(LIBRARIES / "libsodium.so.23", "libsodium23")
    [result] = specsym.check(library, function, args=arguments, variant="seq", jobs=0).functions
    assert result.verdict == "secure"
    assert sum("implementation" in note.message for note in result.notes) == implementations


def test_a_secret_lingers_in_a_global(tmp_path):
    target, expected = (
        build(tmp_path, "leftover_secrets.c", "gcc", "-O2", "-g", *SHARED),
        stated("leftover_secrets.c"),
    )
    assert verdicts(target, list(expected), secret="key") == expected


@pytest.mark.parametrize("flags", ["-g", "-s"])
def test_a_mispredicted_call_of_a_hook_is_one_of_outside_code(tmp_path, flags):
    target, expected = build(tmp_path, "hooks.c", "gcc", "-O2", flags, *SHARED), stated("hooks.c")
    assert verdicts(target, list(expected), args="secret[1]", variant="pht") == expected


def test_a_global_that_is_taken_as_public_is_listed(tmp_path):
    target = build(tmp_path, "leftover_secrets.c", "gcc", "-O2", "-g", *SHARED)
    [result] = specsym.check(target, "secure_counter", args="secret", variant="seq", jobs=0).functions
    assert "what other calls store in the global calls is public" in [a.message for a in result.assumptions]


def test_a_mark_lasts_beyond_the_function_that_makes_it(tmp_path):
    target, expected = build(tmp_path, "marked.c", "gcc", "-O2", *SHARED), stated("marked.c")
    assert verdicts(target, list(expected)) == expected


def test_the_analysis_of_globals_ends_with_the_time_and_spoils_no_later_check(tmp_path):
    image = load([str(build(tmp_path, "globals.c", "gcc", "-O2", *SHARED))])[0]
    fresh, variables = WritableGlobals.of(load([str(tmp_path / "target")])[0]), WritableGlobals.of(image)
    data = next(range(s.start, s.end) for s in image.sections if s.name == ".bss")
    for work in (0, 10, 100):
        clock = Mock(**{"tick.side_effect": [*[None] * work, OutOfTime]})
        with pytest.raises(OutOfTime), within_time(image, clock):
            list(variables.within(data.start, data.stop))
    assert list(variables.within(data.start, data.stop)) == list(fresh.within(data.start, data.stop))
