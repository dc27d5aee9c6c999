/*
 * Unwinds HotSpot's frames. Compiled code uses the frame pointer as any other register, but has
 * frames of a fixed size with the caller's one on top. The interpreter keeps a frame pointer.
 * Wherever a frame may be unfinished or have extra words, its instructions decide.
 */
#include "base/text.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/machine.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define ALIGNMENT 16 /* of the stack pointer in the body of a compiled method */

/* The words of an interpreted frame, counted from its frame pointer. machine.h has the others. */
enum {
    METHOD = -3,
    SENDER_SP = -1,
    LINK,
    RETURN_ADDRESS
};

/*
 * The most that lies between a continuation's last frame and its entry: arguments, and that entry.
 */
#define CONTINUATION_ENTRY_DISTANCE_MAX (512 * WORD)
#define CONTINUATION_ENTRY_SIZE_MAX (16 * WORD)

static bool is_stub(const struct range *range, const char *name)
{
    return range && range->symbol->class->kind == KIND_STUB &&
           text_after(range->symbol->name, name);
}

static bool is_interpreter(const struct range *range)
{
    return is_stub(range, "Interpreter");
}

/* Java code is only ever called from the code cache. */
static bool is_java(const struct unwinding *unwinding, uint64_t return_address)
{
    const struct range *range =
        unwinding->find(unwinding, stack_plain_address(&unwinding->stack, return_address) - 1);

    return range && range->symbol->class->kind != KIND_INTERPRETED;
}

static bool leave_by_size(struct unwinding *unwinding, const struct range *range)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP];
    uint64_t slot = sp + range->symbol->frame_size - WORD, address;

    return sp % ALIGNMENT == 0 && stack_read(&unwinding->stack, slot, &address) &&
           is_java(unwinding, address) && unwinding_return(unwinding, slot, true);
}

/* For compiled methods, and the stubs that declare a frame size. */
static bool leave_sized(struct unwinding *unwinding, const struct range *range)
{
    const struct range *callee = unwinding->callee;
    bool interrupted = unwinding->frame.interrupted;

    /* Slow paths push registers around their calls, and only those of methods never do. */
    if (!interrupted && callee &&
        (callee->symbol->class->kind == KIND_FUNCTION || is_interpreter(callee)))
        return leave_by_size(unwinding, range);
    if (unwinding_follow_return(unwinding) || unwinding_follow_entry(unwinding))
        return true;
    if (!interrupted)
        return leave_by_size(unwinding, range);

    /* It is on its way to a trap or an exception, and may have taken its frame down for that. */
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_RETURN);
    enum hotspot_frame_state state =
        rule ? hotspot_frame_state(unwinding, range, rule) : FRAME_WHOLE;

    if (state == FRAME_AS_RULE_SAYS)
        return unwinding_follow_tail_call(unwinding);
    if (state == FRAME_NONE) {
        /* A method calls an interpreted one through a stub at its own end, which is no frame. */
        return unwinding_follow_tail_call(unwinding) &&
               (unwinding->find(unwinding, frame_address(&unwinding->frame)) != range ||
                leave_by_size(unwinding, range));
    }
    return state == FRAME_WHOLE && unwinding->code(unwinding, range->start).size &&
           leave_by_size(unwinding, range);
}

/*
 * While a frame is being replaced by interpreted ones, those are laid out before they are filled.
 */
static bool leave_deoptimization(struct unwinding *unwinding, const struct range *range)
{
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_RETURN);

    if (!unwinding->code(unwinding, range->start).size || unwinding->frame.interrupted ||
        (rule && rule->exit == EXIT_RETURN && rule->registers[REGISTER_PC].base == REGISTER_FP))
        return false;
    return leave_by_size(unwinding, range);
}

/*
 * An adapter moves the arguments, and with them the return address, and then jumps to the method.
 */
static bool leave_adapter(struct unwinding *unwinding)
{
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_FIRST_EXIT);

    if (!rule)
        return false;

    uint64_t sender_sp = hotspot_sender_sp(unwinding, rule);
    uint64_t sp = unwinding->frame.registers[REGISTER_SP];

    if (!is_java(unwinding, unwinding_value(unwinding, &rule->registers[REGISTER_PC])) ||
        !unwinding_follow_rule(unwinding, rule))
        return false;

    const struct range *caller = unwinding->find(unwinding, frame_address(&unwinding->frame));

    /* Any other caller goes by its frame pointer. */
    unwinding->frame.registers[REGISTER_SP] = caller->symbol->frame_size > WORD ? sender_sp : sp;
    return true;
}

