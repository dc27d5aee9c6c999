/* The parsers of what an assembly holds. The end-to-end tests compare them with the runtime. */
#include "runtimes/coreclr/bounds.h"
#include "runtimes/coreclr/spelling.h"
#include "tests/unit/unit.h"

#define ROUNDS 20000

/* Space.Outer, in which `In,ner` is nested, and a TypeRef that is its own scope. */
static const struct __attribute__((packed)) sample {
    uint32_t root[4];
    uint16_t flags, stream_count;
    struct {
        uint32_t offset, size;
        char name[4];
    } tables_stream;
    struct {
        uint32_t offset, size;
        char name[12];
    } strings_stream;
    struct {
        uint32_t offset, size;
        char name[8];
    } blobs_stream;
    uint32_t tables[6], counts[5];
    uint16_t type_refs[2][3], type_defs[2][7], methods[7], type_specs[1], nested[2];
    char strings[24];
    uint8_t blobs[12];
} sample = {
    .root = {0x424a5342},
    .stream_count = 3,
    .tables_stream = {offsetof(struct sample, tables),
                      offsetof(struct sample, strings) - offsetof(struct sample, tables), "#~"},
    .strings_stream = {offsetof(struct sample, strings), sizeof(sample.strings), "#Strings"},
    .blobs_stream = {offsetof(struct sample, blobs), sizeof(sample.blobs), "#Blob"},
    .tables = {[2] = 1 << TABLE_TYPE_REF | 1 << TABLE_TYPE_DEF | 1 << TABLE_METHOD_DEF |
                     1 << TABLE_TYPE_SPEC,
               1 << (TABLE_NESTED_CLASS - 32)},
    .counts = {2, 2, 1, 1, 1},
    .type_refs = {{0, 7, 1}, {2 << 2 | 3, 7, 1}},
    .type_defs = {{0, 0, 7, 1, 0, 1, 1}, {0, 0, 13, 0, 0, 1, 1}},
    .methods = {0, 0, 0, 0, 20, 1, 1},
    .type_specs = {8},
    .nested = {2, 1},
    .strings = "\0Space\0Outer\0In,ner\0Run",
    .blobs = {0, 6, 0x20, 1, 0x01, 0x1d, 0x12, 2 << 2, 2, 0x12, 1 << 2 | 2},
};

static void assert_spelled(const char *expected, const char *bytes, size_t size)
{
    struct spelling spelling = {};
    struct metadata metadata;

    assert_int_equal(metadata_parse(&sample, sizeof(sample), &metadata), 0);
    spell_signature(&spelling, &metadata, &(struct cursor){bytes, size}, "F");
    buffer_add(&spelling.text, "", 1);
    assert_int_equal(spelling.failed, !expected);
    if (expected)
        assert_string_equal(spelling.text.data, expected);
    buffer_free(&spelling.text);
}

#define ASSERT_SPELLED(expected, bytes) assert_spelled(expected, bytes, sizeof(bytes) - 1)

TEST(signatures_are_spelled_as_in_il_assembly)
{
    ASSERT_SPELLED("instance void F(class Space.Outer/In,ner[])", "\x20\x01\x01\x1d\x12\x08");
    ASSERT_SPELLED("!!0& modreq([*]Space.Outer) F()", "\x10\x01\x00\x1f\x05\x10\x1e\x00");
    /* The array shapes are examples of ECMA-335, II.23.2.13. */
    ASSERT_SPELLED("int32[1...2,6...8] F()", "\x00\x00\x14\x08\x02\x02\x02\x03\x02\x02\x0c");
    ASSERT_SPELLED("int32[5,3...5,,] F()", "\x00\x00\x14\x08\x04\x02\x05\x03\x02\x00\x06");
    ASSERT_SPELLED("int32[-3...] F()", "\x00\x00\x14\x08\x01\x00\x01\x7b");
    ASSERT_SPELLED("vararg void F(bool,...,char)", "\x05\x02\x01\x02\x41\x03");
}

