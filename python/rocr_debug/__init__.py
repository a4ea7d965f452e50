"""Explains AMD GPU faults, traps and hangs: which line, thread, tensor and value.

Call `enable()` before the first use of the GPU.
"""

# This file serves Python 3.6, which RHEL 8 and SLES 15 have.
import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, List, Optional

__all__ = ["enable"]

_AGENT = "librocr_debug_agent64.so"
_COMMAND, _LIBRARY = "bin/rocr-debug", "libexec/rocr-debug/" + _AGENT
_LOADING = ("HSA_TOOLS_LIB", "LD_PRELOAD", "LD_LIBRARY_PATH")

# The options of the latest call, and what the variables that it set held before.
_words: Optional[List[str]] = None
_replaced: Dict[str, Optional[str]] = {}
_report_file: Optional[Path] = None


def enable(*options: str, **named: object) -> None:
    """Turns the agent on, for this process and those that it starts.

    The options are those of `rocr-debug run`: `enable("--check", "--json=r.json")`, or
    `enable(check=True, json="r.json")`. In a notebook, reports also go to a file.

    Raises ValueError for a bad option, and RuntimeError if the GPU is in use already.
    """
    global _words, _report_file
    words = [*options, *_as_words(named)]
    if not _has_runtime_started():
        report_file = _choose_report_file() if _is_notebook() else None
        tee = ["--tee=" + str(report_file).replace("%", "%%")] if report_file else []
        _load(tee + words)
        has_own_file = any(word.startswith("--tee") for word in words)
        _words, _report_file = words, None if has_own_file else report_file
    elif not _is_agent_running():
        raise RuntimeError(
            "the ROCm runtime has started already, so the agent cannot be turned on. Call "
            "rocr_debug.enable() before the first use of the GPU, which may be an import or "
            "torch.cuda.is_available(). In a notebook, restart the kernel first."
        )
    elif words and words != _words:
        raise RuntimeError(
            "the agent is on already, and its options cannot change once the ROCm runtime has "
            "started. In a notebook, restart the kernel first."
        )
    if _report_file:
        print(f"rocr-debug: if the GPU faults, the report will be in {_report_file}")


def _as_words(named: Dict[str, object]) -> List[str]:
    words = []
    for name, value in named.items():
        option = "--" + name.replace("_", "-")
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if item is not None and item is not False:
                words.append(option if item is True else f"{option}={item}")
    return words


def _load(words: List[str]) -> None:
    prefix = _prefix()
    before = {**os.environ, **_replaced}
    answer = subprocess.run(
        [str(prefix / _COMMAND), "environment", "--", *words],
        env={name: value for name, value in before.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    if answer.returncode != 0:
        error = ValueError if answer.returncode == 2 else RuntimeError
        raise error(os.fsdecode(answer.stderr).strip())
    fields = os.fsdecode(answer.stdout).split("\0")
    variables = dict(zip(fields[::2], fields[1::2]))

    if _loaded(_AGENT):
        # A second copy, from another installation, would report everything twice.
        variables = {
            name: value for name, value in variables.items() if name not in _LOADING
        }
    else:
        # From ROCm 5.3 the runtime finds it so even if a library overwrites HSA_TOOLS_LIB.
        ctypes.CDLL(str(prefix / _LIBRARY), ctypes.RTLD_GLOBAL)

    for name, value in _replaced.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    _replaced.clear()
    _replaced.update(
        {name: os.environ.get(name) for name in variables if name not in _LOADING}
    )
    os.environ.update(variables)


def _prefix() -> Path:
    """Where the installer has put the wheel's other files, which is somewhere above this one."""
    for directory in Path(__file__).absolute().parents:
        if (directory / _COMMAND).exists() and (directory / _LIBRARY).exists():
            return directory
    raise RuntimeError(f"{_COMMAND} or {_LIBRARY} is missing: install rocr-debug again")


def _loaded(name: str) -> List[ctypes.CDLL]:
    """The process's libraries whose file names start so."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n")
    paths = {line[line.index("/") :] for line in lines if "/" + name in line}
    files = [
        it for it in paths if Path(it).name.startswith(name) and os.path.exists(it)
    ]
    return [ctypes.CDLL(file, os.RTLD_NOLOAD) for file in files]


def _has_runtime_started() -> bool:
    version_major, value = 0, ctypes.c_uint16()
    runtimes = _loaded("libhsa-runtime64")
    return any(
        it.hsa_system_get_info(version_major, ctypes.byref(value)) == 0
        for it in runtimes
    )


def _is_agent_running() -> bool:
    # The list that the agent keeps for debuggers has a version, and then the first GPU.
    head = ctypes.c_uint64 * 2
    return any(head.in_dll(agent, "_r_rocm_debug_info")[1] for agent in _loaded(_AGENT))


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _choose_report_file() -> Path:
    directory = Path.cwd() if os.access(".", os.W_OK) else Path(tempfile.gettempdir())
    return directory / f"rocr-debug-{os.getpid()}.txt"
