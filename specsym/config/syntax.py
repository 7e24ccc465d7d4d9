"""The syntax of `--args` and `--setup`.

arguments = [[target "="] value {"," [target "="] value}]
target    = PARAMETER {"." MEMBER} | "%" REGISTER | "%stack+" OFFSET
value     = NUMBER | range | "@" LABEL | secrecy [fields] | secrecy "[" [size] "]" [fields] ["@" LABEL]
range     = INTEGER [".." INTEGER ["by" INTEGER]] ["@" LABEL]
size      = product {("+" | "-") product}
product   = (INTEGER | NAME) {"*" (INTEGER | NAME) | "/" INTEGER}
fields    = "{" field {"," field} "}"
field     = (MEMBER {"." MEMBER} | OFFSET [":" SIZE]) "=" value
secrecy   = "public" | "secret"
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from specsym.model.errors import UsageError, near_matches

MAX_DEPTH = 16

_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(rf"{_DECIMAL.pattern}|%\w+(?:\+\w+)?|-?[\w$]+(?:\.[\w$]+)*|\.\.|\S")
_INTEGER = re.compile(r"-?(0x[0-9a-f]{1,128}|0|[1-9][0-9]{0,150})", re.IGNORECASE)
_NAME = re.compile(r"(?!\d)[\w$]+")
_PATH = re.compile(rf"{_NAME.pattern}(\.{_NAME.pattern})*")
_TARGET = re.compile(rf"%\S+|{_PATH.pattern}")
_CALL = re.compile(r"(?P<function>.*\S)\s*\((?P<arguments>[^()]*)\)", re.DOTALL)
_SECRECY = ("public", "secret")


@dataclass(frozen=True)
class UnknownSyntax:
    secret: bool


@dataclass(frozen=True)
class ReferenceSyntax:
    label: str


@dataclass(frozen=True)
class RangeSyntax:
    """Every `step`-th integer from `first` to `last`, both included."""

    first: int
    last: int
    step: int = 1
    label: str = ""
    is_number: bool = field(default=False, compare=False)
    """Whether it was written as one, with no `..`."""

    @property
    def count(self) -> int:
        return (self.last - self.first) // self.step + 1

    @property
    def values(self) -> range:
        return range(self.first, self.last + 1, self.step)


class InRange(int):
    """The value that a range has in one case."""


@dataclass(frozen=True)
class SizeSyntax:
    """A size that depends on other arguments, as operators with their right operands: `+ 4 * n - 16`."""

    parts: tuple[tuple[str, int | str], ...]

    @property
    def names(self) -> list[str]:
        return [operand for _, operand in self.parts if isinstance(operand, str)]

    def evaluated(self, numbers: Mapping[str, int]) -> int:
        """Division rounds down."""
        signs, products = [], []
        for operator, operand in self.parts:
            number = numbers[operand] if isinstance(operand, str) else operand
            if operator in "+-":
                signs.append(-1 if operator == "-" else 1)
                products.append(number)
            else:
                products[-1] = products[-1] * number if operator == "*" else products[-1] // number
        return sum(sign * product for sign, product in zip(signs, products, strict=True))


@dataclass(frozen=True)
class PointerSyntax:
    secret: bool
    size: int | SizeSyntax | None
    """None stands for the size of the type that it points to."""
    fields: tuple["FieldSyntax", ...]
    label: str


@dataclass(frozen=True)
class StructureSyntax:
    """A structure by value."""

    secret: bool
    fields: tuple["FieldSyntax", ...]


type ValueSyntax = (
    int | float | RangeSyntax | UnknownSyntax | ReferenceSyntax | PointerSyntax | StructureSyntax
)


@dataclass(frozen=True)
class FieldSyntax:
    position: int | str
    """An offset, or a member's name, perhaps after those of the members around it."""
    size: int | None
    value: ValueSyntax


@dataclass(frozen=True)
class Declaration:
    parameter: str
    """Empty for an argument given by position."""
    value: ValueSyntax


def parse_arguments(text: str) -> tuple[Declaration, ...]:
    return _Parser(text, "--args").arguments()


def parse_value(text: str, origin: str) -> ValueSyntax:
    declarations = _Parser(text, origin).arguments()
    if len(declarations) != 1 or declarations[0].parameter or text.rstrip().endswith(","):
        raise UsageError(f"{origin} {text!r}: expected one value, such as secret[32] or 0..128")
    return declarations[0].value


def parse_setup(text: str) -> tuple[str, tuple[Declaration, ...]]:
    function, arguments = split_call(text)
    return function, _Parser(arguments, "--setup").arguments()


def split_call(text: str) -> tuple[str, str]:
    """`function(arguments)`, or a function's name alone."""
    text = text.strip()
    if call := _CALL.fullmatch(text):
        return call["function"], call["arguments"]
    if not text or "(" in text or ")" in text:
        raise UsageError(f"--setup {text!r} is not FUNCTION(ARGUMENTS)")
    return text, ""


