/* Reading a perf.data, in its file form or its pipe form, compressed or not. */
#pragma once

#include <linux/perf_event.h>

#include "base/log.h"
#include "base/zstream.h"

#define PERF_DATA_MAGIC 0x32454c4946524550ULL /* "PERFILE2" */
#define PERF_FEATURES 256
#define PERF_FORMAT_OF_LOST \
    (1U << 4)                       /* PERF_FORMAT_LOST, which the oldest supported headers lack */
#define OFF_CPU_EVENT "offcpu-time" /* as perf calls its own */

#define PERF_RECORD_DEFERRED_CHAIN 22 /* PERF_RECORD_CALLCHAIN_DEFERRED, likewise */
/* From this time on are the samples in which `perf record --off-cpu` sums up all short waits. */
#define PERF_TIME_UNDATED (UINT64_MAX << 32)

/* The records that perf adds to the kernel's. */
enum {
    PERF_RECORD_HEADER_ATTR = 64,
    PERF_RECORD_HEADER_TRACING_DATA = 66,
    PERF_RECORD_FINISHED_ROUND = 68,
    PERF_RECORD_AUXTRACE = 71,
    PERF_RECORD_HEADER_FEATURE = 80,
    PERF_RECORD_COMPRESSED = 81,
    PERF_RECORD_COMPRESSED2 = 83,
};

enum {
    PERF_FEATURE_BUILD_ID = 2,
    PERF_FEATURE_HOSTNAME = 3,
    PERF_FEATURE_OSRELEASE = 4,
    PERF_FEATURE_ARCH = 6,
    PERF_FEATURE_NRCPUS = 7,
    PERF_FEATURE_EVENT_DESC = 12,
    PERF_FEATURE_AUXTRACE = 18,
    PERF_FEATURE_DIR_FORMAT = 24,
    PERF_FEATURE_COMPRESSED = 27,
    PERF_FEATURE_CLOCK_DATA = 29,
};

struct perf_section {
    uint64_t offset, size;
};

struct perf_clock_data {
    uint32_t version, clock;
    uint64_t realtime, time;
};

/* The pipe form has only the first two members. */
struct perf_file_header {
    uint64_t magic, size, attr_size;
    struct perf_section attrs, data, event_types;
    uint64_t features[PERF_FEATURES / 64];
};

struct perf_event {
    struct perf_event_attr attr;
    struct perf_section stored_attr, ids; /* in the file form */
    bool is_perfs_off_cpu;
};

struct perf_id {
    uint64_t id;
    size_t event;
};

struct perf_data {
    int fd; /* borrowed, and seekable */
    uint64_t size;
    struct timespec modified;
    bool is_pipe;
    struct perf_file_header header;
    /* In the pipe form, these are known as far as it has been read. */
    struct perf_section features[PERF_FEATURES];
    VECTOR(struct perf_event) events;
    VECTOR(struct perf_id) ids;

    uint64_t position, end;      /* of the records, in the file */
    struct perf_section payload; /* what follows the last record without being counted in it */
    struct buffer window, unpacked;
    uint64_t window_offset;
    size_t unpacked_done;
    ZSTD_DCtx *stream;
    uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

int perf_data_open(int fd, struct perf_data **ret, struct reason *reason);
/*
 * Makes readable, in place, a file that perf could not finish. It keeps its whole records, and
 * loses the description of the machine that would have followed them.
 */
int perf_data_salvage(int fd);
void perf_data_free(struct perf_data *data);
DEFINE_CLEANUP(struct perf_data *, perf_data_free)

void perf_data_rewind(struct perf_data *data);
/* 1 for a record, which lasts until the next call; 0 at the end. */
int perf_data_next(struct perf_data *data, const struct perf_event_header **ret,
                   struct reason *reason);
/* The event that one of the kernel's records belongs to, or NULL. */
const struct perf_event *perf_data_event(const struct perf_data *data,
                                         const struct perf_event_header *record);
/* Replaces the buffer's content. False if the section is not within the file. */
bool perf_data_read_section(const struct perf_data *data, struct perf_section section,
                            struct buffer *ret);

static inline bool perf_has_feature(const struct perf_file_header *header, unsigned feature)
{
    return header->features[feature / 64] >> feature % 64 & 1;
}
