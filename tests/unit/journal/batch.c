#include "tests/unit/unit.h"

#include "journal/batch.h"

static void make_records(record_list *records)
{
    static const struct code_class classes[] = {{"one", "fast", KIND_FUNCTION},
                                                {"two", "", KIND_REGEXP}};

    for (int i = 0; i < 40; i++) {
        struct record record = {unit_random(UINT64_MAX), unit_random(UINT64_MAX) << 2,
                                unit_random(UINT32_MAX), .op = unit_random(RECORD_OP_COUNT),
                                .flags = unit_random(4)};
        struct symbol_parts parts = {
            .class = &classes[unit_random(2)],
            .name = "some name",
            .name_length = unit_random(10),
            .file = "file.js",
            .file_length = unit_random(8),
            .method_id = unit_random(UINT64_MAX),
            .line = unit_random(1000),
            .column = unit_random(1000),
            .frame_size = unit_random(1000),
            .details = "a\0b",
            .details_size = unit_random(4),
        };

        record.from =
            record.op == RECORD_MOVE || record.op == RECORD_UNLOAD ? unit_random(UINT64_MAX) : 0;
        record.symbol = record.op == RECORD_LOAD ? symbol_new(&parts) : NULL;
        VECTOR_PUSH(records, record);
    }
}

static void assert_same_symbol(const struct symbol *a, const struct symbol *b)
{
    size_t first = offsetof(struct symbol, method_id);
    size_t size = symbol_details(a).data + a->details_size - (const char *)a;

    assert_string_equal(a->class->runtime, b->class->runtime);
    assert_string_equal(a->class->tier, b->class->tier);
    assert_int_equal(a->class->kind, b->class->kind);
    assert_memory_equal((const char *)a + first, (const char *)b + first, size - first);
}

TEST(a_batch_gives_back_its_records)
{
    CLEANUP(record_list_free) record_list given = {}, read = {};
    AUTO_BUFFER struct buffer bytes = {};

    make_records(&given);
    batch_encode(given.items, given.count, &bytes);
    assert_int_equal(batch_decode(&(struct cursor){.data = bytes.data, .left = bytes.size}, &read),
                     0);
    assert_int_equal(read.count, given.count);
    for (size_t i = 0; i < given.count; i++) {
        const struct record *a = &given.items[i], *b = &read.items[i];

        assert_memory_equal(a, b, offsetof(struct record, symbol));
        assert_true(a->op == b->op && a->flags == b->flags);
        if (a->symbol)
            assert_same_symbol(a->symbol, b->symbol);
    }
}

TEST(a_cut_batch_is_refused_and_a_damaged_one_does_no_harm)
{
    CLEANUP(record_list_free) record_list given = {};
    AUTO_BUFFER struct buffer bytes = {};

    make_records(&given);
    batch_encode(given.items, given.count, &bytes);
    for (size_t size = 0; size < bytes.size; size++) {
        AUTO_FREE char *copy = memcpy(xmalloc(bytes.size), bytes.data, bytes.size);
        CLEANUP(record_list_free) record_list read = {};

        assert_true(batch_decode(&(struct cursor){.data = copy, .left = size}, &read) < 0);
        copy[size] = (char)unit_random(256);
        if (batch_decode(&(struct cursor){.data = copy, .left = bytes.size}, &read) < 0)
            assert_int_equal(read.count, 0);
    }
}
