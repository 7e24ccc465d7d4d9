"""Loads and stores: what they fault on, what lies out of bounds, and what the stage is told."""

import sys
from collections.abc import Iterable
from functools import reduce

from specsym.arch.ir import Instruction
from specsym.core.stops import Cause, Stop
from specsym.machine.blocks import Block, Site
from specsym.machine.bounds import Region
from specsym.machine.cells import PAGE_BITS
from specsym.machine.memory import Reach, patched, reach_of
from specsym.machine.provenance import derived_from
from specsym.machine.shapes import NOTHING, Shape
from specsym.machine.stage import Stage, Subject
from specsym.machine.state import Misprediction, PathEnd, State, Written
from specsym.machine.tables import stored_table
from specsym.machine.terms import Merged, Term, Value, constant
from specsym.machine.values import Values

_FAULT_HINT = "declare pointers with --args, run a set-up call, or pass --globals unknown"


class Accesses:
    """Works on the one state that `attach` names."""

    state: State

    def __init__(self, subject: Subject, values: Values, stage: Stage) -> None:
        self._values = values
        self._domain = values.domain
        self.stage = stage
        self._bounds = subject.bounds
        self._noted = subject.bounds.noted
        self._initial = subject.initial
        self._image = subject.initial.image
        self._foreign_start = self._image.arch.layout.foreign_start
        self._outside_is_secret = subject.model.secrets.out_of_bounds
        self._checked_call = subject.entry.checked_call
        self._transient = self._watching = self._tracing = False
        self._remaining = sys.maxsize
        self.opened: list[State] = []
        """The windows that loads have opened, until the stepper takes them."""

    def starts_block(self, instruction: Instruction) -> bool:
        return False

    def before_block(self, block: Block) -> None:
        pass

    def after_block(self, block: Block) -> None:
        pass

    def stands_for(self, source: Misprediction) -> Iterable[Misprediction]:
        """The windows that the screen did not open, because this one covers them."""
        return ()

    def attach(self, state: State, remaining: int = sys.maxsize) -> None:
        """`remaining` instructions of the next block are within the window."""
        self.state = state
        self._values.facts = state.facts
        self._remaining = remaining
        self._transient = state.source is not None
        self._watching = state.call_number == self._checked_call
        self._tracing = self._watching and self.stage.traces_constants

    def load(self, address: Value, site: Site) -> Value:
        if type(address) is int:
            at, where = address, None
        elif type(address) is Shape and address.fixed:
            at, where = address.low, address
        else:
            return self._load_varying(address, site)
        if self._tracing:
            self._trace(at, site)
        if where is not None and not site.frame_slot:
            if self._transient:
                return self._load_transiently(where, site)
            if (site.address, where) not in self._noted:
                self._bounds.note(self.state, site.address, where, site.size)
        page = self.state.memory.fixed.pages.get(at >> PAGE_BITS)
        if page and (cell := page.get(at)) and cell[0] == site.size:
            return cell[1]
        return self._read_fixed(at, site)

    def store(self, address: Value, value: Value, site: Site) -> None:
        if type(address) is int:
            at = address
        elif type(address) is Shape and address.fixed:
            at = address.low
        else:
            return self._store_varying(address, value, site)
        if self._tracing:
            self._trace(at, site)
        memory, size = self.state.memory, site.size
        if self._transient and self._values.exact:
            self.state.written += (Written(at, size, value),)
        number = at >> PAGE_BITS
        if number in memory.fixed.owned and not memory.groups:
            page = memory.fixed.pages[number]
            if (cell := page.get(at)) and cell[0] == size:
                page[at] = (size, value)
                return None
        if not self._transient and not self._is_writable(at):
            raise Stop(Cause.FAULT, f"a store to {at:#x}, which is not writable", site.address, _FAULT_HINT)
        return memory.write_fixed(self._values, at, size, value)

    def touch(self, address: Value, site: Site) -> None:
        where = self._where(address, site)
        if where.fixed:
            if self._tracing:
                self._trace(where.low, site)
        elif where is not NOTHING and self._watching:
            self.stage.accessed(self.state, site, address, where)

    def _trace(self, at: int, site: Site) -> None:
        if site.index < self._remaining and site.span:
            self.stage.accessed(self.state, site, at, self._domain.shape(at, self._domain.word_bits))

    def _where(self, address: Value, site: Site) -> Shape:
        if site.index >= self._remaining:
            raise PathEnd
        return self.state.facts.shape(address, self._domain.word_bits)

    def _is_writable(self, at: int) -> bool:
        segment = self._image.segment_at(at)
        return segment.writable if segment else self._initial.is_mapped(at)

    def _read_fixed(self, at: int, site: Site) -> Value:
        memory, size = self.state.memory, site.size
        if not self._initial.is_mapped(at) and not memory.fixed.overlapping(at, at + size - 1):
            if not self._transient:
                raise Stop(Cause.FAULT, f"a read of {at:#x}, which is not mapped", site.address, _FAULT_HINT)
            if not self._initial.all_secret:
                return NOTHING
        if (memory.groups or memory.smears) and not self._transient and not self._is_writable(at):
            return self._initial.fixed(self._values, at, size, site.address)
        return memory.read_fixed(self._values, at, size, site.address)

    def _load_transiently(self, where: Shape, site: Site) -> Value:
        """A constant pointer may have run past its object."""
        at, size = where.low, site.size
        value = self._read_fixed(at, site)
        if not self._outside_is_secret or not self._initial.is_mapped(at):
            return value
        meanings = [self._bounds.meant(self.state, site.address, anchor) for anchor in sorted(where.anchors)]
        if all(
            not regions or any(region.holds(at, at + size - 1) for region in regions) for regions in meanings
        ):
            return value
        if site.index >= self._remaining:
            raise PathEnd
        return self._or_outside(value, where, where, meanings, 0, site)

    def _load_varying(self, address: Value, site: Site) -> Value:
        where = self._where(address, site)
        if where is NOTHING:
            return NOTHING
        if where.fixed:
            return Accesses.load(self, where if where.anchors else where.low, site)
        if self._watching:
            self.stage.accessed(self.state, site, address, where)
        if not self._transient:
            if where.anchors and not site.frame_slot:
                self._bounds.note(self.state, site.address, where, site.size)
            value = self._read(address, where, site, escapes=False)
            if isinstance(value, Shape) and not (value.fixed or value.secret or value is NOTHING):
                return Merged(value, self._domain.new_support(), None)  # so that a branch can narrow it
            return value
        if not self._outside_is_secret:
            return self._read(address, where, site, escapes=self._escapes(address, where))
        return self._load_checked(address, where, site)

    def _read(self, address: Value, where: Shape, site: Site, *, escapes: bool) -> Value:
        reach = self._reach(where, site, escapes)
        if self._values.exact and not reach.foreign:
            table = stored_table(self.state.memory.fixed, where, site.size)
            if table is not None:
                return self._values.apply(table, address)
        return self.state.memory.read(self._values, address, where, reach, site.size, site.address)

    def _reach(self, where: Shape, site: Site, escapes: bool) -> Reach:
        return reach_of(where, site.size, self._foreign_start, escapes=escapes)

    def _escapes(self, address: Value, where: Shape) -> bool:
        """Whether a transient access may leave the object behind an undeclared pointer."""
        return bool(where.foreign) and self.stage.steered(self.state, address, where) != 0

    def _load_checked(self, address: Value, where: Shape, site: Site) -> Value:
        """A transient read through a varying address, where what lies out of bounds is secret."""
        if site.frame_slot and where.anchors:
            return self._read(address, where, site, escapes=False)
        meanings = [self._bounds.meant(self.state, site.address, anchor) for anchor in sorted(where.anchors)]
        if where.foreign or not meanings:
            meanings.append([])
        regions = [region for regions in meanings for region in regions]
        unsized = not all(meanings) or not all(region.sized for region in regions)
        steered = self.stage.steered(self.state, address, where) if unsized else 0
        if not self._values.exact and not all(meanings) and (where.anchors or not where.foreign):
            # The screen has lost track of the object, which the solver may know.
            return self._or_outside(
                self._read(address, where, site, escapes=False), address, where, [], 1, site
            )
        inner = where
        if all(meanings):
            low = min(region.start for region in regions) - site.size + 1
            high = max(r.start + self.state.facts.shape(r.size, where.bits).high for r in regions) - 1
            if high < where.low or where.high < low:
                return self._or_outside(0, address, where, meanings, steered, site)
            inner = self._domain.within(where, low, high)
        value = self._read(address, inner, site, escapes=False)
        return self._or_outside(value, address, where, meanings, steered, site)

    def _or_outside(
        self,
        value: Value,
        address: Value,
        where: Shape,
        meanings: list[list[Region]],
        steered: Value,
        site: Site,
    ) -> Value:
        """`value` where the read is in bounds, and a secret where it is not."""
        values, size = self._values, site.size
        inside = self._inside(address, where, size, meanings, steered)
        if inside == 1:
            return value
        self.stage.read_outside(self.state, site, inside)
        edges = [edge for regions in meanings for region in regions for edge in (region.start, region.size)]
        straddles = where.alignment < size or any(not isinstance(e, int) or e % size for e in edges)
        if not edges or size == 1 or not straddles:
            return values.select(size * 8, inside, value, self._outside(address, size, site))
        pieces = []
        for at in range(size):
            byte_address = values.offset(address, at)
            byte_where = self._domain.shape(values.offset(where, at), where.bits)
            inside = self._inside(byte_address, byte_where, 1, meanings, steered)
            byte = values.bytes_of(value, size, at, 1)
            pieces.append((1, values.select(8, inside, byte, self._outside(byte_address, 1, site))))
        return values.joined(pieces)

    def _inside(
        self, address: Value, where: Shape, size: int, meanings: list[list[Region]], steered: Value
    ) -> Value:
        values = self._values
        steady = values.negate(steered)
        if not meanings:
            return self._domain.anything(1)
        verdicts = []
        for regions in meanings:
            fits = [
                values.both(self._fits(address, where, size, r), 1 if r.sized else steady) for r in regions
            ]
            verdicts.append(reduce(values.either, fits) if fits else steady)
        # Several anchors are a choice that the solver makes exactly, and that the screen has forgotten.
        if len(verdicts) > 1 and values.exact:
            origins = [*sorted(where.anchors), None]
            derived = [derived_from(values, address, origin) for origin in origins]
            inside = reduce(values.either, map(values.both, derived, verdicts))
        else:
            inside = reduce(values.both, verdicts)
            inside = self._domain.anything(1) if inside == 0 and len(verdicts) > 1 else inside
        known = self.state.facts.shape(inside, 1)
        return known.low if known.fixed else inside

    def _fits(self, address: Value, where: Shape, size: int, region: Region) -> Value:
        values = self._values
        if region.holds(where.low, where.high + size - 1):
            return 1
        offset = values.offset(address, -region.start)
        if isinstance(region.size, int):
            return values.below(offset, max(region.size - size + 1, 0))
        last = values.offset(offset, size - 1)
        return values.both(values.below(offset, region.size), values.below(last, region.size))

    def _outside(self, address: Value, size: int, site: Site) -> Value:
        value = self._initial.outside(self._values, address, size, site.address)
        stores: Iterable[Written] = self.state.written
        if (at := constant(address)) is not None:
            stores = [s for s in stores if type(s.address) is not int or at - s.size < s.address < at + size]
        for store in stores:
            value = patched(self._values, value, size, address, *store)
        return value

    def _store_varying(self, address: Value, value: Value, site: Site) -> None:
        where = self._where(address, site)
        if where is NOTHING:
            return None
        if where.fixed:
            return Accesses.store(self, where.low, value, site)
        if self._watching:
            self.stage.accessed(self.state, site, address, where)
        if self._transient and isinstance(address, Term) and self._values.exact:
            self.state.written += (Written(address, site.size, value),)
        reach = self._reach(where, site, self._transient and self._escapes(address, where))
        return self.state.memory.write(self._values, address, where, reach, site.size, value)
