/* frame_rule.h for x86-64: runs instructions on origins in place of values. */
#include "arch/frame_rule.h"

#include "arch/x86_64/decoder.h"

#define WORD 8
#define STEPS_MAX 8192
#define SEEN_SLOTS (2 * STEPS_MAX)
#define BRANCHES_MAX 256
#define STORES_MAX 64
#define SPILLS_MAX 32 /* which leaves room for pushes, as those save registers */

static const struct origin lost = {ORIGIN_LOST};

struct store {
    struct origin address, value;
};

/* One way through the code, as far as it has been followed. */
struct state {
    uint64_t address;
    struct origin registers[REGISTER_PC];
    uint8_t unknowns; /* bases that have been made up, for an aligned or computed stack pointer */
    uint8_t store_count;
    bool has_called;
    struct store stores[STORES_MAX];
};

struct search {
    struct decoder decoder;
    struct state state;
    size_t branch_count;
    struct state branches[BRANCHES_MAX]; /* that were not taken */
    uint32_t seen[SEEN_SLOTS];           /* a hash set of offsets plus one */
};

static bool same(const struct origin *a, const struct origin *b)
{
    return a->base == b->base && a->loads == b->loads &&
           memcmp(a->offsets, b->offsets, sizeof(a->offsets)) == 0;
}

static struct origin plus(struct origin origin, int64_t offset)
{
    int32_t *last = &origin.offsets[origin.loads];

    return origin.base == ORIGIN_LOST || __builtin_add_overflow(*last, offset, last) ? lost
                                                                                     : origin;
}

static struct origin load(const struct state *state, struct origin address)
{
    for (size_t i = 0; i < state->store_count; i++)
        if (same(&state->stores[i].address, &address))
            return state->stores[i].value;
    if (address.base >= ARCH_REGISTERS || address.loads == ORIGIN_LOADS_MAX)
        return lost;
    address.loads++;
    return address;
}

static void store(struct state *state, struct origin address, struct origin value, size_t limit)
{
    size_t i = 0;

    while (i < state->store_count && !same(&state->stores[i].address, &address))
        i++;
    if (address.base == ORIGIN_LOST || (i == state->store_count && i >= limit))
        return;
    state->stores[i] = (struct store){address, value};
    state->store_count += i == state->store_count;
}

static void set(struct state *state, int number, struct origin value)
{
    /* What is pushed from here on can still be found again. */
    if (number == REGISTER_SP && value.base == ORIGIN_LOST &&
        ARCH_REGISTERS + state->unknowns < ORIGIN_LOST)
        value.base = ARCH_REGISTERS + state->unknowns++;
    state->registers[number] = value;
}

static void push(struct state *state, struct origin value)
{
    set(state, REGISTER_SP, plus(state->registers[REGISTER_SP], -WORD));
    store(state, state->registers[REGISTER_SP], value, STORES_MAX);
}

static struct origin pop(struct state *state)
{
    struct origin value = load(state, state->registers[REGISTER_SP]);

    set(state, REGISTER_SP, plus(state->registers[REGISTER_SP], WORD));
    return value;
}

static struct origin address_of(const struct state *state, const ZydisDecodedOperand *operand)
{
    int base = register_number(operand->mem.base);

    if (base < 0 || operand->mem.index || operand->mem.segment == ZYDIS_REGISTER_FS ||
        operand->mem.segment == ZYDIS_REGISTER_GS)
        return lost;
    return plus(state->registers[base], operand->mem.disp.value);
}

static struct origin read_operand(const struct state *state, const ZydisDecodedOperand *operand)
{
    int number = register_number(operand_register(operand));

    if (operand->size != WORD * NBBY)
        return lost;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return load(state, address_of(state, operand));
    return number < 0 ? lost : state->registers[number];
}

static void write_operand(struct state *state, const ZydisDecodedOperand *operand,
                          struct origin value)
{
    int number = register_number(operand_register(operand));
    bool is_word = operand->size == WORD * NBBY;

    if (number >= 0)
        set(state, number, is_word ? value : lost);
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_word &&
             (operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.base == ZYDIS_REGISTER_RBP))
        store(state, address_of(state, operand), value, SPILLS_MAX);
}

