#include "formats/jitdump.h"

#include "arch/arch.h"
#include "base/io.h"
#include "base/text.h"
#include "journal/history_code.h"

#define MAGIC 0x4A695444
#define FLAG_OWN_CLOCK 1 /* its times are the processor's */
#define RECORDS_READ_MAX (4 * MIB)
#define NAME_READ_MAX 1024
#define CODE_SIZE_MAX (1024 * MIB) /* a record's size has 32 bits, and perf takes it as signed */

enum {
    JIT_CODE_LOAD = 0,
    JIT_CODE_MOVE = 1,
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

struct move {
    struct prefix prefix;
    uint32_t pid, tid;
    uint64_t address, from, to, size, index;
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
    source_decoder *decode;
    uint64_t position;
    code_request_list code; /* each `place` is an offset in the file */
    int error;
};

static void add_entry(struct buffer *out, uint64_t address, const struct source_scope *scope)
{
    char file[PATH_MAX];

    BUFFER_ADD(out, ((struct debug_entry){address, (int32_t)scope->line}));
    buffer_add(out, file, text_clean(file, sizeof(file), scope->file, strlen(scope->file)) + 1);
}

/*
 * The format cannot say that a stretch has no line, and perf ends the table at its last entry's
 * address. So a table in which most code is not described would mislead, and is left out.
 */
static void add_lines(struct dump *dump, struct buffer *out, const struct range *range,
                      uint64_t time)
{
    struct debug_info info = {{JIT_CODE_DEBUG_INFO, sizeof(info), time}, range->start};
    CLEANUP(source_table_free) struct source_table table;
    AUTO_BUFFER struct buffer entries = {};
    const struct source_span *last = NULL;

    dump->decode(range, &table);
    VECTOR_FOREACH (span, &table.spans) {
        const struct source_scope *scope = source_table_scope(&table, span->scope);

        if (scope->file && !table.caveat) {
            add_entry(&entries, range->start + span->offset, scope);
            info.count++;
            last = span;
        }
    }
    if (!last)
        return;
    add_entry(&entries, range->start + last->offset + last->size,
              source_table_scope(&table, last->scope));
    info.count++;
    info.prefix.size += entries.size;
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
    add_lines(dump, &bytes, range, time);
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

int jitdump_write(int fd, const struct process_history *history, const char *state_directory,
                  source_decoder *decode)
{
    struct file_header header = {
        MAGIC, 1, sizeof(header), ARCH_ELF, 0, history->id.pid, history->id.start_time};
    struct dump dump = {fd, history, decode, sizeof(header),
                        .error = write_all_at(fd, &header, sizeof(header), 0)};
    CLEANUP(table_free) struct table table = table_copy(&history->table);

    TABLE_FOREACH (range, &table)
        add_load(&dump, range, MAX(range->time, history->id.start_time + 1));
    VECTOR_FOREACH (record, &history->records) {
        const struct range *range = table_arrive(&table, record);

        if (range)
            add_load(&dump, range, record->time);
    }

    CLEANUP(code_store_free) struct code_store store = {state_directory};

    history_code_fetch(&store, &dump.code, on_code, &dump);
    free(dump.code.items);
    return dump.error ?: ftruncate(fd, (off_t)dump.position) < 0 ? last_error() : 0;
}

void jitdump_read(int fd, const struct code_class *class, record_list *records)
{
    struct file_header header;
    union {
        struct prefix prefix;
        struct move move;
        struct {
            struct load load;
            char name[NAME_READ_MAX];
        };
    } next;

    if (read_all_at(fd, &header, sizeof(header), 0) < 0 || header.magic != MAGIC ||
        header.flags & FLAG_OWN_CLOCK)
        return;
    for (uint64_t at = header.size, count = 0;; at += next.prefix.size) {
        ssize_t got = pread(fd, &next, sizeof(next), (off_t)at);

        if (got < (ssize_t)sizeof(next.prefix) || next.prefix.size < sizeof(next.prefix))
            return;
        /* What it does not get to may have replaced any of the code. */
        if (count++ == RECORDS_READ_MAX) {
            VECTOR_PUSH(records,
                        (struct record){next.prefix.time, 0, UINT64_MAX, .op = RECORD_WITHDRAW});
            return;
        }

        size_t size = MIN((size_t)got, next.prefix.size);

        if (next.prefix.type == JIT_CODE_LOAD && size > sizeof(next.load))
            VECTOR_PUSH(
                records,
                (struct record){next.prefix.time, next.load.code_address, next.load.size,
                                .symbol = symbol_new(&(struct symbol_parts){
                                    class, next.name,
                                    .name_length = strnlen(next.name, size - sizeof(next.load))})});
        else if (next.prefix.type == JIT_CODE_MOVE && size >= sizeof(next.move))
            VECTOR_PUSH(records, (struct record){next.prefix.time, next.move.to, next.move.size,
                                                 next.move.from, .op = RECORD_MOVE});
    }
}
