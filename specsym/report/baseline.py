"""The findings and unknowns that a project has accepted, and how a report compares with them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import msgspec

from specsym.model.errors import FormatError
from specsym.model.findings import (
    AcceptedUnknown,
    BaselineEntry,
    Comparison,
    Finding,
    FunctionReport,
    Place,
    Report,
    Verdict,
)
from specsym.model.stops import Cause
from specsym.report import wording
from specsym.report.files import read_versioned, to_json, write_atomically
from specsym.report.identity import family, stable_name
from specsym.report.seals import Accepted, Seal, renewed, unchanged

BASELINE_FORMAT = 2
"""Format 1 has no `unknowns`."""
_CUT_SHORT = (Cause.INTERRUPTED, Cause.TIMEOUT, Cause.WORKER_FAILED, Cause.INTERNAL_ERROR)
"""A check that ends so may not have reached the place of another cause."""
_NOTHING_NEW = "this code is as it was when the baseline was written; only the time-out fell elsewhere"


class Baseline(msgspec.Struct, frozen=True):
    """Findings and unknowns that do not fail the gate."""

    format: int
    entries: tuple[BaselineEntry, ...]
    unknowns: tuple[AcceptedUnknown, ...] = ()
    seals: tuple[Seal, ...] = ()


def read_baseline(path: Path) -> Baseline:
    stored = read_versioned(path, Baseline, "baseline", BASELINE_FORMAT)
    for unknown in stored.unknowns:
        if not unknown.reason.strip():
            raise FormatError(
                f"{path} accepts that {unknown.function} is unknown ({unknown.cause}), but gives no reason; "
                'write one as its "reason", or delete the entry'
            )
    # A merge can repeat an entry, and a repeat must not cover a second finding.
    entries = {(entry.target, entry.id.casefold()): entry for entry in stored.entries}
    return Baseline(BASELINE_FORMAT, tuple(entries.values()), stored.unknowns, stored.seals)


def compare(report: Report, baseline: Baseline) -> Report:
    """The report, marked with what the baseline covers."""
    report = replace(report, baseline=_compare_unknowns(report, baseline.unknowns))
    report = replace(report, baseline=_compare_findings(report, baseline.entries))
    sealed = unchanged(baseline.seals, report, Accepted(baseline.entries, baseline.unknowns))
    return replace(report, baseline=_with_unchanged(report, list(sealed)))


def write_baseline(report: Report, path: Path, previous: Baseline | None = None) -> Baseline:
    """Accept every finding and unknown. Reasons carry over, and so does what this run could not check."""
    previous = previous or Baseline(BASELINE_FORMAT, ())
    report = compare(report, msgspec.structs.replace(previous, seals=()))
    assert report.baseline is not None
    reasons = {entry.id: entry.reason for entry in report.baseline.accepted}
    entries = [replace(entry, reason=reasons.get(entry.id, "")) for entry in _entries(report)]
    for entry in report.baseline.unchecked:
        entries.append(replace(entry, id=_free_id(entry, entries)))
    entries.sort(key=lambda entry: (entry.target, entry.function, family(entry.id), len(entry.id), entry.id))
    unknowns = {
        _unknown(function, cause, report.accepted_causes(function).get(cause) or _stopgap(function, cause))
        for function in report.functions
        for cause in _acceptable_causes(function)
    }.union(report.baseline.unchecked_unknowns)
    ordered = sorted(
        unknowns, key=lambda each: (each.target, each.function, each.build, each.cause, each.reason)
    )
    seals = renewed(previous.seals, report, Accepted(entries, ordered))
    baseline = Baseline(BASELINE_FORMAT, tuple(entries), tuple(ordered), seals)
    write_atomically(path, to_json(baseline))
    return baseline


def _with_unchanged(report: Report, sealed: list[FunctionReport]) -> Comparison:
    """Builds share ids, and one that has changed is not excused by one that has not."""
    assert report.baseline is not None
    others = (function for function in report.functions if not any(function is each for each in sealed))
    settled = report.accepted.keys() | {finding.id for function in others for finding in function.findings}
    entries = {
        finding.id: _entry(function, finding, _NOTHING_NEW)
        for function in sealed
        for finding in function.findings
        if finding.id not in settled
    }
    unknowns = (
        _unknown(function, cause, _NOTHING_NEW)
        for function in sealed
        for cause in sorted(_acceptable_causes(function) - report.accepted_causes(function).keys())
    )
    return replace(
        report.baseline,
        accepted=(*report.baseline.accepted, *entries.values()),
        unknowns=(*report.baseline.unknowns, *unknowns),
    )


def _compare_unknowns(report: Report, unknowns: tuple[AcceptedUnknown, ...]) -> Comparison:
    targets = {function.target for function in report.functions}
    by_name = defaultdict(list)
    for function in report.functions:
        by_name[_name(function.name), function.build].append(function)
    applying, fixed, unchecked = [], [], []
    for old in unknowns:
        meant = [
            function
            for function in by_name[_name(old.function), old.build]
            if function.target == old.target
            or (old.target not in targets and _file_name(function.target) == _file_name(old.target))
        ]
        if still := [function for function in meant if old.cause in _acceptable_causes(function)]:
            applying += [_unknown(function, old.cause, old.reason) for function in still]
        elif meant and not any(reason.cause in _CUT_SHORT for f in meant for reason in f.reasons):
            fixed.append(old)
        else:
            unchecked.append(old)
    return Comparison(
        unknowns=tuple(dict.fromkeys(applying)),
        fixed_unknowns=tuple(fixed),
        unchecked_unknowns=tuple(unchecked),
    )


def _compare_findings(report: Report, entries: tuple[BaselineEntry, ...]) -> Comparison:
    """An entry covers at most one finding."""
    unmatched: defaultdict[str, list[BaselineEntry]] = defaultdict(list)
    for entry in entries:
        unmatched[family(entry.id)].append(entry)
    targets = {function.target for function in report.functions}

    accepted: dict[str, BaselineEntry] = {}
    # The closest matches come first. Only a target that is absent may have been renamed.
    tests: list[Callable[[BaselineEntry, BaselineEntry], bool]] = [
        lambda old, new: (old.target, old.where) == (new.target, new.where),
        lambda old, new: old.target == new.target,
        lambda old, _: old.target not in targets,
    ]
    current = sorted(_entries(report), key=lambda new: (len(new.id), new.id))
    for fits in tests:
        for new in current:
            alike = unmatched[family(new.id)]
            if new.id not in accepted and (old := next((old for old in alike if fits(old, new)), None)):
                alike.remove(old)
                accepted[new.id] = replace(new, reason=old.reason)
    # Another build may have proved what this one left over.
    proved = {entry.id for entry in current}
    left_over = [entry for entry in _accepted_left_overs(report) if entry.id not in proved]

    stale = [entry for alike in unmatched.values() for entry in alike]
    fixed = tuple(entry for entry in stale if _fully_analysed(report, entry))
    return replace(
        report.baseline or Comparison(),
        accepted=(*accepted.values(), *left_over),
        fixed=fixed,
        unchecked=tuple(entry for entry in stale if entry not in fixed),
    )


def _entries(report: Report) -> list[BaselineEntry]:
    """One for each id. Left-over suspects get none, so that one which is later proved is new."""
    entries: dict[str, BaselineEntry] = {}
    for function in report.functions:
        for finding in function.findings:
            if not function.is_left_over(finding):
                entries.setdefault(finding.id, _entry(function, finding, ""))
    return list(entries.values())


def _accepted_left_overs(report: Report) -> list[BaselineEntry]:
    """They are part of what was not analysed, and are accepted with it."""
    entries: dict[str, BaselineEntry] = {}
    for function in (function for function in report.functions if function.reasons):
        causes = report.accepted_causes(function)
        if all(reason.cause in causes for reason in function.reasons):
            reason = "; ".join(dict.fromkeys(filter(None, causes.values())))
            left_over = filter(function.is_left_over, function.findings)
            entries |= {finding.id: _entry(function, finding, reason) for finding in left_over}
    return list(entries.values())


def _acceptable_causes(function: FunctionReport) -> set[Cause]:
    return function.causes - {Cause.INTERRUPTED}


def _stopgap(function: FunctionReport, cause: Cause) -> str:
    """Until a maintainer says why an unknown is acceptable, every report says that nobody has."""
    message = next(reason.message for reason in function.reasons if reason.cause is cause)
    return f"not reviewed: {message}"


def _unknown(function: FunctionReport, cause: Cause, reason: str) -> AcceptedUnknown:
    return AcceptedUnknown(
        target=function.target, function=function.name, build=function.build, cause=cause, reason=reason
    )


def _name(function: str) -> str:
    return stable_name(function) or function


def _file_name(target: str) -> str:
    return PurePosixPath(target).name


def _free_id(entry: BaselineEntry, others: list[BaselineEntry]) -> str:
    """A partial run numbers like findings afresh, so one of them may now hold this entry's id."""
    taken = {other.id for other in others if other.target == entry.target}
    choices = (entry.id, *(f"{family(entry.id)}-{number}" for number in range(2, len(taken) + 3)))
    return next(choice for choice in choices if choice not in taken)


