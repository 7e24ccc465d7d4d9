"""C harnesses, from source or bitcode to report."""

import re
import subprocess
import sys

import pytest

import specsym
from tests.support import ROOT, TESTCASES, clang

HARNESSES = TESTCASES / "harnesses"
KLEE_STYLE = HARNESSES / "klee_style.c"
INCLUDE = ROOT / "specsym/include"


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def check(target, **options):
    [result] = specsym.check(target, **options).functions
    return result


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def run(*arguments):
    command = [sys.executable, "-m", "specsym", "check", "--no-config", "-j", "0", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("lines", "verdict"), [(259, "leak"), (260, "secure")])
def test_the_sweep_evicts_the_last_line(lines, verdict):
    result = check(HARNESSES / "sweep.c", cflags=f"-DLINES={lines}", cache="256x2x64", observe_at="swept")
    assert (result.name, result.verdict) == ("main", verdict)


def test_kleespectres_options_print_its_counts():
    ran = run(
        "-enable-speculative",
        "--max-sew=50",
        "-cache-ways",
        4,
        "-cache-sets=128",
        "-enable-cachemodel",
        KLEE_STYLE,
    )
    assert ran.returncode == 1, ran.stderr
    assert "window 50; cache 128x4x64 lru; flush-reload at exit" in ran.stdout
    assert re.search(
        r"2 vulnerable .*VB.*, 2 under .*UC_VB.*, 2 secret reads .*, 1 leaking access", ran.stdout
    )
    assert "LLVM instructions" in ran.stderr


def test_a_read_that_nothing_transmits_is_a_note():
    result = check(KLEE_STYLE, report_reads=True)
    assert [finding.transmit.line for finding in result.findings] == [line_of(KLEE_STYLE, "/* transmits")]
    assert [note.place.line for note in result.notes] == [line_of(KLEE_STYLE, "only reads")]


@pytest.mark.parametrize(("suffix", "form"), [(".ll", "-S"), (".bc", "-c")])
def test_llvm_targets(tmp_path, suffix, form):
    target = tmp_path / f"program{suffix}"
    clang("-O1", form, "-emit-llvm", "-I", INCLUDE, KLEE_STYLE, "-o", target)
    result = check(target, observe_at="exit")
    assert (result.name, result.verdict, len(result.findings)) == ("main", "leak", 1)


@pytest.mark.parametrize(
    ("used", "secret", "verdict"),
    [("key", "marked", "leak"), ("table[index]", "marked", "secure"), ("table[index]", None, "leak")],
)
def test_a_marked_secret_is_the_only_one_if_asked(tmp_path, used, secret, verdict):
    source = f"""#include <klee/klee.h>
volatile unsigned long count = 16;
volatile unsigned char probe[256 * 64];
unsigned char table[16];
int main(void) {{
    unsigned char key, index;
    klee_make_symbolic(&key, 1, "marked_secret_key");
    klee_make_symbolic(&index, 1, "index");
    if (index < count) (void)probe[{used} * 64];
    return 0;
}}"""
    # An index of one byte overruns the table, but cannot reach the stack.
    assert check(written(tmp_path, "marked.c", source), secret=secret, observe_at="exit").verdict == verdict


def test_points_by_call_and_by_line_across_sources(tmp_path):
    library = """_Alignas(64) volatile unsigned char box[256];
void look_up(unsigned char key) { (void)box[key]; }
void reload(void) { (void)box[0]; (void)box[64]; (void)box[128]; (void)box[192]; }"""
    harness = """#include <specsym.h>
void look_up(unsigned char), reload(void);
volatile int sink;
int main(void) {
    unsigned char key;
    specsym_secret(&key, 1);
    sink = 1;
    look_up(key);
    specsym_observe();
    reload();
    sink = 2;
    return 0;
}"""
    sources = [written(tmp_path, "main.c", harness), written(tmp_path, "box.c", library)]
    [finding] = check(sources, observe_at=["main.c:7", "main.c:11"]).findings
    assert {each.point: each.status for each in finding.sightings} == {
        "main.c:7": "hidden",
        "specsym_observe": "observable",
        "main.c:11": "hidden",
    }


def test_the_documented_harness_leaks(tmp_path):
    [source] = re.findall(r"```c\n(.*?)```", (ROOT / "docs/harnesses.md").read_text(), re.DOTALL)
    [finding] = check(written(tmp_path, "harness.c", source)).findings
    assert (finding.variant, finding.leakage.views, finding.leakage.capped) == ("seq", 256, False)
