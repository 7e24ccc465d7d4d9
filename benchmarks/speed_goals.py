"""Measures every speed goal in one run, as ratios of CPU time.

    python -m benchmarks.speed_goals [PART...]

`routines` and `scan` compare with the first release, which they take from this repository's history, and
`windows` compares two lengths. The others compare with memcheck. The exit status is 1 if a goal is missed.
"""

import argparse
import compileall
import contextlib
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import against_memcheck, speed
from benchmarks.scan_packages import DEFAULT_FOLDER, debian_programs

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "28a6e30"
SCANNED = 20


def in_release(folder):
    """`python -m specsym` runs the package of the current folder. That release has nothing to compile."""
    if not (release := folder / RELEASE).exists():
        release.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "specsym", "models"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
        compileall.compile_dir(release, quiet=1)
    return contextlib.chdir(release)


def routines(folder):
    before, after, are_decided = 0, 0, True
    for name, arguments in speed.ROUTINES.items():
        with in_release(folder):
            old = speed.check(*arguments)
        new = speed.check(*arguments)
        print(f"{name:20}{RELEASE} {old}, now {new}")
        before, after = before + old.seconds, after + new.seconds
        are_decided &= new.function["verdict"] != "unknown"
    print(f"the routines: {before:.0f} s and {after:.0f} s: {before / after:.1f} times sooner, against 10")
    return are_decided and before / after >= 10


def scan(folder):
    """Neither confirms anything. The release lists the doubtful gadgets, which are now only counted."""
    before = after = 0
    for path in random.Random(1).sample(debian_programs(DEFAULT_FOLDER), SCANNED):
        command = ["-m", "specsym", "scan", path, "--jobs", 0, "--no-config", "--format", "json"]
        with in_release(folder):
            old = speed.measure(*command)
        new = speed.measure(*command, "--no-confirm")
        print(f"{path.name:20}{old.seconds:6.1f} s {new.seconds:6.1f} s")
        before, after = before + old.seconds, after + new.seconds
    print(f"scan: {before:.0f} s and {after:.0f} s: {before / after:.1f} times sooner, against 5")
    return before / after >= 5


PARTS = against_memcheck.PARTS | {"routines": routines, "windows": lambda _: speed.windows(), "scan": scan}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    chosen = parser.parse_args().parts
    if unknown := set(chosen) - PARTS.keys():
        parser.error(f"no part named {min(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    compileall.compile_dir(ROOT / "specsym", quiet=1)  # as an installer does
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(ROOT):
        met = [PARTS[part](Path(temporary)) for part in chosen or PARTS]
    sys.exit(0 if all(met) else 1)
