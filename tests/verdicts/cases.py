"""Reads the tables of expected verdicts in testcases/."""

import csv
import re
from dataclasses import dataclass

from tests.support import TESTCASES
from tests.verdicts.toolchain import TRIPLES, assemble_program, compile_object

FORMS = {
    "plain": (),
    "fenced": ("-DFENCED",),
    "masked": ("-DMASKED",),
    "hardened": ("-mspeculative-load-hardening",),
}


@dataclass(frozen=True)
class Build:
    source: str
    machine: str
    flags: tuple[str, ...]

    def __str__(self):
        return " ".join((self.source, self.machine, *self.flags))

    def make(self, folder):
        """The binary, built in `folder` unless it is there: an object from C, a program from assembly."""
        source, output = TESTCASES / self.source, folder / re.sub(r"\W+", "_", str(self))
        if not output.exists():
            build = compile_object if source.suffix == ".c" else assemble_program
            build(source, self.machine, output, *self.flags)
        return output


@dataclass(frozen=True)
class Case:
    build: Build
    function: str
    options: str
    verdict: str
    why: str

    def __str__(self):
        return f"{self.build} {self.function} {self.options}".strip()


def _rows(table):
    with (TESTCASES / table).open(newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def assembly_cases(table):
    for row in _rows(table):
        source, *flags = row["source"].split()
        build = Build(source, "aarch64" if source.startswith("aarch64") else "x86_64", tuple(flags))
        yield Case(build, row["function"], row["options"], row["verdict"], row["why"])


def c_cases():
    for row in _rows("programs.tsv"):
        for machine in TRIPLES:
            # LLVM's load hardening keeps its state in a 64-bit stack pointer.
            if (machine, row["form"]) == ("i386", "hardened"):
                continue
            for level, _, only in (word.partition("@") for word in row["levels"].split()):
                if only not in ("", machine):
                    continue
                build = Build(row["source"], machine, (f"-{level}", *FORMS[row["form"]]))
                yield Case(build, row["function"], row["options"], row["verdict"], row["why"])


def all_cases():
    return [*assembly_cases("expected.tsv"), *assembly_cases("variants.tsv"), *c_cases()]
