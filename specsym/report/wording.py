"""The sentences that every format shares."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from specsym.core.findings import (
    BaselineEntry,
    Channel,
    Finding,
    FunctionReport,
    Leakage,
    Place,
    Reason,
    Report,
    ScanSummary,
    Sighting,
    Status,
    Verdict,
)
from specsym.core.settings import Model, Variant
from specsym.core.stops import Cause
from specsym.core.witness import Witness

MISPREDICTIONS = {
    Variant.SEQ: "no misprediction",
    Variant.PHT: "a mispredicted conditional branch",
    Variant.STL: "a load that bypasses an older store",
    Variant.RSB: "a mispredicted return",
    Variant.BTB: "a mispredicted indirect branch",
    Variant.SLS: "execution past a return or an indirect jump",
}

CHANNELS = {
    Channel.LOAD: "the cache",
    Channel.STORE: "the address of a store",
    Channel.PREFETCH: "a prefetch",
    Channel.FLUSH: "a cache flush",
    Channel.BRANCH: "a branch",
    Channel.OPERAND: "the duration of an instruction",
}

_FIXES = {
    Variant.PHT: "clamp the index, or put a barrier after {source}",
    Variant.STL: "put a barrier between the store and the load at {source}, or disable store bypass (SSBD)",
    Variant.RSB: "put a barrier after the call that precedes {read}, or build with return thunks",
    Variant.BTB: "build with retpolines, or put a barrier before {read}",
    Variant.SLS: "put a trap or a barrier after {source}",
}

_FIXES_IN_C = {
    Variant.PHT: "{barrier} after the check, or a mask like Linux's array_index_nospec",
    Variant.STL: "{barrier} after the store",
    Variant.RSB: "{barrier} after the call, or on x86 -mfunction-return=thunk",
    Variant.BTB: "{barrier} at the target, or on x86 -mindirect-branch=thunk (gcc) or -mretpoline (clang)",
    Variant.SLS: "compile with -mharden-sls=all",
}

_USUAL_HINTS = {
    Cause.TIMEOUT: "raise --timeout",
    Cause.LOOP_BOUND: "raise --loop-bound, or fix the length with --args",
    Cause.SECRET_ESCAPES: "give the library that defines it with --load",
    Cause.POINT_NOT_REACHED: "check --observe-at",
    Cause.NO_FEASIBLE_PATH: "check --args and the program's assumptions",
}

_STATUS_LABELS = {Status.OBSERVABLE: "leak", Status.HIDDEN: "hidden", Status.CANDIDATE: "candidate"}


@dataclass(frozen=True)
class Step:
    role: str
    place: Place


def printable(text: str) -> str:
    """Spell out control, direction and other invisible characters, so that a target's text stays text."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text.replace("\t", " ")
    )


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def symbolic(place: Place) -> str:
    return f"{place.symbol}+{place.offset:#x}" if place.symbol else f"{place.address:#x}"


def where(place: Place) -> str:
    return f"{place.file}:{place.line}" if place.file and place.line else symbolic(place)


def code(place: Place) -> str:
    return (place.text or "").strip() or place.instruction


def label(finding: Finding) -> str:
    return _STATUS_LABELS[finding.status]


def model_of(report: Report, function: FunctionReport) -> Model:
    return function.model or report.model


def machine_of(report: Report, function: FunctionReport) -> str:
    return next((target.machine for target in report.targets if target.name == function.target), "")


def accepted_entries(report: Report) -> dict[str, BaselineEntry]:
    return {entry.id: entry for entry in report.baseline.accepted} if report.baseline else {}


def headline(function: FunctionReport, finding: Finding) -> str:
    witness = finding.witness
    out_of_bounds = witness is not None and any(run.out_of_bounds for run in witness.runs)
    secret = "out-of-bounds memory" if out_of_bounds else "a secret"
    verb = {Status.OBSERVABLE: "reveals", Status.HIDDEN: "briefly reveals", Status.CANDIDATE: "may reveal"}
    return (
        f"{function.name} {verb[finding.status]} {secret} "
        f"through {CHANNELS[finding.channel]} ({finding.variant})"
    )