/* A callee is taken to return, with the stack as it was. */
static void call(struct state *state)
{
    state->has_called = true;
    for (int number = 0; number < REGISTER_PC; number++)
        if (number != REGISTER_SP && !(ARCH_CALLEE_SAVED >> number & 1))
            state->registers[number] = lost;
}

/* For any instruction but a jump or a return. */
static void execute(struct state *state, const struct decoder *decoder)
{
    const ZydisDecodedOperand *to = decoder->operands, *from = to + 1;
    bool adds = decoder_is(decoder, ZYDIS_MNEMONIC_ADD);

    switch (decoder->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        return push(state, read_operand(state, to));
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push(state, lost);
    case ZYDIS_MNEMONIC_POP:
        return write_operand(state, to, pop(state));
    case ZYDIS_MNEMONIC_POPFQ:
        pop(state);
        return;
    case ZYDIS_MNEMONIC_LEAVE:
        set(state, REGISTER_SP, state->registers[REGISTER_FP]);
        return set(state, REGISTER_FP, pop(state));
    case ZYDIS_MNEMONIC_CALL:
        /* A call of the next instruction only pushes its address. */
        return decoder_branch_target(decoder) == decoder->next ? push(state, lost) : call(state);
    case ZYDIS_MNEMONIC_MOV:
        return write_operand(state, to, read_operand(state, from));
    case ZYDIS_MNEMONIC_LEA:
        return write_operand(state, to, address_of(state, from));
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            break;
        return write_operand(
            state, to,
            plus(read_operand(state, to), adds ? from->imm.value.s : -from->imm.value.s));
    default:
        break;
    }
    for (int i = 0; i < decoder->instruction.operand_count; i++)
        if (decoder->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, &decoder->operands[i], lost);
}

