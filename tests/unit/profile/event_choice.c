#include "tests/unit/unit.h"

#include "profile/event_choice.h"

#define CORE_PMU (4ULL << 32)
#define ATOM_PMU (8ULL << 32)

TEST(both_kinds_of_core_of_a_hybrid_cpu_count_as_one_event)
{
    struct perf_event events[] = {
        {{PERF_TYPE_HARDWARE, .config = ATOM_PMU | PERF_COUNT_HW_CPU_CYCLES}},
        {{PERF_TYPE_HARDWARE, .config = CORE_PMU | PERF_COUNT_HW_CPU_CYCLES}},
        {{PERF_TYPE_HARDWARE, .config = CORE_PMU | PERF_COUNT_HW_INSTRUCTIONS}},
        {{8, .config = 0x1d0}},
        {{4, .config = 0x81d0}},
    };
    char *texts[] = {"cpu_atom/cycles/P", "cpu_core/cycles:P/", "cpu_core/instructions/",
                     "cpu_atom/mem-loads,ldlat=30/", "cpu_core/mem-loads/P"};
    static const struct {
        const char *name;
        size_t first;
        bool chosen[ARRAY_SIZE(events)];
    } cases[] = {
        {NULL, 0, {1, 1, 0, 0, 0}},
        {NULL, 3, {0, 0, 0, 1, 1}},
        {"Cycles", 2, {1, 1, 0, 0, 0}},
        {"cpu_atom/cycles/P", 0, {1, 0, 0, 0, 0}},
    };
    AUTO_FREE struct perf_data *data = NEW(struct perf_data);

    data->events.items = events;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE bool *chosen = event_choice_make(
            data, &(event_name_list){texts, ARRAY_SIZE(texts)}, cases[i].name, cases[i].first);

        assert_memory_equal(chosen, cases[i].chosen, sizeof(cases[i].chosen));
    }
}
