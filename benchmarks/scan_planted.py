"""Plants gadgets on the input paths of a real program, and counts those that `scan` finds and proves.

    python benchmarks/scan_planted.py [--program bzip2|lua5.4] [--count 200] [--seed 1] [--confirm 20]

The places come from running the program, not from specsym: an assignment to an integer qualifies if the
first value that it assigns changes with the input, and is the same in two runs on one input. The program
with the gadgets is built at -O2 as a stripped PIE, and is never run. Needs Debian, gcc and binutils.
Exits 1 if less than 99% are found, less than 80% of the sample are proved, or one is cleared.
"""

import argparse
import bz2
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from scan_packages import DEFAULT_FOLDER, source_package

from specsym.config.options import Options
from specsym.jobs.runner import RunnerOptions, run_jobs
from specsym.model.findings import GadgetKind, Status
from specsym.scan.confirming import Confirmation
from specsym.scan.options import ScanOptions
from specsym.scan.run import check_gadgets, plan_scans

GOAL = 0.99
PROVED_GOAL = 0.8
ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*(?:(?:->|\.)\w+)*)\s*(?:[-+|^]|<<)?=[^=;{}]*;\s*(/\*.*\*/)?\s*")
DECLARATION = re.compile(r"\s*(?:int|size_t|unsigned int|lua_Integer|Int32|UInt32)\s+(\w+)\s*=[^;{}]*;.*")

# `x` is the program's value. `@` becomes the gadget's number, and `read@` is the read that must be found.
SHAPES = {
    "bounds check": ("", "if (x < count) SEND(read@(x));"),
    "doubled index": ("", "if (x < count / 2) SEND(read@(x * 2));"),
    "mask as check": ("", "if ((x & (count - 1)) == x) SEND(read@(HIDE(x)));"),
    "last good index": (
        "static size_t last@;",
        "if (x == last@) SEND(read@(HIDE(x))); if (x < count) last@ = x;",
    ),
    "flipped bits": ("", "if (x < count) SEND(read@(x ^ 7));"),
    "sum": ("", "if (x + offset < count) SEND(read@(x + offset));"),
    "signed index": ("", "if ((int)x >= 0 && (int)x < (int)count) SEND(read@((int)x));"),
    "loop down": ("", "if (x < count) while (x-- > 0) SEND(read@(x));"),
    "compared with a guess": ("", "if (x < count && read@(x) == offset) SEND(0);"),
    "memory comparison": (
        "",
        "if (x < count) total = memcmp((void *)lines, (char *)lines + read@(x) * 64, count);",
    ),
    "store as transmit": ("", "if (x < count) lines[read@(x) * 64] = 1;"),
    "transmit in a helper": ("APART void send@(size_t v) { SEND(v); }", "if (x < count) send@(read@(x));"),
    "read in a helper": ("APART size_t get@(size_t i) { return read@(i); }", "if (x < count) SEND(get@(x));"),
    "check in a helper": ("APART int ok@(size_t i) { return i < count; }", "if (ok@(x)) SEND(read@(x));"),
    "helper with the check": (
        "APART size_t get@(size_t i) { return i < count ? read@(i) : 0; }",
        "SEND(get@(x));",
    ),
    "index by pointer": ("APART void use@(size_t *i) { if (*i < count) SEND(read@(*i)); }", "use@(&x);"),
    "index in a global": (
        "static size_t kept@; APART void use@(void) { SEND(read@(kept@)); }",
        "if (x < count) { kept@ = x; use@(); }",
    ),
    "index on the heap": (
        "struct box@ { size_t tag, i; }; "
        "APART void use@(struct box@ *b) { if (b->i < count) SEND(read@(b->i)); }",
        "struct box@ *b = malloc(sizeof *b); b->i = x; use@(b); free(b);",
    ),
    "callback": (
        "APART void use@(size_t i) { SEND(read@(i)); } static void (*volatile hook@)(size_t) = use@;",
        "if (x < count) hook@(x);",
    ),
    "separate flag": (
        "APART void use@(size_t i, int *good) { if (*good) SEND(read@(i)); }",
        "int good = x < count; use@(x, &good);",
    ),
}
PRELUDE = """
#include <stdlib.h>
#include <string.h>
#define APART static __attribute__((noipa))
#define HIDE(v) ({ size_t hidden = (size_t)(v); __asm__("" : "+r"(hidden)); hidden; })
#define SEND(v) (total += lines[(v) * 64])
#define count planted_count
#define offset planted_offset
#define lines planted_lines
#define total planted_total
extern size_t count, offset;
extern volatile unsigned char lines[], total;
"""
UNDEFINE = "".join(f"#undef {name}\n" for name in ("count", "offset", "lines", "total"))
SHARED = "size_t count = 16, offset = 3; volatile unsigned char lines[256 * 64], total;\n"
PROBE = """
#include <stdio.h>
void planted_probe(int site, long long value)
{
    static char seen[1 << 16];
    if (!seen[site]++)
        fprintf(stderr, "\\nprobe %d %lld\\n", site, value);
    seen[site] = 1;
}
"""


