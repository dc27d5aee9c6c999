/*
 * Walks the code heaps. Stepping from one block's header to the next would derail when a compiler
 * thread splits or merges blocks meanwhile. The segment map has a zero for the first segment of
 * each block, so blocks are found independently, and a race loses only the block that changed,
 * whose own event follows. Every record is dated at the start of the walk, so such an event
 * overrides it. That also makes it safe to cache the target's pages.
 */
#include "runtimes/hotspot/hotspot.h"

#define HEAPS_MAX 8
#define HEAP_SIZE_MAX (2048 * MIB) /* the JVM's own limit */
#define SEGMENT_SHIFT_MIN 4
#define SEGMENT_SHIFT_MAX 16
#define SEGMENTS_AT_ONCE 4096UL

struct walk {
    const struct instance *instance;
    struct target *target;
    const struct hotspot_layout *layout;
    struct sink *sink;
    uint32_t shift; /* of the segment size */
    struct hotspot_stubs stubs;
    struct hotspot_blob blob;
};

static bool read_block(struct walk *walk, uint64_t block, struct hotspot_blob *blob)
{
    const struct hotspot_layout *layout = walk->layout;
    uint32_t segments;
    uint8_t used;

    /* A block that was just allocated still holds its last blob, which may be longer than it. */
    return PEEK(walk->target, block + layout->HeapBlock._used, used) == 0 && used == 1 &&
           PEEK(walk->target, block + layout->HeapBlock._length, segments) == 0 &&
           hotspot_read_range(walk->target, layout, block + layout->HeapBlock.size, blob) == 0 &&
           blob->code_end <= block + ((uint64_t)segments << walk->shift);
}

static void visit_block(struct walk *walk, uint64_t block)
{
    if (!read_block(walk, block, &walk->blob))
        return;
    hotspot_read_names(walk->target, walk->layout, &walk->blob);
    if (walk->blob.named)
        hotspot_load(walk->instance, &walk->blob, &walk->stubs, walk->sink);
}

static int walk_heap(struct walk *walk, uint64_t heap)
{
    const struct hotspot_layout *layout = walk->layout;
    uint64_t memory = heap + layout->CodeHeap._memory, low, high, map;
    struct target *target = walk->target;
    uint8_t marks[SEGMENTS_AT_ONCE];
    uint32_t shift;

    if (PEEK(target, memory + layout->VirtualSpace._low, low) ||
        PEEK(target, memory + layout->VirtualSpace._high, high) ||
        PEEK(target, heap + layout->CodeHeap._segmap + layout->VirtualSpace._low, map) ||
        PEEK(target, heap + layout->CodeHeap._log2_segment_size, shift))
        return -EFAULT;
    if (!low || !map || low == high)
        return 0; /* the JVM is still setting it up */
    if (high - low > HEAP_SIZE_MAX || shift < SEGMENT_SHIFT_MIN || shift > SEGMENT_SHIFT_MAX)
        return -EUCLEAN;

    uint64_t segments = (high - low) >> shift;

    walk->shift = shift;
    for (uint64_t first = 0; first < segments; first += SEGMENTS_AT_ONCE) {
        size_t count = MIN(SEGMENTS_AT_ONCE, segments - first);

        if (target_read(target, map + first, marks, count) < 0)
            return -EFAULT;
        for (size_t i = 0; i < count && !sink_is_full(walk->sink); i++)
            if (marks[i] == 0)
                visit_block(walk, low + ((first + i) << shift));
    }
    return 0;
}

/* Returns how many there are. */
static int read_heaps(const struct instance *instance, uint64_t heaps[HEAPS_MAX])
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    struct target *target = instance->target;
    uint64_t array, data;
    uint32_t count;

    if (PEEK(target, instance->bias + layout->CodeCache_heaps, array))
        return -EFAULT;
    heaps[0] = array;
    /* It is null while the library is loaded, and its constructors have yet to run. */
    if (!array || layout->has_one_heap)
        return array != 0;
    if (PEEK(target, array + layout->GrowableArray._len, count) ||
        PEEK(target, array + layout->GrowableArray._data, data))
        return -EFAULT;
    if (count > HEAPS_MAX)
        return -EUCLEAN;
    return target_read(target, data, heaps, count * sizeof(heaps[0])) < 0 ? -EFAULT : (int)count;
}

int hotspot_rundown(struct instance *instance, struct sink *sink)
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    AUTO_FREE struct walk *walk = NEW(struct walk);
    uint64_t heaps[HEAPS_MAX];
    struct target *target = instance->target;
    int r = 0;

    walk->instance = instance;
    walk->target = target;
    walk->layout = layout;
    walk->sink = sink;
    sink_stamp(sink);

    int count = read_heaps(instance, heaps);

    if (count <= 0)
        return count;
    target_cache(target, true);
    hotspot_read_stubs(instance, &walk->stubs);
    for (int i = 0; r == 0 && i < count; i++)
        r = heaps[i] ? walk_heap(walk, heaps[i]) : 0;
    target_cache(target, false);
    free(walk->stubs.list.items);
    return r;
}