class _Parser:
    def __init__(self, text: str, option: str) -> None:
        self._text = text
        self._option = option
        self._tokens = list(_TOKEN.finditer(text))
        self._index = 0

    def arguments(self) -> tuple[Declaration, ...]:
        declarations = []
        while self._peek():
            parameter = ""
            if self._peek(1) == "=":
                parameter = self._name("a parameter's name", _TARGET)
                self._expect("=")
            declarations.append(Declaration(parameter, self._value(0)))
            if self._peek():
                self._expect(",")
        return tuple(declarations)

    def _value(self, depth: int) -> ValueSyntax:
        if self._accept("@"):
            return ReferenceSyntax(self._name("a label"))
        word = self._peek().casefold()
        if _DECIMAL.fullmatch(word):
            self._index += 1
            return float(word)
        if word not in _SECRECY:
            return self._range(self._integer("an integer, public or secret", near_matches(word, _SECRECY)))
        self._index += 1
        secret = word == "secret"
        if self._accept("{"):
            return StructureSyntax(secret, self._fields(depth + 1))
        if not self._accept("["):
            return UnknownSyntax(secret)
        size = None if self._peek() == "]" else self._size()
        self._expect("]")
        fields = self._fields(depth + 1) if self._accept("{") else ()
        return PointerSyntax(secret, size, fields, self._name("a label") if self._accept("@") else "")

    def _range(self, first: int) -> int | RangeSyntax:
        if self._peek() not in ("..", "@"):
            return first
        last, step, is_number = first, 1, not self._accept("..")
        if not is_number:
            last = self._integer(f"the end of the range, at least {first}", least=first)
            if self._peek().casefold() == "by":
                self._index += 1
                step = self._integer("a step of at least 1", least=1)
        return RangeSyntax(first, last, step, self._name("a label") if self._accept("@") else "", is_number)

    def _size(self) -> int | SizeSyntax:
        parts = [("+", self._operand("a size in bytes"))]
        while True:
            if self._peek().startswith("-") and self._peek() != "-":
                # In `n-16`, the sign was read as part of the next word.
                token = self._tokens[self._index]
                self._tokens[self._index :] = _TOKEN.finditer(self._text, token.start() + 1)
                parts.append(("-", self._operand("a number or a name")))
            elif self._accept("/"):
                parts.append(("/", self._integer("a divisor of at least 1", least=1)))
            elif (operator := self._peek()) in ("+", "-", "*"):
                self._index += 1
                parts.append((operator, self._operand("a number or a name")))
            else:
                only = parts[0][1]
                return only if len(parts) == 1 and isinstance(only, int) else SizeSyntax(tuple(parts))

    def _operand(self, what: str) -> int | str:
        return self._name(what, _PATH) if _PATH.fullmatch(self._peek()) else self._count(what)

    def _fields(self, depth: int) -> tuple[FieldSyntax, ...]:
        if depth > MAX_DEPTH:
            self._fail(f"at most {MAX_DEPTH} levels of structures")
        parts = []
        while not self._accept("}"):
            position: int | str
            if _PATH.fullmatch(self._peek()):
                position, size = self._name("a member's name", _PATH), None
            else:
                position = self._count("an offset, a member's name or '}'")
                size = self._count("a size in bytes") if self._accept(":") else None
            self._expect("=")
            parts.append(FieldSyntax(position, size, self._value(depth)))
            if self._peek() != "}" and not self._accept(","):
                self._fail("',' or '}'")
        return tuple(parts)

    def _count(self, what: str) -> int:
        if self._peek().startswith("-"):
            self._fail(what)
        return self._integer(what)

    def _integer(self, what: str, advice: str = "", least: int | None = None) -> int:
        token = self._peek()
        if not _INTEGER.fullmatch(token) or (least is not None and int(token, 0) < least):
            octal = re.fullmatch(r"-?0[0-9]+", token)
            self._fail(what, "; write it without the leading zero, or with 0x" if octal else advice)
        self._index += 1
        return int(token, 0)

    def _name(self, what: str, form: re.Pattern[str] = _NAME) -> str:
        token = self._peek()
        if not form.fullmatch(token):
            self._fail(what)
        self._index += 1
        return token

    def _peek(self, ahead: int = 0) -> str:
        index = self._index + ahead
        return self._tokens[index][0] if index < len(self._tokens) else ""

    def _accept(self, token: str) -> bool:
        found = self._peek() == token
        self._index += found
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            self._fail(repr(token))

    def _fail(self, expected: str, advice: str = "") -> NoReturn:
        found = "the end"
        if self._peek():
            found = f"{self._peek()!r} at column {self._tokens[self._index].start() + 1}"
        raise UsageError(f"{self._option} {self._text!r}: expected {expected}, but found {found}{advice}")
