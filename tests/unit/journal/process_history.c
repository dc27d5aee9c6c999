#include "journal/process_history.h"

#include "tests/unit/unit.h"

static void add(struct process_history *history, uint64_t time, uint64_t start, const char *name,
                unsigned flags)
{
    VECTOR_PUSH(&history->records,
                (struct record){time, start, 16, .op = name ? RECORD_LOAD : RECORD_WITHDRAW,
                                .flags = flags, .symbol = name ? unit_symbol(name) : NULL});
}

static const char *name_at(struct process_history *history, uint64_t time, uint64_t address)
{
    history_advance(history, time);

    const struct range *range = history_find(history, address);

    return range ? range->symbol->name : "";
}

TEST(a_rundown_speaks_of_the_past_only_back_to_the_last_change_of_its_range)
{
    struct process_history *history = NEW(struct process_history);

    add(history, 500, 0x100, "undisturbed", RECORD_RUNDOWN);
    add(history, 500, 0x200, "second", RECORD_RUNDOWN);
    add(history, 100, 0x200, "first", 0);
    add(history, 300, 0x200, NULL, 0);
    add(history, 500, 0x300, "emitted", 0);
    history_prepare(history);
    assert_string_equal(name_at(history, 50, 0x100), "undisturbed");
    assert_string_equal(name_at(history, 50, 0x200), "");
    assert_string_equal(name_at(history, 200, 0x200), "first");
    assert_string_equal(name_at(history, 400, 0x200), "second");
    assert_string_equal(name_at(history, 400, 0x300), "");
    assert_string_equal(name_at(history, 500, 0x300), "emitted");
    history_free(history);
}

TEST(a_gap_hides_only_its_own_times_and_addresses)
{
    struct process_history *history = NEW(struct process_history);

    add(history, 100, 0x100, "inside", 0);
    add(history, 100, 0x200, "outside", 0);
    VECTOR_PUSH(&history->gaps, (struct gap){200, 300, 0x100, 0x200});
    history_prepare(history);
    assert_string_equal(name_at(history, 199, 0x100), "inside");
    assert_string_equal(name_at(history, 200, 0x100), "");
    assert_string_equal(name_at(history, 300, 0x200), "outside");
    assert_string_equal(name_at(history, 301, 0x100), "inside");
    history_free(history);
}
