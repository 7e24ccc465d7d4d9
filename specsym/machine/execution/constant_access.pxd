cimport cython

from specsym.machine.execution.interpreter cimport Access, Effects
from specsym.machine.state cimport State
from specsym.machine.values.evaluator cimport Evaluator
from specsym.machine.values.words cimport Memo, Word, u64


@cython.final
cdef class _ObjectRead:
    cdef u64 start, stop, lowest, highest, stores_start, stores_stop
    cdef object stray


cdef class ConstantAccesses(Effects):
    cdef readonly State state
    cdef readonly Evaluator _values
    cdef readonly long _remaining
    cdef readonly bint _transient, _watching, _tracing
    cdef readonly list opened
    cdef public bint traces_constants
    cdef bint is_plain
    cdef bint _lists_stores, _learns_bounds
    cdef long _checked_call
    cdef int _stack_slot
    cdef u64 _stack_start, _stack_end
    cdef dict _unread
    cdef object _bounds
    cdef Memo _answers

    cpdef attach(self, State state, long remaining=*)
    cdef int _judged(self, Access *access, Word address, Word *result) except -1
    cdef bint _is_admitted(self, Access *access, Word address, Word calls, Word bounds) except -1
    cdef bint _load_initial(self, Access *access, u64 at, Word *result) except -1
    cdef bint _may_store(self, Access *access, u64 at) except -1
