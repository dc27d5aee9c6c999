/* Names the code objects in Python's own frames, in builds with a JIT or without. */
#include "base/text.h"
#include "runtimes/cpython/cpython.h"

static const struct code_class interpreted_class = {"cpython", "interpreter", KIND_INTERPRETED};

/* Words of _Py_DebugOffsets, with which _PyRuntime begins. */
enum {
    VERSION = 1,
    FREE_THREADED,
    INTERPRETERS_HEAD = 5,
    INTERPRETER_NEXT = 8,
    THREADS_HEAD,
    DEBUG_WORDS = 64,
};

/* Where its other parts are, for each minor version from MINOR_FIRST. */
static const struct version {
    size_t thread_state, thread_id, interpreter_frame, code_object;
} versions[] = {{19, 24, 28, 34}, {22, 27, 31, 39}, {22, 30, 39, 47}};

struct thread_offsets {
    uint64_t size, prev, next, interp, current_frame;
};

struct frame_offsets {
    uint64_t size, previous, executable, instr_ptr, localsplus, owner;
};

/* Its addresses are link-time ones. */
struct layout {
    struct cpython_guide guide;
    struct cpython_layout copying; /* only its part on code objects */
};

_Static_assert(sizeof(struct layout) <= LAYOUT_SIZE_MAX, "the layout must fit a build");

static int inspect(struct elf_file *file, struct build *build)
{
    struct layout *layout = (void *)build->layout;
    struct elf_symbol runtime, code_type;
    uint64_t words[DEBUG_WORDS];

    if (elf_file_symbol(file, "Py_GetVersion", &runtime) < 0 ||
        elf_file_symbol(file, "_PyRuntime", &runtime) < 0 ||
        elf_file_symbol(file, "PyCode_Type", &code_type) < 0 ||
        elf_file_read(file, runtime.address, words, sizeof(words)) < 0)
        return -ENOENT;

    size_t index = (words[VERSION] >> 16) - (3 << 8 | MINOR_FIRST);

    if (memcmp(words, "xdebugpy", sizeof(words[0])) != 0 || words[FREE_THREADED] ||
        index >= ARRAY_SIZE(versions) || (uint8_t)words[VERSION] != FINAL_RELEASE)
        return -ENOTSUP;

    const struct version *version = &versions[index];
    const struct thread_offsets *thread = (const void *)&words[version->thread_state];
    const struct frame_offsets *frame = (const void *)&words[version->interpreter_frame];
    const struct code_offsets *code = (const void *)&words[version->code_object];

    if (!cpython_code_offsets_are_sound(code) || frame->owner >= frame->size ||
        words[version->thread_id] >= thread->size || thread->size > OFFSET_MAX)
        return -ENOTSUP;
    /* co_version is not published. It lies just before co_localsplusnames. */
    layout->guide = (struct cpython_guide){
        runtime.address + words[INTERPRETERS_HEAD],
        code_type.address,
        {words[INTERPRETER_NEXT], words[THREADS_HEAD]},
        {thread->next, thread->current_frame, words[version->thread_id]},
        {frame->previous, frame->executable, frame->instr_ptr, frame->owner},
        {OBJECT_TYPE, code->localsplusnames - sizeof(uint32_t), code->co_code_adaptive}};
    layout->copying.Code = (typeof(layout->copying.Code)){code->filename, code->qualname,
                                                          code->linetable, code->firstlineno};
    return 0;
}

static struct cpython_guide guide_of(const struct instance *instance)
{
    struct cpython_guide guide = ((const struct layout *)instance->build->layout)->guide;

    guide.interpreters_head += instance->bias;
    guide.PyCode_Type += instance->bias;
    return guide;
}

static void fill_guide(const struct instance *instance, struct heap_guide *guide)
{
    guide->cpython = guide_of(instance);
}

/* A freed object's count of references is 0, or has given way to the allocator's pointer. */
static bool is_alive(struct target *target, const struct cpython_guide *guide,
                     const struct heap_frame *frame)
{
    struct {
        uint32_t count;
        uint16_t overflow;
    } references;

    target_refresh(target);
    return cpython_identity(target, guide, frame->function) == frame->identity &&
           !PEEK(target, frame->function, references) && references.count && !references.overflow;
}

static struct symbol *describe(struct instance *instance, const struct heap_frame *frame,
                               uint32_t *ret_size)
{
    const struct layout *layout = (const void *)instance->build->layout;
    const struct cpython_guide guide = guide_of(instance);
    AUTO_FREE struct cpython_copy *copy = NEW(struct cpython_copy);
    const struct cpython_code *code = copy->codes;
    AUTO_BUFFER struct buffer details = {};
    uint32_t units;

    copy->code_type = guide.PyCode_Type;
    if (!copy_code(&(struct cpython_copier){instance->target, &layout->copying, copy},
                   frame->function) ||
        PEEK(instance->target, frame->function + OBJECT_LENGTH, units) ||
        !is_alive(instance->target, &guide, frame))
        return NULL;

    AUTO_FREE char *file =
        cpython_utf8(cpython_text_of(copy, code->filename), code->filename.width);
    AUTO_FREE char *name = cpython_spell_function(copy, code, file);

    /* The interpreter puts such a frame under a constructor's, and hides it from tracebacks. */
    *ret_size = text_equal(file, "__init__") ? 0 : units + 1;
    cpython_add_lines(cpython_text_of(copy, code->linetable), code->first_line, &details);
    return symbol_new(&(struct symbol_parts){
        &interpreted_class, name, file, strlen(name), strlen(file), .line = code->first_line,
        .details = details.data, .details_size = details.size});
}

/* Some builds have a function for each bytecode. */
static bool is_handler(const char *function)
{
    return text_after(function, "_TAIL_CALL_");
}

const struct heap_reader cpython_heap_reader = {
    HEAP_CPYTHON, inspect, fill_guide, describe, &interpreted_class, .is_handler = is_handler,
};
