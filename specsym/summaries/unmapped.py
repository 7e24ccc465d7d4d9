"""Library code that no symbol leads to, and that has an address only here."""

from specsym.arch.base import Arch
from specsym.arch.runtime import after_main_address, hook_address, library_method_address
from specsym.summaries.call import Summary
from specsym.summaries.exits import run_handlers
from specsym.summaries.unknown import library_method, unknown_function


def unmapped_summary(arch: Arch, address: int) -> Summary | None:
    if address == after_main_address(arch):
        return run_handlers
    if address == hook_address(arch):
        return unknown_function("the caller's hook")
    return library_method if address == library_method_address(arch) else None
