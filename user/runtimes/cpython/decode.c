/* Turns the events of CPython's probes into records: an executor was made, or freed. */
#include "runtimes/cpython/cpython.h"

void cpython_decode(struct instance *instance, const struct event *event, struct sink *sink)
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
