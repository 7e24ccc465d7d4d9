cimport cython

from specsym.machine.memory.contents cimport Memory
from specsym.machine.memory.locations cimport Locations
from specsym.machine.values.words cimport Memo, Word, u64


@cython.final
cdef class Registers:
    cdef Word *words
    cdef Py_ssize_t count
    # If set, it and its copies list there the slots that are read one by one.
    cdef Locations reads

    cpdef Registers copy(self)
    cdef void _note_read(self, Py_ssize_t slot) noexcept
    cpdef list differences(self, Registers other)
    cpdef object get(self, Py_ssize_t slot)
    cpdef object constant(self, Py_ssize_t slot)
    cpdef put(self, Py_ssize_t slot, value)


@cython.final
cdef class CallStack:
    cdef CallStack outer
    cdef tuple frames
    cdef u64 return_address, top
    # Whether each frame's top is known.
    cdef bint is_placed


@cython.final
cdef class State:
    cdef public u64 pc, last_stack, failed, entered_from
    cdef public long call_number, supplied, chosen, depth
    cdef public Registers registers
    cdef public Memory memory
    cdef public tuple allocations, exit_handlers, written, offsets
    cdef public frozenset retained
    cdef public object facts, source, tested, pending, record
    cdef CallStack calls
    # The call stacks and places that the copies of one state have met.
    cdef Memo _known

    cpdef State copy(self)
    cpdef enter(self, u64 return_address, u64 top)
    cdef tuple located(self)
