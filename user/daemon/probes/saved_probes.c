#include "daemon/probes/saved_probes.h"

#include <fcntl.h>
#include <zlib.h>

#include "base/fd_store.h"

#define FILE_PREFIX "file-"
#define FILE_NAME FILE_PREFIX "%x-%x-%llx-%x-%x-%x-%x-%lx-%x"
#define LINKS_NAME "links-%x-%x"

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

void saved_probes_store(struct saved_probes *saved, const struct saved_facts *facts, int fd,
                        const link_list *links)
{
    if (!fd_store_is_used() || links->count == 0)
        return;
    saved->links_name = xprintf(LINKS_NAME, facts->first_id, facts->turn);
    saved->file_name = xprintf(FILE_NAME, facts->first_id, facts->turn, facts->inode.number,
                               facts->inode.device, facts->inode.generation, facts->uid,
                               facts->foreign, facts->attached, facts->digest);
    /* The file goes last: links without it are let go. */
    VECTOR_FOREACH (link, links)
        fd_store_add(saved->links_name, *link);
    fd_store_add(saved->file_name, fd);
}

void saved_probes_remove(struct saved_probes *saved)
{
    if (!saved->file_name)
        return;
    fd_store_remove(saved->file_name);
    fd_store_remove(saved->links_name);
    free(TAKE(saved->file_name));
    free(TAKE(saved->links_name));
}

static bool restore_file(const char *name, struct restored_file *file)
{
    struct inspection *inspection = file->inspection;
    struct saved_facts *facts = &file->facts;
    uint32_t digest = 0;

    /* If reading the file hangs, the next daemon is spared. */
    fd_store_remove(name);
    if (sscanf(name, FILE_NAME, &facts->first_id, &facts->turn, &facts->inode.number,
               &facts->inode.device, &facts->inode.generation, &facts->uid, &facts->foreign,
               &facts->attached, &facts->digest) != 9 ||
        inspection_resume(inspection) < 0)
        return false;
    VECTOR_FOREACH (build, &inspection->builds)
        digest = saved_probes_digest(digest, *build);
    if (digest != facts->digest || inspection->builds.count == 0)
        return false;

    AUTO_FREE char *links_name = xprintf(LINKS_NAME, facts->first_id, facts->turn);

    for (int link; (link = fd_store_take(links_name)) >= 0;)
        VECTOR_PUSH(&file->links, link);
    if (file->links.count == 0)
        return false;
    inspection->mapping.inode = facts->inode;
    inspection->foreign = facts->foreign;
    file->saved = (struct saved_probes){xstrdup(name), TAKE(links_name)};
    fd_store_add(name, inspection->fd);
    return true;
}

bool saved_probes_restore(const struct services *services,
                          void (*take)(const struct restored_file *file, void *context),
                          void *context)
{
    bool inherited = kernel_was_inherited(services->kernel), whole = inherited;
    AUTO_VECTOR VECTOR(int) files = {};

    for (const char *name; inherited && (name = fd_store_find(FILE_PREFIX));) {
        int fd = *VECTOR_PUSH(&files, fd_store_take(name));
        CLEANUP(inspection_free)
        struct inspection inspection = {.options = &services->options->kernel,
                                        .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
        struct restored_file file = {.inspection = &inspection};

        if (restore_file(name, &file))
            take(&file, context);
        else
            whole = false;
    }
    if (fd_store_drop_rest()) {
        log_message("the probes of the daemon before do not fit this one's options or events; "
                    "attaching afresh");
        whole = false;
    }
    /* Only now, since their leases keep writers waiting until the rejected probes are out. */
    VECTOR_FOREACH (fd, &files)
        close(*fd);
    return whole;
}
