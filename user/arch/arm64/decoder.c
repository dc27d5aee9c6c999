/* The classes are those of "A64 instruction set encoding" in Arm's reference manual. */
#include "arch/arm64/decoder.h"

#define IS(word, mask, pattern) (((word) & (mask)) == (pattern))

static uint32_t bits(uint32_t word, int low, int count)
{
    return word >> low & ((1U << count) - 1);
}

static int64_t signed_bits(uint32_t word, int low, int count)
{
    return (int64_t)((uint64_t)bits(word, low, count) << (64 - count)) >> (64 - count);
}

static uint8_t or_zero(uint32_t number)
{
    return number == REGISTER_SP ? ZERO_REGISTER : number;
}

static void clobber(struct instruction *instruction, uint8_t number)
{
    instruction->clobbered |= number < REGISTER_PC ? 1ULL << number : 0;
}

/* The constant of a logical instruction: a run of ones, rotated, and repeated. */
static uint64_t bit_pattern(uint32_t word)
{
    uint32_t ones = bits(word, 10, 6), sizes = bits(word, 22, 1) << 6 | (~ones & 0x3f);
    int size = 1 << (31 - __builtin_clz(sizes | 1));
    int length = (int)(ones & (size - 1)) + 1, turn = (int)bits(word, 16, 6) & (size - 1);
    uint64_t mask = ~0ULL >> (64 - size), run = ~0ULL >> (64 - length);
    uint64_t pattern = turn ? (run >> turn | run << (size - turn)) & mask : run;

    for (; size < 64; size *= 2)
        pattern |= pattern << size;
    return pattern;
}

static void decode_with_constant(uint32_t word, struct instruction *out)
{
    uint32_t to = bits(word, 0, 5), from = bits(word, 5, 5), kind = bits(word, 29, 2);
    uint64_t width = word >> 31 ? UINT64_MAX : UINT32_MAX;
    bool is_add = IS(word, 0x1f800000, 0x11000000), is_logical = IS(word, 0x1f800000, 0x12000000);
    bool sets_flags = is_add ? kind & 1 : kind == 3;

    out->to = (is_add || is_logical) && !sets_flags ? to : or_zero(to);
    if (IS(word, 0x1f000000, 0x10000000)) {
        int64_t distance = signed_bits(word, 5, 19) * 4 + kind;

        out->operation = word >> 31 ? OP_PAGE : OP_ADDRESS;
        out->value = (int64_t)(word >> 31 ? (out->address & ~0xfffULL) + distance * 0x1000
                                          : out->address + distance);
    } else if (is_add && word >> 31) {
        out->operation = OP_ADD;
        out->base = from;
        out->value = ((int64_t)bits(word, 10, 12) << 12 * bits(word, 22, 1)) * (kind & 2 ? -1 : 1);
    } else if (is_logical && kind == 1 && or_zero(from) == ZERO_REGISTER) {
        out->operation = OP_SET;
        out->value = (int64_t)(bit_pattern(word) & width);
    } else if (IS(word, 0x1f800000, 0x12800000)) {
        uint64_t part = bits(word, 5, 16);

        out->shift = 16 * bits(word, 21, 2);
        out->operation = kind == 3 ? OP_INSERT : OP_SET;
        out->value =
            (int64_t)(kind == 3 ? part
                                : (kind ? part << out->shift : ~(part << out->shift)) & width);
    } else {
        clobber(out, out->to);
    }
}

static void decode_with_registers(uint32_t word, struct instruction *out)
{
    uint32_t to = bits(word, 0, 5), other = or_zero(bits(word, 16, 5));
    bool is_compare = IS(word, 0x1fe00000, 0x1a400000); /* whose low bits are flags */
    bool is_signing = IS(word, 0xffff8000, 0xdac10000); /* which leaves the address in it */

    out->to = IS(word, 0x3fe00000, 0x0b200000) ? to : or_zero(to);
    if (IS(word, 0xffe0ffe0, 0xaa0003e0)) {
        out->operation = other == ZERO_REGISTER ? OP_SET : OP_ADD;
        out->base = other;
    } else if (IS(word, 0xbfe0fc00, 0x8b206000)) { /* the form that can have the stack pointer */
        out->operation = OP_ADD_REGISTER;
        out->base = bits(word, 5, 5);
        out->second = other;
        out->value = bits(word, 30, 1) ? -1 : 1;
    } else if (!is_compare && !is_signing) {
        clobber(out, out->to);
    }
}

