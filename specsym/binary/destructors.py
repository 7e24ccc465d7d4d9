"""The functions that a program's file asks to have run at exit."""

from specsym.binary.image import Image

_COMPILERS_OWN = ("__do_global_dtors_aux", "__do_fini")
"""They run the functions given to `atexit`, which are followed anyway."""


def destructors(image: Image) -> list[int]:
    """The last runs first."""
    word, found = image.arch.word, []
    for section in image.own_modules[0].sections:
        if section.name.startswith(".fini_array"):
            data = image.read(section.start, section.end - section.start) or b""
            found += [int.from_bytes(data[at : at + word], "little") for at in range(0, len(data), word)]
    symbols = ((address, image.function_at(address)) for address in found if image.code(address))
    return [address for address, symbol in symbols if not (symbol and symbol.name in _COMPILERS_OWN)]
