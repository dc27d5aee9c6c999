#include "daemon/processes/probe_keeper.h"

#include "daemon/probes/probed_file.h"
#include "daemon/processes/detail.h"
#include "daemon/processes/rundown.h"

#define FORK_DELAY (50 * MILLISECOND) /* most children exec before that, and need no probes */
/*
 * Unless someone wants it sooner, a process is left alone until it is this old, or has done this
 * much.
 */
#define YOUTH (600 * MILLISECOND)
#define YOUTH_CPU (400 * MILLISECOND)
#define START_POLL_MIN (5 * MILLISECOND)
#define START_POLL_MAX SECOND
#define DEBUGGER_POLL_MIN MILLISECOND
#define DEBUGGER_POLL_MAX SECOND
#define CHECK_INTERVAL (30 * SECOND)
#define RETRY_INTERVAL SECOND
#define ORPHAN_PATIENCE (10 * SECOND) /* for a restored process's runtimes to be found again */
#define REWRITES_MAX 1

static bool has_rundown(const struct loaded_runtime *runtime)
{
    return runtime->probed->build->runtime->rundown;
}

static bool is_starting(const struct loaded_runtime *runtime)
{
    return loaded_runtime_file(runtime) && has_rundown(runtime) && !runtime->under_way;
}

static enum demand_level level_of(const struct probe_keeper *keeper)
{
    const struct process *process = keeper->process;

    return demand_level(keeper->services->demand, (pid_t)process->id.pid, process->uid);
}

/* Whether someone has asked about it, or profiles it, and so is waiting for its names. */
static bool is_awaited(const struct probe_keeper *keeper)
{
    const struct process *process = keeper->process;

    return level_of(keeper) == DEMAND_DETAIL ||
           demand_last_asked(keeper->services->demand, (pid_t)process->id.pid, process->uid) >=
               process->id.start_time;
}

/* From when on it is worth looking whether the process is under way. */
static uint64_t first_look(const struct probe_keeper *keeper)
{
    if (level_of(keeper) == DEMAND_NOTHING)
        return NEVER;

    const struct process_id *id = &keeper->process->id;
    uint64_t used = kernel_cpu_time(keeper->services->kernel, (pid_t)id->pid);

    if (is_awaited(keeper) || used >= YOUTH_CPU)
        return 0;
    return MIN(id->start_time + YOUTH, clock_now() + MAX((YOUTH_CPU - used) / 2, YOUTH_CPU / 8));
}

/* A wait that has been long is likely to go on for long. */
static uint64_t backoff(uint64_t since, uint64_t least, uint64_t most)
{
    return MIN(MAX((clock_now() - since) / 4, least), most);
}

/*
 * Without a rundown, taking the probes out costs their names, which one user must not do to others.
 */
static bool may_suspend(const struct probe_keeper *keeper, const struct loaded_runtime *runtime)
{
    const struct process *other;

    TAILQ_FOREACH (other, &keeper->process->set->all, link)
        VECTOR_FOREACH (theirs, &other->runtimes)
            if (!has_rundown(runtime) && (*theirs)->probed == runtime->probed && !other->ended &&
                !may_see(keeper->process->uid, other->uid))
                return false;
    return true;
}

static void end_suspension(struct loaded_runtime *runtime)
{
    bool suspended = runtime->suspends_file;

    runtime->suspends_file = false;
    if (suspended && runtime->probed->file)
        probed_file_resume(runtime->probed->file);
}

/*
 * A debugger that has already saved one of our breakpoints, in place of the code under its own,
 * will put it back. So probes come out only while it has none set, and otherwise have to stay.
 */
static void follow_debugger(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                            struct probed_file *file)
{
    if (!keeper->debugged_since) {
        end_suspension(runtime);
    } else if (keeper->halted && runtime->had_probes && !runtime->suspends_file &&
               may_suspend(keeper, runtime)) {
        runtime->suspends_file = true;
        probed_file_suspend(file, &keeper->process->id);
    }
}

