"""What a function is called with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constant:
    value: int
    name: str = ""


@dataclass(frozen=True)
class Scalar:
    """An unknown word: a secret, or the attacker's. The attacker's may also be a pointer."""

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
class Field:
    """`size` bytes of a buffer: a constant, a run of secret or public bytes, or a pointer to a buffer."""

    offset: int
    size: int
    content: "Argument"


type Argument = Constant | Scalar | Buffer


@dataclass(frozen=True)
class SetupCall:
    """A call that prepares the arguments. It runs first, unobserved and without speculation."""

    function: str
    arguments: tuple[Argument, ...] = ()
