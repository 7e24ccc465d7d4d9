"""The vector registers in which either x86 mode passes arguments."""

VECTORS = {f"xmm{number}": tuple(f"ymm{number}_{lane}" for lane in range(8)) for number in range(16)}
"""With the lanes of the `ymm` and `zmm` registers that they begin."""
