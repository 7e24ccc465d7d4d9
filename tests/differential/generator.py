"""Seeded random programs whose inputs and secrets are few enough to enumerate.

Three rules hold on every path, mispredicted or not, and make the enumeration exact:

- The entry function masks its two arguments, and sets every register and variable that is read.
- Every read that can reach `key` is masked at once, so only a few of its bits matter.
- An index is at most 7 between statements, so every access stays in the program's own data.

Each program draws its own model, and its own way to hold a secret, get its input and keep its state.
"""

import itertools
import random
from dataclasses import dataclass, replace

from tests.differential.assembly import ASSEMBLERS, FRAME, MAKE_MEM_UNDEFINED
from tests.differential.oracle import Rules

ENTRY = "subject"
SECRET = "key"
INPUTS = tuple(itertools.product(range(8), range(2)))
BOUND = 4
VALUES = "abc"
HANDLERS = ("first_handler", "second_handler")
HELPERS = ("first_helper", "second_helper")
IMPORT = "outside"
CONDITIONS = ("e", "ne", "b", "ae", "l", "g")


@dataclass(frozen=True)
class Program:
    machine: str
    source: str
    rules: Rules
    secrets: tuple[bytes, ...]
    """One value of `key`, or of a byte past `table`, for each combination of the bits that can be seen."""
    secrecy: str
    """`key` is `named` or `marked`; or what is read `out-of-bounds` is secret."""
    states: tuple[dict[str, int | str], ...]
    """Each combination of the values, or symbols' addresses, that `configure` can give the globals."""
    indexes_stack: bool
    library: str
    """Source for the oracle alone: one thing that the imported function may do."""


def generate(seed, machine, variants):
    return Writer(random.Random(f"{seed} {machine} {variants}"), machine, variants).program()


def spelt(lines):
    return "".join(f"{line}\n" if line.endswith(":") else f"\t{line}\n" for line in lines)


