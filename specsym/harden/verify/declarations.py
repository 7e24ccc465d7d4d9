"""Changes what a check declares, wherever in its arguments and set-up calls that lies."""

from collections.abc import Callable
from dataclasses import replace

from specsym.model.arguments import Argument, Buffer, Constant, Field, Placed, Scalar, SetupCall, Structure

type Declared = Constant | Scalar | Buffer | Structure
type Change = Callable[[Declared], Declared]


def changed_arguments(arguments: tuple[Argument, ...], change: Change) -> tuple[Argument, ...]:
    """`change` is given each declared value in order, a buffer or structure after its fields."""

    def changed[T: Argument | Field](part: T) -> T:
        if isinstance(part, Field | Placed):
            return replace(part, content=changed(part.content))
        if isinstance(part, Buffer | Structure):
            part = replace(part, fields=tuple(map(changed, part.fields)))
        return change(part)  # type: ignore[return-value]

    return tuple(map(changed, arguments))


def changed_calls(calls: tuple[SetupCall, ...], change: Change) -> tuple[SetupCall, ...]:
    return tuple(replace(call, arguments=changed_arguments(call.arguments, change)) for call in calls)


def constants_in(arguments: tuple[Argument, ...]) -> list[Constant]:
    """In the order in which `changed_arguments` meets them."""
    found = []

    def note(part: Declared) -> Declared:
        if isinstance(part, Constant):
            found.append(part)
        return part

    changed_arguments(arguments, note)
    return found
