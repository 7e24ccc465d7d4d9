"""Cuts ARM and Thumb code into instructions, and says what each does to control flow.

As in the program's own pointers, the address of a Thumb instruction has its lowest bit set.
"""

import re
from functools import cache
from typing import Any, NamedTuple

from specsym.arch.arm.flags import ALWAYS, CONDITIONS
from specsym.arch.ir import Flow

LONGEST_UNIT = 32
GUARD_SIZE = 2
"""In ARM code, a conditional call, return or indirect jump is two instructions of this size: a branch
around it, and itself."""

_FLOWS = {
    **dict.fromkeys(("b", "bx", "tbb", "tbh"), Flow.JUMP),
    **dict.fromkeys(("cbz", "cbnz", *(f"b{name}" for name in CONDITIONS)), Flow.BRANCH),
    **dict.fromkeys(("bl", "blx"), Flow.CALL),
    **dict.fromkeys(("udf", "trap", "bkpt", "hlt"), Flow.TRAP),
    **dict.fromkeys(("svc", "eret", "smc", "hvc"), Flow.SYSTEM_CALL),
    **dict.fromkeys(("ssbb", "pssbb"), Flow.STORE_BARRIER),
    "sb": Flow.BARRIER,
}
_RETURN = re.compile(r"bx lr|mov pc, lr|(pop |ldm\w* (sp|fp|r11)!?, )\{.*pc\}|ldr pc, \[sp\], #\w+")
_WRITES_PC = re.compile(r"(?!cmp|cmn|tst|teq|st)\w+ pc,.*|ldm.*pc\}")
_TIMED = re.compile(r"mul|ml[as]|mu[as]d|maal|div|sqrt")
_COMPARISONS = ("cmp", "cmn", "tst", "teq", "msr", "vmrs")
_MOVES_STACK = re.compile(r"(v?pop|v?push) .*|(add|sub|mov)w? sp,.*|.*sp!.*|.*\[sp(\],.*|.*\]!)")
_LEAVES_KERNEL = re.compile(r"(subs|movs) pc,.*|ldm.*\^|bkpt #0xab")
"""Or calls a debugger for a service, and goes on."""
_UNKNOWN_TO_CAPSTONE = {
    bytes.fromhex(encoding): mnemonic
    for mnemonic, encodings in {
        "sb": "70f07ff5 bff3708f",
        "ssbb": "40f07ff5 bff3408f",
        "pssbb": "44f07ff5 bff3448f",
        "csdb": "14f020e3 aff31480",
    }.items()
    for encoding in encodings.split()
}


class Part(NamedTuple):
    """One machine instruction, read as if it had no condition."""

    address: int
    code: bytes
    mnemonic: str
    operands: str
    flow: Flow
    target: int | None
    condition: int = ALWAYS


class Unit(NamedTuple):
    """What counts as one instruction.

    A whole IT block does, since its parts mean nothing without it. So does a run of conditional ARM
    instructions, in which each must see the results of those before it, and not a choice of two values.
    """

    size: int
    text: str
    parts: tuple[Part, ...]
    skip: tuple[int, int] | None = None
    """(condition, target): it ends by branching around a conditional transfer, which is the next unit."""
    in_it_block: bool = False


@cache
def _disassemblers(thumb: bool) -> list[Any]:
    import capstone  # Slow to import.

    if not thumb:
        return [capstone.Cs(capstone.CS_ARCH_ARM, mode) for mode in (capstone.CS_MODE_V8, 0)]
    modes = (capstone.CS_MODE_V8 | capstone.CS_MODE_MCLASS, capstone.CS_MODE_V8, 0)
    return [capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | mode) for mode in modes]


def _disassembled(code: bytes, address: int) -> list[tuple[str, str]]:
    """Nothing, unless all of it is valid."""
    if code in _UNKNOWN_TO_CAPSTONE:
        return [(_UNKNOWN_TO_CAPSTONE[code], "")]
    for disassembler in _disassemblers(bool(address & 1)):
        found = list(disassembler.disasm_lite(code, address & ~1))
        if sum(size for _, size, _, _ in found) == len(code):
            return [(mnemonic, operands) for _, _, mnemonic, operands in found]
    return []


def _text(code: bytes, address: int) -> str:
    return "; ".join(" ".join(each).strip() for each in _disassembled(code, address))


def _part(code: bytes, address: int, condition: int = ALWAYS) -> Part | None:
    size = 2 if address & 1 and code[1:2] < b"\xe8" else 4
    if len(code) < size or not (found := _disassembled(code[:size], address)):
        return None
    mnemonic, operands = found[0][0].removesuffix(".w"), found[0][1]
    text, flow, target = f"{mnemonic} {operands}", _FLOWS.get(mnemonic, Flow.NEXT), None
    if flow in (Flow.JUMP, Flow.BRANCH, Flow.CALL) and "#" in operands and "[" not in operands:
        target = int(operands.rpartition("#")[2], 0) % (1 << 32) | address & 1 ^ (mnemonic == "blx")
    elif text == "bx pc":
        target = (address & ~3) + (4 if address & 1 else 8)
    elif _LEAVES_KERNEL.fullmatch(text):
        flow = Flow.SYSTEM_CALL
    elif _RETURN.fullmatch(text):
        flow = Flow.RETURN
    elif "pc" in operands and _WRITES_PC.fullmatch(text):
        flow = Flow.JUMP
    return Part(address, code[:size], mnemonic, operands, flow, target, condition)


def _moves_stack(part: Part) -> bool:
    """Under a condition, that counts as a branch: the analysis needs the stack pointer to be a constant."""
    return bool(_MOVES_STACK.fullmatch(f"{part.mnemonic} {part.operands}"))


