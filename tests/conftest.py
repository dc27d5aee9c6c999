import contextlib
import os
import shutil
import signal
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

pytest.register_assert_rewrite("rig", "perf", "churn", "cpython", "csharp_lines", "dotnet", "mono")

import debian  # noqa: E402
import perf  # noqa: E402
from manager import Manager  # noqa: E402
from rig import CACHE, PRIVATE, STATE, WORKLOADS, Child, Daemon, run  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--line-per-test", metavar="LABEL", help="for runs that share a terminal")
    parser.addoption("--versions", choices=("one", "others"), help="of a test's runtime; else all")


def pytest_collection_modifyitems(config, items):
    """A test's name decides which version is its one, so that each version gets a share of them."""
    if not (wanted := config.getoption("--versions")):
        return
    alike = defaultdict(list)
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        rest = {name: value for name, value in parameters.items() if name != "version"}
        key = f"{item.originalname}{rest}" if "version" in parameters else item.nodeid
        alike[key].append(item)
    ones = {group[zlib.crc32(key.encode()) % len(group)] for key, group in alike.items()}
    config.hook.pytest_deselected(items=[i for i in items if (i in ones) != (wanted == "one")])
    items[:] = [item for item in items if (item in ones) == (wanted == "one")]


class LinePerTest:
    """Shows progress in whole lines, which can mix with those of another run."""

    def __init__(self, label):
        self.label, self.done, self.total = label, 0, 0

    def pytest_collection_finish(self, session):
        self.total = len(session.items)

    def pytest_report_teststatus(self, report):
        return (report.outcome, "", "") if report.when == "call" else None

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.done += report.when != "teardown"
            progress = f"part {self.label} {self.done:3}/{self.total}"
            print(f"{progress} {report.outcome:7} {report.nodeid.split('/')[-1]}", flush=True)


def pytest_configure(config):
    if label := config.getoption("--line-per-test"):
        config.pluginmanager.register(LinePerTest(label))


def pytest_sessionstart():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    if os.environ.get("JITSYM_SANDBOX") != "inside":
        pytest.exit("these tests start a daemon, and run only in a sandbox: use make test", 2)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped under CI: {report.longrepr[2]}"
    if report.failed:
        logs = (child.log() for child in Child.started if isinstance(child, Daemon))
        report.sections += [("jitsymd", log) for log in logs]


@pytest.fixture(scope="session", autouse=True)
def programs():
    """Where any user can run them, wherever the checkout is."""
    CACHE.mkdir(parents=True, exist_ok=True)  # every daemon is told to probe under it
    PRIVATE.mkdir()
    for name in ("jitsymd", "jitsym", "libjitsym-itt.so"):
        shutil.copy(Path(os.environ["JITSYM_BUILD"]) / name, PRIVATE)
    if (prebuilt := Path(os.environ["JITSYM_BUILD"]) / "workloads").exists():
        shutil.copytree(prebuilt, PRIVATE, dirs_exist_ok=True)  # for a machine with no compilers
        return
    cc = ("cc", "-O2", "-D_GNU_SOURCE", "-fno-omit-frame-pointer", "-pthread", "-o")
    run(*cc, PRIVATE / "minijit", WORKLOADS / "minijit.c", WORKLOADS / "notify.c")
    run(*cc, PRIVATE / "minijit-bare", WORKLOADS / "minijit.c")
    run(*cc, PRIVATE / "libnotify.so", "-shared", "-fPIC", WORKLOADS / "notify.c")


@pytest.fixture(autouse=True)
def clean_slate(request):
    # A daemon starts far sooner if it loads only the BPF programs that a module needs.
    Daemon.runtimes = getattr(request.module, "SERVED", None)
    yield
    children, Child.started = Child.started, ()
    crashed = [
        c for c in children if isinstance(c, Daemon) and c.process.poll() not in (None, 0, -9)
    ]
    for child in reversed(children):
        child.kill()
    for path in [*Path("/tmp").glob("perf-*.map"), *STATE.iterdir()]:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    assert not crashed, crashed[0].log()


@pytest.fixture
def daemon():
    return Daemon()


@pytest.fixture
def scratch():
    """A directory that any user can write, and in which files may be probed."""
    with tempfile.TemporaryDirectory(dir=PRIVATE) as directory:
        os.chmod(directory, 0o777)
        yield Path(directory)


@pytest.fixture
def manager(scratch):
    with contextlib.closing(Manager(scratch / "notify")) as made:
        yield made


@pytest.fixture
def fill():
    """Leaves one of the sandbox's own file systems without room, for a block."""

    @contextlib.contextmanager
    def filled(mount):
        status = os.statvfs(mount)
        used = (status.f_blocks - status.f_bfree) * status.f_frsize
        run("mount", "-o", f"remount,size={used + status.f_frsize}", mount)
        filler = Path(mount) / "filler"
        try:
            filler.write_bytes(bytes(status.f_frsize))
            yield
        finally:
            run("mount", "-o", f"remount,size={status.f_blocks * status.f_frsize}", mount)
            filler.unlink()

    return filled


@pytest.fixture
def annotating_perf(monkeypatch):
    """Debian 13's perf crashes when it annotates any program, so there Debian 12's is used."""
    if "version 6.12." in run(perf.PERF, "--version").stdout:
        root = debian.system("debian-12-perf", debian.STABLE, "linux-perf")
        monkeypatch.setattr(perf, "PERF", str(debian.wrapped(root, "/usr/bin/perf")))
        monkeypatch.setenv("PERF", perf.PERF)
