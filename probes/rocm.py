"""The `rocm` commands, for a stock gdb and a program that has the ROCr debug agent.

The lists come from the program's memory. All that needs a stopped GPU is worked out by
the agent's reporting thread, which answers through a mailbox.
"""

from __future__ import annotations

import contextlib
import os
import pathlib
import re
import signal
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import gdb

AGENT_LIBRARY = re.compile(r"librocr_debug_agent64\.so|librocm-debug-agent\.so")
RUNTIME_LIBRARY = re.compile(r"libhsa-runtime64\.so|libamdhip64\.so")


def read_memory(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size)) if size else b""


def read_fields(layout: str, address: int) -> tuple[int, ...]:
    return struct.unpack(layout, read_memory(address, struct.calcsize(layout)))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def read_name(address: int, size: int) -> str:
    """Reads a C string that the agent has cut to fit its field."""
    name = read_memory(address, size).partition(b"\0")[0]
    cut = "..." if len(name) == size - 1 else ""
    return printable(name.decode(errors="replace")) + cut


def quietly(command: str) -> str:
    return gdb.execute(command, to_string=True)


def show_text(text: str) -> None:
    charset = gdb.host_charset()
    gdb.write(text.encode(charset, "backslashreplace").decode(charset))


@contextlib.contextmanager
def setting(name: str, value: str) -> Iterator[None]:
    before = gdb.parameter(name)
    quietly(f"set {name} {value}")
    try:
        yield
    finally:
        if isinstance(before, bool):
            before = "on" if before else "off"
        quietly(f"set {name} {before}")


def exported(symbol: str) -> int:
    """Finds one of the agent's structures, which start with their version."""
    try:
        with setting("language", "c"):
            address = int(gdb.parse_and_eval(f"(unsigned long) &{symbol}"))
    except gdb.error:
        address = 0
    if not address or not gdb.selected_inferior().pid:
        raise gdb.GdbError(
            "No running program has the agent. `rocr-debug gdb -- COMMAND` and "
            "`rocr-debug run -- COMMAND` load it."
        )
    if read_fields("<Q", address) != (1,):
        raise gdb.GdbError("This script is not for the program's version of the agent.")
    return address


# The lists of _r_rocm_debug_info. The offsets are those of src/debugger/layout.rs.


def entries(head: int, next_offset: int) -> Iterator[int]:
    seen = {0}
    (entry,) = read_fields("<Q", head)
    while entry not in seen:
        seen.add(entry)
        yield entry
        (entry,) = read_fields("<Q", entry + next_offset)


def gpu_entries() -> Iterator[int]:
    return entries(exported("_r_rocm_debug_info") + 8, 125)


def queue_entries(gpu: int) -> Iterator[int]:
    return entries(gpu + 117, 64)


def show_table(noun: str, titles: str, rows: Sequence[Sequence[object]]) -> None:
    if not rows:
        show_text(f"No {noun}.\n")
        return
    table = [titles.split(), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table)]
    for row in table:
        show_text("  ".join(map(str.ljust, row, widths)).rstrip() + "\n")


def list_agents(_: str) -> None:
    """List the GPUs.
    Usage: rocm agents"""
    rows = []
    for index, gpu in enumerate(gpu_entries()):
        unsupported, node = read_fields("<Q8xI", gpu)
        chip, units, waves = read_fields("<II8xI", gpu + 88)
        isa = read_name(gpu + 24, 64) + (" (unsupported)" if unsupported else "")
        queues = len(list(queue_entries(gpu)))
        rows.append((index, node, isa, f"{chip:#06x}", units, units * waves, queues))
    show_table("GPUs", "GPU Node ISA Device CUs Max-waves Queues", rows)


