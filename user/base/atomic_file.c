#include "base/atomic_file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/scratch.h"
#include "base/text.h"

#define UNFINISHED_MAX 4

static const char *volatile unfinished[UNFINISHED_MAX];

/* Moves a directory's entries into another, which must be ours: its owner could swap them. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree that we made */
static int merge(int from_parent, const char *from_name, int to_parent, const char *to_name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    AUTO_CLOSE int from = openat(from_parent, from_name, flags);
    AUTO_CLOSE int to = from < 0 ? -1 : openat(to_parent, to_name, flags);
    AUTO(closedir) DIR *listing = to < 0 ? NULL : list_directory(from);
    struct stat status;
    int r = 0;

    if (!listing || fstat(to, &status) < 0)
        return last_error();
    if (status.st_uid != geteuid())
        return -EEXIST;
    for (struct dirent *entry; r == 0 && (entry = readdir(listing));) {
        const char *name = entry->d_name;

        if (!text_equal(name, ".") && !text_equal(name, "..") && renameat(from, name, to, name) < 0)
            r = errno == ENOTEMPTY || errno == EEXIST ? merge(from, name, to, name) : last_error();
    }
    return r ?: unlinkat(from_parent, from_name, AT_REMOVEDIR) < 0 ? last_error() : 0;
}

/* Only what a handler may call: a directory that is already being filled stays. */
static void on_signal(int number)
{
    for (size_t i = 0; i < UNFINISHED_MAX; i++)
        if (unfinished[i] && unlink(unfinished[i]) < 0)
            rmdir(unfinished[i]);
    signal(number, SIG_DFL);
    raise(number);
}

static void swap_unfinished(const char *old, const char *new)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP};
    size_t i = 0;

    while (i < UNFINISHED_MAX - 1 && unfinished[i] != old)
        i++;
    unfinished[i] = new;
    for (i = 0; i < ARRAY_SIZE(fatal); i++)
        if (signal(fatal[i], on_signal) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
}

int atomic_file_begin(struct atomic_file *file, const char *path)
{
    AUTO_FREE char *temporary = xprintf("%s.XXXXXX", path);
    struct stat status;
    bool exists = stat(path, &status) == 0;

    if (exists && S_ISDIR(status.st_mode))
        return -EISDIR;
    file->path = xstrdup(path);
    if (text_equal(path, "-") || (exists && !S_ISREG(status.st_mode)) ||
        text_after(path, "/dev/std")) {
        file->fd = open_scratch_file();
        return MIN(file->fd, 0);
    }
    file->fd = mkostemp(temporary, O_CLOEXEC);
    if (file->fd < 0)
        return last_error();
    swap_unfinished(NULL, file->temporary = TAKE(temporary));
    return 0;
}

int atomic_file_begin_directory(struct atomic_file *file, const char *path)
{
    AUTO_FREE char *temporary = xprintf("%s.XXXXXX", path);

    if (!mkdtemp(temporary))
        return last_error();
    file->path = xstrdup(path);
    swap_unfinished(NULL, file->temporary = TAKE(temporary));
    file->fd = open(file->temporary, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return file->fd < 0 ? last_error() : 0;
}

int atomic_file_commit(struct atomic_file *file)
{
    if (!file->temporary) {
        AUTO_CLOSE int fd = text_equal(file->path, "-") ? dup(STDOUT_FILENO)
                                                        : open(file->path, O_WRONLY | O_CLOEXEC);

        return fd < 0 || lseek(file->fd, 0, SEEK_SET) < 0 ? last_error()
                                                          : copy_to_end(file->fd, fd);
    }

    int r = rename(file->temporary, file->path) < 0 ? last_error() : 0;

    if (r == -ENOTEMPTY || r == -EEXIST)
        r = merge(AT_FDCWD, file->temporary, AT_FDCWD, file->path);
    if (r < 0)
        return r;
    swap_unfinished(file->temporary, NULL);
    free(TAKE(file->temporary));
    return 0;
}

int atomic_file_publish(struct atomic_file *file)
{
    mode_t mask = umask(0);

    umask(mask);
    return fchmod(file->fd, DEFFILEMODE & ~mask) < 0 ? last_error() : atomic_file_commit(file);
}

void atomic_file_free(struct atomic_file *file)
{
    if (file->temporary) {
        remove_tree(file->temporary);
        swap_unfinished(file->temporary, NULL);
    }
    close_fd(&file->fd);
    free(TAKE(file->temporary));
    free(TAKE(file->path));
}
