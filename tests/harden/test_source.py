"""`specsym harden` on C sources."""

import shutil
import subprocess
from pathlib import Path

import pytest

from specsym import harden_file
from tests.cli.running import LOOKUP, TABLES, report_of, specsym, verdicts
from tests.cli.test_docs import BLOCK, DOCS, play
from tests.harden.building import HERE, gcc, output
from tests.harden.everywhere import patch_of_everything
from tests.support import TESTCASES, require_program

WIPE = """\
void mix(unsigned char *key, size_t rounds)
{
    size_t state = key[0], round;
    for (round = 0; round < rounds; round++)
        state = (state << 8) + 1;
    *(volatile unsigned char *)&lines[state & 0xff00];
}
"""


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def patched(arguments, status=0):
    """The report. The sources are untouched until the diff is applied, which this does."""
    before = {path: path.read_bytes() for path in Path().rglob("*.[ch]")}
    done = report_of(f"harden {arguments} -o fix.patch --jobs=0", status)
    assert before == {path: path.read_bytes() for path in Path().rglob("*.[ch]")}
    apply(Path("fix.patch").read_bytes(), "-d", done["patch"]["directory"])
    return done


def apply(diff, *options):
    command = [require_program("patch", "patch"), "-p1", "--fuzz=0", *options]
    subprocess.run(command, input=diff, capture_output=True, check=True)


def repairs(done):
    return [(each["kind"], each["place"]["file"], each["place"]["line"]) for each in done["patch"]["repairs"]]


def test_the_manual():
    shutil.copy(TESTCASES / "lookup.c", ".")
    blocks = {kind: text for kind, _, text in BLOCK.findall((DOCS / "source-patches.md").read_text())}
    play(blocks["console"])
    assert blocks["diff"] in Path("fix.patch").read_text()
    assert verdicts("check lookup.c -f lookup") == [("lookup", "secure")]
    assert not repairs(patched("lookup.c")) and not Path("fix.patch").read_bytes()


