#include "profile/held_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define FILES_MAX 8192
#define PROCESSES_AT_ONCE 32768
#define DELETED " (deleted)"

void held_files_free(struct held_files *held)
{
    VECTOR_FOREACH (file, &held->list) {
        free(file->path);
        close(file->fd);
    }
    free(held->list.items);
    own_names_free(&held->own_names);
}

static char *without_deleted(const char *path)
{
    size_t length = strlen(path), mark = strlen(DELETED);
    bool deleted = length > mark && text_equal(path + length - mark, DELETED);

    return must_have(strndup(path, length - (deleted ? mark : 0)));
}

static struct held_file *find(const struct held_files *held, const char *path, uint64_t inode)
{
    VECTOR_FOREACH (file, &held->list)
        if (file->inode == inode && text_equal(file->path, path))
            return file;
    return NULL;
}

static void hold_mappings(struct held_files *held, pid_t pid)
{
    CLEANUP(target_close) struct target target = {.id.pid = pid, .deadline = NEVER};
    CLEANUP(mapping_list_free) mapping_list mappings = {};

    target_mappings(&target, &mappings);
    own_names_hold(&held->own_names, &target, &mappings);
    VECTOR_FOREACH (mapping, &mappings) {
        if (!mapping->executable || mapping->path[0] != '/' || is_jit_path(mapping->path))
            continue;

        AUTO_FREE char *path = without_deleted(mapping->path);

        if (held->list.count == FILES_MAX || find(held, path, mapping->inode))
            continue;

        int fd = target_open_mapped(&target, mapping->start, mapping->end);

        if (fd >= 0)
            VECTOR_PUSH(&held->list,
                        (struct held_file){TAKE(path), mapping->inode, fd, .pid = pid});
    }
}

void held_files_gather(struct held_files *held, const struct process_scope *scope)
{
    AUTO_VECTOR pid_list pids = process_scope_list(scope);

    for (size_t i = 0; i < MIN(pids.count, PROCESSES_AT_ONCE); i++)
        hold_mappings(held, pids.items[i]);
}

static bool is_under(const struct held_file *file, const char *root)
{
    AUTO_CLOSE int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int found = open_in_root(directory, file->path, O_PATH);
    struct stat ours, theirs;

    return found >= 0 && fstat(found, &theirs) == 0 && fstat(file->fd, &ours) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

struct held_file *held_files_find(struct held_files *held, const struct mapped_object *object)
{
    AUTO_FREE char *path = without_deleted(object->path);
    struct held_file *file = find(held, path, object->inode);

    if (file && file->state == HELD_UNJUDGED) {
        AUTO_FREE char *root = xprintf("/proc/%d/root", file->pid);

        file->state = is_under(file, "/")    ? HELD_IN_PLACE
                      : is_under(file, root) ? HELD_CONTAINED
                                             : HELD_GONE;
    }
    return file;
}

bool held_file_owns_path(const struct held_files *held, const struct held_file *file)
{
    VECTOR_FOREACH (other, &held->list)
        if (other != file && text_equal(other->path, file->path))
            return false;
    return file->state != HELD_GONE;
}

/* A directory for each, so that the file keeps its name. */
char *held_file_copy_name(const char *path, uint64_t inode)
{
    AUTO_FREE char *plain = without_deleted(path);

    return xprintf("file-%08lx-%lu/%s", crc32(0, (const void *)plain, strlen(plain)), inode,
                   basename(plain));
}

static int copy(const struct held_file *file, int directory)
{
    AUTO_FREE char *name = held_file_copy_name(file->path, file->inode);
    char *slash = strchr(name, '/');
    struct stat status;

    *slash = '\0';

    AUTO_CLOSE int folder = open_directory_at(directory, name, 0700);
    AUTO_CLOSE int fd =
        folder < 0 ? -1 : openat(folder, slash + 1, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || fstat(file->fd, &status) < 0 || lseek(file->fd, 0, SEEK_SET) < 0)
        return folder < 0 ? folder : last_error();

    int r = copy_to_end(file->fd, fd);

    /* A reader believes only a file that is older than the recording. */
    return r
               ?: futimens(fd, (struct timespec[]){status.st_atim, status.st_mtim}) < 0
                  ? last_error()
                  : 0;
}

int held_files_copy(const struct held_files *held, int directory)
{
    int count = 0;

    VECTOR_FOREACH (file, &held->list) {
        int r = file->sampled && file->state != HELD_IN_PLACE ? copy(file, directory) ?: 1 : 0;

        if (r < 0)
            return r;
        count += r;
    }
    return count;
}
