#include "capture/inspect.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/text.h"

/*
 * The target may have put another file at the range since it was listed. Overlayfs and btrfs hide
 * the real inode from stat(), so there we map the file, without touching it, and ask the kernel.
 */
static bool is_mapped_inode(const struct inspection *inspection, int fd, const struct stat *status)
{
    const struct inode_id *inode = &inspection->mapping.inode;

    if (status->st_ino == inode->number &&
        KERNEL_DEVICE(major(status->st_dev), minor(status->st_dev)) == inode->device)
        return true;

    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    AUTO_VECTOR mapping_info_list mappings = {};
    bool same = false;

    if (page == MAP_FAILED)
        return false;
    kernel_list_mappings(inspection->kernel, getpid(), &mappings);
    VECTOR_FOREACH (mapping, &mappings)
        if (mapping->start == (uintptr_t)page)
            same = memcmp(&mapping->inode, inode, sizeof(*inode)) == 0;
    munmap(page, 1);
    return same;
}

/*
 * The path is the target's. In another mount namespace it could name anything, so look it up: as
 * it stands, and as a path in a container whose image is in that directory.
 */
static bool is_under(const struct inspection *inspection, const char *directory, const char *path)
{
    const char *rest = text_after(path, text_equal(directory, "/") ? "" : directory);
    AUTO_CLOSE int root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int found = open_in_root(root, rest && *rest == '/' ? rest : path, O_PATH);
    struct stat status;

    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
        return false;

    AUTO_CLOSE int fd = open(FD_PATH(found), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd >= 0 && is_mapped_inode(inspection, fd, &status);
}

static bool may_probe(const struct inspection *inspection, const char *path)
{
    VECTOR_FOREACH (directory, inspection->probe_under)
        if (is_under(inspection, *directory, path))
            return true;
    return inspection->probe_under->count == 0;
}

static void find_builds(struct inspection *inspection)
{
    AUTO(elf_file_free) struct elf_file *file = NULL;
    struct reason reason;

    if (elf_file_open(inspection->fd, &file, &reason) < 0) {
        log_debug("%s: %s", inspection->path, reason.text);
        return;
    }
    builds_inspect(inspection->options->runtimes.items, inspection->options->runtimes.count, file,
                   &inspection->builds);
}

static bool unchanged(int fd, const struct stat *before)
{
    struct stat now;

    return fstat(fd, &now) == 0 && now.st_size == before->st_size &&
           memcmp(&now.st_ctim, &before->st_ctim, sizeof(now.st_ctim)) == 0;
}

/* The lease makes a later writer wait until the probes are out. */
static int guard(struct inspection *inspection)
{
    inspection->leased = fcntl(inspection->fd, F_SETLEASE, F_RDLCK) == 0;
    if (!inspection->leased)
        return errno == EAGAIN ? -ETXTBSY : 0;
    /* One that was taken before would signal the process that took it. */
    fcntl(inspection->fd, F_SETOWN, getpid());
    return 0;
}

int inspection_resume(struct inspection *inspection)
{
    char path[PATH_MAX] = "";

    if (readlink(FD_PATH(inspection->fd), path, sizeof(path) - 1) < 0)
        return last_error();
    inspection->path = xstrdup(path);
    find_builds(inspection);
    return guard(inspection);
}

int inspection_run(struct inspection *inspection)
{
    const struct mapping_info *mapping = &inspection->mapping;
    char path[PATH_MAX] = "";
    struct stat status;

    inspection->fd = target_open_mapped(&inspection->target, mapping->start, mapping->end);
    if (inspection->fd < 0)
        return inspection->fd == -ENOEXEC ? 0 : inspection->fd;
    if (fstat(inspection->fd, &status) < 0 ||
        readlink(FD_PATH(inspection->fd), path, sizeof(path) - 1) < 0)
        return last_error();
    if (!is_mapped_inode(inspection, inspection->fd, &status))
        return -ESTALE;
    if (!may_probe(inspection, path))
        return 0;
    inspection->path = xstrdup(path);
    inspection->foreign = !target_shares_mounts(&inspection->target);
    find_builds(inspection);
    if (inspection->builds.count == 0)
        return 0;
    if (guard(inspection) < 0)
        return -ETXTBSY;
    return unchanged(inspection->fd, &status) ? 0 : -ETXTBSY;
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
