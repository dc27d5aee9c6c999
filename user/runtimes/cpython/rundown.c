/*
 * Lists the executors of each interpreter. Most side exits have no code object, so the walk starts
 * from the executors that do, and follows their exits.
 */
#include "runtimes/cpython/cpython.h"

#define INTERPRETERS_MAX 1024
#define EXECUTORS_MAX (256 * KIB)
#define TAIL_WORDS 512 /* the list is somewhere in this last part of PyInterpreterState */
#define EXTENDED_ARG_3_13 71
#define JUMP_BACKWARD_3_13 77

struct listed {
    uint64_t executor;
    bool is_root, queued;
};

struct walk {
    struct cpython_copier copier;
    struct instance *instance;
    struct sink *sink;
    VECTOR(struct listed) listed;
    VECTOR(struct cpython_origin) queue;
};

static void walk_free(struct walk *walk)
{
    free(walk->copier.copy);
    free(walk->listed.items);
    free(walk->queue.items);
}

static int compare_listed(const void *a, const void *b)
{
    return COMPARE(((const struct listed *)a)->executor, ((const struct listed *)b)->executor);
}

static bool read_valid(struct walk *walk, uint64_t executor, struct cpython_header *ret)
{
    return executor && cpython_read_header(&walk->copier, executor, ret) && ret->valid & 1 &&
           ret->uops > 1;
}

static bool list(struct walk *walk, uint64_t executor)
{
    struct cpython_header header;

    if (walk->listed.count == EXECUTORS_MAX || !read_valid(walk, executor, &header))
        return false;

    /* 3.13 puts side exits in the bytecode too, but only loops start at a backward jump. */
    bool is_root =
        header.code && (walk->copier.layout->minor > 13 || header.opcode == JUMP_BACKWARD_3_13 ||
                        header.opcode == EXTENDED_ARG_3_13);

    VECTOR_PUSH(&walk->listed, (struct listed){executor, is_root});
    return true;
}

/* Finds and lists its executor_list_head, or from 3.15 its executor_ptrs and executor_count. */
static int list_interpreter(struct walk *walk, uint64_t interpreter)
{
    const struct cpython_layout *layout = walk->copier.layout;
    struct target *target = walk->copier.target;
    uint64_t words[TAIL_WORDS], executor;
    size_t before = walk->listed.count;

    if (PEEK(target, interpreter + layout->Interpreter.size - sizeof(words), words))
        return -EFAULT;
    for (size_t i = 0; i + 2 < TAIL_WORDS && walk->listed.count == before; i++) {
        if (layout->minor < 15) {
            for (executor = words[i]; list(walk, executor);)
                if (PEEK(target, executor + layout->Executor.next, executor))
                    break;
        } else if (words[i] && words[i + 1] <= words[i + 2] && words[i + 2] <= EXECUTORS_MAX) {
            for (size_t k = 0; k < words[i + 1]; k++)
                if (PEEK(target, words[i] + k * sizeof(executor), executor) ||
                    (!list(walk, executor) && k > 1 && walk->listed.count == before))
                    break;
        }
    }
    return 0;
}

/* A list that changes while it is read, or is damaged, can give an executor twice. */
static void sort_listed(struct walk *walk)
{
    size_t count = 0;

    VECTOR_SORT(&walk->listed, compare_listed);
    VECTOR_FOREACH (listed, &walk->listed)
        if (!count || compare_listed(listed, &walk->listed.items[count - 1]) != 0)
            walk->listed.items[count++] = *listed;
    walk->listed.count = count;
}

static void enqueue(struct walk *walk, struct listed *listed, struct cpython_origin origin)
{
    origin.executor = listed->executor;
    listed->queued = true;
    VECTOR_PUSH(&walk->queue, origin);
}

static void visit(struct walk *walk, struct cpython_origin origin)
{
    struct cpython_copy *copy = walk->copier.copy;
    struct cpython_header *header = &copy->header, again;
    struct raw_exit exit;

    sink_stamp(walk->sink);
    if (!read_valid(walk, origin.executor, header))
        return;
    if (header->code) {
        origin.code = header->code;
        origin.offset = header->index;
    }
    copy->origin = origin;
    cpython_copy_executor(&walk->copier);
    /* One that was freed meanwhile may have been read as half of another. */
    if (!read_valid(walk, origin.executor, &again) || again.start != header->start ||
        again.code != header->code || again.uops != header->uops)
        return;

    AUTO_FREE uint64_t *codes = must_have(calloc(header->exits + 1, sizeof(*codes)));

    cpython_load(walk->instance, copy, walk->sink, codes);
    for (int i = 0;
         i < (int)header->exits && cpython_read_exit(&walk->copier, origin.executor, i, &exit);
         i++) {
        struct listed *child =
            VECTOR_SEARCH(&walk->listed, &(struct listed){exit.executor}, compare_listed);

        if (child && !child->queued)
            enqueue(walk, child,
                    (struct cpython_origin){.code = codes[i] ?: origin.code,
                                            .parent = origin.executor,
                                            .offset = codes[i] ? (int)exit.target : CPYTHON_UNKNOWN,
                                            .exit = i});
    }
}

static void visit_queue(struct walk *walk)
{
    for (size_t i = 0; i < walk->queue.count && !sink_is_full(walk->sink); i++)
        visit(walk, walk->queue.items[i]);
    walk->queue.count = 0;
}

int cpython_rundown(struct instance *instance, struct sink *sink)
{
    const struct cpython_layout *layout = (const void *)instance->build->layout;
    struct target *target = instance->target;
    uint64_t interpreter;

    if (!instance->build->sites.count)
        return 0; /* it has no JIT */

    CLEANUP(walk_free)
    struct walk walk = {{target, layout, NEW(struct cpython_copy)}, instance, sink};

    if (PEEK(target, instance->bias + layout->runtime + layout->interpreters_head, interpreter))
        return -EFAULT;
    for (int i = 0; interpreter && i < INTERPRETERS_MAX && walk.listed.count < EXECUTORS_MAX; i++)
        if (list_interpreter(&walk, interpreter) < 0 ||
            PEEK(target, interpreter + layout->Interpreter.next, interpreter))
            return -EFAULT;
    if (walk.listed.count)
        instance->note.text[0] = '\0';
    else if (!instance->state)
        reason_set(&instance->note,
                   "its JIT is off, or has compiled nothing yet; PYTHON_JIT=1 turns it on");
    cpython_forget_stubs(instance);
    sort_listed(&walk);
    VECTOR_FOREACH (listed, &walk.listed)
        if (listed->is_root)
            enqueue(&walk, listed, (struct cpython_origin){});
    visit_queue(&walk);
    /* Then the executors that were not reached from any loop. */
    VECTOR_FOREACH (listed, &walk.listed) {
        if (!listed->queued)
            enqueue(&walk, listed, (struct cpython_origin){});
        visit_queue(&walk);
    }
    return 0;
}
