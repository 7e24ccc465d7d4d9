"""The masks that are left out or moved out of a loop, and what the scan demands in their place."""

import ctypes
import re

import pytest

from specsym.harden import read_mark
from tests.cli.running import report_of, verdicts
from tests.harden.building import HERE, as_scanned, flagged, gcc, mask
from tests.harden.test_masks import NOP_8, damaged, listing

LINKED = ("-shared", "-fPIC", "-Wl,--no-as-needed", "-lc")


@pytest.fixture(scope="module")
def chained(tmp_path_factory):
    path = gcc(tmp_path_factory.mktemp("chained") / "a.so", HERE / "chained.S", *LINKED)
    report_of(f"harden {path} -o {path.with_name('out.so')} --scan --jobs=0", 0)
    return path, path.with_name("out.so")


def test_a_chain_has_its_table_masked_and_not_its_links(chained):
    code = [" ".join(line.split()[:2]) for line in listing(chained[1], "-j", ".specsym.text").values()]
    assert read_mark(chained[1]).chains and code[code.index("movzx edi,WORD") + 1].startswith("cmp edi")
    # By hand, from chained.S: the chain runs 0, 3, 2, 1, and only 1 has two sevens.
    for path in chained:
        assert [ctypes.CDLL(str(path)).search(0, byte, 3) for byte in (7, 5)] == [1, -1]


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        ("cmovs +r8", lambda code: NOP_8),
        ("cmovae +r8", lambda code: NOP_8),
        ("sub +ecx", lambda code: b"\x83\xea\x01"),  # The bound changes in the loop.
        ("sub +ecx", lambda code: b"\x4d\x89\xc8"),  # The table does.
    ],
)
def test_the_scan_refuses_a_broken_mask_of_a_table(chained, pattern, change):
    assert flagged(damaged(*chained, "search", pattern, change)) == {"search"}


def test_a_read_that_its_table_does_not_close_gets_an_ordinary_mask(chained, tmp_path):
    broken = damaged(*chained, "search", "cmovs +r8", lambda code: NOP_8)
    done = report_of(f"harden {broken} -o {tmp_path}/again.so --scan --jobs=0", 0)
    assert not done["fences"] and not read_mark(tmp_path / "again.so").chains


LOOKUPS = """
unsigned long count = 16;
static volatile unsigned char table[16], lines[256 * 64], kinds[256];
int looked_up(unsigned long first, unsigned key) {
    int sum = 0;
    for (unsigned long step = 0; step < 3; step++) {
        if ((first ^ step) < count) sum += lines[table[first ^ step] * 64];
        if (kinds[(key + step) & 255]) sum += lines[64];
    }
    return sum;
}
"""


def test_an_index_that_constants_keep_in_bounds_gets_no_mask(tmp_path):
    (tmp_path / "a.c").write_text(LOOKUPS)
    path = gcc(tmp_path / "a.so", "-O1", "-g", tmp_path / "a.c", *LINKED)
    done = report_of(f"harden {path} -o {tmp_path}/out.so --scan --jobs=0", 0)
    assert {each["place"]["line"] for each in done["masks"]} == {7}
    assert verdicts(f"check {tmp_path}/out.so -f looked_up") == [("looked_up", "secure")]


def test_a_secret_in_a_register_is_overwritten_on_the_wrong_edge(tmp_path):
    path, out = gcc(tmp_path / "a.so", HERE / "stale.S", *LINKED), tmp_path / "out.so"
    options = "-f picked --args public,secret --window 32 --jobs=0"
    done = report_of(f"harden {path} -o {out} {options}", 0)
    assert [each["fate"] for each in done["findings"]] == ["closed"] and done["armed"] and not done["fences"]
    assert verdicts(f"check {out} {options}") == [("picked", "secure")]
    broken = damaged(path, out, "picked", "cmovs +rcx", lambda code: NOP_8)
    assert verdicts(f"check {broken} {options}") == [("picked", "leak")]
    # By hand: bits 1 and 3 pick the lines 1 and 3.
    assert [ctypes.CDLL(str(each)).picked(0b1010, 77) for each in (path, out)] == [4, 4]


