"""A small library's history, as its CI gate sees it."""

import json
from pathlib import Path

import pytest

from tests.cli.running import ADD, TABLES, build, report_of, specsym

GATE = 'target = "libdemo.so"\nfunction = ["lookup", "add"]\noutput = ["out/specsym.sarif"]\n'
FIRST = "    if (index < count)\n        sum += lines[table[index] * 64];\n"
SECOND = "    if (other < count)\n        sum += more[table[other] << 6];\n"
FENCED = FIRST.replace("sum +=", "__builtin_ia32_lfence(), sum +=")


def lookup(*statements):
    body = "".join(["    int sum = 0;\n", *statements, "    return sum;\n"])
    return f"int lookup(size_t index, size_t other)\n{{\n{body}}}\n"


def results():
    """(state, text of the source line, address) of each result."""
    source = Path("demo.c").read_text().splitlines()
    found = []
    for result in json.loads(Path("out/specsym.sarif").read_text())["runs"][0]["results"]:
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"]["uri"] == "demo.c"
        line = source[place["region"]["startLine"] - 1].strip()
        found.append((result.get("baselineState"), line, place["address"]["absoluteAddress"]))
    return found


def test_the_gate_through_a_librarys_history():
    Path("specsym.toml").write_text(GATE)
    build(TABLES + lookup() + ADD)
    specsym("check", 0)
    assert results() == []

    build(TABLES + lookup(FIRST) + ADD)
    specsym("check", 1)
    [(_, line, address)] = results()
    assert line == "sum += lines[table[index] * 64];"

    specsym("check --write-baseline baseline.json", 0)
    Path("specsym.toml").write_text(GATE + 'baseline = "baseline.json"')
    specsym("check", 0)

    build(TABLES + "\n" * 20 + ADD + "int sub(int a, int b) { return a - b; }\n" + lookup(FIRST))
    moved = report_of("check -o out/specsym.sarif -o -", 0)["functions"][0]["findings"][0]["transmit"]
    assert moved["address"] != address
    assert results() == []

    build(TABLES + ADD + lookup(SECOND, FIRST))
    specsym("check", 1)
    assert [line for state, line, _ in results() if state == "new"] == ["sum += more[table[other] << 6];"]

    build(TABLES + ADD + lookup(FENCED))
    assert "in the baseline: fixed" in specsym("check", 0).stdout

    short = specsym("check --timeout 1e-9", 3).stdout
    assert "in the baseline: not fully analysed" in short
    specsym("check --timeout 1e-9 --allow-unknown", 0)


def ids():
    return {
        finding["id"] for finding in report_of("check libdemo.so -f lookup", 1)["functions"][0]["findings"]
    }


@pytest.mark.parametrize(("before", "after"), [(["-O0"], ["-O2"]), (["-g0"], ["-g0", "-s"])])
def test_an_id_survives_a_rebuild(before, after):
    build(TABLES + lookup(FIRST) + ADD, *before)
    first = ids()
    build(TABLES + ADD + lookup(FIRST), *after)
    assert ids() == first
