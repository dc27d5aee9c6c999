/* The part of arch.h that decodes functions in files. */
#include "arch/arm64/known_registers.h"

#define WORD 8
#define ENTRY_INSTRUCTIONS_MAX 16
#define LINKAGE_REGISTERS (1 << 16 | 1 << 17)
#define NOP 0xd503201f
#define PACIASP 0xd503233f
#define PACIBSP 0xd503237f

/* Each instruction, with `known` for what holds before it. Nothing if the function is too large. */
#define EACH_WITH_KNOWN(instruction, known, function)                                         \
    AUTO_FREE struct known_registers *all_ = known_registers_find(function);                  \
    const struct known_registers *known = all_;                                               \
    for (struct instruction instruction;                                                      \
         all_ && decode_at(function, (function)->address + (known - all_) * INSTRUCTION_SIZE, \
                           &(instruction));                                                   \
         known++)

static int decoding_result(const struct machine_code *function)
{
    return function->size && (function->address | function->size) % INSTRUCTION_SIZE == 0 ? 0
                                                                                          : -EILSEQ;
}

/* What marks the target of an indirect branch, or signs the return address. */
static bool is_guard(uint32_t word)
{
    return (word & 0xffffff3f) == 0xd503241f || word == PACIASP || word == PACIBSP;
}

/*
 * As the kernel's arm_probe_decode_insn(). It neither steps nor simulates what traps, what is about
 * the system's state, a branch that authenticates, an exclusive access, or a vector's literal.
 */
bool arch_can_be_probed(const struct machine_code *code)
{
    struct instruction instruction;

    if (!decode_at(code, code->address, &instruction) || instruction.operation == OP_TRAP)
        return false;

    uint32_t word = instruction.word;

    if (instruction.operation >= OP_REGISTER_JUMP)
        return (word & 0x0100fc1f) == 0;
    if ((word & 0xfe000000) == 0xd4000000)
        return word == NOP || is_guard(word);
    if ((word & 0x3b000000) == 0x18000000)
        return instruction.operation == OP_LOAD && !instruction.is_vector;
    return (word & 0x3f800000) != 0x08000000;
}

/* The kernel simulates these. Any other it steps through in a page of its own, which costs more. */
static bool is_simulated(const struct instruction *instruction)
{
    return instruction->operation == OP_ADDRESS || instruction->operation == OP_PAGE ||
           branch_target(instruction);
}

/* The first that is simulated, if those before it change nothing that a probe may read; or 0. */
static uint64_t find_cheap_site(const struct machine_code *function, uint64_t kept)
{
    int count = 0;

    EACH_INSTRUCTION (instruction, function) {
        bool saves = instruction.operation == OP_STORE && instruction.base == REGISTER_SP;

        if (is_simulated(&instruction))
            return instruction.address;
        if (++count > ENTRY_INSTRUCTIONS_MAX || written_registers(&instruction) & kept ||
            instruction.operation == OP_TRAP || (instruction.operation >= OP_STORE && !saves) ||
            (instruction.operation == OP_NONE && (instruction.word & 0x0a000000) == 0x08000000))
            break;
    }
    return 0;
}

/* A guard stays as it is, so that the processor finds it where an indirect call lands. */
uint64_t arch_entry_site(const struct machine_code *function, unsigned arguments, bool keeps_stack)
{
    struct instruction first;
    uint64_t site =
        find_cheap_site(function, ((1ULL << arguments) - 1) | (uint64_t)keeps_stack << REGISTER_SP);

    site = site ?: function->address;
    while (decode_at(function, site, &first) && is_guard(first.word))
        site += INSTRUCTION_SIZE;
    /* A jump to the site would fire the probe with other arguments. */
    EACH_INSTRUCTION (instruction, function)
        if (branch_target(&instruction) > function->address && branch_target(&instruction) <= site)
            return function->address;
    return site - function->address < function->size ? site : function->address;
}

int arch_call_sites(const struct machine_code *function, uint64_t callee, unsigned argument,
                    call_site_list *sites)
{
    EACH_WITH_KNOWN (instruction, known, function) {
        struct call_site site = {instruction.address};

        site.is_constant = known_constant(known, argument, &site.value);
        if (branch_target(&instruction) == callee && instruction.operation != OP_BRANCH)
            VECTOR_PUSH(sites, site);
    }
    return all_ ? decoding_result(function) : -EILSEQ;
}

bool arch_begins_instruction(const struct machine_code *function, uint64_t address)
{
    return decode_at(function, address, &(struct instruction){});
}

int arch_return_sites(const struct machine_code *function, address_list *sites)
{
    if (decoding_result(function) < 0)
        return -EILSEQ;
    EACH_INSTRUCTION (instruction, function)
        if (instruction.operation == OP_RETURN)
            VECTOR_PUSH(sites, instruction.address);
    return 0;
}

/*
 * It goes straight through, and takes a register to keep its last address whatever happens to it.
 */
void arch_guess_references(const void *code, size_t size, uint64_t address, uint64_t target,
                           address_list *places)
{
    const struct machine_code all = {(uint8_t *)code, size, address};
    uint64_t last[NO_REGISTER + 1] = {};

    EACH_INSTRUCTION (instruction, &all) {
        uint64_t value = last[instruction.base] + instruction.value;

        if (value == target)
            VECTOR_PUSH(places, instruction.address);
        if (instruction.operation == OP_PAGE || instruction.operation == OP_ADDRESS ||
            (instruction.operation == OP_ADD && last[instruction.base]))
            last[instruction.to] = value;
    }
}

