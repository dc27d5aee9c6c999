/* Unpacks the events of coreclr.bpf.c, and passes each to the file that deals with its kind. */
#include "runtimes/coreclr/coreclr.h"

static void unpack(struct cursor *payload, void *ret, size_t size, size_t room)
{
    const void *data = cursor_take(payload, size);

    if (data && size <= room)
        memcpy(ret, data, size);
    else
        payload->failed = true;
}

static void decode_method(struct clr *clr, const struct event *event, struct sink *sink)
{
    AUTO_FREE struct coreclr_method *method = xmalloc(sizeof(*method));
    struct cursor payload = {(const char *)event->payload, event->size};
    struct coreclr_method_head *head = &method->head;

    *head = (struct coreclr_method_head){};
    unpack(&payload, head, sizeof(*head), sizeof(*head));
    unpack(&payload, method->types, head->type_count * sizeof(method->types[0]),
           sizeof(method->types));
    unpack(&payload, method->name, head->name_size, sizeof(method->name));
    unpack(&payload, method->signature, head->signature_size, sizeof(method->signature));
    unpack(&payload, method->bounds, head->bounds_size, sizeof(method->bounds));
    if (clr->layout->version < 10)
        stubs_scan_heaps(clr, sink);
    if (payload.failed)
        sink_skip(sink, head->start, head->size);
    else
        coreclr_load(clr, method, sink);
}

static void decode_piece(struct clr *clr, const struct event *event)
{
    const size_t header = offsetof(struct coreclr_pool_piece, bytes);
    AUTO_FREE struct coreclr_pool_piece *piece = xmalloc(sizeof(*piece));

    if (event->size < header || event->size > sizeof(*piece))
        return;
    memcpy(piece, event->payload, event->size);
    if (piece->size == event->size - header)
        modules_add_piece(clr, piece);
}

static void decode_freed(struct clr *clr, const struct event *event, struct sink *sink)
{
    struct coreclr_freed freed;

    if (event->size != sizeof(freed))
        return;
    memcpy(&freed, event->payload, sizeof(freed));
    stubs_forget_blocks(clr, freed.start, freed.size);
    sink_unload(sink, freed.start, freed.size);
}

void coreclr_decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const size_t chunk_header = sizeof(struct coreclr_module_bytes);
    struct clr *clr = clr_of(instance);

    switch (event->site) {
    case CORECLR_COMPILED:
    case CORECLR_PRECOMPILED:
        decode_method(clr, event, sink);
        modules_trim(clr);
        break;
    case CORECLR_MODULE:
        modules_trim(clr);
        if (event->size == sizeof(struct coreclr_module))
            modules_add(clr, (const void *)event->payload);
        break;
    case CORECLR_MODULE_BYTES:
        if (event->size > chunk_header)
            modules_add_bytes(clr, (const void *)event->payload, event->size - chunk_header);
        break;
    case CORECLR_POOL_PIECE:
        decode_piece(clr, event);
        break;
    case CORECLR_METHOD_DESTROYED:
    case CORECLR_MEMORY_RELEASED:
        decode_freed(clr, event, sink);
        break;
    default:
        if (clr->layout->version < 10)
            stubs_scan_heaps(clr, sink);
        stubs_decode(clr, event, sink);
    }
}
