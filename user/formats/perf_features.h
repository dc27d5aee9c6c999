/* What a perf.data says of itself: its events' names, and where and when it was recorded. */
#pragma once

#include "formats/perf_data.h"

/* Of a feature that is one text, as one clean line that the caller frees; NULL if it has none. */
char *perf_feature_text(const struct perf_data *data, unsigned feature);
/* Its clock and the date at one instant. perf stores those only if it is given -k. */
bool perf_feature_clock(const struct perf_data *data, struct perf_clock_data *ret);
/* About when it was recorded, on CLOCK_REALTIME. */
uint64_t perf_feature_date(const struct perf_data *data);

typedef VECTOR(char *) event_name_list;

/* One clean line for each event. */
event_name_list perf_feature_event_names(const struct perf_data *data);
void event_name_list_free(event_name_list *names);
