/*
 * A compiled method's debug data, from which jitsym gets its source lines: a block, which has the
 * table that Mono keeps under --debug, and then the method's part of its PDB or .mdb (line_file.h).
 *
 * That table is what Mono's own stack traces use. It has three varints: where the prolog ends,
 * where the epilog begins, and how many entries follow. Each is an IL offset and a native offset.
 *
 * Without --debug Mono keeps only its sequence points. They are not used, since they miss each
 * statement that begins with a value on the IL stack, which would then get the line before it.
 */
#include <limits.h>

#include "runtimes/mono/mono.h"

#define OFFSETS_SIZE_MAX (256 * KIB)
#define CHAIN_MAX 256
#define ROW_MASK 0xffffff
#define READ_SIZE 512 /* a page is a multiple of it */
#define VARINT_CONTINUES 0x80

/* An assembly, which Mono keeps in memory as it is in its file. */
struct image_reader {
    struct image_source source;
    struct target *target;
    struct MonoImage image;
};

static int read_image(struct image_source *source, uint64_t offset, void *ret, size_t size)
{
    struct image_reader *reader = CONTAINER_OF(source, struct image_reader, source);

    return offset + size > reader->image.raw_data_len
               ? -EUCLEAN
               : target_read(reader->target, reader->image.raw_data + offset, ret, size);
}

static const struct line_file *find_lines(struct instance *instance, uint64_t klass)
{
    struct line_cache *cache = &mono_state_of(instance)->line_files;
    struct target *target = instance->target;
    struct image_reader reader = {{read_image}, target};
    struct assembly_key key = {};
    char path[PATH_MAX];

    if (PEEK(target, MONO_FIELD(klass, MonoClass, image), key.address) ||
        PEEK(target, key.address, reader.image) || PEEK(target, reader.image.heap_guid, key.guid))
        return NULL;

    const struct line_file *file = line_cache_find(cache, &key);

    if (file || target_read_string(target, reader.image.name, path, sizeof(path)) < 0)
        return file;
    return line_cache_load(cache, &key, target, &reader.source, path);
}

/* The address of the table for this very code, or 0. The domain has a hash of them, by method. */
static uint64_t find_offsets(struct target *target, const struct mono_code *code)
{
    struct MonoDebugMethodAddress found;
    struct GHashTable hash;
    struct Slot slot;
    uint64_t at;

    if (PEEK(target, MONO_FIELD(code->domain, MonoDomain, debug_info), at) || !at ||
        PEEK(target, MONO_FIELD(at, DebugDomainInfo, method_hash), at) || PEEK(target, at, hash) ||
        !hash.table_size ||
        PEEK(target, hash.table + (uint32_t)code->method % hash.table_size * sizeof(at), at))
        return 0;
    for (int i = 0; i < CHAIN_MAX && at && PEEK(target, at, slot) == 0; i++, at = slot.next)
        if (slot.key == code->method && PEEK(target, slot.value, found) == 0 &&
            found.code_start == code->start && found.code_size == code->size)
            return MONO_FIELD(slot.value, MonoDebugMethodAddress, data);
    return 0;
}

/* Appends the next `count` varints of the table at `address`, whose size is not stored. */
static bool copy_varints(struct target *target, uint64_t address, uint64_t count,
                         struct buffer *table)
{
    while (count) {
        uint64_t at = address + table->size;
        size_t size = READ_SIZE - at % READ_SIZE;
        char *room = buffer_reserve(table, size);

        if (table->size >= OFFSETS_SIZE_MAX || target_read(target, at, room, size) < 0)
            return false;
        for (size_t i = 0; i < size && count; i++, table->size++)
            count -= !(room[i] & VARINT_CONTINUES);
    }
    return true;
}

struct offsets_header {
    uint64_t prologue_end, epilogue_begin, count;
};

static struct offsets_header take_header(struct cursor *table)
{
    struct offsets_header header;

    header.prologue_end = cursor_varint(table);
    header.epilogue_begin = cursor_varint(table);
    header.count = cursor_varint(table);
    return header;
}

static bool copy_offsets(struct target *target, uint64_t address, struct buffer *data)
{
    AUTO_BUFFER struct buffer table = {};

    if (!copy_varints(target, address, 3, &table))
        return false;

    struct cursor start = buffer_cursor(&table);

    if (!copy_varints(target, address, 2 * take_header(&start).count, &table))
        return false;
    buffer_add_block(data, table.data, table.size);
    return true;
}

/* An event's code may have gone with its domain, and other code may have its place by now. */
static bool is_still_there(struct instance *instance, const struct mono_code *seen)
{
    AUTO_FREE struct mono_code *code = xmalloc(sizeof(*code));

    target_refresh(instance->target);
    if (mono_read_compiled(instance->target, mono_layout_of(instance->build), instance->bias,
                           seen->domain, seen->source, code) <= 0)
        return false;
    mono_read_name(instance->target, code);
    return code->method == seen->method && code->start == seen->start && code->size == seen->size &&
           code->data_size == seen->data_size &&
           memcmp(code->data, seen->data, seen->data_size) == 0;
}

void mono_add_debug_data(struct instance *instance, const struct mono_code *code,
                         struct buffer *details)
{
    struct target *target = instance->target;
    bool is_method = code->kind == MONO_COMPILED && !code->wrapper_type;
    uint64_t offsets = is_method ? find_offsets(target, code) : 0;
    AUTO_BUFFER struct buffer data = {};
    struct MonoMethod method;

    if (!offsets || PEEK(target, code->method, method) ||
        (method.token & ~ROW_MASK) != METADATA_TOKEN(TABLE_METHOD_DEF, 0))
        return;

    const struct line_file *file = find_lines(instance, method.klass);

    if (file && file->format != LINES_NONE && copy_offsets(target, offsets, &data) &&
        line_file_copy_method(file, method.token & ROW_MASK, &data) &&
        (!code->domain_id || is_still_there(instance, code)))
        symbol_detail_add(details, DETAIL_DEBUG_DATA, data.data, data.size);
}

/*
 * An entry holds up to the next. From the epilog on come blocks that rarely run and stubs that
 * throw, to all of which Mono gives the method's last line; they get none. The numbers are signed,
 * but never negative, so they read the same as unsigned ones.
 */
static bool decode_offsets(struct cursor offsets, span_list *spans)
{
    struct offsets_header header = take_header(&offsets);

    for (uint64_t i = 0; i < header.count && !offsets.failed; i++) {
        uint64_t il_offset = cursor_varint(&offsets), start = cursor_varint(&offsets);
        struct span *last = spans->count ? &spans->items[spans->count - 1] : NULL;

        if (start < header.prologue_end || start >= header.epilogue_begin)
            continue;
        if (last && start < last->offset)
            return false;
        if (last)
            last->size = start - last->offset;
        VECTOR_PUSH(spans, (struct span){start, header.epilogue_begin - start, il_offset});
    }
    return !offsets.failed && header.epilogue_begin <= UINT32_MAX;
}

void mono_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                            struct source_table *table)
{
    AUTO_VECTOR span_list offsets = {};

    if (decode_offsets(cursor_block(data), &offsets))
        line_file_decode_method(data, &offsets, table);
    else
        table->failed = true;
}
