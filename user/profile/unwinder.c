#include "profile/unwinder.h"

#include "runtimes/runtime.h"

#define FRAMES_MAX 4096

static struct unwinder *unwinder_of(const struct unwinding *unwinding)
{
    return CONTAINER_OF(unwinding, struct unwinder, unwinding);
}

static const struct range *find(const struct unwinding *unwinding, uint64_t address)
{
    const struct unwinder *unwinder = unwinder_of(unwinding);

    return address_spaces_find_code(unwinder->spaces, unwinder->sample->history, address);
}

static bool is_code(const struct unwinding *unwinding, uint64_t address)
{
    const struct unwinder *unwinder = unwinder_of(unwinding);
    const struct range *range = find(unwinding, address);

    return range ? range->symbol->class->kind != KIND_INTERPRETED
                 : address_spaces_find(unwinder->spaces, unwinder->sample->pid, address) != NULL;
}

static const uint8_t *code_of(const struct unwinding *unwinding, const struct range *range)
{
    struct unwinder *unwinder = unwinder_of(unwinding);

    return code_cache_find(&unwinder->code, unwinder->sample->history, range);
}

static int step_natively(struct unwinder *unwinder, const struct region *region)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    struct machine_frame frame = unwinding->frame;
    uint64_t address = frame_address(&frame);
    const struct build *build = native_files_build(unwinder->natives, region, &address);
    int r = native_files_step(unwinder->natives, region, &unwinding->stack, &unwinding->frame);

    unwinder->stepper = build ? build->runtime : NULL;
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
    const struct region *region =
        address_spaces_find(unwinder->spaces, unwinder->sample->pid, address);
    const struct runtime *runtime = range ? runtime_find(range->symbol->class->runtime) : NULL;
    int r = -ENOENT;

    unwinder->stepper = runtime;
    if (runtime && runtime->unwind)
        return runtime->unwind(unwinding, range) ? 1 : -EFAULT;
    if (range)
        return unwinding_step_plainly(unwinding, range) ? 1 : -EFAULT;
    if (region && !region->object->is_jit)
        r = step_natively(unwinder, region);
    unwinder->unsure |= r == -ENODATA || (region && region->object->is_jit &&
                                          omits_frame_pointer(unwinder->sample->history));
    if (r == -ENOENT || r == -ENODATA)
        return unwinding_follow_frame_pointer(unwinding) ? 1 : -EFAULT;
    return r > 0 && !is_code(unwinding, frame_address(&unwinding->frame)) ? -EFAULT : r;
}

bool unwinder_run(struct unwinder *unwinder, const struct raw_sample *raw,
                  physical_frame_list *frames)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    int r = 1;

    unwinder->sample = &raw->sample;
    unwinder->unsure = false;
    *unwinding = (struct unwinding){raw->stack, raw->registers, 0, find, code_of, is_code};
    while (r > 0 && frames->count < FRAMES_MAX) {
        struct machine_frame before = unwinding->frame;

        unwinding->method_key = 0;
        r = step(unwinder);
        VECTOR_PUSH(frames,
                    (struct physical_frame){frame_address(&before),
                                            unwinding->method_key ? unwinder->stepper : NULL,
                                            unwinding->method_key});
        /* A stack only ever grows one way, so this ends every loop. */
        if (r > 0 && unwinding->frame.registers[REGISTER_SP] + before.interrupted <=
                         before.registers[REGISTER_SP])
            return false;
    }
    return r == 0 && !unwinder->unsure;
}
