"""Masks keep a program's behaviour, close its leaks, and count for the scan only if they are whole."""

import ctypes
import re
import struct
from itertools import product
from pathlib import Path

import pytest

from specsym.arch.x86 import guards, splitting
from specsym.binary.loading import load
from specsym.harden import read_mark
from specsym.harden.rewrite.files import write_output
from specsym.harden.rewrite.masks import MaskPlan
from specsym.harden.rewrite.rewriter import fence_edges
from tests.cli.running import report_of, specsym, verdicts
from tests.harden.building import (
    HERE,
    as_scanned,
    every_mask,
    flagged,
    gcc,
    mask,
    output,
    recovered,
    run,
    symbols,
)
from tests.harden.test_rewriter import PITFALLS
from tests.support import require_program

# By hand, from masked.S: each function's results for the indices 2, 5 and 99.
RESULTS = {
    **dict.fromkeys(("cleared", "hoisted", "busy", "vector", "returned", "flagged", "cramped"), (3, 6, 0)),
    "divided": (3, 6, 0),
    **dict.fromkeys(("compared", "crowded"), (1, 0, 0)),
    "stored": (5, 5, 0),
}
# By hand, from looping.c: table[0] is 1, and the 16 entries add up to 136.
LOOPING = "1\n136\n"
# By hand, from entered.S: each function's results for 0, 1 and 2.
ENTERED = {
    "past_cold": "5010 11 3010",
    "threaded": "6010 5010 3010",
    **dict.fromkeys(("split", "trapped"), "1010 1010 1010"),
    "implicit": "1 1 1",
    "shared": "11 17 11",
    **dict.fromkeys(("unnamed", "named"), "184 1 2"),
}


def listing(path, *options):
    text = output("objdump", "-d", "-Mintel", "--no-show-raw-insn", *options, path)
    return {int(address, 16): code for address, code in re.findall(r"^ +(\w+):\t(.*)", text, re.M)}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return gcc(tmp_path_factory.mktemp("masked") / "libcases.so", "-shared", HERE / "masked.S")


@pytest.fixture(scope="module")
def masked(library):
    return mask(library, as_scanned)[0]


@pytest.mark.parametrize("name", RESULTS)
def test_the_solver_finds_the_leak_and_then_none(library, masked, name):
    assert verdicts(f"check {library} -f {name}") == [(name, "leak")]
    assert verdicts(f"check {masked} -f {name}") == [(name, "secure")]


@pytest.mark.parametrize("name", RESULTS)
def test_results_stay(library, masked, name):
    for path in (library, masked):
        function = getattr(ctypes.CDLL(str(path)), name)
        assert (
            tuple(function(ctypes.c_long(index), ctypes.c_long(1)) for index in (2, 5, 99)) == RESULTS[name]
        )


def test_a_barrier_stands_in_only_where_the_flags_are_never_free(library, masked):
    program = recovered(library)
    assert {program.function_at(site + program.bias).name for site in read_mark(masked).barred} == {
        "busy",
        "fetch",
    }
    assert sum("lfence" in code for code in listing(masked).values()) == 2


def test_the_scan_accepts_whole_masks(library, masked):
    assert flagged(library) == RESULTS.keys() - {"flagged"} | {"fetch"}
    assert not flagged(masked)


def damaged(library, masked, function, pattern, change, index=0):
    """A copy in which one of the function's added instructions that match has other bytes."""
    program, mark, content = recovered(library), read_mark(masked), bytearray(masked.read_bytes())
    address = [
        address
        for address, code in listing(masked, "-j", ".specsym.text").items()
        if re.match(pattern, code)
        and program.function_at(mark.original(address) + program.bias).name == function
    ][index]
    code = load([str(masked)])[0].code(address + program.bias)
    assert content.count(code) == 1
    offset, changed = content.index(code), change(code)
    content[offset : offset + len(changed)] = changed
    path = masked.with_name(f"damaged-{function}-{len(pattern)}")
    path.write_bytes(content)
    return path


NOP_3, NOP_8 = b"\x0f\x1f\x00", b"\x0f\x1f\x84" + bytes(5)


