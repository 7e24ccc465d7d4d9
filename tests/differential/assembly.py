"""The generator's operations, spelt for each instruction set.

Registers are named by role: the indices `i` and `j`, the values `a`, `b` and `c`, the temporary `t`
and the loop counter `n`. All are 32 bits wide. An operand is a role or an integer. Conditions have
their x86 names.
"""

FRAME = 32
MAKE_MEM_UNDEFINED = 0x4D430001
"""From valgrind's memcheck.h."""


class X86:
    header = ".intel_syntax noprefix"
    barrier = "lfence"
    false_barriers = ("sfence", "nop")
    trap = "int3"
    leave = "ret"

    def __init__(self, bits):
        self.bits = bits
        self.pointer = ".quad" if bits == 64 else ".long"
        self.sp = "rsp" if bits == 64 else "esp"

    def _operand(self, operand):
        names = {"i": "edi", "j": "esi", "a": "eax", "b": "ebx", "c": "ecx", "t": "edx", "n": "ebp"}
        return names.get(operand, str(operand))

    def _whole(self, role):
        return self.sp[0] + self._operand(role)[1:]

    def _part(self, role, size):
        letter = self._operand(role)[1]
        return {1: f"{letter}l", 2: f"{letter}x", 4: self._operand(role)}[size]

    def _memory(self, base, offset, index, size):
        width = {1: "byte", 2: "word", 4: "dword"}[size]
        terms = [self.sp if base == "stack" else base, str(offset), *([self._whole(index)] if index else [])]
        return f"{width} ptr [{' + '.join(terms)}]"

    def prologue(self):
        arguments = [] if self.bits == 64 else ["mov edi, [esp + 4]", "mov esi, [esp + 8]"]
        return [*arguments, f"sub {self.sp}, {FRAME}", "pxor xmm0, xmm0", "pxor xmm1, xmm1"]

    def epilogue(self):
        return [f"add {self.sp}, {FRAME}"]

    def fetch_arguments(self, name):
        """Replaces the two arguments by what `name(pointer, first, second)` stores over two zeros."""
        if self.bits == 64:
            call = ["push 0", "mov edx, esi", "mov esi, edi", "mov rdi, rsp", f"call {name}"]
            return [*call, "mov edi, [rsp]", "mov esi, [rsp + 4]", "add rsp, 8"]
        call = [
            "push 0",
            "push 0",
            "mov eax, esp",
            "push dword ptr [esp + 16]",
            "push dword ptr [esp + 16]",
            "push eax",
        ]
        return [
            *call,
            f"call {name}",
            "add esp, 12",
            "pop eax",
            "pop edx",
            "mov [esp + 4], eax",
            "mov [esp + 8], edx",
        ]

    def hand_over_arguments(self):
        if self.bits == 64:
            return ["mov [rdi], esi", "mov [rdi + 4], edx"]
        return [
            "mov eax, [esp + 4]",
            "mov edx, [esp + 8]",
            "mov [eax], edx",
            "mov edx, [esp + 12]",
            "mov [eax + 4], edx",
        ]

    def client_request(self, block):
        ax, bx, di = (self._whole(role) for role in "abi")
        turns = (3, 13, 61, 51) if self.bits == 64 else (3, 13, 29, 19)
        marker = [f"rol {di}, {turn}" for turn in turns]
        return [f"lea {ax}, [{block}]", "xor edx, edx", *marker, f"xchg {bx}, {bx}"]

    def set_pointer(self, variable, symbol):
        return [f"lea {self._whole('t')}, [{symbol}]", f"mov [{variable}], {self._whole('t')}"]

    def divide(self, divisor):
        """`a` by that role."""
        return ["mov edx, 0", f"div {self._operand(divisor)}"]

    def compute(self, operation, target, source):
        target, source = self._operand(target), self._operand(source)
        return [f"{'imul' if operation == 'mul' else operation} {target}, {source}"]

    def load(self, target, base, offset, index, size, signed=False):
        mnemonic = "mov" if size == 4 else "movsx" if signed else "movzx"
        return [f"{mnemonic} {self._operand(target)}, {self._memory(base, offset, index, size)}"]

    def store(self, source, base, offset, index, size):
        return [f"mov {self._memory(base, offset, index, size)}, {self._part(source, size)}"]

    def mask_in_memory(self, base, offset, mask):
        return [f"and {self._memory(base, offset, None, 4)}, {mask}"]

    def compare(self, left, right):
        return self.compute("cmp", left, right)

    def branch(self, condition, label):
        return [f"j{condition} {label}"]

    def jump(self, label):
        return [f"jmp {label}"]

    def call(self, name):
        return [f"call {name}"]

    def call_entry(self, table, index):
        return [f"call [{table} + {self._whole(index)} * {self.bits // 8}]"]

    def select(self, condition, target, source):
        return self.compute(f"cmov{condition}", target, source)

    def set_if(self, condition, target):
        return [f"set{condition} {self._part(target, 1)}"]

    def borrow_mask(self, target):
        return self.compute("sbb", target, target)

    def add_carry(self, target, source):
        return self.compute("adc", target, source)

    def insert_byte(self, target, position, source):
        return [f"mov {self._operand(target)[1]}{'lh'[position]}, {self._part(source, 1)}"]

    def insert_half(self, target, source):
        return [f"mov {self._part(target, 2)}, {self._part(source, 2)}"]

    def swap_bytes(self, target):
        return [f"bswap {self._operand(target)}"]

    def to_lane(self, lane, source):
        return [f"pinsrd xmm0, {self._operand(source)}, {lane}"]

    def rotate_lanes(self, count):
        order = sum((lane + count) % 4 << 2 * lane for lane in range(4))
        return [f"pshufd xmm1, xmm0, {order}"]

    def from_lane(self, target, lane):
        return [f"pextrd {self._operand(target)}, xmm1, {lane}"]


