/* Keeps a process's modules (its loaded assemblies) and their metadata. */
#include "base/clock.h"
#include "runtimes/coreclr/coreclr.h"
#include "runtimes/coreclr/module_reader.h"
#include "runtimes/coreclr/shared_metadata.h"

#define MODULES_MAX 4096
#define METADATA_SIZE_MAX (64 * MIB)
#define PROCESS_BYTES_MAX (128 * MIB)

/* The runtime's name for the module shows that these are the right bytes. */
static bool is_metadata_of(struct module *module, const struct metadata *metadata)
{
    const char *name = metadata_string(metadata, TABLE_ASSEMBLY, 1, ASSEMBLY_NAME);

    if (!name || (module->name[0] && strncmp(name, module->name, CORECLR_TEXT_MAX - 1) != 0))
        return false;
    if (!module->name[0]) {
        free(module->name);
        module->name = must_have(strndup(name, CORECLR_TEXT_MAX - 1));
    }
    return true;
}

static bool read_metadata(struct clr *clr, struct module *module, enum image_origin origin)
{
    CLEANUP(module_reader_close) struct module_reader reader;
    struct image image;

    if (!module_reader_open(&reader, clr, module, origin) ||
        image_parse(&reader.source, &image) < 0)
        return false;
    module->image = image;

    size_t size = image.metadata.size;

    if (size > METADATA_SIZE_MAX || clr->module_bytes > 2 * PROCESS_BYTES_MAX)
        return false;

    AUTO_FREE struct shared_metadata *fresh = xmalloc(sizeof(*fresh) + size);

    *fresh = (struct shared_metadata){.size = size};
    if (image_read(&image, &reader.source, image.metadata.address, fresh->bytes, size) < 0 ||
        !module_reader_held(&reader) || metadata_parse(fresh->bytes, size, &fresh->parsed) < 0 ||
        !is_metadata_of(module, &fresh->parsed))
        return false;
    module->shared = shared_metadata_add(TAKE(fresh));
    if (module->shared) {
        module->metadata = &module->shared->parsed;
        clr->module_bytes += size;
    }
    return true;
}

static void drop_copy(struct clr *clr, struct module *module)
{
    clr->module_bytes -= module->copy.size;
    buffer_free(&module->copy);
}

struct module *modules_prepare(struct clr *clr, struct module *module)
{
    if (module->tried || !module->base)
        return module;
    for (enum image_origin origin = 0; origin < ORIGINS && !read_metadata(clr, module, origin);
         origin++)
        continue;
    /* A job that ran out of time says nothing about the module. */
    module->tried = module->metadata || clr->instance->target->error != -ETIMEDOUT;
    drop_copy(clr, module);
    return module;
}

static void remove_module(struct clr *clr, size_t index)
{
    struct module **at = &clr->modules.items[index], *module = *at;

    memmove(at, at + 1, (--clr->modules.count - index) * sizeof(*at));
    drop_copy(clr, module);
    if (module->shared) {
        clr->module_bytes -= module->shared->size;
        shared_metadata_release(module->shared);
    }
    if (module->emitted) {
        clr->module_bytes -= sizeof(*module->emitted) + module->emitted->size;
        emitted_free(module->emitted);
        free(module->emitted);
    }
    free(module->name);
    free(module->path);
    free(module);
}

static struct module *look_up(struct clr *clr, struct coreclr_module_id id)
{
    VECTOR_FOREACH (module, &clr->modules)
        if ((*module)->id.address == id.address && (*module)->id.serial == id.serial)
            return *module;
    return NULL;
}

static char *path_to_utf8(const uint16_t *path)
{
    struct buffer text = {};

    for (size_t i = 0; i < CORECLR_TEXT_MAX - 1 && path[i]; i++) {
        uint32_t code = path[i];

        if (code >> 10 == 0xd800 >> 10)
            code = 0x10000 + ((code & 0x3ff) << 10 | (path[++i] & 0x3ff));
        buffer_add_utf8(&text, code);
    }
    buffer_add(&text, "", 1);
    return text.data;
}

static struct module *insert(struct clr *clr, const struct coreclr_module *seen)
{
    struct module *module = NEW(struct module);

    *module = (struct module){
        .id = seen->id,
        .base = seen->base,
        .size = seen->size,
        .mapped = seen->image_flags & IMAGE_IS_MAPPED,
        .optimized = seen->flags & MODULE_ALLOWS_OPTIMIZATION,
        .editable = seen->flags & MODULE_IS_EDITABLE,
        .name = must_have(strndup(seen->name, sizeof(seen->name))),
    };
    return *VECTOR_PUSH(&clr->modules, module);
}

void modules_add(struct clr *clr, const struct coreclr_module *seen)
{
    /* A rundown may have got ahead of this event, so only a lower serial number is out of date. */
    for (size_t i = clr->modules.count; i--;)
        if (clr->modules.items[i]->id.address == seen->id.address &&
            clr->modules.items[i]->id.serial < seen->id.serial)
            remove_module(clr, i);

    struct module *module = look_up(clr, seen->id) ?: insert(clr, seen);

    if (seen->inode && !module->inode) {
        module->path = path_to_utf8(seen->path);
        module->inode = seen->inode;
        module->device = seen->device;
        module->file_offset = seen->file_offset;
        module->tried = module->metadata;
    }
}

void modules_add_bytes(struct clr *clr, const struct coreclr_module_bytes *chunk, size_t size)
{
    struct module *module = look_up(clr, chunk->id);

    if (module && !module->tried && chunk->offset == module->copy.size &&
        chunk->offset + size <= module->size) {
        buffer_add(&module->copy, chunk->bytes, size);
        clr->module_bytes += size;
    }
}

