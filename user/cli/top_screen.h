/* `jitsym top` on a terminal: what it draws, and what its keys do. */
#pragma once

#include "cli/top_table.h"

#define FILTER_SIZE 128

/* Starts as zero. */
struct top_screen {
    struct screen *terminal;
    /* While the screen is up, standard error is this file, whose last line is shown. */
    int messages, saved_error;

    enum hot_order order;
    char filter[FILTER_SIZE];
    size_t selected;
    bool edits_filter, paused, quits;
};

/* Logs a failure. */
int top_screen_open(struct top_screen *screen);
/* Gives the terminal back, and prints the messages. */
void top_screen_close(struct top_screen *screen);
/*
 * Takes the keys that have been typed, of which some change which function the list follows. True
 * if there were any; a change of the terminal's size counts as one.
 */
bool top_screen_take_keys(struct top_screen *screen, struct top_table *table);
void top_screen_draw(struct top_screen *screen, const struct top_table *table);
