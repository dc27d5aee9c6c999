#include "formats/perf_maker.h"

#include <sys/mman.h>

#include "arch/arch.h"
#include "formats/perf_layout.h"

static void add_word(struct buffer *out, uint64_t word)
{
    BUFFER_ADD(out, word);
}

static void set_size(struct buffer *out, size_t start)
{
    uint16_t size = out->size - start;

    memcpy(out->data + start + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

/* `fixed` begins with the record's header. Zeros follow `rest`, so that a text is ended. */
static void make(const struct perf_event_attr *attr, struct perf_origin origin, struct cursor fixed,
                 struct cursor rest, struct buffer *out)
{
    size_t start = out->size;

    buffer_add(out, fixed.data, fixed.left);
    if (rest.data) {
        buffer_add(out, rest.data, rest.left);
        buffer_add(out, (char[WORD]){}, WORD - rest.left % WORD);
    }
    BUFFER_ADD(out, origin);
    /* With an id of 0 it belongs to the first event. */
    for (size_t i = count_bits(attr->sample_type & AFTER_TIME); i--;)
        add_word(out, 0);
    set_size(out, start);
}

#define BYTES(object) ((struct cursor){(const char *)&(object), sizeof(object)})
#define TEXT(text) ((struct cursor){text, strnlen(text, PATH_MAX)})

void perf_make_mapping(const struct perf_event_attr *attr, const struct perf_mapping *mapping,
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
        .inode = mapping->inode,
        .protection = PROT_READ | PROT_EXEC,
        .flags = MAP_PRIVATE,
    };

    if (id) {
        record.id_size = sizeof(*id);
        record.id = *id;
    }
    make(attr, (struct perf_origin){mapping->pid, mapping->tid, time}, BYTES(record),
         TEXT(mapping->path), out);
}

void perf_make_kernel_mapping(const struct perf_event_attr *attr,
                              const struct kernel_region *region, struct buffer *out)
{
    /* perf takes the offset of the kernel's own text for the address of the symbol in its path. */
    uint64_t offset = strcmp(region->path, KERNEL_PATH) == 0 ? region->start : 0;
    struct mmap_record record = {
        {PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL}, -1, 0, region->start, region->size, offset};

    make(attr, (struct perf_origin){}, BYTES(record), TEXT(region->path), out);
}

void perf_make_command(const struct perf_event_attr *attr, struct perf_origin origin,
                       const char *name, struct buffer *out)
{
    struct perf_comm_record record = {{PERF_RECORD_COMM}, origin.pid, origin.tid};

    make(attr, origin, BYTES(record), TEXT(name), out);
}

void perf_make_note(const struct perf_event_attr *attr, struct perf_origin origin,
                    enum note_kind kind, const char *text, struct buffer *out)
{
    struct perf_note record = {{PERF_RECORD_CGROUP}, origin.tid, kind, PERF_NOTE_MARK};

    make(attr, origin, BYTES(record), TEXT(text), out);
}

void perf_make_loss(const struct perf_event_attr *attr, uint64_t time, uint64_t count,
                    struct buffer *out)
{
    struct lost_record record = {{PERF_RECORD_LOST}, .count = count};

    make(attr, (struct perf_origin){.time = time}, BYTES(record), (struct cursor){}, out);
}

void perf_make_attachments(const struct perf_event_attr *attr, struct perf_origin origin,
                           enum attachment_kind kind, struct cursor data, struct buffer *out)
{
    while (data.left) {
        struct perf_attachment record = {
            {PERF_RECORD_ATTACHMENT}, kind, MIN(data.left, ATTACHMENT_SIZE_MAX)};

        make(attr, origin, BYTES(record),
             (struct cursor){cursor_take(&data, record.size), record.size}, out);
    }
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
    /* perf would take that for a caller which the chain has missed. */
    if (sample->registers)
        arch_clear_link_register(sample->event->attr.sample_regs_user,
                                 (void *)(out->data + out->size -
                                          (sample->stack_field - (const char *)sample->registers)));
    if (type & PERF_SAMPLE_STACK_USER)
        add_word(out, 0);
    buffer_add(out, sample->stack_field_end, end - sample->stack_field_end);
    set_size(out, start);
}
