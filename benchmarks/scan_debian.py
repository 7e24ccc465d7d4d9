"""Scans Debian's own binaries.

    python benchmarks/scan_debian.py speed     [--count 100]  against angr's CFGFast on the same files
    python benchmarks/scan_debian.py workers   [--count 16]   two workers against one
    python benchmarks/scan_debian.py size                     a file against one ten times larger
    python benchmarks/scan_debian.py modules   [--count N]    all the modules of a kernel, in one run
    python benchmarks/scan_debian.py libsodium [--count N]    `check` on its exported functions

The packages are fetched with apt-get, and nothing in them is run. Each measurement is a process of its own.
Exits 1 on a crash, or if the goal is missed.
"""

import argparse
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from scan_packages import DEFAULT_FOLDER, binary_package, debian_programs, kernel_package

from specsym.binary.loading import load

CRASHES = {"internal-error", "worker-failed"}
MEGABYTE = 1 << 20
# Its time leaves out starting Python, importing angr and loading the file. The scan's includes the like.
CFG_FAST = """
import sys, time, angr
project = angr.Project(sys.argv[1], auto_load_libs=False)
started = time.process_time()
project.analyses.CFGFast()
print(time.process_time() - started)
"""


@dataclass
class Measured:
    report: dict
    cpu: float
    wall: float
    memory: int

    @property
    def causes(self):
        return Counter(
            reason["cause"] for function in self.report["functions"] for reason in function["reasons"]
        )

    @property
    def scans(self):
        return [function["scan"] for function in self.report["functions"] if function["scan"]]


def specsym(*arguments):
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        command = [sys.executable, "-m", "specsym", *map(str, arguments), "--no-config", "--format", "json"]
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode, wall = os.waitstatus_to_exitcode(status), time.monotonic() - started
        if process.returncode not in (0, 1, 3):
            sys.exit(f"crashed: {' '.join(command)}")
        output.seek(0)
        measured = Measured(json.load(output), usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss << 10)
    if CRASHES & measured.causes.keys():
        sys.exit(f"crashed: {' '.join(command)}")
    return measured


def scan(*arguments):
    return specsym("scan", "--no-confirm", *arguments)


def sample(things, options, default):
    return random.Random(options.seed).sample(things, min(options.count or default, len(things)))


def totals(runs):
    scans = [each for run in runs for each in run.scans]
    coverage = sum((Counter(scan["coverage"]) for scan in scans), Counter())
    branches = sum((Counter(scan["branches"]) for scan in scans), Counter())
    candidates = statistics.median(scan["candidates"] for scan in scans)
    print(f"{len(scans)} scanned, with no crash; at most {max(run.memory for run in runs) >> 20} MB")
    print(f"coverage {dict(coverage)}\nbranches {dict(branches)}\nmedian candidates {candidates:g}")


def speed(options):
    runs, ratios = [], []
    for number, path in enumerate(sample(debian_programs(options.packages), options, 100)):
        runs.append(run := scan(path, "--jobs", 0))
        line = f"{path.name:20} {path.stat().st_size >> 10:5} KB {run.cpu:6.1f} s {run.memory >> 20:5} MB"
        if number < (options.compared or sys.maxsize):
            reference = subprocess.run(
                [sys.executable, "-c", CFG_FAST, path], capture_output=True, check=True
            )
            ratios.append(run.cpu / float(reference.stdout))
            line += f" {ratios[-1]:5.2f} x CFGFast"
        print(line, flush=True)
    totals(runs)
    print(f"of {len(ratios)}: median {statistics.median(ratios):.2f} x CFGFast, at most {max(ratios):.2f}")
    return statistics.median(ratios) <= 4 and max(run.memory for run in runs) < 2048 * MEGABYTE


