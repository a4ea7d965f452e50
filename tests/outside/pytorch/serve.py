"""Faulty: the README's example. One entry of a page table is stale."""

import on_hip  # noqa: F401
import torch
import triton
import triton.language as tl


@triton.jit
def paged(cache_ptr, table_ptr, out_ptr, BLOCK: tl.constexpr):
    page, offsets = tl.load(table_ptr + tl.program_id(0)), tl.arange(0, BLOCK)
    keys = tl.load(cache_ptr + page * BLOCK + offsets)
    tl.store(out_ptr + offsets, keys)


class Attention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cache = torch.ones(300, 64, device="cuda")

    def forward(self, table):
        out = torch.empty(64, device="cuda")
        paged[4,](self.cache, table, out, BLOCK=64)
        return out


table = torch.tensor([2, 3, 6543210, 5]).cuda()
Attention()(table)
torch.cuda.synchronize()
