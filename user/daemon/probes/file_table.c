#include "daemon/probes/file_table.h"

#include <signal.h>
#include <sys/inotify.h>

#include "base/io.h"

#define FILES_MAX 32768
#define PROBED_PER_USER_MAX 64
#define INSPECTING_PER_USER_MAX 1024
#define PLAIN_TRUSTED SECOND /* before a file's change time is looked at again */
#define IDLE_TIME HOUR
#define SWEEP_DELAY SECOND
#define FAILURE_LOG_INTERVAL SECOND

struct inspection_job {
    struct job job;
    struct file_table *table;
    struct file *file; /* NULL if it was forgotten meanwhile */
    struct sighting supplier;
    sighting_list waiting;
    struct inspection inspection;
    int watch, result;
};

static struct file_quota *quota_of(struct file_table *table, uid_t uid)
{
    struct file_quota *unused = NULL;

    VECTOR_FOREACH (quota, &table->quotas) {
        if (quota->uid == uid)
            return quota;
        unused = quota->inspecting || quota->probed ? unused : quota;
    }
    unused = unused ?: VECTOR_PUSH(&table->quotas, (struct file_quota){});
    unused->uid = uid;
    return unused;
}

static struct file *find(const struct file_table *table, const struct inode_id *inode)
{
    struct file *file;

    HASH_FIND(hh, table->files, inode, sizeof(*inode), file);
    return file;
}

static struct file *add_file(struct file_table *table, const struct inode_id *inode,
                             uint64_t change_time, uid_t uid)
{
    struct file *file = NEW(struct file);

    *file = (struct file){*inode, change_time, clock_now(), uid, .watch = -1};
    HASH_ADD(hh, table->files, inode, sizeof(file->inode), file);
    if (HASH_COUNT(table->files) > FILES_MAX)
        file_table_sweep_soon(table);
    return file;
}

static void forget(struct file_table *table, struct file *file, const char *cause)
{
    if (file->probed) {
        log_debug("%s: detaching: %s", file->probed->path, cause);
        inotify_rm_watch(table->inotify, file->watch);
        quota_of(table, file->uid)->probed -= !file->over_limit;
        probed_file_retire(file->probed, cause);
    }
    if (file->inspecting)
        file->inspecting->file = NULL;
    HASH_DEL(table->files, file);
    free(file);
}

/* Forgets the probed file that has long had no process, of one user's or if `uid` is -1 of all. */
static bool forget_idle_file(struct file_table *table, uid_t uid)
{
    struct file *idle = NULL;

    for (struct file *file = table->files; file; file = file->hh.next)
        if (file->probed && !file->over_limit && !file->inspecting &&
            (uid == (uid_t)-1 || file->uid == uid) && (!idle || file->seen < idle->seen) &&
            !probed_file_sweep(file->probed))
            idle = file;
    if (idle)
        forget(table, idle, "its probes gave way to another file's");
    return idle;
}

static bool make_room(struct file_table *table, uid_t uid)
{
    if (HASH_COUNT(table->builds->by_id) + runtime_count > BUILDS_MAX)
        forget_idle_file(table, (uid_t)-1);
    return uid == 0 || quota_of(table, uid)->probed < PROBED_PER_USER_MAX ||
           forget_idle_file(table, uid);
}

static size_t plain_slot(const struct inode_id *inode)
{
    return (inode->number + inode->device) % PLAIN_FILES;
}

static void note_plain(struct file_table *table, const struct file *file)
{
    __auto_type slot = &table->plain[plain_slot(&file->inode)];

    slot->inode = file->inode;
    slot->inode.instance = 0;
    slot->seen = clock_now();
}

/* Counts a file that has just got its lease and its watch. */
static void begin_guarding(struct file_table *table, struct file *file, int watch)
{
    quota_of(table, file->uid)->probed++;
    file->watch = watch;
    /* A writer may have come before there was anything for the lease's signal to find. */
    timer_at(&table->lease_check, 0);
}

static void run_inspection(struct job *job)
{
    struct inspection_job *work = CONTAINER_OF(job, struct inspection_job, job);
    const struct services *services = work->table->services;
    struct inspection *inspection = &work->inspection;

    *inspection = (struct inspection){
        .kernel = services->kernel,
        .target = kernel_target(services->kernel, &work->supplier.task.process),
        .mapping = work->supplier.mapping,
        .options = &services->options->kernel,
        .probe_under = &services->options->probe_under,
        .fd = -1,
    };
    work->result = inspection_run(inspection);
    target_close(&inspection->target);
    if (work->result == 0 && inspection->builds.count)
        work->watch = inotify_add_watch(work->table->inotify, FD_PATH(inspection->fd), IN_MODIFY);
    else
        close_fd(&inspection->fd); /* which can block too */
}

