"""Splits an x86-64 instruction with a memory operand in two, so that a mask fits between the halves."""

_REX, _WIDE, _REX_REGISTER, _REX_INDEX, _REX_BASE = 0x40, 8, 4, 2, 1
# add, or, and, sub, xor and cmp into a register; cmp and test of memory. An even opcode works on bytes.
_WITH_REGISTER = {0x02, 0x0A, 0x22, 0x2A, 0x32, 0x3A, 0x38, 0x84}
# cmp and test of memory: (opcode, the extension in the register field).
_WITH_IMMEDIATE = {(0x80, 7), (0x81, 7), (0x83, 7), (0xF6, 0), (0xF7, 0)}
_LOADS = {1: b"\x0f\xb6", 2: b"\x0f\xb7", 4: b"\x8b", 8: b"\x8b"}
# The sums and comparisons either way round, test, mov, the shifts, the unary group, and movsxd.
_ONE_BYTE = {
    *(row + form for row in range(0, 0x40, 8) for form in range(4)),
    *bytes.fromhex("80 81 83 84 85 88 89 8a 8b c6 c7 c0 c1 d0 d1 f6 f7 fe ff 63"),
}
# After 0x0f: movzx, movsx and the moves of SSE.
_TWO_BYTES = set(bytes.fromhex("b6 b7 be bf 10 11 12 13 16 17 28 29 6e 6f 7e 7f d6"))
_WITH_BYTE_REGISTER = {opcode for opcode in _ONE_BYTE if opcode % 2 == 0 and opcode < 0x8C} - {0x80}
_LEA = 0x8D


def unfolded(code: bytes, scratch: int) -> tuple[bytes, bytes] | None:
    """A comparison or sum with memory as two instructions: a load into `scratch`, and the same with that."""
    narrow = code[:1] if code[0] == 0x66 else b""
    code = code[len(narrow) :]
    rex = code[0] if code[0] >> 4 == 4 else 0
    code = code[bool(rex) :]
    if len(code) < 2:
        return None
    opcode, mode, field, base = code[0], code[1] >> 6, code[1] >> 3 & 7, code[1] & 7
    has_register = opcode & ~1 in _WITH_REGISTER
    if not (has_register or (opcode, field) in _WITH_IMMEDIATE) or mode == 3 or (mode, base) == (0, 5):
        return None
    size = 1 if not opcode & 1 else 8 if rex & _WIDE else 2 if narrow else 4
    if size == 1 and has_register and not rex and field >= 4:  # No prefix may stand beside ah to bh.
        return None
    immediate = 0 if has_register else 1 if opcode == 0x83 else min(size, 4)
    end, high, low = len(code) - immediate, scratch >> 3, scratch & 7
    prefix = _REX | _WIDE * (size == 8) | _REX_REGISTER * high | rex & (_REX_INDEX | _REX_BASE)
    load = bytes((prefix,)) + _LOADS[size] + bytes((mode << 6 | low << 3 | base,)) + code[2:end]
    prefix = _REX | rex & (_WIDE | _REX_REGISTER) | _REX_BASE * high
    return load, narrow + bytes((prefix, opcode, 0xC0 | field << 3 | low)) + code[end:]


def rebased(code: bytes, scratch: int) -> tuple[bytes, bytes] | None:
    """An access as two instructions: a `lea` of its address into `scratch`, and the same through that."""
    legacy = code[:1] if code[0] in (0x66, 0xF2, 0xF3) else b""
    code = code[len(legacy) :]
    rex = code[0] if code[0] >> 4 == 4 else 0
    code = code[bool(rex) :]
    opcode = code[: 2 if code[0] == 0x0F else 1]
    if opcode[-1] not in (_TWO_BYTES if len(opcode) == 2 else _ONE_BYTE):
        return None
    code = code[len(opcode) :]
    mode, field, base = code[0] >> 6, code[0] >> 3 & 7, code[0] & 7
    # The rest of the last group is calls, jumps and push.
    if mode == 3 or (mode, base) == (0, 5) or (opcode == b"\xff" and field > 1):
        return None
    high, low = scratch >> 3, scratch & 7
    if opcode[0] in _WITH_BYTE_REGISTER and high and not rex and field >= 4:  # As in `unfolded`.
        return None
    has_no_base = mode == 0 and base == 4 and code[1] & 7 == 5
    end = 1 + (base == 4) + (4 if has_no_base else (0, 1, 4)[mode])
    prefix = _REX | _WIDE | _REX_REGISTER * high | rex & (_REX_INDEX | _REX_BASE)
    lea = bytes((prefix, _LEA, mode << 6 | low << 3 | base)) + code[1:end]
    # r12 needs an index byte, and rbp and r13 need an offset.
    operand = bytes(((low == 5) << 6 | field << 3 | low,)) + {4: b"\x24", 5: b"\0"}.get(low, b"")
    prefix = _REX | rex & (_WIDE | _REX_REGISTER) | _REX_BASE * high
    return lea, legacy + bytes((prefix,) if rex or high else ()) + opcode + operand + code[end:]