def list_queues(_: str) -> None:
    """List the queues that the program has made.
    Read is the index of the oldest unfinished packet, and Write that of the next one.
    Usage: rocm queues"""
    rows = []
    for index, gpu in enumerate(gpu_entries()):
        for queue in queue_entries(gpu):
            failed, address, queue_id = read_fields("<QQQ", queue)
            # amd_queue_t (amd_hsa_queue.h).
            size, write, read = read_fields("<24xI28xQ64xQ", address)
            state = "failed" if failed else "busy" if read < write else "idle"
            rows.append((queue_id, index, hex(address), size, read, write, state))
    show_table("queues", "Queue GPU Address Size Read Write State", sorted(rows))


def list_code_objects(_: str) -> None:
    """List the GPU code objects that are loaded.
    Usage: rocm code-objects"""
    gpus = {read_fields("<16xI", gpu)[0]: n for n, gpu in enumerate(gpu_entries())}
    rows = []
    newest_first = list(entries(exported("_r_rocm_debug_info") + 16, 20))
    for executable in reversed(newest_first):
        gpu = gpus.get(read_fields("<8xI", executable)[0], "-")
        for code in entries(executable + 12, 168):
            base, size = read_fields("<QQ", code + 152)
            rows.append((gpu, hex(base), hex(base + size), read_name(code + 8, 128)))
    show_table("code objects", "GPU From To URI", rows)


# Questions to the reporting thread.


class Mailbox(NamedTuple):
    """A copy of _r_rocm_debug_mailbox, as src/debugger/mailbox.rs lays it out."""

    address: int
    stop: int
    thread: int
    pipe: int
    asked: int
    answered: int
    refused: int
    text_address: int
    text_size: int

    @staticmethod
    def read() -> Mailbox:
        address = exported("_r_rocm_debug_mailbox")
        return Mailbox(address, *read_fields("<8xQII5Q", address))

    def text(self) -> str:
        return read_memory(self.text_address, self.text_size).decode(errors="replace")

    def post(self, question: str) -> None:
        padded = question.encode().ljust(128, b"\0")
        if len(padded) > 128:
            raise gdb.GdbError("The command is longer than 128 bytes.")
        inferior = gdb.selected_inferior()
        inferior.write_memory(self.address + 64, padded)
        inferior.write_memory(self.address + 24, struct.pack("<Q", self.asked + 1))
        try:
            with open(f"/proc/{inferior.pid}/fd/{self.pipe}", "wb") as pipe:
                pipe.write(b"\0")
        except OSError as error:
            raise gdb.GdbError(f"Cannot wake the agent: {error}") from None


class Watchdog(threading.Thread):
    """Stops the program once the reporting thread has slept for too long."""

    STEP_SECONDS = 0.02
    MOST_SECONDS = 300
    POLL_OR_RUNNING = ("7", "271", "running")

    def __init__(self, thread: gdb.InferiorThread, seconds: float) -> None:
        super().__init__()
        self.pid, self.tid, _ = thread.ptid
        self.seconds = seconds
        self.cancelled = threading.Event()
        self.fired = False
        # Only gdb's own thread may take SIGCHLD.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def is_blocked(self) -> bool:
        """Whether it sleeps, other than in `poll`, where it waits for its helper."""
        thread = pathlib.Path(f"/proc/{self.pid}/task/{self.tid}")
        state = (thread / "stat").read_bytes().rpartition(b")")[2].split()[0]
        call = (thread / "syscall").read_text().split()[0]
        return state == b"S" and call not in self.POLL_OR_RUNNING

    def run(self) -> None:
        with contextlib.suppress(OSError):
            for _ in range(int(self.MOST_SECONDS / self.STEP_SECONDS)):
                if self.cancelled.wait(self.STEP_SECONDS):
                    return
                if self.is_blocked():
                    self.seconds -= self.STEP_SECONDS
                if self.seconds <= 0:
                    break
            # The thread blocks every other signal.
            os.kill(self.pid, signal.SIGSTOP)
            self.fired = True


