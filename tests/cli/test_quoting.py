"""A target names files in its debug information. Which of them may a report quote?"""

import json
from pathlib import Path

import pytest

from tests.cli.running import LOOKUP, TABLES, build, report_of, specsym

SECRET = "hunter2"
OUTPUTS = " ".join(f"-o out/r.{suffix}" for suffix in ("json", "sarif", "html", "md", "txt"))
MAIN = "int main(int count, char **words) { return lookup(words[1][0]); }\n"


@pytest.fixture(autouse=True)
def in_project(in_empty_directory, monkeypatch):
    Path("outside").mkdir()
    Path("outside/keys.h").write_text(f'#define PASSWORD "{SECRET}"\n' * 20)
    Path("project/.git").mkdir(parents=True)
    monkeypatch.chdir("project")


def pointing_at(path):
    build(f'{TABLES}#line 1 "{path}"\n{LOOKUP}{MAIN}')


def written():
    return "".join(path.read_text() for path in Path("out").rglob("*.*") if path.suffix != ".so")


@pytest.mark.parametrize(
    "command",
    [
        f"check libdemo.so -f lookup {OUTPUTS} --write-baseline out/baseline.json",
        f"check demo.c -f lookup {OUTPUTS}",
        f"scan libdemo.so --source lookup -j0 {OUTPUTS}",
        "harden libdemo.so -f lookup -j0 -o fenced.so --report out/r.json",
    ],
)
def test_a_file_outside_the_project_is_quoted_only_on_request(command):
    pointing_at("../outside/keys.h")
    output = specsym(f"{command} --result-cache out/kept").output
    assert "keys.h:" in output
    assert SECRET not in output + written()
    assert SECRET in specsym(f"{command} --result-cache out/kept --source-root ../outside").output + written()
    assert SECRET not in specsym(f"{command} --result-cache out/kept").output + written()


def test_a_link_does_not_bring_a_file_into_the_project():
    Path("keys.h").symlink_to("../outside/keys.h")
    pointing_at("keys.h")
    assert SECRET not in specsym("check libdemo.so -f lookup", 1).output


def test_a_baseline_from_when_the_line_was_quoted_still_matches():
    pointing_at("../outside/keys.h")
    # As release 0.1.0 wrote it.
    entry = {"id": "bf957688ef8b7511", "target": "libdemo.so", "function": "lookup", "variant": "pht"}
    Path("baseline.json").write_text(json.dumps({"format": 1, "entries": [entry]}))
    assert (
        "0 new findings, 1 in the baseline"
        in specsym("check libdemo.so -f lookup --baseline baseline.json", 0).stdout
    )


def test_named_sources_and_system_headers_are_quoted():
    Path("../outside/named.c").write_text(TABLES + LOOKUP)
    assert "if (index < count)" in specsym("check ../outside/named.c", 1).stdout
    pointing_at("/usr/include/stdio.h")
    transmit = report_of("check libdemo.so -f lookup", 1)["functions"][0]["findings"][0]["transmit"]
    assert transmit["text"] == Path("/usr/include/stdio.h").read_text().splitlines()[3].strip()


def test_a_root_must_exist():
    build(TABLES + LOOKUP)
    assert "is not a directory" in specsym("check libdemo.so --source-root nowhere", 2).stderr
