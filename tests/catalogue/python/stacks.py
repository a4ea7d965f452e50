"""Uses the GPU from many kinds of Python frame, and prints what `traceback` says of each.

Usage: stacks.py LIBRARY MODULE_DIRECTORY
"""

import asyncio
import atexit
import ctypes
import functools
import gc
import json
import os
import sys
import threading
import traceback
import types

gpu = ctypes.CDLL(sys.argv[1])
sys.path.insert(0, sys.argv[2])
calls = []
is_warming_up = False


def qualified_name(code):
    if hasattr(code, "co_qualname"):
        return code.co_qualname
    functions = [it for it in gc.get_referrers(code) if type(it) is types.FunctionType]
    is_from_file = os.path.exists(code.co_filename) and code.co_name[0] != "<"
    return functions[0].__qualname__ if functions and is_from_file else code.co_name


def number(case="whole"):
    """A new number, under which the caller's stack is printed."""
    if is_warming_up:
        return 0
    calls.append(case)
    names = functools.cache(qualified_name)
    walk = traceback.walk_stack(sys._getframe(1))
    frames = [(names(it.f_code), it.f_code.co_filename, line) for it, line in walk]
    print(json.dumps({"case": case, "frames": frames}), flush=True)
    return len(calls)


class Model:
    def __init__(self):
        gpu.work(number())

    @property
    def größe(self):
        return gpu.work(number())

    def forward(self):
        def inner():
            gpu.work(number())

        inner()
        return self.größe


def generator():
    yield gpu.work(number())
    yield gpu.work(number())


async def coroutine():
    await asyncio.sleep(0)
    gpu.work(number())


def ordinary():
    Model().forward()
    list(generator())
    sorted([1], key=lambda _: gpu.work(number()))
    return [gpu.work(number()) for _ in "x"]


def deep(levels):
    return deep(levels - 1) if levels else gpu.work(number("deep"))


def traced():
    def tracer(*_):
        return tracer

    sys.settrace(tracer)
    Model()
    sys.settrace(None)


def generated(source, name="<generated>"):
    exec(compile(source, name, "exec"), {"gpu": gpu, "number": number})  # noqa: S102


def from_modules():
    modules = [__import__(name) for name in ("deleted", "edited", "模块 crlf")]
    os.remove(modules[0].__file__)
    with open(modules[1].__file__, "w") as file:
        file.write("wrong = 1\n" * 9)
    for module in modules:
        module.step(gpu, number)


def in_subinterpreter():
    try:
        import _interpreters as interpreters

        other = interpreters.create("legacy")
    except ImportError:
        import _xxsubinterpreters as interpreters

        other = interpreters.create(isolated=False)
    code = f"import ctypes\nctypes.CDLL({sys.argv[1]!r}).work(%d)"
    interpreters.run_string(other, code % number("subinterpreter"))
    interpreters.destroy(other)


class Last:
    """Is deleted once the interpreter has begun to shut down."""

    def __init__(self):
        self.gpu, self.number = gpu, number("shutdown")

    def __del__(self):
        self.gpu.work(self.number)
        self.gpu.fault()


gpu.work(number())
# The interpreter rewrites the instructions that run often.
is_warming_up = True
for _ in range(2000):
    ordinary()
is_warming_up = False
ordinary()
asyncio.run(coroutine())
thread = threading.Thread(target=Model)
thread.start()
thread.join()
sys.setrecursionlimit(2000)
deep(1000)
traced()
from_modules()
in_subinterpreter()
for name in ["é", "函数", "𠀀", "n" * 3000]:
    generated(f"def {name}(): gpu.work(number())\n{name}()", f"<{name}>")
if not os.fork():
    os._exit(0)
os.wait()
last = Last()
# Each of these code objects takes the address of the one before.
for lines in range(20):
    generated("\n" * lines + "gpu.work(number())")
atexit.register(Model)
