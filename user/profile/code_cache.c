#include "profile/code_cache.h"

#include "base/hash.h"
#include "journal/history_code.h"

/* The code of one range; or with a start of 0, a note that a process's code has been fetched. */
struct cached_code {
    struct code_key {
        uint64_t time, start;
    } key;
    size_t size;
    UT_hash_handle hh;
    uint8_t bytes[];
};

void code_cache_free(struct code_cache *cache)
{
    HASH_FREE(cache->pieces, code);
    code_store_free(&cache->store);
}

static struct cached_code *find(const struct code_cache *cache, struct code_key key)
{
    struct cached_code *code;

    HASH_FIND(hh, cache->pieces, &key, sizeof(key), code);
    return code;
}

static void keep(struct code_cache *cache, struct code_key key, const void *bytes, size_t size)
{
    struct cached_code *code = find(cache, key);

    if (!code) {
        code = xmalloc(sizeof(*code) + size);
        code->key = key;
        code->size = size;
        HASH_ADD(hh, cache->pieces, key, sizeof(key), code);
    }
    /* Stubs are copied again as they fill up, and the latest copy has the most. */
    memcpy(code->bytes, bytes, MIN(size, code->size));
}

static void on_code(const struct code_request *request, const struct code_piece *piece,
                    void *context)
{
    keep(context, (struct code_key){request->range.time, request->range.start}, piece->bytes,
         request->range.size);
}

/* All that the process has or will have, at once, so that each frame is unpacked only once. */
static void fetch(struct code_cache *cache, const struct process_history *history)
{
    CLEANUP(table_free) struct table table = table_copy(&history->table);
    AUTO_VECTOR code_request_list requests = {};

    TABLE_FOREACH (range, &table)
        VECTOR_PUSH(&requests, (struct code_request){history, *range});
    for (size_t i = history->records_done; i < history->records.count; i++) {
        const struct range *range = table_arrive(&table, &history->records.items[i]);

        if (range)
            VECTOR_PUSH(&requests, (struct code_request){history, *range});
    }
    history_code_fetch(&cache->store, &requests, on_code, cache);
}

static void fetch_one(struct code_cache *cache, const struct process_history *history,
                      const struct range *range)
{
    struct code_key key = {range->time, range->start};
    code_request_list requests = {&(struct code_request){history, *range}, 1};

    if (find(cache, key))
        return;
    history_code_fetch(&cache->store, &requests, on_code, cache);
    keep(cache, key, "", 0);
}

uint8_t *code_cache_find(struct code_cache *cache, const struct process_history *history,
                         const struct range *range)
{
    struct code_key fetched = {(uintptr_t)history};

    if (cache->is_live) {
        fetch_one(cache, history, range);
    } else if (!find(cache, fetched)) {
        keep(cache, fetched, "", 0);
        fetch(cache, history);
    }

    struct cached_code *code = find(cache, (struct code_key){range->time, range->start});

    return code && code->size == range->size ? code->bytes : NULL;
}
