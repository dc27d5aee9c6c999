#include "daemon/probes/probed_file.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The kernel goes through all of an instruction's links at each hit. See docs/performance.md. */
#define SETS_MAX 256
/* Without uprobe_multi, each probe takes a tenth of a second to come out. */
#define PERF_SETS_MAX 64
#define RETRY_DELAY SECOND

struct closing {
    struct job job;
    int fd;
};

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
    file->lease = 0;
    saved_probes_remove(&file->saved_name);
    pool_submit(file->services->pool, &closing->job);
}

/* The descriptor goes last, since its lease is what keeps a writer from the probed code. */
static void free_if_done(struct probed_file *file)
{
    if (!file->retired || !LIST_EMPTY(&file->sets))
        return;
    if (file->fd >= 0)
        probed_file_close(file);
    VECTOR_FOREACH (build, &file->builds)
        probed_build_unref(*build);
    free(file->builds.items);
    free(file->path);
    free(file);
}

static void tell_changed(const struct probed_file *file, pid_t pid, uint64_t since)
{
    if (!file->retired)
        file->listener->probes_changed(file->listener, pid, since);
}

static void on_retry(struct timer *timer)
{
    struct probed_file *file = CONTAINER_OF(timer, struct probed_file, retry);

    /* Nothing tells when a writer is done. */
    if (file->lease < 0 && (file->lease = file_lease(file->fd)) < 0)
        timer_after(timer, RETRY_DELAY);
    else
        tell_changed(file, 0, clock_now());
}

static struct probed_file *make(struct build_set *builds, struct probe_listener *listener,
                                struct inspection *inspection, const struct saved_file *facts)
{
    struct probed_file *file = NEW(struct probed_file);
    uint32_t id = facts->first_id;

    *file = (struct probed_file){
        .services = builds->services,
        .listener = listener,
        .path = TAKE(inspection->path),
        .inode = inspection->mapping.inode,
        .uid = facts->uid,
        .first_id = id,
        .fd = TAKE_FD(inspection->fd),
        .lease = inspection->lease,
        .foreign = inspection->foreign,
        .supplier = inspection->target.id,
        .turn = facts->turn,
        .retry = {builds->services->loop, on_retry},
    };
    VECTOR_FOREACH (item, &inspection->builds) {
        const struct build *build = *item;

        (*VECTOR_PUSH(&file->builds,
                      probed_build_new(builds, TAKE(*item), file->path, id++, file->turn)))
            ->file = file;
        file->waits_for_start |= build_is_followed(build) && build->runtime->rundown;
        if (build_is_supported(build))
            log_debug("%s: found %s", file->path, build->runtime->name);
        else
            log_message("%s: %s is not supported: %s", file->path, build->runtime->name,
                        build->refusal.text);
    }
    if (file->lease < 0) {
        log_message("%s: it is open for writing, and gets no probes until it is closed",
                    file->path);
        timer_after(&file->retry, RETRY_DELAY);
    }
    return file;
}

struct probed_file *probed_file_new(struct build_set *builds, struct probe_listener *listener,
                                    struct inspection *inspection, uid_t uid)
{
    uint32_t first_id = build_set_free_ids(builds, inspection->builds.count);

    return make(builds, listener, inspection, &(struct saved_file){first_id, .uid = uid});
}

static struct probe_set *add_set(struct probed_file *file, const struct process_id *holder,
                                 bool turn)
{
    struct probe_set *set = NEW(struct probe_set);

    *set = (struct probe_set){
        .owner = file,
        .services = file->services,
        .builds = &file->builds,
        .file = file->waits_for_start ? -1 : file->fd,
        .inode = file->inode,
        .saved = {file->first_id, turn, *holder},
        .last_use = -1,
    };
    LIST_INSERT_HEAD(&file->sets, set, link);
    return set;
}

struct probed_file *probed_file_restore(struct build_set *builds, struct probe_listener *listener,
                                        const struct restored_file *restored)
{
    struct probed_file *file = make(builds, listener, restored->inspection, &restored->saved);

    file->saved_name = restored->name;
    VECTOR_FOREACH (saved, &restored->sets)
        add_set(file, &saved->holder, file->turn)->saved = *saved;
    return file;
}

