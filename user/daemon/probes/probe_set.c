#include "daemon/probes/probe_set.h"

static int attach_builds(struct probe_set *set, int file)
{
    struct kernel *kernel = set->services->kernel;
    int r = 0;

    VECTOR_FOREACH (item, set->builds) {
        const struct build *build = (*item)->build;
        const struct uprobe_request request = {
            .build = build,
            .build_id = (*item)->id,
            .program = kernel_program_fd(kernel, build->runtime),
            .file = file,
            .turn = set->saved.turn,
            .pid = (pid_t)set->saved.holder.pid,
            .detail = set->detail,
            .multi = kernel_uses_multi_links(kernel),
        };

        if (r == 0 && build_has_probes(build))
            r = uprobe_attach(&request, &set->saved.links);
    }
    return r;
}

/* A link keeps busy the mount that it was made through, so each process supplies its own. */
static int attach_through_holder(struct probe_set *set)
{
    struct kernel *kernel = set->services->kernel;
    AUTO_CLOSE int file = open_mapped_code(kernel, &set->saved.holder, &set->inode);
    int r = file < 0 ? file : attach_builds(set, file);
    struct task_info task;

    /* The pid may have come to name a program that is only starting. */
    return r ?: kernel_find_image(kernel, &set->saved.holder, &task);
}

static void close_links(struct probe_set *set)
{
    VECTOR_FOREACH (link, &set->saved.links)
        kernel_close_last(set->services->kernel, *link);
    free(set->saved.links.items);
    set->saved.links = (link_list){};
}

static void run_attach(struct job *job)
{
    struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);

    set->result = set->file >= 0 ? attach_builds(set, set->file) : attach_through_holder(set);
    if (set->result < 0)
        close_links(set);
}

void probe_set_attach(struct probe_set *set, struct pending pending,
                      void (*finish)(struct job *job))
{
    pending.what = "attaching probes";
    set->job = (struct job){run_attach, finish, LANE_DISCOVER, pending};
    set->busy = true;
    pool_submit(set->services->pool, &set->job);
}

static void run_detach(struct job *job)
{
    struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);

    close_links(set);
    close_fd(&set->last_use);
}

void probe_set_detach(struct probe_set *set, uid_t uid, void (*finish)(struct job *job))
{
    saved_probes_remove(&set->saved.name);
    set->job =
        (struct job){run_detach, finish, LANE_DETACH, {NEVER, "taking out probes", .uid = uid}};
    set->busy = set->unwanted = true;
    pool_submit(set->services->pool, &set->job);
}
