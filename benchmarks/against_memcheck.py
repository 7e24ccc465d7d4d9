"""Compares specsym with valgrind's memcheck, as ratios of CPU time in one run.

`speed_goals` runs these parts. They need gcc, valgrind, and Debian's libsodium-dev, libbearssl-dev and
libmbedtls-dev. `secp256k1` downloads Debian's source package.
"""

import subprocess
from pathlib import Path

from benchmarks import leaky
from benchmarks.scan_packages import source_package
from benchmarks.speed import check

HERE = Path(__file__).parent
PROOFS = {
    "Ed25519 and X25519": ("CURVE25519", 8, "libsodium.a"),
    "P-256 mulgen": ("P256", 4, "libbearssl.a"),
    "br_i31_modpow": ("MODPOW", 1, "libbearssl.a"),
}
MOST_MEGABYTES = 300


def build(folder, macro, rounds, library):
    program, source = folder / f"{macro}-{rounds}", HERE / "constant_time_tests.c"
    command = ["gcc", "-O2", f"-D{macro}", f"-DROUNDS={rounds}", source, f"-l:{library}", "-o", program]
    subprocess.run(command, check=True)
    return program


def beside_memcheck(name, program, most_times):
    theirs, _ = leaky.run(["valgrind", "-q", "--error-exitcode=1", program], [0])
    ours = check(program, "--variant", "seq")
    ratio = ours.seconds / theirs
    print(f"{name:20}memcheck {theirs:.2f} s, specsym {ours}: {ratio:.1f} times, against {most_times}")
    return ours.function["verdict"] == "secure" and ratio <= most_times and ours.megabytes < MOST_MEGABYTES


def proofs(folder):
    return all([beside_memcheck(name, build(folder, *how), 5) for name, how in PROOFS.items()])  # noqa: C419


def scaling(folder):
    short, long = (
        check(build(folder, "P256", rounds, "libbearssl.a"), "--variant", "seq") for rounds in (4, 40)
    )
    time, memory = long.seconds / short.seconds, long.megabytes / short.megabytes
    print(f"P-256, ten times as long: {long}: {time:.1f} times the time, {memory:.1f} times the memory")
    return long.function["verdict"] == "secure" and time <= 12 and memory <= 2


def secp256k1(folder):
    [source] = source_package("libsecp256k1", folder).rglob("valgrind_ctime_test.c")
    modules = [f"-DENABLE_MODULE_{name}" for name in ("ECDH", "RECOVERY", "EXTRAKEYS", "SCHNORRSIG")]
    library = source.with_name("secp256k1.c")
    tables = source.parent.glob("precomputed_*.c")
    flags = ["-O2", "-DVALGRIND", *modules, "-DECMULT_WINDOW_SIZE=15", "-DECMULT_GEN_PREC_BITS=4"]
    subprocess.run(["gcc", *flags, source, library, *tables, "-o", folder / "ctime"], check=True)
    return beside_memcheck("libsecp256k1's test", folder / "ctime", 10)


PARTS = {"proofs": proofs, "scaling": scaling, "leaky": lambda _: leaky.leaky(), "secp256k1": secp256k1}
