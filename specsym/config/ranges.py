"""Turns declarations with ranges and dependent sizes into plain ones, once for each combination of values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from specsym.binary.dwarf.prototypes import Prototype, positional_name
from specsym.config.syntax import (
    Declaration,
    InRange,
    PointerSyntax,
    RangeSyntax,
    ReferenceSyntax,
    SizeSyntax,
    StructureSyntax,
    ValueSyntax,
)
from specsym.model.errors import UsageError, near_matches

MAX_CASES = 4096


class DeclaredCall(NamedTuple):
    function: str
    declarations: Sequence[Declaration]
    prototype: Prototype | None


@dataclass
class Instance:
    """The calls at one value of each range."""

    values: tuple[str, ...]
    calls: list[DeclaredCall] = field(default_factory=list)
    has_empty_buffer: bool = False


class _Variable(NamedTuple):
    name: str
    numbers: RangeSyntax


def instances(calls: Sequence[DeclaredCall]) -> Iterator[Instance]:
    """From the least values to the greatest. The checked call is the last of `calls`."""
    scopes = _Scopes(calls)
    ranges = [each for each in scopes.variables.values() if each.numbers.count > 1]
    if (total := math.prod(each.numbers.count for each in ranges)) > MAX_CASES:
        sizes = " and ".join(f"{each.name} has {each.numbers.count}" for each in ranges)
        raise UsageError(
            f"the ranges of {calls[-1].function} make {total} cases, over the limit of {MAX_CASES}: "
            f"{sizes} values; narrow one, or give it a step, as in 0..128 by 16"
        )
    for chosen in product(*(each.numbers.values for each in scopes.variables.values())):
        yield scopes.instance(dict(zip(scopes.variables, chosen, strict=True)))


def names_in_sizes(value: ValueSyntax) -> Iterator[str]:
    if isinstance(value, PointerSyntax) and isinstance(value.size, SizeSyntax):
        yield from value.size.names
    if isinstance(value, PointerSyntax | StructureSyntax):
        members = {part.position for part in value.fields}
        yield from (
            name for part in value.fields for name in names_in_sizes(part.value) if name not in members
        )


def parameter_names(call: DeclaredCall) -> list[str]:
    """The parameter that each declaration is for. One given by position follows the one before."""
    known = [parameter.name for parameter in call.prototype.parameters] if call.prototype else []
    names, position = [], -1
    for declaration in call.declarations:
        whole = declaration.parameter.partition(".")[0]
        if not whole:
            position += 1
            names.append(known[position] if position < len(known) else positional_name(position))
            continue
        numbered = [positional_name(index) for index in range(max(len(known), 99))]
        if whole in known or whole in numbered:
            position = (known if whole in known else numbered).index(whole)
        is_alias = whole not in known and whole in numbered[: len(known)]
        names.append(
            declaration.parameter.replace(whole, known[position], 1) if is_alias else declaration.parameter
        )
    return names


type _Path = tuple[int, ...]
"""The numbers of a call, of a declaration in it, and of the fields within that."""


class _Scopes:
    """A size names a member of a structure around it, or else a parameter of its call, or else a label."""

    def __init__(self, calls: Sequence[DeclaredCall]) -> None:
        self._calls = calls
        self.variables: dict[_Path, _Variable] = {}
        self._named: dict[_Path, dict[str, _Path]] = {(): {}}
        for number, call in enumerate(calls):
            suffix = "" if number == len(calls) - 1 else f" of {call.function}"
            for index, name in enumerate(parameter_names(call)):
                self._collect(call.declarations[index].value, (number, index), name, name + suffix)

    def _collect(self, value: ValueSyntax, path: _Path, name: str, shown: str) -> None:
        if isinstance(value, int):
            value = RangeSyntax(value, value, is_number=True)
        if isinstance(value, RangeSyntax):
            self.variables[path] = _Variable(value.label or shown, value)
            self._named.setdefault(path[:-1], {})[name] = path
        if isinstance(value, RangeSyntax | PointerSyntax) and value.label:
            other = self._named[()].setdefault(value.label, path)
            if other != path and (other in self.variables or path in self.variables):
                raise UsageError(
                    f"two values have the label @{value.label}; to pass one again, write the label alone"
                )
        if isinstance(value, PointerSyntax | StructureSyntax):
            for index, part in enumerate(value.fields):
                self._collect(part.value, (*path, index), str(part.position), f"{shown}.{part.position}")

    def instance(self, chosen: dict[_Path, int]) -> Instance:
        varying = (path for path, each in self.variables.items() if each.numbers.count > 1)
        result = Instance(tuple(f"{self.variables[path].name} = {chosen[path]}" for path in varying))
        for number, call in enumerate(self._calls):
            declarations = [
                replace(each, value=self._plain(each.value, (number, index), chosen, result))
                for index, each in enumerate(call.declarations)
            ]
            result.calls.append(call._replace(declarations=declarations))
        return result

    def _plain(
        self, value: ValueSyntax, path: _Path, chosen: dict[_Path, int], result: Instance
    ) -> ValueSyntax:
        if isinstance(value, ReferenceSyntax):
            path = self._named[()].get(value.label, path)
        if path in chosen:
            return chosen[path] if self.variables[path].numbers.is_number else InRange(chosen[path])
        if isinstance(value, PointerSyntax) and isinstance(value.size, SizeSyntax):
            numbers = {name: chosen[self._variable(name, path)] for name in value.size.names}
            if (size := value.size.evaluated(numbers)) < 0:
                at = ", ".join(f"{name} = {number}" for name, number in numbers.items())
                raise UsageError(
                    f"a buffer of {self._calls[path[0]].function} has {size} bytes"
                    + f" at {at}; narrow the range" * bool(at)
                )
            result.has_empty_buffer |= not size
            value = replace(value, size=size)
        if isinstance(value, PointerSyntax | StructureSyntax):
            fields = tuple(
                replace(part, value=self._plain(part.value, (*path, index), chosen, result))
                for index, part in enumerate(value.fields)
            )
            return replace(value, fields=fields)
        return value

    def _variable(self, name: str, path: _Path) -> _Path:
        visible: dict[str, _Path] = {}
        for depth in range(len(path)):
            visible |= {n: at for n, at in self._named.get(path[:depth], {}).items() if at in self.variables}
        if name in visible:
            return visible[name]
        call = self._calls[path[0]]
        example = f"{name}=0..128" if call.prototype else f"0..128@{name}"
        advice = near_matches(name, visible) or f"; declare it, as in {example}"
        raise UsageError(
            f"a size in the call of {call.function} uses {name!r}, which has no number or range{advice}"
        )
