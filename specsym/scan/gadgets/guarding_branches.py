"""Which branches guard an address: those that test, or choose, a value that it was lately made from."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Final

from specsym.scan.flow.graph import THROUGH_CONTROL, Node, NodeRole
from specsym.scan.flow.record import IndexedAccess, ScanRecord

_MOST_RELATED: Final = 48
_MOST_MAKERS: Final = 8
_NO_ALIASES: Final = (NodeRole.CHOICE, NodeRole.ARGUMENT, NodeRole.CLAMP)
_SHARED: Final = (NodeRole.BUFFER, NodeRole.WILD)


class GuardingBranches:
    def __init__(self, record: ScanRecord, costs: dict[Node, int]) -> None:
        self._record = record
        self._costs = costs
        self._known_makers: dict[Node, list[Node]] = {}
        self._testers: defaultdict[Node, set[int]] = defaultdict(set)
        self.tainted = {at for at, tested in record.branches.items() if not costs.keys().isdisjoint(tested)}
        for branch in self.tainted:
            tested = record.branches[branch]
            is_flag = all(costs.get(node, THROUGH_CONTROL) >= THROUGH_CONTROL for node in tested)
            for node in self._related(tested, is_flag=is_flag):
                self._testers[node].add(branch)

    def branches(self, access: IndexedAccess) -> set[int]:
        """The tainted ones. Whichever value a branch chooses, a mask still confines it."""
        choices = self._record.choices
        found: set[int] = set()
        for node in self._related(access.unmasked):
            found.update(self._testers.get(node, ()))
            if node in choices:
                found.update(self.tainted.intersection(choices[node].branches))
        for node in self._related(set(access.inputs).difference(access.unmasked)):
            found.update(() if node in choices else self._testers.get(node, ()))
        return found

    def _related(self, nodes: Iterable[Node], *, is_flag: bool = False) -> set[Node]:
        """The tainted values that these were lately made from. Two bytes of one buffer are not related."""
        record, costs = self._record, self._costs
        found = dict.fromkeys(sorted(node for node in nodes if node in costs))
        pending, most = deque(found), len(found) + _MOST_RELATED
        while pending and len(found) < most:
            node = pending.popleft()
            # A flag stands for what was tested to set it. A counter does not, for what ends its loop.
            if node in record.choices and (not is_flag or record.choices[node].of_rounds):
                continue
            for maker in self._makers(node):
                if maker not in found:
                    found[maker] = None
                    pending.append(maker)
        return {record.reloads.get(node, node) for node in found}

    def _makers(self, node: Node) -> list[Node]:
        if (found := self._known_makers.get(node)) is None:
            graph = self._record.graph
            is_unknown_call = node in graph.guessed and graph.roles[node] is NodeRole.RESULT
            makers = [maker for maker in graph.makers[node] if maker in self._costs]
            # What a branch chooses, or a caller passes, is never a mere alias.
            if len(makers) > _MOST_MAKERS and graph.roles[node] not in _NO_ALIASES and not is_unknown_call:
                makers = []
            found = self._known_makers[node] = [each for each in makers if graph.roles[each] not in _SHARED]
        return found
