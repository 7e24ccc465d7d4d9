"""Chooses how to mask each site in a straight run of x86-64 code, and writes the run with its masks.

Clearing what a read yields is cheapest, as the read need not wait for the branches before it. Poisoning the
address comes next. A barrier before the site is the last resort.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Final, NamedTuple

from specsym.arch.dependence import addresses, only_loads, slots_deciding
from specsym.arch.flow_base import Decoded
from specsym.arch.ir import Flow, Instruction
from specsym.arch.x86 import guards
from specsym.arch.x86.patching import PATCHER
from specsym.arch.x86.poison import Poisoned
from specsym.arch.x86.registers import SP
from specsym.arch.x86_64 import ARCH
from specsym.binary.flow import Program
from specsym.harden.layout import Layout
from specsym.harden.liveness import FLAGS, GENERAL, Liveness
from specsym.harden.trampolines import Edge


class Masking(NamedTuple):
    edges: frozenset[Edge] = frozenset()
    """Those that poison the stack pointer when they are mispredicted."""
    sites: frozenset[int] = frozenset()
    """The accesses to mask, and the instructions that would otherwise make the stack pointer valid again."""


NO_MASKS: Final = Masking()


@dataclass
class _Plan:
    poisoned: dict[int, set[int]] = field(default_factory=dict)
    """By the address of the instruction that the masks come before, their registers."""
    cleared: dict[int, int] = field(default_factory=dict)
    """The register that is cleared after an instruction."""
    unfolded: dict[int, int] = field(default_factory=dict)
    """The register that an instruction's memory operand is loaded into, and cleared in."""
    fenced: set[int] = field(default_factory=set)


def reloads_stack(instruction: Instruction) -> bool:
    return any(slot == SP and slots_deciding(value) != {SP} for slot, value in instruction.writes)


class Masker:
    def __init__(
        self, program: Program, read: Callable[[Decoded], bytes], sites: Set[int], constants: int
    ) -> None:
        self.barred: set[int] = set()
        """The sites that have a barrier before them, as no mask fits."""
        self._read, self._sites, self._constants = read, sites, constants
        at = {each.address: each for block in program.blocks.values() for each in block.instructions}
        self._lift = cache(lambda address: ARCH.lift(read(at[address]), address))
        self._liveness = Liveness(program, self._lift)

    def write(self, run: Sequence[Decoded], layout: Layout) -> None:
        """The run holds no direct jump or branch, and is entered only at its start."""
        plan, is_tested = self._plan(run), False

        def mask(register: int, constant: int, original: int) -> None:
            nonlocal is_tested
            if not is_tested:
                layout.add(guards.TEST_STACK, original)
            layout.move_if(guards.NEGATIVE, register, self._constants + constant, original)
            is_tested = True

        for instruction in run:
            address, code = instruction.address, self._read(instruction)
            for register in sorted(plan.poisoned.get(address, ())):
                mask(register, guards.POISON_AT, address)
            if address in plan.fenced:
                layout.add(PATCHER.fence[0], address)
            if address in plan.unfolded and (parts := guards.unfolded(code, plan.unfolded[address])):
                layout.add(parts[0], address)
                mask(plan.unfolded[address], guards.ZERO_AT, address)
                layout.add(parts[1], address)
            else:
                layout.add_relative(len(code), partial(PATCHER.move, instruction, code), address)
            if is_tested:
                lifted = self._lift(address)
                is_tested = lifted.flow is Flow.NEXT and FLAGS.isdisjoint(_written(lifted))
            if address in plan.cleared:
                mask(plan.cleared[address], guards.ZERO_AT, address + instruction.size)

    def _plan(self, run: Sequence[Decoded]) -> _Plan:
        plan = _Plan()
        for index, instruction in enumerate(run):
            if instruction.address not in self._sites:
                continue
            leading_up = [self._lift(each.address) for each in run[: index + 1]]
            if not (
                _is_spoilt(leading_up, plan)
                or self._clears(instruction, plan)
                or self._spoils(leading_up, plan)
            ):
                plan.fenced.add(instruction.address)
                self.barred.update(each.address for each in run[index:] if each.address in self._sites)
                break
        return plan

    def _clears(self, instruction: Decoded, plan: _Plan) -> bool:
        """Plans to clear what the instruction reads, if that can be done."""
        address, lifted = instruction.address, self._lift(instruction.address)
        results = _written(lifted) - FLAGS
        if lifted.flow is not Flow.NEXT or not only_loads(lifted) or SP in results:
            return False
        is_single = len(results) == 1 and results <= GENERAL
        if is_single and self._liveness.are_flags_dead(address + instruction.size):
            [plan.cleared[address]] = results
            return True
        # Each instruction that can be unfolded sets all the flags, so they are free until it runs.
        can_unfold = guards.unfolded(self._read(instruction), 0)
        if can_unfold and (scratch := self._liveness.dead_register(address)) is not None:
            plan.unfolded[address] = scratch
        return address in plan.unfolded

    def _spoils(self, leading_up: Sequence[Instruction], plan: _Plan) -> bool:
        """Plans to poison what the last one's address is made of, as late as the flags are free for that."""
        site = leading_up[-1]
        needed = slots_deciding(*addresses(site), *(value for slot, value in site.writes if slot == SP))
        for instruction in reversed(leading_up):
            if needed is not None and instruction is not site:
                made = slots_deciding(*(value for slot, value in instruction.writes if slot in needed))
                needed = None if made is None else needed - _written(instruction) | made
            if needed is None or not needed <= GENERAL:
                return False
            if self._liveness.are_flags_dead(instruction.address):
                before = plan.poisoned.get(instruction.address, set())
                trial = replace(plan, poisoned={**plan.poisoned, instruction.address: before | needed - {SP}})
                # More poison must not make an earlier site's address valid again.
                sites = [
                    at
                    for at, each in enumerate(leading_up)
                    if each is site or _is_spoilt(leading_up[: at + 1], plan)
                ]
                if all(_is_spoilt(leading_up[: at + 1], trial) for at in sites):
                    plan.poisoned = trial.poisoned
                    return True
        return False


def _written(instruction: Instruction) -> set[int]:
    return {slot for slot, _ in instruction.writes}


def _is_spoilt(leading_up: Sequence[Instruction], plan: _Plan) -> bool:
    """Whether the plan makes each address of the last instruction invalid, and keeps the poison."""
    poisoned = Poisoned()
    for instruction in leading_up:
        poisoned.known.update(dict.fromkeys(plan.poisoned.get(instruction.address, ()), guards.POISON))
        faults = poisoned.faults(instruction)
        poisoned.run(instruction)
        poisoned.known.pop(plan.unfolded.get(instruction.address, -1), None)
    return faults and poisoned.lasts