static void copy_state(struct state *to, const struct state *from)
{
    memcpy(to, from, offsetof(struct state, stores) + from->store_count * sizeof(struct store));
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

/* Zeros are where code had yet to be written when it was copied. */
static bool is_dead_end(const struct decoder *decoder)
{
    const uint8_t *bytes = decoder->code->bytes + (decoder->address - decoder->code->address);

    return decoder_is(decoder, ZYDIS_MNEMONIC_INT3) || decoder_is(decoder, ZYDIS_MNEMONIC_HLT) ||
           decoder_is(decoder, ZYDIS_MNEMONIC_UD2) || (bytes[0] == 0 && bytes[1] == 0);
}

/* The rule that holds if the code leaves here. It uses up the state. */
static void take_exit(struct state *state, const struct decoder *decoder, struct frame_rule *ret)
{
    bool returns = decoder_is(decoder, ZYDIS_MNEMONIC_RET);
    bool by_register = !returns && operand_register(decoder->operands);

    ret->exit = returns ? EXIT_RETURN : by_register ? EXIT_REGISTER_JUMP : EXIT_JUMP;
    ret->target = by_register ? read_operand(state, decoder->operands) : lost;
    for (int i = 0; i < (int)ARRAY_SIZE(ret->frame_words); i++)
        ret->frame_words[i] = load(
            state, plus(state->registers[REGISTER_FP], (int64_t)(i - FRAME_WORDS_BELOW) * WORD));
    ret->registers[REGISTER_PC] = pop(state);
    if (returns && decoder->instruction.operand_count_visible)
        set(state, REGISTER_SP,
            plus(state->registers[REGISTER_SP], decoder->operands[0].imm.value.s));
    memcpy(ret->registers, state->registers, sizeof(state->registers));
}

/* Given the frame in terms of the entry, finds where a value of the entry's is in the frame. */
static struct origin locate(const struct state *state, struct origin entry_sp, struct origin value)
{
    for (size_t i = 0; i < state->store_count; i++) {
        const struct store *saved = &state->stores[i];

        if (same(&saved->value, &value) && saved->address.base == REGISTER_SP &&
            saved->address.loads == 0)
            return load(&(struct state){}, plus(entry_sp, saved->address.offsets[0]));
    }
    for (int number = 0; number < REGISTER_PC; number++)
        if (same(&state->registers[number], &value))
            return (struct origin){number};
    return lost;
}

/* The frame pointer is tried first, since a loop may have pushed any number of words. */
static bool invert(const struct state *state, struct frame_rule *ret)
{
    const struct origin *fp = &state->registers[REGISTER_FP];
    uint8_t base = fp->base == REGISTER_SP && fp->loads == 0 ? REGISTER_FP : REGISTER_SP;
    const struct origin *anchor = &state->registers[base];
    struct origin entry_sp = plus((struct origin){base}, -(int64_t)anchor->offsets[0]);

    if (anchor->base != REGISTER_SP || anchor->loads)
        return false;
    *ret = (struct frame_rule){EXIT_RETURN, .target = lost, .passes_call = state->has_called};
    for (size_t i = 0; i < ARRAY_SIZE(ret->frame_words); i++)
        ret->frame_words[i] = lost;
    for (int number = 0; number < REGISTER_PC; number++) {
        struct origin at_entry = {number};

        ret->registers[number] = same(&state->registers[number], &at_entry)
                                     ? at_entry
                                     : locate(state, entry_sp, at_entry);
    }
    ret->registers[REGISTER_SP] = plus(entry_sp, WORD);
    /* Code that shuffles its arguments takes the return address off the stack. */
    ret->registers[REGISTER_PC] = locate(state, entry_sp, (struct origin){REGISTER_SP, 1});
    if (ret->registers[REGISTER_PC].base == ORIGIN_LOST)
        ret->registers[REGISTER_PC] = load(&(struct state){}, entry_sp);
    return true;
}

/*
 * Runs the next instruction. Returns 1 to go on, 0 at a dead end, and -1 at an exit. Compilers put
 * the usual way straight ahead, so that is followed first.
 */
static int step(struct search *search)
{
    struct decoder *decoder = &search->decoder;
    const struct machine_code *code = decoder->code;
    struct state *state = &search->state;

    decoder->next = state->address;
    if (state->address - code->address >= code->size ||
        !is_first_visit(search, state->address - code->address) || !decoder_next(decoder) ||
        is_dead_end(decoder))
        return 0;

    uint64_t target = decoder_branch_target(decoder);
    bool stays = target - code->address < code->size;

    state->address = decoder->next;
    if (decoder_is(decoder, ZYDIS_MNEMONIC_RET) ||
        (decoder_is(decoder, ZYDIS_MNEMONIC_JMP) && !stays))
        return -1;
    if (decoder_is(decoder, ZYDIS_MNEMONIC_JMP)) {
        state->address = target;
    } else if (decoder->instruction.meta.category != ZYDIS_CATEGORY_COND_BR) {
        execute(state, decoder);
    } else if (stays && search->branch_count < BRANCHES_MAX) {
        copy_state(&search->branches[search->branch_count], state);
        search->branches[search->branch_count++].address = target;
    }
    return 1;
}

bool arch_find_frame_rule(const struct machine_code *code, uint64_t entry, uint64_t address,
                          enum frame_path path, struct frame_rule *ret)
{
    AUTO_FREE struct search *search = xmalloc(sizeof(*search));
    struct state *state = &search->state;
    struct frame_rule rule;
    bool found = false;

    decoder_init(&search->decoder, code);
    memset(search->seen, 0, sizeof(search->seen));
    search->branch_count = state->store_count = state->unknowns = state->has_called = 0;
    state->address = path == PATH_FROM_ENTRY ? entry : address;
    for (int number = 0; number < REGISTER_PC; number++)
        state->registers[number] = (struct origin){number};
    for (int steps = 0; steps < STEPS_MAX; steps++) {
        if (path == PATH_FROM_ENTRY && state->address == address)
            return invert(state, ret);

        int r = step(search);

        if (r < 0 && path != PATH_FROM_ENTRY) {
            bool is_computed = !decoder_branch_target(&search->decoder);

            take_exit(state, &search->decoder, &rule);

            bool is_known = rule.registers[REGISTER_PC].base < ARCH_REGISTERS;
            bool ends = path == PATH_TO_RETURN ? rule.exit == EXIT_RETURN && is_known : is_computed;

            if (ends || (!found && is_known && path == PATH_TO_RETURN))
                *ret = rule;
            if (ends)
                return true;
            found |= is_known && path == PATH_TO_RETURN;
        }
        if (r <= 0 && search->branch_count == 0)
            break;
        if (r <= 0)
            copy_state(state, &search->branches[--search->branch_count]);
    }
    return found;
}
