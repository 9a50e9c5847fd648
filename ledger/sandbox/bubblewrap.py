"""The sandbox: new namespaces, in which only the listed files are there. docs/sandbox.md says what it allows."""

import os
import re
import shutil
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, time
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

import psutil

from ledger.agents.memory import MEMORY_VARIABLE, CaseMemory
from ledger.agents.processes import Process
from ledger.kernel.bundles import Bundle
from ledger.kernel.codes import Code
from ledger.kernel.errors import Unavailable
from ledger.kernel.fields import Mount
from ledger.sandbox import configuration, packages, seccomp, system
from ledger.sandbox.bundles import write_files
from ledger.sandbox.launcher import FIXED_ADDRESSES, MAX_FILE, RANDOM_ADDRESSES
from ledger.sandbox.mounts import AGENT_FOLDER, MEMORY_FOLDER, OUR_FOLDER
from ledger.sandbox.runtimes import LaunchedProcess, Variables
from ledger.stopping import is_out_of_files, too_many_files
from ledger.store.locks import scratch_folder

DEFAULT_MEMORY = 2  # GiB
MAX_PROCESSES = 256
_MOST_BOUND_APART = 100  # each takes time, and bubblewrap takes only so many arguments
_PORT = 18080  # on the sandbox's own network
URL = f"http://127.0.0.1:{_PORT}"  # of the gateway
SNAPSHOT = f"{OUR_FOLDER}/snapshot"
_TO_START = 60  # seconds
_ISOLATION = """
    --unshare-user --unshare-net --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --disable-userns
    --cap-drop ALL --die-with-parent --new-session --uid 1000 --gid 1000 --hostname sandbox
""".split()
_LAUNCHER = [
    sys.executable,
    "-IS",
    "-c",
    f"import sys; sys.path.append('{OUR_FOLDER}'); from ledger.sandbox.launcher import main; main()",
]
_LATEST_START = 2**33  # seconds since 1970. Many programs cannot hold a time after 2262, or before 1970
_ETC = {
    "hosts": "127.0.0.1 localhost sandbox\n",
    "passwd": "agent:x:1000:1000::/tmp:/bin/sh\n",
    "group": "agent:x:1000:\n",
}
_ADVICE = {  # by the signs, in an error, that it is needed
    r"No module named|cannot import name|No such file|Cannot find (module|package)|not found|can(not|'t) open": (
        "The sandbox has only the bundle, and the packages that the agent declares or else this Python's. "
        "Declare a package (PEP 723 or --requirements), or add a file with --include. A run can also have a --mount"
    ),
    r"Connect(ion)? ?[eE]rror|name resolution|Network is unreachable|Connection refused|fetch failed": (
        "The sandbox's only network is the gateway, at OPENAI_BASE_URL and ANTHROPIC_BASE_URL"
    ),
}
_REMEDY = (
    "Install bubblewrap 0.8 or later, as with `apt install bubblewrap`. Ubuntu 24.04 restricts it: load the profile "
    "bwrap-userns-restrict of the package apparmor-profiles, or set the sysctl "
    "kernel.apparmor_restrict_unprivileged_userns to 0. A container must allow user namespaces and mounts, and leave "
    "/proc unmasked. Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
    "systempaths=unconfined. Podman: the first two, and --security-opt unmask=ALL. With SELinux, add --security-opt "
    "label=disable. Kubernetes: hostUsers: false, procMount: Unmasked, and Unconfined as the seccompProfile and the "
    "appArmorProfile."
)


def no_sandbox(why: str) -> Unavailable:
    if is_out_of_files(why):
        return too_many_files()
    return Unavailable(Code.NO_SANDBOX, f"the sandbox cannot start: {why.strip().rstrip('.')}. {_REMEDY}")


def require_tools() -> tuple[str, bytes]:
    """Return the path of bubblewrap, and its filter of system calls."""
    calls = seccomp.program()
    if sys.platform != "linux" or calls is None:
        raise Unavailable(Code.NO_SANDBOX, "the sandbox needs Linux, on x86-64 or Arm64, with bubblewrap.")
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise no_sandbox("there is no bwrap on PATH")
    return os.path.abspath(bwrap), calls


