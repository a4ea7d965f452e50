"""Faulty: code changes under a running program. Usage: changes.py CASE MODULES LIBRARY"""

import collections
import ctypes
import importlib
import itertools
import os
import pathlib
import random
import sys
import time

case, modules = sys.argv[1], pathlib.Path(sys.argv[2])
gpu = ctypes.CDLL(sys.argv[3])
sys.path.insert(0, str(modules))
job = importlib.import_module("job")
callers, generations = {}, collections.Counter()


def work_or_fault():
    """Faults once its caller's instruction lies where that of dead code did, which began elsewhere."""
    frame = sys._getframe(1)
    start = id(frame.f_code)
    generations[start] += 1
    before = callers.get(start + frame.f_lasti)
    callers[start + frame.f_lasti] = (start, generations[start])
    if before and before[0] != start and before[1] == generations[start]:
        print(f"file={frame.f_code.co_filename}", flush=True)
        return gpu.fault
    return gpu.work


if case == "reuse":
    random.seed(1)
    kept = []
    for number in itertools.count():
        before, after = ("x = 1\n" * random.randrange(1, 200) for _ in range(2))
        source = f"{before}work_or_fault()(31)\n{after}"
        exec(compile(source, f"<cell{number}>", "exec"))  # noqa: S102
        kept.append(bytes(random.randrange(500, 900)))

# A process's start is known to 10 ms.
time.sleep(0.05)
if case == "moved_over":
    (modules / "other.py").rename(modules / "job.py")
if case == "edited_before_fork":
    (modules / "job.py").write_text("\nharmless()\n")
    time.sleep(0.05)
    if os.fork():
        os.wait()
        os._exit(0)
job.run(gpu)
