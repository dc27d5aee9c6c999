/* Names are those that a build with LUAJIT_USE_PERFTOOLS writes. */
#include "base/text.h"
#include "runtimes/luajit/luajit.h"
#include "symbols/symbol_detail.h"

static const struct code_class trace_class = {"luajit", "", KIND_TRACE};
static const struct code_class stub_class = {"luajit", "", KIND_STUB};

static void load_stubs(uint64_t start, uint64_t size, struct sink *sink)
{
    if (size)
        sink_load_named(sink, start, size, &stub_class, "LuaJIT exit stubs");
}

void luajit_load_trace(const struct luajit_trace *trace, struct sink *sink)
{
    load_stubs(trace->start + trace->size,
               luajit_stub_sizes.after_trace +
                   (uint64_t)trace->snapshots * luajit_stub_sizes.per_snapshot,
               sink);
    if (!trace->chunk_name_size) {
        sink_skip(sink, trace->start, trace->size);
        return;
    }

    /* A name that has neither mark is the chunk's source text. */
    char mark = trace->chunk_name[0];
    bool has_name = trace->chunk_name_size > 1 && (mark == '@' || mark == '=');
    const char *chunk = has_name ? trace->chunk_name + 1 : "(string)";
    size_t length = has_name ? strnlen(chunk, trace->chunk_name_size - 1) : strlen(chunk);
    AUTO_FREE char *name =
        xprintf("TRACE_%u::%.*s:%u", trace->number, (int)length, chunk, trace->line);
    AUTO_BUFFER struct buffer details = {};

    symbol_detail_add(&details, DETAIL_FRAME, &trace->spadjust, sizeof(trace->spadjust));
    sink_load(sink, trace->start, trace->size,
              &(struct symbol_parts){&trace_class, name, chunk, strlen(name),
                                     mark == '@' && has_name ? length : 0, trace->prototype,
                                     trace->line, .details = details.data, details.size});
}

void luajit_load_stubs(uint64_t area, uint64_t lowest_trace, struct sink *sink)
{
    load_stubs(area, MIN(lowest_trace - area, luajit_stub_sizes.in_area_max), sink);
}

/* All traces that begin at one line count as one, whatever their numbers. */
void luajit_spell_method(const struct symbol *symbol, struct buffer *name)
{
    const char *place = text_after(symbol->name, "TRACE_") ? strstr(symbol->name, "::") : NULL;

    if (place)
        buffer_add_text(name, place + strlen("::"));
}
