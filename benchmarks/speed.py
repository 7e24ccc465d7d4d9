"""Measures specsym beside stock angr, and against itself, in one run.

    python benchmarks/speed.py [x25519] [libraries] [windows] [messages] [stl] [start-up]

Each figure is the CPU time of a process of its own. It needs Debian's libsodium23, libbearssl0 and
libmbedcrypto7.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
SODIUM = LIBRARIES / "libsodium.so.23"
PATTERNS = Path(__file__).resolve().parent.parent / "testcases" / "patterns.c"
X25519 = "crypto_scalarmult_curve25519"
ANGR_SECONDS = 20


def call(library, function, arguments, setup=None):
    return [library, "-f", function, "--args", arguments, *(["--setup", setup] if setup else [])]


def sha512(length):
    return call(SODIUM, "crypto_hash_sha512", f"public[64],secret[{length}],{length}")


def secretbox(length):
    arguments = f"public[{length + 16}],secret[{length}],{length},public[24],secret[32]"
    return call(SODIUM, "crypto_secretbox_easy", arguments)


CURVE = call(SODIUM, X25519, "public[32],secret[32],public[32]")
SALSA20 = call(SODIUM, "crypto_core_salsa20", "public[64],public[16],secret[32],0")
SHA256 = call(SODIUM, "crypto_hash_sha256", "public[32],secret[64],64")
ROUTINES = {
    "secretbox": secretbox(64),
    "ChaCha20-Poly1305": call(
        SODIUM,
        "crypto_aead_chacha20poly1305_ietf_encrypt",
        "public[80],public[8],secret[64],64,public[16],16,0,public[12],secret[32]",
    ),
    "SHA-512": sha512(128),
    "BLAKE2b": call(SODIUM, "crypto_generichash_blake2b", "public[32],32,secret[128],128,secret[32],32"),
    "Ed25519 signing": call(SODIUM, "crypto_sign_ed25519_detached", "public[64],0,public[32],32,secret[64]"),
    "BearSSL AES": call(
        LIBRARIES / "libbearssl.so.0",
        "br_aes_ct64_ctr_run",
        "@keys,public[12],0,secret[64],64",
        "br_aes_ct64_ctr_init(public[256]@keys,secret[16],16)",
    ),
    "mbedTLS AES": call(
        LIBRARIES / "libmbedcrypto.so.7",
        "mbedtls_internal_aes_encrypt",
        "@keys,public[16],public[16]",
        "mbedtls_aes_setkey_enc(public[288]@keys,secret[16],128)",
    ),
}


@dataclass
class Measured:
    seconds: float
    megabytes: float
    output: str

    @property
    def function(self):
        return json.loads(self.output)["functions"][0]

    def __str__(self):
        return f"{self.function['verdict']:8}{self.seconds:7.1f} s{self.megabytes:6.0f} MB"


def measure(*arguments):
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1, 3):
            sys.exit(f"failed: {' '.join(map(str, arguments))}")
        output.seek(0)
        return Measured(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def check(*arguments):
    return measure("-m", "specsym", "check", "--jobs", "0", "--format", "json", *arguments)


def angr_rate():
    """Instructions a second, stepping the X25519 call on concrete inputs. Loading is not counted."""
    import angr

    project = angr.Project(SODIUM, auto_load_libs=False)
    buffers = [0x1000_0000, 0x1000_1000, 0x1000_2000]
    zeros = {angr.options.ZERO_FILL_UNCONSTRAINED_MEMORY, angr.options.ZERO_FILL_UNCONSTRAINED_REGISTERS}
    address = project.loader.find_symbol(X25519).rebased_addr
    state = project.factory.call_state(
        address, *buffers, prototype="int f(char*, char*, char*)", add_options=zeros
    )
    state.memory.store(buffers[1], bytes(range(32)))
    state.memory.store(buffers[2], bytes([9]))
    instructions, start = 0, time.process_time()
    while time.process_time() - start < ANGR_SECONDS:
        [state] = state.step().flat_successors
        instructions += max(state.history.recent_instruction_count, 0)
    return instructions / (time.process_time() - start)


def own_rate():
    """The same for `--variant seq`, lifting included."""
    from specsym.binary.loading import load
    from specsym.checker.pipeline import Request, check_function
    from specsym.model.arguments import Buffer
    from specsym.model.settings import Model, Variant

    [image] = load([str(SODIUM)])
    arguments = (Buffer(32, secret=False), Buffer(32, secret=True), Buffer(32, secret=False))
    request = Request(
        function=image.functions(X25519)[0], arguments=arguments, model=Model(variants=(Variant.SEQ,))
    )
    start = time.process_time()
    report = check_function(image, request)
    assert report.verdict == "secure", report
    return report.stats.instructions / (time.process_time() - start)


def x25519():
    stock, own = (float(measure(__file__, "--rate", name).output) for name in ("angr", "specsym"))
    sequential, speculative = check(*CURVE, "--variant", "seq"), check(*CURVE)
    once = sequential.function["stats"]["instructions"] / stock
    print(f"stock angr, first {ANGR_SECONDS} s: {stock:,.0f} instructions a second, {once:.0f} s for all")
    print(f"X25519 seq: {own:,.0f} instructions a second, {own / stock:.0f} times stock angr")
    print(f"X25519 seq, whole command      {sequential}  {once / sequential.seconds:.0f} times sooner")
    print(f"X25519 seq,pht, whole command  {speculative}  {once / speculative.seconds:.1f} times sooner")


def libraries():
    for name, arguments in ROUTINES.items():
        print(f"{name:20}{check(*arguments)}")


def windows():
    totals, are_decided = [0.0, 0.0], True
    for name, arguments in ROUTINES.items():
        short, long = (check(*arguments, "--window", window) for window in (128, 512))
        totals = [totals[0] + short.seconds, totals[1] + long.seconds]
        print(f"{name:20}window 128 {short}, 512 {long}  {long.seconds / short.seconds:.1f} times")
        are_decided &= long.function["verdict"] != "unknown"
    print(f"window 512 against 128, in all: {totals[1] / totals[0]:.1f} times, against 6")
    return are_decided and totals[1] <= 6 * totals[0]


def messages():
    for name, routine in (("SHA-512", sha512), ("secretbox", secretbox)):
        short, long = check(*routine(256)), check(*routine(2560))
        print(f"{name:20}256 bytes {short}, 2,560 {long}  {long.seconds / short.seconds:.1f} times")


def store_bypass():
    for name, arguments in (("Salsa20", SALSA20), ("SHA-256", SHA256)):
        plain, stale = check(*arguments), check(*arguments, "--variant", "seq,pht,stl")
        print(f"{name:20}seq,pht {plain}, with stl {stale}  {stale.seconds / plain.seconds:.1f} times")


def start_up():
    def least(run):
        return min(run().seconds for _ in range(3))

    importing = least(lambda: measure("-c", "import angr"))
    print(f"import angr: {importing:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        binary, saved, cache = (Path(folder, name) for name in ("patterns.so", "report.json", "cache"))
        subprocess.run(["gcc", "-O2", "-g", "-shared", "-fPIC", PATTERNS, "-o", binary], check=True)
        patterns = [binary, "-f", "p[01]*"]
        saved.write_text(check(*patterns, "--result-cache", cache).output)
        for name, run in {
            "the fifteen patterns": lambda: check(*patterns),
            "--help": lambda: measure("-m", "specsym", "--help"),
            "report": lambda: measure("-m", "specsym", "report", saved),
            "a cached rerun": lambda: check(*patterns, "--result-cache", cache),
        }.items():
            print(f"{name:22}{least(run) / importing:.2f} times that")


PARTS = {
    "x25519": x25519,
    "libraries": libraries,
    "windows": windows,
    "messages": messages,
    "stl": store_bypass,
    "start-up": start_up,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--rate", choices=("angr", "specsym"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part named {min(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    if options.rate:
        print(angr_rate() if options.rate == "angr" else own_rate())
    else:
        # As an installer does, and has done for angr.
        compileall.compile_dir(PATTERNS.parent.parent / "specsym", quiet=1)
        for part in options.parts or PARTS:
            PARTS[part]()
