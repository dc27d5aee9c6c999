#include "runtimes/yjit/yjit.h"

struct yjit_state *yjit_state_of(struct instance *instance)
{
    return instance->state = instance->state ?: NEW(struct yjit_state);
}

void yjit_forget_tail(struct yjit_state *state)
{
    VECTOR_FOREACH (piece, &state->tail)
        free(piece->method);
    free(state->tail.items);
    state->tail = (piece_list){};
    state->tail_time = 0;
}

void yjit_release(struct instance *instance)
{
    yjit_forget_tail(instance->state);
    free(instance->state);
}