static void name_method(struct unwinding *unwinding, uint64_t method)
{
    const struct range *named = unwinding->find(unwinding, method);

    if (!named || named->symbol->class->kind != KIND_INTERPRETED)
        return;

    struct hotspot_bytecode bytecode = hotspot_bytecode_of(named->symbol);
    const uint64_t *registers = unwinding->frame.registers;
    const struct range *callee = unwinding->callee;

    unwinding->method_key = method;
    /* The register is saved in the frame for a call of Java code, and other callees preserve it. */
    if (!(callee && (callee->symbol->class->kind == KIND_FUNCTION || is_interpreter(callee))) &&
        registers[hotspot_machine.bytecode_register] - bytecode.start < bytecode.size)
        unwinding->bytecode = registers[hotspot_machine.bytecode_register];
    else if (!unwinding->frame.interrupted)
        /* JDK 8's frame has one word less. In either, the other word points to the stack. */
        for (int word = hotspot_machine.bytecode_word;
             word <= hotspot_machine.bytecode_word + 1 &&
             unwinding->bytecode - bytecode.start >= bytecode.size;
             word++)
            stack_read(&unwinding->stack, registers[REGISTER_FP] + word * WORD,
                       &unwinding->bytecode);
}

/* `words` points to the word at the frame pointer. */
static bool leave_interpreted_frame(struct unwinding *unwinding, const uint64_t *words)
{
    uint64_t *registers = unwinding->frame.registers;

    name_method(unwinding, words[METHOD]);
    if (!words[SENDER_SP] || !is_java(unwinding, words[RETURN_ADDRESS]))
        return false;
    frame_return_to(&unwinding->frame, &unwinding->stack, words[RETURN_ADDRESS]);
    registers[REGISTER_FP] = words[LINK];
    /* A compiled caller's stack was extended for the arguments and locals. */
    registers[REGISTER_SP] = words[SENDER_SP];
    return true;
}

/* The interpreter calls by a jump too, once it has set the return address. */
static bool is_call_target(const struct unwinding *unwinding, uint64_t address)
{
    struct machine_code code = unwinding->code(unwinding, address);

    return code.size && !arch_follows_call(&code, address);
}

/*
 * The interpreter goes from one bytecode to the next by a jump through a table, and by then any
 * frame that it is building is whole. It returns by a jump through a register.
 */
static bool leave_interpreter(struct unwinding *unwinding)
{
    uint64_t all[FRAME_WORDS_BELOW + FRAME_WORDS_ABOVE] = {}, *words = all + FRAME_WORDS_BELOW;
    uint64_t *registers = unwinding->frame.registers;

    if (!unwinding->frame.interrupted) {
        for (int i = METHOD; i <= RETURN_ADDRESS; i++)
            stack_read(&unwinding->stack, registers[REGISTER_FP] + i * WORD, &words[i]);
        return registers[REGISTER_FP] >= registers[REGISTER_SP] &&
               leave_interpreted_frame(unwinding, words);
    }

    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_FIRST_EXIT);

    if (!rule)
        return false;

    const struct origin *fp = &rule->registers[REGISTER_FP];
    bool returns = rule->exit == EXIT_RETURN;
    uint64_t target =
        unwinding_value(unwinding, returns ? &rule->registers[REGISTER_PC] : &rule->target);
    bool stays = rule->exit == EXIT_JUMP ||
                 (fp->base == REGISTER_FP && fp->loads == 0 &&
                  (!target || is_interpreter(unwinding->find(unwinding, target)) ||
                   (!returns && is_call_target(unwinding, target))));

    if (stays) {
        for (size_t i = 0; i < ARRAY_SIZE(all); i++)
            all[i] = unwinding_value(unwinding, &rule->frame_words[i]);

        uint64_t base = unwinding_value(unwinding, fp);

        words[SENDER_SP] = hotspot_unsaved_sender_sp(unwinding) ?: words[SENDER_SP];
        /* Only a frame that is being built has its caller, and no room for its method yet. */
        if (!words[METHOD] && words[SENDER_SP] && is_java(unwinding, words[RETURN_ADDRESS]) &&
            base && base + METHOD * WORD < registers[REGISTER_SP])
            words[METHOD] = registers[hotspot_machine.method_register];
        return leave_interpreted_frame(unwinding, words);
    }
    if (origin_is_word_at(fp, REGISTER_FP, 0) &&
        stack_read(&unwinding->stack, registers[REGISTER_FP] + METHOD * WORD, &words[METHOD]))
        name_method(unwinding, words[METHOD]);

    uint64_t sp = hotspot_sp_at_return(unwinding, rule);

    if (!sp || !is_java(unwinding, target))
        return false;
    registers[REGISTER_FP] = unwinding_value(unwinding, fp);
    /* For a jump, the rule has taken a return address off the stack that was not there. */
    registers[REGISTER_SP] =
        returns ? sp : sp - frame_rule_at_entry().registers[REGISTER_SP].offsets[0];
    frame_return_to(&unwinding->frame, &unwinding->stack, target);
    return true;
}

