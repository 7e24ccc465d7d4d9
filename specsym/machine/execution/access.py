"""Loads and stores: what they fault on, what lies out of bounds, and what the stage is told."""

from collections.abc import Iterable
from functools import partial
from typing import Final, NamedTuple, NoReturn

from specsym.arch.ir import Instruction
from specsym.machine.blocks import CompiledBlock, Site
from specsym.machine.bounds.objects import Region
from specsym.machine.bounds.provenance import derived_from
from specsym.machine.entry.buffers import DeclaredBuffer
from specsym.machine.execution.constant_access import ConstantAccesses
from specsym.machine.execution.overruns import Overrun
from specsym.machine.execution.semantics import Semantics
from specsym.machine.memory.contents import Reach, patched, reach_of
from specsym.machine.stages.interface import FunctionUnderTest, Stage
from specsym.machine.state import Misprediction, PathEnd, Written
from specsym.machine.values import inputs
from specsym.machine.values.abstract import NOTHING, AbstractValue, plain
from specsym.machine.values.terms import (
    Content,
    Merged,
    Space,
    Term,
    Value,
    base_and_offset,
    constant,
    is_input,
    walk,
)
from specsym.model.findings import Channel
from specsym.model.stops import Cause, Stop

_FAULT_HINT: Final = "declare pointers with --args, or run a set-up call"
_NEVER_MAPPED: Final = 1 << 16
"""Linux's usual `mmap_min_addr`."""
_NEAR: Final = 1 << 16
"""A store this little above a caller's pointer cannot reach the frames below the caller's."""


class ObjectRead(NamedTuple):
    """What transient reads give through any constant pointer with one anchor."""

    inside: range
    """Here they give what is there."""
    around: range
    stray: Value
    """What they give in the rest of `around`."""
    own_stores: range
    """Unless they lie in here, and in cells, which only the window can have stored."""


