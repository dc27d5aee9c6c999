/*
 * Tells a recording from another boot or machine, whose pids, times and addresses would find
 * something here too, and so get wrong names.
 */
#pragma once

#include "formats/perf_data.h"
#include "profile/sample_stream.h"

/*
 * `kernel_start` is the recording's address of the kernel's text, or 0. Sets `why` unless it is
 * ours.
 */
enum provenance provenance_find(const struct perf_data *data, uint64_t kernel_start,
                                struct reason *why);
/*
 * Whether the journal, of which a part has been read from `segment` on, can be of the recording's
 * boot. Both may have been copied here. If not, it may improve `why`, from provenance_find().
 */
bool provenance_fits_journal(const struct perf_data *data, enum provenance provenance,
                             const struct journal_reader *journal, size_t segment,
                             struct reason *why);
