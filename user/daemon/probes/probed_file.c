#include "daemon/probes/probed_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd_store.h"

/* The probes of all of a file's builds, for one process or for all. */
struct probe_set {
    struct job job;
    struct probed_file *file;
    struct process_id holder; /* zero for all processes; its probes outlast an exec */
    uint64_t attached;        /* 0 until then */
    sighting_list waiting;
    link_list links;
    bool turn;
    int fd; /* another opening of the file, which it owns and attaches through; or -1 */
    int result;
    LIST_ENTRY(probe_set) link;
};

struct closing {
    struct job job;
    int fd;
};

static struct probed_file *make(struct build_set *builds, struct probe_listener *listener,
                                struct inspection *inspection, uid_t uid, uint32_t first_id,
                                bool turn)
{
    struct probed_file *file = NEW(struct probed_file);

    file->services = builds->services;
    file->listener = listener;
    file->path = TAKE(inspection->path);
    file->inode = inspection->mapping.inode;
    file->uid = uid;
    file->supplier = inspection->target.id;
    file->turn = turn;
    file->fd = TAKE_FD(inspection->fd);
    file->leased = inspection->leased;
    file->foreign = inspection->foreign;
    VECTOR_FOREACH (item, &inspection->builds) {
        const struct build *build = *item;

        VECTOR_PUSH(&file->builds,
                    probed_build_new(builds, TAKE(*item), file->path, first_id++, turn));
        if (build_is_supported(build))
            log_debug("%s: found %s", file->path, build->runtime->name);
        else
            log_message("%s: %s is not supported: %s", file->path, build->runtime->name,
                        build->refusal.text);
    }
    return file;
}

struct probed_file *probed_file_new(struct build_set *builds, struct probe_listener *listener,
                                    struct inspection *inspection, uid_t uid)
{
    return make(builds, listener, inspection, uid,
                build_set_free_ids(builds, inspection->builds.count), false);
}

struct probed_file *probed_file_restore(struct build_set *builds, struct probe_listener *listener,
                                        const struct restored_file *restored)
{
    const struct saved_facts *facts = &restored->facts;
    struct probed_file *file =
        make(builds, listener, restored->inspection, facts->uid, facts->first_id, facts->turn);
    struct probe_set *set = NEW(struct probe_set);

    *set = (struct probe_set){.file = file,
                              .attached = facts->attached,
                              .links = restored->links,
                              .turn = file->turn,
                              .fd = -1};
    LIST_INSERT_HEAD(&file->sets, set, link);
    file->saved = restored->saved;
    return file;
}

static void save(const struct probe_set *set)
{
    struct probed_file *file = set->file;
    struct saved_facts facts = {file->builds.items[0]->id,
                                file->turn,
                                file->inode,
                                file->uid,
                                file->foreign,
                                set->attached};

    VECTOR_FOREACH (build, &file->builds)
        facts.digest = saved_probes_digest(facts.digest, (*build)->build);
    saved_probes_store(&file->saved, &facts, file->fd, &set->links);
}

static void run_close(struct job *job)
{
    close(CONTAINER_OF(job, struct closing, job)->fd);
}

static void finish_close(struct job *job)
{
    free(CONTAINER_OF(job, struct closing, job));
}

void probed_file_close(struct probed_file *file)
{
    struct closing *closing = NEW(struct closing);

    *closing = (struct closing){
        {run_close, finish_close, LANE_DETACH, .pending = {NEVER, .uid = file->uid}},
        TAKE_FD(file->fd)};
    file->leased = false;
    pool_submit(file->services->pool, &closing->job);
}

/* The descriptor goes last, since its lease is what keeps a writer from the probed code. */
static void free_if_done(struct probed_file *file)
{
    if (!file->retired || file->jobs)
        return;
    if (file->fd >= 0)
        probed_file_close(file);
    VECTOR_FOREACH (build, &file->builds)
        probed_build_unref(*build);
    free(file->builds.items);
    free(file->path);
    free(file);
}

static void run_detach(struct job *job)
{
    struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);

    fd_store_settle();
    uprobe_detach(&set->links);
    close_fd(&set->fd);
}

static void finish_detach(struct job *job)
{
    AUTO_FREE struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);

    set->file->jobs--;
    free_if_done(set->file);
}

static void detach(struct probe_set *set)
{
    struct probed_file *file = set->file;

    LIST_REMOVE(set, link);
    set->job =
        (struct job){run_detach, finish_detach, LANE_DETACH, .pending = {NEVER, .uid = file->uid}};
    file->jobs++;
    pool_submit(file->services->pool, &set->job);
}

static void report_loaded(const struct probed_file *file, const struct sighting *sighting,
                          uint64_t attached)
{
    uint64_t bias;

    VECTOR_FOREACH (build, &file->builds)
        if (probed_build_bias(*build, &sighting->mapping, &bias))
            file->listener->build_loaded(file->listener, sighting, *build, bias, attached);
}

static void run_attach(struct job *job)
{
    struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);
    struct kernel *kernel = set->file->services->kernel;

    VECTOR_FOREACH (item, &set->file->builds) {
        const struct build *build = (*item)->build;
        const struct uprobe_request request = {
            .build = build,
            .build_id = (*item)->id,
            .program = kernel_program_fd(kernel, build->runtime),
            .file = set->fd >= 0 ? set->fd : set->file->fd,
            .turn = set->turn,
            .pid = (pid_t)set->holder.pid,
            .multi = kernel_uses_multi_links(kernel),
        };

        if (set->result == 0 && build_is_supported(build) && build->sites.count)
            set->result = uprobe_attach(&request, &set->links);
    }
}

