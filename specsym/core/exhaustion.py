"""Recognises lack of memory, which is no fault of the program."""

import errno
import os

# The dynamic loader, z3 and Unicorn say so only in their messages.
_SIGNS = (os.strerror(errno.ENOMEM), "out of memory", "failed to map segment", "UC_ERR_NOMEM")


def ran_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _SIGNS):
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and ran_out_of_memory(cause)
