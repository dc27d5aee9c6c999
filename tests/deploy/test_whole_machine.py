"""`record -a` and `top` on Linux 6.1, with Java, Node and .NET in containers at once."""

import json
import re
import shutil
from collections import Counter

import dotnet
import guest
import java
import node
import perf
from rig import CACHE, WORKLOADS, jitsym, run
from top import rows_of

GUEST = """
export PATH=/usr/bin:/bin HOME=/tmp TMPDIR=/tmp
mkdir /tmp/work && cd /tmp/work
trap "cat *.log" EXIT
cp {scratch}/jitsymd {scratch}/jitsym .
limit=--probe-under={cache}

# A container has its own namespaces and /tmp, and a cgroup that is named as Docker's are.
contain() {{
    name=$1 group=/sys/fs/cgroup/docker-$(printf "$2%.0s" $(seq 64)).scope
    shift 2
    mkdir $group
    mkfifo $name.in $name.out
    sh -c 'echo $$ >$0/cgroup.procs && exec "$@"' $group \\
        unshare --pid --fork --kill-child --mount --mount-proc --uts --ipc --net \\
        sh -c 'cd {scratch} && mount -t tmpfs tmpfs /tmp && mkdir -p {scratch} &&
               mount --no-canonicalize --bind . {scratch} && exec "$@"' sh "$@" \\
        <>$name.in 1<>$name.out &
    read -r _ <$name.out
}}
ask() {{ echo "$2" >$1.in; read -r _ <$1.out; }}
# Each call is a recording, in which a container also starts and ends.
record() {{
    ./jitsym record $limit -a -F 99 -o {scratch}/$1 2>$1.log &
    recorder=$!
    until grep -q Ctrl-C $1.log; do kill -0 $recorder; sleep 1; done
    contain $1 $2 {node} {scratch}/node/driver.js
    ask $1 'spend(light, 6000)'
    echo 1 >$group/cgroup.kill
    kill $recorder
    wait $recorder
    ./jitsym top $limit -d 5 --limit 100 >{scratch}/$1.top
}}

contain java a {java} -Xlog:disable -Xshare:auto -XX:+UseSerialGC -cp {scratch}/classes Ratio
contain node b {node} {scratch}/node/driver.js
contain dotnet c {dotnet} {scratch}/managed/Callers.dll
ask java 400
ask node 'spend(heavy, 1000)'
ask dotnet 'hot 1'
echo 1000000000 >java.in
echo 'spend(heavy, 1e9)' >node.in
echo 'hot 10000000' >dotnet.in

record alone d
./jitsymd $limit &
until ./jitsym sync 2>/dev/null; do kill -0 $!; sleep 1; done
record served e
touch {scratch}/finished
"""
HOT = {
    "a": ("hotspot", r"Ratio\.heavy\(long\)", r"Ratio\.main\("),
    "b": ("v8", r"heavy \S*heavy\.js:1:16", r"driver\.js"),
    "c": ("coreclr", r"Callers(\.|::)Hot\(", r"Callers(\.|::)Main\("),
}
BRIEF = ("v8", r"light \S*light\.js", r"driver\.js")


def test_the_whole_machine_is_named_with_and_without_the_daemon(scratch):
    dotnet.build("Callers", WORKLOADS / "Callers.cs")
    for directory in (java.classes(), node.driver().parent, dotnet.BUILT):
        shutil.copytree(directory, scratch / directory.name)
    programs = {
        "java": java.tool(21, "java"),
        "node": node.home(22) / "bin/node",
        "dotnet": dotnet.root(9) / "dotnet",
    }
    console = guest.run_script(GUEST.format(scratch=scratch, cache=CACHE, **programs), scratch)
    print(console[-8000:])
    assert (scratch / "finished").exists()
    for way in ("alone", "served"):
        rows = rows_of((scratch / f"{way}.top").read_text())
        stacks = perf.folded(scratch / way)
        by_perf = run(perf.PERF, "script", "-i", scratch / way, "-F", "ip,sym").stdout
        print((scratch / f"{way}.top").read_text(), jitsym("report", "-i", scratch / way).stdout)
        for letter, (runtime, function, _) in HOT.items():
            narrowed = jitsym("report", scratch / way, "--json", "--container", letter).stdout
            assert re.search(function, json.loads(narrowed)["functions"][0]["title"])
            first = next(row for row in rows if row.container == letter * 12)
            assert (first.runtime, bool(re.search(function, first.function))) == (runtime, True)
        for _, function, caller in (*HOT.values(), BRIEF):
            hot = [stack for stack in stacks.elements() if re.search(function, stack[-1])]
            called = Counter(bool(re.search(caller, " ".join(stack))) for stack in hot)
            assert called[True] >= 0.95 * len(hot) > 20, (way, function)
            assert re.search(function, by_perf), (way, function)