static void report_failure(struct probed_file *file, int error)
{
    bool repeated = file->failure.text[0];

    refuse(&file->failure, error, "cannot attach probes: %m%s",
           error == -EACCES || error == -EPERM ? "; this kernel needs CAP_SYS_ADMIN for that" : "");
    if (!repeated)
        log_message("%s: %s", file->path, file->failure.text);
    if (error == -EMFILE || error == -ENFILE)
        scan_queue_add_all(file->services->scans);
}

static void give_turn(const struct probed_file *file, bool turn)
{
    VECTOR_FOREACH (build, &file->builds)
        if (build_is_supported((*build)->build))
            kernel_set_layout(file->services->kernel, (*build)->id, (*build)->build, turn);
}

static void finish_attach(struct job *job)
{
    struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);
    AUTO_VECTOR sighting_list waiting = set->waiting;
    struct probed_file *file = set->file;

    file->jobs--;
    if (file->retired || set->result < 0) {
        if (!file->retired && set->result != -ESRCH)
            report_failure(file, set->result);
        detach(set);
        return;
    }
    file->failure.text[0] = '\0';
    give_turn(file, file->turn);
    set->attached = clock_now();
    save(set);
    VECTOR_FOREACH (sighting, &waiting)
        report_loaded(file, sighting, set->attached);
}

static bool same_holder(const struct process_id *a, const struct process_id *b)
{
    return a->pid == b->pid && a->start_time == b->start_time;
}

void probed_file_serve(struct probed_file *file, const struct sighting *sighting)
{
    const struct task_info *task = &sighting->task;
    struct process_id holder =
        file->services->options->kernel.pids.count ? task->process : (struct process_id){};
    struct probe_set *set;

    LIST_FOREACH (set, &file->sets, link) {
        if (!same_holder(&set->holder, &holder) || set->turn != file->turn)
            continue;
        if (set->attached)
            report_loaded(file, sighting, set->attached);
        else
            sighting_wait(&set->waiting, &set->job, sighting);
        return;
    }
    /* Silent until all are in: names from probes that then come out again would go stale. */
    if (LIST_EMPTY(&file->sets))
        give_turn(file, !file->turn);
    set = NEW(struct probe_set);
    *set = (struct probe_set){
        .job = {run_attach, finish_attach, LANE_DISCOVER,
                .pending = {NEVER, "attaching probes", (pid_t)task->process.pid, task->uid}},
        .file = file,
        .holder = holder,
        .turn = file->turn,
        .fd = -1,
    };
    sighting_wait(&set->waiting, &set->job, sighting);
    LIST_INSERT_HEAD(&file->sets, set, link);
    file->jobs++;
    pool_submit(file->services->pool, &set->job);
}

/* The new probes are in, and silent. One write for each build gives them the turn. */
static void finish_move(struct job *job)
{
    struct probe_set *new = CONTAINER_OF(job, struct probe_set, job), *old = LIST_NEXT(new, link);
    struct probed_file *file = new->file;

    file->jobs--;
    if (file->retired || new->result < 0) {
        detach(new);
        return;
    }
    saved_probes_remove(&file->saved);
    file->turn = new->turn;
    give_turn(file, file->turn);
    old->fd = file->fd;
    file->fd = TAKE_FD(new->fd);
    new->attached = old->attached;
    save(new);
    detach(old);
}

void probed_file_move(struct probed_file *file, struct inspection *inspection)
{
    if (!probed_file_is_orphaned(file))
        return;

    struct probe_set *set = NEW(struct probe_set);

    *set = (struct probe_set){.job = {run_attach, finish_move, LANE_DISCOVER, .pending = {NEVER}},
                              .file = file,
                              .turn = !file->turn,
                              .fd = TAKE_FD(inspection->fd)};
    file->supplier = inspection->target.id;
    file->foreign = inspection->foreign;
    LIST_INSERT_HEAD(&file->sets, set, link);
    file->jobs++;
    pool_submit(file->services->pool, &set->job);
}

void probed_file_retire(struct probed_file *file, const char *cause)
{
    file->retired = true;
    saved_probes_remove(&file->saved);
    VECTOR_FOREACH (build, &file->builds) {
        probed_build_retire(*build);
        file->listener->build_retired(file->listener, *build, cause);
    }
    for (struct probe_set *item = LIST_FIRST(&file->sets), *next; item; item = next) {
        next = LIST_NEXT(item, link);
        if (item->attached)
            detach(item);
    }
    free_if_done(file);
}

bool probed_file_has_writer(const struct probed_file *file)
{
    return file->leased && fcntl(file->fd, F_GETLEASE) != F_RDLCK;
}

static bool has_gone(const struct probed_file *file, const struct process_id *holder)
{
    struct task_info task;
    int r = kernel_find_task(file->services->kernel, (pid_t)holder->pid, &task);

    return r == -ESRCH || (r == 0 && !same_holder(&task.process, holder));
}

bool probed_file_is_orphaned(const struct probed_file *file)
{
    return file->foreign && !file->jobs && !file->services->options->kernel.pids.count &&
           !LIST_EMPTY(&file->sets) && (!file->supplier.pid || has_gone(file, &file->supplier));
}

bool probed_file_sweep(struct probed_file *file)
{
    bool used = file->jobs;

    for (struct probe_set *item = LIST_FIRST(&file->sets), *next; item; item = next) {
        next = LIST_NEXT(item, link);
        if (item->attached && item->holder.pid && has_gone(file, &item->holder))
            detach(item);
        else
            used |= item->holder.pid != 0;
    }
    VECTOR_FOREACH (build, &file->builds)
        used |= (*build)->references > 1;
    return used;
}

bool probed_file_is_worth_keeping(const struct probed_file *file)
{
    struct statx status;

    return !file->foreign &&
           statx(file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &status) == 0 &&
           status.stx_nlink > 0;
}
