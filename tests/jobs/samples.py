"""Jobs that misbehave on request, and a library to check."""

import mmap
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from specsym.jobs.images import ImageHandle
from specsym.model.findings import FunctionReport, Note, Reason, Verdict
from specsym.model.stops import Cause
from tests.support import require_program

SOURCE = """\
static unsigned char table[4096];
unsigned char *expose(void) { return table; }
int add(int a, int b) { return a + b; }
"""
HOARD = []


def build(folder, *flags, name="libsample.so"):
    (folder / "sample.c").write_text(SOURCE)
    command = [require_program("gcc", "gcc"), "-O1", "-g", "-fPIC", *(flags or ["-shared"])]
    subprocess.run([*command, "sample.c", "-o", name], cwd=folder, check=True)
    return folder / name


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class Lingering:
    progress: object

    def __del__(self):
        self.progress(7)
        time.sleep(1000)


@dataclass(frozen=True)
class Sample:
    image: ImageHandle
    label: str
    log: Path
    """Gains a line with the process id for each start."""
    timeout: float = 100
    result_type = FunctionReport

    def key(self):
        return self.label

    def run(self, progress):
        first = not self.log.exists() or self.label not in self.log.read_text()
        with self.log.open("a") as log:
            log.write(f"{self.label} {os.getpid()} {os.getppid()}\n")
        match self.label:
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raise":
                raise KeyError("oops")
            case "greedy":
                # Fresh pages: `malloc` could reuse what earlier tests left free in the parent's heap.
                _hoard = mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE)
                _hoard[:: mmap.PAGESIZE] = b"x" * (len(_hoard) // mmap.PAGESIZE)
                time.sleep(1000)
            case "modest":
                time.sleep(0.3)
            case "untidy":
                HOARD.append(b"x" * (30 << 20))
                time.sleep(0.3)
            case "starved":
                raise ImportError("libz3.so: failed to map segment from shared object")
            case "hang":
                time.sleep(1000)
            case "hang once" if first:
                time.sleep(1000)
            case "slow":
                return self.failed(Cause.TIMEOUT, "not finished")
            case "patient":
                try:
                    progress(7)
                    time.sleep(1000)
                except KeyboardInterrupt:
                    return self.failed(Cause.INTERRUPTED, "found so far")
            case "finalising":
                try:
                    Lingering(progress)
                    time.sleep(1000)
                except KeyboardInterrupt:
                    return self.failed(Cause.INTERRUPTED, "found so far")
        image = self.image.get()
        note = Note(f"in {image.target.name}", image.place(image.functions("add")[0].address))
        assert image.data_symbol("table").size == 4096
        return FunctionReport(image.target.name, self.label, Verdict.SECURE, notes=(note,))

    def failed(self, cause, message, hint=""):
        return FunctionReport("", self.label, Verdict.UNKNOWN, (Reason(cause, message, hint=hint),))

    def causes(self, result):
        return {reason.cause for reason in result.reasons}
