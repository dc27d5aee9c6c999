#include "daemon/outputs/map_writer.h"

#include "daemon/outputs/map_index.h"
#include "daemon/outputs/map_job.h"
#include "formats/perf_map.h"

#define WRITE_INTERVAL (20 * MILLISECOND)
#define WRITE_REST 25      /* times what a write took, which keeps the cost of rewriting linear */
#define UNWATCHED_REST 500 /* the same while nobody profiles the process */
#define RETRY_INTERVAL SECOND
#define FORK_DELAY (100 * MILLISECOND) /* most children exec before that, and need no map */
#define DUMP_GRACE (5 * SECOND)        /* for whoever asked for a one-off dump to read it */
#define LINE_OVERHEAD 27               /* the most that a line has beside its name */
#define LINES_MAX (4 * MIB)
#define VERIFY_INTERVAL MINUTE

const uint64_t map_delay_bounds[MAP_DELAY_BUCKETS] = {
    5 * MILLISECOND,   10 * MILLISECOND,  25 * MILLISECOND, 50 * MILLISECOND,
    100 * MILLISECOND, 250 * MILLISECOND, SECOND,           10 * SECOND};

struct map {
    struct map_writer *writer;
    struct process_id id;
    uid_t uid;
    const struct process *process; /* NULL once it has ended */
    struct table last;             /* its table from then until that is written */

    struct map_file file;
    struct container_map container;
    struct map_changes changes;
    int error;
    struct map_job *writing; /* under way */
    uint64_t next_write;
    struct timer timer;

    bool of_earlier_daemon;
    bool inherited; /* it is a forked child's, and has yet to be written */
    bool queued;    /* among the writer's `inherited` */
    TAILQ_ENTRY(map) inherited_link;

    uint64_t expires; /* 0 unless it is among the kept */
    off_t kept_size;
    TAILQ_ENTRY(map) link;
    UT_hash_handle hh;
};

static void schedule(struct map *map)
{
    if (!map->writing && (map->changes.write || map->changes.remove))
        timer_at(&map->timer,
                 map->changes.remove || map->changes.since != NEVER ? 0 : map->next_write);
}

static void stop_keeping(struct map *map)
{
    if (!map->expires)
        return;
    TAILQ_REMOVE(&map->writer->kept, map, link);
    map->writer->kept_count--;
    map->writer->kept_size -= map->kept_size;
    map->expires = map->kept_size = 0;
}

static void dequeue(struct map *map)
{
    if (map->queued)
        TAILQ_REMOVE(&map->writer->inherited, map, inherited_link);
    map->queued = false;
}

static void discard(struct map *map)
{
    dequeue(map);
    map->inherited = false;
    map->writer->removals += !map->changes.remove;
    map->process = NULL;
    stop_keeping(map);
    table_free(&map->last);
    buffer_free(&map->changes.lines);
    map->changes = (struct map_changes){.remove = true, .since = map->changes.since};
    map->error = 0;
    schedule(map);
}

/* A `sync` that waited for a map's last write also waits for the removals that follow from it. */
static void expire(struct map_writer *writer, uint64_t since)
{
    const struct options *options = writer->services->options;
    uint64_t now = clock_now();
    struct map *map;

    while ((map = TAILQ_FIRST(&writer->kept)) &&
           (map->expires <= now || writer->kept_count > options->keep_count ||
            writer->kept_size > options->keep_size)) {
        map->changes.since = MIN(map->changes.since, since);
        discard(map);
    }
    if (map)
        timer_at(&writer->expiry, map->expires);
}

static void on_expiry(struct timer *timer)
{
    expire(CONTAINER_OF(timer, struct map_writer, expiry), NEVER);
}

static void keep(struct map *map, uint64_t age)
{
    struct map_writer *writer = map->writer;
    uint64_t keep_age = writer->services->options->keep_age;

    if (!map->expires) {
        map->expires = clock_now() + keep_age - MIN(keep_age, age);
        TAILQ_INSERT_TAIL(&writer->kept, map, link);
        writer->kept_count++;
    }
    writer->kept_size -= map->kept_size;
    map->kept_size = map->inherited
                         ? (off_t)(map->last.name_bytes + map->last.count * LINE_OVERHEAD)
                         : map->file.size;
    writer->kept_size += map->kept_size;
}