def run_reporter(
    reporter: gdb.InferiorThread, others: Sequence[gdb.InferiorThread], seconds: float
) -> None:
    """Resumes these threads alone, until the answer is there or the watchdog fires."""
    for thread in others:
        thread.switch()
        quietly("continue &")
    reporter.switch()
    signals: list[str] = []

    def note_signal(event: gdb.StopEvent) -> None:
        if isinstance(event, gdb.SignalEvent):
            signals.append(event.stop_signal)

    gdb.events.stop.connect(note_signal)
    watchdog = Watchdog(reporter, seconds)
    try:
        quietly("continue")
    finally:
        watchdog.cancelled.set()
        watchdog.join()
        gdb.events.stop.disconnect(note_signal)
    if not reporter.is_valid():
        raise gdb.GdbError("The agent ended before it could answer.")
    stopped = gdb.selected_thread()
    if watchdog.fired:
        if "SIGSTOP" not in signals:
            # The signal is still pending, so this takes it and runs nothing.
            reporter.switch()
            quietly("stepi")
        quietly("queue-signal 0")
    if stopped != reporter and "SIGSTOP" not in signals:
        raise gdb.GdbError(
            f"Thread {stopped.num} met a breakpoint or a signal before the answer came."
        )


@contextlib.contextmanager
def disabled(breakpoints: Sequence[gdb.Breakpoint]) -> Iterator[None]:
    enabled = [point for point in breakpoints if point.enabled]
    for point in enabled:
        point.enabled = False
    try:
        yield
    finally:
        for point in enabled:
            if point.is_valid():
                point.enabled = True


@contextlib.contextmanager
def selection_kept() -> Iterator[None]:
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        yield
    finally:
        if thread.is_valid():
            thread.switch()
            quietly(f"frame {level}")


def wait_for_answer(mailbox: Mailbox, reporter: gdb.InferiorThread) -> None:
    def is_answered() -> bool:
        return Mailbox.read().answered == mailbox.asked + 1

    selected = gdb.selected_thread()
    with disabled([point for point in gdb.breakpoints() if point.visible]):
        run_reporter(reporter, [], 0.5)
    if is_answered():
        return
    # A stopped thread has a lock that it needs. gdb's `call` lets the others run too.
    show_text(
        "[The agent waits for a stopped thread; the others run until it answers]\n"
    )
    threads = gdb.selected_inferior().threads()
    others = [thread for thread in threads if thread not in (selected, reporter)]
    run_reporter(reporter, others, 5)
    if not is_answered():
        raise gdb.GdbError(
            "The agent did not answer. The selected thread may hold a lock that it "
            "needs: `finish` this function, or `continue`, and ask again."
        )


class Answered(gdb.Breakpoint):
    """Where the reporting thread has an answer: not to an earlier, abandoned question."""

    def __init__(self, mailbox: Mailbox) -> None:
        with setting("language", "c"):
            super().__init__(f"*{mailbox.stop:#x}", internal=True)
        self.silent = True
        self.awaited = mailbox.asked + 1

    def stop(self) -> bool:
        return Mailbox.read().answered == self.awaited


def ask(question: str) -> str:
    mailbox = Mailbox.read()
    inferior = gdb.selected_inferior()
    if inferior.connection is None or inferior.connection.type != "native":
        raise gdb.GdbError(
            "This needs a live process on this machine. For a dead one, use the "
            "agent's --core=FILE and `rocr-debug show FILE`."
        )
    threads = {thread.ptid[1]: thread for thread in inferior.threads()}
    if mailbox.thread not in threads:
        raise gdb.GdbError("The runtime has not started the agent, or has shut down.")
    if gdb.parameter("non-stop"):
        raise gdb.GdbError("This needs gdb's default mode, `set non-stop off`.")
    mailbox.post(question)
    with contextlib.ExitStack() as undo:
        undo.callback(Answered(mailbox).delete)
        undo.enter_context(setting("suppress-cli-notifications", "on"))
        undo.enter_context(selection_kept())
        undo.enter_context(setting("scheduler-locking", "on"))
        undo.enter_context(disabled(GpuStop.placed))
        wait_for_answer(mailbox, threads[mailbox.thread])
    mailbox = Mailbox.read()
    if mailbox.refused:
        raise gdb.GdbError(mailbox.text())
    return mailbox.text()