def _entry(function: FunctionReport, finding: Finding, reason: str) -> BaselineEntry:
    # No line number or address, which would change the file whenever code moves.
    code = " ... ".join(dict.fromkeys(map(_code, (finding.read, finding.transmit))))
    where = f"{finding.transmit.file}: {code}" if finding.transmit.file else code
    return BaselineEntry(
        id=finding.id,
        target=function.target,
        function=function.name,
        variant=finding.variant,
        where=where,
        reason=reason,
    )


def _code(place: Place) -> str:
    """Stored and compared, so it does not follow how reports show a place."""
    return (place.text or "").strip() or place.instruction


def _fully_analysed(report: Report, entry: BaselineEntry) -> bool:
    target = _file_name(entry.target)
    # A scan lists only the functions with findings, and one entry for the whole target.
    if scans := [f for f in report.functions if f.scan and _file_name(f.target) == target]:
        return entry.variant in report.model.variants and not any(scan.reasons for scan in scans)
    namesakes = [
        function
        for function in report.functions
        if _name(function.name) == _name(entry.function) and _file_name(function.target) == target
    ]
    return bool(namesakes) and all(
        function.verdict is not Verdict.UNKNOWN
        and not function.reasons
        and entry.variant in wording.model_of(report, function).variants
        for function in namesakes
    )
