"""Judges each caller and callee in a recording, by means that the unwinder does not use: another
disassembler, the memory of the living process, and Java's bytecode."""

import bisect
import functools
import itertools
import os
import re
import signal
import struct
from collections import defaultdict, namedtuple
from pathlib import Path

import capstone
import perf
from rig import IS_ARM64, as_entries, run, symbols

CUT, GAP = "[cut stack]", "[missing frames]"
SAMPLE, MMAP2, USER_PART = 9, 10, 2**64 - 512
STAND_IN, OUTLINE = 1 << 58, 1 << 57  # the bits of addresses in a chain that has inlined functions
BEFORE_THE_CHAIN = 0x103CF  # the bits of sample_type that each put a word there
CALL_LENGTH_MAX, ENTRY_SIZE_MAX, FOLLOWED_MAX = 8, 96, 3000
CALL_LENGTHS = (4,) if IS_ARM64 else range(2, CALL_LENGTH_MAX + 1)
# arm64's mnemonics, and what x86-64 calls the like.
X86_MNEMONICS = {
    r"bl(r\w*)?": "call",
    r"b(r(a\w+)?)?": "jmp",
    r"b\.\w+|[ct]bn?z": "jcc",
    r"ret\w*": "ret",
    r"brk|udf|dcps\d": "ud2",
}
# What is entered by a signal, by a changed return address, or from a call that it then retargets.
NOT_CALLED = re.compile(
    r"SafepointBlob|DeoptimizationBlob|ExceptionBlob|InlineCacheBuffer|I2C/C2I adapters"
    r"|vtable chunks|.*resolve_\w+_call.*|.*(ic_miss|wrong_method)\w*|.*rethrow.*"
    r"|(handle_exception_from_callee|unwind_exception) .*|__restore_rt|Builtins_NotifyDeoptimized"
)
WIPED = ({("add", "byte ptr [rax], al")}, {("int3", "")})  # what V8 leaves of code that it collects
NATIVE_FILE = re.compile(r"\.so\b|/bin/|dotnet$|vdso")
JAVA_METHOD = re.compile(r"\S+ ([\w.$/+]+)\.([\w$<>]+)\(.*")

Mapping = namedtuple("Mapping", "start end offset file")
# `address` is within the instruction, and `start` is the function's.
Place = namedtuple("Place", "address start name")


def chains(path, outlines):
    """Each call chain's addresses, by its time. perf shows them only as offsets in files.

    `outlines` gets the start of each code that has an outline, by where perf takes that to be.
    """
    data = Path(path).read_bytes()
    attributes, _, at, size = struct.unpack_from("<4Q", data, 24)
    (sample_type,) = struct.unpack_from("<Q", data, attributes + 24)
    before, end, found = 8 + 8 * (sample_type & BEFORE_THE_CHAIN).bit_count(), at + size, {}
    while at < end:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        if kind == SAMPLE:
            tid, time = struct.unpack_from("<IQ", data, at + 20)
            (count,) = struct.unpack_from("<Q", data, at + before)
            chain = struct.unpack_from(f"<{count}Q", data, at + before + 8)
            found[tid, time] = chain[chain.index(USER_PART) + 1 :] if USER_PART in chain else ()
        elif kind == MMAP2:
            start, size = struct.unpack_from("<2Q", data, at + 16)
            if start & OUTLINE:
                outlines[start - size] = start - OUTLINE
        at += length
    return found


@functools.cache
def place(address, line):
    name, _, offset = line.split(maxsplit=1)[1].rpartition("+0x")
    return Place(address, address - int(offset, 16), name) if name else Place(address, None, offset)


def stacks(path, made):
    """Each sample's frames in user space, leaf first, under the names that perf shows.

    `made` says when the code that is now at each start came there. A method is often compiled again
    into the place that it has left, so a frame that is older than that loses its start.
    """
    options = ("--max-stack=4096", "--ns", "-F", "tid,time,ip,sym,symoff", "--no-inline")
    text = run(perf.PERF, "script", "-i", path, *options, perf.NO_KERNEL).stdout
    outlines = {}
    addresses = chains(path, outlines)
    for head, *lines in (sample.splitlines() for sample in text.strip().split("\n\n")):
        tid, time = head.replace(".", "").rstrip(": ").split()
        if chain := addresses[int(tid), int(time)]:
            frames = itertools.starmap(place, zip(chain, lines[-len(chain) :], strict=True))
            physical = (
                Place(f.address - OUTLINE, outlines[f.start], f.name)
                if f.address & -OUTLINE == OUTLINE
                else f
                for f in frames
                if f.address & -OUTLINE != STAND_IN
            )
            yield tuple(
                f._replace(start=None) if made.get(f.start, 0) > int(time) else f for f in physical
            )


def in_x86_terms(address, size, mnemonic, operand):
    for pattern, like in X86_MNEMONICS.items():
        if re.fullmatch(pattern, mnemonic):
            return address, size, like, operand.split()[-1].lstrip("#") if operand else ""
    return address, size, mnemonic, operand


