#include "base/fd_store.h"

#include <systemd/sd-daemon.h>

#include "base/text.h"

static bool used;
static char **names;
static VECTOR(int) inherited;

void fd_store_start(void)
{
    int count = sd_listen_fds_with_names(true, &names);

    used = getenv("NOTIFY_SOCKET");
    for (int i = 0; i < count; i++)
        VECTOR_PUSH(&inherited, SD_LISTEN_FDS_START + i);
}

bool fd_store_is_used(void)
{
    return used;
}

void fd_store_add(const char *name, int fd)
{
    AUTO_FREE char *message = xprintf("FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);

    if (used)
        sd_pid_notify_with_fds(0, false, message, &fd, 1);
}

void fd_store_remove(const char *name)
{
    if (used)
        sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

const char *fd_store_find(const char *prefix)
{
    for (size_t i = 0; i < inherited.count; i++)
        if (inherited.items[i] >= 0 && text_after(names[i], prefix))
            return names[i];
    return NULL;
}

int fd_store_take(const char *name)
{
    for (size_t i = 0; i < inherited.count; i++)
        if (inherited.items[i] >= 0 && text_equal(names[i], name))
            return TAKE_FD(inherited.items[i]);
    return -ENOENT;
}
