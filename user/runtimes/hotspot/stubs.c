/* Reads the JVM's list of its stub routines, which its own map shows only by the blob. */
#include "runtimes/hotspot/hotspot.h"
#include "symbols/symbol_detail.h"

#define STUBS_MAX 4096

/* VMStructs does not describe it. In JDK 8 an index comes ahead of `_begin` and `_end`. */
struct StubCodeDesc {
    uint64_t _next, _group, _name, rest[3];
};

static int compare_stubs(const void *a, const void *b)
{
    return COMPARE(((const struct hotspot_stub *)a)->begin,
                   ((const struct hotspot_stub *)b)->begin);
}

void hotspot_read_stubs(struct instance *instance, struct hotspot_stubs *stubs)
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    struct target *target = instance->target;
    struct StubCodeDesc node = {};

    if (!layout->StubCodeDesc_list ||
        PEEK(target, instance->bias + layout->StubCodeDesc_list, node._next))
        return;
    for (int i = 0; i < STUBS_MAX && node._next && PEEK(target, node._next, node) == 0; i++) {
        const uint64_t *bounds = node.rest + layout->has_one_heap;
        struct hotspot_stub stub = {bounds[0], bounds[1]};

        /* One that is being generated has no end yet. */
        if (stub.begin < stub.end &&
            peek_string(target, node._name, stub.name, sizeof(stub.name)) > 0)
            VECTOR_PUSH(&stubs->list, stub);
    }
    VECTOR_SORT(&stubs->list, compare_stubs);
}

void hotspot_describe_stubs(const struct hotspot_stubs *stubs, const struct hotspot_blob *blob,
                            struct buffer *details)
{
    AUTO_VECTOR span_list spans = {};
    uint64_t done = blob->code_begin;

    for (size_t i = VECTOR_PARTITION(stub, &stubs->list, stub->begin < done);
         i < stubs->list.count && stubs->list.items[i].end <= blob->code_end; i++) {
        const struct hotspot_stub *stub = &stubs->list.items[i];

        if (stub->begin < done)
            continue;
        VECTOR_PUSH(&spans, (struct span){stub->begin - blob->code_begin, stub->end - stub->begin,
                                          .text = stub->name});
        done = stub->end;
    }
    symbol_detail_add_spans(details, DETAIL_STUBS, &spans);
}