class MachineCode:
    """Of a process, which it stops."""

    def __init__(self, pid):
        os.kill(pid, signal.SIGSTOP)
        listed = symbols(pid)
        self.jit = sorted(as_entries(listed))
        self.made = {int(s["start"], 16): s["time"] for s in listed if not s["rundown"]}
        maps = Path(f"/proc/{pid}/maps").read_text()
        lines = re.findall(r"^(\w+)-(\w+) ..x. (\w+) \S+ \S+ *(.*)", maps, re.MULTILINE)
        self.mappings = [Mapping(*(int(n, 16) for n in line[:3]), line[3]) for line in lines]
        self.memory = f"/proc/{pid}/mem"
        self.decoder = (
            capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
            if IS_ARM64
            else capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        )
        self.reach = functools.cache(self.reach)

    def mapping_at(self, address):
        """None if there is no code, as with an interpreted method."""
        return next((m for m in self.mappings if m.start <= address < m.end), None)

    def is_jit(self, address):
        return not NATIVE_FILE.search(self.mapping_at(address).file)

    def jit_at(self, address):
        start, size, name = self.jit[bisect.bisect(self.jit, (address + 1,)) - 1]
        return (start, name) if start <= address < start + size else (None, "")

    def decode(self, address, size):
        """A library is read from its file, which has no breakpoints."""
        if not (mapping := self.mapping_at(address)) or mapping.file == "[uprobes]":
            return []
        size = min(size, mapping.end - address)
        in_file = NATIVE_FILE.search(mapping.file) and Path(mapping.file).exists()
        with open(mapping.file if in_file else self.memory, "rb") as source:
            offset = address - mapping.start + mapping.offset if in_file else address
            code = os.pread(source.fileno(), size, offset)
        if IS_ARM64 and code == b"\xcc" * 4:  # V8 pads with x86's bytes there too
            return [(address, size, "int3", "")]
        found = self.decoder.disasm_lite(code, address)
        return list(itertools.starmap(in_x86_terms, found) if IS_ARM64 else found)

    def describe(self, place):
        mapping = self.mapping_at(place.address)
        if mapping and not place.start:
            return f"{Path(mapping.file).name}+{place.address - mapping.start + mapping.offset:#x}"
        return f"{place.name[:90]}+{place.address - (place.start or 0):#x}"

    def reach(self, entry):
        """The instructions that jumps lead to from here, or None if they may lead anywhere."""
        seen, pending = set(), [entry]
        while pending:
            instructions = self.decode(pending.pop(), 256)
            if not instructions or len(seen) > FOLLOWED_MAX:
                return None
            for address, size, mnemonic, operand in instructions:
                following = None
                if address in seen or mnemonic in ("ret", "hlt", "ud2"):
                    break
                seen.add(address)
                if re.search(r"\bj", mnemonic):
                    if not operand.startswith("0x"):
                        return None
                    pending.append(int(operand, 16))
                    if mnemonic.endswith("jmp"):
                        break
                following = address + size
            pending += [following] if following else []
        return seen

    def leads_to(self, operand, callee):
        if not operand.startswith("0x"):
            return True
        target = int(operand, 16)
        name = self.jit_at(target)[1]
        if target == callee.start or callee.name in name or NOT_CALLED.fullmatch(name):
            return True
        reached, first = self.reach(target), callee.start or callee.address - CALL_LENGTH_MAX
        return reached is None or any(first <= a <= callee.address for a in reached)

    def may_call(self, caller, callee):
        """None if the caller's code is gone, or is an interpreter's, which calls by jumps."""
        if not self.mapping_at(caller.address) or caller.name == "Interpreter":
            return None
        start, name = self.jit_at(caller.address)
        if self.is_jit(caller.address) and (start != caller.start or caller.name not in name):
            return None
        if {i[2:] for i in self.decode(caller.address - 3, 4)} in WIPED:
            return None
        if NOT_CALLED.fullmatch(callee.name) or caller.name == "__restore_rt":
            return True
        # HotSpot makes a frame that it wants to replace return to a handler at the method's end.
        if any(
            re.fullmatch(r"0x\w+", operand)
            and self.jit_at(int(operand, 16))[1] == "DeoptimizationBlob"
            for *_, operand in self.decode(caller.address + 1, 15)
        ):
            return True
        calls = any(
            mnemonic == "call" and size == length and self.leads_to(operand, callee)
            for length in CALL_LENGTHS
            for _, size, mnemonic, operand in self.decode(caller.address + 1 - length, length)[:1]
        )
        return None if not calls and self.is_retired(caller) else calls

    def is_retired(self, code):
        """HotSpot has barred its entry, and lets its calls lead to code that it has since freed."""
        return self.is_jit(code.address) and any(
            mnemonic == "jmp"
            and operand.startswith("0x")
            and "wrong_method" in self.jit_at(int(operand, 16))[1]
            for _, _, mnemonic, operand in self.decode(code.start, ENTRY_SIZE_MAX)
        )


class Bytecode:
    """The names that each method invokes, as javap lists them."""

    def __init__(self, javap, class_path, names):
        methods = filter(None, map(JAVA_METHOD.fullmatch, names))
        classes = {m[1] for m in methods if not re.search(r"[/+]|\$\$Lambda|Proxy\d", m[1])}
        self.invoked, invoked, owner = defaultdict(set), set(), None
        listing = run(javap, "-c", "-p", "-cp", class_path, *classes, check=False).stdout
        for line in listing.splitlines():
            if found := re.search(r"// (?:Interface)?Method (?:\S+\.)?\"?([\w$<>]+)\"?:", line):
                invoked.add(found[1])
            elif found := re.match(r"(?:\w+ )*(?:class|interface) ([\w.$]+)", line):
                owner = found[1]
            elif found := re.match(r"  (?:\S.*?)??([\w.$]+)(?:\(| \{\})", line):
                name = {owner: "<init>", "static": "<clinit>"}.get(found[1], found[1])
                invoked = self.invoked[owner, name]
                invoked |= {"*"} if " native " in line else set()

    def may_call(self, caller, callee):
        """For a caller with nothing inlined. None if the JVM itself links the two."""
        above, below = JAVA_METHOD.fullmatch(caller.name), JAVA_METHOD.fullmatch(callee.name)
        if not above or not below or above.groups() not in self.invoked:
            return None
        if "java.lang.invoke." in above[1] + below[1] or "*" in self.invoked[above.groups()]:
            return None
        return below[2] in self.invoked[above.groups()]
