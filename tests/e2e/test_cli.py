"""The two programs as a user meets them, mistakes included."""

import json
import os
import random
import shutil
import socket
import struct
import time
from datetime import UTC, datetime

import pytest
from rig import (
    ALICE,
    JITSYM,
    JITSYMD,
    PRIVATE,
    ROOT,
    Child,
    Daemon,
    Minijit,
    jitsym,
    one_line,
    run,
    symbols,
)

DEAD_PID = 999999
SAFELY = (JITSYMD, "--probe-under", PRIVATE)


def verbs():
    lines = jitsym("--help").stdout.split("\n\n")[1].splitlines()
    return [line.split()[0] for line in lines]


def test_help_and_version():
    for program in (JITSYM, JITSYMD):
        assert run(program, "--help").stdout.startswith(f"Usage: {program.name} ")
        assert run(program, "--version").stdout.split()[0] == program.name
    assert {"status", "sync", "symbols", "lookup", "doctor"} <= set(verbs())
    for verb in verbs():
        assert jitsym(verb, "--help").stdout.startswith(f"Usage: jitsym {verb} ")


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ((*SAFELY, "--frobnicate"), "unknown option --frobnicate; see jitsymd --help"),
        ((*SAFELY, "--pid"), "--pid needs a value"),
        ((*SAFELY, "--pid", "12x"), "expected a process id"),
        ((*SAFELY, "--cgroup", "/tmp"), "expected a cgroup v2 directory"),
        ((*SAFELY, "--probe-under", "/absent"), "expected a directory that exists"),
        ((*SAFELY, "--runtime", "cobol"), "hotspot"),
        ((*SAFELY, "--runtime", "WASM"), "v8 or wasmtime"),
        ((*SAFELY, "--keep-age", "3M"), "minutes or months"),
        ((*SAFELY, "--keep-size", "1,5G"), "no comma"),
        ((JITSYM, "symbols", "1", "--at", "2999-01-01 10:00"), "a day that the calendar has"),
        ((JITSYM, "symbols", "1", "--at", "4000000000"), "still to come"),
        ((*SAFELY, "--ring-size", "3M"), "a power of two"),
        ((*SAFELY, "--keep-age", "soon"), "such as 90s"),
        ((*SAFELY, "stray"), "unexpected argument stray"),
        ((JITSYM,), "a command is missing"),
        ((JITSYM, "dance"), "unknown command dance; see jitsym --help"),
        ((JITSYM, "status", "-x"), "unknown option -x; see jitsym status --help"),
        ((JITSYM, "symbols"), "a pid is missing"),
        ((JITSYM, "symbols", "java"), "java is not a process id"),
        ((JITSYM, "lookup", "1", "xyz"), "xyz is not a hexadecimal address"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage_gives_one_line_and_status_2(command, says):
    assert says in one_line(run(*command, check=False), status=2)


def test_sizes_pids_runtimes_times_and_addresses_are_taken_as_people_type_them():
    assert jitsym("help", "record").stdout == jitsym("record", "--help").stdout
    first, second, other = Minijit(), Minijit(), Minijit()
    sizes = ("--ring-size", "1 MiB", "--journal-size", "1.5gb", "--keep-age", "1h30m")
    pids = f"{first.pid}, {second.pid}\n"
    daemon = Daemon("--pid", pids, "--runtime", "Java, node,DOTNET python,ITT", *sizes)
    for jit in (first, second, other):
        jit.load(0, 16, "f")
    daemon.sync()
    assert {row["pid"] for row in daemon.status()["processes"]} == {first.pid, second.pid}
    for at in ("now", "-0.0s", "0 s ago", datetime.now(UTC).isoformat(), str(time.time())):
        assert [symbol["name"] for symbol in symbols(first.pid, "--at", at)] == ["f"]
    saved = f'\ufeff"{first.area:#X}",{first.area + 1:x};\r\n\r\n'
    assert jitsym("lookup", first.pid, input=saved).stdout.split()[1::2] == ["f+0x0", "f+0x1"]


def test_no_privileges():
    assert "sudo" in one_line(run(*SAFELY, uid=ALICE, check=False))
    doctor = jitsym("doctor", uid=ALICE, check=False)
    assert doctor.returncode == 1
    assert "FAIL  privileges" in doctor.stdout


def test_a_kernel_is_not_judged_by_its_version():
    old = ("setarch", "--uname-2.6")
    assert run(*old, "uname", "-r").stdout.startswith("2.6.")
    assert "ok    BPF features" in run(*old, JITSYM, "doctor").stdout
    daemon = Daemon(prefix=old)
    jit = daemon.minijit()
    assert [jit.load(0, 16, "named")] == daemon.map_of(jit.pid)


def test_no_btf():
    hidden = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs /sys/kernel/btf && exec "$@"', "-")
    assert "CONFIG_DEBUG_INFO_BTF" in one_line(run(*hidden, *SAFELY, check=False))
    assert "FAIL  BTF" in run(*hidden, JITSYM, "doctor", check=False).stdout


def test_a_second_daemon_is_refused_and_the_first_goes_on(daemon):
    assert "another jitsymd" in one_line(run(*SAFELY, check=False))
    assert daemon.status()["pid"] == daemon.pid


def test_no_daemon_also_after_one_was_killed():
    Daemon().kill()
    for verb in ("status", "sync"):
        assert "start it with" in one_line(jitsym(verb, check=False))
    assert Daemon().status()["events"] == 0


def test_a_dead_pid(daemon):
    for command in ((*SAFELY, "--pid"), (JITSYM, "symbols"), (JITSYM, "lookup")):
        assert "no such process" in one_line(run(*command, DEAD_PID, check=False))
    assert "no such process" in jitsym("doctor", DEAD_PID, check=False).stdout


def test_status_symbols_and_lookup(daemon):
    jit = daemon.minijit()
    jit.load(0, 16, "first")
    jit.load(32, 100, 'say "hi"')
    daemon.sync()
    status = daemon.status()
    assert (status["events"], status["dropped"]) == (2, 0)
    row = next(line for line in jitsym("status").stdout.splitlines() if "perf-" in line)
    assert row.split() == f"{jit.pid} minijit itt 2 2 0 /tmp/perf-{jit.pid}.map".split()

    expected = {"start": hex(jit.area + 32), "size": 100, "name": 'say "hi"', "runtime": "itt"}
    assert symbols(jit.pid)[1].items() >= {**expected, "kind": "function", "tier": ""}.items()
    assert jitsym("symbols", jit.pid).stdout.split()[:6] == [
        f"{jit.area:x}",
        "16",
        "itt",
        "function",
        "-",
        "first",
    ]

    addresses = [hex(jit.area), f"{jit.area + 16:x}", hex(jit.area + 131)]
    names = ["first+0x0", "[unknown]", 'say "hi"+0x63']
    answers = [
        f"{int(address, 16):#x}\t{name}" for address, name in zip(addresses, names, strict=True)
    ]
    assert jitsym("lookup", jit.pid, *addresses).stdout.splitlines() == answers
    pipe = Child(JITSYM, "lookup", jit.pid)
    assert [pipe.ask(address) for address in addresses] == answers
    mixed = jitsym("lookup", jit.pid, input=f"oops\n{addresses[0]}\n", check=False)
    assert (mixed.returncode, mixed.stdout.splitlines()) == (1, answers[:1])
    assert "line 1: oops" in mixed.stderr


def test_doctor_on_files_and_processes(daemon):
    jit = daemon.minijit()
    jit.flood(7)
    assert "FAIL" not in jitsym("doctor").stdout
    assert "itt is supported" in jitsym("doctor", PRIVATE / "libnotify.so").stdout
    assert "has 7 symbols" in jitsym("doctor", jit.pid).stdout
    outside = daemon.minijit(shutil.copy(PRIVATE / "minijit", "/tmp/outside"))
    for subject, says in (
        (outside.pid, "--probe-under"),
        (Child("cat").pid, "no runtime"),
        (PRIVATE / "minijit-bare", "no runtime"),
        (ROOT / "LICENSE", "not an ELF file"),
        ("/tmp", "not a regular file"),
    ):
        result = jitsym("doctor", subject, check=False)
        assert result.returncode == 1
        assert says in result.stdout


def test_truncated_and_odd_elf_files_cost_only_their_process(daemon, scratch):
    whole, generator = (PRIVATE / "libnotify.so").read_bytes(), random.Random(2)
    (sections,) = struct.unpack_from("<Q", whole, 40)
    damaged = [whole[:length] for length in (1, 20, 64, 700, 5000, sections, sections + 100)]
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(12):
            at = generator.choice(
                [generator.randrange(1000), generator.randrange(sections, len(data))]
            )
            data[at] = generator.choice([0, 1, 0x7F, 0xFF])
        damaged.append(data)
    paths = [scratch / f"odd{n}.so" for n in range(len(damaged))]
    for path, data in zip(paths, damaged, strict=True):
        path.write_bytes(data)
        assert jitsym("doctor", path, check=False).returncode in (0, 1)
    script = (
        "import mmap, os, sys\n"
        "kept = [mmap.mmap(os.open(path, 0), 0, mmap.MAP_PRIVATE, 5) for path in sys.argv[1:]]\n"
        "print('mapped', flush=True); input()"
    )
    before = daemon.status()["inspected"]
    assert Child("python3", "-c", script, *paths).read() == "mapped"
    jit = daemon.minijit()
    assert daemon.status()["inspected"] >= before + len(paths)
    assert jit.flood(3) == daemon.map_of(jit.pid)


def connect():
    client = socket.socket(socket.AF_UNIX)
    client.connect("/run/jitsymd/control")
    return client


def test_bad_requests_and_a_client_that_never_reads_hold_up_nobody(daemon):
    jit = daemon.minijit()
    entries = jit.flood(100000)
    daemon.sync()
    with connect() as deaf, connect():
        deaf.sendall(json.dumps({"command": "symbols", "pid": jit.pid}).encode() + b"\n")
        for request in (b"\xff\xfe\n", b"[]\n", b'{"command": 7}\n', b"x" * 20000):
            with connect() as client:
                client.sendall(request)
                assert "error" in json.loads(client.recv(4096))
        entries.append(jit.load(100000 * 32, 16, "one more"))
        assert daemon.map_of(jit.pid) == entries
        assert len(symbols(jit.pid)) == len(entries)


def test_make_install_honours_prefix_and_destdir(scratch):
    build = f"BUILD={os.path.relpath(os.environ['JITSYM_BUILD'], ROOT)}"
    run("make", "-C", ROOT, "install", build, "PREFIX=/opt/j", f"DESTDIR={scratch}")
    assert {path.name for path in scratch.iterdir()} == {"etc", "opt"}
    for program in ("sbin/jitsymd", "bin/jitsym"):
        run(scratch / "opt/j" / program, "--version")
