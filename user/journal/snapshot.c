#include "journal/snapshot.h"

#include <uthash.h>

#define RECORDS_AT_ONCE 4096

/* The first snapshot that has a chunk. */
struct chunk_owner {
    const struct table_chunk *chunk;
    const struct snapshot *snapshot;
    UT_hash_handle hh;
};

/* The entry that is being built up: a run of chunks that have one owner. */
struct run {
    const struct snapshot *owner; /* NULL while it is empty */
    struct journal_entry entry;
};

static const struct snapshot *find_owner(struct chunk_owner **owners,
                                         const struct table_chunk *chunk,
                                         const struct snapshot *snapshot)
{
    struct chunk_owner *owner;

    HASH_FIND_PTR(*owners, &chunk, owner);
    if (!owner) {
        owner = NEW(struct chunk_owner);
        *owner = (struct chunk_owner){chunk, snapshot};
        HASH_ADD_PTR(*owners, chunk, owner);
    }
    return owner->snapshot;
}

static void end_run(struct entry_writer *writer, struct run *run)
{
    if (run->owner)
        entry_writer_add(writer, &run->entry);
    run->owner = NULL;
    run->entry.records.count = 0;
}

static void write_snapshot(struct entry_writer *writer, const struct snapshot *snapshot,
                           struct chunk_owner **owners)
{
    struct run run = {.entry.process = snapshot->process};

    /* Even an empty table has an entry, which tells a reader to forget the one before. */
    entry_writer_add(writer, &(struct journal_entry){JOURNAL_SNAPSHOT, snapshot->process});
    entry_writer_add(writer, &(struct journal_entry){JOURNAL_PROOF, snapshot->process,
                                                     .proof = snapshot->proof});
    VECTOR_FOREACH (chunk, &snapshot->table.chunks) {
        const struct snapshot *owner = find_owner(owners, *chunk, snapshot);
        size_t count;
        const struct range *ranges = table_chunk_ranges(*chunk, &count);

        if (owner != run.owner || run.entry.records.count >= RECORDS_AT_ONCE) {
            end_run(writer, &run);
            run.owner = owner;
            run.entry.type = owner == snapshot ? JOURNAL_SNAPSHOT : JOURNAL_SHARED;
            run.entry.parent = owner->process;
            run.entry.gap.start = ranges[0].start;
        }
        run.entry.gap.end = range_end(&ranges[count - 1]);
        for (size_t i = 0; owner == snapshot && i < count; i++)
            VECTOR_PUSH(&run.entry.records, range_as_record(&ranges[i]));
    }
    end_run(writer, &run);
    free(run.entry.records.items);
}

void snapshots_write(struct entry_writer *writer, const snapshot_list *snapshots)
{
    struct chunk_owner *owners = NULL, *owner, *next;

    VECTOR_FOREACH (snapshot, snapshots)
        write_snapshot(writer, snapshot, &owners);
    HASH_ITER (hh, owners, owner, next) {
        HASH_DEL(owners, owner);
        free(owner);
    }
}
