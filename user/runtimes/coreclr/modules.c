/*
 * Keeps a process's modules (its loaded assemblies) and their metadata. An image is read from the
 * copy that BPF sent, or else from the target's memory, or else, once the module or the process is
 * gone, from the very file that it had mapped.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/io.h"
#include "runtimes/coreclr/coreclr.h"
#include "runtimes/coreclr/ready_to_run.h"

#define MODULES_MAX 4096
#define COMPOSITES_MAX 256
#define METADATA_SIZE_MAX (64 * MIB)
#define PROCESS_BYTES_MAX (128 * MIB)
#define ALL_BYTES_MAX (1024 * MIB)

/* Most processes load the same framework, so equal metadata is kept once. */
struct shared_metadata {
    LIST_ENTRY(shared_metadata) link;
    size_t size, references;
    struct metadata parsed;
    char bytes[];
};

static LIST_HEAD(, shared_metadata) all_metadata;
static size_t all_bytes;
static pthread_mutex_t metadata_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Takes ownership of `fresh`, and returns a reference to it or to its equal; NULL if memory is
 * short.
 */
static struct shared_metadata *metadata_share(struct shared_metadata *fresh)
{
    struct shared_metadata *shared;

    pthread_mutex_lock(&metadata_lock);
    LIST_FOREACH (shared, &all_metadata, link)
        if (shared->size == fresh->size && memcmp(shared->bytes, fresh->bytes, fresh->size) == 0)
            break;
    if (!shared && all_bytes + fresh->size <= ALL_BYTES_MAX) {
        shared = TAKE(fresh);
        all_bytes += shared->size;
        LIST_INSERT_HEAD(&all_metadata, shared, link);
    }
    if (shared)
        shared->references++;
    pthread_mutex_unlock(&metadata_lock);
    free(fresh);
    return shared;
}

static void metadata_release(struct shared_metadata *shared)
{
    pthread_mutex_lock(&metadata_lock);
    if (--shared->references == 0) {
        all_bytes -= shared->size;
        LIST_REMOVE(shared, link);
        free(shared);
    }
    pthread_mutex_unlock(&metadata_lock);
}

enum image_origin {
    FROM_COPY,
    FROM_MEMORY,
    FROM_FILE,
    ORIGINS
};

struct reader {
    struct image_source source;
    struct clr *clr;
    const struct module *module;
    enum image_origin origin;
    int fd;
};

/* A search of an image's tables takes hundreds of small reads, of bytes that never change. */
static int read_memory(struct clr *clr, const struct module *module, uint64_t offset, void *ret,
                       size_t size)
{
    uint64_t address = module->base + offset, start = address - address % IMAGE_LINE_SIZE;
    struct image_line *line = &clr->lines[address / IMAGE_LINE_SIZE % ARRAY_SIZE(clr->lines)];

    if (address - start + size > IMAGE_LINE_SIZE)
        return target_read(clr->instance->target, address, ret, size);
    if (line->start != start || memcmp(&line->module, &module->id, sizeof(module->id)) != 0) {
        int r = PEEK(clr->instance->target, start, line->bytes);

        line->module = r < 0 ? (struct coreclr_module_id){} : module->id;
        line->start = start;
        if (r < 0)
            return r;
    }
    memcpy(ret, line->bytes + (address - start), size);
    return 0;
}

static int read_image(struct image_source *source, uint64_t offset, void *ret, size_t size)
{
    struct reader *reader = CONTAINER_OF(source, struct reader, source);
    const struct module *module = reader->module;

    if (reader->origin == FROM_FILE)
        return read_all_at(reader->fd, ret, size, module->file_offset + offset);
    if (offset + size > module->size)
        return -EUCLEAN;
    if (reader->origin == FROM_MEMORY)
        return read_memory(reader->clr, module, offset, ret, size);
    memcpy(ret, module->copy.data + offset, size);
    return 0;
}

