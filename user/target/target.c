#include "target/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAPS_SIZE_MAX (64 * MIB)
#define PROC_FILE_MAX (4 * MIB)
#define PAGEMAP_PRESENT (1ULL << 63)
#define STRING_STEP 256UL /* divides the page size, so no step runs into an unmapped page */
#define OPEN_TRIES 4
#define CACHE_LINES 1021
#define CACHE_LINE_SIZE (2 * KIB) /* a read costs much the same up to this size */

/* The bytes are apart, so that a line which is never used takes no memory. */
struct read_cache {
    struct {
        uint64_t start, generation;
    } tags[CACHE_LINES];
    char lines[CACHE_LINES][CACHE_LINE_SIZE];
};

static pid_t find_thread(const struct target *target)
{
    return target->find_thread ? target->find_thread(target) : (pid_t)target->id.pid;
}

/* Returns the thread through which it should be opened, which is `tid` if it now is open. */
static pid_t open_through(struct target *target, pid_t tid)
{
    AUTO_FREE char *path = xprintf("/proc/%d", tid);
    AUTO_CLOSE int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int memory = directory < 0 ? -1 : openat(directory, "mem", O_RDONLY | O_CLOEXEC);
    int r = memory < 0 ? last_error() : 0;
    /* Asked after the open, so that the descriptors cannot be a later holder's. */
    pid_t thread = find_thread(target);

    if (thread != tid)
        return thread;
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;
    target->opened = true;
    target->directory = TAKE_FD(directory);
    target->memory = TAKE_FD(memory);
    return tid;
}

static int target_open(struct target *target)
{
    pid_t tid = (pid_t)target->id.pid;

    if (!target->error && clock_now() > target->deadline)
        target->error = -ETIMEDOUT;
    for (int i = 0; !target->error && !target->opened; i++) {
        tid = i < OPEN_TRIES ? open_through(target, tid) : -EAGAIN;
        target->error = MIN(tid, 0);
    }
    return target->error;
}

void target_close(struct target *target)
{
    if (target->opened) {
        close(target->directory);
        close(target->memory);
    }
    target->opened = false;
    target->caching = false;
    free(TAKE(target->cache));
}

void target_cache(struct target *target, bool on)
{
    if (on && !target->cache) {
        target->cache = xmalloc(sizeof(*target->cache));
        memset(target->cache->tags, 0, sizeof(target->cache->tags));
    }
    target->caching = on;
    target_refresh(target);
}

void target_forget(struct target *target, uint64_t address, size_t size)
{
    for (size_t i = 0; target->cache && i < MIN(size / CACHE_LINE_SIZE + 2, CACHE_LINES); i++)
        target->cache->tags[(address / CACHE_LINE_SIZE + i) % CACHE_LINES].generation = 0;
}

int target_read_afresh(struct target *target, uint64_t address, void *ret, size_t size)
{
    int r = target_open(target);

    if (r < 0)
        return r;
    r = read_all_at(target->memory, ret, size, address);
    if (r == -ENODATA)
        return target->error = -ESRCH; /* the address space is gone */
    /* EIO is how the kernel says that nothing is mapped there. */
    if (r != -EIO && error_is_passing(r))
        return target->error = r;
    return r < 0 ? -EFAULT : 0;
}

int target_read(struct target *target, uint64_t address, void *ret, size_t size)
{
    uint64_t within = address % CACHE_LINE_SIZE, start = address - within;

    if (!target->caching || size == 0 || size > CACHE_LINE_SIZE - within)
        return target_read_afresh(target, address, ret, size);

    size_t index = address / CACHE_LINE_SIZE % CACHE_LINES;
    __auto_type tag = &target->cache->tags[index];
    int r = target->error;

    /* Asking the clock would cost more than a hit does, but a cyclic walk has only hits. */
    if (++target->cached_reads % CACHE_LINES == 0)
        r = target_open(target);
    if (r == 0 && (tag->start != start || tag->generation != target->cache_generation)) {
        r = target_read_afresh(target, start, target->cache->lines[index], CACHE_LINE_SIZE);
        tag->start = start;
        tag->generation = r < 0 ? 0 : target->cache_generation;
    }
    if (r == 0)
        memcpy(ret, target->cache->lines[index] + within, size);
    return r;
}

int target_read_string(struct target *target, uint64_t address, char *ret, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t step = MIN(size - done, STRING_STEP - (address + done) % STRING_STEP);
        int r = target_read(target, address + done, ret + done, step);

        if (r < 0)
            return r;

        const char *end = memchr(ret + done, '\0', step);

        if (end)
            return (int)(end - ret);
        done += step;
    }
    ret[size - 1] = '\0';
    return -ENAMETOOLONG;
}

/* Unlike the memory descriptor, the directory's other files follow the process through an exec. */
static int check_unchanged(struct target *target)
{
    pid_t thread = find_thread(target);

    if (thread < 0)
        target->error = thread;
    return target->error;
}

