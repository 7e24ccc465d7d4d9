"""Finds where an indirect jump may go: the entries of a table, or wherever a pointer leads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice, pairwise, permutations, product, takewhile

from specsym.arch.flow_base import ADDED, CALLS, ControlKind, Decoded
from specsym.binary.cfg.slicing import Slice, Slicer
from specsym.binary.cfg.terms import (
    Applied,
    Input,
    LoadTerm,
    SliceTerm,
    UnknownTerm,
    parts,
    substitute,
    subterms,
)
from specsym.binary.cfg.walk import Walk

_LARGEST_TABLE = 8192
_LONGEST_PATH = 48
_MOST_SLICES = 40
_SLICES_FOR_A_BOUND = 12
_MOST_BASES = 8


class JumpKind(Enum):
    BOUNDED = auto()
    UNBOUNDED = auto()
    POINTER = auto()
    UNRESOLVED = auto()


@dataclass(frozen=True)
class Resolution:
    shape: JumpKind
    targets: frozenset[int] = frozenset()


def _no_memory(_address: int, _size: int) -> None:
    return None


def _index_chain(target: SliceTerm) -> list[SliceTerm]:
    """The terms from the target down towards its index, for as long as one alone decides the target."""
    chain = [target]
    while True:
        varying = {part for part in parts(chain[-1]) if not isinstance(part, int)}
        if len(varying) != 1:
            return chain
        chain.append(varying.pop())


def _largest(term: SliceTerm) -> int | None:
    """A bound that the term's own form gives."""
    if not isinstance(term, Applied):
        return None
    name, last = term.operation.name, term.operands[-1]
    if name == "and":
        return min((operand for operand in term.operands if isinstance(operand, int)), default=None)
    if name == "lshr" and isinstance(last, int):
        return (1 << max(term.operation.bits - last, 0)) - 1
    return 1 if term.operation.bits == 1 else None


def _is_operation(term: SliceTerm, *names: str) -> bool:
    return isinstance(term, Applied) and term.operation.name in names


def _allowed(
    index: SliceTerm, conditions: tuple[tuple[SliceTerm, int], ...], word_bits: int
) -> list[int] | None:
    """The values that the index can have, if the path's branches or its own form keep them few."""
    tests = [test for test in conditions if isinstance(substitute(test[0], {index: 0}, _no_memory), int)]
    bits = 8 * index.size if isinstance(index, LoadTerm) else word_bits
    mask = (1 << (index.operation.bits if isinstance(index, Applied) else bits)) - 1

    def passes(value: int) -> bool:
        return all(substitute(test, {index: value & mask}, _no_memory) == wanted for test, wanted in tests)

    largest = _largest(index)
    if largest is not None and largest < 256:
        impossible = ~largest if _is_operation(index, "and") else 0
        return [value for value in range(largest + 1) if passes(value) and not value & impossible]
    # The lowest byte is 0xff in each, for a comparison that looks no further.
    if not tests or any(passes(value) for value in (_LARGEST_TABLE - 1, 0x7FFF, 0x7FFFFFFF)):
        return None
    values: list[int] = []
    for value in range(min(_LARGEST_TABLE, mask + 1)):
        if passes(value):
            values.append(value)
        elif value > (values[-1] + 8 if values else 256):  # Other tests may leave a few holes.
            break
    negative = list(takewhile(passes, range(-1, -_LARGEST_TABLE, -1)))
    return values + [value & mask for value in negative]


def _bases(term: SliceTerm) -> Iterator[SliceTerm]:
    """The unknowns that are added, unscaled, into the target or the address of its table entry."""
    if isinstance(term, Input | UnknownTerm):
        yield term
    elif isinstance(term, LoadTerm):
        yield from _bases(term.address)
    elif isinstance(term, Applied) and term.operation.name in ("add", "sub", "sext", "zext", "shl"):
        for operand in term.operands:
            if term.operation.name != "shl" or isinstance(operand, Applied):
                yield from _bases(operand)


