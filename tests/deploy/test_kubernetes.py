import json
import re
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import conda
import debian
import pytest
from rig import JITSYMD, ROOT, Child, Daemon, free_port, jitsym, run, wait_for

DEPLOY = ROOT / "deploy"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def tool(package, name):
    return conda.environment(package.replace("=", "-"), package) / "bin" / name


def test_a_real_api_server_accepts_the_manifests(scratch):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": (scratch / "log").open("w")}
    store, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    urls = (
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
    )
    run("openssl", "genrsa", "-out", scratch / "key", 2048)
    (scratch / "tokens").write_text("secret,admin,1,system:masters\n")
    with quiet["stderr"]:
        Child(tool("etcd", "etcd"), f"--data-dir={scratch}/etcd", *urls, **quiet)
        Child(
            tool("kubernetes-server=1.34", "kube-apiserver"),
            *(f"--etcd-servers={store}", "--bind-address=127.0.0.1", f"--secure-port={port}"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--cert-dir={scratch}/certificates", f"--token-auth-file={scratch}/tokens"),
            *(f"--service-account-{kind}-file={scratch}/key" for kind in ("key", "signing-key")),
            *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
            **quiet,
        )
    kubectl = (
        *(
            tool("kubernetes-client=1.34", "kubectl"),
            f"--server=https://127.0.0.1:{port}",
            "--token=secret",
        ),
        *("--insecure-skip-tls-verify", f"--cache-dir={scratch}/cache", "--warnings-as-errors"),
    )
    wait_for(lambda: run(*kubectl, "get", "namespace", "default", check=False).returncode == 0)
    for example in ("daemonset", "sidecar"):
        run(*kubectl, "apply", "--validate=strict", "-k", DEPLOY / "kubernetes" / example)
    objects = json.loads(run(*kubectl, "get", "daemonsets,deployments", "-A", "-o", "json").stdout)
    node, pod = (item["spec"]["template"]["spec"] for item in objects["items"])
    assert (node["hostPID"], pod["shareProcessNamespace"]) == (True, True)
    version = jitsym("--version").stdout.split()[1]
    for container in (node["containers"][0], pod["initContainers"][0]):
        assert container["image"] == f"localhost/jitsym:{version}"
        assert not container["securityContext"].get("privileged")
        assert {"livenessProbe", "readinessProbe"} <= container.keys()
        assert container["resources"]["limits"]["memory"]
        run(JITSYMD, *container["args"], "--version")
    for overlay in (DEPLOY / "kubernetes/overlays").iterdir():
        run(*kubectl, "apply", "--validate=strict", "-k", overlay)
        kind = "daemonsets" if overlay.name.startswith("daemonset") else "deployments"
        (item,) = json.loads(run(*kubectl, "get", kind, "-A", "-o", "json").stdout)["items"]
        pod = item["spec"]["template"]["spec"]
        context = pod.get("initContainers", pod["containers"])[0]["securityContext"]
        assert (
            "SYS_ADMIN" in context["capabilities"]["add"],
            context.get("seLinuxOptions") == {"type": "spc_t"},
        ) == (overlay.name.endswith("sys-admin"), overlay.name.endswith("selinux"))


def test_compose_accepts_the_example():
    compose = next(conda.environment("docker-compose", "docker-compose").rglob("docker-compose"))
    files = (f"--file={DEPLOY}/compose/{name}.yaml" for name in ("compose", "sys-admin", "selinux"))
    shown = run(compose, *files, "config", "--format", "json").stdout
    service = json.loads(shown)["services"]["jitsymd"]
    assert service["pid"] == "service:application"
    assert {"BPF", "SYS_ADMIN"} <= set(service["cap_add"])
    assert {"no-new-privileges", "label=type:spc_t"} <= set(service["security_opt"])


def test_promtool_accepts_the_metrics_and_they_count():
    port = free_port()
    daemon = Daemon("--metrics", port)
    jit = daemon.minijit()
    jit.flood(100)
    daemon.sync()
    with (
        socket.create_connection(("127.0.0.1", port)),
        DIRECT.open(f"http://127.0.0.1:{port}/metrics") as reply,
    ):
        text = reply.read().decode()
    promtool = debian.unpacked("debian-prometheus", "prometheus") / "usr/bin/promtool"
    run(promtool, "check", "metrics", input=text)
    values = {
        name: float(value) for name, value in re.findall(r"^(\w\S+) (\S+)$", text, re.MULTILINE)
    }
    assert values["jitsymd_events_total"] == values["jitsymd_symbols"] == 100
    assert (
        values["jitsymd_dropped_events_total"]
        == values['jitsymd_unsupported_builds{runtime="itt"}']
        == 0
    )
    assert values['jitsymd_processes{runtime="itt"}'] == 1
    assert values["jitsymd_publish_delay_seconds_count"] >= 1
    assert values["process_resident_memory_bytes"] > 1 << 20
    with pytest.raises(urllib.error.HTTPError, match="404") as refused:
        DIRECT.open(f"http://127.0.0.1:{port}/other")
    refused.value.close()
    assert listening_addresses(daemon.pid) == {f"0100007F:{port:04X}"}


def listening_addresses(pid):
    sockets = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for line in tables.splitlines())
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def test_there_is_no_listener_unless_one_is_asked_for(daemon):
    assert listening_addresses(daemon.pid) == set()
