#include "profile/sample_filter.h"

#include <fnmatch.h>

#include "base/text.h"
#include "bpf/event.h"

#define LISTED_MAX 12
#define LABEL_SIZE 320

void sample_filter_free(struct sample_filter *filter)
{
    for (size_t i = 0; i < STAGES; i++)
        node_free(&filter->refused[i]);
}

static bool admits_thread(struct sample_filter *filter, const struct sample *sample)
{
    const char *wanted = filter->tasks.thread, *name = sample->thread->name;
    size_t kept = COMM_SIZE - 1; /* of a name, by the kernel */
    pid_t tid;

    if (strcasecmp(wanted, name) == 0 || fnmatch(wanted, name, FNM_CASEFOLD) == 0 ||
        (parse_pid(wanted, &tid) == 0 && (uint32_t)tid == sample->tid))
        return true;
    /* Either may be the name as the kernel has cut it, which is what ps and perf show. */
    if (MIN(strlen(wanted), strlen(name)) != kept || strncasecmp(wanted, name, kept) != 0)
        return false;
    filter->took_cut_name |= strlen(name) == kept;
    return true;
}

static bool admits_pid(const struct sample_filter *filter, const struct sample *sample)
{
    VECTOR_FOREACH (pid, &filter->tasks.pids)
        if ((uint32_t)*pid == sample->pid)
            return true;
    return filter->tasks.pids.count == 0;
}

static bool admits_container(const char *wanted, const char *id)
{
    return id[0] ? strncasecmp(wanted, id, MIN(strlen(wanted), strlen(id))) == 0
                 : strcasecmp(wanted, NO_CONTAINER) == 0;
}

/* If it does not, `label` says what the sample is instead. */
static bool stage_admits(struct sample_filter *filter, enum filter_stage stage,
                         const struct sample *sample, char label[LABEL_SIZE])
{
    const struct task_choice *tasks = &filter->tasks;
    const char *container = sample->process->container;

    label[0] = '\0';
    if (stage == STAGE_TIME)
        return sample->stamp >= filter->since && sample->stamp <= filter->until;
    if (stage == STAGE_EVENT && !filter->events[sample->event])
        snprintf(label, LABEL_SIZE, "%zu", sample->event);
    else if (stage == STAGE_CONTAINER && tasks->container &&
             !admits_container(tasks->container, container))
        snprintf(label, LABEL_SIZE, "%s", container[0] ? container : NO_CONTAINER);
    else if (stage == STAGE_PID && !admits_pid(filter, sample))
        snprintf(label, LABEL_SIZE, "%u (%s)", sample->pid, sample->process->name);
    else if (stage == STAGE_THREAD && tasks->thread && !admits_thread(filter, sample))
        snprintf(label, LABEL_SIZE, "'%s'", sample->thread->name);
    return !label[0];
}

bool sample_filter_admits(struct sample_filter *filter, const struct sample *sample)
{
    char label[LABEL_SIZE];

    /* A stream in the pipe form may bring events that its start had not told of. */
    if (sample->event >= filter->event_count)
        return false;
    for (enum filter_stage stage = 0; stage < STAGES; stage++) {
        if (!stage_admits(filter, stage, sample, label)) {
            amount_add(&node_child(&filter->refused[stage], label, "", "")->own[SIDE_NOW], 1);
            return false;
        }
        filter->passed[stage]++;
    }
    return true;
}

static int compare_busier(const struct node *a, const struct node *b)
{
    return COMPARE(b->own[SIDE_NOW].samples, a->own[SIDE_NOW].samples);
}

char *sample_filter_list_refused(struct sample_filter *filter, enum filter_stage stage)
{
    struct node *refused = &filter->refused[stage];
    struct buffer list = {};
    size_t count = 0;

    HASH_SORT(refused->children, compare_busier);
    NODE_FOREACH (row, refused) {
        if (count++ < LISTED_MAX) {
            buffer_add_text(&list, count > 1 ? ", " : "");
            buffer_add_text(&list, row->name);
        }
    }

    AUTO_FREE char *more = xprintf(" and %zu more", count - LISTED_MAX);

    buffer_add_text(&list, count > LISTED_MAX ? more : "");
    BUFFER_ADD(&list, "");
    return list.data;
}

char *sample_filter_widen_thread(struct sample_filter *filter)
{
    bool is_within = false;

    NODE_FOREACH (thread, &filter->refused[STAGE_THREAD])
        is_within |= strcasestr(thread->name, filter->tasks.thread) != NULL;
    if (filter->passed[STAGE_THREAD] || !is_within)
        return NULL;

    char *pattern = xprintf("*%s*", filter->tasks.thread);

    sample_filter_free(filter);
    *filter = (struct sample_filter){filter->tasks, filter->events, filter->event_count,
                                     filter->since, filter->until};
    filter->tasks.thread = pattern;
    return pattern;
}
