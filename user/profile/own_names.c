#include "profile/own_names.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "formats/jitdump.h"
#include "formats/perf_map.h"
#include "target/proc_stat.h"
#include "target/user_file.h"

#define FILES_MAX 1024
#define KEPT (2 * MINUTE)     /* by a live reader, after the process was last seen */
#define OUTLIVES (5 * SECOND) /* how long after it was last seen a process is taken to have run */

struct own_file {
    struct process_id id;
    uint64_t seen;
    int fd;
    bool is_jitdump;
    off_t size;                      /* when it was read */
    struct process_history *history; /* NULL until it is read */
};

void own_names_free(struct own_names *own)
{
    VECTOR_FOREACH (file, &own->files) {
        close(file->fd);
        if (file->history)
            history_free(file->history);
    }
    free(own->files.items);
    *own = (struct own_names){};
}

/* How long the process has run, rounded up; NEVER if it has gone. */
static uint64_t age_of(struct target *target)
{
    AUTO_BUFFER struct buffer text = {};
    uint64_t began;

    if (target_read_proc_file(target, "stat", &text) < 0 ||
        !proc_stat_start_time(text.data, &began))
        return NEVER;
    return clock_read(CLOCK_BOOTTIME) - began;
}

/* A process maps its jitdump, so that perf learns of it. */
static int open_jitdump(struct target *target, const mapping_list *mappings)
{
    VECTOR_FOREACH (mapping, mappings)
        if (mapping->executable && fnmatch("*/jit-[0-9]*.dump", mapping->path, 0) == 0)
            return target_open_mapped(target, mapping->start, mapping->end);
    return -ENOENT;
}

/* Another user, or an earlier holder of the pid, may have left a file of that name. */
static int open_map(struct target *target, uint64_t age)
{
    AUTO_FREE char *path = xprintf(PERF_MAP_DIRECTORY "/" PERF_MAP_NAME, target_inner_pid(target));
    AUTO_CLOSE int fd = user_file_open(target, path);
    struct stat file, process;

    if (fd < 0 || fstat(fd, &file) < 0 || fstat(target->directory, &process) < 0 ||
        (file.st_uid && file.st_uid != process.st_uid) ||
        clock_from_timespec(file.st_mtim) < clock_read(CLOCK_REALTIME) - age)
        return -ENOENT;
    return TAKE_FD(fd);
}

static struct own_file *find(const struct own_names *own, pid_t pid, uint64_t time)
{
    struct own_file *latest = NULL;

    VECTOR_FOREACH (file, &own->files)
        if (file->id.pid == (uint32_t)pid && file->id.start_time <= time &&
            time < file->seen + OUTLIVES)
            latest = file;
    return latest;
}

void own_names_hold(struct own_names *own, struct target *target, const mapping_list *mappings)
{
    uint64_t age = mapping_list_has_made_code(mappings) ? age_of(target) : NEVER, now = clock_now();

    if (age == NEVER)
        return;

    struct process_id id = {now - MIN(age, now), target->id.pid};

    VECTOR_FOREACH (file, &own->files) {
        if (file->id.pid == id.pid && id.start_time <= file->seen) {
            file->seen = now;
            return;
        }
    }

    int dump = own->files.count < FILES_MAX ? open_jitdump(target, mappings) : -ENOSPC;
    int fd = dump == -ENOENT ? open_map(target, age) : dump;

    if (fd >= 0)
        VECTOR_PUSH(&own->files, (struct own_file){id, now, fd, dump >= 0});
}

static off_t size_of(const struct own_file *file)
{
    struct stat status;

    return fstat(file->fd, &status) == 0 ? status.st_size : 0;
}

static void read_history(struct own_file *file)
{
    static const struct code_class map = {"perf-map", ""}, dump = {"jitdump", ""};
    struct process_history *history = file->history = NEW(struct process_history);

    *history = (struct process_history){file->id, NEVER, (file->is_jitdump ? dump : map).runtime,
                                        .proof = NO_PROOF};
    file->size = size_of(file);
    if (file->is_jitdump)
        jitdump_read(file->fd, &dump, &history->records);
    else
        perf_map_read(file->fd, &map, &history->table);
    history_prepare(history);
}

struct process_history *own_names_read(struct own_names *own, pid_t pid, uint64_t time)
{
    struct own_file *file = find(own, pid, time);

    if (file && !file->history)
        read_history(file);
    return file ? file->history : NULL;
}

void own_names_renew(struct own_names *own)
{
    size_t kept = 0;

    VECTOR_FOREACH (file, &own->files) {
        bool is_past = clock_now() > file->seen + KEPT;

        if (file->history && (is_past || size_of(file) != file->size))
            history_free(TAKE(file->history));
        if (is_past)
            close(file->fd);
        else
            own->files.items[kept++] = *file;
    }
    own->files.count = kept;
}
