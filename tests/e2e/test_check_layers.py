import sys

import pytest
from rig import ROOT, run

GOOD = {
    "user/base/a.c": "int a(void) { return 0; }",
    "user/arch/arm64/build.mk": "",
    "user/arch/arm64/a.h": "#ifdef __aarch64__",
    "user/runtimes/arm64.h": '#include "arch/arm64/a.h"',
    "user/cli/b.c": "int a(); int b() { return a(); }",
}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, ""),
        ({"user/base/a.c": "int b(); int a() { return b(); }"}, "in a circle"),
        ({"user/daemon/c.c": "int c, d, e = 1; static int f, g; int *h = &f;"}, "mutable statics"),
        ({"user/base/a.h": '#include "cli/b.h"'}, "may not include cli/b.h"),
        ({"bpf/probe.h": '#include "user/base/a.h"'}, "may not include user/base/a.h"),
        ({"bpf/probe.h": "#ifdef __TARGET_ARCH_x86"}, "may not use __TARGET_ARCH_x86"),
        ({"user/cli/b.h": '#include "arch/arm64/a.h"'}, "may not use arch/arm64"),
    ],
)
def test_each_kind_of_fault_is_found(change, fault, scratch):
    for name, text in (GOOD | change).items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_text(text)
        if name.endswith(".c"):
            run("cc", "-c", name, "-o", f"{name[:-2]}.o", cwd=scratch)
    result = run(sys.executable, ROOT / "scripts/check_layers.py", ".", cwd=scratch, check=False)
    assert (result.returncode, fault in result.stderr) == (bool(fault), True), result.stderr
