"""The functions that are checked when none is named."""

from contextlib import suppress

from specsym.binary.image import Image, Symbol
from specsym.core.errors import UsageError
from specsym.summaries import HARNESS_CALLS, is_harness


def default_functions(image: Image) -> list[Symbol]:
    if is_harness(image):
        with suppress(UsageError):
            return image.functions("main")
    return [symbol for symbol in image.global_functions() if symbol.name not in HARNESS_CALLS]
