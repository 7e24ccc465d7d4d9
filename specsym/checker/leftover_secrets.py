"""Secrets that earlier calls leave in the globals. The checked function itself may have run before."""

from collections.abc import Sequence
from dataclasses import replace

from specsym.binary.constructors import constructors
from specsym.binary.pointers.values import Vague
from specsym.binary.pointers.writable_globals import WritableGlobals
from specsym.checker.placements import Placements
from specsym.checker.possible_secrets import PossibleSecret
from specsym.checker.request import Request, prepare
from specsym.checker.start.earlier_calls import SecretsLeft, secrets_left
from specsym.checker.start.writers import Writers
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.model.arguments import Argument
from specsym.model.stops import Cause, Stop
from specsym.summaries.library import Library


class LeftoverSecrets:
    """For a check that has ended, and so shows which of the globals that code can change it reads."""

    def __init__(
        self,
        request: Request,
        checked: FunctionUnderTest,
        library: Library,
        cases: Sequence[tuple[Argument, ...]] = (),
    ) -> None:
        """The check may have covered the arguments of several `cases`, which share the set-up calls."""
        self._own_arguments = cases or [request.arguments]
        self._request, self._checked, self._library = request, checked, library
        self._own_effort = checked.clock.instructions
        self._image = checked.initial.image
        self._writers = self._image.derived(Writers)
        self._found = set(request.secret_memory)
        self._unsettled: dict[range, int] = {}
        """Each global that a function could not be followed far enough for, with that function."""
        self._strayed: dict[range, int] = {}
        main, own = self._image.main, request.function.address
        self._is_main = main is not None and main.address == own
        if checked.initial.globals is not None and not self._is_main:
            if self._writers.marked is None:
                each = [self._run(function, None).words for function in self._writers.marking]
                self._writers.marked = set[tuple[int, int]]().union(*each)
            self._found |= self._writers.marked
        read = sorted(checked.initial.globals_read, key=lambda span: span.start)
        if spans := self._holding_more_than(read, Vague.HANDLE):
            self._try_writers(spans)

    @property
    def request(self) -> Request | None:
        """With those globals secret, or None if there are no more."""
        if len(self._found) == len(self._request.secret_memory):
            return None
        return replace(self._request, secret_memory=tuple(sorted(self._found)))

    @property
    def possible(self) -> PossibleSecret | None:
        """The globals for which it could not be told. One that only takes a few constants holds no key."""
        spans = [span for span in self._unsettled if not self._checked.initial.choice_at(span.start)]
        spans += [span for span in self._strayed if span not in spans]
        spans = [span for span in spans if (span.start, len(span)) not in self._request.secret_memory]
        if not spans:
            return None
        message = "it leaks a global in which a call that could not be followed to its end may leave a secret"
        hint = "declare the global with --secret, or fill it with --setup"
        memory = (*self._request.secret_memory, *((span.start, len(span)) for span in spans))
        stop = Stop(Cause.LIMIT, message, (self._strayed | self._unsettled)[spans[0]], hint)
        return PossibleSecret(replace(self._request, secret_memory=memory), stop)

    def _holding_more_than(self, spans: Sequence[range], *public: Vague) -> list[range]:
        return [span for span in spans if WritableGlobals.of(self._image).computed_values(span) - {*public}]

    def _try_writers(self, spans: list[range]) -> None:
        request, own = self._request, self._request.function.address
        symbols = map(self._image.data_symbol, request.model.secrets.symbols)
        secrets = [(each.address, each.size) for each in symbols] + list(request.secret_memory)
        # What a caller outside passes to another function is public.
        computed = self._holding_more_than(spans, Vague.HANDLE, Vague.ARGUMENT)
        carrying = self._writers.carrying([range(at, at + size) for at, size in secrets], computed)
        # The others may still reach a secret through a pointer to a function.
        others = sorted(self._writers.naming(computed) - carrying.keys())[: request.limits.earlier_calls]
        functions = [*sorted(carrying.keys() - {own}), *(each for each in others if each != own)]
        if self._is_main:
            functions = [each for each in functions if each in constructors(self._image)]
        elif (len(self._own_arguments) == 1 or self._may_write(own, spans)) and False in {
            self._run(own, spans, each).is_complete for each in self._own_arguments
        }:
            self._unsettled |= dict.fromkeys(self._writers.changed_by(own, spans), own)
        for function in functions:
            if not self._run(function, spans).is_complete and function in carrying:
                self._unsettled |= dict.fromkeys(
                    self._writers.changed_by(function, carrying[function]), function
                )

    def _may_write(self, function: int, spans: Sequence[range]) -> bool:
        """It is asked only to spare a run for each of many cases or placements."""
        if not all(map(WritableGlobals.of(self._image).is_only_named, spans)):
            return True
        return bool(self._writers.changed_by(function, spans))

    def _run(
        self, function: int, spans: Sequence[range] | None, arguments: tuple[Argument, ...] = ()
    ) -> SecretsLeft:
        request, clock = replace(self._request, expected=()), self._checked.clock
        is_own = function == request.function.address and spans is not None
        request, call = replace(request, arguments=arguments) if is_own else request, (function, arguments)
        effort = request.limits.earlier_call_effort + (2 * self._own_effort if is_own else 0)
        if spans is None:
            effort = request.limits.set_up_effort  # A test may do much before it marks a global.
        first = prepare(self._image, request, self._library, clock, earlier=call)
        left, placements = secrets_left(first, spans, effort), Placements(first.observer)
        if placements.count > 1 and (spans is None or self._may_write(function, spans)):
            for placement in placements.unchecked(request.limits.earlier_call_placements):
                moved = replace(request, placement=placement)
                other = prepare(self._image, moved, self._library, clock, earlier=call)
                left = left.joined(secrets_left(other, spans, effort))
                placements.add(placement, other.observer)
            if placements.shortfall():
                anywhere = prepare(self._image, request, self._library, clock, earlier=call)
                anywhere.observer.low_bits.are_unknown = True
                left = left.joined(secrets_left(anywhere, spans, effort))
        self._found |= left.words
        analysis = WritableGlobals.of(self._image)
        self._strayed |= {span: function for span in left.strayed if not analysis.is_only_named(span)}
        return left
