#include "base/scratch.h"

#include <fcntl.h>
#include <ftw.h>

#include "base/log.h"

#define TREE_DESCRIPTORS 8

static char *scratch_template(void)
{
    return xprintf("%s/jitsym-XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
}

int make_scratch_directory(char **ret_path)
{
    AUTO_FREE char *path = scratch_template();

    if (!mkdtemp(path))
        return last_error();
    *ret_path = TAKE(path);
    return 0;
}

int open_scratch_file(void)
{
    AUTO_FREE char *path = scratch_template();
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return last_error();
    unlink(path);
    return fd;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

/* Without FTW_MOUNT, which under overlayfs takes each file for one of another file system. */
int remove_tree(const char *path)
{
    return nftw(path, remove_entry, TREE_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) ? last_error() : 0;
}
