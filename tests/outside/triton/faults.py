"""Mistakes that Triton's users make. Usage: faults.py ISA NAME [ARGUMENT]

Prints the buffer that the verdict is about, and the line of the access.
"""

import ctypes
import inspect
import os
import shutil
import sys

import numpy as np
import triton
import triton.language as tl
from device import Device


@triton.jit
def append(table_ptr, slot, SIZE: tl.constexpr) -> None:
    cache = tl.load(table_ptr).to(tl.int64).to(tl.pointer_type(tl.float32))
    tl.store(cache + slot + tl.arange(0, SIZE), 1.0)  # guilty


@triton.jit
def read_pages(out_ptr, cache_ptr, table_ptr, SIZE: tl.constexpr) -> None:
    page, steps = tl.load(table_ptr + tl.program_id(0)), tl.arange(0, SIZE)
    values = tl.load(cache_ptr + page * SIZE + steps)  # guilty
    tl.store(out_ptr + tl.program_id(0) * SIZE + steps, values)


@triton.jit
def read_tile(out_ptr, in_ptr, stride, SIZE: tl.constexpr) -> None:
    rows = tl.program_id(0) * SIZE + tl.arange(0, SIZE)[:, None]
    columns = tl.arange(0, SIZE)[None, :]
    values = tl.load(in_ptr + rows.to(tl.int64) * stride + columns)  # guilty
    tl.store(out_ptr + rows * SIZE + columns, values + 1)


@triton.jit
def scale(out_ptr, step, source, SIZE: tl.constexpr, größe, factor, bias) -> None:
    steps = tl.arange(0, SIZE) * step
    values = tl.load(source[0] + source[1] + steps, mask=steps < größe)  # guilty
    tl.store(out_ptr + steps, values * factor + bias)


@triton.jit
def move(out_ptr, in_ptr, start) -> None:
    tl.store(out_ptr, tl.load(in_ptr + start))  # guilty


@triton.jit
def add_under_lock(sum_ptr, locks_ptr) -> None:
    while tl.atomic_cas(locks_ptr + 3, 0, 1) == 1:  # guilty
        pass
    tl.store(sum_ptr, tl.load(sum_ptr) + 1)


@triton.jit
def wait(flag_ptr) -> None:
    while tl.load(flag_ptr, volatile=True) == 7:  # guilty
        pass


def floats(count: int) -> np.ndarray:
    return np.zeros(count, np.float32)


def tell(kernel: triton.JITFunction, buffer: int) -> None:
    lines, first = inspect.getsourcelines(kernel.fn)
    line = next(n for n, text in enumerate(lines, first) if "# guilty" in text)
    print(f"kernel={kernel.__name__}\nline={line}\nbuffer={buffer:#x}", flush=True)


def freed(device: Device) -> None:
    """A table of pointers outlives one of its buffers."""
    cache = device.upload(floats(1 << 20))
    tell(append, cache.value)
    device.before_launch = lambda values: device.call("hipFree", cache)
    device.run(append, (1, 1, 1), [np.array([cache.value]), 4096], {"SIZE": 64})


def truncated(device: Device, sign_bit: str) -> None:
    """A table of pointers is kept as 32-bit integers, which may be negative."""
    cache = ctypes.c_void_p()
    while not cache or cache.value >> 31 & 1 != int(sign_bit):
        device.call("hipMalloc", ctypes.byref(cache), ctypes.c_size_t(256 << 20))
    tell(append, cache.value)
    table = np.array([cache.value]).astype(np.int32)
    device.run(append, (1, 1, 1), [table, 0], {"SIZE": 64})


def bad_page(device: Device, cache_size: int, page: int) -> None:
    device.before_launch = lambda values: tell(read_pages, values[1])
    table = np.array([0, 1, page, 3], np.int32)
    arguments = [floats(4 * 64), floats(cache_size), table]
    device.run(read_pages, (4, 1, 1), arguments, {"SIZE": 64})


def near_page(device: Device) -> None:
    bad_page(device, 1 << 20, 16384)


def far_page(device: Device) -> None:
    bad_page(device, 16 * 64, 5000000)


def wrong_stride(device: Device) -> None:
    device.before_launch = lambda values: tell(read_tile, values[1])
    arguments = [floats(64 * 32), floats(64 * 32), 32 * 4096 + 1]
    device.run(read_tile, (2, 1, 1), arguments, {"SIZE": 32})


def odd_parameters(device: Device) -> None:
    """One is specialised to 1, one is a tuple, and a constexpr stands between the others."""
    device.before_launch = lambda values: tell(scale, values[1])
    arguments = [floats(64), (floats(19200), 1 << 28), 50, 7.5, np.float16(-0.25)]
    device.run(scale, (1, 1, 1), arguments, {"step": 1, "SIZE": 64})


def cached(device: Device, state: str) -> None:
    """The script moves the cache, which then is in some state."""
    os.environ["TRITON_CACHE_DIR"] = "my cäche"
    integers = np.zeros(64, np.int32)
    if state == "twins":
        device.compile(move, [integers, integers, 1 << 28], {}, {})

    def before_launch(values: list[int]) -> None:
        tell(move, values[1])
        if state == "stale":
            shutil.rmtree("my cäche")
            device.compile(move, [floats(1), floats(1)], {"start": 1}, {})

    device.before_launch = before_launch
    device.run(move, (1, 1, 1), [floats(64), floats(64), 1 << 28], {})


def never_released(device: Device) -> None:
    device.before_launch = lambda values: tell(add_under_lock, values[1])
    device.run(add_under_lock, (2, 1, 1), [floats(1), np.zeros(4, np.int32)], {})


def never_set(device: Device) -> None:
    device.before_launch = lambda values: tell(wait, values[0])
    device.run(wait, (1, 1, 1), [np.full(1, 7, np.int32)], {})


globals()[sys.argv[2]](Device(sys.argv[1]), *sys.argv[3:])