@pytest.mark.parametrize(
    ("function", "pattern", "change", "entry"),
    [
        ("cleared", r"cmovae +rsp", lambda code: NOP_8, "cleared"),
        (
            "cleared",
            r"cmovae +rsp,",
            lambda code: code[:2] + b"\x47",
            "cleared",
        ),  # cmova misses an equal index
        ("cleared", r"test +rsp,rsp", lambda code: b"\x48\x85\xc9", "cleared"),  # test rcx, rcx
        ("cleared", r"cmovs +rax", lambda code: code[:3] + b"\x35", "cleared"),  # clears rsi
        ("compared", r"cmovs", lambda code: NOP_8, "compared"),
        ("clamp", r"cmovs +rbp", lambda code: NOP_8, "returned"),
    ],
)
def test_a_broken_mask_leaks_and_the_scan_says_so(library, masked, function, pattern, change, entry):
    path = damaged(library, masked, function, pattern, change)
    assert flagged(path) == {entry}
    assert verdicts(f"check {path} -f {entry} --secret out-of-bounds --secret table")[0][1] == "leak"


def test_a_poison_that_is_not_negative_arms_nothing(masked):
    path = masked.with_name("harmless")
    path.write_bytes(masked.read_bytes().replace(guards.CONSTANTS, struct.pack("<QQ", 1 << 62, 0)))
    assert flagged(path) == RESULTS.keys() - {"flagged", "busy"}


@pytest.fixture(scope="module")
def upset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upset")
    path = gcc(folder / "libupset.so", "-shared", HERE / "upset.S", "-Wl,--no-as-needed", "-lc")
    done = report_of(f"harden {path} -o {folder}/out.so --scan --jobs=0", 0)
    return path, folder / "out.so", {each["place"]["symbol"] for each in done["masks"]}


@pytest.mark.parametrize(
    ("name", "before"),
    [("sized", "unknown"), ("partial", "leak"), ("allocating", "leak"), ("framed", "leak")],
)
def test_what_a_mask_upsets_does_not_leak(upset, name, before):
    """Unmasked, the store in `sized` may reach its return address."""
    original, hardened, masked_functions = upset
    options = f"-f {name} --args public,{32 if name == 'allocating' else 'public'}"
    assert name in masked_functions
    assert verdicts(f"check {original} {options}") == [(name, before)]
    assert verdicts(f"check {hardened} {options}") == [(name, "secure")]


def assembled(folder, lines):
    """The bytes of each, and what they mean to objdump."""
    (folder / "a.s").write_text(".intel_syntax noprefix\n" + "\n".join(lines) + "\n")
    text = output("objdump", "-d", "-w", gcc(folder / "a.o", "-c", folder / "a.s"))
    found = re.findall(r"^ +\w+:\t([^\t]+)\t(?:rex\S* )?(.*)", text, re.M)
    return [bytes.fromhex(code) for code, _ in found], [meaning.split() for _, meaning in found]


def test_unfolding_agrees_with_the_assembler(tmp_path):
    widths = {
        "byte": ("cl", "r9b", "sil"),
        "word": ("cx", "r9w"),
        "dword": ("ecx", "r9d"),
        "qword": ("rcx", "r9"),
    }
    scratches = {6: ("sil", "si", "esi", "rsi"), 13: ("r13b", "r13w", "r13d", "r13")}
    rows = []
    for (index, (width, registers)), place, scratch in product(
        enumerate(widths.items()), ("[rax]", "[rbp-8]", "[r12+r10*4+0x1234]", "[rdx*8+64]"), scratches
    ):
        forms = [f"{name} {r}, @" for name in ("add", "or", "and", "sub", "xor", "cmp") for r in registers]
        forms += [
            f"{name} @, {other}"
            for name in ("cmp", "test")
            for other in (*registers, 3, -100, 1000 if index else 100)
        ]
        loading = (
            f"{'movzx' if index < 2 else 'mov'} {scratches[scratch][max(index, 2)]}, {width} ptr {place}"
        )
        rows += [
            (
                scratch,
                form.replace("@", f"{width} ptr {place}"),
                loading,
                form.replace("@", scratches[scratch][index]),
            )
            for form in forms
        ]
    refused = [
        "cmp ah, [rax]",
        "add [rax], ecx",
        "adc ecx, [rax]",
        "cmp ecx, [rip+8]",
        "cmp ecx, fs:[rax]",
        "cmp ecx, edx",
    ]

    originals, _ = assembled(tmp_path, [row[1] for row in rows] + refused)
    parts = [
        part for row, code in zip(rows, originals, strict=False) for part in splitting.unfolded(code, row[0])
    ]
    ours = assembled(tmp_path, [f".byte {','.join(map(str, part))}" for part in parts])[1]
    assert ours == assembled(tmp_path, [line for row in rows for line in row[2:]])[1]
    assert [splitting.unfolded(code, 6) for code in originals[len(rows) :]] == [None] * len(refused)


