/* Turns the events of V8's probes into records: loads, moves and unloads of code. */
#include "runtimes/v8/v8.h"

#define PENDING_REGEXPS_MAX 256

/* The event's payload, if it has the size of the type. */
#define PAYLOAD(event, type) ((event)->size == sizeof(type) ? (const type *)(event)->payload : NULL)

static const struct v8_names *names_of(const struct event *event)
{
    const struct v8_names *names = (const void *)event->payload;

    return event->size >= offsetof(struct v8_names, text) && event->size == v8_names_size(names)
               ? names
               : NULL;
}

/*
 * Reads again the names that the probe could not. BPF cannot fault a page in, and the characters of
 * an external string may be in one that the process has never touched.
 */
static void load_late(const struct v8 *v8, const struct v8_names *seen)
{
    AUTO_FREE struct v8_copy *copy = xmalloc(sizeof(*copy));
    struct v8_names *names = &copy->names;

    v8_copy_function(&(struct v8_copier){v8->target, v8->layout, copy}, seen->shared,
                     seen->script.object);
    names->code = seen->code;
    names->isolate = seen->isolate;
    if (names->complete && !memcmp(&names->place, &seen->place, sizeof(names->place)))
        v8_load_function(v8, names);
    else
        sink_skip(v8->sink, seen->code.start, seen->code.size);
}

/* Hands over the name of the regexp that the thread last assembled; empty if there is none. */
static struct buffer take_regexp(struct v8_state *state, uint32_t tid)
{
    VECTOR_FOREACH (regexp, &state->regexps) {
        struct buffer name = regexp->name;

        if (regexp->tid == tid) {
            *regexp = state->regexps.items[--state->regexps.count];
            return name;
        }
    }
    return (struct buffer){};
}

static void on_regexp(const struct v8 *v8, uint32_t tid, const struct v8_names *names)
{
    struct buffer abandoned = take_regexp(v8->state, tid);
    struct v8_pending_regexp regexp = {.tid = tid};

    buffer_free(&abandoned);
    if (names->complete && v8->state->regexps.count < PENDING_REGEXPS_MAX) {
        v8_spell_regexp(v8->layout, names, &regexp.name);
        VECTOR_PUSH(&v8->state->regexps, regexp);
    }
}

static void on_code(const struct v8 *v8, uint32_t tid, const struct v8_code *code)
{
    AUTO_BUFFER struct buffer regexp = take_regexp(v8->state, tid);

    if (v8_kind(code) == v8->layout->kind.regexp)
        v8_load_regexp(v8, code, &regexp);
    else
        v8_load_stub(v8, code);
}

static void on_page_swept(const struct v8 *v8, const struct event *event)
{
    const struct v8_sweep *sweep = (const void *)event->payload;

    if (event->size < offsetof(struct v8_sweep, gaps) || sweep->count > V8_GAPS_MAX ||
        event->size != offsetof(struct v8_sweep, gaps) + sweep->count * sizeof(sweep->gaps[0]))
        return;
    for (uint32_t i = 0; i < sweep->count; i++) {
        uint32_t start = sweep->gaps[i].start, end = sweep->gaps[i].end;

        /* A shorter gap is a header and padding, with no room for another object. */
        if (end <= V8_PAGE_SIZE && start < end && end - start > v8_architecture.code_alignment)
            sink_unload(v8->sink, sweep->page + start, end - start);
    }
}

/* Where V8 has mapped its builtins from the file, the file's symbols already name them. */
static void on_builtins(const struct v8 *v8, uint64_t start)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    const struct mapping *mapping =
        target_mappings(v8->target, &mappings) < 0 ? NULL : mapping_list_find(&mappings, start);

    if (!mapping || mapping->path[0] != '/')
        v8_load_builtins(v8, start);
}

void v8_decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct v8_wasm_code *wasm = PAYLOAD(event, struct v8_wasm_code);
    const struct v8_range *range = PAYLOAD(event, struct v8_range);
    const struct v8_code *code = PAYLOAD(event, struct v8_code);
    const struct v8_move *move = PAYLOAD(event, struct v8_move);
    const __u64 *address = PAYLOAD(event, __u64);
    const struct v8_names *names = names_of(event);
    const struct v8 v8 = v8_view(instance, sink);
    enum v8_site site = event->site;

    if (v8.state->dropped != event->dropped)
        v8_forget_all(v8.state);
    v8.state->dropped = event->dropped;
    target_cache(v8.target, site == V8_FUNCTION_COMPILED && sink_takes_debug_data(sink));

    if (site == V8_FUNCTION_COMPILED && names)
        (names->complete ? v8_load_function : load_late)(&v8, names);
    else if (site == V8_REGEXP_ASSEMBLED && names)
        on_regexp(&v8, event->tid, names);
    else if ((site == V8_CODE_BUILT || site == V8_CODE_FLUSHED) && code)
        on_code(&v8, event->tid, code);
    else if ((site == V8_MOVED || site == V8_MOVED_IN_ALLOCATION) && move)
        sink_move(sink, move->from, move->to.start, move->to.size);
    else if ((site == V8_RANGE_FREED || site == V8_PAGE_FREED || site == V8_CHUNK_FREED ||
              site == V8_WASM_SPACE_FREED) &&
             range)
        sink_unload(sink, range->start, range->size);
    else if (site == V8_PAGE_SWEPT || site == V8_RANGE_SWEPT)
        on_page_swept(&v8, event);
    else if (site == V8_ISOLATE_ENDED && address)
        v8_lines_forget(v8.state->lines, *address);
    else if (site == V8_BUILTINS_PLACED && address)
        on_builtins(&v8, *address);
    else if (site >= V8_WASM_PUBLISHED && site <= V8_WASM_WRAPPER_MADE && wasm)
        v8_load_wasm(&v8, wasm);
    else if (site == V8_WASM_FREED && wasm)
        sink_unload(sink, wasm->start, wasm->size);
    else if (site == V8_WASM_MODULE_FREED && address)
        v8_modules_forget(v8.state->modules, *address);
    else
        sink_skip(sink, 0, 0);
    target_cache(v8.target, false);
}
