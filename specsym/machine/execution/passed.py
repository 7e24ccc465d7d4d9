"""The values that a call may pass to code that we cannot see."""

from typing import Final, NamedTuple

from specsym.arch.ir import Flow
from specsym.arch.runtime import hook_address
from specsym.binary.declarations import declaration
from specsym.binary.dwarf.prototypes import Prototype, Type
from specsym.binary.elf.reader import STB_LOCAL, SymbolType
from specsym.binary.image import Image
from specsym.machine.blocks import Site
from specsym.machine.execution.access import Accesses
from specsym.machine.memory.contents import fixed_reach
from specsym.machine.state import State
from specsym.machine.values.arithmetic import Values
from specsym.machine.values.terms import Value
from specsym.model.stops import Cause, Stop

_STACK_ARGUMENTS: Final = 8
_SCALARS: Final = ("integer", "pointer")


class PassedValue(NamedTuple):
    value: Value
    type: Type | None = None
    """As declared, if that is known."""


def passed_values(accesses: Accesses, values: Values, name: str, site: Site) -> list[PassedValue]:
    """`site` loads a word for the call."""
    state = accesses.state
    if state.source is None and _exports_secret(state):
        # The path goes on, since it may yet show a leak of its own.
        message = f"a secret may reach {name}, through a global that other modules can name"
        hint = "make the global static or hidden, or --load the library"
        accesses.stage.stopped(state, Stop(Cause.SECRET_ESCAPES, message, site.address, hint))
    return _arguments(accesses, values, name, site)


def _exports_secret(state: State) -> bool:
    memory = state.memory
    for span in memory.initial.image.derived(_shared_globals):
        stored = [value for _, (_, value) in memory.fixed.overlapping(span.start, span.stop - 1)]
        stored += memory.stored_at_varying(fixed_reach(span.start, len(span)))
        if any(not isinstance(each, int) and each.abstract.secret for each in stored):
            return True
    return False


def _shared_globals(image: Image) -> list[range]:
    return [
        range(address, address + symbol.size)
        for module in image.modules
        for symbol in module.symbols
        if symbol.kind == SymbolType.OBJECT and symbol.binding != STB_LOCAL and symbol.size
        if (address := module.value(symbol)) and (segment := image.segment_at(address)) and segment.writable
    ]


def _arguments(accesses: Accesses, values: Values, name: str, site: Site) -> list[PassedValue]:
    """With no prototype, every place that can hold an argument counts."""
    state = accesses.state
    arch = state.memory.initial.image.arch
    convention, word = arch.convention, arch.word
    types = _word_types(declaration(state.memory.initial.image, site.address, name), word)
    words = [state.registers[slot] for slot in convention.arguments]
    top = values.offset(state.registers[convention.stack_pointer], convention.stack_arguments)
    for index in range(_most_on_stack(state, site) if types is None else len(types) - len(words)):
        address = values.offset(top, index * word)
        where = state.facts.abstract(address, arch.bits)
        if (
            types is None
            and where.fixed
            and not state.memory.fixed.overlapping(where.low, where.low + word - 1)
        ):
            break  # nobody has written it
        words.append(accesses.load(address, site))
    if types is not None:
        return list(map(PassedValue, words, types))
    others = (*convention.vector_arguments, *arch.convention.result_address)
    return [PassedValue(value) for value in (*words, *[state.registers[slot] for slot in others])]


def _most_on_stack(state: State, site: Site) -> int:
    """Nothing is pushed for a hook, but a tail call hands on what its function was passed."""
    image = state.memory.initial.image
    call = image.instruction(site.address) if state.pc == hook_address(image.arch) else None
    return 0 if call and call.flow is Flow.CALL else _STACK_ARGUMENTS


def _word_types(prototype: Prototype | None, word: int) -> list[Type] | None:
    """None unless each parameter takes one word in the usual order."""
    if prototype is None or prototype.is_variadic:
        return None
    types = [parameter.type for parameter in prototype.parameters]
    in_register = prototype.result is None or prototype.result.kind in (*_SCALARS, "float")
    fits = all(each.kind in _SCALARS and (each.size or word) <= word for each in types)
    return types if in_register and fits else None
