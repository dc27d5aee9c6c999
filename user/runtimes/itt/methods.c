#include "runtimes/itt/methods.h"

#include <jansson.h>

#include "base/text.h"

#define IDS_FIRST 16UL
#define IDS_KEPT (256 * KIB) /* ids count up, so the latest are kept */
#define RECENT_MAX 16        /* enough, since a method's inlines come before it runs */
#define INLINES_MAX 512
#define FACT_SIZE 1024

static const struct code_class function_class = {"itt", "", KIND_FUNCTION};

/* From the first to the last byte of all the ranges of one id. */
struct extent {
    uint64_t start;
    uint32_t size, id;
};

/* A copy of some code's description, which owns its texts and lines. */
struct kept {
    struct itt_code code; /* with a size of 0 once it is replaced */
    struct buffer texts;
    unsigned depth; /* of an inline, in the method last published; 0 if it is not in that */
};

struct itt_methods {
    struct kept recent[RECENT_MAX];
    size_t next_recent;
    VECTOR(struct kept) inlines; /* oldest first */
    struct extent *extents;      /* by id, modulo `ids` */
    size_t ids;
};

struct itt_methods *itt_methods_new(void)
{
    struct itt_methods *methods = NEW(struct itt_methods);

    methods->ids = IDS_FIRST;
    methods->extents = must_have(calloc(methods->ids, sizeof(struct extent)));
    return methods;
}

/* The table doubles when ids collide, up to its limit. */
static struct extent *claim_extent(struct itt_methods *methods, uint32_t id)
{
    struct extent *extent;

    while ((extent = &methods->extents[id % methods->ids])->size && extent->id != id &&
           methods->ids < IDS_KEPT) {
        AUTO_FREE struct extent *old = methods->extents;

        methods->extents = must_have(calloc(2 * methods->ids, sizeof(*old)));
        for (size_t i = 0; i < methods->ids; i++)
            if (old[i].size)
                methods->extents[old[i].id % (2 * methods->ids)] = old[i];
        methods->ids *= 2;
    }
    return extent;
}

static void kept_free(struct kept *kept)
{
    buffer_free(&kept->texts);
    free(kept->code.lines.items);
}

/* Reuses the memory of what was kept there before. */
static void keep(struct kept *kept, const struct itt_code *code)
{
    struct itt_code *copy = &kept->code;
    const char **texts[] = {&copy->name, &copy->class, &copy->source, &copy->module};
    span_list lines = {copy->lines.items, 0, copy->lines.capacity};
    size_t offsets[ARRAY_SIZE(texts)];

    VECTOR_FOREACH (line, &code->lines)
        VECTOR_PUSH(&lines, *line);
    *copy = *code;
    copy->lines = lines;
    kept->texts.size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        offsets[i] = kept->texts.size;
        buffer_add(&kept->texts, *texts[i], strlen(*texts[i]) + 1);
    }
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        *texts[i] = kept->texts.data + offsets[i];
}

static void remove_inline(struct itt_methods *methods, struct kept *kept)
{
    kept_free(kept);
    memmove(kept, kept + 1,
            (methods->inlines.items + --methods->inlines.count - kept) * sizeof(*kept));
}

void itt_methods_forget_recent(struct itt_methods *methods)
{
    for (size_t i = 0; i < RECENT_MAX; i++)
        methods->recent[i].code.size = 0;
    while (methods->inlines.count)
        kept_free(&methods->inlines.items[--methods->inlines.count]);
}

void itt_methods_free(struct itt_methods *methods)
{
    itt_methods_forget_recent(methods);
    for (size_t i = 0; i < RECENT_MAX; i++)
        kept_free(&methods->recent[i]);
    free(methods->inlines.items);
    free(methods->extents);
    free(methods);
}

static bool holds(const struct itt_code *outer, const struct itt_code *inner)
{
    return inner->size <= outer->size && inner->start - outer->start <= outer->size - inner->size;
}

static const struct itt_code *recent_holding(const struct itt_methods *methods,
                                             const struct itt_code *code)
{
    for (size_t i = 0; i < RECENT_MAX; i++)
        if (methods->recent[i].code.size && holds(&methods->recent[i].code, code))
            return &methods->recent[i].code;
    return NULL;
}

static void add_lines(span_list *lines, const struct itt_code *code, uint64_t base, bool with_file)
{
    VECTOR_FOREACH (line, &code->lines)
        VECTOR_PUSH(lines, (struct span){code->start - base + line->offset, line->size,
                                         line->number, with_file ? code->source : NULL});
}

/* Lists the method's inlines from the outermost in. */
static void add_inlines(struct itt_methods *methods, const struct itt_code *method,
                        span_list *inlines, span_list *lines)
{
    AUTO_VECTOR VECTOR(struct kept *) found = {};

    VECTOR_FOREACH (kept, &methods->inlines)
        kept->depth = 0;
    for (size_t done = 0; methods->inlines.count && done <= found.count; done++) {
        const struct kept *parent = done ? found.items[done - 1] : NULL;
        const struct itt_code *outer = parent ? &parent->code : method;

        VECTOR_FOREACH (kept, &methods->inlines) {
            if (kept->depth || kept->code.parent != outer->id || !holds(method, &kept->code))
                continue;
            kept->depth = parent ? parent->depth + 1 : 1;
            VECTOR_PUSH(&found, kept);
            VECTOR_PUSH(inlines, (struct span){kept->code.start - method->start, kept->code.size,
                                               kept->depth, kept->code.name});
        }
    }
    /* The first line that holds an address counts, and that should be the innermost. */
    for (size_t i = found.count; i--;)
        if (found.items[i]->code.source[0])
            add_lines(lines, &found.items[i]->code, method->start, true);
}

