"""Hand-written functions may share their code, and have no unwind information to tell them apart."""

from specsym.binary.cfg import lost_coverage
from specsym.harden.rewrite.files import write_output
from specsym.harden.rewrite.masks import MaskPlan
from specsym.harden.rewrite.rewriter import fence_edges
from tests.harden.building import gcc, recovered, symbols

SOURCE = """
    .globl first, second
    .type first, @function; .type second, @function
first:
    mov $1, %eax
    jmp 1f
second:
    mov $2, %eax
    cmp $16, %rdi
    jae 2f
1:  add (%rsi), %eax
    add 4(%rsi), %eax
    add 8(%rsi), %eax
2:  add $1000, %eax
    ret
    .section .note.GNU-stack, "", @progbits
"""


def test_no_code_is_lost_if_only_one_of_them_is_copied(tmp_path):
    (tmp_path / "tails.s").write_text(SOURCE)
    path = gcc(tmp_path / "libtails.so", "-shared", tmp_path / "tails.s")
    before = recovered(path)
    second = symbols(path, before)["second"]
    edges = frozenset(edge for edge in before.branch_edges() if second <= edge[0] < second + 16)
    write_output(tmp_path / "masked.so", fence_edges(path, before, (), MaskPlan(edges)).content, path)
    after = recovered(tmp_path / "masked.so")
    assert after.functions.keys() > before.functions.keys()  # The shared tail now stands apart.
    assert not lost_coverage(before, after)
