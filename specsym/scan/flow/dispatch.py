"""Connects calls through pointers with the functions that they may reach."""

from typing import NamedTuple

from specsym.model.findings import Channel
from specsym.scan.domain import UNBOUNDED, Pointer
from specsym.scan.flow.areas import MemoryObject
from specsym.scan.flow.graph import Node, NodeRole, Trust
from specsym.scan.flow.passing import FURTHER
from specsym.scan.flow.record import ScanRecord


class IndirectCall(NamedTuple):
    site: int
    target: Node
    arguments: dict[int, Node]
    result: Node
    further_results: Node
    by_library: bool = False
    """The site only hands the target to a library. It may be null, or no function at all."""


class Dispatcher:
    """A call whose targets are not known passes its arguments to every function whose address is taken."""

    def __init__(self, record: ScanRecord) -> None:
        self.called: set[int] = set()
        """The functions that some pointer is known to be used to call."""
        self._record = record
        graph = record.graph
        arguments = {location: graph.node(NodeRole.ANY_CALL) for location in record.passing.everywhere}
        result = graph.node(NodeRole.LINK)
        self._any = IndirectCall(0, result, arguments, result, graph.node(NodeRole.LINK))
        self._calls: list[IndirectCall] = []
        self._wild: set[int] = set()
        self._leaving: set[int] = set()

    def connect(self, call: IndirectCall) -> None:
        record = self._record

        def reached(found: MemoryObject, offset: int, span: int) -> None:
            if found is record.memory.wild:
                self._link_any(call)
                self._wild.add(call.site)
            elif found.area is record.memory.globals:
                self._reach(call, found.base + offset)

        record.memory.watch(call.target, reached)
        # An attacker who picks the function picks what it returns.
        record.graph.select([call.target], call.result)
        if not call.by_library:
            self._calls.append(call)

    def _reach(self, call: IndirectCall, address: int) -> None:
        record = self._record
        function = record.program.functions.get(address)
        if record.image.import_at(address) or (function and address not in record.summaries):
            self._leaving.add(call.site)
        elif function and not function.is_thunk:
            if call.by_library:
                record.concurrent.add(address)
            else:
                record.callees.setdefault(call.site, set()).add(address)
            self.called.add(address)
            self._link(call, address)

    def resolve(self, entries: set[int]) -> None:
        """`entries` are called only from outside, although their addresses are taken."""
        for function in sorted(self._record.program.address_taken - entries):
            self._link(self._any, function)
        self._record.memory.solve()

    def conclude(self) -> None:
        """A call that has no known target, or that may leave the file, is to unknown code."""
        record = self._record
        record.memory.solve()
        for call in self._calls:
            is_open = call.site not in record.callees
            if is_open or call.site in self._wild:
                record.open_calls.add(call.site)
                self._link_any(call)
            if is_open or call.site in self._leaving:
                self._call_unknown_code(call)
        record.memory.solve()

    def _call_unknown_code(self, call: IndirectCall) -> None:
        record, memory = self._record, self._record.memory
        unknown = record.graph.source(Trust.UNKNOWN_CALL, "a call through an unknown pointer", call.site)
        memory.link(record.new_object(unknown, is_merged=True), call.result)
        record.graph.connect(unknown, call.result)
        record.graph.connect(unknown, call.further_results)
        if call.site in self._leaving or call.site not in self._wild:
            for location in call.arguments.keys() & record.passing.arguments[:6]:
                node = call.arguments[location]
                memory.access(Pointer(memory.reachable(node)), UNBOUNDED, unknown, writes=True)
                record.transmits.setdefault(node, []).append((call.site, Channel.BRANCH))

    def _link(self, call: IndirectCall, function: int) -> None:
        record, result = self._record, self._record.image.arch.convention.result
        if (summary := record.summaries.get(function)) is None:
            return
        used = set(summary.parameters)
        for slot in summary.results.keys() & {result, *record.passing.further_results}:
            used.update(summary.results[slot].depends_on)
            record.memory.link(
                record.result(function, slot), call.result if slot == result else call.further_results
            )
        for location in sorted(used):
            given = FURTHER if location > max(record.passing.stack) else location
            if given in call.arguments:
                record.memory.link(call.arguments[given], record.parameter(function, location))

    def _link_any(self, call: IndirectCall) -> None:
        record = self._record
        for location, node in call.arguments.items():
            record.memory.link(node, self._any.arguments[location])
        record.graph.connect(self._any.result, call.result)
        record.graph.connect(self._any.further_results, call.further_results)