class Sandbox:
    """The sandbox of one bundle. What it needs on disk lasts as long as `stack`.

    `mounts` has this machine's folder for each mount. `installed` is the folder of the agent's own packages, which
    then take the place of this Python's.
    """

    def __init__(
        self,
        bundle: Bundle,
        mounts: Mapping[Mount, Path],
        max_memory: float | None,
        stack: ExitStack,
        installed: Path | None = None,
        *,
        has_memory: bool = False,
    ) -> None:
        self._max_memory = max_memory or DEFAULT_MEMORY
        self._bwrap, self._filter = require_tools()
        self._clock_filter = seccomp.clock_filter()
        self.scratch = stack.enter_context(scratch_folder())
        # Mounts come last, so that nothing is ever mounted through a link that one of them holds.
        self._layout = [*_scratch_space(has_memory), *_system(self.scratch), *_own_packages(installed)]
        self._layout += _agent(bundle, mounts, self.scratch / "agent")
        self._layout += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", AGENT_FOLDER]
        with_programs = [mount.path for mount in mounts]
        if installed is not None:
            with_programs.append(str(system.package_folders()[0]))
        self._environment = {
            "PATH": system.search_path(with_programs),
            "HOME": "/tmp",
            "USER": "agent",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": ":".join([OUR_FOLDER, *system.user_packages()]),
        }
        if has_memory:
            self._environment[MEMORY_VARIABLE] = MEMORY_FOLDER

    def launched(
        self, words: Sequence[str], stdin: bytes, variables: Variables, today: date | None, memory: CaseMemory | None
    ) -> AbstractContextManager[LaunchedProcess]:
        return self._launched(self._layout, [RANDOM_ADDRESSES, *words], stdin, variables(URL), today, memory, ())

    def launched_alike(
        self,
        words: Sequence[str],
        stdin: bytes,
        today: date | None,
        memory: CaseMemory | None,
        snapshot: Path | None,
        descriptors: Sequence[int] = (),
    ) -> AbstractContextManager[LaunchedProcess]:
        """Start it as `snapshot.py` needs: at fixed addresses, and with none of a case's variables."""
        layout = self._layout if snapshot is None else ["--ro-bind", str(snapshot), SNAPSHOT, *self._layout]
        return self._launched(layout, [FIXED_ADDRESSES, *words], stdin, {}, today, memory, descriptors)

    @contextmanager
    def _launched(
        self,
        layout: Sequence[str],
        words: Sequence[str],
        stdin: bytes,
        variables: dict[str, str],
        today: date | None,
        memory: CaseMemory | None,
        descriptors: Sequence[int],
    ) -> Iterator[LaunchedProcess]:
        start = "" if today is None else str(_clock_start(today))
        ours, theirs = socket.socketpair()
        with ours, ExitStack() as received:
            with theirs, TemporaryFile() as calls:
                calls.write(self._filter)
                calls.seek(0)
                command = [self._bwrap, *_ISOLATION, "--seccomp", str(calls.fileno()), *layout, "--"]
                command += [*_LAUNCHER, str(theirs.fileno()), str(_PORT), start, self._clock_filter.hex()]
                command += ["" if memory is None else MEMORY_FOLDER, *words]
                # bubblewrap itself gets no other variables, since the agent can read those of its process.
                environment = self._environment | variables
                passed = (theirs.fileno(), calls.fileno(), *descriptors)
                try:
                    process = Process(command, stdin, "/", environment, pass_fds=passed)
                except OSError as error:
                    raise no_sandbox(f"{self._bwrap}: {error.strerror}") from None
            try:
                handed_out = _descriptors_from(ours)
                if handed_out and memory is not None:
                    received.callback(os.close, handed_out[1])
                    memory.fill(handed_out[1])
            except BaseException:
                process.wait(0)
                raise
            if not handed_out:
                raise no_sandbox(process.wait(1).stderr[-500:] or "it said nothing")
            ours.close()  # on which the launcher goes on
            with socket.socket(fileno=handed_out[0]) as listener:
                yield LaunchedProcess(process, listener)
            if memory is not None:
                memory.collect(handed_out[1])

    def token_for(self, case: str) -> str:
        """No other case can reach its port. So it can be the same each time, as it must if an error quotes it."""
        return sha256(f"token {case}".encode()).hexdigest()[:32]

    def excess_of(self, pid: int) -> str | None:
        """The kernel could bound all of a sandbox's processes only by a control group, which few users may make.

        So this is polled, and a case can be past a limit for a moment before it is killed.
        """
        try:
            processes = psutil.Process(pid).children(recursive=True)
        except psutil.Error:
            return None
        if len(processes) > MAX_PROCESSES:
            return f"had over {MAX_PROCESSES} processes"
        limit = self._max_memory * 2**30
        # The first sum is quick, but counts again and again what processes share.
        if sum(map(_resident, processes)) > limit and sum(map(_own_share, processes)) > limit:
            return f"took over {self._max_memory:g} GiB of memory (--max-memory)"
        return None

    def advice_on(self, line: str) -> str | None:
        return next((advice for signs, advice in _ADVICE.items() if re.search(signs, line)), None)


