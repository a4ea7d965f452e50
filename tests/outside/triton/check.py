"""Compares Triton's kernels with NumPy. Usage: check.py ISA NAME-TYPE[-VARIANT]...

Prints NAME-TYPE=ok for each case that agrees, and the mnemonics that the kernels held.
"""

import math
import sys

import kernels
import ml_dtypes
import numpy as np
from device import Device

TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "i8": np.int8,
}
GFX942_TYPES = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
SIZE = 64


def normal(random, shape, dtype):
    scale = 30 if dtype == np.int8 else 1
    return (random.standard_normal(shape) * scale).clip(-127, 127).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def philox_uniform(seed, counters):
    """Philox 4x32-10 (Salmon and others, 2011), mapped to [0, 1) as `tl.rand` does."""
    word = np.uint64(0xFFFFFFFF)
    state = [counters.astype(np.uint64)] + [np.zeros(counters.shape, np.uint64)] * 3
    for step in range(10):
        keys = [np.uint64(seed + step * 0x9E3779B9), np.uint64(step * 0xBB67AE85)]
        low, high = state[0] * np.uint64(0xD2511F53), state[2] * np.uint64(0xCD9E8D57)
        first, third = high >> 32 ^ state[1] ^ keys[0], low >> 32 ^ state[3] ^ keys[1]
        state = [it & word for it in (first, high, third, low)]
    signed = state[0].astype(np.uint32).view(np.int32)
    return np.where(signed < 0, ~signed, signed) / 2**31


OPERATIONS = {
    "add": lambda x, y: x + y,
    "gelu": lambda x, y: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "softmax": lambda x, y: softmax(x),
    "norm": lambda x, y: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5),
    "cumsum": lambda x, y: x.cumsum(1),
    "dot": lambda x, y: x @ y,
    "fp8": lambda x, y: x.astype(ml_dtypes.float8_e5m2).astype(float),
    "rand": lambda x, y: philox_uniform(3, np.arange(x.size).reshape(x.shape)),
    "sort": lambda x, y: np.sort(x),
    "atomic": lambda x, y: x + y,
}


def assert_close(got, expected, slack):
    """Allows one unit in the result's last place, and `slack` of the largest value."""
    last_place = 0 if got.dtype.kind == "i" else float(ml_dtypes.finfo(got.dtype).eps)
    allowed = slack * np.abs(expected).max()
    np.testing.assert_allclose(got.astype(float), expected, last_place, allowed)


def operation(device, random, dtype, name):
    x, y = normal(random, (2, SIZE, SIZE), dtype)
    constants = {"NAME": name, "SIZE": SIZE}
    got = device.run(kernels.operation, (1, 1, 1), [y.copy(), x, y], constants)
    assert_close(got, OPERATIONS[name](x.astype(float), y.astype(float)), 1e-6)


def convert(device, random, dtype):
    """To an 8-bit float and back, exactly, with denormals among the values."""
    x = normal(random, 1024, np.float32) * np.exp2(random.integers(-18, 5, 1024))
    x, constants = x.astype(np.float32), {"SIZE": 1024}
    small = device.run(
        kernels.convert, (1, 1, 1), [np.zeros(1024, dtype), x], constants
    )
    for wide in np.float32, np.float16:
        arguments = [np.zeros(1024, wide), small]
        got = device.run(kernels.convert, (1, 1, 1), arguments, constants)
        np.testing.assert_array_equal(got, x.astype(dtype).astype(wide))


def matmul(device, random, dtype, instruction_size="0", precision="ieee"):
    """No size is a multiple of its tile's, so the masks matter."""
    m, n, k = 100, 80, 208
    a, b = normal(random, (m, k), dtype), normal(random, (k, n), dtype)
    sums, slack = {np.int8: (np.int32, 0), np.float64: (np.float64, 1e-14)}.get(
        dtype, (np.float32, 1e-6)
    )
    arguments = [np.zeros((m, n), sums), a, b, m, n, k]
    constants = {"TILE": SIZE, "STEP": 64 if a.itemsize == 1 else 32}
    constants["PRECISION"] = precision
    slack = 2e-3 if precision == "tf32" else slack
    size = {"matrix_instr_nonkdim": int(instruction_size)}
    got = device.run(kernels.matmul, (2, 2, 1), arguments, constants, **size)
    assert_close(got, a.astype(float) @ b.astype(float), slack)


def scaled(device, random, dtype, instruction_size="0"):
    terms = 256
    a = normal(random, (SIZE, terms), dtype)
    b = normal(random, (SIZE, terms), ml_dtypes.float4_e2m1fn)
    scales = random.integers(124, 131, (2, SIZE, terms // 32), np.uint8)
    packed = b.view(np.uint8)[:, ::2] | b.view(np.uint8)[:, 1::2] << 4
    arguments = [np.zeros((SIZE, SIZE), np.float32), a, scales[0], packed, scales[1]]
    constants = {"SIZE": SIZE, "TERMS": terms}
    size = {"matrix_instr_nonkdim": int(instruction_size)}
    got = device.run(kernels.scaled_matmul, (1, 1, 1), arguments, constants, **size)
    factors = np.exp2(scales - 127.0).repeat(32, 2)
    expected = (a.astype(float) * factors[0]) @ (b.astype(float) * factors[1]).T
    assert_close(got, expected, 1e-6)


def attention(device, random, dtype):
    heads, length = 2, 150
    q, k, v = normal(random, (3, heads, length, SIZE), dtype)
    arguments = [np.zeros_like(q), q, k, v, length]
    constants = {"TILE": SIZE, "WIDTH": SIZE}
    got = device.run(kernels.attention, (3, heads, 1), arguments, constants)
    q, k, v = (it.astype(float) for it in (q, k, v))
    scores = q @ k.swapaxes(1, 2) / math.sqrt(SIZE)
    expected = softmax(np.where(np.tri(length), scores, -np.inf)) @ v
    # The weights are rounded to the inputs' type.
    assert_close(got, expected, float(ml_dtypes.finfo(dtype).eps) / 2)


def main(isa, *cases):
    device = Device(isa)
    types = TYPES | GFX942_TYPES if isa == "gfx942" else TYPES
    checks = {it.__name__: it for it in (convert, matmul, scaled, attention)}
    for case in cases:
        name, type_name, *variant = case.split("-")
        arguments = (device, np.random.default_rng(1), types[type_name])
        try:
            if name in OPERATIONS:
                operation(*arguments, name)
            else:
                checks[name](*arguments, *variant)
            print(f"{case}=ok", flush=True)
        except AssertionError as error:
            print(f"{case}=wrong {error}", flush=True)
    print("mnemonics=" + " ".join(sorted(device.mnemonics)))


main(*sys.argv[1:])
