"""What C++'s descriptions of types say of which handler catches what."""

import re
from typing import Final

from specsym.binary.image import Image

_FUNDAMENTAL: Final = re.compile(r"_ZTI[a-z]")


def catches(image: Image, caught: int, thrown: int) -> bool | None:
    """None where that is not known: the bases of a library's class are described in the library."""
    if caught == thrown:
        return True
    names = _name(image, caught), _name(image, thrown)
    if not all(name.startswith("_ZTI") for name in names):
        return None
    if names[0] == names[1]:
        return True
    if any(map(_FUNDAMENTAL.fullmatch, names)) or is_pointer(image, caught) != is_pointer(image, thrown):
        return False
    return None if is_pointer(image, thrown) or _may_derive(image, thrown, caught) else False


def is_pointer(image: Image, description: int) -> bool:
    return _name(image, description).startswith("_ZTIP")


def is_from_library(image: Image, description: int) -> bool:
    """Whether it is a class of the standard library, whose code is not loaded."""
    return _name(image, description).startswith(("_ZTISt", "_ZTINSt")) and image.is_opaque(description)


def _name(image: Image, description: int) -> str:
    return (image.describe(description) or "").removesuffix("+0x0").partition("@")[0]


def _may_derive(image: Image, thrown: int, caught: int) -> bool:
    """After its virtual table and its name, a class's description points to those of its bases."""
    word, types = image.arch.word, [thrown]
    for description in types:
        symbol = image.object_at(description)
        if description == caught or symbol is None or image.is_opaque(description):
            return True
        data = image.read(description, symbol.size) or b""
        words = (int.from_bytes(data[at : at + word], "little") for at in range(2 * word, len(data), word))
        types += [base for base in words if image.segment_at(base) and base not in types]
    return False
