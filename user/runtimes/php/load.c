/* Names are those that PHP writes with opcache.jit_debug, as far as its memory tells them. */
#include "base/text.h"
#include "runtimes/php/php.h"
#include "symbols/symbol_detail.h"

#define FUNCTION_PREFIX "JIT$"
#define TRACE_PREFIX "TRACE-"
#define PROLOGUE_SIZE_MAX 256

static const struct code_class function_class = {"php", "", KIND_FUNCTION};
static const struct code_class trace_class = {"php", "", KIND_TRACE};
static const struct code_class stub_class = {"php", "", KIND_STUB};

/* NULL while the interpreter cannot be read. */
static const struct php_frame *frame_of(struct instance *instance)
{
    const struct php_layout *layout = php_layout_of(instance->build);
    struct machine_code code = {(uint8_t[PROLOGUE_SIZE_MAX]){}, PROLOGUE_SIZE_MAX,
                                instance->bias + layout->execute_ex};
    struct php_frame frame;

    if (instance->state ||
        (!layout->execute_ex &&
         PEEK(instance->target, instance->bias + layout->execute_ex_pointer, code.address)) ||
        target_read(instance->target, code.address, code.bytes, code.size) < 0)
        return instance->state;
    instance->state = NEW(struct php_frame);
    if (php_read_frame(&code, &frame))
        *(struct php_frame *)instance->state = frame;
    return instance->state;
}

static void load(struct instance *instance, uint64_t start, uint64_t size,
                 struct symbol_parts parts, struct sink *sink)
{
    const struct php_frame *frame = frame_of(instance);
    AUTO_BUFFER struct buffer details = {};

    if (frame && frame->dispatch)
        symbol_detail_add(&details, DETAIL_FRAME, frame, sizeof(*frame));
    parts.name_length = strlen(parts.name);
    parts.file_length = parts.file ? strlen(parts.file) : 0;
    parts.details = details.data;
    parts.details_size = details.size;
    sink_load(sink, start, size, &parts);
}

void php_load_stubs(struct instance *instance, uint64_t start, uint64_t end, struct sink *sink)
{
    load(instance, start, end - start, (struct symbol_parts){&stub_class, "JIT$$stubs"}, sink);
}

void php_load_exits(struct instance *instance, uint64_t start, uint64_t end, struct sink *sink)
{
    start = roundup(start, PHP_CODE_ALIGNMENT);
    if (start < end)
        load(instance, start, end - start,
             (struct symbol_parts){&stub_class, "JIT$$between_traces"}, sink);
}

/* A file's own code goes by the file's name. The caller frees it. */
static char *spell_function(const struct php_function *function)
{
    if (!function->name[0])
        return xstrdup(function->file);
    if (function->is_anonymous)
        return xstrdup(function->class_name);
    return xprintf("%s%s%s", function->class_name, function->class_name[0] ? "::" : "",
                   function->name);
}

void php_load_trace(struct instance *instance, const struct php_trace *trace, struct sink *sink)
{
    const struct php_function *function = &trace->function;
    AUTO_FREE char *spelled = spell_function(function);
    AUTO_FREE char *root =
        function->is_anonymous
            ? xprintf(TRACE_PREFIX "%u$%s", trace->root, spelled)
            : xprintf(TRACE_PREFIX "%u$%s$%u", trace->root, spelled, trace->line);
    AUTO_FREE char *name =
        trace->id == trace->root ? TAKE(root) : xprintf(TRACE_PREFIX "%u from %s", trace->id, root);

    load(instance, trace->start, trace->size,
         (struct symbol_parts){&trace_class, name, function->file, .method_id = function->opcodes,
                               trace->line},
         sink);
}

void php_load_function(struct instance *instance, uint64_t start, uint64_t end,
                       const struct php_function *function, struct sink *sink)
{
    bool has_place = php_layout_of(instance->build)->closures_have_place &&
                     function->fn_flags & ZEND_ACC_CLOSURE && !function->is_anonymous;
    AUTO_FREE char *spelled = spell_function(function);
    AUTO_FREE char *name = has_place ? xprintf(FUNCTION_PREFIX "%s:%s:%u", spelled, function->file,
                                               function->line_start)
                                     : xprintf(FUNCTION_PREFIX "%s", spelled);

    load(instance, start, end - start,
         (struct symbol_parts){&function_class, name, function->file,
                               .method_id = function->opcodes, function->line_start},
         sink);
}

/* All traces that begin in one function count as that function, with their side traces. */
void php_spell_method(const struct symbol *symbol, struct buffer *name)
{
    const char *first = strchr(symbol->name, '$'), *last = strrchr(symbol->name, '$');

    if (symbol->class->kind == KIND_STUB || !first)
        return;
    if (symbol->class->kind == KIND_TRACE && last != first)
        buffer_add(name, first + 1, last - first - 1);
    else
        buffer_add_text(name, first + 1);
}