def _is_data_flow_or_branch(part: Part) -> bool:
    return part.flow is Flow.NEXT or (part.flow is Flow.JUMP and part.target is not None)


def _plain(part: Part, following: bytes) -> Unit:
    if part.mnemonic in ("dsb", "isb"):
        other = _part(following, part.address + 4)
        if other and {part.mnemonic, other.mnemonic} == {"dsb", "isb"}:
            part = part._replace(flow=Flow.BARRIER)
    return Unit(len(part.code), f"{part.mnemonic} {part.operands}".strip(), (part,))


def _conditional(code: bytes, address: int) -> Part | None:
    """None also for an ARM instruction that has no condition."""
    if len(code) < 4 or code[3] >> 4 >= ALWAYS:
        return None
    return _part(code[:3] + bytes((code[3] & 15 | ALWAYS << 4,)), address, code[3] >> 4)


def _joins(part: Part | None) -> bool:
    """An instruction has operands of one variable-time kind at most, so these stand alone."""
    return (
        part is not None
        and part.flow is Flow.NEXT
        and not (_moves_stack(part) or _TIMED.search(part.mnemonic))
    )


def _arm(code: bytes, address: int) -> Unit | None:
    start = address & ~3
    if len(code) < 4 or code[3] >> 4 >= ALWAYS:
        part = _part(code, start) if address == start else None
        return part and _plain(part, code[4:])
    if (part := _conditional(code, start)) is None:
        return None
    if not _is_data_flow_or_branch(part) or _moves_stack(part):
        guarded = _arm_epilogue(code, part) or [part]
        text = _texts(code, start, len(guarded))
        if address == start:
            return Unit(GUARD_SIZE, text, (), (part.condition ^ 1, start + 4 * len(guarded)))
        always = tuple(each._replace(condition=ALWAYS) for each in guarded)
        return Unit(4 * len(guarded) - GUARD_SIZE, text, always)
    parts, size = [part], 4
    while _joins(part) and size < LONGEST_UNIT:
        following = _conditional(code[size:], start + size)
        if following is None or not _joins(following):
            break
        parts.append(following)
        size += 4
    return Unit(size, _texts(code, start, len(parts)), tuple(parts)) if address == start else None


def _texts(code: bytes, start: int, count: int) -> str:
    return "; ".join(_text(code[at : at + 4], start + at) for at in range(0, 4 * count, 4))


def _arm_epilogue(code: bytes, first: Part) -> list[Part] | None:
    """Like `addhs sp, #8; pophs {pc}`. It has one guard, since no processor runs only half of it."""
    parts = [first]
    while parts[-1].flow is Flow.NEXT and (size := 4 * len(parts)) < LONGEST_UNIT:
        is_conditional = len(code) >= size + 4 and code[size + 3] >> 4 == first.condition
        if not is_conditional or (part := _conditional(code[size:], first.address + size)) is None:
            return None
        parts.append(part)
    is_whole = parts[-1].flow in (Flow.RETURN, Flow.JUMP) and _is_epilogue(parts)
    return parts if is_whole and not any(_TIMED.search(part.mnemonic) for part in parts) else None


def guards_half_an_epilogue(code: bytes, address: int) -> bool:
    """Whether the unit there is a branch around a move of the stack pointer, and around nothing else."""
    guarded = _arm(code, address + GUARD_SIZE) if not address & 3 else None
    return bool(guarded and len(guarded.parts) == 1 and guarded.parts[0].flow is Flow.NEXT)


def _is_epilogue(parts: list[Part]) -> bool:
    """Whether all of it runs or none, and means the same without its `it`, but for dead flags."""
    last, tests = parts[-1], {part.condition for part in parts}
    # After a jump within the function, the flags may still be needed.
    is_harmless = last.flow is Flow.RETURN or not any(
        len(part.code) == 2 and part.mnemonic[-1] == "s" for part in parts
    )
    sets_flags = any(
        part.mnemonic in _COMPARISONS or (len(part.code) == 4 and part.mnemonic[-1] == "s") for part in parts
    )
    may_read_flags = any(part.mnemonic.startswith(("adc", "sbc", "rrx")) for part in parts)
    return is_harmless and len(tests) == 1 and tests != {ALWAYS} and not (sets_flags or may_read_flags)


def _it_block(code: bytes, address: int) -> Unit | None:
    state, size, parts = code[0], 2, list[Part]()
    while state & 15:
        part = _part(code[size:], address + size, state >> 4)
        if part is None or part.mnemonic.startswith("it") or part.flow is Flow.BRANCH or state >> 4 > ALWAYS:
            return None
        parts.append(part)
        size, state = size + len(part.code), state & 0xE0 | state << 1 & 0x1F
    text, last = _text(code[:size], address), parts[-1]
    if any(part.flow is not Flow.NEXT for part in parts[:-1]):
        return None
    if any(map(_moves_stack, parts[:-1])) and _is_epilogue(parts):
        return Unit(2, text, (), (last.condition ^ 1, address + size), in_it_block=True)
    if _is_data_flow_or_branch(last):
        return Unit(size, text, tuple(parts), in_it_block=True)
    skip = None if last.condition == ALWAYS else (last.condition ^ 1, address + size)
    return Unit(size - len(last.code), text, tuple(parts[:-1]), skip, in_it_block=True)


def unit_at(code: bytes, address: int) -> Unit | None:
    """`code` starts at `first_byte(address)`. None if it is invalid or cut short."""
    if not address & 1:
        return _arm(code, address)
    if code[1:2] == b"\xbf" and code[0] & 15:
        return _it_block(code, address)
    part = _part(code, address)
    return part and _plain(part, code[4:])


def first_byte(address: int) -> int:
    return address & ~1 if address & 1 else address & ~3
