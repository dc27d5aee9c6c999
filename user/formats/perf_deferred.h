/*
 * With `--call-graph fp,defer` a sample has only a cookie in place of the user's part of its chain.
 * That part follows in a record of its own, once the thread leaves the kernel, which may be long
 * afterwards. This puts the two together.
 */
#pragma once

#include "formats/perf_record.h"

/* Zero is ready for use. The chains are all read when the first is needed. */
struct deferred_chains {
    bool is_read;
    VECTOR(struct deferred_cookie) cookies;
    struct deferred_chain *chains; /* each distinct one once */
    struct buffer record;
};

void deferred_chains_free(struct deferred_chains *deferred);
bool perf_sample_is_deferred(const struct perf_sample *sample);
/*
 * Such a sample's record with its whole chain, which lasts until the next call. If the user's part
 * never came, the chain ends in `cut_mark`.
 */
const struct perf_event_header *deferred_chains_join(struct deferred_chains *deferred,
                                                     const struct perf_data *data,
                                                     const struct perf_sample *sample,
                                                     uint64_t cut_mark);
