"""What a test program says of itself."""

from specsym.binary.image import Image
from specsym.summaries import harness


def is_harness(image: Image) -> bool:
    """Whether the program marks its own inputs or secrets, and so is checked from `main`."""
    return any(map(image.references, harness.SUMMARIES))


def marks_klee_secret(image: Image) -> bool:
    """Whether a KLEE test program names an object that is then the only secret."""
    return image.references("klee_make_symbolic") and _holds(image, harness.KLEE_SECRET)


def marks_observation_point(image: Image) -> bool:
    """Whether the program calls `specsym_observe`. The header defines it even in one that does not."""
    if not image.references("specsym_observe"):
        return False
    return _holds(image, "specsym: observes") or not _holds(image, "specsym: header")


def _holds(image: Image, text: str) -> bool:
    return any(text.encode() in segment.data for segment in image.segments)
