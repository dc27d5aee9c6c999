#include "profile/symbolizer.h"

#include "profile/views/folded.h"
#include "symbols/symbol_detail.h"
#include "tests/unit/unit.h"

#define OUTER 0x100000
#define CALLER 0x200000
#define UNNAMED 0x300000UL

static struct symbol *with_two_inlined(void)
{
    static const struct code_class class = {"test", "", KIND_FUNCTION};
    AUTO_VECTOR span_list inlined = {};
    AUTO_BUFFER struct buffer details = {};

    VECTOR_PUSH(&inlined, (struct span){2, 8, 1, "mid;dle"});
    VECTOR_PUSH(&inlined, (struct span){4, 2, 2, "inner"});
    symbol_detail_add_spans(&details, DETAIL_INLINES, &inlined);
    return symbol_new(&(struct symbol_parts){&class, "outer", .name_length = strlen("outer"),
                                             .details = details.data,
                                             .details_size = details.size});
}

TEST(one_frame_is_expanded_into_its_inlined_functions_and_a_view_shows_them_in_call_order)
{
    const struct physical_frame stack[] = {{OUTER + 4}, {UNNAMED}, {CALLER + 4}};
    CLEANUP(address_spaces_free) struct address_spaces spaces = {};
    struct native_files natives = {};
    CLEANUP(symbolizer_free)
    struct symbolizer symbolizer = {&spaces, &natives, .gives_names = true};
    CLEANUP(summary_free) struct summary summary = summary_new();
    const struct task program = {1, "program", ""};
    struct process_history *history = NEW(struct process_history);
    struct sample sample = {
        .pid = 1, .weight = 1, .cut = true, .process = &program, .history = history};
    AUTO_FREE char *text = NULL;
    size_t size;

    address_spaces_map(&spaces, 1,
                       (struct region){OUTER, 2 * UNNAMED, 0,
                                       address_spaces_object(&spaces, 1, "//anon", 0, NULL)});
    VECTOR_PUSH(&history->records, (struct record){0, OUTER, 16, .symbol = with_two_inlined()});
    VECTOR_PUSH(&history->records, (struct record){0, CALLER, 16, .symbol = unit_symbol("caller")});
    history_prepare(history);
    history_advance(history, 1);
    for (size_t i = 0; i < ARRAY_SIZE(stack); i++)
        symbolizer_expand(&symbolizer, &sample, &stack[i]);
    assert_int_equal(sample.frames.count, 5);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(sample.frames.items[i].address, OUTER + 4);
    for (int i = 0; i < 2; i++)
        assert_int_equal(summary.view.add(&summary.view, &sample), 0);

    FILE *out = open_memstream(&text, &size);

    folded_print(&summary, out);
    fclose(out);
    assert_string_equal(text,
                        "program;[cut stack];caller;[unnamed JIT code];outer;mid:dle;inner 2\n");
    free(sample.frames.items);
    history_free(history);
}
