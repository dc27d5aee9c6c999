/* The journal as a daemon is writing it: all processes' histories, over a stretch that moves on. */
#pragma once

#include "journal/journal_reading.h"

struct journal_follower {
    struct journal_reader journal;
    struct journal_query query;
    struct reading reading;
};

void journal_follower_init(struct journal_follower *follower, const char *state_directory);
void journal_follower_free(struct journal_follower *follower);
/*
 * Reads what has been written since the last call, for samples from `since` on. Times for which
 * the daemon has not yet vouched have no names. Pointers to histories do not outlast this call.
 */
int journal_follower_update(struct journal_follower *follower, uint64_t since,
                            struct reason *reason);
