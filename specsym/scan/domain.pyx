"""The machine's values as the scan reads them, within one function."""

from collections import namedtuple

cimport cython

from specsym.machine.memory.cells cimport Cells
from specsym.machine.state cimport Registers, State
from specsym.machine.values.abstract cimport AbstractValue, bits_of, plain
from specsym.machine.values.domain cimport Domain
from specsym.machine.values.transfer cimport ADD, AND, SUB, ULT, Operator, operator_for
from specsym.machine.values.words cimport mask_of, u64

from specsym.arch.operations import signed
from specsym.machine.values.abstract import NO_ANCHORS, NOTHING
from specsym.machine.values.arithmetic import Values

cdef extern from *:
    int trailing_zeros "__builtin_ctzll"(u64)
    u64 lowest_word "PyLong_AsUnsignedLongLongMask"(object) except? -1

cdef enum:
    NO_BOUND = 1 << 24

UNBOUNDED, DRIFTING = NO_BOUND, NO_BOUND + 1
Pointer = namedtuple("Pointer", "root offset span", defaults=(0, 0), module=__name__)

cdef frozenset _NO_ANCHORS = NO_ANCHORS
cdef object _NOTHING = NOTHING, _ONE = 1
cdef tuple _PACKING = ("concat", "extract", "zext")


class ScanValues(Values):
    def build(self, operation, tuple operands):
        return plain((<ScanDomain?>self.domain).computed(operator_for(operation), operands))

    def keeps(self, abstract, depth):
        return False

    def close(self):
        vars(self).clear()


cdef inline object _pointer(root, offset, span):
    """A named tuple's own constructor is Python code."""
    return tuple.__new__(Pointer, (root, offset, span))


cdef list _members(members, list items, int shift):
    """The items at the positions of the bits that are set, each shifted right."""
    cdef list found = []
    cdef Py_ssize_t start = 0
    cdef u64 word
    while members:
        word = lowest_word(members)
        while word:
            found.append(items[start + trailing_zeros(word) >> shift])
            word &= word - 1
        members, start = members >> 64, start + 64
    return found


cdef inline bint _holds(whole, part) except -1:
    return not part or whole & part == part


