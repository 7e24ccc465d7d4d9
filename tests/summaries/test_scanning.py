"""The scan follows input through library functions as their models say."""

import re
from pathlib import Path

import pytest

from specsym.api.scan import scan
from tests.support import clang

SOURCE = Path(__file__).with_name("routes.c")
NAMES = set(re.findall(r"\b(?:fed|safe)_\w+", SOURCE.read_text()))


@pytest.mark.parametrize(("machine", "level"), [("x86_64", "-O2"), ("x86", "-O0"), ("aarch64", "-O1")])
def test_only_what_input_reaches_is_flagged(tmp_path, machine, level):
    program = tmp_path / "routes"
    clang(
        SOURCE,
        level,
        "-g",
        "-w",
        "-fno-builtin",
        "-fPIE",
        "-pie",
        "-o",
        program,
        target=f"{machine}-linux-gnu.2.34",
    )
    flagged = {function.name for function in scan(program, control_dependence=False).functions}
    assert flagged & NAMES == {name for name in NAMES if name.startswith("fed_")}
