"""A static program's own functions are analysed, and those of its C library are summarised."""

import subprocess

import pytest

from specsym.binary.loading import load
from specsym.summaries import Library
from tests.support import require_file, require_program

PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
volatile char total;
__attribute__((noinline)) size_t strlcpy(char *to, const char *from, size_t n) { return total += *from; }
__attribute__((noinline)) long __read_generic(int file) { return total += file; }
__attribute__((noinline, cold)) void err(int status) { total += status; }
int main(int count, char **words) {
    if (count > 3) err(count);
    if (count > 9) abort();
    char *copy = malloc(count);
    return strlcpy(copy, words[0], strtol(words[1], 0, 0)) + __read_generic(count) + puts(copy);
}
"""


@pytest.mark.parametrize("flags", ["-g -static", "-static-pie"])
def test_what_belongs_to_the_c_library(tmp_path, flags):
    source, binary = tmp_path / "program.c", tmp_path / "program"
    source.write_text(PROGRAM)
    require_file("/usr/lib/x86_64-linux-gnu/libc.a", "libc6-dev")
    command = [require_program("gcc", "gcc"), "-O2", "-w", "-fno-builtin", *flags.split()]
    subprocess.run([*command, source, "-o", binary], check=True)
    (image,) = load([str(binary)])
    library, names = Library(image), ["strlcpy", "__read_generic", "err", "abort", "malloc", "strtol", "puts"]
    assert [name for name in names if library.at(image.addresses(name)[0])] == names[3:]
