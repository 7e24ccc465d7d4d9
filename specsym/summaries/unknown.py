"""What code with no body and no summary is assumed to do."""

from functools import partial
from typing import Final

from specsym.arch import operations
from specsym.summaries import unwinding
from specsym.summaries.call import Call, Summary, clobber, host_of, preserves_registers
from specsym.summaries.host import Host
from specsym.summaries.word import Word

_CALLBACK_ARGUMENTS: Final = 6


def unknown_function(name: str) -> Summary:
    return preserves_registers(partial(_unknown_function, name))


def unknown_call(call: Call, name: str) -> Word:
    """It may write through the pointers that it gets, call the functions that it gets, and throw."""
    host = host_of(call)
    functions, pointers = host.expose_arguments(name)
    ends = _ends_its_function(host)
    host.note_assumption(
        f"{name} leaks nothing, and writes and calls only what its arguments lead to"
        + ("; it does not return" if ends else "")
    )
    if function := host.choose_among(f"{name} calls", [0, *functions]):
        given = [Word(host, pointer, host.arch.bits) for pointer in pointers]
        call.invoke(function, *[_callback_argument(call, name, n, given) for n in range(_CALLBACK_ARGUMENTS)])
    if unwinding.has_handler(host) and call.may(f"{name} throws"):
        call.throw()
    if ends:
        call.halt()
    return_anything(host, name)
    return Word(host, host.get(host.arch.convention.result), host.arch.bits)


def _unknown_function(name: str, call: Call) -> None:
    unknown_call(call, name)


def _callback_argument(call: Call, name: str, position: int, given: list[Word]) -> Word:
    """The attacker's value. Where that equals a pointer that the program gave, it means that object."""
    argument = chosen = call.outcome(f"argument {position + 1} from {name}")
    for pointer in given:
        argument = (chosen == pointer).select(pointer, argument)
    return argument


def _ends_its_function(host: Host) -> bool:
    """The compiler has put nothing after the call."""
    following = host.constant(unwinding.return_address(host))
    function = host.image.function_at(following - 1) if following else None
    return function is not None and function.size > 0 and following == function.address + function.size


def return_anything(host: Host, name: str) -> None:
    """Leave an attacker's value wherever a result may be."""
    convention = host.arch.convention
    link = None if convention.link is None else host.get(convention.link)
    clobber(host)
    if convention.link is not None:
        host.set(convention.link, link)
    for slot in (convention.result, *convention.further_results):
        host.set(slot, host.supply(host.arch.registers[slot].bits, f"{name}()"))
    if convention.extended_results:
        # A function has one type of result, so these may reuse the values. Supplying more would number
        # a witness's values differently under the two register files.
        bits = host.arch.bits
        first, second = host.get(convention.result), host.get(convention.further_results[0])
        significand, exponent = convention.extended_results
        host.set(
            significand, first if bits == 64 else host.apply(operations.concat(bits, bits), first, second)
        )
        host.set(exponent, host.apply(operations.extract(16, bits, 0), second))
