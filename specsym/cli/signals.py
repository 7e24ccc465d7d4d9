"""What Ctrl-C and SIGTERM do."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_ECHO_SECONDS = 1.0


def interruptible() -> AbstractContextManager[None]:
    """Both raise KeyboardInterrupt. An echo does not: `timeout` signals the process, then its group."""
    last = -math.inf

    def interrupt(*_signal: object) -> None:
        nonlocal last
        if time.monotonic() > last + _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    return _handled_by(interrupt)


def uninterrupted() -> AbstractContextManager[None]:
    """CI systems repeat their signal, and people press Ctrl-C twice."""
    return _handled_by(signal.SIG_IGN)


@contextmanager
def _handled_by(handler: Callable[..., None] | signal.Handlers) -> Iterator[None]:
    # A shell's background job is meant to ignore Ctrl-C.
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in numbers}
    held = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        # A signal that came while the program started is delivered now.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGINT, signal.SIGTERM))
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)
        for number, former in previous.items():
            signal.signal(number, former)
