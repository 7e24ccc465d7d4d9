"""Instructions whose meaning shows only in a verdict."""

import pytest

import specsym
from tests.binary.building import gcc

PROGRAM = """
    .intel_syntax noprefix
    .bss
    .balign 64
table: .zero 65536
    .size table, 65536
    .text
    .globl f
f:  lea rbx, [rip + table]
    {}
9:  ret
"""
SECRET_LANE = "movzx edi, dil; vmovd xmm2, edi; vpslld xmm2, xmm2, 6; vpcmpeqd xmm1, xmm1, xmm1"
GATHER = "vpgatherdd xmm0, [rbx + xmm2], xmm1"
NEVER = "xor eax, eax; jz 9f"
TRANSMIT = "movzx eax, al; shl eax, 6; mov al, [rbx + rax]"


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("mov eax, edi; xlatb", "leak"),
        ("mov eax, edi; and al, 63; xlatb", "leak"),
        ("mov eax, edi; mov al, 63; xlatb", "secure"),
        (f"{SECRET_LANE}; {GATHER}", "leak"),
        (f"{SECRET_LANE}; vpslldq xmm1, xmm1, 4; {GATHER}", "secure"),
        (f"{SECRET_LANE}; vpxor xmm1, xmm1, xmm1; {GATHER}", "secure"),
        ("vmovd xmm1, edi; vpmaskmovd xmm0, xmm1, [rbx]", "leak"),
        (f"{SECRET_LANE}; vpmaskmovd [rbx], xmm1, xmm2; mov al, [rbx + 1]; {TRANSMIT}", "leak"),
        (
            f"{SECRET_LANE}; vpslldq xmm1, xmm1, 4; vpmaskmovd [rbx], xmm1, xmm2; mov al, [rbx]; {TRANSMIT}",
            "secure",
        ),
        (f"{NEVER}; mov eax, edi; {TRANSMIT}", "leak"),
        (f"mov ecx, edi; {NEVER}; iretq; mov eax, ecx; {TRANSMIT}", "secure"),
        ("iretq", "unknown"),
    ],
)
def test_verdict(tmp_path, body, verdict, screen):
    path = gcc(tmp_path, PROGRAM.format(body), "-c", name="f.s")
    [result] = specsym.check(path, "f", args="secret", screen=screen).functions
    assert result.verdict == verdict, result.reasons


@pytest.mark.parametrize(("entries", "verdict"), [(1, "secure"), (2, "leak")])
def test_a_masked_store_takes_one_entry_of_the_store_buffer(tmp_path, entries, verdict):
    body = (
        "mov [rbx], dil; lfence; mov byte ptr [rbx], 0; "
        "vpcmpeqd xmm1, xmm1, xmm1; vpsrlq xmm1, xmm1, 32; vpmaskmovd [rbx + 64], xmm1, xmm1; "
        f"mov al, [rbx]; {TRANSMIT}"
    )
    path = gcc(tmp_path, PROGRAM.format(body), "-c", name="f.s")
    [result] = specsym.check(path, "f", args="secret", variant="stl", store_buffer=entries).functions
    assert result.verdict == verdict, result.reasons