static void save_file(struct probed_file *file)
{
    struct saved_file saved = {file->first_id, file->turn, file->inode, file->uid, file->foreign};

    VECTOR_FOREACH (build, &file->builds)
        saved.digest = saved_probes_digest(saved.digest, (*build)->build);
    file->saved_name = file->saved_name ?: saved_probes_store_file(&saved, file->fd);
}

static int give_turn(const struct probed_file *file, bool turn)
{
    int r = 0;

    VECTOR_FOREACH (build, &file->builds)
        if (r == 0 && build_is_supported((*build)->build))
            r = kernel_set_layout(file->services->kernel, (*build)->id, (*build)->build, turn);
    return r;
}

static void finish_detach(struct job *job)
{
    AUTO_FREE struct probe_set *set = probe_set_finished(job);
    struct probed_file *file = set->owner;

    LIST_REMOVE(set, link);
    /* A request may have been waiting for this. */
    tell_changed(file, (pid_t)set->saved.holder.pid, job->pending.since);
    free_if_done(file);
}

static void take_out(struct probe_set *set)
{
    set->unwanted = true;
    if (!set->busy)
        probe_set_detach(set, set->owner->uid, finish_detach);
}

/* Until the set is gone, `sync` waits for it too. */
static void take_out_since(struct probe_set *set, uint64_t since)
{
    take_out(set);
    set->job.pending.since = MIN(set->job.pending.since, since);
}

/* The set of this turn that reaches the process, if it is in, or on its way in or out. */
static struct probe_set *find_set_of_kind(const struct probed_file *file,
                                          const struct process_id *id, bool turn, bool detail)
{
    struct probe_set *set;

    /* A link outlasts an exec. */
    LIST_FOREACH (set, &file->sets, link) {
        const struct process_id *holder = &set->saved.holder;

        if (set->saved.turn == turn && set->detail == detail &&
            (!holder->pid || (holder->pid == id->pid && holder->start_time == id->start_time)))
            return set;
    }
    return NULL;
}

static struct probe_set *find_set(const struct probed_file *file, const struct process_id *id,
                                  bool turn)
{
    return find_set_of_kind(file, id, turn, false);
}

static bool is_for_earlier_image(const struct probe_set *set, const struct process_id *id)
{
    return set->owner->waits_for_start && set->saved.holder.exec != id->exec;
}

uint64_t probed_file_attached(const struct probed_file *file, const struct process_id *id)
{
    const struct probe_set *set = find_set(file, id, file->turn);

    return set && !set->unwanted && !is_for_earlier_image(set, id) ? set->saved.attached : 0;
}

static void note_failure(struct probed_file *file, int error)
{
    bool repeated = file->failure.text[0];

    refuse(&file->failure, error, "cannot attach probes: %m%s",
           error == -EACCES || error == -EPERM ? "; this kernel needs CAP_SYS_ADMIN for that" : "");
    if (!repeated)
        log_message("%s: %s; retrying", file->path, file->failure.text);
    timer_after(&file->retry, RETRY_DELAY);
}

static void finish_attach(struct job *job)
{
    struct probe_set *set = probe_set_finished(job);
    struct probed_file *file = set->owner;
    uint64_t since = job->pending.since;

    if (set->result == 0 && !set->unwanted)
        set->result = give_turn(file, file->turn);

    /* That the process has gone, or has no code of the file, says nothing about the file. */
    bool not_mapped = set->result == -ESRCH || set->result == -ESTALE || set->result == -ENOENT;

    /* The empty set stays until the next sweep, and keeps the process from asking again at once. */
    if (not_mapped && file->waits_for_start && !set->unwanted) {
        scan_queue_add(file->services->scans, (pid_t)set->saved.holder.pid, since);
        scan_queue_add_sweep(file->services->scans);
        tell_changed(file, (pid_t)set->saved.holder.pid, since);
        return;
    }
    if (set->result < 0 && !set->unwanted && !not_mapped)
        note_failure(file, set->result);
    if (set->unwanted || set->result < 0) {
        take_out_since(set, since);
        return;
    }
    file->failure.text[0] = '\0';
    set->saved.attached = clock_now();
    save_file(file);
    saved_probes_store_links(&set->saved);
    tell_changed(file, (pid_t)set->saved.holder.pid, since);
}

static bool has_room_for_a_set(const struct probed_file *file)
{
    unsigned count = 0;
    const struct probe_set *set;

    LIST_FOREACH (set, &file->sets, link)
        count += !set->detail;
    return count < (kernel_uses_multi_links(file->services->kernel) ? SETS_MAX : PERF_SETS_MAX);
}