static struct emitted *emitted_of(struct clr *clr, struct module *module)
{
    if (!module->emitted) {
        module->emitted = NEW(struct emitted);
        clr->module_bytes += sizeof(*module->emitted);
    }
    return module->emitted;
}

/* How large an emitted module's copy may be. */
static size_t room_for(const struct clr *clr)
{
    return clr->module_bytes > 2 * PROCESS_BYTES_MAX ? 0 : METADATA_SIZE_MAX;
}

void modules_add_piece(struct clr *clr, const struct coreclr_pool_piece *piece)
{
    struct module *module = modules_find(clr, piece->id);

    if (!module || module->base)
        return;

    struct emitted *emitted = emitted_of(clr, module);
    size_t before = emitted->size;

    emitted_add(emitted, piece, room_for(clr));
    clr->module_bytes += emitted->size - before;
}

static void read_emitted(struct clr *clr, struct module *module)
{
    CLEANUP(emitted_free) struct emitted fresh = {};
    struct target *target = clr->instance->target;
    bool was_caching = target->caching;
    uint64_t began = clock_now();

    target_cache(target, false); /* the walk relies on the order of its reads */
    if (emitted_read(&fresh, target, clr->layout, module->id.address, room_for(clr)) &&
        module_is_loaded(clr, module->id) && emitted_continues(&fresh, module->emitted) &&
        is_metadata_of(module, &fresh.metadata)) {
        clr->module_bytes += fresh.size - module->emitted->size;
        emitted_free(module->emitted);
        *module->emitted = fresh;
        fresh = (struct emitted){};
        module->emitted_read_at = began;
    } else if (fresh.has_gap) {
        module->emitted_read_at = began; /* it is too large, which no second try would change */
    }
    target_cache(target, was_caching);
}

void modules_catch_up(struct clr *clr, const struct coreclr_method *method, const struct sink *sink)
{
    bool in_rundown = sink->flags & RECORD_RUNDOWN;
    /* All that a method's name needs was in place before it was compiled. */
    uint64_t compiled_by = in_rundown ? clr->listed_at : sink->time;
    const struct module *tried = NULL;

    for (size_t i = 0; i < method->head.type_count; i++) {
        const struct coreclr_type *type = &method->types[i];
        struct module *module =
            type->shape == SHAPE_CLASS && type->number ? modules_find(clr, type->module) : NULL;

        if (!module || module->base || module == tried)
            continue;

        struct emitted *emitted = emitted_of(clr, module);

        if (module->emitted_read_at < compiled_by &&
            (in_rundown || method->head.pools_unsent || emitted->has_gap ||
             !emitted_has(emitted, type->number, i ? 0 : method->head.row))) {
            read_emitted(clr, module);
            tried = module;
        }
        module->metadata = is_metadata_of(module, &emitted->metadata) ? &emitted->metadata : NULL;
    }
}

/* No event tells which module is unloaded. One that is dropped while in use is read again. */
void modules_trim(struct clr *clr)
{
    size_t kept = 0;

    if (clr->modules.count <= MODULES_MAX && clr->module_bytes <= PROCESS_BYTES_MAX)
        return;
    while (kept < clr->modules.count / 2)
        if (module_is_loaded(clr, clr->modules.items[kept]->id))
            kept++;
        else
            remove_module(clr, kept);
    while (clr->modules.count > MODULES_MAX / 4UL * 3 ||
           clr->module_bytes > PROCESS_BYTES_MAX / 4 * 3)
        remove_module(clr, clr->modules.count / 2);
}

void modules_free(struct clr *clr)
{
    while (clr->modules.count)
        remove_module(clr, clr->modules.count - 1);
    free(clr->modules.items);
}

struct module *modules_find(struct clr *clr, struct coreclr_module_id id)
{
    struct module *module = look_up(clr, id);
    struct coreclr_module seen;
    __u64 path;

    if (!module && id.serial &&
        coreclr_read_module(clr->instance->target, clr->layout, id.address, &seen, &path) == 0 &&
        seen.id.serial == id.serial)
        module = insert(clr, &seen);
    return module ? modules_prepare(clr, module) : NULL;
}

/* The path by which the target knows the module's file, or NULL. The caller frees it. */
static char *find_path(struct clr *clr, const struct module *module)
{
    struct target *target = clr->instance->target;
    struct coreclr_module seen = {};
    __u64 address;

    if (module->path)
        return xstrdup(module->path);
    if (coreclr_read_module(target, clr->layout, module->id.address, &seen, &address) < 0)
        return NULL;
    /* Its length is not known, and what follows it may be unmapped. */
    if (PEEK(target, address, seen.path) < 0)
        target_read(target, address, seen.path,
                    MIN(getpagesize() - address % getpagesize(), sizeof(seen.path)));
    return path_to_utf8(seen.path);
}

const struct line_file *modules_find_lines(struct clr *clr, const struct module *module)
{
    struct assembly_key key = {module->id.address, module->id.serial};
    const struct line_file *file = line_cache_find(&clr->line_files, &key);

    for (enum image_origin origin = FROM_MEMORY; !file && origin < ORIGINS; origin++) {
        CLEANUP(module_reader_close) struct module_reader reader;

        if (!module_reader_open(&reader, clr, module, origin))
            continue;

        AUTO_FREE char *path = find_path(clr, module);

        file = line_cache_load(&clr->line_files, &key, clr->instance->target, &reader.source,
                               path ?: "");
        /* It was unloaded meanwhile, so another assembly may have been read in its place. */
        if (!module_reader_held(&reader)) {
            line_cache_clear(&clr->line_files);
            file = NULL;
        }
    }
    return file;
}
