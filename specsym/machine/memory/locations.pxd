cimport cython

from specsym.machine.values.words cimport i128, u64

cdef enum:
    REGISTER_WORDS = 8


cdef struct Stretch:
    i128 low, high


@cython.final
cdef class Locations:
    cdef u64 registers[REGISTER_WORDS]
    # In ascending order, with a gap between any two.
    cdef Stretch *stretches
    cdef int count, room
    # Whether a value read there may be an unknown, which the path's facts can narrow.
    cdef bint has_unknowns

    cdef int add(self, i128 low, i128 high) except -1
    cdef int remove(self, i128 low, i128 high) except -1
    cdef bint meets(self, i128 low, i128 high) noexcept
    cdef int absorb(self, Locations other) except -1
    cdef void clear(self) noexcept
    cdef int _replace(self, int first, int last, int count) except -1


cdef inline bint has_register(Locations locations, int slot) noexcept:
    return locations.registers[slot >> 6] >> (slot & 63) & 1


cdef inline void add_register(Locations locations, int slot) noexcept:
    locations.registers[slot >> 6] |= <u64>1 << (slot & 63)


cdef inline void remove_register(Locations locations, int slot) noexcept:
    locations.registers[slot >> 6] &= ~(<u64>1 << (slot & 63))
