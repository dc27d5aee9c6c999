#include "daemon/probes/saved_probes.h"

#include <fcntl.h>
#include <zlib.h>

#include "base/fd_store.h"

#define FILE_PREFIX "file-"
#define FILE_NAME FILE_PREFIX "%x-%x-%llx-%x-%x-%llx-%x-%x-%x"
#define LINKS_PREFIX "links-%x-%x-"
#define LINKS_SUFFIX "%x-%llx-%x-%lx-%zx"

uint32_t saved_probes_digest(uint32_t digest, const struct build *build)
{
    digest = crc32(digest, (const void *)build->runtime->name, strlen(build->runtime->name));
    digest = crc32(digest, (const void *)build->layout, sizeof(build->layout));
    VECTOR_FOREACH (site, &build->sites) {
        uint64_t words[] = {site->address, site->offset, site->tag};

        digest = crc32(digest, (const void *)words, sizeof(words));
    }
    return digest;
}

char *saved_probes_store_file(const struct saved_file *file, int fd)
{
    if (!fd_store_is_used())
        return NULL;

    char *name = xprintf(FILE_NAME, file->first_id, file->turn, file->inode.number,
                         file->inode.device, file->inode.generation, file->inode.instance,
                         file->uid, file->foreign, file->digest);

    fd_store_add(name, fd);
    return name;
}

void saved_probes_store_links(struct saved_links *set)
{
    if (!fd_store_is_used())
        return;
    set->name = xprintf(LINKS_PREFIX LINKS_SUFFIX, set->first_id, set->turn, set->holder.pid,
                        set->holder.start_time, set->holder.exec, set->attached, set->links.count);
    VECTOR_FOREACH (link, &set->links)
        fd_store_add(set->name, *link);
}

void saved_probes_remove(char **name)
{
    if (*name)
        fd_store_remove(*name);
    free(TAKE(*name));
}

/* Takes all the descriptors of that name out of the store, and closes them. */
static void let_go(struct kernel *kernel, const char *name, link_list *taken)
{
    for (int fd; (fd = fd_store_take(name)) >= 0;)
        VECTOR_PUSH(taken, fd);
    fd_store_remove(name);
    VECTOR_FOREACH (fd, taken)
        kernel_close_last(kernel, *fd);
    free(taken->items);
}

static void restore_sets(struct kernel *kernel, struct restored_file *file)
{
    AUTO_FREE char *prefix = xprintf(LINKS_PREFIX, file->saved.first_id, file->saved.turn);

    for (const char *name; (name = fd_store_find(prefix));) {
        struct saved_links set = {file->saved.first_id, file->saved.turn};
        size_t count = 0;

        sscanf(name + strlen(prefix), LINKS_SUFFIX, &set.holder.pid, &set.holder.start_time,
               &set.holder.exec, &set.attached, &count);
        for (int link; (link = fd_store_take(name)) >= 0;)
            VECTOR_PUSH(&set.links, link);
        /* The daemon before may have been killed while it stored them. */
        if (set.links.count == count)
            VECTOR_PUSH(&file->sets, set)->name = xstrdup(name);
        else
            let_go(kernel, name, &set.links);
    }
}

static bool fits(const char *name, struct saved_file *saved, struct inspection *inspection)
{
    uint32_t digest = 0;

    if (sscanf(name, FILE_NAME, &saved->first_id, &saved->turn, &saved->inode.number,
               &saved->inode.device, &saved->inode.generation, &saved->inode.instance, &saved->uid,
               &saved->foreign, &saved->digest) != 9 ||
        inspection_resume(inspection) < 0)
        return false;
    VECTOR_FOREACH (build, &inspection->builds)
        digest = saved_probes_digest(digest, *build);
    inspection->mapping.inode = saved->inode;
    inspection->foreign = saved->foreign;
    return digest == saved->digest && inspection->builds.count;
}

bool saved_probes_restore(const struct services *services,
                          void (*take)(const struct restored_file *file, void *context),
                          void *context)
{
    bool inherited = kernel_was_inherited(services->kernel), whole = true;
    AUTO_VECTOR VECTOR(int) files = {};

    for (const char *name; (name = fd_store_find(FILE_PREFIX));) {
        int fd = *VECTOR_PUSH(&files, fd_store_take(name));
        CLEANUP(inspection_free)
        struct inspection inspection = {.options = &services->options->kernel,
                                        .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
        struct restored_file file = {.inspection = &inspection};

        /* If reading the file hangs, the next daemon is spared. */
        fd_store_remove(name);
        if (!inherited || !fits(name, &file.saved, &inspection)) {
            whole = false;
            continue;
        }
        file.name = saved_probes_store_file(&file.saved, fd);
        restore_sets(services->kernel, &file);
        take(&file, context);
        free(file.sets.items);
    }
    for (const char *name; (name = fd_store_find("")); whole = false)
        let_go(services->kernel, name, &(link_list){});
    if (!whole)
        log_message("the probes of the daemon before do not fit this one's options or events; "
                    "attaching afresh");
    /* Only now, since their leases keep writers waiting until the rejected probes are out. */
    VECTOR_FOREACH (fd, &files)
        close(*fd);
    return inherited && whole;
}