def steps(finding: Finding) -> tuple[Step, Step, Step]:
    first = {Variant.SEQ: "entered", Variant.STL: "stale load"}.get(finding.variant, "mispredicted")
    return (
        Step(first, finding.source),
        Step("reads secret", finding.read),
        Step("transmits", finding.transmit),
    )


def witness_summary(witness: Witness) -> str:
    runs = ", ".join(f"secret {run.secret} {run.observed}".strip() for run in witness.runs)
    replayed = {"": "not replayed", "unicorn": "replayed"}.get(
        witness.replayed_on, f"replayed on the {witness.replayed_on}"
    )
    return f"{', '.join(witness.inputs)}; {runs} ({replayed})".removeprefix("; ")


def sighting_summary(sighting: Sighting) -> str:
    text = f"{sighting.status} at {sighting.point}"
    if sighting.sets:
        text += f"; sets {_some([str(number) for number in sighting.sets])}"
    if sighting.lines:
        text += f"; lines {_some([hex(line) for line in sighting.lines])}"
    return text


def _some(items: list[str], limit: int = 6) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")


def leakage_summary(leakage: Leakage) -> str:
    bound = "at least" if leakage.capped else "at most"
    bits = f"{leakage.bits:.3g}"
    when = f"at {leakage.point}" if leakage.point else "each time it transmits"
    text = f"{bound} {bits} {'bit' if bits == '1' else 'bits'} {when} ({counted(leakage.views, 'view')})"
    return text + (f"; the read can be steered over {_size(leakage.reach)}" if leakage.reach else "")


def _size(size: int) -> str:
    return counted(size, "byte") if size < 1 << 20 else f"about 2^{(size - 1).bit_length()} bytes"


def fix(finding: Finding) -> str:
    if finding.variant is Variant.SEQ:
        subject = "branch" if finding.channel is Channel.BRANCH else "address"
        return f"make the {subject} at {_briefly(finding.transmit)} independent of the secret"
    return _FIXES[finding.variant].format(source=_briefly(finding.source), read=_briefly(finding.read))


def _briefly(place: Place) -> str:
    return f"line {place.line}" if place.file and place.line else symbolic(place)


def fix_in_c(variant: Variant, channel: Channel, machine: str) -> str:
    if variant is not Variant.SEQ:
        fence = "dsb sy; isb" if machine.casefold() == "aarch64" else "lfence"
        return _FIXES_IN_C[variant].format(barrier=f'__asm__ volatile("{fence}" ::: "memory")')
    if channel is Channel.BRANCH:
        return "compute both sides and select with a mask: (a & mask) | (b & ~mask)"
    return "touch every entry and select with a mask, or compute the value without a table"


