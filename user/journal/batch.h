/*
 * Records as bytes, for the control socket and the journal. A batch stands alone. It is stored by
 * column, with numbers as differences, because that is what compresses. See docs/journal.md.
 */
#pragma once

#include "symbols/table.h"

void batch_encode(const struct record *records, size_t count, struct buffer *out);
/* Encodes some of the ranges that end after `*address`, and moves it on. False at the end. */
bool batch_encode_table(const struct table *table, uint64_t *address, struct buffer *out);
/* Appends one batch's records, or none and returns -EBADMSG. Not for workers. */
int batch_decode(struct cursor *input, record_list *records);
