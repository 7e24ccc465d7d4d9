"""Single paths end at states that agree on a slice. Following every path to its end must show no more."""

import random
import sys

import pytest

from specsym.binary.loading import load
from specsym.checker.pipeline import Pipeline, Request
from specsym.checker.screen.fixpoint import Fixpoint
from specsym.checker.screen.screening import Screening
from specsym.checker.screen.semantics import screen_stepper
from specsym.checker.screen.single_paths import SinglePaths
from specsym.machine.values import inputs
from specsym.machine.values.arithmetic import PointerValues
from specsym.model.arguments import Buffer, Scalar
from specsym.model.settings import Model, Variant
from tests.support import clang

PROGRAMS = 150
WINDOW = 40
REGISTERS = ("r12", "r13")
DATA = """
    .intel_syntax noprefix
    .bss
zero: .zero 8
    .size zero, 8
table: .zero 16
    .size table, 16
probe: .zero 0x4000
    .size probe, 0x4000
    .text
swap: xchg r12, r13
    ret
"""
# `rbx` points to a secret, `r15` is a public unknown, and the frame has four slots.
SOURCES = (
    "mov {a}, {number}",
    "movzx {a}, byte ptr [rbx]",
    "mov qword ptr [rsp + {slot}], {number}",
    "mov al, [rbx]; mov [rsp + {slot}], al",
    "mov {a}, r15",
)
CHANGES = (
    "mov {a}, {b}",
    "add {a}, {b}",
    "and {a}, {b}",
    "cmp {a}, {number}; cmovb {a}, {b}",
    "mov [rsp + {slot}], {a}",
    "mov [rsp + {slot}], {a}b",
    "mov {a}, [rsp + {slot}]",
    "and {a}, 24; mov [rsp + {a}], {b}",
    "and {a}, 24; mov al, [rbx]; mov [rsp + {a}], al; mov {b}, [rsp]",
    "and {a}, 24; mov {b}, [rsp + {a}]",
    "and {a}, 24; movzx {b}, byte ptr [table + {a}]",
    "mov [r15], {a}; mov {b}, [r15]",
    "mov eax, r15d; and eax, 8; mov [rsp + rax], rax; jz 3f; 3: mov [rsp], {a}; mov {b}, [rsp + rax]",
    "mov eax, r15d; and eax, 8; mov {b}, [rsp + rax]",
    "call swap",
    "lea rdi, [rsp + {slot}]; lea rsi, [rsp + {other}]; mov edx, 8; call memmove",
    "lea rdi, [rsp + {slot}]; mov rsi, {a}; mov edx, 2; call memset",
    "lea rdi, [rsp + {slot}]; mov rax, {a}; mov ecx, 2; rep stosb",
    "lea rdi, [rsp + {slot}]; lea rsi, [rsp + {other}]; mov ecx, 1; rep movsq",
    "xor eax, eax; 2: mov [rsp + rax], {a}b; inc eax; cmp eax, 2; jb 2b",
)
USES = (
    "test {a}, {b}; jz 1f; nop; 1:",
    "cmp qword ptr [rsp + {slot}], 0; jz 1f; nop; 1:",
    "movzx eax, {a}b; shl eax, 6; mov al, [probe + rax]",
)


def program(seed):
    """It is made of few kinds of statement, so that one often feeds another."""
    chance = random.Random(seed)
    changes = [CHANGES[seed % len(CHANGES)]] * 2 + chance.sample(CHANGES, 2) + [chance.choice(SOURCES)]

    def statement(among):
        a, b = chance.sample(REGISTERS, 2)
        slot, other = chance.sample((0, 8), 2)
        return chance.choice(among).format(a=a, b=b, slot=slot, other=other, number=chance.choice((0, 8, 16)))

    def on_a_wrong_path(among):
        return f"cmp qword ptr [zero], 0; je 9f; {statement(among)}; 9:"

    lines = [f".globl f{seed}; .type f{seed}, @function; f{seed}: sub rsp, 32; mov rbx, rdi; mov r15, rsi"]
    lines += [f"mov {each}, {chance.choice((0, 8))}" for each in REGISTERS]
    lines += [f"mov qword ptr [rsp + {slot}], 0" for slot in range(0, 32, 8)]
    lines += [on_a_wrong_path(SOURCES) for _ in range(3)]
    lines += [chance.choice((statement, statement, on_a_wrong_path))(changes) for _ in range(4)]
    return "\n".join([*lines, statement(USES), statement(USES), "add rsp, 32; ret\n"])


