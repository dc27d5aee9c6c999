/*
 * oneDNN's kernels. It reports them through ITT only if a collector is loaded, so the probe goes on
 * the function that checks for one. It keeps no list of its kernels, so there is no rundown.
 */
#include "runtimes/runtime.h"
#include "binary/stripped.h"

#include "bpf/runtimes/onednn/event.h"
#include "runtimes/onednn/onednn.skel.h"

#define REGISTER_JIT_CODE "_ZN4dnnl4impl3cpu9jit_utils17register_jit_codeEPKvmPKcS6_"
#define UNIQUE_ID "_ZZN4dnnl4impl3cpu9jit_utils17register_jit_codeEPKvmPKcS6_E9unique_id"
#define GET_JIT_DUMP "_ZN4dnnl4impl12get_jit_dumpEv"
#define ITT_FUNCTIONS_MAX 8
#define THREADS_MAX 1024

/* A kernel whose name lacks its serial number, which its thread's next event brings. */
struct waiting {
    uint32_t tid, dropped;
    struct onednn_kernel kernel;
};

typedef VECTOR(struct waiting) waiting_list;

static const struct code_class kernel_class = {"onednn", "", KIND_FUNCTION};

static bool is_among(const function_list *functions, uint64_t address)
{
    VECTOR_FOREACH (function, functions)
        if (function->address == address)
            return true;
    return false;
}

/*
 * ITT's loader is the function that uses the text "INTEL_JIT_PROFILER64". iJIT_IsProfilingActive
 * and iJIT_NotifyEvent call it, or have it inlined, and only register_jit_code calls them both.
 */
static int find_in_stripped(struct elf_file *file, struct elf_symbol *ret)
{
    AUTO_VECTOR function_list itt = {}, seen = {};
    int r = stripped_users_of_bytes(file, LITERAL("INTEL_JIT_PROFILER64"), &itt), found = 0;

    if (r == 0 && itt.count == 1) {
        uint64_t loader = itt.items[--itt.count].address;

        r = stripped_users_of_address(file, loader, &itt);
    }
    for (size_t i = 0; r == 0 && i < MIN(itt.count, ITT_FUNCTIONS_MAX); i++) {
        AUTO_VECTOR function_list callers = {};

        r = stripped_users_of_address(file, itt.items[i].address, &callers);
        VECTOR_FOREACH (caller, &callers) {
            if (is_among(&seen, caller->address) && !is_among(&itt, caller->address) &&
                found++ == 0)
                *ret = *caller;
            VECTOR_PUSH(&seen, *caller);
        }
    }
    return r ?: found == 1 ? 0 : -ENOENT;
}

static int inspect(struct elf_file *file, struct build *build)
{
    struct onednn_layout *layout = (void *)build->layout;
    struct elf_symbol hook, mark, counter;

    if (elf_file_symbol(file, REGISTER_JIT_CODE, &hook) < 0) {
        if (elf_file_symbol(file, "dnnl_set_jit_profiling_flags", &mark) < 0)
            return -ENOENT;
        if (find_in_stripped(file, &hook) < 0)
            return refuse(&build->refusal, -ENOTSUP,
                          "register_jit_code cannot be found in this oneDNN; set "
                          "INTEL_JIT_PROFILER64 to the path of libjitsym-itt.so");
    }
    /* Newer releases number each name under a lock, and call get_jit_dump() while they hold it. */
    if (elf_file_symbol(file, UNIQUE_ID, &counter) == 0 &&
        elf_file_symbol(file, GET_JIT_DUMP, &mark) == 0)
        layout->unique_id = counter.address;
    return build_probe_entry(build, file, &hook, ONEDNN_REGISTER)
               ?: layout->unique_id ? build_probe_entry(build, file, &mark, ONEDNN_NUMBERED)
                                    : 0;
}

static void load(struct instance *instance, struct onednn_kernel *kernel, const char *suffix,
                 struct sink *sink)
{
    kernel->name[sizeof(kernel->name) - 1] = '\0';
    if (!kernel->name[0] && target_read_constant(instance->target, kernel->name_address,
                                                 kernel->name, sizeof(kernel->name)) < 0) {
        sink_skip(sink, kernel->start, kernel->size);
        return;
    }

    AUTO_FREE char *name = xprintf("%s%s", kernel->name, suffix);

    sink_load_named(sink, kernel->start, kernel->size, &kernel_class, name);
}

static bool take_waiting(waiting_list *all, uint32_t tid, struct waiting *ret)
{
    VECTOR_FOREACH (waiting, all) {
        if (waiting->tid == tid) {
            *ret = *waiting;
            *waiting = all->items[--all->count];
            return true;
        }
    }
    return false;
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct onednn_layout *layout = (const void *)instance->build->layout;
    waiting_list *all = instance->state = instance->state ?: NEW(waiting_list);
    struct waiting waiting;
    bool was_waiting = take_waiting(all, event->tid, &waiting);

    if (event->site == ONEDNN_REGISTER && event->size == sizeof(waiting.kernel)) {
        waiting =
            (struct waiting){event->tid, event->dropped, *(struct onednn_kernel *)event->payload};
        if (!layout->unique_id || all->count == THREADS_MAX)
            load(instance, &waiting.kernel, "", sink);
        else
            VECTOR_PUSH(all, waiting);
    } else if (was_waiting && waiting.dropped == event->dropped && event->size == sizeof(int32_t)) {
        AUTO_FREE char *suffix = xprintf(".%lld", *(const int32_t *)event->payload - 1LL);

        load(instance, &waiting.kernel, suffix, sink);
    }
}

static void release(struct instance *instance)
{
    free(((waiting_list *)instance->state)->items);
    free(instance->state);
}

const struct runtime onednn_runtime = {
    .name = "onednn",
    .bpf_object = onednn_bpf__elf_bytes,
    .inspect = inspect,
    .decode = decode,
    .release = release,
};
