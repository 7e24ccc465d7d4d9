"""Most accesses are at constant addresses, and raise no question. These are made here, by remembered answers."""

from cpython.object cimport PyObject
from libc.limits cimport LONG_MAX

from specsym.machine.values.abstract cimport boxed, is_constant, unboxed
from specsym.machine.values.words cimport assign, number_word, object_word

cdef Word _NONE = number_word(0)
cdef object _INITIAL = object(), _WRITABLE = object()

cdef enum:
    UNDECIDED, ADMITTED, STRAY


cdef class _ObjectRead:
    def __init__(self, inside, around, stray, own_stores):
        self.start, self.stop, self.stray = inside.start, inside.stop, stray
        self.lowest, self.highest = around.start, around.stop
        self.stores_start, self.stores_stop = own_stores.start, own_stores.stop


cdef class ConstantAccesses(Effects):
    def __init__(self, function, Evaluator values not None, *, is_plain, lists_stores):
        arch = function.initial.image.arch
        self._values, self.is_plain, self._lists_stores = values, is_plain, lists_stores
        self._learns_bounds = function.is_speculative
        self._checked_call, self._stack_slot = function.entry.checked_call, arch.convention.stack_pointer
        self._stack_start, self._stack_end = arch.layout.stack_start, arch.layout.stack_end
        self._unread, self._bounds = function.unread.stretches, function.bounds
        self._remaining, self._answers, self.opened = LONG_MAX, Memo(), []

    cpdef attach(self, State state, long remaining=LONG_MAX):
        self.state, self._values.facts, self._remaining = state, state.facts, remaining
        self._transient = self._values.transient = state.source is not None
        self._watching = state.call_number == self._checked_call
        self._tracing = self._watching and self.traces_constants

    def forget_answers(self):
        self._answers = Memo()

    def read(self, address, site):
        cdef Access access = Access(<PyObject *>site, site.size, site.frame_slot)
        cdef Word result = _NONE
        value = boxed(result) if self.load_known(&access, unboxed(address), &result) else None
        assign(&result, _NONE)
        return self.load(address, site) if value is None else value

    def write(self, address, value, site):
        cdef Access access = Access(<PyObject *>site, site.size, site.frame_slot)
        if not self.store_known(&access, unboxed(address), unboxed(value)):
            self.store(address, value, site)

    cdef bint load_known(self, Access *access, Word address, Word *result) except -1:
        if self._tracing or not self.is_plain or not is_constant(address):
            return False
        cdef bint has_bounds = self._learns_bounds and address.box != NULL and not access.frame_slot
        cdef int judged
        if has_bounds and self._transient:
            if (judged := self._judged(access, address, result)) != ADMITTED:
                return judged == STRAY
        elif (has_bounds or self._unread) and not self._is_admitted(access, address, _NONE, _NONE):
            return False
        if self.state.memory.fixed.load(self._values, address.number, access.size, result):
            return True
        return self._load_initial(access, address.number, result)

    cdef int _judged(self, Access *access, Word address, Word *result) except -1:
        """A transient read through a pointer. If it is `STRAY`, `result` is what it gives."""
        # Which object a pointer means depends on the frames, the heap and what reads have shown.
        cdef Word calls = self.state.registers.words[self._stack_slot]
        if not is_constant(calls):
            return UNDECIDED
        calls.box = <PyObject *>self.state.calls
        cdef Word bounds = object_word(self.state.allocations, self._bounds.version)
        # No pointer that is read through is null, so this key is no address's.
        cdef Word anchor = object_word(<object>address.box, 0)
        cdef Word *found = self._answers.find(access.site, anchor, calls, bounds)
        cdef _ObjectRead known
        cdef u64 first = address.number, end = first + access.size
        if not 0 < first < end:
            return UNDECIDED
        if found:
            known = <_ObjectRead>found.box
        else:
            answer = self.object_read(boxed(address), <object>access.site)
            known = _ObjectRead(*answer) if answer else None
            self._answers.keep(access.site, anchor, calls, bounds, object_word(known, 0))
        if known is None:
            return ADMITTED if self._is_admitted(access, address, calls, bounds) else UNDECIDED
        if known.start <= first and end <= known.stop:
            return ADMITTED
        if known.stores_start <= first and end <= known.stores_stop and self.state.memory.fixed.cover(first, end - 1):
            return ADMITTED
        if known.lowest <= first and end <= known.highest and (end <= known.start or known.stop <= first):
            assign(result, unboxed(known.stray))
            return STRAY
        return UNDECIDED

    cdef bint _is_admitted(self, Access *access, Word address, Word calls, Word bounds) except -1:
        cdef Word *found
        cdef bint answer
        if found := self._answers.find(access.site, address, calls, bounds):
            return found.number
        answer = self.admits(boxed(address), <object>access.site)
        self._answers.keep(access.site, address, calls, bounds, number_word(answer))
        return answer

    cdef bint _load_initial(self, Access *access, u64 at, Word *result) except -1:
        cdef Word site = object_word(<object>access.site, 0)
        cdef Word *found
        memory = self.state.memory
        if memory.layers or not memory.fixed.is_empty(at, access.size):
            return False
        if (memory.groups or memory.smears) and memory.has_varying_stores(at, <object>at + (access.size - 1)):
            return False
        if not (found := self._answers.find(<PyObject *>_INITIAL, number_word(at), site, _NONE)):
            value = self.initial_value(at, <object>access.site)
            self._answers.keep(<PyObject *>_INITIAL, number_word(at), site, _NONE, unboxed(value))
            found = self._answers.find(<PyObject *>_INITIAL, number_word(at), site, _NONE)
        if found.box == <PyObject *>None:
            return False
        assign(result, found[0])
        return True

    cdef bint store_known(self, Access *access, Word address, Word value) except -1:
        cdef u64 at = address.number
        if self._tracing or not self.is_plain or not is_constant(address):
            return False
        if self._lists_stores if self._transient else not self._may_store(access, at):
            return False
        memory = self.state.memory
        if memory.groups and memory.has_varying_stores(at, <object>at + (access.size - 1)):
            return False
        memory.fixed.store(self._values, at, access.size, value)
        return True

    cdef bint _may_store(self, Access *access, u64 at) except -1:
        cdef Word *found
        cdef bint answer
        if self._stack_start <= at < self._stack_end:
            return True
        if found := self._answers.find(<PyObject *>_WRITABLE, number_word(at), number_word(access.size), _NONE):
            return found.number
        answer = self.may_store(at, access.size)
        self._answers.keep(<PyObject *>_WRITABLE, number_word(at), number_word(access.size), _NONE, number_word(answer))
        return answer
