/* Searches the ways through a function for one that tells of its frame. */
#include "arch/frame_state.h"

#define WORD 8
#define STEPS_MAX 8192
#define SEEN_SLOTS (2 * STEPS_MAX)
#define BRANCHES_MAX 256

struct search {
    const struct machine_code *code;
    struct frame_state state;
    size_t branch_count;
    struct frame_state branches[BRANCHES_MAX]; /* that were not taken */
    uint32_t seen[SEEN_SLOTS];                 /* a hash set of offsets plus one */
};

static void begin_state(struct frame_state *state, uint64_t address)
{
    state->store_count = state->unknowns = state->has_called = 0;
    state->address = address;
    for (int number = 0; number < REGISTER_PC; number++)
        state->registers[number] = (struct origin){number};
}

static void copy_state(struct frame_state *to, const struct frame_state *from)
{
    memcpy(to, from,
           offsetof(struct frame_state, stores) + from->store_count * sizeof(struct frame_store));
}

static bool is_first_visit(struct search *search, uint32_t offset)
{
    uint32_t slot = offset % SEEN_SLOTS;

    while (search->seen[slot] && search->seen[slot] != offset + 1)
        slot = (slot + 1) % SEEN_SLOTS;
    if (search->seen[slot])
        return false;
    search->seen[slot] = offset + 1;
    return true;
}

/* The rule that holds if the code leaves here. It uses up the state. */
static void take_exit(struct frame_state *state, const struct flow *flow, struct frame_rule *ret)
{
    ret->exit = flow->kind == FLOW_RETURN          ? EXIT_RETURN
                : flow->kind == FLOW_REGISTER_JUMP ? EXIT_REGISTER_JUMP
                                                   : EXIT_JUMP;
    ret->target = flow->kind == FLOW_REGISTER_JUMP ? flow->destination : LOST_ORIGIN;
    ret->passes_call = state->has_called;
    for (int i = 0; i < (int)ARRAY_SIZE(ret->frame_words); i++)
        ret->frame_words[i] =
            state_load(state, origin_plus(state->registers[REGISTER_FP],
                                          (int64_t)(i - FRAME_WORDS_BELOW) * WORD));
    ret->registers[REGISTER_PC] = arch_take_return_address(state);
    state_set(state, REGISTER_SP, origin_plus(state->registers[REGISTER_SP], flow->popped));
    memcpy(ret->registers, state->registers, sizeof(state->registers));
}

struct frame_rule frame_rule_at_entry(void)
{
    struct frame_state state;
    struct frame_rule rule;

    begin_state(&state, 0);
    take_exit(&state, &(struct flow){FLOW_RETURN}, &rule);
    return rule;
}

/* Given the frame in terms of the entry, finds where a value of the entry's is in the frame. */
static struct origin locate(const struct frame_state *state, struct origin entry_sp,
                            struct origin value)
{
    const struct origin *sp = &state->registers[REGISTER_SP];

    for (size_t i = 0; i < state->store_count; i++) {
        const struct frame_store *saved = &state->stores[i];
        bool is_popped =
            sp->base == REGISTER_SP && !sp->loads && saved->address.offsets[0] < sp->offsets[0];

        if (origin_equal(&saved->value, &value) && saved->address.base == REGISTER_SP &&
            saved->address.loads == 0 && !is_popped)
            return state_load(&(struct frame_state){},
                              origin_plus(entry_sp, saved->address.offsets[0]));
    }
    for (int number = 0; number < REGISTER_PC; number++)
        if (origin_equal(&state->registers[number], &value))
            return (struct origin){number};
    return LOST_ORIGIN;
}

