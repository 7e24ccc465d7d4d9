"""KLEE's command lines and calls."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.cli.running import report_of, specsym
from tests.support import require_program

PROGRAM = """\
#include <klee/klee.h>
volatile unsigned long count = 16;
unsigned char table[16];
volatile unsigned char lines[256 * 64];
int other(void) { return 0; }
int main(void) {
    unsigned char index, key; /* So small an index cannot reach the key. */
    klee_make_symbolic(&key, 1, "marked_secret");
    klee_make_symbolic(&index, sizeof index, "index");
    table[0] = count;
    return index < count ? lines[((volatile unsigned char *)table)[index] * 64] : 0;
}
"""
# The options of the longest command in KLEESpectre's README.
README = """-check-div-zero=false -check-overshift=false --search=randomsp --output-istats=true
--enable-speculative --max-sew=50 --enable-cachemodel --env-file=test.env --run-in-dir=sandbox
--simplify-sym-indices --write-cvcs --write-cov --output-module --max-memory=8000 --disable-inlining
--optimize --use-forked-solver --use-cex-cache --only-output-states-covering-new --max-instruction-time=30
--max-time=43200 --watchdog --max-memory-inhibit=false --max-static-fork-pct=1 --max-static-solve-pct=1
--max-static-cpfork-pct=1 --switch-type=internal"""


@pytest.fixture(autouse=True)
def program(in_empty_directory):
    Path("p.c").write_text(PROGRAM)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_the_readmes_command_runs():
    result = specsym(f"check -j 1 {README} -optimize -search dfs p.c", 1)
    [note] = [line for line in result.stderr.splitlines() if "ignored" in line]
    assert note.count("-search") == 1
    assert "-max-time" not in note
    assert [path.name for path in Path().iterdir()] == ["p.c"]


@pytest.mark.parametrize(
    ("option", "verdict"),
    [("", "leak"), ("-only-detect-marked-secret", "secure"), ("--only-detect-marked-secret=false", "leak")],
)
def test_only_the_option_narrows_the_secrets(option, verdict):
    assert report_of(f"check p.c {option}")["functions"][0]["verdict"] == verdict
    assert [path.name for path in Path().iterdir()] == ["p.c"]


def test_options_that_mean_something_are_honoured():
    assert report_of("check p.c -entry-point=other")["functions"][0]["name"] == "other"
    assert report_of("check p.c -max-time=1ns", 3)["functions"][0]["reasons"][0]["cause"] == "timeout"
    assert "contradict" in specsym("check p.c -only-detect-marked-secret --secret all", 2).stderr
    assert "not a time" in specsym("check p.c -max-time=soon", 2).stderr
    assert "with a unit" in specsym("check p.c --max-memory 8000", 2).stderr


def test_a_klee_program_goes_to_clang():
    Path("p.c").write_text(f"#ifndef __clang__\n#error\n#endif\n{PROGRAM}")
    specsym("check p.c", 1)


def test_a_report_from_a_run_with_the_systems_compiler_still_replays():
    report = report_of("check p.c --cc cc", 1)
    report["targets"][0]["cc"] = None
    Path("r.json").write_text(json.dumps(report))
    specsym("replay r.json", 0)


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("if (klee_range(-3, 9, 0) == -3) LEAK", "leak"),
        ("if (klee_range(-3, 9, 0) == 9) LEAK", "secure"),
        ("if (klee_choose(4) == 3 && klee_int(0) == -7) LEAK", "leak"),
        ("if (klee_choose(4) > 3) LEAK", "secure"),
        ("int n = klee_int(0); klee_assert(n != 5); if (n == 5) LEAK", "secure"),
        ("if (klee_is_symbolic(key)) { klee_warning(0); LEAK } else klee_silent_exit(0);", "leak"),
    ],
)
def test_the_other_calls(statement, verdict):
    Path("p.c").write_text(
        "#include <klee/klee.h>\n#define LEAK lines[key * 64];\nvolatile char lines[256 * 64];\n"
        f"int main(void) {{ unsigned char key; specsym_secret(&key, 1); {statement} return 0; }}\n"
    )
    assert report_of("check p.c --variant seq")["functions"][0]["verdict"] == verdict


@pytest.mark.parametrize("compiler", ["gcc -std=c89", "g++ -x c++"])
def test_the_header_builds_natively(compiler):
    name, *flags = compiler.split()
    Path("p.c").write_text(
        "#include <klee/klee.h>\nint main(void) { klee_silent_exit(klee_range(7, 9, 0)); }\n"
    )
    flags += ["-Wall", "-Wextra", "-Werror", "-I", specsym("include-dir").stdout.strip()]
    subprocess.run([require_program(name, name), *flags, "p.c", "-o", "p"], check=True)
    assert subprocess.run(["./p"], check=False).returncode == 7