static void follow_probes(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                          const struct probed_file *file, uint64_t since)
{
    uint64_t attached = probed_file_attached(file, &keeper->process->id);

    if (attached == runtime->attached)
        return;
    /* Its events that are still in the ring will not be taken. */
    if (runtime->probed_since)
        coverage_end(&keeper->coverage, runtime,
                     ring_reader_read_until(keeper->coverage.queue->context->ring),
                     "its probes were taken out");
    runtime->attached = attached;
    runtime->rewrites = 0;
    if (!attached || runtime->unfit.text[0])
        return;
    coverage_begin(&keeper->coverage, runtime, attached, since);
    /*
     * A thread that passed a probe's place just before it went in may list its code only after the
     * rundown has read that list. So the rundown waits, or if someone else does, is repeated.
     */
    bool ran = kernel_cpu_time(keeper->services->kernel, (pid_t)keeper->process->id.pid) !=
               keeper->checked_cpu_time;

    runtime->repeats_rundown = ran && is_awaited(keeper);
    if (ran && !runtime->repeats_rundown)
        runtime->next_rundown = clock_now() + RUNDOWN_SETTLING_TIME;
    /*
     * An attach can succeed and put no breakpoint in. Those for all processes show by their events.
     */
    if (file->waits_for_start)
        probe_keeper_ask(keeper, since);
}

/* Probes that serve all processes are their file's to take out. */
static void follow_demand(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                          struct probed_file *file, uint64_t since)
{
    runtime->asleep = level_of(keeper) == DEMAND_NOTHING && file->waits_for_start &&
                      !(keeper->debugged_since && runtime->attached);
    if (runtime->asleep) {
        probed_file_release(file, &keeper->process->id);
        follow_probes(keeper, runtime, file, since);
    }
}

/* Returns why the runtime gets none, or NULL. */
static const char *request_probes(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                                  struct probed_file *file, uint64_t since)
{
    const struct process *process = keeper->process;

    if (runtime->asleep)
        return NOT_IN_DEMAND;
    if (runtime->unfit.text[0])
        return runtime->unfit.text;
    if (runtime->attached)
        return NULL;
    if (keeper->debugged_since)
        return "a debugger is attached";
    if (file->waits_for_start && !(has_rundown(runtime) && runtime->under_way))
        return "it is still starting, or has no JIT code yet";
    if (clock_now() < keeper->quiet_until && file->waits_for_start)
        return NULL;
    return probed_file_request(file, &process->id, process->uid, since);
}

void probe_keeper_update(struct probe_keeper *keeper, uint64_t since)
{
    struct process *process = keeper->process;

    for (size_t i = 0; i < process->runtimes.count && !process->ended; i++) {
        struct loaded_runtime *runtime = process->runtimes.items[i];
        struct probed_file *file = loaded_runtime_file(runtime);

        if (!file)
            continue;

        bool was_polled = loaded_runtime_is_polled(runtime);

        follow_debugger(keeper, runtime, file);
        follow_probes(keeper, runtime, file, since);
        follow_demand(keeper, runtime, file, since);

        const char *obstacle = request_probes(keeper, runtime, file, since);

        snprintf(runtime->no_probes.text, REASON_SIZE, "%s", obstacle ?: "");
        if (!was_polled && loaded_runtime_is_polled(runtime) && has_rundown(runtime))
            probe_keeper_ask(keeper, since);
        /* It may have lost its probes with an earlier daemon. */
        if (obstacle && !has_rundown(runtime) && runtime->unconfirmed_since != NEVER) {
            coverage_end(&keeper->coverage, runtime, runtime->unconfirmed_since, obstacle);
            runtime->unconfirmed_since = NEVER;
        }
    }
    if (!process->ended)
        detail_update(process, keeper->services->demand, !keeper->debugged_since, since);
    coverage_publish(&keeper->coverage);
    decode_queue_wake(keeper->coverage.queue);
}

void probe_keeper_follow(struct probe_keeper *keeper, uint64_t since)
{
    probe_keeper_update(keeper, since);
    VECTOR_FOREACH (runtime, &keeper->process->runtimes)
        if ((*runtime)->rewrites && !(*runtime)->unfit.text[0])
            probe_keeper_ask(keeper, since);
}

