/* Which of a recording's events a report is of. */
#pragma once

#include "formats/perf_features.h"

/*
 * For each event, whether it has the name, in any case, with or without its PMU and its modifiers.
 * Without a name, whether it counts what `first` does, as on the two kinds of core of a hybrid CPU.
 * The caller frees it.
 */
bool *event_choice_make(const struct perf_data *data, const event_name_list *names,
                        const char *name, size_t first);
/* "cycles" of cpu_core/cycles/P and of cycles:u. The caller frees it. */
char *event_base_name(const char *name);
