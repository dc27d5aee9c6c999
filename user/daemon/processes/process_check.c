#include "daemon/processes/process_check.h"

#include "capture/startup.h"

/* After this much CPU time a process counts as under way, whatever else can be told of it. */
#define START_UP_CPU_MAX SECOND
/* For a program whose entry point is unusual, so that its having left the linker does not show. */
#define START_UP_TIME_MAX (10 * SECOND)

static bool has_code(struct instance *instance, struct target *target)
{
    struct sink sink = {.flags = RECORD_RUNDOWN, .bytes_max = 1}; /* the first record will do */
    const struct runtime *ops = instance->build->runtime;

    instance->target = target;
    if (!ops->has_code)
        ops->rundown(instance, &sink);

    bool found = ops->has_code ? ops->has_code(instance) : sink.records.count;

    instance->target = NULL;
    record_list_free(&sink.records);
    return found;
}

/* Code is moved by libraries' constructors, or by a program before it starts its runtime. */
static int is_under_way(const struct process_check *check, struct runtime_check *runtime,
                        struct target *target)
{
    int r = check->cpu_time >= check->first_cpu_time + START_UP_CPU_MAX &&
            !runtime->instance.build->runtime->moves_itself;

    if (r == 0) {
        int left = startup_has_left_linker(target);

        if (left > 0 &&
            (runtime->has_names || runtime->instance.build->runtime->starts_without_code))
            r = 1;
        else if (left > 0 || (left == 0 && (check->waited > START_UP_TIME_MAX ||
                                            check->cpu_time >= START_UP_CPU_MAX)))
            r = has_code(&runtime->instance, target);
        else
            r = left;
    }

    const struct instance *instance = &runtime->instance;
    uint64_t code = instance->bias + instance->build->sites.items[0].address;
    int moves = r > 0 ? startup_find_code_mover(target, code, &runtime->unfit) : 0;

    if (moves <= 0)
        runtime->unfit.text[0] = '\0';
    return target->error ?: moves < 0 ? moves : r;
}

static int has_breakpoints(const struct instance *instance, struct target *target)
{
    VECTOR_FOREACH (site, &instance->build->sites) {
        if (site_is_detail(site))
            continue;

        uint8_t code[sizeof(site->code)];
        int r = target_read(target, instance->bias + site->address, code, sizeof(code));

        if (r < 0 || memcmp(code, site->code, sizeof(code)) == 0)
            return r;
    }
    return 1;
}

static void run(struct job *job)
{
    struct process_check *check = CONTAINER_OF(job, struct process_check, job);
    CLEANUP(target_close) struct target target = kernel_target(check->kernel, &check->id);

    check->cpu_time = kernel_cpu_time(check->kernel, (pid_t)check->id.pid);
    check->cpu_read = clock_now();
    VECTOR_FOREACH (runtime, &check->runtimes)
        runtime->answer = runtime->question == CHECK_UNDER_WAY
                              ? is_under_way(check, runtime, &target)
                              : has_breakpoints(&runtime->instance, &target);
}

struct process_check *process_check_new(const struct process *process, struct kernel *kernel,
                                        uint64_t since, void (*finish)(struct job *job))
{
    struct process_check *check = NEW(struct process_check);

    check->job = (struct job){run,
                              finish,
                              LANE_CHECK,
                              {since, "checking its probes", (pid_t)process->id.pid, process->uid}};
    check->kernel = kernel;
    check->id = process->id;
    return check;
}

void process_check_ask(struct process_check *check, const struct loaded_runtime *runtime,
                       enum check_question question)
{
    struct probed_build *probed = runtime->probed;

    probed->references++;
    VECTOR_PUSH(&check->runtimes, (struct runtime_check){probed,
                                                         {probed->build, runtime->instance.bias},
                                                         question,
                                                         runtime->unconfirmed_since != NEVER});
}

void process_check_free(struct process_check *check)
{
    VECTOR_FOREACH (runtime, &check->runtimes) {
        if (runtime->instance.state)
            runtime->instance.build->runtime->release(&runtime->instance);
        probed_build_unref(runtime->probed);
    }
    free(check->runtimes.items);
    free(check);
}
