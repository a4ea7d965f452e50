"""Builds the libraries that let PyTorch's CUDA build run on HIP, in the current directory.

Usage: build.py INSTALLATION CLANG HIP_LIBRARY ISA

runtime.c becomes libcudart. For NVIDIA's other libraries, and the rest of that one, there
are functions that only end the process with their name.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
RUNTIME = "libcudart.so.13"
NVIDIA_LIBRARY = re.compile(r"\[(lib(?:cu|nv|nccl)[^\]]+)\]")
NVIDIA_SYMBOL = re.compile(r"cu[A-Za-z]|nccl|nvshmem|nvrtc|_Z.*nvshmem")
REFUSAL = """
#include <stdio.h>
#include <stdlib.h>
#define REFUSE(name) __attribute__((weak)) void name(void) { \\
  fputs("pytorch-on-hip: nothing stands in for " #name "\\n", stderr); abort(); }
"""


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def imports_of(torch: Path) -> dict[str, dict[str, str]]:
    """For each of NVIDIA's libraries, the symbols that PyTorch wants and their versions."""
    imports: dict[str, dict[str, str]] = defaultdict(dict)
    for library in torch.glob("lib/*.so"):
        headers = run("readelf", "--dynamic", "--version-info", "--wide", library)
        needed = NVIDIA_LIBRARY.findall(headers)
        owners, owner = {}, ""
        for key, value in re.findall(r"(File|Name): (\S+)", headers):
            if key == "File":
                owner = value
            else:
                owners[value] = owner
        for name in needed:
            imports.setdefault(name, {})
        for entry in re.findall(r" U (\S+)", run("nm", "-D", "-u", library)):
            symbol, _, version = entry.partition("@")
            if owners.get(version) in needed:
                imports[owners[version]][symbol] = version
            elif not version and NVIDIA_SYMBOL.match(symbol):
                imports[RUNTIME].setdefault(symbol, "")
    return imports


def link(name: str, symbols: dict[str, str], *more: str | Path) -> None:
    source, script = Path(f"{name}.c"), Path(f"{name}.map")
    source.write_text(REFUSAL + "".join(f"REFUSE({it})\n" for it in symbols))
    versions: dict[str, str] = defaultdict(str)
    for symbol, version in symbols.items():
        versions[version] += f" {symbol};"
    nodes = [
        f"{version} {{{names} }};" for version, names in versions.items() if version
    ]
    script.write_text("\n".join(nodes) or "{ };")
    naming = f"-Wl,-soname,{name},--version-script={script}"
    run("cc", "-shared", "-fPIC", naming, source, *more, "-o", name)


def main(installation: str, clang: str, hip: str, isa: str) -> None:
    code_object = Path("aten.hsaco").resolve()
    flags = "-x hip -std=c++17 -O2 -nogpuinc -nogpulib -fdeclspec --offload-device-only"
    flags += f" --no-gpu-bundle-output --offload-arch={isa}"
    catalogue = SOURCES.parents[1] / "catalogue"
    run(clang, *flags.split(), "-I", catalogue, SOURCES / "aten.hip", "-o", code_object)

    headers = next(Path(installation).glob("headers/**/driver_types.h")).parent
    macros = [f'-DGPU_NAME="{isa}"', f'-DATEN_CODE_OBJECT="{code_object}"']
    checks = ["-O2", "-Wall", "-Wextra", "-Werror", "-isystem", str(headers)]
    run("cc", "-c", "-fPIC", *checks, *macros, SOURCES / "runtime.c", "-o", "runtime.o")
    imports = imports_of(Path(installation, "packages/torch"))
    link(RUNTIME, imports.pop(RUNTIME), "runtime.o", hip, "-Wl,--allow-shlib-undefined")
    # The driver's few calls are in the runtime too, so its library only has to load that.
    imports.pop("libcuda.so.1", None)
    link("libcuda.so.1", {}, "-Wl,--no-as-needed,--allow-shlib-undefined", RUNTIME)
    for name, symbols in imports.items():
        link(name, symbols)


main(*sys.argv[1:])
