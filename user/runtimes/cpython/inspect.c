/* Decides whether a file is a Python with a known JIT, and finds its layout, hooks and stencils. */
#include <ctype.h>

#include "base/text.h"
#include "binary/stripped.h"
#include "runtimes/cpython/cpython.h"

#define OPCODES_MAX 8192
#define STENCIL_CODE_SIZE 8
#define PREVIOUS_EXECUTOR 272 /* in 3.13's PyThreadState */
#define JIT_TRACER_STATE 1088 /* in 3.15's _PyThreadStateImpl */

/* Words of _Py_DebugOffsets, with which _PyRuntime begins. */
enum {
    COOKIE_WORD,
    FREE_THREADED = 2,
    INTERPRETERS_HEAD = 5,
    INTERPRETER_SIZE,
    INTERPRETER_NEXT = 8,
    GIL_HOLDER_3_13 = 18,
    CURRENT_FRAME_3_13 = 23,
    DEBUG_WORDS = 64,
};

/* What _Py_DebugOffsets leaves out, for each minor version from MINOR_FIRST. */
static const struct version {
    size_t code_offsets_word, stencil_group_size;
    const char *free_function;
    struct cpython_executor_layout executor;
} versions[] = {
    {34, 24, "uop_dealloc", {36, 72, 88, 96, 100, 104, 112, 120, 128, 16, 14}},
    {39, 40, "uop_dealloc", {36, 72, 88, 96, 100, 104, 112, 120, 128, 24, 15}},
    {47, 88, "_PyJIT_Free", {40, 48, 64, 72, 76, 80, 88, 88, 104, 24, 15}},
};

/* Link-time optimisation renames some static symbols, always to this if there is only one. */
static int find_static(struct elf_file *file, const char *name, struct elf_symbol *ret)
{
    AUTO_FREE char *renamed = xprintf("%s.lto_priv.0", name);

    return elf_file_symbol(file, name, ret) == 0 ? 0 : elf_file_symbol(file, renamed, ret);
}

/* 3.15 has a variant for each state of its register cache, such as _POP_TOP_r10. */
static void drop_variant(char *name)
{
    char *suffix = strrchr(name, '_');

    if (suffix && suffix[1] == 'r' && isdigit((unsigned char)suffix[2]))
        *suffix = '\0';
}

static struct stencils *read_stencils(struct elf_file *file, const struct version *version)
{
    struct elf_symbol groups, names;

    if (find_static(file, "stencil_groups", &groups) ||
        find_static(file, "_PyOpcode_uop_name", &names))
        return NULL;

    size_t count = names.size / sizeof(uint64_t);

    if (count > OPCODES_MAX || groups.size != count * version->stencil_group_size)
        return NULL;

    struct stencils *stencils =
        must_have(calloc(1, sizeof(*stencils) + count * sizeof(stencils->items[0])));

    stencils->count = count;
    for (size_t i = 0; i < count; i++) {
        struct stencil *stencil = &stencils->items[i];
        uint64_t name, group = groups.address + i * version->stencil_group_size;

        if (elf_file_read_pointer(file, names.address + i * sizeof(name), &name) < 0 || !name ||
            elf_file_read_string(file, name, stencil->name, sizeof(stencil->name)) < 0 ||
            elf_file_read(file, group + STENCIL_CODE_SIZE, &stencil->size, sizeof(uint32_t)) < 0)
            stencil->name[0] = '\0';
        drop_variant(stencil->name);
    }
    return stencils;
}

/* The last range of opcodes with that name: 3.15's traces hold only variants, which come last. */
static void find_opcodes(const struct stencils *stencils, const char *name,
                         struct cpython_opcodes *ret)
{
    for (size_t i = 0; i < stencils->count; i++) {
        if (!text_equal(stencils->items[i].name, name))
            continue;
        if (ret->first + ret->count != i)
            *ret = (struct cpython_opcodes){.first = i};
        ret->count++;
    }
}

static int read_layout(const uint64_t *words, const struct version *version, struct build *build)
{
    struct cpython_layout *layout = (void *)build->layout;
    const struct code_offsets *code = (const void *)&words[version->code_offsets_word];

    if (!cpython_code_offsets_are_sound(code) || words[INTERPRETER_SIZE] > OFFSET_MAX ||
        words[INTERPRETER_NEXT] >= words[INTERPRETER_SIZE])
        return refuse(&build->refusal, -ENOTSUP, "its _Py_DebugOffsets is not that of its version");
    layout->interpreters_head = words[INTERPRETERS_HEAD];
    layout->Interpreter = (typeof(layout->Interpreter)){
        words[INTERPRETER_SIZE], words[INTERPRETER_NEXT], words[GIL_HOLDER_3_13]};
    layout->Thread =
        (typeof(layout->Thread)){words[CURRENT_FRAME_3_13], PREVIOUS_EXECUTOR, JIT_TRACER_STATE};
    /* Only co_weakreflist lies between co_linetable and co_executors. */
    layout->Code = (typeof(layout->Code)){code->filename,
                                          code->qualname,
                                          code->linetable,
                                          code->firstlineno,
                                          code->linetable + 2 * sizeof(uint64_t),
                                          code->co_code_adaptive};
    layout->Executor = version->executor;
    return 0;
}

