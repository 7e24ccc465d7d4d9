"""32-bit ARM and RISC-V, from the file to the verdict. `benchmarks/machine_verdicts.py` checks more."""

import re
import subprocess
from pathlib import Path

import pytest

import specsym
from specsym.api.scan import scan
from specsym.model.errors import TargetError
from tests.support import ZIG, clang
from tests.verdicts.runner import batches, describe, disagreements
from tests.verdicts.small_machines import TARGETS, small_cases

PROGRAMS = Path(__file__).with_name("programs")
NAMES = re.findall(r"\b((?:leak|secure)_\w+)\(", (PROGRAMS / "small.c").read_text())
FIRMWARE = """
    SECTIONS {{
        . = {flash}; .text : {{ *(.text*) *(.rodata*) }}
        . = {ram}; .data : {{ __global_pointer$ = . + 0x800; *(.sdata*) *(.data*) }}
        .bss : {{ *(.sbss*) *(.bss*) }}
    }}
"""
MEMORY = {
    "cortex_m0": (0, 0x2000_0000),
    "cortex_m3": (0x0800_0000, 0x2000_0000),
    "riscv32": (0x2000_0000, 0x8000_0000),
}


def build(folder, source, machine, *flags):
    target, *cpu = TARGETS[machine].split()
    clang(
        "-g", "-fno-stack-protector", *cpu, *flags, PROGRAMS / source, "-o", folder / "built", target=target
    )
    return folder / "built"


def link(folder, machine, level):
    """A library, or with no system a bare-metal image."""
    unlinked = build(folder, "small.c", machine, level, "-c", *([] if machine in MEMORY else ["-fPIC"]))
    options = ["-shared"]
    if machine in MEMORY:
        flash, ram = MEMORY[machine]
        (folder / "script").write_text(FIRMWARE.format(flash=flash, ram=ram))
        options = ["-T", folder / "script", "--nmagic", *(["--relax-gp"] if "riscv" in machine else [])]
    subprocess.run([ZIG, "ld.lld", *options, unlinked, "-o", folder / "linked"], check=True)
    return folder / "linked"


def verdicts(path, names, **options):
    report = specsym.check(path, function=names, jobs=1, timeout=60, **options)
    return {function.name: describe(function) for function in report.functions}


@pytest.mark.parametrize(
    ("machine", "level", "linked"),
    [
        ("arm", "-O2", True),
        ("cortex_m0", "-Os", False),
        ("cortex_m3", "-O0", True),
        ("riscv32", "-O2", True),
    ],
)
def test_arguments_globals_tables_and_helpers(tmp_path, machine, level, linked):
    path = link(tmp_path, machine, level) if linked else build(tmp_path, "small.c", machine, level, "-c")
    found = verdicts(path, NAMES, args="public,secret", variant="seq")
    assert found == {name: name.partition("_")[0] for name in NAMES}
    assert verdicts(path, "gadget_*") == {"gadget_checked": "leak", "gadget_walk": "leak"}


@pytest.mark.parametrize("machine", ["arm", "thumb"])
def test_conditional_execution(tmp_path, machine):
    path = build(tmp_path, "predicated.S", machine, "-c")
    expected = {"moves": "secure", "loads": "leak", "returns": "leak", "compares": "leak"}
    assert verdicts(path, list(expected), args="public,secret", variant="seq") == expected
    assert verdicts(path, "*_check") == {"predicated_check": "secure", "returning_check": "leak"}


@pytest.mark.parametrize("machine", ["arm", "thumb"])
def test_a_secret_thumb_bit_in_the_last_return_is_replayed(tmp_path, machine):
    path = build(tmp_path, "predicated.S", machine, "-c")
    found = verdicts(path, "returns_in_either_mode", args="public,secret")
    assert found == {"returns_in_either_mode": "leak"}


@pytest.mark.parametrize("machine", ["arm", "thumb"])
def test_a_return_with_no_condition_is_observed_wherever_the_stack_pointer_is(tmp_path, machine):
    path = build(tmp_path, "predicated.S", machine, "-c")
    found = verdicts(path, "returns_from_a_wrong_slot", args="public,secret")
    assert found["returns_from_a_wrong_slot"].startswith("leak")


def test_half_of_a_conditional_epilogue_never_runs(tmp_path):
    path = build(tmp_path, "predicated.S", "arm", "-c")
    found = verdicts(path, "interleaved_*", args="public,secret")
    assert found["interleaved_epilogue"] == "secure"
    assert found["interleaved_and_unbalanced"].startswith("leak")


@pytest.mark.parametrize(
    ("options", "long", "short"),
    [
        ({}, "secure", "secure"),
        ({"cpu": "cortex-m3"}, "leak", "secure"),
        ({"variable_time": "multiply"}, "leak", "leak"),
    ],
)
def test_only_the_long_multiply_of_cortex_m3_varies(tmp_path, options, long, short):
    path = build(tmp_path, "predicated.S", "cortex_m3", "-c")
    found = verdicts(path, "*_product", args="public,secret", **options)
    assert found == {"long_product": long, "short_product": short}


@pytest.mark.parametrize("machine", ["arm", "thumb", "riscv64"])
def test_a_valgrind_request_marks_a_secret(tmp_path, machine):
    report = specsym.check(build(tmp_path, "requests.c", machine, "-O2", "-c"), variant="seq", jobs=1)
    assert [(function.name, function.verdict) for function in report.functions] == [("main", "leak")]


@pytest.mark.parametrize("machine", ["thumb", "riscv64"])
def test_a_library_is_scanned_and_not_hardened(tmp_path, machine):
    path = link(tmp_path, machine, "-O2")
    assert "gadget_checked" in {
        function.name for function in scan(path, jobs=1).functions if function.findings
    }
    with pytest.raises(TargetError, match="only x86-64 and AArch64 code can be hardened"):
        specsym.harden_file(path, tmp_path / "hardened")


SAMPLE = [case for case in small_cases() if re.search(r"riscv64\S* -O2 .*p0[13]_", str(case))]


@pytest.mark.parametrize("batch", batches(SAMPLE), ids=lambda batch: str(batch[0].build))
def test_a_sample_of_the_patterns(batch, tmp_path):
    assert not disagreements(batch, tmp_path, screen=True)