def show_report(options: str) -> None:
    """Print the report of the GPU's fault, or else of what the GPUs are doing.
    Usage: rocm report [--all] [--registers] [--format=brief|classic]"""
    show_text(ask(f"report {options}"))


def list_waves(_: str) -> None:
    """List the waves. They stay stopped, and keep their numbers, until you continue.
    Usage: rocm waves"""
    show_text(ask("waves"))


def show_wave(number: str) -> None:
    """Show a wave's registers, its LDS, and its code with the source.
    Usage: rocm wave N"""
    if len(number.split()) != 1:
        raise gdb.GdbError("Name one wave; `rocm waves` lists them.")
    show_text(ask(f"wave {number}"))


# Device variables. A value here is lazy: it has a type and an address on the GPU, and gdb
# must not read it.

VARIABLE = re.compile(r"(/[xduotcfz]\s+)?(\*?)\s*'?(?:::)?(\w+(?:::\w+)*)'?")
SELECTOR = re.compile(r"\s*(?:(?:\.|->)\s*(\w+)|\[([^\[\]]+)\]|@\s*(\d+)$)")
MAX_VALUE_BYTES = 65536


def has_gpu_code(objfile: gdb.Objfile) -> bool:
    owner = objfile.owner or objfile
    is_program = owner.filename == gdb.selected_inferior().progspace.filename
    place = "" if is_program else f" in {re.escape(owner.username or '')}"
    section = r"(\.hip_fatbin|\.llvm\.offloading|omp_offloading_entries)"
    return bool(re.search(rf"(?m) is {section}{place}$", quietly("info files")))


def declared_type(name: str, size: int) -> gdb.Type:
    """The type of the host's shadow of a variable; without that, words or bytes."""
    symbols = [gdb.lookup_global_symbol(name), *gdb.lookup_static_symbols(name)]
    variables = [it for it in symbols if it and it.is_variable]
    types = {
        str(it.type): it.type for it in variables if has_gpu_code(it.symtab.objfile)
    }
    fitting = [it for it in types.values() if it and it.sizeof == size]
    if len(fitting) == 1:
        return fitting[0]
    unit = gdb.lookup_type("unsigned char" if size % 4 else "unsigned int")
    show_text(f"[The debug info does not tell the type of {name}; taking {unit}]\n")
    return unit if size == unit.sizeof else unit.array(size // unit.sizeof - 1)


def placed(kind: gdb.Type, address: int) -> gdb.Value:
    return gdb.Value(address).cast(kind.pointer()).dereference()


def address_of(value: gdb.Value) -> int:
    if value.address is None:
        raise gdb.GdbError("That has no address. Name the structure that holds it.")
    return int(value.address)


def fetched(value: gdb.Value) -> gdb.Value:
    size = value.type.sizeof
    if size > MAX_VALUE_BYTES:
        raise gdb.GdbError(f"That is {size} bytes. Name a part, as in `array[0]@10`.")
    text = ask(f"memory {address_of(value)} {size}")
    return gdb.Value(bytes.fromhex(text), value.type)


def followed(value: gdb.Value) -> gdb.Value:
    is_pointer = value.type.strip_typedefs().code == gdb.TYPE_CODE_PTR
    return fetched(value) if is_pointer else value


def element(value: gdb.Value, index: int) -> gdb.Value:
    if value.type.strip_typedefs().code not in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ARRAY):
        raise gdb.GdbError(f"A value of type {value.type} has no elements.")
    return followed(value)[index]


