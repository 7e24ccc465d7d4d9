"""Each summary gives the result and leaves the bytes that the machine's own C library does."""

import ctypes
import random
import struct
from functools import partial

import pytest

from specsym.arch import NAMES
from specsym.arch.operations import signed
from specsym.summaries import Call
from tests.summaries.machine import Machine

LIBC = ctypes.CDLL(None)
SIZE = 64

# The result, then the arguments: a and b point to strings, o overlaps a, c is a character, n a length
# and k the capacity of a.
SIGNATURES = {
    "memcpy": "p abn",
    "memmove": "p aon",
    "mempcpy": "p abn",
    "bcopy": "v aon",
    "memset": "p acn",
    "bzero": "v an",
    "explicit_bzero": "v an",
    "memcmp": "s abn",
    "bcmp": "z abn",
    "memchr": "p acn",
    "memrchr": "p acn",
    "strlen": "i a",
    "strnlen": "i an",
    "strcmp": "s ab",
    "strncmp": "s abn",
    "strcasecmp": "s ab",
    "strncasecmp": "s abn",
    "strchr": "p ac",
    "strchrnul": "p ac",
    "strrchr": "p ac",
    "strspn": "i ab",
    "strcspn": "i ab",
    "strpbrk": "p ab",
    "strstr": "p ab",
    "strcpy": "p ab",
    "stpcpy": "p ab",
    "strncpy": "p abn",
    "stpncpy": "p abn",
    "strcat": "p ab",
    "strncat": "p abn",
    "__memcpy_chk": "p abnk",
    "__memmove_chk": "p aonk",
    "__memset_chk": "p acnk",
    "__explicit_bzero_chk": "v ank",
    "__strcpy_chk": "p abk",
    "__stpcpy_chk": "p abk",
    "__strncpy_chk": "p abnk",
    "__strcat_chk": "p abk",
    "__strncat_chk": "p abnk",
}


def meaning(kind, result, start):
    as_int = signed(result & 0xFFFFFFFF, 32)
    return {
        "p": result - start if result else None,
        "s": (as_int > 0) - (as_int < 0),
        "z": as_int == 0,
        "i": result,
        "v": None,
    }[kind]


def function(name, result=ctypes.c_size_t):
    found = LIBC[name]
    found.restype = result
    return found


@pytest.mark.parametrize("machine_name", ["x86_64", "i386"])
@pytest.mark.parametrize("name", SIGNATURES)
def test_memory_and_string_functions(name, machine_name):
    kind, letters = SIGNATURES[name].split()
    generator = random.Random(name)

    def text():
        body = bytes(generator.choices(b"aaabA\xe9", k=generator.choice([0, 1, 2, 3, 11, 20])))
        return (body + b"\0").ljust(SIZE, b"b")

    for _ in range(60):
        data = text() + text()
        numbers = {"c": generator.choice([*b"abz\0\xe9", 0x161]), "n": generator.randrange(30), "k": SIZE}
        offsets = {"a": 0, "b": SIZE, "o": generator.randrange(12)}
        machine, buffer = Machine(machine_name), ctypes.create_string_buffer(data, len(data))
        ours, theirs = machine.place(data), ctypes.addressof(buffer)
        modelled, real = (
            [start + offsets[letter] if letter in offsets else numbers[letter] for letter in letters]
            for start in (ours, theirs)
        )
        expected = meaning(kind, function(name)(*map(ctypes.c_size_t, real)), theirs)
        assert meaning(kind, machine.call(name, *modelled), ours) == expected, (data, numbers)
        assert machine.memory.read(ours, len(data)) == buffer.raw


FORMATS = [
    (b"plain 100%% text",),
    (b"%d %i %u %x %X %o", -5, 7, -1, 255, 255, 8),
    (b"[%5d|%-5d|%05d|%+d|% d|%.3d|%.0d|%08.3d]", 42, 42, -42, 42, 42, 7, 0, 7),
    (b"%#x %#o %#x %#06x %hhd %hu", 255, 8, 0, 10, 0x1FF, 0x12345),
    (b"%*d|%*d|%.*d|%.*d", 4, 1, -4, 1, 3, 1, -1, 1),
    (b"%s|%8s|%-8s|%.2s|%*s|%c|%3c", b"one", b"two", b"three", b"four", -6, b"five", 65, 66),
    (b"%s %p %p %zu", 0, 0, 0x1234, 99),
    (b"%f %.2e %g %8.3f %d %G", 1.5, 12345.678, 0.0001, -2.25, 3, 1e-10),
    (b"%f %f %f %f %f %f %f %f %f %05f", *map(float, range(9)), float("inf")),
]