def test_rebasing_agrees_with_the_assembler(tmp_path):
    forms = [
        *(f"mov @, {register}" for register in ("cl", "sil", "r9b", "cx", "ecx", "r9")),
        *(
            f"{name} {width} ptr @, 3"
            for name in ("mov", "add", "shl")
            for width in ("byte", "word", "qword")
        ),
        *("mov dword ptr @, 100000", "xor @, edi", "sbb r9d, @", "test @, cl", "inc dword ptr @"),
        *("div qword ptr @", "movsxd rcx, @", "movzx edi, byte ptr @", "movdqu @, xmm9", "movq xmm1, @"),
    ]
    places = ("[rax]", "[rbp-8]", "[r13]", "[rsp+rdx]", "[r12+r10*4+0x1234]", "[rdx*8+64]")
    scratches = {3: "rbx", 5: "rbp", 11: "r11", 12: "r12", 13: "r13"}
    rows = list(product(forms, places, scratches))
    originals, _ = assembled(tmp_path, [form.replace("@", place) for form, place, _ in rows])
    parts = [
        part for row, code in zip(rows, originals, strict=True) for part in splitting.rebased(code, row[2])
    ]
    ours = assembled(tmp_path, [f".byte {','.join(map(str, part))}" for part in parts])[1]
    expected = [
        line
        for form, place, slot in rows
        for line in (f"lea {scratches[slot]}, {place}", form.replace("@", f"[{scratches[slot]}]"))
    ]
    assert ours == assembled(tmp_path, expected)[1]

    refused = ["mov [rax], ah", "mov [rip+8], ecx", "mov fs:[rax], ecx", "mov [eax], ecx", "mov ecx, edx"]
    refused += ["lock add [rax], ecx", "push qword ptr [rax]", "call [rax]", "bt [rax], ecx", "stosb"]
    assert {splitting.rebased(code, 11) for code in assembled(tmp_path, refused)[0]} == {None}


@pytest.mark.parametrize("part", [slice(0), slice(0, None, 2), slice(1, None, 3)])
def test_pitfalls(tmp_path, part):
    path = gcc(tmp_path / "pitfalls", "-O2", HERE / "pitfalls.c", HERE / "pitfalls.s")
    copy, result = mask(path, fences=lambda program: program.branch_edges()[part])
    assert run(copy) == PITFALLS and not result.unpatched
    anchored = [
        {at for at, code in listing(each).items() if code.startswith(("call", "endbr"))}
        for each in (path, copy)
    ]
    assert anchored[0] == anchored[1]
    output("strip", copy)
    assert run(copy) == PITFALLS


@pytest.fixture(scope="module")
def entered(tmp_path_factory):
    path = gcc(tmp_path_factory.mktemp("entered") / "program", "-O1", HERE / "entered.c", HERE / "entered.S")
    return path, mask(path)[0]


@pytest.mark.parametrize("name", ENTERED)
def test_what_the_jumps_do_not_show_still_works(entered, name):
    assert [output(path, name) for path in entered] == [ENTERED[name]] * 2


def test_the_flags_are_tested_again_after_a_division(library, masked):
    """Intel's processors keep them, and AMD's do not."""
    code = " ".join(line.split()[0] for line in listing(masked, "-j", ".specsym.text").values())
    assert "div movzx test cmovs" in code
    path = damaged(library, masked, "divided", r"test +rsp,rsp", lambda code: NOP_3, index=1)
    assert flagged(path) == {"divided"}


@pytest.mark.parametrize("flags", [["-O2"], ["-O2", "-no-pie"], ["-O0"]])
def test_exceptions_pass_through_copies(tmp_path, flags):
    path = tmp_path / "throwing"
    output(require_program("g++", "g++"), "-fnon-call-exceptions", *flags, HERE / "throwing.cpp", "-o", path)
    assert run(mask(path)[0]) == "left 1\nleft 3\nbottom\nleft 7\n111\n11\n"


@pytest.mark.parametrize(
    ("source", "expected"), [("interrupted.c", "lost 0\n"), ("stepped.c", "stepped 1, lost 0\n")]
)
def test_a_signal_in_a_copy_unwinds(tmp_path, source, expected):
    assert run(mask(gcc(tmp_path / "program", "-O1", HERE / source))[0]) == expected