class Writer:
    """Each statement method returns lines of assembly."""

    def __init__(self, chance, machine, variants):
        self.chance = chance
        self.pick = chance.choice
        self.machine = machine
        self.variants = variants
        self.asm = ASSEMBLERS[machine]
        self.labels = (f".L{number}" for number in itertools.count())
        self.secrecy = self.pick(("named", "named", "marked", "out-of-bounds", "out-of-bounds"))
        self.strays = self.secrecy == "out-of-bounds"
        self.key_size = 2 if self.strays else self.pick((1, 2))
        self.visible = sum(1 << bit for bit in chance.sample(range(8), 2 // self.key_size))
        self.state = {}
        self.indexes_stack = False
        # The oracle's stand-in has a return of its own, which the other variants would mispredict.
        self.imports = {*variants} <= {"pht", "stl"} and self.happens(0.25)
        self.latest = "a"
        self.places = [("slot", 0)]
        self.in_loop = False

    def program(self):
        lines = [self.asm.header, ".text", *self.function(ENTRY, self.entry())]
        for name in (*HELPERS, HANDLERS[0]):
            lines += self.function(name, self.block(self.pick((1, 2)), depth=1))
        lines += self.function(HANDLERS[1], self.trusting())
        lines += self.function("configure", self.configure())
        library = [".text", f"{IMPORT}:", self.asm.barrier, *self.asm.hand_over_arguments(), self.asm.leave]
        # Bypasses nest, so their cost grows fastest with the window.
        window = self.chance.randint(6, 18 if "stl" in self.variants else 24)
        if self.machine == "aarch64":
            window += 6
        rules = Rules(self.variants, window, self.pick((1, 2, 4)), HANDLERS)
        rules = replace(
            rules,
            granularity=self.pick((None, None, "line", "line", "address")),
            variable_time=self.pick((("divide",), ("divide",), (), ("divide", "multiply"))),
        )
        byte_values = [value for value in range(256) if value & self.visible == value]
        secrets = tuple(
            map(bytes, itertools.product(byte_values, repeat=1 if self.strays else self.key_size))
        )
        states = tuple(
            dict(zip(self.state, values, strict=True)) for values in itertools.product(*self.state.values())
        )
        source, library = spelt(lines + self.data()), spelt(library if self.imports else [])
        return Program(
            self.machine, source, rules, secrets, self.secrecy, states, self.indexes_stack, library
        )

    def configure(self):
        """Nothing calls it, but a user of the program may have."""
        lines = self.asm.store("a", "mode", 0, None, 4) if "mode" in self.state else []
        return lines + (self.asm.set_pointer("hook", HANDLERS[1]) if "hook" in self.state else [])

    def function(self, name, body):
        beyond = []
        if "sls" in self.variants and self.happens(0.75):
            beyond = self.pick((self.transmit, self.trusting, self.trusting))()
        head = [f".globl {name}", f".type {name}, %function", f"{name}:"]
        return [*head, *body, self.asm.leave, *beyond, self.asm.trap, f".size {name}, . - {name}"]

    def data(self):
        def define(name, size, content):
            return [f".globl {name}", f".type {name}, %object", f".size {name}, {size}", f"{name}:", content]

        def noise(name, size):
            return define(name, size, ".byte " + ", ".join(map(str, self.chance.randbytes(size))))

        pointers = f"{self.asm.pointer} {', '.join(HANDLERS)}"
        word = 4 if self.machine == "i386" else 8
        request = f"{MAKE_MEM_UNDEFINED}, {SECRET}, {self.key_size}, 0, 0, 0"
        return [
            *(
                ".data",
                ".balign 64",
                *noise("table", BOUND),
                *noise(SECRET, self.key_size),
                *noise("rest", 8),
            ),
            *(".balign 64", *noise("cells", BOUND), *noise("slot", 8)),
            *(".balign 64", *define("limit", 4, f".long {BOUND}")),
            *define("mode", 4, ".long 0"),
            *define("hook", word, f"{self.asm.pointer} {HANDLERS[0]}"),
            *(
                ".section .rodata",
                ".balign 8",
                *define("handlers", 2 * word, pointers),
                *define("request", 6 * word, f"{self.asm.pointer} {request}"),
            ),
            *(".bss", ".balign 64", *define("probe", 0x4100, ".zero 0x4100")),
        ]

    def entry(self):
        asm = self.asm
        lines = [*(asm.fetch_arguments(IMPORT) if self.imports else ()), *asm.prologue()]
        lines += asm.client_request("request") if self.secrecy == "marked" else []
        lines += [*asm.compute("and", "i", 7), *asm.compute("and", "j", 1)]
        for role in "abctn":
            lines += asm.compute("mov", role, self.pick(("i", "j", 0, self.chance.getrandbits(16))))
        for place in (("stack", 0), ("stack", 4), ("cells", 0), ("slot", 0), ("slot", 4)):
            lines += asm.store(self.pick(VALUES), *place, None, 4)
        lines.append(asm.barrier)
        self.places = [("slot", 0), ("stack", 0), ("stack", 4)]
        episodes = {"pht": self.checked, "stl": self.overwritten, "rsb": self.two_calls, "btb": self.dispatch}
        for _ in range(self.pick((1, 2, 2))):
            lines += self.block(self.pick((0, 1)), depth=0)
            lines += episodes.get(self.pick(self.variants), self.checked)()
        lines += self.block(self.pick((0, 1, 2)), depth=0)
        self.places = [("slot", 0)]
        return lines + asm.epilogue()

    def happens(self, probability):
        return self.chance.random() < probability

    def source(self):
        """Mostly the value last written, so that data flows from statement to statement."""
        return self.latest if self.happens(0.85) else self.pick(VALUES)

    def target(self):
        self.latest = self.pick(VALUES)
        return self.latest

    def block(self, length, depth):
        weights = {self.mix: 8, self.transmit: 3, self.safe_read: 1, self.alias: 2, self.reindex: 1}
        weights |= {self.barrier: 0.5, self.read: 0 if self.strays else 0.3, self.division: 0.7}
        if depth < 2:
            weights[self.choice] = 1.5
        if depth == 0:
            weights |= {self.checked: 1, self.call: 1, self.configured: 1.5, self.either_way: 0.5}
            weights |= {} if self.in_loop else {self.loop: 1.5}
        statements = self.chance.choices(list(weights), list(weights.values()), k=length)
        return [line for statement in statements for line in statement()]

    def read(self, index="i", size=None):
        size = size or self.pick((1, 1, 1, 2) if self.strays else (1, 1, 1, 2, 4))
        target = self.target()
        mask = int.from_bytes(bytes([self.visible] * size), "little")
        return self.asm.load(target, "table", 0, index, size) + self.asm.compute("and", target, mask)

    def safe_read(self):
        return self.asm.compute("mov", "t", "i") + self.asm.compute("and", "t", 1) + self.read("t")

    def transmit(self):
        asm = self.asm
        lines = asm.compute("mov", "t", self.source())
        if self.happens(0.15):
            lines += asm.compute("shr", "t", self.pick((4, 8, 24)))
        if len(self.places) > 1 and self.happens(0.15):
            # Whether this crosses a line depends on where the frame lies.
            self.indexes_stack = True
            return (
                lines
                + asm.compute("and", "t", self.pick((15, FRAME - 1)))
                + asm.load("t", "stack", 0, "t", 1)
            )
        lines += asm.compute("and", "t", self.pick((255, 255, 255, 63, 15)))
        if shift := self.pick((6, 6, 6, 6, 2, 0)):
            lines += asm.compute("shl", "t", shift)
        access = self.pick((asm.load, asm.load, asm.store))
        return lines + access("t", "probe", self.pick((0, 0, 0, 30, 61)), "t", self.pick((1, 1, 4)))

    def division(self):
        divisor = self.pick("bc")
        return self.asm.compute("or", divisor, 1) + self.asm.divide(divisor)

    def configured(self):
        """Code that runs only once `configure` has."""
        asm, end = self.asm, next(self.labels)
        # With no table of targets, `btb` could send the call anywhere.
        if "btb" not in self.variants and self.happens(0.4):
            self.state["hook"] = HANDLERS
            return (
                asm.compute("and", "i", 1 if self.strays else 7)
                + asm.compute("mov", "t", 0)
                + asm.call_entry("hook", "t")
            )
        self.state["mode"] = (0, 1)
        lines = asm.load("t", "mode", 0, None, 4) + asm.compare("t", 0) + asm.branch("e", end)
        return [*lines, asm.barrier, *self.checked(), f"{end}:"]

    def either_way(self):
        """The branch guards something else, so its window reads only what the run reads anyway."""
        asm, end = self.asm, next(self.labels)
        lines = asm.compare("j", 0) + asm.branch("e", end) + self.arithmetic()
        return [*lines, f"{end}:", *self.read(), *self.use()]

    def trusting(self):
        """Code that is not meant to be reached with a bad index, and mostly does nothing about one."""
        return (self.mitigation() if self.happens(0.2) else []) + self.read() + self.use()

    def use(self):
        return (
            self.block(self.pick((0, 0, 1, 1, 2)), depth=2)
            + self.pick((self.transmit,) * 4 + (self.choice,))()
        )

    def barrier(self):
        return [self.pick((self.asm.barrier, *self.asm.false_barriers))]

    def mitigation(self):
        asm = self.asm
        return self.pick(
            (
                self.barrier(),
                asm.compute("and", "i", self.pick((3, 3, 6))),
                asm.compare("i", BOUND) + asm.borrow_mask("t") + asm.compute("and", "i", "t"),
                asm.compare("i", self.pick((BOUND, BOUND + 1))) + asm.select("ae", "i", "j"),
            )
        )

    def checked(self):
        asm, end = self.asm, next(self.labels)
        if self.happens(0.5):
            lines = asm.compare("i", BOUND)
        else:
            lines = asm.load("t", "limit", 0, None, 4) + asm.compare("i", "t")
        lines += asm.branch("ae", end)
        if self.happens(0.15):
            lines += asm.compare("i", BOUND) + asm.branch("ae", end)
        if self.happens(0.2):
            lines += self.mitigation()
        lines += self.read()
        if self.happens(0.25):
            return [*lines, f"{end}:", *self.use()]
        return [*lines, *self.use(), f"{end}:"]

    def overwritten(self):
        """A value that must not be used is replaced in memory, and read back."""
        asm, place = self.asm, self.pick(self.places)
        pause = self.barrier() if self.happens(0.3) else []
        if self.happens(0.5):
            lines = self.read() + asm.store(self.latest, *place, None, 4) + asm.compute("mov", self.latest, 0)
            lines += asm.store(self.latest, *place, None, self.pick((4, 4, 1))) + pause
            return (
                lines
                + self.block(self.pick((0, 1)), 2)
                + asm.load(self.target(), *place, None, 4)
                + self.use()
            )
        lines = asm.compute("mov", "t", "i") + asm.store("t", *place, None, 4) + asm.mask_in_memory(*place, 1)
        lines += pause + self.block(self.pick((0, 1)), 2) + asm.load("t", *place, None, 4)
        return lines + asm.compute("and", "t", 7) + self.read("t") + self.use()

    def two_calls(self):
        """The first call's return must not reach the code after the second."""
        lines = self.call() + self.mitigation() + self.asm.compute("and", "i", 1) + self.call()
        return lines + self.trusting()

    def dispatch(self):
        """The second handler trusts its index, so it is called only with a good one."""
        asm = self.asm
        if self.happens(0.6):
            return asm.compute("mov", "t", 0) + asm.call_entry("handlers", "t")
        lines = asm.compare("i", self.pick((1, 2, BOUND))) + asm.borrow_mask("t") + asm.compute("and", "t", 1)
        return lines + asm.call_entry("handlers", "t")

    def call(self):
        return self.asm.call(self.pick(HELPERS))

    def choice(self):
        asm, other, end = self.asm, next(self.labels), next(self.labels)
        lines = self.comparison() + asm.branch(self.pick(CONDITIONS), other) + self.block(1, depth=2)
        if self.happens(0.5):
            return [*lines, f"{other}:"]
        return [*lines, *asm.jump(end), f"{other}:", *self.block(1, depth=2), f"{end}:"]

    def loop(self):
        asm, top = self.asm, next(self.labels)
        self.in_loop = True
        body = asm.compute("mov", "t", "n") + asm.compute("and", "t", 7)
        body += (
            self.read("t", 1 if self.strays else None) + self.transmit()
            if self.happens(0.5)
            else self.block(1, depth=0)
        )
        self.in_loop = False
        again = asm.compute("add", "n", 1) + asm.compare("n", self.pick((3, BOUND))) + asm.branch("b", top)
        return [*asm.compute("mov", "n", self.pick((1, 2))), f"{top}:", *body, *again]

    def reindex(self):
        """A constant index must be in bounds where strays are secret: no caller could vouch for it."""
        index, mask = self.pick("ij"), 1 if self.strays else self.pick((3, 7))
        return self.asm.compute("mov", index, self.source()) + self.asm.compute("and", index, mask)

    def alias(self):
        """A store by index, which overruns `cells` into `slot`, and a load that may see it."""
        lines = self.asm.store(self.source(), "cells", 0, self.pick("ij"), self.pick((1, 2)))
        places = (("slot", None), ("cells", "j"), ("cells", "i"))
        base, index = places[0] if self.strays else self.pick(places)
        return lines + self.asm.load(self.target(), base, 0, index, self.pick((1, 4)))

    def comparison(self):
        return self.asm.compare(self.source(), self.pick((0, 0, 1, self.visible, 200, "i", "j")))

    def mix(self):
        return self.pick((self.arithmetic, self.cancel, self.spill, self.partial, self.flags, self.vector))()

    def arithmetic(self):
        target = self.source()
        if self.happens(0.3):
            return self.asm.compute(self.pick(("shl", "shr", "sar", "ror")), target, self.pick((1, 3, 8, 31)))
        operand = self.pick((*VALUES, "i", self.chance.getrandbits(8), self.chance.getrandbits(31)))
        return self.asm.compute(self.pick(("add", "sub", "xor", "and", "or", "mul", "mov")), target, operand)

    def cancel(self):
        asm, value = self.asm, self.source()
        lines = asm.compute("mov", "t", value) + asm.compute("add", value, self.pick((0, 5, "j")))
        return lines + asm.compute(self.pick(("sub", "xor")), value, "t")

    def spill(self):
        base, offset = self.pick(self.places)
        lines = self.asm.store(self.source(), base, offset, None, self.pick((1, 2, 4, 4)))
        size, skip = self.pick(((4, 0), (4, 0), (1, 0), (1, 1), (2, 0), (2, 2)))
        return lines + self.asm.load(self.target(), base, offset + skip, None, size, self.happens(0.3))

    def partial(self):
        asm, source, target = self.asm, self.source(), self.target()
        byte = asm.insert_byte(target, self.pick((0, 1)), source)
        return self.pick((byte, byte, asm.insert_half(target, source), asm.swap_bytes(target)))

    def flags(self):
        asm, lines = self.asm, self.comparison()
        condition, target, other = self.pick(CONDITIONS), self.target(), self.pick((*VALUES, "i"))
        uses = (
            asm.set_if(condition, target),
            asm.select(condition, target, other),
            asm.add_carry(target, other),
        )
        return lines + self.pick((*uses, asm.borrow_mask(target)))

    def vector(self):
        asm, lane, turn = self.asm, self.chance.randrange(4), self.chance.randrange(4)
        lines = asm.to_lane(lane, self.source()) + asm.rotate_lanes(turn)
        return lines + asm.from_lane(self.target(), (lane - turn) % 4 if self.happens(0.7) else lane)
