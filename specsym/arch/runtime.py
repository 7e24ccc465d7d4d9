"""The addresses that stand for the C library and its run time. Nothing is mapped at any of them."""

from specsym.arch.base import Arch


def resume_address(arch: Arch) -> int:
    """Where a callback returns to its summary."""
    return arch.layout.return_address + 0x10


def exit_address(arch: Arch) -> int:
    """Stands for the end of the program."""
    return arch.layout.return_address + 0x20


def library_method_address(arch: Arch) -> int:
    """Stands for each virtual method of the C++ library's exceptions."""
    return arch.layout.return_address + 0x30


def after_main_address(arch: Arch) -> int:
    """Stands for the C library's call of `exit` when `main` returns."""
    return arch.layout.return_address + 0x40


def hook_address(arch: Arch) -> int:
    """Stands for each function that a caller installs in a global."""
    return arch.layout.return_address + 0x50
