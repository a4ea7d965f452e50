"""PyTorch programs, healthy and faulty. Usage: cases.py NAME..."""

import sys

import on_hip
import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.testing import assert_close


def eager():
    x, ones = torch.randn(64, 64), torch.ones(64, 64, device="cuda")
    indices = torch.randperm(64)
    assert_close((x.cuda() + ones).cpu(), x + 1)
    assert_close((x.cuda().t() + ones).cpu(), x.t() + 1)
    assert_close(functional.embedding(indices.cuda(), x.cuda()).cpu(), x[indices])
    assert_close(x[0].cuda().gather(0, indices.cuda()).cpu(), x[0][indices])


def autograd():
    weights, gradient = torch.randn(4096).cuda().requires_grad_(), torch.randn(4096)
    (weights + weights).backward(gradient.cuda())
    assert_close(weights.grad.cpu(), 2 * gradient)


def graph():
    x, recorded = torch.zeros(4096, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(recorded):
        doubled = x + x
    for _ in range(2):
        values = torch.randn(4096)
        x.copy_(values)
        recorded.replay()
        assert_close(doubled.cpu(), 2 * values)


@triton.jit
def product(out_ptr, a_ptr, b_ptr, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(out_ptr + index, tl.dot(tl.load(a_ptr + index), tl.load(b_ptr + index)))


def triton_on_tensors():
    a, b = torch.randn(2, 32, 32).bfloat16()
    out = torch.empty(32, 32, device="cuda")
    product[1,](out, a.cuda(), b.cuda(), 32)
    assert_close(out.cpu(), a.float() @ b.float())


def loss(table, weights, tokens, labels):
    hidden = functional.layer_norm(functional.embedding(tokens, table), (32,))
    logits = (functional.gelu(hidden)[:, None, :] * weights).sum(-1)
    return functional.cross_entropy(logits, labels)


def compiled_training():
    on_hip.prepare_compiler()
    parameters = [torch.randn(rows, 32, requires_grad=True) for rows in (50, 16)]
    on_cpu = [*parameters, torch.randint(50, (8,)), torch.randint(16, (8,))]
    on_gpu = [it.detach().cuda().requires_grad_(it.requires_grad) for it in on_cpu]
    got, expected = torch.compile(loss)(*on_gpu), loss(*on_cpu)
    got.backward()
    expected.backward()
    assert_close(got.cpu(), expected)
    for ours, theirs in zip(on_gpu, parameters):
        assert_close(ours.grad.cpu(), theirs.grad)


def bad_token():
    tokens = torch.arange(64)
    tokens[37] = 50257
    functional.embedding(tokens.cuda(), torch.randn(100, 64).cuda())


def ignored_label() -> None:
    labels = torch.arange(64)
    labels[5] = -100
    torch.ones(1000, device="cuda").gather(0, labels.cuda())


def overlong_stride() -> None:
    """A view that claims more memory than its tensor has."""
    small, other = torch.ones(1024, device="cuda"), torch.ones(64, 64, device="cuda")
    storage = torch._C._construct_storage_from_data_pointer(
        small.data_ptr(), small.device, 1 << 30
    )
    view = torch.empty(0, device="cuda").set_(storage, 0, (64, 64), (1, 1 << 20))
    print(f"pointer={small.data_ptr():#x}", flush=True)
    view + other


def freed_storage():
    weights = torch.ones(1 << 16, device="cuda")
    weights.untyped_storage().resize_(0)
    weights + torch.ones(1 << 16, device="cuda")


def lacking_kernel():
    torch.ones(8, device="cuda").sin()


torch.manual_seed(0)
for name in sys.argv[1:]:
    globals()[name]()
    torch.cuda.synchronize()
    print(f"{name}=ok", flush=True)
