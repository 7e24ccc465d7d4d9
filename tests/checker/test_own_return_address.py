"""A function that may overwrite its own return address may go anywhere, so it is never `secure`."""

import pytest

import specsym

SOURCE = """\
#include <unistd.h>
int reads_too_much(void) { char text[32]; return read(0, text, SIZE) + text[0]; }
int stores_too_far(unsigned char index, long value)
{
    volatile long words[4];
    words[index % (SIZE / 8)] = value;
    return words[0];
}
"""


@pytest.mark.parametrize(
    ("size", "expected"), [(32, ("secure", [])), (128, ("unknown", ["unresolved-jump"]))]
)
def test_an_overrun_with_no_misprediction(tmp_path, size, expected):
    (tmp_path / "overrun.c").write_text(SOURCE)
    flags = ["-O1", "-w", "-fno-stack-protector", "-U_FORTIFY_SOURCE", f"-DSIZE={size}"]
    report = specsym.check(tmp_path / "overrun.c", cflags=flags)
    found = [(each.verdict, sorted({reason.cause for reason in each.reasons})) for each in report.functions]
    assert found == [expected] * 2
