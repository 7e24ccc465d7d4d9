"""Works out what an indirect jump's target is made of, along the paths that lead to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from specsym.arch import ir
from specsym.arch.flow_base import ADDED, CALLS, ControlKind, Decoded
from specsym.binary.cfg.terms import (
    Input,
    LoadTerm,
    PathInterpreter,
    SliceTerm,
    UnknownTerm,
    substitute,
    subterms,
)
from specsym.binary.cfg.walk import Walk

_NO_EFFECT = (*ADDED, ControlKind.PADDING, ControlKind.INDIRECT_JUMP)
_FURTHEST_DEFINITION = 20_000
_DEEPEST_DEFINITION = 3


@dataclass(frozen=True)
class Slice:
    target: SliceTerm
    conditions: tuple[tuple[SliceTerm, int], ...]
    """Each branch's condition, with the value that it has on this path."""
    may_be_overwritten: bool = False
    """The target waited in memory, where something else may have taken its place."""


class Slicer:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._arch = walk.evidence.arch
        self._lifted: dict[int, ir.Instruction] = {}
        self._constants: dict[tuple[int, int], frozenset[int]] = {}

    def run(self, path: Sequence[Decoded]) -> Slice | None:
        """`path` ends with the jump. None if the jump cannot be lifted."""
        trace = PathInterpreter()
        conditions = []
        for step, following in pairwise(path):
            condition = self._step(trace, step)
            if condition is not None and step.target != step.address + step.size:
                conditions.append((condition, int(following.address == step.target)))
        thunk = self._walk.thunk(path[-1])
        jump = self._lift(thunk.thunk_store if thunk and thunk.thunk_store else path[-1].address)
        stored = [effect.value for effect in jump.effects if isinstance(effect, ir.Store)]
        target = stored[0] if thunk and stored else jump.target
        if target is None:
            return None
        trace.begin(jump)
        value, may_be_overwritten = trace.value(target), False
        while isinstance(value, LoadTerm) and (spilled := trace.stored_before(value)) is not None:
            value, may_be_overwritten = spilled, True
        return Slice(value, tuple(conditions), may_be_overwritten)

    def constants(self, slot: int, address: int, depth: int = 0) -> frozenset[int]:
        """The constants that the register may have been given, on the ways to the instruction there."""
        if (slot, address) not in self._constants:
            self._constants[slot, address] = frozenset(
                value
                for definition in self._definitions(slot, address)
                for value in self._defined(slot, definition, depth)
            )
        return self._constants[slot, address]

    def forget_missing_constants(self) -> None:
        """More code may be known by now."""
        self._constants = {key: values for key, values in self._constants.items() if values}

    def _definitions(self, slot: int, address: int) -> list[Decoded]:
        found, visited, pending = [], {address}, [address]
        while pending and len(visited) < _FURTHEST_DEFINITION:
            for step in self._walk.predecessors(pending.pop()):
                if step.address in visited:
                    continue
                visited.add(step.address)
                if self._writes(step, slot):
                    found.append(step)
                else:
                    pending.append(step.address)
        return found

    def _writes(self, step: Decoded, slot: int) -> bool:
        if step.kind in CALLS:
            # Compilers keep values in scratch registers across calls to functions that they can see.
            reader = self._address_reader(step)
            return slot == (self._arch.convention.result if reader is None else reader)
        if step.kind in _NO_EFFECT or step.kind is ControlKind.BRANCH:
            return False
        return any(written == slot for written, _ in self._lift(step.address).writes)

    def _defined(self, slot: int, definition: Decoded, depth: int) -> frozenset[int]:
        trace = PathInterpreter()
        before = self._walk.falls_from.get(definition.address)
        if before and before.kind is ControlKind.ANCHORED and before.mnemonic == "call":  # call 1f; 1: pop
            self._step(trace, before)
        self._step(trace, definition)
        value = trace.registers.get(slot)
        if isinstance(value, int):
            return frozenset({value})
        inputs = {term for term in subterms(value) if isinstance(term, Input)} if value else set()
        if value is None or len(inputs) != 1 or depth == _DEEPEST_DEFINITION:
            return frozenset()
        source = inputs.pop()
        results = (
            substitute(value, {source: constant}, lambda _address, _size: None)
            for constant in self.constants(source.slot, definition.address, depth + 1)
        )
        return frozenset(result for result in results if isinstance(result, int))

    def _step(self, trace: PathInterpreter, step: Decoded) -> SliceTerm | None:
        """Run one instruction, and give its condition if it is a branch."""
        if step.kind in _NO_EFFECT:
            return None
        if step.kind in CALLS:
            if (reader := self._address_reader(step)) is not None:
                trace.registers[reader] = step.address + step.size
            else:
                clobbered = self._arch.convention.clobbered
                trace.registers.update({slot: UnknownTerm(step.address, slot) for slot in clobbered})
                trace.forget_memory()
            return None
        lifted = self._lift(step.address)
        trace.begin(lifted)
        condition = None if lifted.condition is None else trace.value(lifted.condition)
        trace.finish(lifted)
        return condition

    def _address_reader(self, call: Decoded) -> int | None:
        """The register that the callee sets to its return address, if it does no more: i386's PC thunks."""
        if self._arch.bits != 32 or call.kind is not ControlKind.CALL or call.target is None:
            return None
        first = self._walk.listing.at(call.target)
        second = first and self._walk.listing.at(first.address + first.size)
        if not second or second.kind not in (ControlKind.RETURN, ControlKind.JUMP):
            return None
        trace, lifted = PathInterpreter(), self._lift(call.target)
        trace.begin(lifted)
        trace.finish(lifted)
        return_address = LoadTerm(Input(self._arch.convention.stack_pointer), self._arch.word)
        return next((slot for slot, value in trace.registers.items() if value == return_address), None)

    def _lift(self, address: int) -> ir.Instruction:
        if address not in self._lifted:
            code = self._walk.listing.read(address, self._arch.longest_instruction)
            self._lifted[address] = self._arch.lift(code, address)
        return self._lifted[address]
