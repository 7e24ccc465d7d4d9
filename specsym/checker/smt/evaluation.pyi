from collections.abc import Callable

from specsym.machine.values.terms import Term

def evaluate(
    root: Term, results: dict[Term, int], public: Callable[[Term], int] | None, leaf: Callable[[Term], int]
) -> int:
    """It adds to `results`. `leaf` gives the unknowns, and `public`, if any, the terms with no secret."""
