"""Explains AMD GPU faults, traps and hangs: which line, thread, tensor and value.

Call `enable()` before the first use of the GPU.
"""

# This file serves Python 3.6, which RHEL 8 and SLES 15 have.
import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, List, Mapping, Optional, Tuple, Union

__all__ = ["enable"]

_AGENT = "librocr_debug_agent64"
_COMMAND, _LIBRARY = "bin/rocr-debug", f"libexec/rocr-debug/{_AGENT}.so"
_OPTIONS = "ROCM_DEBUG_AGENT_OPTIONS"

# The options of the latest call that took effect.
_words: Optional[List[str]] = None
# For each variable that it set, the value before and after.
_changes: Dict[str, Tuple[Optional[str], str]] = {}
_report_directory: Optional[Path] = None


def enable(*options: Union[str, "os.PathLike[str]"], **named: object) -> None:
    """Turns the agent on, for this process and those that it starts.

    The options are those of `rocr-debug run`: `enable("--check", "--json=r.json")`, or
    `enable(check=True, json="r.json")`. In a notebook, reports also go to a file.

    Raises ValueError for a bad option, and RuntimeError if the GPU is in use already.
    """
    words = [*map(os.fsdecode, options), *_as_words(named)]
    if not _has_runtime_started():
        _turn_on(words)
    elif not _is_agent_running():
        raise RuntimeError(
            "the ROCm runtime has started already, so the agent cannot be turned on. Call "
            "rocr_debug.enable() before the first use of the GPU, which may be an import or "
            "torch.cuda.is_available(). In a notebook, restart the kernel first."
        )
    elif words != _words and _ask(["--compare", "--", *words], os.environ) != "same":
        raise RuntimeError(
            "the agent is on already, and its options cannot change once the ROCm runtime has "
            "started. In a notebook, restart the kernel first."
        )
    if _report_directory:
        file = _report_directory / f"rocr-debug-{os.getpid()}.txt"
        print(f"rocr-debug: if the GPU faults, the report will be in {file}")
    elif _needs_report_file(os.environ.get(_OPTIONS, "")):
        print(
            "rocr-debug: the agent was on already, and this notebook may not show its report. "
            "To have that in a file, restart the kernel and call enable() first."
        )


def _as_words(named: Dict[str, object]) -> List[str]:
    words = []
    for name, value in named.items():
        option = "--" + name.replace("_", "-")
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if item is True:
                words.append(option)
            elif item is not None and item is not False:
                text = (
                    os.fsdecode(item)
                    if isinstance(item, (bytes, os.PathLike))
                    else item
                )
                words.append(f"{option}={text}")
    return words


def _turn_on(words: List[str]) -> None:
    global _words, _changes, _report_directory
    environment = _without_changes()
    directory, tee = None, []
    if _needs_report_file(environment.get(_OPTIONS, ""), *words):
        directory = (
            Path.cwd() if os.access(".", os.W_OK) else Path(tempfile.gettempdir())
        )
        # A child process inherits the name, and must not take this one's file.
        tee = [
            "--tee="
            + os.path.join(str(directory).replace("%", "%%"), "rocr-debug-%p.txt")
        ]
    fields = _ask(["--", *tee, *words], environment).split("\0")
    variables = dict(zip(fields[::2], fields[1::2]))
    # From ROCm 5.3 the runtime finds it so even if a library overwrites HSA_TOOLS_LIB.
    ctypes.CDLL(str(_prefix() / _LIBRARY), ctypes.RTLD_GLOBAL)

    for name in _changes.keys() - environment.keys():
        os.environ.pop(name, None)
    os.environ.update({**environment, **variables})
    _changes = {
        name: (environment.get(name), value) for name, value in variables.items()
    }
    _words, _report_directory = words, directory


def _without_changes() -> Dict[str, str]:
    """The environment without what an earlier call has set, unless the program has set it since."""
    environment = dict(os.environ)
    for name, (before, after) in _changes.items():
        if environment.get(name) == after:
            del environment[name]
            environment.update({} if before is None else {name: before})
    return environment


def _ask(words: List[str], environment: Mapping[str, str]) -> str:
    """Has `rocr-debug` check some options, and say what `run` would set for them."""
    command = [str(_prefix() / _COMMAND), "environment", *words]
    answer = subprocess.run(
        command,
        check=False,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    # The status is lost if the program ignores SIGCHLD.
    if not answer.stdout:
        error = RuntimeError if answer.returncode == 1 else ValueError
        raise error(os.fsdecode(answer.stderr).strip())
    return os.fsdecode(answer.stdout)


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
    libraries = []
    # One whose file has been replaced is still found by its soname.
    for file in [
        name + ".so.1",
        *(it for it in paths if Path(it).name.startswith(name)),
    ]:
        with contextlib.suppress(OSError):
            libraries.append(ctypes.CDLL(file, os.RTLD_NOLOAD))
    return libraries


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


def _needs_report_file(*options: str) -> bool:
    """Whether this is a notebook, and these options write the text to no file."""
    ipython = sys.modules.get("IPython")
    is_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return is_notebook and not any("--tee" in it or "--output" in it for it in options)
