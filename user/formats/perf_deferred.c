#include "formats/perf_deferred.h"

#include "base/hash.h"
#include "formats/perf_layout.h"
#include "formats/perf_maker.h"

#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define MARK_AND_COOKIE 2

struct deferred_record {
    struct perf_event_header header;
    uint64_t cookie, length;
    uint64_t addresses[];
};

struct deferred_chain {
    UT_hash_handle hh;
    uint64_t addresses[];
};

struct deferred_cookie {
    uint64_t cookie;
    uint32_t tid;
    const struct deferred_chain *chain;
};

void deferred_chains_free(struct deferred_chains *deferred)
{
    HASH_FREE(deferred->chains, chain);
    free(deferred->cookies.items);
    buffer_free(&deferred->record);
}

bool perf_sample_is_deferred(const struct perf_sample *sample)
{
    return sample->chain_length >= MARK_AND_COOKIE &&
           sample->chain[sample->chain_length - MARK_AND_COOKIE] == CONTEXT_USER_DEFERRED;
}

static int compare_cookies(const void *a, const void *b)
{
    const struct deferred_cookie *x = a, *y = b;

    return COMPARE(x->tid, y->tid) ?: COMPARE(x->cookie, y->cookie);
}

static void add_chain(struct deferred_chains *deferred, const struct perf_data *data,
                      const struct deferred_record *record)
{
    const struct perf_event *event = perf_data_event(data, &record->header);
    struct deferred_chain *chain;

    if (!event || record->header.size < sizeof(*record) || record->length > UINT16_MAX)
        return;

    size_t size = record->length * WORD;
    size_t trailer =
        sizeof(struct perf_origin) + count_bits(event->attr.sample_type & AFTER_TIME) * WORD;

    if (sizeof(*record) + size + trailer != record->header.size)
        return;
    HASH_FIND(hh, deferred->chains, record->addresses, size, chain);
    if (!chain) {
        chain = xmalloc(sizeof(*chain) + size);
        memcpy(chain->addresses, record->addresses, size);
        HASH_ADD(hh, deferred->chains, addresses, size, chain);
    }
    VECTOR_PUSH(&deferred->cookies,
                (struct deferred_cookie){
                    record->cookie, perf_record_origin(&event->attr, &record->header).tid, chain});
}

/* Damage is left for the reader that is under way to report. */
static void read_chains(struct deferred_chains *deferred, int fd)
{
    AUTO(perf_data_free) struct perf_data *data = NULL;
    const struct perf_event_header *record;
    struct reason reason;

    deferred->is_read = true;
    if (perf_data_open(fd, &data, &reason) < 0)
        return;
    while (perf_data_next(data, &record, &reason) > 0)
        if (record->type == PERF_RECORD_DEFERRED_CHAIN)
            add_chain(deferred, data, (const void *)record);
    VECTOR_SORT(&deferred->cookies, compare_cookies);
}

const struct perf_event_header *deferred_chains_join(struct deferred_chains *deferred,
                                                     const struct perf_data *data,
                                                     const struct perf_sample *sample,
                                                     uint64_t cut_mark)
{
    const struct deferred_cookie key = {sample->chain[sample->chain_length - 1], sample->tid};
    AUTO_BUFFER struct buffer chain = {};

    if (!deferred->is_read)
        read_chains(deferred, data->fd);

    const struct deferred_cookie *found = VECTOR_SEARCH(&deferred->cookies, &key, compare_cookies);

    buffer_add(&chain, sample->chain, (sample->chain_length - MARK_AND_COOKIE) * WORD);
    BUFFER_ADD(&chain, (uint64_t){PERF_CONTEXT_USER});
    if (found)
        buffer_add(&chain, found->chain->addresses, found->chain->hh.keylen);
    if (!found && perf_is_from_user(sample->record))
        BUFFER_ADD(&chain, sample->ip);
    if (!found)
        BUFFER_ADD(&chain, cut_mark);
    deferred->record.size = 0;
    perf_remake_sample(sample, sample->ip, (const void *)chain.data, chain.size / WORD,
                       &deferred->record);
    return (const void *)deferred->record.data;
}