def index_value(expression: str) -> int:
    """Refuses a device variable, of which gdb would take the host's shadow."""
    for name in re.findall(r"(?<![\w$.>:])[A-Za-z_]\w*(?:::\w+)*", expression):
        symbol = gdb.lookup_symbol(name)[0]
        if symbol and symbol.is_variable and not symbol.needs_frame and is_on_gpu(name):
            raise gdb.GdbError(
                f"{name} is on the GPU too. `rocm print {name}` first, and index with `$`."
            )
    return int(gdb.parse_and_eval(expression))


def is_on_gpu(name: str) -> bool:
    with contextlib.suppress(gdb.GdbError):
        return bool(ask(f"variable {name}"))
    return False


def member_of(value: gdb.Value, name: str) -> gdb.Value:
    member = followed(value)[name]
    if member.type.strip_typedefs().code == gdb.TYPE_CODE_REF:
        raise gdb.GdbError(f"`rocm print` does not follow the reference {name}.")
    return member


def selected(value: gdb.Value, selectors: str) -> gdb.Value:
    while selectors:
        selector = SELECTOR.match(selectors)
        if not selector:
            raise gdb.GdbError(f"`rocm print` does not understand {selectors!r}.")
        member, index, count = selector.groups()
        if member:
            value = member_of(value, member)
        elif index:
            value = element(value, index_value(index))
        else:
            value = placed(value.type.array(int(count) - 1), address_of(value))
        selectors = selectors[selector.end() :]
    return value


def print_variable(expression: str) -> None:
    """Print a __device__, __constant__ or __managed__ variable as each GPU has it.
    gdb's own `print` shows the host's shadow of it, which kernels do not change.
    Usage: rocm print [/FORMAT] [*]VARIABLE[.MEMBER|->MEMBER|[INDEX]]...[@COUNT]"""
    start = VARIABLE.match(expression)
    if not start:
        raise gdb.GdbError("Name a variable, as in `rocm print counts[3]`.")
    style, star, name = start.groups("")
    copies = [line.split() for line in ask(f"variable {name}").splitlines()]
    rest, at, count = expression[start.end() :].partition("@")
    for gpu, address, size in copies:
        try:
            value = placed(declared_type(name, int(size)), int(address))
            value = selected(value, rest.rstrip())
            value = selected(element(value, 0) if star else value, at + count)
            number = gdb.add_history(fetched(value))
            text = quietly(f"output {style}${number}")
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        place = f"  (GPU {gpu}, at {address_of(value):#x})" if len(copies) > 1 else ""
        show_text(f"${number} = {text}{place}\n")


# Stops.


class GpuStop(gdb.Breakpoint):
    """Stops at one of the reporting thread's probes, and prints the agent's note."""

    placed: ClassVar[list[GpuStop]] = []

    def __init__(self, probe: str, hint: str, is_wanted: Callable[[], bool]) -> None:
        super().__init__(f"-probe-stap rocm_gdb_agent:{probe}", internal=True)
        self.silent = True
        self.hint = hint
        self.is_wanted = is_wanted

    def stop(self) -> bool:
        if not self.is_wanted():
            return False
        show_text(f"\n{Mailbox.read().text()}{self.hint}\n")
        return True


def probe_text(argument: int) -> str:
    address = gdb.parse_and_eval(f"$_probe_arg{argument}")
    with setting("language", "c"):
        text = address.cast(gdb.lookup_type("char").pointer())
    return text.string("utf-8", "replace")


def place_stops(objfile: gdb.Objfile) -> None:
    if GpuStop.placed or not AGENT_LIBRARY.search(objfile.filename or ""):
        return
    GpuStop.placed += [
        GpuStop(
            "gpu_incident",
            "The GPU is stopped. See `rocm report`, `rocm waves` and `rocm wave N`.",
            lambda: probe_text(0) != "requested",
        ),
        GpuStop(
            "gpu_user_breakpoint",
            "See `rocm waves` and `rocm wave N`; `continue` resumes the waves.",
            lambda: bool(gdb.parameter("rocm-breakpoints")),
        ),
    ]


