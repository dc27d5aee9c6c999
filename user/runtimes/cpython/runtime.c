/* CPython's copy-and-patch JIT. Each trace is an executor, in a mapping of its own. */
#include "runtimes/cpython/cpython.h"

#include "runtimes/cpython/calls.h"
#include "runtimes/cpython/cpython.skel.h"

const struct runtime cpython_runtime = {
    .name = "cpython",
    .aliases = "python python3",
    .heap_reader = &cpython_heap_reader,
    .bpf_object = cpython_bpf__elf_bytes,
    .inspect = cpython_inspect,
    .starts_without_code = true,
    .decode = cpython_decode,
    .rundown = cpython_rundown,
    .release = cpython_forget_stubs,
    .decode_debug_data = cpython_decode_debug_data,
    .spell_method = cpython_spell_method,
    .unwind = cpython_unwind,
    .chores[CHORE_INTERPRETER] = {"_PyEval_EvalFrameDefault*|_TAIL_CALL_*"},
    .chores[CHORE_COMPILER] = {"_PyOptimizer_Optimize*|_PyJIT_Compile*"},
    .chores[CHORE_COLLECTOR] = {"_PyGC_Collect*|gc_collect_*|_Py_RunGC*"},
};
