"""The widest assumption about sizes: a buffer may end wherever the program has not yet shown it to go on.

A check is relative to the sizes that were declared or that DWARF gives. A hardened file outlives that
declaration, so a function counts as closed only if no size at all lets it leak.
"""

from collections.abc import Sequence
from dataclasses import replace

from specsym.checker.request import Request
from specsym.harden.verify.declarations import Declared, changed_arguments, changed_calls, constants_in
from specsym.jobs.function import FunctionJob
from specsym.machine.blocks import Site
from specsym.machine.execution.access import Accesses, ObjectRead
from specsym.machine.execution.semantics import Semantics
from specsym.machine.stages.interface import FunctionUnderTest, Stage
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Term, Value, base_and_offset
from specsym.model.arguments import Buffer, Case, Constant, Scalar
from specsym.model.settings import Granularity, Secrets, Variant


def calls_at_any_size(job: FunctionJob) -> list[tuple[Request, tuple[Case, ...]]]:
    """A constant may be a length, which goes with a size, so then the attacker chooses it.

    A range says which lengths there are, and each is tried. With no range, all the arguments are free.
    """
    # Whole addresses stand for lines at every alignment.
    model = replace(
        job.request.model,
        variants=(Variant.PHT,),
        secrets=Secrets(out_of_bounds=False),
        granularity=Granularity.ADDRESS,
        observe_at=(),
    )
    request = replace(job.request, model=model, accesses=AnySizeAccesses)
    if not is_ranged(job):
        freed = [replace(request, arguments=())] if constants_in(request.arguments) else []
        return [(each, ()) for each in (request, *freed)]
    cases = job.cases or (Case(request.arguments, request.setup),)
    columns = zip(*(constants_in(case.arguments) for case in cases), strict=True)
    # A slice's length is no range, but may vary with one.
    fixed = [len(set(column)) == 1 and not column[0].is_ranged for column in columns]
    if not any(fixed):
        return [(request, job.cases)]
    largest = job.image.get().arch.layout.heap_slot // 2
    return [(request, tuple(_with_free_lengths(case, fixed, largest) for case in cases))]


def is_ranged(job: FunctionJob) -> bool:
    """A range may have a single value."""
    return bool(job.cases) or any(each.is_ranged for each in constants_in(job.request.arguments))


def _with_free_lengths(case: Case, fixed: Sequence[bool], largest: int) -> Case:
    """`fixed` says of each constant whether it is no range. The buffers grow to hold any length."""
    is_fixed = iter(fixed)

    def grown(part: Declared) -> Declared:
        # A multiple of its size, so that an array of structures stays one.
        return replace(part, size=largest - largest % (part.size or 1)) if isinstance(part, Buffer) else part

    def freed(part: Declared) -> Declared:
        return Scalar(False, part.name) if isinstance(part, Constant) and next(is_fixed) else grown(part)

    return replace(
        case, arguments=changed_arguments(case.arguments, freed), setup=changed_calls(case.setup, grown)
    )


class AnySizeAccesses(Accesses):
    """What a mispredicted path reads from a caller's buffer is secret."""

    def __init__(self, function: FunctionUnderTest, semantics: Semantics, stage: Stage) -> None:
        super().__init__(function, semantics, stage, is_plain=True)
        self.function, self.values = function, semantics.values
        self.slot_size = function.initial.image.arch.layout.heap_slot
        self.buffer_slots = {buffer.start // self.slot_size for buffer in function.entry.buffers}

    def admits(self, address: int | AbstractValue, site: Site) -> bool:
        return super().admits(address, site) and not self._is_secret(address, site)

    def object_read(self, pointer: AbstractValue, site: Site) -> ObjectRead | None:
        known = super().object_read(pointer, site)
        return known._replace(inside=range(0)) if known and self._is_secret(pointer, site) else known

    def load(self, address: Value, site: Site) -> Value:
        value = super().load(address, site)
        if not self._is_secret(address, site):
            return value
        return self.function.initial.outside(self.values, address, site.size, site.address)

    def _is_secret(self, address: Value, site: Site) -> bool:
        is_transient = self.state.source is not None
        return is_transient and not site.frame_slot and self._may_be_outside(address, site.size)

    def _may_be_outside(self, address: Value, size: int) -> bool:
        where = self.state.facts.abstract(address, self.values.domain.word_bits)
        if not where.foreign:
            return any(anchor // self.slot_size in self.buffer_slots for anchor in where.anchors)
        pointer, offset = base_and_offset(address) if isinstance(address, Term) else (None, 0)
        extents = self.function.bounds.extents
        return pointer is None or not 0 <= offset <= extents.least(self.state, pointer) - size
