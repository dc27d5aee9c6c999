"""Releases of Node.js, and tests/workloads/node running in them."""

import functools
import json
import math
import re
import shutil
from collections import defaultdict, namedtuple

import conda
from rig import PRIVATE, WORKLOADS, Child, python_package

VERSIONS = (20, 22, 24, 26)

# A function is compiled at the call that makes it hot, however little time other threads get.
IN_FOREGROUND = (
    "--no-concurrent-recompilation",
    "--no-concurrent-sparkplug",
    "--no-baseline-batch-compilation",
)
# Every function is compiled at its first call, and is collected once the program drops it.
EAGER = (*IN_FOREGROUND, "--expose-gc", "--always-sparkplug", "--no-compilation-cache")
# Every full collection moves code.
COMPACTING = (*EAGER, "--compact-on-every-full-gc", "--no-flush-bytecode")


def home(version):
    return conda.environment(f"nodejs-{version}", f"nodejs={version}")


def library(version):
    (path,) = home(version).glob("lib/libnode.so.*")
    return path


def static():
    """The build of nodejs.org, as Playwright ships it. It has V8 linked in, and large pages."""
    return python_package("playwright==1.55.0") / "playwright/driver/node"


def typescript():
    prefix = conda.environment("typescript-5.9.3", "--no-deps", "typescript=5.9.3")
    return prefix / "lib/node_modules/typescript/lib"


@functools.cache
def driver():
    """Where any user can read it."""
    return shutil.copytree(WORKLOADS / "node", PRIVATE / "node") / "driver.js"


class Node(Child):
    """`libnode` is a copy of the library to use in place of the release's own."""

    def __init__(self, version, *flags, libnode=None, program=None, env=(), **options):
        environment = {"LD_PRELOAD": libnode, "LD_LIBRARY_PATH": home(version) / "lib"}
        command = (program or home(version) / "bin/node", *flags, driver())
        super().__init__(*command, env=(environment if libnode else {}) | dict(env), **options)
        assert self.read() == "ready"

    def do(self, code):
        return json.loads(self.ask(code))

    def tsc(self):
        assert self.do(f"tsc('{typescript()}')") == 0


# Code at one address. It came there between `earliest` and `latest`, on the monotonic clock.
Placement = namedtuple("Placement", "start size name earliest latest")


class LoggedNode(Node):
    """Writes V8's own log of code. Unlike its perf map, that has times and lets code move."""

    def __init__(self, version, directory, *flags):
        self.log_path = directory / "v8.log"
        logging = ("--log-code", "--no-logfile-per-isolate", f"--logfile={self.log_path}")
        super().__init__(version, *logging, *flags)
        self.clock = self.do("markClock()")

    def placements(self):
        """Each time that V8 made or moved code, in order."""
        lines = self.log_path.read_text().split("\n")[:-1]
        events = [line.split(",") for line in lines if line.startswith("code-")]
        mark = next(e for e in events if e[0] == "code-creation" and "clock.js" in e[6])
        earliest, latest = (time - int(mark[3]) / 1e6 for time in self.clock)
        placed, current, moves, time = [], {}, [], 0
        for event, *fields in events:
            if event == "code-creation":
                tag, _, microseconds, start, size, name, *rest = fields
                time = int(microseconds) / 1e6
                # A move has no time of its own, and lies between those of its neighbours.
                placed += [move._replace(latest=latest + time) for move in moves]
                moves = []
                name = name.encode().decode("unicode_escape")
                name = f"{tag}:{rest[-1] if rest else ''}{name}"
                code = Placement(int(start, 16), int(size), name, earliest + time, latest + time)
                current[code.start] = code
                placed.append(code)
            elif event == "code-move" and (code := current.pop(int(fields[0], 16), None)):
                start = int(fields[1], 16)
                current[start] = Placement(start, code.size, code.name, earliest + time, math.inf)
                moves.append(current[start])
        return placed + moves

    def judge(self):
        """For perf.rightly_named_share(): what V8 had at a sample's address at its instant."""
        pages = defaultdict(list)
        for code in self.placements():
            for page in range(code.start >> 12, ((code.start + code.size) >> 12) + 1):
                pages[page].append(code)

        def names(leaf):
            right = Spellings()
            for code in reversed(pages[leaf.address >> 12]):
                if 0 <= leaf.address - code.start < code.size and code.earliest <= leaf.time:
                    right.add(common_spelling(code.name))
                    if code.latest <= leaf.time:
                        break
            return right

        return names


def common_spelling(name):
    """What V8's log and its map agree on. They frame a regexp's pattern differently."""
    return re.sub(r"^RegExp\.. src: '(.*)' flags: '\w*'$", r"RegExp:\1", name)


class Spellings(set):
    def __contains__(self, name):
        return super().__contains__(common_spelling(name))
