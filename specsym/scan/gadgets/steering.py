"""How far input can move an access, and so which mispredictions matter to it."""

from typing import Final, NamedTuple

from specsym.scan.domain import UNBOUNDED, Pointer
from specsym.scan.flow.graph import THROUGH_CONTROL, Node, NodeRole, Trust
from specsym.scan.flow.record import IndexedAccess, ScanRecord
from specsym.scan.gadgets.extents import Fit, ObjectFit

_SHARED: Final = (NodeRole.BUFFER, NodeRole.WILD, NodeRole.ANY_CALL)


class Steer(NamedTuple):
    reach: int
    """Roughly how many bytes the attacker can move the access over."""
    free: bool
    """Any branch may be what keeps it in bounds. If not, only one that guards its address may."""
    lacks_size: bool = False
    """A check that knows only the size of the whole object would take it to be in bounds."""
    loosely_clamped: bool = False
    """Input decides the bound of its clamp, so any branch but the clamp's own check may keep that small."""


class InputSteering:
    def __init__(self, record: ScanRecord, costs: dict[Node, int]) -> None:
        self._record = record
        self._costs = costs
        self._extents = ObjectFit(record)
        self._displaced = self._displaced_nodes()
        self._forged = self._forged_nodes()

    def of(self, access: IndexedAccess) -> Steer | None:
        """None if it stays in its object, wherever a misprediction leads."""
        if not access.pointers:
            return Steer(UNBOUNDED, any(map(self._is_direct, access.inputs)))
        pointers = access.pointers
        if any(map(self._record.clamps.get, access.inputs)):
            # Either term of a sum may be the pointer, but hardly the one that was checked and then clamped.
            pointers = [each for each in pointers if each.root in access.unmasked] or pointers
        steers = [steer for pointer in pointers if (steer := self._along(pointer, access))]
        if not steers:
            return None
        reaches, free, lacks_size, _ = zip(*steers, strict=True)
        is_loose = max(reaches) > 1 and any(map(self._is_loose_clamp, access.inputs))
        return Steer(max(reaches), any(free), any(lacks_size), is_loose)

    def _is_loose_clamp(self, node: Node) -> bool:
        bound = self._record.clamp_bounds.get(node, ())
        return any(self._costs.get(each, THROUGH_CONTROL) < Trust.KERNEL_STATE for each in bound)

    def is_of_unknown_length(self, access: IndexedAccess) -> bool:
        """Whether it may be to an allocation or to a caller's buffer, and not to a variable."""
        memory = self._record.memory
        targets = (each for root, _, _ in access.pointers for each, _, _ in memory.pointers.targets(root))
        return any(
            each.area is not memory.globals and not each.area.top and each is not memory.constant
            for each in targets
        )

    def has_index(self, access: IndexedAccess) -> bool:
        """Whether input moves it at all, however well it is confined."""
        bases = [pointer.root for pointer in access.pointers if pointer.span]
        return any(self._is_direct(node) for base in bases for node in access.inputs if node != base)

    def _along(self, pointer: Pointer, access: IndexedAccess) -> Steer | None:
        root, _, span = pointer
        if not span:
            if root in self._forged:
                return Steer(UNBOUNDED, True)
            moves = root in self._costs and (access.compared or root in self._displaced)
            return Steer(1, False) if moves else None
        fit = self._extents.fit(pointer, access)
        if fit is Fit.INSIDE:
            return None
        if fit is Fit.OUTSIDE:
            # A bound that input has no hand in is taken to be the object's size, as a mask is.
            clamps = self._record.clamps if span >= UNBOUNDED else {}
            return Steer(span, any(self._is_direct(node) for node in access.inputs if node not in clamps))
        if fit is Fit.IN_OUTER_ARRAY:
            return Steer(span, False)
        # The array's size is not known. A mask was meant to make the index fit, unless a branch tests it.
        index = [node for node in access.unmasked if node != root and node in self._costs]
        if fit is Fit.FILLS_SYMBOL and not index:
            return None
        free = fit is not Fit.FILLS_SYMBOL and any(map(self._is_direct, index))
        is_nameless = fit is Fit.UNKNOWN and root in self._record.memory.addresses
        return Steer(span, free, span < UNBOUNDED and not is_nameless)

    def _is_direct(self, node: Node) -> bool:
        return self._costs.get(node, THROUGH_CONTROL) < THROUGH_CONTROL

    def _forged_nodes(self) -> set[Node]:
        """Those that may hold a number from input where a pointer is expected, as in a union."""
        graph, memory = self._record.graph, self._record.memory
        found = {
            node
            for node, cost in self._costs.items()
            if cost < Trust.ARGUMENT and graph.roles[node] is NodeRole.STORE
            if not memory.pointers.targets(node)
        }
        pending = list(found)
        while pending:
            node = pending.pop()
            is_raw = any(graph.roles[maker] is NodeRole.SOURCE for maker in graph.makers[node])
            for user, span in memory.pointers.moves(node):
                # Where fields or objects could not be told apart, numbers and pointers mix all the time.
                targets, role = [each for each, _, _ in memory.pointers.targets(user)], graph.roles[user]
                is_read_in = role is NodeRole.BUFFER and is_raw and not targets
                is_mixed = memory.wild in targets or (role in _SHARED and not is_read_in)
                if not (span or is_mixed or user in found):
                    found.add(user)
                    pending.append(user)
        return found

    def _displaced_nodes(self) -> set[Node]:
        """Those that may hold a pointer to which a tainted index was added elsewhere."""
        record = self._record
        found = {node for node, inputs in record.displacements if any(map(self._is_direct, inputs))}
        pending = list(found)
        while pending:
            for user, _ in record.memory.pointers.moves(pending.pop()):
                if user not in found and record.graph.roles[user] not in _SHARED:
                    found.add(user)
                    pending.append(user)
        return found
