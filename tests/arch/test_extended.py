"""AVX-512 and x87: against the processor, and in verdicts."""

import random
import subprocess
from dataclasses import replace

import pytest

import specsym
from specsym.arch import by_name
from specsym.arch.x86 import long_double
from tests.arch import encodings, oracles
from tests.arch.differential import Checker, MismatchError, Outcome
from tests.arch.test_contract import check_well_formed
from tests.binary.building import gcc
from tests.support import require_program

ARCH = by_name("x86_64").extended
FLOATING = """
_Alignas(64) unsigned char lines[256 * 64];
int scaled(int secret) { return lines[((int)(secret * 1.5L) & 255) * 64]; }
int within_a_line(int secret) { return lines[(int)(secret * 1.5L) & 63]; }
int compared(int secret) { if (secret * 0.5L > 7.25L) __asm__ volatile("nop"); return 0; }
"""
ROOTS = r"""
#include <stdio.h>
int main(void) {
    struct { unsigned long long significand; unsigned short exponent; } x;
    unsigned short control;
    while (scanf("%hx %llx %hx", &x.exponent, &x.significand, &control) == 3) {
        __asm__ volatile("fldcw %1; fldt %0; fsqrt; fstpt %0" : "+m"(x) : "m"(control));
        printf("%x%016llx\n", x.exponent, x.significand);
    }
}
"""
VECTORS = """
    .intel_syntax noprefix
    .bss
    .balign 64
lines: .zero 65536
    .size lines, 65536
    .text
    .globl f
f:  lea rbx, [rip + lines]
    vpbroadcastd zmm20, edi
    mov eax, {mask}
    kmovw k1, eax
    vmovdqu32 [rbx]{{k1}}, zmm20
    movzx eax, byte ptr [rbx + 60]
    shl eax, 6
    mov al, [rbx + rax]
    ret
"""


@pytest.fixture(scope="module")
def extended_processor(tmp_path_factory):
    require_program("gcc", "gcc")
    if not oracles.has_processor(extended=True):
        pytest.skip("needs a processor with AVX-512")
    processor = oracles.Processor(ARCH, tmp_path_factory.mktemp("native"))
    yield processor
    processor.close()


def test_random_encodings_agree_with_the_processor(extended_processor):
    checker = Checker(ARCH, extended_processor)
    codes = encodings.random_instructions(ARCH, 8000, extended=True)
    outcomes = [checker.check(code, trials=8 if code[0] >= 0xD8 else 2) for code in codes]
    assert outcomes.count(Outcome.AGREES) > 0.8 * len(codes) > 150


@pytest.mark.parametrize(
    ("real", "mistaken_for", "complaint"),
    [
        ("d8e1", "d8e9", "st0"),  # fsub, fsubr
        ("db18", "db08", "memory"),  # fistp, fisttp
        ("62f17549fec2", "62f175c9fec2", "ymm0"),  # merging, zeroing
        ("62f1754876ca", "62f1754866ca", "k1"),  # vpcmpeqd, vpcmpgtd
        ("c5f5fec2", "660ffec2", "ymm0_7"),  # VEX clears the upper words
    ],
)
def test_a_wrong_meaning_is_caught(extended_processor, real, mistaken_for, complaint):
    wrong = replace(ARCH, lift=lambda code, address: ARCH.lift(bytes.fromhex(mistaken_for), address))
    with pytest.raises(MismatchError, match=complaint):
        Checker(wrong, extended_processor).check(bytes.fromhex(real), trials=40)


@pytest.mark.parametrize("name", ["x86_64", "i386"])
def test_any_bytes_lift_to_something_well_formed(name):
    arch, choose = by_name(name).extended, random.Random(1)
    junk = [b"\x62" + choose.randbytes(choose.randrange(12)) for _ in range(2000)]
    for code in junk + encodings.random_instructions(arch, 10_000, seed=1, extended=True):
        check_well_formed(arch, arch.lift(code, 0x1000))


@pytest.mark.parametrize("flags", ["-m64", "-m32"])
def test_x87_carries_secrets(tmp_path, flags):
    path = gcc(tmp_path, FLOATING, "-c", "-O1", "-fno-pie", flags)
    report = specsym.check(path, ["scaled", "within_a_line", "compared"], args="secret", granularity="line")
    verdicts = {function.name: function.verdict for function in report.functions}
    assert verdicts == {"scaled": "leak", "within_a_line": "secure", "compared": "leak"}


def test_square_roots_agree_with_the_processor(tmp_path):
    choose = random.Random(0)
    exponents = (0, 1, 0x3FFE, 0x3FFF, 0x4000, 0x7FFE, 0x7FFF, 0x8000, 0xBFFF, 0xFFFF)
    significands = (0, 1, 1 << 63, 9 << 60, (1 << 64) - 1, *(choose.getrandbits(64) for _ in range(12)))
    controls = [0x7F | precision << 8 | rounding << 10 for precision in (0, 2, 3) for rounding in range(4)]
    cases = [(high, low, control) for high in exponents for low in significands for control in controls]
    given = "".join(f"{high:x} {low:x} {control:x}\n" for high, low, control in cases)
    done = subprocess.run([gcc(tmp_path, ROOTS)], input=given, capture_output=True, text=True, check=True)
    ours = [long_double.square_root(high << 64 | low, control) for high, low, control in cases]
    assert ours == [int(line, 16) for line in done.stdout.split()]


def test_an_unknown_function_may_return_any_long_double(tmp_path):
    source = """
    unsigned char key, lines[256 * 64];
    long double outside(void);
    int f(void) { return outside() != 0 ? lines[key * 64] : 0; }
    """
    path = gcc(tmp_path, source, "-c", "-O1")
    [result] = specsym.check(path, "f", secret="key", variant="seq").functions
    assert result.verdict != "secure"


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize(("mask", "verdict"), [(0x8000, "leak"), (0x7FFF, "secure")])
def test_a_mask_decides_where_a_secret_is_stored(tmp_path, mask, verdict, screen):
    path = gcc(tmp_path, VECTORS.format(mask=mask), "-c", name="f.s")
    [result] = specsym.check(path, "f", args="secret", screen=screen).functions
    assert (result.verdict, result.reasons) == (verdict, ())
