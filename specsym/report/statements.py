"""What one line of C says about its own control flow. When in doubt, the answer is no."""

import re
from pathlib import PurePosixPath

from specsym.model.findings import Place

_C_SUFFIXES = frozenset({".c", ".h", ".cc", ".cpp", ".cxx", ".hpp"})
_COMMENT = re.compile(r"/\*.*?\*/|//.*")
_CHOICE = re.compile(r"\b(if|else|switch|case|goto)\b|\?")
_LOOP = re.compile(r"(\}\s*)?(for|while)\s*\(")
_WHOLE_STATEMENT = re.compile(r"(return\b|[\w\s*.>\[\]+-]+(<<|>>|[-+*^|&])?=(?!=))[^;{}]*;")
_MAY_BRANCH = re.compile(r"&&|\|\||(?<!\breturn)(?<=\w)\s*\(|\b[A-Z][A-Z0-9_]+\b(?!\s*[\]);])")
"""A short circuit, or what may be a macro."""


def without_comments(line: str) -> str:
    return _COMMENT.sub("", line)


def is_loop_header(place: Place) -> bool:
    line = _c_line(place)
    return bool(_LOOP.match(line)) and not _CHOICE.search(line) and not has_short_circuit(place)


def has_short_circuit(place: Place) -> bool:
    return bool(re.search(r"&&|\|\|", _c_line(place)))


def has_no_branch(place: Place) -> bool:
    """Whether it is one whole assignment or `return` that only computes."""
    line = _c_line(place)
    is_whole = _WHOLE_STATEMENT.fullmatch(line) and line.count("(") == line.count(")")
    return bool(is_whole) and not _CHOICE.search(line) and not _MAY_BRANCH.search(line)


def _c_line(place: Place) -> str:
    is_c = PurePosixPath(place.file or "").suffix in _C_SUFFIXES
    return without_comments(place.text or "").strip() if is_c else ""