def workers(options):
    paths = sample(
        [path for path in debian_programs(options.packages) if path.stat().st_size < MEGABYTE // 8],
        options,
        16,
    )
    one, two = (scan(*paths, "--jobs", jobs) for jobs in (1, 2))
    for run in (one, two):
        for function in run.report["functions"]:
            del function["stats"]["seconds"]
    print(
        f"{len(paths)} files: {one.wall:.1f} s and {two.wall:.1f} s, {one.wall / two.wall:.2f} times as fast"
    )
    print(f"CPU {one.cpu:.1f} s and {two.cpu:.1f} s; the reports are the same: {one.report == two.report}")
    return one.wall / two.wall >= 1.7 and one.report == two.report


def size(options):
    """By executable bytes, since small files are mostly headers. The cost of starting is taken off."""
    sizes = {
        path: sum(len(segment.data) for segment in load([str(path)])[0].segments if segment.executable)
        for path in debian_programs(options.packages)
    }
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "empty.s").write_text(".globl f\nf: ret\n")
        subprocess.run(["as", source, "-o", source.with_suffix(".o")], check=True)
        start = min(scan(source.with_suffix(".o"), "--jobs", 0).cpu for _ in range(3))
    factors = []
    for large in sorted(sizes, key=sizes.get)[-(options.count or 3) :]:
        tenths = sorted(sizes, key=lambda path: abs(10 * sizes[path] - sizes[large]))[:3]
        costs = {path: (scan(path, "--jobs", 0).cpu - start) / sizes[path] for path in (large, *tenths)}
        factors.append(10 * costs[large] / statistics.mean(costs[path] for path in tenths))
        names = ", ".join(f"{path.name} ({sizes[path] >> 10} KB)" for path in costs)
        print(f"{names}: ten times the code costs {factors[-1]:.1f} times as much", flush=True)
    return statistics.median(factors) <= 15


def kernel_types(files, folder):
    """The BTF of the package's kernel, so that no call is followed into it. Needs lz4 or xz, and objcopy."""
    data = next(files.glob("boot/vmlinuz*")).read_bytes()
    sectors, offset, length = struct.unpack_from("<497xB86xII", data)
    payload = data[(sectors + 1) * 512 + offset :][: length - 4]
    with (folder / "vmlinux").open("wb") as vmlinux:
        unpack = "xz" if payload.startswith(b"\xfd7z") else "lz4"
        subprocess.run([unpack, "-dc"], input=payload, stdout=vmlinux, check=True)
    subprocess.run(["objcopy", "-Obinary", "-j.BTF", folder / "vmlinux", folder / "btf"], check=True)
    return folder / "btf"


def modules(options):
    """One run over the package's directory, or over a sample of its modules."""
    files = binary_package(kernel_package(options.flavour), options.packages)
    found = sorted(files.rglob("*.ko*"))
    targets = sample(found, options, 0) if options.count else [files / "lib/modules"]
    arguments = ["--kernel", kernel_types(files, files.parent), "--jobs", options.jobs, "--max-memory", "2G"]
    run = scan(*targets, *arguments, *(["--result-cache", options.resume] if options.resume else []))
    totals([run])
    listed = Counter(each["target"] for each in run.report["functions"] for _ in each["findings"])
    doubtful = sum(each["doubtful"] for each in run.scans)
    print(f"{listed.total()} likely gadgets in {len(listed)} modules, and {doubtful} doubtful")
    print(f"{run.cpu:.0f} s of CPU; reasons {dict(run.causes)}")
    return len(run.scans) == (options.count or len(found)) and run.memory < 2048 * MEGABYTE


def libsodium(options):
    path = next(binary_package("libsodium23", options.packages).rglob("libsodium.so.*.*"))
    names = [symbol.name for symbol in load([str(path)])[0].global_functions()]
    chosen = [f"--function={name}" for name in sample(names, options, len(names))]
    run = specsym("check", path, *chosen, "--timeout", options.timeout, "--jobs", options.jobs)
    functions = run.report["functions"]
    reasons = Counter(f["reasons"][0]["cause"] for f in functions if f["verdict"] == "unknown")
    print(f"{len(functions)} of {len(names)} functions, {options.timeout:g} s each, in {run.wall:.0f} s")
    print(dict(Counter(function["verdict"] for function in functions)))
    print(f"the first reason of each unknown: {reasons.most_common()}")
    return True


def main():
    commands = {command.__name__: command for command in (speed, workers, size, modules, libsodium)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=commands)
    parser.add_argument("--count", type=int)
    parser.add_argument("--compared", type=int, metavar="N", help="speed: run CFGFast on the first N only")
    parser.add_argument("--timeout", type=float, default=10, help="libsodium: for each function")
    parser.add_argument("--jobs", type=int, default=2, help="libsodium, modules: workers")
    parser.add_argument("--flavour", default="cloud-amd64", help="modules: of Debian's kernel package")
    parser.add_argument("--resume", type=Path, metavar="DIRECTORY", help="modules: a result cache")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--packages", type=Path, default=DEFAULT_FOLDER)
    options = parser.parse_args()
    return 0 if commands[options.command](options) else 1


if __name__ == "__main__":
    sys.exit(main())