int arch_refers_to(const struct machine_code *function, uint64_t target)
{
    EACH_WITH_KNOWN (instruction, known, function)
        if (branch_target(&instruction) == target || known_address(known, &instruction) == target)
            return 1;
    return all_ ? decoding_result(function) : -EILSEQ;
}

int arch_constant_stores(const struct machine_code *function, constant_store_list *stores)
{
    EACH_WITH_KNOWN (instruction, known, function) {
        struct constant_store store = {known_address(known, &instruction)};

        if (instruction.operation != OP_STORE || instruction.is_vector ||
            instruction.size != WORD || !store.address)
            continue;
        if (known_constant(known, instruction.to, &store.value))
            VECTOR_PUSH(stores, store);
        store.address += WORD;
        if (known_constant(known, instruction.second, &store.value))
            VECTOR_PUSH(stores, store);
    }
    return all_ ? decoding_result(function) : -EILSEQ;
}

void arch_memory_operands(const struct machine_code *function, operand_list *operands)
{
    EACH_WITH_KNOWN (instruction, known, function) {
        uint64_t fixed = known_address(known, &instruction);
        bool loads = instruction.operation == OP_LOAD && !instruction.is_vector;
        struct operand operand = {fixed ?: (uint64_t)instruction.value, fixed,
                                  loads ? instruction.size : 0};

        if (instruction.base == REGISTER_SP ||
            !(fixed || is_transfer(&instruction) ||
              (instruction.operation == OP_ADD && instruction.value)))
            continue;
        VECTOR_PUSH(operands, operand);
        operand.place += instruction.size;
        if (instruction.second != NO_REGISTER)
            VECTOR_PUSH(operands, operand);
    }
}

static int callee_saved_number(uint8_t number)
{
    return number < REGISTER_FP && ARCH_CALLEE_SAVED >> number & 1 ? number : -ENOENT;
}

int arch_argument_register(const struct machine_code *function)
{
    EACH_INSTRUCTION (instruction, function) {
        if (instruction.operation == OP_ADD && instruction.base == 0 && !instruction.value)
            return callee_saved_number(instruction.to);
        if (instruction.operation >= OP_JUMP || written_registers(&instruction) & 1)
            break;
    }
    return -ENOENT;
}

int arch_dispatch_register(const struct machine_code *function)
{
    uint8_t cursor = NO_REGISTER;

    EACH_INSTRUCTION (instruction, function) {
        if (instruction.operation == OP_LOAD && instruction.size == sizeof(uint16_t) &&
            !instruction.value && !instruction.is_indexed)
            cursor = instruction.base;
        else if (branch_target(&instruction))
            cursor = NO_REGISTER;
        else if (instruction.operation == OP_REGISTER_JUMP)
            return callee_saved_number(cursor);
    }
    return -ENOENT;
}

bool arch_spilled_argument(const struct machine_code *function, unsigned argument,
                           struct spilled_argument *ret)
{
    int64_t locals_size = 0;

    EACH_INSTRUCTION (instruction, function) {
        bool is_second = instruction.second == argument;

        if (instruction.operation >= OP_JUMP || written_registers(&instruction) >> argument & 1)
            break;
        if (instruction.base != REGISTER_SP)
            continue;
        if (instruction.operation == OP_ADD && instruction.to == REGISTER_SP)
            locals_size -= instruction.value;
        locals_size -= instruction.advance;
        if (instruction.operation == OP_STORE && !instruction.is_vector && !instruction.advance &&
            (instruction.to == argument || is_second) && instruction.value < locals_size) {
            *ret =
                (struct spilled_argument){instruction.address + INSTRUCTION_SIZE,
                                          instruction.value + (is_second ? WORD : 0), locals_size};
            return true;
        }
    }
    return false;
}

/* A breakpoint leaves the program counter at its instruction, so that never has to be asked. */
bool arch_is_push(const struct machine_code *code)
{
    return false;
}

/* The two registers that a linker may use, and nothing else, lead up to the jump. */
bool arch_is_linkage_jump(const struct machine_code *code)
{
    EACH_INSTRUCTION (instruction, code) {
        if (instruction.operation == OP_REGISTER_JUMP)
            return LINKAGE_REGISTERS >> MIN(instruction.base, REGISTER_SP) & 1;
        if (instruction.operation >= OP_STORE || instruction.operation == OP_TRAP ||
            written_registers(&instruction) & ~LINKAGE_REGISTERS)
            break;
    }
    return false;
}

bool arch_follows_call(const struct machine_code *code, uint64_t address)
{
    struct instruction instruction;

    return decode_at(code, address - INSTRUCTION_SIZE, &instruction) &&
           (instruction.operation == OP_CALL || instruction.operation == OP_REGISTER_CALL);
}

/* Those of calls and plain jumps. No other kind reaches far enough to name another function. */
void arch_outward_references(const struct machine_code *code, reference_list *references)
{
    EACH_INSTRUCTION (instruction, code)
        if ((instruction.word & 0x7c000000) == 0x14000000 &&
            branch_target(&instruction) - code->address >= code->size)
            VECTOR_PUSH(references, (struct reference){branch_target(&instruction),
                                                       instruction.address - code->address});
}

void arch_move_reference(struct machine_code *code, const struct reference *reference,
                         uint64_t target)
{
    const int64_t reach = 1 << 25;
    int64_t distance = (int64_t)(target - code->address - reference->field) / INSTRUCTION_SIZE;
    uint32_t word;

    /* Better that it names nothing than another function. */
    if (distance < -reach || distance >= reach)
        distance = -reach;
    memcpy(&word, code->bytes + reference->field, sizeof(word));
    word = (word & 0xfc000000) | (distance & (2 * reach - 1));
    memcpy(code->bytes + reference->field, &word, sizeof(word));
}