@pytest.mark.parametrize("machine_name", NAMES)
@pytest.mark.parametrize("arguments", FORMATS)
def test_snprintf(arguments, machine_name):
    kinds = {int: ctypes.c_long, float: ctypes.c_double, bytes: ctypes.c_char_p}
    for size in (0, 1, 9, 128):
        machine, buffer = Machine(machine_name), ctypes.create_string_buffer(b"?" * 128, 128)
        expected = LIBC.snprintf(buffer, ctypes.c_size_t(size), *(kinds[type(a)](a) for a in arguments))
        ours = machine.place(b"?" * 128)
        assert machine.call("snprintf", ours, size, *arguments) == expected
        assert machine.memory.read(ours, 128) == buffer.raw


def test_vsnprintf_reads_a_va_list_as_libc_does():
    def va_list(saved, stack):
        return struct.pack("<IIQQ", 40, 160, stack, saved)

    text = b"%d %d %.1f %.1f %ld"
    saved, stack = struct.pack("<40xq112xd8x", 1, 3.5), struct.pack("<qdq", 2, 4.5, -5)
    buffer, *areas = (ctypes.create_string_buffer(data) for data in (bytes(SIZE), saved, stack))
    real = ctypes.create_string_buffer(va_list(*map(ctypes.addressof, areas)))
    length = LIBC.vsnprintf(buffer, ctypes.c_size_t(SIZE), text, real)
    machine = Machine()
    ours = machine.place(bytes(SIZE))
    assert machine.call("vsnprintf", ours, SIZE, text, va_list(*map(machine.place, (saved, stack)))) == length
    assert machine.memory.read(ours, length) == buffer.value == b"1 2 3.5 4.5 -5"


@pytest.mark.parametrize(
    ("name", "size"), [("__ctype_b_loc", 2), ("__ctype_tolower_loc", 4), ("__ctype_toupper_loc", 4)]
)
def test_character_tables(name, size):
    machine = Machine()
    ours = machine.host.peek(machine.call(name), 8)
    # Python may have set the locale from the environment, so ask for the C locale's own tables.
    locale = function("newlocale")(0, b"C", None)
    previous = function("uselocale")(ctypes.c_size_t(locale))
    theirs = ctypes.c_size_t.from_address(function(name)()).value
    LIBC.uselocale(ctypes.c_size_t(previous))
    assert machine.memory.read(ours - 128 * size, 384 * size) == ctypes.string_at(
        theirs - 128 * size, 384 * size
    )


@pytest.mark.parametrize("name", ["strtok", "strtok_r", "strsep"])
@pytest.mark.parametrize("text", [b"", b" ,", b"a", b" ab,,c d, "])
def test_tokens(name, text):
    def tokens(call, start, position):
        if name == "strsep":
            found = [call(position, b" ,") for _ in range(8)]
        else:
            found = [call(0 if turn else start, b" ,", position) for turn in range(8)]
        return [meaning("p", each, start) for each in found]

    def real(*arguments):
        return function(name)(*(each if each == b" ," else ctypes.c_size_t(each) for each in arguments))

    machine, buffer = Machine(), ctypes.create_string_buffer(text)
    ours, theirs = machine.place(buffer.raw), ctypes.addressof(buffer)
    position = ctypes.c_size_t(theirs)
    machine.host.choose_among = lambda name, options: options[0]
    modelled = tokens(partial(machine.call, name), ours, machine.place(ours.to_bytes(8, "little")))
    assert modelled == tokens(real, theirs, ctypes.addressof(position))
    assert machine.memory.read(ours, len(buffer)) == buffer.raw


@pytest.mark.parametrize("name", ["htons", "ntohs", "htonl", "ntohl", "abs", "toascii"])
def test_integers(name):
    for value in (0, 1, 0x1234, 0x80, 0x7FFFFFFF, 0xDEADBEEF):
        value &= 0xFFFF if name.endswith("s") and name != "abs" else -1
        assert Machine().call(name, value) == function(name, ctypes.c_uint32)(ctypes.c_uint32(value))


@pytest.mark.parametrize(
    ("name", "dividend", "divisor", "result"),
    [
        ("__udivdi3", 7 << 40, 7, 1 << 40),
        ("__umoddi3", -1, 1000, 615),
        ("__divdi3", -7, 2, -3),
        ("__divdi3", -7, -2, 3),
        ("__moddi3", -7, 2, -1),
        ("__moddi3", 7, -2, 1),
    ],
)
def test_long_division_on_i386(name, dividend, divisor, result):
    machine = Machine("i386")
    low = machine.call(name, dividend, dividend >> 32, divisor, divisor >> 32)
    assert signed(Call(machine.host).register("edx").constant << 32 | low, 64) == result
