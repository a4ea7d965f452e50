"""Faulty: mistakes that the users of PyTorch and Triton make. Usage: mistakes.py NAME"""

import ctypes
import os
import sys
from types import SimpleNamespace

if os.environ.get("HIP_FIRST"):
    import triton

    assert ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"]).hipInit(0) == 0

import on_hip
import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

FAR = 1 << 28


@triton.jit
def paged(cache_ptr, table_ptr, out_ptr, BLOCK: tl.constexpr):
    page, offsets = tl.load(table_ptr + tl.program_id(0)), tl.arange(0, BLOCK)
    keys = tl.load(cache_ptr + page * BLOCK + offsets)  # mark: paged
    tl.store(out_ptr + offsets, keys)


@triton.jit
def append(table_ptr, slot):
    tl.store(tl.load(table_ptr).to(tl.pointer_type(tl.float32)) + slot, 1.0)


@triton.jit
def put(out_ptr, slot):
    tl.store(out_ptr + slot, 1.0)


@triton.jit
def unmasked(in_ptr, out_ptr, count, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    values = tl.load(in_ptr + offsets, offsets < count)
    tl.store(out_ptr + offsets, values)  # mark: store


@triton.jit
def await_gate(gate_ptr, out_ptr, index):
    while tl.atomic_add(gate_ptr, 0) == 0:  # mark: await
        pass
    tl.store(out_ptr + index, 1.0)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.cache = torch.ones(300, 65, device="cuda")  # mark: cache

    def forward(self, table):
        out = torch.empty(64, device="cuda")
        paged[4,](self.cache, table, out, BLOCK=64)  # mark: attend


def stale_page(table=None):
    table = torch.tensor([2, 3, 6543210, 5]) if table is None else table
    Attention()(table.cuda())


def from_workers():
    pages = [torch.tensor(it) for it in (2, 3, 6543210, 5)]
    torch.ones(1, device="cuda")
    for table in DataLoader(pages, batch_size=4, num_workers=2):
        stale_page(table)


def bad_token():
    tokens = torch.tensor([1] * 63 + [50257]).cuda()  # mark: tokens
    nn.Embedding(100, 64).cuda()(tokens)  # mark: embed


def freed():
    cache = torch.empty(16 << 20, device="cuda")  # mark: large
    table = torch.tensor([cache.data_ptr()]).cuda()
    del cache  # mark: delete
    torch.cuda.empty_cache()
    append[1,](table, 8 << 20)


def missing_mask():
    """It overwrites the next tensor, and does not fault."""
    source = torch.ones(1024, device="cuda")
    out = torch.ones(600, device="cuda")  # mark: short
    victim = torch.ones(512, device="cuda")
    unmasked[1,](source, out, 600, BLOCK=1024)  # mark: unmasked
    assert victim.cpu()[0] == 0


def cached():
    """The allocator keeps the memory, so this does not fault."""
    kept = torch.empty(8 << 20, device="cuda")  # mark: kept
    table = torch.tensor([kept.data_ptr()]).cuda()
    del kept  # mark: dropped
    append[1,](table, 4096)  # mark: append


def shifted():
    """No mistake: each pointer lies in the tensor beside the one that it is used for."""
    first, _, last = (torch.ones(128, device="cuda") for _ in range(3))
    for address, slot in ((first.data_ptr() + 512, -1), (last.data_ptr() - 4, 2)):
        pointer = SimpleNamespace(data_ptr=lambda at=address: at, dtype=torch.float32)
        put[1,](pointer, slot)


def temporary():
    """Its memory is another tensor's by the time that the kernel faults."""
    gate = torch.zeros(1, dtype=torch.int32).pin_memory()
    scratch = torch.empty(100, device="cuda")  # mark: scratch
    await_gate[1,](gate, scratch, FAR)
    address = scratch.data_ptr()
    del scratch
    successor = torch.empty(7, device="cuda")
    assert successor.data_ptr() == address
    gate[0] = 1


def graph():
    x, recorded = torch.empty(16 << 20, device="cuda"), torch.cuda.CUDAGraph()
    kept = torch.ones(4096, device="cuda")
    with torch.cuda.graph(recorded):
        doubled = kept + kept
        doubled + x[8 << 20 :][:4096]  # mark: capture
        del doubled
        kept + kept
    recorded.replay()
    torch.cuda.synchronize()
    del x  # mark: input
    torch.cuda.empty_cache()
    recorded.replay()  # mark: replay


def backward():
    weights = torch.ones(4096, device="cuda").requires_grad_()
    gradient, loss = torch.ones(4096, device="cuda"), weights + weights
    gradient.untyped_storage().resize_(0)
    loss.backward(gradient)  # mark: backward


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x + x

    @staticmethod
    def backward(context, gradient):
        stale_page()
        torch.cuda.synchronize()


def custom_backward():
    x = torch.ones(4096, device="cuda").requires_grad_()
    Custom.apply(x).backward(x.detach())  # mark: custom


def compiled():
    on_hip.prepare_compiler()
    look_up = torch.compile(lambda ids, table: functional.embedding(ids, table) * 2)
    tokens = torch.tensor([1, 50257]).cuda()
    look_up(tokens, torch.ones(50, 32, device="cuda"))  # mark: compiled


def hang():
    gate = torch.zeros(3, dtype=torch.int32).cuda()  # mark: gate
    await_gate[1,](gate, torch.empty(1, device="cuda"), 0)


globals()[sys.argv[1]]()
torch.cuda.synchronize()
