"""What `sources` still takes from here."""

from enum import Enum

from specsym.summaries.models import look_up as effect_of
from specsym.summaries.models.run_time import INPUT_VARIABLES as _DEPTHS

__all__ = ["INPUT_VARIABLES", "Returns", "effect_of"]


class Returns(Enum):
    TEXT = 1
    STREAM = 2


INPUT_VARIABLES = {name: Returns(depth) for name, depth in _DEPTHS.items()}
