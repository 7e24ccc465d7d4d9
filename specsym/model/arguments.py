"""What a function is called with: one argument for each source parameter, or with no DWARF for each word."""

from dataclasses import dataclass, field

RESULT = "return"
"""Names the address that a caller passes for a result in memory."""


@dataclass(frozen=True)
class Constant:
    value: int
    """Its bits, if it is a floating-point number."""
    name: str = ""
    is_implied: bool = False
    """A slice's length, which nobody wrote. If the compiler dropped it, nothing is lost."""
    is_ranged: bool = field(default=False, compare=False)
    """It is a value of a range, which `harden` takes at its word."""


@dataclass(frozen=True)
class Scalar:
    """An unknown value: a secret, or the attacker's. The attacker's may also be a pointer."""

    secret: bool
    name: str = ""


@dataclass(frozen=True)
class Buffer:
    """A pointer to `size` bytes. Buffers with the same name are one object, in set-up calls too."""

    size: int
    secret: bool
    name: str = ""
    fields: tuple["Field", ...] = ()
    """Parts that differ from the rest of the buffer."""
    alignment: int = 1
    """What its type guarantees of its address."""


@dataclass(frozen=True)
class Structure:
    """One that is passed by value."""

    secret: bool
    fields: tuple["Field", ...] = ()
    name: str = ""


@dataclass(frozen=True)
class Field:
    """`size` bytes of a buffer or structure: a constant, secret or public bytes, or a pointer to a buffer."""

    offset: int
    size: int
    content: Constant | Scalar | Buffer


@dataclass(frozen=True)
class Placed:
    """An argument that stands for no parameter. These come after the others."""

    place: str
    """A register, `stack+OFFSET`, or `RESULT`."""
    content: Constant | Scalar | Buffer


type Argument = Constant | Scalar | Buffer | Structure | Placed


@dataclass(frozen=True)
class SetupCall:
    """A call that prepares the arguments. It runs first, unobserved and without speculation."""

    function: str
    arguments: tuple[Argument, ...] = ()


@dataclass(frozen=True)
class Case:
    """A call and its set-up, at one value of each range."""

    arguments: tuple[Argument, ...]
    setup: tuple[SetupCall, ...] = ()
    values: tuple[str, ...] = ()
    """Like `length = 17`."""
    has_empty_buffer: bool = False
    """Whether a size that depends on them is 0 here."""

    def __str__(self) -> str:
        return ", ".join(self.values)
