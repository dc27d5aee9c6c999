#include "profile/unwinder.h"

#include "base/hash.h"
#include "runtimes/runtime.h"
#include "symbols/symbol_detail.h"

#define FRAMES_MAX 4096
/* A bytecode's handler, and the interpreter's frame that has its function. */
#define LEAF_FRAMES 2
#define WORD 8

/* The call frame information that came with a piece of JIT code. */
struct own_cfi {
    struct symbol *symbol;
    struct cfi *cfi;
    UT_hash_handle hh;
};

static struct unwinder *unwinder_of(const struct unwinding *unwinding)
{
    return CONTAINER_OF(unwinding, struct unwinder, unwinding);
}

static const struct range *find(const struct unwinding *unwinding, uint64_t address)
{
    const struct unwinder *unwinder = unwinder_of(unwinding);

    return address_spaces_find_code(unwinder->spaces, unwinder->sample->history, address);
}

static const struct region *find_region(const struct unwinder *unwinder, uint64_t address)
{
    return address_spaces_find(unwinder->spaces, unwinder->sample->pid, address);
}

static bool is_code(const struct unwinding *unwinding, uint64_t address)
{
    const struct range *range = find(unwinding, address);

    return range ? range->symbol->class->kind != KIND_INTERPRETED
                 : find_region(unwinder_of(unwinding), address) != NULL;
}

static struct machine_code code_at(const struct unwinding *unwinding, uint64_t address)
{
    struct unwinder *unwinder = unwinder_of(unwinding);
    const struct range *range = find(unwinding, address);

    if (range) {
        uint8_t *bytes = code_cache_find(&unwinder->code, unwinder->sample->history, range);

        return (struct machine_code){bytes, bytes ? range->size : 0, range->start};
    }

    const struct region *region = find_region(unwinder, address);

    return region && !region->object->is_jit ? native_files_code(unwinder->natives, region, address)
                                             : (struct machine_code){};
}

void unwinder_free(struct unwinder *unwinder)
{
    HASH_FREE(unwinder->own_cfis, own, {
        symbol_unref(own->symbol);
        cfi_free(own->cfi);
    });
    unwinding_free(&unwinder->unwinding);
    code_cache_free(&unwinder->code);
}

static void begin(struct unwinder *unwinder, const struct raw_sample *raw)
{
    unwinder->sample = &raw->sample;
    unwinder->unwinding = (struct unwinding){find,
                                             code_at,
                                             is_code,
                                             raw->stack,
                                             raw->registers,
                                             raw->frozen,
                                             .frozen_callers = unwinder->unwinding.frozen_callers,
                                             .rules = unwinder->unwinding.rules};
}

/* That of the code, or for code that has no name, that of the process. */
static const struct runtime *runtime_of(const struct unwinder *unwinder, const struct range *range)
{
    const struct process_history *history = unwinder->sample->history;
    const char *name = range ? range->symbol->class->runtime : history ? history->runtime : NULL;

    return name ? runtime_find(name) : NULL;
}

static bool keeps_frame_pointer(const struct runtime *runtime, struct unwinding *unwinding,
                                const struct range *range)
{
    return runtime && runtime->keeps_frame_pointer &&
           runtime->keeps_frame_pointer(unwinding, range);
}

/* As cfi_step(). `ret_interpreter` is the runtime, if any, that was shown the frame. */
static int step_natively(struct unwinder *unwinder, const struct region *region,
                         const struct runtime **ret_interpreter)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    struct machine_frame frame = unwinding->frame;
    uint64_t address = frame_address(&frame);
    const struct build *build = native_files_build(unwinder->natives, region, &address);
    int r = native_files_step(unwinder->natives, region, &unwinding->stack, &unwinding->frame);

    *ret_interpreter = build ? build->runtime : NULL;
    if (r > 0 && build && !build->runtime->read_native_frame(unwinding, build, address, &frame))
        return -EFAULT;
    return r > 0 && !is_code(unwinding, frame_address(&unwinding->frame)) ? -EFAULT : r;
}

/* LLVM's linker gives a procedure linkage table neither call frames nor symbols. */
static bool step_out_of_linkage(struct unwinder *unwinder, const struct region *region)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    const uint64_t *registers = unwinding->frame.registers;
    struct machine_code jump = {(uint8_t[ARCH_LINKAGE_JUMP_SIZE]){}, ARCH_LINKAGE_JUMP_SIZE,
                                registers[REGISTER_PC]};

    return unwinding->frame.interrupted && native_files_read(unwinder->natives, region, &jump) &&
           arch_is_linkage_jump(&jump) && unwinding_return_at_once(unwinding);
}