def test_masks_can_be_added_to(library, tmp_path):
    [image], program = load([str(library)]), recovered(library)
    whole, edges = every_mask(image, program), program.branch_edges()
    part = MaskPlan(frozenset(sorted(whole.edges)[:3]), frozenset(sorted(whole.sites)[::2]))
    at_once = fence_edges(library, program, edges[::3], whole)

    def added_to(first):
        write_output(tmp_path / "half", first.content, library)
        return fence_edges(tmp_path / "half", recovered(tmp_path / "half"), edges[::3], whole)

    assert added_to(fence_edges(library, program, [], part)) == at_once
    # The section of the masks' constants then comes last in the table.
    assert added_to(fence_edges(library, program, edges[::3])).address_map == at_once.address_map


class TestTheCommand:
    @pytest.fixture(autouse=True)
    def program(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        return gcc(Path("looping").absolute(), "-O2", HERE / "looping.c")

    @staticmethod
    def harden(arguments):
        done = report_of(f"harden {arguments} --jobs=0", 0)
        assert {finding["fate"] for finding in done["findings"]} <= {"closed"}
        fenced = {fence["branch"]["symbol"] for fence in done["fences"]}
        return fenced, {each["place"]["symbol"] for each in done["masks"]}

    def test_a_loop_is_masked_and_other_code_is_fenced(self):
        fenced, masked = self.harden("looping -o out --scan")
        assert masked == {"often"} and "once" in fenced and "often" not in fenced
        assert run(Path("out").absolute()) == LOOPING
        assert not flagged("out")
        assert self.harden("out -o again --scan") == (set(), set())
        assert Path("again").read_bytes() == Path("out").read_bytes()
        assert re.search(
            r"^masked: often\+.* masks? added$",
            specsym("harden looping -o out --scan -j0").stdout,
            re.M | re.S,
        )

    @pytest.mark.parametrize(
        "options",
        ["--scan --no-masks", "--scan --fence all"],
    )
    def test_only_fences(self, options):
        fenced, masked = self.harden(f"looping -o out {options}")
        assert {"often", "once"} <= fenced and not masked

    def test_a_profile_says_what_is_hot(self, program):
        recovery = recovered(program)
        blocks = recovery.functions[symbols(program, recovery)["once"]].blocks
        Path("counts").write_text("".join(f"{block - recovery.bias:#x} 100000\n" for block in blocks))
        fenced, masked = self.harden("looping -o out --scan --profile counts")
        assert masked == {"once"} and "often" in fenced
        assert run(Path("out").absolute()) == LOOPING

    def test_what_may_be_a_kernel_gets_no_masks(self):
        gcc("bare.so", "-O2", "-shared", "-fPIC", "-nostdlib", HERE / "looping.c")
        fenced, masked = self.harden("bare.so -o out --scan")
        assert "often" in fenced and not masked


CALLED = """
unsigned long count = 16;
unsigned char table[16], lines[256 * 64];
__attribute__((noipa)) static int inner(unsigned long first) {
    int sum = 0;
    for (volatile unsigned step = 0; step < 3; step++)
        if (first < count) sum += *(volatile unsigned char *)&lines[table[first] * 64];
    return sum;
}
int outer(unsigned long first) { return inner(first) + inner(first ^ 1) + 1; }
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_check_proves_masked_code_that_returns_to_a_caller(tmp_path, level):
    (tmp_path / "a.c").write_text(CALLED)
    path = gcc(tmp_path / "a.so", level, "-shared", "-fPIC", tmp_path / "a.c", "-Wl,--no-as-needed", "-lc")
    assert report_of(f"harden {path} -o {tmp_path}/out.so --scan --jobs=0", 0)["masks"]
    assert verdicts(f"check {tmp_path}/out.so -f outer") == [("outer", "secure")]


MEMBER = """
struct { unsigned char table[16], key[240]; } record;
unsigned char lines[256 * 64];
int member(unsigned char index) { return index < 16 ? lines[record.table[index] * 64] : 0; }
"""


def test_a_copy_keeps_the_bounds_that_debug_information_gives(tmp_path):
    """The read can leave its array, though not its symbol. Its edge is armed, but it has no mask."""
    (tmp_path / "a.c").write_text(MEMBER)
    path = gcc(
        tmp_path / "a.so", "-O1", "-g", "-shared", "-fPIC", "-fno-common", "-Wl,-Bsymbolic", tmp_path / "a.c"
    )
    copy, _ = mask(path, lambda image, program: MaskPlan(frozenset(program.branch_edges())))
    options = "-f member --globals unknown"
    assert verdicts(f"check {path} {options}") == verdicts(f"check {copy} {options}") == [("member", "leak")]
