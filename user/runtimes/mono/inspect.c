/* Finds the hooks and variables in a file that may be stripped, and checks the layout. */
#include <ctype.h>

#include "base/text.h"
#include "binary/debug_file.h"
#include "binary/stripped.h"
#include "runtimes/mono/machine.h"
#include "runtimes/mono/mono.h"

#define LOOP "interp_exec_method_full"
#define VERSION_SIZE 32
#define PADDING_MAX 64 /* between functions */

#define FIELD(type, field) #type "." #field, offsetof(struct type, field)

static void list_memory_operands(struct elf_file *file, const struct elf_symbol *function,
                                 operand_list *operands)
{
    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, function);

    arch_memory_operands(&code, operands);
}

/* Exported functions, and a field that each must touch. */
static const struct getter {
    const char *function, *field;
    size_t offset;
} getters[] = {
    {"mono_class_get_image", FIELD(MonoClass, image)},
    {"mono_class_get_name", FIELD(MonoClass, name)},
    {"mono_class_get_namespace", FIELD(MonoClass, name_space)},
    {"mono_class_get_nesting_type", FIELD(MonoClass, nested_in)},
    {"mono_class_get_type", FIELD(MonoClass, byval_arg)},
    {"mono_debug_domain_create", FIELD(MonoDomain, debug_info)},
    {"mono_domain_get_id", FIELD(MonoDomain, domain_id)},
    {"mono_image_get_filename", FIELD(MonoImage, name)},
    {"mono_jit_info_get_code_size", FIELD(MonoJitInfo, code_size)},
    {"mono_jit_info_get_code_start", FIELD(MonoJitInfo, code_start)},
    {"mono_method_get_class", FIELD(MonoMethod, klass)},
    {"mono_method_get_name", FIELD(MonoMethod, name)},
    {"mono_method_get_token", FIELD(MonoMethod, token)},
    {"mono_signature_get_param_count", FIELD(MonoMethodSignature, param_count)},
};

/* By its symbol, or else as the one function that uses `text`. */
static int find_function(struct elf_file *file, const char *name, const char *text,
                         struct elf_symbol *ret)
{
    return elf_file_symbol(file, name, ret) == 0
               ? 0
               : stripped_find_function(file, text, strlen(text) + 1, ret);
}

static int check_field(struct elf_file *file, struct build *build,
                       const struct elf_symbol *function, const char *field, size_t offset)
{
    AUTO_VECTOR operand_list operands = {};

    list_memory_operands(file, function, &operands);
    VECTOR_FOREACH (operand, &operands)
        if (!operand->is_fixed && operand->place == offset)
            return 0;
    return refuse(&build->refusal, -ENOTSUP, "this build does not have %s where Mono %s has it",
                  field, build->version.text);
}

static int check_getters(struct elf_file *file, struct build *build)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(getters); i++) {
        struct elf_symbol function = {};

        elf_file_symbol(file, getters[i].function, &function);
        r = check_field(file, build, &function, getters[i].field, getters[i].offset);
    }
    return r;
}

/* Of the strings that mono_get_runtime_build_info() prints, one begins with a digit. */
static int read_version(struct elf_file *file, struct build *build,
                        const struct elf_symbol *function)
{
    struct mono_layout *layout = (void *)build->layout;
    AUTO_VECTOR operand_list operands = {};
    char text[VERSION_SIZE];

    list_memory_operands(file, function, &operands);
    VECTOR_FOREACH (operand, &operands)
        if (operand->is_fixed && !operand->loaded && !build->version.text[0] &&
            elf_file_read_string(file, operand->place, text, sizeof(text)) >= 0 &&
            isdigit((unsigned char)text[0]))
            reason_set(&build->version, "%.*s", (int)strspn(text, "0123456789."), text);
    layout->frames_on_stack = text_after(build->version.text, "6.8.") != NULL;
    if (layout->frames_on_stack || text_after(build->version.text, "6.12."))
        return 0;
    return refuse(&build->refusal, -ENOTSUP, "Mono %s is not supported; supported: 6.8 and 6.12",
                  build->version.text[0] ? build->version.text : "of an unknown version");
}

/* mono_domain_get_by_id() loads the 16-bit length of the list, and then the list. */
static int find_domains(struct elf_file *file, struct build *build)
{
    struct mono_layout *layout = (void *)build->layout;
    AUTO_VECTOR operand_list operands = {};
    struct elf_symbol function;

    if (elf_file_symbol(file, "mono_domain_get_by_id", &function) == 0)
        list_memory_operands(file, &function, &operands);
    VECTOR_FOREACH (operand, &operands) {
        if (operand->is_fixed && operand->loaded == sizeof(uint16_t))
            layout->appdomain_list_size = operand->place;
        if (operand->is_fixed && operand->loaded == sizeof(uint64_t) &&
            layout->appdomain_list_size) {
            layout->appdomains_list = operand->place;
            return 0;
        }
    }
    return refuse(&build->refusal, -ENOTSUP, "the list of domains cannot be found in this build");
}

/* The address of `cached_info`, Mono's table of unwind rules; 0 if it cannot be found. */
static uint64_t find_unwind_cache(struct elf_file *file)
{
    AUTO_VECTOR operand_list operands = {};
    AUTO_VECTOR address_list places = {};
    struct elf_symbol symbol;

    if (elf_file_symbol(file, "cached_info", &symbol) == 0)
        return symbol.address;
    if (stripped_find_bytes(file, mono_unwind_cache_lookup, strlen(mono_unwind_cache_lookup),
                            &places) == 0 &&
        places.count == 1 && stripped_function_at(file, places.items[0], &symbol) == 0)
        list_memory_operands(file, &symbol, &operands);
    return operands.count && operands.items[0].is_fixed ? operands.items[0].place : 0;
}

