"""The command line. Each command is one module, and imports what is slow only when it runs."""

from typing import Any

import click

from specsym.cli import check, completion, harden, include, init, klee, models, replay, report, scan, schema
from specsym.cli.failures import failures_explained
from specsym.cli.signals import interruptible
from specsym.cli.spelling import refuse_misread_options


class _Commands(click.Group):
    def make_context(self, *arguments: Any, **keywords: Any) -> click.Context:
        with failures_explained():
            return super().make_context(*arguments, **keywords)

    def resolve_command(
        self, context: click.Context, words: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(context, words)
        if command and not context.resilient_parsing:
            rest = klee.respelt(command, rest) if command is check.command else rest
            refuse_misread_options(command, rest)
        return name, command, rest

    def invoke(self, context: click.Context) -> Any:
        with failures_explained(), interruptible():
            return super().invoke(context)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="specsym", prog_name="specsym")
def main() -> None:
    """Find and prove speculative cache leaks (Spectre) in compiled code.

    Exit status: 0 all secure, 1 a leak, 2 an error, 3 no leak but an unknown.
    """


for _module in (check, completion, harden, include, init, models, replay, report, scan, schema):
    main.add_command(_module.command)