static void decode_control(uint32_t word, struct instruction *out)
{
    static const enum operation by_register[] = {OP_REGISTER_JUMP, OP_REGISTER_CALL, OP_RETURN,
                                                 OP_TRAP};
    int64_t here = (int64_t)out->address;

    if (IS(word, 0x7c000000, 0x14000000)) {
        out->operation = word >> 31 ? OP_CALL : OP_JUMP;
        out->value = here + signed_bits(word, 0, 26) * INSTRUCTION_SIZE;
    } else if (IS(word, 0xff000000, 0x54000000) || IS(word, 0x7e000000, 0x34000000)) {
        out->operation = IS(word, 0xff00000e, 0x5400000e) ? OP_JUMP : OP_BRANCH; /* "always" */
        out->value = here + signed_bits(word, 5, 19) * INSTRUCTION_SIZE;
    } else if (IS(word, 0x7e000000, 0x36000000)) {
        out->operation = OP_BRANCH;
        out->value = here + signed_bits(word, 5, 14) * INSTRUCTION_SIZE;
    } else if (IS(word, 0xfe9f0000, 0xd61f0000)) {
        out->operation = by_register[bits(word, 21, 2)];
        /* A return that also authenticates names no register. */
        out->base = out->operation == OP_RETURN && bits(word, 11, 1) ? REGISTER_RETURN
                                                                     : or_zero(bits(word, 5, 5));
    } else if (IS(word, 0xffe0001f, 0xd4000001)) {
        clobber(out, 0); /* a system call */
    } else if (!IS(word, 0xffc00000, 0xd5000000)) {
        out->operation = OP_TRAP;
    } else if (bits(word, 21, 1)) {
        clobber(out, or_zero(bits(word, 0, 5))); /* it reads a system register */
    }
}

static void decode_pair(uint32_t word, struct instruction *out)
{
    uint32_t width = bits(word, 30, 2), mode = bits(word, 23, 2);

    out->operation = bits(word, 22, 1) ? OP_LOAD : OP_STORE;
    out->size = out->is_vector ? 4 << width : width == 2 ? 8 : 4;
    out->second = out->is_vector ? bits(word, 10, 5) : or_zero(bits(word, 10, 5));

    int32_t offset = (int32_t)signed_bits(word, 15, 7) * out->size;

    out->value = mode == 1 ? 0 : offset;
    out->advance = mode & 1 ? offset : 0;
}

static void decode_single(uint32_t word, struct instruction *out)
{
    uint32_t width = bits(word, 30, 2), kind = bits(word, 22, 2), mode = bits(word, 10, 2);
    int32_t offset = (int32_t)signed_bits(word, 12, 9);

    out->size = out->is_vector && kind & 2 ? 16 : 1 << width;
    out->operation = (out->is_vector ? kind & 1 : kind) ? OP_LOAD : OP_STORE;
    if (bits(word, 24, 1)) {
        out->value = (int64_t)bits(word, 10, 12) * out->size;
    } else if (!bits(word, 21, 1)) {
        out->value = mode == 1 ? 0 : offset;
        out->advance = mode & 1 ? offset : 0;
    } else {
        out->is_indexed = true;
        out->operation =
            mode == 2 ? out->operation : OP_LOAD; /* an atomic one gives the old value */
        return;
    }
    if (!out->is_vector && width == 3 && kind == 2)
        out->operation = OP_NONE; /* a prefetch */
}

