"""What a function's callers need to know of it."""

from functools import reduce

from specsym.machine.terms import Value
from specsym.scan.frame import Frame
from specsym.scan.graph import Node, Role
from specsym.scan.record import Outcome, Summary


def summarise(
    frame: Frame,
    function: int,
    entered: list[Value],
    returns: list[list[Value]],
    way_out: int,
    used: set[Node],
) -> Summary:
    """`entered` are the registers on entry, and `returns` those at each return.

    `way_out` is the input that decides between the returns.
    """
    record = frame.trace.record
    arch, convention = record.image.arch, record.image.arch.convention
    locations = {node: location for location, node in record.parameters[function].items()}
    kept = {
        slot
        for slot in convention.clobbered
        # The other registers start blank, and one blank cannot be told from another.
        if slot in record.parameters[function] and all(left[slot] == entered[slot] for left in returns)
    }
    return_address_in = [
        slot
        for slot in arch.unicorn_registers
        if returns and slot != convention.link
        if all(left[slot] == arch.layout.return_address for left in returns)
    ]
    frame.domain.choice = way_out
    results = {
        slot: _outcome(frame, function, slot, [left[slot] for left in returns], locations)
        for slot in record.result_slots
        if returns and slot not in kept
    }
    tops = {left[convention.stack_pointer] for left in returns}
    top = tops.pop() if len(tops) == 1 else None
    popped = top - frame.trace.top if isinstance(top, int) and convention.link is None else 0
    parameters = sorted(location for node, location in locations.items() if node in used)
    return Summary(parameters, kept, results, return_address_in, popped if 0 < popped < 256 else 0)


def _outcome(
    frame: Frame, function: int, slot: int, values: list[Value], locations: dict[Node, int]
) -> Outcome:
    trace, domain = frame.trace, frame.domain
    shape = reduce(domain.join, map(frame.word, values))
    trace.connect(shape, trace.record.result(function, slot))
    inputs, pointers = domain.nodes(shape.inputs), domain.pointers(shape.foreign)
    fresh = {p.root for p in pointers if p.root in trace.allocations and p.root not in trace.dereferenced}
    own = trace.record.graph.node(Role.LINK)
    trace.connect_parts(
        [node for node in inputs if node not in locations],
        [pointer for pointer in pointers if pointer.root not in locations and pointer.root not in fresh],
        own,
    )
    return Outcome(
        shape,
        own,
        [locations[node] for node in inputs if node in locations],
        [(locations[root], offset, span) for root, offset, span in pointers if root in locations],
        bool(fresh),
    )
