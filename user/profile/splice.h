/* Puts the interpreted frames that the sampler has found in place of the frames that run them. */
#pragma once

#include "profile/symbolizer.h"

/* Replaces the content of `ret`. */
void splice_interpreted(struct symbolizer *symbolizer, const struct raw_sample *raw,
                        const physical_frame_list *physical, physical_frame_list *ret);
