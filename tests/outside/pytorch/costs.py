"""Times calls of PyTorch at 30 frames of Python, one batch for each line of input."""

import sys
import time
from collections.abc import Callable

import torch

CALLS = 300
x = torch.ones(1024, device="cuda")
device = x.device
WORK: dict[str, Callable[[], object]] = {
    "launch": lambda: x.add_(x),
    "empty": lambda: torch.empty(256, device=device),
}


def timed(depth: int, work: Callable[[], object]) -> float:
    if depth:
        return timed(depth - 1, work)
    start = time.thread_time_ns()
    for _ in range(CALLS):
        work()
    return (time.thread_time_ns() - start) / CALLS


for request in sys.stdin:
    batches = []
    for _ in range(5):
        batches.append(timed(27, WORK[request.strip()]))
        torch.cuda.synchronize()
    print(min(batches), flush=True)
