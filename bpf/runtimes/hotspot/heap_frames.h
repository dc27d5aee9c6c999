/*
 * Copies the frames of the mounted virtual thread that are still on the heap. After a park they
 * come back from there only a few at a time.
 */
#pragma once

#include "bpf/sample_walk.h"

#define HOTSPOT_STEPS_MAX 96          /* each is a chunk's size, or a part of the chunk */
#define HOTSPOT_ENTRY_CONTINUATION 16 /* _cont, after _pd and _parent */
#define HOTSPOT_CARRIERS_MAX 4096

/* By thread id, for samples in native code, which may have the thread's register for other uses. */
DEFINE_MAP(java_threads, BPF_MAP_TYPE_LRU_HASH, __u32, __u64, HOTSPOT_CARRIERS_MAX);

/* `offset` is the variable that holds the field's offset. */
static __always_inline __u64 hotspot_field(__u64 object, __u64 offset)
{
    return object + PEEK_OR_ZERO(__u32, offset);
}

/* False if it cannot be read, which is not the same as null. */
static __always_inline bool hotspot_reference(const struct hotspot_guide *guide, __u64 field,
                                              __u64 *ret)
{
    __u32 narrow;

    if (!PEEK_OR_ZERO(__u8, guide->UseCompressedOops))
        return !PEEK(NULL, field, *ret);
    if (PEEK(NULL, field, narrow))
        return false;
    *ret = (__u64)narrow << PEEK_OR_ZERO(__u32, guide->oops_shift) % 64;
    *ret += narrow ? PEEK_OR_ZERO(__u64, guide->oops_base) : 0;
    return true;
}

static __always_inline void hotspot_send_word(const struct walk_context *context, __u64 word)
{
    struct sample_copy *copy = &context->walk->stack;

    copy->words[0] = word;
    copy->size = sizeof(word);
    send_copy(context, copy);
}

/* walk->frame is the next chunk, and `at` and `end` are what is left of the one at hand. */
static long hotspot_step(__u32 turn, struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    const struct hotspot_guide *guide = &walk->guide.hotspot;
    __u64 size = walk->end - walk->at, chunk = walk->frame;

    if (size) {
        size = size < COPY_SIZE ? size : COPY_SIZE;
        PIN(size);
        if (size > COPY_SIZE || peek(NULL, walk->at, walk->stack.words, size))
            return 1;
        walk->at += size;
        walk->stack.size = size;
        send_copy(context, &walk->stack);
        return walk->failed != 0;
    }
    if (!chunk) {
        hotspot_send_word(context, 0);
        return 1;
    }

    __u64 start = hotspot_field(chunk, guide->offset_of_stack);
    __u64 sp = PEEK_OR_ZERO(__u32, hotspot_field(chunk, guide->StackChunk_sp_offset));
    __u64 bottom = PEEK_OR_ZERO(__u32, hotspot_field(chunk, guide->StackChunk_bottom_offset));

    if (!sp || sp > bottom ||
        !hotspot_reference(guide, hotspot_field(chunk, guide->StackChunk_parent_offset),
                           &walk->frame))
        return 1;
    if (sp < bottom) {
        walk->at = start + sp * sizeof(__u64) - HOTSPOT_CHUNK_LEAD;
        walk->end = start + bottom * sizeof(__u64);
        hotspot_send_word(context, walk->end - walk->at);
    }
    return 0;
}

/* 0 unless the thread has a continuation mounted. The unwinder checks what this finds. */
static __always_inline __u64 hotspot_entry_of(const struct sample_walk *walk, __u64 thread,
                                              __u32 offset)
{
    __u64 entry = PEEK_OR_ZERO(__u64, thread + offset);

    return entry > register_sp(&walk->registers) && entry < walk->end ? entry : 0;
}

static __always_inline __u64 hotspot_find_entry(const struct sample_walk *walk)
{
    __u64 barrier = PEEK_OR_ZERO(__u64, walk->guide.hotspot.cont_returnBarrier);
    __u32 offset = hotspot_entry_offset(PEEK_OR_ZERO(__u64, barrier));
    __u32 tid = bpf_get_current_pid_tgid();
    __u64 thread = register_java_thread(&walk->registers);

    if (!offset)
        return 0;

    __u64 entry = hotspot_entry_of(walk, thread, offset);
    const __u64 *known = bpf_map_lookup_elem(&java_threads, &tid);

    if (!entry)
        return known ? hotspot_entry_of(walk, *known, offset) : 0;
    if (!known || *known != thread)
        bpf_map_update_elem(&java_threads, &tid, &thread, BPF_ANY);
    return entry;
}

/* Call it once the stack has been copied. */
static __always_inline void hotspot_find_heap_frames(struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    const struct hotspot_guide *guide = &walk->guide.hotspot;
    __u64 entry = guide->cont_returnBarrier ? hotspot_find_entry(walk) : 0;

    /* These two collectors move objects while threads run, and leave stale pointers to them. */
    if (!entry || PEEK_OR_ZERO(__u8, guide->UseZGC) || PEEK_OR_ZERO(__u8, guide->UseShenandoahGC))
        return;

    __u64 continuation = PEEK_OR_ZERO(__u64, entry + HOTSPOT_ENTRY_CONTINUATION);

    if (!hotspot_reference(guide, hotspot_field(continuation, guide->Continuation_tail_offset),
                           &walk->frame) ||
        !walk->frame)
        return;
    walk->stack.kind = COPY_FROZEN;
    hotspot_send_word(context, entry);
    hotspot_send_word(context, PEEK_OR_ZERO(__u64, guide->return_pc));
    walk->at = walk->end = 0;
    bpf_loop(HOTSPOT_STEPS_MAX, hotspot_step, context, 0);
}