static bool is_named(const struct range *range, const char *name)
{
    return range && strstr(range->symbol->name, name);
}

/* The routines that bring frames back from the heap, as JDK 21 and later ones name them. */
static bool is_in_thaw(const struct unwinding *unwinding, uint64_t address)
{
    const struct range *range = unwinding->find(unwinding, address);
    struct span stub;

    return range && range->symbol->class->kind == KIND_STUB &&
           span_find(range->symbol, DETAIL_STUBS, address - range->start, &stub) &&
           (text_after(stub.text, "Cont thaw") || text_equal(stub.text, "cont_thaw") ||
            text_after(stub.text, "cont_returnBarrier") ||
            text_after(stub.text, "cont return barrier"));
}

/* In a chunk, a pointer to the stack is a count of words from its own frame, or from itself. */
static uint64_t relative(const struct stack_copy *chunk, uint64_t base, int index)
{
    uint64_t words;

    return stack_read(chunk, base + index * WORD, &words) ? base + words * WORD : 0;
}

/* Its addresses are offsets in the copy. False unless its frames fill it. */
static bool add_chunk(struct unwinding *unwinding, const struct stack_copy *chunk)
{
    uint64_t sp = HOTSPOT_CHUNK_LEAD, unextended_sp = sp, end = chunk->bytes.left, pc;

    for (uint64_t last = 0; sp > last && stack_read(chunk, sp - WORD, &pc);) {
        const struct range *range = unwinding->find(unwinding, pc - 1);
        struct physical_frame *frame =
            VECTOR_PUSH(&unwinding->frozen_callers, (struct physical_frame){pc - 1});

        last = sp;
        if (is_interpreter(range)) {
            uint64_t fp = relative(chunk, sp - 2 * WORD, 0);

            if (!stack_read(chunk, fp + METHOD * WORD, &frame->method_key) ||
                !stack_read(chunk, fp + hotspot_machine.bytecode_word * WORD, &frame->bytecode))
                return false;
            if (relative(chunk, fp, hotspot_machine.locals_word) + WORD >= end)
                return true;
            unextended_sp = relative(chunk, fp, SENDER_SP);
            sp = fp + 2 * WORD;
        } else if (range && range->symbol->frame_size > WORD) {
            sp = unextended_sp += range->symbol->frame_size;
            if (sp + 2 * WORD >= end)
                return sp <= end + 2 * WORD;
        }
    }
    return false;
}

/* `slot` has the return address of enterSpecial(), which is the frame that those have as caller. */
static bool add_frozen_callers(struct unwinding *unwinding, uint64_t slot)
{
    struct cursor in = unwinding->frozen;
    const struct hotspot_frozen *frozen = cursor_take(&in, sizeof(*frozen));
    bool good = frozen && slot - frozen->entry < CONTINUATION_ENTRY_SIZE_MAX;

    for (const uint64_t *size; good && (size = cursor_take(&in, WORD)) && *size;) {
        struct stack_copy chunk = {.bytes = {cursor_take(&in, *size), *size}};

        good = !in.failed && *size % WORD == 0 && add_chunk(unwinding, &chunk);
    }
    unwinding->frozen.left = 0;
    if (good && !in.failed && unwinding->frozen_callers.count)
        VECTOR_PUSH(&unwinding->frozen_callers, (struct physical_frame){frozen->return_pc - 1});
    else
        unwinding->frozen_callers.count = 0;
    return unwinding->frozen_callers.count;
}

