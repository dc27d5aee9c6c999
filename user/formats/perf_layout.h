/* What reading and making the records of a perf.data have in common. */
#pragma once

#include "formats/perf_record.h"

#define WORD sizeof(uint64_t)
/* What follows the time in a record that is no sample. */
#define AFTER_TIME \
    (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

struct mmap_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
};

struct mmap2_record {
    struct mmap_record common;
    union {
        struct {
            uint32_t major, minor;
            uint64_t inode, generation;
        };
        struct {
            uint8_t id_size, reserved[3];
            struct elf_build_id id;
        };
    };
    uint32_t protection, flags;
};

struct lost_record {
    struct perf_event_header header;
    uint64_t id, count;
};

/* Of the feature that lists build ids. A path follows it. */
struct build_id_entry {
    struct perf_event_header header;
    int32_t machine; /* -1, since it is no guest's */
    struct elf_build_id id;
    uint8_t size, reserved[3];
};

static inline size_t count_bits(uint64_t bits)
{
    return __builtin_popcountll(bits);
}
