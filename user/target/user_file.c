#include "target/user_file.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/io.h"

#define DEPTH_MAX 256

struct user {
    uint64_t uid;
    bool reads_all;
    VECTOR(uint64_t) groups;
};

static void user_free(struct user *user)
{
    free(user->groups.items);
}

/* The ids that the kernel uses for files are the last on their lines. */
static int read_user(struct target *target, struct user *ret)
{
    AUTO_BUFFER struct buffer text = {};
    int r = target_read_proc_file(target, "status", &text);

    if (r < 0)
        return r;

    const char *uids = strstr(text.data, "\nUid:"), *gids = strstr(text.data, "\nGid:");
    const char *groups = strstr(text.data, "\nGroups:"), *caps = strstr(text.data, "\nCapEff:");
    uint64_t gid;

    if (!uids || !gids || !groups || !caps ||
        sscanf(uids, " Uid: %*u %*u %*u %lu", &ret->uid) != 1 ||
        sscanf(gids, " Gid: %*u %*u %*u %lu", &gid) != 1)
        return -ENODATA;
    /* Root may have given up the right. Anyone can have it in a user namespace of their own. */
    ret->reads_all = ret->uid == 0 && strtoull(strchr(caps, ':') + 1, NULL, 16) &
                                          (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH);
    /* The next line begins with a letter, which ends the list. */
    for (char *at = strchr(groups, ':') + 1, *before = NULL; at != before;
         before = at, gid = strtoul(before, &at, 10))
        VECTOR_PUSH(&ret->groups, gid);
    return 0;
}

/* `right` is one of the mode bits for others, such as S_IROTH. */
static bool is_allowed(const struct user *user, int fd, const struct stat *status, mode_t right)
{
    if (user->reads_all)
        return true;
    if (user->uid == status->st_uid)
        return status->st_mode & right << 6;
    /* An access control list may deny what the mode seems to allow. */
    if (getxattr(FD_PATH(fd), "system.posix_acl_access", NULL, 0) > 0)
        return false;
    VECTOR_FOREACH (group, &user->groups)
        if (*group == status->st_gid)
            return status->st_mode & right << 3;
    return status->st_mode & right;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Goes up by "..", since the path may have led here through symlinks. */
static int check_directories(struct target *target, const struct user *user, int innermost)
{
    AUTO_CLOSE int root = target_open_path(target, "/", O_PATH);
    AUTO_CLOSE int directory = openat(innermost, ".", O_PATH | O_CLOEXEC);
    struct stat top, status;

    if (root < 0 || fstat(root, &top) < 0)
        return root < 0 ? root : last_error();
    for (int depth = 0; depth < DEPTH_MAX; depth++) {
        if (directory < 0 || fstat(directory, &status) < 0)
            return last_error();
        if (!is_allowed(user, directory, &status, S_IXOTH))
            break;
        if (is_same_file(&status, &top))
            return 0;

        AUTO_CLOSE int child = directory;

        directory = openat(child, "..", O_PATH | O_CLOEXEC);
    }
    return -EACCES;
}

int user_file_open(struct target *target, const char *path)
{
    if (path[0] != '/')
        return -ENOENT;

    const char *name = basename(path);
    AUTO_FREE char *above = must_have(strndup(path, name - path));
    AUTO_CLOSE int directory = target_open_path(target, above, O_PATH | O_DIRECTORY);

    if (directory < 0)
        return directory;

    /* Merely opening a device can have effects, so look first. */
    AUTO_CLOSE int file = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(user_free) struct user user = {};
    struct stat status;

    if (file < 0 || fstat(file, &status) < 0)
        return last_error();
    if (!S_ISREG(status.st_mode))
        return -ENOEXEC;

    int r = read_user(target, &user) ?: check_directories(target, &user, directory);

    if (r < 0 || !is_allowed(&user, file, &status, S_IROTH))
        return r ?: -EACCES;

    int fd = open(FD_PATH(file), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? last_error() : fd;
}
