"""A hardened file keeps what the loader, the kernel and tracers read in the original, or is refused."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from specsym.harden import read_mark
from tests.cli.running import report_of, specsym, verdicts
from tests.harden.building import ARM, HERE, gcc, harden, mask, output, recovered, run, symbols

BARE = HERE / "bare.c"
PROTECTED = ["-O1", "-Wl,-z,relro,-z,now,-z,noexecstack,--build-id"]
KINDS = {
    "pie": ["-DHOSTED", "-pie", "-fPIE"],
    "fixed": ["-DHOSTED", "-no-pie"],
    "static": ["-nostdlib", "-static"],
    "library": ["-DLIBRARY", "-shared", "-fPIC"],
}
# GNU_PROPERTY_X86_ISA_1_NEEDED, with a level that no processor has.
FUTURE_ISA = """
.section .note.gnu.property, "a"
.p2align 3
.long 4, 16, 5
.asciz "GNU"
.long 0xc0008002, 4, 0x100, 0
.section .note.GNU-stack, ""
"""


def as_loaded(path):
    """Each program header but those of the table itself and of unwinding, with the bytes that it maps."""
    rows = re.findall(
        r"^  (\w+) +0x(\w+) 0x(\w+) \w+ 0x(\w+) 0x(\w+) (...)", output("readelf", "-lW", path), re.M
    )
    rows = [(kind, *(int(number, 16) for number in numbers), flags) for kind, *numbers, flags in rows]
    content, seen = path.read_bytes(), []
    for kind, offset, address, size, memory_size, flags in rows:
        if kind in ("NOTE", "GNU_PROPERTY", "INTERP"):
            [start] = [o + address - a for k, o, a, n, *_ in rows if k == "LOAD" and a <= address < a + n]
            assert start == offset
            seen.append((kind, content[start : start + size]))
        elif kind not in ("LOAD", "PHDR", "GNU_EH_FRAME") or "W" in flags:
            seen.append((kind, address, memory_size, flags))
    return seen


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("prefix", "flags", "shown"),
    [
        ("", "-fcf-protection -Wl,-z,ibt,-z,shstk", "IBT, SHSTK"),
        (ARM, "-mbranch-protection=standard -Wl,-z,force-bti", "BTI"),
    ],
)
def test_every_header_survives(tmp_path, kind, prefix, flags, shown):
    path = gcc(tmp_path / "original", BARE, *PROTECTED, *KINDS[kind], *flags.split(), prefix=prefix)
    assert shown in output("readelf", "-n", path)
    copy, _ = harden(path)
    assert read_mark(copy).fenced
    assert as_loaded(copy) == as_loaded(path)
    output(f"{prefix}strip", copy)
    assert as_loaded(copy) == as_loaded(path)


def test_a_program_that_the_loader_refuses_is_still_refused(tmp_path):
    (tmp_path / "level.s").write_text(FUTURE_ISA)
    path = gcc(tmp_path / "program", "-O1", "-DHOSTED", BARE, tmp_path / "level.s")
    for program in (path, harden(path)[0], mask(path)[0]):
        assert "ISA level is lower" in subprocess.run([program], capture_output=True, text=True).stderr


def test_a_librarys_build_id_stays_in_the_page_that_a_core_dump_holds(tmp_path):
    path = gcc(tmp_path / "library", BARE, *PROTECTED, *KINDS["library"])
    identity = bytes.fromhex(re.search(r"Build ID: (\w+)", output("readelf", "-n", path))[1])
    copy, _ = harden(path)
    [offset] = re.findall(r"^  NOTE +(\w+)", output("readelf", "-lW", copy), re.M)
    assert copy.read_bytes()[:4096][int(offset, 16) + 16 :].startswith(identity)


def with_assembly(tmp_path, text):
    (tmp_path / "extra.s").write_text(f'{text}\n.section .note.GNU-stack, ""\n')
    flags = ["-O1", "-DLIBRARY", "-shared", "-fPIC", "-Wl,--build-id"]
    return gcc(tmp_path / "library.so", BARE, tmp_path / "extra.s", *flags)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('.section __rseq_cs, "aw"\n.zero 32', "restartable sequences"),
        ('.section __ex_table, "a"\n.zero 12', "the kernel's"),
        ('.section .llvm_faultmaps, "a"\n.zero 8', "fault maps"),
        (".globl caml_start_program\ncaml_start_program: ret", "OCaml"),
        ('.section .note.own, "a", @note\n.p2align 2\n.long 4, 4, 1\n.asciz "Own"\n.long 0', "no room"),
    ],
)
def test_tables_that_would_go_stale_are_refused(tmp_path, text, reason):
    done = specsym(f"harden {with_assembly(tmp_path, text)} -o {tmp_path}/out --fence all --scan -j0")
    assert done.exit_code == 2 and reason in done.stderr
    assert not (tmp_path / "out").exists()


PROBED = """
.globl probed
.type probed, @function
probed: .cfi_startproc
        mov $1, %eax
        test %edi, %edi
