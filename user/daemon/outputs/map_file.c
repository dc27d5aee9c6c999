#include "daemon/outputs/map_file.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/perf_map.h"

#define TEMPORARY_PREFIX ".jitsymd-"
#define NAME_SIZE 32

int map_directory_open(const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return last_error();

    AUTO(closedir) DIR *listing = list_directory(directory);

    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (text_after(entry->d_name, TEMPORARY_PREFIX) && entry->d_type != DT_DIR)
            unlinkat(directory, entry->d_name, 0);
    return directory;
}

#define NAME_OF(file) name_of((char[NAME_SIZE]){}, file)

static const char *name_of(char name[NAME_SIZE], const struct map_file *file)
{
    snprintf(name, NAME_SIZE, PERF_MAP_NAME, file->pid);
    return name;
}

/* A handle on whatever is at the path. Opening it for real waits until it is known to be a file. */
static int look(const struct map_file *file, struct stat *ret)
{
    AUTO_CLOSE int fd = openat(file->directory, NAME_OF(file), O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 || fstat(fd, ret) < 0 ? last_error() : TAKE_FD(fd);
}

static bool is_ours(const struct map_file *file, const struct stat *status)
{
    return file->written && S_ISREG(status->st_mode) && status->st_ino == file->inode &&
           status->st_size == file->size && clock_from_timespec(status->st_mtim) == file->modified;
}

static int remember(struct map_file *file, int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return last_error();
    *file = (struct map_file){file->pid,     file->directory, true,
                              status.st_ino, status.st_size,  clock_from_timespec(status.st_mtim)};
    return 0;
}

static int append(struct map_file *file, const struct buffer *lines)
{
    struct stat status;
    AUTO_CLOSE int path = look(file, &status);

    if (path < 0 || !is_ours(file, &status))
        return -ESTALE;
    if (lines->size == 0)
        return 0;

    AUTO_CLOSE int fd = open(FD_PATH(path), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC);

    /* A write lease is granted only while nobody else has the file open, and holds off any open. */
    if (fd < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0 || fstat(fd, &status) < 0 ||
        !is_ours(file, &status))
        return -ESTALE;

    int r = write_all(fd, lines->data, lines->size);

    if (r < 0 && ftruncate(fd, file->size) < 0)
        return r;
    return remember(file, fd) ?: r;
}

/*
 * Keeps the process's own runtime from opening the old file while it is being replaced: all that
 * it wrote would go to a file without a name. Sets `ret_lease` if there is such a file.
 */
static int hold_old(const struct map_file *file, const struct map_claim *claim, int *ret_lease)
{
    struct stat status;
    AUTO_CLOSE int path = look(file, &status);

    if (path < 0)
        return path;
    if (!S_ISREG(status.st_mode) || (status.st_uid != claim->uid && status.st_uid != 0))
        return 0;
    if (!is_ours(file, &status) && clock_from_timespec(status.st_mtim) > claim->respect_after)
        return -EBUSY;

    AUTO_CLOSE int fd = open(FD_PATH(path), O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        *ret_lease = TAKE_FD(fd);
    else if (errno == EAGAIN)
        return -EBUSY;
    return 0;
}

/* Whatever is left under the temporary name is for the caller to remove. */
static int put_in_place(const char *temporary, const struct map_file *file, bool absent, int lease)
{
    unsigned flags = absent ? RENAME_NOREPLACE : lease >= 0 ? RENAME_EXCHANGE : 0;
    const char *name = NAME_OF(file);

    if (renameat2(AT_FDCWD, temporary, file->directory, name, flags) < 0) {
        if (errno == EEXIST || errno == ENOENT)
            return -EBUSY; /* someone else has just been at the path */
        if (errno == EISDIR)
            return renameat2(AT_FDCWD, temporary, file->directory, name, RENAME_EXCHANGE) < 0
                       ? last_error()
                       : 0;
        if (errno != EINVAL || renameat(AT_FDCWD, temporary, file->directory, name) < 0)
            return last_error();
    } else if (lease >= 0 && fcntl(lease, F_GETLEASE) != F_RDLCK) {
        renameat2(AT_FDCWD, temporary, file->directory, name, RENAME_EXCHANGE);
        return -EBUSY;
    }
    return 0;
}

static int replace(struct map_file *file, const struct table *table, const struct map_claim *claim)
{
    AUTO_FREE char *temporary = xprintf("%s/" TEMPORARY_PREFIX "XXXXXX", FD_PATH(file->directory));
    struct map_file fresh = *file;
    AUTO_CLOSE int lease = -1;

    /* Asked twice, so that a writer is neither written for in vain nor kept waiting for long. */
    if (hold_old(file, claim, &lease) == -EBUSY)
        return -EBUSY;
    close_fd(&lease);

    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    int r = fd < 0 ? last_error() : perf_map_write(fd, table);

    if (fd < 0)
        return r;
    if (r == 0 && (fchmod(fd, claim->mode) < 0 || fchown(fd, claim->uid, -1) < 0))
        r = last_error();
    r = r ?: remember(&fresh, fd);
    close_fd(&fd);
    r = r ?: hold_old(file, claim, &lease);
    if (r == 0 || r == -ENOENT)
        r = put_in_place(temporary, file, r == -ENOENT, lease);
    if (r == 0)
        *file = fresh;
    remove(temporary);
    return r;
}

int map_file_update(struct map_file *file, const struct buffer *lines, const struct table *table,
                    const struct map_claim *claim)
{
    int r = lines ? append(file, lines) : -ESTALE;

    if (r == -ESTALE)
        r = replace(file, table, claim);
    file->written &= r != -EBUSY;
    return r;
}

void map_file_remove(struct map_file *file)
{
    struct stat status;
    AUTO_CLOSE int path = file->written ? look(file, &status) : -1;

    if (path >= 0 && is_ours(file, &status))
        unlinkat(file->directory, NAME_OF(file), 0);
    file->written = false;
}

int map_file_recover(struct map_file *file)
{
    struct stat status;
    AUTO_CLOSE int path = look(file, &status);

    if (path < 0)
        return path;
    return S_ISREG(status.st_mode) ? remember(file, path) : -ENOENT;
}
