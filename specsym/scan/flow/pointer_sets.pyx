"""The inner loop of the points-to analysis. In Python its tables take half of a scan's memory."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memset

from specsym.machine.values.words cimport u64

from specsym.scan.domain import UNBOUNDED

cdef extern from *:
    u64 lowest_word "PyLong_AsUnsignedLongLongMask"(object) except? -1

cdef enum:
    WILD = 0
    EXACT_OFFSETS = 64

cdef int NO_BOUND = UNBOUNDED

# An object that a node points to, a node that it is moved to, or a node and its target that have changed.
cdef struct Entry:
    int number, span
    long long offset

cdef struct Row:
    Entry *items
    int count, room

cdef struct NodeRows:
    Row targets, moves


cdef void *_resized(void *memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef int _append(Row *row, Entry entry) except -1:
    if row.count == row.room:
        row.items = <Entry *>_resized(row.items, (2 * <size_t>row.room + 1) * sizeof(Entry))
        row.room = 2 * row.room + 1
    row.items[row.count] = entry
    row.count += 1
    return 0


cdef inline Entry *_find(Row *row, int number) noexcept:
    cdef int at
    for at in range(row.count):
        if row.items[at].number == number:
            return &row.items[at]
    return NULL


cdef inline Entry _moved(Entry target, Entry move) noexcept:
    """Offsets wrap round, as addresses do."""
    cdef long long offset = <long long>(<u64>target.offset + <u64>move.offset)
    return Entry(target.number, min(target.span + move.span, NO_BOUND), offset)


@cython.final
cdef class PointerSets:
    cdef NodeRows *_rows
    cdef Py_ssize_t _count
    cdef Row _pending
    cdef int _most
    cdef list _objects, _escaped
    cdef dict _numbers
    cdef bytearray _has_escaped

    def __init__(self, wild, int most_targets):
        self._most, self._objects, self._numbers, self._escaped = most_targets, [wild], {wild: WILD}, []
        self._has_escaped = bytearray(b"\1")

    def __dealloc__(self):
        cdef Py_ssize_t node
        for node in range(self._count):
            PyMem_Free(self._rows[node].targets.items)
            PyMem_Free(self._rows[node].moves.items)
        PyMem_Free(self._rows)
        PyMem_Free(self._pending.items)

    cdef NodeRows *_of(self, Py_ssize_t node) except NULL:
        """It lasts only until a later node is asked for."""
        cdef Py_ssize_t count = node + node // 4 + 64
        if node < 0:
            raise IndexError(node)
        if node >= self._count:
            self._rows = <NodeRows *>_resized(self._rows, count * sizeof(NodeRows))
            memset(self._rows + self._count, 0, (count - self._count) * sizeof(NodeRows))
            self._count = count
        return &self._rows[node]

    def point(self, int node, target):
        if (number := self._numbers.get(target)) is None:
            number = self._numbers[target] = len(self._objects)
            self._objects.append(target)
            self._has_escaped.append(0)
        self._point(node, Entry(number, 0, 0))

    cdef int _point(self, int node, Entry new) except -1:
        cdef Row *known = &self._of(node).targets
        cdef Entry *old = _find(known, new.number)
        cdef bint is_wild = known.count and known.items[0].number == WILD
        cdef int at
        if is_wild or new.number == WILD or (old == NULL and known.count >= self._most):
            self._escape(new.number)
            if is_wild:
                return 0
            for at in range(known.count):
                self._escape(known.items[at].number)
            # Nothing is known of where a wild pointer lies within its object, so fields go by their offsets.
            known.count, old, new = 0, NULL, Entry(WILD, 0, 0)
        if old == NULL:
            _append(known, new)
        elif old.offset == new.offset and old.span == new.span:
            return 0
        elif old.span >= NO_BOUND and old.offset <= max(new.offset, -1):
            return 0
        elif old.span >= NO_BOUND and new.offset > EXACT_OFFSETS:
            # A pointer that counts down would take each offset in turn.
            old.offset = min(new.offset, old.offset - old.offset // 4)
        else:
            old.offset, old.span = max(min(new.offset, old.offset), -1), NO_BOUND
        return _append(&self._pending, Entry(new.number, 0, node))

    cdef int _escape(self, int number) except -1:
        if not self._has_escaped[number]:
            self._has_escaped[number] = 1
            self._escaped.append(self._objects[number])
        return 0

    def move(self, int root, int user, offset, span):
        cdef Entry move = Entry(user, min(span, UNBOUNDED + 1), <long long>lowest_word(offset))
        cdef int at
        self._of(user)
        _append(&self._of(root).moves, move)
        for at in range(self._rows[root].targets.count):
            self._point(user, _moved(self._rows[root].targets.items[at], move))

    def copy_moves(self, PointerSets other not None, skipped):
        cdef int node, at
        cdef Row moves
        for node in range(other._count):
            moves = other._rows[node].moves
            for at in range(0 if not moves.count or node in skipped else moves.count):
                if moves.items[at].number not in skipped:
                    _append(&self._of(node).moves, moves.items[at])

    @property
    def is_settled(self):
        return not (self._pending.count or self._escaped)

    def take_escaped(self):
        escaped, self._escaped = self._escaped, []
        return escaped

    def propagate(self, dict watchers not None):
        cdef int done = 0, node, at
        cdef Entry *found
        cdef Entry target, move
        while done < self._pending.count:
            node = <int>self._pending.items[done].offset
            found = _find(&self._rows[node].targets, self._pending.items[done].number)
            done += 1
            if found == NULL:
                continue
            target = found[0]
            for at in range(self._rows[node].moves.count):
                move = self._rows[node].moves.items[at]
                self._point(move.number, _moved(target, move))
            for watcher in watchers.get(node, ()):
                watcher(self._objects[target.number], target.offset, target.span)
        self._pending.count = 0

    def targets(self, int node):
        cdef Row row = self._of(node).targets
        return [(self._objects[each.number], each.offset, each.span) for each in row.items[: row.count]]

    def moves(self, int node):
        cdef Row row = self._of(node).moves
        return [(each.number, each.span) for each in row.items[: row.count]]
