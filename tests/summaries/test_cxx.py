"""Strings, containers, streams and exceptions, as g++ leaves them to libstdc++."""

import re
import subprocess
from pathlib import Path

import pytest

import specsym
from tests.support import require_program

SOURCE = Path(__file__).with_name("library.cpp")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("cxx") / "library.so"
    subprocess.run(
        [require_program("g++", "g++"), "-O2", "-g", "-fPIC", "-shared", SOURCE, "-o", path], check=True
    )
    return path


@pytest.mark.parametrize("name", re.findall(r"\b(?:leak|secure)_\w+", SOURCE.read_text()))
def test_verdict(library, name):
    options = {} if name == "leak_extracted" else {"secret": "key", "variant": "seq"}
    [result] = specsym.check(library, name, **options).functions
    assert result.verdict == name.partition("_")[0], result.reasons
