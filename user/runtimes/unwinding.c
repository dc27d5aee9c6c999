#include "runtimes/unwinding.h"

#include "base/hash.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define RULES_KEPT 131072

struct cached_rule {
    uint64_t key; /* where the instruction is in the copy of the code, and the path */
    bool found;
    struct frame_rule rule;
    UT_hash_handle hh;
};

static void forget_rules(struct unwinding *unwinding)
{
    HASH_FREE(unwinding->rules, cached);
}

void unwinding_free(struct unwinding *unwinding)
{
    forget_rules(unwinding);
    free(unwinding->frozen_callers.items);
    unwinding->frozen_callers = (physical_frame_list){};
}

/* Some code holds many stubs, each with an entry of its own. */
static uint64_t entry_of(const struct unwinding *unwinding, const struct machine_code *code)
{
    uint64_t address = frame_address(&unwinding->frame);
    const struct range *range = unwinding->find(unwinding, address);
    struct span stub;

    return range && span_find(range->symbol, DETAIL_STUBS, address - range->start, &stub)
               ? range->start + stub.offset
               : code->address;
}

const struct frame_rule *unwinding_rule(struct unwinding *unwinding, enum frame_path path)
{
    struct machine_code code = unwinding->code(unwinding, frame_address(&unwinding->frame));
    uint64_t pc = unwinding->frame.registers[REGISTER_PC];
    struct cached_rule *cached;

    if (!code.size)
        return NULL;

    uint64_t key = (uintptr_t)(code.bytes + (pc - code.address)) * (PATH_FROM_ENTRY + 1) + path;

    HASH_FIND(hh, unwinding->rules, &key, sizeof(key), cached);
    if (!cached) {
        if (HASH_COUNT(unwinding->rules) == RULES_KEPT)
            forget_rules(unwinding);
        cached = NEW(struct cached_rule);
        cached->key = key;
        cached->found = frame_rule_find(&code, entry_of(unwinding, &code), pc, path, &cached->rule);
        HASH_ADD(hh, unwinding->rules, key, sizeof(key), cached);
    }
    return cached->found ? &cached->rule : NULL;
}

bool unwinding_return(struct unwinding *unwinding, uint64_t slot, bool saved_fp)
{
    struct machine_frame caller = unwinding->frame;
    uint64_t *registers = caller.registers, address;

    if (slot < registers[REGISTER_SP] || slot % WORD ||
        !stack_read(&unwinding->stack, slot, &address) ||
        (saved_fp && !stack_read(&unwinding->stack, slot - WORD, &registers[REGISTER_FP])))
        return false;
    registers[REGISTER_SP] = slot + WORD;
    frame_return_to(&caller, &unwinding->stack, address);
    if (!unwinding->is_code(unwinding, frame_address(&caller)))
        return false;
    unwinding->frame = caller;
    return true;
}

bool unwinding_follow_rule(struct unwinding *unwinding, const struct frame_rule *rule)
{
    const struct origin *fp = &rule->registers[REGISTER_FP];
    struct machine_frame caller = {};

    for (int i = 0; i < ARCH_REGISTERS; i++)
        if (ARCH_CALLEE_SAVED >> i & 1 || i == REGISTER_SP)
            caller.registers[i] = unwinding_value(unwinding, &rule->registers[i]);
    caller.registers[REGISTER_PC] = unwinding_return_address(unwinding, rule);
    if (!unwinding->is_code(unwinding, frame_address(&caller)))
        return false;
    if (fp->base == REGISTER_SP && fp->loads == 0) {
        uint64_t link = unwinding_value(unwinding, &rule->frame_words[FRAME_WORDS_BELOW]);

        unwinding->stack.pending_address = caller.registers[REGISTER_FP];
        unwinding->stack.pending_word = link;
    }
    unwinding->frame = caller;
    return true;
}

bool unwinding_return_at_once(struct unwinding *unwinding)
{
    const struct frame_rule rule = frame_rule_at_entry();

    return unwinding_follow_rule(unwinding, &rule);
}