TEST(cyclic_cut_and_vast_signatures_fail)
{
    ASSERT_SPELLED(NULL, "\x00\x00\x12\x09"); /* the TypeRef that is its own scope */
    ASSERT_SPELLED(NULL, "\x00\x00\x12\x06"); /* the TypeSpec that names itself */
    ASSERT_SPELLED(NULL, "\x00\x00\x12\x7c"); /* no such row */
    ASSERT_SPELLED(NULL, "\x00\x02\x01\x08");
    ASSERT_SPELLED(NULL, "\x00\xdf\xff\xff\xff\x01\x08");
    ASSERT_SPELLED(NULL, "\x00\x00\x14\x08\xdf\xff\xff\xff\x00\x00");
    ASSERT_SPELLED(NULL, "\x00\x00\x21\x01\x02");
}

TEST(a_method_belongs_to_one_type_whose_reflected_name_is_escaped)
{
    struct spelling spelling = {};
    struct metadata metadata;

    assert_int_equal(metadata_parse(&sample, sizeof(sample), &metadata), 0);
    assert_false(metadata_type_has_method(&metadata, 1, 1));
    assert_true(metadata_type_has_method(&metadata, 2, 1));
    assert_false(metadata_type_has_method(&metadata, 2, 2));
    spell_reflected(&spelling, &metadata, 2);
    buffer_add(&spelling.text, "", 1);
    assert_string_equal(spelling.text.data, "Space.Outer+In\\,ner");
    buffer_free(&spelling.text);
}

/* Each copy has exactly its size, so that the sanitizer sees any read past it. */
static char *damage(const void *original, size_t size)
{
    char *copy = memcpy(xmalloc(size), original, size);

    for (uint64_t left = 1 + unit_random(4); size && left; left--)
        copy[unit_random(size)] = (char)unit_random(unit_random(2) ? 256 : 8);
    return copy;
}

TEST(damaged_metadata_is_refused_or_read_within_its_bytes)
{
    size_t parsed = 0, spelled = 0;

    for (int round = 0; round < ROUNDS; round++) {
        size_t size = unit_random(8) ? sizeof(sample) : unit_random(sizeof(sample));
        AUTO_FREE char *bytes = damage(&sample, size);
        struct spelling spelling = {};
        struct metadata metadata;

        if (metadata_parse(bytes, size, &metadata) < 0)
            continue;

        struct cursor signature =
            metadata_blob(&metadata, TABLE_METHOD_DEF, 1, METHOD_DEF_SIGNATURE);

        spell_reflected(&spelling, &metadata, 2);
        spell_signature(&spelling, &metadata, &signature,
                        metadata_string(&metadata, TABLE_METHOD_DEF, 1, METHOD_DEF_NAME));
        parsed++;
        spelled += !spelling.failed;
        buffer_free(&spelling.text);
    }
    assert_in_range(parsed, ROUNDS / 10, ROUNDS - 1);
    assert_in_range(spelled, ROUNDS / 10, parsed - 1);
}

/* What .NET 8 and 10 each wrote for one loop at tier 1. Its calls are at IL offsets 3 and 30. */
static const char nibble_bounds[] =
    "\x39\x10\x92\x36\x32\x26\x59\x49\x22\x5b\x42\x0a\xa2\xb0\x21\xb2\x25\xc4\x21\x19\x7c\x32\x20";
static const char packed_bounds[] =
    "\x39\x54\x82\x40\x37\x38\x0c\x1b\xa3\xe8\x24\x90\x30\x53\x74\x92\xd0\x74\x3a\x00";

TEST(il_offsets_stay_in_order_and_inside_their_method_whatever_their_bytes)
{
    const uint32_t code_size = 0x51;

    for (int round = 0; round < ROUNDS; round++) {
        bool packed = round % 2, whole = round < 2;
        const char *original = packed ? packed_bounds : nibble_bounds;
        size_t size = (packed ? sizeof(packed_bounds) : sizeof(nibble_bounds)) - 1;
        AUTO_FREE char *bytes = damage(original, size);
        AUTO_VECTOR span_list spans = {};
        uint64_t end = 0, calls = 0;

        bounds_decode((struct cursor){whole ? original : bytes, size}, packed ? 10 : 8, code_size,
                      PROLOG_AT_ZERO, &spans);
        VECTOR_FOREACH (span, &spans) {
            assert_true(span->offset >= end && span->size > 0);
            end = span->offset + span->size;
            calls += (span_holds(span, 29) && span->number == 3) ||
                     (span_holds(span, 66) && span->number == 30);
        }
        assert_true(end <= code_size);
        assert_true(!whole || calls == 2);
    }
}
