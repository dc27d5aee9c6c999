/*
 * Any program that reports its code through Intel's JIT profiling API, itself or through our
 * collector. The API keeps no list of that code, so there is no rundown.
 */
#include "runtimes/runtime.h"
#include "base/text.h"

#include "bpf/runtimes/itt/event.h"
#include "runtimes/itt/itt.skel.h"
#include "runtimes/itt/methods.h"

#define LINE_COUNT_MAX (16 * MIB) /* more is taken for nonsense */
#define NO_CLASS "<unknown class file name>"
#define NO_SOURCE "<unknown source file name>"

struct layout {
    bool uses_rust_bindings;
};

struct state {
    struct itt_methods *methods;
    uint32_t dropped; /* the count of lost events, as of the last one seen */
};

static int inspect(struct elf_file *file, struct build *build)
{
    struct layout *layout = (void *)build->layout;
    struct elf_symbol notify, symbol;
    int r = elf_file_symbol(file, "iJIT_NotifyEvent", &notify);

    if (r == -ENOENT)
        r = elf_file_symbol(file, "jitsym_collect", &notify);
    if (r == -ENOTUNIQ)
        return refuse(&build->refusal, r, "several functions are named iJIT_NotifyEvent");
    for (size_t position = 0; r == 0 && elf_file_next_symbol(file, &position, &symbol);)
        layout->uses_rust_bindings |= strstr(symbol.name, "6ittapi3jit") != NULL;
    return r ?: build_probe_entry(build, file, &notify, 0);
}

static void take_lines(struct cursor data, size_t count, struct itt_code *code)
{
    struct itt_line line;

    for (uint32_t start = 0; count-- && data.left >= sizeof(line);) {
        memcpy(&line, cursor_take(&data, sizeof(line)), sizeof(line));
        line.end = MIN(line.end, code->size);
        if (line.end > start)
            VECTOR_PUSH(&code->lines, (struct span){start, line.end - start, line.number});
        start = MAX(start, line.end);
    }
}

/*
 * The Rust bindings before 0.4 send an ordinary load as an inline one. Its parent is then padding,
 * its class a zero, and its source the class.
 */
static bool is_surely_a_load(const struct instance *instance, const struct itt_code *code)
{
    const struct layout *layout = (const void *)instance->build->layout;

    return !code->class[0] && (layout->uses_rust_bindings || text_equal(code->source, NO_CLASS));
}

static bool is_load_in_disguise(const struct instance *instance, const struct itt_method *method,
                                const struct itt_code *code)
{
    const struct itt_methods *methods = ((const struct state *)instance->state)->methods;

    if (!method->parent || is_surely_a_load(instance, code))
        return true;
    if ((uint32_t)method->texts[0] || !method->texts[1])
        return false;
    return !itt_is_recent(methods, method->parent) && !itt_is_within_recent(methods, code);
}

static void dispatch(struct instance *instance, const struct itt_event *event,
                     struct itt_code *code, struct sink *sink)
{
    struct itt_methods *methods = ((struct state *)instance->state)->methods;
    bool is_inline = event->type == ITT_INLINE_LOAD;
    bool disguised = is_inline && is_load_in_disguise(instance, &event->method, code);

    /* A doubtful event is kept as an inline too, in case its parent's load is yet to come. */
    if (is_inline && code->parent && !is_surely_a_load(instance, code))
        itt_inline(methods, code, sink);
    if (is_inline && !disguised)
        return;
    if (disguised || event->type == ITT_LOAD || event->type == ITT_UPDATE) {
        code->class = code->source;
        code->source = code->module;
        code->module = "";
    }
    code->class = text_equal(code->class, NO_CLASS) ? "" : code->class;
    code->source = text_equal(code->source, NO_SOURCE) ? "" : code->source;
    itt_load(methods, code, sink);
}

static void decode_load(struct instance *instance, const struct itt_event *event,
                        struct cursor data, struct sink *sink)
{
    const struct itt_method *method = &event->method;
    struct itt_code code = {method->id, method->parent, method->load_address, method->size};
    const char **texts[] = {&code.name, &code.class, &code.source, &code.module};
    bool is_inline = event->type == ITT_INLINE_LOAD;
    char name[ITT_NAME_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        *texts[i] = cursor_text(&(struct cursor){cursor_take(&data, event->sizes[i]),
                                                 data.failed ? 0 : event->sizes[i]});
    if (event->type == ITT_UPDATE &&
        (!method->name || itt_is_part(((struct state *)instance->state)->methods, &code)))
        return; /* the bytes have changed, and the name has not */
    if (!event->sizes[0] &&
        target_read_constant(instance->target, method->name, name, sizeof(name)) >= 0)
        code.name = name;
    if (strlen(code.name) == ITT_NAME_MAX - 1) {
        memmove(name, code.name, sizeof(name));
        memcpy(name + sizeof(name) - sizeof(TEXT_CUT_MARK), TEXT_CUT_MARK, sizeof(TEXT_CUT_MARK));
        code.name = name;
    }
    if (!code.id || !code.name[0] || !code.start || !code.size ||
        method->line_count > LINE_COUNT_MAX) {
        sink_skip(sink, code.start, is_inline || !code.start ? 0 : code.size);
        return;
    }
    take_lines(data, event->line_count, &code);
    dispatch(instance, event, &code, sink);
    free(code.lines.items);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct itt_event *itt = (const void *)event->payload;
    struct state *state = instance->state;

    if (!state) {
        state = instance->state = NEW(struct state);
        state->methods = itt_methods_new();
    }
    if (state->dropped != event->dropped)
        itt_methods_forget_recent(state->methods);
    state->dropped = event->dropped;
    if (event->size < sizeof(*itt) || !itt->have_method ||
        (itt->type == ITT_UNLOAD && !itt->method.id))
        sink_skip(sink, 0, 0);
    else if (itt->type == ITT_UNLOAD)
        itt_unload(state->methods,
                   &(struct itt_code){itt->method.id, .start = itt->method.load_address,
                                      .size = itt->method.size},
                   sink);
    else
        decode_load(instance, itt, (struct cursor){itt->data, event->size - sizeof(*itt)}, sink);
}

static void release(struct instance *instance)
{
    itt_methods_free(((struct state *)instance->state)->methods);
    free(instance->state);
}

const struct runtime itt_runtime = {
    .name = "itt",
    .aliases = "vtune",
    .bpf_object = itt_bpf__elf_bytes,
    .inspect = inspect,
    .decode = decode,
    .release = release,
};
