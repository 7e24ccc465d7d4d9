"""Stored values at constant offsets, copied on write."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memcpy, memmove

from specsym.machine.values.abstract cimport AbstractValue, boxed, is_constant, unboxed
from specsym.machine.values.evaluator cimport evaluate
from specsym.machine.values.words cimport assign, mask_of, number_word, same

cdef Word _NONE = number_word(0)
# Where a page of this number was last found, in any table. Copies of a table mostly agree.
cdef Py_ssize_t _hints[1024]
cdef Page _BLANK = Page()


cdef class Page:
    def __dealloc__(self):
        cdef int at
        for at in range(PAGE_SIZE):
            Py_XDECREF(self.words[at].box)


cdef class PageTable:
    def __dealloc__(self):
        cdef Py_ssize_t at
        for at in range(self.count):
            Py_XDECREF(self.pages[at])
        PyMem_Free(self.numbers)
        PyMem_Free(self.pages)

    cdef Py_ssize_t position(self, long long number) noexcept:
        """Of the first page with that number or a higher one."""
        cdef Py_ssize_t *hint = &_hints[(number ^ number >> 10 ^ number >> 20) & 1023]
        cdef Py_ssize_t low = 0, high = self.count, middle
        if hint[0] < high and self.numbers[hint[0]] == number:
            return hint[0]
        while low < high:
            middle = (low + high) >> 1
            if self.numbers[middle] < number:
                low = middle + 1
            else:
                high = middle
        hint[0] = low
        return low

    cdef int reserve(self, Py_ssize_t room) except -1:
        cdef void *numbers = PyMem_Realloc(self.numbers, room * sizeof(long long))
        self.numbers = <long long *>numbers if numbers else self.numbers
        cdef void *pages = PyMem_Realloc(self.pages, room * sizeof(PyObject *))
        self.pages = <PyObject **>pages if pages else self.pages
        if not (numbers and pages):
            raise MemoryError
        self.room = room
        return 0


cdef PageTable _copied_table(PageTable table):
    cdef PageTable twin = PageTable.__new__(PageTable)
    cdef Py_ssize_t at
    twin.reserve(table.count + 2)
    twin.count = table.count
    for at in range(table.count):
        twin.numbers[at], twin.pages[at] = table.numbers[at], table.pages[at]
        Py_XINCREF(twin.pages[at])
    return twin


cdef PyObject *_copied_page(PyObject *page) except NULL:
    """The caller owns the copy."""
    cdef Page twin = Page.__new__(Page)
    cdef int at
    memcpy(twin.sizes, (<Page>page).sizes, sizeof(twin.sizes))
    memcpy(twin.words, (<Page>page).words, sizeof(twin.words))
    for at in range(PAGE_SIZE):
        Py_XINCREF(twin.words[at].box)
    Py_XINCREF(<PyObject *>twin)
    return <PyObject *>twin


cdef inline int _part(Evaluator values, Word value, int size, int start, int count, Word *result) except -1:
    if count == size:
        assign(result, value)
        return 0
    return evaluate(values, values.extractor(size, start, count), value, _NONE, _NONE, result)


cdef class Cells:
    def __init__(self):
        self._table = PageTable()

    cpdef Cells copy(self):
        cdef Cells twin = Cells.__new__(Cells)
        twin._table, twin.reads = self._table, self.reads
        return twin

    cdef int _note_read(self, i128 low, i128 high, bint is_known) except -1:
        if self.reads is not None and low <= high:
            self.reads.has_unknowns |= not is_known
            self.reads.add(low, high)
        return 0

    cdef PyObject *_page(self, i128 offset) noexcept:
        cdef long long number = <long long>(offset >> PAGE_BITS)
        cdef Py_ssize_t at = self._table.position(number)
        if at < self._table.count and self._table.numbers[at] == number:
            return self._table.pages[at]
        return <PyObject *>_BLANK

    cdef PyObject *_own_page(self, i128 offset) except NULL:
        """One that no copy shares."""
        cdef long long number = <long long>(offset >> PAGE_BITS)
        cdef PyObject *page
        if (<PyObject *>self._table).ob_refcnt > 1:
            self._table = _copied_table(self._table)
        cdef PageTable table = self._table
        cdef Py_ssize_t at = table.position(number)
        if at == table.count or table.numbers[at] != number:
            if table.count == table.room:
                table.reserve(2 * table.count + 2)
            page = _copied_page(<PyObject *>_BLANK)
            memmove(table.numbers + at + 1, table.numbers + at, (table.count - at) * sizeof(long long))
            memmove(table.pages + at + 1, table.pages + at, (table.count - at) * sizeof(PyObject *))
            table.numbers[at], table.pages[at] = number, page
            table.count += 1
        elif table.pages[at].ob_refcnt > 1:
            page, table.pages[at] = table.pages[at], _copied_page(table.pages[at])
            Py_XDECREF(page)
        return table.pages[at]

    cdef int cell(self, i128 offset, Word *value) noexcept:
        """The size of the cell that starts there, or 0. Its value is borrowed."""
        cdef PyObject *page = self._page(offset)
        value[0] = (<Page>page).words[offset & (PAGE_SIZE - 1)]
        return (<Page>page).sizes[offset & (PAGE_SIZE - 1)]

    cdef int holding(self, i128 offset, i128 *start, Word *value) noexcept:
        """The same for the cell that has that byte."""
        cdef int back, size
        for back in range(LARGEST_CELL):
            if size := self.cell(offset - back, value):
                start[0] = offset - back
                return size if size > back else 0
        return 0

    cdef int following(self, i128 *start, i128 last, Word *value) noexcept:
        """The same for the first cell that starts from `start` to `last`."""
        cdef Py_ssize_t at = self._table.position(<long long>(start[0] >> PAGE_BITS))
        cdef i128 base
        cdef int byte
        while at < self._table.count and (base := <i128>self._table.numbers[at] * PAGE_SIZE) <= last:
            for byte in range(<int>max(start[0] - base, 0), <int>min(last - base + 1, PAGE_SIZE)):
                if (<Page>self._table.pages[at]).sizes[byte]:
                    start[0], value[0] = base + byte, (<Page>self._table.pages[at]).words[byte]
                    return (<Page>self._table.pages[at]).sizes[byte]
            at += 1
        return 0

    cdef bint is_empty(self, i128 offset, int size) noexcept:
        cdef i128 start = offset
        cdef Word value
        return not (self.following(&start, offset + size - 1, &value) or self.holding(offset, &start, &value))

    cdef int set_cell(self, i128 offset, int size, Word value) except -1:
        cdef PyObject *page = self._own_page(offset)
        (<Page>page).sizes[offset & (PAGE_SIZE - 1)] = size
        assign(&(<Page>page).words[offset & (PAGE_SIZE - 1)], value)
        return 0

    cdef int store(self, Evaluator values, i128 offset, int size, Word value) except -1:
        cdef Word old, before = _NONE, after = _NONE
        cdef i128 at, end = offset + size
        cdef int old_size = self.cell(offset, &old), rest
        if old_size == size:
            return 0 if same(old, value) else self.set_cell(offset, size, value)
        if not 0 < size <= LARGEST_CELL:
            raise ValueError("not the size of a cell")
        if not (old_size := self.holding(offset, &at, &old)):
            at = offset
            old_size = self.following(&at, end - 1, &old)
        while old_size:
            rest = <int>(at + old_size - end)
            if at < offset:
                _part(values, old, old_size, 0, <int>(offset - at), &before)
            if rest > 0:
                _part(values, old, old_size, old_size - rest, rest, &after)
                self.set_cell(end, rest, after)
            self.set_cell(at, <int>max(offset - at, 0), before)
            assign(&before, _NONE)
            assign(&after, _NONE)
            at += old_size
            old_size = self.following(&at, end - 1, &old)
        return self.set_cell(offset, size, value)

    cdef bint load(self, Evaluator values, i128 offset, int size, Word *result) except -1:
        """False unless cells hold every byte."""
        cdef Word value, piece = _NONE
        cdef i128 at
        cdef int held = self.cell(offset, &value), done = 0, count
        if self.reads is not None:
            self._note_read(offset, offset + size - 1, held == size and is_constant(value))
        if held == size:
            assign(result, value)
            return True
        while done < size and (held := self.holding(offset + done, &at, &value)):
            count = <int>min(at + held - offset, size) - done
            if value.box == NULL and (not done or result.box == NULL):
                value.number = (value.number >> 8 * <int>(offset + done - at) & mask_of(8 * count)) << 8 * done
                assign(result, number_word(value.number | result.number if done else value.number))
                done += count
                continue
            _part(values, value, held, <int>(offset + done - at), count, &piece if done else result)
            if done:
                evaluate(values, values.joiner(count, done), piece, result[0], _NONE, result)
            done += count
        assign(&piece, _NONE)
        return done == size

    cpdef list overlapping(self, i128 low, i128 high):
        cdef Word value
        cdef i128 at
        cdef int size
        cdef list found = []
        self._note_read(low, high, False)
        if not (size := self.holding(low, &at, &value)):
            at = low
            size = self.following(&at, high, &value)
        while size and at <= high:
            found.append((at, (size, boxed(value))))
            at += size
            size = self.following(&at, high, &value)
        return found

    cpdef bint cover(self, i128 low, i128 high):
        cdef Word value
        cdef i128 at
        cdef int size = self.holding(low, &at, &value)
        self._note_read(low, high, False)
        while size and (at := at + size) <= high:
            size = self.cell(at, &value)
        return size != 0

    cpdef list differences(self, Cells other):
        cdef PageTable first = self._table, second = other._table
        cdef Py_ssize_t i = 0, j = 0
        cdef long long number
        cdef Page a, b
        cdef int byte
        cdef list found = []
        while first is not second and (i < first.count or j < second.count):
            a = b = _BLANK
            if j == second.count or (i < first.count and first.numbers[i] <= second.numbers[j]):
                number, a, i = first.numbers[i], <Page>first.pages[i], i + 1
            else:
                number = second.numbers[j]
            if j < second.count and second.numbers[j] == number:
                b, j = <Page>second.pages[j], j + 1
            for byte in range(0 if a is b else PAGE_SIZE):
                if a.sizes[byte] != b.sizes[byte] or not same(a.words[byte], b.words[byte]):
                    if a.sizes[byte] and b.sizes[byte] and a.sizes[byte] != b.sizes[byte]:
                        found.append((<i128>number * PAGE_SIZE + byte, min(a.sizes[byte], b.sizes[byte])))
                    found.append((<i128>number * PAGE_SIZE + byte, max(a.sizes[byte], b.sizes[byte])))
        return found

    def at(self, i128 offset):
        cdef Word value
        cdef int size = self.cell(offset, &value)
        self._note_read(offset, offset + max(size, 1) - 1, size and is_constant(value))
        return (size, boxed(value)) if size else None

    def whole(self, Evaluator values not None, i128 offset, int size):
        cdef Word result = _NONE
        value = boxed(result) if size <= LARGEST_CELL and self.load(values, offset, size, &result) else None
        assign(&result, _NONE)
        return value

    def items(self):
        return self.overlapping(-(<i128>1 << 66), <i128>1 << 66)

    def distinct(self, i128 low, i128 high, int size):
        cdef Word value, latest = _NONE
        cdef i128 at
        cdef int held, kind, latest_kind = 0
        cdef dict found = {}
        self._note_read(low, high, False)
        if not (held := self.holding(low, &at, &value)):
            at = low
            held = self.following(&at, high, &value)
        while held:
            kind = 2 * held + (at % size == 0)
            if kind != latest_kind or not same(value, latest):
                found[(held, boxed(value)), at % size == 0] = None
                latest, latest_kind = value, kind
            at += held
            held = self.following(&at, high, &value)
        return found

    def support(self, int least_size, int most_unknowns, i128 skip_from, i128 skip_to):
        cdef Page page
        cdef Py_ssize_t at
        cdef int byte
        support = 0
        for at in range(self._table.count):
            page = <Page>self._table.pages[at]
            for byte in range(PAGE_SIZE):
                if page.sizes[byte] < least_size or is_constant(page.words[byte]):
                    continue
                if type(<object>page.words[byte].box) is AbstractValue:
                    continue
                if not skip_from <= <i128>self._table.numbers[at] * PAGE_SIZE + byte < skip_to:
                    own = (<object>page.words[byte].box).support
                    support = support | own if own.bit_count() <= most_unknowns else support
        return support

    def put(self, i128 offset, tuple cell):
        self.set_cell(offset, cell[0], unboxed(cell[1]))

    def write(self, Evaluator values not None, i128 offset, int size, value):
        self.store(values, offset, size, unboxed(value))

    def read(self, Evaluator values not None, offset, size, beneath):
        pieces, position, end = [], offset, offset + size
        for at, (cell_size, value) in self.overlapping(offset, end - 1):
            if at > position:
                pieces.append((at - position, beneath(position, at - position)))
                position = at
            count = min(at + cell_size, end) - position
            pieces.append((count, values.bytes_of(value, cell_size, position - at, count)))
            position += count
        if position < end:
            pieces.append((end - position, beneath(position, end - position)))
        return values.joined(pieces)