void probe_keeper_give_up(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                          const char *why)
{
    struct probed_file *file = loaded_runtime_file(runtime);

    if (!file || runtime->unfit.text[0])
        return;
    process_log(keeper->process, "it gets no probes: %s", why);
    VECTOR_FOREACH (other, &keeper->process->runtimes) {
        if (loaded_runtime_file(*other) != file)
            continue;
        reason_set(&(*other)->unfit, "%s", why);
        (*other)->under_way = true;
        (*other)->no_probes.text[0] = '\0';
        if ((*other)->probed_since)
            coverage_end(&keeper->coverage, *other, (*other)->verified, why);
    }
    probed_file_release(file, &keeper->process->id);
}

/* Nobody may have waited for a check, but any `sync` has to wait for what follows from it. */
static uint64_t cause_time(const struct probe_keeper *keeper, const struct process_check *check)
{
    return MIN(check->job.pending.since, MIN(keeper->asked, clock_now()));
}

static void take_breakpoints(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                             const struct process_check *check, bool present)
{
    const struct process *process = keeper->process;
    uint64_t since = cause_time(keeper, check);

    if (present && !runtime->probed_since)
        coverage_begin(&keeper->coverage, runtime, clock_now(), since);
    if (present) {
        runtime->verified = MAX(runtime->verified, check->cpu_read);
        runtime->rewrites = 0;
        return;
    }
    if (runtime->probed_since)
        coverage_end(&keeper->coverage, runtime, runtime->verified, "its breakpoints had vanished");
    if (runtime->rewrites++ == REWRITES_MAX) {
        probe_keeper_give_up(keeper, runtime, "its code is not mapped from its runtime's file");
        return;
    }
    process_log(process, "its breakpoints are missing; putting them back");
    probed_file_rewrite(runtime->probed->file, &process->id, process->uid, since);
}

/* Returns whether the answer still held, and was no error. */
static bool take_answer(struct probe_keeper *keeper, const struct process_check *check,
                        const struct runtime_check *asked)
{
    struct loaded_runtime *runtime = NULL;

    VECTOR_FOREACH (item, &keeper->process->runtimes)
        if ((*item)->probed == asked->probed && (*item)->instance.bias == asked->instance.bias &&
            loaded_runtime_file(*item))
            runtime = *item;
    if (error_is_passing(asked->answer)) {
        process_log(keeper->process, "cannot read it: %s; retrying", strerror(-asked->answer));
        keeper->checked_cpu_time = 0;
        keeper->next_check = MIN(keeper->next_check, clock_now() + RETRY_INTERVAL);
    }
    if (!runtime || asked->answer < 0)
        return false;
    if (asked->question == CHECK_BREAKPOINTS) {
        if (!runtime->attached || runtime->attached > check->job.started || runtime->unfit.text[0])
            return false;
        take_breakpoints(keeper, runtime, check, asked->answer);
    } else if (asked->answer) {
        runtime->under_way = true;
        runtime->no_probes.text[0] = '\0';
        if (asked->unfit.text[0])
            probe_keeper_give_up(keeper, runtime, asked->unfit.text);
    }
    return asked->answer;
}

static void finish_check(struct job *job)
{
    struct process_check *check = CONTAINER_OF(job, struct process_check, job);
    struct probe_keeper *keeper = check->owner;
    bool all_well = true;

    /* Events from before the check come first. They may end the process. */
    if (keeper)
        ring_reader_drain(keeper->coverage.queue->context->ring);
    if (check->owner) {
        keeper->check = NULL;
        keeper->checked_cpu_time = check->cpu_time;
        VECTOR_FOREACH (runtime, &check->runtimes)
            all_well &= take_answer(keeper, check, runtime);
        if (all_well) {
            keeper->coverage.cpu_time = check->cpu_time;
            keeper->coverage.cpu_read = check->cpu_read;
        }
        probe_keeper_update(keeper, cause_time(keeper, check));
        timer_at(&keeper->timer, 0);
    }
    process_check_free(check);
}

