"""Backward slices: which locations decide where the rest of a window goes, and whether it shows a secret.

A branch may be predicted either way, so its condition only has to be public. So does the address of a load
whose result is not needed. Jump targets, and the addresses of stores and of other loads, must be exact.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from specsym.machine.execution.interpreter cimport LOAD, STORE, TIME, TOUCH, NativeStep
from specsym.machine.memory.locations cimport add_register, has_register, remove_register
from specsym.machine.values.abstract cimport AbstractValue, either, is_constant
from specsym.machine.values.words cimport i128

from specsym.machine.values.abstract import NOTHING

cdef object _NOTHING = NOTHING

cdef enum:
    UNNEEDED, PUBLIC, EXACT

cdef enum:
    CONSTANT = 0
    VARYING = 1
    SECRET = 2
    TERM = 4


cdef class Slice:
    cdef int absorb(self, Slice other) except -1:
        self.exact.absorb(other.exact)
        self.public.absorb(other.public)
        self.needs_origin |= other.needs_origin
        self.support = either(self.support, other.support)
        return 0


cdef Slice new_slice():
    cdef Slice made = Slice.__new__(Slice)
    made.exact, made.public = Locations.__new__(Locations), Locations.__new__(Locations)
    made.support = 0
    return made


cdef u64 secret_bits(Word word) except? 0:
    if is_constant(word):
        return 0
    if type(<object>word.box) is AbstractValue:
        return (<AbstractValue>word.box).secret
    return (<AbstractValue?>(<object>word.box).abstract).secret


cdef inline int _kind_of(Word word) except -1:
    if is_constant(word):
        return CONSTANT
    if <object>word.box is _NOTHING:  # It swallows any secret that it is combined with.
        return VARYING | SECRET
    return VARYING | (SECRET if secret_bits(word) else 0) | (0 if type(<object>word.box) is AbstractValue else TERM)


cdef BlockRun latest_run(BoundBlock program, Registers before, Locations reads):
    """The block's slots are overwritten when it runs again, so this keeps what the slice needs of them."""
    cdef BlockRun run = BlockRun.__new__(BlockRun)
    cdef int at, operand
    run._program, run._registers = program, before
    run._addresses = <u64 *>PyMem_Calloc(program._step_count * sizeof(u64) + 2 * program._slot_count + 1, 1)
    if run._addresses == NULL:
        raise MemoryError
    run._kinds = <unsigned char *>(run._addresses + program._step_count)
    run._needs = run._kinds + program._slot_count
    for at in range(program._slot_count):
        run._kinds[at] = _kind_of(program._slots[at])
        if run._kinds[at] & TERM:
            run._supports = run._supports or {}
            run._supports[at] = (<object>program._slots[at].box).support
    for at in range(program._step_count):
        if program._steps[at].action in (LOAD, STORE, TOUCH):
            operand = program._steps[at].operands[0]
            run._addresses[at] = (program._slots[operand] if operand >= 0 else before.words[~operand]).number
            if run._reads is None and run._kind(operand) != CONSTANT:
                run._reads = Locations.__new__(Locations)
                run._reads.absorb(reads)
    return run


cdef class BlockRun:
    def __dealloc__(self):
        PyMem_Free(self._addresses)

    cdef int slice_back(self, Slice after, long remaining, bint decides, bint has_groups) except -1:
        """Turns the slice after the block into that before it.

        `remaining` is negative if the window holds the whole block. If its condition `decides`, that is exact.
        """
        cdef BoundBlock program = self._program
        cdef NativeStep *step
        cdef int at, index, slot, need
        self._slice, has_groups = after, has_groups or self._reads is not None
        for at in range(program._output_count):
            slot = program._outputs[2 * at]
            need = EXACT if has_register(after.exact, slot) else has_register(after.public, slot)
            self._need(program._outputs[2 * at + 1], need)
            remove_register(after.exact, slot)
            remove_register(after.public, slot)
        if remaining < 0:
            self._need(program._target, EXACT)
            self._need(program._condition, EXACT if decides else PUBLIC)
        for at in range(program._step_count - 1, -1, -1):
            step = &program._steps[at]
            if step.action in (LOAD, STORE, TOUCH):
                if remaining < 0 or (<object>step.detail).index < remaining:
                    self._store(at, has_groups) if step.action == STORE else self._load(at)
            elif step.action != TIME and (need := self._needs[step.result]):
                for index in range(step.count):
                    # What keeps a secret out of the result may be any of the other operands.
                    need = EXACT if self._kind(step.operands[index]) & SECRET else need
                for index in range(step.count):
                    self._need(step.operands[index], need)
        return 0

    cdef object _support(self, int operand):
        return self._supports[operand] if operand >= 0 else (<object>self._registers.words[~operand].box).support

    cdef int _kind(self, int operand) except -1:
        return self._kinds[operand] if operand >= 0 else _kind_of(self._registers.words[~operand])

    cdef int _need(self, int operand, int need) except -1:
        if need == UNNEEDED:
            return 0
        cdef int kind = self._kind(operand)
        need = EXACT if kind & SECRET else need
        if need == EXACT and kind & TERM:
            self._slice.support |= self._support(operand)
            self._slice.exact.has_unknowns = True
        if operand < 0:
            add_register(self._slice.exact if need == EXACT else self._slice.public, ~operand)
        elif need > self._needs[operand]:
            self._needs[operand] = need
        return 0

    cdef int _load(self, int at) except -1:
        cdef NativeStep *step = &self._program._steps[at]
        cdef int need = self._needs[step.result], kind = self._kind(step.operands[0])
        cdef i128 low = self._addresses[at]
        self._need(step.operands[0], EXACT if need else PUBLIC)
        if kind == CONSTANT and need:
            (self._slice.exact if need == EXACT else self._slice.public).add(low, low + step.access.size - 1)
        elif kind & SECRET or need:
            self._need_reads()
        return 0

    cdef int _need_reads(self) except -1:
        self._slice.exact.has_unknowns = True
        return self._slice.exact.absorb(self._reads)

    cdef int _store(self, int at, bint has_groups) except -1:
        cdef NativeStep *step = &self._program._steps[at]
        cdef Locations exact = self._slice.exact, public = self._slice.public
        cdef int kind = self._kind(step.operands[0])
        cdef i128 low = self._addresses[at], high = low + step.access.size - 1
        if not (exact.count or public.count or exact.has_unknowns or kind & SECRET):
            return self._need(step.operands[0], PUBLIC)
        self._need(step.operands[0], EXACT)
        if kind != CONSTANT:
            self._need_reads()
            self._slice.support = -1
            return self._need(step.operands[1], EXACT)
        # A store also patches the cells at varying addresses, and no slice lists those.
        self._need(step.operands[1], EXACT if has_groups or exact.meets(low, high) else public.meets(low, high))
        exact.remove(low, high)
        public.remove(low, high)
        return 0
