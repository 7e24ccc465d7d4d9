"""What caused a finding, and what to do about it."""

import re
from typing import NamedTuple

from specsym.arch import MACHINES
from specsym.model.findings import Channel, Finding, Pattern, Place, Role
from specsym.model.settings import Variant
from specsym.report.places import in_system_header, own_line_in, symbolic, where
from specsym.report.statements import has_no_branch, has_short_circuit, is_loop_header


class Advice(NamedTuple):
    cause: str
    fix: str
    in_c: str


_OTHER_VARIANTS = {
    Variant.STL: Advice(
        "speculation (Spectre v4): a load bypasses an older store",
        "put a barrier between the store and the load at {branch}, or disable store bypass (SSBD)",
        "{barrier} after the store",
    ),
    Variant.RSB: Advice(
        "speculation (Spectre-RSB): a return goes to the wrong call",
        "put a barrier after the call that precedes {read}, or build with return thunks",
        "{barrier} after the call, or on x86 -mfunction-return=thunk",
    ),
    Variant.BTB: Advice(
        "speculation (Spectre v2): an indirect branch goes to the wrong target",
        "build with retpolines, or put a barrier before {read}",
        "{barrier} at the target, or on x86 -mindirect-branch=thunk (gcc) or -mretpoline (clang)",
    ),
    Variant.SLS: Advice(
        "straight-line speculation: execution runs on past a return or a jump",
        "put a trap or a barrier after {branch}",
        "compile with -mharden-sls=all",
    ),
}

_MISPREDICTED = {
    Pattern.BOUNDS_CHECK: Advice(
        "a bounds check is bypassed, so the value that it should reject goes into an address",
        "clamp the index, or put a barrier {before_use}",
        "{barrier} first on the side that passes the check, or a mask like Linux's array_index_nospec",
    ),
    Pattern.TYPE_TEST: Advice(
        "a test of a type or state is bypassed, so a member that holds something else goes into an address",
        "put a barrier {before_use}, where the member is used",
        "{barrier} first in each case that uses the member",
    ),
    Pattern.LOOP_RUNS_ON: Advice(
        "a loop's exit is missed, and the extra rounds leak",
        "put a barrier inside the loop, {before_use}; one after the loop comes too late",
        "{barrier} first in the loop's body, or after the test that breaks out of it",
    ),
    Pattern.AFTER_EXTRA_ROUNDS: Advice(
        "a loop's exit is missed, and code after the loop uses what the extra rounds left",
        "put a barrier right after the loop whose test is at {branch}; "
        "one inside it works too, but runs in every round",
        "{barrier} as the first statement after the loop",
    ),
    Pattern.LOOP_ENDS_EARLY: Advice(
        "a loop ends too early, and the code after it counts on its having finished",
        "put a barrier right after the loop whose test is at {branch}",
        "{barrier} as the first statement after the loop, or before the return that leaves it",
    ),
    Pattern.OTHER: Advice(
        "a branch goes the wrong way, into code that is not meant to run in this state",
        "put a barrier after the branch at {branch}, on the side that leads to the transmit, {before_use}",
        "{barrier} first on that side, or on both",
    ),
}
_LOOP_TEST = Advice(
    "a loop's test goes the wrong way, so it runs the wrong number of rounds",
    "put a barrier inside the loop whose test is at {branch}, and one after its last line",
    "{barrier} first in the loop's body, and again after the loop",
)
_ADDED_BRANCH = Advice(
    "a branch that the compiler made goes the wrong way: the line has none",
    "put a barrier after the statement at {branch}, or fence the binary with specsym harden",
    "{barrier} after the statement",
)
_WITHIN_CONDITION = (
    "{barrier} between that test and the access; if one condition holds both, split it at its && or ||"
)

_SELECT = "compute both sides and select with a mask: (a & mask) | (b & ~mask)"
_HIDE_MASK = '__asm__("" : "+r"(mask))'
_INDEPENDENT = "make the branch at {transmit} independent of the secret"
_SECRET_BRANCHES = {
    Pattern.SECRET_LOOP_EXIT: Advice(
        "a secret decides when a loop ends",
        _INDEPENDENT + ": run a fixed number of rounds",
        "go through every element, and gather the result without a test: difference |= a[i] ^ b[i]",
    ),
    Pattern.SECRET_TARGET: Advice(
        "a secret chooses where a jump or call goes, as in a switch or a table of functions",
        _INDEPENDENT,
        "compute every case and select with a mask: (a & mask) | (b & ~mask)",
    ),
    Pattern.OTHER: Advice(
        "a secret decides a branch",
        _INDEPENDENT,
        f"{_SELECT}; {_HIDE_MASK} keeps the compiler from branching",
    ),
}
_ADDED_SECRET_BRANCH = Advice(
    "the compiler made a branch on a secret: the line has none",
    "hide from the compiler that the mask at {transmit} is zero or all ones, and compare by arithmetic",
    f"{_HIDE_MASK} between making a mask and using it; for a comparison, take the top bit of a difference",
)
_TABLE = Advice(
    "a secret goes into an address, as the index of a table does",
    "make the address at {transmit} independent of the secret",
    "touch every entry and select with a mask, or compute the value without a table",
)


class TimedOperation(NamedTuple):
    """Arithmetic whose duration may depend on its operands."""

    name: str
    signs: str
    """A pattern for how its mnemonics and the words of a witness spell it."""
    in_c: str


