/*
 * The time before which nothing is pending. Each module that holds work adds a source, which tells
 * when the cause of its oldest work happened. `sync` waits for the watermark, the journal writes
 * it as a mark, and the ring gives up its events once a mark has passed them.
 */
#pragma once

#include "base/clock.h"
#include "base/memory.h"

/* How far the consequences of an event have got. */
enum watermark_level {
    WATERMARK_APPLIED, /* they are in the symbol tables */
    WATERMARK_WRITTEN, /* and the files that were asked for are written */
};

/* A piece of unfinished work. */
struct pending {
    uint64_t since;   /* when its cause happened; NEVER if nobody has to wait for it */
    const char *what; /* completes "still ...", in a message */
    pid_t pid;
    uid_t uid;
};

/* Embedded in its owner's struct. */
struct watermark_source {
    /* Replaces `oldest` by any work that is older, and that holds back this level. */
    void (*find_oldest)(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest);
    /* Optional: see watermark_hurry(). */
    void (*hurry)(struct watermark_source *source, bool urgent);
};

/* Zero has no sources. */
struct watermark {
    VECTOR(struct watermark_source *) sources;
    uint64_t journalled; /* the journal has all that happened before this time */
};

/* A source that can make work for others is added, and so asked, before them. */
void watermark_add_source(struct watermark *watermark, struct watermark_source *source);
/* The oldest pending work. If there is none, `since` is the time of the call. */
struct pending watermark_read(struct watermark *watermark, enum watermark_level level);
/* Asks for `journalled` to advance: within half a second, or if it is urgent, almost at once. */
void watermark_hurry(struct watermark *watermark, bool urgent);

static inline void pending_take_older(struct pending *oldest, const struct pending *other)
{
    if (other->since < oldest->since)
        *oldest = *other;
}
