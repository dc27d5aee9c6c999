#include "formats/perf_record.h"

#include <sys/mman.h>

#define WORD sizeof(uint64_t)
#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, which the oldest supported headers lack */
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

static size_t count_bits(uint64_t bits)
{
    return __builtin_popcountll(bits);
}

static const uint64_t *take_words(struct cursor *in, uint64_t count, uint64_t each)
{
    return cursor_take(in, MIN(count, UINT16_MAX) * each * WORD);
}

static uint64_t take_word(struct cursor *in, bool present)
{
    const uint64_t *word = present ? take_words(in, 1, 1) : NULL;

    return word ? *word : 0;
}

static void skip_counters(struct cursor *in, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? take_word(in, true) : 1;

    take_words(
        in, count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)),
        1);
    take_words(in, count, 1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST)));
}

static void take_user_state(struct cursor *in, struct perf_sample *sample)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    uint64_t abi = take_word(in, attr->sample_type & PERF_SAMPLE_REGS_USER);
    const uint64_t *registers = take_words(in, abi ? count_bits(attr->sample_regs_user) : 0, 1);

    sample->registers = abi == PERF_SAMPLE_REGS_ABI_64 ? registers : NULL;
    sample->stack_field = in->data;

    uint64_t room = take_word(in, attr->sample_type & PERF_SAMPLE_STACK_USER);

    sample->stack.data = (const char *)take_words(in, room / WORD, 1);
    sample->stack.left = take_word(in, room);
    sample->stack_field_end = in->data;
    in->failed |= room % WORD || sample->stack.left > room;
}

bool perf_parse_sample(const struct perf_data *data, const struct perf_event_header *record,
                       struct perf_sample *ret)
{
    const struct perf_event *event =
        record->type == PERF_RECORD_SAMPLE ? perf_data_event(data, record) : NULL;

    if (!event)
        return false;

    struct cursor in = {(const char *)(record + 1), record->size - sizeof(*record)};
    struct perf_sample sample = {record, event};
    uint64_t type = event->attr.sample_type;

    take_word(&in, type & PERF_SAMPLE_IDENTIFIER);
    sample.ip = take_word(&in, type & PERF_SAMPLE_IP);

    uint64_t ids = take_word(&in, type & PERF_SAMPLE_TID);

    sample.pid = ids;
    sample.tid = ids >> 32;
    sample.time = take_word(&in, type & PERF_SAMPLE_TIME);
    take_words(&in,
               count_bits(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                  PERF_SAMPLE_CPU)),
               1);
    sample.period = type & PERF_SAMPLE_PERIOD ? take_word(&in, true) : event->attr.sample_period;
    if (type & PERF_SAMPLE_READ)
        skip_counters(&in, event->attr.read_format);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        sample.chain_length = take_word(&in, true);
        sample.chain = take_words(&in, sample.chain_length, 1);
    }
    /* Its size takes the first half of a word, and it is padded to whole words. */
    if (type & PERF_SAMPLE_RAW)
        take_words(&in, (((uint32_t)take_word(&in, true) + sizeof(uint32_t) - 1) / WORD), 1);
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        sample.branch_count = take_word(&in, true);
        take_word(&in, event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
        sample.branches = take_words(&in, sample.branch_count, BRANCH_WORDS);
    }
    take_user_state(&in, &sample);
    if (!in.failed)
        *ret = sample;
    return !in.failed;
}

bool perf_parse_mapping(const struct perf_event_header *record, struct perf_mapping *ret)
{
    const struct mmap2_record *full =
        record->type == PERF_RECORD_MMAP2 ? (const void *)record : NULL;
    const struct mmap_record *common = (const void *)record;
    struct cursor in = {(const char *)record, record->size};

    if ((!full && record->type != PERF_RECORD_MMAP) || !perf_is_from_user(record))
        return false;
    cursor_take(&in, full ? sizeof(*full) : sizeof(*common));

    const char *path = cursor_text(&in);

    if (in.failed || common->start + common->size <= common->start)
        return false;
    *ret = (struct perf_mapping){
        common->pid,
        common->tid,
        common->start,
        common->size,
        common->offset,
        .inode = full && !(record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) ? full->inode : 0,
        .executable =
            full ? full->protection & PROT_EXEC : !(record->misc & PERF_RECORD_MISC_MMAP_DATA),
        .path = path,
        .id = full && record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID ? &full->id : NULL,
    };
    return true;
}

