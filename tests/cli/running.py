"""Runs the command line in this process, so that angr is imported once for all tests."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from specsym.cli import main
from tests.support import require_program

TABLES = """\
#include <stddef.h>
size_t count = 16;
unsigned char table[16], lines[256 * 64], more[256 * 64];
"""
LOOKUP = """\
int lookup(size_t index)
{
    if (index < count)
        return lines[table[index] * 64];
    return 0;
}
"""
ADD = "int add(int a, int b) { return a + b; }\n"


def specsym(command, status=None):
    words = shlex.split(command)
    if words[0] == "check" and not {"--jobs", "-j"} & set(words):
        words.insert(1, "--jobs=0")
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert status is None or result.exit_code == status, result.output
    return result


def in_shell(line):
    """For redirections and limits, which need a process of its own."""
    script = f'specsym() {{ {shlex.quote(sys.executable)} -B -m specsym "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=False)


def report_of(command, status=None):
    return json.loads(specsym(f"{command} --format json", status).stdout)


def verdicts(command):
    return [(function["name"], function["verdict"]) for function in report_of(command)["functions"]]


def build(source, *flags, name="demo"):
    Path(f"{name}.c").write_text(source)
    command = [require_program("gcc", "gcc"), "-O2", "-g", "-shared", "-fPIC", *flags]
    subprocess.run([*command, f"{name}.c", "-o", f"lib{name}.so"], check=True)
