/*
 * Copies a method's tables of lines and inlined calls out of the JVM, in the form that scopes.h
 * describes. An event comes before they are read, so a compiled method is checked again afterwards.
 */
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/scopes.h"
#include "symbols/symbol_detail.h"

#define TABLES_SIZE_MAX (2 * MIB)
#define METHODS_MAX 65536
#define LINES_SIZE_MAX (256 * KIB)
#define LINES_SIZE_USUAL 128
#define FILE_NAME_MAX 255
#define HAS_LINES 1 /* among the flags of a ConstMethod */

struct copier {
    struct target *target;
    const struct hotspot_layout *layout;
    unsigned flags;
    struct buffer data;
};

/* Where a compiled method's tables are. */
struct tables {
    uint64_t descriptions, descriptions_end, scopes, scopes_end, methods;
    uint64_t method, oop_maps;
    uint64_t compile_id;
};

static uint64_t number_at(struct copier *copier, uint64_t address, size_t size)
{
    uint64_t value = 0;

    return target_read(copier->target, address, &value, size) < 0 ? 0 : value;
}

#define U16(copier, address) number_at(copier, address, sizeof(uint16_t))
#define U32(copier, address) number_at(copier, address, sizeof(uint32_t))
#define POINTER(copier, address) number_at(copier, address, sizeof(uint64_t))

/* A class file has only the last part of its source's path. The package gives the rest. */
static void add_file(struct copier *copier, uint64_t pool, const struct hotspot_blob *names)
{
    const struct hotspot_layout *layout = copier->layout;
    const struct hotspot_debug_layout *debug = &layout->debug;
    uint64_t owner =
        debug->class_has_file ? POINTER(copier, pool + layout->ConstantPool._pool_holder) : pool;
    uint64_t index = U16(copier, owner + debug->_source_file_name_index);
    uint64_t symbol = POINTER(copier, pool + layout->ConstantPool.size + index * sizeof(uint64_t));
    const char *slash = memrchr(names->text, '/', names->lengths[HOTSPOT_CLASS]);
    size_t length = index ? U16(copier, symbol + layout->Symbol._length) : 0;
    size_t folder = slash ? slash + 1 - names->text : 0;
    char name[FILE_NAME_MAX];

    if (length && length <= sizeof(name) &&
        target_read(copier->target, symbol + layout->Symbol._body, name, length) == 0) {
        buffer_add(&copier->data, names->text, strnlen(names->text, folder));
        buffer_add(&copier->data, name, strnlen(name, length));
    }
    buffer_add(&copier->data, "", 1);
}

static struct hotspot_bytecode find_bytecode(struct copier *copier, uint64_t const_method)
{
    const __auto_type fields = &copier->layout->debug.ConstMethod;

    return (struct hotspot_bytecode){const_method + fields->size,
                                     U16(copier, const_method + fields->_code_size)};
}

/* The table follows the bytecode. Other tables follow it, so most often only a start is read. */
static void add_lines(struct copier *copier, uint64_t const_method)
{
    const __auto_type fields = &copier->layout->debug.ConstMethod;
    struct hotspot_bytecode bytecode = find_bytecode(copier, const_method);
    uint64_t start = bytecode.start + bytecode.size;
    uint64_t end =
        const_method + U32(copier, const_method + fields->_constMethod_size) * sizeof(uint64_t);
    const size_t tries[] = {MIN(end - start, LINES_SIZE_USUAL), MIN(end - start, LINES_SIZE_MAX)};
    bool has_lines = U16(copier, const_method + fields->_flags) & HAS_LINES && start < end;
    AUTO_BUFFER struct buffer lines = {};

    for (size_t i = 0; has_lines && !lines.size && i < ARRAY_SIZE(tries); i++)
        if (target_read(copier->target, start, buffer_reserve(&lines, tries[i]), tries[i]) == 0)
            lines.size = hotspot_lines_size((struct cursor){lines.data, tries[i]}, copier->flags);
    buffer_add_block(&copier->data, lines.data, lines.size);
}

/* Returns the method's ConstMethod. */
static uint64_t add_source(struct copier *copier, const struct hotspot_blob *names)
{
    uint64_t const_method = POINTER(copier, names->method + copier->layout->Method._constMethod);

    add_file(copier, POINTER(copier, const_method + copier->layout->ConstMethod._constants), names);
    add_lines(copier, const_method);
    return const_method;
}

static bool add_method(struct copier *copier, uint32_t index, uint64_t method,
                       struct hotspot_blob *names)
{
    AUTO_BUFFER struct buffer name = {};

    hotspot_read_interpreted(copier->target, copier->layout, method, names);
    if (!names->named || hotspot_spell(names, &name) < 0)
        return false;
    buffer_add_varint(&copier->data, index);
    buffer_add(&copier->data, name.data, strnlen(name.data, name.size));
    buffer_add(&copier->data, "", 1);
    add_source(copier, names);
    return copier->data.size < SYMBOL_DETAILS_MAX / 4 * 3;
}