def details(report: Report, function: FunctionReport, finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines that follow a finding's three steps."""
    rows = [("witness", witness_summary(finding.witness))] if finding.witness else []
    rows += [("cache", sighting_summary(sighting)) for sighting in finding.sightings]
    if finding.leakage:
        rows.append(("leakage", leakage_summary(finding.leakage)))
    if gadget := finding.gadget:
        rows.append(("gadget", f"{gadget.kind}, rank {gadget.rank}"))
        rows += [("input", located(link.what, link.place)) for link in gadget.chain]
        rows += [("entry", f"the witness starts at {gadget.entry}")] if gadget.entry else []
    if finding.status is Status.CANDIDATE:
        undecided = gadget.undecided if gadget else ""
        rows.append(("status", undecided or "found by the screen, and not yet proved or refuted"))
    rows.append(("fix", fix(finding)))
    rows.append(("in C", fix_in_c(finding.variant, finding.channel, machine_of(report, function))))
    return rows


def remarks(function: FunctionReport) -> Iterator[tuple[str, str]]:
    """The labelled lines that qualify a function's verdict."""
    for reason in function.reasons:
        yield "because", f"{located(reason.message, reason.place)} ({reason.cause})"
        if advice := hint(reason):
            yield "try", advice
    for assumption in function.assumptions:
        yield "assumed", located(assumption.message, assumption.place)
    for note in function.notes:
        yield "note", located(note.message, note.place)
    if counts := function.stats.counts:
        text = (
            f"{counted(counts.vulnerable_branches, 'vulnerable branch', 'vulnerable branches')} (VB), "
            f"{counts.controlled_branches} under the attacker's control (UC_VB), "
            f"{counted(counts.secret_reads, 'secret read')} (RS), "
            f"{counted(counts.leaking_accesses, 'leaking access', 'leaking accesses')} (LS)"
        )
        yield "counts", text
    if function.scan:
        yield from _scan_remarks(function.scan)
    if function.model:
        yield "model", model_summary(function.model)


def _scan_remarks(scan: ScanSummary) -> Iterator[tuple[str, str]]:
    coverage, branches = scan.coverage, scan.branches
    covered = (
        f"{coverage.covered_bytes:,} of {coverage.executable_bytes:,} executable bytes",
        counted(coverage.functions, "function"),
        f"{coverage.unsettled_functions:,} out of budget",
        counted(coverage.unresolved_jumps, "unresolved jump"),
    )
    classes = (
        f"{branches.conditional:,} conditional",
        f"{branches.tainted:,} tainted",
        f"{branches.with_read:,} with a steered read",
        f"{branches.with_read_and_transmit:,} with a read and a transmit",
        f"{branches.with_store:,} with a steered store",
    )
    yield "covered", ", ".join(covered)
    yield "branches", ", ".join(classes)
    if scan.cleared:
        yield "cleared", f"{counted(scan.cleared, 'candidate')}, by the solver"


def hint(reason: Reason) -> str:
    return reason.hint or _USUAL_HINTS.get(reason.cause, "")


def located(message: str, place: Place | None) -> str:
    return f"{message}, at {where(place)}" if place else message


def model_summary(model: Model) -> str:
    secrets = ["what is marked", *model.secrets.symbols]
    if model.secrets.out_of_bounds:
        secrets.append("out-of-bounds reads")
    if model.secrets.all_memory:
        secrets.append(" but ".join(filter(None, ["all memory", " and ".join(model.secrets.public)])))
    parts = [f"{','.join(model.variants)} on {model.cpu}", f"window {model.window}"]
    if Variant.STL in model.variants:
        parts.append(f"store buffer {model.store_buffer}")
    parts.append(f"cache {model.cache} {model.policy}")
    if model.observe_at:
        parts.append(f"{model.attacker} at {', '.join(model.observe_at)}")
    if model.unknown_globals:
        parts.append("unknown globals")
    return "; ".join([*parts, f"secret: {', '.join(secrets)}"])


def tally(report: Report) -> str:
    verdicts = Counter(function.verdict for function in report.functions)
    text = (
        f"{counted(len(report.functions), 'function')}: {verdicts[Verdict.LEAK]} leak, "
        f"{verdicts[Verdict.UNKNOWN]} unknown, {verdicts[Verdict.SECURE]} secure"
    )
    if any(function.scan for function in report.functions):
        text = _scan_tally(report)
    if report.baseline is None:
        return text
    accepted = len(report.baseline.accepted)
    new = sum(len(function.findings) for function in report.functions) - accepted
    return f"{text}; {counted(new, 'new finding')}, {accepted} in the baseline"


def _scan_tally(report: Report) -> str:
    statuses = Counter(finding.status for function in report.functions for finding in function.findings)
    cleared = sum(function.scan.cleared for function in report.functions if function.scan)
    partial = len({function.target for function in report.functions if function.reasons})
    targets = counted(len({function.target for function in report.functions}), "target")
    return (
        f"{targets}{f' ({partial:,} not fully analysed)' if partial else ''}: "
        f"{counted(statuses[Status.OBSERVABLE], 'leak')}, "
        f"{counted(statuses[Status.CANDIDATE], 'candidate')}, {cleared:,} cleared"
    )


def stale_entries(report: Report) -> list[tuple[str, BaselineEntry]]:
    """Baseline entries that were not found again, each with what that means."""
    if report.baseline is None:
        return []
    return [
        *(("fixed", entry) for entry in report.baseline.fixed),
        *(("not fully analysed", entry) for entry in report.baseline.unchecked),
    ]
