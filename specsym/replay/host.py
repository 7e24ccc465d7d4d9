"""Runs summaries on concrete values."""

from collections.abc import Callable, Iterator
from typing import NoReturn

from specsym.arch.base import Arch
from specsym.arch.operations import Operation
from specsym.core.placement import Placement
from specsym.replay.bus import Bus
from specsym.replay.cpu import Cpu
from specsym.replay.errors import Failure, Halt
from specsym.replay.trace import Kind

FIRST_ALLOCATION = 256
"""Declared buffers take the lower numbers."""
_STEPS_BETWEEN_CHECKS = 4096


class ConcreteHost:
    def __init__(
        self,
        arch: Arch,
        cpu: Cpu,
        bus: Bus,
        check_limits: Callable[[], None],
        arrive: Callable[[], None],
        placement: Placement,
    ) -> None:
        self.arch = arch
        self.transient = False
        self.allocations: dict[int, int] = {}
        """The size of each heap object, by address."""
        self._cpu = cpu
        self._bus = bus
        self._check_limits = check_limits
        self._arrive = arrive
        self._placement = placement

    def apply(self, operation: Operation, *operands: int) -> int:
        return operation.compute(*operands)

    def constant(self, value: int) -> int:
        return value

    def get(self, slot: int) -> int:
        return self._cpu.get(slot)

    def set(self, slot: int, value: int) -> None:
        self._cpu.set(slot, value)

    def stack_word(self, offset: int) -> int:
        return self.load(self.get(self.arch.convention.stack_pointer) + offset, self.arch.word)

    def load(self, address: int, size: int) -> int:
        return self._bus.load(address, size)

    def store(self, address: int, size: int, value: int) -> None:
        self._bus.store(address, size, size, value)

    def observe(self, value: int) -> None:
        self._bus.note(Kind.REVEAL, value)

    def decide(self, condition: int) -> bool:
        self.observe(condition)
        return bool(condition)

    def pieces(self, length: int) -> Iterator[tuple[int, int]]:
        self.observe(length)
        word = self.arch.word
        for index in self._count(-(-length // word)):
            yield word * index, min(word, length - word * index)

    def search(self, limit: int, stops: Callable[[int], int]) -> int:
        found = next(filter(stops, self._count(limit)), limit)
        self.observe(found)
        return found

    def supply(self, bits: int, name: str, *, secret: bool = False) -> int:
        return self._bus.environment(bits)

    def declassify(self, value: int, bits: int) -> int:
        self._bus.note(Kind.DECLASSIFY, value)
        return value

    def peek(self, address: int, size: int) -> int:
        return self._bus.peek(address, size)

    def poke(self, address: int, size: int, value: int) -> None:
        self._bus.poke(address, size, value)

    def allocate(self, size: int) -> int:
        slot = FIRST_ALLOCATION + len(self.allocations)
        address = self.arch.layout.allocation(slot) + self._placement.offset(slot)
        if address >= self.arch.layout.heap_end:
            raise Failure("makes more allocations than the heap has room for")
        self.allocations[address] = size
        return address

    def allocation_size(self, address: int) -> int:
        if address not in self.allocations:
            raise Failure(f"takes {address:#x} for an allocation, which it is not")
        return self.allocations[address]

    def assume(self, condition: int) -> None:
        if not condition:
            raise Failure("breaks an assumption")

    def observation_point(self) -> None:
        if not self.transient:
            self._arrive()

    def end_speculation(self) -> None:
        if self.transient:
            raise Halt
        self._bus.stores.clear()

    def halt(self) -> NoReturn:
        raise Halt

    def _count(self, limit: int) -> Iterator[int]:
        for index in range(limit):
            if index and not index % _STEPS_BETWEEN_CHECKS:
                self._check_limits()
            yield index
