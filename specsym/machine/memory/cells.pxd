cimport cython
from cpython.object cimport PyObject

from specsym.machine.memory.locations cimport Locations
from specsym.machine.values.evaluator cimport Evaluator
from specsym.machine.values.words cimport Word, i128

cdef enum:
    PAGE_BITS = 7
    PAGE_SIZE = 1 << PAGE_BITS
    LARGEST_CELL = 8


@cython.final
cdef class Page:
    # The size of the cell that starts at each byte, or 0.
    cdef unsigned char sizes[PAGE_SIZE]
    cdef Word words[PAGE_SIZE]


@cython.final
cdef class PageTable:
    cdef Py_ssize_t count, room
    # In ascending order.
    cdef long long *numbers
    cdef PyObject **pages

    cdef Py_ssize_t position(self, long long number) noexcept
    cdef int reserve(self, Py_ssize_t room) except -1


@cython.final
cdef class Cells:
    cdef PageTable _table
    # If set, it and its copies list there the bytes that they are asked about.
    cdef Locations reads

    cpdef Cells copy(self)
    cdef int _note_read(self, i128 low, i128 high, bint is_known) except -1
    cdef PyObject *_page(self, i128 offset) noexcept
    cdef PyObject *_own_page(self, i128 offset) except NULL
    cdef int cell(self, i128 offset, Word *value) noexcept
    cdef int holding(self, i128 offset, i128 *start, Word *value) noexcept
    cdef int following(self, i128 *start, i128 last, Word *value) noexcept
    cdef bint is_empty(self, i128 offset, int size) noexcept
    cdef int set_cell(self, i128 offset, int size, Word value) except -1
    cdef int store(self, Evaluator values, i128 offset, int size, Word value) except -1
    cdef bint load(self, Evaluator values, i128 offset, int size, Word *result) except -1
    cpdef list overlapping(self, i128 low, i128 high)
    cpdef bint cover(self, i128 low, i128 high)
    cpdef list differences(self, Cells other)
