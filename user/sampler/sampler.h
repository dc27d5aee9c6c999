/*
 * jitsym's own source of samples. It gives the records that perf would, in the order of their
 * times, with each sample's stack and interpreted frames as attachments (perf_attachment.h).
 */
#pragma once

#include "sampler/events.h"

struct sampler;

/* It is sampling when this returns. */
int sampler_open(const struct sampler_options *options, struct sampler **ret,
                 struct reason *reason);
void sampler_free(struct sampler *sampler);
DEFINE_CLEANUP(struct sampler *, sampler_free)

struct sampling_events *sampler_events(struct sampler *sampler);
/* Appends the records of all that has happened so far. */
void sampler_drain(struct sampler *sampler, struct buffer *out);
/* Stops sampling, and appends the rest. */
void sampler_finish(struct sampler *sampler, struct buffer *out);
