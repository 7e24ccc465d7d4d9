"""What the search remembers of one path."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from specsym.checker.smt.assignment import Assignment
from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.stages.suspects import Outlook
from specsym.machine.state import Misprediction, State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Term, Value


@dataclass(frozen=True, slots=True, eq=False)
class SharedList[Item]:
    """A list that paths share up to where they part. The latest item comes first."""

    item: Item
    earlier: "SharedList[Item] | None"


def latest_first[Item](link: SharedList[Item] | None) -> Iterator[Item]:
    while link is not None:
        yield link.item
        link = link.earlier


class TakenPrediction(NamedTuple):
    """A prediction that the path took."""

    choice: Misprediction
    blocks: SharedList[CompiledBlock] | None
    """The blocks run so far: architecturally for a window's first prediction, else within the window."""
    wrong: Value
    tested: Sequence[Value]
    missed: Value


@dataclass(eq=False)
class CorrectPath:
    start: State
    ahead: "list[FollowedBlock] | None" = None
    """Filled in when it is first needed."""


@dataclass(eq=False)
class FollowedBlock:
    """One block of the architectural paths that follow a misprediction."""

    conditions: Sequence[Value]
    """Under which a run takes this step, and not one beside it. Empty if they are not known."""
    accesses: list[tuple[Value, int]]
    """(address, size)"""
    next: list["FollowedBlock"] = field(default_factory=list)


class RecordedAccess(NamedTuple):
    site: Site
    address: Value
    where: AbstractValue
    guard: Value = 1
    """For a transient access: whether it happens."""
    depth: int | None = None
    """For a transient access: how long its window must be."""


@dataclass(eq=False)
class WindowStart:
    """A window that may run at this point of the trace."""

    source: Misprediction
    state: State | None
    """None where there were too many to keep."""
    suspects: Set[int] | None
    """The instructions at which a secret may show in it, or None for any."""


type Event = RecordedAccess | WindowStart


class PathHistory(NamedTuple):
    assignment: Assignment
    """Satisfies the constraints, unless z3 could not say."""
    constraints: tuple[Value, ...] = ()
    blocks: SharedList[CompiledBlock] | None = None
    """The blocks run: architecturally, or since the window opened."""
    followed: tuple[TakenPrediction, ...] = ()
    agreements: SharedList[Value] | None = None
    """The architectural observations that may depend on a secret."""
    accesses: SharedList[tuple[Term, int]] | None = None
    """The architectural accesses at symbolic addresses, with their sizes."""
    addresses: SharedList[tuple[Term, int]] | None = None
    """Those of them whose memory a witness may have to map."""
    pointers: tuple[Term, ...] = ()
    """The undeclared pointers used, each of which a witness gives an object of its own."""
    splits: Mapping[int, int] = {}
    """How often the architectural path has split at each address."""
    suspects_ahead: Outlook | None = None
    screen_stops: frozenset[int] = frozenset()
    """Where the screen may have given up on this path, so that it knows nothing of what follows."""
    past_screen_stop: bool = False
    """Whether the architectural path has passed one of those."""
    mispredicted: frozenset[int] = frozenset()
    """The instructions that this window has certainly mispredicted."""
    correct_path: CorrectPath | None = None
    """For a window: where the program goes once it is squashed."""
    trace: SharedList[Event] | None = None
    """With observation points: the accesses and the windows, in order."""
    guard: Value = 1
    """With observation points: whether a run takes this transient path."""
    arrivals: Mapping[str, int] = {}
    rank: tuple[int, int] = (0, 0)
    """For a window: how often its branch, and any branch, had opened one. Else the number of splits."""
    dives: bool = False
    """Whether it goes before the shorter paths of its window."""


def history_of(state: State) -> PathHistory:
    return cast(PathHistory, state.record)


def occurrence(blocks: SharedList[CompiledBlock] | None, address: int) -> int:
    """How often the instruction ran before its latest execution."""
    holds: dict[CompiledBlock, bool] = {}
    total = -1
    for block in latest_first(blocks):
        if block not in holds:
            holds[block] = any(instruction.address == address for instruction in block.instructions)
        total += holds[block]
    return total
