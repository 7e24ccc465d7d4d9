"""Calls from a module into other modules and into the kernel, and types from BTF."""

import lzma
import struct

import pytest

from specsym.api.scan import scan
from specsym.binary.btf import Btf
from specsym.model.errors import SpecsymError
from specsym.model.findings import Status
from tests.binary.building import run
from tests.kernel.test_ioctl import FLAGS
from tests.support import TESTCASES

CALLER = """#include "stand_in.h"
long lookup(unsigned long index), fenced_lookup(unsigned long index);
long plain_ioctl(struct file *file, unsigned command, unsigned long index)
{ return index < 16 ? lookup(index) + 1 : 0; }
long fenced_ioctl(struct file *file, unsigned command, unsigned long index)
{ return index < 16 ? fenced_lookup(index) + 1 : 0; }
MODULE_LICENSE("GPL");
"""
CALLEE = r"""
#define EXPORT(name) \
    __asm__(".pushsection __ksymtab_strings, \"a\"; 1: .asciz \"" #name "\"; .section __ksymtab, \"a\"\n" \
    "__ksymtab_" #name ": .long " #name " - ., 1b - ., 0; .popsection")
unsigned char table[16], lines[256 * 64];
long lookup(unsigned long index) { return lines[table[index] * 64]; }
long fenced_lookup(unsigned long index)
{ __asm__ volatile("lfence" ::: "memory"); return lines[table[index] * 64]; }
EXPORT(lookup);
EXPORT(fenced_lookup);
"""
THUNKS = """__asm__(".text; .globl __fentry__, __x86_return_thunk; __fentry__: ret; __x86_return_thunk: ret");
EXPORT(__fentry__); EXPORT(__x86_return_thunk);
"""


def compiled(path, source, *flags):
    path.with_suffix(".c").write_text(source)
    include = f"-I{TESTCASES / 'kernel'}"
    run("gcc", *FLAGS.split(), include, *flags, path.with_suffix(".c"), "-o", path, package="gcc")
    return path


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("modules") / "caller.ko", CALLER)


@pytest.fixture(scope="module")
def vmlinux(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    code = compiled(folder / "kernel.o", CALLEE + THUNKS)
    run("ld", "-Ttext=0xffffffff81000000", "-elookup", code, "-o", folder / "vmlinux", package="binutils")
    return folder / "vmlinux"


def findings(report):
    return [finding for function in report.functions for finding in function.findings]


def test_a_gadget_that_spans_two_modules_is_found_and_proved(caller, monkeypatch):
    monkeypatch.setattr("specsym.scan.run._BRIEF_SECONDS", 120.0)
    compiled(caller.with_name("callee.ko"), CALLEE + '#include "stand_in.h"\nMODULE_LICENSE("GPL");')
    assert not findings(scan(caller, all=True))
    [leak] = findings(scan(caller.parent))
    assert (leak.source.symbol, leak.read.symbol, leak.status) == ("plain_ioctl", "lookup", Status.OBSERVABLE)
    assert leak.gadget.chain[-1].what == "is used in callee.ko"


def test_calls_are_followed_into_a_kernel_with_symbols_or_only_exports(caller, vmlinux, tmp_path):
    run("strip", vmlinux, "-o", tmp_path / "stripped", package="binutils")
    data = (tmp_path / "stripped").read_bytes()
    payload = lzma.compress(data) + struct.pack("<I", len(data))
    header = struct.pack("<497xB16x4s66xII", 1, b"HdrS", 16, len(payload))
    (tmp_path / "vmlinuz").write_bytes(header.ljust(2 * 512 + 16, b"\0") + payload)
    for kernel in (vmlinux, tmp_path / "vmlinuz"):
        report = scan(caller, kernel=kernel, confirm=True)
        [found] = findings(report)
        assert (found.source.symbol, found.read.symbol) == ("plain_ioctl", "lookup")
        assert found.read.address >= 0xFFFFFFFF81000000
        assert report.functions[-1].scan.cleared == 0


def test_a_wrong_kernel_is_an_error(caller, vmlinux):
    for target, kernel, message in (
        (caller, caller, "not a 64-bit Linux kernel"),
        (caller, caller.with_suffix(".c"), "not a vmlinux"),
        (caller, caller.with_name("missing"), "cannot read"),
        ("/bin/true", vmlinux, "no target is one"),
    ):
        with pytest.raises(SpecsymError, match=message):
            scan(target, kernel=kernel)


def btf(records, names):
    types = b"".join(struct.pack(f"<{len(record)}I", *record) for record in records)
    return struct.pack("<HBBIIIII", 0xEB9F, 1, 0, 24, 0, len(types), len(types), len(names)) + types + names


def test_split_btf_tells_a_structure_of_user_space_from_the_kernels_own(tmp_path):
    # 1 is an int, 2 `__u32`, 3 `u32`, 4 and 5 structures that hold one each, and 6 and 7 point to those.
    names = b"\0int\0__u32\0u32\0"
    base = [(1, 1 << 24, 4, 32), (5, 8 << 24, 1), (11, 8 << 24, 2)]
    base += [(0, 4 << 24 | 1, 4, 0, held, 0) for held in (2, 3)] + [(0, 2 << 24, held) for held in (4, 5)]
    (tmp_path / "base").write_bytes(btf(base, names))
    own = [(0, 13 << 24 | 1, 1, 0, held) for held in (6, 7)]
    own += [(len(names), 12 << 24, 8), (len(names) + len("shared\0"), 12 << 24, 9)]
    (tmp_path / "own").write_bytes(btf(own, b"shared\0private\0"))
    source = '#include "stand_in.h"\nMODULE_LICENSE("GPL"); int values[16];\n' + "".join(
        f"int {name}(unsigned *p) {{ return *p < 16 ? values[*p] : {len(name)}; }}\n"
        for name in ("shared", "private")
    )
    module = compiled(tmp_path / "typed.ko", source, "-g0")
    run("objcopy", f"--add-section=.BTF={tmp_path / 'own'}", module, package="binutils")

    [summary] = scan(module).functions
    assert "give --kernel" in summary.notes[0].message
    assert [each.read.symbol for each in findings(scan(module, kernel=tmp_path / "base"))] == ["shared"]

    (tmp_path / "other").write_bytes(btf(base, names + b"more\0"))
    [summary] = scan(module, kernel=tmp_path / "other").functions
    assert "another kernel" in summary.notes[0].message
    with pytest.raises(SpecsymError, match="damaged"):
        Btf("cut", btf(base, names)[:-3])


def test_btf_from_a_compiler_shows_the_data_behind_parameters(tmp_path):
    source = (TESTCASES / "kernel/sources.c").read_text()
    module = compiled(tmp_path / "m.ko", source, "-gbtf")
    run("strip", "--strip-debug", module, package="binutils")
    listed = {each.read.symbol for each in findings(scan(module))}
    assert listed == {
        "own_number",
        *(f"user_{name}" for name in ("structure", "attribute", "packet", "number", "text")),
    }
