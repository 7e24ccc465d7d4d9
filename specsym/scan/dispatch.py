"""Connects calls through pointers with the functions that they may reach."""

from specsym.scan.graph import Node, Role, Trust
from specsym.scan.pointsto import Object
from specsym.scan.record import Record


class Dispatcher:
    """A call whose targets are not known passes its arguments to every function whose address is taken."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._any_arguments = {location: record.graph.node(Role.ANY_CALL) for location in record.arguments}
        self._any_result = record.graph.node(Role.LINK)
        self._calls: list[tuple[int, dict[int, Node], Node]] = []

    def connect(
        self, site: int, target: Node, arguments: dict[int, Node], result: Node, *, by_library: bool
    ) -> None:
        """What a library is given to call may be null, or another library's."""
        record = self._record

        def reached(found: Object, offset: int, span: int) -> None:
            address = found.base + offset
            function = record.program.functions.get(address) if found.area is record.memory.globals else None
            if function is not None and not function.is_thunk and function.import_name is None:
                if not by_library:
                    record.callees.setdefault(site, set()).add(address)
                self._link(arguments, address, result)
            elif found is record.memory.wild:
                self._link_any(arguments, result)

        record.memory.watch(target, reached)
        if not by_library:
            self._calls.append((site, arguments, result))

    def solve(self, entries: set[int]) -> None:
        """`entries` are called only from outside, although their addresses are taken."""
        record = self._record
        for function in sorted(record.program.address_taken - entries):
            self._link(self._any_arguments, function, self._any_result)
        record.memory.solve()
        for site, arguments, result in self._calls:
            if site not in record.callees:
                self._link_any(arguments, result)
                unknown = record.graph.source(Trust.UNKNOWN_CALL, "a call through an unknown pointer", site)
                record.graph.connect(unknown, result)
        record.memory.solve()

    def _link(self, arguments: dict[int, Node], function: int, result: Node) -> None:
        record = self._record
        if (summary := record.summaries.get(function)) is None:
            return
        returned = summary.results.get(slot := record.result_slots[0])
        for location in {*summary.parameters, *(returned.depends_on if returned else ())} & arguments.keys():
            record.memory.link(arguments[location], record.parameter(function, location))
        record.memory.link(record.result(function, slot), result)

    def _link_any(self, arguments: dict[int, Node], result: Node) -> None:
        graph = self._record.graph
        for location, node in arguments.items():
            self._record.memory.link(node, self._any_arguments[location])
        graph.connect(self._any_result, result)
