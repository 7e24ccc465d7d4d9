"""What tests need from the machine. Where it is missing they skip, unless skips are forbidden."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import ziglang

ROOT = Path(__file__).resolve().parent.parent
TESTCASES = ROOT / "testcases"
ZIG = Path(ziglang.__file__).with_name("zig")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


def _missing(what, package):
    message = f"needs {what}, from the Debian package {package}"
    if os.environ.get("SPECSYM_FORBID_SKIPS"):
        pytest.fail(message)
    pytest.skip(message)


def require_file(path, package):
    if not Path(path).exists():
        _missing(path, package)
    return Path(path)


def require_program(name, package):
    return shutil.which(name) or _missing(name, package)


def clang(*arguments, target="x86_64-linux-gnu"):
    """Run the pinned clang. Pass an explicit -O."""
    command = [ZIG, "cc", "-target", target, "-fno-sanitize=undefined"]
    subprocess.run([*command, *map(str, arguments)], check=True)
