/* Lists the blocks and entries of each iseq, and joins those that touch into pieces. */
#include "runtimes/yjit/yjit.h"

#define LIST_LENGTH_MAX 65536 /* an iseq with more instructions is not compiled */
#define PIECES_MAX (4 * MIB)
#define TEXTS_MAX (128 * MIB)
#define TAIL_MAX 1024

struct walk {
    struct target *target;
    const struct yjit_layout *layout;
    struct yjit_region region;
    piece_list pieces;
    VECTOR(struct yjit_method *) methods;
    size_t text_size;
};

struct rust_vec {
    uint64_t pointer, len;
};

static void walk_free(struct walk *walk)
{
    VECTOR_FOREACH (method, &walk->methods)
        free(*method);
    free(walk->methods.items);
    free(walk->pieces.items);
    target_cache(walk->target, false);
}

static struct yjit_method *copy_method(const struct yjit_method *method)
{
    return memcpy(xmalloc(yjit_method_size(method)), method, yjit_method_size(method));
}

static int read_vec(struct target *target, const struct rust_vec_layout *layout, uint64_t address,
                    struct rust_vec *ret)
{
    return PEEK(target, address + layout->pointer, ret->pointer) ||
                   PEEK(target, address + layout->len, ret->len) || ret->len > LIST_LENGTH_MAX
               ? -EAGAIN
               : 0;
}

/* Each block points back to its iseq. From 3.4 on, one that is dead no longer does. */
static int add_blocks(struct walk *walk, uint64_t list, bool are_dead, struct yjit_method *method)
{
    const struct yjit_layout *layout = walk->layout;
    struct target *target = walk->target;
    struct rust_vec blocks;
    int r = read_vec(target, &layout->VersionList, list, &blocks);

    for (size_t i = 0; r == 0 && i < blocks.len; i++) {
        struct piece whole = {.method = method}, pieces[2];
        uint64_t block, iseq;

        if (PEEK(target, blocks.pointer + i * sizeof(block), block) ||
            PEEK(target, block + layout->Block.iseq, iseq) ||
            (iseq != method->iseq && (iseq || !are_dead)) ||
            PEEK(target, block + layout->Block.start_addr, whole.start) ||
            PEEK(target, block + layout->Block.end_addr, whole.end))
            return -EAGAIN;
        for (size_t k = 0, count = yjit_split_block(whole, pieces); k < count; k++)
            VECTOR_PUSH(&walk->pieces, pieces[k]);
        r = walk->pieces.count > PIECES_MAX ? -E2BIG : 0;
    }
    return r;
}

/* An entry runs on into a block, or ends with a jump to one. */
static void add_entry(struct walk *walk, uint64_t field, struct yjit_method *method)
{
    struct machine_code code = {(uint8_t[YJIT_ENTRY_SIZE_MAX]){}};

    if (PEEK(walk->target, field, code.address) || code.address - walk->region.start > INT32_MAX)
        return;

    uint32_t start = code.address - walk->region.start;

    if (start >= yjit_methods_end(start))
        return;
    code.size = MIN(YJIT_ENTRY_SIZE_MAX, yjit_methods_end(start) - start);
    if (target_read(walk->target, code.address, code.bytes, code.size) == 0)
        VECTOR_PUSH(&walk->pieces,
                    (struct piece){start, start + yjit_size_through_jump(&code), method});
}

static int add_code(struct walk *walk, uint64_t payload, struct yjit_method *method)
{
    const struct yjit_layout *layout = walk->layout;
    struct rust_vec lists;
    int r = read_vec(walk->target, &layout->VersionMap, payload + layout->IseqPayload.version_map,
                     &lists);

    for (size_t i = 0; r == 0 && i < lists.len; i++)
        r = add_blocks(walk, lists.pointer + i * layout->VersionList.size, false, method);
    add_entry(walk, method->body + layout->body.jit_entry, method);
    add_entry(walk, method->body + layout->body.jit_exception, method);
    /* A method that was running when its code was invalidated may still be in that code. */
    return r ?: add_blocks(walk, payload + layout->IseqPayload.dead_blocks, true, method);
}

/* Whether the iseq was neither collected nor moved while it was read. */
static bool is_unchanged(struct walk *walk, const struct yjit_method *method, uint64_t payload)
{
    struct target *target = walk->target;
    struct rb_iseq iseq;
    uint64_t now;

    return target_read_afresh(target, method->body + walk->layout->body.yjit_payload, &now,
                              sizeof(now)) == 0 &&
           now == payload && target_read_afresh(target, method->iseq, &iseq, sizeof(iseq)) == 0 &&
           (iseq.flags & RUBY_IMEMO_MASK) == RUBY_IMEMO_ISEQ && iseq.body == method->body;
}

