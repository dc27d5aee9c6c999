"""Ruby's YJIT, against the map that it writes with --yjit-perf."""

import bisect
import itertools
import os
import re
import struct

import debian
import perf
import pytest
import ruby
from common import CUT, ORDERS, assert_named, recording, started, whole_share
from rig import Daemon, as_entries, jitsym, map_path, parse_map, run, symbols
from ruby import Ruby

SERVED = "yjit"
PAGE = 16384
STUBS = "[JIT] YJIT exits and stubs"
COLLECTIONS = "RubyVM::YJIT.runtime_stats[:code_gc_count]"
WARM = "library(2) + outer(100)"


class OwnMap:
    """Which name YJIT's own map gives each byte. A later line overrides an earlier one."""

    def __init__(self, pid, *ancestors):
        lines = [line for p in (*ancestors, pid) for line in parse_map(map_path(p).read_text())]
        assert STUBS not in {name for *_, name in lines}
        self.pid, self.region = pid, lines[0][0] & -4096
        pages, previous = {}, None
        for line in lines:
            page = (line[0] - self.region) // PAGE
            # Only after a code GC does it come back to a page, or to the start of this one.
            if page != previous or line[0] < pages[page][-1][0] - 64:
                pages[page] = []
            pages[page].append(line)
            previous = page
        self.names, self.starts = {}, []
        for start, size, name in itertools.chain(*(pages[page] for page in sorted(pages))):
            self.names |= dict.fromkeys(range(start, start + size), name)
            self.starts += [start] * (size > 0)
        self.starts.sort()

    def entered_at(self, address):
        """An entry is in no line. It runs on into its method's block, or jumps to one."""
        with open(f"/proc/{self.pid}/mem", "rb") as memory:
            code = os.pread(memory.fileno(), 200, address)
        jumps = re.finditer(rb"\xe9(?=(....))", code, re.DOTALL)
        targets = [address + jump.start() + 5 + struct.unpack("i", jump[1])[0] for jump in jumps]
        following = self.starts[bisect.bisect(self.starts, address) :][:1]
        return {self.names.get(target) for target in (*following, *targets[:1])}

    def right_names(self, address):
        if (address - self.region) % PAGE >= PAGE // 2:
            return {STUBS}
        return {self.names[address]} if address in self.names else self.entered_at(address)


def started_with_own_map(order, version, warm, *options):
    """YJIT opens its map only for a moment at a time, so the daemon would replace it."""
    return started(order, lambda: Ruby(version, "--yjit-perf", *options), warm, "--no-maps")


def label_of(name):
    """What 3.3's map and ours have in common. It has Class#label, and no file."""
    name = (name or "").removeprefix("[JIT] ")
    return name.rsplit("@", 1)[0] if re.search(r"@.*:\d+$", name) else name.rsplit("#", 1)[-1]


def assert_samples_named(path, version, own):
    def judge(leaf):
        right = own.right_names(leaf.address)
        if version == "3.3" and label_of(leaf.name) in map(label_of, right):
            return {leaf.name}
        return right

    assert_named(path, judge)


def assert_blocks_named(version, own):
    """Compares byte by byte. Returns the names of the blocks that have none of ours."""
    jitsym("sync")
    same = label_of if version == "3.3" else str
    ours = {}
    for start, size, name in as_entries(symbols(own.pid)):
        ours |= dict.fromkeys(range(start, start + size), same(name))
    theirs = {name: same(name) for name in set(own.names.values())}
    shared = ours.keys() & own.names.keys()
    wrong = [(hex(a), ours[a], own.names[a]) for a in shared if ours[a] != theirs[own.names[a]]]
    assert not wrong, (len(wrong), sorted(wrong)[:5])
    print(f"{len(shared)} of the {len(own.names)} bytes in its own map are named")
    assert shared
    return [own.names[start] for start in own.starts if start not in ours]


@pytest.mark.parametrize("version", ruby.VERSIONS)
@pytest.mark.parametrize("order", ORDERS)
def test_rdoc_and_rexml_have_the_names_of_yjits_own_map(order, version, scratch):
    daemon, child = started_with_own_map(order, version, lambda c: c.ask(WARM))
    own = OwnMap(child.pid)
    unnamed = assert_blocks_named(version, own)
    assert len(own.starts) > 5000
    assert len(unnamed) <= 0.002 * len(own.starts)  # those that were freed before the probes
    with recording(scratch / "data", child.pid):
        child.ask("library_for(3.5)")
    assert_samples_named(scratch / "data", version, OwnMap(child.pid))
    assert daemon.describe(child.pid)["skipped"] == 0
    assert whole_share(perf.folded(scratch / "data"), "__libc_start_main") >= 0.99


