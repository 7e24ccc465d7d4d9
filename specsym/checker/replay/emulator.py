"""The processor that runs machine code on Unicorn, and so checks the lifter as well as the solver."""

import ctypes
from typing import Any

import unicorn

from specsym.arch.dependence import slots_timed
from specsym.arch.interpret import execute, timed_operands
from specsym.binary.image import Image
from specsym.checker.replay.bus import Bus
from specsym.checker.replay.code import ReplayedInstruction
from specsym.checker.replay.cpu import Admit
from specsym.checker.replay.errors import Rejected
from specsym.checker.replay.memory import CHUNK
from specsym.checker.replay.operands import operand_event
from specsym.checker.replay.trace import EventKind

_MOST_MAPPINGS = 512
"""Unicorn aborts the process at about a thousand."""
_TRANSLATION_BYTES = 32 << 20
"""The default reserves a gigabyte for every run."""
_LANE = (1 << 64) - 1


class Emulator:
    name = "unicorn"

    def __init__(self, image: Image, bus: Bus, admit: Admit) -> None:
        self._arch = arch = image.arch
        self._bus = bus
        self._admit = admit
        self._lanes = arch.unicorn_vectors
        self._vectors: dict[int, int] = {}
        """Vector registers that were set, and are yet to be written."""
        self._code = [(segment.start, segment.end) for segment in image.segments if segment.executable]
        self._code_chunks = {n for low, high in self._code for n in range(low // CHUNK, high // CHUNK + 1)}
        self._thread_pointer = 0
        """Kept here on i386, where Unicorn has no such register and runs no instruction that needs it."""
        self._buffers: list[Any] = []
        self._stopped: tuple[int, ReplayedInstruction | None] | None = None
        self._operands: tuple[EventKind, int] | None = None
        """Those of the running instruction. Their event follows its accesses."""
        self._uc = uc = unicorn.Uc(*arch.unicorn_mode)
        uc.ctl_set_tcg_buffer_size(_TRANSLATION_BYTES)
        # Otherwise the high bits of an address are dropped.
        uc.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        for register, value in arch.unicorn_setup.items():
            uc.reg_write(register, value)
        self._mapped: set[int] = set()
        self._inside = range(0)
        """The later parts of the running instruction, where Unicorn sees several."""
        self._global_pointer = image.global_pointer
        self._connect(uc)

    def _connect(self, uc: Any) -> None:
        uc.hook_add(unicorn.UC_HOOK_CODE, self._on_instruction)
        uc.hook_add(unicorn.UC_HOOK_MEM_READ, self._on_read)
        uc.hook_add(unicorn.UC_HOOK_MEM_WRITE, self._on_write)
        uc.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._on_unmapped)

    def _start(self, address: int) -> None:
        self._uc.emu_start(address, self._arch.layout.return_address)

    def run(self, address: int) -> int:
        self._flush()
        while True:
            self._stopped, self._inside = None, range(0)
            try:
                self._start(address)
            except unicorn.UcError as error:
                raise Rejected(str(error)) from error
            address, site = self._where()
            if site is None:
                return address
            address = self._interpret(site)

    def get(self, slot: int) -> int:
        if slot in self._arch.unicorn_registers:
            return int(self._uc.reg_read(self._arch.unicorn_registers[slot]))
        if slot == self._arch.convention.thread_pointer:
            return self._thread_pointer
        if slot not in self._lanes:
            raise Rejected(f"no register {self._arch.registers[slot].name}")
        register, shift = self._lanes[slot]
        return self._vector(register) >> shift & _LANE

    def set(self, slot: int, value: int) -> None:
        described = self._arch.registers[slot]
        if slot == self._arch.convention.global_pointer:
            value = self._global_pointer or value
        if slot in self._arch.unicorn_registers:
            self._uc.reg_write(self._arch.unicorn_registers[slot], value)
        elif slot == self._arch.convention.thread_pointer:
            self._thread_pointer = value
        elif slot in self._lanes:
            register, shift = self._lanes[slot]
            self._vectors[register] = self._vector(register) & ~(_LANE << shift) | value << shift
        elif value != (described.initial or 0):
            raise Rejected(f"no register {described.name}")
        elif slot in self._arch.unicorn_flags:
            self._uc.reg_write(self._arch.unicorn_flags[slot], 0)

    def save(self) -> Any:
        self._flush()
        return self._uc.context_save()

    def restore(self, saved: Any) -> None:
        self._vectors.clear()
        self._uc.context_restore(saved)

    def _where(self) -> tuple[int, ReplayedInstruction | None]:
        if self._stopped is not None:
            return self._stopped
        self._note_operands()
        address = int(self._uc.reg_read(self._arch.unicorn_program_counter))
        if address != self._arch.layout.return_address:
            raise Rejected(f"stopped by itself at {address:#x}")
        address |= self._mode()
        return address, self._admit(address)

    def _mode(self) -> int:
        """The bit of an instruction's address that Unicorn keeps apart from its program counter."""
        mode = self._arch.unicorn_mode_bit
        return self._arch.mode_bit if mode and self._uc.reg_read(mode[0]) & mode[1] else 0

    def _vector(self, register: int) -> int:
        return self._vectors[register] if register in self._vectors else int(self._uc.reg_read(register))

    def _flush(self) -> None:
        while self._vectors:
            self._uc.reg_write(*self._vectors.popitem())

    def _interpret(self, site: ReplayedInstruction) -> int:
        """Unicorn reports no prefetch or flush, and has answers of its own to `cpuid` and its kin."""
        general = self._arch.unicorn_registers
        if any(slot not in general for slot, _ in site.instruction.writes):
            raise Rejected(site.instruction.text)
        registers = [self.get(slot) if slot in general else 0 for slot in range(len(self._arch.registers))]
        following = execute(site.instruction, registers, self._bus)
        for slot, _ in site.instruction.writes:
            self.set(slot, registers[slot])
        return following

    def _on_instruction(self, uc: Any, address: int, size: int, _: None) -> None:
        address |= self._mode()
        if address in self._inside:
            return
        if self._operands:
            self._note_operands()
        site = self._admit(address)
        self._inside = range(address + size, address + site.instruction.size if site else 0)
        if site is not None and not site.instruction.emulable:
            raise Rejected(site.instruction.text)
        if site is None or site.external:
            self._stopped = address, site
            uc.emu_stop()
        elif site.timed:
            registers = [0] * len(self._arch.registers)
            for slot in slots_timed(site.instruction):
                registers[slot] = self.get(slot)
            operands = timed_operands(site.instruction, registers, self._bus.peek)
            self._operands = operand_event(site.timed, operands)

    def _note_operands(self) -> None:
        if self._operands:
            self._bus.note(*self._operands)
            self._operands = None

    def _on_read(self, uc: Any, access: int, address: int, size: int, value: int, _: None) -> None:
        self._bus.before_read(address & _LANE, size)

    def _on_write(self, uc: Any, access: int, address: int, size: int, value: int, _: None) -> None:
        if address // CHUNK in self._code_chunks and any(low <= address < high for low, high in self._code):
            raise Rejected("a store to code, which Unicorn would go on to run")
        self._bus.before_write(address & _LANE, size)

    def _on_unmapped(self, uc: Any, access: int, address: int, size: int, value: int, _: None) -> bool:
        for number in {address // CHUNK, (address + max(size, 1) - 1) // CHUNK} - self._mapped:
            if len(self._mapped) >= _MOST_MAPPINGS or (number + 1) * CHUNK >> self._arch.bits:
                raise Rejected(f"cannot map {address:#x}")
            buffer = (ctypes.c_char * CHUNK).from_buffer(self._bus.memory.chunk(number * CHUNK))
            self._buffers.append(buffer)
            self._mapped.add(number)
            uc.mem_map_ptr(number * CHUNK, CHUNK, unicorn.UC_PROT_ALL, ctypes.addressof(buffer))
        return True
