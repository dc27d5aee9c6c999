#include "journal/snapshot.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/scratch.h"
#include "journal/journal_reader.h"
#include "tests/unit/unit.h"

#define SYMBOLS 5000UL
#define CHILDREN 20

static void load(struct table *table, uint64_t start, uint64_t number)
{
    AUTO_FREE char *name = xprintf("f%lu", number);
    struct record record = {1 + number, start, 16, .op = RECORD_LOAD, .symbol = unit_symbol(name)};

    table_apply(table, &record);
    symbol_unref(record.symbol);
}

/* Returns the segment's size. */
static uint64_t write_segment(const char *state_directory, const snapshot_list *snapshots)
{
    AUTO_CLOSE int state = open(state_directory, O_RDONLY | O_DIRECTORY);
    AUTO_CLOSE int directory = open_directory_at(state, JOURNAL_DIRECTORY, 0700);
    CLEANUP(entry_writer_free) struct entry_writer writer = {.segment.fd = -1};

    entry_writer_begin(&writer, directory, 1, false);
    snapshots_write(&writer, snapshots);
    assert_int_equal(entry_writer_flush(&writer) ?: segment_publish(directory, &writer.segment), 0);
    return writer.segment.position;
}

TEST(forks_are_written_once_and_read_back_whole)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    AUTO_VECTOR snapshot_list snapshots = {};
    AUTO_FREE char *directory = NULL;
    struct reason reason;

    assert_int_equal(make_scratch_directory(&directory), 0);
    VECTOR_PUSH(&snapshots, (struct snapshot){{.pid = 1}, NO_PROOF});
    for (uint64_t i = 0; i < SYMBOLS; i++)
        load(&snapshots.items[0].table, 16 * i, unit_random(1UL << 40));

    uint64_t alone = write_segment(directory, &snapshots);

    for (uint32_t child = 1; child <= CHILDREN; child++) {
        struct table table = table_copy(&snapshots.items[0].table);

        load(&table, 16 * unit_random(SYMBOLS), 1UL << 41);
        VECTOR_PUSH(&snapshots, (struct snapshot){{.pid = 1 + child}, NO_PROOF, table});
    }
    assert_in_range(write_segment(directory, &snapshots), alone, 2 * alone);
    assert_int_equal(journal_reader_open(directory, &journal, &reason), 0);
    assert_int_equal(journal_reader_read_latest(&journal, 1, &reason), 0);
    assert_int_equal(HASH_COUNT(journal.histories), snapshots.count);
    for (const struct process_history *read = journal.histories; read; read = read->hh.next) {
        struct table *written = &snapshots.items[read->id.pid - 1].table;

        assert_int_equal(read->latest.count, SYMBOLS);
        TABLE_FOREACH (range, written)
            assert_string_equal(table_find(&read->latest, range->start)->symbol->name,
                                range->symbol->name);
        table_free(written);
    }
    remove_tree(directory);
}
