"""Transient states whose paths have all been followed, each cut down to its slice."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memmove

from specsym.checker.screen.slices cimport secret_bits
from specsym.machine.memory.locations cimport REGISTER_WORDS, Locations, add_register, has_register
from specsym.machine.values.abstract cimport AbstractValue, either, is_constant
from specsym.machine.values.words cimport mask_of, number_word, same, u64

from specsym.machine.values.abstract import NOTHING

cdef extern from *:
    int trailing_zeros "__builtin_ctzll"(u64)

cdef enum:
    MOST_AT_ONE_PLACE = 192
    MOST_STATES = 60_000

cdef object _NOTHING = NOTHING


cdef tuple _context_of(State state):
    memory = state.memory
    return (
        state.calls.frames, state.allocations, state.last_stack, state.retained, state.exit_handlers,
        memory.groups, memory.smears, memory.layers,
    )


cdef bint _stands_for(Word old, Word new) except -1:
    """A secret stands for any value that it includes. Anything else only stands for itself."""
    if same(old, new):
        return True
    if is_constant(old) or type(<object>old.box) is not AbstractValue or not (<AbstractValue>old.box).secret:
        return False
    cdef AbstractValue wide = <AbstractValue>old.box, narrow
    if new.box == NULL:
        return wide.low <= new.number <= wide.high and new.number & ~wide.unknown == wide.known
    if is_constant(new) or <object>new.box is _NOTHING:
        return False
    narrow = <AbstractValue>new.box if type(<object>new.box) is AbstractValue else (<object>new.box).abstract
    return wide.includes(narrow)


cdef bint _is_public(Cells cells, i128 low, i128 high, bint may_have_gaps) except -1:
    cdef Word word
    cdef i128 at
    cdef int size = cells.holding(low, &at, &word), first, last
    if not (may_have_gaps or cells.cover(low, high)):
        return False
    if not size:
        at = low
        size = cells.following(&at, high, &word)
    while size:
        first, last = <int>(low - at if low > at else 0), <int>(high - at + 1 if high - at < size else size)
        if secret_bits(word) & mask_of(8 * last) & ~mask_of(8 * first):
            return False
        at += size
        size = cells.following(&at, high, &word)
    return True


cdef bint _holds(State state, Expected *expected) except -1:
    cdef Word word
    cdef i128 at = expected.low
    if expected.is_register:
        word = state.registers.words[<int>at]
        return _stands_for(expected.word, word) or not (expected.is_exact or secret_bits(word))
    cdef Cells cells = state.memory.fixed
    if expected.size:
        if cells.cell(at - expected.back, &word) == expected.size and _stands_for(expected.word, word):
            return True
    elif not (cells.following(&at, expected.high, &word) or cells.holding(expected.low, &at, &word)):
        return True
    return not expected.is_exact and _is_public(cells, expected.low, expected.high, not expected.size)


cdef class KnownState:
    """Within `length` instructions, a state that it covers meets only the suspects of `distances`, no sooner."""

    def __dealloc__(self):
        cdef int at
        for at in range(self._count):
            Py_XDECREF(self._expected[at].word.box)
        PyMem_Free(self._expected)

    cdef int add_to(self, Slice wider) except -1:
        cdef Expected *expected
        cdef Locations locations
        cdef int at
        for at in range(self._count):
            expected = &self._expected[at]
            locations = wider.exact if expected.is_exact else wider.public
            if expected.is_register:
                add_register(locations, <int>expected.low)
            else:
                locations.add(expected.low, expected.high)
        wider.exact.has_unknowns |= self._arcs is not None
        wider.support = either(wider.support, self._support)
        wider.needs_origin |= self._origin is not None
        return 0

    cdef int _first_unmet(self, State state) except -1:
        """The count of expectations, if all are met."""
        cdef int at = 0
        while at < self._count and _holds(state, &self._expected[at]):
            at += 1
        return at

    cdef bint _fits_context(self, State state, tuple context) except -1:
        if (self._origin is not None and self._origin != state.entered_from) or self._context != context:
            return False
        for term, arc in self._arcs or ():
            if state.facts.arcs.get(term) != arc:
                return False
        return True

    cdef int _keep_facts(self, dict arcs) except -1:
        cdef Word word
        cdef int at
        for at in range(self._count):
            word = self._expected[at].word
            if self._expected[at].is_exact and not is_constant(word) and type(<object>word.box) is not AbstractValue:
                self._support |= (<object>word.box).support
        self._arcs = [(term, arc) for term, arc in arcs.items() if term.support & self._support or not term.support]
        return 0

    cdef int _expect(self, i128 low, i128 high, Word word, int size, int back, bint is_exact) except -1:
        cdef void *larger
        if self._count == self._room:
            if not (larger := PyMem_Realloc(self._expected, (2 * self._room + 8) * sizeof(Expected))):
                raise MemoryError
            self._expected, self._room = <Expected *>larger, 2 * self._room + 8
        Py_XINCREF(word.box)
        self._expected[self._count] = Expected(low, high, word, size, back, is_exact, False)
        self._count += 1
        return 0

    cdef int _expect_bytes(self, Cells cells, i128 low, i128 high, bint is_exact) except -1:
        cdef Word word
        cdef i128 at, last
        cdef int size = cells.holding(low, &at, &word)
        while low <= high:
            if not size:
                at = low
                size = cells.following(&at, high, &word)
            if not size or at > low:
                last = at - 1 if size else high
                self._expect(low, last, number_word(0), 0, 0, is_exact)
            else:
                last = at + size - 1 if at + size <= high else high
                self._expect(low, last, word, size, <int>(low - at), is_exact)
                size = 0
            low = last + 1
        return 0


cdef class _AtPlace:
    """It forgets the one that has been of no use for longest."""

    def __dealloc__(self):
        cdef int at
        for at in range(self.count):
            Py_XDECREF(self.candidates[at].known)
        PyMem_Free(self.candidates)

    cdef KnownState covering(self, State state, long remaining):
        cdef Candidate *each
        cdef Expected *telling
        cdef KnownState known
        cdef Word cell
        cdef i128 cell_start = -1
        cdef int at, unmet, cell_size = 0
        context = None
        for at in range(self.count - 1, -1, -1):
            each, telling = &self.candidates[at], &self.candidates[at].telling
            if each.length < remaining:
                continue
            if telling.is_exact and telling.size and is_constant(telling.word):
                # Most candidates differ in one and the same cell.
                if cell_start != telling.low - telling.back:
                    cell_start = telling.low - telling.back
                    cell_size = state.memory.fixed.cell(cell_start, &cell)
                if cell_size != telling.size or not same(cell, telling.word):
                    continue
            elif not _holds(state, telling):
                continue
            known = <KnownState>each.known
            if (unmet := known._first_unmet(state)) < known._count:
                each.telling = known._expected[unmet]
            elif known._fits_context(state, context := context or _context_of(state)):
                self._move_to_end(at)
                return known
        return None

    cdef bint add(self, KnownState known) except -1:
        """Returns whether there is one more now."""
        cdef void *larger
        cdef bint is_full = self.count == MOST_AT_ONE_PLACE
        if is_full:
            self._move_to_end(0)
            self.count -= 1
            Py_XDECREF(self.candidates[self.count].known)
        elif self.count == self.room:
            if not (larger := PyMem_Realloc(self.candidates, (2 * self.room + 2) * sizeof(Candidate))):
                raise MemoryError
            self.candidates, self.room = <Candidate *>larger, 2 * self.room + 2
        Py_XINCREF(<PyObject *>known)
        # Every slice has the stack pointer.
        self.candidates[self.count] = Candidate(<PyObject *>known, known.length, known._expected[0])
        self.count += 1
        return not is_full

    cdef void _move_to_end(self, int at) noexcept:
        cdef Candidate moved = self.candidates[at]
        memmove(&self.candidates[at], &self.candidates[at + 1], (self.count - at - 1) * sizeof(Candidate))
        self.candidates[self.count - 1] = moved


cdef class KnownStates:
    """It forgets everything when it is full."""

    def __init__(self):
        self._at = {}

    cdef KnownState covering(self, State state, long remaining):
        cdef _AtPlace known = self._at.get(state.located())
        return None if known is None else known.covering(state, remaining)

    cdef KnownState add(self, State state, Slice needed, long length, dict distances):
        cdef KnownState made = KnownState.__new__(KnownState)
        cdef Locations exact = needed.exact, locations
        cdef u64 left
        cdef int at, slot
        for at in range(REGISTER_WORDS):
            left = exact.registers[at] | needed.public.registers[at]
            while left:
                slot, left = 64 * at + trailing_zeros(left), left & (left - 1)
                made._expect(slot, slot, state.registers.words[slot], 0, 0, has_register(exact, slot))
                made._expected[made._count - 1].is_register = True
        for locations in (exact, needed.public):
            for at in range(locations.count):
                made._expect_bytes(
                    state.memory.fixed, locations.stretches[at].low, locations.stretches[at].high, locations is exact
                )
        made.length, made.distances, made._context = length, distances, _context_of(state)
        # Reading through stores at varying addresses narrows terms that no register or cell holds.
        made._support = -1 if state.memory.groups or state.memory.smears or state.memory.layers else needed.support
        if exact.has_unknowns or made._support:
            made._keep_facts(state.facts.arcs)
        made._origin = <object>state.entered_from if needed.needs_origin else None
        if self._count == MOST_STATES:
            self._at, self._count = {}, 0
        cdef _AtPlace known = self._at.get(place := state.located())
        if known is None:
            known = self._at[place] = _AtPlace()
        self._count += known.add(made)
        return made
