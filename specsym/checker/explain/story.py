"""Puts the secret's path, the stray store and the branch to blame into the few steps that a report shows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from specsym.arch.ir import Flow
from specsym.binary.image import Image
from specsym.binary.variables import Variables
from specsym.checker.callers import call_sites
from specsym.checker.explain.history import (
    Executed,
    ExecutionHistory,
    LoadedBytes,
    RegisterValue,
    StoredValue,
)
from specsym.checker.explain.overwrites import find_overwrite, store_to_return_address, victim
from specsym.checker.explain.patterns import blame, sequential_pattern
from specsym.checker.explain.secret_path import SecretPath, secret_path
from specsym.checker.explain.slices import address_slice
from specsym.checker.replay.journal import ARCHITECTURAL, JournalEntry
from specsym.machine.bounds.members import member_path
from specsym.machine.stages.interface import FunctionUnderTest
from specsym.machine.stages.leaks import Leak
from specsym.model.findings import Channel, Place, Role, Story, StoryStep
from specsym.model.settings import Variant

_LINES_AT_EACH_END: Final = 2
_MOST_OTHER_BRANCHES: Final = 3

type _NumberedSteps = list[tuple[int, StoryStep]]
"""Each with its step in the history."""


def explain(function: FunctionUnderTest, leak: Leak, journals: Sequence[list[JournalEntry]]) -> Story | None:
    """`journals` are those of the two runs. Of a long run they hold only the end, or nothing."""
    image = function.initial.image
    if not (journals and all(journals)):
        branch = image.instruction(leak.transmit)
        if leak.variant is not Variant.SEQ or branch is None or branch.flow is not Flow.BRANCH:
            return None
        journals = [[(leak.transmit, branch, 0, ARCHITECTURAL, leak.returns[::-1], [])]]
    history = ExecutionHistory(image.extended.arch, journals, leak.witness.windows)
    if not history.steps:
        return None
    path = secret_path(history, leak.witness, leak.channel)
    secret = _secret(function, history, leak, path)
    told = _origin(history, image, leak, path, is_traced=bool(secret))
    reads = [step for step, each in told if each.role is Role.READS]
    stray = next(filter(history.is_transient, reads), None)
    if history.predictions and (overwrite := find_overwrite(history, image, path.data)):
        stray = overwrite.store.step
        byte = overwrite.store.byte
        hit = victim(history, image, overwrite) or _local(function, history.steps[stray], byte)
        note = f"lands on {hit or _member(function, byte) or _name(function, byte)}"
        told.append((stray, StoryStep(Role.OVERWRITES, _place(history, image, stray), note)))
        told.append((overwrite.load.step, StoryStep(Role.USES, _place(history, image, overwrite.load.step))))
        if (later := store_to_return_address(history, path.data)) is not None and later != stray:
            note = "lands on the return address"
            told.append((later, StoryStep(Role.OVERWRITES, _place(history, image, later), note)))

    story = Story(secret=secret, out_of_bounds=path.out_of_bounds)
    if leak.variant is Variant.SEQ and leak.channel is Channel.BRANCH:
        story = replace(story, pattern=sequential_pattern(history, image))
    elif history.predictions:
        step, pattern, _ = blame(history, image, stray)
        callers = call_sites(image, reversed(history.steps[step].callers))
        story = replace(story, pattern=pattern, branch=_place(history, image, step), branch_callers=callers)
        told += _other_mispredictions(history, image, step)
    told += _lines_passed(history, image, path, [each.place for _, each in told])
    last = len(history.steps) - 1
    shown = [each for each in told if each[0] != last or each[1].role is Role.READS]
    return replace(story, steps=tuple(step for _, step in sorted(shown, key=lambda each: each[0])))


def _secret(function: FunctionUnderTest, history: ExecutionHistory, leak: Leak, path: SecretPath) -> str:
    """Nothing if the path starts at a copy that was made before the history."""
    start, image = next(iter(path.data), None), function.initial.image
    if isinstance(start, StoredValue):
        return "marked by the program, or supplied by a library function"
    if isinstance(start, RegisterValue):
        return f"{re.sub(r' = [^,]*', '', leak.witness.runs[0].secret)}, an argument declared secret"
    if start is None:
        return ""
    [byte] = start.bytes
    if path.out_of_bounds:
        return f"{_from_base(history, image, start) or _name(function, byte)}, which is out of bounds"
    first, second = (
        {part.data[2 * at : 2 * at + 2] for part in run.memory if (at := byte - part.address) >= 0}
        - {"", "00"}
        for run in leak.witness.runs
    )
    if first == second:
        return ""
    declared = "in a global declared secret" if image.object_at(byte) else "in an argument declared secret"
    return _name(function, byte) + ("" if function.model.secrets.all_memory else f", {declared}")


def _from_base(history: ExecutionHistory, image: Image, read: LoadedBytes) -> str:
    """By the global that its address counts from. The one that it lands in is a mere neighbour."""
    computed = map(history.expression, address_slice(history, read.step).data)
    bases = {symbol for value in computed if isinstance(value, int) and (symbol := image.object_at(value))}
    return "".join(f"{base.name}{read.bytes[0] - base.address:+#x}" for base in bases if len(bases) == 1)


def _local(function: FunctionUnderTest, step: Executed, byte: int) -> str:
    """The variable there, if it is in the checked function's frame: the history does not place the others."""
    instruction = step.callers[0] - 1 if step.callers else step.address
    for local in function.initial.image.derived(Variables).locals_at(instruction):
        position = byte - function.entry.calls[-1].top - local.offset
        if local.register is None and 0 <= position < (local.type.size or 0):
            return f"the variable {local.name}{member_path(local.type, position)}"
    return ""