_DIVISION = TimedOperation(
    "division",
    "div|rem|mod",
    "for a public divisor, multiply by its reciprocal and shift (Barrett reduction), as compilers do not "
    "always; for a secret one, subtract and select with a mask, in a fixed number of steps",
)
_OPERATIONS = (
    TimedOperation("square root", "sqrt|square root", "take a fixed number of steps that select with a mask"),
    _DIVISION,
    TimedOperation(
        "multiplication",
        "mul|madd|msub|mneg",
        "add shifted copies under a mask, or run where multiplication takes constant time (DIT, DOITM)",
    ),
    TimedOperation(
        "shift",
        r"shift|rotat|^(sh[lr]|sa[lr]|r[oc][lr]|ls[lr]|asr)",
        "shift by each constant power of two, and select with a mask from the count's bits",
    ),
)


def operation_of(finding: Finding) -> TimedOperation:
    """Of a finding whose channel is an operand."""
    observed = finding.witness.runs[0].observed if finding.witness else ""
    for text in (observed, finding.transmit.instruction.partition(" ")[0]):
        for operation in _OPERATIONS:
            if re.search(operation.signs, text):
                return operation
    return _DIVISION


def advice_for(finding: Finding, machine: str) -> Advice:
    branch, read, transmit = (
        own_line_in(finding, p) for p in (finding.branch, finding.read, finding.transmit)
    )
    if finding.variant is Variant.SEQ:
        advice = _for_sequential(finding, transmit)
    elif finding.variant is Variant.PHT:
        advice = _for_branch(finding)
        advice = advice._replace(cause=f"speculation (Spectre v1): {advice.cause}")
    else:
        advice = _OTHER_VARIANTS[finding.variant]
    words = {
        "branch": _site(branch),
        "read": _site(read),
        "transmit": where(transmit),
        "before_use": _before(_first_use(finding, branch) or transmit, branch),
    }
    advice = _on_machine(advice, machine)
    return advice._replace(fix=advice.fix.format(**words, callee=_callee(transmit)))


def fix_in_c(variant: Variant, channel: Channel, machine: str) -> str:
    """For the commonest cause of such a leak."""
    if variant is not Variant.SEQ:
        advice = _OTHER_VARIANTS.get(variant, _MISPREDICTED[Pattern.BOUNDS_CHECK])
        return _on_machine(advice, machine).in_c
    return {Channel.OPERAND: _DIVISION.in_c, Channel.BRANCH: _SELECT}.get(channel, _TABLE.in_c)


def _for_branch(finding: Finding) -> Advice:
    # A scan's gadget is by definition an access that input steers.
    usual = Pattern.BOUNDS_CHECK if finding.gadget else Pattern.OTHER
    pattern = finding.story.pattern if finding.story else usual
    if pattern in (Pattern.BOUNDS_CHECK, Pattern.OTHER):
        # The compiler's test before a loop, and those of an unrolled one, are in no loop of the machine code.
        if is_loop_header(finding.branch):
            return _LOOP_TEST
        if has_no_branch(finding.branch):
            return _ADDED_BRANCH
        if has_short_circuit(finding.branch):
            return _MISPREDICTED[pattern]._replace(in_c=_WITHIN_CONDITION)
    return _MISPREDICTED.get(pattern, _MISPREDICTED[Pattern.OTHER])


def _first_use(finding: Finding, branch: Place) -> Place | None:
    """The read or stray store with which the mispredicted path starts to leak.

    A compiler may move a read below the branch. A barrier before the line of that read would come too early.
    """
    steps = finding.story.steps if finding.story else ()
    needed = [step.place for step in steps if step.role in (Role.READS, Role.OVERWRITES)] or [finding.read]
    path = finding.path or ((finding.read,) if finding.gadget else ())
    uses = (own_line_in(finding, place) for place in path if place in needed)
    return next(
        (use for use in uses if use.file != branch.file or (use.line or 0) >= (branch.line or 0)), None
    )


def _before(use: Place, branch: Place) -> str:
    if use.line_key == branch.line_key:
        return f"between the test and the access at {_site(use)}"
    return f"before {_site(use)}"


def _for_sequential(finding: Finding, transmit: Place) -> Advice:
    pattern = finding.story.pattern if finding.story else Pattern.OTHER
    if finding.channel is Channel.OPERAND:
        operation = operation_of(finding)
        cause = f"the time of a {operation.name} can depend on its operands"
        advice = Advice(cause, f"keep the secret out of the {operation.name} at {{transmit}}", operation.in_c)
    elif finding.channel is not Channel.BRANCH:
        advice = _TABLE
    elif pattern is Pattern.OTHER and finding.story and has_no_branch(finding.transmit):
        advice = _ADDED_SECRET_BRANCH
    else:
        advice = _SECRET_BRANCHES.get(pattern, _SECRET_BRANCHES[Pattern.OTHER])
    if in_system_header(transmit.file):
        return advice._replace(fix="pass no secret to {callee}; use constant-time code of your own")
    return advice


def _on_machine(advice: Advice, machine: str) -> Advice:
    barrier = MACHINES[machine].barrier if machine in MACHINES else "lfence"
    if barrier is None and "{barrier}" in advice.in_c:
        fix = "this instruction set defines no barrier: mask the index or pointer that is used at {read}"
        return advice._replace(fix=fix, in_c="a mask like Linux's array_index_nospec")
    return advice._replace(in_c=advice.in_c.format(barrier=f'__asm__ volatile("{barrier}" ::: "memory")'))


def _site(place: Place) -> str:
    """Nobody mends a system header."""
    return f"the call of {_callee(place)}" if in_system_header(place.file) else where(place)


def _callee(place: Place) -> str:
    return symbolic(place).rpartition("+")[0] or symbolic(place)
