"""Compiles Triton kernels and launches them through HIP, with NumPy arrays and no PyTorch."""

import ctypes
import os
import re
from collections.abc import Callable

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

TYPE_NAMES = {
    "float64": "fp64",
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
    "int64": "i64",
    "int32": "i32",
    "int8": "i8",
    "uint8": "u8",
}
# What Triton assumes of an aligned tensor under 2 GiB. It then uses buffer instructions.
SMALL_TENSOR = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
COPY_EITHER_WAY = 4

Argument = np.ndarray | np.float16 | float | int


def parts(value: Argument | tuple[Argument, ...]) -> tuple[Argument, ...]:
    return value if isinstance(value, tuple) else (value,)


def type_name(value: Argument | tuple[Argument, ...]) -> object:
    if isinstance(value, tuple):
        return tuple(map(type_name, value))
    if isinstance(value, np.ndarray):
        return "*" + TYPE_NAMES[value.dtype.name]
    return {np.float16: "fp16", float: "fp32"}.get(type(value), "i32")


class Device:
    def __init__(self, isa):
        self.isa = isa
        self.lanes = 64 if isa.startswith("gfx9") else 32
        self.mnemonics = set()
        # Told the values of a launch's arguments, just before it.
        self.before_launch: Callable[[list[int]], None] = lambda values: None
        self.hip = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])

    def call(self, name, *arguments):
        status = getattr(self.hip, name)(*arguments)
        assert status == 0, f"{name} gave {status}"

    def copy(self, to, source, size):
        self.call("hipMemcpy", to, source, ctypes.c_size_t(size), COPY_EITHER_WAY)

    def upload(self, array):
        pointer = ctypes.c_void_p()
        self.call("hipMalloc", ctypes.byref(pointer), ctypes.c_size_t(array.nbytes))
        self.copy(pointer, ctypes.c_void_p(array.ctypes.data), array.nbytes)
        return pointer

    def passed(
        self, value: Argument
    ) -> ctypes.c_void_p | ctypes.c_float | ctypes.c_uint16 | ctypes.c_int:
        if isinstance(value, np.ndarray):
            return self.upload(value)
        if isinstance(value, np.float16):
            return ctypes.c_uint16(int(value.view(np.uint16)))
        if isinstance(value, float):
            return ctypes.c_float(value)
        return ctypes.c_int(value)

    def compile(self, kernel, arguments, constants, options):
        signature, attributes = dict.fromkeys(kernel.arg_names, "constexpr"), {}
        names = [name for name in kernel.arg_names if name not in constants]
        for name, value in zip(names, arguments):
            signature[name] = type_name(value)
            index = kernel.arg_names.index(name)
            if isinstance(value, np.ndarray):
                attributes[index,] = SMALL_TENSOR
            elif isinstance(value, int):
                attributes[index,] = SMALL_TENSOR[:1] if value % 16 == 0 else []
        source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
        target = GPUTarget("hip", self.isa, self.lanes)
        return triton.compile(source, target=target, options=options)

    def run(self, kernel, grid, arguments, constants, **options):
        """Launches the kernel on copies of the arrays, and copies the first one back."""
        compiled = self.compile(kernel, arguments, constants, options)
        self.mnemonics |= set(
            re.findall(r"^\t([a-z]+_\w+)", compiled.asm["amdgcn"], re.MULTILINE)
        )
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("hipModuleLoadData", ctypes.byref(module), compiled.asm["hsaco"])
        name = compiled.name.encode()
        self.call("hipModuleGetFunction", ctypes.byref(function), module, name)
        arguments = [part for it in arguments for part in parts(it)]
        values = [self.passed(it) for it in arguments]
        # Triton appends two pointers to scratch memory, which these kernels do not use.
        values += [ctypes.c_void_p(), ctypes.c_void_p()]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        block = (compiled.metadata.num_warps * self.lanes, 1, 1)
        shared = compiled.metadata.shared
        launch = (function, *grid, *block, shared, None, pointers, None)
        self.before_launch([it.value for it in values])
        self.call("hipModuleLaunchKernel", *launch)
        result = arguments[0]
        self.copy(ctypes.c_void_p(result.ctypes.data), values[0], result.nbytes)
        for value, argument in zip(values, arguments):
            if isinstance(argument, np.ndarray):
                self.call("hipFree", value)
        self.call("hipModuleUnload", module)
        return result
