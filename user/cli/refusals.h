/* Tells the user of `record` which of the recorded runtimes could not be served, and why. */
#pragma once

#include "profile/held_files.h"

/*
 * Of the files that have had a frame. Returns whether there is any. If some JIT code has stayed
 * unnamed, it also tells of the JITs that jitsymd has no runtime for.
 */
bool refusals_log(const struct held_files *held, bool has_unnamed);
