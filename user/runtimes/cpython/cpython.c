/* CPython's copy-and-patch JIT. Each trace is an executor, in a mapping of its own. */
#include "runtimes/cpython/cpython.h"

#include "runtimes/cpython/cpython.skel.h"

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct cpython_copy *copy = (const void *)event->payload;

    if (event->site == CPYTHON_FREED && event->size == offsetof(struct cpython_copy, other)) {
        sink_unload(sink, copy->header.start, copy->header.size);
    } else if (event->size < offsetof(struct cpython_copy, data) ||
               event->size != cpython_copy_size(copy)) {
        reason_set(&instance->note, "an executor was not laid out as this version's are");
        sink_skip(sink, 0, 0);
    } else {
        instance->note.text[0] = '\0';
        cpython_load(instance, copy, sink, NULL);
    }
}

/* Without the line and what follows, it is the name that `-X perf` gives the function. */
static void spell_method(const struct symbol *symbol, struct buffer *name)
{
    const char *colon = strrchr(symbol->name, ':');

    buffer_add(name, symbol->name,
               colon && symbol->class->kind == KIND_TRACE ? (size_t)(colon - symbol->name)
                                                          : symbol->name_length);
}

const struct runtime cpython_runtime = {
    .name = "cpython",
    .bpf_object = cpython_bpf__elf_bytes,
    .inspect = cpython_inspect,
    .decode = decode,
    .rundown = cpython_rundown,
    .release = cpython_forget_stubs,
    .spell_method = spell_method,
    .unwind = cpython_unwind,
};
