#include "runtimes/coreclr/emitted.h"

/* Pools grow by ever larger segments, so one of 64 MiB has fewer than a hundred. */
#define STEPS_MAX 16384

void emitted_free(struct emitted *emitted)
{
    for (size_t i = 0; i < POOLS; i++)
        buffer_free(&emitted->pools[i]);
    *emitted = (struct emitted){};
}

/*
 * A row begins as zeros, and each cell that names are made from is written once. So whichever of
 * two copies is the newer, their union has all that either has.
 */
static void merge(struct buffer *pool, const struct coreclr_pool_piece *piece)
{
    size_t shared = MIN(piece->size, pool->size - piece->offset);

    for (size_t i = 0; i < shared; i++)
        ((uint8_t *)pool->data)[piece->offset + i] |= piece->bytes[i];
    buffer_add(pool, piece->bytes + shared, piece->size - shared);
}

/* Leaves out a last string whose end is still to come. */
static struct cursor whole_strings(const struct buffer *pool)
{
    const char *last = memrchr(pool->data, '\0', pool->size);

    return (struct cursor){pool->data, last ? last + 1 - pool->data : 0};
}

void emitted_add(struct emitted *emitted, const struct coreclr_pool_piece *piece, size_t size_max)
{
    struct metadata *metadata = &emitted->metadata;

    if (piece->pool >= POOLS || !piece->size || piece->size > sizeof(piece->bytes))
        return;

    struct buffer *pool = &emitted->pools[piece->pool];
    struct metadata_rows *rows = piece->pool < POOL_STRINGS ? &metadata->tables[piece->pool] : NULL;

    /* The runtime widens its tables, and never narrows them. */
    if (rows && piece->row_size < rows->size)
        return;
    if (rows && (piece->row_size > rows->size || !rows->size)) {
        emitted->size -= pool->size;
        pool->size = 0;
        metadata_begin_emitted_table(metadata, (enum metadata_table)piece->pool, piece->row_size);
    }

    size_t end = (size_t)piece->offset + piece->size, growth = end - MIN(end, pool->size);

    if ((rows && !rows->size) || piece->offset > pool->size ||
        (growth && emitted->size + growth > size_max)) {
        emitted->has_gap = true;
        return;
    }
    merge(pool, piece);
    emitted->size += growth;
    if (rows) {
        rows->data = pool->data;
        rows->count = pool->size / rows->size;
    } else if (piece->pool == POOL_STRINGS) {
        metadata->strings = whole_strings(pool);
    } else {
        metadata->blobs = buffer_cursor(pool);
    }
}

bool emitted_read(struct emitted *emitted, struct target *target,
                  const struct coreclr_layout *layout, uint64_t module, size_t size_max)
{
    AUTO_FREE struct coreclr_pool_piece *piece = xmalloc(sizeof(*piece));
    struct coreclr_pool_walk walk = {};

    coreclr_begin_pools(target, layout, module, &walk);
    for (size_t i = 0;
         i < STEPS_MAX && !emitted->has_gap && coreclr_step_pools(target, layout, &walk, piece);
         i++)
        if (piece->size)
            emitted_add(emitted, piece, size_max);
    return walk.finished;
}

bool emitted_continues(const struct emitted *emitted, const struct emitted *earlier)
{
    const struct buffer *now = &emitted->pools[POOL_STRINGS], *then = &earlier->pools[POOL_STRINGS];

    return !then->size ||
           (now->size >= then->size && memcmp(now->data, then->data, then->size) == 0);
}

bool emitted_has(const struct emitted *emitted, uint32_t type, uint32_t method)
{
    const struct metadata *metadata = &emitted->metadata;

    return metadata_string(metadata, TABLE_TYPE_DEF, type, TYPE_NAME) &&
           metadata_enclosing_type(metadata, type) != METADATA_UNKNOWN_ROW &&
           (!method || metadata_string(metadata, TABLE_METHOD_DEF, method, METHOD_DEF_NAME));
}
