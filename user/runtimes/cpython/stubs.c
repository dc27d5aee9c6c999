/*
 * The stubs that an exit runs until it has a trace. All executors share a few, and the interpreter
 * lists none, so they are found through exits. instance->state has the addresses of those that are
 * loaded already.
 */
#include "runtimes/cpython/cpython.h"

#define STUBS_MAX 4096
#define STUB_NAME "py::[cold exit]"

static const struct code_class stub_class = {"cpython", "", KIND_STUB};

void cpython_forget_stubs(struct instance *instance)
{
    address_list *loaded = TAKE(instance->state);

    if (loaded)
        free(loaded->items);
    free(loaded);
}

void cpython_load_stubs(struct instance *instance, const struct cpython_copy *copy,
                        const struct buffer *shim, struct sink *sink)
{
    address_list *loaded = instance->state = instance->state ?: NEW(address_list);
    const struct symbol_parts parts = {&stub_class, STUB_NAME, .name_length = strlen(STUB_NAME),
                                       .details = shim->data, .details_size = shim->size};

    VECTOR_FOREACH (start, loaded)
        if (*start - copy->header.start < copy->header.size)
            *start = 0; /* its range is reused, so it was freed with its interpreter */
    for (size_t i = 0; i < copy->header.exits; i++) {
        const struct cpython_exit *exit = &cpython_exits(copy)[i];
        bool fresh = exit->stub_start;

        VECTOR_FOREACH (start, loaded)
            fresh &= *start != exit->stub_start;
        if (!fresh)
            continue;
        if (loaded->count == STUBS_MAX)
            loaded->count = 0;
        VECTOR_PUSH(loaded, exit->stub_start);
        sink_load(sink, exit->stub_start, exit->stub_size, &parts);
    }
}
