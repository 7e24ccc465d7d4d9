"""One path through a function."""

from collections import namedtuple

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject

from specsym.machine.memory.locations cimport add_register
from specsym.machine.values.abstract cimport AbstractValue, boxed, is_constant, unboxed
from specsym.machine.values.words cimport assign, number_word, object_word, same

from specsym.arch.masks import is_poisoned
from specsym.model.rules.predictors import Misprediction

Place = tuple[int, ...]
PathRecord = tuple[object, ...]
Frame = namedtuple("Frame", "return_address top")
Written = namedtuple("Written", "address size value")

cdef Word _NONE = number_word(0)
cdef CallStack _NO_CALLS = CallStack()
_NO_CALLS.frames, _NO_CALLS.is_placed = (), True


class PathEnd(Exception):
    pass


cdef Registers _registers(Py_ssize_t count):
    cdef Registers made = Registers.__new__(Registers)
    made.words = <Word *>PyMem_Calloc(count + 1, sizeof(Word))
    if made.words == NULL:
        raise MemoryError
    made.count = count
    return made


cdef class Registers:
    @staticmethod
    def of(values):
        cdef Registers made = _registers(len(values))
        for slot, value in enumerate(values):
            made.put(slot, value)
        return made

    def __dealloc__(self):
        cdef Py_ssize_t slot
        for slot in range(self.count):
            assign(&self.words[slot], _NONE)
        PyMem_Free(self.words)

    cpdef Registers copy(self):
        cdef Registers twin = _registers(self.count)
        cdef Py_ssize_t slot
        for slot in range(self.count):
            assign(&twin.words[slot], self.words[slot])
        twin.reads = self.reads
        return twin

    cdef void _note_read(self, Py_ssize_t slot) noexcept:
        if self.reads is not None:
            add_register(self.reads, slot)
            self.reads.has_unknowns |= not is_constant(self.words[slot])

    cpdef list differences(self, Registers other):
        cdef Py_ssize_t slot
        return [
            slot for slot in range(min(self.count, other.count)) if not same(self.words[slot], other.words[slot])
        ]

    cpdef object get(self, Py_ssize_t slot):
        if not 0 <= slot < self.count:
            raise IndexError(slot)
        self._note_read(slot)
        return boxed(self.words[slot])

    cpdef object constant(self, Py_ssize_t slot):
        if 0 <= slot < self.count and is_constant(self.words[slot]):
            self._note_read(slot)
            return self.words[slot].number
        value = self.get(slot)
        return value.low if type(value) is AbstractValue and value.fixed else None

    cpdef put(self, Py_ssize_t slot, value):
        if not 0 <= slot < self.count:
            raise IndexError(slot)
        assign(&self.words[slot], unboxed(value))

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t slot):
        return self.get(slot)

    def __setitem__(self, Py_ssize_t slot, value):
        self.put(slot, value)


cdef class CallStack:
    """Shared between states, so that a call or a return allocates nothing."""


cdef class State:
    def __init__(self, pc, registers, Memory memory not None, facts):
        self.pc, self.registers, self.memory, self.facts = pc, Registers.of(registers), memory, facts
        self.allocations = self.exit_handlers = self.written = self.record = self.offsets = ()
        self.retained, self.tested, self.calls, self._known = frozenset(), 0, _NO_CALLS, Memo()

    cpdef State copy(self):
        cdef State twin = State.__new__(State)
        twin.pc, twin.registers, twin.memory = self.pc, self.registers.copy(), self.memory.copy()
        twin.facts, twin.calls, twin._known = self.facts, self.calls, self._known
        twin.last_stack, twin.call_number, twin.allocations = self.last_stack, self.call_number, self.allocations
        twin.supplied, twin.chosen, twin.exit_handlers = self.supplied, self.chosen, self.exit_handlers
        twin.retained, twin.failed, twin.entered_from = self.retained, self.failed, self.entered_from
        twin.source, twin.depth, twin.tested = self.source, self.depth, self.tested
        twin.written, twin.pending, twin.record = self.written, self.pending, self.record
        twin.offsets = self.offsets
        return twin

    cpdef enter(self, u64 return_address, u64 top):
        cdef Word returning = number_word(return_address), above = number_word(top)
        cdef Word *found = self._known.find(<PyObject *>self.calls, returning, above, object_word(None, 0))
        if found:
            self.calls = <CallStack>found.box
            return
        cdef CallStack inner = CallStack()
        inner.outer, inner.frames = self.calls, (*self.calls.frames, Frame(return_address, top))
        inner.return_address, inner.top, inner.is_placed = return_address, top, top != 0 and self.calls.is_placed
        self._known.keep(<PyObject *>self.calls, returning, above, object_word(None, 0), object_word(inner, 0))
        self.calls = inner

    cdef tuple located(self):
        cdef Word pc = number_word(self.pc), call = number_word(self.call_number), failed = number_word(self.failed)
        cdef Word *found = self._known.find(<PyObject *>self.calls, pc, call, failed)
        cdef tuple place
        if found:
            place = <tuple>found.box
        else:
            place = (self.call_number, self.failed, *[frame[0] - 1 for frame in self.calls.frames], self.pc)
            self._known.keep(<PyObject *>self.calls, pc, call, failed, object_word(place, 0))
        if self.offsets:
            place = (*place, -1, *[number for each in self.offsets for number in each])
        if not self.last_stack:
            return place
        # A poisoned pointer joined with a valid one would be neither, so such states stay apart.
        return (*place, 0, *[slot for slot, value in enumerate(self.registers) if is_poisoned(value)])

    @property
    def frames(self):
        return self.calls.frames

    @frames.setter
    def frames(self, frames):
        self.calls = _NO_CALLS
        for return_address, top in frames:
            self.enter(return_address, top)

    @property
    def place(self):
        return self.located()

    @property
    def caller(self):
        return self.calls.return_address
