"""The exact verdict on a small program, by running every input, secret and misprediction on Unicorn.

It shares no code with specsym. `seq` is always on, so a program leaks exactly when two secrets give
different trees of observations for one input.
"""

import itertools
import re
from dataclasses import dataclass
from functools import cache, lru_cache

import capstone
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm64_const, x86_const

LINE = 64
PAGE = 0x1000
STACK = 0x7000_0000
CALLER = 0x6000_0000
LONGEST_OVERRUN = 8
LONGEST_RUN = 10_000
TRANSLATION_BYTES = 4 << 20
ACCESSES_MEMORY = re.compile(r"\[|^(push|pop|leave|enter|ld|st)")


@dataclass(frozen=True)
class Rules:
    variants: tuple[str, ...] = ("pht",)
    window: int = 256
    store_buffer: int = 56
    indirect_targets: tuple[str, ...] = ()
    """The symbols to which `btb` may send an indirect jump or call."""
    granularity: str | None = None
    """With none, architectural accesses show their addresses, and transient ones their lines."""
    variable_time: tuple[str, ...] = ("divide",)


@dataclass(frozen=True)
class Instruction:
    kind: str
    following: int
    target: int | None
    timed: tuple[int, ...]
    """The registers whose values its duration shows."""
    silent: bool
    """It shows nothing: it makes no access, has no timed operand, and goes on to the next."""


@dataclass(frozen=True)
class Store:
    time: int
    address: int
    replaced: bytes


def x86_kind(mnemonic, direct):
    if mnemonic in ("jmp", "call"):
        return ("" if direct else "indirect ") + {"jmp": "jump", "call": "call"}[mnemonic]
    if mnemonic.startswith("j"):
        return "conditional"
    return {"ret": "return", "lfence": "barrier", "int3": "trap", "ud2": "trap"}.get(mnemonic, "plain")


def aarch64_kind(mnemonic, _direct):
    if mnemonic.startswith(("b.", "cbz", "cbnz", "tbz", "tbnz")):
        return "conditional"
    kinds = {"b": "jump", "bl": "call", "br": "indirect jump", "blr": "indirect call", "ret": "return"}
    # Programs put `isb` only after `dsb`.
    return (kinds | {"isb": "barrier", "ssbb": "store barrier", "brk": "trap"}).get(mnemonic, "plain")


def x86_operands(mnemonic, operands):
    kind = {"div": "divide", "imul": "multiply"}.get(mnemonic)
    names = [*operands, "eax", "edx"] if mnemonic == "div" else operands[-2:]
    return kind, [
        getattr(x86_const, f"UC_X86_REG_{name.upper()}") for name in names if kind and name[0] == "e"
    ]


def aarch64_operands(mnemonic, operands):
    kind = {"udiv": "divide", "mul": "multiply"}.get(mnemonic)
    return kind, [getattr(arm64_const, f"UC_ARM64_REG_{name.upper()}") for name in operands[1:] if kind]


@dataclass(frozen=True)
class Machine:
    emulator: tuple[int, int]
    decoder: tuple[int, int]
    kind_of: object
    operands_of: object
    word: int
    pc: int
    sp: int
    arguments: tuple[int, ...] = ()
    link: int | None = None


