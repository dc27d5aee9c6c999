#include "base/io.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/log.h"

#define READ_SIZE (16 * KIB)

const char *fd_path(char path[FD_PATH_SIZE], int fd)
{
    snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return path;
}

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = write(fd, (const char *)data + done, size - done);

        if (n < 0 && errno != EINTR)
            return last_error();
        done += MAX(n, 0);
    }
    return 0;
}

int write_all_at(int fd, const void *data, size_t size, uint64_t offset)
{
    return lseek(fd, (off_t)offset, SEEK_SET) < 0 ? last_error() : write_all(fd, data, size);
}

int copy_to_end(int from, int to)
{
    char bytes[4 * READ_SIZE];

    for (ssize_t n; (n = TEMP_FAILURE_RETRY(read(from, bytes, sizeof(bytes))));) {
        int r = n < 0 ? last_error() : write_all(to, bytes, n);

        if (r < 0)
            return r;
    }
    return 0;
}

int read_all_at(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));

        if (n == 0)
            return -ENODATA;
        if (n < 0 && errno != EINTR)
            return last_error();
        done += MAX(n, 0);
    }
    return 0;
}

int read_to_end(int fd, struct buffer *buffer, size_t limit)
{
    while (buffer->size <= limit) {
        ssize_t n = read(fd, buffer_reserve(buffer, READ_SIZE), READ_SIZE);

        if (n == 0)
            return 0;
        /* A BPF iterator says EAGAIN after passing over very many objects without output. */
        if (n < 0 && errno != EINTR && errno != EAGAIN)
            return last_error();
        buffer->size += MAX(n, 0);
    }
    return -EFBIG;
}

int read_file_at(int directory, const char *path, struct buffer *buffer, size_t limit)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    int r = fd < 0 ? last_error() : read_to_end(fd, buffer, limit);

    *buffer_reserve(buffer, 1) = '\0';
    return r;
}

int open_directory_at(int parent, const char *path, mode_t mode)
{
    if (mkdirat(parent, path, mode) < 0 && errno != EEXIST)
        return last_error();

    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? last_error() : fd;
}

int open_in_root(int root, const char *path, int flags)
{
    struct open_how how = {flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

    return fd < 0 ? last_error() : fd;
}

DIR *list_directory(int directory)
{
    return opendir(FD_PATH(directory));
}

void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
