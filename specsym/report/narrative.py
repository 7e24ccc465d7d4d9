"""The steps and labelled lines that tell of a finding, in every format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from specsym.binary.elf.mangling import with_demangled_names
from specsym.model.findings import Finding, Gadget, Place, Report, Role, Status, StoryStep
from specsym.model.settings import Variant
from specsym.report import wording
from specsym.report.advice import advice_for
from specsym.report.grouping import FindingGroup
from specsym.report.places import code, own_line, own_line_in, symbolic, where

_MOST_FURTHER = 8
_FIX_BOTH = "for a further finding of this line, which needs its own fix"

type Row = tuple[str, str]
"""A label and its text."""


@dataclass(frozen=True)
class FindingStep:
    number: int | None
    """1 for the misprediction, 2 for the read of the secret and 3 for the transmit."""
    role: str
    place: Place
    shown: Place
    """The user's own line, where `place` is in a system header."""
    note: str = ""


def steps(finding: Finding) -> list[FindingStep]:
    def step(number: int | None, role: str, place: Place, note: str = "") -> FindingStep:
        return FindingStep(number, role, place, own_line_in(finding, place), note)

    role = {Variant.SEQ: "entered", Variant.STL: "stale load"}.get(finding.variant, Role.MISPREDICTED)
    first = step(1, role, finding.branch)
    if finding.is_first_load:
        return [first, step(2, "reads", finding.read)]
    told = list(finding.story.steps) if finding.story else []
    if all(each.role is not Role.READS for each in told):
        told.insert(0, StoryStep(Role.READS, finding.read))
    earlier = [step(None, each.role, each.place) for each in told if each.is_earlier]
    middle = [
        step(2 if each.role is Role.READS else None, each.role, each.place, each.note)
        for each in told
        if not each.is_earlier
    ]
    return [*earlier, first, *middle, step(3, "transmits", finding.transmit)]


def distance(finding: Finding) -> str:
    if finding.distance is None:
        return ""
    start = "step 1" if finding.branch == finding.source else "the first misprediction"
    return f"{wording.counted(finding.distance, 'instruction')} after {start}"


def evidence(finding: Finding) -> list[Row]:
    """What is known of one finding, besides its steps."""
    rows = [("witness", wording.witness_summary(finding.witness))] if finding.witness else []
    rows += [("cache", wording.sighting_summary(sighting)) for sighting in finding.sightings]
    if finding.story and finding.story.secret:
        rows.append(("secret", with_demangled_names(finding.story.secret)))
    rows += _call_chains(finding)
    if finding.leakage:
        rows.append(("leakage", wording.leakage_summary(finding.leakage)))
    if finding.gadget:
        rows += _gadget_rows(finding.gadget)
    undecided = finding.undecided or (finding.gadget.undecided if finding.gadget else "")
    if undecided or (finding.status is Status.CANDIDATE and not finding.is_first_load):
        rows.append(("status", with_demangled_names(undecided) or "neither proved nor refuted"))
    return rows


def remedies(report: Report, group: FindingGroup) -> list[Row]:
    """One line may be mispredicted in several ways, each with its own fix."""
    machine = wording.target_of(report, group.function).machine
    distinct = {
        (advice := advice_for(finding, machine)).cause: advice for finding in reversed(group.findings)
    }
    first = advice_for(group.first, machine)
    others = (advice for cause, advice in distinct.items() if cause != first.cause)
    ordered = [first, *(each._replace(cause=f"{_FIX_BOTH}: {each.cause}") for each in others)]
    rows = [row for advice in ordered for row in zip(("cause", "fix", "in C"), advice, strict=True)]
    if group.first.status is Status.CANDIDATE:
        rows = [row for row in rows if row[0] != "cause"]
    return rows + ([("builds", ", ".join(group.builds))] if group.builds else [])


def further(group: FindingGroup) -> Iterator[Row]:
    """Two lines for each of the other findings, or for several that differ only in the instruction."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for finding in group.findings[1:]:
        place = wording.position(finding)
        alike.setdefault((where(place), code(place), _summary(finding)), []).append(finding.id)
    for (site, line, summary), ids in islice(alike.items(), _MOST_FURTHER):
        yield "also", f"{site}  {line}"
        yield "", f"{summary}; id {wording.some(ids)}"
    if rest := sum(map(len, islice(alike.values(), _MOST_FURTHER, None))):
        yield "also", f"{rest:,} more, which the HTML and JSON reports list"


def _summary(finding: Finding) -> str:
    """A finding in a phrase, for one whose steps are not shown."""
    told = steps(finding)
    read = next(step for step in told if step.number == 2)
    stores = [
        f"; a store at {where(step.shown)} {step.note}" for step in told if step.role == Role.OVERWRITES
    ]
    return f"{wording.effect(finding)}; read at {where(read.shown)}{''.join(stores[:1])}"


def _call_chains(finding: Finding) -> Iterator[Row]:
    to_transmit = _chain(finding.callers, finding.transmit)
    story = finding.story
    to_branch = _chain(story.branch_callers, story.branch) if story and story.branch else to_transmit
    if to_branch == to_transmit:
        yield from [("calls", to_transmit)] if to_transmit else []
    else:
        chains = ((1, to_branch), (3, to_transmit))
        yield from (("calls", f"to step {number}: {chain}") for number, chain in chains if chain)


def _chain(callers: Sequence[Place], end: Place) -> str:
    """Outermost first: `seal (aead.c:40) > update (hash.c:12) > compress`."""
    calls = [
        f"{with_demangled_names(call.symbol)} ({where(call)})"
        if call.symbol and own_line(call).line
        else symbolic(call)
        for call in reversed(callers)
    ]
    return " > ".join([*calls, with_demangled_names(end.symbol or symbolic(end))]) if calls else ""


def _gadget_rows(gadget: Gadget) -> Iterator[Row]:
    reach = "any address" if gadget.reach is None else gadget.reach and wording.size_of(gadget.reach)
    yield from (("also at", where(place)) for place in gadget.transmits)
    if others := dict.fromkeys(map(where, gadget.accesses)):
        yield "likewise", ", ".join(others)
    yield "gadget", f"{gadget.kind}, rank {gadget.rank}" + (f", reaches {reach}" if reach else "")
    yield from (("input", wording.located(link.what, link.place)) for link in gadget.chain)
    if gadget.entry:
        yield "entry", f"the witness starts at {with_demangled_names(gadget.entry)}"
    if gadget.doubt:
        yield "doubt", with_demangled_names(gadget.doubt)
