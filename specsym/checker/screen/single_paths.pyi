from collections.abc import Set

from specsym.checker.screen.screening import Screening
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.suspects import Suspect
from specsym.machine.state import State

class SinglePaths:
    def __init__(self, function: FunctionUnderTest, *, suspects_reads: bool) -> None: ...
    @property
    def screening(self) -> Screening:
        """Of all the paths so far: the details of their suspects, and what they assume."""
    def suspects(self, window: State, ignored: Set[Suspect], *, lists: bool) -> set[Suspect] | None:
        """Those that a transient state can reach, less the ignored ones. None if it cannot tell.

        Unless it `lists` them, it gives up at the first.
        """