static const char *find_obstacle(const struct probed_file *file)
{
    if (!demand_is_any(file->services->demand))
        return NOT_IN_DEMAND;
    if (file->services->options->polled)
        return "jitsymd runs with --polled";
    if (file->suspensions)
        return "a debugger is attached to a process of the same runtime";
    if (file->lease < 0)
        return "its runtime's file is open for writing";
    if (file->retry.due && file->failure.text[0])
        return file->failure.text;
    if (file->waits_for_start && !has_room_for_a_set(file))
        return "too many processes of its runtime have probes";
    return NULL;
}

const char *probed_file_request(struct probed_file *file, const struct process_id *id, uid_t uid,
                                uint64_t since)
{
    bool own = file->waits_for_start || file->services->options->kernel.pids.count;
    struct probe_set *set = find_set(file, id, file->turn);

    if (set && (set->unwanted || is_for_earlier_image(set, id))) {
        const char *obstacle = find_obstacle(file);

        take_out_since(set, obstacle ? NEVER : since); /* two sets would double each event */
        return obstacle;
    }
    if (set && !set->busy && set->result < 0)
        return "it does not map its runtime's code from the file";
    if (set && set->busy)
        set->job.pending.since = MIN(set->job.pending.since, since);
    if (set)
        return NULL;

    const char *obstacle = find_obstacle(file);

    if (obstacle)
        return obstacle;
    /* Silent until all are in: names from probes that then come out again would go stale. */
    if (LIST_EMPTY(&file->sets))
        give_turn(file, !file->turn);
    probe_set_attach(add_set(file, own ? id : &(struct process_id){}, file->turn),
                     (struct pending){since, .pid = (pid_t)id->pid, .uid = uid}, finish_attach);
    return NULL;
}

void probed_file_notice(struct probed_file *file, const struct sighting *sighting)
{
    const struct task_info *task = &sighting->task;
    bool has_probes = false;
    uint64_t bias;

    VECTOR_FOREACH (build, &file->builds) {
        has_probes |= build_has_probes((*build)->build);
        if (probed_build_bias(*build, sighting, &bias))
            file->listener->build_loaded(file->listener, sighting, *build, bias);
    }
    /* Any of its code counts: `jitsym record` maps one page of a command before it runs it. */
    if (has_probes && !file->waits_for_start && sighting->mapping.executable &&
        !(task->flags & TASK_DEBUGGED))
        probed_file_request(file, &task->process, task->uid, sighting->since);
}

void probed_file_release(struct probed_file *file, const struct process_id *id)
{
    struct probe_set *set = file->waits_for_start ? find_set(file, id, file->turn) : NULL;

    if (set && !is_for_earlier_image(set, id))
        take_out(set);
    probed_file_release_detail(file, id);
}

static void finish_detail_attach(struct job *job)
{
    struct probe_set *set = probe_set_finished(job);

    if (set->unwanted)
        take_out_since(set, job->pending.since);
    else
        tell_changed(set->owner, (pid_t)set->saved.holder.pid, job->pending.since);
}

bool probed_file_request_detail(struct probed_file *file, const struct process_id *id, uid_t uid,
                                uint64_t since)
{
    struct probe_set *set = find_set_of_kind(file, id, file->turn, true);

    if (!set) {
        set = add_set(file, id, file->turn);
        set->detail = true;
        probe_set_attach(set, (struct pending){since, .pid = (pid_t)id->pid, .uid = uid},
                         finish_detail_attach);
    } else if (is_for_earlier_image(set, id)) {
        take_out(set);
    }
    if (set->busy)
        set->job.pending.since = MIN(set->job.pending.since, since);
    return !set->busy;
}

void probed_file_release_detail(struct probed_file *file, const struct process_id *id)
{
    struct probe_set *set = find_set_of_kind(file, id, file->turn, true);

    if (set && !is_for_earlier_image(set, id))
        take_out(set);
}

static void finish_rewrite(struct job *job)
{
    take_out_since(probe_set_finished(job), job->pending.since);
}

/*
 * The kernel writes breakpoints for each new link, and leaves them while another link wants them.
 */
void probed_file_rewrite(struct probed_file *file, const struct process_id *id, uid_t uid,
                         uint64_t since)
{
    if (!probed_file_is_rewriting(file, id))
        probe_set_attach(add_set(file, id, !file->turn),
                         (struct pending){since, .pid = (pid_t)id->pid, .uid = uid},
                         finish_rewrite);
}

