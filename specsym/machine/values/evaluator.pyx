"""Applies operations to words, and remembers each result that is not a constant's."""

cimport cython

from specsym.machine.values.abstract cimport AbstractValue, boxed, plain, unboxed
from specsym.machine.values.transfer cimport AND, EXTRACT, OR, SHL, SLT, UDIV, UREM, XOR, operator_for
from specsym.machine.values.words cimport object_word, same, u64

from specsym.arch import operations
from specsym.machine.values.abstract import NOTHING
from specsym.machine.values.domain import MOST_REMEMBERED

cdef object _NOTHING = NOTHING
cdef Word _NONE = number_word(0)
cdef list _EXTRACTORS = [None] * 9 ** 3, _JOINERS = [None] * 9 ** 2


cdef inline bint _is_term(PyObject *box) noexcept:
    return box != NULL and type(<object>box) is not AbstractValue and type(<object>box) is not Anchored


@cython.final
cdef class Function:
    """One operation of one evaluator."""

    cdef Evaluator _values
    cdef Operator _operator

    def __call__(self, *operands):
        return self._values.applied(self._operator, operands)


cdef class Evaluator:
    def __init__(self, Domain domain not None, facts):
        self.domain, self.facts, self.results, self._wide = domain, facts, Memo(), {}

    def function(self, operation):
        cdef Function function = Function()
        function._values, function._operator = self, operator_for(operation)
        return function

    def apply(self, operation, *operands):
        return self.applied(operator_for(operation), operands)

    def bytes_of(self, value, int size, int start, int count):
        return value if count == size else self.applied(self.extractor(size, start, count), (value,))

    def joined(self, pieces):
        total, value = pieces[0]
        for size, piece in pieces[1:]:
            value = self.applied(self.joiner(size, total), (piece, value))
            total += size
        return value

    cdef Operator extractor(self, int size, int start, int count):
        if not 0 <= start < start + count <= size <= 8:
            raise ValueError("not part of a word")
        cdef int at = (size * 9 + start) * 9 + count
        if _EXTRACTORS[at] is None:
            _EXTRACTORS[at] = operator_for(operations.extract(count * 8, size * 8, start * 8))
        return <Operator>_EXTRACTORS[at]

    cdef Operator joiner(self, int high_size, int low_size):
        if not 0 < low_size < low_size + high_size <= 8:
            raise ValueError("more than a word")
        cdef int at = high_size * 9 + low_size
        if _JOINERS[at] is None:
            _JOINERS[at] = operator_for(operations.concat(high_size * 8, low_size * 8))
        return <Operator>_JOINERS[at]

    cdef object applied(self, Operator op, tuple operands):
        cdef Py_ssize_t count = len(operands)
        cdef Word result = _NONE, a, b, c
        if count != op.primitive.count:
            raise TypeError(f"{op.operation} takes {op.primitive.count} operands")
        for operand in operands:
            if type(operand) is not int:
                break
        else:
            return op.operation.compute(*operands)
        if count > 3:
            key = (op, operands)
            if (value := self._wide.get(key)) is None:
                if len(self._wide) > MOST_REMEMBERED:
                    self._wide.clear()
                value = self._wide[key] = self.build(op.operation, operands)
            return value
        a = unboxed(operands[0])
        b = unboxed(operands[1]) if count > 1 else _NONE
        c = unboxed(operands[2]) if count > 2 else _NONE
        evaluate(self, op, a, b, c, &result)
        value = boxed(result)
        assign(&result, _NONE)
        return value

    cdef int evaluate_unknown(self, Operator op, Word a, Word b, Word c, Word *result) except -1:
        """Where the table has no result."""
        cdef Primitive *how = &op.primitive
        cdef AbstractValue known
        cdef Word *found
        cdef bint inspects = False
        # A choice by a term depends on the path, and an inspection on whether that is mispredicted.
        # Those go by the operator and not the operation, where `evaluate` does not look.
        cdef PyObject *tag = <PyObject *>op.operation
        if how.code == SELECT and _is_term(a.box):
            known, tag = self.facts.narrow(<object>a.box), <PyObject *>op
            if known.fixed:
                assign(result, b if known.low else c)
                return 0
        found = self.results.find(<PyObject *>op, a, b, c)
        if found and (how.code == SELECT or (self.transient and not self.offsets)):
            assign(result, found[0])
            return 0
        value = boxed(found[0]) if found else None
        operands = (boxed(a), boxed(b), boxed(c))[:how.count]
        if a.box == NULL and b.box == NULL and c.box == NULL:
            assign(result, number_word(op.operation.compute(*operands)))
            return 0
        if how.code in (AND, OR, XOR, SHL, UDIV, UREM, EXTRACT, EQ, ULT, SLT) and self.domain.watcher is not None:
            # These may test or round a pointer.
            abstracts = [self.domain.abstract(operands[at], op.operand_bits[at]) for at in range(how.count)]
            if (<AbstractValue>abstracts[0]).anchors or (<AbstractValue>abstracts[-1]).anchors:
                inspects = self.domain.watcher.is_inspection(op.operation, abstracts)
                if not inspects and how.code in (AND, OR, XOR):
                    self.domain.watcher.mixed(abstracts)
        if inspects and self.offsets is not None:
            placed = self.domain.watcher.placed(op.operation, abstracts, self.offsets, transient=self.transient)
            if placed is not None:
                self._placed += 1
                assign(result, unboxed(placed))
                return 0
        if inspects:
            wider = self.domain.watcher.inspected(
                op.operation, abstracts, transient=self.transient, is_exact=self.is_exact
            )
            value = value if wider is None else wider
            tag = <PyObject *>op if self.transient else tag
        cdef long placed_before = self._placed
        if value is None:
            value = self.build(op.operation, operands)
        if self._placed == placed_before:  # Simplifying may have applied an inspection to a part.
            self.results.keep(tag, a, b, c, unboxed(value))
        assign(result, unboxed(value))
        return 0

    cpdef object build(self, operation, tuple operands):
        cdef Operator op = operator_for(operation)
        cdef AbstractValue abstract = self.domain.applied(op, operands)
        cdef bint is_named = True
        if abstract.fixed or abstract is _NOTHING:
            return plain(abstract)
        for operand in operands:
            if operand is _NOTHING:
                # Only a selection survives this, and where it picks that operand its result is unused.
                operands = tuple([0 if each is _NOTHING else each for each in operands])
                return self.build(operation, operands)
            if type(operand) is AbstractValue and not (<AbstractValue>operand).fixed:
                is_named = False
        return self.term(operation, operands, abstract) if is_named else abstract
