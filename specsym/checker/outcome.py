"""What the stages have established so far, and the report that follows from it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

from specsym.binary.image import Image
from specsym.checker.callers import call_sites
from specsym.checker.declassified import ambiguous_lines
from specsym.checker.first_loads import first_load_findings
from specsym.machine.stages.clock import Clock
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import Leak, UnprovedLeak
from specsym.machine.stages.suspects import Suspect
from specsym.machine.stages.tally import Tally
from specsym.machine.stages.unread import UnreadSecrets
from specsym.model.findings import Counts, Finding, FunctionReport, Note, Reason, Stats, Status, Verdict
from specsym.model.settings import EXIT, Variant
from specsym.model.stops import Cause, Stop

_WORST_FIRST: Final = (Status.OBSERVABLE, Status.CANDIDATE, Status.HIDDEN)
_NULL_ENDS_PROGRAM: Final = "the program ends if it follows a null pointer, or an address below 64 KiB"


@dataclass
class CheckResults:
    leaks: list[Leak] = field(default_factory=list)
    expected: list[Leak] = field(default_factory=list)
    """Those found ahead of the check, because the request expected them."""
    unproved: dict[Suspect, UnprovedLeak] = field(default_factory=dict)
    stops: list[Stop] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    only_out_of_bounds: bool = False

    def add(self, leak: Leak) -> None:
        """It replaces a concrete run's witness for the same instruction."""
        if leak.variant is Variant.SEQ:
            self.leaks = [
                old for old in self.leaks if (old.variant, old.transmit) != (Variant.SEQ, leak.transmit)
            ]
        self.leaks.append(leak)

    def add_placement(self, other: "CheckResults") -> None:
        self.leaks += other.leaks
        self.unproved |= other.unproved
        self.tally.absorb(other.tally)
        self.tally.finished |= other.tally.finished
        # A harness may assume an alignment, or mark its secret only on a path that needs one.
        settled = {Cause.NO_FEASIBLE_PATH: self.tally.finished, Cause.NO_SECRET: self.tally.took_secret}
        self.stops = [stop for stop in (*self.stops, *other.stops) if not settled.get(stop.cause)]

    def conclude(self, function: FunctionUnderTest) -> None:
        """A check in which nothing can be secret proves nothing."""
        model, entry = function.model, function.entry
        if not self.tally.finished and not self.stops:
            self.stops.append(Stop(Cause.NO_FEASIBLE_PATH, "no path reaches the end of the function"))
        reached = self.tally.points | ({EXIT} if self.tally.finished else set())
        for point in (point for point in model.observe_at if point not in reached):
            message = f"no path reaches the observation point {point}"
            if any(leak.sighting(point).status is Status.CANDIDATE for leak in self.leaks):
                self.stops.append(
                    Stop(Cause.POINT_NOT_REACHED, message, hint="choose another with --observe-at")
                )
            else:
                self.notes.append(Note(message))
        self.notes += map(Note, entry.notes)
        self.tally.assumptions.update((0, message) for message in entry.assumptions)
        if self.tally.finished:
            self.tally.assumptions.update((at or 0, _NULL_ENDS_PROGRAM) for at in self.tally.crashes)
        else:
            self.stops += self.tally.crashes.values()
            self.stops = [s for s in self.stops if s.cause is not Cause.NO_FEASIBLE_PATH] or self.stops
        self.stops += ambiguous_lines(function, (address for address, _ in self.tally.assumptions))
        if not self.stops and not self.leaks:
            self.stops += (*_unread_secrets(function.unread), *_damaged_debug_info(function.initial.image))
        if self.tally.took_secret or _starts_with_secret(function):
            return
        self.only_out_of_bounds = model.secrets.out_of_bounds and model.variants != (Variant.SEQ,)
        if not self.only_out_of_bounds and not self.stops:
            hint = "declare one with --args or --secret, or mark one in the program"
            self.stops.append(Stop(Cause.NO_SECRET, "nothing is secret, so nothing was checked", hint=hint))

    def report(
        self, image: Image, name: str, clock: Clock, *, with_reads: bool, first_loads: bool = False
    ) -> FunctionReport:
        leaks = _distinct([*self.leaks, *self.expected])
        findings = [_finding(image, leak) for leak in leaks]
        findings += [_unproved_finding(image, each) for each in self._unproved(leaks)]
        reported = {leak.read for leak in leaks} | {each.read for each in self._unproved(leaks)}
        loads = list(first_load_findings(image, self.tally, reported)) if first_loads else []
        findings += loads
        reasons = [
            Reason(
                stop.cause,
                stop.message,
                None if stop.address is None else image.place(stop.address),
                stop.hint,
            )
            for stop in sorted(self.stops, key=lambda stop: (stop.address or 0, stop.cause, stop.message))
        ]
        observable = any(finding.status is Status.OBSERVABLE for finding in findings)
        undecided = loads or any(leak.status is Status.CANDIDATE for leak in self.leaks)
        assumptions, notes = (
            [Note(message, image.place(at) if at else None) for at, message in sorted(remarks)]
            for remarks in (self.tally.assumptions, self.tally.notes)
        )
        silent = sorted(self.tally.secret_reads.keys() - {leak.read for leak in leaks}) if with_reads else []
        reads = [
            Note(
                "reads out of bounds when mispredicted, and nothing was seen to transmit it", image.place(at)
            )
            for at in silent
        ]
        return FunctionReport(
            target=image.target.name,
            name=name,
            verdict=Verdict.LEAK
            if observable
            else Verdict.UNKNOWN
            if reasons or undecided
            else Verdict.SECURE,
            reasons=tuple(dict.fromkeys(reasons)),
            stats=Stats(
                clock.instructions,
                round(time.monotonic() - clock.started, 3),
                self._counts(leaks) if with_reads else None,
            ),
            findings=tuple(findings),
            assumptions=tuple(assumptions),
            notes=(*self.notes, *notes, *reads),
            only_out_of_bounds=self.only_out_of_bounds,
        )

    def _unproved(self, leaks: list[Leak]) -> list[UnprovedLeak]:
        """Like leaks, each read and transmit once, and a site that is suspect without speculation as that."""
        left = (
            sorted(self.unproved.values(), key=lambda each: (each.transmit, each.read)) if self.stops else []
        )
        sequential = {each.transmit for each in leaks if each.variant is Variant.SEQ}
        known = {(leak.read, leak.transmit) for leak in leaks}
        kept: dict[tuple[int, int], UnprovedLeak] = {}
        for each in sorted(left, key=lambda each: each.variant is not Variant.SEQ):
            if each.transmit not in sequential and (each.read, each.transmit) not in known:
                kept.setdefault((each.read, each.transmit), each)
            if each.variant is Variant.SEQ:
                sequential.add(each.transmit)
        return list(kept.values())

    def _counts(self, leaks: list[Leak]) -> Counts:
        speculative = [leak for leak in leaks if leak.variant is not Variant.SEQ]
        branches = {leak.source for leak in speculative}.union(*self.tally.secret_reads.values())
        return Counts(
            vulnerable_branches=len(branches),
            controlled_branches=len(branches & self.tally.controlled),
            secret_reads=len(self.tally.secret_reads.keys() | {leak.read for leak in speculative}),
            leaking_accesses=len({leak.transmit for leak in speculative}),
        )