probe:  nop
        jz 1f
        mov (%rsi), %eax
        add $1000, %eax
1:      ret
        .cfi_endproc
.size probed, . - probed
.p2align 5
.section .note.stapsdt, "", @note
.long 8, 24, 3
.asciz "stapsdt"
.quad probe, 0, 0
"""


@pytest.mark.parametrize("rewrite", [harden, mask])
def test_a_tracers_probe_stays_where_its_note_says(tmp_path, rewrite):
    path = with_assembly(tmp_path, PROBED)
    copy, result = rewrite(path)
    program = recovered(copy)
    probe = symbols(path, program)["probe"]
    assert not result.unpatched
    assert [each.mnemonic for each in program.block_at(probe).instructions if each.address == probe] == [
        "nop"
    ]
    assert ctypes.CDLL(str(copy)).probed(1, ctypes.byref(ctypes.c_int(5))) == 1005


# What Go's linker leaves in a file: its line table, its note, and the build information that starts its data.
GO_MARKS = [
    '.section .gopclntab, "a"\n.long 0xfffffff1',
    '.section .note.go.buildid, "a", @note\n.long 4, 4, 4\n.ascii "Go\\0\\0abcd"',
    '.data\n.p2align 4\n.ascii "\\377 Go buildinf:\\10\\2"',
]


@pytest.mark.parametrize("text", GO_MARKS)
def test_go_is_refused(tmp_path, text):
    path = with_assembly(tmp_path, text)
    output("strip", path)
    for command in ("check", "scan", f"harden -o {tmp_path}/out"):
        done = specsym(f"{command} {path} -j0")
        assert done.exit_code == 2 and "holds Go code" in done.stderr
    [listed] = report_of(f"scan {tmp_path} -j0", 3)["functions"]
    assert "holds Go code" in listed["reasons"][0]["message"]


def test_a_program_that_only_looks_for_go_is_not_refused(tmp_path):
    assert recovered(with_assembly(tmp_path, GO_MARKS[2].replace(".data", ".section .rodata"))).functions


def test_a_file_that_the_first_release_hardened_opens(tmp_path):
    """The fixture is looping.c as a library, after `harden --scan`."""
    old = Path(shutil.copy(HERE / "fixtures" / "hardened-format-1", tmp_path / "old.so"))
    mark = read_mark(old)
    assert mark.fenced and mark.armed and mark.masked
    assert verdicts(f"check {old} -f once") == [("once", "secure")]
    report_of(f"harden {old} -o {tmp_path}/more.so --fence all --scan -j0", 0)
    more = read_mark(tmp_path / "more.so")
    assert more.original_sha256 == mark.original_sha256 and set(more.fenced) > set(mark.fenced)
    (tmp_path / "user.c").write_text("")
    assert run(gcc(tmp_path / "user", tmp_path / "user.c", tmp_path / "more.so")) == "1\n136\n"