def _member(function: FunctionUnderTest, byte: int) -> str:
    """Like `ctx->length`, if the byte is in a structure that a parameter points to."""
    pointed = {each.name: each.type.element for each in function.entry.parameters.values()}
    for buffer in function.entry.buffers:
        held = pointed.get(buffer.name)
        if (
            held
            and 0 <= byte - buffer.start < (held.size or 0)
            and (path := member_path(held, byte - buffer.start))
        ):
            return f"{buffer.name}->{path[1:]}"
    return ""


def _name(function: FunctionUnderTest, byte: int) -> str:
    image = function.initial.image
    for buffer in function.entry.buffers:
        if abs(byte - buffer.start) < image.arch.layout.heap_slot // 2:
            return f"{buffer.name}{byte - buffer.start:+#x}"
    if image.arch.layout.stack_start <= byte < image.arch.layout.stack_end:
        return "a place on the stack"
    return image.describe(byte) or f"the memory at {byte:#x}"


def _origin(
    history: ExecutionHistory, image: Image, leak: Leak, path: SecretPath, *, is_traced: bool
) -> _NumberedSteps:
    if not is_traced:
        # The solver knows which instruction read it first.
        steps = [number for number, step in enumerate(history.steps) if step.address == leak.read]
        early = -1 if path.data or not steps else steps[-1]
        return [(early, StoryStep(Role.READS, image.place(leak.read)))]
    start, *rest = path.data
    told = []
    if isinstance(start, StoredValue):
        told.append((start.step, StoryStep(Role.MARKS, _place(history, image, start.step))))
    reader = (
        start.step if isinstance(start, LoadedBytes) else rest[0].step if rest else len(history.steps) - 1
    )
    return [*told, (reader, StoryStep(Role.READS, _place(history, image, reader)))]


def _other_mispredictions(history: ExecutionHistory, image: Image, blamed: int) -> _NumberedSteps:
    steps = {history.steps[step].address: step for step in reversed(history.predictions)}
    places = {(place := _place(history, image, step)).line_key: (step, place) for step in steps.values()}
    places.pop(_place(history, image, blamed).line_key, None)
    first = sorted(places.values(), key=lambda each: each[0])[:_MOST_OTHER_BRANCHES]
    return [(step, StoryStep(Role.MISPREDICTED, place, is_earlier=step < blamed)) for step, place in first]


def _lines_passed(
    history: ExecutionHistory, image: Image, path: SecretPath, shown: list[Place]
) -> _NumberedSteps:
    """One for each further line that the secret passes; with no lines, for each load and store."""
    lines = {place.line_key for place in (*shown, _place(history, image, -1))}
    passed, addresses = [], set()
    for datum in (datum for datum in path.data if datum.step >= 0):
        if (address := history.steps[datum.step].address) in addresses:
            continue
        addresses.add(address)
        place = image.place(address)
        says_something = re.search(r"\w", place.text) if place.text else not isinstance(datum, RegisterValue)
        if says_something and place.line_key not in lines:
            lines.add(place.line_key)
            passed.append((datum.step, StoryStep(Role.CARRIES, place)))
    left_out = len(passed) - 2 * _LINES_AT_EACH_END
    if left_out <= 1:
        return passed
    *first, (step, gap) = passed[:_LINES_AT_EACH_END]
    gap = replace(gap, note=f"and from there through {left_out:,} more places")
    return [*first, (step, gap), *passed[-_LINES_AT_EACH_END:]]


def _place(history: ExecutionHistory, image: Image, step: int) -> Place:
    return image.place(history.steps[step].address)
