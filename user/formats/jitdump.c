#include "formats/jitdump.h"

#include "arch/arch.h"
#include "base/io.h"
#include "base/text.h"
#include "journal/history_code.h"
#include "symbols/symbol_detail.h"

#define MAGIC 0x4A695444
#define CODE_SIZE_MAX (1024 * MIB) /* a record's size has 32 bits, and perf takes it as signed */

enum {
    JIT_CODE_LOAD = 0,
    JIT_CODE_DEBUG_INFO = 2,
};

struct file_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct prefix {
    uint32_t type, size;
    uint64_t time;
};

struct load {
    struct prefix prefix;
    uint32_t pid, tid;
    uint64_t address, code_address, size, index;
};

struct debug_info {
    struct prefix prefix;
    uint64_t address, count;
};

struct debug_entry {
    uint64_t address;
    int32_t line, column;
};

struct dump {
    int fd;
    const struct process_history *history;
    uint64_t position;
    code_request_list code; /* each `place` is an offset in the file */
    int error;
};

static void add_lines(struct buffer *out, const struct range *range, uint64_t time)
{
    AUTO_VECTOR span_list lines = {};
    AUTO_BUFFER struct buffer entries = {};
    char file[PATH_MAX];

    symbol_lines(range->symbol, range->size, &lines);
    if (lines.count == 0)
        return;

    /* perf ends the table at its last entry's address, so one more closes the last line. */
    struct span last = lines.items[lines.count - 1];

    last.offset += last.size;
    VECTOR_PUSH(&lines, last);
    VECTOR_FOREACH (line, &lines) {
        BUFFER_ADD(&entries,
                   ((struct debug_entry){range->start + line->offset, (int32_t)line->number}));
        buffer_add(&entries, file,
                   text_clean(file, sizeof(file), line->text, strlen(line->text)) + 1);
    }

    struct debug_info info = {
        {JIT_CODE_DEBUG_INFO, sizeof(info) + entries.size, time}, range->start, lines.count};

    BUFFER_ADD(out, info);
    buffer_add(out, entries.data, entries.size);
}

/* The format has no unload, and a move is a load at the new address. */
static void add_load(struct dump *dump, const struct range *range, uint64_t time)
{
    const struct symbol *symbol = range->symbol;
    uint32_t pid = dump->history->id.pid;
    AUTO_BUFFER struct buffer bytes = {};
    struct load load = {{JIT_CODE_LOAD, sizeof(load) + symbol->name_length + 1 + range->size, time},
                        pid,
                        pid,
                        range->start,
                        range->start,
                        range->size,
                        dump->code.count};

    if (symbol->class->kind == KIND_INTERPRETED || range->flags & RECORD_FREED ||
        range->size > CODE_SIZE_MAX)
        return;
    add_lines(&bytes, range, time);
    BUFFER_ADD(&bytes, load);
    buffer_add(&bytes, symbol->name, symbol->name_length + 1);
    dump->error = dump->error ?: write_all_at(dump->fd, bytes.data, bytes.size, dump->position);
    dump->position += bytes.size;
    VECTOR_PUSH(&dump->code, (struct code_request){dump->history, *range, dump->position});
    dump->position += range->size;
}

static void on_code(const struct code_request *request, const struct code_piece *piece,
                    void *context)
{
    struct dump *dump = context;

    dump->error =
        dump->error ?: write_all_at(dump->fd, piece->bytes, request->range.size, request->place);
}

int jitdump_write(int fd, const struct process_history *history, const char *state_directory)
{
    struct file_header header = {
        MAGIC, 1, sizeof(header), ARCH_ELF, 0, history->id.pid, history->id.start_time};
    struct dump dump = {fd, history, sizeof(header),
                        .error = write_all_at(fd, &header, sizeof(header), 0)};
    CLEANUP(table_free) struct table table = table_copy(&history->table);

    TABLE_FOREACH (range, &table)
        add_load(&dump, range, MAX(range->time, history->id.start_time + 1));
    VECTOR_FOREACH (record, &history->records) {
        const struct range *range = table_arrive(&table, record);

        if (range)
            add_load(&dump, range, record->time);
    }
    history_code_fetch(state_directory, &dump.code, on_code, &dump);
    free(dump.code.items);
    return dump.error ?: ftruncate(fd, (off_t)dump.position) < 0 ? last_error() : 0;
}