@pytest.mark.parametrize("version", ruby.VERSIONS)
def test_a_methods_blocks_share_its_file_and_line_and_one_row_of_the_report(version, scratch):
    _, child = started("daemon first", lambda: Ruby(version), lambda c: c.ask(WARM))
    with recording(scratch / "data", child.pid):
        child.ask("outer(4000)")
    file, line = child.ask("method(:inner).source_location.first(2).join(' ')").split()
    pieces = [s for s in symbols(child.pid) if s["name"].startswith("[JIT] inner@")]
    assert {(s["file"], s["line"]) for s in pieces} == {(file, int(line))}
    stacks = perf.folded(scratch / "data")
    assert {f for s in stacks for f in s if f.startswith("inner@")} == {f"inner@{file}:{line}"}
    assert whole_share(stacks, "__libc_start_main") >= 0.99
    for stack in (stack for stack in stacks if CUT not in stack):
        for caller, callee in itertools.pairwise(stack):
            if callee.startswith("inner@"):
                assert caller == "rb_vm_exec", stack


@pytest.mark.parametrize("version", ruby.VERSIONS)
@pytest.mark.parametrize("order", ORDERS)
def test_pages_that_the_code_gc_frees_and_fills_again_have_their_new_names(order, version, scratch):
    def churn(child):
        child.ask(f"define('old', 5, 40) until {COLLECTIONS} > 0; GC.disable")
        child.ask("define('older', 10, 40)")
        child.ask("$kept = ObjectSpace.each_object(Class).to_a; GC.enable; GC.compact; 0")

    options = ("--yjit-code-gc", "--yjit-exec-mem-size=1")
    _, child = started_with_own_map(order, version, churn, *options)
    own = OwnMap(child.pid)
    assert any("older" in name for name in own.names.values())
    assert [name for name in assert_blocks_named(version, own) if "older" in name] == []
    child.ask("RubyVM::YJIT.code_gc")
    jitsym("sync")
    assert sum(s["size"] for s in symbols(child.pid)) < 8 * PAGE
    collections = child.ask(COLLECTIONS)
    with recording(scratch / "data", child.pid):
        child.ask("define('new', 20, 200_000)")
    assert child.ask(COLLECTIONS) == collections  # its own map has no times
    assert_samples_named(scratch / "data", version, OwnMap(child.pid))
    assert any("new19" in name for name in perf.report(scratch / "data"))


@pytest.mark.parametrize("version", ruby.VERSIONS)
@pytest.mark.parametrize("order", ORDERS)
def test_a_forked_worker_has_its_parents_code_and_its_own(order, version, scratch):
    def warm(child):
        child.ask(WARM)
        child.fork()

    _, child = started_with_own_map(order, version, warm)
    with recording(scratch / "data", child.pid):
        child.ask("library(1) + define('forked', 20, 200_000)")
    assert_samples_named(scratch / "data", version, OwnMap(child.pid, child.process.pid))
    assert any("forked19" in s["name"] for s in symbols(child.pid))
    assert not any("forked" in s["name"] for s in symbols(child.process.pid))


def test_a_rundown_amid_compiling_loses_no_block():
    child = Ruby("3.4", "--yjit-perf", "--yjit-call-threshold=1")
    child.ask("GC.disable")
    child.send("$busy = Thread.new { n = 0; define('m', 5, 3) until $done || (n += 1) > 3000 }; 0")
    child.read()
    Daemon("--no-maps")
    child.ask("$done = true; $busy.join; 0")
    own = OwnMap(child.pid)
    assert "[JIT] m4@m.rb:5" in own.names.values()
    assert [name for name in assert_blocks_named("3.4", own) if "@m.rb" in name] == []


def test_status_says_when_yjit_is_off_until_the_program_turns_it_on(daemon):
    child = Ruby(yjit=False)
    daemon.sync()
    assert "YJIT is off" in daemon.runtime_of(child.pid)["note"]
    child.ask("RubyVM::YJIT.enable; outer(100)")
    assert any(name.startswith("[JIT] inner@") for name in daemon.names(child.pid))
    assert not daemon.runtime_of(child.pid).get("note")


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--strip-all", "no symbols for it"),
        ("--strip-debug", "no debug information"),
        ("--rename-section=.comment=.gnu_debugaltlink", "no debug information of its own"),
    ],
)
def test_a_ruby_without_its_symbols_or_its_own_dwarf_is_refused(option, reason, scratch):
    run("objcopy", option, ruby.library("3.4"), scratch / "libruby.so")
    result = jitsym("doctor", scratch / "libruby.so", check=False)
    assert (result.returncode, reason in result.stdout) == (1, True), result.stdout


def test_debians_ruby_is_refused_for_its_version():
    library = debian.unpacked("debian-ruby", "libruby3.1").glob("usr/lib/*/libruby-3.1.so.3.1")
    result = jitsym("doctor", *library, check=False)
    assert result.returncode == 1
    assert "Ruby 3.1 is not supported; supported: 3.3 to 4.0" in result.stdout