static void map_free(struct map *map)
{
    stop_keeping(map);
    kernel_unclaim(map->writer->services->kernel, map->file.pid);
    HASH_DEL(map->writer->maps, map);
    timer_cancel(&map->timer);
    table_free(&map->last);
    buffer_free(&map->changes.lines);
    free(map);
}

static void take_result(struct map *map, int result)
{
    if (result < 0 && result != -EBUSY && result != map->error)
        log_error(result, "cannot write " PERF_MAP_DIRECTORY "/" PERF_MAP_NAME ": %m; retrying",
                  map->file.pid);
    map->error = result;
    /* A runtime that wrote its own map to the end keeps it. */
    if (result < 0 && (result != -EBUSY || map->process)) {
        map->changes.write = map->changes.rewrite = true;
        map->next_write = clock_now() + RETRY_INTERVAL;
    }
}

static void count_delay(struct map_delays *delays, uint64_t delay)
{
    for (size_t i = 0; i < MAP_DELAY_BUCKETS; i++)
        delays->at_most[i] += delay <= map_delay_bounds[i];
    delays->count++;
    delays->sum += delay;
}

static void start_inherited(struct map_writer *writer);

static void finish_writing(struct job *job)
{
    AUTO_FREE struct map_job *writing = CONTAINER_OF(job, struct map_job, job);
    struct map *map = writing->map;
    bool watched = map->process && map->process->detailed;
    uint64_t now = clock_now(), rest = WRITE_REST * (now - job->started);
    struct map_writer *writer = map->writer;

    writer->removals -= writing->changes.remove;
    if (job->lane == LANE_INHERITED_MAP)
        writer->writing_inherited = map->inherited = false;
    map->writing = NULL;
    map->file = writing->file;
    map->container = writing->container;
    if (writing->changes.first && writing->result == 0)
        count_delay(&map->writer->delays, now - writing->changes.first);
    if (writing->changes.write && !map->changes.remove) {
        if (!watched && map->process)
            rest = MAX(rest, UNWATCHED_REST * writing->cpu_time);
        map->next_write = now + MAX(WRITE_INTERVAL, MIN(rest, 10 * SECOND));
        take_result(map, writing->result);
    }
    buffer_free(&writing->changes.lines);
    table_free(&writing->table);
    if (!map->changes.write)
        table_free(&map->last);
    if (!map->process && !map->changes.remove && !map->file.written && !map->changes.write) {
        map_free(map);
    } else {
        if (!map->process && !map->changes.remove)
            keep(map, 0);
        schedule(map);
    }
    expire(writer, job->pending.since);
    start_inherited(writer);
}

static void start_writing(struct map *map, enum lane lane)
{
    const struct services *services = map->writer->services;
    struct map_job *writing = NEW(struct map_job);
    uint64_t now = clock_read(CLOCK_REALTIME);
    /* File times come from a coarse clock. */
    uint64_t began = now - (clock_now() - map->id.start_time) - 10 * MILLISECOND;

    if (map->process)
        map->uid = map->process->uid;
    *writing = (struct map_job){
        .job = {map_job_run, finish_writing, lane,
                .pending = {map->changes.since, "writing its map", map->file.pid, map->uid}},
        .map = map,
        .services = services,
        .directory = map->writer->directory,
        .index = map->writer->index,
        .id = map->id,
        .last = !map->process,
        .file = map->file,
        .container = map->container,
        .claim = {map->uid, services->options->map_mode,
                  !map->process                 ? began
                  : map->changes.since == NEVER ? MAX(began, now - DUMP_GRACE)
                                                : NEVER},
        .changes = map->changes,
        .table = table_copy(map->process ? &map->process->table : &map->last),
    };
    if (map->changes.write && !map->file.written)
        kernel_claim(services->kernel, map->file.pid);
    map->changes = (struct map_changes){.since = NEVER};
    map->writing = writing;
    pool_submit(services->pool, &writing->job);
}

static void start_inherited(struct map_writer *writer)
{
    struct map *map = TAILQ_FIRST(&writer->inherited);

    if (!map || writer->writing_inherited || writer->removals)
        return;
    dequeue(map);
    writer->writing_inherited = true;
    start_writing(map, LANE_INHERITED_MAP);
}

