"""Faulty: a view whose stride leads out of its array. Usage: overrun.py INCLUDE_DIRECTORY..."""

import sys

import cupy
from cupy import _environment

# It would ask hipcc, which is not installed.
_environment._get_hipcc_include_dirs = lambda: sys.argv[1:]

values = cupy.arange(1024, dtype=cupy.float32)
print(f"sum={(values * 2 + 1).sum()}", flush=True)
window = cupy.lib.stride_tricks.as_strided(values, (64, 64), (1 << 28, 4))
(window + 1).get()
