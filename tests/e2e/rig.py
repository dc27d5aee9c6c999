"""Starting the daemon, jitsym and workloads. Everything here runs inside scripts/sandbox."""

import contextlib
import fcntl
import functools
import itertools
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote_from_bytes

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
# Private copies of runtimes, and what the tests build: the only files that are ever probed.
CACHE = Path(os.environ.get("JITSYM_CACHE", "/var/cache/jitsym-tests"))
PRIVATE = Path("/tmp/private")
JITSYMD = PRIVATE / "jitsymd"
JITSYM = PRIVATE / "jitsym"
STATE = Path("/var/lib/jitsymd")

PATIENCE = int(
    os.environ.get("JITSYM_PATIENCE", 180)
)  # seconds; only a test that has failed waits this long
SLOWDOWN = int(os.environ.get("JITSYM_SLOWDOWN", 1))  # of an emulated machine
IS_ARM64 = os.uname().machine == "aarch64"
ALICE, BOB = 61001, 61002
SLOT = 32  # the size of minijit's numbered functions


def as_user(uid):
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": [], "cwd": "/tmp"}


def run(*command, check=True, uid=None, **options):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, **as_user(uid), **options}
    result = subprocess.run([str(word) for word in command], **options)
    assert not check or result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result


def jitsym(*arguments, **options):
    return run(JITSYM, *arguments, **options)


def cached(name, make):
    """A directory in the cache, which `make` creates on first use."""
    directory = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".whole").exists():
            print(f"\ninstalling {name} into {CACHE}", file=sys.__stderr__)
            shutil.rmtree(directory, ignore_errors=True)
            make(directory)
            (directory / ".whole").touch()
    return directory


def python_package(requirement):
    """The directory into which that release is installed, without what it depends on."""

    def install(directory):
        command = (sys.executable, "-m", "pip", "install", "--no-deps", requirement)
        run(*command, "--target", directory, timeout=1800)

    return cached(requirement.replace("==", "-"), install)


def over_usr_lib(directory):
    """The start of a command for which /usr/lib also has that directory's files."""
    mount = f'mount -t overlay -o lowerdir={directory}:/usr/lib none /usr/lib && exec "$@"'
    return ("unshare", "--mount", "sh", "-c", mount, "sh")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def one_line(result, status=1):
    """The message of a command that was refused."""
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    (line,) = result.stderr.splitlines()
    return line


def status_field(pid, name):
    """A number from /proc/PID/status; sizes are in KiB."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0])


def give_next_pid(pid):
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))


@contextlib.contextmanager
def new_cgroup():
    """A cgroup v2 directory below our own. What runs in it is killed at the end."""
    mount = run("findmnt", "-n", "-f", "-t", "cgroup2", "-o", "TARGET").stdout.strip()
    own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    group = Path(f"{mount}{own}/jitsym-test-{os.urandom(4).hex()}")
    group.mkdir()
    try:
        yield group
    finally:
        (group / "cgroup.kill").write_text("1")
        wait_for(lambda: "populated 0" in (group / "cgroup.events").read_text())
        run("find", group, "-depth", "-type", "d", "-delete")


@functools.cache
def compiled(source, name, *options):
    """A C workload, where any user can run it."""
    run("cc", "-O2", "-D_GNU_SOURCE", "-o", PRIVATE / name, WORKLOADS / source, *options)
    return PRIVATE / name


def code_mappings(pid, file):
    """The (start, end, offset) of each executable mapping of a file."""
    lines = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    return [
        tuple(int(number, 16) for number in (*fields[0].split("-"), fields[2]))
        for fields in lines
        if fields[1] == "r-xp" and fields[5:] == [str(file)]
    ]


def breakpoints(pid, file=None):
    """The addresses at which a process's code differs from the file, by default its program."""
    file = file or os.readlink(f"/proc/{pid}/exe")
    found, mappings = [], code_mappings(pid, file)
    assert mappings
    with open(f"/proc/{pid}/mem", "rb") as memory, open(file, "rb") as original:
        for start, end, offset in mappings:
            for at in range(0, end - start, 4096):
                theirs = os.pread(memory.fileno(), 4096, start + at)
                right = os.pread(original.fileno(), 4096, offset + at)
                if theirs != right:
                    found += [start + at + i for i, byte in enumerate(right) if theirs[i] != byte]
    return found


