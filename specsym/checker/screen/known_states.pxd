cimport cython
from cpython.object cimport PyObject

from specsym.checker.screen.slices cimport Slice
from specsym.machine.memory.cells cimport Cells
from specsym.machine.state cimport State
from specsym.machine.values.words cimport Word, i128


cdef struct Expected:
    # The bytes, or twice a register's slot.
    i128 low, high
    Word word
    # Of the cell that holds the bytes, or 0 if none does. It starts `back` bytes before them.
    int size, back
    bint is_exact, is_register


cdef struct Candidate:
    PyObject *known
    long length
    # A copy of the expectation that last failed, which most often fails again. It borrows its word.
    Expected telling


@cython.final
cdef class KnownState:
    cdef long length
    # None if there are no suspects.
    cdef dict distances
    cdef Expected *_expected
    cdef int _count, _room
    cdef tuple _context
    # The facts that it relies on, as (term, arc), or None.
    cdef list _arcs
    cdef object _support, _origin

    cdef int add_to(self, Slice wider) except -1
    cdef int _first_unmet(self, State state) except -1
    cdef bint _fits_context(self, State state, tuple context) except -1
    cdef int _keep_facts(self, dict arcs) except -1
    cdef int _expect(self, i128 low, i128 high, Word word, int size, int back, bint is_exact) except -1
    cdef int _expect_bytes(self, Cells cells, i128 low, i128 high, bint is_exact) except -1


@cython.final
cdef class _AtPlace:
    # The latest of use comes last.
    cdef Candidate *candidates
    cdef int count, room

    cdef KnownState covering(self, State state, long remaining)
    cdef bint add(self, KnownState known) except -1
    cdef void _move_to_end(self, int at) noexcept


@cython.final
cdef class KnownStates:
    cdef dict _at
    cdef long _count

    cdef KnownState covering(self, State state, long remaining)
    cdef KnownState add(self, State state, Slice needed, long length, dict distances)
