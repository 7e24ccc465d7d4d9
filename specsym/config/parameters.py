"""The rules of `[parameters]`, which declare a parameter by its name in every function that has it."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from specsym.binary.dwarf.layout import is_aggregate
from specsym.binary.dwarf.prototypes import Parameter, Prototype
from specsym.config.options import Words, comma_words, repeated
from specsym.config.ranges import DeclaredCall, names_in_sizes, parameter_names
from specsym.config.syntax import (
    PointerSyntax,
    RangeSyntax,
    ReferenceSyntax,
    StructureSyntax,
    ValueSyntax,
    parse_arguments,
    parse_value,
)
from specsym.model.errors import UsageError


class ParameterRules:
    def __init__(self, table: Mapping[str, Words]) -> None:
        self._rules: dict[str, list[tuple[str, ValueSyntax]]] = {}
        self.used: set[str] = set()
        """The names and globs that have matched a parameter."""
        for key, texts in table.items():
            values = [(text.strip(), parse_value(text, f"parameters.{key} =")) for text in repeated(texts)]
            if not values or not comma_words(key):
                raise UsageError(f"the rule {key!r} in [parameters] needs a name and a value")
            for pattern in comma_words(key):
                if pattern in self._rules:
                    raise UsageError(f"[parameters] has two rules for {pattern}")
                self._rules[pattern] = values

    @property
    def patterns(self) -> list[str]:
        return list(self._rules)

    def completed(self, function: str, arguments: str, prototype: Prototype | None) -> str:
        """`arguments`, with an item for each parameter that it leaves out and that a rule covers."""
        if prototype is None:
            if not arguments.strip():
                raise UsageError(
                    f"nothing names the parameters of {function}, so [parameters] cannot apply; "
                    "build with -g, give its header or its args, or set parameters = {} for it"
                )
            return arguments
        given = parameter_names(DeclaredCall(function, parse_arguments(arguments), prototype))
        declared = {name.partition(".")[0] for name in given}
        items = [arguments.strip().removesuffix(",")]
        for parameter in prototype.parameters:
            if (rule := self._rule(parameter.name)) and parameter.name not in declared:
                items += self._item(function, parameter, prototype, rule)
        return ", ".join(filter(None, items))

    def _rule(self, name: str) -> list[tuple[str, ValueSyntax]] | None:
        """An exact name comes before a glob, and a glob before later ones."""
        pattern = (
            name if name in self._rules else next((p for p in self._rules if fnmatchcase(name, p)), None)
        )
        if pattern is None:
            return None
        self.used.add(pattern)
        return self._rules[pattern]

    def _item(
        self, function: str, parameter: Parameter, prototype: Prototype, rule: list[tuple[str, ValueSyntax]]
    ) -> Iterator[str]:
        numbers = {each.name for each in prototype.parameters if not each.type.is_pointer}
        for text, value in rule:
            if _suits(value, parameter) and numbers.issuperset(names_in_sizes(value)):
                yield f"{parameter.name}={text}"
                return
        # Left out, it is public and of any size. That is safe unless it was meant to be secret.
        if secret := next((text for text, value in rule if _has_secret(value)), None):
            raise UsageError(
                f"the rule {secret!r} does not fit `{parameter.type.name} {parameter.name}` of {function}, "
                f"whose numbers are: {', '.join(sorted(numbers)) or 'none'}; "
                "declare it in args, or give the rule a list of values"
            )


def _suits(value: ValueSyntax, parameter: Parameter) -> bool:
    if is_aggregate(parameter.type):
        return not isinstance(value, int | float | RangeSyntax)
    if parameter.type.is_pointer:
        is_null = value in (0, RangeSyntax(0, 0))
        return (
            isinstance(value, PointerSyntax | ReferenceSyntax)
            or is_null
            or value == parse_value("public", "")
        )
    return not isinstance(value, PointerSyntax | StructureSyntax)


def _has_secret(value: ValueSyntax) -> bool:
    parts = value.fields if isinstance(value, PointerSyntax | StructureSyntax) else ()
    is_own = not isinstance(value, int | float | RangeSyntax) and (
        isinstance(value, ReferenceSyntax) or value.secret
    )
    return is_own or any(_has_secret(part.value) for part in parts)
