#include "capture/inspect.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/text.h"

#define DELETED " (deleted)"

/*
 * 1 if the open file is the inode, 0 if it is not, or an error. Overlayfs and btrfs hide the real
 * inode from stat(), so there we map the file, without touching it, and ask the kernel.
 */
static int is_inode(struct kernel *kernel, int fd, const struct inode_id *inode)
{
    AUTO_VECTOR mapping_info_list mappings = {};
    struct stat status;

    if (fstat(fd, &status) < 0)
        return last_error();
    if (status.st_ino == inode->number &&
        KERNEL_DEVICE(major(status.st_dev), minor(status.st_dev)) == inode->device)
        return 1;

    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);

    if (page == MAP_FAILED)
        return error_is_passing(last_error()) ? last_error() : 0;

    int r = kernel_list_mappings(kernel, getpid(), &mappings);

    VECTOR_FOREACH (mapping, &mappings)
        if (mapping->start == (uintptr_t)page)
            r = memcmp(&mapping->inode, inode, sizeof(*inode)) == 0;
    munmap(page, 1);
    return r;
}

/* The target may have put another file at the range since it was listed. */
static int open_mapping(struct kernel *kernel, struct target *target,
                        const struct mapping_info *mapping)
{
    AUTO_CLOSE int fd = target_open_mapped(target, mapping->start, mapping->end);
    int r = fd < 0 ? fd : is_inode(kernel, fd, &mapping->inode);

    return r > 0 ? TAKE_FD(fd) : r ?: -ESTALE;
}

int open_mapped_code(struct kernel *kernel, const struct process_id *id,
                     const struct inode_id *inode)
{
    CLEANUP(target_close) struct target target = kernel_target(kernel, id);
    AUTO_VECTOR mapping_info_list mappings = {};
    pid_t tid = kernel_find_target_thread(&target);
    int r = tid < 0 ? tid : kernel_list_mappings(kernel, tid, &mappings);

    VECTOR_FOREACH (mapping, &mappings)
        if (mapping->executable && memcmp(&mapping->inode, inode, sizeof(*inode)) == 0)
            return open_mapping(kernel, &target, mapping);
    return r ?: -ENOENT;
}

static bool was_deleted(const char *path)
{
    size_t length = strlen(path);

    return length > strlen(DELETED) && text_equal(path + length - strlen(DELETED), DELETED);
}

/*
 * 1, 0 or an error. The path is the target's. In another mount namespace it could name anything, so
 * look it up: as it stands, and as a path in a container whose image is in that directory.
 */
static int is_under(const struct inspection *inspection, const char *directory, const char *path)
{
    const char *rest = text_after(path, text_equal(directory, "/") ? "" : directory);
    bool begins_so = rest && *rest == '/';

    /* A deleted file cannot be looked up, but among our own mounts its path says where it was. */
    if (begins_so && was_deleted(path) && !inspection->foreign)
        return 1;

    AUTO_CLOSE int root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int found =
        root < 0 ? last_error() : open_in_root(root, begins_so ? rest : path, O_PATH);
    struct stat status;
    int r = found < 0 ? found : fstat(found, &status) < 0 ? last_error() : S_ISREG(status.st_mode);

    if (r > 0) {
        AUTO_CLOSE int fd = open(FD_PATH(found), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        r = fd < 0 ? last_error() : is_inode(inspection->kernel, fd, &inspection->mapping.inode);
    }
    return r < 0 && !error_is_passing(r) ? 0 : r;
}

static int may_probe(const struct inspection *inspection, const char *path)
{
    int r = inspection->probe_under->count == 0;

    VECTOR_FOREACH (directory, inspection->probe_under)
        r = r ?: is_under(inspection, *directory, path);
    return r;
}

static int find_builds(struct inspection *inspection, int root)
{
    const struct kernel_options *options = inspection->options;
    AUTO(elf_file_free) struct elf_file *file = NULL;
    struct reason reason;
    int r = elf_file_open(inspection->fd, &file, &reason);

    if (r < 0) {
        log_debug("%s: %s", inspection->path, reason.text);
        return error_is_passing(r) ? r : 0;
    }
    builds_inspect_in(root, options->runtimes.items, options->runtimes.count, file,
                      &inspection->builds);
    return elf_file_error(file);
}

int file_lease(int fd)
{
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN ? -ETXTBSY : error_is_passing(-errno) ? -errno : 0;
    /* One that was taken before would signal the process that took it. */
    return fcntl(fd, F_SETOWN, getpid()) < 0 ? last_error() : 1;
}

static int read_path(struct inspection *inspection)
{
    char path[PATH_MAX] = "";

    if (readlink(FD_PATH(inspection->fd), path, sizeof(path) - 1) < 0)
        return last_error();
    inspection->path = xstrdup(path);
    return 0;
}

int inspection_resume(struct inspection *inspection)
{
    /* If its symbols were a container's, it is now another build, and gets its probes afresh. */
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    int r = read_path(inspection) ?: find_builds(inspection, root);

    inspection->lease = file_lease(inspection->fd);
    return r ?: MIN(inspection->lease, 0);
}

int inspection_run(struct inspection *inspection)
{
    struct stat before, after;

    inspection->fd = open_mapping(inspection->kernel, &inspection->target, &inspection->mapping);
    if (inspection->fd < 0)
        return inspection->fd == -ENOEXEC ? 0 : inspection->fd;
    if (fstat(inspection->fd, &before) < 0)
        return last_error();
    inspection->foreign = !target_shares_mounts(&inspection->target);

    int r = read_path(inspection) ?: may_probe(inspection, inspection->path);

    if (r <= 0)
        return r;

    AUTO_CLOSE int root = target_open_path(&inspection->target, "/", O_PATH);

    if (error_is_passing(root))
        return root;
    if ((r = find_builds(inspection, root)) < 0 || inspection->builds.count == 0)
        return r;
    inspection->lease = file_lease(inspection->fd);
    if (error_is_passing(inspection->lease))
        return inspection->lease;
    if (fstat(inspection->fd, &after) < 0)
        return last_error();
    return after.st_size == before.st_size &&
                   memcmp(&after.st_ctim, &before.st_ctim, sizeof(after.st_ctim)) == 0
               ? 0
               : -ETXTBSY;
}

void inspection_free(struct inspection *inspection)
{
    VECTOR_FOREACH (build, &inspection->builds)
        if (*build)
            build_free(*build);
    free(inspection->builds.items);
    free(inspection->path);
    close_fd(&inspection->fd);
    target_close(&inspection->target);
}
