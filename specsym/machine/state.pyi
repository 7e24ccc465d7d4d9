from collections.abc import Iterator, Sequence
from typing import NamedTuple

from specsym.machine.memory.contents import Memory
from specsym.machine.memory.store_buffer import StoreBuffer
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.facts import Facts
from specsym.machine.values.terms import Value
from specsym.model.rules.predictors import Misprediction as Misprediction

Place = tuple[int, ...]
"""An address and the calls that led to it. Places sort roughly in the order of execution."""
PathRecord = tuple[object, ...]
"""What the running stage keeps of one path, as a named tuple of its own. Copies of a state share it."""

class Frame(NamedTuple):
    return_address: int
    top: int
    """The caller's stack pointer: the frame lies below it. 0 if that was not a constant."""

class Written(NamedTuple):
    address: Value
    size: int
    value: Value

class PathEnd(Exception):
    """The path is over, and nothing about it is left unknown."""

class Registers:
    """A value for each slot."""

    @staticmethod
    def of(values: Sequence[Value]) -> Registers: ...
    def copy(self) -> Registers: ...
    def differences(self, other: Registers) -> list[int]: ...
    def get(self, slot: int) -> Value: ...
    def put(self, slot: int, value: Value) -> None: ...
    def constant(self, slot: int) -> int | None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Value]: ...
    def __getitem__(self, slot: int) -> Value: ...
    def __setitem__(self, slot: int, value: Value) -> None: ...

class CallStack:
    """The innermost frame, and those around it. Only compiled code sees these fields."""

    outer: CallStack
    frames: tuple[Frame, ...]
    return_address: int
    top: int
    is_placed: bool

class State:
    pc: int
    registers: Registers
    memory: Memory
    facts: Facts
    frames: tuple[Frame, ...]
    """The calls made since the entry, outermost first."""
    calls: CallStack
    last_stack: int
    """Where the stack pointer was before a mask poisoned it, or 0. The frame is still there."""
    call_number: int
    """Which call from outside is running: the set-up calls come first."""
    allocations: tuple[Value, ...]
    """The size of each heap object."""
    supplied: int
    """Values taken from outside so far."""
    chosen: int
    """Choices that outside code has made so far."""
    exit_handlers: tuple[tuple[Value, ...], ...]
    """Each function that has yet to run at exit, with its arguments. The last runs first."""
    retained: frozenset[AbstractValue]
    """The pointers and functions that unknown code has been given or has returned, and may still hold."""
    failed: int
    """Names the first call that failed to give a pointer, or is 0. Paths that differ in it stay apart."""
    entered_from: int
    """The last call or jump outside a stub. A summary's work is put down to it."""
    offsets: tuple[tuple[int, int, int], ...]
    """See `Offsets`. Paths that differ in them stay apart, and forget them at the next call or return."""
    source: Misprediction | None
    """The oldest misprediction, on a transient path."""
    depth: int
    """Instructions run since then."""
    tested: int
    """The inputs tested by conditions that this window may have mispredicted."""
    written: tuple[Written, ...]
    """This window's stores. Only the solver needs them."""
    pending: StoreBuffer | None
    """The stores that a load may bypass, if the model has any. Immutable."""
    record: PathRecord

    def __init__(self, pc: int, registers: Sequence[Value], memory: Memory, facts: Facts) -> None: ...
    def copy(self) -> State: ...
    def enter(self, return_address: int, top: int) -> None:
        """Adds a frame."""
    def located(self) -> Place:
        """`place`, for compiled code."""
    @property
    def place(self) -> Place: ...
    @property
    def caller(self) -> int: ...