bool unwinding_follow_return(struct unwinding *unwinding)
{
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_RETURN);

    return rule && rule->exit == EXIT_RETURN && unwinding_follow_rule(unwinding, rule);
}

/* False only if the code is at hand, and shows that no call returns there. */
static bool may_return_to(const struct unwinding *unwinding, uint64_t address)
{
    struct machine_code code = unwinding->code(unwinding, address - 1);
    const struct range *range = unwinding->find(unwinding, address - 1);

    /* An interpreter may push its return addresses by hand. */
    return !code.size || (range && range->symbol->class->kind == KIND_STUB) ||
           arch_follows_call(&code, address);
}

bool unwinding_is_after_native_call(const struct unwinding *unwinding, uint64_t address)
{
    return !unwinding->find(unwinding, address - 1) && may_return_to(unwinding, address);
}

bool unwinding_return_after_call(struct unwinding *unwinding, uint64_t slot)
{
    uint64_t address;

    return stack_read_return(&unwinding->stack, slot, &address) &&
           unwinding_is_after_native_call(unwinding, address) &&
           unwinding_return(unwinding, slot, false);
}

/* A path from the entry may not be the one that was taken, and a jump may be no tail call. */
static bool follow_if_borne_out(struct unwinding *unwinding, const struct frame_rule *rule)
{
    return rule && may_return_to(unwinding, unwinding_return_address(unwinding, rule)) &&
           unwinding_follow_rule(unwinding, rule);
}

bool unwinding_follow_entry(struct unwinding *unwinding)
{
    return follow_if_borne_out(unwinding, unwinding_rule(unwinding, PATH_FROM_ENTRY));
}

bool unwinding_follow_tail_call(struct unwinding *unwinding)
{
    return follow_if_borne_out(unwinding, unwinding_rule(unwinding, PATH_TO_RETURN));
}

bool unwinding_follow_frame_pointer(struct unwinding *unwinding, bool is_kept)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP],
             fp = unwinding->frame.registers[REGISTER_FP];
    bool skips = !is_kept && !sp;
    uint64_t word;

    /* A function that has yet to save its link register is not in the chain of frame pointers. */
    if (!is_kept && REGISTER_RETURN != REGISTER_PC && unwinding->frame.interrupted)
        skips |= !stack_read(&unwinding->stack, fp + WORD, &word) ||
                 word != unwinding->frame.registers[REGISTER_RETURN];
    for (uint64_t slot = sp;
         !is_kept && !skips && slot < fp && stack_read_return(&unwinding->stack, slot, &word);
         slot += WORD)
        skips = unwinding->is_code(unwinding, word - 1) && may_return_to(unwinding, word);
    if (!unwinding_return(unwinding, fp + WORD, true))
        return false;
    unwinding->skipped = skips;
    if (!is_kept && !ARCH_FRAME_RECORD_IS_ON_TOP)
        unwinding->frame.registers[REGISTER_SP] = 0;
    return true;
}

/*
 * For an instruction that no branch from the entry reaches, as in a case of a switch. If the way on
 * from there does not restore the frame pointer, its jump may be that of the switch.
 */
static bool may_stay_in_function(struct unwinding *unwinding)
{
    const struct range *range = unwinding->find(unwinding, frame_address(&unwinding->frame));
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_RETURN);

    return rule && range && range->symbol->class->kind == KIND_FUNCTION &&
           rule->registers[REGISTER_FP].loads == 0;
}

bool unwinding_step_plainly(struct unwinding *unwinding, bool keeps_frame_pointer)
{
    return unwinding_follow_return(unwinding) ||
           (!keeps_frame_pointer &&
            (unwinding_follow_entry(unwinding) ||
             (!may_stay_in_function(unwinding) && unwinding_follow_tail_call(unwinding)))) ||
           unwinding_follow_frame_pointer(unwinding, keeps_frame_pointer);
}
