"""The outputs of a running daemon that tests/fixtures has samples of, and their members."""

from http.client import HTTPConnection

import cpython
import java
from rig import Daemon, free_port, jitsym


def members(value, path=""):
    """The type of each member at any depth, by its path. A null says nothing of its type."""
    found = {path: {type(value).__name__} - {"NoneType"}}
    children = (
        [(f"{path}.{name}", child) for name, child in value.items()]
        if isinstance(value, dict)
        else [(f"{path}[]", child) for child in value]
        if isinstance(value, list)
        else []
    )
    for inner, child in children:
        for name, types in members(child, inner).items():
            found[name] = found.get(name, set()) | types
    return found


def live_outputs():
    """What a running daemon says of a JVM, of CPython and of a C JIT."""
    port = free_port()
    daemon = Daemon("--metrics", port)
    jvm, python, jit = java.start(21, "Ratio"), cpython.Python("3.14"), daemon.minijit()
    jvm.ask(400)
    python.do("ratio(2, 6)")
    jit.flood(2)
    daemon.sync()
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    metrics = connection.getresponse().read().decode()
    connection.close()
    chosen = ((jvm, "Ratio.heavy"), (python, "heavy"), (jit, "f_1"))
    listings = (jitsym("symbols", c.pid, "--json", "--method", m).stdout for c, m in chosen)
    return {
        "status.json": jitsym("status", "--json").stdout,
        "symbols.json": "[" + ",\n".join("".join(listings).splitlines()) + "]\n",
        "metrics.txt": metrics,
    }
