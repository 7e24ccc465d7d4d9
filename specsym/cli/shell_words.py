"""For the GitHub Action: writes the words of $ARGUMENTS, each ended by a null character."""

import os
import re
import shlex
import sys

_LITERAL_OR_CONTINUATION = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def shell_words(text: str) -> list[str]:
    """`shlex` keeps a backslash-newline, which a shell drops everywhere but in single quotes."""

    def joined(part: re.Match[str]) -> str:
        if part[0].startswith("'"):
            return part[0]
        return _ESCAPE.sub(lambda escape: "" if escape[0] == "\\\n" else escape[0], part[0])

    return shlex.split(_LITERAL_OR_CONTINUATION.sub(joined, text))


if __name__ == "__main__":
    try:
        words = shell_words(os.environ["ARGUMENTS"])
    except ValueError as error:
        print(f"error: the action's arguments are malformed: {error}", file=sys.stderr)
        sys.exit(2)
    sys.stdout.buffer.write(b"".join(os.fsencode(word) + b"\0" for word in words))