class AArch64:
    """x9 and x10 are scratch, and x15 keeps the entry function's return address."""

    header = ".arch armv8-a"
    barrier = "dsb sy; isb"
    false_barriers = ("dmb ish", "csdb")
    trap = "brk 0"
    leave = "ret"
    pointer = ".quad"

    def _register(self, role, width="w"):
        return f"{width}{'ijabctn'.index(role)}"

    def _condition(self, condition):
        return {"e": "eq", "ne": "ne", "b": "lo", "ae": "hs", "l": "lt", "g": "gt"}[condition]

    def _in_register(self, operand):
        if isinstance(operand, str):
            return [], self._register(operand)
        high = [f"movk w10, {operand >> 16}, lsl 16"] if operand >> 16 else []
        return [f"mov w10, {operand & 0xFFFF}", *high], "w10"

    def _address(self, symbol):
        return [f"adrp x9, {symbol}", f"add x9, x9, :lo12:{symbol}"]

    def _access(self, mnemonic, register, base, offset, index):
        if base == "stack":
            return [f"{mnemonic} {register}, [sp, {self._register(index, 'x') if index else offset}]"]
        indexed = f", {self._register(index, 'x')}" if index else ""
        return [*self._address(f"{base} + {offset}"), f"{mnemonic} {register}, [x9{indexed}]"]

    def prologue(self):
        return ["mov x15, x30", f"sub sp, sp, {FRAME}", "movi v0.2d, 0", "movi v1.2d, 0"]

    def epilogue(self):
        return [f"add sp, sp, {FRAME}", "mov x30, x15"]

    def fetch_arguments(self, name):
        call = ["sub sp, sp, 32", "stp x29, x30, [sp, 16]", "str xzr, [sp]", "mov w2, w1", "mov w1, w0"]
        return [
            *call,
            "mov x0, sp",
            f"bl {name}",
            "ldp w0, w1, [sp]",
            "ldp x29, x30, [sp, 16]",
            "add sp, sp, 32",
        ]

    def hand_over_arguments(self):
        return ["stp w1, w2, [x0]"]

    def client_request(self, block):
        marker = [f"ror x12, x12, {turn}" for turn in (3, 13, 51, 61)]
        return [*self._address(block), "mov x4, x9", "mov x3, 0", *marker, "orr x10, x10, x10"]

    def set_pointer(self, variable, symbol):
        return [*self._address(symbol), "mov x10, x9", *self._address(variable), "str x10, [x9]"]

    def divide(self, divisor):
        return [f"udiv {self._register('a')}, {self._register('a')}, {self._register(divisor)}"]

    def compute(self, operation, target, source):
        target = self._register(target)
        shifts = {"shl": "lsl", "shr": "lsr", "sar": "asr", "ror": "ror"}
        if operation in shifts:
            return [f"{shifts[operation]} {target}, {target}, {source}"]
        if operation == "and" and source in (1, 3, 7, 15, 63, 255):
            return [f"and {target}, {target}, {source}"]
        prepare, source = self._in_register(source)
        if operation == "mov":
            return [*prepare, f"mov {target}, {source}"]
        mnemonic = {"xor": "eor", "or": "orr"}.get(operation, operation)
        return [*prepare, f"{mnemonic} {target}, {target}, {source}"]

    def load(self, target, base, offset, index, size, signed=False):
        mnemonic = "ldr" if size == 4 else f"ldr{'s' * signed}{'bh'[size - 1]}"
        return self._access(mnemonic, self._register(target), base, offset, index)

    def store(self, source, base, offset, index, size):
        return self._access(
            {1: "strb", 2: "strh", 4: "str"}[size], self._register(source), base, offset, index
        )

    def mask_in_memory(self, base, offset, mask):
        load, store = self.load("t", base, offset, None, 4), self.store("t", base, offset, None, 4)
        return [*load, *self.compute("and", "t", mask), *store]

    def compare(self, left, right):
        return [f"cmp {self._register(left)}, {right if isinstance(right, int) else self._register(right)}"]

    def branch(self, condition, label):
        return [f"b.{self._condition(condition)} {label}"]

    def jump(self, label):
        return [f"b {label}"]

    def call(self, name):
        return [f"bl {name}"]

    def call_entry(self, table, index):
        return [*self._address(table), f"ldr x9, [x9, {self._register(index, 'x')}, lsl 3]", "blr x9"]

    def select(self, condition, target, source):
        target = self._register(target)
        return [f"csel {target}, {self._register(source)}, {target}, {self._condition(condition)}"]

    def set_if(self, condition, target):
        return [f"cset {self._register(target)}, {self._condition(condition)}"]

    def borrow_mask(self, target):
        return [f"sbc {self._register(target)}, wzr, wzr"]

    def add_carry(self, target, source):
        return self.compute("adc", target, source)

    def insert_byte(self, target, position, source):
        return [f"bfi {self._register(target)}, {self._register(source)}, {8 * position}, 8"]

    def insert_half(self, target, source):
        return [f"bfxil {self._register(target)}, {self._register(source)}, 0, 16"]

    def swap_bytes(self, target):
        return [f"rev {self._register(target)}, {self._register(target)}"]

    def to_lane(self, lane, source):
        return [f"mov v0.s[{lane}], {self._register(source)}"]

    def rotate_lanes(self, count):
        return [f"ext v1.16b, v0.16b, v0.16b, {4 * count}"]

    def from_lane(self, target, lane):
        return [f"mov {self._register(target)}, v1.s[{lane}]"]


ASSEMBLERS = {"x86_64": X86(64), "i386": X86(32), "aarch64": AArch64()}
