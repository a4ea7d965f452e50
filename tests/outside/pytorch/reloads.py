"""Uses the GPU from under a library that is loaded at a new address each time.

Usage: reloads.py LIBRARY ROUNDS
"""

import _ctypes
import ctypes
import mmap
import sys
import time
from pathlib import Path

import torch

TIMED = 2000
library, rounds = sys.argv[1], int(sys.argv[2])
x = torch.ones(1024, device="cuda")
Step = ctypes.CFUNCTYPE(None)
Call = ctypes.CFUNCTYPE(None, Step)
step = Step(lambda: torch.empty(1024, device=x.device).add_(x))
reserve = ctypes.CDLL(None).mmap


def heap_mib() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


moves, previous, start = 0, 0, 0
for done in range(1, rounds + 1):
    handle = _ctypes.dlopen(library, ctypes.RTLD_LOCAL)
    address = _ctypes.dlsym(handle, "call")
    Call(address)(step)
    _ctypes.dlclose(handle)
    # Takes up the room that the library has left.
    reserve(
        None,
        ctypes.c_size_t(5 * mmap.PAGESIZE),
        0,
        mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS,
        -1,
        None,
    )
    moves, previous = moves + (address != previous), address
    if done + TIMED in (rounds // 10, rounds):
        start = time.thread_time_ns()
    elif done in (rounds // 10, rounds):
        stage = "" if done == rounds else "early_"
        print(f"{stage}us={(time.thread_time_ns() - start) / TIMED / 1000}")
        print(f"{stage}mib={heap_mib()}")
assert moves > 0.99 * rounds, moves
