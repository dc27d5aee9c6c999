#include "profile/address_space.h"

#include "base/hash.h"
#include "base/text.h"
#include "formats/image.h"
#include "runtimes/unserved_jits.h"

struct address_space {
    uint32_t pid;
    VECTOR(struct region) regions; /* the executable ones, by address */
    UT_hash_handle hh;
};

bool is_jit_path(const char *path)
{
    return text_after(path, "//anon") || is_memory_path(path) || text_after(path, UNNAMED_PATH) ||
           is_image_path(path);
}

struct mapped_object *address_spaces_object(struct address_spaces *spaces, uint32_t pid,
                                            const char *path, uint64_t inode,
                                            const struct elf_build_id *id)
{
    const char *suffix = strstr(basename(path), ".so");
    size_t length = strlen(path);
    AUTO_FREE struct mapped_object *fresh = must_have(calloc(1, sizeof(*fresh) + length + 1));
    struct mapped_object *object;

    fresh->is_jit = is_jit_path(path);
    fresh->inode = fresh->is_jit ? 0 : inode;
    fresh->is_library = !fresh->is_jit && (suffix && (!suffix[3] || suffix[3] == '.'));
    fresh->id = id ? *id : fresh->id;
    memcpy(fresh->path, path, length);

    size_t key_size = fresh->path + length - (char *)&fresh->inode;

    HASH_FIND(hh, spaces->objects, &fresh->inode, key_size, object);
    if (!object) {
        object = TAKE(fresh);
        HASH_ADD(hh, spaces->objects, inode, key_size, object);
    }
    object->pid = pid;
    return object;
}

static struct address_space *find(const struct address_spaces *spaces, uint32_t pid)
{
    struct address_space *space;

    HASH_FIND(hh, spaces->by_pid, &pid, sizeof(pid), space);
    return space;
}

static struct address_space *get(struct address_spaces *spaces, uint32_t pid)
{
    struct address_space *space = find(spaces, pid);

    if (!space) {
        space = NEW(struct address_space);
        space->pid = pid;
        HASH_ADD(hh, spaces->by_pid, pid, sizeof(pid), space);
    }
    return space;
}

static void forget(struct address_spaces *spaces, struct address_space *space)
{
    if (!space)
        return;
    HASH_DEL(spaces->by_pid, space);
    free(space->regions.items);
    free(space);
}

void address_spaces_free(struct address_spaces *spaces)
{
    while (spaces->by_pid)
        forget(spaces, spaces->by_pid);
    HASH_FREE(spaces->objects, object);
}

void address_spaces_map(struct address_spaces *spaces, uint32_t pid, struct region new)
{
    struct address_space *space = get(spaces, pid);
    size_t first = VECTOR_PARTITION(region, &space->regions, region->end <= new.start);
    size_t after = VECTOR_PARTITION(region, &space->regions, region->start < new.end);
    size_t count = 0, tail = space->regions.count - after;
    struct region pieces[3];

    if (first < after && space->regions.items[first].start < new.start) {
        pieces[count] = space->regions.items[first];
        pieces[count++].end = new.start;
    }
    if (new.object)
        pieces[count++] = new;
    if (first < after && space->regions.items[after - 1].end > new.end) {
        pieces[count] = space->regions.items[after - 1];
        pieces[count].offset += new.end - pieces[count].start;
        pieces[count++].start = new.end;
    }
    if (count == 0 && first == after)
        return;
    while (space->regions.count < first + count + tail)
        VECTOR_PUSH(&space->regions, new);
    if (first + count != after)
        memmove(space->regions.items + first + count, space->regions.items + after,
                tail * sizeof(new));
    memcpy(space->regions.items + first, pieces, count * sizeof(new));
    space->regions.count = first + count + tail;
}

void address_spaces_reset(struct address_spaces *spaces, uint32_t pid, uint32_t parent)
{
    forget(spaces, find(spaces, pid));

    const struct address_space *inherited = parent ? find(spaces, parent) : NULL;

    if (!inherited)
        return;

    struct address_space *child = get(spaces, pid);

    VECTOR_FOREACH (region, &inherited->regions)
        VECTOR_PUSH(&child->regions, *region);
}

const struct region *address_spaces_find(const struct address_spaces *spaces, uint32_t pid,
                                         uint64_t address)
{
    const struct address_space *space = find(spaces, pid);
    size_t i = space ? VECTOR_PARTITION(region, &space->regions, region->end <= address) : 0;

    return space && i < space->regions.count && space->regions.items[i].start <= address
               ? &space->regions.items[i]
               : NULL;
}

bool address_spaces_have_jit(const struct address_spaces *spaces, uint32_t pid)
{
    const struct address_space *space = find(spaces, pid);

    for (size_t i = 0; space && i < space->regions.count; i++)
        if (space->regions.items[i].object->is_jit)
            return true;
    return false;
}

const char *address_spaces_advice(const struct address_spaces *spaces, uint32_t pid)
{
    const struct address_space *space = find(spaces, pid);
    struct unserved_jit_search search = {};

    for (size_t i = 0; space && i < space->regions.count; i++)
        unserved_jit_consider(&search, space->regions.items[i].object->path);
    return search.advice;
}

/* Some runtimes do not tell when their code goes, and a library may since have taken its place. */
const struct range *address_spaces_find_code(const struct address_spaces *spaces,
                                             const struct process_history *history,
                                             uint64_t address)
{
    const struct range *range = history ? history_find(history, address) : NULL;
    const struct region *region = range && range->symbol->class->kind == KIND_FUNCTION
                                      ? address_spaces_find(spaces, history->id.pid, address)
                                      : NULL;

    return region && region->object->is_library ? NULL : range;
}