static void add_facts(struct buffer *details, const struct itt_code *code)
{
    char class[FACT_SIZE], module[FACT_SIZE];

    text_clean(class, sizeof(class), code->class, strlen(code->class));
    text_clean(module, sizeof(module), code->module, strlen(code->module));

    json_t *facts = json_pack("{ss* ss*}", "class", class[0] ? class : NULL, "module",
                              module[0] ? module : NULL);
    AUTO_FREE char *text = must_have(json_dumps(facts, JSON_COMPACT));

    symbol_detail_add(details, DETAIL_FACTS, text, strlen(text));
    json_decref(facts);
}

static void publish(struct itt_methods *methods, const struct itt_code *code, struct sink *sink)
{
    AUTO_VECTOR span_list inlines = {}, lines = {};
    AUTO_BUFFER struct buffer details = {};

    add_inlines(methods, code, &inlines, &lines);
    add_lines(&lines, code, code->start, false);
    symbol_detail_add_spans(&details, DETAIL_INLINES, &inlines);
    symbol_detail_add_spans(&details, DETAIL_LINES, &lines);
    if (code->class[0] || code->module[0])
        add_facts(&details, code);
    sink_load(sink, code->start, code->size,
              &(struct symbol_parts){&function_class, code->name, code->source, strlen(code->name),
                                     strlen(code->source), code->id,
                                     .line = code->lines.count ? code->lines.items[0].number : 0,
                                     .details = details.data, .details_size = details.size});
}

static void forget_inlines_in(struct itt_methods *methods, const struct itt_code *method)
{
    for (size_t i = methods->inlines.count; i--;)
        if (holds(method, &methods->inlines.items[i].code) && methods->inlines.items[i].depth)
            remove_inline(methods, &methods->inlines.items[i]);
}

static void widen(struct extent *extent, const struct itt_code *code)
{
    uint64_t start = MIN(extent->start, code->start);
    uint64_t size = MAX(extent->start + extent->size, code->start + code->size) - start;

    *extent = extent->id == code->id && extent->size && size <= UINT32_MAX
                  ? (struct extent){start, size, code->id}
                  : (struct extent){code->start, code->size, code->id};
}

void itt_load(struct itt_methods *methods, const struct itt_code *code, struct sink *sink)
{
    for (struct kept *old = methods->recent; old < methods->recent + RECENT_MAX; old++) {
        if (old->code.start - code->start < code->size ||
            code->start - old->code.start < old->code.size) {
            if (old->code.id != code->id && old->code.size)
                forget_inlines_in(methods, &old->code);
            old->code.size = 0;
        }
    }
    widen(claim_extent(methods, code->id), code);
    keep(&methods->recent[methods->next_recent++ % RECENT_MAX], code);
    publish(methods, code, sink);
}

void itt_inline(struct itt_methods *methods, const struct itt_code *code, struct sink *sink)
{
    const struct itt_code *method = recent_holding(methods, code);

    /* It comes twice if the caller and the collector are both probed. */
    VECTOR_FOREACH (kept, &methods->inlines)
        if (kept->code.id == code->id && kept->code.start == code->start &&
            kept->code.parent == code->parent)
            return;
    if (methods->inlines.count == INLINES_MAX)
        remove_inline(methods, methods->inlines.items);
    keep(VECTOR_PUSH(&methods->inlines, (struct kept){}), code);
    if (method && method->id != code->id)
        publish(methods, method, sink);
}

void itt_unload(struct itt_methods *methods, const struct itt_code *code, struct sink *sink)
{
    struct extent *extent = &methods->extents[code->id % methods->ids];
    bool known = extent->id == code->id && extent->size;

    sink_unload_method(sink, known ? extent->start : code->start, known ? extent->size : code->size,
                       code->id);
    extent->size = known ? 0 : extent->size;
    for (struct kept *old = methods->recent; old < methods->recent + RECENT_MAX; old++)
        if (old->code.id == code->id)
            old->code.size = 0;
}

bool itt_is_recent(const struct itt_methods *methods, uint32_t id)
{
    for (size_t i = 0; i < RECENT_MAX; i++)
        if (methods->recent[i].code.size && methods->recent[i].code.id == id)
            return true;
    VECTOR_FOREACH (kept, &methods->inlines)
        if (kept->code.id == id)
            return true;
    return false;
}

bool itt_is_within_recent(const struct itt_methods *methods, const struct itt_code *code)
{
    return recent_holding(methods, code);
}

bool itt_is_part(const struct itt_methods *methods, const struct itt_code *code)
{
    const struct extent *extent = &methods->extents[code->id % methods->ids];

    return extent->id == code->id && code->size < extent->size &&
           holds(&(struct itt_code){.start = extent->start, .size = extent->size}, code);
}
