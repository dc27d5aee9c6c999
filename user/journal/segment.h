/*
 * A directory of numbered, append-only files of checksummed frames. The journal and the code store
 * are each kept in one. See docs/journal.md.
 */
#pragma once

#include "base/buffer.h"
#include "base/log.h"

#define SEGMENT_VERSION 2
#define FRAME_SIZE_MAX (64 * MIB)

struct boot_id {
    uint8_t bytes[16];
};

struct segment_header {
    char magic[8];
    uint32_t version;
    uint16_t continues; /* nothing happened between the segment before and this one */
    uint16_t machine;   /* ARCH_IN_JOURNALS */
    struct boot_id boot;
    uint64_t created, created_realtime;
};

struct segment {
    uint64_t number;
    struct segment_header header;
    int fd;
    uint64_t position; /* after the last whole frame that was read or written */
};

struct segment_name {
    uint64_t number, size;
    uint64_t modified; /* CLOCK_REALTIME */
};

typedef VECTOR(struct segment_name) segment_name_list;

struct boot_id boot_id_current(void);

static inline bool boot_id_equal(const struct boot_id *a, const struct boot_id *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Oldest first. */
int segment_list(int directory, segment_name_list *ret);
/* Removes the oldest until the rest fit both limits. The newest stays. */
void segment_expire(int directory, uint64_t size_max, uint64_t age_max);
void segment_close(struct segment *segment);

/* Readers see a new segment only once it is published. */
int segment_create(int directory, uint64_t created, bool continues, struct segment *ret);
int segment_publish(int directory, struct segment *segment);
int segment_append(struct segment *segment, const void *data, size_t size);

/*
 * -EBADMSG for what is no segment, and -ENOEXEC for another architecture's. All versions have the
 * same header; the caller checks which.
 */
int segment_open(int directory, uint64_t number, struct segment *ret, struct reason *reason);
/* Whether a writer still has it open. */
bool segment_is_live(const struct segment *segment);
/*
 * Replaces the buffer's content. 1 for a frame, 0 at the end, -EBADMSG for a torn or damaged one.
 */
int segment_read(struct segment *segment, struct buffer *frame);
/* Steps over the next frame, and copies its first bytes unchecked. False if there is none. */
bool segment_skim(struct segment *segment, void *ret, size_t size);
