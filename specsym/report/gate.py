"""From a report to an exit status."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from specsym.model.errors import UsageError, near_matches
from specsym.model.findings import FIRST_LOAD_RULE, RULES, Finding, FunctionReport, Report, Status, Verdict
from specsym.model.settings import Variant
from specsym.model.stops import Cause


class ExitStatus(IntEnum):
    SECURE = 0
    LEAK = 1
    ERROR = 2
    UNKNOWN = 3


@dataclass(frozen=True)
class Gate:
    failing: frozenset[str] = frozenset(Variant)
    """Variants and rules. Other findings are reported, but pass."""
    hidden: bool = False
    """A finding fails even if its trace is gone by the observation point."""
    allow_unknown: bool = False

    @classmethod
    def parse(cls, words: Iterable[str], *, allow_unknown: bool = False) -> "Gate":
        """From the words of `--fail-on`."""
        chosen = {word.casefold() for word in words}
        plain = ("leak", "hidden", "none", *Variant)
        for word in sorted(chosen.difference(plain, RULES)) if chosen else [""]:
            choices = f"; choose from {', '.join(plain)}, or a rule such as pht/store"
            raise UsageError(f"unknown --fail-on {word!r}{near_matches(word, (*plain, *RULES)) or choices}")
        if "none" in chosen and len(chosen) > 1:
            raise UsageError("--fail-on none cannot be combined with other words")
        if "leak" in chosen or chosen == {"hidden"}:
            chosen.update(Variant)
        return cls(frozenset(chosen & {*Variant, *RULES}), "hidden" in chosen, allow_unknown)

    @property
    def passes_some_leaks(self) -> bool:
        return not self.failing.issuperset(Variant)

    def status(self, report: Report) -> ExitStatus:
        counted = [f for _, f in report.new_findings() if f.variant in self.failing or f.rule in self.failing]
        if any(map(self._fails, counted)):
            return ExitStatus.LEAK
        if any(function.verdict is Verdict.LEAK and not function.findings for function in report.functions):
            return ExitStatus.LEAK
        if interrupted(report) or not report.functions:
            return ExitStatus.UNKNOWN
        unproved = any(finding.status is Status.CANDIDATE for finding in counted)
        undecided = unproved or any(_incomplete(report, function) for function in report.functions)
        return ExitStatus.UNKNOWN if undecided and not self.allow_unknown else ExitStatus.SECURE

    def _fails(self, finding: Finding) -> bool:
        # There is nothing more to prove of a first load.
        if finding.is_first_load and FIRST_LOAD_RULE in self.failing:
            return True
        return finding.status is Status.OBSERVABLE or (self.hidden and finding.status is Status.HIDDEN)


def interrupted(report: Report) -> bool:
    return any(
        reason.cause is Cause.INTERRUPTED for function in report.functions for reason in function.reasons
    )


def _incomplete(report: Report, function: FunctionReport) -> bool:
    """Accepting a function's findings says nothing of the part that was not analysed."""
    if function.reasons:
        return not function.causes <= report.accepted_causes(function).keys()
    if function.scan:  # Its gadgets are in other entries.
        return function.scan.doubtful > 0
    has_unproved = any(finding.status is Status.CANDIDATE for finding in function.findings)
    return function.verdict is Verdict.UNKNOWN and not has_unproved