def _unread_secrets(unread: UnreadSecrets) -> Iterator[Stop]:
    for name in unread.arguments():
        message = f"no path reads the secret declared in {name}, so it may be in the wrong place"
        hint = "build with -g, or give --args one item for each word that the ABI passes"
        yield Stop(Cause.NO_SECRET, message, hint=hint)
    for name in unread.behind_pointers():
        message = f"no path reads {name}, unless a pointer that other code sets leads to it"
        yield Stop(Cause.NO_SECRET, message, hint="run the code that sets the pointer with --setup")


def _damaged_debug_info(image: Image) -> Iterator[Stop]:
    """What could not be read may have placed an argument, or given an array a smaller size."""
    if any((debug := image.debug_info(module.start)) and debug.damage.was_met for module in image.modules):
        message = "the debug information is damaged, so sizes and arguments may be wrong"
        yield Stop(
            Cause.SIZE_UNKNOWN, message, hint="build it again, or remove it with `strip --strip-debug`"
        )


def _starts_with_secret(function: FunctionUnderTest) -> bool:
    entry, initial = function.entry, function.initial
    passed = [value for call in entry.calls for value in call.registers] + [
        each.value for each in entry.stored
    ]
    return initial.holds_secret(0, (1 << initial.domain.word_bits) - 1) or any(
        not isinstance(value, int) and value.abstract.secret for value in passed
    )


def distinct_findings(found: list[Finding]) -> tuple[Finding, ...]:
    """Of several checks: the first of each. A site that leaks without speculation is reported as that."""
    sequential = {f.transmit for f in found if f.variant is Variant.SEQ and f.status is Status.OBSERVABLE}
    kept: dict[object, Finding] = {}
    for finding in sorted(found, key=lambda finding: _WORST_FIRST.index(finding.status)):
        if finding.variant is Variant.SEQ:
            kept.setdefault(finding.transmit, finding)
        elif finding.transmit not in sequential:
            kept.setdefault((finding.read, finding.transmit), finding)
    return tuple(kept.values())


def _distinct(leaks: list[Leak]) -> list[Leak]:
    """The worst first. A site that leaks without speculation is reported once, as that."""
    sequential = {
        leak.transmit for leak in leaks if leak.variant is Variant.SEQ and leak.status is Status.OBSERVABLE
    }
    kept: dict[tuple[int, int], Leak] = {}
    for leak in sorted(leaks, key=lambda leak: _WORST_FIRST.index(leak.status)):
        if leak.variant is Variant.SEQ or leak.transmit not in sequential:
            kept.setdefault((0 if leak.variant is Variant.SEQ else leak.read, leak.transmit), leak)
    return sorted(kept.values(), key=_rank)


def _rank(leak: Leak) -> tuple[float, ...]:
    return _WORST_FIRST.index(leak.status), -leak.leakage.bits, -leak.leakage.reach, leak.transmit, leak.read


def _unproved_finding(image: Image, leak: UnprovedLeak) -> Finding:
    return Finding(
        id="",
        variant=leak.variant,
        channel=leak.channel,
        status=Status.CANDIDATE,
        source=image.place(leak.source),
        read=image.place(leak.read),
        transmit=image.place(leak.transmit),
        callers=call_sites(image, leak.returns),
        undecided=leak.reason,
    )


def _finding(image: Image, leak: Leak) -> Finding:
    return Finding(
        id="",
        variant=leak.variant,
        channel=leak.channel,
        status=leak.status,
        source=image.place(leak.source),
        read=image.place(leak.read),
        transmit=image.place(leak.transmit),
        witness=leak.witness,
        distance=leak.distance,
        path=tuple(map(image.place, leak.path)),
        sightings=leak.sightings,
        leakage=leak.leakage,
        callers=call_sites(image, leak.returns),
        story=leak.story,
    )
