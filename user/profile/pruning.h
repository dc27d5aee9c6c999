/* Removes from a directory of images what none of the recordings beside it needs any more. */
#pragma once

#include "base/memory.h"

/*
 * Prints the path of each file that goes, or with `only_lists` would. Logs a failure. It changes
 * the working directory.
 */
int prune_images(const char *directory, bool only_lists, FILE *out);
