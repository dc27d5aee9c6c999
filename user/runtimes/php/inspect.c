/*
 * Finds the JIT in opcache.so, or from 8.5 on in PHP itself. Distributions strip those, so its
 * variables are taken from the instructions of the few functions that are exported.
 */
#include <sys/mman.h>

#include "base/text.h"
#include "binary/stripped.h"
#include "runtimes/php/php.h"

#define SUPPORTED "supported: 8.2 to 8.5, without thread safety (ZTS) or --enable-debug"
#define BUILD_ID_PREFIX "API420" /* a Zend extension's, as in API420240924,NTS */
#define PROTECTOR_SIZE_MAX 256
#define PROTECT_FAILED "mprotect() failed [%d] %s\n"
#define PROTECT_FAILED_USERS 3 /* the two hooks, and zend_jit_startup() */

#define LAYOUT_FROM_8_4                                                                    \
    {                                                                                      \
        .last = 96, .opcodes = 104, .filename = 168, .line_start = 176, .trace_size = 104, \
        .jit_traces = 160, .closures_have_place = true                                     \
    }

static const struct version {
    const char *api, *name;
    struct php_layout layout; /* none for one that is not supported */
} versions[] = {
    {"API420200930", "8.0"},
    {"API420210902", "8.1"},
    {"API420220829",
     "8.2",
     {.last = 80, .opcodes = 88, .filename = 152, .line_start = 160, .trace_size = 88}},
    {"API420230831",
     "8.3",
     {.last = 76, .opcodes = 80, .filename = 144, .line_start = 152, .trace_size = 88}},
    {"API420240924", "8.4", LAYOUT_FROM_8_4},
    {"API420250925", "8.5", LAYOUT_FROM_8_4},
};

static int read_version(struct elf_file *file, struct build *build, struct php_layout *ret)
{
    AUTO_VECTOR address_list places = {};
    char id[48] = "";

    stripped_find_bytes(file, BUILD_ID_PREFIX, strlen(BUILD_ID_PREFIX), &places);
    if (places.count)
        elf_file_read_string(file, places.items[0], id, sizeof(id));
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        const char *options = text_after(id, versions[i].api);

        if (!options)
            continue;
        reason_set(&build->version, "%s", versions[i].name);
        *ret = versions[i].layout;
        if (ret->trace_size && text_equal(options, ",NTS"))
            return 0;
    }
    return refuse(&build->refusal, -ENOTSUP, "this PHP (%s) is not supported; " SUPPORTED,
                  id[0] ? id : "of unknown version");
}

/*
 * Appends the variables from which the function loads at least `size` bytes. Those that have a
 * value in the file are left out, as are the linker's pointers.
 */
static void find_loads(struct elf_file *file, const char *name, size_t size, address_list *places)
{
    AUTO_VECTOR operand_list operands = {};
    struct elf_symbol function;

    if (elf_file_symbol(file, name, &function) < 0)
        return;

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &function);

    arch_memory_operands(&code, &operands);
    VECTOR_FOREACH (operand, &operands)
        if (operand->is_fixed && operand->loaded >= size &&
            elf_file_read(file, operand->place, &(char){0}, 1) == -EFAULT)
            VECTOR_PUSH(places, operand->place);
}

/* zend_jit_restart() loads dasm_ptr, as zend_jit_status() does, and next the table of traces. */
static uint64_t find_traces(struct elf_file *file, const struct php_layout *layout,
                            const address_list *of_status)
{
    AUTO_VECTOR address_list loads = {};

    find_loads(file, "zend_jit_restart", sizeof(uint64_t), &loads);
    for (size_t i = 1; i < loads.count; i++)
        VECTOR_FOREACH (place, of_status)
            if (*place == loads.items[i - 1] && *place != layout->dasm_buf &&
                *place != layout->dasm_end)
                return loads.items[i];
    return 0;
}

static bool find_variables(struct elf_file *file, struct php_layout *layout)
{
    struct elf_symbol symbol;
    AUTO_VECTOR address_list of_status = {}, flags = {};
    uint64_t pointer;

    find_loads(file, "zend_jit_status", sizeof(uint64_t), &of_status);
    if (of_status.count < 2)
        return false;
    layout->dasm_buf = of_status.items[0];
    layout->dasm_end = of_status.items[1];
    if (elf_file_symbol(file, "execute_ex", &symbol) == 0) {
        find_loads(file, "php_get_module_initialized", sizeof(bool), &flags);
        if (!flags.count)
            return false;
        layout->module_initialized = flags.items[0];
        layout->execute_ex = symbol.address;
    } else if (elf_file_import_pointer(file, "execute_ex", &pointer) != -ENOENT) {
        layout->execute_ex_pointer = pointer;
    }
    if (layout->jit_traces) {
        if (elf_file_symbol(file, "smm_shared_globals", &symbol) < 0)
            return false;
        layout->smm_shared_globals = symbol.address;
        return true;
    }
    layout->zend_jit_traces = find_traces(file, layout, &of_status);
    return layout->zend_jit_traces;
}

/* The one small function among `users` that gives the buffer that protection, or NULL. */
static const struct elf_symbol *find_protector(struct elf_file *file, const function_list *users,
                                               int protection)
{
    const struct elf_symbol *found = NULL;

    VECTOR_FOREACH (user, users) {
        if (user->size > PROTECTOR_SIZE_MAX)
            continue;

        AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, user);

        if (php_find_protection(&code) != protection)
            continue;
        if (found)
            return NULL;
        found = user;
    }
    return found;
}

static int probe_protectors(struct elf_file *file, struct build *build)
{
    AUTO_VECTOR function_list users = {}, complainers = {};
    int r = stripped_users_of_address(file, php_layout_of(build)->dasm_buf, &users)
                ?: stripped_users_of_bytes(file, LITERAL(PROTECT_FAILED), &complainers);
    const struct elf_symbol *unprotect = find_protector(file, &users, PROT_READ | PROT_WRITE),
                            *protect = find_protector(file, &users, PROT_READ | PROT_EXEC);

    /* A copy that the compiler has inlined would pass the probes by. */
    if (r < 0 || !unprotect || !protect || complainers.count > PROTECT_FAILED_USERS) {
        reason_set(&build->unhooked, "zend_jit_protect() is inlined, or cannot be found");
        return 0;
    }
    return build_probe_first_argument(build, file, unprotect, PHP_UNPROTECT)
               ?: build_probe_first_argument(build, file, protect, PHP_PROTECT);
}

int php_inspect(struct elf_file *file, struct build *build)
{
    struct php_layout *layout = (void *)build->layout;
    struct elf_symbol symbol;

    if (elf_file_symbol(file, "zend_jit_status", &symbol) < 0)
        return -ENOENT;

    int r = read_version(file, build, layout);

    if (r < 0)
        return r;
    if (!find_variables(file, layout))
        return refuse(&build->refusal, -ENOTSUP,
                      "the variables of this PHP's JIT are not where PHP %s has them",
                      build->version.text);
    return probe_protectors(file, build);
}
