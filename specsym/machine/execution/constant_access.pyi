from specsym.machine.blocks import Site
from specsym.machine.execution.interpreter import Effects
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.state import State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Value

class ConstantAccesses(Effects):
    """Works on the one state that `attach` names. A subclass answers the methods from `load` on."""

    state: State
    opened: list[State]
    """The windows that loads have opened, until the stepper takes them."""
    traces_constants: bool
    is_plain: bool
    """Whether loads and stores have no meaning beyond the usual one."""
    _values: Values
    _remaining: int
    _transient: bool
    _watching: bool
    _tracing: bool

    def __init__(
        self, function: FunctionUnderTest, values: Values, *, is_plain: bool, lists_stores: bool
    ) -> None: ...
    def forget_answers(self) -> None: ...
    def attach(self, state: State, remaining: int = ...) -> None:
        """`remaining` instructions of the next block are within the window."""
    def read(self, address: Value, site: Site) -> Value:
        """As a block does: `load`, unless the answer is known. `site` should be the same object each time."""
    def write(self, address: Value, value: Value, site: Site) -> None: ...
    def load(self, address: Value, site: Site) -> Value: ...
    def store(self, address: Value, value: Value, site: Site) -> None: ...
    def admits(self, address: int | AbstractValue, site: Site) -> bool:
        """Takes note of a read, and says whether it just gives what is there."""
    def object_read(self, pointer: AbstractValue, site: Site) -> tuple[range, range, Value, range] | None:
        """An `ObjectRead`, or None if each transient read through that anchor needs `admits`."""
    def initial_value(self, at: int, site: Site) -> Value | None:
        """What any path reads where nothing has been stored. None if there is more to say."""
    def may_store(self, at: int, size: int) -> bool:
        """Whether an architectural store there raises no question."""