static void start_check(struct probe_keeper *keeper, uint64_t since)
{
    const struct process *process = keeper->process;
    struct process_check *check =
        process_check_new(process, keeper->services->kernel, since, finish_check);

    VECTOR_FOREACH (item, &process->runtimes) {
        const struct loaded_runtime *runtime = *item;
        const struct probed_file *file = loaded_runtime_file(runtime);

        if (is_starting(runtime) && clock_now() >= first_look(keeper))
            process_check_ask(check, runtime, CHECK_UNDER_WAY);
        else if (file && runtime->attached && !runtime->unfit.text[0] &&
                 !probed_file_is_rewriting(file, &process->id))
            process_check_ask(check, runtime, CHECK_BREAKPOINTS);
    }
    if (check->runtimes.count == 0) {
        process_check_free(check);
        return;
    }
    check->owner = keeper;
    check->waited = clock_now() - keeper->began;
    check->first_cpu_time = keeper->first_cpu_time;
    keeper->check = check;
    pool_submit(keeper->services->pool, &check->job);
}

void probe_keeper_note_task(struct probe_keeper *keeper, const struct task_info *task)
{
    bool debugged = task->flags & TASK_DEBUGGED;

    process_set_command(keeper->process, task->comm);
    if (debugged == (keeper->debugged_since != 0))
        return;
    keeper->debugged_since = debugged ? clock_now() : 0;
    keeper->halted = false;
    keeper->halted_cpu_time = 0;
    probe_keeper_ask(keeper, clock_now());
}

/* Seen halted twice, and not run in between: that is no stop for an event of the debugger's own. */
static void look_at_debugged(struct probe_keeper *keeper, uint64_t cpu_time)
{
    struct task_info task;

    if (kernel_find_image(keeper->services->kernel, &keeper->process->id, &task) < 0)
        return;
    probe_keeper_note_task(keeper, &task);
    keeper->halted = task.flags & TASK_HALTED && keeper->halted_cpu_time == cpu_time;
    keeper->halted_cpu_time = task.flags & TASK_HALTED ? cpu_time : 0;
}

static void check_if_due(struct probe_keeper *keeper, uint64_t asked, uint64_t cpu_time)
{
    bool starting = false;

    if (asked == NEVER && clock_now() < keeper->next_check)
        return;
    VECTOR_FOREACH (runtime, &keeper->process->runtimes)
        starting |= is_starting(*runtime);
    keeper->next_check = clock_now() + CHECK_INTERVAL;
    if (starting)
        keeper->next_check =
            MIN(keeper->next_check,
                MAX(first_look(keeper),
                    clock_now() + backoff(keeper->began, START_POLL_MIN, START_POLL_MAX)));
    if (asked != NEVER || cpu_time != keeper->checked_cpu_time)
        start_check(keeper, asked);
}

static void on_timer(struct timer *timer)
{
    struct probe_keeper *keeper = CONTAINER_OF(timer, struct probe_keeper, timer);
    struct coverage *coverage = &keeper->coverage;
    uint64_t cpu_time = kernel_cpu_time(keeper->services->kernel, (pid_t)keeper->process->id.pid);

    if (keeper->asked == NEVER && clock_now() < keeper->quiet_until) {
        timer_at(timer, keeper->quiet_until);
        return;
    }
    keeper->quiet_until = 0;
    if (keeper->has_old_detail)
        process_forget_interpreted(keeper->process);
    keeper->has_old_detail = false;
    if (keeper->debugged_since)
        look_at_debugged(keeper, cpu_time);
    if (keeper->debugged_since)
        timer_after(timer, backoff(keeper->debugged_since, DEBUGGER_POLL_MIN, DEBUGGER_POLL_MAX));
    probe_keeper_update(keeper, MIN(keeper->asked, clock_now()));
    if (keeper->check)
        return; /* its end sets the timer */

    uint64_t asked = keeper->asked;

    keeper->asked = NEVER;
    timer_at(timer, polling_run(&keeper->polling, asked, cpu_time));
    check_if_due(keeper, asked, cpu_time);
    timer_at(timer, keeper->next_check);
    if (coverage->orphans.count && clock_now() > keeper->began + ORPHAN_PATIENCE &&
        !coverage->queue->awaiting_parent)
        coverage_withdraw_orphans(coverage);
    if (coverage->orphans.count)
        timer_after(timer, RETRY_INTERVAL);
    coverage_publish(coverage);
}