def map_path(pid):
    return Path(f"/tmp/perf-{pid}.map")


def parse_map(text):
    """A list of (start, size, name), from our map or a runtime's."""
    fields = (line.split(" ", 2) for line in text.split("\n") if line)
    return [(int(start, 16), int(size, 16), name) for start, size, name in fields]


def read_map(pid):
    """Our map, sorted. It has to be valid UTF-8, whole and free of overlaps."""
    text = map_path(pid).read_bytes().decode()
    assert text == "" or text.endswith("\n")
    entries = sorted(parse_map(text))
    for (start, size, _), (following, _, _) in itertools.pairwise(entries):
        assert start + size <= following
    return entries


def symbols(pid, *arguments, **options):
    lines = jitsym("symbols", pid, "--json", *arguments, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def as_entries(listed):
    return [(int(symbol["start"], 16), symbol["size"], symbol["name"]) for symbol in listed]


class Child:
    """A process that talks in lines. Those that are left are killed after each test."""

    started = ()

    def __init__(self, *command, uid=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(
            [str(word) for word in command],
            start_new_session=True,
            **{**pipes, **as_user(uid), **options},
        )
        self.pid = self.process.pid
        Child.started += (self,)

    def send(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def has_output(self, timeout=0):
        poller = select.poll()
        poller.register(self.process.stdout, select.POLLIN)
        return bool(poller.poll(timeout * 1000))

    def read(self):
        assert self.has_output(PATIENCE), "no answer"
        line = self.process.stdout.readline().decode()
        assert line, f"it ended with status {self.process.wait(PATIENCE)}"
        return line.rstrip("\n")

    def ask(self, line):
        self.send(line)
        return self.read()

    def finish(self):
        """Closes its input and returns its exit status."""
        self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def kill(self):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        with self.process:
            pass


class Minijit(Child):
    """tests/workloads/minijit.c. `pid` is that of whichever process answered last."""

    def __init__(self, *command, **options):
        super().__init__(*(command or [PRIVATE / "minijit"]), **options)
        self.hear()

    def hear(self):
        pid, area = self.read().split()
        self.pid, self.area = int(pid), int(area, 16)

    def do(self, *words):
        self.send(" ".join(str(word) for word in words))
        self.hear()

    def load(self, offset, size, name):
        """Returns the entry that a map should have for it."""
        self.do("load", offset, size, quote_from_bytes(os.fsencode(name)))
        return (self.area + offset, size, name)

    def flood(self, count, offset=0, slots=None, prefix="f"):
        """Returns the entries that are left in the end."""
        slots = slots or count
        self.do("flood", offset, count, slots, prefix)
        last = range(max(count - slots, 0), count)
        return sorted((self.area + offset + n % slots * SLOT, SLOT, f"{prefix}_{n}") for n in last)


class Daemon(Child):
    """Returns once it is ready, and has dealt with the processes that were there before it."""

    runtimes = None  # the default for --runtime

    def __init__(self, *arguments, prefix=(), probe_under=(CACHE, PRIVATE), settle=True, **options):
        self.log_path = Path(f"/tmp/pytest-daemon-{len(Child.started)}.log")
        limits = [f"--probe-under={directory}" for directory in probe_under]
        assert limits
        if self.runtimes and not any(str(word).startswith("--runtime") for word in arguments):
            limits.append(f"--runtime={self.runtimes}")
        with self.log_path.open("w") as log:
            super().__init__(*prefix, JITSYMD, *limits, *arguments, stderr=log, **options)
        wait_for(lambda: "jitsymd: ready" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        if settle:
            self.sync()

    def log(self):
        return self.log_path.read_text()

    def sync(self):
        jitsym("sync")

    def status(self, **options):
        return json.loads(jitsym("status", "--json", **options).stdout)

    def describe(self, pid):
        """What `status` says of a process, or None."""
        return next((p for p in self.status()["processes"] if p["pid"] == pid), None)

    def runtime_of(self, pid):
        """What `status` says of a process's only runtime."""
        (runtime,) = self.describe(pid)["runtimes"]
        return runtime

    def names(self, pid):
        return {name for *_, name in self.map_of(pid)}

    def map_of(self, pid):
        self.sync()
        return read_map(pid)

    def minijit(self, *command, **options):
        """One whose probes are in."""
        child = Minijit(*command, **options)
        self.sync()
        return child

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)
        yield
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()
