"""Computes a term's value. A cipher's terms are many, and far deeper than any stack."""

from specsym.machine.values.abstract cimport AbstractValue
from specsym.machine.values.transfer cimport SELECT, TABLE, Operator, computed, operator_for
from specsym.machine.values.words cimport u64


def evaluate(root, dict results, public, leaf):
    cdef list stack = [root], values = []
    cdef tuple operands
    cdef Operator op = None
    cdef u64 first[3]
    cdef Py_ssize_t at
    while stack:
        term = stack[-1]
        operation, operands = term.operation, term.operands
        op = None if operation is None else operator_for(operation)
        del values[:]
        for at in range(len(operands)):
            operand = operands[at]
            if at and op is not None and op.primitive.code == SELECT and (at == 2) == (values[0] == 1):
                value = 0  # the arm that it does not take
            elif isinstance(operand, int):
                value = operand
            elif type(operand) is AbstractValue:
                value = (<AbstractValue>operand).low
            elif (value := results.get(operand)) is None:
                if public is None or (<AbstractValue?>operand.abstract).secret:
                    stack.append(operand)
                    break
                value = public(operand)
            values.append(value)
        else:
            if op is None:
                results[term] = leaf(term)
            elif op.primitive.code < TABLE:
                for at in range(3):
                    first[at] = values[at] if at < len(values) else 0
                results[term] = computed(&op.primitive, first[0], first[1], first[2])
            else:
                results[term] = operation.compute(*values)
            stack.pop()
    return results[root]