static struct tables find_tables(struct copier *copier, const struct hotspot_blob *blob)
{
    const struct hotspot_debug_layout *debug = &copier->layout->debug;
    const __auto_type fields = &debug->nmethod;
    uint64_t at = blob->address;
    uint64_t base = fields->_immutable_data ? POINTER(copier, at + fields->_immutable_data) : at;
    struct tables tables = {
        .descriptions = base + U32(copier, at + fields->_scopes_pcs_offset),
        .method = POINTER(copier, at + copier->layout->nmethod._method),
        .oop_maps = POINTER(copier, at + fields->_oop_maps),
        .compile_id = U32(copier, at + fields->_compile_id),
    };

    /* From JDK 23 they are outside the blob, and from 25 so are the pointers to methods. */
    if (fields->_immutable_data) {
        tables.descriptions_end = tables.scopes =
            base + U32(copier, at + fields->_scopes_data_offset);
        tables.scopes_end = base + U32(copier, at + fields->_immutable_data_size);
        tables.methods = fields->_mutable_data
                             ? POINTER(copier, at + fields->_mutable_data) +
                                   U32(copier, at + fields->_relocation_size)
                             : blob->code_end + U16(copier, at + fields->_metadata_offset);
    } else {
        tables.descriptions_end = at + U32(copier, at + fields->_dependencies_offset);
        tables.scopes = fields->_scopes_data_begin
                            ? POINTER(copier, at + fields->_scopes_data_begin)
                            : at + U32(copier, at + fields->_scopes_data_offset);
        tables.scopes_end = tables.descriptions;
        tables.methods = at + U32(copier, at + fields->_metadata_offset);
    }
    return tables;
}

static bool read_table(struct copier *copier, uint64_t start, uint64_t end, struct buffer *ret)
{
    ret->size = end - start <= TABLES_SIZE_MAX ? end - start : 0;
    return ret->size &&
           target_read(copier->target, start, ret->data = xmalloc(ret->size), ret->size) == 0;
}

/*
 * The same list of the JVM's has classes and profiles too, so only the scopes tell what is a
 * method.
 */
static bool mark_methods(struct copier *copier, struct cursor scopes, uint32_t offset, bool *seen,
                         struct buffer *used)
{
    struct hotspot_scope scope;

    for (; offset && offset < scopes.left && !seen[offset]; offset = scope.caller) {
        if (!hotspot_scope_at(scopes, offset, copier->flags, &scope) || scope.method >= METHODS_MAX)
            return false;
        while (used->size <= scope.method)
            buffer_add(used, "", 1);
        seen[offset] = true;
        used->data[scope.method] = 1;
    }
    return true;
}

static bool copy_compiled(struct copier *copier, const struct hotspot_blob *blob)
{
    AUTO_BUFFER struct buffer descriptions = {}, scopes = {}, used = {};
    const struct tables tables = find_tables(copier, blob);
    size_t described = 0;

    if (tables.method != blob->method || !tables.oop_maps ||
        !read_table(copier, tables.descriptions, tables.descriptions_end, &descriptions) ||
        !read_table(copier, tables.scopes, tables.scopes_end, &scopes))
        return false;

    AUTO_FREE bool *seen = must_have(calloc(scopes.size, sizeof(*seen)));
    AUTO_FREE struct hotspot_blob *names = xmalloc(sizeof(*names));

    for (size_t i = 0; i < descriptions.size / sizeof(struct PcDesc); i++) {
        uint32_t offset = ((const struct PcDesc *)descriptions.data)[i]._scope_decode_offset;

        described += offset != 0;
        if (!mark_methods(copier, buffer_cursor(&scopes), offset, seen, &used))
            return false;
    }
    /* Each safepoint has an oop map. The JVM's flag would not do: agents set it in mid-life. */
    if (described > U32(copier, tables.oop_maps + copier->layout->debug.ImmutableOopMapSet_count))
        copier->flags |= DEBUG_ALL_INSTRUCTIONS;
    buffer_add_varint(&copier->data, copier->flags);
    buffer_add_block(&copier->data, descriptions.data, descriptions.size);
    buffer_add_block(&copier->data, scopes.data, scopes.size);
    for (size_t i = 1; i < used.size; i++)
        if (used.data[i] &&
            !add_method(copier, i, POINTER(copier, tables.methods + (i - 1) * sizeof(uint64_t)),
                        names))
            return false;

    target_forget(copier->target, blob->address, blob->code_begin - blob->address);

    const struct tables after = find_tables(copier, blob);

    return hotspot_read_range(copier->target, copier->layout, blob->address, names) == 0 &&
           names->code_end == blob->code_end && memcmp(&after, &tables, sizeof(tables)) == 0;
}

void hotspot_copy_debug_data(const struct instance *instance, const struct hotspot_blob *blob,
                             struct buffer *details)
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    struct copier copier = {instance->target, layout,
                            layout->debug.skips_zero ? DEBUG_SKIPS_ZERO : 0};
    bool copied = layout->debug.is_known;

    if (copied && blob->address) {
        copied = copy_compiled(&copier, blob);
    } else if (copied) {
        buffer_add_varint(&copier.data, copier.flags);

        struct hotspot_bytecode bytecode = find_bytecode(&copier, add_source(&copier, blob));

        symbol_detail_add(details, DETAIL_FRAME, &bytecode, bytecode.size ? sizeof(bytecode) : 0);
    }
    if (copied)
        symbol_detail_add(details, DETAIL_DEBUG_DATA, copier.data.data, copier.data.size);
    buffer_free(&copier.data);
}