/* Whether the first frozen frame is at the same place as the one at hand. */
static bool may_be_first_frozen(struct unwinding *unwinding, const struct range *range)
{
    const int words[] = {METHOD, hotspot_machine.bytecode_word};
    struct stack_copy chunk = {.bytes = unwinding->frozen};
    uint64_t fp = unwinding->frame.registers[REGISTER_FP], pc, frozen, own;

    if (!cursor_take(&chunk.bytes, sizeof(struct hotspot_frozen) + WORD) ||
        !stack_read(&chunk, WORD, &pc) || unwinding->find(unwinding, pc - 1) != range)
        return false;
    for (size_t i = 0; is_interpreter(range) && i < ARRAY_SIZE(words); i++)
        if (stack_read(&chunk, relative(&chunk, 0, 0) + words[i] * WORD, &frozen) &&
            stack_read(&unwinding->stack, fp + words[i] * WORD, &own) && frozen != own)
            return false;
    return true;
}

/*
 * While frames are on their way to the heap or back, they are in both places or in neither. A stub
 * or the interpreter can have them frozen to wait for a monitor, and is then the first of them.
 */
static bool may_be_moving_frames(struct unwinding *unwinding, const struct range *range)
{
    return (!unwinding->callee && range->symbol->class->kind != KIND_FUNCTION &&
            may_be_first_frozen(unwinding, range)) ||
           is_named(range, "Continuation.doYield(") || is_named(range, "Object.wait0(") ||
           is_in_thaw(unwinding, frame_address(&unwinding->frame));
}

static bool returns_to_carrier(struct unwinding *unwinding, uint64_t address, uint64_t fp)
{
    const struct range *caller = unwinding->find(unwinding, address - 1);
    uint64_t method;

    if (is_interpreter(caller) && stack_read(&unwinding->stack, fp + METHOD * WORD, &method))
        caller = unwinding->find(unwinding, method);
    return is_named(caller, " jdk.internal.vm.Continuation.run()");
}

/*
 * A virtual thread that has been parked gets its frames back from the heap a few at a time. The
 * last of those returns to a barrier. Above its arguments is the frame that Continuation.run()
 * called.
 */
static bool skip_to_carrier(struct unwinding *unwinding)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP], address, fp;

    for (uint64_t slot = sp | WORD; slot - sp < CONTINUATION_ENTRY_DISTANCE_MAX &&
                                    stack_read_return(&unwinding->stack, slot, &address);
         slot += ALIGNMENT) {
        bool has_fp = stack_read(&unwinding->stack, slot - WORD, &fp) && fp > slot;

        if (returns_to_carrier(unwinding, address, has_fp ? fp : 0)) {
            unwinding->skipped = !add_frozen_callers(unwinding, slot);
            return unwinding_return(unwinding, slot, true);
        }
    }
    return false;
}

static bool leave_at_once(struct unwinding *unwinding)
{
    const struct frame_rule rule = frame_rule_at_entry();

    return is_java(unwinding, unwinding_return_address(unwinding, &rule)) &&
           unwinding_follow_rule(unwinding, &rule);
}

static bool leave(struct unwinding *unwinding, const struct range *range)
{
    if (is_interpreter(range))
        return leave_interpreter(unwinding);
    if (is_stub(range, "DeoptimizationBlob") || is_stub(range, "UncommonTrapBlob"))
        return leave_deoptimization(unwinding, range);
    if (range->symbol->frame_size > WORD)
        return leave_sized(unwinding, range);
    /* These only load a method's address and jump to it. */
    if (is_stub(range, "vtable chunks") || is_stub(range, "InlineCacheBuffer"))
        return leave_at_once(unwinding);
    if (is_stub(range, "I2C/C2I adapters"))
        return leave_adapter(unwinding);
    return unwinding_follow_return(unwinding) || unwinding_follow_entry(unwinding) ||
           unwinding_follow_tail_call(unwinding);
}

bool hotspot_unwind(struct unwinding *unwinding, const struct range *range)
{
    if (unwinding->frozen.left && may_be_moving_frames(unwinding, range))
        unwinding->frozen.left = 0;
    if (is_in_thaw(unwinding, frame_address(&unwinding->frame)))
        return skip_to_carrier(unwinding);
    if (!leave(unwinding, range))
        return false;

    const uint64_t *registers = unwinding->frame.registers;

    /* Once its callers are frozen, it drops them from the stack and returns for enterSpecial(). */
    if (is_named(range, "Continuation.doYield("))
        unwinding->skipped |=
            returns_to_carrier(unwinding, registers[REGISTER_PC], registers[REGISTER_FP]);
    return !is_in_thaw(unwinding, registers[REGISTER_PC]) || skip_to_carrier(unwinding);
}

bool hotspot_keeps_frame_pointer(struct unwinding *unwinding, const struct range *range)
{
    return is_interpreter(range) ||
           (!unwinding->frame.interrupted && is_stub(range, "StubRoutines"));
}