class Resolver:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._slicer = Slicer(walk)
        self._budget = 0
        self._relying: defaultdict[int, set[Decoded]] = defaultdict(set)
        self._scanned: dict[tuple[int, SliceTerm], frozenset[int]] = {}

    def resolve(self, jump: Decoded) -> Resolution:
        self._budget = _MOST_SLICES
        self._slicer.forget_missing_constants()
        return self._along(self._extend([jump]), Resolution(JumpKind.POINTER))

    def outdated(self, joins: Iterable[int]) -> set[Decoded]:
        """The jumps whose answer assumed that control cannot join a path at one of these addresses."""
        return {jump for address in joins for jump in self._relying.pop(address, ())}

    def _extend(self, path: list[Decoded]) -> list[Decoded]:
        """Go back as far as a merge of paths, or to just after a second branch."""
        added = [path[0]]
        while len(added) < _LONGEST_PATH:
            before = self._walk.predecessors(added[-1].address)
            if len(before) != 1 or (before[0].kind is ControlKind.BRANCH and any(map(_is_branch, added))):
                break
            added.append(before[0])
        return added[:0:-1] + path

    def _along(self, path: list[Decoded], so_far: Resolution) -> Resolution:
        """The answer for all the paths that end with this one. `so_far` is that for a shorter one."""
        self._budget -= 1
        for step in path[1:]:
            self._relying[step.address].add(path[-1])
        sliced = self._slicer.run(path)
        if sliced is None:
            return Resolution(JumpKind.UNRESOLVED)
        if self._is_settled_pointer(sliced.target):
            return Resolution(JumpKind.POINTER)
        found = self._judge(sliced, path)
        if found.targets:
            self._budget = min(self._budget, _SLICES_FOR_A_BOUND)
        if so_far.targets and not found.targets:
            found = so_far
        before = [step for step in self._walk.predecessors(path[0].address) if step not in path]
        length = sum(step.kind not in ADDED for step in path)
        if found.shape is JumpKind.BOUNDED or length >= _LONGEST_PATH or not 0 < len(before) <= self._budget:
            return found
        self._relying[path[0].address].add(path[-1])
        longer = [self._along(self._extend([step, *path]), found) for step in before]
        # A way in from a call that gives no table is taken for a call that does not return.
        if any(result.targets for result in longer):
            kept = zip(before, longer, strict=True)
            longer = [result for step, result in kept if result.targets or not self._follows_call(step)]
        targets = frozenset().union(*(result.targets for result in longer))
        return Resolution(max((result.shape for result in longer), key=lambda shape: shape.value), targets)

    def _follows_call(self, step: Decoded | None) -> bool:
        while step and step.kind is ControlKind.PADDING:
            step = self._walk.falls_from.get(step.address)
        return step is not None and step.kind in CALLS

    def _is_settled_pointer(self, target: SliceTerm) -> bool:
        """Whether a longer path would say nothing more. It may, of what was read from the stack."""
        if isinstance(target, LoadTerm):
            stack = Input(self._walk.evidence.arch.convention.stack_pointer)
            return not self._is_indexed(target) and stack not in subterms(target)
        return _is_operation(target, "xor")

    def _judge(self, sliced: Slice, path: list[Decoded]) -> Resolution:
        tables = [table for based in self._with_bases(sliced, path[0]) if (table := self._table(based, path))]
        if tables:
            shape = max((table.shape for table in tables), key=lambda shape: shape.value)
            if sliced.may_be_overwritten:
                shape = JumpKind.UNRESOLVED
            return Resolution(shape, frozenset().union(*(table.targets for table in tables)))
        return Resolution(JumpKind.POINTER if _is_pointer(sliced.target) else JumpKind.UNRESOLVED)

    def _with_bases(self, sliced: Slice, first: Decoded) -> Iterator[Slice]:
        """The slice with each choice of constants for the registers that were set before the path."""
        if isinstance(sliced.target, Input | UnknownTerm) or not self._is_indexed(sliced.target):
            yield sliced
            return
        choices: dict[SliceTerm, frozenset[int]] = {}
        for base in dict.fromkeys(_bases(sliced.target)):
            if isinstance(base, Input) and base.slot != self._walk.evidence.arch.convention.stack_pointer:
                choices[base] = self._slicer.constants(base.slot, first.address)
            elif isinstance(base, UnknownTerm) and base.number >= 0:
                choices[base] = self._slicer.constants(base.number, base.origin)
        mapped = self._walk.evidence.read
        addresses = {
            base: [v for v in sorted(values) if mapped(v, 1) is not None] for base, values in choices.items()
        }
        addresses = {base: values for base, values in addresses.items() if values}
        if not addresses and (got := self._walk.evidence.got) and isinstance(sliced.target, Applied):
            # i386 adds each entry to the address of the GOT, which it may have kept on the stack.
            for part, other in permutations(sliced.target.operands, 2):
                if not isinstance(part, int) and part in subterms(other):
                    addresses = {part: [got]}
        for values in islice(product(*addresses.values()), _MOST_BASES):
            known = dict(zip(addresses, values, strict=True))
            yield Slice(substitute(sliced.target, known, _no_memory), sliced.conditions)

    @staticmethod
    def _is_indexed(target: SliceTerm) -> bool:
        """False for a plain field of a structure, which is not worth the search for constants."""
        address = target.address if isinstance(target, LoadTerm) else None
        if isinstance(address, Applied):
            return address.operation.name != "add" or any(
                isinstance(operand, Applied) or not isinstance(address.operands[1], int)
                for operand in address.operands
            )
        return address is None

    def _table(self, sliced: Slice, path: list[Decoded]) -> Resolution | None:
        jump, target = path[-1], substitute(sliced.target, {}, self._walk.evidence.read_constant)
        if isinstance(target, int):
            local = self._is_label(target, jump)
            return Resolution(JumpKind.BOUNDED, frozenset({target})) if local else None
        chain = _index_chain(target)
        entry = next((term for term in chain if isinstance(term, LoadTerm)), None)
        indices = chain[chain.index(entry) + 1 :] if entry else chain
        for index in indices:
            values = _allowed(index, sliced.conditions, self._walk.evidence.arch.bits)
            if values and (targets := self._read_all(target, index, values, jump)):
                return Resolution(JumpKind.BOUNDED, targets)
        if entry is None or len(indices) < 2:
            return None
        scaled = (below for above, below in pairwise(indices) if _is_operation(above, "shl", "mul"))
        position = indices[1] if entry.size == 1 else next(scaled, None)
        if position is None:
            return None
        key = (jump.address, substitute(target, {position: 0}, _no_memory))
        if key not in self._scanned:
            self._scanned[key] = frozenset(self._read_while_local(target, entry, position, jump))
        targets = self._scanned[key]
        return Resolution(JumpKind.UNBOUNDED, targets) if targets else None

    def _read_all(
        self, target: SliceTerm, index: SliceTerm, values: list[int], jump: Decoded
    ) -> frozenset[int] | None:
        targets = set()
        for value in values:
            found = substitute(target, {index: value}, self._walk.evidence.read_constant)
            frame = self._walk.listing.frame_at(jump.address)
            if frame and found == frame.end:  # Where compilers send the cases that cannot occur.
                continue
            if not isinstance(found, int) or not self._walk.listing.may_start_instruction(found):
                return None
            targets.add(found)
        # A table of function pointers may be written to, and its jump is a tail call.
        if isinstance(target, LoadTerm) and not any(self._is_label(found, jump) for found in targets):
            return None
        return frozenset(targets)

    def _read_while_local(
        self, target: SliceTerm, entry: LoadTerm, index: SliceTerm, jump: Decoded
    ) -> Iterator[int]:
        read = self._walk.evidence.read
        frame = self._walk.listing.frame_at(jump.address)
        first = substitute(entry.address, {index: 0}, read)
        section = self._walk.evidence.surroundings(first) if isinstance(first, int) else None
        for value in range(_LARGEST_TABLE):
            place = substitute(entry.address, {index: value}, read)
            if not (section and isinstance(place, int) and place < section[1]):
                return
            found = substitute(target, {index: value}, read)
            if not isinstance(found, int) or (value and place in self._walk.constants):
                return
            if frame and found == frame.end:
                continue
            if not (self._is_label(found, jump) or self._may_be_cold(found)):
                return
            yield found

    def _may_be_cold(self, address: int) -> bool:
        """The cold part of a function that keeps no frame looks like a function that nothing names."""
        walk = self._walk
        frame = walk.listing.frame_at(address)
        named = (walk.called, walk.constants, walk.evidence.entries, walk.evidence.pointers)
        if frame is None or any(frame.start in each for each in named):
            return False
        return walk.listing.may_start_instruction(address)

    def _is_label(self, address: int, jump: Decoded) -> bool:
        is_function = address in self._walk.called or address in self._walk.evidence.entries
        return not is_function and self._is_local(address, jump)

    def _is_local(self, address: int, jump: Decoded) -> bool:
        """Whether the address may belong to the jump's function, or to its cold part."""
        listing = self._walk.listing
        if not listing.may_start_instruction(address):
            return False
        home, frame = listing.frame_at(jump.address), listing.frame_at(address)
        if home is None:
            low, high = sorted((address, jump.address))
            return frame is None and not any(low < start <= high for start in self._walk.called)
        if frame is None or frame is home:
            return frame is home
        return frame.starts_inside_a_frame or (home.starts_inside_a_frame and address != frame.start)


def _is_branch(step: Decoded) -> bool:
    return step.kind is ControlKind.BRANCH


def _is_pointer(target: SliceTerm) -> bool:
    """Whether the target is a value that was passed, returned or loaded, and not one worked out here."""
    if _is_operation(target, "xor"):  # glibc keeps its function pointers encrypted.
        return True
    if isinstance(target, Applied):
        return target.operation.name == "select" and all(map(_is_pointer, target.operands[1:]))
    return not isinstance(target, UnknownTerm) or target.number >= 0
