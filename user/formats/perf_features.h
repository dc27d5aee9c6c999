/* What a perf.data says of itself: its events' names, and where and when it was recorded. */
#pragma once

#include "binary/elf_build_id.h"
#include "formats/perf_data.h"

/* Of a feature that is one text, as one clean line that the caller frees; NULL if it has none. */
char *perf_feature_text(const struct perf_data *data, unsigned feature);
/* Its clock and the date at one instant. perf stores those only if it is given -k. */
bool perf_feature_clock(const struct perf_data *data, struct perf_clock_data *ret);
/* The id that it lists for a file. */
bool perf_feature_build_id(const struct perf_data *data, const char *path,
                           struct elf_build_id *ret);
/* About when it was recorded, on CLOCK_REALTIME. */
uint64_t perf_feature_date(const struct perf_data *data);

typedef VECTOR(char *) event_name_list;

/* One clean line for each event. */
event_name_list perf_feature_event_names(const struct perf_data *data);
/* Sets is_perfs_off_cpu, which only the name tells. perf records none in the pipe form. */
void perf_feature_mark_off_cpu(struct perf_data *data);
void event_name_list_free(event_name_list *names);
