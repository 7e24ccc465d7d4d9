"""Which other functions may have put a secret in a global before the checked call."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Final

from specsym.binary.image import Image
from specsym.binary.pointers.call_graph import CallGraph
from specsym.binary.pointers.survey import History
from specsym.binary.pointers.writable_globals import WritableGlobals
from specsym.summaries import marks, valgrind
from specsym.summaries.embedded import is_embedded_libc

_MARKS: Final = ("specsym_secret", "klee_make_symbolic")
_RANDOMNESS: Final = (
    *("getrandom", "getentropy", "get_random_bytes"),
    *("arc4random", "arc4random_buf", "arc4random_uniform"),
)


class Writers:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._known_callers: dict[int, set[int]] = {}
        self.marked: set[tuple[int, int]] | None = None
        """The (address, size) of the globals that `marking` leave secret, once a check has run them."""

    @cached_property
    def marking(self) -> list[int]:
        """Those that mark a secret, and their callers, in case they only wrap the mark."""
        image = self._image
        if not marks.is_harness(image):
            return []
        code = WritableGlobals.of(image).survey.code
        direct = {code.function_at(site).start for site in valgrind.request_sites(image)}
        direct |= self._calling(_MARKS)
        return sorted(direct.union(*map(self._callers, direct)))

    def naming(self, spans: Iterable[range]) -> set[int]:
        return self._of_program(set[int]().union(*map(WritableGlobals.of(self._image).survey.users, spans)))

    def carrying(self, secrets: Sequence[range], spans: Sequence[range]) -> dict[int, list[range]]:
        """The functions in which a way to a secret meets a way to some of the spans, each with those spans.

        The ways are direct calls. One that only calls such a function adds nothing to it.
        """
        sources = self.naming(secrets) | self._calling(_RANDOMNESS) | set(self.marking)
        with_secret, found = self._with_callers(sources), dict[int, list[range]]()
        by_users: dict[frozenset[int], list[range]] = {}
        for span in spans if sources else ():
            by_users.setdefault(frozenset(self.naming([span])), []).append(span)
        for users, used in by_users.items():
            with_span = self._with_callers(users)
            meeting = (sources | users).union(*map(self._callers, with_secret ^ with_span))
            for function in meeting & with_secret & with_span:
                found.setdefault(function, []).extend(used)
        return found

    def changed_by(self, function: int, spans: Iterable[range]) -> list[range]:
        """Those that it, or what it calls, may write."""
        survey = WritableGlobals.of(self._image).survey
        after = WritableGlobals(survey, History(only=CallGraph(survey).run_by([function])))
        return [span for span in spans if any(after.within(span.start, span.stop))]

    def _callers(self, function: int) -> set[int]:
        if function not in self._known_callers:
            self._known_callers[function] = WritableGlobals.of(self._image).survey.callers(function)
        return self._known_callers[function]

    def _calling(self, names: Iterable[str]) -> set[int]:
        image = self._image
        addresses = (address for name in filter(image.references, names) for address in image.addresses(name))
        return self._of_program(set[int]().union(*map(self._callers, addresses)))

    def _of_program(self, functions: set[int]) -> set[int]:
        """A C library that is linked in counts as one that is not: it keeps its own keys to itself."""
        image = self._image
        return {
            each
            for each in functions
            if not (
                is_embedded_libc(image, each)
                or ((section := image.section_at(each)) and "plt" in section.name)
            )
        }

    def _with_callers(self, functions: Iterable[int]) -> set[int]:
        found, pending = set(functions), list(functions)
        while pending:
            pending += (fresh := self._callers(pending.pop()) - found)
            found |= fresh
        return found
