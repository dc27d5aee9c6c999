/* From blocks to symbols. */
#include "runtimes/yjit/yjit.h"
#include "symbols/symbol_detail.h"

#define STUBS_NAME YJIT_NAME_PREFIX "YJIT exits and stubs"

static const struct code_class method_class = {"yjit", "", KIND_FUNCTION};
static const struct code_class stub_class = {"yjit", "", KIND_STUB};

/* After a code GC, the pages between the first and the last may be other methods'. */
size_t yjit_split_block(struct piece block, struct piece ret[2])
{
    uint32_t last_page = block.end - block.end % YJIT_PAGE_SIZE;

    if (block.start >= block.end || block.start >= yjit_methods_end(block.start) ||
        block.end > yjit_methods_end(block.end))
        return 0;
    ret[0] =
        (struct piece){block.start, MIN(block.end, yjit_methods_end(block.start)), block.method};
    ret[1] = (struct piece){last_page, block.end, block.method};
    return block.start < last_page && last_page < block.end ? 2 : 1;
}

/* A body's address is used again once its method is collected. */
bool yjit_same_method(const struct yjit_method *a, const struct yjit_method *b)
{
    return a->body == b->body && a->line == b->line && a->label_size == b->label_size &&
           a->path_size == b->path_size &&
           memcmp(a->text, b->text, a->label_size + a->path_size) == 0;
}

static void load(const struct yjit_region *region, uint32_t start, uint32_t end,
                 struct symbol_parts parts, struct sink *sink)
{
    AUTO_BUFFER struct buffer details = {};

    /* That there is such a detail says that frames have the frame pointer too. */
    symbol_detail_add(&details, DETAIL_FRAME, "", region->keeps_frame_pointer != 0);
    parts.details = details.data;
    parts.details_size = details.size;
    sink_load(sink, region->start + start, end - start, &parts);
}

void yjit_load_piece(const struct yjit_region *region, const struct piece *piece, struct sink *sink)
{
    const struct yjit_method *method = piece->method;
    const char *path = method->text + method->label_size;

    if (!method->label_size) {
        sink_skip(sink, region->start + piece->start, piece->end - piece->start);
        return;
    }

    AUTO_FREE char *name = xprintf(YJIT_NAME_PREFIX "%.*s@%.*s:%d", method->label_size,
                                   method->text, method->path_size, path, method->line);

    load(region, piece->start, piece->end,
         (struct symbol_parts){&method_class, name, path, strlen(name), method->path_size,
                               method->body, MAX(method->line, 0)},
         sink);
}

void yjit_load_stubs(const struct yjit_region *region, uint32_t position, struct sink *sink)
{
    uint32_t start = yjit_methods_end(position);

    load(region, start, start + YJIT_PAGE_SIZE / 2,
         (struct symbol_parts){&stub_class, STUBS_NAME, .name_length = strlen(STUBS_NAME)}, sink);
}