static void on_due(struct timer *timer)
{
    struct map *map = CONTAINER_OF(timer, struct map, timer);

    if (map->writing || map->queued)
        return;
    if (!map->inherited || map->changes.remove) {
        start_writing(map, LANE_MAP);
        return;
    }
    map->queued = true;
    TAILQ_INSERT_TAIL(&map->writer->inherited, map, inherited_link);
    start_inherited(map->writer);
}

static struct map *find(const struct map_writer *writer, uint32_t pid)
{
    struct map *map;

    HASH_FIND(hh, writer->maps, &pid, sizeof(pid), map);
    return map;
}

/* NULL once a later holder of the pid has the map. */
static struct map *map_of(const struct map_writer *writer, const struct process *process)
{
    struct map *map = find(writer, process->id.pid);

    return map && map->process == process ? map : NULL;
}

static struct map *map_new(struct map_writer *writer, const struct process_id *id)
{
    struct map *map = NEW(struct map);

    *map = (struct map){
        .writer = writer,
        .id = *id,
        .file = {(pid_t)id->pid, writer->directory},
        .changes.since = NEVER,
        .timer = {writer->services->loop, on_due},
    };
    HASH_ADD(hh, writer->maps, id.pid, sizeof(id->pid), map);
    return map;
}

static struct map_writer *writer_of(struct process_observer *observer)
{
    return CONTAINER_OF(observer, struct map_writer, observer);
}

static void on_began(struct process_observer *observer, const struct process *process)
{
    struct map_writer *writer = writer_of(observer);
    struct map *map = find(writer, process->id.pid) ?: map_new(writer, &process->id);

    /* An earlier daemon's map of this very process serves until there is something to write. */
    if (map->expires) {
        map->changes.write = map->changes.rewrite = true;
        timer_after(&map->timer, RETRY_INTERVAL);
    }
    stop_keeping(map);
    map->of_earlier_daemon = false;
    map->id = process->id;
    map->process = process;
}

static void on_applied(struct process_observer *observer, const struct process *process,
                       const struct record *record, enum table_change change)
{
    struct map *map = map_of(writer_of(observer), process);

    if (!map || change == TABLE_UNCHANGED || change == TABLE_UPDATED)
        return;
    map->changes.write = true;
    map->changes.first = map->changes.first ?: record->time;
    map->changes.rewrite |= change == TABLE_EVICTED || map->changes.lines.size > LINES_MAX;
    if (!map->changes.rewrite)
        perf_map_add_line(&map->changes.lines, table_find(&process->table, record->start));
    schedule(map);
}

static void on_changed(struct process_observer *observer, const struct process *process)
{
    struct map *map = map_of(writer_of(observer), process);

    if (map) {
        map->changes.write = map->changes.rewrite = true;
        schedule(map);
    }
}

static void on_detail_began(struct process_observer *observer, const struct process *process)
{
    struct map *map = map_of(writer_of(observer), process);

    if (map && !map->inherited && !map->error) {
        map->next_write = 0;
        schedule(map);
    }
}

static void on_forked(struct process_observer *observer, const struct process *child,
                      const struct process *parent)
{
    struct map *map = map_of(writer_of(observer), child);

    if (map) {
        map->next_write = clock_now() + FORK_DELAY;
        map->inherited = true;
    }
    on_changed(observer, child);
}

/* The kernel claims the pid of each process that it watches, whether or not it gets a map. */
static void unclaim_pid(struct process_observer *observer, const struct process *process)
{
    struct map_writer *writer = writer_of(observer);

    if (!find(writer, process->id.pid))
        kernel_unclaim(writer->services->kernel, (pid_t)process->id.pid);
}

static void on_ended(struct process_observer *observer, const struct process *process)
{
    struct map *map = map_of(writer_of(observer), process);

    if (!map) {
        unclaim_pid(observer, process);
        return;
    }
    map->process = NULL;
    map->uid = process->uid;
    map->last = table_copy(&process->table);
    map->changes.write = true;
    map->next_write = 0;
    schedule(map);
    /* It counts from now, so that older ones make room for it, or it goes without being written. */
    if (map->inherited && !map->changes.remove) {
        keep(map, 0);
        expire(map->writer, NEVER);
    }
}

