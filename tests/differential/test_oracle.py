"""The oracle and the generator are right, as far as can be shown without specsym."""

import dataclasses
import itertools
import random

import pytest
from unicorn import arm64_const, x86_const

from tests.differential.assembly import ASSEMBLERS
from tests.differential.generator import ENTRY, INPUTS, SECRET, generate
from tests.differential.oracle import CALLER, Oracle, Rules
from tests.differential.trial import VARIANT_SETS, build, leaks
from tests.verdicts.cases import assembly_cases
from tests.verdicts.runner import keywords

# What the oracle has no notion of, and generated programs do not do.
BEYOND_THE_ORACLE = {
    "by_prefetch",  # Unicorn reports no access
    "masked_before_spill",  # reads uninitialised stack
    "stale_pointer_slot",  # likewise
    "store_overwrites_index",  # needs an index far outside the inputs below
    "wrong_case",  # needs the entries of a jump table
    "stale_index_sb",  # Unicorn's default AArch64 core has no `sb`
    "return_then_sb",
}
REASONED = [
    case
    for case in (*assembly_cases("expected.tsv"), *assembly_cases("variants.tsv"))
    if case.function not in BEYOND_THE_ORACLE
    and ("--variant" in case.options or case.options == "--secret key")
    if case.build.source != "cache.S" and case.function != "secret_lookup"  # `seq` is always on
]
X86_VALUES = (x86_const.UC_X86_REG_EAX, x86_const.UC_X86_REG_EBX, x86_const.UC_X86_REG_ECX)
VALUES = {
    "x86_64": X86_VALUES,
    "i386": X86_VALUES,
    "aarch64": (arm64_const.UC_ARM64_REG_W2, arm64_const.UC_ARM64_REG_W3, arm64_const.UC_ARM64_REG_W4),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("oracle")


@pytest.mark.parametrize("case", REASONED, ids=str)
def test_the_oracle_gives_the_reasoned_verdict(case, folder):
    """`key` follows `table`, so an index of 16 reads a secret."""
    named = keywords(case.options)
    rules = Rules(
        tuple(named.get("variant", "pht").split(",")),
        named.get("window", 40),
        named.get("store_buffer", 8),
        ("ignore", "look_up", "look_up_fenced", *named.get("btb_targets", "").split()),
    )
    oracle = Oracle(case.build.make(folder), rules)
    found = oracle.leaks(case.function, [(16, 0), (2, 16), (0, 0)], "key", [bytes(16), b"\xff" * 16])
    assert ("leak" if found else "secure") == case.verdict


@pytest.mark.parametrize("machine", ASSEMBLERS)
def test_only_the_enumerated_bits_matter(machine, tmp_path):
    chance = random.Random(0)
    for seed in range(4):
        program = generate(seed, machine, VARIANT_SETS[-1])
        oracle = Oracle(build(program, tmp_path), program.rules)
        arguments = (4, 1)
        oracle.cpu.mem_write(oracle.symbols[SECRET], program.secrets[-1])
        expected = oracle.observe(ENTRY, arguments)
        oracle.cpu.mem_write(oracle.symbols[SECRET], b"\xff" * len(program.secrets[-1]))
        noisy = tuple(argument | chance.getrandbits(28) << 3 for argument in arguments)
        assert oracle.observe(ENTRY, noisy) == expected


@pytest.mark.parametrize("machine", ASSEMBLERS)
def test_stepping_and_rolling_back_leave_the_real_run_alone(machine, tmp_path):
    """Unicorn keeps flags lazily, and could lose them between steps or in a saved context."""
    for seed in range(4):
        program = generate(seed, machine, VARIANT_SETS[-1])
        oracle = Oracle(build(program, tmp_path), program.rules)
        for arguments in INPUTS[::5]:
            oracle.observe(ENTRY, arguments)
            stepped = [oracle.cpu.reg_read(register) for register in VALUES[machine]]
            plain = Oracle(tmp_path / "program", program.rules)
            plain.enter(arguments)
            plain.cpu.emu_start(plain.symbols[ENTRY], CALLER)
            assert [plain.cpu.reg_read(register) for register in VALUES[machine]] == stepped


def test_about_half_leak_and_most_of_those_only_by_speculation(tmp_path):
    kinds = list(itertools.product(ASSEMBLERS, VARIANT_SETS)) * 2
    total, leaking, sequential = len(kinds), 0, 0
    for seed, (machine, variants) in enumerate(kinds):
        program = generate(seed, machine, variants)
        binary = build(program, tmp_path)
        leaking += leaks(program, binary)
        sequential += leaks(dataclasses.replace(program, rules=Rules(variants=())), binary)
    assert total * 0.3 < leaking < total * 0.7
    assert sequential < leaking / 2
