/* A file that a process has mapped: each runtime's inspection, and the searches that they use. */
#include "binary/cfi.h"
#include "binary/stripped.h"
#include "fuzz.h"
#include "runtimes/runtime.h"

#define FUNCTIONS_MAX 8

static void search(struct elf_file *file, struct cfi *cfi, const struct elf_symbol *function)
{
    AUTO_VECTOR function_list users = {};
    struct build *build = NEW(struct build);
    char stack[256] = "";
    struct machine_frame frame = {};
    uint64_t pointer;

    build_probe_entry(build, file, function, 0);
    build_probe_returns(build, file, function, 0);
    build_free(build);
    stripped_users_of_address(file, function->address, &users);
    elf_file_count_pointers(file, function->address);
    elf_file_read_pointer(file, function->address, &pointer);
    if (cfi)
        cfi_step(cfi, function->address, &(struct stack_copy){0, {stack, sizeof(stack)}}, &frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file(data, size);
    AUTO(elf_file_free) struct elf_file *file = NULL;
    AUTO_VECTOR build_list builds = {};
    struct elf_symbol symbol;
    struct reason reason;

    if (elf_file_open(fd, &file, &reason) < 0)
        return 0;
    builds_inspect(runtimes, runtime_count, file, &builds);
    VECTOR_FOREACH (build, &builds) {
        VECTOR_FOREACH (site, &(*build)->sites)
            REQUIRE(site->offset < size);
        build_free(*build);
    }
    stripped_find_function(file, LITERAL("INTEL_JIT_PROFILER64"), &symbol);

    struct cfi *cfi = cfi_open(fd);

    for (size_t at = 0, count = 0;
         count < FUNCTIONS_MAX && elf_file_next_symbol(file, &at, &symbol);)
        if (symbol.is_function && ++count)
            search(file, cfi, &symbol);
    if (cfi)
        cfi_free(cfi);
    return 0;
}
