#include "profile/views/naming_tally.h"

#include "base/text.h"
#include "journal/process_history.h"

#define UNNAMED_KEPT 1024
#define UNNAMED_TOLD 10 /* at a time */

static void count_unnamed(struct naming_tally *tally, const struct sample *sample, bool is_served)
{
    VECTOR_FOREACH (process, &tally->unnamed) {
        if (process->pid == sample->pid && process->serial == sample->process->serial) {
            process->samples++;
            return;
        }
    }
    if (tally->unnamed.count == UNNAMED_KEPT)
        return;

    const char *advice = address_spaces_advice(tally->spaces, sample->pid);

    /* A process that is served has a few such samples as it starts, and its runtime's row. */
    VECTOR_PUSH(&tally->unnamed, (struct unnamed_process){sample->pid, sample->process->serial,
                                                          xstrdup(sample->process->name), advice,
                                                          !is_served || advice, 1});
}

static int add(struct sample_view *view, const struct sample *sample)
{
    struct naming_tally *tally = CONTAINER_OF(view, struct naming_tally, view);
    const struct frame *leaf = sample->frames.items;
    const struct symbol *symbol = leaf->code.symbol;
    const char *runtime = symbol            ? symbol->class->runtime
                          : sample->history ? sample->history->runtime
                                            : NULL;
    struct runtime_tally *row = NULL;
    bool has_gap = false, has_jit = false, has_name = false;

    tally->stacks += sample->unwound;
    tally->cut_stacks += sample->unwound && sample->cut;
    VECTOR_FOREACH (frame, &sample->frames) {
        has_gap |= frame->address == GAP_ADDRESS;
        has_jit |= frame->kind == FRAME_JIT;
        has_name |= frame->code.symbol && frame->address != GAP_ADDRESS;
    }
    tally->stacks_with_gaps += has_gap;
    tally->total.named += has_name;
    tally->total.unnamed += has_jit && !has_name;
    if (leaf->kind == FRAME_NATIVE || leaf->kind == FRAME_KERNEL)
        return 0;
    VECTOR_FOREACH (item, &tally->runtimes)
        if (text_equal(item->runtime ?: "", runtime ?: ""))
            row = item;
    row = row ?: VECTOR_PUSH(&tally->runtimes, (struct runtime_tally){runtime});
    if (!symbol && !has_name)
        count_unnamed(tally, sample, runtime);
    row->samples++;
    row->named += symbol && !leaf->hides_method;
    row->inferred += symbol && !leaf->hides_method && leaf->code.time > sample->time;
    return 0;
}

struct naming_tally naming_tally_new(void)
{
    return (struct naming_tally){.view = {add}};
}

void naming_tally_free(struct naming_tally *tally)
{
    free(tally->runtimes.items);
    VECTOR_FOREACH (process, &tally->unnamed)
        free(process->name);
    free(tally->unnamed.items);
}

static int compare_samples(const void *a, const void *b)
{
    return COMPARE(((const struct unnamed_process *)b)->samples,
                   ((const struct unnamed_process *)a)->samples);
}

void naming_tally_log_unnamed(struct naming_tally *tally)
{
    unsigned told = 0;

    VECTOR_SORT(&tally->unnamed, compare_samples);
    VECTOR_FOREACH (process, &tally->unnamed) {
        if (!process->needs_telling || told++ >= UNNAMED_TOLD)
            continue;
        process->needs_telling = false;
        if (process->advice)
            log_message("pid %u (%s) has JIT code with no names: %s", process->pid, process->name,
                        process->advice);
        else
            log_message("pid %u (%s) has JIT code with no names; see jitsym doctor %u",
                        process->pid, process->name, process->pid);
    }
}

void naming_tally_log(struct naming_tally *tally)
{
    uint64_t whole = tally->stacks - tally->cut_stacks;

    if (tally->stacks)
        log_message("unwound %lu of %lu stacks to their root (%.1f%%)", whole, tally->stacks,
                    100.0 * (double)whole / (double)tally->stacks);
    if (tally->stacks_with_gaps)
        log_message("%lu stacks have " GAP_NAME " where callers could not be found",
                    tally->stacks_with_gaps);
    VECTOR_FOREACH (row, &tally->runtimes) {
        AUTO_FREE char *inferred =
            xprintf(", %lu of them inferred from a later rundown", row->inferred);

        if (row->runtime)
            log_message("%s: named %lu of %lu JIT samples (%.1f%%)%s", row->runtime, row->named,
                        row->samples, 100.0 * (double)row->named / (double)row->samples,
                        row->inferred ? inferred : "");
        else
            log_message("%lu JIT samples are of processes that jitsymd did not serve",
                        row->samples);
    }
    naming_tally_log_unnamed(tally);
    if (tally->runtimes.count == 0)
        log_message("no sample is in JIT code");
}
