"""Placement, held against what compiled callers really pass."""

import pytest

from tests.arguments.callers import Function, c_source, rust_source, unplaced
from tests.binary.building import gcc, image_of, run
from tests.support import clang, require_program

BOTH = """
    key <- bytes u8
    int <- view bool &short colour
    void <- key &large u8
    mixed <- float blended double mixed flagged either wrapped
    quad <- point quad cfloat cdouble quad float
    extended <- ldouble int extended three
    ldouble <- packed u64 ints
    wide <- int wide wide wide u8 aligned
    void <- u64 u64 u64 u64 u64 view u8 view view short
    void <- double double double double double double double point float vector
    static key <- -int u8 -bytes view
    static int <- &int u64 double short
"""
CLASSES = """
    owner <- int
    int <- owner copier holder u8
    defaulted <- defaulted derived u8
    void <- empty u8
"""
OWN_CONVENTIONS = {
    "x86_64": """
        __attribute__((ms_abi)) key <- u8 double ints view int
        __attribute__((ms_abi)) int <- &large
    """,
    "x86": """
        __attribute__((regparm(3))) key <- u8 double int int
        __attribute__((regparm(1))) int <- int int
        __attribute__((fastcall)) int <- u8 int int
    """,
    "aarch64": "",
}
RUST = """
    Key <- Slice Text Ref
    Pair <- Pair Mixed bool char Unit u128
    Block <- Three Block Key &Floats Triple Wrapped
    extern "C" Key <- Point Key u8
    static u8 <- -Slice Slice -u8 u8
"""


def parsed(*texts):
    return [Function.parse(line.strip()) for text in texts for line in text.splitlines() if line.strip()]


def assert_all_placed(path, functions):
    image = image_of(path)
    missing = {function: unplaced(image, number, function) for number, function in enumerate(functions)}
    assert not {function: positions for function, positions in missing.items() if positions}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("compiler", "machine", "classes"),
    [("gcc", "x86_64", ""), ("g++", "x86_64", CLASSES), ("aarch64-linux-gnu-gcc", "aarch64", "")],
    ids=["gcc", "g++", "aarch64"],
)
def test_gcc(tmp_path, compiler, machine, classes, level):
    functions = parsed(BOTH, classes, OWN_CONVENTIONS[machine])
    flags = (level, "-g", "-c", "-w", "-fno-exceptions", "-fno-stack-protector")
    assert_all_placed(gcc(tmp_path, c_source(functions), *flags, compiler=compiler), functions)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_gcc_on_i386(tmp_path, level):
    functions = parsed(BOTH, OWN_CONVENTIONS["x86"])
    flags = (level, "-g", "-c", "-w", "-m32", "-msse2", "-fno-stack-protector")
    assert_all_placed(gcc(tmp_path, c_source(functions), *flags), functions)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("machine", OWN_CONVENTIONS)
def test_clang(tmp_path, machine, level):
    functions = parsed(BOTH, CLASSES, OWN_CONVENTIONS[machine])
    source, output = tmp_path / "unit.c", tmp_path / "unit.o"
    source.write_text(c_source(functions))
    flags = (level, "-g", "-c", "-w", "-fno-exceptions", "-fno-stack-protector")
    clang("-x", "c++", source, *flags, "-o", output, target=f"{machine}-linux-gnu")
    assert_all_placed(output, functions)


@pytest.mark.parametrize("level", [0, 3])
def test_rustc(tmp_path, level):
    functions = parsed(RUST)
    (tmp_path / "unit.rs").write_text(rust_source(functions))
    options = (f"-Copt-level={level}", "-Cpanic=abort", "-Cdebug-assertions=off", "-Ccodegen-units=1")
    run(
        require_program("rustc", "rustc"),
        "--edition=2021",
        "-g",
        *options,
        "--crate-type=lib",
        "--emit=obj",
        "unit.rs",
        cwd=tmp_path,
    )
    assert_all_placed(tmp_path / "unit.o", functions)
