/* Turns the events of hotspot.bpf.c into records. */
#include "runtimes/hotspot/hotspot.h"

/*
 * Reads the names that BPF could not, if the blob is still the same. BPF cannot fault a page in,
 * and names in the class-data archive are often untouched.
 */
static void load_late(struct instance *instance, const struct hotspot_blob *seen, struct sink *sink)
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    AUTO_FREE struct hotspot_blob *blob = xmalloc(sizeof(*blob));

    if (!seen->address)
        hotspot_read_interpreted(instance->target, layout, seen->method, blob);
    else if (hotspot_read_range(instance->target, layout, seen->address, blob) == 0)
        hotspot_read_names(instance->target, layout, blob);
    if (blob->named && blob->method == seen->method && blob->code_begin == seen->code_begin &&
        blob->code_end == seen->code_end)
        hotspot_load(instance, blob, NULL, sink);
    else
        sink_skip(sink, seen->code_begin, seen->code_end - seen->code_begin);
}

void hotspot_decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct hotspot_blob *blob = (const void *)event->payload;

    target_cache(instance->target, sink_takes_debug_data(sink));
    if (event->site == HOTSPOT_CLASS_BEGUN && event->size == sizeof(uint64_t))
        hotspot_load_class(instance, *(const uint64_t *)event->payload, sink);
    else if (event->size < offsetof(struct hotspot_blob, text) ||
             event->size != hotspot_blob_size(blob))
        sink_skip(sink, 0, 0);
    else if (event->site == HOTSPOT_FREED)
        sink_unload(sink, blob->code_begin, blob->code_end - blob->code_begin);
    else if (blob->named)
        hotspot_load(instance, blob, NULL, sink);
    else
        load_late(instance, blob, sink);
    target_cache(instance->target, false);
}
