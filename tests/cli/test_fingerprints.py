"""A function's fingerprint changes with what its check can reach, and with nothing else."""

import json
import math
from pathlib import Path

import pytest

from specsym.binary.loading import load
from specsym.binary.pointers.fingerprint import Fingerprints
from tests.cli.running import ADD, LOOKUP, TABLES, build, specsym

SOURCE = """\
#include <stddef.h>
#include <string.h>
/* room */
size_t count = 16;
unsigned char table[16], lines[256 * 64];
static const unsigned char masks[4] = {1, 3, 7, 255};
static int plain(size_t index) { return index + 11; }
static int fast(size_t index) { return index * 13; }
static int (*volatile chosen)(size_t) = plain;
void choose(void) { chosen = fast; }
__attribute__((noinline)) int helper(size_t index) { return masks[index & 3] + 17; }
int lookup(size_t index, char *out, const char *in)
{
    if (index < count && count != 19)
        return lines[table[index] * 64];
    memcpy(out, in, index & 31);
    return helper(index) + chosen(index);
}
int unrelated(size_t index) { return index + 23; }
"""
MORE = """\
#include <stdio.h>
static const int squares[40] = {0, 1, 4, 9};
long total[9] = {5};
int square(int n) { total[n & 7] += puts("square"); return squares[n]; }
"""


def fingerprint(source, *flags):
    build(source, *flags)
    image = load(["libdemo.so"])[0]
    return Fingerprints(image).of([image.functions("lookup")[0].address])


@pytest.mark.parametrize("flags", [(), ("-fcf-protection", "-fno-plt")], ids=str)
def test_edits_out_of_reach_leave_it_alone(flags):
    edited = SOURCE.replace("/* room */", MORE).replace("23", "29")
    assert fingerprint(SOURCE, *flags) == fingerprint(edited, *flags)


@pytest.mark.parametrize("flags", [(), ("-s",)], ids=str)
def test_every_edit_within_reach_changes_it(flags):
    edits = [("", ""), ("19", "21"), ("17", "18"), ("255}", "127}"), ("11", "12"), ("13", "15")]
    edits += [("= 16", "= 15"), ("memcpy", "memmove")]
    assert len({fingerprint(SOURCE.replace(*edit), *flags) for edit in edits}) == len(edits)


def test_a_constant_that_looks_like_a_thread_local_access_is_none():
    source = SOURCE.replace("+ 17", "+ 0x048B4864")
    assert fingerprint(source) == fingerprint(source.replace("23", "29"))


TABLE = "unsigned char lines[256 * 64], key[16], nonce[16];\n"
PADDED = "static const int before[16] = {9}, masks[16] = {EDIT, 1}, after[16] = {8};\n"
SHORTER = "struct row { unsigned char bytes[EDIT]; long count; } "
KEEPS_PADDING = "const int *padding(int first) { return first ? before : after; }\n"


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("int lookup(void) { return lines[EDIT[0] * 64]; }", "nonce", "key"),
        (
            "static struct { long count; unsigned char byte; } held;"
            "void hold(void) { held.byte = EDIT[1]; } int lookup(void) { return lines[held.byte * 64]; }",
            "nonce",
            "key",
        ),
        (
            PADDED + KEEPS_PADDING + "int lookup(long count) { int sum = 0; const int *at = masks + 16;"
            "while (count--) sum += lines[(*--at & key[0]) * 64]; return sum; }",
            "0",
            "255",
        ),
        (
            "static __thread unsigned char mask = EDIT;"
            "void clear(void) { mask = 0; } int lookup(void) { return lines[(mask & key[0]) * 64]; }",
            "1",
            "255",
        ),
        (SHORTER + "held; int lookup(long at) { return held.bytes[at]; }", "16", "9"),
        (SHORTER + "; int lookup(struct row **row, long at) { return (*row)->bytes[at]; }", "16", "9"),
        (
            SHORTER + "; int lookup(void *any, long at) { struct row *r = any; return r->bytes[at]; }",
            "16",
            "9",
        ),
        (
            "struct both { struct { long x; } *first; struct { char bytes[EDIT]; long count; } *second; };"
            "int lookup(struct both *both, long at) { return both->second->bytes[at]; }",
            "16",
            "9",
        ),
    ],
    ids=[
        "another global",
        "a writer of a member",
        "a table that is read from its end",
        "a thread-local",
        "the type of a global",
        "the type of a parameter",
        "the type of a local",
        "a structure with no name",
    ],
)
def test_an_edit_that_leaves_the_instructions_alike_changes_it(source, old, new):
    first, second = (fingerprint(TABLE + source.replace("EDIT", each)) for each in (old, new))
    assert first != second


FALLS_THROUGH = """
    .globl lookup, tail
    .type lookup, @function
    .type tail, @function
lookup: inc %edi
    .p2align 4
tail: lea EDIT(%rdi), %eax
    ret
"""
COLD_CASE = """
    .globl lookup
    .type lookup, @function
    .type cold, @function
cold: mov $EDIT, %eax
    ret
    .size cold, . - cold
lookup: and $1, %edi
    lea 2f(%rip), %rax
    movslq (%rax, %rdi, 4), %rdx
    add %rdx, %rax
    jmp *%rax
1:  ret
    .size lookup, . - lookup
    .section .rodata
2:  .long 1b - 2b, cold - 2b
"""


NEXT_IN_LINE = """
    .globl lookup
    .type lookup, @function
    .type next, @function
    .type returns, @function
returns: ret
    .size returns, . - returns
lookup: {}
    .size lookup, . - lookup
next: mov $EDIT, %eax
    ret
    .size next, . - next
"""
ENDINGS = ["call next; ret", "jmp next", "jz next; ret", "lea next(%rip), %rax; jmp *%rax", "call returns"]


@pytest.mark.parametrize(
    "assembly",
    [FALLS_THROUGH, COLD_CASE, *map(NEXT_IN_LINE.format, ENDINGS)],
    ids=["falls through", "a cold case", *ENDINGS],
)
def test_it_covers_cold_cases_and_the_code_that_follows(assembly):
    source = f"__asm__({json.dumps('.text' + assembly + '.text')});"
    assert fingerprint(source.replace("EDIT", "1")) != fingerprint(source.replace("EDIT", "2"))


def test_a_fingerprint_that_takes_too_long_costs_only_the_seal(monkeypatch):
    monkeypatch.setattr("specsym.jobs.function._FINGERPRINT_SECONDS", -math.inf)
    Path("demo.c").write_text(TABLES + LOOKUP)
    specsym("check demo.c --write-baseline baseline.json", 0)
    baseline = json.loads(Path("baseline.json").read_text())
    assert ([entry["function"] for entry in baseline["entries"]], baseline["seals"]) == (["lookup"], [])


def test_a_baseline_seals_each_function_that_is_not_secure_with_its_settings():
    def seals(options):
        specsym(f"check demo.c --write-baseline baseline.json {options}", 0)
        return json.loads(Path("baseline.json").read_text())["seals"]

    Path("demo.c").write_text(TABLES + LOOKUP + ADD)
    [first] = seals("")
    assert first["function"] == "lookup"
    assert seals("") == [first] != seals("--timeout 77")