uint64_t perf_record_time(const struct perf_data *data, const struct perf_event_header *record)
{
    const struct perf_event *event =
        record->type < PERF_RECORD_MAX ? perf_data_event(data, record) : NULL;
    uint64_t type = event ? event->attr.sample_type : 0;
    size_t words = record->size / WORD;
    size_t at = words - 1 - count_bits(type & AFTER_TIME);

    if (record->type == PERF_RECORD_SAMPLE)
        at = 1 + count_bits(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
    else if (event && !event->attr.sample_id_all)
        return 0;
    return type & PERF_SAMPLE_TIME && at && at < words ? ((const uint64_t *)record)[at] : 0;
}

static void add_word(struct buffer *out, uint64_t word)
{
    BUFFER_ADD(out, word);
}

static void set_size(struct buffer *out, size_t start)
{
    uint16_t size = out->size - start;

    memcpy(out->data + start + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

void perf_make_mapping(const struct perf_data *data, const struct perf_mapping *mapping,
                       uint64_t time, struct buffer *out)
{
    const struct elf_build_id *id = mapping->id;
    struct mmap2_record record = {
        .common = {{PERF_RECORD_MMAP2,
                    PERF_RECORD_MISC_USER | (id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0)},
                   mapping->pid,
                   mapping->tid,
                   mapping->start,
                   mapping->size,
                   mapping->offset},
        .protection = PROT_READ | PROT_EXEC,
        .flags = MAP_PRIVATE,
    };
    size_t start = out->size, length = strlen(mapping->path);

    if (id) {
        record.id_size = sizeof(*id);
        record.id = *id;
    }
    BUFFER_ADD(out, record);
    buffer_add(out, mapping->path, length);
    buffer_add(out, (char[WORD]){}, WORD - length % WORD);
    /* With an id of 0 it belongs to the first event. */
    add_word(out, (uint64_t)mapping->tid << 32 | mapping->pid);
    add_word(out, time);
    for (size_t i = count_bits(data->events.items[0].attr.sample_type & AFTER_TIME); i--;)
        add_word(out, 0);
    set_size(out, start);
}

void perf_remake_sample(const struct perf_sample *sample, uint64_t ip, const uint64_t *chain,
                        size_t length, struct buffer *out)
{
    const char *bytes = (const char *)sample->record, *end = bytes + sample->record->size;
    const char *chain_field = (const char *)(sample->chain - 1);
    const char *after = (const char *)(sample->chain + sample->chain_length);
    uint64_t type = sample->event->attr.sample_type;
    size_t start = out->size, rest = (chain_field - bytes) + (sample->stack_field - after) +
                                     (end - sample->stack_field_end) + 2 * WORD;

    length = MIN(length, (PERF_RECORD_SIZE_MAX - MIN(rest, PERF_RECORD_SIZE_MAX)) / WORD);
    buffer_add(out, bytes, chain_field - bytes);
    if (type & PERF_SAMPLE_IP)
        memcpy(out->data + start + WORD * (1 + count_bits(type & PERF_SAMPLE_IDENTIFIER)), &ip,
               WORD);
    add_word(out, length);
    buffer_add(out, chain, length * WORD);
    buffer_add(out, after, sample->stack_field - after);
    if (type & PERF_SAMPLE_STACK_USER)
        add_word(out, 0);
    buffer_add(out, sample->stack_field_end, end - sample->stack_field_end);
    set_size(out, start);
}
