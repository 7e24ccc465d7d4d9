"""One generated program, judged by the oracle and by specsym."""

from dataclasses import dataclass
from enum import StrEnum

import specsym
from tests.differential.generator import ENTRY, INPUTS, SECRET, Program
from tests.differential.oracle import Oracle
from tests.verdicts.runner import TIMEOUT, describe, keywords
from tests.verdicts.toolchain import assemble_object, link_program

VARIANT_SETS = (
    ("pht",),
    ("stl",),
    ("rsb",),
    ("btb",),
    ("sls",),
    ("pht", "stl"),
    ("pht", "stl", "rsb", "btb", "sls"),
)


class Outcome(StrEnum):
    BOTH_SECURE = "both secure"
    BOTH_LEAK = "both leak"
    FALSE_SECURE = "false secure"
    FALSE_LEAK = "false leak"
    UNKNOWN = "unknown"

    @property
    def agrees(self):
        return self in (Outcome.BOTH_SECURE, Outcome.BOTH_LEAK)


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    summary: str


def build(program: Program, folder):
    source = folder / "program.s"
    source.write_text(program.source + program.library)
    return link_program(assemble_object(source, program.machine, folder / "program.o"), folder / "program")


def leaks(program: Program, binary):
    oracle = Oracle(binary, program.rules)
    search, where = (
        (oracle.leaks_past, "table") if program.secrecy == "out-of-bounds" else (oracle.leaks, SECRET)
    )
    settings = oracle.settings(program.states, moves_stack=program.indexes_stack)
    return any(search(ENTRY, INPUTS, where, program.secrets) for _ in settings)


def without_library(program: Program, folder):
    """An object file, in which the function is an import."""
    source = folder / "program.s"
    source.write_text(program.source)
    return assemble_object(source, program.machine, folder / "program")


def options(program: Program):
    rules = program.rules
    variants = ",".join(("seq", *rules.variants))
    secret = SECRET if program.secrecy == "named" else program.secrecy
    granularity = f" --granularity {rules.granularity}" if rules.granularity else ""
    return (
        f"--secret {secret} --variant {variants} --window {rules.window} --store-buffer {rules.store_buffer} "
        f"--variable-time {','.join(rules.variable_time) or 'none'}{granularity}"
    )


def judge(program: Program, folder, screen=True):
    """Leaves `program.s` and `program` in the folder."""
    binary = build(program, folder)
    truth = "leak" if leaks(program, binary) else "secure"
    binary = without_library(program, folder) if program.library else binary
    report = specsym.check(
        binary, function=ENTRY, screen=screen, timeout=TIMEOUT, **keywords(options(program))
    )
    (result,) = report.functions
    outcome = {
        ("secure", "secure"): Outcome.BOTH_SECURE,
        ("leak", "leak"): Outcome.BOTH_LEAK,
        ("leak", "secure"): Outcome.FALSE_SECURE,
        ("secure", "leak"): Outcome.FALSE_LEAK,
    }.get((truth, str(result.verdict)), Outcome.UNKNOWN)
    command = f"specsym check program -f {ENTRY} {options(program)}{'' if screen else ' --no-screen'}"
    return Trial(outcome, f"{command}: {describe(result)}; the oracle says {truth}")
