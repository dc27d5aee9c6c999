#include "runtimes/coreclr/bounds.h"

enum {
    IL_EPILOG,
    IL_PROLOG,
    IL_NO_MAPPING,
    IL_BIAS
};
enum {
    SOURCE_CALL_INSTRUCTION = 0x10,
    PACKED_CALL_INSTRUCTION = 1,
    PACKED_SOURCE_BITS = 2
};

struct bit_reader {
    const uint8_t *data;
    size_t at, end;
    bool failed;
};

static uint64_t take_bits(struct bit_reader *in, uint64_t count)
{
    uint64_t value = 0;

    in->failed |= count > 32 || count > in->end - in->at;
    for (uint64_t i = 0; i < count && !in->failed; i++, in->at++)
        value |= (uint64_t)(in->data[in->at / 8] >> in->at % 8 & 1) << i;
    return value;
}

static uint32_t take_nibbles(struct bit_reader *in)
{
    for (uint32_t value = 0;;) {
        uint32_t nibble = take_bits(in, 4);

        value = value << 3 | (nibble & 7);
        if (!(nibble & 8))
            return value;
    }
}

void bounds_decode(struct cursor bounds, unsigned version, uint32_t code_size,
                   enum prolog_use prolog, span_list *spans)
{
    struct bit_reader in = {(const uint8_t *)bounds.data, .end = bounds.left * 8};
    uint32_t count = take_nibbles(&in), il = IL_NO_MAPPING;
    uint64_t native = 0, since = 0, native_bits = 0, il_bits = 0;
    bool packed = version >= 10;
    size_t before = spans->count;

    if (packed) {
        native_bits = take_nibbles(&in) + 1UL;
        il_bits = take_nibbles(&in) + 1UL;
        take_bits(&in, in.at % 8);
    }
    for (uint64_t i = 0; i <= count && !in.failed; i++) {
        uint32_t next = IL_NO_MAPPING;
        bool is_call = false;

        if (i == count) {
            native = code_size;
        } else if (packed) {
            is_call = take_bits(&in, PACKED_SOURCE_BITS) & PACKED_CALL_INSTRUCTION;
            native += take_bits(&in, native_bits);
            next = take_bits(&in, il_bits);
        } else {
            native += take_nibbles(&in);
            next = take_nibbles(&in);
            is_call = take_nibbles(&in) & SOURCE_CALL_INSTRUCTION;
        }
        in.failed |= native > code_size;
        /* Such an entry marks one instruction, for a debugger, and begins no stretch. */
        if (is_call || (next == il && i < count))
            continue;
        if (native > since && (il >= IL_BIAS || (il == IL_PROLOG && prolog == PROLOG_AT_ZERO)))
            VECTOR_PUSH(spans,
                        (struct span){since, native - since, il == IL_PROLOG ? 0 : il - IL_BIAS});
        since = native;
        il = next;
    }
    if (in.failed)
        spans->count = before;
}
