"""The action's own scripts, and the GitLab job's command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from specsym.cli.shell_words import shell_words
from tests.cli.running import ADD, build, specsym
from tests.cli.test_docs import BLOCK, DOCS
from tests.support import ROOT

STEPS = {step["id"]: step for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]}


def run_step(name, **variables):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
    return subprocess.run(command, env={**os.environ, **variables}, check=False).returncode


@pytest.mark.parametrize(
    ("arguments", "status", "summary"),
    [
        ("", 0, "1 secure"),
        ("--args 'secret, public'\n--timeout 1e-9", 3, "1 unknown"),
        ("-f '$(touch injected)'", 2, ""),
        ("--window 9 \\\n  --args '' \\\n  -f add\n", 0, "window 9"),
    ],
)
def test_the_action_reports_first_and_then_fails(tmp_path, arguments, status, summary):
    build(ADD)
    Path("specsym.toml").write_text('target = "libdemo.so"')
    Path("specsym").symlink_to(sys.prefix)
    Path("summary").touch()
    files = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
    assert run_step("check", ARGUMENTS=arguments, **files) == 0

    outputs = dict(line.split("=", 1) for line in Path("outputs").read_text().splitlines())
    assert run_step("gate", STATUS=outputs["status"]) == status
    assert summary in Path("summary").read_text()
    assert Path(outputs.get("reports", "none"), "specsym.sarif").exists() == (status != 2)
    assert not Path("injected").exists()


@pytest.mark.parametrize(
    "text", ["a \\\n b", "a\\\nb '' \"\"", "'a\\\nb' \"c\\\nd\"", "\"it's\" \\\n x\\'y", "'two\nlines' a\\\\"]
)
def test_the_actions_arguments_are_split_as_bash_splits_them(text):
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {text}"], text=True)
    assert shell_words(text) == printed.split("\0")[:-1]


def test_the_workflow_may_upload_from_a_private_repository():
    files = {title: text for _, title, text in BLOCK.findall((DOCS / "ci.md").read_text())}
    permissions = yaml.safe_load(files["workflow.yml"])["permissions"]
    assert permissions == {"actions": "read", "contents": "read", "security-events": "write"}


def test_the_gitlab_job_makes_what_it_keeps():
    files = {title: text for _, title, text in BLOCK.findall((DOCS / "ci.md").read_text())}
    job = yaml.safe_load(files[".gitlab-ci.yml"])["specsym"]
    build(ADD)
    Path("specsym.toml").write_text('target = "libdemo.so"')
    specsym(job["script"][-1].removeprefix("specsym "), 0)
    assert all(Path(path).exists() for path in (*job["cache"]["paths"], *job["artifacts"]["paths"]))
