"""Why part of a function was not analysed."""

from enum import StrEnum
from typing import Final


class Cause(StrEnum):
    TIMEOUT = "timeout"
    LOOP_BOUND = "loop-bound"
    SOLVER = "solver-unknown"
    UNSUPPORTED_INSTRUCTION = "unsupported-instruction"
    SYSTEM_CALL = "system-call"
    UNRESOLVED_JUMP = "unresolved-jump"
    SECRET_ESCAPES = "secret-escapes"
    FAULT = "fault"
    SIZE_UNKNOWN = "size-unknown"
    BUFFER_OVERRUN = "buffer-overrun"
    NO_SECRET = "no-secret"
    AMBIGUOUS_DECLASSIFICATION = "ambiguous-declassification"
    NO_FEASIBLE_PATH = "no-feasible-path"
    POINT_NOT_REACHED = "point-not-reached"
    REPLAY_FAILED = "replay-failed"
    LIMIT = "limit"
    INTERRUPTED = "interrupted"
    WORKER_FAILED = "worker-failed"
    INTERNAL_ERROR = "internal-error"


ENDS_CHECK: Final = (Cause.TIMEOUT, Cause.INTERRUPTED)
"""These end every path at once."""


class Stop(Exception):
    """Ends a path that cannot be followed further. It always surfaces as a reason in the report."""

    def __init__(self, cause: Cause, message: str, address: int | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.message = message
        self.address = address
        """The loaded address of the instruction."""
        self.hint = hint
        """The option or change that would help."""