/* The path is only a hint from the target: the inode, which is from the kernel, decides. */
static int open_mapped_file(const struct module *module, const char *path)
{
    AUTO_CLOSE int handle = path && module->inode ? open(path, O_PATH | O_CLOEXEC) : -1;
    struct stat status;

    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != module->inode ||
        KERNEL_DEVICE(major(status.st_dev), minor(status.st_dev)) != module->device)
        return -1;
    return open(FD_PATH(handle), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool is_loaded(struct clr *clr, struct coreclr_module_id id)
{
    return id.serial &&
           coreclr_identify(clr->instance->target, clr->layout, id.address).serial == id.serial;
}

static void reader_close(struct reader *reader)
{
    close_fd(&reader->fd);
}

static bool reader_open(struct reader *reader, struct clr *clr, const struct module *module,
                        enum image_origin origin)
{
    *reader = (struct reader){
        {read_image, module->mapped && origin == FROM_MEMORY}, clr, module, origin, -1};
    if (origin == FROM_COPY)
        return module->size && module->copy.size == module->size;
    if (origin == FROM_MEMORY)
        return is_loaded(clr, module->id);
    reader->fd = open_mapped_file(module, module->path);
    if (reader->fd < 0) /* a single-file application holds its assemblies itself */
        reader->fd = open_mapped_file(module, clr->instance->build->data);
    return reader->fd >= 0;
}

/* Whether the module is still loaded, so that what was read from memory was its image. */
static bool reader_held(struct reader *reader)
{
    return reader->origin != FROM_MEMORY || is_loaded(reader->clr, reader->module->id);
}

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
    CLEANUP(reader_close) struct reader reader;
    struct image image;

    if (!reader_open(&reader, clr, module, origin) || image_parse(&reader.source, &image) < 0)
        return false;
    module->image = image;

    size_t size = image.metadata.size;

    if (size > METADATA_SIZE_MAX || clr->module_bytes > 2 * PROCESS_BYTES_MAX)
        return false;

    AUTO_FREE struct shared_metadata *fresh = xmalloc(sizeof(*fresh) + size);

    *fresh = (struct shared_metadata){.size = size};
    if (image_read(&image, &reader.source, image.metadata.address, fresh->bytes, size) < 0 ||
        !reader_held(&reader) || metadata_parse(fresh->bytes, size, &fresh->parsed) < 0 ||
        !is_metadata_of(module, &fresh->parsed))
        return false;
    module->shared = metadata_share(TAKE(fresh));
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

static struct module *prepare(struct clr *clr, struct module *module)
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
        metadata_release(module->shared);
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
        is_loaded(clr, module->id) && emitted_continues(&fresh, module->emitted) &&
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
        if (is_loaded(clr, clr->modules.items[kept]->id))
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
    return module ? prepare(clr, module) : NULL;
}

static bool measure(struct clr *clr, const struct module *module, enum image_origin origin,
                    struct coreclr_method *method)
{
    const struct image *image = &module->image;
    CLEANUP(reader_close) struct reader reader;
    uint32_t debug_info = 0;
    uint64_t word;
    __u64 skip;

    if (!reader_open(&reader, clr, module, origin))
        return false;
    method->head.size = ready_to_run_method(image, &reader.source, clr->layout->version,
                                            method->head.start - module->base, &debug_info);
    if (debug_info && image_read(image, &reader.source, debug_info, &word, sizeof(word)) == 0) {
        uint64_t size = coreclr_bounds_size(word, &skip);

        if (size < sizeof(method->bounds) &&
            image_read(image, &reader.source, debug_info + skip, method->bounds, size) == 0)
            method->head.bounds_size = size;
    }
    return method->head.size && reader_held(&reader);
}

/* The runtime lists a composite image under one of its assemblies, whose own image is elsewhere. */
static struct module *module_of_image(struct clr *clr, const struct range_section *section)
{
    struct module *module =
        modules_find(clr, coreclr_identify(clr->instance->target, clr->layout, section->module));

    if (!module || !module->base || section->range.start - module->base < module->size)
        return module;
    if (clr->composites.count < COMPOSITES_MAX)
        VECTOR_PUSH(&clr->composites, section->range);
    reason_set(
        &clr->instance->note,
        "code in a composite ReadyToRun image is not supported, and has no name until the "
        "JIT replaces it: use assemblies that are not composite, or set DOTNET_ReadyToRun=0");
    return NULL;
}

/* An instance of a generic method lies in the image of whoever uses it, and not of its type. */
static struct module *module_holding(struct clr *clr, uint64_t address)
{
    AUTO_VECTOR section_list sections = {};

    VECTOR_FOREACH (module, &clr->modules)
        if ((*module)->mapped && address - (*module)->base < (*module)->size)
            return prepare(clr, *module);
    VECTOR_FOREACH (composite, &clr->composites)
        if (address >= composite->start && address < composite->end)
            return NULL;
    heaps_list_sections(clr, &sections);
    VECTOR_FOREACH (section, &sections)
        if (section->module && address >= section->range.start && address < section->range.end)
            return module_of_image(clr, section);
    return NULL;
}

struct module *modules_measure(struct clr *clr, struct coreclr_method *method)
{
    struct module *module = module_holding(clr, method->head.start);

    if (module && method->head.start - module->base < module->size &&
        (measure(clr, module, FROM_MEMORY, method) || measure(clr, module, FROM_FILE, method)))
        return module;
    method->head.size = 0;
    return NULL;
}

uint64_t modules_entry(struct clr *clr, const struct module *module, uint32_t row)
{
    for (enum image_origin origin = FROM_MEMORY; origin < ORIGINS; origin++) {
        CLEANUP(reader_close) struct reader reader;

        if (!reader_open(&reader, clr, module, origin))
            continue;

        uint32_t address = ready_to_run_entry(&module->image, &reader.source, row);

        if (reader_held(&reader))
            return address ? module->base + address : 0;
    }
    return 0;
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
        CLEANUP(reader_close) struct reader reader;

        if (!reader_open(&reader, clr, module, origin))
            continue;

        AUTO_FREE char *path = find_path(clr, module);

        file = line_cache_load(&clr->line_files, &key, clr->instance->target, &reader.source,
                               path ?: "");
        /* It was unloaded meanwhile, so another assembly may have been read in its place. */
        if (!reader_held(&reader)) {
            line_cache_clear(&clr->line_files);
            file = NULL;
        }
    }
    return file;
}
