/* A summary's stacks as a flame graph: one SVG file, which a browser can search and zoom. */
#pragma once

#include "profile/views/summary.h"

void flame_graph_print(struct summary *summary, const char *title, FILE *out);