bool probed_file_is_rewriting(const struct probed_file *file, const struct process_id *id)
{
    const struct probe_set *set = find_set(file, id, !file->turn);

    return set && set->saved.holder.pid;
}

void probed_file_suspend(struct probed_file *file, const struct process_id *first)
{
    struct probe_set *set = find_set(file, first, file->turn);

    if (file->suspensions++)
        return;
    if (set)
        take_out_since(set, clock_now());
    LIST_FOREACH (set, &file->sets, link)
        take_out_since(set, clock_now());
    tell_changed(file, 0, clock_now());
}

void probed_file_resume(struct probed_file *file)
{
    if (--file->suspensions == 0)
        tell_changed(file, 0, clock_now());
}

/* The new probes are in, and silent. One write for each build gives them the turn. */
static void finish_move(struct job *job)
{
    struct probe_set *new = probe_set_finished(job);
    struct probed_file *file = new->owner;
    struct probe_set *old = find_set(file, &new->saved.holder, file->turn);

    if (new->unwanted || new->result < 0 || !old || old->unwanted ||
        give_turn(file, new->saved.turn) < 0) {
        take_out(new);
        return;
    }
    saved_probes_remove(&file->saved_name);
    file->turn = new->saved.turn;
    old->last_use = file->fd;
    file->fd = TAKE_FD(new->last_use);
    new->saved.attached = old->saved.attached;
    save_file(file);
    saved_probes_store_links(&new->saved);
    take_out(old);
}

void probed_file_move(struct probed_file *file, struct inspection *inspection)
{
    if (!probed_file_is_orphaned(file) || inspection->lease < 0)
        return;
    file->supplier = inspection->target.id;
    file->foreign = inspection->foreign;
    if (file->waits_for_start || LIST_EMPTY(&file->sets)) {
        probed_file_close(file);
        file->fd = TAKE_FD(inspection->fd);
        file->lease = inspection->lease;
        save_file(file);
        return;
    }

    struct probe_set *set = add_set(file, &(struct process_id){}, !file->turn);

    set->file = set->last_use = TAKE_FD(inspection->fd);
    probe_set_attach(set, (struct pending){NEVER}, finish_move);
}

void probed_file_retire(struct probed_file *file, const char *cause)
{
    struct probe_set *set;

    file->retired = true;
    timer_cancel(&file->retry);
    saved_probes_remove(&file->saved_name);
    VECTOR_FOREACH (build, &file->builds) {
        probed_build_retire(*build);
        file->listener->build_retired(file->listener, *build, cause);
    }
    LIST_FOREACH (set, &file->sets, link)
        take_out(set);
    free_if_done(file);
}

bool probed_file_has_writer(const struct probed_file *file)
{
    return file->lease > 0 && fcntl(file->fd, F_GETLEASE) != F_RDLCK;
}

static bool has_gone(const struct probed_file *file, const struct process_id *id, bool exec_counts)
{
    struct task_info task;
    int r = kernel_find_task(file->services->kernel, (pid_t)id->pid, &task);

    return r == -ESRCH || (r == 0 && (task.process.start_time != id->start_time ||
                                      (exec_counts && task.process.exec != id->exec)));
}

bool probed_file_is_orphaned(const struct probed_file *file)
{
    const struct probe_set *set;

    /* Only the sets for all processes, and those of --pid, are attached through its descriptor. */
    LIST_FOREACH (set, &file->sets, link)
        if (!file->waits_for_start && (set->busy || set->saved.holder.pid))
            return false;
    return file->foreign && (!file->supplier.pid || has_gone(file, &file->supplier, false));
}

bool probed_file_sweep(struct probed_file *file)
{
    struct probe_set *set;
    bool used = false;

    LIST_FOREACH (set, &file->sets, link) {
        const struct process_id *holder = &set->saved.holder;

        if (!file->waits_for_start && !demand_is_any(file->services->demand))
            take_out(set);
        if (!set->unwanted && holder->pid && !set->busy && set->result < 0)
            take_out(set);
        if (!set->unwanted && holder->pid && has_gone(file, holder, file->waits_for_start)) {
            file->listener->holder_gone(file->listener);
            take_out(set);
        }
        used |= !set->unwanted && (set->busy || holder->pid);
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