static void on_pid_reused(struct process_observer *observer, const struct process_id *id)
{
    struct map *map = find(writer_of(observer), id->pid);

    /* A map from an earlier boot may seem to be of a later process. */
    if (map && (process_id_before(&map->id, id) ||
                (map->of_earlier_daemon && !process_id_equal(&map->id, id))))
        discard(map);
}

void map_writer_flush(struct map_writer *writer, uint64_t since)
{
    for (struct map *map = writer->maps; map; map = map->hh.next) {
        map->changes.write |= map->process != NULL;
        if (map->writing)
            map->writing->job.pending.since = MIN(map->writing->job.pending.since, since);
        if (map->changes.write || map->changes.remove)
            map->changes.since = MIN(map->changes.since, since);
        schedule(map);
    }
}

static void on_verify(struct timer *timer)
{
    map_writer_flush(CONTAINER_OF(timer, struct map_writer, verify), NEVER);
    timer_after(timer, VERIFY_INTERVAL);
}

static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    const struct map_writer *writer = CONTAINER_OF(source, struct map_writer, source);

    for (const struct map *map = writer->maps; map && level == WATERMARK_WRITTEN;
         map = map->hh.next)
        pending_take_older(oldest, &(struct pending){map->changes.since, "writing its map",
                                                     map->file.pid, map->uid});
}

int map_writer_find_failure(const struct map_writer *writer, uid_t viewer, pid_t *ret_pid)
{
    for (const struct map *map = writer->maps; map; map = map->hh.next) {
        if (map->error && map->error != -EBUSY && may_see(viewer, map->uid)) {
            *ret_pid = map->file.pid;
            return map->error;
        }
    }
    return 0;
}

enum map_state map_writer_state(const struct map_writer *writer, const struct process *process,
                                int *ret_error)
{
    const struct map *map = map_of(writer, process);

    *ret_error = map ? map->error : 0;
    if (*ret_error)
        return *ret_error == -EBUSY ? MAP_YIELDED : MAP_FAILED;
    return map && map->file.written ? MAP_WRITTEN : MAP_NONE;
}

static void recover(struct map_writer *writer, const struct map_index_entry *entry)
{
    struct kernel *kernel = writer->services->kernel;
    struct map *map = map_new(writer, &entry->id);
    uint64_t now = clock_read(CLOCK_REALTIME);
    struct task_info task;

    if (map_file_recover(&map->file) < 0) {
        map_index_remove(writer->index, map->file.pid);
        map_free(map);
        return;
    }
    kernel_claim(kernel, map->file.pid);
    map->of_earlier_daemon = true;

    bool held = kernel_find_task(kernel, map->file.pid, &task) == 0;

    keep(map, held ? 0 : now - MIN(now, MAX(entry->noted, map->file.modified)));
    if (held)
        on_pid_reused(&writer->observer, &task.process);
}

int map_writer_start(struct map_writer *writer, const struct services *services,
                     struct process_set *processes, int state_directory)
{
    AUTO_VECTOR map_index_entry_list entries = {};

    *writer = (struct map_writer){
        .services = services,
        .observer.ended = unclaim_pid,
        .source = {find_oldest},
        .verify = {services->loop, on_verify},
        .kept = TAILQ_HEAD_INITIALIZER(writer->kept),
        .inherited = TAILQ_HEAD_INITIALIZER(writer->inherited),
        .expiry = {services->loop, on_expiry},
    };
    process_set_observe(processes, &writer->observer);
    watermark_add_source(services->watermark, &writer->source);
    if (!services->options->maps)
        return 0;
    writer->observer = (struct process_observer){.began = on_began,
                                                 .applied = on_applied,
                                                 .forked = on_forked,
                                                 .changed = on_changed,
                                                 .detail_began = on_detail_began,
                                                 .ended = on_ended,
                                                 .pid_reused = on_pid_reused};
    if ((writer->directory = map_directory_open(services->options->map_directory)) < 0)
        return writer->directory;
    if ((writer->index = map_index_open(state_directory, &entries)) < 0)
        return writer->index;
    VECTOR_FOREACH (entry, &entries)
        recover(writer, entry);
    expire(writer, NEVER);
    timer_after(&writer->verify, VERIFY_INTERVAL);
    return 0;
}
