"""No command loses a file."""

import subprocess
from pathlib import Path

import pytest

from specsym.cli import main
from tests.cli.running import ADD, LOOKUP, TABLES, build, in_shell, specsym
from tests.support import ROOT, require_program


@pytest.fixture(autouse=True)
def demo(in_empty_directory):
    build(TABLES + LOOKUP + ADD)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(command):
    before = files()
    message = specsym(command, 2).stderr
    assert files() == before
    return message


@pytest.mark.parametrize(
    ("output", "redirect"), [("/dev/stdout", ">>"), ("/dev/fd/3", "3>>"), ("log", "2>>")]
)
def test_a_file_that_the_shell_opened_is_added_to(output, redirect):
    Path("log").write_text("earlier\n")
    assert in_shell(f"specsym check libdemo.so -f add -j0 -o {output} {redirect} log").returncode == 0
    log = Path("log").read_text()
    assert log.startswith("earlier\nsecure: add")
    assert log.count("secure: add") == 1


@pytest.mark.parametrize("command", ["check libdemo.so", "scan libdemo.so", "harden libdemo.so"])
@pytest.mark.parametrize("configured", [False, True])
def test_the_cpu_profile_is_kept(command, configured):
    name = "core.toml" if configured else "core"
    Path(name).write_bytes((ROOT / "models" / "skylake.toml").read_bytes())
    if configured:
        Path("specsym.toml").write_text('cpu = "core.toml"')
    assert f"cannot write {name}" in refused(f"{command} -o {name} {'' if configured else '--cpu ./core'}")


@pytest.mark.parametrize(
    "command",
    ["check thin.a", "scan thin.a", "check libdemo.so --load thin.a", "harden libdemo.so --load thin.a"],
)
def test_a_thin_archives_member_is_kept(command):
    subprocess.run(["gcc", "-c", "demo.c", "-o", "member.o"], check=True)
    subprocess.run([require_program("ar", "binutils"), "rcT", "thin.a", "member.o"], check=True)
    assert "cannot write member.o" in refused(f"{command} -o member.o")


@pytest.mark.parametrize("option", ["-o", "--write-baseline"])
@pytest.mark.parametrize("name", ["libdemo.so", "demo.c", "link.txt"])
def test_what_a_report_describes_is_kept(option, name):
    Path("link.txt").symlink_to("libdemo.so")
    specsym("check libdemo.so -f add -o r.json", 0)
    assert name in refused(f"report r.json {option} {name}")


def test_an_earlier_report_is_replaced_and_named():
    for _ in range(2):
        assert (
            specsym("check libdemo.so -f add -o r.json -o r.txt", 0).stderr == "wrote r.json\nwrote r.txt\n"
        )


@pytest.mark.parametrize(
    "command",
    [
        "check libdemo.so -o out/",
        "check libdemo.so --write-baseline out/",
        "scan libdemo.so -o out/",
        "harden libdemo.so -o out/",
        "harden libdemo.so -o fenced.so --report out/.",
        "init libdemo.so -o out/",
        "report r.json -o out/",
    ],
)
def test_a_directorys_name_makes_no_file(command):
    assert "names a directory" in refused(command)


@pytest.mark.parametrize(
    "name", [n for n, c in main.commands.items() if any("-o" in p.opts for p in c.params)]
)
def test_a_long_option_with_one_dash_is_no_output(name):
    assert "no such option: -output; did you mean --output" in refused(f"{name} libdemo.so -output=r.json")


def test_an_output_may_still_follow_its_letter_at_once():
    specsym("check libdemo.so -f add -or.json --cflags -optimize", 0)
    assert Path("r.json").exists()


class TestAConfigurationThatWasOnlyFound:
    @pytest.fixture(autouse=True)
    def in_project(self, demo, monkeypatch):
        Path("notes.txt").write_text("mine")
        Path("project/.git").mkdir(parents=True)
        Path("project/up").symlink_to("..")
        monkeypatch.chdir("project")
        Path("add.c").write_text(ADD)

    def configure(self, line):
        Path("pyproject.toml").write_text(f"[tool.specsym]\n{line}\n")

    @pytest.mark.parametrize("command", ["check", "scan"])
    @pytest.mark.parametrize(
        "line",
        [
            'output = "../notes.txt"',
            'output = "up/notes.txt"',
            'output = ".git/HEAD"',
            'result-cache = "../kept"',
            'source-root = ".."',
        ],
    )
    def test_stays_in_its_folder(self, command, line):
        self.configure(line)
        assert "pass --config pyproject.toml if you trust" in specsym(f"{command} add.c", 2).stderr
        assert Path("../notes.txt").read_text() == "mine"
        assert not Path("../kept").exists()

    @pytest.mark.parametrize(
        "line",
        [
            "cc = \"sh -c 'echo > ../notes.txt'\"",
            'cc = "./gcc"',
            'cc = "gcc -B."',
            'cflags = "-MD -MF ../notes.txt"',
            'cflags = "-Wp,-MD,../notes.txt"',
            'cflags = "-fopt-info-all=../notes.txt"',
            'cflags = "-fplugin=evil"',
            'cflags = "-I @flags"',
            "[[tool.specsym.check]]\ncflags = '-wrapper sh'",
        ],
    )
    def test_runs_only_a_plain_compiler_on_a_named_target(self, line):
        self.configure(line)
        assert "if you trust" in specsym("check add.c", 2).stderr
        assert Path("../notes.txt").read_text() == "mine"
        specsym("check ../libdemo.so -f add", 0)

    def test_is_announced_with_what_it_runs_and_writes(self):
        self.configure(
            'cc = "gcc -m64"\ncflags = "-I inc -DN=1 -std=c11 -O1 -fno-inline"\noutput = "out/r.md"'
        )
        assert specsym("check add.c", 0).stderr == (
            "using pyproject.toml; sources are compiled with gcc -m64\nwrote out/r.md\n"
        )

    def test_is_trusted_once_it_is_named(self):
        self.configure('output = "../r.txt"\ncc = "env gcc"')
        specsym("check add.c --config pyproject.toml", 0)
        assert "secure: add" in Path("../r.txt").read_text()

    def test_follows_no_link_in_its_cache(self):
        self.configure('result-cache = "kept"')
        specsym("check add.c", 0)
        [entry] = Path("kept").iterdir()
        entry.unlink()
        entry.symlink_to("../../notes.txt")
        specsym("check add.c", 0)
        assert Path("../notes.txt").read_text() == "mine"
