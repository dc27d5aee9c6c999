/* A segment; or, so that checksums do not turn every mutation away, the entries inside one. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/scratch.h"
#include "formats/jitdump.h"
#include "formats/perf_map.h"
#include "fuzz.h"
#include "journal/journal_reader.h"
#include "runtimes/sources.h"

#define MAGIC "JITSYMD"

static void store(const uint8_t *data, size_t size)
{
    remove_tree(JOURNAL_DIRECTORY);

    AUTO_CLOSE int directory = open_directory_at(AT_FDCWD, JOURNAL_DIRECTORY, 0700);

    if (size >= strlen(MAGIC) && memcmp(data, MAGIC, strlen(MAGIC)) == 0) {
        AUTO_CLOSE int fd = openat(directory, "00000001", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        REQUIRE(write_all(fd, data, size) == 0);
        return;
    }

    CLEANUP(entry_writer_free) struct entry_writer writer = {.segment.fd = -1};

    entry_writer_begin(&writer, directory, 1, false);
    buffer_add(&writer.entries, data, size);
    REQUIRE(entry_writer_flush(&writer) == 0 && segment_publish(directory, &writer.segment) == 0);
}

static bool wants_all(pid_t pid, const void *context)
{
    return true;
}

static void use(struct process_history *history)
{
    AUTO_CLOSE int out = fuzz_file("", 0);
    uint64_t end = 0;

    VECTOR_FOREACH (record, &history->records) {
        history_advance(history, record->time);
        history_find(history, record->start);
    }

    CLEANUP(table_free) struct table table = history_table(history);

    TABLE_FOREACH (range, &table) {
        REQUIRE(range->start >= end && range->size);
        end = range_end(range);
    }
    perf_map_write(out, &table);
    jitdump_write(out, history, ".", sources_decode);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    struct reason reason;

    store(data, size);
    if (journal_reader_open(".", &journal, &reason) < 0 || !journal.segments.count ||
        journal_reader_read(&journal, &(struct journal_query){0, {0, NEVER}, wants_all}, &reason) <
            0)
        return 0;
    journal_reader_convert(&journal, STAMP_REALTIME, size);
    for (struct process_history *history = journal.histories; history; history = history->hh.next)
        use(history);
    journal_reader_read_latest(&journal, 0, &reason);
    return 0;
}