/* With its JIT off, 3.13 still calls _PyOptimizer_Optimize from hot loops, but not this. */
static int find_uop_optimize(struct elf_file *file, struct elf_symbol *ret, struct reason *refusal)
{
    struct elf_symbol maker;

    if (stripped_find_function(file, LITERAL("PYTHON_UOPS_OPTIMIZE"), ret) < 0 ||
        elf_file_symbol(file, "_PyOptimizer_NewUOpOptimizer", &maker) < 0)
        return refuse(refusal, -ENOTSUP, "cannot find its uop_optimize");

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &maker);

    if (arch_refers_to(&code, ret->address) != 1)
        return refuse(refusal, -ENOTSUP, "cannot find its uop_optimize");
    return 0;
}

static int inspect_jit(struct elf_file *file, struct build *build, const struct version *version,
                       struct elf_symbol optimizer)
{
    struct cpython_layout *layout = (void *)build->layout;
    struct elf_symbol release;
    int r = layout->minor == 13 ? find_uop_optimize(file, &optimizer, &build->refusal) : 0;

    r = r
            ?: build_probe_entry_and_returns(build, file, &optimizer, CPYTHON_ENTERED,
                                             CPYTHON_RETURNED);
    if (r == 0 && find_static(file, version->free_function, &release) == 0)
        r = build_probe_entry(build, file, &release, CPYTHON_FREED);
    build->data = read_stencils(file, version);
    if (build->data) {
        find_opcodes(build->data, "_SET_IP", &layout->set_ip);
        find_opcodes(build->data, "_CHECK_VALIDITY_AND_SET_IP", &layout->check_validity_and_set_ip);
        find_opcodes(build->data, "_ERROR_POP_N", &layout->error_pop_n);
        find_opcodes(build->data, "_PUSH_FRAME", &layout->push_frame);
    } else {
        reason_set(&build->advice, "this build is stripped of its stencil tables, so executors are "
                                   "named but their micro-ops and lines are not");
    }
    return r;
}

int cpython_inspect(struct elf_file *file, struct build *build)
{
    struct cpython_layout *layout = (void *)build->layout;
    AUTO_VECTOR address_list messages = {};
    struct elf_symbol symbol, optimizer;
    uint64_t words[DEBUG_WORDS] = {};
    struct {
        uint8_t release, micro, minor, major;
    } number = {};

    /* Python is known by a function, since a program that links to it can copy its variables. */
    if (elf_file_symbol(file, "Py_GetVersion", &symbol) < 0)
        return -ENOENT;
    if (elf_file_symbol(file, "Py_Version", &symbol) == 0 &&
        elf_file_read(file, symbol.address, &number, sizeof(number)) == 0)
        reason_set(&build->version, "%u.%u.%u", number.major, number.minor, number.micro);
    if (elf_file_symbol(file, "_PyRuntime", &symbol) == 0)
        elf_file_read(file, symbol.address, words, sizeof(words));

    bool described = memcmp(&words[COOKIE_WORD], "xdebugpy", sizeof(words[0])) == 0;
    bool free_threaded = described && words[FREE_THREADED];
    size_t index = (size_t)number.minor - MINOR_FIRST;

    /* A build may have the optimizer only to interpret micro-ops. This message is the JIT's own. */
    if (elf_file_symbol(file, "_PyOptimizer_Optimize", &optimizer) < 0 ||
        (stripped_find_bytes(file, LITERAL("unable to protect executable memory"), &messages) ==
             0 &&
         !messages.count)) {
        reason_set(&build->advice, "this %sbuild has no JIT, so nothing is probed",
                   free_threaded ? "free-threaded " : "");
        return 0;
    }
    if (free_threaded)
        return refuse(&build->refusal, -ENOTSUP, "the JIT of a free-threaded build is not known");
    if (!described || number.major != 3 || index >= ARRAY_SIZE(versions) ||
        number.release != FINAL_RELEASE)
        return refuse(&build->refusal, -ENOTSUP,
                      "its JIT is not known; supported: the final releases of 3.13 to 3.15");
    layout->runtime = symbol.address;
    layout->minor = number.minor;
    return read_layout(words, &versions[index], build)
               ?: inspect_jit(file, build, &versions[index], optimizer);
}
