#include "profile/space.h"

#include "base/text.h"

static bool is_jit_path(const char *path)
{
    static const char *const prefixes[] = {"//anon",         "/memfd:", "/dev/zero",
                                           "/anon_hugepage", "[anon",   "/dev/shm/",
                                           "/SYSV",          "[heap]",  UNNAMED_PATH};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (text_after(path, prefixes[i]))
            return true;
    return is_image_path(path);
}

static struct backing *get_backing(struct spaces *spaces, const struct perf_mapping *mapping)
{
    const char *suffix = strstr(basename(mapping->path), ".so");
    size_t length = strlen(mapping->path);
    AUTO_FREE struct backing *fresh = must_have(calloc(1, sizeof(*fresh) + length + 1));
    struct backing *backing;

    fresh->is_jit = is_jit_path(mapping->path);
    fresh->inode = fresh->is_jit ? 0 : mapping->inode;
    fresh->is_library = !fresh->is_jit && (suffix && (!suffix[3] || suffix[3] == '.'));
    fresh->id = mapping->id ? *mapping->id : fresh->id;
    memcpy(fresh->path, mapping->path, length);

    size_t key_size = fresh->path + length - (char *)&fresh->inode;

    HASH_FIND(hh, spaces->backings, &fresh->inode, key_size, backing);
    if (!backing) {
        backing = TAKE(fresh);
        HASH_ADD(hh, spaces->backings, inode, key_size, backing);
    }
    backing->pid = mapping->pid;
    return backing;
}

static struct space *find(const struct spaces *spaces, uint32_t pid)
{
    struct space *space;

    HASH_FIND(hh, spaces->by_pid, &pid, sizeof(pid), space);
    return space;
}

static struct space *get(struct spaces *spaces, uint32_t pid)
{
    struct space *space = find(spaces, pid);

    if (!space) {
        space = NEW(struct space);
        space->pid = pid;
        HASH_ADD(hh, spaces->by_pid, pid, sizeof(pid), space);
    }
    return space;
}

static void forget(struct spaces *spaces, struct space *space)
{
    if (!space)
        return;
    HASH_DEL(spaces->by_pid, space);
    free(space->regions.items);
    free(space);
}

void spaces_free(struct spaces *spaces)
{
    struct backing *backing, *next;

    while (spaces->by_pid)
        forget(spaces, spaces->by_pid);
    HASH_ITER (hh, spaces->backings, backing, next) {
        HASH_DEL(spaces->backings, backing);
        free(backing);
    }
}

/* Puts the region in place of what it overlaps; one with no backing leaves a hole. */
static void replace(struct space *space, struct region new)
{
    size_t first = VECTOR_PARTITION(region, &space->regions, region->end <= new.start);
    size_t after = VECTOR_PARTITION(region, &space->regions, region->start < new.end);
    size_t count = 0, tail = space->regions.count - after;
    struct region pieces[3];

    if (first < after && space->regions.items[first].start < new.start) {
        pieces[count] = space->regions.items[first];
        pieces[count++].end = new.start;
    }
    if (new.backing)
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

static struct space_change follow_fork(struct spaces *spaces, const struct perf_task_record *fork)
{
    if (fork->pid == fork->parent_pid || fork->pid != fork->tid)
        return (struct space_change){};
    forget(spaces, find(spaces, fork->pid));

    const struct space *parent = find(spaces, fork->parent_pid);

    /* perf makes such a record up for each process that was there before it. */
    if (parent && !(fork->header.misc & PERF_RECORD_MISC_FORK_EXEC)) {
        struct space *child = get(spaces, fork->pid);

        VECTOR_FOREACH (region, &parent->regions)
            VECTOR_PUSH(&child->regions, *region);
    }
    return (struct space_change){fork->pid, 0, UINT64_MAX};
}

struct space_change spaces_follow(struct spaces *spaces, const struct perf_event_header *record)
{
    const struct perf_comm_record *comm = (const void *)record;
    struct perf_mapping mapping;

    if (perf_parse_mapping(record, &mapping)) {
        replace(get(spaces, mapping.pid),
                (struct region){mapping.start, mapping.start + mapping.size, mapping.offset,
                                mapping.executable ? get_backing(spaces, &mapping) : NULL});
        return (struct space_change){mapping.pid, mapping.start, mapping.size};
    }
    if (record->type == PERF_RECORD_FORK && record->size >= sizeof(struct perf_task_record))
        return follow_fork(spaces, (const void *)record);
    if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC &&
        record->size >= sizeof(*comm)) {
        forget(spaces, find(spaces, comm->pid));
        return (struct space_change){comm->pid, 0, UINT64_MAX};
    }
    return (struct space_change){};
}

const struct region *spaces_find(const struct spaces *spaces, uint32_t pid, uint64_t address)
{
    const struct space *space = find(spaces, pid);
    size_t i = space ? VECTOR_PARTITION(region, &space->regions, region->end <= address) : 0;

    return space && i < space->regions.count && space->regions.items[i].start <= address
               ? &space->regions.items[i]
               : NULL;
}

/* Some runtimes do not tell when their code goes, and a library may since have taken its place. */
const struct range *spaces_find_code(const struct spaces *spaces,
                                     const struct process_history *history, uint64_t address)
{
    const struct range *range = history ? history_find(history, address) : NULL;
    const struct region *region = range && range->symbol->class->kind == KIND_FUNCTION
                                      ? spaces_find(spaces, history->id.pid, address)
                                      : NULL;

    return region && region->backing->is_library ? NULL : range;
}