void probe_keeper_ask(struct probe_keeper *keeper, uint64_t since)
{
    if (keeper->process->ended)
        return;
    keeper->asked = MIN(keeper->asked, MIN(since, clock_now()));
    timer_at(&keeper->timer, 0);
}

void probe_keeper_poll(struct probe_keeper *keeper, uint64_t since)
{
    if (is_awaited(keeper))
        probe_keeper_ask(keeper, since);
    timer_at(&keeper->timer, 0);
}

void probe_keeper_plan_polls(struct probe_keeper *keeper)
{
    timer_at(&keeper->timer, polling_plan(&keeper->polling));
}

void probe_keeper_init(struct probe_keeper *keeper, struct decode_queue *queue)
{
    *keeper = (struct probe_keeper){
        .services = queue->context->services,
        .process = queue->process,
        .coverage = {queue, .orphaned_since = NEVER},
        .polling = {queue->context->services, queue->process},
        .timer = {queue->context->services->loop, on_timer},
        .asked = NEVER,
        .began = clock_now(),
    };
}

struct loaded_runtime *probe_keeper_load(struct probe_keeper *keeper, struct probed_build *probed,
                                         uint64_t bias, uint64_t since)
{
    size_t count = keeper->process->runtimes.count;
    struct loaded_runtime *runtime = process_load_runtime(keeper->process, probed, bias);

    if (keeper->process->runtimes.count == count)
        return runtime;
    keeper->began = clock_now();
    keeper->first_cpu_time =
        kernel_cpu_time(keeper->services->kernel, (pid_t)keeper->process->id.pid);
    demand_find_profilers(keeper->services->demand);
    coverage_add_runtime(&keeper->coverage, runtime);
    /* A build that needs no probes may still have something to say. */
    if (!build_is_followed(probed->build))
        loaded_runtime_ask_rundown(runtime, since);
    probe_keeper_update(keeper, since);
    if (is_starting(runtime))
        probe_keeper_ask(keeper, since);
    keeper->next_check = keeper->next_check ?: clock_now() + CHECK_INTERVAL;
    timer_at(&keeper->timer, keeper->next_check);
    return runtime;
}

void probe_keeper_unload(struct probe_keeper *keeper, uint64_t time)
{
    VECTOR_FOREACH (runtime, &keeper->process->runtimes) {
        if ((*runtime)->seen >= time || (*runtime)->unmapped)
            continue;
        coverage_drop_runtime(&keeper->coverage, *runtime);
        end_suspension(*runtime);

        struct probed_file *file = (*runtime)->probed->file;
        bool still_used = false;

        VECTOR_FOREACH (other, &keeper->process->runtimes)
            still_used |= loaded_runtime_file(*other) == file;
        if (file && !still_used)
            probed_file_release(file, &keeper->process->id);
        timer_at(&keeper->timer, 0);
    }
}

void probe_keeper_inherit(struct probe_keeper *child, const struct probe_keeper *parent,
                          uint64_t time)
{
    coverage_inherit(&child->coverage, &parent->coverage, time);
    demand_inherit(child->services->demand, (pid_t)child->process->id.pid,
                   (pid_t)parent->process->id.pid);
    child->process->detailed = parent->process->detailed; /* its code is copied already */
    child->quiet_until = clock_now() + FORK_DELAY;
    child->next_check = clock_now() + CHECK_INTERVAL;
    probe_keeper_update(child, time);
    timer_at(&child->timer, child->quiet_until);
}

void probe_keeper_restore(struct probe_keeper *keeper, const struct earlier_proof *earlier)
{
    coverage_restore(&keeper->coverage, earlier);
    keeper->has_old_detail = true;
    timer_at(&keeper->timer, 0);
}

void probe_keeper_stop(struct probe_keeper *keeper)
{
    timer_cancel(&keeper->timer);
    keeper->asked = NEVER;
    if (keeper->check)
        TAKE(keeper->check)->owner = NULL;
    VECTOR_FOREACH (runtime, &keeper->process->runtimes) {
        if ((*runtime)->probed->file)
            probed_file_release((*runtime)->probed->file, &keeper->process->id);
        end_suspension(*runtime);
    }
}
