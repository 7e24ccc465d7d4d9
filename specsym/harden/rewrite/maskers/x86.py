"""Chooses how to mask each site in a straight run of x86-64 code, and writes the run with its masks.

Clearing what a read yields is cheapest, as the read need not wait for the branches before it. Poisoning a
copy of the address comes next, then the address's own registers. A barrier is the last resort.
"""

from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Final, NamedTuple

from specsym.arch.dependence import addresses, leaves_of, only_loads, slots_deciding
from specsym.arch.flow_base import ControlKind, Decoded
from specsym.arch.ir import Flow, Get, Instruction, Store
from specsym.arch.poison import Poisoned
from specsym.arch.x86 import guards, splitting
from specsym.arch.x86.guards import FLAGS
from specsym.arch.x86.patching import PATCHER
from specsym.arch.x86.registers import SP, RegisterFile
from specsym.binary.cfg import Block
from specsym.harden.rewrite.layout import CodeLayout, Form, Goal
from specsym.harden.rewrite.masks import Masker

_GENERAL: Final = frozenset(range(RegisterFile(64).count))
_FARTHEST_MASK: Final = 16
"""How many instructions before its site a mask may go."""


@dataclass
class _Plan:
    poisoned: dict[int, set[int]] = field(default_factory=dict)
    """By the address of the instruction that the masks come before, their registers."""
    cleared: dict[int, int] = field(default_factory=dict)
    """The register that is cleared after an instruction."""
    unfolded: dict[int, int] = field(default_factory=dict)
    """The register that an instruction's memory operand is loaded into, and cleared in."""
    rebased: dict[int, int] = field(default_factory=dict)
    """The register that an instruction's address is computed in, and poisoned in."""
    fenced: set[int] = field(default_factory=set)


class _WithRegisters(NamedTuple):
    wrong: int | None
    armed: tuple[int, ...]
    masked: tuple[int, ...]


