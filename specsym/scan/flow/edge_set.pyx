"""A set of pairs of nodes, in a tenth of the memory that tuples take."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from specsym.machine.values.words cimport u64


@cython.final
cdef class EdgeSet:
    cdef u64 *_keys
    cdef size_t _count, _room

    def __dealloc__(self):
        PyMem_Free(self._keys)

    def add(self, unsigned int maker, unsigned int user):
        if 3 * self._count >= 2 * self._room:
            self._grow()
        return self._insert((<u64>maker << 32 | user) + 1)

    def has(self, unsigned int maker, unsigned int user):
        return self._count != 0 and self._place((<u64>maker << 32 | user) + 1)[0] != 0

    cdef u64 *_place(self, u64 key) noexcept:
        cdef size_t at = (key * 0x9E3779B97F4A7C15ULL) >> 32 & self._room - 1
        while self._keys[at] and self._keys[at] != key:
            at = at + 1 & self._room - 1
        return &self._keys[at]

    cdef bint _insert(self, u64 key) noexcept:
        cdef u64 *place = self._place(key)
        if place[0]:
            return False
        place[0] = key
        self._count += 1
        return True

    cdef int _grow(self) except -1:
        cdef u64 *old = self._keys
        cdef size_t old_room = self._room, room = max(2 * self._room, <size_t>1024), at
        cdef u64 *keys = <u64 *>PyMem_Calloc(room, sizeof(u64))
        if keys == NULL:
            raise MemoryError
        self._keys, self._room, self._count = keys, room, 0
        for at in range(old_room):
            if old[at]:
                self._insert(old[at])
        PyMem_Free(old)
        return 0
