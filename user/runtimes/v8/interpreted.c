/* Names the functions in the frames of Ignition, V8's interpreter. */
#include "base/text.h"
#include "runtimes/v8/positions.h"
#include "runtimes/v8/v8.h"

static const struct code_class interpreted_class = {"v8", "interpreter", KIND_INTERPRETED};

static int inspect(struct elf_file *file, struct build *build)
{
    const struct v8_layout *layout = (const void *)build->layout;

    return v8_read_layout(file, build) ?: layout->debug.is_known ? 0 : -ENOTSUP;
}

static struct v8_guide guide_of(const struct v8_layout *layout)
{
    return (struct v8_guide){layout->Map.instance_type,
                             layout->type.SharedFunctionInfo,
                             layout->debug.JSFunction_shared,
                             layout->SharedFunctionInfo.script,
                             layout->SharedFunctionInfo.function_literal_id,
                             layout->Script.id,
                             layout->debug.BytecodeArray_data};
}

static void fill_guide(const struct instance *instance, struct heap_guide *guide)
{
    guide->v8 = guide_of((const void *)instance->build->layout);
}

static bool copy_names(const struct v8 *v8, const struct heap_frame *frame, struct v8_copy *copy)
{
    const struct v8_guide guide = guide_of(v8->layout);
    uint64_t script = v8_field(v8->target, frame->function, guide.SharedFunctionInfo_script);

    v8_copy_function(&(struct v8_copier){v8->target, v8->layout, copy}, frame->function, script);
    return copy->names.complete &&
           v8_identity(v8->target, &guide, frame->function) == frame->identity;
}

/* A collection may move the names meanwhile, so they are read twice. */
static struct symbol *describe(struct instance *instance, const struct heap_frame *frame,
                               uint32_t *ret_size)
{
    const struct v8 v8 = v8_view(instance, NULL);
    AUTO_FREE struct v8_copy *first = NEW(struct v8_copy), *second = NEW(struct v8_copy);
    const struct v8_names *names = &first->names;
    AUTO_BUFFER struct buffer name = {}, details = {};

    if (!copy_names(&v8, frame, first))
        return NULL;

    const struct v8_spelling spelling = v8_spell_function(&v8, names, &name);
    uint64_t array = v8_bytecode_of(&v8, frame->function);
    uint32_t length = array ? v8_smi(v8_field(v8.target, array, v8.layout->FixedArray.length)) : 0;

    v8_copy_debug_data(&v8, names, &details);
    target_refresh(v8.target);
    if (!copy_names(&v8, frame, second) || second->names.size != names->size ||
        memcmp(second->names.text, names->text, names->size) != 0)
        return NULL;
    *ret_size = length + V8_FIRST_BYTECODE;
    return symbol_new(&(struct symbol_parts){
        &interpreted_class, name.data, name.data + spelling.file, name.size, spelling.file_length,
        spelling.method_id, MAX(spelling.line, 0), MAX(spelling.column, 0), .details = details.data,
        .details_size = details.size});
}

/* A builtin has the first prefix in V8's file, and the second in a copy (builtins.c). */
static const char *builtin_name(const char *function)
{
    return text_after(function, "Builtins_") ?: text_after(function, "Builtin:") ?: "";
}

static bool is_interpreter(const char *function)
{
    return text_after(builtin_name(function), "InterpreterEnt");
}

static bool is_handler(const char *function)
{
    const char *suffix = strstr(builtin_name(function), "Handler");

    return suffix && !suffix[strlen("Handler")];
}

const struct heap_reader v8_heap_reader = {
    HEAP_V8, inspect, fill_guide, describe, &interpreted_class, is_interpreter, is_handler,
};
