#include "formats/perf_record.h"

#include <sys/mman.h>

#include "formats/perf_layout.h"

/* Of Linux 7.2. The headers of older ones lack the last. */
#define SAMPLE_TYPES_KNOWN ((1ULL << 25) - 1)
#define READ_FORMATS_KNOWN ((1ULL << 5) - 1)
#define BRANCH_TYPES_KNOWN ((1ULL << 20) - 1)
#define BRANCH_COUNTERS (1ULL << 19)

int perf_event_check(const struct perf_event *event, struct reason *reason)
{
    const struct perf_event_attr *attr = &event->attr;
    const struct {
        const char *name;
        uint64_t bits;
    } unknown[] = {
        {"sample_type", attr->sample_type & ~SAMPLE_TYPES_KNOWN},
        {"read_format",
         attr->sample_type & PERF_SAMPLE_READ ? attr->read_format & ~READ_FORMATS_KNOWN : 0},
        {"branch_sample_type", attr->sample_type & PERF_SAMPLE_BRANCH_STACK
                                   ? attr->branch_sample_type & ~BRANCH_TYPES_KNOWN
                                   : 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(unknown); i++)
        if (unknown[i].bits)
            return refuse(reason, -ENOTSUP,
                          "its samples have a field that this jitsym does not know (%s %#lx); "
                          "record without the option that adds it",
                          unknown[i].name, unknown[i].bits);
    return 0;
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
    take_words(in, count, 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_OF_LOST)));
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
    in->failed |= abi > PERF_SAMPLE_REGS_ABI_64 || room % WORD || sample->stack.left > room;
}

/* From perf 6.16, a wait's task, length and chain are in the raw data. */
static void take_wait(struct cursor raw, struct perf_sample *sample)
{
    struct {
        uint32_t pid, tid;
        uint64_t period, chain_length, context, ip;
    } wait;
    size_t before_chain = offsetof(__typeof__(wait), context);

    if (raw.left < sizeof(wait))
        return;
    memcpy(&wait, raw.data, sizeof(wait));
    if (wait.chain_length > (raw.left - before_chain) / WORD)
        return;
    sample->pid = wait.pid;
    sample->tid = wait.tid;
    sample->period = wait.period;
    sample->ip = wait.ip;
    sample->wait_chain = (struct cursor){raw.data + before_chain, wait.chain_length * WORD};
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
    if (type & PERF_SAMPLE_RAW) {
        const char *field = in.data;
        uint32_t size = take_word(&in, true);

        take_words(&in, ((uint64_t)size + sizeof(size) - 1) / WORD, 1);
        if (event->is_perfs_off_cpu && !in.failed)
            take_wait((struct cursor){field + sizeof(size), size}, &sample);
    }
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        sample.branch_count = take_word(&in, true);
        take_word(&in, event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
        sample.branches = take_words(&in, sample.branch_count, BRANCH_WORDS);
        take_words(&in, sample.branch_count, !!(event->attr.branch_sample_type & BRANCH_COUNTERS));
    }
    take_user_state(&in, &sample);
    if (!in.failed)
        *ret = sample;
    return !in.failed;
}

static bool parse_mapping(const struct perf_event_header *record, unsigned mode,
                          struct perf_mapping *ret)
{
    const struct mmap2_record *full =
        record->type == PERF_RECORD_MMAP2 ? (const void *)record : NULL;
    const struct mmap_record *common = (const void *)record;
    struct cursor in = {(const char *)record, record->size};

    if ((!full && record->type != PERF_RECORD_MMAP) ||
        (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != mode)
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

bool perf_parse_mapping(const struct perf_event_header *record, struct perf_mapping *ret)
{
    return parse_mapping(record, PERF_RECORD_MISC_USER, ret);
}

bool perf_parse_kernel_mapping(const struct perf_event_header *record, struct perf_mapping *ret)
{
    return parse_mapping(record, PERF_RECORD_MISC_KERNEL, ret);
}

const struct perf_attachment *perf_parse_attachment(const struct perf_event_header *record)
{
    const struct perf_attachment *attachment = (const void *)record;

    return record->type == PERF_RECORD_ATTACHMENT && record->size >= sizeof(*attachment) &&
                   attachment->size <= record->size - sizeof(*attachment)
               ? attachment
               : NULL;
}

const struct perf_note *perf_parse_note(const struct perf_event_header *record)
{
    const struct perf_note *note = (const void *)record;

    return record->type == PERF_RECORD_CGROUP && record->size > sizeof(*note) &&
                   note->mark == PERF_NOTE_MARK &&
                   memchr(note->text, 0, record->size - sizeof(*note))
               ? note
               : NULL;
}

uint64_t perf_record_loss(const struct perf_event_header *record)
{
    const struct lost_record *loss = (const void *)record;

    return record->type == PERF_RECORD_LOST && record->size >= sizeof(*loss) ? loss->count : 0;
}

struct perf_origin perf_record_origin(const struct perf_event_attr *attr,
                                      const struct perf_event_header *record)
{
    const char *end = (const char *)record + record->size;

    return (
        (const struct perf_origin *)(end - count_bits(attr->sample_type & AFTER_TIME) * WORD))[-1];
}

uint64_t perf_record_time(const struct perf_data *data, const struct perf_event_header *record)
{
    bool has_time =
        record->type < PERF_RECORD_HEADER_ATTR || record->type == PERF_RECORD_ATTACHMENT;
    const struct perf_event *event = has_time ? perf_data_event(data, record) : NULL;
    uint64_t type = event ? event->attr.sample_type : 0;
    size_t words = record->size / WORD;
    size_t at = words - 1 - count_bits(type & AFTER_TIME);

    if (record->type == PERF_RECORD_SAMPLE)
        at = 1 + count_bits(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
    else if (event && !event->attr.sample_id_all)
        return 0;
    return type & PERF_SAMPLE_TIME && at && at < words ? ((const uint64_t *)record)[at] : 0;
}
