"""Healthy: operations whose kernels `torch.compile` generates. Usage: compiled.py PART PARTS"""

import sys

import on_hip
import torch
from torch._inductor import config
from torch.nn import functional
from torch.testing import assert_close

on_hip.prepare_compiler()
# Otherwise a bad index would end in a trap, and not in a fault.
config.assert_indirect_indexing = False

torch.manual_seed(0)
x, y, row = torch.randn(48, 64), torch.randn(48, 64), torch.randn(64)
wide, image = torch.randn(4, 3000), torch.randn(2, 3, 16, 16)
rows, columns = torch.randperm(48), torch.randint(64, (48, 64))
labels, short_rows = torch.randint(64, (48,)), rows.int()

OPERATIONS = [
    (functional.embedding, rows, x),
    (lambda x, rows: x.index_select(1, rows), x, short_rows),
    (lambda x, columns: x.gather(1, columns), x, columns),
    (lambda x, columns, y: x.scatter_add(1, columns, y), x, columns, y),
    (lambda x, rows, y: x.index_add(0, rows, y), x, short_rows, y),
    (lambda x, rows, y: x.index_copy(0, rows, y), x, rows, y),
    (functional.cross_entropy, x, labels),
    (lambda x, rows, labels: x[rows, labels], x, rows, labels),
    (lambda rows, x: functional.embedding(rows, x).mean(0), short_rows, x),
    (lambda rows, x: functional.layer_norm(x[rows], (64,)), rows, x),
    (lambda x, rows: x[rows].softmax(1), x, short_rows),
    (lambda x, columns: x.take_along_dim(columns, 1).amax(1), x, columns),
    (lambda x, y: functional.silu(x) * y, x, y),
    (lambda x, row: functional.gelu(x + row), x, row),
    (lambda x, row: functional.rms_norm(x, (64,), row), x, row),
    (lambda wide: wide.log_softmax(1), wide),
    (lambda wide: wide.var(1), wide),
    (lambda x: x.cumsum(1), x),
    (lambda x: x.argmax(0), x),
    (lambda x, y: torch.cat([x, y.flip(0)], 1), x, y),
    (lambda image: functional.avg_pool2d(image, 3), image),
    (lambda image: functional.pad(image, (2, 2, 2, 2), "reflect"), image),
    (lambda image: functional.interpolate(image, (24, 24), mode="bilinear"), image),
    (lambda x: x.t().contiguous().roll(5, 0), x),
]

part, parts = map(int, sys.argv[1:])
for operation, *operands in OPERATIONS[part::parts]:
    got = torch.compile(operation)(*(operand.cuda() for operand in operands))
    assert_close(got.cpu(), operation(*operands), rtol=1e-4, atol=1e-4)