int target_resident(struct target *target, uint64_t start, size_t count, bool *ret)
{
    int r = target_open(target);

    if (r < 0)
        return r;

    AUTO_CLOSE int pagemap = openat(target->directory, "pagemap", O_RDONLY | O_CLOEXEC);

    if (pagemap < 0)
        return errno == ENOENT ? -ESRCH : last_error();

    AUTO_FREE uint64_t *entries = xmalloc(count * sizeof(*entries));

    r = read_all_at(pagemap, entries, count * sizeof(*entries),
                    start / getpagesize() * sizeof(*entries));
    for (size_t i = 0; r == 0 && i < count; i++)
        ret[i] = entries[i] & PAGEMAP_PRESENT;
    return r == -ENODATA ? -ESRCH : r;
}

int target_mappings(struct target *target, mapping_list *ret)
{
    AUTO_BUFFER struct buffer text = {};
    int r = target_open(target) ?: read_file_at(target->directory, "maps", &text, MAPS_SIZE_MAX);

    if (error_is_passing(r))
        target->error = r;
    r = r < 0 ? r : check_unchanged(target);
    if (r < 0)
        return r;
    *ret = (mapping_list){};
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        char access[5];
        unsigned major, minor;
        int path = 0;

        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                   &mapping.start, &mapping.end, access, &mapping.offset, &major, &minor,
                   &mapping.inode, &path) < 7 ||
            !path)
            continue;
        mapping.device = makedev(major, minor);
        mapping.writable = access[1] == 'w';
        mapping.executable = access[2] == 'x';
        mapping.path = xstrdup(line + path);
        VECTOR_PUSH(ret, mapping);
    }
    return 0;
}

void mapping_list_free(mapping_list *mappings)
{
    VECTOR_FOREACH (mapping, mappings)
        free(mapping->path);
    free(mappings->items);
    *mappings = (mapping_list){};
}

bool is_memory_path(const char *path)
{
    static const char *const prefixes[] = {"/memfd:",   "/dev/zero", "/anon_hugepage", "[anon",
                                           "/dev/shm/", "/SYSV",     "[heap]"};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (text_after(path, prefixes[i]))
            return true;
    return false;
}

bool mapping_list_has_made_code(const mapping_list *mappings)
{
    VECTOR_FOREACH (mapping, mappings)
        if (mapping->executable && (!mapping->path[0] || is_memory_path(mapping->path)))
            return true;
    return false;
}

static int compare_address(const void *key, const void *item)
{
    const struct mapping *mapping = item;
    uint64_t address = *(const uint64_t *)key;

    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *mapping_list_find(const mapping_list *mappings, uint64_t address)
{
    return VECTOR_SEARCH(mappings, &address, compare_address);
}

int target_read_constant(struct target *target, uint64_t address, char *ret, size_t size)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};

    if (!address || target_mappings(target, &mappings) < 0)
        return -EFAULT;

    const struct mapping *mapping = mapping_list_find(&mappings, address);

    if (!mapping || mapping->writable || mapping->path[0] != '/')
        return -EFAULT;

    int length = target_read_string(target, address, ret, size);

    return length == -ENAMETOOLONG ? (int)size - 1 : length;
}

int target_open_mapped(struct target *target, uint64_t start, uint64_t end)
{
    AUTO_FREE char *name = xprintf("map_files/%" PRIx64 "-%" PRIx64, start, end);
    int r = target_open(target);
    struct stat status;

    if (r < 0)
        return r;

    /* Merely opening a device can have effects, so look first. */
    AUTO_CLOSE int path = openat(target->directory, name, O_PATH | O_CLOEXEC);

    if (path < 0 || fstat(path, &status) < 0)
        return errno == ENOENT ? -ESRCH : last_error();
    if (!S_ISREG(status.st_mode))
        return -ENOEXEC;
    r = check_unchanged(target);
    if (r < 0)
        return r;

    int fd = open(FD_PATH(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? last_error() : fd;
}

int target_open_path(struct target *target, const char *path, int flags)
{
    int r = target_open(target);
    AUTO_CLOSE int root = r < 0 ? -1 : openat(target->directory, "root", O_PATH | O_CLOEXEC);

    return root < 0 ? r ?: last_error() : open_in_root(root, path, flags);
}

static bool has_same(const struct target *target, const char *name, const char *process)
{
    AUTO_FREE char *path = xprintf("/proc/%s/%s", process, name);
    struct stat a, b;

    return stat(path, &a) == 0 && fstatat(target->directory, name, &b, 0) == 0 &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A service manager gives the daemon mounts of its own. */
bool target_shares_mounts(struct target *target)
{
    return target_open(target) == 0 &&
           ((has_same(target, "ns/mnt", "self") && has_same(target, "root", "self")) ||
            (has_same(target, "ns/mnt", "1") && has_same(target, "root", "1")));
}

int target_read_proc_file(struct target *target, const char *name, struct buffer *ret)
{
    return target_open(target) ?: read_file_at(target->directory, name, ret, PROC_FILE_MAX);
}

pid_t target_inner_pid(struct target *target)
{
    AUTO_BUFFER struct buffer text = {};
    int r = target_read_proc_file(target, "status", &text);
    char *line = r < 0 || !text.data ? NULL : strstr(text.data, "\nNStgid:\t");

    if (!line)
        return r ?: -ENODATA;
    *strchrnul(line + 1, '\n') = '\0';
    return (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
}
