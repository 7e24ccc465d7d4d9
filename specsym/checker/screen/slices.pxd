cimport cython

from specsym.machine.execution.interpreter cimport BoundBlock
from specsym.machine.memory.locations cimport Locations
from specsym.machine.state cimport Registers
from specsym.machine.values.words cimport Word, u64


@cython.final
cdef class Slice:
    # The window goes as it did if these hold the same values, and those no secret.
    cdef Locations exact, public
    # Whether a summary runs before the next call or jump, and so is put down to the latest.
    cdef bint needs_origin
    # Of the terms whose facts it relies on.
    cdef object support

    cdef int absorb(self, Slice other) except -1


@cython.final
cdef class BlockRun:
    cdef BoundBlock _program
    cdef Registers _registers
    cdef Slice _slice
    # By slot.
    cdef unsigned char *_kinds
    cdef unsigned char *_needs
    cdef dict _supports
    # By step.
    cdef u64 *_addresses
    # What Python code read of the state. None if every access was at a constant address.
    cdef Locations _reads

    cdef int slice_back(self, Slice after, long remaining, bint decides, bint has_groups) except -1
    cdef int _need_reads(self) except -1
    cdef object _support(self, int operand)
    cdef int _kind(self, int operand) except -1
    cdef int _need(self, int operand, int need) except -1
    cdef int _load(self, int at) except -1
    cdef int _store(self, int at, bint has_groups) except -1


cdef Slice new_slice()
cdef BlockRun latest_run(BoundBlock program, Registers before, Locations reads)
cdef u64 secret_bits(Word word) except? 0
