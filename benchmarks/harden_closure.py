"""Hardens every pht leak of testcases/, linked and as assembly, and checks each output afresh.

    python -m benchmarks.harden_closure [SOURCE...]

Exits 1 unless each is then secure for pht, no size of a buffer brings a leak back, and hardening it again
changes nothing.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

from tests.harden.closure import FORMS, examine, leaking_batches


def main(sources: list[str]) -> int:
    chosen = [batch for batch in leaking_batches() if not sources or batch[0].build.source in sources]
    if not chosen:
        sys.exit(f"no leaking case in {', '.join(sources)}")
    leaks = checks = failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for batch, form in product(chosen, FORMS):
            # In an object every global function is a target for btb, which the cases are not written for.
            if form == "assembly" and "btb" in batch[0].options:
                continue
            leaking, fences, sized, faults = examine(batch, form, Path(folder))
            print(f"{batch[0].build} {batch[0].options} ({form}): {len(leaking)} leak, {fences} fences")
            if others := sorted({case.function for case in batch} - leaking):
                print(f"  no pht leak to close in {', '.join(others)}")
            print("".join(f"  FAULT: {fault}\n" for fault in faults), end="", flush=True)
            leaks, checks, failures = leaks + len(leaking), checks + sized, failures + len(faults)
    print(f"{leaks} leaking cases, {checks} checks with declared sizes, {failures} faults")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
