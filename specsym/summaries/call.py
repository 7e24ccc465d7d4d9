"""One call to a summarised function, as the summary sees it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from specsym.arch.ir import Arithmetic
from specsym.arch.operations import Operation, binary
from specsym.model.errors import UsageError, near_matches
from specsym.model.placement import ABI_ALIGNMENT
from specsym.summaries import callbacks, unwinding
from specsym.summaries.callbacks import Resumed
from specsym.summaries.host import Host
from specsym.summaries.unseen import clobber, get_register, set_register
from specsym.summaries.word import Word, WordOrInt, raw, truth

__all__ = ["Call", "Summary", "Word", "preserves_registers"]

type Summary = Callable[[Call], Word | int | None]
"""Stands in for a function's body, and returns its result. It may be run many times for one call,
so it keeps no state of its own."""

_WIDEST_ACCESS = 8
_PRESERVING = "preserves_registers"


class Call:
    """The arguments, memory and surroundings of a call. An `int` serves wherever a `Word` does."""

    __slots__ = ("_bits", "_host", "_stacked", "resumed")

    def __init__(self, host: Host, resumed: Resumed | None = None) -> None:
        self.resumed = resumed
        """Set when a function that `invoke` called has returned."""
        self._host = host
        self._bits = host.arch.bits
        self._stacked: dict[int, Word] = {}

    @property
    def word_size(self) -> int:
        """Bytes in a pointer."""
        return self._host.arch.word

    def word(self, value: WordOrInt) -> Word:
        """The value as a machine word."""
        return Word(self._host, raw(value, self._bits), self._bits)

    def argument(self, index: int) -> Word:
        """An integer or pointer argument, counted from 0. Cut an `int` to size with `.resize(32)`."""
        convention = self._host.arch.convention
        if index < len(convention.arguments):
            return get_register(self._host, convention.arguments[index])
        if index not in self._stacked:
            offset = convention.stack_arguments + (index - len(convention.arguments)) * self.word_size
            self._stacked[index] = Word(self._host, self._host.stack_word(offset), self._bits)
        return self._stacked[index]

    def register(self, name: str) -> Word:
        """A whole register, for functions with a calling convention of their own."""
        slot = self._slot(name)
        return Word(self._host, self._host.get(slot), self._host.arch.registers[slot].bits)

    def set_register(self, name: str, value: WordOrInt) -> None:
        """Of use only under `preserves_registers`: other summaries lose their scratch registers."""
        slot = self._slot(name)
        self._host.set(slot, raw(value, self._host.arch.registers[slot].bits))

    def load(self, address: WordOrInt, size: int) -> Word:
        """Read 1 to 8 bytes. The cache sees it."""
        _check_size(size)
        return Word(self._host, self._host.load(raw(address, self._bits), size), 8 * size)

    def store(self, address: WordOrInt, size: int, value: WordOrInt) -> None:
        _check_size(size)
        self._host.store(raw(address, self._bits), size, raw(value, 8 * size))

    def pieces(self, length: WordOrInt) -> Iterator[tuple[Word, int]]:
        """(offset, size) pairs that cover `length` bytes. The attacker learns the length.

        Where the length is unknown, one pair may stand for all, so treat every piece alike.
        """
        for offset, size in self._host.pieces(raw(length, self._bits)):
            yield Word(self._host, offset, self._bits), size

    def read(self, address: WordOrInt, length: WordOrInt) -> None:
        """Bring the bytes into the cache, and do nothing with them."""
        for offset, size in self.pieces(length):
            self.load(offset + address, size)

    def copy(self, destination: WordOrInt, source: WordOrInt, length: WordOrInt) -> None:
        """Like `memmove`."""
        host, add = self._host, binary("add", self._bits)
        target, origin = raw(destination, self._bits), raw(source, self._bits)
        pieces = host.pieces(raw(length, self._bits))
        loaded = [(offset, size, host.load(host.apply(add, offset, origin), size)) for offset, size in pieces]
        for offset, size, value in loaded:
            host.store(host.apply(add, offset, target), size, value)

    def fill(self, destination: WordOrInt, byte: WordOrInt, length: WordOrInt) -> None:
        """Like `memset`."""
        pattern = Word(self._host, raw(byte, 8), 8).resize(64) * 0x0101010101010101
        host, add, target = self._host, binary("add", self._bits), raw(destination, self._bits)
        for offset, size in host.pieces(raw(length, self._bits)):
            host.store(host.apply(add, offset, target), size, raw(pattern, 8 * size))

    def search(self, stops: Callable[[Word], WordOrInt], limit: WordOrInt = -1) -> Word:
        """The first index below `limit` at which `stops` holds, else `limit`. The attacker learns it.

        `stops` may load, but not store or decide.
        """
        found = self._host.search(
            raw(limit, self._bits), lambda index: truth(stops(Word(self._host, index, self._bits)))
        )
        return Word(self._host, found, self._bits)

    def string_length(self, address: WordOrInt, limit: WordOrInt = -1) -> Word:
        """Like `strnlen`."""
        longest = self._host.longest_string(raw(address, self._bits))
        if longest is not None and (most := self.word(limit).constant) is not None:
            limit = min(most, longest + 1)
        return self.search(lambda index: self.load(index + address, 1) == 0, limit)

    def decide(self, condition: WordOrInt) -> bool:
        """Branch. The attacker sees the outcome; it is never mispredicted."""
        return self._host.decide(truth(condition))

    def reveal(self, value: WordOrInt) -> None:
        """The function's control flow gives this value away."""
        self._host.observe(raw(value, self._bits))
        if isinstance(value, Word) and value.bits > self._bits:
            self._host.observe(raw(value >> self._bits, self._bits))

    def variable_time(self, arithmetic: Arithmetic, *operands: Word | Sequence[Word]) -> None:
        """The function's duration depends on these. A wide one is several words, the lowest first."""
        wide = ([operand] if isinstance(operand, Word) else operand for operand in operands)
        self._host.timed(
            arithmetic, [[(raw(word, word.bits), word.bits) for word in words] for words in wide]
        )

    def input(self, name: str, size: int | None = None) -> Word:
        """A new value that the attacker chooses: `size` bytes, or a machine word."""
        return self._supply(name, size, secret=False)

    def secret(self, name: str, size: int | None = None) -> Word:
        """A new secret: `size` bytes, or a machine word."""
        return self._supply(name, size, secret=True)

    def outcome(self, name: str, size: int | None = None) -> Word:
        """Like `input`, for how the call turns out. Let zero stand for the ordinary outcome."""
        size = self.word_size if size is None else size
        _check_size(size)
        return Word(self._host, self._host.choice(8 * size, name), 8 * size)

    def may(self, name: str) -> bool:
        """Go on both ways, as the attacker chooses. `name` says what happens: `"qsort compares again"`."""
        return bool(self._host.choose_among(name, (0, 1)))

    def fails(self, name: str) -> bool:
        """Like `may`, for a function that fails by returning a null pointer. Set-up calls never fail."""
        return self._host.fails(name)

    def overwrite(self, name: str, address: WordOrInt, length: WordOrInt | None = None) -> None:
        """Store `length` bytes of the attacker's, who learns the address and the length.

        With no length, any of the bytes up to the end of the object may change. A null pointer is skipped.
        """
        self.reveal(address)
        if length is not None:
            self.reveal(length)
        count = None if length is None else raw(length, self._bits)
        self._host.overwrite(name, raw(address, self._bits), count)

    def invoke(self, function: WordOrInt, *arguments: WordOrInt, keep: Sequence[WordOrInt] = ()) -> NoReturn:
        """Call a function of the program. When it returns, the summary runs again, with `resumed` set."""
        callbacks.invoke(self._host, function, arguments, keep)

    def throw(self) -> NoReturn:
        """Throw a C++ exception, of any type."""
        unwinding.throw_anything(self._host)

    def allocate(self, size: WordOrInt, alignment: int = ABI_ALIGNMENT) -> Word:
        """A new heap object. Its contents are the attacker's."""
        return Word(self._host, self._host.allocate(raw(size, self._bits), alignment), self._bits)

    def assume(self, condition: WordOrInt) -> None:
        """Drop the runs in which the condition is false."""
        self._host.assume(truth(condition))

    def end_speculation(self) -> None:
        """A mispredicted path gets no further, as at a system call."""
        self._host.end_speculation()

    def halt(self) -> NoReturn:
        """The program exits."""
        self._host.halt()

    def _supply(self, name: str, size: int | None, *, secret: bool) -> Word:
        size = self.word_size if size is None else size
        _check_size(size)
        return Word(self._host, self._host.supply(8 * size, name, secret=secret), 8 * size)

    def _slot(self, name: str) -> int:
        names = [register.name for register in self._host.arch.registers]
        if name not in names:
            raise UsageError(f"{self._host.arch.name} has no register {name!r}{near_matches(name, names)}")
        return names.index(name)


