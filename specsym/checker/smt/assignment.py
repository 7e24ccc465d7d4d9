"""Concrete values for the unknowns of two runs, and terms evaluated under them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from specsym.binary.pointers.writable_globals import WritableGlobal
from specsym.checker.smt.evaluation import evaluate
from specsym.machine.memory.initial import ContentKind, InitialMemory
from specsym.machine.values.terms import Content, Overwrite, Space, Term, Unknown, Value


class Byte(NamedTuple):
    space: Space | Overwrite
    address: int


type Key = Unknown | Byte


def is_secret(initial: InitialMemory, key: Key) -> bool:
    if isinstance(key, Unknown):
        return bool(key.abstract.secret)
    if key.space is Space.FLAT:
        return initial.kind_at(key.address) is ContentKind.SECRET
    return key.space is Space.OUTSIDE or (key.space is Space.FOREIGN and initial.all_secret)


class Assignment:
    """Immutable. An unknown that it does not list has its value in the file, or else zero."""

    def __init__(
        self,
        initial: InitialMemory,
        first: Mapping[Key, int] | None = None,
        second: Mapping[Key, int] | None = None,
    ) -> None:
        self.initial = initial
        self.first = first or {}
        self.second = second or {}
        """The secrets in which the second run differs."""
        self._mask = (1 << initial.domain.word_bits) - 1
        self._results: tuple[dict[Term, int], dict[Term, int]] = ({}, {})

    def updated(self, changes: Mapping[Key, int]) -> "Assignment":
        """With the changes in both runs."""
        return Assignment(self.initial, {**self.first, **changes})

    def differing(self, second: Mapping[Key, int]) -> "Assignment":
        other = Assignment(self.initial, self.first, second)
        other._results = (self._results[0], {})
        return other

    def setting(self, unknown: Term, value: int) -> "Assignment":
        if isinstance(unknown, Unknown):
            return self.updated({unknown: value})
        assert isinstance(unknown, Content)
        return self.updated(
            dict(zip(self.bytes_of(unknown, 0), value.to_bytes(unknown.size, "little"), strict=True))
        )

    def bytes_of(self, content: Content, run: int) -> list[Byte]:
        address = self.value(content.operands[0], run)
        return [Byte(content.space, (address + at) & self._mask) for at in range(content.size)]

    def get(self, key: Key, run: int) -> int:
        if run and key in self.second:
            return self.second[key]
        if isinstance(key, Unknown):
            return self.first.get(key, key.abstract.low)
        if key.space is not Space.FLAT:
            return self.first.get(key, 0)
        if variable := self.initial.choice_at(key.address):
            return self._chosen(variable) >> 8 * (key.address - variable.start) & 0xFF
        if key in self.first and self.initial.kind_at(key.address) is not ContentKind.FILE:
            return self.first[key]
        return (self.initial.image.read(key.address, 1) or b"\0")[0]

    def globals(self) -> dict[int, int]:
        """The bytes of each global that holds one of a few constants, and not the file's."""
        image, changed = self.initial.image, dict[int, int]()
        for variable in list(self.initial.choices_met):
            data = self._chosen(variable).to_bytes(variable.size, "little")
            if data != image.read(variable.start, variable.size):
                changed.update(enumerate(data, variable.start))
        return changed

    def _chosen(self, variable: WritableGlobal) -> int:
        """By default the file's value, unless that is impossible, or a pointer that has not been set."""
        image, choices = self.initial.image, variable.possible.values
        default = int.from_bytes(image.read(variable.start, variable.size) or b"", "little")
        if default not in choices or (not default and image.segment_at(max(choices))):
            default = max(choices)
        pieces = enumerate(default.to_bytes(variable.size, "little"), variable.start)
        given = int.from_bytes(bytes(self.first.get(Byte(Space.FLAT, at), b) for at, b in pieces), "little")
        return given if given in choices else default

    def holds(self, conditions: Iterable[Value]) -> bool:
        return all(self.value(condition, 0) and self.value(condition, 1) for condition in conditions)

    def differs(self, value: Value) -> bool:
        return self.value(value, 0) != self.value(value, 1)

    def value(self, value: Value, run: int = 0) -> int:
        if not isinstance(value, Term):
            return value if isinstance(value, int) else value.low
        run = run if self.second and value.abstract.secret else 0
        known = self._results[run].get(value)
        if known is not None:
            return known
        return evaluate(value, self._results[run], self.value if run else None, partial(self._leaf, run=run))

    def used(self, roots: Iterable[Value], run: int) -> list[Term]:
        """The unknowns that the roots' values rest on in that run, nearest first."""
        queue = list(dict.fromkeys(root for root in roots if isinstance(root, Term)))
        seen = set(queue)
        for term in queue:
            if term.made_by("select"):
                self.value(term.operands[0], run)
            for operand in self._needed(term, run if self.second else 0):
                if isinstance(operand, Term) and operand not in seen:
                    seen.add(operand)
                    queue.append(operand)
        return [term for term in queue if term.operation is None]

    def secrets_under(self, roots: Sequence[Value], run: int) -> list[Key]:
        keys = (key for unknown in self.used(roots, run) for key in self.keys_of(unknown, run))
        return [key for key in dict.fromkeys(keys) if is_secret(self.initial, key)]

    def keys_of(self, unknown: Term, run: int) -> list[Key]:
        if isinstance(unknown, Content):
            return [*self.bytes_of(unknown, run)]
        assert isinstance(unknown, Unknown)
        return [unknown]

    def _known(self, value: Value, run: int) -> int | None:
        if isinstance(value, Term):
            return self._results[run if value.abstract.secret else 0].get(value)
        return value if isinstance(value, int) else value.low

    def _needed(self, term: Term, run: int) -> tuple[Value, ...]:
        """A selection needs its condition, and then only the arm that it takes."""
        if not term.made_by("select"):
            return term.operands
        condition = self._known(term.operands[0], run)
        return term.operands[:1] if condition is None else (term.operands[0], term.operands[2 - condition])

    def _leaf(self, term: Term, run: int) -> int:
        if isinstance(term, Content) and term.space is Space.FLAT:
            # A table of the file's is read again and again, in each trial.
            address = self.value(term.operands[0], run)
            if (filed := self.initial.file_value(address, term.size)) is not None:
                return filed
        return sum(self.get(key, run) << 8 * at for at, key in enumerate(self.keys_of(term, run)))
