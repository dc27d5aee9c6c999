"""What the user is told of a JIT that jitsymd cannot name."""

import shutil

import conda
import perf
from rig import Child, jitsym

SERVED = "v8,gdb"
LOOP = """console.log('ready');
function spin(x) { for (let i = 0; i < 1e6; i++) x = Math.imul(x, 31) + i | 0; return x }
for (let x = 0;;) x = spin(x)"""
FLAG = "--v8-flags=--perf-basic-prof"


def deno(*flags):
    child = Child(conda.environment("deno-2", "deno=2") / "bin/deno", "eval", *flags, LOOP)
    assert child.read() == "ready"
    return child


def test_deno_is_told_of_its_flag_which_helps(daemon, scratch):
    child = deno()
    doctor = jitsym("doctor", child.pid, check=False)
    record = perf.jitsym_record(scratch / "out", "-p", child.pid, "--", "sleep", 1, check=False)
    assert (doctor.returncode, record.returncode) == (1, 1)
    assert FLAG in doctor.stdout
    assert FLAG in record.stderr
    with perf.recording(scratch / "flagged", deno(FLAG).pid):
        Child("sleep", 1).finish()
    assert "spin" in perf.report(scratch / "flagged").most_common(1)[0][0]


def test_a_library_that_has_made_no_code_is_not_blamed(scratch):
    child = Child(shutil.copy("/bin/cat", scratch / "deno"))
    assert child.ask("started") == "started"
    assert FLAG not in jitsym("doctor", child.pid, check=False).stdout
