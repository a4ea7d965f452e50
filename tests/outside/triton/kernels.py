"""Triton kernels. Each writes to its first argument."""

import triton
import triton.language as tl


@triton.jit
def operation(out_ptr, x_ptr, y_ptr, NAME: tl.constexpr, SIZE: tl.constexpr):
    steps = tl.arange(0, SIZE)
    index = steps[:, None] * SIZE + steps[None, :]
    x, y = tl.load(x_ptr + index), tl.load(y_ptr + index)
    wide = x.to(tl.float32)
    if NAME == "add":
        result = x + y
    elif NAME == "gelu":
        result = 0.5 * wide * (1 + tl.erf(wide * 0.70710678))
    elif NAME == "softmax":
        weights = tl.exp(wide - tl.max(wide, 1)[:, None])
        result = weights / tl.sum(weights, 1)[:, None]
    elif NAME == "norm":
        result = wide * tl.rsqrt(tl.sum(wide * wide, 1)[:, None] / SIZE + 1e-5)
    elif NAME == "cumsum":
        result = tl.cumsum(wide, 1)
    elif NAME == "dot":
        result = tl.dot(x, y, input_precision="ieee")
    elif NAME == "fp8":
        result = wide.to(tl.float8e5).to(tl.float32)
    elif NAME == "rand":
        result = tl.rand(3, index)
    elif NAME == "sort":
        result = tl.sort(wide)
    if NAME == "atomic":
        tl.atomic_add(out_ptr + index, x)
    else:
        tl.store(out_ptr + index, result.to(out_ptr.dtype.element_ty))


@triton.jit
def convert(out_ptr, x_ptr, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    tl.store(out_ptr + index, tl.load(x_ptr + index).to(out_ptr.dtype.element_ty))


@triton.jit
def matmul(
    out_ptr,
    a_ptr,
    b_ptr,
    m,
    n,
    k,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    PRECISION: tl.constexpr,
):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), out_ptr.dtype.element_ty)
    for start in range(0, k, STEP):
        terms = start + tl.arange(0, STEP)
        across, down = terms[None, :], terms[:, None]
        a = tl.load(a_ptr + rows * k + across, (rows < m) & (across < k), 0.0)
        b = tl.load(b_ptr + down * n + columns, (down < k) & (columns < n), 0.0)
        sums = tl.dot(a, b, sums, PRECISION, out_dtype=sums.dtype)
    tl.store(out_ptr + rows * n + columns, sums, (rows < m) & (columns < n))


@triton.jit
def scaled_matmul(
    out_ptr,
    a_ptr,
    a_scales_ptr,
    b_ptr,
    b_scales_ptr,
    SIZE: tl.constexpr,
    TERMS: tl.constexpr,
):
    """8-bit by 4-bit floats, with a scale for each 32 terms. B comes transposed."""
    rows = tl.arange(0, SIZE)[:, None]
    a = tl.load(a_ptr + rows * TERMS + tl.arange(0, TERMS)[None, :])
    b = tl.load(b_ptr + rows * (TERMS // 2) + tl.arange(0, TERMS // 2)[None, :])
    groups = rows * (TERMS // 32) + tl.arange(0, TERMS // 32)[None, :]
    a_scales, b_scales = tl.load(a_scales_ptr + groups), tl.load(b_scales_ptr + groups)
    sums = tl.dot_scaled(a, a_scales, "e4m3", tl.trans(b), b_scales, "e2m1")
    tl.store(out_ptr + rows * SIZE + tl.arange(0, SIZE)[None, :], sums)


@triton.jit
def attention(
    out_ptr, q_ptr, k_ptr, v_ptr, length, TILE: tl.constexpr, WIDTH: tl.constexpr
):
    """Causal attention with a running softmax: one head, and one tile of its queries."""
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    queries = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    q = tl.load(q_ptr + head + queries * WIDTH, queries < length, 0.0)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    sums = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        place, present = head + keys[:, None] * WIDTH, keys[:, None] < length
        k, v = (
            tl.load(k_ptr + place, present, 0.0),
            tl.load(v_ptr + place, present, 0.0),
        )
        scores = tl.dot(q, tl.trans(k)) * WIDTH**-0.5
        scores = tl.where(keys[None, :] <= queries, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        sums = tl.dot(weights.to(v.dtype), v, sums * decay[:, None])
        peak = new_peak
    result = (sums / total[:, None]).to(q.dtype)
    tl.store(out_ptr + head + queries * WIDTH, result, queries < length)
