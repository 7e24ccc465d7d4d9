"""What one function, with those that it calls, does with the addresses that are being followed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from specsym.binary.pointers.values import KnownAddress, LoadedValue, Possibilities


class GlobalWrite(NamedTuple):
    to: KnownAddress
    size: int
    value: Possibilities
    is_literal: bool = False
    """Whether the instruction itself gives the address and the value."""


class PointerArguments(NamedTuple):
    registers: tuple[tuple[int, Possibilities], ...] = ()
    """By slot."""
    stack: tuple[tuple[int, Possibilities], ...] = ()
    """By offset from the stack pointer on entry."""


@dataclass(eq=False)
class Effects:
    writes: set[GlobalWrite] = field(default_factory=set)
    escapes: set[KnownAddress] = field(default_factory=set)
    """Handed to code, or stored in memory, where they cannot be followed."""
    copied: set[KnownAddress] = field(default_factory=set)
    """The pointers that these point to escape."""
    loaded: set[range] = field(default_factory=set)
    """The variables that it reads pointers from."""
    called: set[int] = field(default_factory=set)
    """The functions of the program that it calls itself."""
    calls_unknown_code: bool = False
    """Whether it calls through a pointer whose values are not known."""
    called_through: set[LoadedValue] = field(default_factory=set)
    """The variables through which it passes pointers to functions that are not yet known."""
    used_as_data: set[LoadedValue] = field(default_factory=set)
    """The variables that it computes with, follows, copies or passes on; or calls with pushed arguments."""
    passed_over: set[int] = field(default_factory=set)
    """Functions that were called and not entered."""
    withheld: set[KnownAddress] = field(default_factory=set)
    """Passed to callees, but not followed into them, since the question was about others."""
    too_deep: set[int] = field(default_factory=set)
    """Functions that should have been entered."""
    results: dict[int, Possibilities] = field(default_factory=dict)
    """The result registers on return."""
    meant_result: Possibilities = frozenset()
    """What the first of them holds for no other purpose than to be returned."""
    cost: int = 0
    """How many of the function's own instructions were run."""
    callees: set["Effects"] = field(default_factory=set)

    def include(self, callee: "Effects") -> None:
        if callee not in self.callees:
            self.callees |= {callee, *callee.callees}
            self.writes |= callee.writes
            self.escapes |= callee.escapes
            self.copied |= callee.copied
            self.loaded |= callee.loaded
            self.passed_over |= callee.passed_over
            self.withheld |= callee.withheld
            self.called_through |= callee.called_through
            self.used_as_data |= callee.used_as_data
            self.too_deep |= callee.too_deep