def text(generator):
    letters = generator.sample("abcdefghijklmnopqrstuvwxyz", generator.randrange(5, 26))
    words = ["".join(generator.choices(letters, k=generator.randrange(1, 12))) for _ in range(300)]
    return generator.choices(words, k=generator.randrange(3000, 9000))


def bzip2_runs(generator):
    data = " ".join(text(generator)).encode()
    return [(["-c"], data), (["-dc"], bz2.compress(data, generator.randrange(1, 10)))]


def lua_runs(generator):
    a, b, c, d = (word + "_" for word in text(generator)[:4])
    n, m = generator.randrange(2, 90), generator.randrange(3, 900)
    statements = [
        f"local {a}1, t = {m}, {{{', '.join(map(str, range(n)))}, {b} = '{c}'}} "
        "table.sort(t) table.insert(t, 1, 2)",
        f"for i = {n}, {m} do if i % {n} == 0 and i ~= {m} then x = (i << {n % 7}) // {n} | {m} end end",
        f"local function {d}2(p, ...) return select('#', ...) + p end {d}2({', '.join(['1'] * (n % 9 + 1))})",
        f"print(('{a * n}'):gsub('{a[0]}', '{b}'), ('%{n}d %s'):format({m}, '{c}'), "
        f"('{d * 9}'):sub({n % 5}, -2))",
        f"print(string.unpack('i{n % 6 + 2}', string.pack('i{n % 6 + 2}', {m})), utf8.char({m}), "
        f"('{b}'):rep({n}))",
        f"local k = {n} while k > 0 do k = k - 1 if k == 1 then break end end "
        f"print(tonumber('{m}', {n % 20 + 11}))",
        f"print(table.concat({{table.unpack({{1, 2, 3, 4, 5}}, {n % 3 + 1})}}, '{a}'), "
        f"('{c}{d}'):find('{d}'))",
    ]
    generator.shuffle(statements)
    return [(["-"], ("\n" * (n % 4) + "\n".join(statements)).encode())]


PROGRAMS = {
    "bzip2": (".", {"bzip2recover", "dlltest", "mk251", "spewG", "unzcrash"}, bzip2_runs),
    "lua5.4": ("src", {"luac"}, lua_runs),
}


def assignments(sources):
    """(file, line index, variable) of each statement after which another may follow."""
    for path in sources:
        lines = path.read_text(encoding="latin-1").splitlines()
        for index, line in enumerate(lines[1:], 1):
            before = re.sub(r"/\*.*?\*/", "", lines[index - 1]).rstrip()
            match = ASSIGNMENT.fullmatch(line) or DECLARATION.fullmatch(line)
            if match and line[0].isspace() and (not before or before.endswith((";", "{", "}"))):
                yield path, index, match[1]