class X86Masker(Masker):
    CONSTANTS = guards.CONSTANTS
    FILLER = PATCHER.trap

    def can_copy(self, block: Block) -> bool:
        return True

    def stays(self, block: Block, instruction: Decoded) -> bool:
        return instruction.kind is ControlKind.BRANCH and guards.condition_of(self._read(instruction)) is None

    def arming(self, branch: Decoded, *, taken: bool) -> int | None:
        """The condition under which the edge is the wrong one."""
        condition = guards.condition_of(self._read(branch))
        return None if condition is None else condition ^ taken

    def can_mask_register(self, slot: int, address: int) -> bool:
        return slot in _GENERAL - {SP} and self._liveness.are_flags_dead(address)

    def with_registers(self, arming: Hashable, armed: Sequence[int], masked: Sequence[int]) -> Hashable:
        assert isinstance(arming, int | None)
        return _WithRegisters(arming, tuple(armed), tuple(masked))

    def write_arming(self, arming: Hashable, layout: CodeLayout, original: int) -> None:
        assert isinstance(arming, int | _WithRegisters)
        wrong, armed, masked = (arming, (), ()) if isinstance(arming, int) else arming
        if wrong is not None:
            for register in (SP, *armed):
                self._move_if(wrong, register, guards.POISON_AT, layout, original)
        if masked:
            layout.add(guards.TEST_STACK, original)
        for register in masked:
            self._move_if(guards.NEGATIVE, register, guards.POISON_AT, layout, original)

    def write_branch(self, branch: Decoded, goal: Goal, layout: CodeLayout, *, is_armed: bool) -> None:
        layout.transfer(_forms(guards.condition_of(self._read(branch))), goal, branch.address)

    def write_jump(self, goal: Goal, layout: CodeLayout, original: int) -> None:
        layout.transfer(_forms(None), goal, original)

    def _move_if(
        self, condition: int, register: int, constant: int, layout: CodeLayout, original: int
    ) -> None:
        encode = partial(guards.conditional_move, condition, register, self._constants + constant)
        layout.add_relative(guards.MOVE_SIZE, encode, original)

    def write(self, run: Sequence[Decoded], layout: CodeLayout) -> None:
        plan, is_tested = self._plan(run), False

        def mask(register: int, constant: int, original: int) -> None:
            nonlocal is_tested
            if not is_tested:
                layout.add(guards.TEST_STACK, original)
            self._move_if(guards.NEGATIVE, register, constant, layout, original)
            is_tested = True

        for instruction in run:
            address, code = instruction.address, self._read(instruction)
            for register in sorted(plan.poisoned.get(address, ())):
                mask(register, guards.POISON_AT, address)
            if address in plan.fenced:
                self.fence(layout, address)
            if address in plan.unfolded and (parts := splitting.unfolded(code, plan.unfolded[address])):
                layout.add(parts[0], address)
                mask(plan.unfolded[address], guards.ZERO_AT, address)
                layout.add(parts[1], address)
            elif address in plan.rebased and (parts := splitting.rebased(code, plan.rebased[address])):
                layout.add(parts[0], address)
                mask(plan.rebased[address], guards.POISON_AT, address)
                layout.add(parts[1], address)
            else:
                layout.add_relative(len(code), partial(PATCHER.move, instruction, code), address)
            if is_tested:
                lifted = self.lift(address)
                keeps_flags = FLAGS.isdisjoint(_written(lifted)) and not guards.spoils_flags(lifted)
                is_tested = lifted.flow is Flow.NEXT and keeps_flags
            if address in plan.cleared:
                mask(plan.cleared[address], guards.ZERO_AT, address + instruction.size)

    def _plan(self, run: Sequence[Decoded]) -> _Plan:
        plan = _Plan()
        if self._sites.isdisjoint(each.address for each in run):
            return plan
        states = [Poisoned(self._arch)]
        for index, instruction in enumerate(run):
            lifted = self.lift(instruction.address)
            is_open = instruction.address in self._sites and not _is_spoilt(lifted, states[index])
            if is_open and not (self._clears(instruction, plan) or self._rebases(instruction, plan)):
                start = max(index - _FARTHEST_MASK, 0)
                near = [self.lift(each.address) for each in run[start : index + 1]]
                if not (changed := self._spoil(near, states[start:], plan)):
                    plan.fenced.add(instruction.address)
                    self.barred.update(each.address for each in run[index:] if each.address in self._sites)
                    break
                states[start:] = changed
            states.append(_after(lifted, states[index], plan))
        return plan

    def _clears(self, instruction: Decoded, plan: _Plan) -> bool:
        """Plans to clear what the instruction reads, if that can be done."""
        address, lifted = instruction.address, self.lift(instruction.address)
        results = _written(lifted) - FLAGS
        if lifted.flow is not Flow.NEXT or not only_loads(lifted) or SP in results:
            return False
        is_single = len(results) == 1 and results <= _GENERAL
        if is_single and self._liveness.are_flags_dead(address + instruction.size):
            [plan.cleared[address]] = results
            return True
        # Each instruction that can be unfolded sets all the flags, so they are free until it runs.
        can_unfold = splitting.unfolded(self._read(instruction), 0)
        if can_unfold and (scratch := self._scratch(instruction)) is not None:
            plan.unfolded[address] = scratch
        return address in plan.unfolded

    def _rebases(self, instruction: Decoded, plan: _Plan) -> bool:
        """Plans to poison a copy of the address, unless its own register will do as well.

        Whatever uses a masked register waits for all earlier branches, as the next round's loads would.
        """
        address, lifted = instruction.address, self.lift(instruction.address)
        used = (slots_deciding(*addresses(lifted)) or set()) - {SP}
        is_spent = len(used) == 1 and used == set(self._dead_after(instruction, used))
        if is_spent or not used or SP in _written(lifted) or not self._liveness.are_flags_dead(address):
            return False
        scratch = self._scratch(instruction)
        if scratch is not None and splitting.rebased(self._read(instruction), scratch):
            plan.rebased[address] = scratch
        return address in plan.rebased

    def _scratch(self, instruction: Decoded) -> int | None:
        """A register that is free once the instruction's address is known."""
        lifted = self.lift(instruction.address)
        stored = (effect.value for effect in lifted.effects if isinstance(effect, Store))
        values = leaves_of(*stored, *(value for _, value in lifted.writes))
        busy = {SP, *_written(lifted), *(leaf.slot for leaf in values if isinstance(leaf, Get))}
        return next(self._dead_after(instruction, _GENERAL - busy), None)

    def _dead_after(self, instruction: Decoded, among: Set[int]) -> Iterator[int]:
        return self._liveness.dead_registers(instruction.address + instruction.size, sorted(among))

    def _spoil(
        self, near: Sequence[Instruction], states: list[Poisoned], plan: _Plan
    ) -> list[Poisoned] | None:
        """Plans to poison what the last one's address is made of, as late as the flags are free for that.

        `states` has what is known before each instruction, and the result has what is known then.
        """
        site = near[-1]
        needed = slots_deciding(*addresses(site), *(value for slot, value in site.writes if slot == SP))
        for index, instruction in reversed(list(enumerate(near))):
            if needed is not None and instruction is not site:
                made = slots_deciding(*(value for slot, value in instruction.writes if slot in needed))
                needed = None if made is None else needed - _written(instruction) | made
            if needed is None or not needed <= _GENERAL:
                return None
            if not self._liveness.are_flags_dead(instruction.address):
                continue
            # What an earlier mask has cleared or poisoned steers nothing, and mostly needs no second one.
            for masked in (needed - states[index].known.keys(), needed):
                if trial := _spoilt_by(masked, near[index:], states[index:], plan):
                    fresh = {slot for slot in masked - {SP} if states[index].known.get(slot) != guards.POISON}
                    plan.poisoned[instruction.address] = plan.poisoned.get(instruction.address, set()) | fresh
                    return [*states[:index], *trial]
        return None


def _forms(condition: int | None) -> tuple[Form, Form]:
    return (
        lambda address, target: (guards.transfer(condition, address, target, short=True),),
        lambda address, target: (guards.transfer(condition, address, target, short=False),),
    )


def _written(instruction: Instruction) -> set[int]:
    return {slot for slot, _ in instruction.writes}


def _after(instruction: Instruction, state: Poisoned, plan: _Plan) -> Poisoned:
    state = state.with_poison(())
    state.run(instruction)
    for scratches in (plan.unfolded, plan.rebased):
        state.known.pop(scratches.get(instruction.address, -1), None)
    if instruction.address in plan.cleared:
        state.known[plan.cleared[instruction.address]] = 0
    return state


def _spoilt_by(
    masked: set[int], code: Sequence[Instruction], states: Sequence[Poisoned], plan: _Plan
) -> list[Poisoned] | None:
    """What is known before each instruction, if masks on those registers before the first spoil the last."""
    trial = [states[0].with_poison(masked)]
    for each, following in pairwise(code):
        trial.append(_after(each, trial[-1], plan).with_poison(plan.poisoned.get(following.address, ())))
    # More poison must not make an earlier address valid again.
    steps = zip(code, states, trial, strict=True)
    wanted = ((each, new) for each, old, new in steps if each is code[-1] or _is_spoilt(each, old))
    return trial if all(_is_spoilt(each, new) for each, new in wanted) else None


def _is_spoilt(instruction: Instruction, state: Poisoned) -> bool:
    """Whether each of its addresses is invalid, and it keeps the stack pointer poisoned."""
    return state.faults(instruction) and _after(instruction, state, _Plan()).lasts
