"""The results of a run. The JSON report is these objects, field for field."""

from dataclasses import dataclass
from enum import StrEnum

from specsym.model.settings import Model, Variant
from specsym.model.stops import Cause
from specsym.model.witness import Witness

REPORT_FORMAT = 1


class Verdict(StrEnum):
    SECURE = "secure"
    LEAK = "leak"
    UNKNOWN = "unknown"


class Channel(StrEnum):
    LOAD = "load"
    STORE = "store"
    PREFETCH = "prefetch"
    FLUSH = "flush"
    BRANCH = "branch"
    OPERAND = "operand"
    """Of an instruction whose duration depends on it, such as a division."""


class Status(StrEnum):
    OBSERVABLE = "observable"
    HIDDEN = "hidden"
    CANDIDATE = "candidate"
    """Unproved: neither shown to leak nor refuted."""


FIRST_LOAD_RULE = "pht/first-load"
RULES = (
    *(f"{variant}/{channel}" for variant in Variant for channel in Channel if channel is not Channel.OPERAND),
    "seq/operand",
    FIRST_LOAD_RULE,
)


@dataclass(frozen=True)
class InlinedCall:
    """`function` was inlined by a call at `file`:`line`."""

    function: str
    file: str | None
    line: int | None
    text: str | None = None
    """The line of that call, if the file could be read."""


@dataclass(frozen=True)
class Place:
    address: int
    """As `objdump -d` shows it."""
    symbol: str | None = None
    offset: int = 0
    file: str | None = None
    line: int | None = None
    inlined: tuple[InlinedCall, ...] = ()
    """Innermost first."""
    instruction: str = ""
    text: str | None = None
    """The source line, if the file could be read."""

    @property
    def line_key(self) -> tuple[str | None, int]:
        """The same for all instructions of a source line. With no line, each has its own."""
        return (self.file, self.line) if self.line else (self.symbol, self.address)


@dataclass(frozen=True)
class Sighting:
    """What the attacker sees of a finding at one observation point."""

    point: str
    status: Status
    sets: tuple[int, ...] = ()
    lines: tuple[int, ...] = ()
    """Loaded addresses of the lines that differ between the two runs."""


@dataclass(frozen=True)
class Leakage:
    views: int
    """Views that the attacker can tell apart, with the witness's public inputs."""
    capped: bool
    """Counting stopped at `views`; there may be more."""
    bits: float
    reach: int
    """Bytes between the lowest and highest address to which the attacker can steer the read."""
    point: str = ""
    """The observation point whose views these are. Without one, those of one execution of the transmit."""


class GadgetKind(StrEnum):
    READ = "v1"
    STORE = "v1.1"
    READ_ONLY_STORE = "v1.2"
    LOAD = "v1-load"
    """A steered load with no transmit in sight. The finding's read and transmit are both the load."""


@dataclass(frozen=True)
class Link:
    """One step of the attacker's data. The first of a chain names its source."""

    what: str
    place: Place | None = None


@dataclass(frozen=True)
class Gadget:
    """What a scan adds to a finding. For a store, the finding's read and transmit are both the store."""

    kind: GadgetKind
    rank: int
    """From 1, among its target's gadgets."""
    chain: tuple[Link, ...]
    entry: str = ""
    """The function at which the witness starts."""
    undecided: str = ""
    """Why `--confirm` neither proved it nor cleared it."""
    doubt: str = ""
    """Why it is in the lower tier, which only `scan --all` lists."""
    reach: int | None = 0
    """Bytes over which input can move the access. None if nothing bounds them, and 0 if not measured."""
    transmits: tuple[Place, ...] = ()
    """Further transmits of the same read."""
    accesses: tuple[Place, ...] = ()
    """Further accesses with the same index behind the same check, which this gadget stands for."""


class Pattern(StrEnum):
    """What is wrong with the code, as the witness shows it."""

    BOUNDS_CHECK = "bounds-check"
    """The branch tests a value from which the stray access takes its address."""
    TYPE_TEST = "type-test"
    """It tests one member of a structure, and the wrong side takes an address from another."""
    LOOP_RUNS_ON = "loop-runs-on"
    """It should leave a loop, and the transmit is in an extra round."""
    AFTER_EXTRA_ROUNDS = "after-extra-rounds"
    """The same, but the transmit comes after the loop."""
    LOOP_ENDS_EARLY = "loop-ends-early"
    SECRET_LOOP_EXIT = "secret-loop-exit"
    """With no misprediction, a secret decides when a loop ends."""
    SECRET_TARGET = "secret-target"
    """With no misprediction, a secret chooses the target of a jump or call."""
    OTHER = "other"