static void decode_transfer(uint32_t word, struct instruction *out)
{
    out->is_vector = bits(word, 26, 1);
    out->to = out->is_vector ? bits(word, 0, 5) : or_zero(bits(word, 0, 5));
    out->base = bits(word, 5, 5);
    if (IS(word, 0x3a000000, 0x28000000)) {
        decode_pair(word, out);
    } else if (IS(word, 0x3a000000, 0x38000000)) {
        decode_single(word, out);
    } else if (IS(word, 0x3b000000, 0x18000000)) {
        uint32_t width = bits(word, 30, 2);

        out->operation = width == 3 ? OP_NONE : OP_LOAD;
        out->size = out->is_vector ? 4 << width : width == 1 ? 8 : 4;
        out->base = NO_REGISTER;
        out->value = (int64_t)out->address + signed_bits(word, 5, 19) * INSTRUCTION_SIZE;
    } else if (IS(word, 0x3fa00000, 0x08800000)) { /* with acquire or release */
        out->operation = bits(word, 22, 1) ? OP_LOAD : OP_STORE;
        out->size = 1 << bits(word, 30, 2);
    } else if (IS(word, 0xbe800000, 0x0c800000)) { /* whole vectors, and then the base moves on */
        static const uint8_t counts[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
        uint8_t step = or_zero(bits(word, 16, 5));

        out->to = out->base;
        if (step != ZERO_REGISTER) {
            out->operation = OP_ADD_REGISTER;
            out->second = step;
            out->value = 1;
        } else if (bits(word, 24, 1)) {
            clobber(out, out->base);
        } else {
            out->operation = OP_ADD;
            out->value = (int64_t)counts[bits(word, 12, 4)] * (8 << bits(word, 30, 1));
        }
    } else if (!out->is_vector) { /* exclusive ones, compare and swap, and newer kinds */
        clobber(out, or_zero(bits(word, 16, 5)));
        clobber(out, or_zero(bits(word, 10, 5)));
        clobber(out, out->to);
    }
}

static void decode_vector(uint32_t word, struct instruction *out)
{
    bool converts = IS(word, 0x7f20fc00, 0x1e200000) && !IS(word, 0x60000, 0x20000) &&
                    !IS(word, 0x70000, 0x70000);
    bool scales = IS(word, 0x7f3e0000, 0x1e180000), extracts = IS(word, 0xbfe0ec00, 0x0e002c00);

    if (converts || scales || extracts)
        clobber(out, or_zero(bits(word, 0, 5)));
    else
        out->is_vector = true;
    out->to = bits(word, 0, 5);
}

/* A few of the scalable vector instructions count into a general register, or move the stack. */
static void decode_scalable(uint32_t word, struct instruction *out)
{
    if (IS(word, 0xff20f000, 0x04205000))
        clobber(out, bits(word, 0, 5));
    else if (IS(word, 0xff20e000, 0x0420e000) || IS(word, 0xff308000, 0x25208000) ||
             IS(word, 0xff2ee000, 0x0520a000))
        clobber(out, or_zero(bits(word, 0, 5)));
}

bool decode_at(const struct machine_code *code, uint64_t address, struct instruction *ret)
{
    uint64_t offset = address - code->address;
    uint32_t word;

    if (offset >= code->size || code->size - offset < INSTRUCTION_SIZE ||
        address % INSTRUCTION_SIZE)
        return false;
    memcpy(&word, code->bytes + offset, sizeof(word));
    *ret = (struct instruction){address, word, .to = NO_REGISTER, .base = NO_REGISTER,
                                .second = NO_REGISTER};
    if (IS(word, 0x1c000000, 0x10000000))
        decode_with_constant(word, ret);
    else if (IS(word, 0x1c000000, 0x14000000))
        decode_control(word, ret);
    else if (IS(word, 0x0a000000, 0x08000000))
        decode_transfer(word, ret);
    else if (IS(word, 0x0e000000, 0x0a000000))
        decode_with_registers(word, ret);
    else if (IS(word, 0x0e000000, 0x0e000000))
        decode_vector(word, ret);
    else if (IS(word, 0x1e000000, 0x04000000))
        decode_scalable(word, ret);
    else
        ret->operation = OP_TRAP;
    return true;
}

uint64_t written_registers(const struct instruction *instruction)
{
    struct instruction all = *instruction;
    enum operation operation = instruction->operation;

    if ((operation >= OP_ADD && operation <= OP_PAGE) || (operation == OP_LOAD && !all.is_vector)) {
        clobber(&all, all.to);
        clobber(&all, operation == OP_LOAD ? all.second : NO_REGISTER);
    }
    if (all.advance)
        clobber(&all, all.base);
    return all.clobbered;
}