static void accept_inspection(struct file_table *table, struct file *file,
                              struct inspection_job *work)
{
    struct inspection *inspection = &work->inspection;

    table->inspected++;
    if (inspection->builds.count == 0) {
        note_plain(table, file);
        return;
    }
    file->over_limit = !make_room(table, file->uid);
    VECTOR_FOREACH (build, &inspection->builds)
        if (file->over_limit)
            reason_set(&(*build)->refusal, "user %u has reached the limit of %d probed files",
                       file->uid, PROBED_PER_USER_MAX);
    file->probed = probed_file_new(table->builds, table->listener, inspection, file->uid);
    if (file->over_limit) {
        inotify_rm_watch(table->inotify, work->watch);
        file->probed->foreign = false;
        probed_file_close(file->probed);
    } else {
        begin_guarding(table, file, work->watch);
    }
    probed_file_notice(file->probed, &work->supplier);
}

/* A failure is no answer, so the process is looked at again. */
static void note_failure(struct file_table *table, pid_t pid, int error)
{
    bool has_changed = error == -ESTALE || error == -ETXTBSY;

    if (has_changed || error_is_passing(error))
        scan_queue_add_all(table->services->scans);
    if (has_changed || clock_now() < table->failure_logged + FAILURE_LOG_INTERVAL)
        return;
    table->failure_logged = clock_now();
    log_error(error, "pid %d: cannot read a file that it maps: %m%s", pid,
              error_is_passing(error) ? "; retrying" : "");
}

static void finish_inspection(struct job *job)
{
    AUTO_FREE struct inspection_job *work = CONTAINER_OF(job, struct inspection_job, job);
    AUTO_VECTOR sighting_list waiting = work->waiting;
    struct file_table *table = work->table;
    struct file *file = work->file;
    int r = work->result;

    quota_of(table, job->pending.uid)->inspecting--;
    if (file)
        file->inspecting = NULL;
    if (file && file->probed) {
        if (r == 0 && work->inspection.builds.count) {
            if (work->watch != file->watch)
                inotify_rm_watch(table->inotify, file->watch);
            file->watch = work->watch;
            probed_file_move(file->probed, &work->inspection);
        }
    } else if (file && r == 0) {
        accept_inspection(table, file, work);
    } else if (file) {
        forget(table, file, NULL);
    }
    if (r < 0 && r != -ESRCH)
        note_failure(table, job->pending.pid, r);
    inspection_free(&work->inspection);
    VECTOR_FOREACH (sighting, &waiting)
        file_table_notice(table, sighting);
}

/* `file` is NULL for one that is new. */
static void inspect(struct file_table *table, struct file *file, const struct sighting *sighting)
{
    const struct task_info *task = &sighting->task;
    struct file_quota *quota = quota_of(table, task->uid);

    if (quota->inspecting >= INSPECTING_PER_USER_MAX && task->uid != 0) {
        scan_queue_add_all(table->services->scans);
        return;
    }
    quota->inspecting++;
    if (!file)
        file = add_file(table, &sighting->mapping.inode, sighting->mapping.change_time, task->uid);
    file->orphaned = false;
    file->inspecting = NEW(struct inspection_job);
    *file->inspecting = (struct inspection_job){
        .job = {run_inspection, finish_inspection, LANE_DISCOVER,
                .pending = {sighting->since, "reading a file that it maps",
                            (pid_t)task->process.pid, task->uid}},
        .table = table,
        .file = file,
        .supplier = *sighting,
        .watch = -1,
    };
    pool_submit(table->services->pool, &file->inspecting->job);
}

void file_table_notice(struct file_table *table, const struct sighting *sighting)
{
    struct file *file = find(table, &sighting->mapping.inode);

    /* One user's limit is not another's, and files may have become idle since. */
    if (file && file->over_limit && make_room(table, sighting->task.uid)) {
        forget(table, TAKE(file), "there is room for its probes now");
        scan_queue_add_all(table->services->scans);
    }
    /* A probed file is guarded instead: a chmod or a new link also changes this time. */
    if (file && !file->inspecting && !file->probed &&
        file->change_time != sighting->mapping.change_time)
        forget(table, TAKE(file), NULL);
    if (!file) {
        inspect(table, NULL, sighting);
        return;
    }
    file->seen = clock_now();
    if (file->probed)
        probed_file_notice(file->probed, sighting);
    else if (file->inspecting)
        sighting_wait(&file->inspecting->waiting, &file->inspecting->job, sighting);
    else
        note_plain(table, file);
    if (file->orphaned)
        inspect(table, file, sighting);
}

