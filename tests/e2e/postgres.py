"""Debian's PostgreSQL 15, on a unix socket or as a single process."""

import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import debian
from rig import PATIENCE, PRIVATE, Child, run, wait_for

NOBODY = 65534  # it refuses to run as root, and wants a user with a name
PACKAGES = """postgresql-15 postgresql-client-15 libpq5 libllvm14 libz3-4 libedit2 libicu72
    libldap-2.5-0 libsasl2-2 libxml2"""
SETTINGS = ("jit_above_cost=0", "fsync=off", "autovacuum=off", "max_parallel_workers_per_gather=0")
OPEN_CURSOR = "BEGIN; DECLARE c CURSOR FOR SELECT relname, relpages + 1 FROM pg_class; FETCH c"


def root():
    return debian.unpacked("debian-postgresql-15", *PACKAGES.split())


def program(name):
    return root() / "usr/lib/postgresql/15/bin" / name


def library():
    return root() / "usr/lib" / debian.TRIPLET / "libLLVM-14.so.1"


def environment():
    return {"LD_LIBRARY_PATH": debian.library_path(root()), "LC_ALL": "C"}


def new_directory():
    directory = Path(tempfile.mkdtemp(dir=PRIVATE))
    os.chown(directory, NOBODY, NOBODY)
    return directory


@functools.cache
def template():
    """A database with one wide table."""
    data, options = new_directory(), {"uid": NOBODY, "env": environment()}
    run(program("initdb"), "--no-sync", "--auth=trust", data, **options)
    columns = ", ".join(f"n * {k} % 1000 AS c{k}" for k in range(1, 21))
    script = f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 200000) n\nANALYZE\n"
    run(program("postgres"), "--single", "-D", data, "postgres", input=script, **options)
    return data


def arguments(data, settings):
    shutil.copytree(template(), data, dirs_exist_ok=True)
    run("chown", "-R", f"{NOBODY}:{NOBODY}", data)
    return ("-D", data, *(f"--{setting}" for setting in (*SETTINGS, *settings)))


class Standalone(Child):
    """A backend with no server, which runs each line."""

    def __init__(self):
        self.data = new_directory()
        command = (program("postgres"), "--single", *arguments(self.data, ()), "postgres")
        super().__init__(*command, uid=NOBODY, env=environment(), stderr=subprocess.STDOUT)

    def ask(self, line):
        self.send(f"{line}; SELECT 'answered'")
        while '"answered"' not in (answer := self.read()):
            assert "ERROR" not in answer

    def kill(self):
        super().kill()
        shutil.rmtree(self.data, ignore_errors=True)


class Server(Child):
    """With jit_profiling_support, its jitdumps go under `data`."""

    def __init__(self, *settings):
        self.data = new_directory()
        settings = ("listen_addresses=", f"unix_socket_directories={self.data}", *settings)
        variables = environment() | {"JITDUMPDIR": str(self.data)}
        command = (program("postgres"), *arguments(self.data, settings))
        super().__init__(*command, uid=NOBODY, env=variables, stderr=subprocess.DEVNULL)
        ready = (program("pg_isready"), "-h", self.data)
        wait_for(lambda: run(*ready, check=False, uid=NOBODY, env=environment()).returncode == 0)

    def kill(self):
        """Its children have sessions of their own, so it has to end them itself."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE)
        super().kill()
        shutil.rmtree(self.data, ignore_errors=True)


class Session(Child):
    """A client. `backend` is the process that serves it."""

    def __init__(self, server):
        options = ("-XqAt", "-v", "ON_ERROR_STOP=1", "-h", server.data, "postgres")
        super().__init__(program("psql"), *options, uid=NOBODY, env=environment())
        self.backend = int(self.ask("SELECT pg_backend_pid();"))

    def do(self, statements):
        self.send(f"{statements};\n\\echo answered")
        while self.read() != "answered":
            pass
