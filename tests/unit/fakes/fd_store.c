/* Stands in for base/fd_store.c and the service manager behind it. */
#include "base/fd_store.h"

#include <fcntl.h>

#include "base/text.h"
#include "tests/unit/fakes/machine.h"

struct named_fd {
    char name[256];
    int fd; /* -1 once it is removed or taken */
};

static VECTOR(struct named_fd) stored, inherited;

void fake_store_reset(void)
{
    stored.count = inherited.count = 0;
}

void fake_store_pass_on(void)
{
    inherited.count = 0;
    VECTOR_FOREACH (item, &stored)
        if (item->fd >= 0)
            VECTOR_PUSH(&inherited, *item)->fd = dup(item->fd);
}

bool fd_store_is_used(void)
{
    return machine.has_service_manager;
}

void fd_store_add(const char *name, int fd)
{
    struct named_fd *item =
        VECTOR_PUSH(&stored, (struct named_fd){"", fcntl(fd, F_DUPFD, MODEL_FDS)});

    snprintf(item->name, sizeof(item->name), "%s", name);
}

void fd_store_remove(const char *name)
{
    VECTOR_FOREACH (item, &stored)
        if (text_equal(item->name, name))
            close_fd(&item->fd);
}

const char *fd_store_find(const char *prefix)
{
    VECTOR_FOREACH (item, &inherited)
        if (item->fd >= 0 && text_after(item->name, prefix))
            return item->name;
    return NULL;
}

int fd_store_take(const char *name)
{
    VECTOR_FOREACH (item, &inherited)
        if (item->fd >= 0 && text_equal(item->name, name))
            return TAKE_FD(item->fd);
    return -ENOENT;
}