bool file_table_is_plain(const struct file_table *table, const struct inode_id *inode)
{
    __auto_type slot = &table->plain[plain_slot(inode)];

    return memcmp(&slot->inode, inode, sizeof(*inode)) == 0 &&
           clock_now() - slot->seen < PLAIN_TRUSTED;
}

/* Through its oldest user, which is the likeliest to stay. */
static void reopen_soon(struct file_table *table, struct file *file)
{
    pid_t pid = table->listener->oldest_user(table->listener, file->probed->builds.items[0]);

    if (pid) {
        file->orphaned = true;
        scan_queue_add(table->services->scans, pid, NEVER);
    }
}

static void on_sweep(struct timer *timer)
{
    struct file_table *table = CONTAINER_OF(timer, struct file_table, sweep);
    AUTO_VECTOR VECTOR(uid_t) waiting = {};
    uint64_t now = clock_now();
    struct file *file, *next;

    HASH_ITER (hh, table->files, file, next) {
        if (file->inspecting)
            continue;
        if (!file->probed) {
            if (HASH_COUNT(table->files) > FILES_MAX)
                forget(table, file, NULL);
        } else if (probed_file_sweep(file->probed)) {
            file->seen = now;
            if (file->over_limit)
                VECTOR_PUSH(&waiting, file->uid);
            if (probed_file_is_orphaned(file->probed))
                reopen_soon(table, file);
        } else if (now - file->seen > IDLE_TIME || !probed_file_is_worth_keeping(file->probed)) {
            forget(table, file, "its probes were taken out as unused");
        }
    }
    VECTOR_FOREACH (uid, &waiting)
        if (make_room(table, *uid))
            scan_queue_add_all(table->services->scans);
}

void file_table_sweep_soon(struct file_table *table)
{
    timer_after(&table->sweep, SWEEP_DELAY);
}

/* Breakpoints stay at their offsets when a file is overwritten, and would corrupt the new code. */
static void forget_changing(struct file_table *table, bool all, int watch)
{
    struct file *file, *next;

    HASH_ITER (hh, table->files, file, next) {
        if (file->probed && (all || file->watch == watch || probed_file_has_writer(file->probed))) {
            forget(table, file, "its runtime's file was opened for writing");
            scan_queue_add_all(table->services->scans);
        }
    }
}

static void on_lease_broken(struct io_watch *watch, uint32_t events)
{
    forget_changing(CONTAINER_OF(watch, struct file_table, lease_broken), false, 0);
}

static void on_lease_check(struct timer *timer)
{
    forget_changing(CONTAINER_OF(timer, struct file_table, lease_check), false, 0);
}

static void on_modified(struct io_watch *watch, uint32_t events)
{
    struct file_table *table = CONTAINER_OF(watch, struct file_table, modified);
    struct inotify_event event; /* a watch on a file gives no name */

    while (read(table->inotify, &event, sizeof(event)) == sizeof(event))
        if (event.mask & (IN_MODIFY | IN_Q_OVERFLOW))
            forget_changing(table, event.mask & IN_Q_OVERFLOW, event.wd);
}

int file_table_start(struct file_table *table, struct build_set *builds,
                     struct probe_listener *listener)
{
    struct loop *loop = builds->services->loop;

    *table = (struct file_table){
        .services = builds->services,
        .builds = builds,
        .listener = listener,
        .sweep = {loop, on_sweep},
        .inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
        .modified = {on_modified},
        .lease_broken = {on_lease_broken},
        .lease_check = {loop, on_lease_check},
    };
    if (table->inotify < 0)
        return last_error();
    return io_watch_start(&table->modified, loop, table->inotify)
               ?: io_watch_start_signal(&table->lease_broken, loop, SIGIO);
}

static void take_restored(const struct restored_file *restored, void *context)
{
    struct file_table *table = context;
    struct file *file = add_file(table, &restored->saved.inode, 0, restored->saved.uid);

    file->probed = probed_file_restore(table->builds, table->listener, restored);
    begin_guarding(table, file,
                   inotify_add_watch(table->inotify, FD_PATH(file->probed->fd), IN_MODIFY));
}

bool file_table_restore(struct file_table *table)
{
    bool whole = saved_probes_restore(table->services, take_restored, table);

    build_set_prune_layouts(table->builds);
    return whole;
}

const struct file *file_table_next(const struct file_table *table, const struct file *file)
{
    for (file = file ? file->hh.next : table->files; file && !file->probed;)
        file = file->hh.next;
    return file;
}