/* The frame pointer is tried first, since a loop may have pushed any number of words. */
static bool invert(const struct frame_state *state, struct frame_rule *ret)
{
    const struct origin *fp = &state->registers[REGISTER_FP];
    uint8_t base = fp->base == REGISTER_SP && fp->loads == 0 ? REGISTER_FP : REGISTER_SP;
    const struct origin *anchor = &state->registers[base];
    struct origin entry_sp = origin_plus((struct origin){base}, -(int64_t)anchor->offsets[0]);

    if (anchor->base != REGISTER_SP || anchor->loads)
        return false;
    *ret =
        (struct frame_rule){EXIT_RETURN, .target = LOST_ORIGIN, .passes_call = state->has_called};
    for (size_t i = 0; i < ARRAY_SIZE(ret->frame_words); i++)
        ret->frame_words[i] = LOST_ORIGIN;
    for (int number = 0; number < REGISTER_PC; number++) {
        struct origin own = {number};

        ret->registers[number] =
            origin_equal(&state->registers[number], &own) ? own : locate(state, entry_sp, own);
    }

    const struct frame_rule at_entry = frame_rule_at_entry();
    const struct origin *return_address = &at_entry.registers[REGISTER_PC];

    ret->registers[REGISTER_SP] = origin_plus(entry_sp, at_entry.registers[REGISTER_SP].offsets[0]);
    /* Code that shuffles its arguments takes the return address off the stack. */
    ret->registers[REGISTER_PC] = locate(state, entry_sp, *return_address);
    if (ret->registers[REGISTER_PC].base == ORIGIN_LOST && return_address->loads)
        ret->registers[REGISTER_PC] = state_load(&(struct frame_state){}, entry_sp);
    return true;
}

/*
 * Runs the next instruction. What it returns is FLOW_ON unless the way ends or leaves the code.
 * Compilers put the usual way straight ahead, so that is followed first.
 */
static struct flow step(struct search *search)
{
    const struct machine_code *code = search->code;
    struct frame_state *state = &search->state;

    if (state->address - code->address >= code->size ||
        !is_first_visit(search, state->address - code->address))
        return (struct flow){FLOW_DEAD_END};

    struct flow flow = arch_run_instruction(code, state);
    bool stays = flow.target - code->address < code->size;

    if (flow.kind == FLOW_BRANCH && stays && search->branch_count < BRANCHES_MAX) {
        copy_state(&search->branches[search->branch_count], state);
        search->branches[search->branch_count++].address = flow.target;
    }
    if (flow.kind == FLOW_JUMP && stays)
        state->address = flow.target;
    return flow.kind == FLOW_BRANCH || (flow.kind == FLOW_JUMP && stays) ? (struct flow){FLOW_ON}
                                                                         : flow;
}

bool frame_rule_find(const struct machine_code *code, uint64_t entry, uint64_t address,
                     enum frame_path path, struct frame_rule *ret)
{
    AUTO_FREE struct search *search = xmalloc(sizeof(*search));
    struct frame_state *state = &search->state;
    struct frame_rule rule;
    bool found = false;

    search->code = code;
    search->branch_count = 0;
    memset(search->seen, 0, sizeof(search->seen));
    begin_state(state, path == PATH_FROM_ENTRY ? entry : address);
    for (int steps = 0; steps < STEPS_MAX; steps++) {
        if (path == PATH_FROM_ENTRY && state->address == address)
            return invert(state, ret);

        struct flow flow = step(search);

        if (flow.kind == FLOW_ON)
            continue;
        if (flow.kind != FLOW_DEAD_END && path != PATH_FROM_ENTRY) {
            take_exit(state, &flow, &rule);

            bool is_known = rule.registers[REGISTER_PC].base < ARCH_REGISTERS;
            bool ends = path == PATH_TO_RETURN ? rule.exit == EXIT_RETURN && is_known
                                               : flow.kind != FLOW_JUMP;

            if (ends || (!found && is_known && path == PATH_TO_RETURN))
                *ret = rule;
            if (ends)
                return true;
            found |= is_known && path == PATH_TO_RETURN;
        }
        if (search->branch_count == 0)
            break;
        copy_state(state, &search->branches[--search->branch_count]);
    }
    return found;
}
