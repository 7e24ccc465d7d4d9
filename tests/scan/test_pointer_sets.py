"""The points-to analysis settles in few steps, and still covers every offset."""

from specsym.scan.domain import UNBOUNDED
from specsym.scan.flow.areas import Area, MemoryObject
from specsym.scan.flow.pointer_sets import PointerSets


def test_a_pointer_that_counts_down_does_not_take_each_offset():
    start, cursor, seen = 0, 1, []
    pointers = PointerSets(MemoryObject(Area(), 0), 4)
    pointers.point(start, MemoryObject(Area(), 0))
    pointers.move(start, cursor, 8000, 0)
    pointers.move(cursor, cursor, -1, 0)
    pointers.propagate({cursor: [lambda _, offset, span: seen.append((offset, span))]})
    assert seen[-1] == (-1, UNBOUNDED)
    assert len(seen) < 100
