"""Keeps a daemon's descriptors from one start to the next, as systemd's fd store does."""

import os
import socket
import sys
import threading

from rig import Daemon

# Moves the descriptors to 3, 4 and so on, and becomes the daemon.
LAUNCHER = """
import fcntl, os, sys
given = [int(fd) for fd in sys.argv[1].split()]
spare = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 4096) for fd in given]
os.closerange(3, 4096)
for number, fd in enumerate(spare, 3):
    os.dup2(fd, number)
os.execve(sys.argv[2], sys.argv[2:], {**os.environ, "LISTEN_PID": str(os.getpid())})
"""


class Manager:
    def __init__(self, path):
        self.path, self.store = path, []
        self.delay = 0  # seconds that it takes to let go of a probe
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.caught_up = threading.Semaphore(0)
        self.thread = threading.Thread(target=self.listen)
        self.thread.start()

    def listen(self):
        while (message := socket.recv_fds(self.socket, 4096, 16))[0] != b"end":
            fields = dict(line.split("=", 1) for line in message[0].decode().splitlines())
            if "FDSTORE" in fields:
                self.store += [(fields["FDNAME"], fd) for fd in message[1]]
            elif "FDSTOREREMOVE" in fields:
                self.remove(fields["FDNAME"])
            elif "CAUGHT_UP" in fields:
                self.caught_up.release()
            elif "BARRIER" in fields:
                os.close(message[1][0])

    def remove(self, chosen=None):
        for name, fd in [item for item in self.store if chosen in (None, item[0])]:
            self.store.remove((name, fd))
            if self.delay and os.readlink(f"/proc/self/fd/{fd}").startswith("anon_inode:"):
                threading.Timer(self.delay, os.close, [fd]).start()
            else:
                os.close(fd)

    def start(self, *arguments, **options):
        self.socket.sendto(b"CAUGHT_UP=1", str(self.path))
        self.caught_up.acquire()
        fds = [fd for _, fd in self.store]
        environment = {
            **os.environ,
            "NOTIFY_SOCKET": str(self.path),
            "LISTEN_FDS": str(len(fds)),
            "LISTEN_FDNAMES": ":".join(name for name, _ in self.store),
        }
        prefix = (sys.executable, "-c", LAUNCHER, " ".join(map(str, fds)))
        return Daemon(*arguments, prefix=prefix, env=environment, pass_fds=fds, **options)

    def close(self):
        self.socket.sendto(b"end", str(self.path))
        self.thread.join()
        self.socket.close()
        self.delay = 0
        self.remove()
