"""Globals in which a caller installs a function of its own, such as a handler for errors."""

from specsym.binary.pointers.effects import Effects
from specsym.binary.pointers.values import ARGUMENT, LoadedValue
from specsym.binary.pointers.writable_globals import WritableGlobals


def is_hook(analysis: WritableGlobals, span: range) -> bool:
    """Whether callers set it, and the code only compares and calls it, with no argument pushed.

    So it is no member of a union, where a mispredicted test of the tag would call the attacker's data.
    """
    survey = analysis.survey
    # Any other value may be a function of the program's own.
    if not all(isinstance(each, int) for each in analysis.computed_values(span) - ARGUMENT):
        return False
    effects = [survey.effects(function) for function in sorted(survey.users(span))]
    is_called = any(LoadedValue(span, len(span)) in each.called_through for each in effects)
    return is_called and not any(_uses_as_data(each, span) for each in effects)


def _uses_as_data(effects: Effects, span: range) -> bool:
    """A setter may return what it replaces."""
    is_setter = any(write.to == span.start for write in effects.writes)
    used = (*effects.used_as_data, *(() if is_setter else effects.meant_result))
    spans = (each.span for each in used if isinstance(each, LoadedValue))
    return any(other.start < span.stop and span.start < other.stop for other in spans)
