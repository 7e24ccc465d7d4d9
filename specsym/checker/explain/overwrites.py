"""Finds the mispredicted store that lands on a pointer, an index or another variable on the way to a leak."""

from itertools import islice, pairwise
from typing import Final, NamedTuple

from specsym.arch.ir import Flow
from specsym.binary.image import Image
from specsym.checker.explain.history import Datum, ExecutionHistory, LoadedBytes, RegisterValue, StoredValue
from specsym.checker.explain.patterns import blame
from specsym.checker.explain.slices import address_slice, slice_of

_MOST_TRIED: Final = 8


class StrayStore(NamedTuple):
    store: StoredValue
    load: LoadedBytes


def find_overwrite(history: ExecutionHistory, image: Image, path: list[Datum]) -> StrayStore | None:
    """The earliest that is astray. One that fills its own array, as it would on the right path, is not."""
    indexed = (each for each in sorted(_forwarded(history, path)) if _is_indexed(history, each))
    for overwrite in islice(indexed, _MOST_TRIED):
        if victim(history, image, overwrite) or blame(history, image, overwrite.store.step).evidence:
            return overwrite
    return None


def store_to_return_address(history: ExecutionHistory, path: list[Datum]) -> int | None:
    """The step of the transient store that put the secret where the transmit, a return, finds it."""
    last = history.steps[-1].instruction
    stores = [each.step for each in path if isinstance(each, StoredValue)]
    is_popped = (
        last is not None
        and last.flow is Flow.RETURN
        and any(isinstance(each, LoadedBytes) and each.step == len(history.steps) - 1 for each in path)
    )
    return stores[-1] if is_popped and stores and history.is_transient(stores[-1]) else None


def _forwarded(history: ExecutionHistory, path: list[Datum]) -> list[StrayStore]:
    """Transient stores on the secret's path, or behind an address or a jump's target that the path needs."""
    pairs = list(pairwise(path))
    accesses = {datum.step for datum in path if not isinstance(datum, RegisterValue)} | {
        len(history.steps) - 1
    }
    slices = [address_slice(history, step) for step in accesses if history.is_transient(step)]
    for number in range(history.window_start, len(history.steps) - 1):
        if (instruction := history.steps[number].instruction) and instruction.is_indirect:
            slices.append(slice_of(history, history.inputs(number, instruction.target)))
    loads = {datum for each in slices for datum in each.data if isinstance(datum, LoadedBytes)}
    pairs += [
        (store, load) for load in loads if history.is_transient(load.step) for store in history.sources(load)
    ]
    return [
        StrayStore(store, load)
        for store, load in pairs
        if isinstance(store, StoredValue)
        and isinstance(load, LoadedBytes)
        and history.is_transient(store.step)
    ]


def victim(history: ExecutionHistory, image: Image, overwrite: StrayStore) -> str:
    """What was there, if the compiler keeps it and the source does not name it."""
    reader = history.steps[overwrite.load.step].instruction
    if reader and reader.flow is Flow.RETURN:
        return "the return address"
    before = history.store_before(overwrite.store.step, overwrite.store.byte)
    while before and history.steps[before.step].address == history.steps[overwrite.store.step].address:
        before = history.store_before(before.step, before.byte)
    if before is None:
        return ""
    sources = history.sources(before)
    if any(isinstance(each, RegisterValue) and each.slot == history.arch.convention.link for each in sources):
        return "the return address"
    loads = [each for source in sources for each in history.sources(source) if isinstance(each, LoadedBytes)]
    if any(byte in image.canaries for load in loads for byte in load.bytes[:1]):
        return "the stack canary"
    return "a saved register" if _restores(history, overwrite.load) else ""


def _restores(history: ExecutionHistory, load: LoadedBytes) -> bool:
    """Whether the load also moves the stack pointer, as a `pop` does."""
    instruction = history.steps[load.step].instruction
    return instruction is not None and history.arch.convention.stack_pointer in dict(instruction.writes)


def _is_indexed(history: ExecutionHistory, overwrite: StrayStore) -> bool:
    """Whether the load means one fixed place, which the store reaches by an index or a moving pointer."""
    store, load = (address_slice(history, each.step) for each in overwrite)
    writer, reader = (history.steps[each.step].instruction for each in overwrite)
    if reader is None or reader.repeat or load.advances:
        return False
    is_bulk = writer is None or writer.repeat is not None
    return is_bulk or store.advances or bool(store.roots.keys() - load.roots.keys())
