#include "profile/splice.h"

#include "base/text.h"
#include "runtimes/runtime.h"

#define SHIM_FRAMES 1 /* the most that lie between an interpreter and a trace */

typedef VECTOR(const char *) function_list; /* innermost first */

struct splice {
    struct symbolizer *symbolizer;
    const struct sample *sample;
    physical_frame_list *frames;
};

/* The interpreted frames of one physical frame. */
struct group {
    const struct interpreted_frame *first, *end;
};

static struct symbol *symbol_at(const struct splice *splice, uint64_t address)
{
    return symbolizer_locate(splice->symbolizer, splice->sample, address).code.symbol;
}

static const char *name_at(const struct splice *splice, uint64_t address)
{
    struct symbolizer *symbolizer = splice->symbolizer;
    const struct symbol *symbol = symbol_at(splice, address);
    const struct region *region =
        symbol ? NULL : address_spaces_find(symbolizer->spaces, splice->sample->pid, address);

    if (!region || region->object->is_jit)
        return symbol ? symbol->name : "";
    return native_files_name(symbolizer->natives, region, address) ?: "";
}

/* NULL if the physical frame does not run that one, and only has its looks on the stack. */
static const struct heap_reader *reader_of(const struct splice *splice,
                                           const struct physical_frame *physical,
                                           const struct interpreted_frame *frame)
{
    const struct symbol *function = symbol_at(splice, frame->address);
    const struct runtime *runtime = function ? runtime_find(function->class->runtime) : NULL;
    const struct heap_reader *reader = runtime ? runtime->heap_reader : NULL;

    if (!reader || !reader->is_interpreter)
        return reader;
    return frame->slot == physical->frame_pointer &&
                   reader->is_interpreter(name_at(splice, physical->address))
               ? reader
               : NULL;
}

/* Whether the trace's functions, from its outermost, are those of the group's first `count`. */
static bool agrees(const struct splice *splice, const function_list *functions, struct group group,
                   size_t count)
{
    if (!count || count > (size_t)(group.end - group.first))
        return false;
    for (size_t i = 1; i <= MIN(count, functions->count); i++)
        if (!text_equal(name_at(splice, group.first[count - i].address),
                        functions->items[functions->count - i]))
            return false;
    return true;
}

/*
 * A trace runs in the interpreter's innermost frames, and shows their functions itself. In the
 * middle of a call or a return the interpreter has one frame more or less. Returns 0 if the two
 * disagree, as they do from a call of an unexpected function until the guard that finds that out.
 */
static size_t count_shown(const struct splice *splice, const struct frame *trace,
                          struct group group)
{
    struct symbolizer *symbolizer = splice->symbolizer;
    const struct source_table *table = source_cache_find(&symbolizer->sources, &trace->code);
    const char *own = function_names_of_symbol(&symbolizer->names, trace->code.symbol);
    AUTO_VECTOR function_list functions = {};

    SOURCE_SCOPE_FOREACH (scope, table, source_table_find(table, trace->offset))
        VECTOR_PUSH(&functions, scope->function ?: own);
    if (!functions.count)
        VECTOR_PUSH(&functions, own);

    const size_t choices[] = {functions.count, functions.count + 1, functions.count - 1};

    for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
        if (agrees(splice, &functions, group, choices[i]))
            return choices[i];
    return 0;
}

/* How many of the group a trace among its callees shows. A trace that disagrees is taken out. */
static size_t reconcile_trace(const struct splice *splice, struct group group)
{
    physical_frame_list *callees = splice->frames;

    for (size_t back = 1; back <= MIN(callees->count, 1 + SHIM_FRAMES); back++) {
        struct frame callee = symbolizer_locate(splice->symbolizer, splice->sample,
                                                callees->items[callees->count - back].address);

        if (!callee.code.symbol || callee.code.symbol->class->kind != KIND_TRACE)
            continue;

        size_t shown = count_shown(splice, &callee, group);

        callees->count -= shown ? 0 : back;
        return shown;
    }
    return 0;
}

static void add_physical(const struct splice *splice, const struct physical_frame *physical,
                         struct group group)
{
    physical_frame_list *frames = splice->frames;
    const struct heap_reader *reader = NULL;

    while (group.first < group.end && !(reader = reader_of(splice, physical, group.first)))
        group.first++;
    if (!reader) {
        VECTOR_PUSH(frames, *physical);
        return;
    }
    if (frames->count &&
        reader->is_handler(name_at(splice, frames->items[frames->count - 1].address)))
        frames->count--;
    for (const struct interpreted_frame *frame = group.first + reconcile_trace(splice, group);
         frame < group.end; frame++)
        if (reader_of(splice, physical, frame))
            VECTOR_PUSH(frames, (struct physical_frame){frame->address});
}

void splice_interpreted(struct symbolizer *symbolizer, const struct raw_sample *raw,
                        const physical_frame_list *physical, physical_frame_list *ret)
{
    const struct splice splice = {symbolizer, &raw->sample, ret};
    const struct interpreted_frame *next = raw->interpreted.items;
    const struct interpreted_frame *end = next + raw->interpreted.count;

    ret->count = 0;
    while (next < end && next->slot < raw->stack.start)
        next++;
    VECTOR_FOREACH (frame, physical) {
        struct group group = {next, next};
        /* Code that pops its own arguments leaves the stack pointer unknown. */
        uint64_t frame_end = frame->stack_end ?: frame->frame_pointer + 1;

        while (group.end < end && group.end->slot < frame_end)
            group.end++;
        add_physical(&splice, frame, group);
        next = group.end;
    }
}
