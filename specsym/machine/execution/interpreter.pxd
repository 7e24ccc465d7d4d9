cimport cython
from cpython.object cimport PyObject

from specsym.machine.state cimport Registers
from specsym.machine.values.evaluator cimport Evaluator
from specsym.machine.values.transfer cimport Primitive
from specsym.machine.values.words cimport Word, u64

cdef enum:
    APPLY, APPLY_WIDE, MOVE, LOAD, STORE, TOUCH, ENVIRONMENT, DISPATCH, DISPLACE, TIME


cdef struct Access:
    PyObject *site
    int size
    bint frame_slot


cdef struct NativeStep:
    int action, result, count
    int *operands
    PyObject *detail
    Access access
    Primitive primitive
    # The operands whose remembered result is still in the step's slot.
    bint is_repeatable
    Word a, b


cdef class Effects:
    cdef bint load_known(self, Access *access, Word address, Word *result) except -1
    cdef bint store_known(self, Access *access, Word address, Word value) except -1


@cython.final
cdef class Interpreter:
    cdef Evaluator values
    cdef Effects memory
    cdef object host
    cdef dict _bound, _expansions

    cpdef BoundBlock bind(self, block)


@cython.final
cdef class BoundBlock:
    cdef Evaluator _values
    cdef Effects _memory
    cdef object _host
    cdef dict _expansions
    cdef list _details
    cdef NativeStep *_steps
    cdef int *_operands
    cdef int *_outputs
    cdef Word *_slots
    cdef int _step_count, _slot_count, _output_count, _register_count, _target, _condition
    cdef tuple _compared
    cdef bint _builds_addresses

    cdef int execute(self, Word *registers) except -1
    cdef int _apply(self, NativeStep *step, Word a, Word b, Word c) except -1
    cdef int _rare(self, NativeStep *step, Word *registers) except -1
    cdef int _displace(self, NativeStep *step, Word base, Word distance) except -1
    cdef int _dispatch(self, NativeStep *step, Word *registers) except -1
    cpdef run(self, Registers registers)
    cpdef object target(self)
    cpdef object condition(self)
    cpdef list compared(self)
