/* How the pieces of an emitted module's metadata are put together, in any order and of any kind. */
#include "runtimes/coreclr/emitted.h"
#include "runtimes/coreclr/spelling.h"
#include "tests/unit/unit.h"

#define ROUNDS 2000
#define ROOM 256
#define NESTED_PUBLIC 2

static const char strings[] = "\0Space\0Outer\0Inner";
/* Rows of TypeDef: flags in two halves, name, namespace, base type, fields and methods. */
static const uint16_t types[2][7] = {{0, 0, 7, 1}, {NESTED_PUBLIC, 0, 13}};
static const uint32_t wide_types[1][6] = {{0, 13, 1}};
static const uint16_t nesting[2] = {2, 1};

static void add(struct emitted *emitted, unsigned pool, size_t row_size, size_t offset,
                const void *bytes, size_t size)
{
    AUTO_FREE struct coreclr_pool_piece *piece = NEW(struct coreclr_pool_piece);

    piece->pool = pool;
    piece->row_size = row_size;
    piece->offset = offset;
    piece->size = size;
    memcpy(piece->bytes, bytes, size);
    emitted_add(emitted, piece, ROOM);
}

/* `expected` is NULL where the type must have no name. */
static void assert_type(const struct emitted *emitted, uint32_t row, const char *expected)
{
    struct spelling spelling = {};

    spell_reflected(&spelling, &emitted->metadata, row);
    buffer_add(&spelling.text, "", 1);
    assert_int_equal(spelling.failed, !expected);
    assert_int_equal(emitted_has(emitted, row, 0), expected != NULL);
    if (expected)
        assert_string_equal(spelling.text.data, expected);
    buffer_free(&spelling.text);
}

TEST(an_emitted_type_has_no_name_until_all_of_it_has_come)
{
    CLEANUP(emitted_free) struct emitted emitted = {};

    add(&emitted, POOL_TYPE_DEF, sizeof(types[0]), 0, types, sizeof(types));
    add(&emitted, POOL_STRINGS, 0, 0, strings, 10);
    assert_type(&emitted, 1, NULL);
    add(&emitted, POOL_STRINGS, 0, 10, strings + 10, sizeof(strings) - 10);
    assert_type(&emitted, 1, "Space.Outer");
    assert_type(&emitted, 2, NULL);
    add(&emitted, POOL_NESTED_CLASS, sizeof(nesting), 0, nesting, sizeof(nesting));
    assert_type(&emitted, 2, "Space.Outer+Inner");
    assert_false(emitted.has_gap);
}

TEST(a_late_piece_undoes_neither_a_filled_row_nor_a_widened_table)
{
    static const uint16_t half_filled[7] = {0, 0, 7};
    CLEANUP(emitted_free) struct emitted emitted = {};

    add(&emitted, POOL_STRINGS, 0, 0, strings, sizeof(strings));
    add(&emitted, POOL_TYPE_DEF, sizeof(types[0]), 0, types, sizeof(types[0]));
    add(&emitted, POOL_TYPE_DEF, sizeof(types[0]), 0, half_filled, sizeof(half_filled));
    assert_type(&emitted, 1, "Space.Outer");
    add(&emitted, POOL_TYPE_DEF, sizeof(wide_types[0]), 0, wide_types, sizeof(wide_types));
    add(&emitted, POOL_TYPE_DEF, sizeof(types[0]), 0, types, sizeof(types));
    assert_type(&emitted, 1, "Space.Inner");
    assert_int_equal(emitted.size, sizeof(strings) + sizeof(wide_types));
}

TEST(a_piece_that_is_past_the_end_too_large_or_of_another_layout_is_a_gap)
{
    static const char zeros[ROOM + 1];
    struct emitted copies[3] = {};

    add(&copies[0], POOL_STRINGS, 0, 1, strings, sizeof(strings));
    add(&copies[1], POOL_BLOBS, 0, 0, zeros, sizeof(zeros));
    add(&copies[2], POOL_TYPE_DEF, sizeof(types[0]) + 2, 0, types, sizeof(types));
    for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
        assert_true(copies[i].has_gap);
        assert_int_equal(copies[i].size, 0);
        emitted_free(&copies[i]);
    }
}

TEST(another_modules_metadata_does_not_continue_a_copy)
{
    struct emitted first = {}, grown = {}, other = {};

    add(&first, POOL_STRINGS, 0, 0, strings, 7);
    add(&grown, POOL_STRINGS, 0, 0, strings, sizeof(strings));
    add(&other, POOL_STRINGS, 0, 0, strings + 6, sizeof(strings) - 6);
    assert_true(emitted_continues(&grown, &first));
    assert_false(emitted_continues(&first, &grown));
    assert_false(emitted_continues(&other, &first));
    emitted_free(&first);
    emitted_free(&grown);
    emitted_free(&other);
}

TEST(random_pieces_are_read_within_their_bytes_and_their_room)
{
    static const uint8_t pools[] = {POOL_TYPE_DEF, POOL_NESTED_CLASS, POOL_STRINGS, POOLS};
    static const uint8_t row_sizes[] = {0, 4, 8, 14, 14, 24, 255};
    size_t named = 0;

    for (int round = 0; round < ROUNDS; round++) {
        CLEANUP(emitted_free) struct emitted emitted = {};

        for (int i = 0; i < 32; i++) {
            struct spelling spelling = {};
            uint8_t bytes[64];

            for (size_t j = 0; j < sizeof(bytes); j++)
                bytes[j] = unit_random(4) ? 0 : unit_random(8);
            add(&emitted, unit_random(2) ? pools[unit_random(sizeof(pools))] : unit_random(POOLS),
                row_sizes[unit_random(sizeof(row_sizes))], unit_random(2) * unit_random(ROOM),
                bytes, unit_random(sizeof(bytes)));
            spell_reflected(&spelling, &emitted.metadata, 1 + unit_random(3));
            named += !spelling.failed;
            buffer_free(&spelling.text);
            assert_in_range(emitted.size, 0, ROOM);
        }
    }
    assert_in_range(named, ROUNDS / 10, 32 * ROUNDS - 1);
}
