/* Making records for a perf.data. Each is appended to `out`, and belongs to the first event. */
#pragma once

#include "binary/kernel_symbols.h"
#include "formats/perf_record.h"

/* The mapping is an executable one. */
void perf_make_mapping(const struct perf_event_attr *attr, const struct perf_mapping *mapping,
                       uint64_t time, struct buffer *out);
void perf_make_kernel_mapping(const struct perf_event_attr *attr,
                              const struct kernel_region *region, struct buffer *out);
void perf_make_command(const struct perf_event_attr *attr, struct perf_origin origin,
                       const char *name, struct buffer *out);
void perf_make_note(const struct perf_event_attr *attr, struct perf_origin origin,
                    enum note_kind kind, const char *text, struct buffer *out);
void perf_make_loss(const struct perf_event_attr *attr, uint64_t time, uint64_t count,
                    struct buffer *out);
/* As many as the data needs, and so none if there is none. */
void perf_make_attachments(const struct perf_event_attr *attr, struct perf_origin origin,
                           enum attachment_kind kind, struct cursor data, struct buffer *out);
/* The sample with another ip and call chain, and without its stack. */
void perf_remake_sample(const struct perf_sample *sample, uint64_t ip, const uint64_t *chain,
                        size_t length, struct buffer *out);