static int find_following(struct elf_file *file, const struct elf_symbol *function,
                          struct elf_symbol *ret)
{
    for (uint64_t gap = 0; gap < PADDING_MAX; gap++)
        if (stripped_function_at(file, function->address + function->size + gap, ret) == 0)
            return 0;
    return -ENOENT;
}

static int probe_table(struct elf_file *file, struct build *build)
{
    struct elf_symbol add, remove, free_domain;

    if (find_function(file, "mono_jit_info_table_add", "ji->d.method != NULL", &add) < 0 ||
        (elf_file_symbol(file, "mono_jit_info_table_remove", &remove) < 0 &&
         find_following(file, &add, &remove) < 0) ||
        elf_file_symbol(file, "mono_domain_free", &free_domain) < 0)
        return refuse(&build->refusal, -ENOTSUP,
                      "the functions of the JIT info table cannot be found in this build; use one "
                      "that keeps its symbol table");
    return check_field(file, build, &add, FIELD(MonoDomain, jit_info_table))
               ?: check_field(file, build, &remove, FIELD(MonoDomain, jit_info_table))
               ?: build_probe_entry(build, file, &add, MONO_ADDED)
               ?: build_probe_entry(build, file, &remove, MONO_REMOVED)
               ?: build_probe_entry(build, file, &free_domain, MONO_DOMAIN_FREED);
}

static int find_frame_register(struct elf_file *file, const struct mono_layout *layout,
                               const struct elf_symbol *loop)
{
    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, loop);

    return layout->frames_on_stack ? arch_argument_register(&code) : arch_dispatch_register(&code);
}

/*
 * The function changes its arguments `frame` and `clause_args` at each call and return. A compiler
 * that stores them at once has no register for them, and so keeps those places up to date.
 */
static bool find_guide(struct elf_file *file, const struct elf_symbol *loop, struct mono_guide *ret)
{
    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, loop);
    struct spilled_argument frame, clause_args;

    if (!arch_spilled_argument(&code, 0, &frame) || !arch_spilled_argument(&code, 2, &clause_args))
        return false;

    uint64_t body = MAX(frame.from, clause_args.from);

    *ret = (struct mono_guide){body, loop->address + loop->size - body, frame.slot,
                               clause_args.slot, frame.locals_size};
    return true;
}

/*
 * Finds the native function that runs interpreted methods, and the register that tells which one it
 * is running. Stacks need both; without them the build is still supported, with advice.
 */
static void inspect_loop(struct elf_file *file, struct build *build)
{
    struct mono_layout *layout = (void *)build->layout;
    struct elf_symbol loop;
    int r = find_function(file, LOOP, "ret.vt: more values on stack: %d", &loop)
                ?: find_frame_register(file, layout, &loop);

    if (r < 0)
        r = debug_file_register(file, LOOP, layout->frames_on_stack ? "frame" : "ip", &loop);
    if (r < 0) {
        reason_set(&build->advice,
                   "call stacks do not show interpreted methods, since this build's code does not "
                   "tell where the interpreter keeps its frame; install its debug package (on "
                   "Debian mono-runtime-dbg, or libmonosgen-2.0-1-dbg for the library)");
        return;
    }
    layout->loop_start = loop.address;
    layout->loop_size = loop.size;
    layout->loop_register = r;
    if (!layout->frames_on_stack)
        reason_set(&build->advice,
                   "under --interpreter a call stack ends at the innermost interpreted method%s, "
                   "since this version keeps that method's callers off the native stack",
                   find_guide(file, &loop, &layout->guide) ? " if perf records it" : "");
}

static int probe_interpreter(struct elf_file *file, struct build *build)
{
    struct elf_symbol transform;
    int r = find_function(file, "mono_interp_transform_method",
                          "Could not execute the method because the containing type is not "
                          "fully instantiated.",
                          &transform);

    if (r == -ENOENT)
        return 0; /* it is built without one */
    if (r < 0)
        return refuse(&build->refusal, -ENOTSUP,
                      "mono_interp_transform_method cannot be told from other functions");
    inspect_loop(file, build);
    return check_field(file, build, &transform, FIELD(InterpMethod, jinfo))
               ?: check_field(file, build, &transform, FIELD(InterpMethod, domain))
               ?: check_field(file, build, &transform, FIELD(MonoDomain, runtime_info))
               ?: build_probe_entry_and_returns(build, file, &transform, MONO_TRANSFORMING, MONO_TRANSFORMED);
}

int mono_inspect(struct elf_file *file, struct build *build)
{
    struct mono_layout *layout = (void *)build->layout;
    struct elf_symbol function;
    int r = elf_file_symbol(file, "mono_get_runtime_build_info", &function)
                ?: read_version(file, build, &function)
                ?: check_getters(file, build)
                ?: find_domains(file, build)
                ?: probe_table(file, build)
                ?: probe_interpreter(file, build);

    layout->has_arch_eh_info = mono_has_arch_eh_info;
    if (r == 0 && !(layout->cached_info = find_unwind_cache(file)))
        reason_set(&build->advice, "call stacks end at the first compiled method, since this "
                                   "build's unwind rules cannot be found; use one that keeps its "
                                   "symbol table");
    return r;
}
