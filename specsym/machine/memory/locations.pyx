"""A set of registers, and of bytes at constant addresses."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memmove, memset

MOST_REGISTERS = 64 * REGISTER_WORDS


cdef class Locations:
    def __dealloc__(self):
        PyMem_Free(self.stretches)

    cdef int _replace(self, int first, int last, int count) except -1:
        """Makes room for so many stretches, in place of those from `first` up to `last`."""
        cdef int total = self.count - (last - first) + count
        cdef void *larger
        if total > self.room:
            if not (larger := PyMem_Realloc(self.stretches, (2 * total + 4) * sizeof(Stretch))):
                raise MemoryError
            self.stretches, self.room = <Stretch *>larger, 2 * total + 4
        if last < self.count:
            memmove(self.stretches + first + count, self.stretches + last, (self.count - last) * sizeof(Stretch))
        self.count = total
        return 0

    cdef int add(self, i128 low, i128 high) except -1:
        cdef int first = 0, last
        while first < self.count and self.stretches[first].high + 1 < low:
            first += 1
        last = first
        while last < self.count and self.stretches[last].low <= high + 1:
            low = self.stretches[last].low if self.stretches[last].low < low else low
            high = self.stretches[last].high if self.stretches[last].high > high else high
            last += 1
        self._replace(first, last, 1)
        self.stretches[first].low, self.stretches[first].high = low, high
        return 0

    cdef int remove(self, i128 low, i128 high) except -1:
        cdef int first = 0, last
        while first < self.count and self.stretches[first].high < low:
            first += 1
        last = first
        while last < self.count and self.stretches[last].low <= high:
            last += 1
        if last == first:
            return 0
        cdef i128 lowest = self.stretches[first].low, highest = self.stretches[last - 1].high
        self._replace(first, last, (lowest < low) + (high < highest))
        if lowest < low:
            self.stretches[first].low, self.stretches[first].high = lowest, low - 1
            first += 1
        if high < highest:
            self.stretches[first].low, self.stretches[first].high = high + 1, highest
        return 0

    cdef bint meets(self, i128 low, i128 high) noexcept:
        cdef int at
        for at in range(self.count):
            if low <= self.stretches[at].high:
                return self.stretches[at].low <= high
        return False

    cdef int absorb(self, Locations other) except -1:
        cdef int at
        for at in range(REGISTER_WORDS):
            self.registers[at] |= other.registers[at]
        for at in range(other.count):
            self.add(other.stretches[at].low, other.stretches[at].high)
        self.has_unknowns |= other.has_unknowns
        return 0

    cdef void clear(self) noexcept:
        memset(self.registers, 0, sizeof(self.registers))
        self.count, self.has_unknowns = 0, False
