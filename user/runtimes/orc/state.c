#include "runtimes/orc/orc.h"

struct orc_state *orc_state_of(struct instance *instance)
{
    return instance->state = instance->state ?: NEW(struct orc_state);
}

void orc_pending_clear(struct pending_object *pending)
{
    buffer_free(&pending->parts);
    free(pending->places.items);
    *pending = (struct pending_object){};
}

void orc_release(struct instance *instance)
{
    struct orc_state *state = instance->state;

    VECTOR_FOREACH (pending, &state->pending)
        orc_pending_clear(pending);
    free(state->pending.items);
    free(state);
}
