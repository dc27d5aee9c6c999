/* One pass over the journal's entries, which builds a reader's histories from them. */
#pragma once

#include "journal/ancestry.h"
#include "journal/journal_reader.h"

struct reading {
    struct entry_visitor visitor;
    const struct ancestry *ancestry; /* NULL if all processes' tables are needed */
    uint64_t segment;                /* the number of the one at hand */
    struct journal_reader *journal;
    const struct journal_query *query;
    uint64_t until;            /* the last time that is kept */
    uint64_t settled, written; /* of the last mark; `written` is also after all records */
    uint64_t resumed;          /* when this segment began, if it follows a hole */
    uint64_t hole;             /* what `written` was at that hole */
    struct segment open;       /* the last that was read, and its stream */
    ZSTD_DCtx *stream;
    bool first, closed, damaged;
};

struct reading reading_new(struct journal_reader *journal, const struct journal_query *query);
void reading_free(struct reading *reading);
/* Whether the query reaches as far as the segment with this index. */
bool reading_needs(const struct reading *reading, size_t index);
int reading_read_segments(struct reading *reading, struct reason *reason);
/* Reads what has been added to the last segment since. */
void reading_go_on(struct reading *reading);
/* The journal stops here, for now or for good: any code may have changed since it was settled. */
void reading_add_hole(struct reading *reading);
