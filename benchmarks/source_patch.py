"""Patches each C program of testcases/, applies the diff, checks the result afresh, and runs both versions.

    python -m benchmarks.source_patch [--variant LIST] [PATTERN...]

A pattern is a glob of labels such as `lookup.c gcc -O2`. Exits 1 if a speculative leak is left, or if a
program behaves differently. A function that only its caller can decide is listed as `unknown`, and then
checked from a caller.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

import specsym
from specsym.binary.compiling import INCLUDE_DIRECTORY
from specsym.model.findings import FunctionReport, Status, Verdict
from specsym.model.settings import Variant
from tests.support import TESTCASES

DRIVER = Path(__file__).resolve().with_name("source_patch_driver.c")
LIBRARY_CALLERS = DRIVER.with_name("source_patch_callers.c")
INPUTS = (0, 1, 2, 3, 4, 7, 8, 11, 12, 13, 14, 15, 16, 17, 255, 1 << 32, -1)
OPTIONS = {
    # No check follows a recursion of any depth. The program's is at most `count`.
    "scan/flows.c": {"parameters": {"depth": "0..16"}},
    # With the default, each build takes minutes. The patched program is decided in this time.
    "scan/routes.c": {"timeout": 3},
}
# What these do is up to their callers, who pass a function or call setjmp. Each has a source with a caller.
CALLERS = {
    ("scan/library.c", "ask"): (LIBRARY_CALLERS, "call_ask"),
    ("scan/library.c", "look_up"): (LIBRARY_CALLERS, "call_look_up"),
    ("scan/library.c", "fed_argument_of_a_callback"): (LIBRARY_CALLERS, "call_with_a_callback"),
    ("scan/routes.c", "jump"): ("scan/routes.c", "through_longjmp"),
}
# scan/requests.c is left out: it only calls patterns.c.
PROGRAMS = (
    "lookup.c",
    "patterns.c",
    "shapes.c",
    "buffers.c",
    "harnesses/klee_style.c",
    "harnesses/sweep.c -DLINES=8",
    "harnesses/study.c -DGADGETS -DROUTINE=sha512",
    "kernel/gadgets.c -fno-pie",
    "kernel/sources.c -fno-pie",
    "scan/one.c",
    "scan/library.c",
    "scan/flows.c",
    "scan/routes.c",
    *(
        f"scan/unclearable.c -D{case}"
        for case in ("THREAD_LOCAL", "SIGNAL", "NAMED_SOURCE", "ALIASES", "STORE", "CLAMPED_STORE", "MEMBER")
    ),
)


def behaviour(source: str, cc: str, flags: list[str]) -> list[bytes]:
    own = [f'-DPROGRAM="{Path(source).resolve()}"', f"-DRUN_{Path(source).stem}", f"-I{INCLUDE_DIRECTORY}"]
    # Some of them read variables that a failed call leaves unset.
    own += ["-w", "-no-pie", "-ftrivial-auto-var-init=pattern"]
    libraries = ["-l:libtomcrypt.so.1"] if "study" in source else []
    subprocess.run([cc, *flags, *own, DRIVER, *libraries, "-o", "driver"], check=True)
    return [
        subprocess.run(
            ["./driver", str(number)],
            input=number.to_bytes(8, "little", signed=True) * 64,
            env={**os.environ, "INDEX": chr(number % 20 + 1)},
            capture_output=True,
            check=True,
        ).stdout
        for number in INPUTS
    ]


def examine(source: str, cc: str, flags: list[str], variant: str) -> Counter[str]:
    """In a copy of testcases/, which it changes."""
    options = {"cc": cc, "cflags": flags, "variant": variant, **OPTIONS.get(source, {})}
    before = behaviour(source, cc, flags)
    done = specsym.harden_file(source, "fix.patch", **options)
    subprocess.run(["patch", "-s", "-p1", "-i", "fix.patch"], check=True)
    assert done.patch is not None
    counts = Counter(f"{repair.kind}s" for repair in done.patch.repairs)
    counts["builds that behave differently"] += behaviour(source, cc, flags) != before
    leaking = {each.function for each in done.findings if each.status is Status.OBSERVABLE}
    if not leaking:
        return counts
    report = specsym.check(source, **options)
    left = set()
    for function in report.functions:
        variants = {each.variant for each in function.findings if each.status is Status.OBSERVABLE}
        outcome = "with seq leaks" if variants == {Variant.SEQ} else f"then {function.verdict}"
        if function.name in leaking or variants:
            counts.update(["leaking functions", f"functions {outcome}"])
        if function.verdict is not Verdict.SECURE:
            causes = sorted({reason.cause for reason in function.reasons})
            print(f"  {function.name}: {', '.join([function.verdict, *sorted(variants), *causes])}")
            left.add(as_called(source, function, options))
    counts.update(["leaking builds", f"builds then {report.verdict}"])
    counts["builds secure as called"] += left <= {Verdict.SECURE}
    counts["builds that leak as called"] += report.verdict is not Verdict.LEAK and Verdict.LEAK in left
    return counts


def as_called(source: str, function: FunctionReport, options: dict) -> Verdict:
    """The verdict of its caller, for one that cannot be decided by itself."""
    if function.verdict is not Verdict.UNKNOWN or (source, function.name) not in CALLERS:
        return function.verdict
    target, caller = CALLERS[source, function.name]
    verdict = specsym.check(target, caller, **options | {"cflags": [*options["cflags"], "-I."]}).verdict
    print(f"    called from {caller}: {verdict}")
    return verdict


def main(patterns: list[str], variant: str) -> int:
    totals: dict[str, Counter[str]] = {}
    for program, cc, level in product(PROGRAMS, ("gcc", "clang"), ("-O0", "-O2")):
        label = f"{program} {cc} {level}"
        if not any(fnmatch(label, f"*{pattern}*") for pattern in patterns or [""]):
            continue
        source, *flags = program.split()
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            shutil.copytree(TESTCASES, folder, dirs_exist_ok=True)
            counts = examine(source, cc, [level, *flags], variant)
        print(f"{label}: {_listed(+counts) or 'no leak'}", flush=True)
        totals.setdefault(f"{cc} {level}", Counter()).update(counts)
    if not totals:
        sys.exit(f"no build matches {', '.join(patterns)}")
    print("".join(f"\n{build}: {_listed(+counts)}" for build, counts in totals.items()))
    everything = sum(totals.values(), Counter[str]())
    failures = ("functions then leak", "builds that leak as called", "builds that behave differently")
    return int(any(everything[each] for each in failures))


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{number} {what}" for what, number in sorted(counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--variant", default="seq,pht")
    sys.exit(main(**vars(parser.parse_args())))
