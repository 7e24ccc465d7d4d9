"""The exploration technique, in an angr script."""

import subprocess

import angr
import pytest
from angr import claripy

from specsym import SpecsymError
from specsym.technique import Speculation
from tests.support import require_program

SOURCE = """
unsigned long count = 16;
unsigned char table[16], lines[256 * 64];
int lookup(unsigned long index) { if (index < count) return lines[table[index] * 64]; return 0; }
int substitute(const unsigned char *block, int at) { return lines[block[at] * 64]; }
int compare(const void *a, const void *b, unsigned long n) { return __builtin_memcmp(a, b, n) + 1; }
int rounded(double x) { return lines[((long)x & 255) * 64]; }
unsigned char *chosen = table;
int first(void) { return lines[*chosen * 64]; }
__asm__(".globl by_rbx; .type by_rbx, @function; by_rbx: mov (%rbx), %al; ret; .size by_rbx, . - by_rbx");
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("technique")
    (folder / "demo.c").write_text(SOURCE)
    compiler = require_program("gcc", "gcc")
    subprocess.run(
        [compiler, "-O2", "-g", "-shared", "-fPIC", "demo.c", "-o", "demo.so"], cwd=folder, check=True
    )
    return folder / "demo.so"


@pytest.fixture
def project(library):
    return angr.Project(library, auto_load_libs=False)


def address_of(project, name):
    return project.loader.find_symbol(name).rebased_addr


def calling(project, name, *arguments):
    return project.factory.call_state(address_of(project, name), *arguments)


def explored(project, state, **options):
    manager = project.factory.simgr(state)
    technique = manager.use_technique(Speculation(**options))
    manager.run()
    return technique.report


def test_finds_the_bounds_check_bypass(project):
    report = explored(project, calling(project, "lookup", claripy.BVS("index", 64, explicit_name=True)))
    [finding] = report.findings
    assert (report.verdict, finding.variant, finding.transmit.line) == ("leak", "pht", 4)
    assert finding.witness.inputs == ("index = 0x10",)


@pytest.mark.parametrize(("bound", "verdict"), [(16, "secure"), (17, "leak"), (0, "unknown")])
def test_keeps_the_scripts_constraints(project, bound, verdict):
    index = claripy.BVS("index", 64)
    state = calling(project, "lookup", index)
    state.add_constraints(claripy.ULT(index, bound))
    assert explored(project, state).verdict == verdict


def test_keeps_what_the_script_stored_in_a_global(project):
    """With a bound of 64 the read of `table[20]` is architectural, so nothing is secret."""
    state = calling(project, "lookup", 20)
    assert explored(project, state.copy()).verdict == "leak"
    state.mem[project.loader.find_symbol("count").rebased_addr].uint64_t = 64
    assert explored(project, state).verdict == "secure"


@pytest.mark.parametrize(("at", "verdict"), [(3, "leak"), (20, "secure")])
def test_a_secret_in_memory_is_tracked_by_the_byte(project, at, verdict):
    key = claripy.BVS("key", 128)
    state = calling(project, "substitute", 0x7000_0000, at)
    state.memory.store(0x7000_0000, key.concat(claripy.BVS("nonce", 128)))
    assert explored(project, state, secrets=[key]).verdict == verdict


def test_mispredicted_states_can_be_watched(project):
    manager = project.factory.simgr(calling(project, "lookup", claripy.BVS("index", 64)))
    manager.use_technique(Speculation(screen=False))
    manager.step()
    start = project.loader.find_symbol("lookup")
    assert [state.speculation.depth for state in manager.transient] == [0, 0]
    assert all(0 < state.addr - start.rebased_addr < start.size for state in manager.transient)


def test_dropped_states_are_never_secure(project):
    manager = project.factory.simgr(calling(project, "lookup", claripy.BVS("index", 64)))
    technique = manager.use_technique(Speculation(screen=False))
    manager.step()
    manager.drop(stash="transient")
    manager.run()
    assert technique.report.verdict == "unknown"


def test_what_cannot_be_honoured_is_an_error(project):
    with pytest.raises(SpecsymError, match="no option 'args'"):
        Speculation(args="secret")
    with pytest.raises(SpecsymError, match="in no register or memory"):
        explored(project, calling(project, "lookup", 1), secrets=[claripy.BVS("elsewhere", 8)])


def test_a_variable_may_have_any_name(project):
    key, other = claripy.BVS("mem_key", 8), claripy.BVS("other", 8)
    state = calling(project, "substitute", 0x7000_0000, 0)
    state.memory.store(0x7000_0000, key.concat(other))
    assert explored(project, state, secrets=[key, other]).verdict == "leak"


def test_a_secret_that_angr_made_up_is_kept(project):
    state = calling(project, "substitute", 0x7000_0000, 0)
    assert explored(project, state, secrets=[state.memory.load(0x7000_0000, 4)]).verdict == "leak"


def test_a_buffer_that_angr_puts_on_the_stack(project):
    key = claripy.BVS("key", 32)
    state = project.factory.call_state(
        address_of(project, "substitute"),
        angr.PointerWrapper(key, buffer=True),
        1,
        prototype="int f(char *, int)",
    )
    assert explored(project, state, secrets=[key]).verdict == "leak"


@pytest.mark.parametrize(("function", "register"), [("by_rbx", "rbx"), ("rounded", "xmm0lq")])
def test_every_register_is_taken_over(project, function, register):
    key = claripy.BVS("key", 64)
    state = calling(project, function, key)
    assert explored(project, state.copy(), secrets=[key], variant="seq").verdict != "leak"
    state.registers.store(register, key)
    assert explored(project, state, secrets=[key], variant="seq").verdict == "leak"


def test_data_that_is_patched_in_the_loader_is_kept(project):
    key = claripy.BVS("key", 8)

    def verdict():
        state = calling(project, "first")
        state.memory.store(0x7000_0000, key)
        return explored(project, state, secrets=[key], globals="initial").verdict

    assert verdict() == "secure"
    project.loader.memory.pack_word(address_of(project, "chosen"), 0x7000_0000)
    assert verdict() == "leak"


NOTHING = angr.SIM_PROCEDURES["stubs"]["Nop"]
CHANGES = {
    "hook at lookup": lambda project, state: project.hook(state.addr + 7, NOTHING()),
    "hook at memcmp": lambda project, state: project.hook_symbol("memcmp", NOTHING(), replace=True),
    "patch at lookup": lambda project, state: project.loader.memory.store(state.addr, b"\x90"),
    r"patch at lookup\+0x": lambda project, state: state.memory.store(state.addr + 8, b"\xcc"),
    "where a function": lambda project, state: setattr(state, "ip", state.addr + 2),
    "breakpoints": lambda project, state: state.inspect.b("mem_read", action=print),
    "option CALLLESS": lambda project, state: state.options.add(angr.options.CALLLESS),
    "register fs": lambda project, state: state.registers.store("fs", 0x7000_0000),
    "files": lambda project, state: state.fs.insert("key", angr.SimFile("key", content=b"1")),
    "another address": lambda project, state: state.memory.store(0x7F00_0000_1000, b"1"),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_change_that_would_be_ignored_is_an_error(project, message):
    state = calling(project, "lookup", 1)
    CHANGES[message](project, state)
    with pytest.raises(SpecsymError, match=message):
        explored(project, state)


LATE_CHANGES = {
    "hook": CHANGES["hook at lookup"],
    "patch": CHANGES["patch at lookup"],
    "breakpoint": CHANGES["breakpoints"],
    "register": lambda project, state: state.registers.store("rdi", 1),
    "memory": lambda project, state: state.memory.store(0x7000_0000, b"1"),
    "constraint": lambda project, state: state.add_constraints(claripy.BVS("other", 8) == 1),
}


@pytest.mark.parametrize("name", LATE_CHANGES)
def test_a_change_after_the_start_is_an_error(project, name):
    manager = project.factory.simgr(calling(project, "lookup", claripy.BVS("index", 64)))
    manager.use_technique(Speculation())
    with pytest.raises(SpecsymError, match=r"Speculation (has taken|cannot run)"):
        LATE_CHANGES[name](project, manager.one_active)
        manager.run()


@pytest.mark.parametrize(
    ("loading", "message"),
    [({"auto_load_libs": True}, "libc"), ({"main_opts": {"base_addr": 0}}, "base_addr")],
)
def test_a_project_that_is_loaded_otherwise_is_an_error(library, loading, message):
    project = angr.Project(library, **loading)
    with pytest.raises(SpecsymError, match=message):
        explored(project, calling(project, "lookup", 1))