def _clock_start(today: date) -> int:
    """The clock runs on, so that a program's waits end. From noon, the day stays the same for twelve hours."""
    noon = datetime.combine(today, time(12), UTC)
    return min(max(0, int(noon.timestamp())), _LATEST_START)


def _descriptors_from(channel: socket.socket) -> list[int]:
    """Receive the listening socket, and any folder of the memory. Return none if the launcher did not get so far."""
    channel.settimeout(_TO_START)
    with suppress(OSError):
        _, descriptors, flags, _ = socket.recv_fds(channel, 1, 2)
        if flags & socket.MSG_CTRUNC:  # there was no room for them
            for descriptor in descriptors:
                os.close(descriptor)
            raise too_many_files()
        return descriptors
    return []


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0


def _own_share(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.memory_full_info().pss)
    return _resident(process)


def _scratch_space(has_memory: bool) -> list[str]:
    """All that can be written is in memory, and ends with the case."""
    # To the kernel, an agent that root started is still root, who may write to /proc/sys with no capability.
    words = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    folders = ["/tmp", "/dev/shm", AGENT_FOLDER]
    if has_memory:
        folders.append(MEMORY_FOLDER)
    for folder in folders:
        words += ["--size", str(MAX_FILE), "--tmpfs", folder]
    return words


def _system(scratch: Path) -> list[str]:
    readable = system.readable()
    real = [path for path in readable if not path.is_symlink()]
    bound = {Path(OUR_FOLDER, "ledger"): system.PACKAGE}  # by its place in the sandbox
    words = []
    for path in readable:
        if path.is_symlink() and system.is_within(path.resolve(), real):
            words += ["--symlink", str(path.resolve()), str(path)]
        else:
            bound[path] = path
    for place, source in bound.items():
        words += ["--ro-bind", str(source), str(place)]
    for link in system.links_to_the_interpreter():
        words += ["--symlink", str(link.resolve()), str(link)]

    demo = (system.PACKAGE / "demo").resolve()  # whose weather figures are the answers to the demo's cases
    for place, source in bound.items():
        if demo.is_relative_to(source.resolve()):
            hidden = str(place / demo.relative_to(source.resolve()))
            words += ["--tmpfs", hidden, "--remount-ro", hidden]

    for name, text in _ETC.items():
        (scratch / name).write_text(text)
        words += ["--ro-bind", str(scratch / name), f"/etc/{name}"]
    return words + _configuration(scratch / "etc", readable)


def _own_packages(installed: Path | None) -> list[str]:
    """Hide this Python's packages, so that the agent finds the same ones on every machine."""
    if installed is None:
        return []
    first, *others = system.package_folders()
    words = ["--ro-bind", str(installed), str(first)]
    for folder in others:
        words += ["--tmpfs", str(folder), "--remount-ro", str(folder)]
    for path in packages.lent_to_the_worker(installed):
        words += ["--ro-bind", str(path), f"{OUR_FOLDER}/{path.name}"]
    return words


def _configuration(folder: Path, readable: list[Path]) -> list[str]:
    """Bind copies, which are what was checked. A folder of them is bound whole, since each bind takes time."""
    folder.mkdir()
    for path, content in configuration.public_files().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    words = []
    for copy in sorted(folder.iterdir()):
        place = Path("/etc", copy.name)
        if not any(path.is_relative_to(place) for path in readable):  # which it would hide
            words += ["--ro-bind", str(copy), str(place)]
    return words


def _agent(bundle: Bundle, mounts: Mapping[Mount, Path], folder: Path) -> list[str]:
    """The bundle's files cannot be changed. Each is bound apart, so that the agent can still write beside them.

    With more than `_MOST_BOUND_APART` at the top level, the whole folder is bound, and is read-only.
    """
    write_files(bundle, folder)
    for mount in mounts:
        if mount.beside is not None:
            (folder / mount.beside).mkdir(parents=True)
    paths = sorted(folder.iterdir())
    words = []
    for path in paths if len(paths) <= _MOST_BOUND_APART else [folder]:
        words += ["--ro-bind", str(path), str(AGENT_FOLDER / path.relative_to(folder))]
    for mount, source in mounts.items():
        words += ["--ro-bind", str(source), mount.path]
        if mount.beside is not None:
            words += ["--ro-bind", str(source), f"{AGENT_FOLDER}/{mount.beside}"]
    return words
