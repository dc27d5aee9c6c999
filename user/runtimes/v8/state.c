/* Makes and frees what is remembered of a process between its events. */
#include "runtimes/v8/v8.h"

void v8_forget_all(struct v8_state *state)
{
    v8_lines_free(state->lines);
    v8_modules_free(state->modules);
    VECTOR_FOREACH (regexp, &state->regexps)
        buffer_free(&regexp->name);
    free(state->regexps.items);
    *state = (struct v8_state){.dropped = state->dropped};
}

void v8_release_state(struct instance *instance)
{
    v8_forget_all(instance->state);
    free(instance->state);
}

struct v8 v8_view(struct instance *instance, struct sink *sink)
{
    instance->state = instance->state ?: NEW(struct v8_state);
    return (struct v8){instance->target,
                       instance->build,
                       (const void *)instance->build->layout,
                       instance->state,
                       sink,
                       instance->bias};
}