MACHINES = {
    "EM_X86_64": Machine(
        (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64),
        (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        x86_kind,
        x86_operands,
        8,
        x86_const.UC_X86_REG_RIP,
        x86_const.UC_X86_REG_RSP,
        (x86_const.UC_X86_REG_RDI, x86_const.UC_X86_REG_RSI),
    ),
    "EM_386": Machine(
        (unicorn.UC_ARCH_X86, unicorn.UC_MODE_32),
        (capstone.CS_ARCH_X86, capstone.CS_MODE_32),
        x86_kind,
        x86_operands,
        4,
        x86_const.UC_X86_REG_EIP,
        x86_const.UC_X86_REG_ESP,
    ),
    "EM_AARCH64": Machine(
        (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
        (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
        aarch64_kind,
        aarch64_operands,
        8,
        arm64_const.UC_ARM64_REG_PC,
        arm64_const.UC_ARM64_REG_SP,
        (arm64_const.UC_ARM64_REG_X0, arm64_const.UC_ARM64_REG_X1),
        arm64_const.UC_ARM64_REG_X30,
    ),
}


class Oracle:
    """One statically linked program. It must not fault on any path, mispredicted or not."""

    def __init__(self, path, rules):
        self.rules = rules
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            self.machine = MACHINES[elf["e_machine"]]
            self.cpu = unicorn.Uc(*self.machine.emulator)
            self.cpu.ctl_set_tcg_buffer_size(TRANSLATION_BYTES)
            symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
            self.symbols = {symbol.name: symbol["st_value"] for symbol in symbols}
            self.sizes = {symbol.name: symbol["st_size"] for symbol in symbols}
            self._map(list(elf.iter_segments("PT_LOAD")))
            text = elf.get_section_by_name(".text")
            self.code = self._decode(text.data(), text["sh_addr"])
        self.return_sites = [each.following for each in self.code.values() if each.kind.endswith("call")]
        self.stretches = silent_stretches(self.code)
        self.cpu.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._on_access)
        self.initial = self.cpu.context_save()
        self.spare_contexts = []
        self.trees = {}
        """A number for each distinct tree of observations. Subtrees are shared, and so stand as numbers."""
        self.stores = []
        self.retired = 0
        self.accesses = []
        self.time = 0
        self.bytes_read = set()
        self.stack = STACK
        """Where the caller's stack pointer is."""
        self.strays = {}
        """What a transient read finds at each address past its object."""
        self.strays_read = set()
        self.past = {}
        """What the file holds there, which an architectural read finds."""

    def _map(self, segments):
        start = min(segment["p_vaddr"] for segment in segments) // PAGE * PAGE
        end = max(segment["p_vaddr"] + segment["p_memsz"] for segment in segments)
        self.cpu.mem_map(start, (end - start) // PAGE * PAGE + PAGE)
        for segment in segments:
            self.cpu.mem_write(segment["p_vaddr"], segment.data())
        self.cpu.mem_map(STACK - PAGE, 2 * PAGE)
        # Unicorn fetches the next instruction before it stops, so the caller needs one.
        self.cpu.mem_map(CALLER, PAGE)
        self.cpu.mem_write(CALLER, b"\xcc" * 4)

    def _decode(self, data, start):
        code = {}
        for address, size, mnemonic, operands in capstone.Cs(*self.machine.decoder).disasm_lite(data, start):
            last = operands.rpartition(", ")[2].lstrip("#")
            target = int(last, 16) if re.fullmatch("0x[0-9a-f]+", last) else None
            kind = self.machine.kind_of(mnemonic, target is not None)
            operation, registers = self.machine.operands_of(mnemonic, operands.split(", "))
            timed = tuple(registers) if operation in self.rules.variable_time else ()
            silent = kind == "plain" and not timed and not ACCESSES_MEMORY.search(f"{mnemonic} {operands}")
            code[address] = Instruction(kind, address + size, target, timed, silent)
        return code

    def leaks(self, function, inputs, secret, values):
        """Whether some tuple of arguments in `inputs` tells two `values` of the symbol `secret` apart."""
        address = self.symbols[secret]
        for arguments in inputs:
            trees = []
            for value in values:
                self.cpu.mem_write(address, value)
                trees.append(self.observe(function, arguments))
                if trees[-1] != trees[0]:
                    return True
                if self.bytes_read.isdisjoint(range(address, address + len(value))):
                    break
        return False

    def leaks_past(self, function, inputs, table, values):
        """Whether some arguments tell apart two `values` of what only a window reads past `table`."""
        end = self.symbols[table] + self.sizes[table]
        for arguments in inputs:
            self.strays = {}
            self.cpu.mem_write(end, self.past.setdefault(end, bytes(self.cpu.mem_read(end, LONGEST_OVERRUN))))
            past = sorted(
                set(range(end, end + LONGEST_OVERRUN)) - self._architectural_reads(function, arguments)
            )
            self.strays, self.strays_read, tried = dict.fromkeys(past, values[0]), set(), None
            first = self.observe(function, arguments)
            # Another value of one byte may lead to a read of a further one.
            while tried != self.strays_read:
                tried = set(self.strays_read)
                for choice in itertools.product(values, repeat=len(tried)):
                    self.strays |= zip(sorted(tried), choice, strict=True)
                    is_first = {*self.strays.values()} <= {values[0]}
                    if not is_first and self.observe(function, arguments) != first:
                        return True
        return False

    def settings(self, states, moves_stack):
        """Sets up each state of the globals, at each place in a line where the ABI lets the stack lie."""
        for state, offset in itertools.product(states, range(0, LINE, 16) if moves_stack else (0,)):
            for name, value in state.items():
                data = self.symbols.get(value, value).to_bytes(self.sizes[name], "little")
                self.cpu.mem_write(self.symbols[name], data)
            self.stack = STACK + offset
            yield

    def observe(self, function, arguments):
        """Everything that the attacker sees of one call, under every sequence of mispredictions."""
        self.enter(arguments)
        self.bytes_read.clear()
        tree = self._run(self.symbols[function], None)
        self._undo(0)
        return tree

    def _architectural_reads(self, function, arguments):
        self.enter(arguments)
        self.bytes_read.clear()
        pc = self.symbols[function]
        while pc != CALLER and self.code[pc].kind != "trap":
            pc = self._skip(pc) if pc in self.stretches else self._step(pc)[0]
        self._undo(0)
        return set(self.bytes_read)

    def enter(self, arguments):
        machine = self.machine
        self.cpu.context_restore(self.initial)
        self.retired = self.time = 0
        words = [CALLER, *arguments]
        stack_pointer = self.stack - (machine.word if machine.link is None else 0)
        self.cpu.mem_write(stack_pointer, b"".join(word.to_bytes(machine.word, "little") for word in words))
        self.cpu.reg_write(machine.sp, stack_pointer)
        for register, value in zip(machine.arguments, arguments, strict=False):
            self.cpu.reg_write(register, value)
        if machine.link is not None:
            self.cpu.reg_write(machine.link, CALLER)

    def _run(self, pc, left):
        """The tree of observations from `pc` on. `left` is the rest of the window, or None outside one."""
        seen = []
        while pc != CALLER and left != 0:
            if pc in self.stretches:
                if left is not None and (left := left - self.stretches[pc][0]) <= 0:
                    break
                pc = self._skip(pc)
                continue
            instruction = self.code[pc]
            if instruction.kind == "trap" or (instruction.kind == "barrier" and left is not None):
                break
            if instruction.kind.endswith("barrier"):
                self.retired = len(self.stores)
            if left is not None:
                left -= 1
            window = self.rules.window if left is None else left
            may_bypass = "stl" in self.rules.variants and instruction.kind == "plain"
            before = self._save() if may_bypass and len(self.stores) > self.retired else None
            operands = tuple(map(self.cpu.reg_read, instruction.timed if left is None else ()))
            following, accesses = self._step(pc)
            granularity = self.rules.granularity or ("address" if left is None else "line")
            seen.append((following, operands, accesses if granularity == "address" else lines_of(accesses)))
            loads = [(at, size) for stored, at, size in accesses if not stored]
            if before and loads and (missed := self._bypass(pc, before, loads, window, left is not None)):
                seen.append(missed)
                if left is not None:
                    self._release(before)
                    break
            if before:
                self._release(before)
            if wrong_targets := self._wrong_targets(instruction, following):
                after = self._save()
                for wrong in wrong_targets:
                    seen.append(self._run(wrong, window))
                    self._restore(after)
                self._release(after)
            pc = following
        return self.trees.setdefault(tuple(seen), len(self.trees))

    def _wrong_targets(self, instruction, right):
        variants, kind = self.rules.variants, instruction.kind
        targets = []
        if "pht" in variants and kind == "conditional":
            targets += [instruction.target, instruction.following]
        if "rsb" in variants and kind == "return" and right != CALLER:
            targets += self.return_sites
        if "btb" in variants and kind.startswith("indirect"):
            targets += [self.symbols[name] for name in self.rules.indirect_targets]
        runs_past_call = kind == "indirect call" and self.machine.link is not None
        if "sls" in variants and (kind in ("return", "indirect jump") or runs_past_call):
            targets.append(instruction.following)
        return [target for target in targets if target != right]

    def _bypass(self, pc, before, loads, window, is_transient):
        """The trees after the load at `pc` misses the latest store, the latest two, and so on.

        The load has just run, from the state `before`. Within a window a last tree is that of missing
        none, which often equals another. Outside one, the machine is left as it was.
        """
        start = min(at for at, _ in loads)
        size = max(at + size for at, size in loads) - start
        _, stored, _, time = before
        pending = [
            store for store in self.stores[self.retired : stored] if time - store.time < self.rules.window
        ]
        # By line, not by byte: runs that look alike so far must be offered the same choices.
        missed = [
            store
            for store in pending[::-1][: self.rules.store_buffer]
            if not lines(store.address, len(store.replaced)).isdisjoint(lines(start, size))
        ]
        if not missed:
            return ()
        self._restore(before)
        fresh = bytes(self.cpu.mem_read(start, size))

        @cache
        def run_with(stale):
            self.cpu.mem_write(start, stale)
            following, _ = self._step(pc)
            if len(self.stores) > stored:  # it stored where it loaded
                self.stores[-1] = Store(self.time, start, fresh)
            else:
                self.cpu.mem_write(start, fresh)
            tree = self._run(following, window)
            self._restore(before)
            return tree

        stale = bytearray(fresh)
        trees = []
        for store in missed:
            for offset, byte in enumerate(store.replaced, store.address - start):
                if 0 <= offset < size:
                    stale[offset] = byte
            trees.append(run_with(bytes(stale)))
        if is_transient:
            return (*trees, run_with(fresh))
        self._step(pc)
        return tuple(trees)

    def _skip(self, pc):
        """Runs a stretch of silent instructions at once."""
        count, following = self.stretches[pc]
        assert not self._execute(pc, count), "a silent instruction made an access"
        return following

    def _step(self, pc):
        accesses, instruction = self._execute(pc, 1), self.code[pc]
        is_plain = instruction.kind == "plain"
        return instruction.following if is_plain else self.cpu.reg_read(self.machine.pc), accesses

    def _execute(self, pc, count):
        self.time += count
        assert self.time < LONGEST_RUN, "the program does not end"
        self.accesses = []
        self.cpu.emu_start(pc, 0, count=count)
        return tuple(self.accesses)

    def _on_access(self, cpu, access, address, size, _value, _data):
        stored = access == unicorn.UC_MEM_WRITE
        self.accesses.append((stored, address, size))
        if stored:
            self.stores.append(Store(self.time, address, bytes(cpu.mem_read(address, size))))
        else:
            self.bytes_read.update(range(address, address + size))
            for at in self.strays.keys() & range(address, address + size) if self.strays else ():
                self.strays_read.add(at)
                cpu.mem_write(at, self.strays[at])

    def _save(self):
        context = self.spare_contexts.pop() if self.spare_contexts else self.cpu.context_save()
        self.cpu.context_update(context)
        return context, len(self.stores), self.retired, self.time

    def _release(self, saved):
        self.spare_contexts.append(saved[0])

    def _restore(self, saved):
        context, stores, self.retired, self.time = saved
        self.cpu.context_restore(context)
        self._undo(stores)

    def _undo(self, keep):
        while len(self.stores) > keep:
            store = self.stores.pop()
            self.cpu.mem_write(store.address, store.replaced)


def silent_stretches(code):
    """For each silent instruction: how many follow each other from there, and the address after them."""
    stretches = {}
    for address, instruction in reversed(code.items()):
        if instruction.silent:
            count, end = stretches.get(instruction.following, (0, instruction.following))
            stretches[address] = count + 1, end
    return stretches


@lru_cache(4096)
def lines(address, size):
    return frozenset(range(address // LINE, (address + size - 1) // LINE + 1))


@lru_cache(4096)
def lines_of(accesses):
    return frozenset((stored, line) for stored, address, size in accesses for line in lines(address, size))
