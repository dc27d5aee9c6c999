"""The daemon and plain perf on Linux 6.1."""

import json

import churn
import guest
import perf
from rig import parse_map

GUEST = """
export PATH=/usr/bin:/bin
mkdir /tmp/work && cd /tmp/work
cp {scratch}/jitsymd {scratch}/jitsym {scratch}/minijit .
uname -r >{scratch}/release
./jitsymd --verbose --probe-under /tmp/work &
daemon=$!
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/jit
mkfifo input output
sh -c 'echo $$ >/sys/fs/cgroup/jit/cgroup.procs; exec ./minijit' <input >output &
jit=$!
exec 3>input 4<output
ask() {{ echo "$*" >&3; read -r _ <&4; }}
read -r _ <&4
until ./jitsym sync 2>/dev/null; do kill -0 $daemon; sleep 1; done
ask flood 4096 1000 1000 f
./jitsym sync
cp /tmp/perf-$jit.map {scratch}/map
# An emulated machine has no stable TSC, so perf's own clock stands still at times.
{perf} record -e cpu-clock -o unsteady.in true
./jitsym inject -i unsteady.in -o unsteady 2>{scratch}/warning
for scope in all cgroup; do
    [ $scope = all ] && only= || only='-G jit'
    {perf} record -a -g -k mono -e cpu-clock -F 500 $only -o $scope.in -- \\
        sh -c 'echo churn 40 60000 1 0 >&3; read -r _ <&4'
    ./jitsym inject -i $scope.in -o {scratch}/$scope 2>&1 | cat
done
./jitsym status --json >{scratch}/status
"""


def test_every_program_loads_and_itt_code_is_named_on_linux_6_1(scratch):
    console = guest.run_script(GUEST.format(scratch=scratch, perf=perf.PERF), scratch)
    assert (scratch / "status").exists(), console[-6000:]
    assert "no stable TSC" in (scratch / "warning").read_text()
    status = json.loads((scratch / "status").read_text())
    assert (scratch / "release").read_text().startswith("6.1.")
    assert (status["attach"], status["events"], status["dropped"]) == (
        "perf_event",
        1000 + 2 * 160,
        0,
    )
    assert [name for _, _, name in parse_map((scratch / "map").read_text())] == [
        f"f_{n}" for n in range(1000)
    ]
    for scope in ("all", "cgroup"):
        churn.assert_right(scratch / scope, rounds=40)
