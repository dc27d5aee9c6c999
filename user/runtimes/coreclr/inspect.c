/* Recognizes CoreCLR in a file, which is usually stripped, and finds the functions to probe. */
#include <limits.h>

#include "base/io.h"
#include "binary/stripped.h"
#include "runtimes/coreclr/coreclr.h"

#define ADVICE                                                                                 \
    "perf ignores maps for .NET's code, which lies in a memfd and in assemblies: use `jitsym " \
    "record`, or `jitsym inject` after `perf record`; bpftrace and BCC read the map"

static int refuse_hook(struct build *build, int error, const char *name)
{
    return refuse(&build->refusal, -ENOTSUP, "PerfMap::%s %s in this build of CoreCLR", name,
                  error == -ENOENT ? "cannot be found" : "cannot be told from other functions");
}

/*
 * .NET 10 reports each small stub as well as the block that holds it, and those reports outnumber
 * all other events. So its other calls of LogStubs are probed, and not the function itself.
 */
static int probe_stubs(struct elf_file *file, struct build *build, const struct elf_symbol *log)
{
    const struct coreclr_layout *layout = (const void *)build->layout;
    AUTO_VECTOR function_list callers = {};
    AUTO_VECTOR call_site_list calls = {};
    int r = layout->version < 10 || elf_file_count_pointers(file, log->address)
                ? -ENOTSUP
                : stripped_users_of_address(file, log->address, &callers);

    VECTOR_FOREACH (caller, &callers) {
        AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, caller);

        r = r ?: arch_call_sites(&code, log->address, CORECLR_STUB_TYPE_ARGUMENT, &calls);
    }
    if (r < 0 || calls.count == 0 || calls.count > SITES_MAX / 2)
        return build_probe_entry(build, file, log, CORECLR_STUB);
    VECTOR_FOREACH (call, &calls)
        if (r == 0 && !(call->is_constant && call->value == CORECLR_STUB_WITHIN_BLOCK))
            r = build_probe(build, file, call->address, CORECLR_STUB);
    return r;
}

static int probe_hooks(struct elf_file *file, struct build *build)
{
    struct elf_symbol stubs, precompiled, compiled = {};
    AUTO_VECTOR function_list writers = {};
    int r = stripped_find_function(file, LITERAL("stub<%d> %s<%s>"), &stubs);

    if (r < 0)
        return refuse_hook(build, r, "LogStubs");
    r = stripped_find_function(file, LITERAL(u"[PreJIT]"), &precompiled);
    if (r < 0)
        return refuse_hook(build, r, "LogPreCompiledMethod");

    /* This format has two users: LogStubs, which was found above, and LogJITCompiledMethod. */
    r = stripped_users_of_bytes(file, LITERAL("%p %x %s\n"), &writers);
    VECTOR_FOREACH (writer, &writers) {
        if (writer->address != stubs.address) {
            r = compiled.address ? -ENOTUNIQ : r;
            compiled = *writer;
        }
    }
    if (r < 0 || !compiled.address)
        return refuse_hook(build, r ?: -ENOENT, "LogJITCompiledMethod");
    return build_probe_entry(build, file, &compiled, CORECLR_COMPILED)
               ?: build_probe_entry(build, file, &precompiled, CORECLR_PRECOMPILED)
               ?: probe_stubs(file, build, &stubs);
}

/*
 * Probes the three GenerateCodePage() functions, which fill a page with copies of one stub. Each is
 * found as a user of its stub's template. Only the template of the call-counting stub has a single
 * user; of the others' users, the right one has the same size as that. If one is not found, its
 * stubs merely stay unnamed.
 */
static int probe_stub_pages(struct elf_file *file, struct build *build)
{
    struct elf_symbol model;

    if (stripped_find_function(file, coreclr_stub_templates[PAGE_COUNTING], STUB_TEMPLATE_SIZE,
                               &model) < 0)
        return 0;

    int r = build_probe_entry(build, file, &model, CORECLR_COUNTING_PAGE);

    for (enum stub_page page = PAGE_FIXUP; r == 0 && page < PAGE_KINDS; page++) {
        AUTO_VECTOR function_list users = {};
        const struct elf_symbol *found = NULL;
        size_t alike = 0;

        if (stripped_users_of_bytes(file, coreclr_stub_templates[page], STUB_TEMPLATE_SIZE,
                                    &users) < 0)
            continue;
        VECTOR_FOREACH (user, &users)
            if (user->size == model.size && alike++ == 0)
                found = user;
        if (alike == 1)
            r = build_probe_entry(build, file, found, CORECLR_COUNTING_PAGE + page);
    }
    return r;
}

/* A function that managed code calls by name. The runtime's table has it after that name. */
static int find_qcall(struct elf_file *file, const char *name, struct elf_symbol *ret)
{
    AUTO_VECTOR address_list texts = {};
    AUTO_VECTOR address_list entries = {};
    uint64_t address;

    if (stripped_find_bytes(file, name, strlen(name) + 1, &texts) < 0)
        return -ENOENT;
    VECTOR_FOREACH (text, &texts)
        elf_file_find_pointers(file, *text, &entries);
    if (entries.count != 1 ||
        elf_file_read_pointer(file, entries.items[0] + sizeof(uint64_t), &address) < 0 ||
        stripped_function_at(file, address, ret) < 0 || ret->address != address)
        return -ENOENT;
    return 0;
}

/* If one of these is not found, what it frees merely stays listed until its range is reused. */
static int probe_frees(struct elf_file *file, struct build *build)
{
    struct elf_symbol function;
    int r = 0;

    if (find_qcall(file, "RuntimeMethodHandle_Destroy", &function) == 0)
        r = build_probe_entry(build, file, &function, CORECLR_METHOD_DESTROYED);
    /* ExecutableAllocator::Release() */
    if (r == 0 && stripped_find_function(file, LITERAL(u"The RX block to release was not found"),
                                         &function) == 0)
        r = build_probe_entry(build, file, &function, CORECLR_MEMORY_RELEASED);
    return r;
}

int coreclr_inspect(struct elf_file *file, struct build *build)
{
    char path[PATH_MAX] = "";
    int r = coreclr_read_layout(file, build) ?: probe_hooks(file, build) ?: probe_stub_pages(file, build) ?: probe_frees(file, build);

    if (r < 0)
        return r;
    reason_set(&build->advice, ADVICE);
    /* module_reader.c needs the path, since a single-file application holds its own assemblies. */
    if (readlink(FD_PATH(elf_file_descriptor(file)), path, sizeof(path) - 1) > 0)
        build->data = xstrdup(path);
    return 0;
}
