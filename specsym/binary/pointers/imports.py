"""What library functions do with the pointers that they get. Others may write through and keep them."""

import re
from typing import Final, NamedTuple


class Writes(NamedTuple):
    """It keeps no pointer. Arguments count from 0."""

    through: int | None = None
    length: int | None = None
    """The argument that bounds the bytes written."""
    words: int | None = None
    """Or else their number, in words."""
    size: int | None = None
    """Or in bytes."""
    copies: int | None = None
    """The argument that points to what it copies."""
    returns_part: bool = False
    """Whether the result may point into what the first argument does."""


_BY_PATTERN: Final = {
    r"str(n|case|ncase)?cmp|str(n?len|c?spn|n?dup|coll)|memcmp|bcmp|ato(i|l|ll|f)|getenv|secure_getenv"
    r"|f?puts|f?putc|putchar|fwrite|p?write(64)?|send(to)?|perror|v?[fd]?printf|v?syslog|v?(warn|err)x?"
    r"|f?open(64)?|f?close|fflush|access|unlink|malloc|calloc|aligned_alloc|free|_Zn[wa][mj]|_Zd[la]Pv[mj]?"
    r"|abort|_?exit|raise|sysconf|getauxval|getpid|getpagesize|rand|srand|random|dlopen|dlsym|mm?ap(64)?"
    r"|munmap|mprotect|mun?lock|mlock|madvise|__errno_location|__ctype_\w+_loc|__assert_fail"
    r"|__stack_chk_fail(_local)?|__cxa_finalize|__cxa_atexit|__(de)?register_frame_info|_Unwind_Resume"
    r"|_ITM_\w+|__gmon_start__|_?mcount|__fentry__|_?printk": Writes(),
    r"strr?chr|strstr|strpbrk|memr?chr|memmem": Writes(returns_part=True),
    r"mem(cpy|move|pcpy)": Writes(0, length=2, copies=1, returns_part=True),
    r"memset|st[rp]ncpy|_?copy_from_user": Writes(0, length=2, returns_part=True),
    r"st[rp]cpy|strn?cat|v?sprintf|fread": Writes(0, returns_part=True),
    r"v?snprintf|fgets|(explicit_)?bzero|getrandom|getentropy|arc4random_buf": Writes(
        0, length=1, returns_part=True
    ),
    r"p?read(64)?|recv": Writes(1, length=2),
    r"pthread_mutex_\w+": Writes(0, words=5),
    r"pthread_rwlock_\w+": Writes(0, words=7),
    r"pthread_(once|spin_\w+|key_create)|call_once": Writes(0, size=4),
    r"__cxa_guard_\w+": Writes(0, size=8),
    r"_ZNSt8ios_base4Init[CD]1Ev": Writes(0, size=1),
    r"time|posix_memalign": Writes(0, words=1),
}
_FORTIFIED: Final = re.compile(r"__(\w+)_chk")


def writes_of(name: str) -> Writes | None:
    plain = fortified[1] if (fortified := _FORTIFIED.fullmatch(name)) else name
    return next((writes for names, writes in _BY_PATTERN.items() if re.fullmatch(names, plain)), None)
