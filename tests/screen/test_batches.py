"""The windows of one loop, cleared together because each alone is taken to cost too much."""

import pytest

import specsym
from specsym.checker.pipeline import Pipeline
from specsym.model.limits import Limits

# A round takes 7 instructions if it skips the nop. After the last real one, at index 3, a window of 32
# makes four whole rounds and reaches the transmit of a fifth, at index 8.
WALK = """
    .intel_syntax noprefix
    .globl walk
walk:
    xor ecx, ecx
1:  movzx eax, byte ptr [table + rcx]
    mov al, [probe + rax * 8]
    test edx, edx
    jz 2f
    nop
2:  inc ecx
    cmp ecx, 4
    jb 1b
    ret
    .bss
table: .zero 64
    .size table, {size}
probe: .zero 2048
    .size probe, 2048
"""


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    monkeypatch.setitem(Limits.__init__.__kwdefaults__, "exact_pass_windows", 0)
    monkeypatch.setitem(Limits.__init__.__kwdefaults__, "single_path_windows", 0)

    def check(size):
        (tmp_path / "walk.s").write_text(WALK.format(size=size))
        return specsym.check(tmp_path / "walk.s", "walk", window=32).functions[0].verdict

    return check


def test_the_last_overrun_is_not_cleared(verdict):
    assert verdict(8) == "leak"


@pytest.mark.parametrize(("effort", "solved"), [(Limits().joint_pass_windows, False), (0, True)])
def test_a_joint_pass_spares_the_solver(verdict, monkeypatch, effort, solved):
    calls, solve = [], Pipeline.solve
    monkeypatch.setitem(Limits.__init__.__kwdefaults__, "joint_pass_windows", effort)
    monkeypatch.setattr(Pipeline, "solve", lambda check: calls.append(solve(check)))
    assert (verdict(9), bool(calls)) == ("secure", solved)
