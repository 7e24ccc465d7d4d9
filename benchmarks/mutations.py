"""Show that the tests can fail: break one rule at a time, and see whether they notice.

Each rule is broken in a temporary copy of the package. The exit status is 1 if a break goes
unnoticed, and 2 if one cannot be tried.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
COPIED = ("specsym", "models", "tests", "testcases")
PROGRAMS = "tests/checker/test_programs.py"
TESTS_FAILED = 1
"""pytest's exit status. Any other but 0 means that the tests did not run."""


class Mutation(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str
    tests: str
    keyword: str = ""

    def occurrences(self):
        return (ROOT / "specsym" / self.file).read_text().count(self.right)


MUTATIONS = (
    Mutation(
        "lfence-is-no-barrier",
        "arch/x86/control.py",
        '(Flow.BARRIER, "lfence serialize")',
        '(Flow.BARRIER, "serialize"), (Flow.MEMORY_FENCE, "lfence")',
        PROGRAMS,
        "windows.S",
    ),
    Mutation(
        "slice-forgets-what-hides-a-secret",
        "checker/screen/slices.pyx",
        "need = EXACT if self._kind(step.operands[index]) & SECRET else need",
        "pass",
        "tests/screen/test_single_paths.py",
    ),
    Mutation(
        "slice-forgets-a-smears-facts",
        "checker/screen/slices.pyx",
        "self._slice.support = -1",
        "pass",
        PROGRAMS,
        "bounded_on_the",
    ),
    Mutation(
        "slice-takes-a-fault-for-public",
        "checker/screen/slices.pyx",
        "return VARYING | SECRET",
        "return VARYING",
        PROGRAMS,
        "null_on_the",
    ),
    Mutation(
        "forks-skip-an-offset",
        "machine/observation/offsets.py",
        "range(offset, finer, known)",
        "range(offset, finer, 2 * known)",
        PROGRAMS,
        "rounds_onto",
    ),
    Mutation(
        "joined-stray-cells-are-trusted",
        "checker/screen/single_paths.pyx",
        "self._distrust_stray_cells(start)",
        "pass",
        "tests/screen/test_single_paths.py",
        "past_a_buffer",
    ),
    Mutation(
        "mfence-is-a-barrier",
        "model/rules/windows.py",
        "{Flow.MEMORY_FENCE} if model.mfence_is_barrier else ()",
        "{Flow.MEMORY_FENCE}",
        PROGRAMS,
        "windows.S",
    ),
    Mutation(
        "window-one-short",
        "machine/execution/stepper.py",
        "self._deepest = function.model.window,",
        "self._deepest = function.model.window - 1,",
        PROGRAMS,
        "windows.S",
    ),
    Mutation(
        "shift-loses-a-secret-byte",
        "machine/values/transfer.pyx",
        "<u64>(<u128>a.secret << least)",
        "<u64>(<u128>a.secret << least) & ~0xFF00",
        "tests/machine/test_abstract_values.py",
    ),
    Mutation(
        "carries-are-public",
        "machine/values/transfer.pyx",
        "secret = _upward(secret)",
        "pass",
        "tests/machine/test_abstract_values.py",
    ),
    Mutation(
        "last-byte-of-a-buffer-is-public",
        "machine/memory/initial.py",
        "self._paint(start, start + size, ContentKind.SECRET if secret else ContentKind.PUBLIC)",
        "self._paint(start, start + size - secret, ContentKind.SECRET if secret else ContentKind.PUBLIC)",
        PROGRAMS,
        "secrecy.S",
    ),
    Mutation(
        "tail-never-crosses-a-line",
        "machine/values/abstract.pyx",
        "(line - 1)) + span > line",
        "(line - 1)) + 1 > line",
        "tests/machine/test_abstract_values.py",
    ),
    Mutation(
        "join-forgets-a-secret",
        "machine/values/abstract.pyx",
        "a.secret | b.secret),",
        "a.secret),",
        "tests/screen",
    ),
    Mutation(
        "join-keeps-the-shorter-window",
        "checker/screen/merge.py",
        "min(old.depth, new.depth)",
        "max(old.depth, new.depth)",
        "tests/screen",
    ),
    Mutation(
        "join-keeps-facts-of-one-side",
        "checker/screen/merge.py",
        "result.facts = self._facts()",
        "result.facts = old.facts",
        "tests/screen",
    ),
    Mutation(
        "stores-do-not-alias",
        "machine/memory/contents.py",
        "self._patch_groups(values, address, reach, size, value, base)",
        "pass",
        "tests/machine/test_memory.py",
    ),
    Mutation(
        "objects-are-a-byte-longer",
        "machine/bounds/objects.py",
        "Region(symbol.address, symbol.size)",
        "Region(symbol.address, symbol.size + 1)",
        PROGRAMS,
        "bounds.S",
    ),
    Mutation(
        "bound-excludes-a-value",
        "machine/values/facts.py",
        "(least, least + b_high - 1)",
        "(least, least + b_high - 2)",
        "tests/machine/test_values.py",
    ),
    Mutation(
        "signed-comparison-is-unsigned",
        "checker/smt/encoding.py",
        "(bvslt ",
        "(bvult ",
        "tests/smt",
    ),
    Mutation(
        "solver-time-out-is-a-proof",
        "checker/smt/solver.py",
        "raise Undecided",
        "return None",
        "tests/smt",
    ),
    Mutation(
        "stops-are-secure",
        "checker/outcome.py",
        "if reasons or undecided",
        "if undecided",
        PROGRAMS,
        "stops.S",
    ),
    Mutation(
        "lru-ignores-hits",
        "cache/concrete.py",
        "elif self.policy == Policy.LRU:",
        "elif False:",
        "tests/cache/test_concrete.py",
    ),
)


def build(copy):
    """The native core. The copy keeps the files' times, so only what differs from the original is built."""
    command = [sys.executable, "-c", "import hatch_build; hatch_build.build()"]
    subprocess.run(command, cwd=copy, env=os.environ | {"CFLAGS": "-O0"}, capture_output=True, check=True)


def run_tests(copy, tests, keyword=""):
    """pytest's exit status, and the first test that failed."""
    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-rf", tests, "-k", keyword]
    environment = os.environ | {"PYTHONPATH": str(copy), "COLUMNS": "1000"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each run compiles the whole package again
    done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True, check=False)
    failed = re.search(r"^FAILED (\S*::\w+(\[.*?\])?)( - |$)", done.stdout, re.MULTILINE)
    return done.returncode, failed and failed[1]


@contextmanager
def broken(copy, mutation):
    """Afterwards puts back the source, and whatever was built from it."""
    path = copy / "specsym" / mutation.file
    libraries = list(path.parent.glob(f"{path.stem}.*.so"))
    translated = (copy / "build" / "specsym" / mutation.file).with_suffix(".c")
    files = [path, *libraries, translated] if libraries else [path]
    with tempfile.TemporaryDirectory() as folder:
        kept = {file: shutil.copy2(file, folder) for file in files}
        try:
            path.write_text(path.read_text().replace(mutation.right, mutation.wrong))
            if libraries:
                build(copy)
            yield
        finally:
            for file, original in kept.items():
                shutil.copy2(original, file)


def attempt(copy, mutation):
    """An exit status, and the words for it. A test catches a break only if it passes without it."""
    if (count := mutation.occurrences()) != 1:
        return 2, f"not tried: its text is in {mutation.file} {count} times"
    with broken(copy, mutation):
        status, test = run_tests(copy, mutation.tests, mutation.keyword)
    if status == 0:
        return 1, "UNNOTICED"
    if status != TESTS_FAILED or not test:
        return 2, f"not tried: pytest ended with status {status}"
    if run_tests(copy, test)[0] != 0:
        return 2, f"not tried: {test} fails without it"
    return 0, f"caught by {test}"


def main():
    names = [mutation.name for mutation in MUTATIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=names, metavar="NAME", help=", ".join(names))
    chosen = parser.parse_args().only or names
    worst = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for part in COPIED:
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        for file in ("pyproject.toml", "hatch_build.py"):
            shutil.copy(ROOT / file, copy)
        for translated in ROOT.glob("build/specsym/**/*.c"):
            (copy / translated.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(translated, copy / translated.relative_to(ROOT))
        build(copy)
        for mutation in (mutation for mutation in MUTATIONS if mutation.name in chosen):
            status, words = attempt(copy, mutation)
            print(f"{mutation.name:34}{words}", flush=True)
            worst = max(worst, status)
    return worst


if __name__ == "__main__":
    sys.exit(main())
