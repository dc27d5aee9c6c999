#include "profile/views/naming_tally.h"

#include "base/text.h"
#include "journal/process_history.h"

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
}

void naming_tally_log(const struct naming_tally *tally)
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
            log_message("%lu JIT samples are of processes that jitsymd did not serve; see jitsym "
                        "doctor PID",
                        row->samples);
    }
    if (tally->runtimes.count == 0)
        log_message("no sample is in JIT code");
}
