/* The tables with which a segment begins. What several processes share is written once. */
#pragma once

#include "journal/entries.h"
#include "symbols/table.h"

struct snapshot {
    struct process_id process;
    struct proof proof;
    struct table table;
};

typedef VECTOR(struct snapshot) snapshot_list;

/* It changes no count of references, so a worker may call it. */
void snapshots_write(struct entry_writer *writer, const snapshot_list *snapshots);
