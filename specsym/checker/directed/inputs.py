"""The inputs of one run. Each gets its value when the run first needs it."""

import random
from collections.abc import Iterator
from itertools import cycle
from typing import Final, NamedTuple

from specsym.checker.smt.assignment import Assignment, Key
from specsym.machine.memory.initial import InitialMemory
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Choice, Content, Space, Term, Unknown

DEPENDENT: Final = 1 << 256
"""The support of every `Dependent`. No input has this bit."""

_BYTES: Final = bytes(range(256))
_STYLES: Final = ((120, b"ab"), (3, _BYTES), (40, b"\0\1"), (0, b"\0"), (300, _BYTES), (1, b"0 a\n"))
"""A size for numbers, and the bytes to pick from. The first overruns small tables, with text that repeats."""
_NUMBER_BITS: Final = 32


class Dependent(Unknown):
    """A number that varies with the inputs in no known way, such as the entry of a table that they pick."""

    __slots__ = ("value",)

    def __init__(self, abstract: AbstractValue, value: int) -> None:
        super().__init__(abstract, DEPENDENT, "")
        self.value = value


class Seed(NamedTuple):
    """What inputs hold, unless the search has set them."""

    number: int
    magnitude: int
    letters: bytes

    def pick(self, chance: random.Random, bits: int, *, is_element: bool) -> int:
        """Single numbers are all alike, so that one is as large as the next needs. An array's vary."""
        if bits < _NUMBER_BITS:
            return chance.choice(self.letters)
        if is_element or self.number >= len(_STYLES):
            return chance.randint(0, self.magnitude)
        return self.magnitude


def seeds(count: int) -> Iterator[Seed]:
    return (Seed(number, *style) for number, style in zip(range(count), cycle(_STYLES)))


def _turn_of(unknown: Unknown) -> tuple[bool, int] | None:
    """Each run makes new terms for what comes from outside, so those go by their order."""
    if isinstance(unknown, Choice):
        return True, unknown.number
    return None if unknown.index is None else (False, unknown.index)


class RunInputs(Assignment):
    """Unlike its base it grows, so the solver is given a `snapshot`."""

    first: dict[Key, int]

    def __init__(self, initial: InitialMemory, seed: Seed) -> None:
        super().__init__(initial)
        self._seed = seed
        self.objects = 0
        """How many have been given to pointers, in this run and those that it comes from."""
        self.needed: dict[Term, None] = {}
        """Those that have had a say in the run so far."""
        self._from_outside: dict[tuple[bool, int], int] = {}
        self._readers: set[int] = set()
        self._chance = random.Random(seed.number)

    def successor(self, given: Assignment) -> "RunInputs":
        """For another run, with those values."""
        inputs = RunInputs(self.initial, self._seed)
        inputs.objects, inputs._chance = self.objects, self._chance
        for key, value in given.first.items():
            if isinstance(key, Unknown) and (turn := _turn_of(key)):
                inputs._from_outside[turn] = value
            elif not isinstance(key, Dependent):
                inputs.first[key] = value
        return inputs

    def snapshot(self) -> Assignment:
        return self.updated({})

    def change(self, unknown: Term, value: int) -> None:
        self.first.update(self.setting(unknown, value).first)
        self._results = ({}, {})

    def _leaf(self, term: Term, run: int) -> int:
        if term not in self.needed and not (isinstance(term, Content) and term.space is Space.OUTSIDE):
            self.needed[term] = None
            self._fill(term)
        return super()._leaf(term, run)

    def _fill(self, term: Term) -> None:
        abstract = term.abstract
        value = self._seed.pick(self._chance, abstract.bits, is_element=abstract.read in self._readers)
        if isinstance(term, Content):
            self._readers.add(abstract.read)
        if isinstance(term, Dependent):
            self.first[term] = term.value
        elif isinstance(term, Unknown):
            # Outside code succeeds, and does as little as it can.
            value = value if _allows(abstract, value) and not isinstance(term, Choice) else abstract.low
            turn = _turn_of(term)
            if turn in self._from_outside and _allows(abstract, self._from_outside[turn]):
                value = self._from_outside[turn]
            self.first.setdefault(term, value)
        elif isinstance(term, Content):
            keys = self.bytes_of(term, 0)
            # A global starts as the file has it.
            if term.space is not Space.FLAT or not self.initial.image.segment_at(keys[0].address):
                for key, byte in zip(keys, value.to_bytes(term.size, "little"), strict=True):
                    self.first.setdefault(key, byte)


def _allows(abstract: AbstractValue, value: int) -> bool:
    return abstract.low <= value <= abstract.high and value & ~abstract.unknown == abstract.known
