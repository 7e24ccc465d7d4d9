"""What the scan has learnt of the whole program so far."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from specsym.binary.cfg import Program
from specsym.binary.image import Image
from specsym.machine.stages.clock import Clock
from specsym.machine.values.abstract import AbstractValue
from specsym.model.findings import Channel
from specsym.model.limits import Limits
from specsym.model.stops import Stop
from specsym.scan.domain import UNBOUNDED, Pointer
from specsym.scan.flow.areas import Area, MemoryObject
from specsym.scan.flow.graph import FlowGraph, Node, NodeRole, Trust
from specsym.scan.flow.passing import PassingLocations
from specsym.scan.flow.pointsto import PointsTo


class IndexedAccess(NamedTuple):
    """A load or a store whose address varies."""

    site: int
    value: Node | None
    """What a load yields. A store has none."""
    inputs: list[Node]
    unmasked: list[Node]
    """The inputs that reach the address by some way on which no mask confines them."""
    pointers: list[Pointer]
    size: int
    compared: bool
    """The function compares this very pointer with a bound."""
    length_checks: tuple[int, ...] = ()
    """For a fixed offset, the function's branches that compare something with just that length."""


class Operand(NamedTuple):
    """One side of a branch's comparison."""

    inputs: list[Node]
    unmasked: list[Node]
    is_flag: bool
    """It is 0 or 1, as the outcome of an earlier comparison is."""


class ControlNode(NamedTuple):
    """What a node of control dependence stands for."""

    branches: list[int]
    of_rounds: bool
    """They decide how often a loop runs."""


class RegisterSummary(NamedTuple):
    """What a function leaves in one register, in terms that each call fills in."""

    abstract: AbstractValue
    own: Node
    """The part that is the same whoever calls."""
    depends_on: list[int]
    points_into: list[tuple[int, int, int]]
    """(parameter, offset, span)"""
    fresh: bool
    """It may be a new object, which the function has not touched."""


@dataclass(frozen=True)
class FunctionSummary:
    parameters: list[int]
    """Those whose values the function's body uses."""
    changed: list[int]
    """The registers that the convention lets it change, and that it does."""
    results: dict[int, RegisterSummary]
    return_address_in: list[int]
    """The registers in which it leaves its own return address, as i386's PIC thunks do."""
    behind: dict[int, int]
    """For the parameters that it uses as pointers with a negative offset, the lowest."""
    popped: int
    """Bytes of arguments that it takes off the stack."""


@dataclass
class ScanRecord:
    image: Image
    """With the extended registers, so that every function has the same slots."""
    passing: PassingLocations
    program: Program
    control_dependence: bool
    clock: Clock
    limits: Limits
    graph: FlowGraph = field(default_factory=FlowGraph)
    summaries: dict[int, FunctionSummary] = field(default_factory=dict)
    accesses: list[IndexedAccess] = field(default_factory=list)
    branches: dict[int, list[Node]] = field(default_factory=dict)
    """What each conditional branch tests."""
    masked_tests: dict[int, list[Node]] = field(default_factory=dict)
    """Those of them that it tests under a mask."""
    operands: dict[int, dict[int, Operand]] = field(default_factory=dict)
    """The values that it compares, by the slots that hold them."""
    flags: set[Node] = field(default_factory=set)
    """The stores of a value that is 0 or 1."""
    transmits: dict[Node, list[tuple[int, Channel]]] = field(default_factory=dict)
    """The instructions whose line or direction depends on each node."""
    displacements: list[tuple[Node, list[Node]]] = field(default_factory=list)
    """Each node that is given an indexed pointer, with what that pointer depends on."""
    reloads: dict[Node, Node] = field(default_factory=dict)
    """For a load, the first in its function whose address is made in the same way."""
    clamps: dict[Node, frozenset[int]] = field(default_factory=dict)
    """For the result of a clamp, the branches whose misprediction it makes harmless."""
    zeroing_clamps: set[Node] = field(default_factory=set)
    """Those that give 0 for a value past the bound, as one against speculation does, and no minimum."""
    clamp_bounds: dict[Node, list[Node]] = field(default_factory=dict)
    """For each clamp, what a bound that is no constant may be made from."""
    bulk_accesses: set[int] = field(default_factory=set)
    """The `rep` instructions."""
    lengths: dict[int, set[Node]] = field(default_factory=dict)
    """For a library call, the values that decide how long its buffers are and not where."""
    choices: dict[Node, ControlNode] = field(default_factory=dict)
    named_addresses: set[int] = field(default_factory=set)
    """The addresses in the image that the code names."""
    locals: dict[Node, int] = field(default_factory=dict)
    """For the address of a local, its offset from the caller's stack pointer."""
    frame_bases: dict[int, dict[int, int]] = field(default_factory=dict)
    """For each block, the same for its stack and frame pointers, by their DWARF numbers."""
    indirect_stores: set[Node] = field(default_factory=set)
    """Those that may be through a pointer which the function was given."""
    resumed: set[Node] = field(default_factory=set)
    """The loads from a frame that `longjmp` may return to, and the results of `setjmp`."""
    callees: dict[int, set[int]] = field(default_factory=dict)
    """The known targets of each indirect call or jump to a function."""
    open_calls: set[int] = field(default_factory=set)
    """Those that may also reach any other function that a pointer leads to."""
    concurrent: set[int] = field(default_factory=set)
    """The functions that a library is given, which it may run at any time."""
    barriers: dict[int, list[int]] = field(default_factory=dict)
    """For each block, the instructions that end a window."""
    mains: set[int] = field(default_factory=set)
    named_callers: set[int] = field(default_factory=set)
    """The functions with a call that `--source` names."""
    stops: list[Stop] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.memory = PointsTo(self.image, self.graph, self.limits.scan_pointer_targets)
        self.parameters: dict[int, dict[int, Node]] = {}
        self._results: dict[tuple[int, int], Node] = {}
        self._shared: dict[str, Node] = {}

    def parameter(self, function: int, location: int) -> Node:
        known = self.parameters.setdefault(function, {})
        if location not in known:
            known[location] = self.graph.node(NodeRole.ARGUMENT, function)
        return known[location]

    def result(self, function: int, slot: int) -> Node:
        """Whatever the function returns to any caller."""
        if (function, slot) not in self._results:
            self._results[function, slot] = self.graph.node(NodeRole.LINK)
        return self._results[function, slot]

    @cached_property
    def unknown_pointer(self) -> Node:
        """What unknown code may store. It leads to input, and to more such pointers."""
        source = self.graph.source(Trust.UNKNOWN_CALL, "what unknown code stores", 0)
        self.memory.link(root := self.new_object(source, is_merged=True), source)
        return root

    def shared_object(self, name: str) -> Node:
        if name not in self._shared:
            self._shared[name] = self.new_object()
        return self._shared[name]

    def new_object(self, *contents: Node, is_merged: bool = False) -> Node:
        """A pointer to an object of its own, which holds these values throughout."""
        area = Area(is_merged=is_merged)
        for node in contents:
            self.memory.access_range(area, 0, UNBOUNDED, node, writes=True)
        return self.memory.root(MemoryObject(area, 0))