def test_a_cleared_index_into_the_frame_needs_no_second_mask(tmp_path):
    """With the stack pointer poisoned too, the address is invalid."""
    (tmp_path / "a.s").write_text(
        ".globl f; .type f, @function; f: cmp $16, %rsi; jae 1f; movzbl (%rdi,%rsi), %eax\n"
        "movzbl -128(%rsp,%rax), %eax; movzbl (%rdx,%rax), %eax; 1: ret; .size f, . - f\n"
        '.section .note.GNU-stack, "", @progbits\n'
    )
    masked, _ = mask(gcc(tmp_path / "a.so", tmp_path / "a.s", *LINKED))
    code = [" ".join(line.split()) for line in listing(masked, "-j", ".specsym.text").values()]
    assert code[code.index("movzx eax,BYTE PTR [rsp+rax*1-0x80]") + 1] == "movzx eax,BYTE PTR [rdx+rax*1]"
    assert "f" not in flagged(masked)


def masked_function(folder, body):
    """The original, the copy that the scan's masks give, and the copy's instructions."""
    (folder / "a.s").write_text(
        f".intel_syntax noprefix; .globl f; .type f, @function; f: {body}\n.size f, . - f\n"
        '.section .note.GNU-stack, "", @progbits\n'
    )
    path = gcc(folder / "a.so", folder / "a.s", *LINKED)
    masked, _ = mask(path, as_scanned)
    lines = (line.split("#")[0].split() for line in listing(masked, "-j", ".specsym.text").values())
    return path, masked, [re.sub(r"QWORD PTR \[rip.*", "constant", " ".join(line)) for line in lines]


def test_a_store_poisons_a_copy_of_an_address_that_is_used_again(tmp_path):
    path, masked, code = masked_function(
        tmp_path,
        "cmp rsi, 16; jae 1f; mov [rdi+rsi], dl; 1: lea rcx, [rsi+1]; movzx eax, byte ptr [rdi]; ret",
    )
    start = code.index("lea rax,[rdi+rsi*1]")
    assert code[start + 1 : start + 4] == ["test rsp,rsp", "cmovs rax,constant", "mov BYTE PTR [rax],dl"]
    assert flagged(path) == {"f"} and not flagged(masked)
    assert flagged(damaged(path, masked, "f", "cmovs +rax", lambda code: NOP_8)) == {"f"}
    buffer = ctypes.create_string_buffer(b"abc", 20)
    assert [ctypes.CDLL(str(masked)).f(buffer, index, ord("x")) for index in (2, 16, 0)] == [*b"aax"]
    assert buffer.raw == b"xbx" + bytes(17)


def test_a_cleared_index_is_not_poisoned_too(tmp_path):
    """No register is free at a return, so the comparison has its table poisoned."""
    body = (
        "cmp rsi, 16; jae 1f; movzx eax, byte ptr [rdi+rsi]; cmp byte ptr [rdx+rax], 0; jne 1f; nop; 1: ret"
    )
    path, masked, code = masked_function(tmp_path, body)
    assert [line for line in code if line.startswith("cmovs")] == ["cmovs rax,constant", "cmovs rdx,constant"]
    assert flagged(path) == {"f"} and not flagged(masked)


def test_the_guard_that_most_branches_share_lies_before_their_target(tmp_path):
    """Two of the three ways back test for inequality, so only the third needs a jump."""
    tests = "".join(
        f"cmp byte ptr [rdi+rsi+{n}], dl; {jump} 1b; " for n, jump in enumerate(("jne", "jne", "jb"))
    )
    _, _, code = masked_function(tmp_path, f"jmp 1f; 1: add rsi, 1; {tests}ret")
    assert code[code.index("add rsi,0x1") - 1] == "cmove rsp,constant"
