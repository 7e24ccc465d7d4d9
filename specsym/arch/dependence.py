"""Which registers a lifted instruction uses, and for what."""

from collections.abc import Iterable, Iterator, Set

from specsym.arch.ir import Apply, Dispatch, Environment, Expr, Get, Instruction, Load, Store


def leaves_of(*expressions: Expr | None) -> Iterator[Get | Load | Environment]:
    pending, seen = list(expressions), set()
    while pending:
        expression = pending.pop()
        if isinstance(expression, Apply | Dispatch):
            if expression not in seen:
                seen.add(expression)
                pending += expression.operands
                pending += [expression.selector] if isinstance(expression, Dispatch) else []
        elif isinstance(expression, Get | Load | Environment):
            yield expression


def constants_of(instruction: Instruction) -> Iterator[int]:
    """In an order that depends only on the instruction's form."""
    pending = [instruction.target, instruction.condition, *(value for _, value in instruction.writes)]
    pending += [
        *addresses(instruction),
        *(each.value for each in instruction.effects if isinstance(each, Store)),
    ]
    seen: set[Expr] = set()
    while pending:
        if isinstance(node := pending.pop(), int):
            yield node
        elif isinstance(node, Apply | Dispatch) and node not in seen:
            seen.add(node)
            pending += node.operands


def slots_deciding(*expressions: Expr) -> set[int] | None:
    """None if memory or the environment has a say too."""
    leaves = list(leaves_of(*expressions))
    slots = [leaf.slot for leaf in leaves if isinstance(leaf, Get)]
    return set(slots) if len(slots) == len(leaves) else None


def depends_on(expressions: Iterable[Expr], slots: Set[int], memory: bool) -> bool:
    """Whether any reads one of those slots or, with `memory`, a loaded value."""
    return any(
        leaf.slot in slots if isinstance(leaf, Get) else memory and isinstance(leaf, Load)
        for leaf in leaves_of(*expressions)
    )


def addresses(instruction: Instruction) -> list[Expr]:
    return [effect.address for effect in instruction.effects if not isinstance(effect, Environment)]


def slots_read(instruction: Instruction, *, except_for: Set[int] = frozenset()) -> set[int]:
    """Less what only goes into the slots of `except_for`. Not for a repeated instruction.

    To keep part of a slot is to read it.
    """
    stored = (effect.value for effect in instruction.effects if isinstance(effect, Store))
    written = (value for slot, value in instruction.writes if slot not in except_for)
    leaves = leaves_of(*addresses(instruction), *stored, *written, instruction.target, instruction.condition)
    return {leaf.slot for leaf in leaves if isinstance(leaf, Get)}


def slots_repeated(instruction: Instruction) -> set[int]:
    """Those that a repeated instruction reads."""
    repeat = instruction.repeat
    assert repeat is not None
    tested = {leaf.slot for leaf in leaves_of(repeat.proceed) if isinstance(leaf, Get)}
    return {repeat.counter, *repeat.pointers, *slots_read(repeat.body), *tested}


def slots_timed(instruction: Instruction) -> set[int]:
    """Those that its variable-time operands come from, or that say where in memory they are."""
    assert instruction.timed is not None
    parts = (part for operand in instruction.timed.operands for part, _ in operand)
    return {leaf.slot for leaf in leaves_of(*addresses(instruction), *parts) if isinstance(leaf, Get)}


def only_loads(instruction: Instruction) -> bool:
    return bool(instruction.effects) and all(isinstance(effect, Load) for effect in instruction.effects)
