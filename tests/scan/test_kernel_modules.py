import json
import lzma

from specsym import check
from specsym.api.scan import scan
from specsym.model.findings import GadgetKind
from tests.binary.building import run
from tests.cli.running import specsym
from tests.kernel.test_ioctl import FLAGS
from tests.support import TESTCASES


def module(folder, form, *flags, source="gadgets.c"):
    path = folder / f"{form}.ko"
    run("gcc", *FLAGS.split(), f"-D{form}", *flags, TESTCASES / "kernel" / source, "-o", path, package="gcc")
    return path


def test_user_data_reaches_gadgets_in_a_compressed_module(tmp_path):
    (tmp_path / "modules").mkdir()
    (tmp_path / "modules/m.ko.xz").write_bytes(lzma.compress(module(tmp_path, "PLAIN").read_bytes()))
    report = scan(tmp_path / "modules", all=True, confirm=False)
    sources = {f.name: finding.gadget.chain[0].what for f in report.functions for finding in f.findings}
    assert sources["read_slot"].startswith("argument")
    assert sources["by_argument"] == "argument 3 of by_argument"
    assert (sources["by_copy"], sources["by_get_user"]) == ("_copy_from_user()", "get_user()")


def test_a_fenced_module_has_no_candidates(tmp_path):
    [summary] = scan(module(tmp_path, "FENCED")).functions
    assert summary.scan.candidates == 0


def test_array_index_nospec_leaves_nothing_likely_and_the_rest_is_cleared(tmp_path):
    path = module(tmp_path, "MASKED")
    [summary] = scan(path, confirm=False).functions
    [summary] = scan(path, confirm=True).functions
    assert summary.scan.cleared == summary.scan.candidates


def test_what_user_space_or_the_network_picks_comes_first_and_the_kernels_state_is_doubtful(tmp_path):
    path = module(tmp_path, "PLAIN", "-g", source="sources.c")
    gadgets = {f.name: f.findings[0].gadget for f in scan(path, all=True).functions if f.findings}
    assert {gadget.kind for gadget in gadgets.values()} == {GadgetKind.LOAD}
    user = {f"user_{name}" for name in ("number", "text", "structure", "attribute", "packet")}
    likely = sorted(
        (name for name in gadgets if not gadgets[name].doubt), key=lambda name: gadgets[name].rank
    )
    assert (set(likely[:-1]), likely[-1]) == (user, "own_number")
    assert gadgets.keys() - user == {"mended_ioctl", "own_number", "own_state", "own_result"}
    specsym(f"scan {path} -j0", 3)
    specsym(f"scan {path} -j0 --fail-on pht/first-load", 1)


def test_a_check_does_not_clear_a_first_load(tmp_path):
    report = scan(module(tmp_path, "PLAIN", "-g", source="sources.c"), confirm=True, confirm_limit=2)
    assert report.functions[-1].scan.cleared == 0


def test_check_reports_a_first_load_in_kernel_code(tmp_path):
    path = module(tmp_path, "PLAIN", "-g", source="sources.c")
    [function] = check(path, function="user_number", variant="pht").functions
    assert [finding.rule for finding in function.findings] == ["pht/first-load"]
    command = f"check {path} -f user_number --variant pht -j0"
    specsym(f"{command} --no-first-loads", 0)
    specsym(f"{command} --fail-on pht/first-load -o {tmp_path}/found.sarif", 1)
    [result] = json.loads((tmp_path / "found.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"] == "pht/first-load"


def test_check_reports_first_loads_elsewhere_on_request_and_none_that_is_clamped(tmp_path):
    (tmp_path / "get.c").write_text(
        "int values[16]; unsigned long count = 16;\n"
        "int plain(unsigned long i) { return i < count ? values[i] : 0; }\n"
        "int masked(unsigned long i) { return i < count ? values[i & 15] : 0; }\n"
    )
    for wanted, expected in ((None, set()), (True, {"plain"})):
        report = check(tmp_path / "get.c", variant="pht", first_loads=wanted)
        assert {function.name for function in report.functions if function.findings} == expected