def build(sources, statements, preludes, extra, folder, *flags):
    """`statements` go after the lines that they are keyed by."""
    shutil.copytree(sources[0].parent, folder)
    for path in sources:
        lines = path.read_text(encoding="latin-1").splitlines()
        body = "\n".join(line + statements.get((path, index), "") for index, line in enumerate(lines))
        (folder / path.name).write_text(
            f'{preludes.get(path, "")}\n#line 1 "{path.name}"\n{body}\n', "latin-1"
        )
    (folder / "planted.c").write_text(extra)
    names = [path.name for path in sources]
    subprocess.run(["gcc", "-w", *flags, *names, "planted.c", "-lm", "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def input_dependent(sources, runs, generator, folder):
    sites = list(assignments(sources))
    probes = {
        (path, index): f" if (__builtin_classify_type({name}) == 1) planted_probe({number}, "
        f"__builtin_choose_expr(__builtin_classify_type({name}) == 1, {name}, 0));"
        for number, (path, index, name) in enumerate(sites)
    }
    program = build(
        sources, probes, dict.fromkeys(sources, "void planted_probe(int, long long);"), PROBE, folder
    )
    values, unsteady = {}, set()
    for _ in range(12):
        for kind, (arguments, data) in enumerate(runs(generator)):
            twice = [
                subprocess.run([program, *arguments], input=data, capture_output=True, check=True).stderr
                for _ in range(2)
            ]
            first, second = (set(re.findall(rb"^probe (\d+) (\S+)$", log, re.MULTILINE)) for log in twice)
            unsteady |= {int(site) for site, _ in first ^ second}
            for site, value in first:
                values.setdefault((int(site), kind), set()).add(value)
    return [
        sites[number]
        for number in sorted({site for (site, _), seen in values.items() if len(seen) > 1} - unsteady)
    ]


def plant(sources, places, shapes, folder):
    statements, preludes = {}, {}
    for number, ((path, index, name), shape) in enumerate(zip(places, shapes, strict=True), 1):
        helpers, body = SHAPES[shape]
        code = (
            f'static volatile unsigned char table@[16];\n#line {number} "planted-read"\n'
            "static inline __attribute__((always_inline)) size_t read@(long i) { return table@[i]; }\n"
            f'#line 1 "planted-rest"\n{helpers}\n'
            f"static inline __attribute__((always_inline)) void gadget@(size_t x) {{ x = HIDE(x); {body} }}\n"
        )
        preludes[path] = preludes.get(path, PRELUDE) + code.replace("@", f"_{number}")
        statements[path, index] = statements.get((path, index), "") + f" gadget_{number}({name});"
    preludes = {path: prelude + UNDEFINE for path, prelude in preludes.items()}
    program = build(sources, statements, preludes, PRELUDE + SHARED, folder, "-O2", "-g", "-fPIE", "-pie")
    subprocess.run(["strip", "-o", folder / "stripped", program], check=True)
    return program, folder / "stripped"


def by_gadget(program, candidates):
    reads = [candidate for candidate in candidates if candidate.finding.gadget.kind is GadgetKind.READ]
    addresses = "\n".join(hex(candidate.finding.read.address) for candidate in reads)
    lines = subprocess.run(
        ["addr2line", "-e", program], input=addresses, capture_output=True, text=True, check=True
    )
    found = {}
    for candidate, line in zip(reads, lines.stdout.splitlines(), strict=True):
        if match := re.search(r"planted-read:(\d+)", line):
            found.setdefault(int(match[1]), candidate)
    return found


def confirm(plan, scan, sample, labels, jobs):
    image = plan.jobs[0].image
    checks = check_gadgets(plan, {image: replace(scan, gadgets=tuple(sample))}, RunnerOptions(workers=jobs))
    outcomes = Counter()
    for gadget in sample:
        finding = Confirmation(image.get(), checks[image]).outcome(gadget)
        if finding is None or finding.status is Status.OBSERVABLE:
            outcomes["proved" if finding else "WRONGLY CLEARED"] += 1
        else:
            outcomes["unproved"] += 1
            print(f"unproved {labels[gadget.access]}: {finding.gadget.undecided}")
    print(f"--confirm on {len(sample)} of them, {plan.budget.timeout:g} s a check: {dict(outcomes)}")
    return "WRONGLY CLEARED" not in outcomes and outcomes["proved"] >= PROVED_GOAL * len(sample)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--program", choices=PROGRAMS, default="bzip2")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--confirm", type=int, default=20, metavar="N", help="how many to try to prove")
    parser.add_argument("--timeout", type=float, default=30)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--packages", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--keep", type=Path, help="build in this new folder, and leave it")
    options = parser.parse_args()
    generator = random.Random(options.seed)
    subfolder, skipped, runs = PROGRAMS[options.program]
    tree = source_package(options.program, options.packages) / subfolder
    sources = [path for path in sorted(tree.glob("*.c")) if path.stem not in skipped]

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        sites = input_dependent(sources, runs, generator, folder / "probed")
        generator.shuffle(sites)
        places = [sites[number % len(sites)] for number in range(options.count)]
        shapes = [list(SHAPES)[number % len(SHAPES)] for number in range(options.count)]
        generator.shuffle(shapes)
        program, stripped = plant(sources, places, shapes, folder / "planted")

        plan = plan_scans(
            [str(stripped)], Options(timeout=options.timeout), ScanOptions(confirm=options.confirm > 0)
        )
        started = time.process_time()
        [scan] = run_jobs(plan.jobs, RunnerOptions())
        seconds = time.process_time() - started
        found = by_gadget(program, scan.gadgets)
        labels = {}
        for number, ((path, index, name), shape) in enumerate(zip(places, shapes, strict=True), 1):
            label = f"{number}: {shape}, on `{name}` at {path.name}:{index + 1}"
            if number not in found:
                print(f"missed {label}")
                continue
            labels[found[number].access] = label
            if found[number].doubt:
                print(f"doubtful {label}: {found[number].doubt}")
        print(
            f"{options.program}: found {len(found)} of {options.count} gadgets at {len(set(places))} places, "
            f"among {len(scan.gadgets)} gadgets, in {seconds:.0f} s of CPU; "
            f"{sum(not each.doubt for each in found.values())} of them are likely, "
            f"among {sum(not each.doubt for each in scan.gadgets)}"
        )
        sample = generator.sample(list(found.values()), min(options.confirm, len(found)))
        confirms = not sample or confirm(plan, scan, sample, labels, options.jobs)
    return 0 if confirms and len(found) >= GOAL * options.count else 1


if __name__ == "__main__":
    sys.exit(main())