static bool step_by_own_cfi(struct unwinder *unwinder, const struct range *range)
{
    struct cursor section = symbol_detail_find(range->symbol, DETAIL_CALL_FRAME);
    struct unwinding *unwinding = &unwinder->unwinding;
    struct machine_frame caller = unwinding->frame;
    struct own_cfi *own;

    if (!section.left)
        return false;
    HASH_FIND_PTR(unwinder->own_cfis, &range->symbol, own);
    if (!own) {
        own = NEW(struct own_cfi);
        *own = (struct own_cfi){symbol_ref(range->symbol),
                                cfi_from_section(section.data, section.left)};
        HASH_ADD_PTR(unwinder->own_cfis, symbol, own);
    }
    if (cfi_step(own->cfi, frame_address(&caller) - range->start, &unwinding->stack, &caller) <=
            0 ||
        !is_code(unwinding, frame_address(&caller)))
        return false;
    unwinding->frame = caller;
    return true;
}

/* Code can jump within itself by a return. What it leaves in the link register is no caller. */
static void forget_own_link(struct unwinding *unwinding)
{
    uint64_t *link = &unwinding->frame.registers[REGISTER_RETURN];

    if (REGISTER_RETURN == REGISTER_PC || !*link)
        return;

    struct machine_code code = code_at(unwinding, frame_address(&unwinding->frame));

    if (*link > code.address && *link - code.address < code.size &&
        !arch_follows_call(&code, *link))
        *link = 0;
}

/* 1 at the caller, 0 at the root, or negative. */
static int step(struct unwinder *unwinder, const struct range *range,
                const struct runtime **ret_interpreter)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    const struct runtime *runtime = *ret_interpreter = runtime_of(unwinder, range);
    const struct region *region =
        range ? NULL : find_region(unwinder, frame_address(&unwinding->frame));
    bool is_native = region && !region->object->is_jit;

    if (range && runtime && runtime->unwind)
        return runtime->unwind(unwinding, range) ? 1 : -EFAULT;
    if (range && step_by_own_cfi(unwinder, range))
        return 1;
    if (is_native) {
        int r = step_natively(unwinder, region, ret_interpreter);

        if (r != -ENOENT)
            return r;
    } else if (!range && runtime && runtime->unwind) {
        return -EFAULT; /* its frame pointer may hold anything */
    }
    forget_own_link(unwinding);
    if (is_native && step_out_of_linkage(unwinder, region))
        return 1;
    return unwinding_step_plainly(unwinding, keeps_frame_pointer(runtime, unwinding, range))
               ? 1
               : -EFAULT;
}

static bool was_replaced(const struct unwinder *unwinder, const struct range *range,
                         const struct range *callee)
{
    const struct runtime *runtime = range && callee ? runtime_of(unwinder, callee) : NULL;

    return runtime && runtime->replaces && runtime->replaces(callee->symbol, range->symbol);
}

/*
 * While a probe is being handled, the thread seems to be past the breakpoint, though the
 * instruction under that has not run. It matters if that is a function's first push, and no longer
 * than the breakpoint. Then the return address is on top, where the pushed register would be.
 */
static void back_out_of_probe(struct unwinder *unwinder)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    struct machine_frame before = unwinding->frame, caller;
    uint64_t pc = before.registers[REGISTER_PC] -= ARCH_BREAKPOINT_SIZE;
    const struct region *region = find_region(unwinder, pc);
    struct machine_code covered = {(uint8_t[ARCH_BREAKPOINT_SIZE]){}, ARCH_BREAKPOINT_SIZE, pc};

    caller = before;
    if (region && !region->object->is_jit &&
        native_files_read(unwinder->natives, region, &covered) && arch_is_push(&covered) &&
        native_files_step(unwinder->natives, region, &unwinding->stack, &caller) > 0 &&
        caller.registers[REGISTER_SP] == before.registers[REGISTER_SP] + WORD &&
        is_code(unwinding, frame_address(&caller)))
        unwinding->frame = before;
}

