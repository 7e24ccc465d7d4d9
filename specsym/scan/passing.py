"""The locations in which values pass between functions.

A location is a register's slot, `ON_STACK` plus an offset among the stack arguments, `FURTHER` or `CONTROL`.
"""

from typing import Final

from specsym.arch.base import Arch

ON_STACK: Final = 1 << 12
FURTHER: Final = -1
"""All the stack arguments after the first `STACK_WORDS`, as one value."""
CONTROL: Final = -2
"""The input that decides whether the call is made."""
STACK_WORDS: Final = 8


class Passing:
    def __init__(self, arch: Arch) -> None:
        convention = arch.convention
        self.stack = [ON_STACK + index * arch.word for index in range(STACK_WORDS)]
        self.arguments = [*convention.arguments, *self.stack]
        """Where the convention puts integers and pointers, in order."""
        general = sorted((arch.unicorn_registers.keys() & convention.clobbered) - {convention.link})
        self.registers = [*general, *convention.vector_arguments]
        """A static function may take and return values in any register that its callers can spare."""
        self.everywhere = [*self.registers, *self.stack, FURTHER, CONTROL]
        """All that a function of unknown type may be given."""
        self.returned = [*self.registers, *convention.extended_results]
        self.second_result = convention.further_results[0]
        self.further_results = {*convention.further_results, *convention.extended_results}
        """With the registers in which a structure of floats or a vector is returned."""
        self.further_results.update(convention.vector_arguments[: len(convention.vector_arguments) // 2])