@pytest.mark.parametrize("flags", [(), ("-DOTHER",)])
def test_no_repair_changes_what_a_program_computes(flags):
    shutil.copy(HERE / "syntax.c", ".")
    before = output(gcc(Path("before"), *flags, "syntax.c").resolve())
    patch = patch_of_everything("syntax.c")
    apply(patch.diff())
    assert len(patch.repairs) > 150 and sum(repair.is_clamp for repair in patch.repairs) > 10
    assert output(gcc(Path("after"), *flags, "syntax.c").resolve()) == before
    assert "SPECSYM_CLAMP(i, device)" not in Path("syntax.c").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        "-U__GNUC__",
        *(f"--target={each}" for each in ("aarch64", "armv7a-none-eabi", "i386", "riscv64", "mips")),
    ],
)
def test_a_patch_compiles_elsewhere(flags):
    Path("a.c").write_text(
        "int t[9];\nint f(int i, unsigned j, long n)\n{\n  if (i >= 0 && i < n)\n    return t[i];\n"
        "  return j < 9 ? t[j] : 0;\n}\n"
    )
    apply(patch_of_everything("a.c").diff())
    assert Path("a.c").read_text().count("#ifndef SPECSYM_") == 3
    strict = ["-std=c89", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-O2", "-c"]
    subprocess.run([require_program("clang", "clang"), flags, *strict, "a.c"], check=True)


def test_a_macro_in_a_header_as_windows_saves_it():
    header = Path("my include/the table.h")
    header.parent.mkdir()
    text = (
        "\ufeff#pragma once\n/* \u00e9 */\n#define LOOK(i) \\\n\tif (good) \\\n"
        "\t\treturn lines[table[i] * 64]; \\\n\treturn 0"
    )
    header.write_bytes(text.replace("\n", "\r\n").encode())
    Path("a b.c").write_text(TABLES + "#include <the table.h>\nint f(size_t i, int good) { LOOK(i); }")
    options = """'a b.c' --cflags "-I 'my include'" """
    assert repairs(patched(options)) == [("barrier", str(header), 4)]
    after = header.read_bytes()
    assert after.startswith(b"\xef\xbb\xbf") and after.count(b"\n") == after.count(b"\r\n")
    assert b"\tif (good) { \\\r\n\t\tSPECSYM_BARRIER(); \\\r\n" in after and after.endswith(b"\treturn 0")
    assert verdicts(f"check {options}") == [("f", "secure")]


def test_the_barrier_goes_after_the_loop():
    Path("a.c").write_text(TABLES + WIPE)
    done = patched("a.c --args secret[1],3 --cflags=-O1")
    assert repairs(done) == [("barrier", "a.c", 8)]
    assert "+ 1;\n    SPECSYM_BARRIER();\n" in Path("a.c").read_text()


def test_the_configuration_gives_builds_and_lines():
    tested = "int test(const char *tag)\n{\n    if (*tag)\n        more[0]++;\n    return 0;\n}\n"
    Path("a.c").write_text(TABLES + LOOKUP + tested)
    Path("specsym.toml").write_text(
        'target = "a.c"\nflag-sets = ["-O0", "-O2"]\ndeclassify = { "a.c:12" = "the result" }\n'
        '[functions]\nlookup = ""\ntest = "secret[1]"\n'
    )
    done = patched("a.c")
    [(old, new)] = done["patch"]["moved_lines"]
    assert repairs(done) == [("clamp", "a.c", 7)]
    assert done["patch"]["builds"] == ["cc -O0", "cc -O2"] and old == "a.c:12"
    Path("specsym.toml").write_text(Path("specsym.toml").read_text().replace(old, new))
    specsym("check", 0)


def test_store_bypass_is_closed_and_a_sequential_leak_is_left():
    Path("a.c").write_text(
        TABLES + "volatile size_t slot;\nint stale(size_t i)\n{\n    slot = i;\n    slot = 0;\n"
        "    return lines[table[slot] * 64];\n}\nchar key;\nint plain(void) { return lines[key * 64]; }\n"
    )
    done = patched("a.c --variant seq,stl --secret key --secret out-of-bounds", 1)
    assert {(each["variant"], each["fate"]) for each in done["findings"]} == {
        ("stl", "closed"),
        ("seq", "open"),
    }
    assert done["findings"][0]["transmit"]["line"] == 9 and repairs(done) == [("barrier", "a.c", 8)]


def test_a_repair_that_does_not_compile_is_replaced():
    Path("a.c").write_text(TABLES + "#define specsym_outside 1\n" + LOOKUP)
    assert [kind for kind, _, _ in repairs(patched("a.c"))] == ["barrier"]


def test_a_header_outside_the_project_is_left_alone(monkeypatch):
    for folder in ("theirs", "ours"):
        Path(folder).mkdir()
    Path("theirs/lookup.h").write_text(TABLES + LOOKUP)
    Path("ours/a.c").write_text('#include "../theirs/lookup.h"\n')
    monkeypatch.chdir("ours")
    assert not repairs(patched("a.c", 1))
    done = patched("a.c --source-root ../theirs")
    assert done["patch"]["directory"] == "../theirs" and verdicts("check a.c") == [("lookup", "secure")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o b.c", "is a diff"),
        ("-o part", "is an input"),
        ("-o p --fence all", "--fence all is for a compiled file"),
        ("-o p --variant seq", "closes a seq leak"),
        ("-o p --btb-targets 0x400000", "a patch moves the code"),
    ],
)
def test_what_is_refused(arguments, message):
    Path("part").write_text(TABLES)
    Path("a.c").write_text('#include "part"\n' + LOOKUP)
    assert message in specsym(f"harden a.c {arguments} --jobs=0", 2).output
    assert Path("part").read_text() == TABLES and not Path("p").exists()


def test_from_a_build_folder(monkeypatch):
    for folder in ("build", "src"):
        Path(folder).mkdir()
    Path("src/a.c").write_text(TABLES + LOOKUP)
    Path("link.c").symlink_to("src/a.c")
    monkeypatch.chdir("build")
    assert patched("../link.c")["patch"]["directory"] == "../src"


def test_python_takes_every_keyword_of_check():
    shutil.copy(TESTCASES / "lookup.c", ".")
    done = harden_file("lookup.c", "fix.patch", function="lookup", parameters={"index": "public"})
    assert [each.fate for each in done.findings] == ["closed"]
