/* Finding the runtimes in a file, and choosing the instructions to probe. */
#include "binary/debug_symbols.h"
#include "binary/stripped.h"
#include "runtimes/runtime.h"

/* NULL if the file does not hold this runtime. */
static struct build *build_inspect(const struct runtime *runtime, struct elf_file *file)
{
    struct build *build = NEW(struct build);

    build->runtime = runtime;

    int r = runtime->inspect(file, build);

    if (r == -ENOENT && build_is_supported(build)) {
        build_free(build);
        return NULL;
    }
    if (build->unhooked.text[0])
        build->sites.count = 0;
    if (r < 0) {
        build->sites.count = 0;
        if (build_is_supported(build))
            reason_set(&build->refusal, "cannot read the file: %s", strerror(-r));
    }

    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);

    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&build->segments, segments[i]);
    return build;
}

void builds_inspect(const struct runtime *const *candidates, size_t count, struct elf_file *file,
                    build_list *builds)
{
    bool served = false;

    for (int late = false; late <= true && !served; late++) {
        for (size_t i = 0; i < count; i++) {
            struct build *build =
                candidates[i]->yields == late ? build_inspect(candidates[i], file) : NULL;

            if (!build)
                continue;
            served |= build->runtime->rundown != NULL;
            VECTOR_PUSH(builds, build);
        }
    }
}

static size_t count_supported(const build_list *builds)
{
    size_t count = 0;

    VECTOR_FOREACH (build, builds)
        count += build_is_supported(*build);
    return count;
}

void builds_inspect_in(int root, const struct runtime *const *candidates, size_t count,
                       struct elf_file *file, build_list *builds)
{
    AUTO_VECTOR build_list other = {};

    builds_inspect(candidates, count, file, builds);
    /* Most files are no runtime, and a runtime shows by what it exports. */
    if (!builds->count || !debug_symbols_add(file, root))
        return;
    builds_inspect(candidates, count, file, &other);
    if (other.count && count_supported(&other) >= count_supported(builds))
        SWAP(*builds, other);
    VECTOR_FOREACH (build, &other)
        build_free(*build);
}

/* By the file's own table of its functions. */
static bool begins_instruction(struct elf_file *file, uint64_t address)
{
    struct elf_symbol function;

    if (stripped_function_at(file, address, &function) < 0)
        return false;

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &function);

    return arch_begins_instruction(&code, address);
}

void build_free(struct build *build)
{
    free(build->sites.items);
    free(build->segments.items);
    free(build->data);
    free(build);
}

int build_probe(struct build *build, struct elf_file *file, uint64_t address, uint8_t tag)
{
    struct site site = {.address = address, .tag = tag};

    if (address > UINT32_MAX || elf_file_code_offset(file, address, &site.offset) < 0 ||
        elf_file_read(file, address, site.code, sizeof(site.code)) < 0)
        return refuse(&build->refusal, -ENOEXEC, "the hook at %#lx is outside the file's code",
                      address);
    if (!arch_can_be_probed(&(struct machine_code){site.code, sizeof(site.code), address}))
        return refuse(&build->refusal, -ENOEXEC, "the kernel cannot probe the instruction at %#lx",
                      address);
    /* A debug file is not the file that runs, and one container's may be wrong for all others. */
    if (elf_file_has_adopted_symbols(file) && !begins_instruction(file, address))
        return refuse(&build->refusal, -ENOEXEC, "its debug file does not fit it at %#lx", address);
    if (build->sites.count == SITES_MAX)
        return refuse(&build->refusal, -E2BIG, "it needs more than %d probes", SITES_MAX);
    VECTOR_PUSH(&build->sites, site);
    return 0;
}

static int probe_arguments(struct build *build, struct elf_file *file,
                           const struct elf_symbol *function, unsigned arguments, bool keeps_stack,
                           uint8_t tag)
{
    if (!function->is_function)
        return refuse(&build->refusal, -ENOEXEC, "%s is not a function", function->name);

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, function);

    return build_probe(build, file, arch_entry_site(&code, arguments, keeps_stack), tag);
}

int build_probe_entry(struct build *build, struct elf_file *file, const struct elf_symbol *function,
                      uint8_t tag)
{
    return probe_arguments(build, file, function, ARCH_ARGUMENTS, false, tag);
}

int build_probe_first_argument(struct build *build, struct elf_file *file,
                               const struct elf_symbol *function, uint8_t tag)
{
    return probe_arguments(build, file, function, 1, false, tag);
}

int build_probe_returns(struct build *build, struct elf_file *file,
                        const struct elf_symbol *function, uint8_t tag)
{
    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, function);
    AUTO_VECTOR address_list sites = {};
    int r = 0;

    if (!function->is_function || arch_return_sites(&code, &sites) < 0)
        return refuse(&build->refusal, -EILSEQ, "cannot decode %s", function->name);
    VECTOR_FOREACH (site, &sites)
        r = r ?: build_probe(build, file, *site, tag);
    return r;
}

int build_probe_entry_and_returns(struct build *build, struct elf_file *file,
                                  const struct elf_symbol *function, uint8_t entered,
                                  uint8_t returned)
{
    return probe_arguments(build, file, function, ARCH_ARGUMENTS, true, entered)
               ?: build_probe_returns(build, file, function, returned);
}
