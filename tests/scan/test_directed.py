"""The directed search proves gadgets far from an entry, and calls no read out of bounds that is not."""

import pytest

from specsym.binary.loading import load
from specsym.checker.pipeline import Pipeline, Request
from specsym.machine.speculation.program import program_of
from specsym.machine.stages.leaks import ExpectedLeak
from specsym.model.findings import Status
from specsym.model.limits import Limits
from specsym.scan.confirming import aims
from specsym.scan.program import scan_image
from specsym.scan.request import ScanRequest
from tests.binary.building import run
from tests.support import TESTCASES


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    library = tmp_path_factory.mktemp("far") / "far.so"
    run("gcc", "-O2", "-s", "-shared", "-fPIC", TESTCASES / "scan/far.c", "-o", library, package="gcc")
    [loaded] = load([str(library)])
    return loaded


@pytest.fixture(scope="module")
def gadgets(image):
    return scan_image(image, ScanRequest(doubtful=True)).gadgets


def proved(image, function, expected):
    check = Pipeline(image, Request(function=function, expected=expected, limits=Limits(directed_runs=12)))
    check.find_expected()
    return check.results.expected


@pytest.mark.parametrize(
    "name",
    [
        "after_a_histogram",
        "in_one_state_of_a_parser",
        "by_a_count_of_letters",
        "by_a_length_that_a_loop_has_used",
        "into_a_library_call",
        "through_a_busy_pointer",
    ],
)
def test_a_far_gadget_is_proved(image, gadgets, name):
    [function] = image.functions(name)
    last_read = max(
        (aim for aim in aims(gadgets, function.address) if aim.transmits), key=lambda aim: aim.read
    )
    [leak] = proved(image, function, (last_read,))
    assert (leak.read, leak.status) == (last_read.read, Status.OBSERVABLE)
    assert leak.witness.replayed_on == "unicorn"
    assert leak.witness.runs[0].calls[-1].address == function.address


@pytest.mark.parametrize(
    "name",
    [
        "checked_before_a_loop",
        "out_of_a_table_of_small_numbers",
        "by_a_count_of_few_letters",
        "by_an_odd_small_number",
    ],
)
def test_a_read_that_stays_in_its_table_is_not(image, name):
    """The scan may know better, so this aims at the read of `table` from each branch."""
    [function] = image.functions(name)
    program = program_of(image)
    own = range(function.address, function.address + function.size)
    instructions = [
        each.address for at, block in program.blocks.items() if at in own for each in block.instructions
    ]
    loads = tuple(at for at in instructions if "byte ptr" in image.instruction(at).text)
    edges = [edge for edge in program.branch_edges() if edge[0] in own]
    *_, table_read, transmit = loads
    expected = tuple(ExpectedLeak(table_read, (edge,), (transmit,)) for edge in edges)
    assert expected
    assert not proved(image, function, expected)
