#include "runtimes/assembly/line_cache.h"

#include <stdatomic.h>
#include <sys/stat.h>

#include "base/io.h"
#include "target/user_file.h"

#define FILE_SIZE_MAX (64 * MIB)
#define PROCESS_BYTES_MAX (128 * MIB)
#define ALL_BYTES_MAX (512 * MIB)
#define ENTRIES_MAX 4096

struct cached_lines {
    struct assembly_key key;
    struct line_file file;
};

static atomic_size_t all_bytes;

/* One assembly's search for its file. */
struct search {
    struct target *target;
    const char *assembly;
    size_t limit;
    struct line_file *file;
    bool interrupted; /* by an error that may pass */
};

static int read_whole(struct search *search, const char *path)
{
    AUTO_CLOSE int fd = user_file_open(search->target, path);
    struct buffer *bytes = &search->file->bytes;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : last_error();
    if ((uint64_t)status.st_size > search->limit)
        return -EFBIG;

    char *room = buffer_reserve(bytes, status.st_size);

    bytes->size = status.st_size;
    return read_all_at(fd, room, bytes->size, 0);
}

/* Keeps the bytes if `result` says that they are the assembly's lines. */
static bool conclude(struct search *search, enum line_format format, int result)
{
    if (result == 0) {
        search->file->format = format;
        return true;
    }
    buffer_free(&search->file->bytes);
    search->interrupted |= error_is_passing(result) || result == -EAGAIN;
    if (result != -ENOENT)
        log_debug("pid %u: a file of lines for an assembly is not used: %s", search->target->id.pid,
                  result == -ESTALE ? "it belongs to another build" : strerror(-result));
    return false;
}

static bool accept_pdb(struct search *search, const struct pdb_reference *reference, int result)
{
    struct line_file *file = search->file;

    return conclude(search, LINES_PDB,
                    result ?: pdb_parse(buffer_cursor(&file->bytes), reference->id, &file->pdb));
}

/* .NET looks for the name that the compiler gave the PDB, and Mono for the assembly's own. */
static bool find_pdb(struct search *search, struct image_source *source)
{
    struct pdb_reference reference;
    struct image image;

    if (image_parse(source, &image) < 0 || pdb_read_reference(&image, source, &reference) < 0)
        return false;
    if (reference.embedded.size && accept_pdb(search, &reference,
                                              pdb_unpack(&image, source, reference.embedded,
                                                         search->limit, &search->file->bytes)))
        return true;

    const char *assembly = search->assembly, *own = basename(assembly);
    const char *given = basename(reference.path), *extension = strrchr(own, '.') ?: strchr(own, 0);
    const char *backslash = strrchr(given, '\\'); /* if it was built on Windows */
    AUTO_FREE char *first =
        xprintf("%.*s%s", (int)(own - assembly), assembly, backslash ? backslash + 1 : given);
    AUTO_FREE char *second = xprintf("%.*s.pdb", (int)(extension - assembly), assembly);

    return accept_pdb(search, &reference, read_whole(search, first)) ||
           (strcmp(first, second) != 0 &&
            accept_pdb(search, &reference, read_whole(search, second)));
}

static bool find_mdb(struct search *search, const uint8_t guid[MODULE_GUID_SIZE])
{
    AUTO_FREE char *path = xprintf("%s.mdb", search->assembly);
    struct line_file *file = search->file;

    return memcmp(guid, (uint8_t[MODULE_GUID_SIZE]){}, MODULE_GUID_SIZE) != 0 &&
           conclude(search, LINES_MDB,
                    read_whole(search, path)
                        ?: mdb_parse(buffer_cursor(&file->bytes), guid, &file->mdb));
}

const struct line_file *line_cache_find(const struct line_cache *cache,
                                        const struct assembly_key *key)
{
    VECTOR_FOREACH (entry, &cache->entries)
        if (memcmp(&(*entry)->key, key, sizeof(*key)) == 0)
            return &(*entry)->file;
    return NULL;
}

const struct line_file *line_cache_load(struct line_cache *cache, const struct assembly_key *key,
                                        struct target *target, struct image_source *source,
                                        const char *path)
{
    /* No event tells of an unload, so this is what makes room for assemblies that come and go. */
    if (cache->entries.count == ENTRIES_MAX)
        line_cache_clear(cache);

    AUTO_FREE struct cached_lines *entry = NEW(struct cached_lines);
    size_t used = all_bytes, shared_room = ALL_BYTES_MAX - MIN(used, ALL_BYTES_MAX);
    size_t room = MIN(PROCESS_BYTES_MAX - cache->bytes, shared_room);
    struct search search = {target, path, MIN(room, FILE_SIZE_MAX), &entry->file};

    if (!find_pdb(&search, source) && !find_mdb(&search, key->guid) &&
        (search.interrupted || (target->error && target->error != -ESRCH)))
        return NULL;
    entry->key = *key;
    cache->bytes += entry->file.bytes.size;
    all_bytes += entry->file.bytes.size;
    return &(*VECTOR_PUSH(&cache->entries, TAKE(entry)))->file;
}

void line_cache_clear(struct line_cache *cache)
{
    VECTOR_FOREACH (entry, &cache->entries) {
        buffer_free(&(*entry)->file.bytes);
        free(*entry);
    }
    if (cache->bytes)
        all_bytes -= cache->bytes;
    free(cache->entries.items);
    *cache = (struct line_cache){};
}