class Role(StrEnum):
    """An instruction's part in a leak."""

    MISPREDICTED = "mispredicted"
    MARKS = "marks secret"
    READS = "reads secret"
    CARRIES = "passes it on"
    OVERWRITES = "overwrites"
    """A transient store that lands on what another part of the program keeps there."""
    USES = "loads that"


@dataclass(frozen=True)
class StoryStep:
    role: Role
    place: Place
    note: str = ""
    is_earlier: bool = False
    """A misprediction that comes before the story's `branch`."""


@dataclass(frozen=True)
class Story:
    """How the secret gets to the transmit, in the witness's runs."""

    pattern: Pattern = Pattern.OTHER
    steps: tuple[StoryStep, ...] = ()
    """In the order in which they run, without `branch` and the transmit."""
    secret: str = ""
    """Which secret it is, and what declared it. Empty if it could not be traced to there."""
    out_of_bounds: bool = False
    """It is secret only because it was read out of bounds."""
    branch: Place | None = None
    """The misprediction to blame. It may be nested in the window that the finding's `source` opens."""
    branch_callers: tuple[Place, ...] = ()
    """The calls that are open there, as in a finding's `callers`."""


@dataclass(frozen=True)
class Finding:
    id: str
    variant: Variant
    channel: Channel
    status: Status
    source: Place
    """The mispredicted instruction; for `seq`, the function's entry."""
    read: Place
    transmit: Place
    witness: Witness | None = None
    distance: int | None = None
    """Instructions from the misprediction to the transmit."""
    path: tuple[Place, ...] = ()
    """The mispredicted path, an instruction at a time, from the source to the transmit."""
    sightings: tuple[Sighting, ...] = ()
    leakage: Leakage | None = None
    gadget: Gadget | None = None
    callers: tuple[Place, ...] = ()
    """The calls that are open at the transmit, innermost first, each by its return address."""
    undecided: str = ""
    """Why it was neither proved nor refuted, or why its witness was not replayed."""
    story: Story | None = None

    @property
    def rule(self) -> str:
        """Its kind, as SARIF and `--fail-on` name it."""
        variant = Variant.SEQ if self.channel is Channel.OPERAND else self.variant
        return FIRST_LOAD_RULE if self.is_first_load else f"{variant}/{self.channel}"

    @property
    def branch(self) -> Place:
        """The misprediction to blame; for `seq`, the function's entry."""
        return (self.story and self.story.branch) or self.source

    @property
    def is_out_of_bounds(self) -> bool:
        """Whether it reveals stray memory, and not a secret that was declared."""
        if self.story and self.story.secret:
            return self.story.out_of_bounds
        return self.witness is not None and any(run.out_of_bounds for run in self.witness.runs)

    @property
    def is_first_load(self) -> bool:
        return self.gadget is not None and self.gadget.kind is GadgetKind.LOAD


@dataclass(frozen=True)
class Reason:
    """Something that was not analysed."""

    cause: Cause
    message: str
    place: Place | None = None
    hint: str = ""


@dataclass(frozen=True)
class Note:
    message: str
    place: Place | None = None


@dataclass(frozen=True)
class Counts:
    """KLEESpectre's four counts, by distinct location."""

    vulnerable_branches: int = 0
    controlled_branches: int = 0
    secret_reads: int = 0
    leaking_accesses: int = 0


@dataclass(frozen=True)
class Stats:
    instructions: int = 0
    seconds: float = 0.0
    counts: Counts | None = None
    """Only when reads are reported: the others need no proof that nothing transmits."""


@dataclass(frozen=True)
class Coverage:
    functions: int
    unsettled_functions: int
    """Those that ran out of budget."""
    executable_bytes: int
    covered_bytes: int
    unresolved_jumps: int


@dataclass(frozen=True)
class BranchCounts:
    """oo7's counts of conditional branches. The last three are among the tainted."""

    conditional: int
    tainted: int
    with_read: int
    with_read_and_transmit: int
    with_store: int


@dataclass(frozen=True)
class ScanSummary:
    coverage: Coverage
    branches: BranchCounts
    candidates: int = 0
    cleared: int = 0
    """Those of them that `--confirm` refuted. They are not in the report."""
    doubtful: int = 0
    """Gadgets of the lower tier that are not listed."""
    checked: int = 0
    """How many of the best gadgets went to the solver."""
    check_seconds: float = 0.0
    """The time-out of each of those checks."""


