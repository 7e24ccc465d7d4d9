from cpython.object cimport PyObject

from specsym.machine.values.abstract cimport Anchored, is_constant, is_pointer
from specsym.machine.values.domain cimport Domain
from specsym.machine.values.transfer cimport ADD, EQ, SELECT, SUB, TABLE, ULT, Operator, Primitive, computed
from specsym.machine.values.words cimport Memo, Word, assign, number_word


cdef class Evaluator:
    cdef readonly Domain domain
    cdef public object facts
    cdef public bint transient
    cdef tuple offsets
    cdef long _placed
    cdef Memo results
    cdef dict _wide

    cdef int evaluate_unknown(self, Operator op, Word a, Word b, Word c, Word *result) except -1
    cdef object applied(self, Operator op, tuple operands)
    cpdef object build(self, operation, tuple operands)
    cdef Operator extractor(self, int size, int start, int count)
    cdef Operator joiner(self, int high_size, int low_size)


cdef inline int evaluate(Evaluator values, Operator op, Word a, Word b, Word c, Word *result) except -1:
    """For up to three operands. Those that it lacks are zero. `result` may be where one of them lies.

    Returns 1 if the result was remembered, and so is the same on every path.
    """
    cdef Primitive *how = &op.primitive
    cdef Word *found
    if a.box == NULL:
        if how.code == SELECT:
            assign(result, b if a.number else c)
            return 0
        if b.box == NULL and how.code < TABLE:
            assign(result, number_word(computed(how, a.number, b.number, 0)))
            return 0
    if (how.code == ADD or how.code == SUB or how.code == EQ or how.code == ULT) and _moves_pointer(how, a, b, result):
        return 0
    found = values.results.find(<PyObject *>op.operation, a, b, c)
    if found == NULL:
        return values.evaluate_unknown(op, a, b, c, result)
    assign(result, found[0])
    return 1


cdef inline bint _moves_pointer(Primitive *how, Word a, Word b, Word *result) noexcept:
    """Steps or compares constant pointers, as `transfer` would. There are too many to remember."""
    cdef Word moved
    if not (is_constant(a) and is_constant(b)) or how.first_bits < 32:
        return False
    if (a.box and (<Anchored>a.box).is_lost) or (b.box and (<Anchored>b.box).is_lost):
        return False
    moved = number_word(computed(how, a.number, b.number, 0))
    if how.code == ADD or how.code == SUB:
        if b.box == NULL or (a.box == NULL and how.code == ADD):
            moved.box = a.box if a.box else b.box
            if (<Anchored>moved.box).bits != how.bits:
                return False
        elif how.code == ADD or a.box != b.box:
            return False
    assign(result, moved)
    return True