bool unwinder_run(struct unwinder *unwinder, const struct raw_sample *raw,
                  physical_frame_list *frames)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    uint64_t highest = 0, previous = 0;
    int r = 1;

    begin(unwinder, raw);
    if (raw->in_kernel)
        back_out_of_probe(unwinder);
    while (r > 0 && frames->count < (unwinder->finds_only_leaf ? LEAF_FRAMES : FRAMES_MAX)) {
        uint64_t address = frame_address(&unwinding->frame),
                 sp = unwinding->frame.registers[REGISTER_SP];
        const struct range *range = find(unwinding, address);
        const struct runtime *interpreter;

        if (unwinder->finds_only_leaf && range && range->symbol->class->kind == KIND_FUNCTION) {
            VECTOR_PUSH(frames, (struct physical_frame){address});
            return false;
        }
        /* A stack only ever grows one way. A rule may have lost the pointer, and then it is 0. */
        if (sp && (sp < highest || (sp == highest && address == previous)))
            return false;
        previous = address;
        highest = unwinding->frame.interrupted ? 0 : MAX(highest, sp);
        unwinding->method_key = unwinding->bytecode = unwinding->frozen_callers.count = 0;
        unwinding->skipped = false;

        const uint64_t *registers = unwinding->frame.registers;
        uint64_t fp = registers[REGISTER_FP];

        r = step(unwinder, range, &interpreter);
        if (!was_replaced(unwinder, range, unwinding->callee))
            VECTOR_PUSH(frames,
                        (struct physical_frame){address, unwinding->method_key ? interpreter : NULL,
                                                unwinding->method_key, unwinding->bytecode,
                                                r > 0 ? registers[REGISTER_SP] : 0,
                                                r > 0 && registers[REGISTER_FP] != fp ? fp : 0});
        VECTOR_FOREACH (caller, &unwinding->frozen_callers)
            VECTOR_PUSH(frames, *caller)->interpreter = caller->method_key ? interpreter : NULL;
        if (r > 0 && unwinding->skipped)
            VECTOR_PUSH(frames, (struct physical_frame){GAP_ADDRESS});
        unwinding->callee = range;
    }
    return r == 0;
}

/* Whether the frame's instructions show that the frame pointer is not its own. */
static bool lacks_frame_pointer(struct unwinding *unwinding)
{
    bool is_known = false;

    for (enum frame_path path = PATH_TO_RETURN; path <= PATH_FROM_ENTRY; path += PATH_FROM_ENTRY) {
        const struct frame_rule *rule = unwinding_rule(unwinding, path);

        if (rule && origin_is_word_at(&rule->registers[REGISTER_PC], REGISTER_FP, WORD))
            return false;
        is_known |= rule != NULL;
    }
    return is_known;
}

bool unwinder_check_chain(struct unwinder *unwinder, const struct raw_sample *raw,
                          physical_frame_list *frames, bool *ret_changed)
{
    struct unwinding *unwinding = &unwinder->unwinding;
    const address_list *chain = &raw->chain;

    begin(unwinder, raw);
    *ret_changed = false;
    for (size_t i = 0; i < chain->count; i++) {
        uint64_t address = chain->items[i], next = i + 1 < chain->count ? chain->items[i + 1] : 0;
        const struct range *range = find(unwinding, address - (i > 0));
        const struct runtime *runtime = runtime_of(unwinder, range);
        bool replaced = was_replaced(unwinder, range, unwinding->callee);

        unwinding->frame =
            (struct machine_frame){.registers[REGISTER_PC] = address, .interrupted = i == 0};
        unwinding->callee = range;
        /* A return address is past its call, and may be of another line or inlined function. */
        if (i > 0 && range && symbol_has_debug_data(range->symbol)) {
            address--;
            *ret_changed = true;
        }
        if (!replaced)
            VECTOR_PUSH(frames, (struct physical_frame){address});
        /* Native code is left as perf has it, but for a leaf that JIT code may have called. */
        if (!runtime || !runtime->keeps_frame_pointer ||
            (!range && (i > 0 || !find(unwinding, next - 1))))
            continue;
        if (!replaced &&
            (keeps_frame_pointer(runtime, unwinding, range) || !lacks_frame_pointer(unwinding)))
            continue;
        *ret_changed = true;
        if (!is_code(unwinding, next - 1))
            return false;
        VECTOR_PUSH(frames, (struct physical_frame){GAP_ADDRESS});
    }
    return true;
}
