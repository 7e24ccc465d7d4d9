"""Runs compiled blocks on words. It calls Python only for unusual accesses and for rare steps."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from specsym.machine.values.abstract cimport AbstractValue, Anchored, boxed, is_constant, is_pointer, unboxed
from specsym.machine.values.evaluator cimport evaluate
from specsym.machine.values.transfer cimport SELECT, Operator, computed, operator_for
from specsym.machine.values.words cimport assign, number_word, object_word, same

from specsym.machine.blocks import Action, expansion

cdef enum:
    MOST_FLAG_OPERANDS = 8

cdef dict _ACTIONS = {
    Action.APPLY: APPLY, Action.MOVE: MOVE, Action.LOAD: LOAD, Action.STORE: STORE, Action.TOUCH: TOUCH,
    Action.ENVIRONMENT: ENVIRONMENT, Action.DISPATCH: DISPATCH, Action.DISPLACE: DISPLACE, Action.TIME: TIME,
}
cdef Word _NONE = number_word(0)
cdef object _DISPLACED = object()


cdef class Effects:
    """A subclass may answer some accesses itself. Those for which it says False go to the host."""

    cdef bint load_known(self, Access *access, Word address, Word *result) except -1:
        return False

    cdef bint store_known(self, Access *access, Word address, Word value) except -1:
        return False


cdef void *_zeroed(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef class Interpreter:
    def __init__(self, Evaluator values not None, host, Effects memory=None):
        self.values, self.host, self.memory = values, host, memory or Effects()
        self._bound, self._expansions = {}, {}

    cpdef BoundBlock bind(self, block):
        cdef BoundBlock program = self._bound.get(block)
        if program is None:
            program = self._bound[block] = _bound(block.code, self.values, self.host, self.memory)
            program._expansions = self._expansions
        return program


cdef BoundBlock _bound(code, Evaluator values, host, Effects memory):
    cdef BoundBlock program = BoundBlock.__new__(BoundBlock)
    cdef tuple steps = code.steps, outputs = code.outputs, operands
    cdef NativeStep *step
    cdef int at, slot, used = 0
    program._values, program._host, program._memory, program._details = values, host, memory, []
    program._slots = <Word *>_zeroed(code.slots, sizeof(Word))
    program._slot_count, program._register_count = code.slots, code.registers
    program._steps = <NativeStep *>_zeroed(len(steps), sizeof(NativeStep))
    program._operands = <int *>_zeroed(sum([len(each[2]) + 2 for each in steps]), sizeof(int))
    program._outputs = <int *>_zeroed(2 * len(outputs), sizeof(int))
    program._target, program._condition, program._compared = code.target, code.condition, code.compared
    program._builds_addresses = code.builds_addresses
    for slot, number in code.constants:
        program._slots[slot].number = number
    for slot, number in code.pointers:
        literal = values.domain.literal(number)
        assign(&program._slots[slot], unboxed(literal))
    for at in range(len(outputs)):
        program._outputs[2 * at], program._outputs[2 * at + 1] = outputs[at]
    for at in range(len(steps)):
        step = &program._steps[at]
        action, detail, operands, step.result = steps[at]
        step.action, step.count, step.operands = _ACTIONS[action], len(operands), program._operands + used
        # The operands that a step lacks are slot 0, which holds zero.
        for slot in range(step.count):
            step.operands[slot] = operands[slot]
        used += step.count + 2
        if step.action == APPLY or step.action == DISPLACE:
            detail = operator_for(detail)
            step.primitive = (<Operator>detail).primitive
            step.action = APPLY_WIDE if step.count > 3 else step.action
        elif step.action == LOAD or step.action == STORE:
            step.access = Access(<PyObject *>detail, detail.size, detail.frame_slot)
        program._details.append(detail)
        step.detail = <PyObject *>detail
    program._step_count, program._output_count = len(steps), len(outputs)
    return program


cdef inline Word _operand(Word *slots, Word *registers, int at) noexcept:
    return slots[at] if at >= 0 else registers[~at]


cdef inline bint _is_secret(Word word) except -1:
    return not is_constant(word) and (<AbstractValue?>(<object>word.box).abstract).secret != 0


cdef class BoundBlock:
    def __dealloc__(self):
        cdef int slot
        for slot in range(self._slot_count):
            assign(&self._slots[slot], _NONE)
        for slot in range(self._step_count):
            assign(&self._steps[slot].a, _NONE)
            assign(&self._steps[slot].b, _NONE)
        PyMem_Free(self._slots)
        PyMem_Free(self._steps)
        PyMem_Free(self._operands)
        PyMem_Free(self._outputs)

    cpdef run(self, Registers registers):
        if registers.count < self._register_count:
            raise IndexError("the block needs more registers")
        self.execute(registers.words)

    cdef int execute(self, Word *registers) except -1:
        cdef Word *slots = self._slots
        cdef NativeStep *step
        cdef Word a, b
        cdef int at
        for at in range(self._step_count):
            step = &self._steps[at]
            a, b = _operand(slots, registers, step.operands[0]), _operand(slots, registers, step.operands[1])
            if step.action == APPLY:
                if a.box == NULL and b.box == NULL and step.primitive.code < SELECT:
                    step.is_repeatable = False
                    assign(&slots[step.result], number_word(computed(&step.primitive, a.number, b.number, 0)))
                elif not (step.is_repeatable and same(a, step.a) and same(b, step.b)):
                    self._apply(step, a, b, _operand(slots, registers, step.operands[2]))
            elif step.action == LOAD:
                if not self._memory.load_known(&step.access, a, &slots[step.result]):
                    self._rare(step, registers)
            elif step.action == STORE:
                if not self._memory.store_known(&step.access, a, b):
                    self._rare(step, registers)
            elif step.action == MOVE:
                assign(&slots[step.result], a)
            elif step.action == DISPLACE:
                self._displace(step, a, b)
            elif step.action == DISPATCH and a.box == NULL:
                self._dispatch(step, registers)
            else:
                self._rare(step, registers)
        for at in range(self._output_count):
            assign(&registers[self._outputs[2 * at]], slots[self._outputs[2 * at + 1]])
        return 0

    cdef int _apply(self, NativeStep *step, Word a, Word b, Word c) except -1:
        step.is_repeatable = False
        if evaluate(self._values, <Operator>step.detail, a, b, c, &self._slots[step.result]) and step.count < 3:
            assign(&step.a, a)
            assign(&step.b, b)
            step.is_repeatable = True
        return 0

    cdef int _rare(self, NativeStep *step, Word *registers) except -1:
        cdef int at
        if step.action == TIME:
            for at in range(step.count):
                if _is_secret(_operand(self._slots, registers, step.operands[at])):
                    break
            else:
                return 0
        cdef list operands = [boxed(_operand(self._slots, registers, step.operands[at])) for at in range(step.count)]
        detail, result = <object>step.detail, 0
        if step.action == LOAD:
            result = self._host.load(operands[0], detail)
        elif step.action == STORE:
            self._host.store(operands[0], operands[1], detail)
        elif step.action == APPLY_WIDE:
            result = self._values.applied(<Operator>detail, tuple(operands))
        elif step.action == TOUCH:
            self._host.touch(operands[0], detail)
        elif step.action == ENVIRONMENT:
            result = self._host.environment(*detail)
        elif step.action == DISPATCH:
            result = self._host.dispatch(detail, *operands)
        else:
            self._host.timed(*detail, *operands)
        assign(&self._slots[step.result], unboxed(result))
        return 0

    cdef int _displace(self, NativeStep *step, Word base, Word distance) except -1:
        """Which object a displacement picks depends only on the anchor, so one answer serves every pointer."""
        cdef Operator add = <Operator>step.detail
        if base.box == NULL and not self._builds_addresses:
            return evaluate(self._values, add, base, distance, _NONE, &self._slots[step.result])
        cdef bint is_anchored = is_pointer(base) and not (<Anchored>base.box).is_lost
        cdef Word key = object_word(<object>base.box, 0) if is_anchored else base
        cdef Word *found = self._values.results.find(<PyObject *>_DISPLACED, key, distance, _NONE)
        cdef Word result
        if found:
            result = found[0]
        else:
            value = self._host.displace(boxed(base), distance.number)
            result = unboxed(value)
            if base.box:
                self._values.results.keep(<PyObject *>_DISPLACED, key, distance, _NONE, result)
        if is_anchored:
            result.number = (base.number + distance.number) & add.primitive.mask
        assign(&self._slots[step.result], result)
        return 0

    cdef int _dispatch(self, NativeStep *step, Word *registers) except -1:
        """Flags that an earlier block set, by an operation that is now known."""
        cdef Word operands[MOST_FLAG_OPERANDS]
        cdef int at
        key = (<object>step.detail, _operand(self._slots, registers, step.operands[0]).number)
        cdef BoundBlock flags = self._expansions.get(key)
        if flags is None:
            if step.count > MOST_FLAG_OPERANDS:
                raise ValueError("flags have too many operands")
            flags = self._expansions[key] = _bound(expansion(*key), self._values, None, self._memory)
        for at in range(1, step.count):
            operands[at - 1] = _operand(self._slots, registers, step.operands[at])
        flags.execute(operands)
        assign(&self._slots[step.result], flags._slots[flags._condition])
        return 0

    cpdef object target(self):
        return boxed(self._slots[self._target])

    cpdef object condition(self):
        return boxed(self._slots[self._condition])

    cpdef list compared(self):
        cdef int slot
        return [boxed(self._slots[slot]) for slot in self._compared]
