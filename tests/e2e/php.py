"""PHP with opcache's JIT, as a program and as php-fpm, running tests/workloads/driver.php."""

import os
import socket
import struct
import tempfile
from pathlib import Path

import conda
import debian
from rig import PATIENCE, PRIVATE, WORKLOADS, Child, wait_for

SUITES = {"8.2": "bookworm", "8.4": "trixie"}
VERSIONS = (*SUITES, "8.5")
OWN_MAP, LOG_OF_TRACES = 1 << 4, 1 << 12 | 1 << 14  # bits of opcache.jit_debug
FCGI_BEGIN_REQUEST, FCGI_PARAMS, FCGI_STDIN, FCGI_STDOUT = 1, 4, 5, 6
FPM_SETTINGS = """
[global]
error_log = {directory}/log
"""
POOL_SETTINGS = """
[{name}]
listen = {directory}/{name}
user = root
pm = static
pm.max_children = 1
pm.max_requests = {requests}
catch_workers_output = yes
decorate_workers_output = no
"""


def root(version):
    if version not in SUITES:
        return conda.environment(f"php-{version}", f"php={version}")
    packages = (f"php{version}-{part}" for part in ("cli", "fpm", "opcache"))
    return debian.system(f"debian-php-{version}", SUITES[version], *packages)


def extension(version, name):
    (path,) = root(version).glob(f"usr/lib/php/*/{name}.so")
    return path


def jit_file(version):
    return extension(version, "opcache") if version in SUITES else root(version) / "bin/php"


def libraries():
    return debian.unpacked("debian-php-libraries", "php-parser") / "usr/share/php"


def command(version, program, jit, settings):
    """`settings` are opcache's."""
    settings = {"enable_cli": 1, "jit": jit, "jit_buffer_size": "32M"} | settings
    options = [f"-dopcache.{name}={value}" for name, value in settings.items()]
    options += ["-dopcache.file_update_protection=0", f"-dinclude_path={libraries()}"]
    if version not in SUITES:
        return (jit_file(version), "-n", *options)
    options += [f"-dzend_extension={jit_file(version)}"]
    options += [f"-dextension={extension(version, name)}" for name in ("ctype", "tokenizer")]
    return (
        *debian.loader(root(version)),
        root(version) / f"usr/{program}{version}",
        "-n",
        *options,
    )


class PHP(Child):
    """It answers each line with the value of that expression."""

    def __init__(self, version="8.4", jit="tracing", prefix=(), **settings):
        words = (*prefix, *command(version, "bin/php", jit, settings), WORKLOADS / "driver.php")
        self.log = Path(tempfile.mkdtemp(dir=PRIVATE)) / "log"
        with self.log.open("w") as log:
            super().__init__(*words, stderr=log)
        assert self.read() == "ready"


def fcgi_record(kind, content=b""):
    return struct.pack(">BBHHBx", 1, kind, 1, len(content), 0) + content


class FPM(Child):
    """The same for each request. Each pool has one worker, which ends after that many requests."""

    def __init__(self, version, jit, pools, **settings):
        self.directory = Path(tempfile.mkdtemp(dir=PRIVATE))
        text = FPM_SETTINGS.format(directory=self.directory) + "".join(
            POOL_SETTINGS.format(directory=self.directory, name=name, requests=requests)
            for name, requests in pools.items()
        )
        (self.directory / "fpm.conf").write_text(text)
        self.log = self.directory / "log"
        words = command(version, "sbin/php-fpm", jit, settings)
        super().__init__(*words, "-F", "-R", "-y", self.directory / "fpm.conf")
        wait_for(self.is_ready)

    def is_ready(self):
        assert self.process.poll() is None
        return self.log.exists() and "ready to handle connections" in self.log.read_text()

    def request(self, pool, line):
        values = {"SCRIPT_FILENAME": WORKLOADS / "driver.php", "REQUEST_METHOD": "GET", "ASK": line}
        pairs = ((name.encode(), os.fsencode(value)) for name, value in values.items())
        parameters = b"".join(
            struct.pack(">II", len(name) | 1 << 31, len(value) | 1 << 31) + name + value
            for name, value in pairs
        )
        output = b""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
            connection.settimeout(PATIENCE)
            connection.connect(str(self.directory / pool))
            connection.sendall(
                fcgi_record(FCGI_BEGIN_REQUEST, struct.pack(">H6x", 1))
                + fcgi_record(FCGI_PARAMS, parameters)
                + fcgi_record(FCGI_PARAMS)
                + fcgi_record(FCGI_STDIN)
            )
            while header := answer.read(8):
                _, kind, _, size, padding = struct.unpack(">BBHHBx", header)
                output += answer.read(size + padding)[:size] * (kind == FCGI_STDOUT)
        headers, body = output.decode().split("\r\n\r\n", 1)
        assert "Status:" not in headers, output
        return body
