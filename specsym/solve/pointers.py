"""Gives each undeclared pointer an object of its own, so that a witness can be replayed."""

from functools import reduce
from typing import Final

from specsym.arch.base import Layout
from specsym.machine.shapes import Shape
from specsym.machine.terms import Term, Value, is_input, walk
from specsym.machine.values import Values
from specsym.solve.assignment import Assignment
from specsym.solve.trail import Trail

_OBJECTS: Final = 256


def pointer_in(address: Term, trail: Trail) -> Term | None:
    """The unknown that is most likely the address's base, unless that already has its object."""
    parts = walk([address], lambda term: term.operation is not None and bool(term.shape.foreign))
    bases = [term for term in parts if term.operation is None and term.shape.foreign]
    if not bases or any(base in trail.pointers for base in bases):
        return None
    # An index has usually been checked.
    compared = set(walk(trail.constraints[-8:], lambda term: term.operation is not None))
    return next((base for base in bases if base not in compared), bases[0])


def kept_apart(values: Values, layout: Layout, address: Term) -> list[Value]:
    """Conditions that keep a caller's pointer, chosen instead of one of the program's, off its objects."""
    conditions = []
    for term in walk([address], lambda term: term.operation is not None and bool(term.shape.foreign)):
        arms = term.operands[1:] if term.made_by("select") else ()
        if any(isinstance(arm, Shape) and arm.anchors for arm in arms):
            for pointer in (
                arm for arm in arms if isinstance(arm, Term) and is_input(arm) and arm.shape.foreign
            ):
                apart = values.below(
                    values.offset(pointer, -layout.foreign_start), _OBJECTS * layout.heap_slot
                )
                allowed = [values.equal(pointer, each) for each in (0, *_compared_with(pointer, term))]
                conditions.append(reduce(values.either, allowed, apart))
    return conditions


def _compared_with(pointer: Term, choice: Term) -> list[Value]:
    """The program's own addresses for which the choice tests the pointer. It expects them to occur."""
    tests = (
        term for term in walk(choice.operands[:1], lambda term: term.shape.bits == 1) if term.made_by("eq")
    )
    others = (other for test in tests if pointer in test.operands for other in test.operands)
    return [other for other in others if isinstance(other, Shape) and other.anchors]


def _home(layout: Layout, number: int) -> int:
    return layout.foreign_start + number * layout.heap_slot + layout.heap_slot // 4


def wishes(values: Values, layout: Layout, trail: Trail) -> list[Value]:
    return [
        values.below(values.offset(pointer, -_home(layout, number)), layout.heap_slot // 4)
        for number, pointer in enumerate(trail.pointers)
    ]


def moved_home(layout: Layout, trail: Trail) -> Assignment:
    """The path's assignment with each pointer at its object, if that keeps the constraints."""
    assignment = trail.assignment
    for number, pointer in enumerate(trail.pointers):
        assignment = assignment.setting(pointer, _home(layout, number))
    return assignment
