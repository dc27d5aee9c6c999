#include "profile/unwinder.h"

#include "journal/history_code.h"
#include "runtimes/runtime.h"

#define FRAMES_MAX 4096

/* The code of one range; or with a start of 0, a note that a history's code has been fetched. */
struct kept_code {
    struct code_key {
        uint64_t time, start;
    } key;
    UT_hash_handle hh;
    uint8_t bytes[];
};

void unwinder_free(struct unwinder *unwinder)
{
    struct kept_code *code, *next;

    HASH_ITER (hh, unwinder->code, code, next) {
        HASH_DEL(unwinder->code, code);
        free(code);
    }
    natives_free(&unwinder->natives);
    free(unwinder->chain.items);
}

static struct unwinder *unwinder_of(const struct unwinding *unwinding)
{
    return CONTAINER_OF(unwinding, struct unwinder, unwinding);
}

static const struct range *find(const struct unwinding *unwinding, uint64_t address)
{
    const struct unwinder *unwinder = unwinder_of(unwinding);

    return spaces_find_code(unwinder->spaces, unwinder->history, address);
}

static bool is_code(const struct unwinding *unwinding, uint64_t address)
{
    const struct unwinder *unwinder = unwinder_of(unwinding);
    const struct range *range = find(unwinding, address);

    return range ? range->symbol->class->kind != KIND_INTERPRETED
                 : spaces_find(unwinder->spaces, unwinder->pid, address) != NULL;
}

static struct kept_code *find_code(const struct unwinder *unwinder, struct code_key key)
{
    struct kept_code *code;

    HASH_FIND(hh, unwinder->code, &key, sizeof(key), code);
    return code;
}

static void keep(struct unwinder *unwinder, struct code_key key, const void *bytes, size_t size)
{
    if (find_code(unwinder, key))
        return;

    struct kept_code *code = xmalloc(sizeof(*code) + size);

    code->key = key;
    memcpy(code->bytes, bytes, size);
    HASH_ADD(hh, unwinder->code, key, sizeof(key), code);
}

static void on_code(const struct code_request *request, const void *bytes, void *context)
{
    keep(context, (struct code_key){request->range.time, request->range.start}, bytes,
         request->range.size);
}

/* All at once, since each search goes through the whole store. */
static void fetch_code(struct unwinder *unwinder)
{
    const struct process_history *history = unwinder->history;
    CLEANUP(table_free) struct table table = table_copy(&history->table);
    AUTO_VECTOR code_request_list requests = {};

    TABLE_FOREACH (range, &table)
        VECTOR_PUSH(&requests, (struct code_request){history, *range});
    for (size_t i = history->records_done; i < history->records.count; i++) {
        const struct range *range = table_arrive(&table, &history->records.items[i]);

        if (range)
            VECTOR_PUSH(&requests, (struct code_request){history, *range});
    }
    history_code_fetch(unwinder->state_directory, &requests, on_code, unwinder);
}

static const uint8_t *code_of(const struct unwinding *unwinding, const struct range *range)
{
    struct unwinder *unwinder = unwinder_of(unwinding);
    struct code_key fetched = {(uintptr_t)unwinder->history};

    if (!find_code(unwinder, fetched)) {
        keep(unwinder, fetched, "", 0);
        fetch_code(unwinder);
    }

    const struct kept_code *code =
        find_code(unwinder, (struct code_key){range->time, range->start});

    return code ? code->bytes : NULL;
}

static int step_natively(struct unwinder *unwinder, const struct region *region)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    struct machine_frame frame = unwinding->frame;
    uint64_t address = frame_address(&frame);
    const struct build *build = natives_build(&unwinder->natives, region, &address);
    int r = natives_step(&unwinder->natives, region, &unwinding->stack, &unwinding->frame);

    if (r > 0 && build && !build->runtime->read_native_frame(unwinding, build, address, &frame))
        return -EFAULT;
    return r;
}

static bool omits_frame_pointer(const struct process_history *history)
{
    const struct runtime *runtime =
        history && history->runtime ? runtime_find(history->runtime) : NULL;

    return runtime && runtime->unwind;
}

/* 1 at the caller, 0 at the root, or negative. */
static int step(struct unwinder *unwinder)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    uint64_t address = frame_address(&unwinding->frame);
    const struct range *range = find(unwinding, address);
    const struct region *region = spaces_find(unwinder->spaces, unwinder->pid, address);
    const struct runtime *runtime = range ? runtime_find(range->symbol->class->runtime) : NULL;
    int r = -ENOENT;

    if (runtime && runtime->unwind)
        return runtime->unwind(unwinding, range) ? 1 : -EFAULT;
    if (range)
        return unwinding_step_plainly(unwinding, range) ? 1 : -EFAULT;
    if (region && !region->backing->is_jit)
        r = step_natively(unwinder, region);
    unwinder->unsure |= r == -ENODATA || (region && region->backing->is_jit &&
                                          omits_frame_pointer(unwinder->history));
    if (r == -ENOENT || r == -ENODATA)
        return unwinding_follow_frame_pointer(unwinding) ? 1 : -EFAULT;
    return r > 0 && !is_code(unwinding, frame_address(&unwinding->frame)) ? -EFAULT : r;
}

bool unwinder_run(struct unwinder *unwinder, const struct process_history *history,
                  const struct perf_sample *sample)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    struct machine_frame frame = {.interrupted = true};
    int r = 1;

    arch_take_registers(sample->event->attr.sample_regs_user, sample->registers, frame.registers);
    unwinder->history = history;
    unwinder->unsure = false;
    unwinder->pid = sample->pid;
    unwinder->chain.count = 0;
    *unwinding = (struct unwinding){
        {frame.registers[REGISTER_SP], sample->stack}, frame, 0, find, code_of, is_code};
    while (r > 0 && unwinder->chain.count < FRAMES_MAX) {
        struct machine_frame before = unwinding->frame;

        VECTOR_PUSH(&unwinder->chain, frame_address(&before));
        unwinding->method_key = 0;
        r = step(unwinder);

        const struct range *method = find(unwinding, unwinding->method_key);

        if (method && method->symbol->class->kind == KIND_INTERPRETED)
            unwinder->chain.items[unwinder->chain.count - 1] = method->start;
        if (r > 0 && unwinding->frame.registers[REGISTER_SP] + before.interrupted <=
                         before.registers[REGISTER_SP])
            return false;
    }
    return r == 0 && !unwinder->unsure;
}
