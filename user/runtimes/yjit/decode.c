/*
 * New code often begins within the piece before it: YJIT drops a block's last jump if the target
 * comes next, and an entry is announced before its size is known. A load evicts all that it
 * overlaps, so that piece is first made shorter; or longer, if the code is of the same method.
 */
#include "runtimes/yjit/yjit.h"

static bool reaches(const struct piece *piece, uint32_t position)
{
    return piece->method && piece->start <= position && position <= piece->end;
}

static void set_last(struct yjit_state *state, struct piece piece)
{
    state->last = piece;
    state->last.method = memmove(&state->last_method, piece.method, yjit_method_size(piece.method));
}

/*
 * Returns whether the event is the first since a rundown, whose pieces have replaced the events'.
 */
static bool catch_up(struct yjit_state *state, const struct event *event, uint32_t position)
{
    bool is_first = state->tail_time && event->time > state->tail_time;

    if (is_first || event->dropped != state->dropped) {
        state->last.method = NULL;
        state->stubs_start = 0;
    }
    /* A lost event may have been of a code GC. The rundown that follows makes up for this. */
    VECTOR_FOREACH (piece, &state->tail)
        if (is_first && event->dropped == state->dropped && reaches(piece, position))
            set_last(state, *piece);
    state->dropped = event->dropped;
    if (is_first)
        yjit_forget_tail(state);
    return is_first;
}

static void resize_last(struct yjit_state *state, const struct yjit_region *region, uint32_t end,
                        bool in_place, struct sink *sink)
{
    struct piece *last = &state->last;

    if (end == last->end || end == last->start)
        return;
    last->end = end;
    if (!in_place || !sink_resize_last(sink, region->start + last->start, end - last->start))
        yjit_load_piece(region, last, sink);
}

static void add_piece(struct yjit_state *state, const struct yjit_region *region,
                      const struct piece *piece, bool in_place, struct sink *sink)
{
    uint64_t stubs_start = region->start + yjit_methods_end(piece->start);
    bool touches = reaches(&state->last, piece->start);

    if (stubs_start != state->stubs_start)
        yjit_load_stubs(region, piece->start, sink);
    state->stubs_start = stubs_start;
    if (touches && yjit_same_method(state->last.method, piece->method)) {
        resize_last(state, region, piece->end, in_place, sink);
        return;
    }
    if (touches)
        resize_last(state, region, piece->start, in_place, sink);
    set_last(state, *piece);
    yjit_load_piece(region, piece, sink);
}

/* The probe cannot read a text whose page is not in memory. */
static void read_late(struct instance *instance, struct yjit_method *method)
{
    uint64_t body = method->body;

    if (yjit_read_method(instance->target, yjit_layout_of(instance->build), method->iseq, method) ||
        method->body != body)
        method->label_size = method->path_size = 0;
}

static void decode_code(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct yjit_code *code = (const void *)event->payload;
    struct yjit_state *state = yjit_state_of(instance);
    union yjit_method_room room;
    struct piece pieces[2];

    if (event->size < sizeof(*code) || code->method.label_size > YJIT_TEXT_MAX ||
        code->method.path_size > YJIT_TEXT_MAX ||
        event->size != sizeof(*code) + code->method.label_size + code->method.path_size) {
        sink_skip(sink, 0, 0);
        return;
    }
    memcpy(&room, &code->method, yjit_method_size(&code->method));
    if (!room.method.label_size)
        read_late(instance, &room.method);

    struct piece block = {code->start, code->end, &room.method};
    /* A record from before a rundown is applied before it, and so must not tell of later code. */
    bool in_place = !catch_up(state, event, block.start);

    if (event->site == YJIT_ENTRY_BEGUN) {
        /* Another Ractor has moved the position back for a moment, to patch old code. */
        if (state->last.method && block.start < state->last.start)
            return;
        block.end = MIN(block.end, yjit_methods_end(block.start));
    }

    size_t count = yjit_split_block(block, pieces);

    if (count == 0)
        sink_skip(sink, 0, 0);
    for (size_t i = 0; i < count; i++)
        add_piece(state, &code->region, &pieces[i], in_place, sink);
}

void yjit_decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct yjit_pages *pages = (const void *)event->payload;
    struct yjit_state *state = yjit_state_of(instance);

    instance->note.text[0] = '\0';
    if (event->site != YJIT_PAGES_FREED) {
        decode_code(instance, event, sink);
    } else if (event->size == sizeof(*pages)) {
        catch_up(state, event, 0);
        state->last.method = NULL;
        state->stubs_start = 0;
        sink_unload(sink, pages->start, pages->size);
    }
}
