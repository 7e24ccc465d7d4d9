"""Builds test programs with the pinned clang and its linker, so every machine checks the same code."""

import subprocess

from tests.support import ZIG, clang

TRIPLES = {"x86_64": "x86_64-linux-gnu", "i386": "x86-linux-gnu", "aarch64": "aarch64-linux-gnu"}


def compile_object(source, machine, output, *flags):
    clang(
        "-c", "-g", "-fno-stack-protector", *flags, source, "-o", output, target=TRIPLES.get(machine, machine)
    )
    return output


def assemble_object(source, machine, output):
    """Of plain assembly. It needs no headers, so this skips zig's driver, which takes most of the time."""
    triple = TRIPLES[machine].replace("x86-", "i386-")
    subprocess.run([ZIG, "clang", "-target", triple, "-c", "-g", source, "-o", output], check=True)
    return output


def assemble_program(source, machine, output, *flags):
    return link_program(compile_object(source, machine, output.with_suffix(".o"), "-O0", *flags), output)


def link_program(unlinked, output):
    """A static executable with no C library and no entry point."""
    subprocess.run([ZIG, "ld.lld", "-static", "-e", "0", unlinked, "-o", output], check=True)
    return output