def build(folder, seeds):
    (folder / "paths.s").write_text(DATA + "".join(map(program, seeds)))
    clang("-c", folder / "paths.s", "-o", folder / "paths.o")
    return load([str(folder / "paths.o")])[0]


def compared(image, seed):
    """For each transient state that single paths settle: what they list, and what is there."""
    request = Request(
        function=image.functions(f"f{seed}")[0],
        arguments=(Buffer(1, secret=True), Scalar(secret=False)),
        model=Model(variants=(Variant.PHT,), window=WINDOW),
    )
    function, windows, results = Pipeline(image, request).function, [], []
    screening = Screening(function, suspects_reads=False)
    stepper = screen_stepper(function, screening, PointerValues)
    Fixpoint(stepper, 3, windows.append, sys.maxsize).run(
        function.entry.state(stepper.values, function.initial)
    )
    paths = SinglePaths(function, suspects_reads=False)

    def on_every_path(state):
        listed = paths.suspects(state, frozenset(), lists=True)
        screening.met.clear()
        successors = stepper.step(state)
        there = screening.met.copy().union(*map(on_every_path, successors))
        results.extend([] if listed is None else [(listed, there)])
        return there

    for window in reversed(windows):
        window.tested = inputs.EVERY
        on_every_path(window)
    return results


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    image = build(tmp_path_factory.mktemp("paths"), range(PROGRAMS))
    return {seed: compared(image, seed) for seed in range(PROGRAMS)}


def test_no_suspect_is_missed(results):
    assert [
        seed for seed, windows in results.items() if any(there - listed for listed, there in windows)
    ] == []


def test_windows_of_both_kinds_are_settled(results):
    settled = [(listed, there) for windows in results.values() for listed, there in windows]
    assert sum(not listed for listed, _ in settled) > PROGRAMS
    assert sum(bool(there) and listed == there for listed, there in settled) > PROGRAMS


PAST_THE_BUFFER = """
    .globl f; .type f, @function
f:  mov al, [rdi]; cmp qword ptr [zero], 0; je 9f
    {store}
    movzx eax, byte ptr [rdi + 9]; shl eax, 6; mov al, [probe + rax]
9:  ret
"""


def past_the_buffer(folder, store):
    (folder / "f.s").write_text(DATA + PAST_THE_BUFFER.format(store=store))
    clang("-c", folder / "f.s", "-o", folder / "f.o")
    [image] = load([str(folder / "f.o")])
    arguments = (Buffer(1, secret=True), Scalar(secret=False))
    return Pipeline(image, Request(function=image.functions("f")[0], arguments=arguments))


@pytest.mark.parametrize(
    ("store", "is_suspect"),
    [
        ("mov qword ptr [rdi + 8], 0", False),
        ("mov byte ptr [rdi + 8], 0", True),
        ("test esi, esi; jz 1f; mov qword ptr [rdi + 8], 0; 1:", True),
        ("and esi, 8; mov qword ptr [rdi + rsi], 0", True),
        ("mov al, [rdi]; mov [rdi + 9], al", True),
    ],
)
def test_a_read_past_a_buffer_gives_what_the_same_path_surely_stored_there(tmp_path, store, is_suspect):
    assert past_the_buffer(tmp_path, store).screen() == is_suspect


def test_a_cell_past_a_buffer_that_a_join_may_have_left_is_not_trusted(tmp_path):
    function, windows = past_the_buffer(tmp_path, "nop").function, []
    stepper = screen_stepper(function, Screening(function, suspects_reads=False))
    start = function.entry.state(stepper.values, function.initial)
    Fixpoint(stepper, 3, windows.append, sys.maxsize).run(start)
    [window] = windows
    window.memory.write_fixed(stepper.values, function.entry.buffers[0].start + 8, 8, 0)
    assert SinglePaths(function, suspects_reads=False).suspects(window, frozenset(), lists=True)
