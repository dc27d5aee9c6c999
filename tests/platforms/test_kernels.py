"""Other kernels, under QEMU."""

import json
import re

import churn
import guest
import perf
import pytest
from rig import ROOT

PREPARE = """
export PATH=/usr/bin:/bin:/usr/sbin PERF={perf}
mkdir /tmp/work && cd /tmp/work
cp {scratch}/jitsymd {scratch}/jitsym {scratch}/minijit .
uname -r >{scratch}/release
"""
PROFILE = """
./jitsym doctor >{scratch}/doctor-$1 2>&1 || true
./jitsymd --probe-under /tmp/work 2>{scratch}/log-$1 &
daemon=$!
until ./jitsym sync 2>/dev/null; do kill -0 $daemon; sleep 1; done
./jitsym record -F 500 -o {scratch}/out-$1 -- \\
    ./minijit 'churn 40 60000 1 0' exit 2>{scratch}/record-$1 || true
./jitsym status --json >{scratch}/status-$1
"""


def boot(linux, script, scratch):
    (scratch / "profile.sh").write_text(PROFILE.format(scratch=scratch))
    script = PREPARE.format(scratch=scratch, perf=perf.PERF) + script + f"\n: >{scratch}/ended"
    console = guest.run_script(script, scratch, linux)
    assert (scratch / "ended").exists(), console[-6000:]
    return tuple(map(int, re.match(r"(\d+)\.(\d+)", (scratch / "release").read_text()).groups()))


def test_a_kernel_that_is_too_old_is_told_what_it_lacks(scratch):
    commands = ("jitsym doctor", "jitsymd --probe-under /tmp/work")
    script = "\n".join(
        f"./{command} >{scratch}/{n} 2>&1 && exit" for n, command in enumerate(commands)
    )
    assert boot("5.10", script, scratch) == (5, 10)
    for n in range(len(commands)):
        lacks = "lacks bpf_get_attach_cookie, bpf_loop, bpf_find_vma, iterators over one task's"
        assert lacks in (scratch / str(n)).read_text()


@pytest.mark.unstable
def test_the_newest_kernel_runs_the_daemon_and_the_sampler(scratch):
    assert boot("newest", f"sh -e {scratch}/profile.sh all", scratch) >= (7, 0)
    assert "FAIL" not in (scratch / "doctor-all").read_text()
    status = json.loads((scratch / "status-all").read_text())
    assert (status["attach"], status["events"], status["dropped"]) == ("uprobe_multi", 160, 0)
    churn.assert_right(scratch / "out-all", rounds=40)


def test_a_sidecar_on_debians_kernel_works_with_the_overlay_and_asks_for_it_without(scratch):
    """As in a pod: a pid namespace, private folders, and only the manifest's capabilities."""
    manifest = (ROOT / "deploy/kubernetes/sidecar/sidecar.yaml").read_text()
    overlay = (ROOT / "deploy/kubernetes/components/sys-admin/kustomization.yaml").read_text()
    plain = re.search(r"add: \[(.*)\]", manifest)[1].lower().split(", ")
    added = re.findall(r"initContainers\S*/add/-, value: (\w+)", overlay)
    script = f"cat /proc/sys/kernel/perf_event_paranoid >{scratch}/paranoid\n"
    for name, capabilities in (("plain", plain), ("overlay", [*plain, *map(str.lower, added)])):
        kept = ",".join(f"+{capability}" for capability in capabilities)
        script += (
            "unshare --pid --fork --mount-proc sh -ec '"
            "for name in run var/lib/jitsymd; do mount -t tmpfs tmpfs /$name; done; "
            f"exec setpriv --bounding-set -all,{kept} sh -e {scratch}/profile.sh {name}'\n"
        )
    assert boot("6.1", script, scratch) == (6, 1)
    assert (scratch / "paranoid").read_text() == "3\n"
    for output in ("doctor-plain", "log-plain", "record-plain"):
        assert "CAP_SYS_ADMIN" in (scratch / output).read_text()
    assert "CAP_SYS_ADMIN" not in (scratch / "doctor-overlay").read_text()
    churn.assert_right(scratch / "out-overlay", rounds=40)
