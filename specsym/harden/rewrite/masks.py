"""What is to be masked, and what the writer of one instruction set's masks provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence, Set
from functools import cache
from typing import ClassVar, Final, NamedTuple

from specsym.arch import by_name, patcher_for
from specsym.arch.dependence import slots_deciding
from specsym.arch.flow_base import Decoded
from specsym.arch.ir import Instruction
from specsym.binary.cfg import Block, Mark, Program
from specsym.harden.rewrite.layout import CodeLayout, Goal
from specsym.harden.rewrite.liveness import Liveness
from specsym.harden.rewrite.trampolines import BranchEdge


class MaskPlan(NamedTuple):
    edges: frozenset[BranchEdge] = frozenset()
    """Those that poison the stack pointer when they are mispredicted."""
    sites: frozenset[int] = frozenset()
    """The accesses to mask, and the instructions that would otherwise make the stack pointer valid again."""
    chains: frozenset[tuple[int, int, int]] = frozenset()
    """(branch, successor, site): the only edges that count for those of the sites that walk a chain."""
    registers: frozenset[tuple[int, int, int]] = frozenset()
    """(branch, successor, slot): what an armed edge also overwrites on a mispredicted path, if it can."""

    @property
    def chain_sites(self) -> set[int]:
        return {site for _, _, site in self.chains}

    def moved(self, place: Callable[[int], int]) -> "MaskPlan":
        return MaskPlan(
            frozenset((place(branch), place(successor)) for branch, successor in self.edges),
            frozenset(map(place, self.sites)),
            frozenset(
                (place(branch), place(successor), place(site)) for branch, successor, site in self.chains
            ),
            frozenset((place(branch), place(successor), slot) for branch, successor, slot in self.registers),
        )

    def added_to(self, earlier: "MaskPlan") -> "MaskPlan":
        """A step along a chain that is asked for again gets an ordinary mask, which holds for every edge."""
        chains = {each for each in earlier.chains if each[2] not in self.sites}
        chains.update(each for each in self.chains if each[2] not in earlier.sites)
        edges, sites = self.edges | earlier.edges, self.sites | earlier.sites
        return MaskPlan(edges, sites, frozenset(chains), self.registers | earlier.registers)


def recorded_plan(mark: Mark | None) -> MaskPlan:
    if mark is None:
        return NO_MASKS
    return MaskPlan(
        frozenset(mark.armed), frozenset(mark.masked), frozenset(mark.chains), frozenset(mark.registers)
    )


NO_MASKS: Final = MaskPlan()


def reloads_stack(instruction: Instruction, stack: int) -> bool:
    return any(slot == stack and slots_deciding(value) != {stack} for slot, value in instruction.writes)


class Masker(ABC):
    """Works in the program's addresses."""

    CONSTANTS: ClassVar[bytes] = b""
    """What its masks read from memory."""
    FILLER: ClassVar[bytes]
    """A byte that traps, and that recovery takes for padding."""

    def __init__(
        self, program: Program, read: Callable[[Decoded], bytes], sites: Set[int], constants: int
    ) -> None:
        self.barred: set[int] = set()
        """The sites that have a barrier before them, as no mask fits."""
        self._arch, self._patcher = by_name(program.arch), patcher_for(program.arch)
        self._program, self._read, self._sites, self._constants = program, read, sites, constants
        at = {each.address: each for block in program.blocks.values() for each in block.instructions}
        self.lift = cache(lambda address: self._arch.lift(read(at[address]), address))
        self._liveness = Liveness(program, self.lift)

    def fence(self, layout: CodeLayout, original: int) -> None:
        for code in self._patcher.fence:
            layout.add(code, original)

    @abstractmethod
    def can_copy(self, block: Block) -> bool:
        """If not, its function is not copied."""

    @abstractmethod
    def stays(self, block: Block, instruction: Decoded) -> bool:
        """Whether a copy has to jump back to it, though a trampoline might not."""

    @abstractmethod
    def arming(self, branch: Decoded, *, taken: bool) -> Hashable | None:
        """Equal for two edges that the same code arms. None if the edge cannot be armed."""

    def can_mask_register(self, slot: int, address: int) -> bool:
        """Whether `with_registers` works before the instruction there."""
        return False

    def with_registers(self, arming: Hashable, armed: Sequence[int], masked: Sequence[int]) -> Hashable:
        """An arming, or None, that also poisons registers: `armed` if this edge is the wrong one, and
        `masked` if any was."""
        return arming

    @abstractmethod
    def write_arming(self, arming: Hashable, layout: CodeLayout, original: int) -> None: ...

    @abstractmethod
    def write_branch(self, branch: Decoded, goal: Goal, layout: CodeLayout, *, is_armed: bool) -> None: ...

    @abstractmethod
    def write_jump(self, goal: Goal, layout: CodeLayout, original: int) -> None: ...

    @abstractmethod
    def write(self, run: Sequence[Decoded], layout: CodeLayout) -> None:
        """With its masks. The run holds no direct jump or branch, and is entered only at its start."""