class Accesses(ConstantAccesses):
    is_one_path = False
    """Whether every cell past the end of a declared buffer is a store of this very path, and of no join."""

    def __init__(
        self, function: FunctionUnderTest, semantics: Semantics, stage: Stage, *, is_plain: bool = False
    ) -> None:
        """A subclass `is_plain` if it changes no access that it `admits`, and keeps nothing of a path."""
        is_plain |= type(self) is Accesses
        super().__init__(function, semantics.values, is_plain=is_plain, lists_stores=semantics.lists_stores)
        self._function = function
        self.semantics = semantics
        self._domain = self._values.domain
        self.report_to(stage)
        self._is_speculative = function.is_speculative
        self._bounds = function.bounds
        self._noted = function.bounds.noted
        self._overruns = semantics.overruns
        self._unread = function.unread.stretches
        self._initial = function.initial
        self._image = function.initial.image
        self._foreign_start = self._image.arch.layout.foreign_start
        self._slot_size = self._image.arch.layout.heap_slot
        self._outside_is_secret = function.model.secrets.out_of_bounds
        self.take_buffers()

    def take_buffers(self) -> None:
        """Call this again when the entry's buffers have changed their sizes."""
        self._buffers = {buffer.start // self._slot_size: buffer for buffer in self._function.entry.buffers}
        self.forget_answers()

    def report_to(self, stage: Stage) -> None:
        self.stage, self.traces_constants = stage, stage.traces_constants

    def starts_block(self, instruction: Instruction) -> bool:
        return False

    def before_block(self, block: CompiledBlock) -> None:
        pass

    def after_block(self, block: CompiledBlock) -> None:
        pass

    def stands_for(self, source: Misprediction) -> Iterable[Misprediction]:
        """The windows that the screen did not open, because this one covers them."""
        return ()

    def load(self, address: Value, site: Site) -> Value:
        if isinstance(address, Term) or (at := constant(address)) is None:
            return self._load_varying(address, site)
        if self._tracing:
            self._trace(at, site)
        self._note_read(address, at, site)
        if self._transient and not isinstance(address, int) and not site.frame_slot:
            return self._load_transiently(address, site)
        if (cell := self.state.memory.fixed.at(at)) and cell[0] == site.size:
            return cell[1]
        return self._read_fixed(at, site)

    def store(self, address: Value, value: Value, site: Site) -> None:
        if (at := constant(address)) is None:
            return self._store_varying(address, value, site)
        if self._tracing:
            self._trace(at, site)
        if not self._transient:
            # A test may mark constants as secret, which is no store of the program's.
            if not (self._is_writable(at) if site.span else self._initial.is_mapped(at)):
                self._fault(at, f"a store to {at:#x}, which is not writable", site)
            self._check_buffer(at, at, at, site)
        elif self.semantics.lists_stores:
            self.state.written += (Written(at, site.size, value),)
        return self.state.memory.write_fixed(self._values, at, site.size, value)

    def admits(self, address: int | AbstractValue, site: Site) -> bool:
        self._note_read(address, address if isinstance(address, int) else address.low, site)
        if isinstance(address, int) or site.frame_slot or not (self._transient and self._outside_is_secret):
            return True
        return self._initial.is_mapped(address.low) and not self._overruns.of(
            self.state, address, address, site
        )

    def object_read(self, pointer: AbstractValue, site: Site) -> ObjectRead | None:
        inside = self._overruns.plain_object(self.state, pointer, site) if self._outside_is_secret else None
        if inside is None or self._unread:
            return None
        mapped = self._initial.mapped_around(inside.start)
        if not mapped.start <= inside.start <= inside.stop <= mapped.stop:
            return None
        if self.semantics.lists_stores or self.stage.follows_stray_reads:
            return ObjectRead(inside, inside, 0, range(0))
        buffer = self._buffers.get(inside.start // self._slot_size) if self.is_one_path else None
        past = self.past_end(buffer) if buffer else range(0)
        return ObjectRead(inside, mapped, self._outside(pointer.low, site.size, site), past)

    def past_end(self, buffer: DeclaredBuffer) -> range:
        """Up to where the next object may lie."""
        return range(buffer.start + buffer.size, (buffer.start // self._slot_size + 1) * self._slot_size)

    def initial_value(self, at: int, site: Site) -> Value | None:
        if self._initial.is_mapped(at) and self._fits_buffer(at, site.size):
            return self._initial.fixed(self._values, at, site.size, site.address)
        return None

    def may_store(self, at: int, size: int) -> bool:
        return self._is_writable(at) and self._fits_buffer(at, size)

    def _fits_buffer(self, at: int, size: int) -> bool:
        buffer = self._buffers.get(at // self._slot_size)
        return buffer is None or buffer.start <= at <= buffer.start + buffer.size - size

    def _note_read(self, address: int | AbstractValue, at: int, site: Site) -> None:
        if self._unread:
            self._function.unread.read(at, at + site.size - 1)
        if isinstance(address, int) or self._transient or site.frame_slot or not self._is_speculative:
            return
        if (site.address, address) not in self._noted:
            self._bounds.note(self.state, site.address, address, address, site.size)

    def as_return_address(self, word: Content, site: Site) -> Value:
        """A transient return to a stack word that nobody wrote has read outside its frame."""
        at = constant(word.operands[0]) if word.space is Space.FLAT else None
        if at is None or at not in self._initial.unused_stack or not self._outside_is_secret:
            return word
        return self._outside(at, word.size, site)

    def touch(self, address: Value, site: Site) -> None:
        where = self._where(address, site)
        if where.fixed:
            if self._tracing:
                self._trace(where.low, site)
        elif where is not NOTHING and self._watching:
            self.stage.accessed(self.state, site, address, where)

    def _trace(self, at: int, site: Site) -> None:
        if site.index < self._remaining and site.span:
            self.stage.accessed(self.state, site, at, self._domain.abstract(at, self._domain.word_bits))

    def _where(self, address: Value, site: Site) -> AbstractValue:
        if site.index >= self._remaining:
            raise PathEnd
        if self._bounds.doubts and isinstance(address, Term) and address.abstract.secret and self._transient:
            self._follow_member(address)
        return self.state.facts.abstract(address, self._domain.word_bits)

    def _is_null(self, where: AbstractValue) -> bool:
        """A null pointer, plus a small offset."""
        return where.high < _NEVER_MAPPED and not where.foreign and self._image.segments[0].start > where.high

    def _fault(self, at: int, message: str, site: Site) -> NoReturn:
        """A null pointer ends the real program too, unless it comes of asking for the file's globals."""
        stop = Stop(Cause.FAULT, message, site.address, _FAULT_HINT)
        if at >= _NEVER_MAPPED or self._function.model.initial_globals:
            raise stop
        self.stage.crashed(self.state, stop)
        raise PathEnd

    def _learn_from(self, address: Value, where: AbstractValue, site: Site) -> None:
        """An architectural access at a varying address."""
        for anchor in where.anchors:
            self._check_buffer(anchor, address, where, site)
        pointer, offset = base_and_offset(address) if isinstance(address, Term) else (None, 0)
        if pointer and where.foreign and is_input(pointer):
            self._bounds.extents.extend(self.state, self._domain, pointer, offset + site.size)
            key = (site.address, pointer, self.state.caller)
            self._bounds.version += self._bounds.walks.add(key, offset, offset + site.size)
            self._values.facts = self.state.facts

    def _check_buffer(self, anchor: int, address: Value, where: AbstractValue | int, site: Site) -> None:
        """What lies past a declared buffer is neither secret nor public: the declaration is wrong."""
        buffer = self._buffers.get(anchor // self._slot_size)
        if buffer is None:
            return
        low, high = (where, where) if isinstance(where, int) else (where.low, where.high)
        if Region(buffer.start, buffer.size).holds(low, high + site.size - 1):
            return
        values = self._values
        inside = values.below(values.offset(address, -buffer.start), max(buffer.size - site.size + 1, 0))
        if not isinstance(where, int):
            inside = values.either(inside, values.negate(derived_from(values, address, anchor)))
        if self._may_fail(inside):
            message = f"an access may lie outside {buffer.name}, which is declared with {buffer.size} bytes"
            hint = "declare its whole size, and the lengths and indices that go with it, with --args"
            self.stage.stopped(self.state, Stop(Cause.BUFFER_OVERRUN, message, site.address, hint))

    def _is_writable(self, at: int) -> bool:
        segment = self._image.segment_at(at)
        return segment.writable if segment else self._initial.is_mapped(at)

    def _read_fixed(self, at: int, site: Site) -> Value:
        memory, size = self.state.memory, site.size
        if not self._initial.is_mapped(at) and not memory.fixed.overlapping(at, at + size - 1):
            if not self._transient:
                self._fault(at, f"a read of {at:#x}, which is not mapped", site)
            if not self._initial.all_secret:
                return NOTHING
        if not self._transient:
            self._check_buffer(at, at, at, site)
        if (memory.groups or memory.smears) and not self._transient and not self._is_writable(at):
            as_filed = partial(self._initial.fixed, self._values, reader=site.address)
            return memory.fixed.read(self._values, at, size, as_filed)
        return memory.read_fixed(self._values, at, size, site.address)

    def _load_transiently(self, where: AbstractValue, site: Site) -> Value:
        """A constant pointer may have run past its object."""
        value = self._read_fixed(where.low, site)
        if not self._outside_is_secret or not self._initial.is_mapped(where.low):
            return value
        overrun = self._overruns.of(self.state, where, where, site)
        if overrun is None:
            return value
        if site.index >= self._remaining:
            raise PathEnd
        return self._or_outside(value, overrun, 0, site)

    def _load_varying(self, address: Value, site: Site) -> Value:
        where = self._where(address, site)
        if where is NOTHING:
            return NOTHING
        if where.fixed:
            is_judged = self._transient and self._is_within_each_choice(address, where, site)
            return Accesses.load(self, where if where.anchors and not is_judged else where.low, site)
        if self._unread:
            self._function.unread.read_at(where, site.size)
        if self._watching:
            self.stage.accessed(self.state, site, address, where)
        if self._is_null(where) and not self._initial.all_secret:
            if self._transient:
                return NOTHING
            self._fault(where.low, "a read through a null pointer", site)
        if not self._transient:
            self._learn_from(address, where, site)
            if self._is_speculative and where.anchors and not site.frame_slot:
                self._bounds.note(self.state, site.address, address, where, site.size)
            if (chosen := self._read_chosen(address, where, site)) is not None:
                return chosen
            value = self._read(address, where, site, escapes=False)
            if isinstance(value, AbstractValue) and not (value.fixed or value.secret or value is NOTHING):
                return Merged(value, self._domain.new_support(), None)  # so that a branch can narrow it
            return value
        if not self._outside_is_secret:
            return self._read(address, where, site, escapes=self._escapes(address, where, site))
        return self._load_checked(address, where, site)

    def _read_chosen(self, address: Value, where: AbstractValue, site: Site) -> Value | None:
        """Through a pointer that was joined from a few, to constants: an entry of a dispatch table."""
        base, offset = base_and_offset(address) if isinstance(address, Term) else (None, 0)
        if not (isinstance(base, Merged) and base.choices and where.anchors):
            return None
        entries, covering = {}, NOTHING
        addresses = ((start + offset) % (1 << where.bits) for start in base.choices)
        for at in (at for at in addresses if where.low <= at <= where.high):
            value = self.state.memory.read_fixed(self._values, at, site.size, site.address)
            if (known := constant(value)) is None or not self._initial.is_mapped(at):
                return None
            entries[at], covering = (
                known,
                self._domain.join(covering, self._domain.abstract(value, 8 * site.size)),
            )
        if covering.fixed or covering is NOTHING:
            return plain(covering) if entries else None
        abstract = self._domain.depending_on(covering, where)
        chosen = Merged(abstract, self._domain.new_support(), frozenset(entries.values()))
        chosen.look_up = address, entries
        return chosen

    def _read(self, address: Value, where: AbstractValue, site: Site, *, escapes: bool) -> Value:
        return self.semantics.read(
            self.state, address, where, self._reach(address, where, site, escapes), site
        )

    def _reach(self, address: Value, where: AbstractValue, site: Site, escapes: bool) -> Reach:
        """The pointers within one argument, or among the globals, may lead into the same array."""
        reach = reach_of(where, site.size, self._foreign_start, escapes=escapes)
        if where.foreign and self._bounds.types.is_element(self.state, site.address, address, site.size):
            return reach._replace(foreign=reach.foreign | inputs.arrays_behind(where.foreign))
        return reach

    def _escapes(self, address: Value, where: AbstractValue, site: Site) -> bool:
        """Whether a transient access may leave the object behind an undeclared pointer, for any other."""
        overrun = self._overruns.of(self.state, address, where, site) if where.foreign else None
        if overrun is None or overrun.doubt:
            return False
        offset = overrun.stray.offset
        is_near = offset is not None and self.state.facts.abstract(offset, where.bits).high < _NEAR
        if is_near and site.channel is Channel.STORE:
            return False
        inside = self._overruns.inside(self.state, overrun, 0, site.size)
        if inside != 1:
            inside = self._values.either(inside, self.stage.excused(self.state, overrun.stray))
        return self._may_fail(inside)

    def _may_fail(self, condition: Value) -> bool:
        known = self.state.facts.abstract(condition, 1)
        if known.fixed or not isinstance(condition, Term):
            return not known.low
        return self.stage.constrain(self.state.copy(), condition, 0)

    def _load_checked(self, address: Value, where: AbstractValue, site: Site) -> Value:
        """A transient read through a varying address, where what lies out of bounds is secret."""
        if self._is_within_each_choice(address, where, site):
            chosen = self._read_chosen(address, where, site)
            return self._read(address, where, site, escapes=False) if chosen is None else chosen
        is_slot = site.frame_slot and where.anchors
        overrun = None if is_slot else self._overruns.of(self.state, address, where, site)
        if overrun is None or self._overruns.inside(self.state, overrun, 0, site.size) == 1:
            return self._read(address, where, site, escapes=False)
        excused = self.stage.excused(self.state, overrun.stray)
        if overrun.regions and self.semantics.reads_only_within(excused):
            low = min(region.start for region in overrun.regions) - site.size + 1
            high = (
                max(r.start + self.state.facts.abstract(r.size, where.bits).high for r in overrun.regions) - 1
            )
            if max(low, where.low) > min(high, where.high):
                return self._or_outside(0, overrun, excused, site)
            where = self._domain.within(where, low, high)
        return self._or_outside(self._read(address, where, site, escapes=False), overrun, excused, site)

    def _is_within_each_choice(self, address: Value, where: AbstractValue, site: Site) -> bool:
        """A pointer to one of a few objects, such as dispatch tables, is judged as each constant is."""
        base, offset = base_and_offset(address) if isinstance(address, Term) else (None, 0)
        starts = base.choices if isinstance(base, Merged) else self._initial.choices_of(base)
        if not starts or not starts <= where.anchors:
            return False
        places = [self._domain.pointer((start + offset) % (1 << where.bits), start) for start in starts]
        return all(
            self._initial.is_mapped(at.low) and not self._overruns.of(self.state, at, at, site)
            for at in places
        )

    def _or_outside(self, value: Value, overrun: Overrun, excused: Value, site: Site) -> Value:
        """`value` where the read is in bounds, and a secret where it is not."""
        values, size, (address, where, *_) = self._values, site.size, overrun.stray

        def piece(start: int, count: int, excused: Value) -> Value:
            inside = values.either(excused, self._overruns.inside(self.state, overrun, start, count))
            own = values.bytes_of(value, size, start, count)
            if inside == 1:
                return own
            outside = self._outside(values.offset(address, start), count, site)
            if overrun.doubt:
                outside = values.select(count * 8, self.semantics.large_enough(overrun.doubt), own, outside)
            else:
                self.stage.read_outside(self.state, site, inside)
            return values.select(count * 8, inside, own, outside)

        limits = [limit for ways in overrun.ways for way in ways for limit in way]
        straddles = any(
            not isinstance(room, int)
            or room % size
            or self.state.facts.abstract(at, where.bits).alignment < size
            for at, room in limits
        )
        if overrun.doubt and self._overruns.inside(self.state, overrun, 0, 1) == 0:
            straddles = False
        by_byte = self.semantics.excused_bytes(self.stage, self.state, overrun, excused)
        if size == 1 or excused == 1 or not (straddles or by_byte != [excused] * size):
            return piece(0, size, excused)
        return values.joined([(1, piece(at, 1, by_byte[at])) for at in range(size)])

    def _follow_member(self, address: Term) -> None:
        """A pointer is part of a structure, whose size is fixed, and not of a message that may be short."""
        doubts = self._bounds.doubts
        for part in walk([address], lambda term: bool(term.abstract.foreign) and term.operation is not None):
            if part in doubts and doubts[part].may_be_structure:
                facts = self.state.facts.assuming(part, 1)
                if facts and self.stage.constrain(self.state, part, 1):
                    self.state.facts = self._values.facts = facts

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
        if not self._transient:
            if self._is_null(where):
                self._fault(where.low, "a store through a null pointer", site)
            self._learn_from(address, where, site)
        elif self.semantics.lists_stores and isinstance(address, Term):
            self.state.written += (Written(address, site.size, value),)
        reach = self._reach(address, where, site, self._transient and self._escapes(address, where, site))
        return self.semantics.write(self.state, address, where, reach, site.size, value)