@cython.final
cdef class ScanDomain(Domain):
    cdef public object choice, ordered
    cdef object _root_of, _plain
    cdef list _nodes, _numbered, _blanks
    cdef dict _node_bits, _pointer_bits, _words, _moves, _symbols

    def __init__(self, word_bits, root_of):
        self.choice = self.ordered = self._plain = 0
        self._root_of, self._nodes, self._numbered, self._blanks = root_of, [], [], [None] * 65
        self._node_bits, self._pointer_bits, self._words, self._moves, self._symbols = {}, {}, {}, {}, {}
        super().__init__(word_bits, lambda value: False)

    cpdef input_bit(self, node):
        bit = self._node_bits.get(node)
        if bit is None:
            bit = self._node_bits[node] = _ONE << <object>(2 * len(self._nodes))
            self._plain |= bit
            self._nodes.append(node)
        return bit

    cpdef pointer_bit(self, pointer):
        bit = self._pointer_bits.get(pointer)
        if bit is None:
            bit = self._pointer_bits[pointer] = _ONE << <object>len(self._numbered)
            self._numbered.append(pointer)
        return bit

    cpdef list nodes(self, inputs):
        return self.unmasked(inputs | inputs >> 1)

    cpdef list unmasked(self, inputs):
        return _members(inputs & self._plain, self._nodes, 1)

    cpdef list pointers(self, foreign):
        return _members(foreign, self._numbered, 0)

    cpdef AbstractValue symbol(self, node, int bits):
        cdef u64 mask = mask_of(bits)
        if (found := self._symbols.get((node, bits))) is None:
            foreign = self.pointer_bit(_pointer(node, 0, 0)) if bits >= self.word_bits else 0
            found = self.intern(bits, bits_of(0, mask, 0, mask, 0), self.input_bit(node), foreign, _NO_ANCHORS, 0)
            self._symbols[node, bits] = found
        return found

    cpdef AbstractValue labelled(self, AbstractValue abstract, inputs, foreign):
        return self.intern(
            abstract.bits,
            bits_of(abstract.low, abstract.high, abstract.known, abstract.unknown, 0),
            inputs,
            foreign,
            _NO_ANCHORS,
            0,
        )

    cpdef AbstractValue blank(self, int bits):
        if self._blanks[bits] is None:
            self._blanks[bits] = AbstractValue(bits, 0, mask_of(bits), 0, mask_of(bits), 0, 0, 0, _NO_ANCHORS, 0)
        return self._blanks[bits]

    cpdef AbstractValue abstract(self, value, int bits):
        if type(value) is AbstractValue:
            return <AbstractValue>value
        if bits != self.word_bits or not isinstance(value, int):
            return Domain.abstract(self, value, bits)
        if (abstract := self._words.get(value)) is None:
            root = self._root_of(value)
            foreign = 0 if root is None else self.pointer_bit(_pointer(root, 0, 0))
            # Interning would take the pointer from a constant.
            abstract = self._words[value] = AbstractValue(bits, value, value, value, 0, 0, 0, foreign, _NO_ANCHORS, 0)
        return abstract

    cdef bint _is_dead(self, AbstractValue a, AbstractValue b) except -1:
        blank = self._blanks[a.bits]
        return a is blank or b is blank

    cpdef AbstractValue join(self, AbstractValue a, AbstractValue b):
        cdef AbstractValue joined = Domain.join(self, a, b)
        if a is b or _holds(joined.inputs, self.choice) or self._is_dead(a, b):
            return joined
        return self.labelled(joined, joined.inputs | self.choice, joined.foreign)

    cpdef bint absorbs(self, AbstractValue a, AbstractValue b):
        return (self._is_dead(a, b) or _holds(a.inputs, self.choice)) and a.includes(b)

    cpdef AbstractValue chosen(self, AbstractValue abstract, choice):
        if abstract.fixed or _holds(abstract.inputs, choice):
            return abstract
        if abstract.foreign and not any([pointer[2] for pointer in self.pointers(abstract.foreign)]):
            return abstract
        return self.labelled(abstract, abstract.inputs | choice, abstract.foreign)

    def clear(self, State state not None, slots, list blank):
        for slot in slots:
            state.registers.put(slot, blank[slot])

    def label(self, State state not None, places, list blank, choice):
        cdef bint changed = False
        cdef Cells cells = state.memory.fixed
        for place in places:
            cell = None if place < state.registers.count else cells.at(place)
            if cell is not None:
                value = cell[1]
            elif place >= state.registers.count or (value := state.registers.get(place)) is blank[place]:
                continue
            if type(value) is AbstractValue and (marked := self.chosen(value, choice)) is not value:
                changed = True
                if cell is None:
                    state.registers.put(place, marked)
                else:
                    cells.put(place, (cell[0], marked))
        return changed

    def merged(self, values, State old not None, State new not None, choice, bint widens):
        cdef State result = old.copy()
        cdef Cells first = old.memory.fixed, second = new.memory.fixed
        cdef bint grew = False
        registers, self.choice = old.memory.initial.image.arch.registers, choice
        for slot in old.registers.differences(new.registers):
            merged = self._grown(old.registers.get(slot), new.registers.get(slot), registers[slot].bits, widens)
            if merged is not None:
                grew = True
                result.registers.put(slot, merged)
        for address, size in second.differences(first):
            a, b = first.at(address), second.at(address)
            is_held = a is not None and a[0] == size
            if not is_held and first.cover(address, address + size - 1):
                continue  # The old cells there are merged in their own turn.
            before = a[1] if is_held else old.memory.read_fixed(values, address, size, 0)
            other = b[1] if b is not None and b[0] == size else new.memory.read_fixed(values, address, size, 0)
            merged = self._grown(before, other, 8 * size, widens)
            grew |= merged is not None
            if merged is not None or not is_held:
                result.memory.fixed.write(values, address, size, before if merged is None else merged)
        self.choice = 0
        return result, grew

    cdef object _grown(self, a, b, int bits, bint widens):
        """A value that covers both, or None if the first does."""
        if a == b or b is _NOTHING:
            return None
        cdef AbstractValue first = self.abstract(a, bits), second = self.abstract(b, bits), joined
        cdef bint is_any = not first.fixed and a is not _NOTHING
        if is_any and self.absorbs(first, second):
            return None
        joined = self.widen(first, second, ()) if widens else self.join(first, second)
        return None if is_any and joined is first else plain(joined)

    cdef AbstractValue computed(self, Operator op, tuple operands):
        cdef AbstractValue result = self.applied(op, operands), a, b
        cdef int code = op.primitive.code
        if code == AND and self._confines(result, operands):
            return self.labelled(result, ((result.inputs | result.inputs >> 1) & self._plain) << 1, 0)
        if code != ADD and code != SUB and code != ULT:
            if result.bits < self.word_bits or result.fixed or op.operation.name not in _PACKING:
                return result
            foreign = 0  # A vector's lane may hold two pointers of 32 bits.
            for at in range(len(operands)):
                foreign |= self.abstract(operands[at], op.operand_bits[at]).foreign
            return self.labelled(result, result.inputs, foreign)
        if op.operand_bits[0] != self.word_bits:
            return result
        a, b = self.abstract(operands[0], self.word_bits), self.abstract(operands[1], self.word_bits)
        if code == ULT:
            self.ordered |= a.foreign | b.foreign
        if code == ULT or not result.foreign:
            return result
        return self.labelled(result, result.inputs, self._sum(a, b) if code == ADD else self._difference(a, b))

    cdef bint _confines(self, AbstractValue result, tuple operands) except -1:
        """Whether an `and` is a mask. A constant may only align, and so may a variable beside a pointer."""
        if result.fixed or result.bits == 1:
            return False
        cdef AbstractValue a = self.abstract(operands[0], result.bits), b = self.abstract(operands[1], result.bits)
        if a.fixed or b.fixed:
            # AArch64 widens a byte in this way.
            return result.high < NO_BOUND and a.low != 0xFF and b.low != 0xFF
        return result.bits < self.word_bits

    cdef object _sum(self, AbstractValue a, AbstractValue b):
        if a.fixed and a.foreign:
            return self._indexed(a, b)
        if b.fixed and b.foreign:
            return self._indexed(b, a)
        return self._indexed(a, b) | self._indexed(b, a)

    cdef object _difference(self, AbstractValue a, AbstractValue b):
        if b.fixed:
            return 0 if b.foreign else self.moved(a.foreign, -signed(b.low, b.bits), 0)
        if b.high < NO_BOUND:
            return self.moved(a.foreign, -<long>b.high, b.high - b.low)
        return self.moved(a.foreign, -UNBOUNDED, UNBOUNDED)

    cdef object _indexed(self, AbstractValue base, AbstractValue index):
        if not base.foreign:
            return 0
        if index.fixed:
            return self.moved(base.foreign, signed(index.low, index.bits), 0)
        if index.high < NO_BOUND:
            return self.moved(base.foreign, index.low, index.high - index.low)
        return self.moved(base.foreign, 0, UNBOUNDED)

    cpdef moved(self, foreign, offset, span):
        if not foreign or not (offset or span):
            return foreign
        if (result := self._moves.get((foreign, offset, span))) is not None:
            return result
        cdef dict by_root = {}
        for root, old_offset, old_span in self.pointers(foreign):
            by_root.setdefault(root, []).append((old_offset, old_span))
        result = 0
        for root, places in by_root.items():
            old_offset, old_span = min(places)
            if len(places) > 1 or old_span == DRIFTING:
                result |= self.pointer_bit(_pointer(root, old_offset, DRIFTING))
            else:
                result |= self.pointer_bit(_pointer(root, old_offset + offset, min(old_span + span, UNBOUNDED)))
        self._moves[foreign, offset, span] = result
        return result