@dataclass(frozen=True)
class FunctionReport:
    target: str
    name: str
    verdict: Verdict
    reasons: tuple[Reason, ...] = ()
    stats: Stats = Stats()
    findings: tuple[Finding, ...] = ()
    assumptions: tuple[Note, ...] = ()
    notes: tuple[Note, ...] = ()
    model: Model | None = None
    """Set where this function's model differs from the report's."""
    arguments: str = ""
    """What the function was called with, as `--args` spells it."""
    setup: tuple[str, ...] = ()
    scan: ScanSummary | None = None
    """Set on the one entry that stands for a scanned target as a whole."""
    only_out_of_bounds: bool = False
    """No secret was declared or marked, so the verdict is about mispredicted reads out of bounds alone."""
    build: str = ""
    """That of its target."""
    fingerprint: str = ""
    """Of the settings, and the code and data within reach. Only an exhaustive check that is not `secure`."""

    @property
    def causes(self) -> set[Cause]:
        return {reason.cause for reason in self.reasons}

    def is_left_over(self, finding: Finding) -> bool:
        """Whether it is a suspect that the check did not get to decide. Another run may leave others."""
        is_bare = finding.witness is None and finding.gadget is None
        return finding.status is Status.CANDIDATE and is_bare and bool(self.reasons)


@dataclass(frozen=True)
class Target:
    """How to load a target again, and how to know that it is the same."""

    name: str
    sha256: str
    machine: str
    sources: tuple[str, ...] = ()
    cc: str | None = None
    cflags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    kernel_features: tuple[str, ...] | None = None
    """For an x86-64 Linux module: the processor's features, which chose among its alternatives."""
    build: str = ""
    """Such as `clang -Os`, where the same sources are built in several ways. These share the `name`."""
    missing_libraries: tuple[str, ...] = ()
    """Needed, but not found or not loadable, each with the reason. Calls into them are to unknown code."""
    headers: tuple[str, ...] = ()
    """C headers that gave prototypes. `cc` and `cflags` compiled them."""
    headers_sha256: str = ""
    """Of what they declare."""
    kernel: str = ""
    """For a Linux module: the kernel that a scan took types from, and followed calls into."""


@dataclass(frozen=True)
class Tool:
    name: str
    version: str


@dataclass(frozen=True, kw_only=True)
class BaselineEntry:
    """A finding that the maintainers have accepted."""

    id: str
    target: str
    function: str
    variant: Variant
    where: str = ""
    """The code that reads and transmits. In matching, it only tells like findings apart."""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class AcceptedUnknown:
    """The maintainers accept that one function is not fully analysed, for one cause."""

    target: str
    function: str
    build: str = ""
    cause: Cause
    reason: str = ""


@dataclass(frozen=True)
class Comparison:
    """A report held against a baseline."""

    accepted: tuple[BaselineEntry, ...] = ()
    """Entries that were found again, each under the id that its finding has in this report."""
    fixed: tuple[BaselineEntry, ...] = ()
    """Not found, although their function was fully analysed."""
    unchecked: tuple[BaselineEntry, ...] = ()
    """Not found, but their function was not fully analysed."""
    unknowns: tuple[AcceptedUnknown, ...] = ()
    """Those that apply, each under the names that its function has in this report."""
    fixed_unknowns: tuple[AcceptedUnknown, ...] = ()
    """Their function no longer has that cause."""
    unchecked_unknowns: tuple[AcceptedUnknown, ...] = ()
    """Their function was not checked."""


@dataclass(frozen=True, kw_only=True)
class Report:
    format: int = REPORT_FORMAT
    tool: Tool
    model: Model
    targets: tuple[Target, ...]
    functions: tuple[FunctionReport, ...]
    baseline: Comparison | None = None

    @property
    def accepted(self) -> dict[str, BaselineEntry]:
        """The baseline's entry for each finding that it covers, by the finding's id."""
        return {entry.id: entry for entry in self.baseline.accepted} if self.baseline else {}

    def accepted_causes(self, function: FunctionReport) -> dict[Cause, str]:
        """The causes of `unknown` that the baseline accepts for the function, each with its reason."""
        unknowns = self.baseline.unknowns if self.baseline else ()
        key = (function.target, function.name, function.build)
        return {u.cause: u.reason for u in unknowns if (u.target, u.function, u.build) == key}

    def new_findings(self) -> list[tuple[FunctionReport, Finding]]:
        """Those that no baseline covers."""
        accepted = self.accepted
        return [
            (function, f) for function in self.functions for f in function.findings if f.id not in accepted
        ]

    @property
    def verdict(self) -> Verdict:
        """The worst of the functions' verdicts."""
        verdicts = {function.verdict for function in self.functions}
        if Verdict.LEAK in verdicts:
            return Verdict.LEAK
        return Verdict.SECURE if verdicts == {Verdict.SECURE} else Verdict.UNKNOWN
