#include "profile/symbolizer.h"

#include "formats/image.h"
#include "runtimes/runtime.h"
#include "symbols/symbol_detail.h"

struct frame_expansion {
    struct expansion expansion;
    const struct address_spaces *spaces;
    const struct process_history *history;
};

void symbolizer_forget(struct symbolizer *symbolizer)
{
    function_names_free(&symbolizer->names);
    source_cache_free(&symbolizer->sources);
    source_maps_free(&symbolizer->source_maps);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    image_cache_free(&symbolizer->images);
    symbolizer_forget(symbolizer);
    table_free(&symbolizer->heap_functions);
    free(symbolizer->expanded.items);
    symbol_unref(symbolizer->gap_mark);
}

/* `offset` is that of the address in the code. */
static struct frame frame_in_code(const struct range *code, uint64_t address, uint64_t offset)
{
    enum code_kind kind = code->symbol->class->kind;
    struct frame frame = {
        .kind = kind == KIND_STUB          ? FRAME_STUB
                : kind == KIND_INTERPRETED ? FRAME_INTERPRETED
                                           : FRAME_JIT,
        .address = address,
        .code = *code,
        .offset = offset,
    };

    frame.code.start = address - offset;
    return frame;
}

struct symbol *mark_new(const char *name)
{
    static const struct code_class mark = {"", "", KIND_STUB};

    return symbol_new(&(struct symbol_parts){&mark, name, .name_length = strlen(name)});
}

static struct frame gap_frame(struct symbolizer *symbolizer)
{
    symbolizer->gap_mark = symbolizer->gap_mark ?: mark_new(GAP_NAME);
    return frame_in_code(&(struct range){.symbol = symbolizer->gap_mark, .size = 1}, GAP_ADDRESS,
                         0);
}

struct frame symbolizer_locate(struct symbolizer *symbolizer, const struct sample *sample,
                               uint64_t address)
{
    if (address == GAP_ADDRESS)
        return gap_frame(symbolizer);

    const struct range *code =
        address & HEAP_FUNCTION_BIT
            ? table_find(&symbolizer->heap_functions, address)
            : address_spaces_find_code(symbolizer->spaces, sample->history, address);

    if (code)
        return frame_in_code(code, address, address - code->start);

    const struct region *region = address_spaces_find(symbolizer->spaces, sample->pid, address);

    if (!region || !region->object->is_jit)
        return (struct frame){FRAME_NATIVE, address};

    uint64_t place = address - region->start + region->offset;

    if (symbolizer->images.recording && is_image_path(region->object->path))
        code = table_find(image_cache_find(&symbolizer->images, region->object), place);
    return code ? frame_in_code(code, address, place - code->start)
                : (struct frame){FRAME_JIT, address};
}

static const char *name_native(struct symbolizer *symbolizer, uint32_t pid, uint64_t address)
{
    const struct region *region = address_spaces_find(symbolizer->spaces, pid, address);
    const char *name = region ? native_files_name(symbolizer->natives, region, address) : NULL;

    if (name)
        return function_names_of_native(&symbolizer->names, name);
    return region ? function_names_of_file(&symbolizer->names, region->object->path) : "[unknown]";
}

static void add_unnamed(struct symbolizer *symbolizer, struct sample *sample, struct frame frame)
{
    bool native = frame.kind == FRAME_NATIVE;

    frame.function =
        native ? name_native(symbolizer, sample->pid, frame.address) : "[unnamed JIT code]";
    frame.runtime = native ? RUNTIME_NATIVE : RUNTIME_UNNAMED;
    frame.tier = "";
    VECTOR_PUSH(&sample->frames, frame);
}

/* `function` lies in the frame's symbol, and is NULL for the symbol's own. */
static struct frame *add_function(struct symbolizer *symbolizer, struct sample *sample,
                                  struct frame frame, const char *function)
{
    struct symbol *symbol = frame.code.symbol;
    const struct code_class *class = symbol->class;
    const struct runtime *runtime = runtime_find(class->runtime);

    frame.function = function ? function_names_of_part(&symbolizer->names, symbol, function)
                              : function_names_of_symbol(&symbolizer->names, symbol);
    if (runtime && runtime->spell_title)
        frame.title =
            function_names_title(&symbolizer->names, frame.function, runtime->spell_title);
    frame.runtime = class->runtime;
    frame.tier =
        class->tier[0] || class->kind == KIND_FUNCTION ? class->tier : code_kind_name(class->kind);
    return VECTOR_PUSH(&sample->frames, frame);
}

/* Adds a frame with its names, after one for each function that is inlined at its instruction. */
static void add_named(struct symbolizer *symbolizer, struct sample *sample, struct frame frame)
{
    const struct source_table *table = source_cache_find(&symbolizer->sources, &frame.code);
    const struct source_scope *innermost = source_table_find(table, frame.offset);
    struct span stub = {};

    SOURCE_SCOPE_FOREACH (scope, table, innermost) {
        struct frame *added = add_function(symbolizer, sample, frame, scope->function);

        added->kind = scope->caller ? FRAME_INLINED : frame.kind;
        added->file = scope->file;
        added->line = scope->line;
        source_maps_apply(&symbolizer->source_maps, symbolizer->natives->recorded, scope, added);
    }
    if (innermost)
        return;
    if (frame.kind == FRAME_STUB)
        span_find(frame.code.symbol, DETAIL_STUBS, frame.offset, &stub);
    add_function(symbolizer, sample, frame, stub.text)->caveat = table->caveat;
}

static const struct range *find_for_runtime(const struct expansion *expansion, uint64_t address)
{
    const struct frame_expansion *ours = CONTAINER_OF(expansion, struct frame_expansion, expansion);

    return address_spaces_find_code(ours->spaces, ours->history, address);
}

void symbolizer_expand(struct symbolizer *symbolizer, struct sample *sample,
                       const struct physical_frame *physical)
{
    struct frame plain = symbolizer_locate(symbolizer, sample, physical->address);
    const struct range *code = plain.code.symbol ? &plain.code : NULL;
    const struct runtime *runtime = physical->interpreter
                                        ?: code ? runtime_find(code->symbol->class->runtime)
                                                : NULL;
    frame_list *expanded = &symbolizer->expanded;

    expanded->count = 0;
    if (runtime && runtime->symbolize) {
        struct frame_expansion ours = {
            {physical, code, find_for_runtime, expanded}, symbolizer->spaces, sample->history};

        runtime->symbolize(&ours.expansion);
    }
    if (expanded->count == 0)
        VECTOR_PUSH(expanded, plain);
    VECTOR_FOREACH (frame, expanded) {
        frame->address = physical->address;
        if (!symbolizer->gives_names)
            VECTOR_PUSH(&sample->frames, *frame);
        else
            (frame->code.symbol ? add_named : add_unnamed)(symbolizer, sample, *frame);
    }
}
