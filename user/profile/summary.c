#include "profile/summary.h"

#include "base/clock.h"
#include "base/text.h"
#include "bpf/event.h"
#include "formats/control_protocol.h"
#include "formats/perf_order.h"
#include "profile/places.h"
#include "symbols/symbol_detail.h"

struct command {
    uint32_t pid;
    char name[4 * COMM_SIZE];
    UT_hash_handle hh;
};

struct counting {
    struct summary *summary;
    enum side side;
    const struct perf_data *data;
    size_t event;
    struct places places;
    struct command *commands;
    uint64_t weight; /* of the sample at hand */
};

void summary_free(struct summary *summary)
{
    node_free(&summary->stacks);
    for (int i = 0; i < RANKINGS; i++)
        node_free(&summary->rankings[i]);
}

static void counting_free(struct counting *counting)
{
    struct command *command, *next;

    HASH_ITER (hh, counting->commands, command, next) {
        HASH_DEL(counting->commands, command);
        free(command);
    }
    places_free(&counting->places);
}

static struct command *command_of(struct counting *counting, uint32_t pid)
{
    struct command *command;

    HASH_FIND(hh, counting->commands, &pid, sizeof(pid), command);
    if (!command) {
        command = NEW(struct command);
        *command = (struct command){pid, "[process]"};
        HASH_ADD(hh, counting->commands, pid, sizeof(pid), command);
    }
    return command;
}

static void follow_names(struct counting *counting, const struct perf_event_header *record)
{
    const struct perf_comm_record *comm = (const void *)record;
    const struct perf_task_record *fork = (const void *)record;
    const size_t size = sizeof(counting->commands->name);

    if (record->type == PERF_RECORD_COMM && record->size > sizeof(*comm) && comm->pid == comm->tid)
        text_clean(command_of(counting, comm->pid)->name, size, comm->name,
                   strnlen(comm->name, record->size - sizeof(*comm)));
    if (record->type == PERF_RECORD_FORK && record->size >= sizeof(*fork) &&
        fork->pid != fork->parent_pid && !(record->misc & PERF_RECORD_MISC_FORK_EXEC))
        memcpy(command_of(counting, fork->pid)->name, command_of(counting, fork->parent_pid)->name,
               size);
}

static struct node *pass(struct counting *counting, struct node *node)
{
    const struct amount *all = counting->summary->all;
    uint64_t number = all[SIDE_NOW].samples + all[SIDE_BEFORE].samples;

    if (node->last_sample != number)
        amount_add(&node->total[counting->side], counting->weight);
    node->last_sample = number;
    return node;
}

static struct node *end_in(struct counting *counting, struct node *node)
{
    amount_add(&pass(counting, node)->own[counting->side], counting->weight);
    return node;
}

static void rank(struct counting *counting, enum ranking ranking, const char *raw,
                 const char *runtime)
{
    char name[SYMBOL_TEXT_MAX];

    text_clean(name, sizeof(name), raw, strlen(raw));
    end_in(counting, node_child(&counting->summary->rankings[ranking], name, runtime, ""));
}

static void rank_details(struct counting *counting, const struct place *leaf)
{
    const struct symbol *symbol = leaf->symbol;
    struct cursor facts = symbol_detail_find(symbol, DETAIL_FACTS);
    AUTO_VECTOR span_list lines = {};
    struct span part;

    symbol_lines(symbol, leaf->size, &lines);
    VECTOR_FOREACH (line, &lines) {
        if (span_holds(line, leaf->offset)) {
            AUTO_FREE char *name = xprintf("%s:%lu", line->text, line->number);

            rank(counting, RANKING_LINES, name, leaf->runtime);
            break;
        }
    }
    if (span_find(symbol, DETAIL_PARTS, leaf->offset, &part))
        rank(counting, RANKING_MICRO_OPS, part.text, leaf->runtime);
    if (symbol->class->kind != KIND_TRACE)
        return;

    AUTO(json_decref)
    json_t *shape = facts.left ? json_loadb(facts.data, facts.left, 0, NULL) : NULL;
    const json_t *parent = json_object_get(shape, "parent");

    rank(counting, RANKING_TRACES, symbol->name, leaf->runtime);
    if (parent && !json_is_null(parent))
        rank(counting, RANKING_SIDE_EXITS, symbol->name, leaf->runtime);
}

