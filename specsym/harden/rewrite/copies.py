"""Writes a copy of each masked function, with its masks and fences in line.

A hot loop needs a mask every few instructions, and a trampoline for each would cost two jumps.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Set
from itertools import groupby
from typing import Final

from specsym.arch import patcher_for
from specsym.arch.flow_base import ControlKind, Decoded
from specsym.arch.flow_patching import OutOfReach
from specsym.binary.cfg import Block, Exit, Program
from specsym.binary.elf.writer import EditableElf
from specsym.harden.rewrite.chain_loops import chain_loop
from specsym.harden.rewrite.layout import CodeLabel, CodeLayout, Goal
from specsym.harden.rewrite.maskers import MASKERS
from specsym.harden.rewrite.masks import MaskPlan
from specsym.harden.rewrite.mobility import NO_WAY_ON, Mobility
from specsym.harden.rewrite.moving import Move
from specsym.harden.rewrite.trampolines import BranchEdge
from specsym.harden.rewrite.unwinding import Frames
from specsym.model.errors import TargetError

_ALIGNMENT: Final = 16
_FENCE: Final = "fence"
_ROUNDS: Final = 8
_WAY_BACK: Final = 2
"""How much likelier than another edge a branch backwards is taken to be."""

type _Guard = Hashable | None
"""What an edge starts with: `_FENCE`, an arming, or nothing."""


class Copies:
    """Takes and gives the file's own addresses, and works in the program's. The file is not changed."""

    def __init__(
        self,
        file: EditableElf,
        program: Program,
        mobility: Mobility,
        frames: Frames,
        start: int,
        constants: int,
        masking: MaskPlan,
        fenced: Set[BranchEdge],
    ) -> None:
        self._file, self._program = file, program
        self._bias = bias = program.bias
        masking = masking.moved(lambda address: address + bias)
        self._armed = masking.edges
        self._fenced = {(branch + bias, successor + bias) for branch, successor in fenced}
        self._sites = set(masking.sites)
        places = self._sites | {branch for branch, _ in self._armed}
        self._masker = masker = MASKERS[program.arch](program, self._read, self._sites, constants + bias)
        self._armed_tables: defaultdict[BranchEdge, set[int]] = defaultdict(set)
        self._masked_registers: defaultdict[BranchEdge, set[int]] = defaultdict(set)
        """By edge, or way into a chain's loop, the registers to mask there."""
        self.move = move = Move(program, mobility, masker, frames, places)
        self._layout = layout = CodeLayout(start + bias, masker.FILLER)
        self._unarmed: set[int] = set()
        patcher = patcher_for(program.arch)

        self._mask_tables(masking)
        for branch, successor, slot in masking.registers:
            if masker.can_mask_register(slot, successor):
                self._masked_registers[branch, successor].add(slot)
        own = {each.address for block in move.blocks for each in block.instructions}
        self._copied = move.moved.keys() | (self._sites & own) - move.entered
        """With the sites that stay but that only the copy leads to. Each gets a fence on the way."""
        self._in_line = self._choose_in_line()
        self._aside: dict[CodeLabel, _Guard] = {}
        """Guards of taken edges that are still to be written, each with a jump to its target."""
        self._written: set[CodeLabel] = set()
        self._falling: tuple[int, _Guard] | None = None
        """Where the code so far runs on to, and the guard on that way."""
        for block in move.blocks:
            for run in self._runs(block):
                self._write(run)
        self._break_off()
        try:
            self.code = layout.finish()
        except OutOfReach as error:
            raise TargetError(f"{error}; pass --no-masks") from error
        self.barred = sorted(site - bias for site in self._masker.barred)
        self.rows = [(address - bias, size, original - bias) for address, size, original in layout.rows]
        self.writes = {gap.start - bias: masker.FILLER * len(gap) for gap in move.vacated()}
        for entry in move.entries:
            slot = move.slots.get(entry, entry)
            if patcher.hop and slot != entry:
                self.writes[entry - bias] = patcher.hop(entry, slot)
            self.writes[slot - bias] = patcher.jump(slot, layout.labels[CodeLabel(entry)])
        self.slots = [(slot - bias, patcher.jump_size, entry - bias) for entry, slot in move.slots.items()]
        """(address, size, original address) of each jump that a hop leads to."""
        self.left_out = sorted(place - bias for place in places - self._copied | self._unarmed)
        """The branches and sites that could not be moved or armed, and so have no guard."""

    def _read(self, instruction: Decoded) -> bytes:
        return self._file.read(instruction.address - self._bias, instruction.size)

    def _mask_tables(self, masking: MaskPlan) -> None:
        """Takes the steps along chains out of the sites, where their tables can be masked instead."""
        for site in sorted(masking.chain_sites & self.move.moved.keys()):
            loop = chain_loop(self._program, self._masker.lift, site)
            if loop and all(
                source in self.move.moved and self._masker.can_mask_register(loop.table, target)
                for source, target in loop.entries
            ):
                self._sites.remove(site)
                for way in loop.entries:
                    self._masked_registers[way].add(loop.table)
                for branch, successor, _ in (each for each in masking.chains if each[2] == site):
                    if successor in loop.blocks and (branch, successor) not in loop.entries:
                        self._armed_tables[branch, successor].add(loop.table)

    def _with_registers(self, way: BranchEdge, arming: _Guard = None) -> _Guard:
        armed, masked = sorted(self._armed_tables.get(way, ())), sorted(self._masked_registers.get(way, ()))
        return self._masker.with_registers(arming, armed, masked) if armed or masked else arming

    def _guard(self, branch: Decoded, *, taken: bool) -> _Guard:
        following = branch.address + branch.size
        edge = branch.address, (branch.target or 0) if taken else following
        if edge in self._fenced:
            return _FENCE
        if edge not in self._armed or branch.target == following:
            return self._with_registers(edge)
        if (arming := self._masker.arming(branch, taken=taken)) is None:
            self._unarmed.add(branch.address)
        return self._with_registers(edge, arming)

    def _goal(self, address: int) -> Goal:
        return CodeLabel(address) if address in self._copied and address not in self.move.detours else address

    def _choose_in_line(self) -> dict[int, _Guard]:
        """For each target, the one guard that lies right before it, and so saves its branches a jump."""
        taken: defaultdict[int, Counter[_Guard]] = defaultdict(Counter)
        falling: dict[int, tuple[_Guard, int]] = {}
        for block in (each for each in self.move.blocks if each.last.address in self.move.moved):
            last, onward = block.last, self._guessed_runs(block, block.end)
            if block.exit is Exit.FALL:
                falling[block.end] = self._with_registers((last.address, block.end)), onward
            elif block.exit is Exit.BRANCH and last.target is not None:
                falling[block.end] = self._guard(last, taken=False), onward
                if (guard := self._guard(last, taken=True)) is not None:
                    taken[last.target][guard] += self._guessed_runs(block, last.target)
        chosen = {}
        for target, saved in taken.items():
            # What runs on into the target has to jump over any guard but its own.
            own, runs = falling.get(target, (None, 0))
            saved.subtract({guard: runs for guard in saved if guard != own})
            [(guard, gain)] = saved.most_common(1)
            if gain > 0 and isinstance(self._goal(target), CodeLabel):
                chosen[target] = guard
        return chosen

    def _guessed_runs(self, block: Block, successor: int) -> int:
        """A profile cannot say, since the same plan must give the same bytes."""
        depth = min(block.loop_depth, self._program.blocks.get(successor, block).loop_depth)
        return int(_ROUNDS**depth) * (_WAY_BACK if successor <= block.address else 1)

    def _runs(self, block: Block) -> Iterator[list[Decoded]]:
        """Stretches that are entered only at the start. A jump, a branch and what stays stand alone."""
        number, was_alone = 0, False

        def stretch(instruction: Decoded) -> int:
            nonlocal number, was_alone
            is_alone = instruction.address not in self.move.moved or instruction.target is not None
            number += is_alone or was_alone or instruction.address in self.move.entries
            was_alone = is_alone
            return number

        runs = (list(run) for _, run in groupby(block.instructions, stretch))
        return (run for run in runs if run[0].address in self._copied)

    def _write(self, run: list[Decoded]) -> None:
        layout, last = self._layout, run[-1]
        self._arrive(run[0].address)
        following = last.address + last.size
        self._falling = (
            None if last.kind in NO_WAY_ON else (following, self._with_registers((last.address, following)))
        )
        if last.address in self._sites and (last.target is not None or last.address not in self.move.moved):
            self._masker.fence(layout, last.address)
            self._masker.barred.add(last.address)
        if last.address not in self.move.moved:
            self._masker.write_jump(last.address, layout, last.address)
            self._falling = None
        elif last.target is None:
            self._masker.write(run, layout)
        elif last.kind is ControlKind.JUMP:
            self._write_guard(self._with_registers((last.address, last.target)), last.address)
            self._masker.write_jump(self._goal(last.target), layout, last.address)
        else:
            goal = self._goal(last.target)
            if (guard := self._guard(last, taken=True)) is not None:
                goal = CodeLabel(last.target, guard)
                if self._in_line.get(last.target) != guard and goal not in self._written:
                    self._aside[goal] = guard
            self._falling = following, self._guard(last, taken=False)
            is_armed = not {guard, self._falling[1]} <= {None, _FENCE}
            self._masker.write_branch(last, goal, layout, is_armed=is_armed)

    def _arrive(self, address: int) -> None:
        guard = self._in_line.get(address)
        if self._falling and self._falling[0] == address and address not in self.move.detours:
            if guard is None:
                guard = self._falling[1]
            elif guard != self._falling[1]:
                self._break_off()
        else:
            self._break_off()
        if address in self._in_line:
            self._layout.place(CodeLabel(address, guard))
        self._write_guard(guard, address)
        self._layout.place(CodeLabel(address))

    def _break_off(self) -> None:
        """Jumps to where the code would run on to, and uses the gap behind that."""
        if self._falling:
            self._write_way(*self._falling)
        for label, guard in self._aside.items():
            self._layout.place(label)
            self._write_way(label.address, guard)
        self._written.update(self._aside)
        self._falling, self._aside = None, {}
        self._layout.align(_ALIGNMENT)

    def _write_way(self, target: int, guard: _Guard) -> None:
        self._write_guard(guard, target)
        self._masker.write_jump(self._goal(target), self._layout, target)

    def _write_guard(self, guard: _Guard, target: int) -> None:
        if guard == _FENCE:
            self._masker.fence(self._layout, target)
        elif guard is not None:
            self._masker.write_arming(guard, self._layout, target)