static int visit_iseq(struct walk *walk, const struct heap_iseq *iseq)
{
    union yjit_method_room room;
    size_t before = walk->pieces.count;
    uint64_t payload;

    if (PEEK(walk->target, iseq->body + walk->layout->body.yjit_payload, payload) || !payload)
        return 0;
    target_refresh(walk->target);
    if (yjit_read_method(walk->target, walk->layout, iseq->address, &room.method) ||
        room.method.body != iseq->body)
        return 0;

    struct yjit_method *method = *VECTOR_PUSH(&walk->methods, copy_method(&room.method));
    int r = add_code(walk, payload, method);

    if (r == -EAGAIN) { /* it has just had a block added */
        walk->pieces.count = before;
        target_refresh(walk->target);
        r = add_code(walk, payload, method);
    }
    if (!is_unchanged(walk, method, payload)) {
        walk->pieces.count = before;
        return 0;
    }
    walk->text_size += yjit_method_size(method);
    return walk->text_size > TEXTS_MAX ? -E2BIG : r;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct piece *)a)->start, ((const struct piece *)b)->start);
}

/* As the decoder does: where two overlap, the later one has taken the other's end. */
static void join_pieces(piece_list *pieces)
{
    size_t count = 0;

    VECTOR_SORT(pieces, compare_starts);
    VECTOR_FOREACH (piece, pieces) {
        struct piece *last = count ? &pieces->items[count - 1] : NULL;

        if (last && last->end >= piece->start && last->method == piece->method) {
            last->end = piece->end;
            continue;
        }
        if (last && last->end > piece->start)
            last->end = piece->start;
        count -= last && last->start == last->end;
        pieces->items[count++] = *piece;
    }
    pieces->count = count;
}

static void load_pieces(const struct walk *walk, struct sink *sink)
{
    uint32_t page = 0;

    yjit_load_stubs(&walk->region, 0, sink); /* those that all methods share */
    VECTOR_FOREACH (piece, &walk->pieces) {
        if (sink_is_full(sink))
            break;
        if (piece->start / YJIT_PAGE_SIZE != page)
            yjit_load_stubs(&walk->region, piece->start, sink);
        page = piece->start / YJIT_PAGE_SIZE;
        yjit_load_piece(&walk->region, piece, sink);
    }
}

/*
 * How far YJIT has got. Its position among the stubs is used, since that never goes back to patch.
 */
struct progress {
    uint64_t freed_pages; /* a new list with each code GC */
    uint64_t position;
};

static int read_progress(const struct instance *instance, struct progress *ret)
{
    const struct yjit_layout *layout = yjit_layout_of(instance->build);

    target_refresh(instance->target);
    return PEEK(instance->target, instance->bias + layout->inline_cb.freed_pages, ret->freed_pages)
               ?: PEEK(instance->target, instance->bias + layout->outlined_write_pos,
                       ret->position);
}

static void keep_tail(struct yjit_state *state, const piece_list *pieces, uint64_t position,
                      uint64_t time)
{
    yjit_forget_tail(state);
    state->tail_time = time;
    VECTOR_FOREACH (piece, pieces)
        if (piece->start / YJIT_PAGE_SIZE >= position / YJIT_PAGE_SIZE &&
            state->tail.count < TAIL_MAX)
            VECTOR_PUSH(&state->tail, *piece)->method = copy_method(piece->method);
}

/* All records have the time of its start, which holds as long as no code is freed meanwhile. */
int yjit_rundown(struct instance *instance, struct sink *sink)
{
    const struct yjit_layout *layout = yjit_layout_of(instance->build);
    struct target *target = instance->target;
    CLEANUP(walk_free) struct walk walk = {target, layout};
    AUTO_VECTOR iseq_list iseqs = {};
    struct progress before, after;
    uint64_t page_size;
    uint8_t enabled;

    sink_stamp(sink);
    if (PEEK(target, instance->bias + layout->rb_yjit_enabled_p, enabled))
        return -EFAULT;
    reason_set(&instance->note, "%s", enabled ? "" : "YJIT is off; `ruby --yjit` turns it on");
    if (!enabled)
        return 0;
    if (yjit_read_region(target, layout, instance->bias, &walk.region) ||
        PEEK(target, instance->bias + layout->inline_cb.page_size, page_size) ||
        page_size != YJIT_PAGE_SIZE)
        return -EPROTO;

    int r = read_progress(instance, &before) ?: yjit_list_iseqs(target, &iseqs);

    target_cache(target, true);
    VECTOR_FOREACH (iseq, &iseqs)
        r = r ?: visit_iseq(&walk, iseq) ?: target->error;
    r = r ?: read_progress(instance, &after);
    if (r)
        return r;
    if (after.freed_pages != before.freed_pages || after.position < before.position)
        return -EAGAIN;
    join_pieces(&walk.pieces);
    load_pieces(&walk, sink);
    keep_tail(yjit_state_of(instance), &walk.pieces, before.position, sink->time);
    return 0;
}