def _check_size(size: int) -> None:
    if not 1 <= size <= _WIDEST_ACCESS:
        raise UsageError(f"a summary asked for a value of {size} bytes; use 1 to {_WIDEST_ACCESS}")


def host_of(call: Call) -> Host:
    """For the built-in summaries, which may use more of the host than the public interface offers."""
    return call._host


def compute(call: Call, operation: Operation, *operands: WordOrInt) -> Word:
    """For the built-in summaries: an operation that `Word` has no operator for."""
    values = (raw(operand, bits) for operand, bits in zip(operands, operation.operand_bits, strict=True))
    return Word(call._host, call._host.apply(operation, *values), operation.bits)


def preserves_registers(summary: Summary) -> Summary:
    """Mark a thunk that changes only the registers it sets, and the result if it returns one."""
    # A mark on the function itself, since a wrapper could not be pickled for a worker.
    setattr(summary, _PRESERVING, True)
    return summary


def run_summary(summary: Summary, host: Host, resumed: Resumed | None = None) -> None:
    """Run the body and leave its result. The caller performs the return."""
    result = summary(Call(host, resumed))
    if not isinstance(result, Word | int | None):
        raise UsageError(f"a summary returned {result!r}; return a Word, an int or None")
    if not getattr(summary, _PRESERVING, False):
        clobber(host, keep_link=True)
    if result is not None:
        set_register(host, host.arch.convention.result, result)