static void rank_leaf(struct counting *counting, const struct place *leaf)
{
    struct summary *summary = counting->summary;
    struct node *runtime =
        node_child(&summary->rankings[RANKING_RUNTIMES], leaf->runtime, leaf->runtime, "");
    struct node *function =
        node_child(&summary->rankings[RANKING_FUNCTIONS], leaf->function, leaf->runtime, "");

    end_in(counting, runtime);
    end_in(counting, function);
    if (leaf->symbol ? leaf->symbol->class->kind != KIND_INTERPRETED
                     : text_equal(leaf->runtime, RUNTIME_UNNAMED))
        amount_add(&summary->jit[counting->side], counting->weight);
    if (!leaf->symbol)
        return;
    if (leaf->tier[0])
        end_in(counting, node_child(runtime, leaf->tier, leaf->runtime, leaf->tier));
    end_in(counting, node_child(function, leaf->symbol->name, leaf->runtime, leaf->tier));
    rank_details(counting, leaf);
}

static void count(struct counting *counting, const struct perf_sample *sample)
{
    static const struct place kernel = {"[kernel]", RUNTIME_KERNEL, ""};
    struct summary *summary = counting->summary;
    AUTO_VECTOR VECTOR(struct place) frames = {};
    bool from_user = perf_is_from_user(sample->record), user = from_user, has_leaf = from_user;

    counting->weight = MAX(sample->period, 1);
    amount_add(&summary->all[counting->side], counting->weight);
    VECTOR_PUSH(&frames,
                from_user ? places_find(&counting->places, sample->pid, sample->ip) : kernel);
    for (size_t i = 0; i < sample->chain_length; i++) {
        if (sample->chain[i] >= PERF_CONTEXT_MAX)
            user = sample->chain[i] == PERF_CONTEXT_USER;
        else if (user && has_leaf)
            has_leaf = false; /* the chain begins with it again */
        else if (user)
            VECTOR_PUSH(&frames, places_find(&counting->places, sample->pid, sample->chain[i]));
    }

    struct node *node = node_child(pass(counting, &summary->stacks),
                                   command_of(counting, sample->pid)->name, "", "");

    for (size_t i = frames.count; i--;) {
        const struct place *frame = &frames.items[i];

        node = node_child(pass(counting, node), frame->function, frame->runtime, frame->tier);
        pass(counting, node_child(&summary->rankings[RANKING_FUNCTIONS], frame->function,
                                  frame->runtime, ""));
    }
    end_in(counting, node);
    rank_leaf(counting, &frames.items[0]);
}

static int visit(const struct perf_event_header *record, void *context)
{
    struct counting *counting = context;
    struct perf_sample sample;

    spaces_follow(&counting->places.spaces, record);
    follow_names(counting, record);
    if (perf_parse_sample(counting->data, record, &sample) &&
        (size_t)(sample.event - counting->data->events.items) == counting->event)
        count(counting, &sample);
    return 0;
}

int summary_add(struct summary *summary, enum side side, int fd, const char *path,
                struct reason *reason)
{
    AUTO(perf_data_free) struct perf_data *data = NULL;
    CLEANUP(counting_free)
    struct counting counting = {summary, side, .event = SIZE_MAX, .places.recording = path};
    const struct perf_event_header *record;
    struct perf_sample sample;
    int r = perf_data_open(fd, &data, reason);

    while (r >= 0 && counting.event && (r = perf_data_next(data, &record, reason)) > 0)
        if (perf_parse_sample(data, record, &sample))
            counting.event = MIN(counting.event, (size_t)(sample.event - data->events.items));
    if (r < 0)
        return r;
    if (counting.event == SIZE_MAX)
        return refuse(reason, -ENODATA, "it has no samples");
    counting.data = data;
    counting.places.natives.recorded = clock_from_timespec(data->modified);
    summary->has_before |= side == SIDE_BEFORE;
    return perf_order_walk(data, visit, &counting, reason);
}