def kernel_names(demangled: str) -> list[str]:
    """The name whole, without its parameters, and without template arguments too."""
    depth, plain, parameters = 0, "", len(demangled)
    for index, character in enumerate(demangled):
        if character == "(" and depth == 0:
            parameters = index
        depth += character in "(<"
        plain += character if depth == 0 else ""
        depth -= character in ")>"
    return [demangled, demangled[:parameters], plain]


class Launch(gdb.Breakpoint):
    """Stops the thread that is about to launch a kernel."""

    def __init__(self, kernel: str) -> None:
        super().__init__("-probe-stap rocm_gdb_agent:dispatch")
        self.silent = True
        # Printed only at a stop, which `ignore` or `condition` may yet prevent.
        self.note = ""
        # As with `break`, the return type and outer namespaces may be left out.
        spelled = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", kernel)))
        self.pattern = re.compile(rf"(?:^|::|\s){spelled}$")

    def stop(self) -> bool:
        self.note = ""
        name = probe_text(0)
        names = [*kernel_names(name), probe_text(4)]
        if not any(map(self.pattern.search, names)):
            return False
        queue = int(gdb.parse_and_eval("$_probe_arg1"))
        packet = int(gdb.parse_and_eval("$_probe_arg3"))
        # hsa_kernel_dispatch_packet_t, whose grid is in threads.
        sizes = read_fields("<4x3H2x3I", packet)
        block = sizes[:3]
        grid = [-(-threads // max(size, 1)) for size, threads in zip(block, sizes[3:])]
        shape = ", ".join("({},{},{})".format(*three) for three in (grid, block))
        self.note = (
            f"\nBreakpoint {self.number}, launch of {printable(name)} "
            f"<<<{shape}>>> on queue {queue}\n"
        )
        return True


def show_launch(event: gdb.StopEvent) -> None:
    """Says what is launched, and goes up from the probe to the program's own code."""
    hits = getattr(event, "breakpoints", ())
    notes = "".join(hit.note for hit in hits if isinstance(hit, Launch))
    if not notes:
        return
    show_text(notes)
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None:
        library = gdb.selected_inferior().progspace.solib_name(frame.pc()) or ""
        in_runtime = AGENT_LIBRARY.search(library) or RUNTIME_LIBRARY.search(library)
        if not in_runtime and "__device_stub__" not in (frame.name() or ""):
            frame.select()
            break
        frame = frame.older()
    gdb.execute("frame")


def break_at_launch(kernel: str) -> None:
    """Stop the host when it launches a kernel, before the GPU starts on it.
    KERNEL is a name such as gemm, blas::gemm<float> or gemm(float*, int), or a symbol.
    Usage: rocm break KERNEL"""
    kernel = kernel.strip("'\"")
    if not kernel:
        raise gdb.GdbError("Name the kernel.")
    # Before the agent is loaded gdb complains of a missing probe, and only what a
    # command prints can be hidden.
    vars(gdb)["place_launch"] = lambda: Launch(kernel)
    quietly("python vars(gdb).pop('place_launch')()")
    number = max(point.number for point in gdb.breakpoints())
    show_text(f"Breakpoint {number} stops at launches of {printable(kernel)}.\n")


def has_statement(path: str, line: int) -> bool:
    """False only for a line that is known to be blank or a comment."""
    with contextlib.suppress(OSError, IndexError):
        text = pathlib.Path(path).read_bytes().splitlines()[line - 1]
        return not re.match(rb"\s*($|//|/\*|#)", text)
    return True


def misplacement(point: gdb.Breakpoint) -> str | None:
    """How a breakpoint on a line may have missed its mark, for that being GPU code."""
    wanted = re.search(r"(?:^|:|-line )(\d+)$", point.location or "")
    if not wanted:
        return None
    line = int(wanted[1])
    for place in point.locations:
        if re.search("__omp_offloading_|__device_stub__", place.function or ""):
            return f"is in the host's stand-in for the kernel of line {line}"
        source = gdb.find_pc_line(place.address or 0).symtab
        if not source or not place.source or not place.fullname:
            continue
        # One on a function's first line also moves, past the prologue.
        meant = gdb.decode_line(f"'{place.source[0]}':{line}")[1] or ()
        is_moved = all(it.line != line for it in meant)
        if (
            is_moved
            and has_statement(place.fullname, line)
            and has_gpu_code(source.objfile)
        ):
            return f"went to line {place.source[1]}, since line {line} has no host code"
    return None


EXAMINED: set[int] = set()


def warn_of_gpu_line(point: gdb.Breakpoint) -> None:
    """gdb moves a breakpoint to the next line that has host code, without a word."""
    if not point.visible or point.pending or point.number in EXAMINED:
        return
    EXAMINED.add(point.number)
    # Before gdb 13 a breakpoint does not tell its locations.
    with contextlib.suppress(gdb.error, AttributeError):
        if how := misplacement(point):
            show_text(
                f"Breakpoint {point.number} {how}. gdb cannot stop in GPU code.\n"
                "If that is meant, `rocm break KERNEL` stops at the launch, and with "
                "--breakpoints __builtin_debugtrap() stops a wave.\n"
            )


class RocmCommand(gdb.Command):
    def __init__(self, name: str, action: Callable[[str], None]) -> None:
        self.__doc__ = re.sub(r"\n +", "\n", action.__doc__ or "")
        super().__init__(f"rocm {name}", gdb.COMMAND_STATUS, gdb.COMPLETE_NONE)
        self.action = action
        self.takes_argument = not self.__doc__.endswith(f"rocm {name}")

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if argument and not self.takes_argument:
            raise gdb.GdbError("This command takes no argument.")
        self.action(argument)


class RocmPrefix(gdb.Command):
    """Inspect AMD GPUs through the ROCr debug agent."""

    def __init__(self) -> None:
        super().__init__("rocm", gdb.COMMAND_STATUS, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(
                f"Undefined rocm command: {argument!r}. Try `help rocm`."
            )
        gdb.execute("help rocm")


class RocmBreakpoints(gdb.Parameter):
    """This needs the agent's option --breakpoints."""

    set_doc = "Set whether gdb stops at __builtin_debugtrap() in a kernel."
    show_doc = "Show whether gdb stops at __builtin_debugtrap() in a kernel."

    def __init__(self) -> None:
        super().__init__("rocm-breakpoints", gdb.COMMAND_BREAKPOINTS, gdb.PARAM_BOOLEAN)
        self.value = True


def install_rocm_commands() -> None:
    # `rocr-debug gdb`, the library and a package may each bring a copy of this script.
    with contextlib.suppress(RuntimeError):
        gdb.parameter("rocm-breakpoints")
        return
    RocmBreakpoints()
    RocmPrefix()
    RocmCommand("agents", list_agents)
    RocmCommand("queues", list_queues)
    RocmCommand("code-objects", list_code_objects)
    RocmCommand("report", show_report)
    RocmCommand("waves", list_waves)
    RocmCommand("wave", show_wave)
    RocmCommand("break", break_at_launch)
    RocmCommand("print", print_variable)
    gdb.events.stop.connect(show_launch)
    gdb.events.breakpoint_created.connect(warn_of_gpu_line)
    # One in a library is placed only when that is loaded.
    gdb.events.breakpoint_modified.connect(warn_of_gpu_line)
    gdb.events.new_objfile.connect(lambda event: place_stops(event.new_objfile))
    for objfile in gdb.objfiles():
        place_stops(objfile)


install_rocm_commands()
